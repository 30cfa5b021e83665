"""The candidates, which are the substrings of the words, and their gains as tokens are taken."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.lattice import NONE, Texts, Trie, find_slot, rehash, step, utf8_length

# Candidate 0 stands for whatever the vocabulary can do already.
KNOWN = 0
_BLOCK_BITS = 5
_FAR = 1000
# Costs are whole multiples of this, so that adding and taking back leaves no rounding behind.
COST_UNIT = 2.0**-50
# A candidate that shortens this many uses is trusted for half of its gain.
DISCOUNT = 1.0


class Spans(NamedTuple):
    # Word `w` has the edges `first[w]:first[w + 1]`, in order of `begin`.
    first: Array
    begin: Array
    end: Array
    candidate: Array
    # Tokens that the edge takes: more than one where a character falls to bytes.
    price: Array
    # Candidate `c` occurs in the words `words[words_first[c]:words_first[c + 1]]`.
    words_first: Array
    words: Array
    # One edge of each candidate, to spell it by.
    example: Array
    # How often each candidate occurs.
    totals: Array

    def words_with(self, candidate: int) -> Array:
        return self.words[self.words_first[candidate] : self.words_first[candidate + 1]]

    def spelling(self, candidate: int, strings: list[str]) -> str:
        edge, word = self.example[candidate], self.words[self.words_first[candidate + 1] - 1]
        return strings[word][self.begin[edge] : self.end[edge]]


class _Substrings(NamedTuple):
    """The substrings that may become tokens, numbered, wherever they occur."""

    # How many of them begin at each position: those of one character, of two, and so on.
    depth: Array
    # Their numbers by length and then by position, and where each length begins in that list.
    numbers: Array
    cursors: Array
    totals: Array


@njit(cache=True)
def _number(
    codes: Array, offsets: Array, counts: Array, depth: Array, shorter: Array, length: int
) -> tuple[Array, Array]:
    """Number each of the `shorter` substrings with its next character; NONE at a word's end.

    Also gives, for each number: its uses, its first word, and whether another word holds it too.
    """
    numbers, found = np.full(len(shorter), NONE, np.int32), np.zeros((len(shorter), 3), np.int64)
    table, at, distinct = np.full((1024, 2), NONE, np.int64), -1, 0
    for word in range(len(counts)):
        if 2 * (distinct + offsets[word + 1] - offsets[word]) > len(table):
            smaller, table = table, np.full((2 * len(table), 2), NONE, np.int64)
            rehash(smaller, table)
        for position in range(offsets[word], offsets[word + 1]):
            at += depth[position] == length - 1
            if depth[position] != length - 1 or position + length > offsets[word + 1]:
                continue
            slot, key = find_slot(table, shorter[at], codes[position + length - 1])
            if table[slot, 0] == NONE:
                table[slot, 0], table[slot, 1], found[distinct, 1] = key, distinct, word
                distinct += 1
            numbers[at] = number = table[slot, 1]
            found[number, 0] += counts[word]
            found[number, 2] |= found[number, 1] != word
    return numbers, found[:distinct]


def _frequent_substrings(
    texts: Texts, counts: Array, longest: int, min_count: int, shared: bool
) -> _Substrings:
    """Length by length, since only a frequent substring can begin a longer one that is."""
    depth, positions = np.zeros(len(texts.codes), np.int8), np.arange(len(texts.codes), dtype=np.int32)
    numbers, totals = [np.zeros(len(positions), np.int32)], [np.zeros(0, np.int64)]
    for length in range(1, longest + 1):
        own, found = _number(*texts, counts, depth, numbers[-1], length)
        frequent = (found[:, 0] >= min_count) & (found[:, 2] | (length == 1 or not shared)).astype(bool)
        kept = np.append(frequent, False)[own]
        positions = positions[kept]
        depth[positions] = length
        numbers.append((np.cumsum(frequent, dtype=np.int32) + (sum(map(len, totals)) - 1))[own[kept]])
        totals.append(found[frequent, 0])
    cursors = np.cumsum([0, *map(len, numbers[1:])])
    return _Substrings(depth, np.concatenate(numbers[1:]), cursors, np.concatenate(totals))


@njit(cache=True)
def _edges(
    texts: Texts, whole: Array, trie: Array, known: int, named: int, substrings: _Substrings, room: int
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The first five fields of `Spans`, and the totals. `whole` counts the words that are candidates."""
    (codes, offsets), (depth, numbers, cursors, counted) = texts, substrings
    first, candidate = np.zeros(len(offsets), np.int64), np.empty(room, np.int32)
    begins, ends, prices = np.empty(room, np.int8), np.empty(room, np.int8), np.empty(room, np.int8)
    renumbered = np.zeros(len(counted), np.int32)
    totals = np.zeros(named + len(counted) + len(whole) + 1, np.int64)
    filled, candidates = 0, named + 1
    for word in range(len(whole)):
        start, size = offsets[word], offsets[word + 1] - offsets[word]
        for begin in range(size):
            node, reach = 0, depth[start + begin]
            for end in range(begin + 1, size + 1):
                code, token, each, number = codes[start + end - 1], NONE, NONE, NONE
                if node != NONE:
                    node, token = step(trie, node, code)
                if end - begin <= reach:
                    number = numbers[cursors[end - begin - 1]]
                    cursors[end - begin - 1] += 1
                if token != NONE:
                    each = max(token - known + 1, KNOWN)
                elif number != NONE:
                    if not renumbered[number]:
                        renumbered[number], totals[candidates] = candidates, counted[number]
                        candidates += 1
                    each = renumbered[number]
                elif end - begin == size and whole[word]:
                    each, totals[candidates] = candidates, whole[word]
                    candidates += 1
                if end == begin + 1 and each != KNOWN:
                    begins[filled], ends[filled] = begin, end
                    prices[filled], candidate[filled] = utf8_length(code), KNOWN
                    filled += 1
                if each != NONE:
                    begins[filled], ends[filled], prices[filled], candidate[filled] = begin, end, 1, each
                    filled += 1
        first[word + 1] = filled
    return first, begins[:filled], ends[:filled], candidate[:filled], prices[:filled], totals[:candidates]


