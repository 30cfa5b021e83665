"""What reaches the terminal, and what reaches files that are shared."""

import json

import pytest

from duplex_vocab.cli import main
from duplex_vocab.core.tally import QuietTally, Tally, private, shareable

NAME = "a\x1b[2J\x9b\x07b"


def test_names_reach_the_terminal_and_no_shared_file(caplog):
    tally = Tally()
    for name in ("smith.wav", "jo›nes\n.wav"):
        tally.warn(f"{private(name)} is silent.")
    tally.warn("Check the language.")
    assert "‹smith.wav› is silent." in caplog.text
    assert shareable(tally.warnings) == ["‹not shown› is silent. (2 such warnings)", "Check the language."]


def test_many_warnings_of_a_kind_hide_no_other():
    tally = QuietTally()
    for number in range(50):
        tally.warn(f"{private(chr(65 + number))} is silent for {number}.5 s.")
    tally.warn(f"{private('z')} is loud for 1 s.")
    assert len(tally.warnings) == 11


def test_no_escape_code_reaches_the_terminal(tmp_path, capsys, caplog):
    timings = tmp_path / "a.jsonl"
    timings.write_text(json.dumps({"words": [["já", 0, 0.4], ["nei", 0.5, 0.9]]}))
    table = ["table", "--language", "is", "--out", str(tmp_path / f"{NAME}.words.tsv"), "--timings"]
    assert main([*table, str(timings)]) == 0
    assert main([*table, str(tmp_path / NAME)]) == 1
    with pytest.raises(SystemExit):
        main(["table", NAME, *table[1:], str(timings)])
    Tally().warn(NAME)
    text = "".join(capsys.readouterr()) + caplog.text
    assert text.count(r"a\x1b[2J\x9b\x07b") == 4
    assert not set(text) & set("\x1b\x9b\x07")
