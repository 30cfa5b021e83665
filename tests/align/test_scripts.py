"""Onsets in other scripts than Latin. All but the last need no data kit."""

import numpy as np
import pytest

from duplex_vocab.align.checkpoint import locate_whisper
from duplex_vocab.align.transcript import Entry, WhisperTokenizer
from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.onset_errors import score_timings
from duplex_vocab.text.languages import resolve_language
from support.espeak import MISSING, espeak_errors, has_espeak
from support.speech import RATE, Clip, align_clips, aligner, mandarin_clips, words_of


# Letters, a syllable to a character with and without spaces, and scripts that Whisper spells in bytes.
@pytest.mark.skipif(not has_espeak(), reason=MISSING)
@pytest.mark.parametrize("language", ["en", "ru", "zh-Hans", "ja", "ko", "te", "am"])
def test_onsets_of_synthetic_speech_have_no_bias(language):
    late = espeak_errors(aligner("tiny", "precise"), language, sentences=3)
    assert len(late) >= 15
    assert abs(np.median(late)) <= 25 and (np.abs(late) <= 80).mean() >= 0.85


@pytest.mark.parametrize(
    ("word", "forced", "rows"),
    [
        ("ვიცი,", " vitsi,", 4),
        ("పిల్లలు", " pilllu", 6),
        ("እኛ", " 'nya", 2),
        ("नदी", " नदी", 3),
        ("Ǆ𐞀", " Ǆ𐞀", 2),
    ],
)
def test_a_script_without_tokens_is_forced_in_latin_with_at_most_a_row_a_character(word, forced, rows):
    tokenizer = WhisperTokenizer(locate_whisper("openai/whisper-tiny"), resolve_language("en"))
    letters = tokenizer.letters([Entry(word, True)])
    assert tokenizer.encoding.decode(letters.ids) == forced and (~letters.is_pause).sum() == rows
    # The loss is that of the text as written.
    assert tokenizer.encoding.decode(tokenizer.subwords([Entry(word, True)]).ids) == f" {word}"


def test_the_reference_method_divides_long_recordings_by_the_letters_as_written():
    tokenizer = WhisperTokenizer(
        locate_whisper("openai/whisper-tiny"), resolve_language("ka"), for_reference=True
    )
    assert tokenizer.encoding.decode(tokenizer.letters([Entry("ვიცი", True)]).ids) == " ვიცი"


def test_sonority_follows_the_sound_in_any_script_and_is_unknown_for_kanji():
    def sonorities(text, code):
        tokenizer = WhisperTokenizer(locate_whisper("openai/whisper-tiny"), resolve_language(code))
        return tokenizer.letters([Entry(text, True)]).sonority[1:-1].tolist()

    assert sonorities("aあआ", "ja") == [[1, 1]] * 3 and sonorities("他타た", "zh") == [[0, 1]] * 3
    assert sonorities("他7", "ja") == [[0.5, 0.5]] * 2


def test_real_mandarin_has_no_bias(kit):
    whole = mandarin_clips(kit)[3]  # a speaker on whom nothing was fitted
    truth = words_of(read_timings(kit / f"mandarin/first/{whole.name}.TextGrid"))
    truth = [word for word in truth if word[2] < 20]
    samples, text = whole.samples[: round(truth[-1][2] * RATE)], "".join(word[0] for word in truth)
    [streams] = align_clips(aligner("base", "precise"), [Clip("a", "zh-Hans", samples, text, whole.times)])
    figures = score_timings(streams, [Stream("a", "zh-Hans", truth)])
    assert abs(figures["median_onset_bias_ms"]) <= 20 and figures["within_80_ms"] >= 0.78
