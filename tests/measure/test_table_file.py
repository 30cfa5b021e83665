import contextlib
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab import measure_timings
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.table_file import read_table_file
from support.toy import donor_json, run, toy_streams, write_timings

VERSION_1 = """\
# duplex_vocab_word_table: 1
# language: is
# frame_ms: 80
word\tframes\tstatus\tcount\tgroup\tsplit
já\t2\tkept\t5\t0\ttrain
#þú\t0\ttoo_fast\t1\t10\tselect
 =nei\t\tlast\t2\t20\teval
"""


def read(path, content, encoding="utf-8", **rule):
    path.write_bytes(content.encode(encoding))
    return read_table_file(path, Rule(**rule), Tally())


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str, "utf-8"),
        (lambda text: text.replace("\n", "\r\n\r\n"), "utf-16"),
        (lambda text: text.replace("á", "a\u0301").replace("word\tframes", "Word\tFRAMES"), "utf-8-sig"),
    ],
)
def test_version_1_opens(tmp_path, change, encoding):
    content = read(tmp_path / "a.words.tsv", change(VERSION_1), encoding)
    assert content.table.word_counts() == {"já": 5, "#þú": 1, "=nei": 2}
    assert (content.language.code, content.table.split.tolist()) == ("is", [0, 1, 2])


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz"])
def test_a_table_measures_as_its_timings_do(tmp_path, capsys, suffix):
    timings, table = write_timings(tmp_path / "t.jsonl", toy_streams("ko")), tmp_path / f"t.words.tsv{suffix}"
    (tmp_path / "tokenizer.json").write_text(donor_json())
    assert run(capsys, "table", "--timings", timings, "--language", "ko", "--out", table)[0] == 0
    figures = [measure_timings(path, tmp_path) for path in (timings, table)]
    for key in ("words", "cut", "floor", "raw_words", "raw_cut", "byte_fragment_rate", "interval"):
        assert figures[0][key] == figures[1][key]
    assert "ko0" not in read_table_file(table, Rule(), Tally()).table.groups


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("table: 1", "table: 2", "newer format 2.*Upgrade"),
        ("\t5\t", "\tfive\t", "line 5: Not a row"),
        ("\tselect", "", "line 6: Not a row"),
        ("frame_ms: 80", "frame_ms: 40", "frames of 40 ms, not 80"),
        ("language: is", "language: xx", "Unknown language"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.words.tsv", VERSION_1.replace(old, new))


@given(st.integers(0, len(VERSION_1)), st.integers(0, 9), st.text("\t\n#-:19²e é\0", max_size=25))
def test_only_our_error_escapes(tmp_path, start, length, inserted):
    with contextlib.suppress(InputError):
        assert len(
            read(tmp_path / "a.words.tsv", VERSION_1[:start] + inserted + VERSION_1[start + length :]).table
        )


def test_the_shipped_tables_stay_small():
    assert (
        0
        < sum(path.stat().st_size for path in shipped_path("data_manifests", "tables").iterdir())
        <= 2_000_000
    )


def test_a_table_without_spaces_is_labelled_per_word_also_in_a_folder(tmp_path, capsys):
    timings = write_timings(tmp_path / "t.jsonl", toy_streams("ja"))
    (tmp_path / "tokenizer.json").write_text(donor_json())
    run(capsys, "table", "--timings", timings, "--language", "ja", "--out", tmp_path / "tables/t.words.tsv")
    figures = measure_timings(tmp_path / "tables", tmp_path)
    assert (figures["encoding"], "per_word" in figures["warnings"][0]) == ("per_word", True)
    assert figures["cut"] == measure_timings(timings, tmp_path, encoding="per_word")["cut"]


PRIVATE = ["+354", "581", "2345,", "já", "jon.k@simnet.is", "já", "www.einka.is/jon", "já", "٠٥٠١٢٣٤٥٦٧"]


def test_a_table_holds_no_private_text_and_measures_the_same(tmp_path, capsys):
    streams = toy_streams("el")
    streams[0].words.extend(
        (word, 900 + at * 0.64, 900.6 + at * 0.64) for at, word in enumerate([*PRIVATE, "já"])
    )
    timings, table = write_timings(tmp_path / "t.jsonl", streams), tmp_path / "t.words.tsv"
    (tmp_path / "a.txt").write_text("καλημέρα πάρε στο 210 987 6543 σήμερα το πρωί\n", "utf-8")
    (tmp_path / "tokenizer.json").write_text(donor_json())
    files = ["--timings", timings, "--text", tmp_path / "a.txt"]
    _, printed, _ = run(capsys, "table", *files, "--language", "el", "--out", table)
    content = read_table_file(table, Rule(), Tally())
    assert not re.search("[1-9١-٩]|jon|simnet|einka", " ".join(content.table.words))
    assert content.masked_words == 9 and "masked: 9 words" in printed
    before, after = (measure_timings(path, tmp_path) for path in (timings, table))
    assert (before["words"], before["raw_words"]) == (after["words"], after["raw_words"])
    assert abs(before["raw_cut"] - after["raw_cut"]) <= 1


def test_a_table_made_of_an_unmasked_one_is_masked(tmp_path, capsys):
    old, new = tmp_path / "old.words.tsv", tmp_path / "new.words.tsv"
    old.write_text(VERSION_1 + "555-0199\t4\tkept\t2\t0\ttrain\n555-0188\t4\tkept\t1\t0\ttrain\n", "utf-8")
    run(capsys, "table", "--timings", old, "--language", "is", "--out", new)
    assert "000-0000\t4\tkept\t3\t" in new.read_text("utf-8")


@pytest.mark.parametrize("frame_ms", [80, 40])
def test_a_folder_of_tables_is_compared_at_its_own_frame_length(tmp_path, capsys, frame_ms):
    (tmp_path / "tokenizer.json").write_text(donor_json())
    timings, out = write_timings(tmp_path / "t.jsonl", toy_streams("el")), tmp_path / "tables/t.words.tsv"
    run(capsys, "table", "--timings", timings, "--language", "el", "--frame-ms", frame_ms, "--out", out)
    status, printed, _ = run(capsys, "compare", out.parent, "--tokenizer", tmp_path, "--json")
    [result] = json.loads(printed)["results"]
    assert (status, result["frame_ms"]) == (0, frame_ms)
    assert result["cut"] == measure_timings(timings, tmp_path, frame_ms=frame_ms)["cut"]
