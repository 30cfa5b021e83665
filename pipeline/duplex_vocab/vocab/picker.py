"""Every candidate's gain, kept current as tokens are added and words are weighed anew."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.spans import KNOWN, Spans, find_spans

_BLOCK_BITS = 5
_FAR = 1000
# Costs are whole multiples of this, so that adding and taking back leaves no rounding behind.
COST_UNIT = 2.0**-50
# A candidate that shortens this many uses is trusted for half of its gain.
DISCOUNT = 1.0


class Problem(NamedTuple):
    """Choose tokens to lower the sum over words of `weights[word] * costs[kinds[word], its tokens]`."""

    words: list[str]
    # How often each word was seen.
    counts: Array
    weights: Array
    kinds: Array
    # Each token beyond the last column costs as much as the last one did.
    costs: Array

    def take(self, rows: Array) -> Self:
        used, kinds = np.unique(self.kinds[rows], return_inverse=True)
        words = [self.words[row] for row in rows.tolist()]
        return type(self)(words, self.counts[rows], self.weights[rows], kinds, self.costs[used])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        firsts = np.cumsum([0, *(len(part.costs) for part in parts)])
        return cls(
            [word for part in parts for word in part.words],
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.kinds + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.costs for part in parts]),
        )


class _State(NamedTuple):
    counts: Array
    weights: Array
    kinds: Array
    costs: Array
    chosen: Array
    offered: Array
    gain: Array
    # How many uses of words the candidate would shorten.
    support: Array
    # A binary tree over blocks of candidates: each node is at least the best merit below it.
    bounds: Array
    visited: Array
    min_count: int
    discount: float


@njit(cache=True, inline="always")
def _merit(gain: int, support: int, min_count: int, discount: float) -> float:
    # Among many rare candidates the best ones were partly lucky, and will do less on new speech.
    return gain * (support / (support + discount)) if support >= min_count else 0.0


@njit(cache=True, inline="always")
def _cost(costs: Array, kind: int, weight: float, tokens: int) -> int:
    last = costs.shape[1] - 1
    if tokens <= last:
        return int(weight * costs[kind, tokens])
    return int(weight * (costs[kind, last] + (tokens - last) * (costs[kind, last] - costs[kind, last - 1])))


@njit(cache=True)
def _credit(spans: Spans, state: _State, words: Array, sign: int) -> int:
    """Add or take back these words' part in every candidate's gain, and return what they cost."""
    first, begin, end, candidate, price = spans.first, spans.begin, spans.end, spans.candidate, spans.price
    counts, weights, kinds, costs, chosen, offered, gain, support, bounds, visited, min_count, discount = (
        state
    )
    before, after = np.empty(128, np.int64), np.empty(128, np.int64)
    total = 0
    for word in words:
        low, high = first[word], first[word + 1]
        size, kind, weight = end[high - 1], kinds[word], weights[word] / COST_UNIT
        before[: size + 1], after[: size + 1] = _FAR, _FAR
        before[0], after[size] = 0, 0
        for edge in range(low, high):
            if chosen[candidate[edge]]:
                before[end[edge]] = min(before[end[edge]], before[begin[edge]] + price[edge])
        for edge in range(high - 1, low - 1, -1):
            if chosen[candidate[edge]]:
                after[begin[edge]] = min(after[begin[edge]], after[end[edge]] + price[edge])
        now = _cost(costs, kind, weight, before[size])
        total += now
        visited[KNOWN] += 1  # a fresh mark, so that a candidate is credited once a word
        for edge in range(low, high):
            tokens, each = before[begin[edge]] + price[edge] + after[end[edge]], candidate[edge]
            if tokens < before[size] and visited[each] != visited[KNOWN]:
                visited[each] = visited[KNOWN]
                gain[each] += sign * (now - _cost(costs, kind, weight, tokens))
                support[each] += sign * counts[word]
                if sign > 0 and offered[each]:
                    merit = _merit(gain[each], support[each], min_count, discount)
                    node = len(bounds) // 2 + (each >> _BLOCK_BITS)
                    while node and bounds[node] < merit:
                        bounds[node], node = merit, node // 2
    return total


@njit(cache=True)
def _take(spans: Spans, state: _State, candidate: int) -> int:
    words = spans.words[spans.words_first[candidate] : spans.words_first[candidate + 1]]
    before = _credit(spans, state, words, -1)
    state.chosen[candidate] = True
    return _credit(spans, state, words, 1) - before


@njit(cache=True)
def _best(state: _State) -> tuple[int, float]:
    """The first of the candidates with the most merit."""
    bounds = state.bounds
    while True:
        node = 1
        while 2 * node < len(bounds):
            node = 2 * node + (bounds[2 * node + 1] > bounds[2 * node])
        block, best, best_merit = node - len(bounds) // 2, KNOWN, 0.0
        for each in range(block << _BLOCK_BITS, min((block + 1) << _BLOCK_BITS, len(state.gain))):
            merit = _merit(state.gain[each], state.support[each], state.min_count, state.discount)
            if state.offered[each] and merit > best_merit:
                best, best_merit = each, merit
        if best_merit >= bounds[node]:
            return best, best_merit
        bounds[node] = best_merit
        while node := node // 2:
            bounds[node] = max(bounds[2 * node], bounds[2 * node + 1])


class Picker:
    """Chooses among the substrings of a problem's words; a change costs only the words that hold it."""

    def __init__(
        self, problem: Problem, trie: Trie, longest: int, min_count: int, donor: Sequence[str] = ()
    ) -> None:
        """The `donor` strings are candidates 1, 2 and so on, so they win ties. They need no use."""
        self.spans = find_spans(problem.words, problem.counts, trie, longest, min_count, donor, shared=True)
        size = len(self.spans.example)
        gain, support, visited = np.zeros((size, 3), np.int64).T  # side by side, as they are read together
        support[1 : len(donor) + 1] = min_count
        chosen = np.arange(size) == KNOWN
        self._state = _State(
            counts=problem.counts,
            weights=problem.weights.copy(),
            kinds=problem.kinds,
            costs=problem.costs,
            chosen=chosen,
            offered=~chosen,
            gain=gain,
            support=support,
            bounds=np.zeros(2 << (size >> _BLOCK_BITS).bit_length()),
            visited=visited,
            min_count=min_count,
            discount=DISCOUNT,
        )
        self._total = _credit(self.spans, self._state, np.arange(len(problem.words), dtype=np.int32), 1)

    @property
    def cost(self) -> float:
        return self._total * COST_UNIT

    def best(self, min_gain: float = 0) -> int | None:
        """The candidate to take next, unless none gains more than `min_gain`."""
        candidate, merit = _best(self._state)
        return candidate if merit * COST_UNIT > min_gain else None

    def take(self, candidate: int) -> None:
        self._total += _take(self.spans, self._state, candidate)

    def refuse(self, candidate: int) -> None:
        self._state.offered[candidate] = False

    def reweigh(self, weights: Array) -> None:
        words = np.flatnonzero(weights != self._state.weights).astype(np.int32)
        self._total -= _credit(self.spans, self._state, words, -1)
        self._state.weights[words] = weights[words]
        self._total += _credit(self.spans, self._state, words, 1)
