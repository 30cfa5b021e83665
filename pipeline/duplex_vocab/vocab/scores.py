"""Turning the EM's probabilities into scores that keep words short."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.characters import with_reserved_scores
from duplex_vocab.vocab.em import LEAST, TrainingText, log_probabilities
from duplex_vocab.vocab.growth import reaches
from duplex_vocab.vocab.lattice import NONE, Meter, Segmentation, Texts, Trie
from duplex_vocab.vocab.vocabulary import RESERVED_SCORE, SCORE_STEP, Token, fault_of

# With more, spelling out a control token could score below the token itself.
MOST_PENALTY = 30
_PENALTY_STEP = 10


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


class Goal(NamedTuple):
    """A language's `select` split and the rate that it must keep."""

    meter: Meter
    target: float

    def met(self, trie: Trie, scores: Array | None = None) -> bool:
        return reaches(self.meter.cuts(trie, scores), self.target)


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
    return with_scores(tokens, trie, rounded(logs - penalty), corpora), penalty


def with_scores(tokens: list[Token], trie: Trie, scores: Array, corpora: list[TrainingText]) -> list[Token]:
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


# Scores for tokens added to a tokenizer whose own scores must stay as they are.


# Where among the old scores the typical new one might best lie.
_LEVELS = (0.1, 0.5, 0.9, 0.99, 0.999)
_STEPS = np.geomspace(1, 1 / 16, 16)


def _split_scores(pieces: list[str], trie: Trie, scores: Array) -> Array:
    """The score of each piece's best segmentation; minus infinity if that holds an unknown character."""
    segmentation = Segmentation(Texts.of(pieces), trie, scores)
    unknown = np.where(segmentation.starts > 0, -np.inf, 0)
    each = np.where(segmentation.tokens != NONE, scores[segmentation.tokens], unknown)
    return np.add.reduceat(each, segmentation.texts.offsets[:-1])


def score_new_tokens(trie: Trie, old: Array, text: TrainingText, iterations: int) -> Array:
    """Scores for the whole trie, whose first tokens keep their `old` ones.

    EM ranks the new tokens. Their level is then set, and each is nudged, to give the text its fewest tokens.
    """
    pieces = list(trie.numbers)[len(old) :]
    if not pieces:
        return old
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
    for step in _STEPS:
        taken = Segmentation(text.texts, trie, scores)
        surplus = (taken.lengths() - least) * text.counts
        if surplus.sum() < best_excess:
            best, best_excess = scores, surplus.sum()
        pull = fewest.uses(surplus, len(trie)) - taken.uses(surplus, len(trie))
        scores = complete((scores + step * np.sign(pull))[len(old) :])
    return best
