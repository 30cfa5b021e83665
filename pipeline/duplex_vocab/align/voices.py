"""What each channel of a recording holds: its own speech, other sounds, another's echo, or nothing."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duplex_vocab.align.levels import BLOCK_STEPS, STEP, STEP_SECONDS, Levels, Mask
from duplex_vocab.align.levels import SAMPLE_RATE as SAMPLE_RATE
from duplex_vocab.align.stretches import Seconds, Span
from duplex_vocab.core.records import Samples, Waveform

PAD_MS = 200
# Speech begins above the first and lasts while above the second. Silero's defaults miss many a "mm-hm".
_THRESHOLD, _LOWER_THRESHOLD = 0.35, 0.2
# In steps: the shortest speech, and the shortest pause.
_SHORTEST, _PAUSE = 3, 4
# A hum's length in steps, and how far under the speech it may lie.
_HUM_STEPS, _HUM_DB = range(6, 32), 20
# Silero sees this many samples before each step.
_CONTEXT = 64
# In steps: a channel's own sound fades for this long under an echo, and pauses for this long within a phrase.
_FADING, _PHRASE_PAUSE = 3, 10
# A fainter echo is never taken for speech, but is not worth changing the audio for.
_FAINT_ECHO_DB = -35
_FADE_SECONDS = 0.01
_DEAD_SECONDS = 10
# In steps: what a noise gate may well hold shut for.
_LONG_PAUSE = 500


class _Activity(NamedTuple):
    own: Mask
    # Nothing but another channel's echo, and that part of it which is loud enough to mute.
    echo: Mask
    muted: list[Seconds]


class _Speech(NamedTuple):
    # For each step.
    probabilities: Samples
    runs: list[Span]


class Voices:
    """A recording at SAMPLE_RATE. A channel is given by its index, or as None for the mix."""

    def __init__(self, audio: Waveform) -> None:
        self.audio = audio
        self.channel_count, self.length = audio.shape
        self.seconds = self.length / SAMPLE_RATE
        self._activities: dict[int | None, _Activity] = {}
        self._detected: dict[int | None, _Speech] = {}
        self._stretches: dict[tuple[int | None, float], list[Span]] = {}

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.audio)

    def channels_differ(self) -> bool:
        """False for one sound in several channels, as in ordinary stereo."""
        return self.channel_count > 1 and self.levels.differ

    def samples(self, channel: int | None, start: int = 0, end: int | None = None) -> Samples:
        """With the other speakers' echo muted."""
        if channel is None:
            return self.audio[:, start:end].mean(axis=0)
        samples = self.audio[channel, start:end]
        if self.channel_count > 1 and (echo := self.echo(channel)):
            return samples * gate(echo, SAMPLE_RATE, start, len(samples))
        return samples

    def track(self, channel: int | None) -> "Track":
        return Track(self, channel)

    def speech(self, channel: int | None, longest_seconds: float = 20) -> list[Span]:
        """The stretches of the channel's own speech, padded, and cut at pauses to this length."""
        if (channel, longest_seconds) not in self._stretches:
            pad, (probabilities, runs) = PAD_MS * SAMPLE_RATE // 1000, self._speech(channel)
            longest = max(2, (longest_seconds * SAMPLE_RATE - 2 * pad) / STEP)
            parts = [(a * STEP, b * STEP) for run in runs for a, b in _cut(run, probabilities, longest)]
            limits = [0, *((end + start) // 2 for (_, end), (start, _) in pairwise(parts)), self.length]
            self._stretches[channel, longest_seconds] = [
                (max(start - pad, limits[n]), min(end + pad, limits[n + 1]))
                for n, (start, end) in enumerate(parts)
            ]
        return self._stretches[channel, longest_seconds]

    def has_speech(self, channel: int | None, start: int, end: int) -> bool:
        runs = self._speech(channel).runs
        return any(
            min(end, last * STEP) - max(start, first * STEP) > _SHORTEST * STEP for first, last in runs
        )

    def spoken(self, channel: int | None) -> list[Seconds]:
        """The channel's own speech, without padding."""
        return self._seconds(self._speech(channel).runs)

    def sounding(self, channel: int | None) -> list[Seconds]:
        """Any sound of the channel's own that stands out from its noise, whether speech or not."""
        sounds = mask_of(self._speech(channel).runs, self.levels.steps) | self._activity(channel).own
        return self._seconds(runs_of(_bridged(sounds, _PAUSE)))

    def own_power(self) -> Samples:
        """(channels, steps): the power of each channel's own sound, as a share of its loudest."""
        # A quiet speaker is raised by this much at most, or a channel of mere noise would be loud too.
        loudest = np.maximum(self.levels.loudest, self.levels.loudest.max() - 15)
        own = [self._activity(channel).own for channel in range(self.channel_count)]
        return np.where(own, 10 ** ((self.levels.total - loudest[:, None]) / 10), 0).astype(np.float32)

    def echo(self, channel: int) -> list[Seconds]:
        """Where the channel holds only another speaker, by echo or crosstalk that is not faint."""
        return self._activity(channel).muted

    def dead(self, channel: int) -> list[Seconds]:
        """Long digital silence, unless that is how this channel always pauses, as behind a noise gate."""
        silent = self.levels.silent[channel]
        runs = [run for run in runs_of(silent) if (run[1] - run[0]) * STEP_SECONDS >= 1]
        listening = ~silent & ~self._activity(channel).own & self._activity(None).own
        if len(runs) > 2 or listening.sum() * STEP_SECONDS < 2:
            # The silence that it ends in must then be far longer than any before.
            usual = max([_LONG_PAUSE, *(end - start for start, end in runs if end < len(silent))])
            stopped = [(start, end) for start, end in runs if end - start > 2 * usual]
            runs = runs_of(mask_of(stopped, len(silent)) | self.levels.silent.all(axis=0))
        return [(start, end) for start, end in self._seconds(runs) if end - start >= _DEAD_SECONDS]

    def _seconds(self, runs: list[Span]) -> list[Seconds]:
        return [(round(a * STEP_SECONDS, 3), min(round(b * STEP_SECONDS, 3), self.seconds)) for a, b in runs]

    def _activity(self, channel: int | None) -> _Activity:
        if channel in self._activities:
            return self._activities[channel]
        if channel is None:
            own = np.any([self.levels.active(each).any(axis=1) for each in range(self.channel_count)], axis=0)
            activity = _Activity(own, np.zeros_like(own), [])
        else:
            own, gain = self.levels.own_and_echo(channel)
            under_echo = np.isfinite(gain)
            # One step's excess over the echo is chance.
            lasting = [(start, end) for start, end in runs_of(own) if end - start >= _SHORTEST]
            own &= ~under_echo | mask_of(lasting, len(own))
            kept = _widened(_bridged(own, _PHRASE_PAUSE), _FADING)
            muted = _bridged(gain > _FAINT_ECHO_DB, _PHRASE_PAUSE) & ~kept
            activity = _Activity(own, under_echo & ~kept, self._seconds(runs_of(muted)))
        self._activities[channel] = activity
        return activity

    def _speech(self, channel: int | None) -> _Speech:
        if channel in self._detected:
            return self._detected[channel]
        activity = self._activity(channel)
        probabilities = _silero(self.track(channel), _widened(activity.own, _PHRASE_PAUSE))
        probabilities[activity.echo] = 0
        for start, end in self._hums(channel, probabilities):
            probabilities[start:end] = _THRESHOLD
        runs = []
        for start, end in runs_of(_bridged(probabilities >= _LOWER_THRESHOLD, _PAUSE)):
            sure = np.flatnonzero(probabilities[start:end] >= _THRESHOLD)
            if sure.size and end - start - sure[0] > _SHORTEST:
                runs.append((start + int(sure[0]), end))
        self._detected[channel] = _Speech(probabilities, runs)
        return self._detected[channel]

    def _hums(self, channel: int | None, probabilities: Samples) -> Iterator[Span]:
        """Short voiced sounds that Silero misses, about as loud as the speech that it finds."""
        level = self.levels.total.max(axis=0) if channel is None else self.levels.total[channel]
        if not (is_speech := probabilities >= _THRESHOLD).any():
            return
        is_loud = self._activity(channel).own & (level > np.percentile(level[is_speech], 90) - _HUM_DB)
        for start, end in runs_of(_bridged(is_loud, _PAUSE)):
            is_missed = end - start in _HUM_STEPS and is_speech[start:end].sum() <= _SHORTEST
            if is_missed and _is_voiced(self.samples(channel, start * STEP, end * STEP)):
                yield start, end


@dataclass(frozen=True)
class Track:
    """One channel's samples, read only as they are sliced."""

    voices: Voices
    channel: int | None

    def __len__(self) -> int:
        return self.voices.length

    def __getitem__(self, span: slice) -> Samples:
        start, end, _ = span.indices(len(self))
        return self.voices.samples(self.channel, start, end)


def gate(muted: Sequence[Seconds], rate: int, start: int, length: int) -> Samples:
    """Gains for `length` samples from `start`: 0 in these ordered stretches, with a fade inside each edge."""
    gains = np.ones(length, np.float32)
    for index in range(bisect(muted, start / rate, key=lambda span: span[1]), len(muted)):
        first, last = (round(time * rate) - start for time in muted[index])
        if first >= length:
            break
        inside = np.arange(max(first, 0), min(last, length))
        gains[inside] = np.maximum(1 - np.minimum(inside - first, last - inside) / (_FADE_SECONDS * rate), 0)
    return gains


@cache
def _silero_session() -> Any:
    """Silero's own loader would import torch, and cannot carry its state from one block to the next."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def _silero(track: Track, wanted: Mask) -> Samples:
    """Each step's probability of speech. Silero hears only the wanted steps, and the others get 0."""
    state = dict.fromkeys("hc", np.zeros((1, 1, 128), np.float32))
    samples, probabilities = np.zeros(_CONTEXT, np.float32), np.zeros(len(wanted), np.float32)
    for first in range(0, len(wanted), BLOCK_STEPS):
        block = track[first * STEP : (first + BLOCK_STEPS) * STEP]
        samples = np.concatenate([samples[-_CONTEXT:], block, np.zeros(-len(block) % STEP)], dtype=np.float32)
        if (steps := np.flatnonzero(wanted[first : first + BLOCK_STEPS])).size:
            windows = sliding_window_view(samples, _CONTEXT + STEP)[steps * STEP]
            outputs = _silero_session().run(["speech_probs", "hn", "cn"], {"input": windows, **state})
            probabilities[first + steps], state = (
                outputs[0].ravel(),
                dict(zip("hc", outputs[1:], strict=True)),
            )
    return probabilities


def _is_voiced(samples: Samples) -> bool:
    """Whether most of a short sound has the pitch of a voice, and is not as steady as a beep."""
    frames = sliding_window_view(samples, 2 * STEP)[::STEP]
    correlations = np.fft.irfft(np.abs(np.fft.rfft(frames, 4 * STEP)) ** 2)
    periods = correlations[:, SAMPLE_RATE // 400 : SAMPLE_RATE // 70].max(axis=1)
    inner = correlations[1:-1, 0]
    return bool((periods > 0.6 * correlations[:, 0]).mean() > 0.5 and inner.max() > 1.2 * inner.min())


def _cut(run: Span, probabilities: Samples, longest: float) -> Iterator[Span]:
    """Parts of at most `longest` steps, each ending where speech is least likely in its second half."""
    start, end = run
    while end - start > longest:
        earliest = start + int(longest) // 2
        cut = earliest + int(probabilities[earliest : start + int(longest)].argmin())
        yield start, cut
        start = cut
    yield start, end


def runs_of(mask: Mask) -> list[Span]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def mask_of(runs: Sequence[Span], length: int) -> Mask:
    mask = np.zeros(length, bool)
    for start, end in runs:
        mask[max(0, start) : end] = True
    return mask


def _widened(mask: Mask, steps: int) -> Mask:
    return mask_of([(start - steps, end + steps) for start, end in runs_of(mask)], len(mask))


def _bridged(mask: Mask, longest_gap: int) -> Mask:
    gaps = [(start, end) for start, end in runs_of(~mask) if end - start <= longest_gap]
    return mask | mask_of([gap for gap in gaps if gap[0] > 0 and gap[1] < len(mask)], len(mask))
