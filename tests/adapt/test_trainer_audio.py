"""What the trainer's own reader hears in the audio that is written or linked for it."""

import errno
import gc
import resource
import signal

import av
import numpy as np
import pytest
import soundfile

from duplex_vocab.corpora.audio import AudioSource, decode_audio
from duplex_vocab.trainset.trainers import MIMI_RATE, linkable_seconds, write_audio

sphn = pytest.importorskip("sphn")
NOISE = np.random.default_rng(0).integers(-9999, 9999, (12 * MIMI_RATE, 2)) / 2**15


def source_of(samples):
    return lambda rate: samples.T.astype(np.float32)


def test_the_trainer_seeks_to_the_sample_in_every_part(tmp_path):
    samples = NOISE.copy()
    samples[2 * MIMI_RATE : 5 * MIMI_RATE] = 0
    parts = {tmp_path / "whole.flac": None, tmp_path / "a: b.flac": (1.5, 9), tmp_path / "end.flac": (8, 99)}
    assert write_audio(source_of(samples), 2, [], parts) == [12, 7.5, 4]
    for path, span in parts.items():
        for start in (0, 0.25, 1, 3.5):
            first = round(((span or [0])[0] + start) * MIMI_RATE)
            heard, rate = sphn.read(str(path), start_sec=start, duration_sec=0.5)
            assert np.array_equal(heard.T, samples[first : first + rate // 2, ::-1])
    assert linkable_seconds(tmp_path / "whole.flac") == 12


@pytest.mark.parametrize("channel", [1, None])
def test_the_other_speaker_leaves_the_left_channel(tmp_path, channel):
    samples = NOISE if channel else NOISE[:, :1]
    write_audio(source_of(samples), channel, [(3, 7)], {tmp_path / "a.flac": (2, 12)})
    left, right = sphn.read(str(tmp_path / "a.flac"))[0]
    samples, others = samples[2 * MIMI_RATE :], slice(MIMI_RATE + 240, 5 * MIMI_RATE - 240)
    assert not left[others].any() and np.array_equal(right[others], samples[others, -1])
    assert np.array_equal(left[5 * MIMI_RATE :], samples[5 * MIMI_RATE :, 0])
    assert right[:MIMI_RATE].any() == bool(channel)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.wav", {"subtype": each}) for each in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")]
    + [("a.WAV", {"format": "WAVEX"}), ("a.flac", {}), ("a.flac", {"subtype": "PCM_24"})],
)
def test_a_linked_file_sounds_the_same_to_the_trainer(tmp_path, name, options):
    soundfile.write(path := tmp_path / name, NOISE, MIMI_RATE, **options)
    assert linkable_seconds(path) == 12
    heard, rate = sphn.read(str(path), start_sec=7, duration_sec=9)
    assert np.array_equal(heard, decode_audio(path, rate)[:, 7 * rate :])


def replaced(start, content):
    return lambda whole: whole[:start] + content + whole[start + len(content) :]


@pytest.mark.parametrize(
    ("name", "options", "change"),
    [
        ("a.wav", {}, replaced(4, b"\x24\0\0\0")),
        ("a.wav", {}, replaced(40, bytes(4))),
        ("a.wav", {}, replaced(40, b"\xff" * 4)),
        ("a.wav", {}, lambda whole: whole[:-5000]),
        ("a.wav", {"endian": "BIG"}, bytes),
        ("a.wav", {"format": "RF64"}, bytes),
        ("a.wav", {"format": "FLAC"}, bytes),
        ("a.wav", {"samplerate": 8000}, bytes),
        ("a.flac", {}, replaced(22, bytes(4))),
        ("a.flac", {}, replaced(300_000, bytes(9))),
        ("a.flac", {}, lambda whole: whole[:-50_000]),
        ("a.flac", {}, lambda whole: whole * 2),
    ],
)
def test_a_file_that_the_trainer_would_mishear_is_converted(tmp_path, name, options, change):
    soundfile.write(path := tmp_path / name, NOISE, **{"samplerate": MIMI_RATE} | options)
    path.write_bytes(change(path.read_bytes()))
    assert linkable_seconds(path) is None
    [seconds] = write_audio(AudioSource((path,)), 1, [], {tmp_path / "b.flac": None})
    assert sphn.durations([str(tmp_path / "b.flac")]) == [pytest.approx(seconds)] and seconds > 11


@pytest.mark.parametrize("is_decoding", [True, False])
def test_a_full_disk_is_not_blamed_on_the_recording(tmp_path, is_decoding):
    soundfile.write(tmp_path / "a.wav", np.tile(NOISE, (5, 1)), MIMI_RATE)
    source = AudioSource((tmp_path / "a.wav",)) if is_decoding else source_of(NOISE)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            write_audio(source, 1, [], {tmp_path / "b.flac": None})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert caught.value.errno == errno.EFBIG and caught.value.filename.endswith("b.flac") != is_decoding


def test_decoding_and_writing_leave_no_buffers_for_the_collector(tmp_path):
    """Each of FFmpeg's filter graphs holds a megabyte, which adds up over a corpus."""
    soundfile.write(tmp_path / "call.wav", NOISE, MIMI_RATE)
    gc.collect()
    gc.disable()
    try:
        write_audio(AudioSource((tmp_path / "call.wav",)), 1, [], {tmp_path / "call.flac": None})
        decode_audio(tmp_path / "call.flac", 16_000)
        assert not any(type(each) is av.filter.Graph for each in gc.get_objects())
    finally:
        gc.enable()
