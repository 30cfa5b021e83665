"""Segmenting many words at once with a trie in flat arrays, and again only where a new token applies."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from duplex_vocab.measure.cuts import CutCounter, Cuts, unit_offsets
from duplex_vocab.measure.encoders import Encoded, Encoder, Starts
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.words import WORD_START

NONE = -1
# Stands for "every token costs the same", which gives a word its fewest tokens.
_NO_SCORES = np.zeros(0)
_UNKNOWN_SCORE = -1010.0


class Texts(NamedTuple):
    """Strings laid end to end as code points; string `i` is `codes[offsets[i]:offsets[i + 1]]`."""

    codes: Array
    offsets: Array

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Texts":
        codes = np.frombuffer(bytearray("".join(strings).encode("utf-32-le", "surrogatepass")), np.int32)
        return cls(codes, np.concatenate([[0], np.cumsum(np.fromiter(map(len, strings), np.int64))]))

    def sums(self, values: Array) -> Array:
        """Each string's sum of a value that every position has."""
        return np.diff(np.concatenate([[0], np.cumsum(values)])[self.offsets])

    def ngrams(self, length: int) -> Array:
        """The up to three code points from each position on, as one number; NONE past a string's end."""
        numbers = np.zeros(len(self.codes), np.int64)
        for shift in range(length):
            numbers = (numbers << 21) | np.roll(self.codes, -shift)
        ends = np.repeat(self.offsets[1:], np.diff(self.offsets))
        return np.where(np.arange(len(numbers)) + length <= ends, numbers, NONE)


@njit(cache=True, inline="always")
def find_slot(edges: Array, node: int, code: int) -> tuple[int, int]:
    """The row of the hash table that holds this edge or would, and the edge's key."""
    key = (np.int64(node) << 21) | code
    mask = len(edges) - 1
    slot = ((key * 0x2545F4914F6CDD1D) >> 29) & mask
    while edges[slot, 0] != key and edges[slot, 0] != NONE:
        slot = (slot + 1) & mask
    return slot, key  # type: ignore[return-value]


@njit(cache=True, inline="always")
def step(edges: Array, node: int, code: int) -> tuple[int, int]:
    """The node that follows on this character and the token that ends there; either may be NONE."""
    slot, _ = find_slot(edges, node, code)
    return edges[slot, 1] >> 32, np.int32(edges[slot, 1])  # type: ignore[return-value]


@njit(cache=True)
def _insert(edges: Array, nodes: int, codes: Array, offsets: Array, tokens: Array) -> int:
    for index in range(len(tokens)):
        node = 0
        for position in range(offsets[index], offsets[index + 1]):
            slot, key = find_slot(edges, node, codes[position])
            if edges[slot, 0] == NONE:
                edges[slot, 0], edges[slot, 1] = key, (nodes << 32) | 0xFFFFFFFF
                nodes += 1
            node = edges[slot, 1] >> 32
            if position == offsets[index + 1] - 1:
                edges[slot, 1] = (node << 32) | tokens[index]
    return nodes


@njit(cache=True)
def rehash(old: Array, edges: Array) -> None:
    for row in range(len(old)):
        if old[row, 0] != NONE:
            slot, _ = find_slot(edges, old[row, 0] >> 21, old[row, 0] & 0x1FFFFF)
            edges[slot, 0], edges[slot, 1] = old[row, 0], old[row, 1]


def _table_rows(entries: int) -> int:
    """A power of two that leaves a hash table at least a quarter empty."""
    return 1 << (entries * 4 // 3 + 8).bit_length()


class Trie:
    """Pieces numbered in the order added. A row of `edges` packs (node, character) and (next node, token)."""

    def __init__(self, pieces: Iterable[str] = ()) -> None:
        self.numbers: dict[str, int] = {}
        self.edges: Array = np.full((_table_rows(0), 2), NONE, np.int64)
        self._nodes = 1
        self.add(pieces)

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, piece: object) -> bool:
        return piece in self.numbers

    def add(self, pieces: Iterable[str]) -> list[str]:
        """Add the pieces, and return those that are new."""
        new = [piece for piece in dict.fromkeys(pieces) if piece not in self.numbers]
        tokens = np.arange(len(self), len(self) + len(new))
        self.numbers.update(zip(new, tokens.tolist(), strict=True))
        texts = Texts.of(new)
        rows = _table_rows(self._nodes + len(texts.codes))
        if rows > len(self.edges):
            old, self.edges = self.edges, np.full((rows, 2), NONE, np.int64)
            rehash(old, self.edges)
        self._nodes = _insert(self.edges, self._nodes, *texts, tokens)
        return new

    def copy(self) -> "Trie":
        twin = copy.copy(self)
        twin.numbers, twin.edges = self.numbers.copy(), self.edges.copy()
        return twin


