"""The search's objective: the cuts that each word is expected to suffer at each number of tokens.

The constants were chosen by benchmarks/yardstick.py, on `select`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import compress

import numpy as np
import regex

from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.word_table import Array, Numbering, Status
from duplex_vocab.text.languages import letter_pattern
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.growth import LIST_GROUP, LONGEST_WORD, Evidence
from duplex_vocab.vocab.lattice import NONE, Segmentation, Texts, Trie, marked_texts
from duplex_vocab.vocab.picker import Problem
from duplex_vocab.vocab.scores import is_cjk_word_start

# A word of more tokens is as good as cut.
MOST_TOKENS = 16
# Every token costs this much of a cut, so that a step towards a shorter word counts for something.
TOKEN_COST = 0.005
# The filtered rate does not see punctuation, but a trainer does: each of its tokens costs this much of a cut.
_PUNCTUATION_COST = 0.01
_LONGEST = 40

# Text does not tell how fast it will be spoken, so its durations are a mixture of these, against the usual.
_TEMPOS = (0.7, 0.9, 1.1)
# Words are banded by their share of the text. Each band's durations are this much of those of the one below.
_SHARE_BANDS, _HASTE = (2e-4, 6e-4, 2e-3, 6e-3), 0.92
# A word with a closing mark has this chance of a pause behind it, and is otherwise this much longer.
_PAUSE_CHANCE, _LENGTHENING = 0.45, 1.2
# Only sentences show real forms, so beside word lists they get up to this share of the text, and half of that
# at this many words. Each of their words counts this much less, as many are there by chance.
_SENTENCE_SHARE, _ENOUGH_WORDS, _CHANCE_USES = 0.5, 50_000, 0.7
# Text may weigh against the timed words as if there were this many more, as few say little of other speech.
_THIN_TIMINGS = 100_000

# Each estimate leans on a coarser one, as if that had lent it this many timed words: a length on the text's
# chances, a word's tempo on the average, a tempo's chances on its length's, and a word's on its tempo's.
_LENGTH_PRIOR, _TEMPO_PRIOR, _BAND_PRIOR, _WORD_PRIOR = 10, 6, 30, 100
_TEMPO_BANDS = (0.3, 0.37, 0.43, 0.49, 0.55, 0.63)
# A recording counts for a word at most this often, plus this many times what the other recordings predict.
_BURST_ALLOWANCE, _BURST_FACTOR = 2, 3

# The donor's words stand for those that training has not seen, which are at least this share of new speech.
# They share it by Zipf's law, from this rank on, and one with under the least share is left out.
_LEAST_UNSEEN, _FIRST_RANK, _LEAST_SHARE = 0.03, 300, 2e-6
# In running text the commonest words of one character often have no frame, and only a token that joins one
# to its neighbour saves it. So many of them are joined, each time for this much of a cut.
_JOINED_WORDS, _JOINING_GAIN = 60, 0.15
_LETTERS = regex.compile(rf"{WORD_START}?[\p{{L}}\p{{M}}]{{2,}}")


@cache
def _chances_of_text(pace_ms: int, frame_ms: int) -> Array:
    """The chance of a cut by a word's length, closing mark, band of frequency and number of tokens."""
    spread, tokens = shipped_fit().spread, np.arange(MOST_TOKENS + 1)
    factors = np.outer([1, _LENGTHENING], _HASTE ** np.arange(len(_SHARE_BANDS) + 1))
    chances = np.zeros((_LONGEST + 1, *factors.shape, len(tokens)))
    for length in range(_LONGEST + 1):
        usual = np.outer(spread.durations(pace_ms * max(length, 1)), _TEMPOS).ravel() / frame_ms
        # An onset falls anywhere in its frame, so 2.3 frames of time give two frames in 70% of cases.
        frames = factors[..., None, None] * usual
        chances[length] = np.clip(tokens[:, None] - frames, 0, 1).mean(axis=-1)
    chances[:, 1] *= 1 - _PAUSE_CHANCE
    return chances


