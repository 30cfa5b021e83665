"""Times that are not what they seem, the wrong language, and options that would do nothing."""

import random

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_speech, read_text
from duplex_vocab.corpora.timings import checks as timing_checks
from support.corpus_samples import LAYOUTS, write
from support.misreads import CASES, WRITERS, read, read_content, talk

WORDS = talk()


def changed(change):
    return [(text, change(start), change(end)) for text, start, end in WORDS]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("relative.jsonl", "leap back"),
        ("long.json", "leap back"),
        ("excel-tenths.csv", "coarser than a frame"),
        ("frames.csv", "--unit frames"),
        ("far-end.jsonl", "far from all the others"),
        ("far-start.jsonl", "far from all the others"),
    ],
)
def test_what_tools_write(name, cause):
    (warning,) = read(CASES / "clocks" / name).tally.warnings
    assert cause in warning


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([word for seed in range(6) for word in talk(8, seed=seed)], "leap back"),
        (changed(lambda time: round(time * 5) / 5), "coarser than a frame"),
        (changed(lambda time: int(time * 12.5)), "--unit frames"),
        ([*WORDS[:9], ("да", 404.1, 404.3), *WORDS[9:]], "far from all"),
        ([*WORDS[:9], (*WORDS[9][:2], 404.3), *WORDS[10:]], "far from all"),
        ([*WORDS, ("да", 9000.1, 9000.3)], "far from all"),
        ([(text, start, start + 0.05) for text, start, _ in changed(lambda time: time / 6)], "phones"),
    ],
    ids=["restarts", "fifths", "frames", "stray word", "stray end", "stray last word", "phones"],
)
def test_every_format_is_checked_alike(tmp_path, name, words, cause):
    assert cause in read_content(tmp_path, name, WRITERS[name](words)).told


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "words",
    [WORDS, WORDS[30:] + WORDS[:30], random.Random(0).sample(WORDS, 60), WORDS + talk(3, start=900.01)],
    ids=["in order", "halves swapped", "shuffled", "a long silence"],
)
def test_sound_times_draw_no_warning(tmp_path, name, words):
    assert not read_content(tmp_path, name, WRITERS[name](words), language="ru").told


def test_frames_can_be_named():
    result = read(CASES / "clocks/frames.csv", unit="frames")
    assert (result.words[0], result.told) == (("á", 0.48, 0.56), "")


def test_faults_are_found_past_the_words_that_are_checked_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(timing_checks, "_WORDS_IN_ALL", 100)
    lines = [talk(600, seed=3), talk(seed=1), [*talk(seed=2), ("да", 9e5, 9e5)]]
    write(tmp_path, "a.jsonl", "\n".join(map(WRITERS["native.jsonl"], lines)))
    write(tmp_path, "b.csv", WRITERS["table.csv"](changed(lambda time: round(time, 1))))
    assert [told[:16] for told in read(tmp_path).tally.warnings] == ["‹a.jsonl›: a tim", "‹b.csv›: the tim"]


def test_the_wrong_language_for_the_script():
    assert "--language" in read(CASES / "languages/ja.csv", language="ko").told
    assert not read(CASES / "languages/ja.csv", language="ja").told


@pytest.mark.parametrize(
    ("text", "wrong", "right"),
    [
        ("мы вчера долго гуляли", "ja", "ru"),
        ("我们 明天 一起 北京", "ko", "zh"),
        ("今日 とても いい 天気 です", "zh", "ja"),
        ("danas smo dugo šetali", "sr", "sr-Latn"),
        ("कल meeting cancel हो गई", "th", "hi"),
    ],
)
def test_the_wrong_language_in_other_scripts(tmp_path, text, wrong, right):
    content = WRITERS["native.jsonl"](talk(text=text))
    assert "--language" in read_content(tmp_path, "a.jsonl", content, language=wrong).told
    assert not read_content(tmp_path, "a.jsonl", content, language=right).told


@pytest.mark.parametrize(
    ("name", "option", "flag"),
    [
        ("table.csv", {"tier": "words"}, "--tier"),
        ("native.jsonl", {"unit": "ms"}, "--unit"),
        ("whisper.json", {"columns": {"speaker": "who"}}, "--column"),
    ],
)
def test_an_option_that_no_file_can_use_is_an_error(tmp_path, name, option, flag):
    with pytest.raises(InputError, match=f"{flag} does nothing"):
        read_content(tmp_path, name, WRITERS[name](WORDS), **option)


def test_an_option_that_one_file_uses_is_none(tmp_path):
    native = write(tmp_path, "a.jsonl", WRITERS["native.jsonl"](WORDS))
    assert len(read([native, CASES / "speakers/A-B.TextGrid"], tier="B").words) == 120


def test_options_that_text_or_speech_cannot_use(tmp_path):
    with pytest.raises(InputError, match="--column does nothing"):
        list(read_text(CASES / "repeats/highlighted.srt", ReadOptions(columns={"text": "said"})))
    for name, content in LAYOUTS["fleurs"].items():
        write(tmp_path, name, content)
    with pytest.raises(InputError, match="--tier does nothing"):
        list(read_speech(tmp_path, ReadOptions(tier="words")))
