import numpy as np
import pytest

from support.speech import align_clips, aligner, join, timit_sentences, words_of
from support.stock_whisper import load_stock, onsets_between_spaces, stock_alignment


def test_onsets_are_those_of_find_alignment(kit):
    sentences = timit_sentences(kit)
    clips = [sentences[2], join(sentences[12:17]), join(sentences[52:58])]
    stock = load_stock("tiny")
    for clip, streams in zip(clips, align_clips(aligner("tiny", "reference"), clips), strict=True):
        theirs = stock_alignment(stock, clip.samples, clip.text)
        expected = onsets_between_spaces([(word.word, word.start) for word in theirs])
        assert [start for _, start, _ in words_of(streams)] == pytest.approx(expected, abs=0.001)


def test_loss_is_the_mean_surprise_of_stock_whisper(kit):
    clip = timit_sentences(kit)[9]
    clip.text = "She had your dark suit in the water"  # one token a word, so words' probabilities are tokens'
    theirs = stock_alignment(load_stock("tiny"), clip.samples, clip.text)
    assert [len(word.tokens) for word in theirs] == [1] * 8
    [[stream]] = align_clips(aligner("tiny", "reference"), [clip])
    assert stream.loss == pytest.approx(-np.log([word.probability for word in theirs]).mean(), abs=0.001)
