"""Every candidate's gain, kept current as tokens are added and taken away."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.spans import KNOWN, Spans, find_spans

_BLOCK_BITS = 5
_FAR = 1000
# Costs are whole multiples of this, so that adding and taking back leaves no rounding behind.
COST_UNIT = 2.0**-50
# A donor has seen its strings in text of its own, which counts as this many uses.
DONOR_USES = 1


class _State(NamedTuple):
    # cost[word, n] is what the word costs at n tokens; each token beyond the last column adds `slope`.
    cost: Array
    slope: Array
    counts: Array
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
def _cost(cost: Array, slope: Array, word: int, tokens: int) -> int:
    return int(cost[word, min(tokens, cost.shape[1] - 1)] + slope[word] * tokens)


@njit(cache=True)
def _credit(spans: Spans, state: _State, words: Array, sign: int) -> int:
    """Add or take back these words' part in every candidate's gain, and return what they cost."""
    first, begin, end, candidate, price = spans.first, spans.begin, spans.end, spans.candidate, spans.price
    cost, slope, counts, chosen, offered, gain, support, bounds, visited, min_count, discount = state
    before, after = np.empty(128, np.int64), np.empty(128, np.int64)
    total = 0
    for word in words:
        low, high = first[word], first[word + 1]
        size = end[high - 1]
        before[: size + 1], after[: size + 1] = _FAR, _FAR
        before[0], after[size] = 0, 0
        for edge in range(low, high):
            if chosen[candidate[edge]]:
                before[end[edge]] = min(before[end[edge]], before[begin[edge]] + price[edge])
        for edge in range(high - 1, low - 1, -1):
            if chosen[candidate[edge]]:
                after[begin[edge]] = min(after[begin[edge]], after[end[edge]] + price[edge])
        now = _cost(cost, slope, word, before[size])
        total += now
        visited[KNOWN] += 1  # a fresh mark, so that a candidate is credited once a word
        for edge in range(low, high):
            tokens, each = before[begin[edge]] + price[edge] + after[end[edge]], candidate[edge]
            if tokens < before[size] and visited[each] != visited[KNOWN]:
                visited[each] = visited[KNOWN]
                gain[each] += sign * (now - _cost(cost, slope, word, tokens))
                support[each] += sign * counts[word]
                if sign > 0 and offered[each]:
                    merit = _merit(gain[each], support[each], min_count, discount)
                    node = len(bounds) // 2 + (each >> _BLOCK_BITS)
                    while node and bounds[node] < merit:
                        bounds[node], node = merit, node // 2
    return total


@njit(cache=True)
def _switch(spans: Spans, state: _State, candidate: int, on: bool) -> int:
    words = spans.holders[spans.holders_first[candidate] : spans.holders_first[candidate + 1]]
    before = _credit(spans, state, words, -1)
    state.chosen[candidate] = on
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


def _in_units(costs: Array) -> Array:
    scaled = np.divide(costs, COST_UNIT)
    return np.asarray(np.rint(scaled, out=scaled), np.int64)


class Problem(NamedTuple):
    """Choose tokens to lower the sum over words of `cost[word, tokens] + slope[word] * tokens`."""

    words: list[str]
    counts: Array
    cost: Array
    slope: Array


class Picker:
    """Chooses among the substrings of a problem's words; a change costs only the words that hold it."""

    def __init__(
        self,
        problem: Problem,
        trie: Trie,
        allows: Callable[[str], bool],
        longest: int,
        min_count: int,
        discount: float,
        donor: Sequence[str] = (),
        shared: bool = False,
    ) -> None:
        """The `donor` strings come first among the candidates, and so win ties. See `find_spans`."""
        self._words, self._allows = problem.words, allows
        self.spans = find_spans(problem.words, problem.counts, trie, longest, min_count, donor, shared)
        size = len(self.spans.example)
        cost, slope = (_in_units(each) for each in (problem.cost, problem.slope))
        gain, support, visited = np.zeros((size, 3), np.int64).T  # side by side, as they are read together
        support[1 : len(donor) + 1] = DONOR_USES
        bounds = np.zeros(2 << (size >> _BLOCK_BITS).bit_length())
        chosen = np.arange(size) == KNOWN
        self._state = _State(
            cost,
            slope,
            problem.counts,
            chosen,
            ~chosen,
            gain,
            support,
            bounds,
            visited,
            min_count,
            float(discount),
        )
        self._total = _credit(self.spans, self._state, np.arange(len(problem.words), dtype=np.int32), 1)
        self.picks: list[int] = []

    @property
    def cost(self) -> float:
        return self._total * COST_UNIT

    def spelling(self, candidate: int) -> str:
        return self.spans.spelling(candidate, self._words)

    def pieces(self, first: int = 0) -> list[str]:
        return [self.spelling(candidate) for candidate in self.picks[first:]]

    def _switch(self, candidate: int, on: bool) -> None:
        self._total += _switch(self.spans, self._state, candidate, on)

    def _may_take(self, candidate: int) -> bool:
        return self._allows(self.spelling(candidate))

    def _take_best(self, min_gain: float) -> int | None:
        while True:
            candidate, merit = _best(self._state)
            if merit * COST_UNIT <= min_gain:
                return None
            if self._may_take(candidate):
                self._switch(candidate, True)
                return candidate
            self._state.offered[candidate] = False

    def grow(self, size: int, min_gain: float = 0) -> bool:
        """Pick until there are `size` picks; false if the candidates run out first."""
        while len(self.picks) < size:
            candidate = self._take_best(min_gain)
            if candidate is None:
                return False
            self.picks.append(candidate)
        return True

    def swap(self, min_gain: float = 0) -> None:
        """Give up each pick in turn for the best candidate then, which may be itself or none."""
        kept = []
        for pick in self.picks:
            self._switch(pick, False)
            if (candidate := self._take_best(min_gain)) is not None:
                kept.append(candidate)
        self.picks = kept

    def shrink(self, size: int) -> None:
        while len(self.picks) > size:
            self._switch(self.picks.pop(), False)

    def reorder(self) -> None:
        """Put the picks in order of use again, as swapping does not."""
        state, picks = self._state, self.picks.copy()
        offered = state.offered.copy()
        self.shrink(0)
        state.offered[:] = False
        state.offered[picks] = True
        self.grow(len(picks))
        # A pick that helps only after a later one must not be lost.
        for pick in picks:
            if not state.chosen[pick]:
                self._switch(pick, True)
                self.picks.append(pick)
        state.offered[:] = offered
        state.bounds[:] = np.inf