@njit(cache=True)
def _invert(first: Array, candidate: Array, candidates: int) -> tuple[Array, Array, Array]:
    latest = np.full(candidates, NONE, np.int32)
    example = np.zeros(candidates, np.int64)
    is_new = np.zeros(len(candidate), np.bool_)
    words_first = np.zeros(candidates + 1, np.int64)
    for word in range(len(first) - 1):
        for edge in range(first[word], first[word + 1]):
            each = candidate[edge]
            if each != KNOWN and latest[each] != word:
                latest[each], example[each], is_new[edge] = word, edge, True
                words_first[each + 1] += 1
    words_first = np.cumsum(words_first)
    words, cursor = np.empty(words_first[-1], np.int32), words_first.copy()
    for word in range(len(first) - 1):
        for edge in range(first[word], first[word + 1]):
            if is_new[edge]:
                words[cursor[candidate[edge]]] = word
                cursor[candidate[edge]] += 1
    return words_first, words, example


def find_spans(
    words: list[str],
    counts: Array,
    trie: Trie,
    longest: int,
    min_count: int,
    named: Sequence[str] = (),
    shared: bool = False,
) -> Spans:
    """The edges that are tokens already, or that occur often enough to become one.

    The `named` strings are candidates 1, 2 and so on, whatever their length and count. With `shared`, a
    part of a word must occur in another word too: else the whole word would always do better.
    """
    texts, both = Texts.of(words), trie.copy()
    both.add(named)
    sizes = np.diff(texts.offsets)
    *edges, totals = _edges(
        texts,
        counts * ((counts >= min_count) & (sizes <= longest)),
        both.edges,
        len(trie),
        len(named),
        _frequent_substrings(texts, counts, longest, min_count, shared),
        int((sizes * (sizes + 3) // 2).sum()),
    )
    return Spans(*edges, *_invert(edges[0], edges[3], len(totals)), totals)  # type: ignore[call-arg]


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

    def sample(self, size: int) -> tuple[Array, Array]:
        """About so many rows, and their weights. Light words are drawn by chance to stand for the rest."""
        least = 0.0
        if np.count_nonzero(self.weights) > size:
            lightest_first = np.sort(self.weights)
            # If all words up to one were drawn by chance, they would share what rows the heavier ones leave.
            rows_left = size - np.arange(len(self.weights))[::-1]
            shared = np.cumsum(lightest_first) / np.maximum(rows_left, 1)
            least = shared[np.argmax((rows_left > 0) & (shared <= np.append(lightest_first[1:], np.inf)))]
        rows = np.flatnonzero(self.weights > least * np.random.default_rng(0).random(len(self.weights)))
        return rows, np.maximum(self.weights[rows], least)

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
def _credit(spans: Spans, state: _State, words: Array, sign: int | np.int64) -> int:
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
    sign = np.int64(1)  # for each literal, numba would compile `_credit` again
    before = _credit(spans, state, words, -sign)
    state.chosen[candidate] = True
    return _credit(spans, state, words, sign) - before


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
