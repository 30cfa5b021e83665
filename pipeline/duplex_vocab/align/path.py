"""The best path through rows of scores, one row a step, and how sure its boundaries are.

This is DTW in which every row takes at least one step, except that a row for a pause may be skipped.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from numba import njit

Floats = npt.NDArray[np.float32]
_NEVER = -1e30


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
    """Each row's first step, then the number of steps. With open ends, the path may use any run of rows."""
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


@njit(cache=True, nogil=True)
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low < high - 20 else high + np.log1p(np.exp(low - high))


@njit(cache=True, nogil=True)
def expected_spans(
    trellis: Trellis, starts: npt.NDArray[np.int64], reach: int, sharpness: float
) -> npt.NDArray[np.float64]:
    """Each row's mean first step and end, over all paths within `reach` steps of the best one.

    A path weighs exp(sharpness * its score). An optional row's span is that of the paths which visit it.
    """
    scores, optional, cost, change, pull = trellis
    steps, rows = scores.shape
    # Each row keeps only its band of steps, so the work grows with steps + rows and not their product.
    low, high = np.maximum(0, starts[:-1] - reach), np.minimum(steps, starts[1:] + reach)
    at = np.cumsum(high - low) - high
    entered, forward, backward = np.full((3, np.sum(high - low)), _NEVER)
    for row in range(rows):
        total = _NEVER
        for step in range(low[row], high[row]):
            entry = 0.0 if step == 0 and row <= optional[0] else _NEVER
            for source in range(row - 1, max(-1, row - 2 - optional[row - 1]), -1):
                if low[source] < step <= high[source]:
                    gain = sharpness * (change[step] * pull[row] - cost[row])
                    entry = _log_add(entry, forward[at[source] + step - 1] + gain)
            total = _log_add(total, entry) + sharpness * scores[step, row]
            entered[at[row] + step], forward[at[row] + step] = entry, total
    spans = np.zeros((rows, 2))
    for row in range(rows - 1, -1, -1):
        band = slice(at[row] + low[row], at[row] + high[row])
        left = np.full(high[row] - low[row], _NEVER)
        total = _NEVER
        for step in range(high[row] - 1, low[row] - 1, -1):
            leave = 0.0 if step == steps - 1 and row >= rows - 1 - optional[-1] else _NEVER
            for target in range(row + 1, min(rows, row + 2 + optional[min(row + 1, rows - 1)])):
                if low[target] <= step + 1 < high[target]:
                    gain = sharpness * (change[step + 1] * pull[target] - cost[target])
                    leave = _log_add(leave, backward[at[target] + step + 1] + gain)
            total = _log_add(total, leave) + sharpness * scores[step, row]
            left[step - low[row]], backward[at[row] + step] = leave, total
        spans[row, 0] = low[row] + _mean_place(entered[band] + backward[band])
        spans[row, 1] = low[row] + _mean_place(forward[band] + left) + 1
    return spans


@njit(cache=True, nogil=True)
def _mean_place(log_weights: npt.NDArray[np.float64]) -> float:
    if not len(log_weights):
        return 0.0
    top = log_weights.max()
    total = moment = 0.0
    for place in range(len(log_weights)):
        weight = np.exp(log_weights[place] - top)
        total += weight
        moment += weight * place
    return moment / total
