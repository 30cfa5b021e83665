from itertools import combinations_with_replacement

import dtw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duplex_vocab.align.longform import best_run
from duplex_vocab.align.trellis import Band, Trellis, band_around, best_path, median_starts, pool


@st.composite
def trellises(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    words = draw(st.lists(st.integers(1, 2), min_size=1, max_size=2))
    optional = np.array([flag for letters in words for flag in [True] + [False] * letters] + [True])
    steps, rows = sum(words) + draw(st.integers(0, 4)), len(optional)
    scores, cost, change, pull = (
        random.normal(size=shape).astype(np.float32) for shape in ((steps, rows), rows, steps, rows)
    )
    return Trellis(scores, optional, cost, change, pull)


def every_path(trellis):
    """The plain version: each allowed path's row boundaries, with its score."""
    steps, rows = trellis.scores.shape
    for inner in combinations_with_replacement(range(steps + 1), rows - 1):
        starts, score = np.array([0, *inner, steps]), 0.0
        if (np.diff(starts)[~trellis.optional] > 0).all():
            for row in np.flatnonzero(np.diff(starts)):
                score += trellis.scores[starts[row] : starts[row + 1], row].sum()
                if starts[row]:
                    score += trellis.change[starts[row]] * trellis.pull[row] - trellis.cost[row]
            yield starts, score


@settings(max_examples=40)
@given(trellises())
def test_the_compiled_loop_equals_a_search_of_every_path(trellis):
    paths, scores = map(np.array, zip(*every_path(trellis), strict=True))
    assert best_path(trellis).tolist() == paths[scores.argmax()].tolist()


def cells_of(band):
    return [(step, row) for step in range(len(band.low)) for row in range(band.low[step], band.high[step])]


@settings(max_examples=60)
@given(trellises(), st.integers(1, 6), st.integers(0, 10**6))
def test_median_starts_are_those_of_every_path_in_the_band(trellis, width, seed):
    steps, rows = trellis.scores.shape
    best = np.searchsorted(best_path(trellis), np.arange(steps), "right") - 1
    low, high = np.maximum(0, best - width), np.minimum(rows, best + width + 1)
    band = Band(low, high, np.cumsum(high - low) - high)
    cells = cells_of(band)
    stay, enter, jump = np.random.default_rng(seed).lognormal(size=(3, len(cells)))
    jump *= [row > 0 and trellis.optional[row - 1] for _, row in cells]
    entries = np.zeros((rows, steps + 1))
    for starts, _ in every_path(trellis):
        path = (np.searchsorted(starts, np.arange(steps), "right") - 1).tolist()
        if all(cell in cells for cell in enumerate(path)):
            at, moves = [cells.index(cell) for cell in enumerate(path)], np.diff(path, prepend=path[0])
            weight = stay[at].prod() * enter[at][moves == 1].prod() * jump[at][moves == 2].prod()
            entries[np.arange(rows), starts[:-1]] += weight
    reached = entries.cumsum(axis=1) / entries[0].sum()
    expected = []
    for shares in reached:
        step = int(np.argmax(shares >= 0.5))
        within = np.interp(0.5, shares[step - 1 : step + 1], [-0.5, 0.5]) if step else 0
        expected.append(min(steps, step + within))
    assert median_starts(band, stay, enter, jump) == pytest.approx([*expected, steps])


def test_a_band_holds_its_path_and_numbers_its_cells_in_order():
    starts = np.array([0, 0, 30, 31, 31, 90, 200, 230, 260, 300])
    band = band_around(starts)
    cells = cells_of(band)
    assert {(step, row) for row in range(9) for step in range(starts[row], starts[row + 1])} <= set(cells)
    assert [band.offset[step] + row for step, row in cells] == list(range(len(cells)))
    assert len(cells) < 300 * 9


def test_weights_that_overflowed_give_no_times():
    band = band_around(np.array([0, 2, 4, 6]))
    assert np.isnan(median_starts(band, *np.full((3, len(cells_of(band))), np.nan))).all()


def plain(scores):
    steps, rows = scores.shape
    nothing = np.zeros(rows, np.float32)
    return Trellis(scores, np.zeros(rows, bool), nothing, np.zeros(steps, np.float32), nothing)


@settings(max_examples=40)
@given(st.integers(2, 30), st.integers(0, 60), st.integers(0, 10**6))
def test_without_pauses_the_path_is_dtw_pythons(rows, spare, seed):
    scores = np.random.default_rng(seed).normal(size=(rows + spare, rows)).astype(np.float32)
    stay_or_advance = dtw.StepPattern(
        np.array([[1, 1, 0, -1], [1, 0, 0, 1], [2, 1, 1, -1], [2, 0, 0, 1]], dtype=float), "N"
    )
    theirs = dtw.dtw(-scores.astype(float), step_pattern=stay_or_advance)
    assert best_path(plain(scores)).tolist() == np.searchsorted(theirs.index2, np.arange(rows + 1)).tolist()


def test_an_open_path_uses_only_the_rows_that_match():
    scores = np.zeros((6, 7), np.float32)
    scores[np.arange(6), [2, 2, 3, 4, 4, 4]] = 1
    assert np.diff(best_path(plain(scores), True)).tolist() == [0, 0, 2, 1, 3, 0, 0]


def test_a_peak_of_one_frame_survives_and_moves_by_its_heads_lag():
    attention = np.zeros((1, 20, 1), np.float32)
    attention[0, 10] = 1
    assert np.flatnonzero(pool(attention, [0], [1])[:, 0] > 0.5).tolist() == [20, 21]
    assert np.flatnonzero(pool(attention, [70], [1])[:, 0] > 0.5).tolist() == [13, 14]


@given(st.lists(st.integers(-5, 5), max_size=10))
def test_the_best_run_has_the_largest_sum(gains):
    best = max(sum(gains[a:b]) for a in range(len(gains) + 1) for b in range(a, len(gains) + 1))
    assert sum(gains[slice(*best_run(np.array(gains, float)))]) == best
