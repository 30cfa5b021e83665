import numpy as np
import pytest

from duplex_vocab.core.files import shipped_path
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_speech
from support.speech import RATE, Clip, align_clips, aligner, join, timit_sentences, words_of
from support.stock_whisper import load_stock, onsets_between_spaces, stock_alignment


def assert_onsets_of_find_alignment(clips):
    stock = load_stock("tiny")
    for clip, streams in zip(clips, align_clips(aligner("tiny", "reference"), clips), strict=True):
        theirs = stock_alignment(stock, clip.samples, clip.text)
        expected = onsets_between_spaces([(word.word, word.start) for word in theirs])
        assert [start for _, start, _ in words_of(streams)] == pytest.approx(expected, abs=0.001)


def test_onsets_are_those_of_find_alignment(kit):
    sentences = timit_sentences(kit)
    assert_onsets_of_find_alignment([sentences[2], join(sentences[12:17]), join(sentences[52:58])])


def test_onsets_on_the_quickstarts_conversation_are_those_of_find_alignment():
    [source] = load_manifest(shipped_path("data_manifests", "pyannote-sample.toml"))
    [recording] = read_speech([file.path for file in fetch(source)])
    first, end = recording.segments[0].start_s, recording.segments[-1].end_s
    samples = recording.load_audio(RATE)[0, round(first * RATE) : round(end * RATE)]
    text = " ".join(segment.text for segment in recording.segments)
    assert len(text.split()) > 50
    assert_onsets_of_find_alignment([Clip("sample", "en", samples, text, np.zeros((0, 2)))])


def test_loss_is_the_mean_surprise_of_stock_whisper(kit):
    clip = timit_sentences(kit)[9]
    clip.text = "She had your dark suit in the water"  # one token a word, so words' probabilities are tokens'
    theirs = stock_alignment(load_stock("tiny"), clip.samples, clip.text)
    assert [len(word.tokens) for word in theirs] == [1] * 8
    [[stream]] = align_clips(aligner("tiny", "reference"), [clip])
    assert stream.loss == pytest.approx(-np.log([word.probability for word in theirs]).mean(), abs=0.001)
