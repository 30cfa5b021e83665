"""The full-scale config, from download to report, with whisper-tiny standing in for large-v3."""

import json
import re

import pytest

from duplex_vocab.cli import main
from duplex_vocab.config import load_config
from duplex_vocab.report.published import published_languages
from support.corpus_samples import write
from support.helium import write_helium
from support.miniature_mirror import write_mirror

# Helium is pinned by its checksum, and there is no GPU here. Nothing else differs from the shipped config.
CONFIG = """extends = "{}"
base.model = "tokenizer_spm_32k_3.model"
align.device = "cpu"
"""


@pytest.fixture(scope="module")
def mirror(kit, tmp_path_factory):
    write_mirror(folder := tmp_path_factory.mktemp("mirror"), kit)
    return folder


@pytest.fixture
def build(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("DUPLEX_VOCAB_MIRROR", str(mirror))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def run(name, languages, keys=""):
        write_helium(tmp_path)
        config = write(tmp_path, "miniature.toml", CONFIG.format(name) + keys)
        options = [f"--languages={languages}", f"--out={tmp_path / 'out'}", "--workers=1"]
        assert main(["build", str(config), *options]) == 0
        return json.loads((tmp_path / "out/report/summary.json").read_bytes())

    return run


def test_a_dry_run_lists_the_110_languages_and_the_download(capsys, monkeypatch):
    monkeypatch.delenv("DUPLEX_VOCAB_MIRROR", raising=False)
    assert main(["build", "polyplex", "--dry-run"]) == 0
    listed = re.search(r"(?s)\n110 languages: (.*?)\n\nTo download: [^\n]* 75\.1 GB", capsys.readouterr().out)
    assert listed[1].split() == sorted(published_languages())


def test_their_timings_serve_the_51_languages_with_real_onsets():
    config = load_config("polyplex-timings")
    timed = {each.language for each in config.sources("") if each.role == "timings" and not each.reference}
    measured = {code for code, each in published_languages().items() if each.timing == "measured"}
    assert set(config.languages) == timed == measured and len(measured) == 51


def test_the_recipe_runs_on_their_timings(build):
    summary = build("polyplex-timings", "ko", "base.donors = []")
    korean = summary["languages"]["ko"]
    assert (korean["timing"], korean["split_by"], summary["aligner"]) == ("measured", "recording", None)
    assert korean["dropped"]["words_in_high_loss_streams"] > 0
    assert korean["references"]["polyplex-timings"]["words"] > 0
    assert any("one Whisper token late" in warning for warning in korean["warnings"])


def test_the_config_runs_on_a_miniature_mirror(build, tmp_path):
    summary, out = build("polyplex", "en,ko,zh-Hant,ga,war"), tmp_path / "out"
    languages = summary["languages"]
    assert (summary["method"], summary["encoding"]) == ("recipe", "per_word")
    assert summary["base"]["donor_left_out"]["not_speech"] == 3310
    assert not summary["stand_in"] and (out / "tokenizer/tokenizer.model").is_file()
    used = {(source["name"], source["role"]): set(source["languages"]) for source in summary["sources"]}
    assert {key: codes for key, codes in used.items() if codes} == {
        ("yodas2", "speech"): {"en", "ko"},
        ("yodas2", "text"): {"en", "ko", "ga"},
        ("fleurs", "speech"): {"en", "ko"},
        ("fleurs", "text"): {"en", "ko", "ga"},
        ("opensubtitles", "text"): {"en", "ko", "zh-Hant"},
        ("wikipedia", "text"): {"war"},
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
