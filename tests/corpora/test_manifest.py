import pickle

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import shipped_path
from duplex_vocab.corpora.fetch import plan
from duplex_vocab.corpora.manifest import load_manifest
from support.corpus_samples import write

MANIFEST = """format_version = 1
name = "lab"
role = "timings"
noncommercial = true
options.unit = "ms"

[[sources]]
language = "zh_TW"
files = ["a.csv"]

[[sources]]
language = "ko"
role = "text"
noncommercial = false
options.charset = "cp949"
files = ["b.txt"]
"""


def test_sources_inherit_the_corpus_keys_and_may_override_them(tmp_path):
    first, second = load_manifest(write(tmp_path, "lab.toml", MANIFEST))
    assert (first.language, first.role, first.noncommercial) == ("zh-Hant", "timings", True)
    assert (second.role, second.noncommercial) == ("text", False)
    assert (second.options.unit, second.options.charset, second.options.language) == ("ms", "cp949", "ko")
    assert pickle.loads(pickle.dumps(second)) == second


def test_a_description_follows_the_options_and_not_the_place(tmp_path):
    def described(name, text):
        return load_manifest(write(tmp_path, name, text))[0].describe()

    assert described("a/lab.toml", MANIFEST) == described("b/lab.toml", MANIFEST)
    assert described("a/lab.toml", MANIFEST) != described("a/lab.toml", MANIFEST.replace('"ms"', '"s"'))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('files = ["b', 'filez = ["b', "line 16: Unknown key 'sources.filez'. Did you mean 'files'"),
        ("options.charset", "options.charst", "line 15: Unknown key .*Did you mean 'charset'"),
        ('"cp949"', '"korean-ish"', "line 15: Bad value 'korean-ish'"),
        ('"ko"', '"korean"', "line 12: Unknown language 'korean'. Did you mean 'ko'"),
        ('"timings"', '"timing"', "line 3: Bad value 'timing' for 'role'"),
        ('role = "text"', 'format = "textgird"', "line 13: Unknown timings format.*Did you mean 'textgrid'"),
        ('"lab"', "lab", "line 2: Not valid TOML"),
        ('name = "lab"', "", "The key 'name' is missing"),
        ('language = "ko"', "", "line 11: The source has no language"),
        ("version = 1", "version = 2\nnew_key = 1", "line 1: .*Upgrade duplex-vocab"),
        ('"b.txt"]', '"../b.txt"]\n[origin]\nhuggingface = "o/r"', "line 16: .*leaves its origin"),
        ('"b.txt"]', '"b.txt"]\n[origin]\ngithub = "o/r"', "line 17: .*Give the commit"),
        ('"lab"', "[" * 5000, "nested too deeply|Not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_names_its_line_and_mend(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_manifest(write(tmp_path, "lab.toml", MANIFEST.replace(old, new)))


def shipped(pattern):
    return [source for path in shipped_path("data_manifests").glob(pattern) for source in load_manifest(path)]


def test_shipped_sources_state_their_terms():
    sources = shipped("**/*.toml")
    assert sources and all(source.licence != "not stated" and source.credit for source in sources)
    assert all(source.noncommercial for source in sources if "-NC" in source.licence)


def test_the_open_corpora_are_pinned_and_in_the_kit(kit):
    sources = shipped("open/*.toml")
    assert len({source.language for source in sources if not source.noncommercial}) >= 110
    assert all(source.origin.sha256 for source in sources if source.origin.wheel)
    sources = [source for source in sources if not source.origin.wheel]
    assert all(
        entry.sha256 and len(source.origin.revision) == 40 for source in sources for entry in source.files
    )
    assert {file.state for source in sources for file in plan(source)} == {"mirror"}
