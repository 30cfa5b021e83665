"""Audio as Kyutai's trainer reads it, through sphn 0.1.12: two channels, with Moshi's on the left."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from duplex_vocab.align.voices import Seconds, gate
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples, Waveform
from duplex_vocab.corpora.audio import BLOCK_SAMPLES, open_container

SAMPLE_RATE = 24_000
# sphn seeks in FLAC to the sample.
SUFFIX = ".flac"
# For planning: speech packs to under half of its 16-bit samples.
BYTES_PER_SECOND = SAMPLE_RATE * 2
# sphn resamples with a delay of 512 of the file's samples. At 8 kHz that is 64 ms, which would put most
# words a frame ahead of their sound. From here on it is under half a frame.
_LOWEST_LINKED_RATE = 16_000
_LINKED_CODECS = {"wav": ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"), "flac": ("flac",)}


def linkable_seconds(path: Path) -> float | None:
    """The length of a stereo file in which the trainer hears what we hear, else None.

    sphn believes a header where FFmpeg mends it, and stops at damage that FFmpeg skips.
    """
    with suppress(InputError), open_container(path) as container:
        [stream] = container.streams.audio
        kind, codec = container.format.name, stream.codec_context and stream.codec_context.name
        if codec not in _LINKED_CODECS.get(kind, ()) or path.suffix.lower() != f".{kind}":
            return None
        if stream.channels != 2 or stream.rate < _LOWEST_LINKED_RATE or not stream.duration:
            return None
        if codec == "flac":
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
            is_whole = sum(frame.samples for frame in container.decode(stream)) == stream.duration
        else:
            is_whole = _has_true_sizes(path)
        return float(stream.duration / stream.rate) if is_whole else None
    return None


def _has_true_sizes(wav: Path) -> bool:
    """Whether the file's chunks, one of them of data, add up to the size that it states and has."""
    size, has_data = wav.stat().st_size, False
    with wav.open("rb") as file:
        if file.read(12) != b"RIFF" + ((size - 8) % 2**32).to_bytes(4, "little") + b"WAVE":
            return False
        while len(header := file.read(8)) == 8:
            name, length = struct.unpack("<4sI", header)
            has_data |= name == b"data" and length > 0
            file.seek(length + length % 2, 1)
        return has_data and not header and file.tell() - size in (0, 1)


def write_audio(
    source: Callable[[int], Waveform],
    channel: int | None,
    others: Sequence[Seconds],
    parts: Mapping[Path, Seconds | None],
) -> list[float]:
    """Write each part, or with None the whole, and give their lengths.

    `channel`, from 1, goes on the left and the rest on the right; without one, the mix goes on the left.
    `others` are the stretches, in order, in which that holds only the other speaker. They are muted on the
    left, and those of a mix are heard on the right.
    """
    audio, lengths = source(SAMPLE_RATE), []
    for path, span in parts.items():
        times = span or (0, audio.shape[1] / SAMPLE_RATE)
        start, end, _ = slice(*(max(0, round(time * SAMPLE_RATE)) for time in times)).indices(audio.shape[1])
        blocks = (
            _left_and_right(audio[:, at : min(end, at + BLOCK_SAMPLES)], channel, others, at)
            for at in range(start, end, BLOCK_SAMPLES)
        )
        try:
            _write_flac(path, blocks)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        lengths.append(max(0, end - start) / SAMPLE_RATE)
    return lengths


def _left_and_right(samples: Samples, channel: int | None, others: Sequence[Seconds], start: int) -> Samples:
    own = samples.mean(axis=0) if channel is None else samples[channel - 1]
    left = own * gate(others, SAMPLE_RATE, start, len(own))
    right = own - left if channel is None else np.delete(samples, channel - 1, axis=0).sum(axis=0)
    return np.column_stack([left, right])


def _write_flac(path: Path, blocks: Iterator[Samples]) -> None:
    import av

    with av.open(str(path.absolute()), "w", "flac", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("flac", SAMPLE_RATE, layout="stereo", format="s16")
        container.start_encoding()
        for block in blocks:
            integers = np.clip(np.rint(block * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(integers.reshape(1, -1), "s16", "stereo")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
