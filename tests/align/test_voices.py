"""What is told from the sound alone: two speakers or one, echo, short turns and dead channels."""

import numpy as np
import pytest

from duplex_vocab.align.stretches import without_words
from duplex_vocab.align.voices import SAMPLE_RATE as RATE
from duplex_vocab.align.voices import Voices
from support.two_channels import make_call, sample_turns


@pytest.fixture(scope="module")
def call():
    return make_call(sample_turns(), overlap=0.3)


def voices_of(audio):
    return Voices(np.asarray(audio, np.float32))


def share(stretches, start, end):
    return sum(max(0, min(last, end) - max(first, start)) for first, last in stretches) / (end - start)


def assert_each_channel_has_its_own_turns(voices, call):
    assert voices.channels_differ()
    for turn in call.turns:
        middle = turn.start_s + 0.6, turn.end_s - 0.6
        assert share(voices.spoken(turn.channel), *middle) > 0.8
        assert share(voices.echo(turn.channel), *middle) < 0.05
        assert share(voices.spoken(1 - turn.channel), *middle) == 0


def test_a_sound_call_is_left_as_it_is(call):
    assert_each_channel_has_its_own_turns(voices := Voices(call.audio), call)
    for channel in (0, 1):
        assert not voices.dead(channel) and np.array_equal(voices.samples(channel), call.audio[channel])


@pytest.mark.parametrize(
    "shared",
    [
        lambda time: 0.2 * np.sin(2 * np.pi * 50 * time) + 0.1 * np.sin(2 * np.pi * 150 * time),
        lambda time: 0.9 * np.sin(2 * np.pi * 1400 * time) * (time % 8 < 1),
        lambda time: 0.8 * np.sign(np.sin(2 * np.pi * 440 * time)) * (time % 8 < 0.4),
    ],
    ids=["hum", "beep", "harsh beep"],
)
def test_a_sound_on_both_channels_makes_neither_mono_nor_echo(call, shared):
    voices = voices_of(call.audio + shared(np.arange(call.audio.shape[1]) / RATE))
    assert voices.channels_differ() and not voices.echo(0) and not voices.echo(1)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0.4), (1, -1)])
def test_one_sound_in_stereo_is_mono(call, gains):
    mix = call.audio.sum(axis=0)
    assert not voices_of([gains[0] * mix, gains[1] * np.roll(mix, 9)]).channels_differ()


@pytest.mark.parametrize(
    ("gain", "delay"), [(0.7, 0), (0.7, 0.06), (-1, 0), (1.4, 0), (0.3, 0.4), (0.2, 1.5)]
)
def test_an_echo_is_muted_and_is_never_speech(call, gain, delay):
    left, right = np.pad(call.audio, ((0, 0), (0, 2 * RATE)))
    voices = voices_of([left + gain * np.roll(right, round(delay * RATE)), right])
    assert_each_channel_has_its_own_turns(voices, call)
    start, end = call.turns[-1].start_s + delay + 0.7, call.turns[-1].end_s + delay - 0.5
    assert share(voices.echo(0), start, end) > 0.9 and not voices.echo(1)
    assert np.mean(voices.samples(0, round(start * RATE), round(end * RATE)) == 0) > 0.9


def test_an_echo_in_a_part_of_the_call_is_found(call):
    left, right = np.tile(call.audio, 3)
    start = 2 * call.audio.shape[1] / RATE
    voices = voices_of([left + 0.5 * right * (np.arange(len(right)) > start * RATE), right])
    for turn in call.turns[1::2]:
        assert share(voices.echo(0), start + turn.start_s + 0.6, start + turn.end_s - 0.6) > 0.9
    assert share(voices.echo(0), 0, start / 4) == 0


@pytest.mark.parametrize(("leak", "gain"), [(-8, 1), (-25, 1), (-10, 0.25), (-10, 4)])
def test_crosstalk_between_microphones_of_any_gain(call, leak, gain):
    assert_each_channel_has_its_own_turns(voices_of(call.leaking(leak).audio * [[1], [gain]]), call)


def test_a_quiet_speaker_under_a_loud_one_is_no_echo():
    voices = voices_of(make_call(sample_turns()[:2], overlap=3.3).audio * [[1], [0.1]])
    assert not voices.echo(1) and voices.speech(1) == Voices(voices.audio[1:]).speech(None) != []


@pytest.mark.parametrize("leak", [-200, -15])
def test_a_hummed_backchannel_under_the_other_speaker_is_speech(call, leak):
    time = np.arange(round(0.35 * RATE)) / RATE
    phase = 2 * np.pi * (170 * time + 40 * time**2)
    hum = sum(np.sin(n * phase) / n**2 for n in range(1, 9)) * np.hanning(len(time)) ** 0.5
    audio, start = call.leaking(leak).audio.copy(), call.turns[1].start_s + 1.5
    audio[0, round(start * RATE) :][: len(hum)] += 2 * call.audio[0].std() * hum
    voices = Voices(audio)
    assert share(voices.spoken(0), start, start + 0.35) > 0.6
    assert share(voices.echo(0), start, start + 0.35) == 0


def test_silence_noise_and_a_beep_are_not_speech():
    time = np.arange(6 * RATE) / RATE
    noise = np.random.default_rng(0).normal(0, 0.05, len(time))
    for samples in (0 * time, noise, np.sin(2 * np.pi * 300 * time) * (time % 1 < 0.4), noise[:9]):
        assert voices_of([samples]).speech(None) == voices_of([samples, 0 * samples]).speech(0) == []


def test_a_channel_that_stops_is_dead_but_a_noise_gate_is_not(call):
    audio = np.tile(call.audio, 3)
    stopped = audio * [np.ones(audio.shape[1]), np.arange(audio.shape[1]) < 20 * RATE]
    assert voices_of(stopped).dead(1) == [pytest.approx((20, audio.shape[1] / RATE), abs=0.1)]
    assert not voices_of(stopped).dead(0)
    turns = [np.c_[clip.samples, 0 * clip.samples].T for clip in sample_turns()]
    gated = np.hstack([*turns, *turns, turns[1][::-1], *turns, *turns])
    assert not voices_of(gated).dead(0) and not voices_of(gated).dead(1)


def test_speech_is_wordless_only_away_from_every_word():
    words = [(3, 3.2), (1, 2), (1.2, 1.4)]
    assert list(without_words([(0, 5), (6, 6.2), (7, 8)], words)) == [(0, 0.7), (2.3, 2.7), (3.5, 5), (7, 8)]
