"""Channels, languages, sounds and loops in recognisers' output."""

import json
import random

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally, shareable
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text, read_timings
from support.corpus_samples import TIMINGS, write
from support.misreads import WRITERS, as_ctm, as_objects, read, read_content, talk, timed

FIRST, SECOND = talk(4), talk(5, start=9.01, seed=1)


def whisper(*texts, **more):
    return {"segments": [{"words": as_objects(timed(f" {word}" for word in " ".join(texts).split()))}]} | more


def channels(result):
    return {len(stream.words): stream.extra.get("channel") for stream in result.streams}


@pytest.mark.parametrize("labels", [(0, 1), (1, 2)])
def test_channels_count_from_one_whatever_the_file_counts_from(tmp_path, labels):
    sides = list(zip(labels, (FIRST, SECOND), strict=True))
    native = [json.dumps({"recording": "r", "channel": at, "words": words}) for at, words in reversed(sides)]
    segments = [{"channel": at, "words": as_objects(words)} for at, words in sides]
    for at, words in sides:
        write(tmp_path, f"ctm/{at}.ctm", as_ctm(words, channel=at))
    for result in (
        read_content(tmp_path, "a.jsonl", "\n".join(native)),
        read_content(tmp_path, "a.json", {"segments": segments}),
        read(tmp_path / "ctm"),
    ):
        assert (channels(result), result.told) == ({4: 1, 5: 2}, "")


def test_a_channel_0_that_comes_too_late_is_told_of(tmp_path):
    write(tmp_path, "agent.ctm", as_ctm(FIRST, channel=1))
    write(tmp_path, "caller.ctm", as_ctm(SECOND, channel=0))
    assert "may be swapped" in read(tmp_path).told


def test_a_mix_beside_a_stereo_recording_has_no_channel(tmp_path):
    rows = [("mix", 1, "A", 3), ("mix", 1, "B", 4), ("two", 1, "A", 5), ("two", 2, "B", 6)]
    content = "".join(
        as_ctm(talk(size, 9.0 * size), name, at).replace("\n", f" 1 lex {who}\n")
        for name, at, who, size in rows
    )
    assert channels(read_content(tmp_path, "a.ctm", content)) == {3: None, 4: None, 5: 1, 6: 2}


def test_a_name_in_another_case_is_the_same_speaker(tmp_path):
    rows = as_objects(FIRST[:1], speaker="ÉVA") + as_objects(FIRST[1:], speaker="Éva")
    (stream,) = read_content(tmp_path, "a.json", rows).streams
    assert (stream.speaker, stream.words) == ("Éva", FIRST)


def test_two_speakers_without_ends_are_told_from_one(tmp_path):
    def told(words):
        rows = "".join(f"{text},{start}\n" for text, start, _ in sorted(words, key=lambda word: word[1]))
        return read_content(tmp_path, "a.csv", f"word,start\n{rows}").told

    assert "--column speaker=NAME" in told(talk() + talk(seed=1)) and not told(talk(120))


def test_elan_counts_from_its_time_origin(tmp_path):
    media = '<HEADER><MEDIA_DESCRIPTOR MIME_TYPE="audio/x-wav" TIME_ORIGIN="1250"/></HEADER><TIME_ORDER>'
    assert (
        read_content(tmp_path, "a.eaf", TIMINGS["elan.eaf"].replace("<TIME_ORDER>", media)).words[0][1]
        == 1.75
    )


def google(*words):
    return {"results": [{"alternatives": [{"words": list(words)}]}]}


def test_google_leaves_out_a_start_of_0_but_not_both_times(tmp_path):
    assert read_content(tmp_path, "a.json", google({"word": "so", "endTime": "0.3s"})).words == [
        ("so", 0, 0.3)
    ]
    with pytest.raises(InputError, match="No word has a time"):
        read_content(tmp_path, "a.json", google({"word": "so"}, {"word": "then"}))


def test_googles_batch_has_a_recording_for_each_file(tmp_path):
    inline = {
        "inlineResult": {"transcript": google({"word": "so", "startOffset": "1s", "endOffset": "1.3s"})}
    }
    batch = {"response": {"results": {f"gs://bucket/{name}.wav": inline for name in ("x", "more/y")}}}
    assert [stream.recording for stream in read_content(tmp_path, "a.json", batch).streams] == ["x", "more/y"]


def test_revs_punctuation_joins_the_word_that_it_touches(tmp_path):
    values = ["¿", "Sí", "?", " ", "¡", "Ya", "!", " ", "typed over", ". ", "Bien", "."]
    elements = [
        {"value": text} | ({"ts": at / 4, "end_ts": at / 4 + 0.2} if text.isalpha() else {})
        for at, text in enumerate(values)
    ]
    result = read_content(tmp_path, "a.json", {"monologues": [{"elements": elements}]})
    assert (result.text, result.tally.dropped) == ("¿Sí? ¡Ya! Bien.", {"words_without_times": 2})


@pytest.mark.parametrize(
    ("stated", "wanted", "kept"), [("no", "nn", 3), ("nb", "no", 3), ("ar", "arz-Latn", 3), ("da", "nb", 0)]
)
def test_a_recognisers_code_may_name_a_group_of_languages(tmp_path, stated, wanted, kept):
    for content in (whisper("vi ses snart", language=stated), {"language": stated, "words": timed("abc")}):
        assert len(read_content(tmp_path, "a.json", content, language=wanted).words) == kept


