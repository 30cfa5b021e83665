"""From the attention of a transcript forced letter by letter to the times of its words.

A rough path through a trellis places the letters. But the position that predicts a character attends to the
boundary before it, so that path is early by half a character: 100 ms in Han, where one is a syllable. So
words are placed by weighing every path near it, with attention as evidence for entering a character.

The constants were fitted for tiny, base and small together, and for every script alike: see
docs/alignment-benchmarks.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from numba import njit
from torch import Tensor

from duplex_vocab.align.transcript import Indices, Letters

Floats = npt.NDArray[np.float32]
_NEVER = -1e30
# Whisper scales its logarithms so that 1 is 40 dB.
_DECIBELS = 40
_BANDS = 16
HOP_SECONDS = 0.01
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


Weights = npt.NDArray[np.float64]

# A boundary may move to the rough start of a row this far back or ahead, and by some steps more.
_ROWS_BACK, _ROWS_AHEAD, _MORE_STEPS = 2, 3, 8
# Attention peaks this many steps before the boundary.
_LEAD = 3
# A step belongs to a letter while the attention on the boundary after it is still rising.
_NEXT_NOW, _NEXT_EARLIER = 0.44, -0.29
_QUIET_IN_LETTER = 0.11
# The rough trellis's score for a pause knows music and other speech, which are not quiet.
_IN_PAUSE, _QUIET_IN_PAUSE, _ROUGH_PAUSE, _TO_PAUSE = 0.12, 0.13, 0.1, 2.48
_WITHIN_WORD = 2.27
# From word to word: the attention on the boundary, and on the first letter, which peaks later after a space.
_BOUNDARY, _FIRST_LETTER, _CHANGE = 1.03, -0.5, 2.76
# For each decibel that the level falls: it does from a vowel to a consonant, and rises the other way.
_FALL_TO_WORD, _FALL_WITH_SONORITY, _FALL_TO_PAUSE, _FALL_FROM_PAUSE = 0.051, 0.197, 0.133, -0.142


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
    """(steps, rows), from the entries' cues in seconds, if there are any. A pause may lie anywhere."""
    costs, times = np.zeros((steps, len(letters.is_pause)), np.float32), np.arange(steps) * HOP_SECONDS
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


class Band(NamedTuple):
    """At each step, the rows from `low` up to `high`. Their cells are numbered `offset[step] + row`."""

    low: Indices
    high: Indices
    offset: Indices


def band_around(starts: Indices) -> Band:
    """`starts` is as `best_path` gives it."""
    rows, steps = np.arange(len(starts) - 1), np.arange(starts[-1])
    opens = starts[np.maximum(0, rows - _ROWS_BACK)] - _MORE_STEPS
    closes = starts[np.minimum(len(rows), rows + 1 + _ROWS_AHEAD)] + _MORE_STEPS
    low, high = np.searchsorted(closes, steps, "right"), np.searchsorted(opens, steps, "right")
    return Band(low, high, np.cumsum(high - low) - high)


@njit(cache=True, nogil=True, error_model="numpy")
def median_starts(band: Band, stay: Weights, enter: Weights, jump: Weights) -> Weights:
    """The step, with its fraction, by which paths of half the weight have reached each row; then the end.

    This is the forward-backward algorithm on a band of a trellis.
    A path weighs the product of `stay` over its cells, of `enter` where it comes from the row before, and of
    `jump` where it skips that row. It may skip the first and last rows. NaN if no path has any weight.
    """
    low, high, offset = band
    steps, rows = len(low), high[-1]
    forward, backward, scales = np.zeros(len(stay)), np.zeros(len(stay)), np.zeros(steps)
    for step in range(steps):
        here, before = offset[step], offset[step - 1]
        for row in range(low[step], high[step]):
            weight = 1.0 if step == 0 and row < 2 else 0.0
            for source in range(max(row - 2, low[step - 1]), min(row + 1, high[step - 1]) if step else 0):
                move = 1.0 if source == row else enter[here + row] if source == row - 1 else jump[here + row]
                weight += forward[before + source] * move
            forward[here + row] = weight * stay[here + row]
            scales[step] += forward[here + row]
        for row in range(low[step], high[step]):
            forward[here + row] /= scales[step]
    total = forward[-min(2, rows - low[-1]) :].sum()
    starts = np.full(rows + 1, float(steps) if total > 0 else np.nan)
    # Going back in time: for each row, the share of paths that are in it or beyond at the step after.
    reached = np.ones(rows)
    for step in range(steps - 1, -1, -1):
        here, share = offset[step], 0.0
        for row in range(high[min(step + 1, steps - 1)] - 1, low[step] - 1, -1):
            if row < high[step]:
                weight = 1 / total if step == steps - 1 and row >= rows - 2 else 0.0
                if step < steps - 1:
                    for target in range(max(row, low[step + 1]), min(row + 3, high[step + 1])):
                        cell = offset[step + 1] + target
                        move = 1.0 if target == row else enter[cell] if target == row + 1 else jump[cell]
                        weight += backward[cell] * move
                share += forward[here + row] * weight
                backward[here + row] = weight * stay[here + row] / scales[step]
            if share < 0.5 <= reached[row]:
                starts[row] = min(steps, step + 0.5 + (0.5 - share) / (reached[row] - share))
            elif step == 0 and share >= 0.5:
                starts[row] = 0
            reached[row] = share
    return starts


