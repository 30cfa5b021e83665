import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from praatio import textgrid

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.measure.onset_errors import score_timings
from duplex_vocab.trainset.trainer_files import LAYOUTS, export_timings

TALK = [
    Stream("talk", "en", [("Oh,", 1.0, 1.0), ('"what', 1.0, 1.0), ("네", 1.5, 1.9)], "Bo", 0.2, 1.0),
    Stream("other", "en", [("wrong", 0.0, 0.5)], None, 3.0, 1.0),
    Stream("talk", "en", [("yes", 1.2, 1.4)], "Al", 0.2, 1.0),
]


def convert(tmp_path, *options):
    write_jsonl(tmp_path / "in.jsonl", TALK)
    return main(["convert", str(tmp_path / "in.jsonl"), "--out", str(tmp_path / "out"), *options])


def test_kyutais_layout(tmp_path):
    assert convert(tmp_path, "--to", "moshi", "--main-speaker", "Bo") == 0
    assert json.loads((tmp_path / "out/talk.json").read_bytes())["alignments"] == [
        ["Oh,", [1.0, 1.001], "SPEAKER_MAIN"],
        ['"what', [1.0, 1.08], "SPEAKER_MAIN"],
        ["yes", [1.2, 1.4], "SPEAKER_2"],
        ["네", [1.5, 1.9], "SPEAKER_MAIN"],
    ]


def test_j_moshis_layout_within_the_loss_limit(tmp_path, caplog):
    assert convert(tmp_path, "--to", "j-moshi", "--within-limit", "--main-speaker", "Al") == 0
    words = json.loads((tmp_path / "out/talk.json").read_bytes())
    assert words[2] == {"speaker": "A", "word": "yes", "start": 1.2, "end": 1.4}
    assert [word["speaker"] for word in words] == list("BBAB")
    assert not (tmp_path / "out/other.json").exists() and "1 words over the loss limit" in caplog.text


def test_within_limit_says_when_there_is_no_limit(tmp_path, caplog):
    write_jsonl(tmp_path / "in.jsonl", [Stream("a", "en", [("wrong", 0.0, 0.5)], loss=9.0)])
    paths = [str(tmp_path / "in.jsonl"), "--out", str(tmp_path / "out")]
    assert main(["convert", *paths, "--to", "moshi", "--within-limit"]) == 0
    assert "no limit for it, so they were all kept" in caplog.text


def test_praatio_opens_the_textgrid(tmp_path):
    assert convert(tmp_path, "--to", "textgrid") == 0
    grid = textgrid.openTextgrid(str(tmp_path / "out/talk.TextGrid"), False, reportingMode="error")
    assert grid.tierNames == ("Al - words", "Bo - words")
    entries = [tuple(entry) for entry in grid.getTier("Bo - words").entries]
    assert entries == [(1.0, 1.001, "Oh,"), (1.001, 1.08, '"what'), (1.5, 1.9, "네")]


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(-5, 200)), min_size=1, max_size=6))
def test_every_word_comes_back_with_its_onset_and_a_positive_length(tmp_path_factory, layout, spans):
    words = [(f"w{n}", start / 100, max(0, start + length) / 100) for n, (start, length) in enumerate(spans)]
    folder = tmp_path_factory.mktemp("out")
    assert export_timings([Stream("a", "en", words)], layout, folder, Tally()) == (1, len(words))
    back = [word for stream in read_timings(folder) for word in stream.words]
    words.sort(key=lambda word: word[1])
    assert [word[0] for word in back] == [word[0] for word in words]
    assert [word[1] for word in back] == pytest.approx(
        [w[1] for w in words], abs={"textgrid": 0.006, "moshi": 0.001}.get(layout, 0) + 1e-9
    )
    assert all(end > start for _, start, end in back)


def test_each_clip_gets_its_own_file_inside_the_folder(tmp_path):
    word = [("a", 0.0, 1.0)]
    streams = [Stream(name, "en", word) for name in ("../up", "/root", "sub/x", "x" * 400)]
    streams += [Stream(talk, "en", word, extra={"clip": "same"}) for talk in ("one", "two")]
    assert export_timings(streams, "ctm", tmp_path / "out", Tally()) == (6, 6)
    assert len(list(tmp_path.glob("out/**/*.ctm"))) == 6
    assert (tmp_path / "out/sub/x.ctm").read_text() == "sub/x 1 0.000 1.000 a\n"


def test_the_input_is_never_replaced(tmp_path, capsys):
    convert(tmp_path, "--to", "moshi", "--main-speaker", "Al")
    assert main(["convert", str(tmp_path / "out"), "--to", "j-moshi", "--out", str(tmp_path / "out")]) == 1
    assert "would replace an input" in capsys.readouterr().err


def test_scores_worked_by_hand(tmp_path, capsys):
    ours = [("The", 0.11, 0.2), ("cat,", 0.17, 0.6), ("uh", 0.7, 0.8), ("sat.", 1.1, 1.5)]
    write_jsonl(tmp_path / "a.jsonl", [Stream("talk", "en", ours)])
    (tmp_path / "b.ctm").write_text(
        "talk 1 0.1 0.1 the\ntalk 1 0.2 0.4 cat\ntalk 1 1.0 0.2 sat\ntalk 1 1.2 0.3 on\n"
    )
    assert (
        main(["score-timings", str(tmp_path / "a.jsonl"), "--reference", str(tmp_path / "b.ctm"), "--json"])
        == 0
    )
    expected = {
        "words": 3,
        "unmatched_words": 1,
        "unmatched_reference_words": 1,
        "mean_onset_error_ms": (10 + 30 + 100) / 3,
        "onset_bias_ms": (10 - 30 + 100) / 3,
        "median_onset_bias_ms": 10,
        "within_20_ms": 1 / 3,
        "within_80_ms": 2 / 3,
        "onset_error_after_pause_ms": 55,
        "mean_end_error_ms": 100,
        "short_words": 0,  # "The" is too fast to count
        "reference_short_words": 1 / 3,
    }
    figures = json.loads(capsys.readouterr().out)
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


def test_text_split_differently_is_scored_where_both_begin_a_word():
    ours = Stream("a", "ja", [("東京", 0.0, 0.3), ("都に", 0.3, 0.6), ("行く。", 0.64, 1.0)])
    theirs = Stream("folder/a", "ja", [("東京都", 0.0, 0.5), ("に", 0.5, 0.6), ("行く", 0.6, 1.0)])
    figures = score_timings([ours], [theirs])
    assert (figures["words"], figures["mean_onset_error_ms"]) == (2, 20)
    with pytest.raises(InputError, match="paired by name"):
        score_timings([ours], [Stream("b", "ja", theirs.words)])