def test_words_that_state_another_language_are_dropped_unless_borrowed(tmp_path):
    words = as_objects(timed(["one", "siesta", "each", "day", "hasta", "luego"]))
    for word, code in zip(words, ["en", "es", "en", "en", "es", "es"], strict=True):
        word["language"] = code
    content = {"results": {"channels": [{"alternatives": [{"words": words}]}]}}
    result = read_content(tmp_path, "a.json", content, language="en")
    assert (result.text, result.tally.dropped) == ("one siesta each day", {"words_in_another_language": 2})
    assert len(read_content(tmp_path, "a.json", content).streams) == 1


@pytest.mark.parametrize(
    "sound", ["[DOOR SLAMS]", "(a dog barks twice)", "*coughs*", "*clears throat*", "♪ ♪", "【拍手】"]
)
def test_sounds_in_brackets_are_no_words(tmp_path, sound):
    assert (
        read_content(tmp_path, "a.json", whisper("come in", sound, "sit (down")).text == "come in sit (down"
    )


@pytest.mark.parametrize(
    ("phrase", "times"), [("thanks for watching this", 7), ("Thank you.", 25), ("no", 30)]
)
def test_whispers_loops_are_said_once(tmp_path, phrase, times):
    content = whisper("well then", *[phrase] * times, "goodbye")
    result = read_content(tmp_path, "a.json", content)
    assert result.text.startswith(f"well then {phrase}") and len(result.words) <= 4 + len(phrase.split())
    assert "in a row" in result.told and result.text.endswith("goodbye")
    assert len(read_content(tmp_path, "a.json", content, as_written=True).words) == 3 + times * len(
        phrase.split()
    )


def test_a_listeners_yes_is_no_loop(tmp_path):
    draw = random.Random(0)
    words = [(" yes", start := round(at * 6 + draw.random(), 2), start + 0.3) for at in range(30)]
    assert len(read_content(tmp_path, "a.json", {"segments": [{"words": as_objects(words)}]}).words) == 30
    assert len(read_content(tmp_path, "a.json", whisper(*["I told you"] * 4)).words) == 12


def test_numerals_without_times_are_placed_only_for_training(tmp_path):
    words = [
        *as_objects([("pay", 0.5, 0.8)]),
        {"word": "12"},
        {"word": "50"},
        *as_objects([("now", 1.8, 2.1)]),
    ]
    path = write(tmp_path, "a.json", json.dumps({"segments": [{"words": [*words, {"word": "7"}]}]}))
    assert read(path).text == "pay now"
    (stream,) = read_timings(path, tally=(tally := Tally()), place_untimed=True)
    assert stream.words[1:3] == [("12", 0.8, 1.3), ("50", 1.3, 1.8)] and tally.dropped == {
        "words_without_times": 1
    }


SIMPLIFIED, TRADITIONAL = (
    "他们 说 这里 的 东西 很 贵 还是 买 点 水果 吧",
    "他們 說 這裡 的 東西 很 貴 還是 買 點 水果 吧",
)


@pytest.mark.parametrize(
    ("language", "own", "other"), [("zh", SIMPLIFIED, TRADITIONAL), ("zh-Hant", TRADITIONAL, SIMPLIFIED)]
)
def test_the_two_chinese_scripts_in_one_file_are_told_of(tmp_path, language, own, other):
    def told(*parts):
        words = timed(word[0] for part in parts for word in talk(400, text=part))
        list(
            read_text(
                write(tmp_path, "a.txt", "".join(parts)), ReadOptions(language=language), tally := Tally()
            )
        )
        return [
            read_content(tmp_path, "a.csv", WRITERS["table.csv"](words), language=language).told,
            *tally.warnings,
        ]

    assert told(own, own, own) == [""]
    assert ["other Chinese script" in warning for warning in told(own, own, other)] == [True, True]


def test_bad_files_among_many_are_all_named_in_one_run(tmp_path):
    for number in range(10):
        write(tmp_path, f"{number}.csv", WRITERS["table.csv"](talk(seed=number)))
    bad = [
        write(tmp_path, name, content)
        for name, content in (("x.json", "{,"), ("y.csv", b"word,start\n\xff,1"))
    ]
    result = read(tmp_path)
    assert (len(result.streams), result.tally.dropped) == (10, {"corrupt_files": 2})
    assert "x.json, line 1" in result.told and "y.csv, line 2" in result.told
    assert "x.json" not in "".join(shareable(result.tally.warnings))
    with pytest.raises(InputError, match=r"(?s)x\.json, line 1.*y\.csv, line 2"):
        read([*bad, tmp_path / "0.csv"])


@pytest.mark.parametrize("name", ["native.jsonl", "native.indented.json"])
def test_our_own_timings_are_utf8_whatever_the_charset(tmp_path, name):
    assert read_content(tmp_path, name, TIMINGS[name], charset="cp1250").text.startswith("Grüß")


def test_common_voices_reported_clips_are_no_text(tmp_path):
    write(tmp_path, "ss-corpus-en.tsv", "client_id\tprompt\ttranscription\nc\tWhy?\tfor fun\n")
    write(tmp_path, "ss-reported-audios-en.tsv", "client_id\tprompt\treason\nc\tWhy?\tnoise\n")
    assert [line.text for line in read_text(tmp_path)] == ["for fun"]
