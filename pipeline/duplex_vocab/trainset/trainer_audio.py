"""Audio as Kyutai's trainer reads it: two channels, with Moshi's on the left."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from duplex_vocab.align.voices import Seconds
from duplex_vocab.core.records import Samples, Word
from duplex_vocab.corpora.audio import decode_audio

SAMPLE_RATE = 24_000
BYTES_PER_SECOND = SAMPLE_RATE * 2 * 2
# The trainer's reader, sphn 0.1.12, resamples with a delay of 512 of the file's samples. At 8 kHz that
# is 64 ms, which would put most words a frame ahead of their sound. From here on it is under half a frame.
_LOWEST_LINKED_RATE = 16_000
_LINKED_FORMATS = {"WAV": ".wav", "WAVEX": ".wav", "FLAC": ".flac"}
_LINKED_SAMPLES = ("PCM_16", "PCM_24", "PCM_32", "FLOAT")
_FADE_SAMPLES = SAMPLE_RATE // 100
# A speaker's words must be louder on one channel at least this often.
_CLEAR_MAJORITY = 0.8


def audio_header(path: Path) -> Any:
    """None for a file that libsndfile does not read."""
    import soundfile

    with suppress(soundfile.SoundFileError), path.open("rb") as file:
        return soundfile.info(file)
    return None


def linkable_seconds(path: Path) -> float | None:
    """The length of a stereo file that the trainer can read as it is, else None."""
    if not (info := audio_header(path)):
        return None
    is_plain = _LINKED_FORMATS.get(info.format) == path.suffix.lower() and info.subtype in _LINKED_SAMPLES
    return (
        info.duration if is_plain and info.channels == 2 and info.samplerate >= _LOWEST_LINKED_RATE else None
    )


def convert_audio(source: Path, channel: int | None, silenced: Sequence[Seconds], target: Path) -> float:
    """Write `channel` on the left and the others on the right, or without one everything on the left."""
    import soundfile

    samples = decode_audio(source, SAMPLE_RATE)
    pair = np.zeros((samples.shape[1], 2), np.float32)
    pair[:, 0] = samples.mean(axis=0) if channel is None else samples[channel - 1]
    if channel is not None and len(samples) > 1:
        pair[:, 1] = np.delete(samples, channel - 1, axis=0).sum(axis=0)
    for start, end in silenced:
        stretch = pair[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE), 0]
        from_edge = np.minimum(np.arange(len(stretch)), np.arange(len(stretch))[::-1])
        stretch *= np.maximum(1 - from_edge / _FADE_SAMPLES, 0)
    with target.open("wb") as file:
        soundfile.write(file, np.clip(pair, -1, 1, out=pair), SAMPLE_RATE, "PCM_16", format="WAV")
    return len(pair) / SAMPLE_RATE


def outside_words(stretches: Sequence[Seconds], words: Sequence[Word]) -> Iterator[Seconds]:
    """The parts of the stretches in which none of the words is said, in order and without overlaps."""
    edges = [(time, step, 0) for span in stretches for time, step in zip(span, (1, -1), strict=True)]
    edges += [edge for _, start, end in words for edge in ((start, 0, 1), (max(start, end), 0, -1))]
    inside = spoken = 0
    began = None
    for time, stretch_step, word_step in sorted(edges):
        inside, spoken = inside + stretch_step, spoken + word_step
        if inside > 0 and spoken <= 0:
            began = time if began is None else began
        elif began is not None:
            if time > began:
                yield began, time
            began = None


def word_energies(samples: Samples, rate: int, words: Sequence[Word]) -> Samples:
    """(words, channels), for the words during which there is any sound."""
    level = np.square(samples).mean(axis=1)
    # A quiet speaker gets up to 10 dB. More would make crosstalk as loud as its source.
    level = np.maximum(level, level.max() / 10)
    spans = (samples[:, round(start * rate) : round(end * rate)] for _, start, end in words)
    energies = [np.square(span).sum(axis=1) / level for span in spans if span.any()]
    return np.array(energies, np.float32).reshape(-1, len(samples))


def loudest_channel(energies: Samples) -> int | None:
    """The channel, from 1, on which these words are said. None if they are not clearly on one."""
    votes = np.bincount(energies.argmax(axis=1), minlength=1)
    return int(votes.argmax()) + 1 if votes.max() > _CLEAR_MAJORITY * votes.sum() else None


def count_unheard(energies: Samples, channel: int) -> int:
    """How many of these words are 20 dB quieter on this channel than on another."""
    return int((energies[:, channel - 1] < energies.max(axis=1) / 100).sum())
