import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab import measure_timings
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.encoders import HuggingFaceEncoder, SentencePieceEncoder, load_encoder
from duplex_vocab.measure.placement import TokenizedWord, place, tokenize_stream
from duplex_vocab.measure.rule import Rule
from duplex_vocab.text.words import is_word, nfc, strip_punctuation
from duplex_vocab.vocab.tokenizer_files import tokenizer_json
from support.helium import helium_bytes
from support.measuring import measure_streams
from support.toy import donor_json, run, toy_streams, write_timings
from support.vocabularies import small_vocabulary


@cache
def encoder(kind):
    if kind == "sentencepiece":
        return SentencePieceEncoder(kind, helium_bytes())
    return HuggingFaceEncoder(
        kind, donor_json() if kind == "bpe" else tokenizer_json(small_vocabulary().tokens)
    )


def measure(words, language="en", kind="unigram", **fields):
    rule = Rule(**{key: fields.pop(key) for key in ("frame_ms", "encoding") if key in fields})
    return measure_streams([Stream("r", language, words, **fields)], encoder(kind), rule)


@pytest.mark.parametrize(
    ("name", "words", "cut", "floor", "raw_words", "raw_cut"),
    [
        ("ko.backcast", 369011, 10246, 0.04, 386015, 14464),
        ("en.earnings22", 99603, 667, 0.62, 104204, 1810),
        ("is.spjallromur", 32436, 6158, 2.58, 33292, 7154),
        ("fr.rhapsodie", 29146, 921, 2.75, 34777, 3960),
        ("hi.youtube", 6238, 2531, 0.43, 6421, 2811),
    ],
)
def test_counts_of_an_independent_implementation(kit, qwen3, name, words, cut, floor, raw_words, raw_cut):
    figures = measure_timings(kit / "timings" / f"{name}.jsonl", qwen3)
    assert [figures[key] for key in ("words", "cut", "raw_words", "raw_cut")] == [
        words,
        cut,
        raw_words,
        raw_cut,
    ]
    assert round(100 * figures["floor"], 2) == floor


def test_japanese_by_both_encodings(kit, qwen3):
    rates = measure_timings(kit / "timings/ja.jsut_derived.jsonl", qwen3)["encodings"]
    assert round(100 * rates["running"]["cut_rate"], 1) == 0.5
    assert round(100 * rates["per_word"]["cut_rate"]) == 21


def test_an_example_worked_by_hand():
    figures = measure(
        [
            ("네,", 0.0, 0.1),  # one frame: fits without its comma, not with it
            ("—", 0.05, 0.06),  # no word
            ("ㅋ", 0.1, 0.2),  # ▁ and ㅋ in one frame
            ("안녕하세요", 0.2, 0.3),  # under 30 ms a character
            ("네", 0.33, 0.37),  # no frame at all
            ("네", 0.39, 0.5),  # last
        ],
        "ko",
    )
    assert (figures["words"], figures["cut"], figures["floor"]) == (3, 2, 1 / 3)
    assert (figures["raw_words"], figures["raw_cut"], figures["left_out_share"]) == (4, 3, 1 / 4)
    assert figures["dropped"] == {
        "entries_without_letter_or_digit": 1,
        "words_too_fast": 1,
        "words_last_in_stream": 1,
    }
    assert figures["bare_punctuation"] == 1


def test_the_trainers_example_in_both_modes():
    words = [TokenizedWord("a", 1, [11, 12, 13]), TokenizedWord("b", 3, [21])]
    assert place(words).ids == [0, 11, 12, 21]
    assert place(words, "shift").ids == [0, 11, 12, 13, 21]
    assert place([TokenizedWord("a", 0, [11]), TokenizedWord("b", 3, [21])], frames=5).ids == [
        11,
        3,
        0,
        21,
        3,
    ]


STEADY = [("네", index * 0.2, index * 0.2 + 0.1) for index in range(11)]


