"""Which channel another aligner's timings are put on."""

import soundfile

from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.trainset.given_timings import with_audio
from support.calls import invented_call


def channels_found(folder, samples, streams):
    soundfile.write(folder / "a.wav", samples, 16_000)
    tally = Tally()
    found = [each.extra.get("channel") for each in with_audio(streams, {"a.wav": folder / "a.wav"}, tally)]
    return found, " ".join(tally.warnings)


def test_a_stated_channel_must_hold_the_sound_of_its_words(tmp_path):
    samples, (bo, al) = invented_call("a")
    assert channels_found(tmp_path, samples, [bo, al]) == ([1, 2], "")
    mix = Stream("a", "ko", sorted(bo.words + al.words, key=lambda word: word[1]), extra={"channel": 1})
    for audio, streams in ((samples, [mix]), (samples[:, ::-1], [bo, al])):
        found, said = channels_found(tmp_path, audio, streams)
        assert not found and "who is on which channel" in said


def test_timings_of_the_mix_are_not_given_to_whoever_says_most(tmp_path):
    samples, (bo, al) = invented_call("a", channels=False)
    assert channels_found(tmp_path, samples, [bo, al]) == ([1, 2], "")
    interview = Stream("a", "ko", sorted(bo.words + al.words[: len(bo.words) // 6], key=lambda word: word[1]))
    found, said = channels_found(tmp_path, samples, [interview])
    assert not found and "who is on which channel" in said


def test_ordinary_stereo_is_one_sound_whatever_its_balance(tmp_path):
    samples, streams = invented_call("a")
    assert channels_found(tmp_path, samples.sum(axis=1)[:, None] * [1, 0.6], streams)[0] == [None, None]


def test_timings_that_whisper_wrote_are_not_taken_to_be_complete(tmp_path):
    samples, (bo, _) = invented_call("a")
    bo.extra["transcribed"] = True
    assert "stays in the audio" in channels_found(tmp_path, samples, [bo])[1]
