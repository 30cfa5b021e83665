from dataclasses import replace

import numpy as np
import pytest

from duplex_vocab.core.tally import Tally
from support.speech import Clip, align_clips, aligner, join, timit_sentences, tune, wordless, words_of


@pytest.fixture(scope="module")
def sentences(kit):
    return timit_sentences(kit)[40:]


def test_a_plain_transcript_is_followed_through_music_and_silence(sentences):
    clip = join([tune(28), *sentences[:10], wordless(np.zeros(30 * 16_000)), *sentences[10:15]])
    [streams] = align_clips(aligner("tiny", "precise"), [clip])
    words = words_of(streams)
    assert [word[0] for word in words] == clip.text.split()
    errors = np.abs([word[1] for word in words] - clip.times[:, 0])
    assert errors.mean() < 0.04 and errors.max() < 0.4
    assert all(end - start <= 25 for start, end in (stream.extra["piece"] for stream in streams))


def test_a_passage_that_was_never_said_does_not_derail_the_rest(sentences):
    unsaid = [replace(clip, samples=clip.samples[:0]) for clip in sentences[22:30]]
    clip, tally = join([*sentences[2:8], *unsaid, *sentences[12:18]]), Tally()
    words = words_of(align_clips(aligner("tiny", "precise"), [clip], tally)[0])
    assert len(words) + tally.dropped.total() == len(clip.times)
    last = sum(len(sentence.times) for sentence in sentences[13:18])
    assert np.abs([word[1] for word in words[-last:]] - clip.times[-last:, 0]).mean() < 0.05


@pytest.mark.parametrize("method", ["precise", "reference"])
def test_one_segment_over_the_decoders_positions_is_divided_and_not_truncated(method):
    text = " ".join(["မင်္ဂလာပါ"] * 18)
    [streams] = align_clips(
        aligner("tiny", method), [Clip("a", "my", tune(8).samples, text, np.zeros((0, 2)))]
    )
    words = words_of(streams)
    assert len(streams) > 1 and "".join(word[0] for word in words) == text.replace(" ", "")
    assert [word[1] for word in words] == sorted(word[1] for word in words)


def test_a_word_longer_than_the_decoder_is_counted():
    clip, tally = Clip("a", "en", tune(8).samples, f"one {'x' * 500} two", np.zeros((0, 2))), Tally()
    assert [word[0] for word in words_of(align_clips(aligner("tiny", "precise"), [clip], tally)[0])] == [
        "one",
        "two",
    ]
    assert tally.dropped == {"words_too_long_for_whisper": 1}
