"""Decoding by the container's clock. Each file holds a tone from 1.0 to 1.2 s of every part."""

import io
import pickle
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, AudioSource, decode_audio, read_header
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import list_recordings, read_recording

RATE = 16_000


def beep(rate, at=1.0, seconds=2):
    time = np.arange(seconds * rate) / rate
    return (0.5 * np.sin(2 * np.pi * 600 * time) * ((time >= at) & (time < at + 0.2))).astype(np.float32)


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.25)
    return (loud[np.diff(loud, prepend=-RATE) > RATE / 10] / RATE).tolist()


def encoded(kind, codec, tracks, rate=48_000, clock=lambda time: time, video=False, languages=(), **options):
    """`clock` gives each packet's time in the file, or None to lose it."""
    content = io.BytesIO()
    with av.open(content, "w", kind, container_options=options) as container:
        streams = [container.add_stream(codec, rate, layout="mono") for _ in tracks]
        for stream, language in zip(streams, languages, strict=False):
            stream.metadata["language"] = language
        if video:
            picture = container.add_stream("mpeg4", 5, width=16, height=16)
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in [*stream.encode(frame), *stream.encode()]:
                if (time := clock(packet.pts / rate)) is not None:
                    packet.pts = packet.dts = round(time * rate)
                    container.mux(packet)
    return content.getvalue()


def written(samples, rate, kind="WAV", subtype=None):
    soundfile.write(content := io.BytesIO(), samples, rate, subtype, format=kind)
    return content.getvalue()


def heard(content):
    return [onsets(channel) for channel in decode_audio(content, RATE)]


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None), ("WAV", "PCM_24"), ("FLAC", None)],
)
def test_joined_files_are_heard_one_after_the_other(kind, subtype):
    parts = [written(beep(RATE), RATE, kind, subtype) for _ in range(3)]
    # A joined MP3 keeps the encoder's padding, and so does every player.
    assert heard(b"".join(parts)) == [pytest.approx([1, 3, 5], abs=0.35 if kind == "MP3" else 0.02)]


def test_joined_files_may_change_their_rate_and_channels():
    parts = [written(beep(44_100), 44_100, "MP3"), written(np.c_[beep(32_000), beep(32_000)], 32_000, "MP3")]
    assert heard(b"".join(parts)) == [pytest.approx([1, 3], abs=0.15)]


def test_an_mp3_without_a_header_is_heard_to_its_end():
    samples = np.r_[np.random.default_rng(0).normal(0, 0.04, 48_000), beep(48_000, 5, 6)].astype(np.float32)
    content = encoded("mp3", "libmp3lame", [samples], write_xing="0")
    assert heard(content) == [pytest.approx([6], abs=0.03)]


@pytest.mark.parametrize(("kind", "codec"), [("matroska", "libopus"), ("mp4", "aac"), ("mpegts", "aac")])
def test_sound_that_starts_after_the_picture_is_late(kind, codec):
    content = encoded(kind, codec, [beep(48_000)], clock=lambda time: time + 2, video=True)
    assert heard(content) == [pytest.approx([3], abs=0.03)]


def test_lost_packets_leave_a_gap():
    content = encoded("matroska", "libopus", [beep(48_000)], clock=lambda t: None if 0.2 < t < 0.7 else t)
    assert heard(content) == [pytest.approx([1], abs=0.02)]


def test_a_damaged_stretch_moves_nothing_after_it():
    noisy = beep(RATE, 9, 10) + np.random.default_rng(0).normal(0, 0.01, 10 * RATE)
    content = bytearray(written(noisy, RATE, "FLAC"))
    content[50_000:51_000] = bytes(1000)
    assert heard(bytes(content)) == [pytest.approx([9], abs=0.01)]


def test_a_track_or_a_file_for_each_speaker_is_a_channel_each(tmp_path):
    (tmp_path / "a.mka").write_bytes(encoded("matroska", "libopus", [beep(48_000), beep(48_000, 2.5, 3)]))
    (tmp_path / "a.wav").write_bytes(written(beep(8000), 8000))
    (tmp_path / "b.flac").write_bytes(written(beep(22_050, 2.5, 3), 22_050, "FLAC"))
    assert read_header(tmp_path / "a.mka") == (2, pytest.approx(3, abs=0.03), [])
    for content in (tmp_path / "a.mka", (tmp_path / "a.wav", tmp_path / "b.flac")):
        assert heard(content) == [pytest.approx([1], abs=0.02), pytest.approx([2.5], abs=0.02)]


@pytest.mark.parametrize(("languages", "times"), [(["hin", "eng"], [1]), (["hin", "und"], [1, 0.5])])
def test_a_dubbed_track_is_not_a_second_speaker(languages, times):
    content = encoded("mp4", "aac", [beep(48_000), beep(48_000, 0.5)], languages=languages)
    assert heard(content) == [pytest.approx([time], abs=0.02) for time in times]


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", "GSM610"), ("WAV", "ALAW"), ("NIST", "ULAW"), ("NIST", "PCM_16"), ("AU", "ULAW")],
)
def test_telephone_codings(kind, subtype):
    assert heard(written(beep(8000), 8000, kind, subtype)) == [pytest.approx([1], abs=0.03)]


