"""Each channel's level in frequency bands, and how much of it is only another channel's echo.

Crosstalk counts as an echo without delay. benchmarks/sound.py measures the thresholds here, all in decibels.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

from duplex_vocab.core.records import Waveform

SAMPLE_RATE = 16_000
# Levels, like Silero's probabilities, come once in this many samples.
STEP = 512
STEP_SECONDS = STEP / SAMPLE_RATE
# 16 seconds. An echo's delay and level change during a call, so each block has its own.
BLOCK_STEPS = 512
# In hertz: from the pitch of a hum to the top of a telephone line.
BAND_EDGES = np.r_[80, 190, np.geomspace(300, 3600, 19)]
# The dither of 16-bit audio lies above this.
_SILENT_DB = -105
# A band is active this far above its noise, which is taken to lie no deeper under the channel's loudest.
_ACTIVE_DB, _RANGE_DB = 12, 70
# One sound in stereo keeps its balance. With a microphone each, it swings when the turn passes.
_SWING_DB, _ONE_SIDED_DB, _BALANCE_STEPS = 8, 20, 8
# Gains that differ can make a voice this much louder in the other's channel than in its own.
_LOUDER_LEAK_DB = 9
_DELAYS = range(-1, 64)
# An echo rises and falls with its source: the least correlation, and the least in standard errors.
_CORRELATION, _STANDARD_ERRORS = 0.3, 8
# It is there, to within this much, in this share of the source's speech, which takes seconds to judge.
_MISSING_DB, _HEARD_SHARE, _JUDGED_SECONDS = 12, 0.6, 3
# A beep's level changes by less than this from step to step.
_STEADY_DB = 0.02
# A channel's own sound exceeds the echo by the margin, in this many bands.
_ECHO_MARGIN_DB, _OWN_BANDS = 7, 2
_DECAY_DB, _DECAY_STEPS, _DISTORTION_DB = 2.5, 10, -28

Decibels = npt.NDArray[np.float32]
Mask = npt.NDArray[np.bool_]


class _EchoPath(NamedTuple):
    delay: int
    # For each band.
    gains: Decibels


class Levels:
    def __init__(self, audio: Waveform) -> None:
        from scipy.fft import rfft

        channels, length = audio.shape
        self.steps = -(-length // STEP)
        # (channels, steps, bands)
        self.bands = np.zeros((channels, self.steps, len(BAND_EDGES) - 1), np.float32)
        window = (np.hanning(2 * STEP) / STEP).astype(np.float32)
        edges = np.round(BAND_EDGES * 2 * STEP / SAMPLE_RATE).astype(int)
        for block in self._blocks():
            start, end = block.start * STEP - STEP // 2, block.stop * STEP + STEP // 2
            samples = np.pad(audio[:, max(0, start) : end], ((0, 0), (max(0, -start), max(0, end - length))))
            spectra = rfft(sliding_window_view(samples, 2 * STEP, axis=1)[:, ::STEP] * window)
            power = np.add.reduceat(np.abs(spectra[..., : edges[-1]]) ** 2, edges[:-1], axis=2)
            self.bands[:, block] = 10 * np.log10(power + 1e-14)
        self.total = np.array([total(bands) for bands in self.bands])
        self.silent = self.total < _SILENT_DB
        self.loudest = np.percentile(self.total, 99, axis=1)
        # A steady hum is part of the noise, since each band has its own.
        noise = [np.percentile(bands, 15, axis=0) for bands in self.bands]
        self._thresholds = np.maximum(noise, self.loudest[:, None] - _RANGE_DB) + _ACTIVE_DB
        self._thresholds = np.maximum(self._thresholds, _SILENT_DB + _ACTIVE_DB).astype(np.float32)

    def active(self, channel: int) -> Mask:
        """(steps, bands): where the channel stands out from its noise."""
        return self.bands[channel] > self._thresholds[channel]

    @cached_property
    def differ(self) -> bool:
        """Whether channels carry different voices. Each band has one vote, so a loud beep has few."""
        balances = (self._balance(0, channel) for channel in range(1, len(self.bands)))
        return any(high - low > _SWING_DB or max(-low, high) > _ONE_SIDED_DB for low, high in balances)

    def own_and_echo(self, channel: int) -> tuple[Mask, Decibels]:
        """The steps that hold a sound of the channel's own; and the echo's gain, where one can be heard."""
        own, gain = self.active(channel), np.full(self.steps, -np.inf, np.float32)
        for source in range(len(self.bands)):
            if source == channel or not self.differ:
                continue
            for block, path in self._echo_paths(channel, source):
                delayed = self._lingering(source, block, path.delay)
                echo = delayed + path.gains
                # Codecs and loudspeakers spread some of a sound into its quiet bands.
                echo = np.maximum(echo, echo.max(axis=1, keepdims=True) + _DISTORTION_DB)
                own[block] &= self.bands[channel, block] > echo + _ECHO_MARGIN_DB
                is_heard = (echo + _ECHO_MARGIN_DB > self._thresholds[channel]).any(axis=1)
                gain[block][is_heard] = np.maximum(gain[block][is_heard], np.median(path.gains))
        return own.sum(axis=1) >= np.where(np.isfinite(gain), _OWN_BANDS, 1), gain

    def _blocks(self) -> list[slice]:
        count = max(1, round(self.steps / BLOCK_STEPS))
        edges = np.linspace(0, self.steps, count + 1).astype(int).tolist()
        return list(map(slice, edges[:-1], edges[1:]))

    def _balance(self, channel: int, other: int) -> tuple[float, float]:
        """The least and the most by which a channel is louder than another, over a syllable or so."""
        active = self.active(channel) | self.active(other)
        window = np.ones(_BALANCE_STEPS)
        votes = np.convolve(active.sum(axis=1), window)
        sums = np.convolve((self.bands[channel] - self.bands[other]).sum(axis=1, where=active), window)
        counted = votes >= 4 * _BALANCE_STEPS
        if not counted.any():
            return (self.loudest[channel] - self.loudest[other],) * 2
        return tuple(np.percentile(sums[counted] / votes[counted], [3, 97]))

    def _dividing_balance(self, channel: int, source: int) -> float:
        """A balance between the two voices': what the channel has louder than this is its own."""
        low, high = self._balance(channel, source)
        divide = np.median([0, low + _SWING_DB / 2, high - _SWING_DB / 2])
        return divide if high - low > _SWING_DB and max(low, -high) < _LOUDER_LEAK_DB else 0

    def _delayed(self, source: int, block: slice, delay: int) -> Decibels:
        return self.bands[source].take(np.arange(block.start, block.stop) - delay, axis=0, mode="clip")

    def _lingering(self, source: int, block: slice, delay: int) -> Decibels:
        """The source as a room would prolong it. The true delay may lie between two steps."""
        lingering = self._delayed(source, block, delay - 1) - _DECAY_DB
        for later in range(_DECAY_STEPS):
            lingering = np.maximum(lingering, self._delayed(source, block, delay + later) - _DECAY_DB * later)
        return lingering

    def _echo_paths(self, channel: int, source: int) -> Iterator[tuple[slice, _EchoPath]]:
        """A path holds for the blocks beside its own, and for those that have too little to judge by."""
        blocks, divide = self._blocks(), self._dividing_balance(channel, source)
        is_active = self.active(source).any(axis=1) & (np.abs(_changes(self.total[source])) > _STEADY_DB)
        if not is_active.any():
            return
        # By the median too, or a loud beep would make all speech seem faint.
        floor = min(self.loudest[source] - 25, np.median(self.total[source, is_active]))
        loud = np.where(is_active & (self.total[source] >= floor), self.total[source] + divide, -np.inf)
        leads = is_active & (self.total[source] + divide > self.total[channel])
        paths = [self._echo_path(channel, source, block, loud) for block in blocks]
        found = {number: path for number, path in enumerate(paths) if path}
        for number, block in enumerate(blocks if found else []):
            nearest = min(found, key=lambda other: abs(other - number))
            if abs(nearest - number) <= 1 or leads[block].sum() * STEP_SECONDS < _JUDGED_SECONDS:
                yield block, found[nearest]

    def _echo_path(self, channel: int, source: int, block: slice, loud: Decibels) -> _EchoPath | None:
        """`loud` is the level under which the channel may hold only the source's echo."""
        own, reach = self.bands[channel, block], slice(block.start - _DELAYS[-1], block.stop - _DELAYS[0])
        other, loud = self._delayed(source, reach, 0), loud.take(range(reach.start, reach.stop), mode="clip")
        own_changes = _changes(np.maximum(own, self._thresholds[channel] - _ACTIVE_DB / 2))
        other_changes = _changes(np.maximum(other, self._thresholds[source] - _ACTIVE_DB / 2))
        best, chosen = _CORRELATION, None
        for delay in _DELAYS:
            steps = slice(_DELAYS[-1] - delay, _DELAYS[-1] - delay + len(own))
            # Of two sounds at once the fainter is the echo. One that comes later may be a little louder.
            leads = loud[steps] + (6 if delay > 1 else 0) > self.total[channel, block]
            ours, theirs = own_changes[leads].ravel(), other_changes[steps][leads].ravel()
            correlation = ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-9)
            # Neighbouring bands and steps move together, so a step is worth some four measurements.
            if correlation > best and correlation * np.sqrt(4 * leads.sum()) > _STANDARD_ERRORS:
                best, chosen = correlation, (delay, steps, leads)
        if chosen is None:
            return None
        delay, steps, leads = chosen
        heard, sent = own[leads], other[steps][leads]
        strongest = sent >= np.percentile(sent, 70, axis=0)
        gains = np.ma.median(np.ma.array(heard - sent, mask=~strongest), axis=0).data
        # A beep on both channels is no echo of the speech between its times.
        is_heard = total(heard) > total(sent + gains) - _MISSING_DB
        return _EchoPath(delay, gains) if is_heard.mean() > _HEARD_SHARE else None


def total(bands: Decibels) -> Decibels:
    """The level of all bands together."""
    return 10 * np.log10((10 ** (bands / 10)).sum(axis=-1))


def _changes(bands: Decibels) -> Decibels:
    return np.gradient(bands, axis=0) if len(bands) > 1 else np.zeros_like(bands)
