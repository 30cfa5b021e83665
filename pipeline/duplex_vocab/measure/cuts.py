"""The cut rate of a word table, and its interval. Each distinct word or run is tokenized only once."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import Array, Numbering, Status, WordTable
from duplex_vocab.text.words import reserved_word_pattern

# "cut" is PolyPlex's filtered rate; "raw" has no filter and includes punctuation.
Objective = Literal["cut", "raw"]

_RESAMPLES = 2000
# Pooling recordings at random keeps them whole, and bounds the work.
_MOST_POOLS = 1000
_Z = 1.959964


class Cuts(NamedTuple):
    words: int
    cut: int

    @property
    def rate(self) -> float:
        return self.cut / self.words if self.words else 0.0


def unit_offsets(units: list[str]) -> Array:
    """Where each unit begins when all are laid end to end, each behind its own space."""
    lengths = np.fromiter(map(len, units), np.int64, len(units)) + 1
    return np.concatenate([[0], np.cumsum(lengths)])


def spellings_of(table: WordTable, objective: Objective, reserve: Sequence[str] = ()) -> list[str]:
    """The words as the objective counts them. The brackets of a reserved string are not punctuation."""
    if objective != "cut":
        return table.words
    if not reserve:
        return table.stripped_words
    whole = reserved_word_pattern(reserve).match
    return [
        found[1] if (found := whole(word)) else stripped
        for word, stripped in zip(table.words, table.stripped_words, strict=True)
    ]


class CutCounter:
    """A table's rows as spans of `units`, the distinct texts that a tokenizer sees after a space.

    A tokenization is given as `starts`: how many tokens begin at each position of `unit_offsets`.
    """

    def __init__(
        self, table: WordTable, objective: Objective, encoding: Encoding, reserve: Sequence[str] = ()
    ) -> None:
        self.table = table = table.unjoined() if encoding == "per_word" and table.has_runs else table
        counted = table.status == Status.KEPT if objective == "cut" else table.status < Status.LAST
        self.weight = np.where(counted, table.count, 0)
        self.words = int(self.weight.sum())
        spellings = spellings_of(table, objective, reserve)
        lengths = np.fromiter(map(len, spellings), np.int32, len(spellings))[table.word]
        units = Numbering()
        # The units that open a stream of running text, and so follow no space.
        self.opening: set[int] = set()
        if table.has_runs:
            firsts = np.flatnonzero(~table.joined)
            texts = [spellings[word] for word in table.word.tolist()]
            bounds = zip(firsts.tolist(), [*firsts[1:].tolist(), len(texts)], strict=True)
            run = np.cumsum(~table.joined) - 1
            opens = (np.roll(table.status == Status.LAST, 1) & np.roll(table.joined, -1))[firsts]
            # No word begins with a space, so one marks the opening runs as units of their own.
            keys = [
                " " * mark + "".join(texts[slice(*span)])
                for mark, span in zip(opens.tolist(), bounds, strict=True)
            ]
            unit = units.numbers(keys)[run]
            self.opening = set(unit[firsts[opens]].tolist())
            ends = np.cumsum(lengths)
            end_in_unit = ends - (ends - lengths)[firsts][run]
        else:
            unit, end_in_unit = units.numbers(spellings)[table.word], lengths
        self.units = [key[number in self.opening :] for key, number in units.items()]
        self.unit = unit
        self._end = unit_offsets(self.units)[unit] + 1 + end_in_unit
        self._begin = self._end - lengths - ~table.joined

    def per_row(self, starts: Array) -> Array:
        """How many tokens each row's word begins."""
        running_total = np.concatenate([[0], np.cumsum(starts, dtype=np.int64)])
        return np.asarray(running_total[self._end] - running_total[self._begin])

    def available(self, tokens: Array) -> Array:
        """Each row's frames, with those of following words that begin no token and so overwrite nothing."""
        if not self.table.has_runs:
            return self.table.frames
        writes = (tokens > 0) | ~self.table.joined
        frames = np.zeros(len(tokens), np.int64)
        frames[writes] = np.add.reduceat(self.table.frames.astype(np.int64), np.flatnonzero(writes))
        return frames

    def cut_per_row(self, tokens: Array) -> Array:
        return np.asarray(self.weight * (tokens > self.available(tokens)))

    def count(self, starts: Array) -> Cuts:
        return Cuts(self.words, int(self.cut_per_row(self.per_row(starts)).sum()))

    def floor(self) -> Cuts:
        """The cuts if every word were one token."""
        return Cuts(self.words, int(self.weight[self.table.frames == 0].sum()))

    def unit_counts(self) -> Array:
        """How often each unit occurs, counted or not."""
        first = ~self.table.joined
        return np.bincount(self.unit[first], self.table.count[first], len(self.units))

    def by_group(self, per_row: Array) -> Array:
        return np.bincount(self.table.group, per_row, len(self.table.groups))


def interval(cut: Array, words: Array) -> tuple[float, float]:
    """The 95% interval of sum(cut) / sum(words), by bootstrap. Both counts are by recording."""
    cut, words = cut[words > 0], words[words > 0]
    if not len(words):
        return 0.0, 1.0
    rate = float(cut.sum() / words.sum())
    # Resampling finds no spread where few words are cut, so the binomial interval is the least we give.
    low, high = _wilson(rate, float(words.sum()))
    if len(words) > 1:
        below, above = _bootstrap(cut, words)
        widening = _small_sample_widening(len(words))
        low, high = min(low, rate - (rate - below) * widening), max(high, rate + (above - rate) * widening)
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def _bootstrap(cut: Array, words: Array) -> tuple[float, float]:
    random = np.random.default_rng(0)
    order = np.lexsort([cut, words])  # so that the order of the input does not matter
    pool = random.permutation(len(words)) % _MOST_POOLS
    cut, words = np.bincount(pool, cut[order]), np.bincount(pool, words[order])
    draws = random.integers(len(words), size=(_RESAMPLES, len(words)))
    below, above = np.quantile(cut[draws].sum(axis=1) / words[draws].sum(axis=1), [0.025, 0.975])
    return float(below), float(above)


def _wilson(rate: float, words: float) -> tuple[float, float]:
    spread = _Z * math.sqrt(rate * (1 - rate) / words + (_Z / words) ** 2 / 4)
    centre, scale = rate + _Z**2 / (2 * words), 1 + _Z**2 / words
    return (centre - spread) / scale, (centre + spread) / scale


def _small_sample_widening(recordings: int) -> float:
    """Student's t over the normal quantile, times Bessel's correction: a bootstrap of few is too narrow."""
    freedom = recordings - 1
    series = _Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4
    return (12.706 if freedom == 1 else series) / _Z * math.sqrt(recordings / freedom)
