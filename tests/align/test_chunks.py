from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from whisper.tokenizer import get_tokenizer

from duplex_vocab.align.checkpoint import locate_whisper
from duplex_vocab.align.chunks import Chunk, gather_stretches, join_cues, ordered_cues
from duplex_vocab.align.transcript import WhisperTokenizer, split_entries
from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import is_word
from support.speech import RATE, aligner, hear, tune


@pytest.fixture(scope="module")
def tiny():
    return locate_whisper("openai/whisper-tiny")


def chunks_of(segments, language="en"):
    tally = Tally()
    streams = hear(aligner("tiny"), tune(32).samples[None], segments, language, tally)
    return [
        ("".join(word[0] for word in each.words), *each.extra["piece"]) for each in streams
    ], tally.dropped


def test_neighbours_are_joined_up_to_the_length_in_order_of_time():
    segments = [Segment("c", 20, 26.5), Segment("a", 1, 9), Segment("b", 10, 20), Segment("d", 30, 31)]
    assert chunks_of(segments) == ([("ab", 1, 20), ("cd", 20, 31)], {})


def test_a_cue_within_another_stays_apart_and_the_others_are_still_joined():
    segments = [Segment("a", 0, 5), Segment("b", 1, 1.3), Segment("c", 4.5, 7)]
    cues = ordered_cues(segments, 9 * RATE, lambda each: split_entries(each, resolve_language("en")), Tally())
    assert [[e.text for e in entries] for _, _, entries in join_cues(cues, lambda *_: True)] == [
        ["a", "c"],
        ["b"],
    ]


def test_a_chunk_also_ends_when_its_tokens_fill_the_decoder():
    segments, engine = (
        [Segment("မင်္ဂလာပါ", second, second + 1) for second in range(20)],
        aligner("tiny", "reference"),
    )
    first, second = hear(engine, tune(20).samples[None], segments, "my")
    texts = ["".join(word[0] for word in stream.words) for stream in (first, second)]
    assert (
        "".join(texts) == "မင်္ဂလာပါ" * 20 and 448 - 40 < len(engine.of("my").tokenizer.encode(texts[0])) < 448
    )


def test_what_cannot_be_placed_is_counted():
    segments = [Segment("...", 0, 1), Segment("a b", 61, 62), Segment("c", 31, 70)]
    assert chunks_of(segments) == ([], {"segments_without_words": 1, "words_past_the_end_of_the_audio": 3})


# In steps of 100 ms, from pairs of a gap and a length.
spans = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 60)), max_size=12).map(
    lambda pairs: np.cumsum(pairs, dtype=int).reshape(-1, 2).tolist()
)


@given(spans)
def test_runs_hold_every_stretch_once_within_their_limits(steps):
    stretches = [(1600 * start, 1600 * end) for start, end in steps]
    runs = gather_stretches(stretches, 10, 14)
    assert [stretch for run in runs for stretch in run] == stretches
    assert all(np.diff(run).sum() <= 10 * RATE and run[-1][1] - run[0][0] <= 14 * RATE for run in runs)


@given(spans.filter(len), st.integers(0, 100), st.integers(1, 100))
def test_spliced_times_and_parts_go_back_to_their_own_samples(steps, first, length):
    kept = [step for start, end in steps for step in range(start, end)]
    chunk = Chunk(np.zeros(0), [(1600 * start, 1600 * end) for start, end in steps])
    found = chunk.unsplice(np.array(list(pairwise(range(len(kept) + 1)))) / 10)
    assert np.allclose(found, np.c_[kept, np.add(kept, 1)] / 10)
    part = chunk.part(first / 10, (first + length) / 10).stretches
    assert [at // 1600 for span in part for at in range(*span, 1600)] == kept[first : first + length]


def test_a_word_across_a_splice_stays_on_the_side_of_its_middle():
    chunk = Chunk(np.zeros(0), [(0, RATE), (9 * RATE, 10 * RATE), (10 * RATE, 11 * RATE)])
    assert np.allclose(chunk.unsplice(np.array([[0.95, 1.4], [1.8, 2.3]])), [[9, 9.4], [9.8, 10.3]])


@given(
    st.lists(st.sampled_from([*"aæ한語ำမ9'—¿😀\ufffd ", " ", "<|endoftext|>", "न्"]), min_size=1, max_size=25),
    st.sampled_from(["en", "ja", "th"]),
)
def test_tokens_spell_the_text_and_each_word_has_its_own_rows(tiny, parts, code):
    language = resolve_language(code)
    tokenizer, entries = WhisperTokenizer(tiny, language), split_entries(Segment("".join(parts)), language)
    subwords, letters = tokenizer.subwords(entries), tokenizer.letters(entries)
    spelled = tokenizer.encoding.decode_bytes(subwords.ids)
    assert spelled.decode().split() == "".join(parts).split()
    assert tokenizer.encoding.decode(letters.ids) == spelled.decode().replace("မ", "m")
    assert all(token < tokenizer.end for token in subwords.ids + letters.ids)
    assert len(letters.ids) <= sum(map(tokenizer.letter_tokens, entries))
    for entry, (first, end), (row, last) in zip(entries, subwords.spans, letters.spans, strict=True):
        assert spelled[first:end].decode().strip() == entry.text[: entry.sounded[1]]
        assert bool(last) == is_word(entry.text)
        if last:
            assert letters.is_pause[[row - 1, last + 1]].all() and not letters.is_pause[row : last + 1].any()
            predicted = tokenizer.encoding.decode_bytes(letters.ids[letters.positions[row] - 3 :])
            assert predicted.decode().startswith(entry.text[entry.sounded[0] :].replace("မ", "m"))


def test_language_codes_are_whispers(tiny):
    stock = get_tokenizer(True)
    assert tiny.languages == {code: stock.to_language_token(code) for code in stock.all_language_codes}
    codes = {
        "iw": "he",
        "jv": "jw",
        "fil": "tl",
        "nb": "no",
        "zh-TW": "zh",
        "cmn": "zh",
        "yue": None,
        "zu": None,
    }
    assert {code: tiny.language_code(resolve_language(code)) for code in codes} == codes
