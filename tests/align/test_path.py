from itertools import combinations_with_replacement

import dtw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duplex_vocab.align.anchors import best_run
from duplex_vocab.align.letters import pool
from duplex_vocab.align.path import Trellis, best_path, expected_spans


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
def test_the_compiled_loops_equal_a_search_of_every_path(trellis):
    paths, scores = map(np.array, zip(*every_path(trellis), strict=True))
    starts = best_path(trellis)
    assert starts.tolist() == paths[scores.argmax()].tolist()
    mean = np.average(paths, axis=0, weights=np.exp(0.5 * scores))
    needed = ~trellis.optional
    assert expected_spans(trellis, starts, 12, 0.5)[needed] == pytest.approx(
        np.c_[mean[:-1], mean[1:]][needed], abs=1e-4
    )
    assert (
        expected_spans(trellis, starts, 0, 0.5)[needed].tolist()
        == np.c_[starts[:-1], starts[1:]][needed].tolist()
    )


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
