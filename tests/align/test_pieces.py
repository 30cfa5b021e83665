import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from whisper.tokenizer import LANGUAGES

from duplex_vocab.align.checkpoint import WHISPER_LANGUAGES, locate_whisper
from duplex_vocab.align.chunks import join_segments
from duplex_vocab.align.transcript import Speller, split_entries
from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import is_word


@pytest.fixture(scope="module")
def tiny():
    return locate_whisper("openai/whisper-tiny")


def pieces_of(segments, fits=lambda entries: True, language="en"):
    samples, tally = np.ones(60 * 16_000, dtype=np.float32), Tally()
    pieces = join_segments(segments, samples, resolve_language(language), 25, fits, lambda *gap: False, tally)
    return list(pieces), tally.dropped


def test_neighbours_are_joined_up_to_the_length_in_order_of_time():
    pieces, _ = pieces_of(
        [Segment("c", 20, 26.5), Segment("a", 1, 9), Segment("b", 10, 20), Segment("d", 30, 31)]
    )
    found = [
        ("".join(e.text for e in piece.entries), piece.offset / 16_000, piece.seconds) for piece in pieces
    ]
    assert found == [("ab", 1, 19), ("cd", 20, 11)]


def test_a_piece_also_ends_when_its_tokens_fill_the_decoder(tiny):
    speller = Speller(tiny, resolve_language("my"))
    segments = [Segment("မင်္ဂလာပါ", second, second + 1) for second in range(20)]
    pieces, dropped = pieces_of(segments, speller.fits_as_subwords, "my")
    lengths = [len(speller.prompt) + len(speller.subwords(piece.entries).ids) + 1 for piece in pieces]
    assert len(pieces) == 2 and 448 - 28 < max(lengths) <= 448 and not dropped
    assert "".join(entry.text for piece in pieces for entry in piece.entries) == "မင်္ဂလာပါ" * 20


def test_what_cannot_be_placed_is_counted():
    segments = [Segment("...", 0, 1), Segment("a b", 61, 62), Segment("c", 59, 70)]
    assert pieces_of(segments) == ([], {"segments_without_words": 1, "words_past_the_end_of_the_audio": 3})


@given(
    st.lists(st.sampled_from([*"aæ한語ำမ9'—¿😀\ufffd ", " ", "<|endoftext|>", "न्"]), min_size=1, max_size=25),
    st.sampled_from(["en", "ja", "th"]),
)
def test_tokens_spell_the_text_and_each_word_has_its_own_rows(tiny, parts, code):
    language = resolve_language(code)
    speller, entries = Speller(tiny, language), split_entries(Segment("".join(parts)), language)
    subwords, letters = speller.subwords(entries), speller.letters(entries)
    spelled = speller.encoding.decode_bytes(subwords.ids)
    assert spelled.decode().split() == "".join(parts).split()
    assert speller.encoding.decode(letters.ids) == spelled.decode().replace("မ", "m")
    assert all(token < speller.end for token in subwords.ids + letters.ids)
    assert len(letters.ids) <= sum(map(speller.letter_tokens, entries))
    for entry, (first, end), (row, last) in zip(entries, subwords.spans, letters.spans, strict=True):
        assert spelled[first:end].decode().strip() == entry.text[: entry.sounded[1]]
        assert bool(last) == is_word(entry.text)
        if last:
            assert letters.is_pause[[row - 1, last + 1]].all() and not letters.is_pause[row : last + 1].any()
            predicted = speller.encoding.decode_bytes(letters.ids[letters.positions[row] - 3 :])
            assert predicted.decode().startswith(entry.text[entry.sounded[0] :].replace("မ", "m"))


def test_language_codes_are_whispers(tiny):
    assert list(LANGUAGES) == WHISPER_LANGUAGES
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
