"""Who speaks on which channel."""

import json
from dataclasses import replace

import numpy as np
import pytest

from duplex_vocab.align.voices import SAMPLE_RATE as RATE
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Segment, Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.encoders import SentencePieceEncoder
from duplex_vocab.trainset.speakers import (
    MainSpeaker,
    around_channel,
    channels_by_sound,
    divide_mono,
    main_first,
    second_speakers,
    turns_of,
)
from duplex_vocab.trainset.trainer_files import AlignmentWriter
from support.two_channels import make_call, sample_turns


@pytest.fixture(scope="module")
def call():
    return make_call(sample_turns(), overlap=0.3)


def streams_of(call, channels=(None, None)):
    """A word every 0.3 s of each turn."""
    streams = [
        Stream("a", "en", [], name, extra={"channel": n}) for name, n in zip("BA", channels, strict=True)
    ]
    for turn in call.turns:
        streams[turn.channel].words += [
            ("w", at, at + 0.3) for at in np.arange(turn.start_s, turn.end_s - 0.3, 0.3)
        ]
    return streams


@pytest.mark.parametrize("stated", [(None, None), (1, 2), (0, 1), (2, 1), (1, 1), (3, 4)])
@pytest.mark.parametrize("leak", [-200, -6, -20])
def test_the_sound_overrules_the_labels(call, stated, leak):
    voices = Voices(call.leaking(leak).audio * np.float32([[1], [0.7]]))
    assert channels_by_sound(streams_of(call, stated), voices) == [1, 2]


def test_timings_of_the_mix_are_not_given_to_whoever_says_most(call):
    left, right = streams_of(call, (1, 1))
    interview = replace(left, words=left.words + right.words[: len(left.words) // 3])
    assert channels_by_sound([interview], Voices(call.audio)) == [None]


def test_words_in_silence_are_on_no_channel(call):
    silence = Voices(np.pad(call.audio, ((0, 0), (30 * RATE, 0))))
    assert channels_by_sound(streams_of(call, (1, 2)), silence) == [None, None]


def test_a_second_speaker_on_a_channel_is_whoever_talks_less():
    words = {
        "Al": [("a", 0, 1), ("b", 1.1, 2), ("c", 5, 6)],
        "Bo": [("d", 3, 3.5), ("e", 3.5, 4)],
        None: [("f", 7, 8)],
    }
    assert second_speakers(Stream("a", "en", own, name) for name, own in words.items()) == [(3, 4)]


def test_mono_gives_each_speaker_a_channel_and_loses_no_sound(call):
    mix = call.audio.sum(axis=0)
    for turns in (turns_of(streams_of(call)), [replace(t, speaker="BA"[t.channel]) for t in call.turns]):
        division = divide_mono(turns, Voices(mix[None]))
        assert division.speakers == ("A", "B") and not division.unclear
        assert np.allclose(division[:, :].sum(axis=0), mix, atol=1e-6)
        for turn in call.turns:
            middle = round((turn.start_s + 0.4) * RATE), round((turn.end_s - 0.4) * RATE)
            assert np.array_equal(division.voices.samples(1 - turn.channel, *middle), mix[slice(*middle)])
            assert not division.voices.samples(turn.channel, *middle).any()


def test_overlaps_stay_with_the_floor_and_long_ones_are_left_out():
    said = [("A", 0, 10), ("B", 2, 2.5), ("B", 8, 15), ("C", 16, 17), ("A", 18, 20), ("B", 19.5, 22)]
    turns = [Segment("", start, end, name) for name, start, end in said]
    division = divide_mono(turns, Voices(np.zeros((1, 23 * RATE), np.float32)))
    assert np.round(division.others(2), 1).tolist() == [[0, 10], [16.5, 20]]
    assert np.round(division.unclear, 1).tolist() == [[8, 10], [16, 17]]
    assert np.round(division.others(1), 1).tolist() == [[10, 16.5], [20, 23]]


def test_speech_in_nobodys_turn_is_left_out_and_one_speaker_is_not_divided(call):
    voices = Voices(call.audio.sum(axis=0)[None])
    [(start, end)] = divide_mono(call.turns[:-1], voices).unclear[:1]
    assert call.turns[-1].start_s < start < end < call.turns[-1].end_s + 0.2
    assert divide_mono(call.turns[::2], voices) is None
    assert divide_mono([replace(turn, speaker=None) for turn in call.turns], voices) is None


def moshi_of(*labels, **main):
    """Each label is a speaker, or a speaker and a channel. Each says their own name."""
    pairs = [label if isinstance(label, tuple) else (label, None) for label in labels]
    streams = [Stream("a", "en", [(name or "hm", 1, 2)], name, extra={"channel": n}) for name, n in pairs]
    speakers = main_first(streams, MainSpeaker(**main), tally := Tally())
    assert speakers or "--main-speaker" in tally.warnings[0]
    return speakers and [text for text, _, _ in speakers["SPEAKER_MAIN"]]


def test_without_sound_moshi_is_on_the_left_or_named():
    assert moshi_of(("Al", 2), ("Bo", 1)) == moshi_of("Al", "Bo", name="Cy,Bo") == moshi_of("Bo") == ["Bo"]
    assert moshi_of("B", "A") == ["A"] and moshi_of("B", "A", channel=2) == ["B"]


@pytest.mark.parametrize("label", ["B", "SPEAKER_2", "Speaker 2", "spk_02", "Speaker B", "user", ("Al", 2)])
def test_a_second_speaker_who_talks_alone_is_not_moshi(label):
    assert moshi_of(label) is None


@pytest.mark.parametrize(
    "labels", [("Al", "Bo"), (("Al", 1), ("Bo", 1), ("Cy", 2)), ("SPEAKER_00", "SPEAKER_01")]
)
def test_what_the_labels_leave_open_is_refused(labels):
    with pytest.raises(InputError, match="--main-speaker"):
        moshi_of(*labels)


def test_the_user_is_not_taken_for_moshi_where_moshi_has_no_word(tmp_path, spiece):
    user = Stream("call", "en", [("hello", 1.01, 1.4)], extra={"channel": 2})
    writer, path = (
        AlignmentWriter(Tally(), SentencePieceEncoder("", spiece.serialized_model_proto())),
        tmp_path / "call.json",
    )
    writer.write(path, "call", around_channel([user], 1, Tally()), 5, is_exact=True)
    assert json.loads(path.read_bytes()) == {"alignments": [["hello", [1.01, 1.4], "SPEAKER_2"]]}
