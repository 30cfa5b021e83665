"""The full-scale config, from download to report, with whisper-tiny standing in for large-v3."""

import json

from duplex_vocab.cli import main
from duplex_vocab.config import load_config
from duplex_vocab.corpora.manifest import load_manifest
from support.corpus_samples import write
from support.helium import write_helium
from support.miniature_mirror import write_mirror

# Helium is pinned by its checksum, and there is no GPU here. Nothing else differs from the shipped config.
CONFIG = """extends = "polyplex"
base.model = "tokenizer_spm_32k_3.model"
align.device = "cpu"
"""


def test_the_config_covers_110_languages_with_chinese_in_two_scripts():
    config = load_config("polyplex")
    sources = [source for path in config.manifests for source in load_manifest(path)]
    languages = {source.language for source in sources if not (source.reference or source.optional)}
    assert len(languages - {"zh-Hant"}) == 110 and "zh-Hant" in languages
    assert not config.base.allow_stand_in and config.method == "recipe"


def test_the_config_runs_on_a_miniature_mirror(kit, tmp_path, monkeypatch):
    write_mirror(tmp_path / "mirror", kit)
    write_helium(tmp_path)
    monkeypatch.setenv("DUPLEX_VOCAB_MIRROR", str(tmp_path / "mirror"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    config, out = write(tmp_path, "miniature.toml", CONFIG), tmp_path / "out"

    assert (
        main(["build", str(config), "--languages=en,ko,zh-Hant,xh,haw", f"--out={out}", "--workers=1"]) == 0
    )

    summary = json.loads((out / "report/summary.json").read_bytes())
    languages = summary["languages"]
    assert not summary["stand_in"] and (out / "tokenizer/tokenizer.model").is_file()
    used = {(source["name"], source["role"]): set(source["languages"]) for source in summary["sources"]}
    assert {key: codes for key, codes in used.items() if codes} == {
        ("yodas2", "speech"): {"en", "ko"},
        ("yodas2", "text"): {"en", "ko", "xh"},
        ("fleurs", "speech"): {"en", "ko"},
        ("fleurs", "text"): {"en", "ko", "xh"},
        ("opensubtitles", "text"): {"en", "ko", "zh-Hant"},
        ("wikipedia", "text"): {"haw"},
        ("ksponspeech", "speech"): {"ko"},
        ("aihub-dialogues", "text"): {"ko"},
    }
    assert any("aihub-colloquial" in warning for warning in summary["warnings"])
    # Each aligned shard holds one video, whose words make one stream, and one caption of music.
    for code in ("en", "ko"):
        assert languages[code]["dropped"]["words_last_in_stream"] == 2
        assert languages[code]["dropped"]["segments_without_words"] == 2
        assert languages[code]["references"]["fleurs"]["raw_words"] > 0
    assert languages["ko"]["references"]["ksponspeech"]["raw_words"] > 0
    assert {figures["timing"] for figures in languages.values()} == {"approximated"}
    assert languages["ko"]["tiers"]["characters"] == 2432
