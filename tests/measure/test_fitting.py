from itertools import combinations, pairwise

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from duplex_vocab.measure.placement import Moves, fit_frames, shift_frames


def keeps_every_token(frames, tokens, end, chunk):
    spans = [(frame, frame + count) for frame, count in zip(frames, tokens, strict=True)]
    return (
        spans[0][0] >= 0
        and spans[-1][1] <= end
        and all(before[1] <= after[0] for before, after in pairwise(spans))
        and (chunk is None or all(first // chunk == (stop - 1) // chunk for first, stop in spans))
    )


def cost(frames, onsets):
    return sum((80 * frame + 40 - onset) ** 2 for frame, onset in zip(frames, onsets, strict=True))


def test_worked_by_hand():
    # Three tokens late in frame 5, and a word in frame 6: each gives way by one frame.
    assert fit_frames([470, 490], [3, 1]).tolist() == [4, 7]
    assert shift_frames([5, 6], [3, 1]).tolist() == [5, 8]
    assert fit_frames([70, 90], [3, 1]).tolist() == [0, 3]
    assert fit_frames([470, 490], [3, 1], end=7).tolist() == [3, 6]
    # A word on a chunk's end goes to the nearer side.
    assert [fit_frames([onset], [4], chunk=10)[0] for onset in (600, 760)] == [6, 10]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 1200), st.integers(1, 4)), min_size=1, max_size=5),
    st.integers(4, 16),
    st.none() | st.integers(4, 9),
)
@example([(80, 1), (160, 1), (240, 2)], 8, 5)
def test_fit_is_the_brute_force_optimum(words, end, chunk):
    onsets, tokens = zip(*sorted(words, key=lambda word: word[0]), strict=True)
    allowed = [
        frames
        for frames in combinations(range(end), len(words))
        if keeps_every_token(frames, tokens, end, chunk)
    ]
    own = tuple(onset // 80 for onset in onsets)
    fitted = tuple(fit_frames(onsets, tokens, 80, end, chunk).tolist())
    shifted = tuple(shift_frames(own, tokens, end, chunk).tolist())
    if allowed:
        assert fitted in allowed and shifted in allowed
        assert cost(fitted, onsets) == min(cost(frames, onsets) for frames in allowed)
        assert own not in allowed or fitted == shifted == own
    else:
        assert keeps_every_token(fitted, tokens, 10**6, chunk) and fitted[-1] + tokens[-1] > end


def test_speech_far_too_dense_keeps_every_token_and_is_pointed_out():
    draw = np.random.default_rng(0)
    onsets, tokens = 600_000 + np.cumsum(draw.integers(0, 400, 3000)), draw.integers(1, 9, 3000)
    fitted, shifted = fit_frames(onsets, tokens, chunk=125), shift_frames(onsets // 80, tokens, chunk=125)
    assert keeps_every_token(fitted, tokens, 10**6, 125) and cost(fitted, onsets) < cost(shifted, onsets) / 3
    moves = Moves()
    moves.add(np.array([10, 11]), np.array([9, 13]), "calm")
    assert (moves.moved, moves.over_a_frame, moves.furthest_ms, moves.warning()) == (2, 1, 160, None)
    moves.add(np.array([100, 101]), np.array([100, 126]), "dense")
    assert "‹dense› at 8.1 s, by 2.0 s" in moves.warning() and "too small" in moves.warning()


def test_a_word_longer_than_a_chunk_leaves_the_others_whole():
    assert fit_frames([170, 250, 900], [1, 7, 2], chunk=5).tolist() == [2, 5, 12]