class _Words:
    """What a language's forms are like, as far as their durations go."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.table = evidence, evidence.training
        table, paces, language = self.table, shipped_fit().paces, evidence.language
        # A language's own pace was measured on a few read sentences, so its script's counts as much.
        own = paces.usual(language, table)
        pace_ms = round(np.sqrt(own * paces.scripts.get(language.script, own)))
        self.chances = _chances_of_text(pace_ms, evidence.frame_ms)
        word = np.zeros(len(evidence.forms), np.int64)
        word[evidence.training_forms] = table.word
        pairs = zip(table.words, table.stripped_words, strict=True)
        has_mark = np.array([not word.endswith(bare) for word, bare in pairs], bool)
        lengths = np.minimum(np.fromiter(map(len, table.stripped_words), np.int64), _LONGEST)
        # A form's length and whether it has a closing mark, as one number.
        self.shapes = (2 * lengths + (has_mark & (evidence.objective == "raw")))[word]
        self._lemmas = Numbering().numbers(list(map(str.lower, table.stripped_words)))[word]

    def counts(self, rows: Array) -> Array:
        return np.bincount(self.evidence.training_forms, self.table.count * rows, len(self.shapes))

    @cached_property
    def listed_and_written(self) -> tuple[Array, Array]:
        """How often each form occurs in word lists, and in sentences without timings."""
        listed = self.table.group == self.table.groups.index(LIST_GROUP)
        return self.counts(listed), self.counts(~listed & (self.table.status == Status.UNTIMED))

    def untimed(self, share: float) -> Problem:
        """The text, as this share of speech."""
        listed, written = self.listed_and_written
        shares = (listed + written) / max(listed.sum() + written.sum(), 1)
        sentence_share = _SENTENCE_SHARE * written.sum() / (written.sum() + _ENOUGH_WORDS)
        if listed.sum() * sentence_share > written.sum():
            shares += sentence_share * (np.maximum(written - _CHANCE_USES, 0) / written.sum() - shares)
        bands = np.searchsorted(_SHARE_BANDS, np.bincount(self._lemmas, shares)[self._lemmas])
        kinds = self.shapes * self.chances.shape[2] + bands
        return _problem(self.evidence.forms, listed + written, share * shares, kinds, self.chances)

    def unseen_share(self) -> float:
        """By Good and Turing: new speech has about as many unseen words as training has words seen once."""
        counts = self.evidence.counts
        return max(float((counts == 1).sum() / max(counts.sum(), 1)), _LEAST_UNSEEN)


class _Timed:
    """The training rows that have frames."""

    def __init__(self, words: _Words) -> None:
        table, rows = words.table, words.table.status < Status.LAST
        self._words, self.counts = words, words.counts(rows)
        self._form, self._count = words.evidence.training_forms[rows], table.count[rows]
        self._group, self._frames = table.group[rows], np.minimum(table.frames[rows], MOST_TOKENS)
        self._cuttable = self._count
        if words.evidence.objective == "cut":
            self._cuttable = self._count * (table.status[rows] == Status.KEPT)

    def problem(self, share: float) -> Problem:
        """The timed words, as this share of speech."""
        counts, forms = self._counts_without_bursts(), self._words.evidence.forms
        shares = share * counts / counts.sum()
        return _problem(forms, self.counts, shares, np.arange(len(forms)), self._chances())

    def _blend(self, key: Array, coarser: Array, prior: float) -> Array:
        """For each key, the share of its words that would be cut at 0 to MOST_TOKENS tokens."""
        keys, width = len(coarser), MOST_TOKENS + 2
        cells = np.bincount(key.astype(np.int64) * width + self._frames + 1, self._cuttable, keys * width)
        cuts = cells.reshape(keys, width).cumsum(axis=1)[:, :-1]
        return np.asarray((cuts + prior * coarser) / (np.bincount(key, self._count, keys) + prior)[:, None])

    def _chances(self) -> Array:
        """Cuts are rare, so a word's tempo (its mean rank in frames among its shape) shows far sooner."""
        shapes, form, width = self._words.shapes, self._form, MOST_TOKENS + 1
        shape = shapes[form]
        by_shape = self._blend(shape, self._words.chances[:, :, 0].reshape(-1, width), _LENGTH_PRIOR)
        counts = np.bincount(shape * width + self._frames, self._count, by_shape.size).reshape(-1, width)
        ranks = (counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        rank = ranks[shape, self._frames]
        sums = np.bincount(form, self._count * rank, len(shapes)) + _TEMPO_PRIOR / 2
        uses, bands = self.counts + _TEMPO_PRIOR, len(_TEMPO_BANDS) + 1
        # Each use is banded by the word's other uses, as a new one would be.
        row_band = np.searchsorted(_TEMPO_BANDS, (sums[form] - rank) / (uses[form] - 1))
        by_band = self._blend(shape * bands + row_band, np.repeat(by_shape, bands, axis=0), _BAND_PRIOR)
        form_band = np.searchsorted(_TEMPO_BANDS, sums / uses)
        return self._blend(form, by_band[shapes * bands + form_band], _WORD_PRIOR)

    def _counts_without_bursts(self) -> Array:
        """A name or topic that fills one recording will not fill the next."""
        pairs, pair = np.unique((self._form.astype(np.int64) << 32) + self._group, return_inverse=True)
        form, group = np.divmod(pairs, 1 << 32)
        counts, size = np.bincount(pair, self._count), np.bincount(self._group, self._count)[group]
        elsewhere = self._count.sum() - size
        predicted = (self.counts[form] - counts) * size / np.maximum(elsewhere, 1)
        allowed = _BURST_ALLOWANCE + _BURST_FACTOR * np.where(elsewhere > 0, predicted, counts)
        return np.bincount(form, np.minimum(counts, allowed), len(self.counts))


def _problem(words: list[str], counts: Array, shares: Array, kinds: Array, chances: Array) -> Problem:
    costs = chances.reshape(-1, MOST_TOKENS + 1) + TOKEN_COST * np.arange(MOST_TOKENS + 1)
    return Problem(words, counts.astype(np.int64), shares, kinds, costs.astype(np.float32))


def _by_tokens(words: list[str], counts: Array, shares: Array, cost: float) -> Problem:
    """Strings that cost this much for each token."""
    costs = cost * np.arange(MOST_TOKENS + 1, dtype=np.float32)[None]
    return Problem(words, counts, shares, np.zeros(len(words), np.int64), costs)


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
    return _by_tokens(list(marks), uses, uses / max(sum(counts), 1), _PUNCTUATION_COST)


def _run_openings(evidence: Evidence, words: Problem) -> Problem:
    """In running text any word may open a run, behind `▁`, though a list of words never shows it there."""
    table = evidence.training
    opens = ~table.joined & np.roll(table.joined, -1)
    share = table.count[opens].sum() / max(table.count[opens | table.joined].sum(), 1)
    inner = words.take(np.flatnonzero([word[0] != WORD_START for word in words.words]))
    opened = [WORD_START + word for word in inner.words]
    # Only a standard `▁c` may become a token without having been seen.
    counts = inner.counts * np.fromiter(map(is_cjk_word_start, opened), bool)
    return inner._replace(words=opened, counts=counts, weights=share * inner.weights)


@dataclass
class DonorWords:
    """The donor's strings of letters, commonest first, which tell of text that training has not seen."""

    pieces: Sequence[str]
    _by_scripts: dict[tuple[str, ...], list[str]] = field(default_factory=dict)

    def spelled_like(self, evidence: Evidence) -> list[str]:
        """The words whose every three letters the training words have. In running text, every letter."""
        scripts = evidence.language.unicode_scripts
        if scripts not in self._by_scripts:
            has_letter = letter_pattern(scripts).search
            self._by_scripts[scripts] = list(filter(_LETTERS.fullmatch, filter(has_letter, self.pieces)))
        length = 1 if evidence.runs_together else 3
        pieces = self._by_scripts[scripts]
        pieces = [piece for piece in pieces if (piece[0] == WORD_START) != evidence.runs_together]
        texts = Texts.of(pieces)
        ngrams = texts.ngrams(length)
        strange = (ngrams != NONE) & ~np.isin(ngrams, Texts.of(evidence.forms).ngrams(length))
        return list(compress(pieces, texts.sums(strange) == 0))


def _by_zipfs_law(pieces: int) -> Array:
    return 1 / (_FIRST_RANK + np.arange(pieces))


def _unseen_words(words: _Words, pieces: list[str]) -> Problem:
    shares = _by_zipfs_law(len(pieces))
    shares *= words.unseen_share() / max(shares.sum(), 1)
    pieces = pieces[: int((shares >= _LEAST_SHARE).sum())]
    lengths = np.array([min(len(piece.removeprefix(WORD_START)), _LONGEST) for piece in pieces], np.int64)
    return _problem(pieces, 0 * lengths, shares[: len(pieces)], lengths, words.chances[:, 0, 0])


def _joined_words(evidence: Evidence, pieces: list[str], trie: Trie) -> Problem:
    """The donor's strings that join a short word to its neighbour. No other token may span words."""
    table, both = evidence.training, trie.copy()
    pieces = both.add(pieces)
    running = table.take(np.flatnonzero(table.joined | np.roll(table.joined, -1)))
    runs = CutCounter(running, "raw", "running")
    uses = Segmentation(marked_texts(runs.units), both).uses(runs.unit_counts(), len(both))
    seen, shares = uses[len(trie) :] / max(uses.sum(), 1), np.zeros(len(pieces))
    counts, by_rank = table.word_counts(), _by_zipfs_law(len(pieces))
    short = Counter({word: count for word, count in counts.items() if len(word) == 1})
    for word, count in short.most_common(_JOINED_WORDS):
        joins = np.flatnonzero([word in (piece[0], piece[-1]) for piece in pieces])
        # Other speech gives the word other neighbours, so its uses are shared out again by the donor's order.
        unseen = count / counts.total() * by_rank[joins] / by_rank[joins].sum()
        shares[joins] = np.maximum(shares[joins], seen[joins] + unseen)
    return _by_tokens(pieces, np.zeros(len(pieces), np.int64), shares, _JOINING_GAIN)


def _worth_posing(problem: Problem, trie: Trie) -> Problem:
    """Without the words that weigh nothing, or are one token already."""
    weighed = problem.take(np.flatnonzero(problem.weights > 0))
    texts = Texts.of(weighed.words)
    is_split = Segmentation(texts, trie).lengths() > 1
    return weighed.take(np.flatnonzero(is_split & (np.diff(texts.offsets) <= LONGEST_WORD)))


def pose_problem(evidence: Evidence, trie: Trie, text_weight: float, donor: DonorWords) -> Problem:
    """A language's words with their costs. Their weights are shares of its speech."""
    words = _Words(evidence)
    timed = _Timed(words)
    timed_words, text_words = timed.counts.sum(), sum(each.sum() for each in words.listed_and_written)
    if timed_words:
        text_words = min(text_words, text_weight * (timed_words + _THIN_TIMINGS))
    text_share = text_words / max(text_words + timed_words, 1)
    parts = [words.untimed(text_share)]
    if timed_words:
        parts.append(timed.problem(1 - text_share))
    if evidence.runs_together:
        parts += [_run_openings(evidence, part.take(np.flatnonzero(part.weights))) for part in parts]
    if evidence.objective == "cut":
        parts.append(_punctuation(evidence))
    if pieces := donor.spelled_like(evidence):
        parts.append(_unseen_words(words, pieces))
        if evidence.runs_together:
            parts.append(_joined_words(evidence, pieces, trie))
    return Problem.joined([_worth_posing(part, trie) for part in parts])
