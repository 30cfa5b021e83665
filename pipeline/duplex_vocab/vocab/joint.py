"""One search over the words of all languages, in which the donor's strings compete too."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from duplex_vocab.measure.word_table import Array, Numbering
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.costs import expected_cuts
from duplex_vocab.vocab.growth import LONGEST_WORD, Addition, Evidence, extra_tokens, with_characters
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.picker import Picker, Problem
from duplex_vocab.vocab.pruning import is_cjk_word_start
from duplex_vocab.vocab.search import DISCOUNT, TOKEN_COST, SearchSettings
from duplex_vocab.vocab.vocabulary import TokenOrigin

# A word of more tokens is as good as cut, and millions of words make each column dear.
_MOST_TOKENS = 12
# The filtered rate does not see punctuation, but a trainer does: each of its tokens costs this much of a cut.
PUNCTUATION_COST = 0.01
_NO_LANGUAGE, _SEVERAL = -1, -2


class Demand(NamedTuple):
    """What one language asks of a vocabulary. No word is twice in one part."""

    parts: list[Problem]
    allows: Callable[[str], bool]


def _punctuation(evidence: Evidence) -> Problem:
    """The marks at the ends of the training words, as words of their own."""
    table, marks = evidence.training, Counter[str]()
    counts = np.bincount(table.word, table.count, len(table.words)).tolist()
    for word, bare, count in zip(table.words, table.stripped_words, counts, strict=True):
        if len(bare) < len(word) <= LONGEST_WORD:
            opening, _, closing = word.partition(bare)
            marks[WORD_START + opening if opening else ""] += int(count)
            marks[closing] += int(count)
    del marks[""]
    uses = np.array(list(marks.values()), np.int64)
    slope = uses * PUNCTUATION_COST / max(sum(counts), 1)
    return Problem(list(marks), uses, np.zeros((len(marks), _MOST_TOKENS + 1)), slope)


def _run_openings(evidence: Evidence, words: Problem) -> Problem:
    """In running text any word may open a run, behind `▁`, though a list of words never shows it there."""
    table = evidence.training
    opens = ~table.joined & np.roll(table.joined, -1)
    share = table.count[opens].sum() / max(table.count[opens | table.joined].sum(), 1)
    rows = [row for row, word in enumerate(words.words) if word[0] != WORD_START and len(word) < LONGEST_WORD]
    opened = [WORD_START + words.words[row] for row in rows]
    # Only a standard `▁c` may become a token without having been seen.
    counts = words.counts[rows] * np.fromiter(map(is_cjk_word_start, opened), bool)
    return Problem(opened, counts, share * words.cost[rows], share * words.slope[rows])


def demand_of(evidence: Evidence, trie: Trie, settings: SearchSettings, weight: float = 1) -> Demand:
    shares, chances = expected_cuts(evidence, settings.text_weight)
    cost = np.multiply(shares[:, None], chances[:, : _MOST_TOKENS + 1], dtype=np.float32)
    words = Problem(evidence.forms, evidence.counts, cost, shares * TOKEN_COST)
    rows = np.flatnonzero((extra_tokens(evidence, trie) > 0) & (shares > 0))
    parts = [Problem([words.words[row] for row in rows.tolist()], *(each[rows] for each in words[1:]))]
    if evidence.objective == "cut":
        parts.append(_punctuation(evidence))
    if evidence.runs_together:
        parts.append(_run_openings(evidence, words))
    weighted = [part._replace(cost=weight * part.cost, slope=weight * part.slope) for part in parts]
    return Demand(weighted, evidence.allows)


def _pool(demands: list[Demand]) -> tuple[Problem, Array]:
    """A word of several languages is one, with the sum of their costs. Gives each one's language too."""
    numbers = Numbering()
    rows = [[numbers.numbers(part.words) for part in demand.parts] for demand in demands]
    size = len(numbers)
    counts, cost, slope = (
        np.zeros(size, np.int64),
        np.zeros((size, _MOST_TOKENS + 1), np.float32),
        np.zeros(size),
    )
    language = np.full(size, _NO_LANGUAGE, np.int32)
    while demands:
        for part, own in zip(demands.pop().parts, rows.pop(), strict=True):
            alone = np.isin(language[own], (_NO_LANGUAGE, len(demands)))
            language[own] = np.where(alone, len(demands), _SEVERAL)
            counts[own] += part.counts
            cost[own] += part.cost
            slope[own] += part.slope
    return Problem(list(numbers), counts, cost, slope), language


class JointPicker(Picker):
    def __init__(
        self,
        demands: list[Demand],
        trie: Trie,
        donor: Sequence[str],
        settings: SearchSettings,
        min_count: int,
    ) -> None:
        """Empties `demands`, to free their memory."""
        self._trie, self._donors = trie, len(donor)
        self._rules = [demand.allows for demand in demands]
        pooled, self._language = _pool(demands)
        self._lengths = np.fromiter(map(len, pooled.words), np.int8)
        super().__init__(pooled, trie, bool, settings.max_length, min_count, DISCOUNT, donor, shared=True)

    def _may_take(self, candidate: int) -> bool:
        """One of the languages that hold the string must allow it."""
        if candidate <= self._donors:
            return True
        first, piece = self.spans.holders_first, self.spelling(candidate)
        languages = set(self._language[self.spans.holders[first[candidate] : first[candidate + 1]]].tolist())
        rules = self._rules if _SEVERAL in languages else (self._rules[each] for each in languages)
        return any(allows(piece) for allows in rules)

    def _origin(self, candidate: int, piece: str) -> TokenOrigin:
        if is_cjk_word_start(piece):
            return "character"
        if candidate <= self._donors:
            return "donor"
        first = self.spans.holders_first
        holders = self.spans.holders[first[candidate] : first[candidate + 1]]
        return "word" if len(piece) > 1 and self._lengths[holders].min() == len(piece) else "subword"

    def rank(self, most: int) -> list[Addition]:
        """The best tokens, each after the characters that spell it: any beginning is a vocabulary."""
        self.grow(most)
        picked = zip(self.picks, self.pieces(), strict=True)
        return with_characters(((piece, self._origin(pick, piece)) for pick, piece in picked), self._trie)[
            :most
        ]