def marked(text: str) -> str:
    """The text as a tokenizer's model sees it after a space."""
    return WORD_START + text.replace(" ", WORD_START)


def marked_texts(units: list[str]) -> Texts:
    return Texts(Texts.of([marked(" ".join(units)) if units else ""]).codes, unit_offsets(units))


@njit(cache=True, inline="always")
def utf8_length(code: int) -> int:
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)


@njit(cache=True)
def longest_text(offsets: Array) -> int:
    # A loop, since numpy's `diff` and `max` take over a second to compile.
    longest = 0
    for index in range(1, len(offsets)):
        longest = max(longest, offsets[index] - offsets[index - 1])
    return longest


@njit(cache=True)
def _segment(
    codes: Array, offsets: Array, units: Array, edges: Array, scores: Array, starts: Array, tokens: Array
) -> None:
    """Viterbi. As in `tokenizers`, the longest last token wins a tie, and unknown characters become bytes."""
    room = longest_text(offsets) + 1
    best, origin, last = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int32)
    for unit in units:
        first, size = offsets[unit], offsets[unit + 1] - offsets[unit]
        best[0], best[1 : size + 1] = 0, -np.inf
        for begin in range(size):
            node, known = 0, False
            for end in range(begin + 1, size + 1):
                node, token = step(edges, node, codes[first + end - 1])
                if node == NONE:
                    break
                if token != NONE:
                    score = best[begin] + (scores[token] if len(scores) else -1.0)
                    known |= end == begin + 1 and score > -np.inf
                    if score > best[end]:
                        best[end], origin[end], last[end] = score, begin, token
            if not known:
                score = best[begin] + (_UNKNOWN_SCORE if len(scores) else -utf8_length(codes[first + begin]))
                if score > best[begin + 1]:
                    best[begin + 1], origin[begin + 1], last[begin + 1] = score, begin, NONE
        starts[first : first + size], tokens[first : first + size] = 0, NONE
        end = size
        while end:
            position = first + origin[end]
            tokens[position] = last[end]
            starts[position] = utf8_length(codes[position]) if last[end] == NONE else 1
            end = origin[end]


@njit(cache=True)
def _units_holding(codes: Array, offsets: Array, edges: Array, weights: Array, found: Array) -> Array:
    """The units that hold any token of the trie. Adds a unit's weight to `found` for each that it holds."""
    holds = np.zeros(len(offsets) - 1, np.bool_)
    for unit in range(len(holds)):
        for begin in range(offsets[unit], offsets[unit + 1]):
            node = 0
            for position in range(begin, offsets[unit + 1]):
                node, token = step(edges, node, codes[position])
                if node == NONE:
                    break
                if token != NONE:
                    holds[unit] = True
                    found[token] += weights[unit]
    return np.flatnonzero(holds)


def occurrences(texts: Texts, weights: Array, trie: Trie) -> Array:
    """How often each token occurs anywhere in the texts, whether or not a segmentation takes it."""
    found = np.zeros(len(trie))
    _units_holding(*texts, trie.edges, weights, found)
    return found


