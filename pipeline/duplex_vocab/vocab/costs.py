"""The search's objective: the cuts that each training word is expected to suffer at each number of tokens."""

from collections import Counter

import numpy as np

from duplex_vocab.measure.word_table import Array, Status
from duplex_vocab.text.words import WORD_START, strip_punctuation
from duplex_vocab.vocab.growth import LONGEST_WORD, Evidence, extra_tokens
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.picker import Problem
from duplex_vocab.vocab.pruning import is_cjk_word_start

# A word of more tokens is as good as cut.
MOST_TOKENS = 16
# Every token costs this much of a cut, so that a step towards a shorter word counts for something.
TOKEN_COST = 0.002
# The filtered rate does not see punctuation, but a trainer does: each of its tokens costs this much of a cut.
_PUNCTUATION_COST = 0.01
_LONGEST = 40
# Each estimate leans on a coarser one, as if that had lent it this many timed words: a length on the next
# shorter, a word's tempo on the average, a tempo's chances on its length's, and a word's on its tempo's.
_LENGTH_PRIOR, _TEMPO_PRIOR, _BAND_PRIOR, _WORD_PRIOR = 10, 6, 30, 100
_TEMPO_BANDS = (0.3, 0.37, 0.43, 0.49, 0.55, 0.63)
# A recording counts for a word at most this often, plus this many times what the other recordings predict.
_BURST_ALLOWANCE, _BURST_FACTOR = 2, 3


class _Timed:
    """The training rows that have frames."""

    def __init__(self, evidence: Evidence) -> None:
        table, rows = evidence.training, evidence.training.status < Status.LAST
        self.form, self.count, self.group = (
            evidence.training_forms[rows],
            table.count[rows],
            table.group[rows],
        )
        self.frames = np.minimum(table.frames[rows], MOST_TOKENS)
        self._cuttable = self.count
        if evidence.objective == "cut":
            self._cuttable = self.count * (table.status[rows] == Status.KEPT)
        self.totals = np.bincount(self.form, self.count, len(evidence.forms))

    def cuts(self, key: Array, keys: int) -> tuple[Array, Array]:
        """For each key: its words that would be cut at 0 to MOST_TOKENS tokens, and all its words."""
        width = MOST_TOKENS + 2
        cells = np.bincount(key.astype(np.int64) * width + self.frames + 1, self._cuttable, keys * width)
        return cells.reshape(keys, width).cumsum(axis=1)[:, :-1], np.bincount(key, self.count, keys)

    def blend(self, key: Array, coarser: Array, prior: float) -> Array:
        cuts, words = self.cuts(key, len(coarser))
        return np.asarray((cuts + prior * coarser) / (words + prior)[:, None])


def _chances_by_length(timed: _Timed, lengths: Array) -> Array:
    cuts, words = timed.cuts(lengths[timed.form], _LONGEST + 1)
    chances = np.zeros(cuts.shape)
    chances[0] = cuts.sum(axis=0) / max(words.sum(), 1)
    for length in range(1, _LONGEST + 1):
        chances[length] = (cuts[length] + _LENGTH_PRIOR * chances[length - 1]) / (
            words[length] + _LENGTH_PRIOR
        )
    return chances


def _chances_by_word(timed: _Timed, lengths: Array, by_length: Array) -> Array:
    """Cuts are rare, so a word's tempo (its mean rank in frames among its length) shows far sooner."""
    form, length, width = timed.form, lengths[timed.form], MOST_TOKENS + 1
    counts = np.bincount(length * width + timed.frames, timed.count, len(by_length) * width).reshape(
        -1, width
    )
    ranks = ((counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1))[
        length, timed.frames
    ]
    sums = np.bincount(form, timed.count * ranks, len(lengths)) + _TEMPO_PRIOR / 2
    uses, bands = timed.totals + _TEMPO_PRIOR, len(_TEMPO_BANDS) + 1
    # Each use is banded by the word's other uses, as a new one would be.
    row_band = np.searchsorted(_TEMPO_BANDS, (sums[form] - ranks) / (uses[form] - 1))
    by_band = timed.blend(length * bands + row_band, np.repeat(by_length, bands, axis=0), _BAND_PRIOR)
    return timed.blend(
        form, by_band[lengths * bands + np.searchsorted(_TEMPO_BANDS, sums / uses)], _WORD_PRIOR
    )


