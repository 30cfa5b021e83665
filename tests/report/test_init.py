import re
import shutil
from pathlib import Path

import pytest

from duplex_vocab import build_vocabulary
from duplex_vocab.config import Config, load_config
from duplex_vocab.corpora.manifest import load_manifest
from support.toy import run


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_what_init_writes_builds_from_anywhere(built, capsys, monkeypatch):
    data = Path('my "data" [1]')
    (data / "korean").mkdir(parents=True)
    shutil.copy(built.parent / "ko.jsonl", data / "korean")
    shutil.copy(built.parent / "el.txt", data)
    files = (
        "--language",
        "ko_KR",
        "--timings",
        data / "korean",
        "--language",
        "el",
        "--text",
        data / "el.txt",
    )
    status, out, _ = run(capsys, "init", "lab/my voice", *files)
    assert status == 0 and "duplex-vocab build 'lab/my voice.toml'" in out
    config = Path("lab/my voice.toml").resolve()
    model, donor = built.parent / "tokenizer_spm_32k_3.model", built.parent / "donor.json"
    base = f"[base]\nmodel = '{model}'\ndonors = ['{donor}']"
    config.write_text(config.read_text("utf-8").replace("\n[base]\n", f"\n{base}\n"), "utf-8")
    monkeypatch.chdir(data)
    languages = build_vocabulary(config, "out")["languages"]
    assert {code: each["timing"] for code, each in languages.items()} == {"el": "borrowed", "ko": "measured"}


def test_every_key_is_there_with_its_default(capsys):
    run(capsys, "init")
    path = Path("vocab.toml")
    commented = load_config(path)
    assert commented == Config(manifests=commented.manifests, languages=["en"])
    text = re.sub(r"^#(?=\w)", "", path.read_text("utf-8"), flags=re.MULTILINE)
    tables = [
        Config().model_dump(),
        *(each for each in Config().model_dump().values() if isinstance(each, dict)),
    ]
    assert all(re.search(rf"^(\[{key}\]|{key} = )", text, re.MULTILINE) for table in tables for key in table)
    for rival in ("size", "budget"):  # the examples of unset keys are valid too, but these exclude each other
        path.write_text(re.sub(rf"(?m)^{rival} = .*", "", text), "utf-8")
        load_config(path)
    path.write_text(re.sub(r".*unset by default\n", "", text), "utf-8")
    assert load_config(path).shareable() == commented.shareable()


def test_each_file_gets_its_language_and_role(capsys, caplog):
    arguments = "--language is --timings a.ctm is.words.tsv.xz --speech audio --language fo"
    assert run(capsys, "init", *arguments.split())[0] == 0
    sources = [
        (each.language, each.role, each.files[0].path) for each in load_manifest("vocab.manifest.toml")
    ]
    assert sources == [
        ("is", "timings", "a.ctm"),
        ("is", "table", "is.words.tsv.xz"),
        ("is", "speech", "audio"),
        ("fo", "timings", "data/fo/timings"),
    ]
    assert "data/fo/timings does not exist" in caplog.text


@pytest.mark.parametrize("name", ["vocab.toml", "vocab.manifest.toml"])
def test_nothing_is_overwritten(capsys, name):
    Path(name).write_text("mine")
    status, _, error = run(capsys, "init")
    assert status == 1 and f"{name}: This file exists already" in error
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--language korean", "Did you mean 'ko'"),
        ("--text a --language ko --language is", "--text has no language"),
    ],
)
def test_unclear_languages_are_refused(capsys, arguments, message):
    status, _, error = run(capsys, "init", *arguments.split())
    assert status == 1 and message in error and not list(Path().iterdir())