class Segmentation:
    """The best tokens of each text: by `scores` (minus infinity turns a token off), or else the fewest."""

    def __init__(self, texts: Texts, trie: Trie, scores: Array | None = None) -> None:
        self.texts = texts
        # For each position: how many tokens begin there, and which (NONE for bytes).
        self.starts = np.zeros(len(texts.codes), np.int8)
        self.tokens = np.zeros(len(texts.codes), np.int32)
        self.redo(np.arange(len(texts.offsets) - 1), trie, scores)

    def redo(self, units: Array, trie: Trie, scores: Array | None) -> None:
        _segment(
            *self.texts, units, trie.edges, _NO_SCORES if scores is None else scores, self.starts, self.tokens
        )

    def update(self, trie: Trie, changed: Trie, scores: Array | None = None) -> None:
        """Segment again the texts that hold a token that is new, or whose score has changed."""
        weights = np.zeros(len(self.texts.offsets))
        self.redo(_units_holding(*self.texts, changed.edges, weights, np.zeros(len(changed))), trie, scores)

    def lengths(self) -> Array:
        """Each text's number of tokens."""
        return self.texts.sums(self.starts)

    def uses(self, counts: Array, size: int) -> Array:
        """How often each of `size` tokens is taken, given how often each text occurs."""
        taken = self.tokens != NONE
        return np.bincount(self.tokens[taken], np.repeat(counts, np.diff(self.texts.offsets))[taken], size)


class Meter:
    """The cut rate of one table under any vocabulary."""

    def __init__(self, counter: CutCounter) -> None:
        self.counter = counter
        self.texts = marked_texts(counter.units)

    def cuts(self, trie: Trie, scores: Array | None = None) -> Cuts:
        return self.counter.count(Segmentation(self.texts, trie, scores).starts)

    def growing(self, trie: Trie, vocabularies: Iterable[Array]) -> Iterator[Cuts]:
        """The cuts under each of these scores: -1 for a token, and each has the tokens of the one before."""
        counter, segmentation = self.counter, Segmentation(self.texts, Trie())
        units = np.arange(len(counter.units))
        for scores in vocabularies:
            segmentation.redo(units, trie, scores)
            cut = counter.cut_per_row(counter.per_row(segmentation.starts))
            yield Cuts(counter.words, int(cut.sum()))
            if not counter.table.has_runs:  # a word on its own that fits will go on fitting
                units = np.unique(counter.unit[cut > 0]).astype(np.int64)


class Trial:
    """A vocabulary that grows, with its cut rate kept current."""

    def __init__(self, meter: Meter, trie: Trie) -> None:
        self.trie = trie.copy()
        self._counter = meter.counter
        self._segmentation = Segmentation(meter.texts, trie)
        self.cuts = self._counter.count(self._segmentation.starts)

    def add(self, pieces: Iterable[str]) -> Cuts:
        self._segmentation.update(self.trie, Trie(self.trie.add(pieces)))
        self.cuts = self._counter.count(self._segmentation.starts)
        return self.cuts


class LatticeEncoder(Encoder):
    """A vocabulary that is not exported yet. Ids are the trie's numbers; a byte's id follows them."""

    def __init__(self, trie: Trie, scores: Array | None = None) -> None:
        self.name, self.size, self.unknown_id = "", len(trie), None
        self.trie, self._scores = trie, scores
        self._pieces = list(trie.numbers)

    def _segment(self, texts: list[str]) -> Segmentation:
        return Segmentation(marked_texts(texts), self.trie, self._scores)

    def _encode_bare(self, texts: list[str]) -> list[Encoded]:
        segmentation = self._segment(texts)
        encoded = []
        for text, (first, last) in zip(texts, pairwise(segmentation.texts.offsets.tolist()), strict=True):
            encoded.append(each := Encoded([], []))
            for position in np.flatnonzero(segmentation.starts[first:last]).tolist():
                token = int(segmentation.tokens[first + position])
                ids = (
                    [token]
                    if token != NONE
                    else [self.size + byte for byte in marked(text)[position].encode()]
                )
                each.ids.extend(ids)
                each.starts.extend([max(position - 1, 0)] * len(ids))
        return encoded

    def _find_starts(self, units: list[str], opening: set[int], has_runs: bool) -> Starts:
        starts = self._segment(units).starts
        return Starts(starts, starts * (starts > 1), np.zeros_like(starts))

    def _spelling(self, token: int) -> bytes:
        return self._pieces[token].encode() if token < self.size else bytes([token - self.size])
