"""Unigram scores: probabilities by expectation-maximization, made into scores that keep words short."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import is_unspaced_character
from duplex_vocab.text.words import leading_punctuation
from duplex_vocab.vocab.characters import with_reserved_scores
from duplex_vocab.vocab.growth import Evidence, Goal
from duplex_vocab.vocab.lattice import NONE, Segmentation, Texts, Trie, marked, step
from duplex_vocab.vocab.vocabulary import RESERVED_SCORE, SCORE_STEP, Token, fault_of

# The probability of a token that the text does not use, and of a character that is no token.
LEAST = 1e-10
# LEAST to this power is still a float, so no sum below can overflow. Speech holds no longer tokens.
_LONGEST = 28
# With more, spelling out a control token could score below the token itself.
MOST_PENALTY = 30
_PENALTY_STEP = 10
# On a frozen base: where among the old scores the typical new one might best lie, and the steps from there.
_LEVELS = (0.1, 0.5, 0.9, 0.99, 0.999)
_NUDGES = np.geomspace(1, 1 / 16, 16)


class ScoreSettings(Settings):
    iterations: int = Field(6, ge=1)
    """Rounds of EM."""
    size_exponent: float = Field(0, ge=0, le=1)
    """A language weighs its number of words to this power: 0 makes all equal, 1 pools them."""
    token_penalty: float | None = Field(None, ge=0, le=MOST_PENALTY)
    """Taken from every log probability, which favours fewer tokens. Raised if a target needs it.
    Unset, it is 10 for the recipe, and 30 for the search, which counts on each word's fewest tokens."""

    def first_penalty(self, method: str) -> float:
        if self.token_penalty is not None:
            return self.token_penalty
        return MOST_PENALTY if method == "search" else _PENALTY_STEP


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


def rounded(scores: Array) -> Array:
    return np.asarray(np.rint(scores / SCORE_STEP) * SCORE_STEP)


def is_live(token: Token) -> bool:
    """Whether text may encode to the token. The base's own may span a space or hold several digits."""
    return token.kind == "text" and (token.origin != "base" or fault_of(token.piece) is None)


def live_trie(tokens: Iterable[Token]) -> Trie:
    return Trie(token.piece for token in tokens if is_live(token))


def live_scores(tokens: Iterable[Token]) -> Array:
    return np.array([token.score for token in tokens if is_live(token)])


def score_tokens(
    tokens: list[Token], corpora: list[TrainingText], goals: list[Goal], iterations: int, penalty: float
) -> tuple[list[Token], float]:
    """The tokens with their scores and uses, and the penalty in those scores."""
    trie = live_trie(tokens)
    logs = log_probabilities(corpora, trie, iterations)
    # Tokens that the text never takes keep their order, which for the donor's is by frequency.
    logs = np.where(logs > np.log(LEAST), logs, logs - np.arange(len(logs)) / len(logs))
    goals = [goal for goal in goals if penalty < MOST_PENALTY and goal.met(trie)]
    while penalty < MOST_PENALTY and not all(goal.met(trie, rounded(logs - penalty)) for goal in goals):
        penalty = min(penalty + _PENALTY_STEP, MOST_PENALTY)
    return _with_scores(tokens, trie, rounded(logs - penalty), corpora), penalty


def _with_scores(tokens: list[Token], trie: Trie, scores: Array, corpora: list[TrainingText]) -> list[Token]:
    """The tokens with these scores of the live ones, and with their uses under them."""
    uses = sum(corpus.uses(trie, scores) for corpus in corpora) + np.zeros(len(trie), np.int64)
    score_of, uses_of = (dict(zip(trie.numbers, each.tolist(), strict=True)) for each in (scores, uses))

    def score(token: Token) -> float:
        if token.kind != "text":
            return RESERVED_SCORE
        if is_live(token):
            return float(score_of[token.piece])
        # Just below its own characters, so that it keeps its id and is never chosen.
        return max(sum(score_of.get(character, 0) for character in token.piece) - 1, RESERVED_SCORE)

    return with_reserved_scores(
        [token._replace(score=score(token), uses=uses_of.get(token.piece, 0)) for token in tokens]
    )


def _split_scores(pieces: list[str], trie: Trie, scores: Array) -> Array:
    """The score of each piece's best segmentation; minus infinity if that holds an unknown character."""
    segmentation = Segmentation(Texts.of(pieces), trie, scores)
    unknown = np.where(segmentation.starts > 0, -np.inf, 0)
    each = np.where(segmentation.tokens != NONE, scores[segmentation.tokens], unknown)
    return np.add.reduceat(each, segmentation.texts.offsets[:-1])


def score_new_tokens(tokens: list[Token], corpora: list[TrainingText], iterations: int) -> list[Token]:
    """The tokens with their scores and uses, where the first ones are frozen."""
    trie, scores = live_trie(tokens), live_scores(tokens)
    frozen = sum(token.origin == "frozen" for token in tokens if is_live(token))
    if not corpora:
        scores[frozen:] = rounded(scores[:frozen].min())
    elif len(trie) > frozen:
        scores = _fitted_scores(trie, scores[:frozen], _pooled(corpora), iterations)
    return _with_scores(tokens, trie, scores, corpora)


def _pooled(texts: list[TrainingText]) -> TrainingText:
    codes = np.concatenate([text.texts.codes for text in texts])
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(text.texts.offsets) for text in texts)]))
    counts, weights = (np.concatenate([text[field] for text in texts]) for field in (1, 2))
    return TrainingText(Texts(codes, offsets), counts, weights)


def _fitted_scores(trie: Trie, old: Array, text: TrainingText, iterations: int) -> Array:
    """EM ranks the new tokens. Their level is then set, and each is nudged, to give the fewest tokens."""
    pieces = list(trie.numbers)[len(old) :]
    logs = log_probabilities([text], trie, iterations)[len(old) :]
    fewest = Segmentation(text.texts, trie)
    least, used = fewest.lengths(), fewest.uses(text.counts, len(trie))[len(old) :] > 0
    single = np.array([len(piece) == 1 for piece in pieces])
    lowest, highest = rounded(np.array([old.min(), min(old.max(), -1)]))

    def complete(new: Array) -> Array:
        new = rounded(np.clip(new, lowest, highest))
        # A token that scores below its own parts would never be taken.
        parts = _split_scores(pieces, trie, np.concatenate([old, np.where(single, new, -np.inf)]))
        return np.concatenate([old, np.where(single, new, np.maximum(new, rounded(parts) + 2 * SCORE_STEP))])

    def excess(scores: Array) -> float:
        return float((Segmentation(text.texts, trie, scores).lengths() - least) @ text.counts)

    typical = np.median(logs[used]) if used.any() else 0
    best = scores = min((complete(logs - typical + level) for level in np.quantile(old, _LEVELS)), key=excess)
    best_excess = np.inf
    for nudge in _NUDGES:
        taken = Segmentation(text.texts, trie, scores)
        surplus = (taken.lengths() - least) * text.counts
        if surplus.sum() < best_excess:
            best, best_excess = scores, surplus.sum()
        pull = fewest.uses(surplus, len(trie)) - taken.uses(surplus, len(trie))
        scores = complete((scores + nudge * np.sign(pull))[len(old) :])
    return best
