"""Speech counts once, and each speaker and recording stays apart."""

import argparse
import json

import pytest

from duplex_vocab.cli.options import add_reading_arguments, reading_options
from duplex_vocab.core.errors import InputError
from duplex_vocab.corpora.read import read_text, read_timings
from support.corpus_samples import write
from support.misreads import (
    CASES,
    WRITERS,
    as_ctm,
    as_objects,
    as_srt,
    as_textgrid,
    read,
    read_content,
    talk,
    timed,
)

ONSETS = [0.1, 0.5, 0.98, 1.48, 1.88, 2.04]


def sizes(result):
    return [(stream.speaker, len(stream.words)) for stream in result.streams]


def halves(words):
    """Two phones for each word."""
    return [("AH0", *span) for _, s, e in words for span in ((s, (s + e) / 2), ((s + e) / 2, e))]


@pytest.mark.parametrize("name", ["mfa.csv", "highlighted.srt"])
def test_six_words_are_six(name):
    result = read(CASES / "repeats" / name)
    assert (result.text, result.told) == ("green boats drift past the mill", "")
    assert [word[1] for word in result.words] == ONSETS


def test_a_highlighted_line_is_one_line_of_text():
    lines = read_text(CASES / "repeats/highlighted.srt")
    assert [line.text for line in lines] == ["green boats drift past the mill"]


@pytest.mark.parametrize(
    "shown",
    [
        ["<font color=red>ja</font> ja gut", "ja <font color=red>ja</font> gut", "ja ja <b>gut</b>"],
        ["ja", "ja ja", "ja ja gut"],
    ],
    ids=["highlighted", "growing"],
)
def test_a_line_that_is_said_twice_stays_twice(tmp_path, shown):
    cues = timed(shown * 2)
    path = write(tmp_path, "a.srt", as_srt(cues))
    assert read(path).words == [
        (word, *cue[1:]) for word, cue in zip(["ja", "ja", "gut"] * 2, cues, strict=True)
    ]
    assert [line.text for line in read_text(path)] == ["ja ja gut"] * 2


def test_a_column_of_types_drops_other_levels_but_not_fillers(tmp_path):
    words = talk(12)
    rows = as_objects(halves(words), type="phoneme") + as_objects(words, type="word")
    rows[-3]["type"] = "filler"
    assert read_content(tmp_path, "a.json", rows).words == words
    assert len(read_content(tmp_path, "a.json", rows, tier="phoneme").words) == 24
    rows = as_objects(words[:9], type="token") + as_objects(words[9:], type="filler")
    assert "‹token› were left out" in read_content(tmp_path, "a.json", rows).told


@pytest.mark.parametrize("name", WRITERS)
def test_other_levels_that_nothing_names_are_told_of(tmp_path, name):
    words = talk()
    for more in (halves(words), [("NOUN", start, end) for _, start, end in words], words):
        content = WRITERS[name](sorted(words + more, key=lambda word: word[1]))
        assert "words overlap" in read_content(tmp_path, name, content).told


def test_a_tier_of_tags_is_no_speaker(tmp_path):
    assert read(CASES / "repeats/word-POS.TextGrid").words == read(CASES / "clocks/one.ok.jsonl").words
    ann, bob = talk(9), talk(7, seed=1)
    tags = [("N", start, end) for _, start, end in ann]
    grid = as_textgrid(
        ("Ann - word class", tags), ("Ann - words", ann), ("Bob - words", bob), ("tokens", tags)
    )
    result = read_content(tmp_path, "a.TextGrid", grid)
    assert (sizes(result), result.told) == ([("Ann", 9), ("Bob", 7)], "")
    assert "twice" in read_content(tmp_path, "a.TextGrid", grid, tier="ann*").told


def test_a_copy_is_read_once(tmp_path):
    result = read(CASES / "repeats/copy")
    assert (len(result.words), result.tally.dropped) == (120, {"words_in_copies": 120})
    for name in ("table.csv", "moshi.json"):
        write(tmp_path, name, WRITERS[name](talk()))
    assert read(tmp_path).words == talk() and "repeats words of ‹moshi.json›" in read(tmp_path).told
    assert len(read(tmp_path, as_written=True).words) == 120


