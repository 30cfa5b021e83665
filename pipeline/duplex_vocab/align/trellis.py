"""From the attention of a transcript forced letter by letter to the trellis that roughly places the letters.

The constants were fitted once, on tiny, base and small together: see docs/alignment-benchmarks.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from numba import njit
from torch import Tensor

from duplex_vocab.align.transcript import Letters

Floats = npt.NDArray[np.float32]
_NEVER = -1e30
# Whisper scales its logarithms so that 1 is 40 dB.
_DECIBELS = 40
_BANDS = 16
STEP_SECONDS = 0.01
# Less attention than this on a frame says nothing, so one head cannot veto the others.
FLOOR = -5.0
_PAUSE_BONUS = 0.6
_PAUSE_COST = 5.0
# Music or untranscribed speech must go to a pause, and not to the nearest letter.
_LOUD_PAUSE = FLOOR + 0.4
# Before a word, its first letter's attention may spread thinly over the pause, which is no sign of speech.
_THIN, _THIN_BONUS = -3.8, 0.1
_WORD_PULL, _LETTER_PULL = 2.0, 0.5
# A letter's cost for each step outside its cue rises to 1 at the margin, and is forbidding beyond it.
CUE_MARGIN_SECONDS, _BEYOND_THE_MARGIN = 0.25, 20.0


class Trellis(NamedTuple):
    # (steps, rows): the gain for spending a step in a row.
    scores: Floats
    # For each row: whether it may be skipped (never two in a row), and what entering it costs.
    optional: npt.NDArray[np.bool_]
    cost: Floats
    # Entering row r at step t also gains change[t] * pull[r].
    change: Floats
    pull: Floats


@njit(cache=True, nogil=True)
def best_path(trellis: Trellis, open_ends: bool = False) -> npt.NDArray[np.int64]:
    """Each row's first step, then the number of steps. With open ends, the path may use any run of rows.

    This is DTW in which every row takes at least one step, except that a row for a pause may be skipped.
    """
    scores, optional, cost, change, pull = trellis
    steps, rows = scores.shape
    # Two rows of padding in front spare the inner loop its tests.
    before = np.full(rows + 2, _NEVER, dtype=np.float32)
    after = before.copy()
    skip = np.full(rows, _NEVER, dtype=np.float32)
    skip[1:][optional[:-1]] = 0
    first = rows if open_ends else min(rows, 1 + optional[0])
    before[2 : 2 + first] = scores[0, :first]
    moves = np.zeros((steps, rows), dtype=np.int8)
    for step in range(1, steps):
        for row in range(rows):
            gain = change[step] * pull[row] - cost[row]
            stay, enter, jump = before[row + 2], before[row + 1] + gain, before[row] + gain + skip[row]
            best = max(stay, enter)
            moves[step, row] = 2 if jump > best else 1 if enter > stay else 0
            after[row + 2] = max(best, jump) + scores[step, row]
        before, after = after, before
    last = 0 if open_ends else max(0, rows - 1 - optional[-1])
    row = last + int(np.argmax(before[2 + last :]))
    visited = np.empty(steps, dtype=np.int64)
    for step in range(steps - 1, -1, -1):
        visited[step] = row
        row -= moves[step, row]
    return np.searchsorted(visited, np.arange(rows + 1))


class Sound(NamedTuple):
    """One value a step."""

    # From -1 in speech to 1 at the level of the piece's background. Near -1 throughout if that is loud.
    quietness: Floats
    # How much the 20 ms from the step on differ from the 20 ms before it, with a mean of 1.
    change: Floats
    # By how many decibels the level falls from the step before to the step after.
    fall: Floats


def describe_sound(mel: Floats) -> Sound:
    """From Whisper's spectrogram: (mel bins, 10 ms steps)."""
    # The lowest bins hold hum and rumble.
    level = 10 * np.log10(np.exp(mel[len(mel) // 40 :] * np.float32(_DECIBELS / 10 * np.log(10))).sum(axis=0))
    background, speech = np.percentile(level, [5, 90])
    background = max(background, speech - 50)  # digital silence says nothing of the room
    threshold = min(background + 0.2 * (speech - background), speech - 10)
    audible = np.maximum(np.r_[level[0], level, level[-1]], speech - 45).astype(np.float32)
    return Sound(
        np.tanh((threshold - level) / 5).astype(np.float32), _change(mel), audible[:-2] - audible[2:]
    )


def _change(mel: Floats) -> Floats:
    audible = np.maximum(mel, mel.max() - 60 / _DECIBELS)
    bands = np.stack([band.mean(axis=0) for band in np.array_split(audible, _BANDS)])
    padded = np.pad(bands, ((0, 0), (2, 1)), mode="edge")
    pairs = padded[:, 1:] + padded[:, :-1]
    change = np.sqrt(np.square(pairs[:, 2:] - pairs[:, :-2]).mean(axis=0))
    return (change / max(change.mean(), 1e-3)).astype(np.float32)


def log_attention(scores: Tensor, letters: Letters, frames: int) -> Floats:
    """(heads, frames, rows), from the heads' scores at each decoder position."""
    rows = torch.from_numpy(letters.positions).to(scores.device)
    attention = scores[..., :frames].index_select(1, rows).softmax(dim=-1)
    attention[:, torch.from_numpy(letters.unattended)] = 0
    return attention.add_(np.exp(FLOOR)).log_().transpose(1, 2).contiguous().cpu().numpy()


def pool(attention: Floats, lags_ms: Sequence[float], weights: Sequence[float]) -> Floats:
    """The heads' weighted mean at 10 ms steps, each moved earlier by its lag: (steps, rows)."""
    shares = np.array(weights, dtype=np.float32)
    return _pool(attention, (np.array(lags_ms) / 10).astype(np.float32), shares / shares.sum())


@njit(cache=True, nogil=True)
def _pool(attention: Floats, lags: Floats, shares: Floats) -> Floats:
    heads, frames, rows = attention.shape
    pooled = np.zeros((2 * frames, rows), dtype=np.float32)
    for step in range(2 * frames):
        for head in range(heads):
            place = min(max((step + lags[head] - 0.5) / 2, 0), frames - 1)
            early, late = attention[head, int(place)], attention[head, min(int(place) + 1, frames - 1)]
            of_late = np.float32(shares[head] * (place - int(place)))
            of_early = shares[head] - of_late
            for row in range(rows):
                pooled[step, row] += of_early * early[row] + of_late * late[row]
    return pooled


def letter_trellis(pooled: Floats, letters: Letters, sound: Sound) -> Trellis:
    """Pauses are drawn to quiet, and boundaries to changes of sound."""
    pauses = letters.is_pause
    pause_scores = pooled[:, pauses] + (_PAUSE_BONUS + sound.quietness)[:, None]
    next_letters = np.minimum(np.flatnonzero(pauses) + 1, len(pauses) - 1)
    thin = np.minimum(pooled[:, next_letters], _THIN) + _THIN_BONUS
    scores = pooled.copy()
    scores[:, pauses] = np.maximum(np.maximum(pause_scores, _LOUD_PAUSE), thin)
    pull = np.where(pauses | np.roll(pauses, 1), _WORD_PULL, _LETTER_PULL).astype(np.float32)
    return Trellis(scores, pauses, (pauses * _PAUSE_COST).astype(np.float32), sound.change, pull)


def cue_costs(cues: npt.NDArray[np.float64], letters: Letters, steps: int) -> Floats:
    """(steps, rows), from each entry's cue in seconds. A pause may lie anywhere."""
    costs, times = np.zeros((steps, len(letters.is_pause)), np.float32), np.arange(steps) * STEP_SECONDS
    for (start, end), (first, last) in zip(cues, letters.spans, strict=False):
        if last:
            outside = np.maximum(0, np.maximum(start - times, times - end)) / CUE_MARGIN_SECONDS
            costs[:, first : last + 1] = np.where(outside > 1, _BEYOND_THE_MARGIN, outside)[:, None]
    return costs


@njit(cache=True, nogil=True)
def path_surprise(scores: Floats, starts: npt.NDArray[np.int64]) -> npt.NDArray[np.float64]:
    """For each letter's row, the negative logarithm of the attention within 20 ms of its span."""
    steps, rows = scores.shape
    surprise = np.zeros(rows)
    for row in range(rows):
        share = 0.0
        for step in range(max(0, starts[row] - 2), min(steps, starts[row + 1] + 2)):
            share += max(0.0, np.exp(scores[step, row]) - np.exp(FLOOR)) / 2
        surprise[row] = -np.log(min(1.0, share + 0.01))
    return surprise