class BoundaryEvidence(NamedTuple):
    letters: Letters
    # (steps, rows): the logarithm of the heads' attention.
    pooled: Floats
    sound: Sound
    rough: Trellis
    # (steps, rows): for lying outside the cue.
    costs: Floats


def place_words(evidence: BoundaryEvidence, starts: Indices, words: Indices) -> Weights:
    """The start and end in seconds of consecutive words, each given as its first and last row."""
    letters, pooled, sound, rough, costs = evidence
    # From the pause before the first word to the pause after the last.
    first, stop = words[0, 0] - 1, words[-1, 1] + 2
    steps = slice(starts[first], starts[stop])
    band = band_around(starts[first : stop + 1] - steps.start)
    # Without a space, the first letter's position is the one that attends to the boundary.
    columns = np.arange(len(letters.is_pause))
    columns[letters.unattended] += 1
    log_weights = _log_weights(
        Band(band.low + first, band.high + first, band.offset - first),
        pooled[steps],
        columns,
        letters.sonority,
        Sound(*(values[steps] for values in sound)),
        rough._replace(scores=rough.scores[steps]),
        costs[steps],
    )
    placed = steps.start + median_starts(band, *np.exp(log_weights).astype(np.float64))
    return HOP_SECONDS * np.c_[placed[words[:, 0] - first], placed[words[:, 1] + 1 - first]]


@njit(cache=True, nogil=True)
def _log_weights(
    band: Band,
    pooled: Floats,
    columns: Indices,
    sonority: Floats,
    sound: Sound,
    rough: Trellis,
    costs: Floats,
) -> Floats:
    """For each cell: of being there, of coming from the row before, and of skipping a pause to get there."""
    low, high, offset = band
    weights = np.full((3, offset[-1] + high[-1]), -np.inf, dtype=np.float32)
    stay, enter, jump = weights[0], weights[1], weights[2]
    for step in range(len(low)):
        earlier, later = max(0, step - _LEAD), min(step + 1, len(low) - 1)
        quiet, fall, change = sound.quietness[step], sound.fall[step], np.sqrt(sound.change[step])
        for row in range(low[step], high[step]):
            cell = offset[step] + row
            if rough.optional[row]:
                stay[cell] = _IN_PAUSE + _QUIET_IN_PAUSE * quiet
                stay[cell] += _ROUGH_PAUSE * (rough.scores[step, row] - FLOOR)
                enter[cell] = _FALL_TO_PAUSE * fall - _TO_PAUSE
                continue
            now, before = pooled[step, columns[row + 1]] - FLOOR, pooled[earlier, columns[row + 1]] - FLOOR
            stay[cell] = _NEXT_NOW * now + _NEXT_EARLIER * before - costs[step, row]
            stay[cell] += _QUIET_IN_LETTER * quiet * (sonority[row, 0] + sonority[row, 1]) / 2
            if not rough.optional[row - 1]:
                enter[cell] = _WITHIN_WORD * (pooled[later, row] - FLOOR)
                continue
            enter[cell] = _FALL_FROM_PAUSE * fall
            if row > 1:
                boundary, first = pooled[earlier, columns[row - 1]] - FLOOR, pooled[earlier, row] - FLOOR
                drop = sonority[row - 2, 1] - sonority[row, 0]
                jump[cell] = _BOUNDARY * boundary + _FIRST_LETTER * first + _CHANGE * change
                jump[cell] += (_FALL_TO_WORD + _FALL_WITH_SONORITY * drop) * fall
    return weights