def test_a_copy_within_a_file_is_told_of(tmp_path):
    assert "twice" in read_content(tmp_path, "a.jsonl", (WRITERS["native.jsonl"](talk()) + "\n") * 2).told


@pytest.mark.parametrize("template", ["{}/r.ctm", "r.{}.ctm"])
def test_of_an_aligners_levels_the_words_are_read(tmp_path, template):
    words = talk()
    for level, entries in (("tokens", halves(words)), ("words", words), ("segments", words[::8])):
        write(tmp_path, template.format(level), as_ctm(entries))
    assert read(tmp_path).words == words
    assert "same speech twice" in read(sorted(tmp_path.rglob("*.ctm"))).told


def test_recordings_that_share_a_name_stay_apart(tmp_path):
    result = read(CASES / "repeats/days")
    assert [stream.recording for stream in result.streams] == ["1", "day2/t/1"] and not result.told
    for day, speakers in enumerate(["AB", "BA", "CD"]):
        streams = [
            {"recording": "call", "speaker": who, "words": talk(seed=9 * day + ord(who))} for who in speakers
        ]
        write(tmp_path, f"{day}/t.jsonl", "\n".join(map(json.dumps, streams)))
    assert [stream.recording for stream in read(tmp_path).streams] == sorted(["call"] * 2) + [
        "1/t/call"
    ] * 2 + ["2/t/call"] * 2


def test_one_recording_in_several_files_stays_one(tmp_path):
    write(tmp_path, "a.ctm", as_ctm(talk(), channel="A"))
    write(tmp_path, "b.ctm", as_ctm(talk(seed=1), channel="B"))
    write(tmp_path, "c.ctm", as_ctm(talk(start=40.01, seed=2), channel="A"))
    result = read(tmp_path)
    assert [(s.recording, s.extra["channel"]) for s in result.streams] == [("r", 1), ("r", 2), ("r", 1)]
    assert not result.told


def test_two_speakers_in_one_stream_are_told_of(tmp_path):
    assert "--column speaker=NAME" in read(CASES / "speakers/two.nospeaker.csv").told
    assert not read(CASES / "speakers/two.ok.csv").told
    content = (CASES / "speakers/two.ok.csv").read_text("utf-8").replace("speaker", "mælandi")
    assert "--column speaker=NAME" in read_content(tmp_path, "a.csv", content).told
    assert sizes(read_content(tmp_path, "a.csv", content, columns={"speaker": "mælandi"})) == [
        ("A", 120),
        ("B", 60),
    ]


@pytest.mark.parametrize("name", ["words", "Transcript"])
def test_tiers_that_share_a_name_are_two_speakers(tmp_path, name):
    result = read_content(tmp_path, "a.TextGrid", as_textgrid((name, talk(9)), (name, talk(7, seed=1))))
    assert (sizes(result), result.told) == ([(f"{name} 1", 9), (f"{name} 2", 7)], "")


@pytest.mark.parametrize("flags", ["--tier A --tier B", "--tier [ab]", "--tier *"])
def test_tiers_by_name_or_pattern(flags):
    add_reading_arguments(parser := argparse.ArgumentParser())
    options = reading_options(parser.parse_args(flags.split()), None)
    streams = read_timings(CASES / "speakers/A-B.TextGrid", options)
    assert [(stream.speaker, len(stream.words)) for stream in streams] == [("A", 120), ("B", 60)]


def test_each_tier_that_is_named_must_be_there():
    with pytest.raises(InputError, match="no tier 'C' among 'A', 'B'"):
        read(CASES / "speakers/A-B.TextGrid", tier=["A", "C"])


def test_words_without_a_speaker_stay_apart_and_are_told_of(tmp_path):
    result = read(CASES / "speakers/call.json")
    assert sizes(result) == [("SPEAKER_00", 4), (None, 1), ("SPEAKER_01", 3)] and "no speaker" in result.told
    assert "no speaker" in read_content(tmp_path, "a.csv", "word,start,speaker\nso,0.1,A\nja,0.4,").told
