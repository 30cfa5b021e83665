"""Copies of a call are found whatever was done to them, and calls that only share a part are not."""

import io

import numpy as np
import pytest
import soundfile
import soxr

from duplex_vocab.align.voices import SAMPLE_RATE as RATE
from duplex_vocab.align.voices import Voices
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.trainset.copies import find_copies, fingerprint
from support.two_channels import make_call, sample_turns


@pytest.fixture(scope="module")
def audio():
    return make_call(sample_turns(), overlap=0.3).audio


def copies_among(*recordings):
    return find_copies([fingerprint(Voices(np.asarray(each, np.float32))) for each in recordings])


def reencoded(audio, rate, kind, subtype=None):
    soundfile.write(content := io.BytesIO(), soxr.resample(audio.T, RATE, rate), rate, subtype, format=kind)
    return decode_audio(content.getvalue(), RATE)


CHANGES = {
    "swapped and quieter": lambda audio: audio[::-1] * 0.3,
    "MP3": lambda audio: reencoded(audio, 22_050, "MP3"),
    "mixed, as GSM": lambda audio: reencoded(audio.mean(axis=0)[None], 8000, "WAV", "GSM610"),
    "trimmed": lambda audio: audio[:, 53_000:-20_000],
    "shifted": lambda audio: np.pad(audio, ((0, 0), (7777, 0))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_is_found(audio, change):
    assert copies_among(audio, audio[:, ::-1], CHANGES[change](audio)) == {2: 0}


def test_the_longest_copy_with_two_channels_stays(audio):
    mix = np.pad(audio.sum(axis=0), 3 * RATE)[None]
    assert copies_among(mix, audio[:, 4 * RATE :], audio, audio) == {0: 2, 1: 2, 3: 2}


def test_a_shared_announcement_or_the_same_turns_in_another_order_make_no_copy(audio):
    for start in (0, 4 * RATE, 6 * RATE):
        other = audio[:, ::-1].copy()
        other[:, start : start + 5 * RATE] = audio[:, start : start + 5 * RATE]
        assert copies_among(other, audio) == {}
    assert copies_among(make_call(sample_turns()[::-1], overlap=0.3).audio, audio) == {}


def test_a_sound_without_keys_is_a_copy_only_of_the_very_same():
    time = np.arange(9 * RATE) / RATE
    beeps = [np.sin(2 * np.pi * 1000 * time) * (time % 1.024 < 0.3)]
    assert copies_among([0 * time], [time[:9]], beeps, np.roll(beeps, 5000), beeps) == {4: 2}
    assert find_copies([]) == {}
