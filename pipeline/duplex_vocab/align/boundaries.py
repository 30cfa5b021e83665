"""Where each word begins and ends, near a rough path.

The position that predicts a character attends to the boundary before that character, not to the character. A
path that centres each character on its own attention is therefore early by half a character: 100 ms in Han,
where one is a syllable. So here attention is evidence for entering a character, however long that then lasts.

The weights maximize the likelihood of known boundaries, for tiny, base and small together and for every
script alike: see docs/alignment-benchmarks.md.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from numba import njit

from duplex_vocab.align.transcript import Indices, Letters
from duplex_vocab.align.trellis import FLOOR, STEP_SECONDS, Floats, Sound, Trellis

Weights = npt.NDArray[np.float64]

# A boundary may move to the rough start of a row this far back or ahead, and by some steps more.
_ROWS_BACK, _ROWS_AHEAD, _MORE_STEPS = 2, 3, 8
# Attention peaks this many steps before the boundary.
_LEAD = 3
# A step belongs to a letter while the attention on the boundary after it is still rising.
_NEXT_NOW, _NEXT_EARLIER = 0.44, -0.29
_QUIET_IN_LETTER = 0.11
# The rough trellis's score for a pause knows music and other speech, which are not quiet.
_IN_PAUSE, _QUIET_IN_PAUSE, _ROUGH_PAUSE, _PAUSE_COST = 0.12, 0.13, 0.1, 2.48
_WITHIN_WORD = 2.27
# From word to word: the attention on the boundary, and on the first letter, which peaks later after a space.
_BOUNDARY, _FIRST_LETTER, _CHANGE = 1.03, -0.5, 2.76
# For each decibel that the level falls: it does from a vowel to a consonant, and rises the other way.
_FALL_TO_WORD, _FALL_WITH_SONORITY, _FALL_TO_PAUSE, _FALL_FROM_PAUSE = 0.051, 0.197, 0.133, -0.142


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
    return STEP_SECONDS * np.c_[placed[words[:, 0] - first], placed[words[:, 1] + 1 - first]]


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
                enter[cell] = _FALL_TO_PAUSE * fall - _PAUSE_COST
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