def _counts_without_bursts(timed: _Timed) -> Array:
    """A name or topic that fills one recording will not fill the next."""
    pairs, pair = np.unique((timed.form.astype(np.int64) << 32) + timed.group, return_inverse=True)
    form, group = np.divmod(pairs, 1 << 32)
    counts, size = np.bincount(pair, timed.count), np.bincount(timed.group, timed.count)[group]
    elsewhere = timed.count.sum() - size
    predicted = np.where(
        elsewhere > 0, (timed.totals[form] - counts) * size / np.maximum(elsewhere, 1), counts
    )
    return np.bincount(
        form, np.minimum(counts, _BURST_ALLOWANCE + _BURST_FACTOR * predicted), len(timed.totals)
    )


def expected_cuts(evidence: Evidence, text_weight: float) -> tuple[Array, Array]:
    """Each form's share of speech, and its chance of being cut at 0 to MOST_TOKENS tokens."""
    table, timed = evidence.training, _Timed(evidence)
    text = np.bincount(
        evidence.training_forms, table.count * (table.status == Status.UNTIMED), len(timed.totals)
    )
    lengths = np.array(
        [min(len(strip_punctuation(form.lstrip(WORD_START))), _LONGEST) for form in evidence.forms]
    )
    by_length = _chances_by_length(timed, lengths)
    if evidence.prepared.timing == "measured":
        # Text weighs at most `text_weight` times the timed words, and no word of it more than a timed one.
        scale = min(1, text_weight * timed.totals.sum() / max(text.sum(), 1))
        weights, chances = (
            _counts_without_bursts(timed) + scale * text,
            _chances_by_word(timed, lengths, by_length),
        )
    else:  # estimated frames say nothing of a word beyond its length
        weights, chances = timed.totals + text, by_length[lengths]
    return weights / max(weights.sum(), 1), chances


def _by_tokens(words: list[str], counts: Array, weights: Array) -> Problem:
    """Strings that cost their weight for each token."""
    costs = np.arange(MOST_TOKENS + 1, dtype=np.float32)[None]
    return Problem(words, counts, weights, np.zeros(len(words), np.int64), costs)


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
    return _by_tokens(list(marks), uses, uses * _PUNCTUATION_COST / max(sum(counts), 1))


def _run_openings(evidence: Evidence, words: Problem) -> Problem:
    """In running text any word may open a run, behind `▁`, though a list of words never shows it there."""
    table = evidence.training
    opens = ~table.joined & np.roll(table.joined, -1)
    share = table.count[opens].sum() / max(table.count[opens | table.joined].sum(), 1)
    fits = [word[0] != WORD_START and len(word) < LONGEST_WORD for word in words.words]
    inner = words.take(np.flatnonzero(fits))
    opened = [WORD_START + word for word in inner.words]
    # Only a standard `▁c` may become a token without having been seen.
    counts = inner.counts * np.fromiter(map(is_cjk_word_start, opened), bool)
    return inner._replace(words=opened, counts=counts, weights=share * inner.weights)


def pose_problem(evidence: Evidence, trie: Trie, text_weight: float) -> Problem:
    """A language's words with their costs, without those that are one token already."""
    shares, chances = expected_cuts(evidence, text_weight)
    costs = (chances + TOKEN_COST * np.arange(MOST_TOKENS + 1)).astype(np.float32)
    words = Problem(evidence.forms, evidence.counts, shares, np.arange(len(shares)), costs)
    parts = [words.take(np.flatnonzero((extra_tokens(evidence, trie) > 0) & (shares > 0)))]
    if evidence.objective == "cut":
        parts.append(_punctuation(evidence))
    if evidence.runs_together:
        parts.append(_run_openings(evidence, words))
    return Problem.joined(parts)
