"""Unigram probabilities by expectation-maximization, with the vocabulary fixed."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.scripts import is_unspaced_character
from duplex_vocab.text.words import leading_punctuation
from duplex_vocab.vocab.growth import Evidence
from duplex_vocab.vocab.lattice import NONE, Segmentation, Texts, Trie, marked, step

# The probability of a token that the text does not use, and of a character that is no token.
LEAST = 1e-10
# LEAST to this power is still a float, so no sum below can overflow. Speech holds no longer tokens.
_LONGEST = 28


class TrainingText(NamedTuple):
    """Distinct words or runs, with punctuation, as a trainer would encode them."""

    texts: Texts
    counts: Array
    weights: Array

    def save(self, path: Path) -> None:
        np.savez(path, *self.texts, self.counts, self.weights)

    @classmethod
    def load(cls, path: Path) -> "TrainingText":
        with np.load(path) as stored:
            codes, offsets, counts, weights = stored.values()
        return cls(Texts(codes, offsets), counts, weights)

    def uses(self, trie: Trie, scores: Array) -> Array:
        return Segmentation(self.texts, trie, scores).uses(self.counts, len(trie)).astype(np.int64)


def pooled_text(texts: list[TrainingText]) -> TrainingText:
    codes = np.concatenate([text.texts.codes for text in texts])
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(text.texts.offsets) for text in texts)]))
    counts, weights = (np.concatenate([text[field] for text in texts]) for field in (1, 2))
    return TrainingText(Texts(codes, offsets), counts, weights)


def training_text(evidence: Evidence, size_exponent: float = 0) -> TrainingText:
    """A language's training words, weighing in all their number to the power `size_exponent`."""
    table = evidence.training
    counter = CutCounter(table, "raw", evidence.prepared.encoding(evidence.encoding))
    # In running text a word on its own, as in a list, stands for one that follows no space.
    alone = set(table.words) if evidence.runs_together else set()
    units, counts = [], []
    for unit, count in zip(counter.units, counter.unit_counts().tolist(), strict=True):
        # The filtered rate sees a word behind `▁` even after an opening quote, so the scores must too.
        opening = leading_punctuation(unit) if evidence.objective == "cut" else ""
        for part in filter(None, (opening, unit[len(opening) :])):
            units.append(part if part in alone and is_unspaced_character(part[0]) else marked(part))
            counts.append(count)
    weight = max(1, int(table.count.sum())) ** (size_exponent - 1.0)
    return TrainingText(Texts.of(units), np.array(counts), np.array(counts) * weight)


@njit(cache=True)
def _expect(
    codes: Array, offsets: Array, weights: Array, edges: Array, chances: Array, expected: Array
) -> None:
    """Add each token's expected count. Forward-backward on ratios, which no length of text underflows."""
    room = np.diff(offsets).max() + 1 if len(weights) else 0
    # ratio[i] is the probability of the text from i over that of the text from i + 1.
    ratio, flow = np.empty(room), np.empty(room)
    found = np.empty(room, np.int64)
    tokens, lengths = np.empty((room, _LONGEST + 1), np.int32), np.empty((room, _LONGEST + 1), np.int8)
    shares = np.empty((room, _LONGEST + 1))
    for unit in range(len(weights)):
        first, size = offsets[unit], offsets[unit + 1] - offsets[unit]
        for begin in range(size - 1, -1, -1):
            tokens[begin, 0], lengths[begin, 0], shares[begin, 0] = NONE, 1, LEAST
            node, count, scale = 0, 1, 1.0
            for length in range(1, min(_LONGEST, size - begin) + 1):
                node, token = step(edges, node, codes[first + begin + length - 1])
                if node == NONE:
                    break
                if length > 1:
                    scale /= ratio[begin + length - 1]
                if token != NONE:
                    at = count if length > 1 else 0
                    tokens[begin, at], lengths[begin, at], shares[begin, at] = (
                        token,
                        length,
                        chances[token] * scale,
                    )
                    count += length > 1
            ratio[begin], found[begin] = shares[begin, :count].sum(), count
        flow[0], flow[1 : size + 1] = weights[unit], 0
        for begin in range(size):
            for at in range(found[begin]):
                passing = flow[begin] * (shares[begin, at] / ratio[begin])
                flow[begin + lengths[begin, at]] += passing
                if tokens[begin, at] != NONE:
                    expected[tokens[begin, at]] += passing


def expected_counts(corpora: Iterable[TrainingText], trie: Trie, chances: Array) -> Array:
    expected = np.zeros(len(trie))
    for corpus in corpora:
        _expect(*corpus.texts, corpus.weights, trie.edges, chances, expected)
    return expected


def log_probabilities(corpora: list[TrainingText], trie: Trie, iterations: int) -> Array:
    chances = np.full(len(trie), 1 / len(trie))
    for _ in range(iterations):
        expected = expected_counts(corpora, trie, chances)
        chances = np.maximum(expected / max(expected.sum(), LEAST), LEAST)
    return np.log(chances)
