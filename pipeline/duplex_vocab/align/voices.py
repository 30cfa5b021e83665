"""Where there is speech on each channel of a recording, by Silero VAD."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from duplex_vocab.align.segments import SAMPLE_RATE, Span
from duplex_vocab.core.records import Samples

# Silero gives one probability for this many samples.
_STEP = 512
# Lower and shorter than Silero's defaults, which miss many a "yeah" and "mm-hm".
_THRESHOLD, _SHORTEST_MS = 0.35, 100
PAD_MS = 200
# In decibels. A channel sounds where it is this close to its loudest.
_SOUNDING_DB = 20
# Stereo microphones seldom differ by this much, and two speakers' own microphones mostly do.
_APART_DB, _APART_SHARE = 10, 0.1
# Where one channel jumps, one that it leaks into mostly rises too; an independent one seldom does.
_JUMP_DB, _RISE_DB, _FOLLOWING_SHARE = 6, 2, 0.55
_LEAK_MARGIN_DB, _REVERBERATION_STEPS = 6, 6

Levels = npt.NDArray[np.float32]


@cache
def _silero() -> Any:
    from silero_vad import load_silero_vad

    return load_silero_vad(sequence=True)


class Voices:
    """A channel is given by its index, or as None for the mix."""

    def __init__(self, audio: Samples) -> None:
        self.audio = audio
        self._speech: dict[tuple[int | None, float], list[Span]] = {}

    def samples(self, channel: int | None, start: int = 0, end: int | None = None) -> Samples:
        return self.audio[:, start:end].mean(axis=0) if channel is None else self.audio[channel, start:end]

    @cached_property
    def _levels(self) -> Levels:
        steps = [row[: len(row) // _STEP * _STEP].reshape(-1, _STEP) for row in self.audio]
        return 10 * np.log10(np.array([np.einsum("ij,ij->i", each, each) for each in steps]) / _STEP + 1e-10)

    def channels_differ(self) -> bool:
        """False for one sound in several channels, as in ordinary stereo."""
        if len(self.audio) == 1 or not self._levels.size:
            return False
        loudest = self._levels.max(axis=0)
        differences = np.ptp(self._levels, axis=0)[_sounding(loudest)]
        return bool((differences > _APART_DB).mean() > _APART_SHARE)

    def speech(self, channel: int | None, longest_seconds: float = 20) -> list[Span]:
        """The stretches of the channel's own speech, padded, and cut at pauses to this length."""
        if (channel, longest_seconds) not in self._speech:
            found = self._find(channel, 0, self.audio.shape[1], longest_seconds)
            self._speech[channel, longest_seconds] = found
        return self._speech[channel, longest_seconds]

    def has_speech(self, channel: int | None, start: int, end: int) -> bool:
        return end - start > _STEP and bool(self._find(channel, start // _STEP * _STEP, end, np.inf))

    def _find(self, channel: int | None, start: int, end: int, longest_seconds: float) -> list[Span]:
        from silero_vad import get_speech_timestamps_from_probs

        samples = self.samples(channel, start, end)
        likelihoods = _silero().audio_forward(np.ascontiguousarray(samples))
        if channel is not None:
            leaked = self._leaks[channel][start // _STEP :][: len(likelihoods)]
            likelihoods[: len(leaked)][leaked] = 0
        stretches = get_speech_timestamps_from_probs(
            likelihoods.tolist(),
            threshold=_THRESHOLD,
            min_speech_duration_ms=_SHORTEST_MS,
            max_speech_duration_s=longest_seconds,
            speech_pad_ms=PAD_MS,
            audio_length_samples=len(samples),
        )
        return [(start + stretch["start"], start + stretch["end"]) for stretch in stretches]

    @cached_property
    def _leaks(self) -> list[npt.NDArray[np.bool_]]:
        """For each channel, the steps at which it holds no more than what leaks in from the others."""
        leaks = [np.zeros(len(levels), dtype=bool) for levels in self._levels]
        for channel, own in enumerate(self._levels):
            for other in np.delete(self._levels, channel, axis=0) if len(own) else []:
                leaks[channel] |= _leaked(own, other)
        return leaks


def _sounding(levels: Levels) -> npt.NDArray[np.bool_]:
    return levels > np.percentile(levels, 99) - _SOUNDING_DB


def _leaked(own: Levels, other: Levels) -> npt.NDArray[np.bool_]:
    louder = _sounding(other) & (other > own)
    jumps = louder[1:] & (np.diff(other) > _JUMP_DB)
    if not jumps.any() or (np.diff(own)[jumps] > _RISE_DB).mean() < _FOLLOWING_SHARE:
        return np.zeros(len(own), dtype=bool)
    padded = np.pad(other, (_REVERBERATION_STEPS, 1), mode="edge")
    lingering = sliding_window_view(padded, _REVERBERATION_STEPS + 2).max(axis=1)
    gain = np.median((own - other)[louder])
    return (own < lingering + gain + _LEAK_MARGIN_DB) & (own < lingering)


def gather_speech(
    stretches: Sequence[Span], seconds: float, reach_seconds: float = np.inf
) -> list[list[Span]]:
    """Runs that add up to at most `seconds` and lie within `reach_seconds`, cut at long pauses."""
    runs, first = [], 0
    while first < len(stretches):
        stop, total = first + 1, stretches[first][1] - stretches[first][0]
        while stop < len(stretches):
            start, end = stretches[stop]
            total += end - start
            if total > seconds * SAMPLE_RATE or end - stretches[first][0] > reach_seconds * SAMPLE_RATE:
                stop = longest_pause(stretches, range((first + 2 * stop + 2) // 3, stop + 1))
                break
            stop += 1
        runs.append(list(stretches[first:stop]))
        first = stop
    return runs


def longest_pause(stretches: Sequence[Span], among: Sequence[int]) -> int:
    """Which of these stretches follows the longest pause; of equals, the last."""
    return max(among, key=lambda index: (stretches[index][0] - stretches[index - 1][1], index))


def splice(samples: Samples, stretches: Sequence[Span]) -> Samples:
    return np.concatenate([samples[start:end] for start, end in stretches])


# Speech that has no words in the timings, whatever the cause. A trainer must not hear it.


# In seconds. Speech this near to a word belongs to it, and less than the shortest is a breath or a click.
_NEAR, _SHORTEST = 0.3, 0.3

Seconds = tuple[float, float]


class Omission(NamedTuple):
    audio: str
    # From 1; None for mono and for a mix.
    channel: int | None
    start_s: float
    end_s: float


def without_words(speech: Sequence[Seconds], words: Sequence[Seconds]) -> Iterator[Seconds]:
    """The parts of `speech`, which is in order, that lie near no word."""
    waiting = sorted(words, reverse=True)
    covered = 0.0
    for start, end in speech:
        while (start := max(start, covered)) < end:
            stop = min(end, waiting[-1][0] - _NEAR) if waiting else end
            if stop - start >= _SHORTEST:
                yield round(start, 3), round(stop, 3)
            if stop == end:
                break
            covered = max(covered, stop, waiting.pop()[1] + _NEAR)
