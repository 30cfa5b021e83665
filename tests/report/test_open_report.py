import importlib
import string
from pathlib import Path

import pytest

from duplex_vocab.core.store import Store
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.word_table import Split
from duplex_vocab.report.summary import load_report

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module


def test_the_plain_unigram_has_our_size_and_sees_no_held_out_word(script, built, monkeypatch):
    baseline = script("open_baseline")
    prepared = {"ko": script("open_report").prepared_languages(str(built.parent / "toy.toml"))["ko"]}
    table = Prepared.load(prepared["ko"]).table
    assert (
        dict(baseline.training_rows(prepared)) == table.part(Split.TRAIN).word_counts() != table.word_counts()
    )
    monkeypatch.setattr(baseline, "SIZE_STEP", 50)
    encoder = baseline.plain_unigram(prepared, 320, Store())
    assert encoder.size == 320
    assert encoder.unknown_id not in encoder.encode([string.ascii_letters])[0].ids


def test_the_comparison_refuses_a_build_with_other_splits(script, built, monkeypatch):
    report, summary = script("open_report"), load_report(built).summary
    prepared = report.prepared_languages(str(built.parent / "toy.toml"))
    monkeypatch.setattr(report, "OUTSIDE", {})
    arguments = summary, prepared, Rule(), {report.OURS: load_encoder(built)}, []
    assert {each["language"] for each in report.measure_all(*arguments)} == summary.languages.keys()
    summary.languages["he"].raw_words += 1
    with pytest.raises(SystemExit, match="he differs"):
        list(report.measure_all(*arguments))