def test_loss_limits():
    assert measure(STEADY, loss=1.5, loss_limit=1.5)["words"] == 10
    dropped = measure(STEADY, loss=1.6, loss_limit=1.5)
    assert (dropped["words"], dropped["cut_rate"], dropped["raw_words"]) == (0, None, 10)
    stream = Stream("r", "ko", STEADY, loss=1.6, loss_limit=1.5)
    assert measure_streams([stream], encoder("unigram"), Rule(loss_limit=2))["words"] == 10
    unlimited = measure(STEADY, loss=9.0)
    assert unlimited["words"] == 10
    assert "no limit" in unlimited["warnings"][0]


@pytest.mark.parametrize(("crowded", "kept"), [(1, 9), (2, 0)])
def test_a_stream_goes_when_over_a_tenth_of_its_onsets_are_crowded(crowded, kept):
    words = STEADY[: 11 - crowded] + [("네", STEADY[index][1] + 0.019, 9.0) for index in range(crowded)]
    assert measure(words)["words"] == kept


def test_words_of_no_length_are_errors_and_not_cuts():
    figures = measure([*STEADY[:5], ("안녕하세요요", 1.0, 1.0), *STEADY[6:]])
    assert (figures["zero_length_words"], figures["words"], figures["cut"]) == (1, 9, 0)


def test_a_word_that_begins_no_token_lends_its_frames():
    words = [("こん", 0.0, 0.1), ("にちは", 0.1, 0.4), ("ですか", 0.4, 0.5)]
    assert measure(words, "ja")["cut"] == 0  # ▁ and こんにちは, in the five frames of two words
    assert measure(words, "ja", encoding="per_word")["cut"] == 1
    assert measure(words, "und")["cut"] == 0


def test_bytes_of_neighbouring_unknown_characters_go_to_their_own_words():
    stream = Stream("r", "ja", [("鬱", 0.0, 0.1), ("蒼", 0.5, 0.6)])
    for kind in ("unigram", "sentencepiece"):
        assert [len(word.ids) for word in tokenize_stream(stream, encoder(kind))] == [4, 3]
    assert measure(stream.words, "ja")["byte_fragment_rate"] == 6 / 7


ENTRIES = [
    "the",
    "Hello,",
    "«there»",
    "café",
    "cafe\u0301",
    "...",
    " is ",
    "네",
    "こん",
    "にちは。",
    "です",
    "か",
    "元気",
    "鬱",
    "日本",
    "7",
]
TIMES = st.integers(0, 4000).map(lambda halves: halves / 2000)
STREAMS = st.lists(
    st.builds(
        lambda language, entries: Stream(
            "r", language, [(text, start, start + span / 4) for text, start, span in entries]
        ),
        st.sampled_from(["en", "ja"]),
        st.lists(st.tuples(st.sampled_from(ENTRIES), TIMES, TIMES), max_size=12),
    ),
    max_size=3,
).map(lambda streams: [*streams, Stream("r", "ja", STEADY[:2])])
KINDS = st.sampled_from(["unigram", "bpe", "sentencepiece"])
RULES = st.builds(
    Rule, frame_ms=st.sampled_from([40, 80, 160]), encoding=st.sampled_from(["running", "per_word"])
)


@given(STREAMS, KINDS, RULES)
def test_raw_cuts_are_the_words_that_lose_tokens_frame_by_frame(streams, kind, rule):
    cut = lost = 0
    delays = []
    for stream in streams:
        words = tokenize_stream(stream, encoder(kind), rule.encoding, rule.frame_ms)
        losses = [len(word.ids) - kept for word, kept in zip(words, place(words).survivors, strict=True)]
        cut, lost = cut + sum(map(bool, losses)), lost + sum(losses)
        owners = place(words, "shift").owners
        delays += [owners.index(index) - word.frame for index, word in enumerate(words) if word.ids]
    figures = measure_streams(streams, encoder(kind), rule)
    assert (figures["raw_cut"], figures["overwrite"]["tokens_lost"]) == (cut, lost)
    assert figures["shift"]["late_words"] == sum(map(bool, delays))
    assert figures["shift"]["max_delay_ms"] == max(delays) * rule.frame_ms


