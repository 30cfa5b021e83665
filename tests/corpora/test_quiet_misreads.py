"""Files that give a plausible but wrong rate unless they are told of, each beside a sound one like it."""

import pytest

from duplex_vocab.core.errors import InputError
from support.misreads import WRITERS, as_srt, as_textgrid, read_content, talk, timed

WORDS = talk()


def moved(words, seconds):
    return [(text, round(start + seconds, 3), round(end + seconds, 3)) for text, start, end in words]


def in_steps(step):
    return [(text, *(round(round(time / step) * step, 3) for time in times)) for text, *times in WORDS]


def entries(text):
    return timed(text.split() * 5)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (entries("Ġwe Ġwalk ed Ġto Ġthe Ġri ver"), "marked as pieces"),
        (entries("me käve+ +limme joe+ +lle eilen"), "marked as pieces"),
        (WORDS[:20] + WORDS[17:40] + moved(WORDS[37:], 0.02), "overlap"),
        ([(word[0], 0.0, 0.0) if at % 9 == 5 else word for at, word in enumerate(WORDS)], "0 and 0"),
        (in_steps(0.25), "coarser than a frame"),
        (in_steps(0.16), "coarser than a frame"),
    ],
    ids=["byte-level", "morphs", "chunks", "unplaced", "quarters", "double frames"],
)
def test_is_told(tmp_path, name, words, cause):
    assert cause in read_content(tmp_path, name, WRITERS[name](words)).told


@pytest.mark.parametrize(
    "words",
    [
        entries("Ġanni mar il-belt mal-ħbieb tiegħu lbieraħ"),
        entries("I wa- I th- thought so"),
        [*WORDS[:9], WORDS[8], *WORDS[9:30], WORDS[29], *WORDS[30:]],
        [("да", 0.0, 0.0), *WORDS],
        in_steps(0.08),
    ],
    ids=["Maltese", "broken off", "one span for a word said twice", "first word at 0", "frames"],
)
def test_is_sound(tmp_path, words):
    assert not read_content(tmp_path, "a.csv", WRITERS["table.csv"](words)).told


@pytest.mark.parametrize("name", WRITERS)
def test_marks_of_word_ends_join_pieces(tmp_path, name):
    found = read_content(tmp_path, name, WRITERS[name](timed(["we</w>", "walk", "ed</w>", "home</w>"])))
    assert found.text == "we walked home"


def test_a_second_alignment_is_told_from_a_second_reading(tmp_path):
    def told(other):
        return read_content(tmp_path, "a.TextGrid", as_textgrid(("A words", WORDS), ("B words", other))).told

    assert "come twice" in told([(f"{text.title()},", *times) for text, *times in moved(WORDS, 0.013)])
    assert not told(timed([word[0] for word in WORDS], seed=7))


@pytest.mark.parametrize(("every", "is_told"), [(2, False), (3, True)])
def test_losing_most_times_is_told(tmp_path, every, is_told):
    words = [word if at % every == 0 else (word[0], "", "") for at, word in enumerate(WORDS)]
    told = read_content(tmp_path, "a.csv", WRITERS["table.csv"](words)).told
    assert ("67% of the words have no time" in told, bool(told)) == (is_told, is_told)


@pytest.mark.parametrize("name", WRITERS)
def test_only_a_placeholder_may_lie_before_the_recording(tmp_path, name):
    found = read_content(tmp_path, name, WRITERS[name]([("_", -1.0, 0.0), *WORDS]))
    assert (found.words, found.tally.dropped) == (WORDS, {"tags": 1})
    with pytest.raises(InputError, match="-1"):
        read_content(tmp_path, name, WRITERS[name]([("да", -1.0, 0.0), *WORDS]))


@pytest.mark.parametrize(
    ("label", "speaker"),
    [("<v Ann {}>", "Ann {}"), ("[SPEAKER_0{}]: ", "SPEAKER_0{}"), ("(speaker {})", "{}")],
)
@pytest.mark.parametrize("highlighted", [False, True])
def test_captions_name_their_speakers(tmp_path, label, speaker, highlighted):
    turns, cues = [WORDS[:6], WORDS[6:12]], []
    for number, turn in enumerate(turns):
        for said in turn:
            line = " ".join(f"<u>{word[0]}</u>" if word is said else word[0] for word in turn)
            cues.append((label.format(number) + (line if highlighted else said[0]), *said[1:]))
    streams = read_content(tmp_path, "a.srt", as_srt(cues)).streams
    assert [(each.speaker, each.words) for each in streams] == [
        (speaker.format(number), turn) for number, turn in enumerate(turns)
    ]
