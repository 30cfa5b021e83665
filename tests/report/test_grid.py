import io
import json
import warnings

import pytest
from wcwidth import wcswidth

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.report.comparison import frame_grid
from support.helium import write_helium

WORDS = [("네", 1.0, 1.2), ("안녕하세요", 1.24, 1.9), ("Hello", 2.0, 2.3)]
KOREAN = Stream("talk", "ko", WORDS, speaker="A")


@pytest.fixture(scope="module")
def both(exported, tmp_path_factory):
    return {
        "ours": load_encoder(exported),
        "Helium": load_encoder(write_helium(tmp_path_factory.mktemp("helium"))),
    }


def cells(text, label):
    lines = [line.split("|") for line in text.splitlines() if "|" in line]
    return [cell.strip() for line in lines if line[0].strip() == label for cell in line[1:-1]]


def test_each_tokenizer_has_a_row_and_cut_tokens_are_marked(both):
    text = frame_grid(KOREAN, both).text(width=60)
    assert cells(text, "word")[:5] == ["", "네", "", "", "안녕하세요"]
    assert cells(text, "ours")[:6] == ["^", "▁네", "·", "^", "▁안녕하세요", "·"]
    assert cells(text, "Helium")[:5] == ["^", "▁", "<0xEB>", "<0x84>", "▁"]
    assert cells(text, "cut off")[:5] == ["", "", "", "", "<0xA4>"]
    assert text.endswith("ours: 0 of 3 words cut, 0 tokens lost\nHelium: 2 of 3 words cut, 7 tokens lost")
    assert "\x1b[31m<0xA4>" in frame_grid(KOREAN, both).text(colour=True)


def test_shift_mode_reports_late_words(both):
    assert str(frame_grid(KOREAN, both, mode="shift")).endswith("0 tokens lost; 2 late, by up to 560 ms")


@pytest.mark.parametrize("width", [50, 80, 200])
def test_wide_combining_and_right_to_left_characters_line_up(both, width):
    words = ["你好", "안녕하세요", "नमस्ते", "น้ำ", "שלום", "ẹ\u0300", "a\x1b[2J\n\u202eb"]
    stream = Stream(
        "\x1b[2J", "und", [(word, 0.9 * index, 0.9 * index + 0.8) for index, word in enumerate(words)]
    )
    text = frame_grid(stream, both, seconds=10).text(width)
    assert "\x1b" not in text and "\u202e" not in text
    for block in text.split("\n\n")[1:-1]:
        (widths,) = {tuple(map(wcswidth, line.split("|"))) for line in block.splitlines()}
        assert sum(widths) + len(widths) - 1 <= width


def test_a_word_at_the_edge_is_cut_only_by_the_next_word(both):
    assert frame_grid(KOREAN, both, start=2, seconds=0.01).words == ["", "Hello"]
    stream = Stream("talk", "ko", WORDS[1:2])
    assert frame_grid(stream, both["Helium"], seconds=0.1).rows[0].summary.startswith("0 of 1 words cut")
    with pytest.raises(InputError, match="no word from 9 s"):
        frame_grid(KOREAN, both, start=9)


def test_the_plot_draws_every_cell_as_plain_text(both):
    grid = frame_grid(Stream("$x^$", "en", [("$a^$b", 0.1, 0.2), ("네", 0.25, 0.6)]), both)
    figure = grid.plot()
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # as for a missing glyph
        figure.savefig(io.BytesIO())
    filled = sum(len(row.cells) + sum(map(bool, row.lost)) for row in grid.rows)
    assert len(figure.axes[0].patches) == filled
    assert "$a^$b" in [text.get_text() for text in figure.axes[0].texts]


def test_the_command_finds_the_utterance(exported, tmp_path, capsys):
    path = tmp_path / "timings.jsonl"
    streams = [{"recording": name, "language": "ko", "words": WORDS} for name in ("first", "second")]
    path.write_text("".join(json.dumps(stream) + "\n" for stream in streams))
    command = ["show", str(path), "--tokenizer", str(exported), "--frame-ms", "40", "--recording"]
    assert main([*command, "second", "--start", "1.2", "--plot", str(tmp_path / "grid.png")]) == 0
    text = capsys.readouterr().out
    assert text.startswith("second (overwrite mode)\nOne column is 40 ms")
    assert list(filter(None, cells(text, "word"))) == ["안녕하세요", "Hello"]
    assert (tmp_path / "grid.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "third"]) == 1
    assert "'first'" in capsys.readouterr().err


def test_fit_shows_a_word_that_moved_ahead_of_the_first_onset(exported):
    stream = Stream("a", "is", [("ótrúlega", 2.0, 2.1), ("a", 2.1, 2.2), ("a", 2.2, 2.3)])
    grid = frame_grid(stream, exported, mode="fit")
    [row] = grid.rows
    assert grid.first_frame < 24 and "1 early" in row.summary and "0 tokens lost" in row.summary
    assert "".join(cell.text for cell in row.cells).startswith("^▁<0xC3><0xB3>t")
