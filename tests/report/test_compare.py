import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from duplex_vocab import measure_timings
from duplex_vocab.core.records import Stream
from duplex_vocab.report.comparison import compare_tokenizers
from support.toy import run, write_timings


def word_piece(path, pieces):
    vocabulary = {piece: index for index, piece in enumerate(["[UNK]", *pieces])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path))
    return path


@pytest.fixture
def worked(tmp_path):
    """Four counted words of 160 ms each: 4, 2 or 1 frames. By letters they take 3, 2, 1 and 3 tokens."""
    words = [
        (word, index * 0.16, index * 0.16 + 0.15) for index, word in enumerate(["aba", "ab", "a", "baa", "b"])
    ]
    return (
        write_timings(tmp_path / "talk.jsonl", [Stream("talk", "en", words)]),
        word_piece(tmp_path / "letters.json", ["a", "b", "##a", "##b"]),
        word_piece(tmp_path / "ignorant.json", ["a"]),
    )


def test_the_sweep_on_an_example_worked_by_hand(worked, capsys):
    timings, letters, ignorant = worked
    status, out, _ = run(
        capsys, "compare", timings, "--tokenizer", letters, "--tokenizer", ignorant, "--json"
    )
    results = json.loads(out)["results"]
    assert status == 0
    assert [(each["frame_ms"], each["size"], each["cut"]) for each in results] == [
        (40, 5, 0), (40, 2, 0), (80, 5, 2), (80, 2, 0), (160, 5, 3), (160, 2, 0),
    ]  # fmt: skip
    for each in results:
        assert each == measure_timings(timings, each["tokenizer"], frame_ms=each["frame_ms"])


def test_the_table_shows_that_unknown_tokens_flatter(worked):
    timings, letters, ignorant = worked
    lines = str(
        compare_tokenizers(timings, {"letters": letters, "no\x1bne": ignorant}, frame_ms=80)
    ).splitlines()
    assert lines[3].split()[:5] == ["80", "ms", "letters", "5", "50.00%"]
    assert lines[4].split()[2:5] == ["no\\x1bne", "2", "0.00%"] and lines[4].split()[-2] == "80.00%"
    assert "makes a cut rate look better" in lines[-1]


def test_languages_are_compared_apart(built):
    files = [built.parent / "ko.jsonl", built.parent / "he.jsonl"]
    languages = compare_tokenizers(files, built, frame_ms=80).by_language()
    for path in files:
        assert languages[path.stem][0]["raw_cut"] == measure_timings(path, built)["raw_cut"]
    assert languages["ko"][0]["words"] != languages["he"][0]["words"]


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_plots_are_the_same_each_time(worked, tmp_path, capsys, suffix):
    timings, letters, _ = worked
    awkward = letters.rename(tmp_path / "$\\oops$.json")
    plots = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for plot in plots:
        assert run(capsys, "compare", timings, "--tokenizer", awkward, "--plot", plot)[0] == 0
    assert plots[0].read_bytes() == plots[1].read_bytes()


def test_the_plot_draws_the_rates_at_80_ms_and_the_sweep(worked):
    timings, letters, ignorant = worked
    bars, sweep = compare_tokenizers(timings, [letters, ignorant]).plot().axes
    assert [bar.get_width() for bar in bars.patches] == [0.5, 0]
    assert sweep.lines[0].get_xydata().tolist() == [[40, 0], [80, 0.5], [160, 0.75]]


def test_timings_that_the_filters_empty_have_no_cut_rate(worked, tmp_path):
    hurried = write_timings(
        tmp_path / "fast.jsonl", [Stream("x", "en", [("aba", 0, 0.01), ("ab", 0.01, 0.02)])]
    )
    comparison = compare_tokenizers(hurried, worked[1])
    assert str(comparison).splitlines()[3].split()[4:7] == ["n/a", "0.00–100.00%", "100.00%"]
    comparison.plot().savefig(tmp_path / "plot.png")


def test_a_word_table_has_one_frame_length(worked, tmp_path, capsys, caplog):
    timings, letters, _ = worked
    table = tmp_path / "en.words.tsv"
    assert run(capsys, "table", "--language", "en", "--timings", timings, "--out", table)[0] == 0
    assert [(each["frame_ms"], each["cut"]) for each in compare_tokenizers(table, letters).results] == [
        (80, 2)
    ]
    assert "no sweep" in caplog.text
    status, _, error = run(capsys, "compare", table, "--tokenizer", letters, "--frame-ms", "40,80")
    assert status == 1 and "frames of 80 ms, not 40" in error


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (("--frame-ms", "80ms"), "whole milliseconds"),
        (("--frame-ms", "0"), "frame_ms"),
        (("--plot", "a.gif"), ".png"),
    ],
)
def test_bad_options_are_explained(worked, capsys, option, message):
    status, _, error = run(capsys, "compare", worked[0], "--tokenizer", worked[1], *option)
    assert status == 1 and message in error