@given(STREAMS, KINDS, RULES)
def test_filtered_cuts_equal_a_plain_reading_of_the_rule(streams, kind, rule):
    counted = cut = 0
    for stream in streams:
        words = [
            (strip_punctuation(nfc(text).strip()), start, end)
            for text, start, end in stream.words
            if is_word(text)
        ]
        words.sort(key=lambda word: round(word[1] * 1000))
        times = [(round(start * 1000), round(end * 1000)) for _, start, end in words]
        gaps = [after[0] - before[0] for before, after in zip(times, times[1:], strict=False)]  # noqa: RUF007
        if sum(gap < 20 for gap in gaps) * 10 > len(gaps):
            continue
        tokenized = tokenize_stream(
            Stream("r", stream.language, words), encoder(kind), rule.encoding, rule.frame_ms
        )
        for word, (start, end), gap, kept in zip(
            tokenized, times, gaps, place(tokenized).survivors, strict=False
        ):
            if min(gap, end - start) >= 30 * len(word.text):
                counted, cut = counted + 1, cut + (kept < len(word.ids))
    figures = measure_streams(streams, encoder(kind), rule)
    assert (figures["words"], figures["cut"]) == (counted, cut)


def test_batches_do_not_change_the_result(monkeypatch):
    streams = toy_streams("ko", 6, 50) + toy_streams("ja", 6, 50)
    whole = measure_streams(streams, encoder("bpe"))
    monkeypatch.setattr("duplex_vocab.measure.rule._BATCH_WORDS", 70)
    monkeypatch.setattr("duplex_vocab.measure.encoders._BATCH_CHARACTERS", 30)
    monkeypatch.setattr("duplex_vocab.measure.figures._PART_ROWS", 70)
    assert measure_streams(streams, HuggingFaceEncoder("bpe", donor_json())) == whole
    assert whole["cut"] == sum(each["cut"] for each in whole["by_language"].values())


def test_a_saved_truncation_does_not_hide_tokens(tmp_path):
    document = json.loads(donor_json())
    document["truncation"] = {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert load_encoder(tmp_path).encode(["한국말"]) == encoder("bpe").encode(["한국말"])


def test_a_hub_tokenizer_and_its_unknown_token():
    figures = measure_streams(toy_streams("ko", 1, 20), load_encoder("google-t5/t5-small"))
    assert figures["unknown_rate"] > 0.3


@pytest.mark.parametrize(
    ("name", "content"), [("tokenizer.json", b"{}"), ("x.model", b"junk"), ("x.model", b"")]
)
def test_a_bad_tokenizer_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: Not a tokenizer"):
        load_encoder(tmp_path / name)


def test_the_command(tmp_path, capsys):
    timings = write_timings(tmp_path / "t.jsonl", toy_streams("ko", 2, 50))
    (tmp_path / "tokenizer.json").write_text(donor_json())
    status, out, _ = run(capsys, "measure", timings, "--tokenizer", tmp_path, "--json")
    assert (status, json.loads(out)["raw_words"]) == (0, 98)
    assert "cut rate" in run(capsys, "measure", timings, "--tokenizer", tmp_path)[1]
    status, _, error = run(capsys, "measure", timings, "--tokenizer", tmp_path, "--frame-ms", 0)
    assert (status, "--frame-ms" in error) == (1, True)
    with timings.open("a") as file:
        file.write('{"recording": "x"\n')
    status, out, error = run(capsys, "measure", timings, "--tokenizer", tmp_path)
    assert (status, out, "t.jsonl, line 3" in error) == (1, "", True)