@pytest.mark.parametrize("stated", [0, 20_000, 2**31 - 1])
def test_a_wav_is_heard_to_its_end_whatever_size_it_states(stated):
    content = bytearray(written(beep(RATE), RATE))
    content[4:8], content[40:44] = (stated + 36).to_bytes(4, "little"), stated.to_bytes(4, "little")
    assert heard(bytes(content)) == [pytest.approx([1], abs=0.001)]


@pytest.mark.parametrize("tag", [b"ID3", b"iXML\x51\x1b\0\0"])
def test_a_tag_after_a_wav_is_not_sound(tag):
    assert decode_audio(written(beep(RATE), RATE) + tag + b"picture" * 999, RATE).shape == (1, 2 * RATE)


def test_what_cannot_be_heard_is_refused_with_its_cause(tmp_path):
    fields = ["channel_count -i 2", "sample_rate -i 8000", "sample_n_bytes -i 1", "sample_count -i 800"]
    header = "\n".join(["NIST_1A", "   1024", *fields, "sample_coding -s27 ulaw,embedded-shorten-v2.00"])
    causes = {
        "sph2pipe": f"{header}\nend_head\n".ljust(1024).encode() + b"ajkg" + bytes(999),
        "no sound track": encoded("matroska", "aac", [], video=True),
        "over 24 hours": encoded("matroska", "libopus", [beep(48_000)], clock=lambda t: t + 1e6 * (t > 1)),
        "full scale": written(beep(RATE) * 2**15, RATE, "WAV", "FLOAT"),
        "damaged": written(np.full(99, np.nan), RATE, "WAV", "FLOAT"),
    }
    for cause, content in causes.items():
        (tmp_path / "a").write_bytes(content)
        with pytest.raises(InputError, match=f"/a: .*{cause}"):
            decode_audio(tmp_path / "a", RATE)


def test_a_channel_of_reversed_polarity_does_not_cancel_the_mix():
    voice, other = beep(RATE), beep(RATE, 0.3)
    content = written(np.c_[voice, -voice, other], RATE, "WAV", "FLOAT")
    assert np.array_equal(decode_audio(content, RATE), [voice, voice, other])


def test_a_long_recording_is_read_in_slices_and_never_held(tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, (600 * RATE, 2), np.int16)
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    tracemalloc.start()
    audio = pickle.loads(pickle.dumps(AudioSource((tmp_path / "a.wav",))))(RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert audio.shape == samples.T.shape and peak < samples.size
    assert np.array_equal(audio[1, 5_000_000:5_000_900] * 2**15, samples[5_000_000:5_000_900, 1])
    assert np.array_equal(audio[:, -3 : 10**9] * 2**15, samples[-3:].T)


@pytest.mark.parametrize(
    ("kind", "codec"),
    [
        ("mp4", "aac"),
        ("flv", "aac"),
        ("aiff", "pcm_s16be"),
        *((each, "pcm_s16le") for each in ("caf", "w64", "asf")),
    ],
)
def test_joined_files_that_would_be_heard_in_part_are_refused(kind, codec):
    first, second = (encoded(kind, codec, [beep(48_000, seconds=seconds)]) for seconds in (2, 3))
    assert heard(first) == [pytest.approx([1], abs=0.03)]
    with pytest.raises(InputError, match="several files end to end"):
        heard(first + second)


@pytest.mark.parametrize(("languages", "warnings"), [(["hin", "eng"], 1), (["hin", "hin"], 0)])
def test_a_track_that_is_not_heard_is_named(tmp_path, languages, warnings):
    (tmp_path / "call.mp4").write_bytes(encoded("mp4", "aac", [beep(48_000)] * 2, languages=languages))
    options, tally = ReadOptions(language="hi", transcribe=True), Tally()
    read_recording(list_recordings(tmp_path, options, tally)[0], options, tally)
    assert sum("call.mp4" in each and "eng" in each for each in tally.warnings) == warnings


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_kind_of_sample_keeps_its_level_and_channel(tmp_path, subtype):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, (1001, 3))
    soundfile.write(tmp_path / "call.wav", samples, RATE, subtype)
    assert pytest.approx(samples, abs=0.01) == decode_audio(tmp_path / "call.wav", RATE).T


@pytest.mark.parametrize(("suffix", "kind", "codec"), [(".ts", "mpegts", "mp2"), (".wv", "wv", "wavpack")])
def test_broadcasts_and_wavpack_are_audio(suffix, kind, codec):
    assert suffix in AUDIO_SUFFIXES
    assert heard(encoded(kind, codec, [beep(48_000)])) == [pytest.approx([1], abs=0.03)]
