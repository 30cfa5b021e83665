"""Unigram scores by expectation-maximization, and the pruning of the donor's tokens that go unused."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import regex
from numba import njit
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import (
    foreign_letter_pattern,
    is_unspaced_character,
    letter_pattern,
    resolve_language,
)
from duplex_vocab.text.words import WORD_START, leading_punctuation
from duplex_vocab.vocab.characters import with_reserved_scores
from duplex_vocab.vocab.growth import Evidence, Goal
from duplex_vocab.vocab.lattice import (
    NONE,
    Segmentation,
    Texts,
    Trie,
    longest_text,
    marked,
    occurrences,
    step,
)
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
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]")
_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_HAN_AND_KANA = ("Hani", "Hira", "Kana")
_LEAST_SCRIPT_SHARE = 0.02
_REMOVING = ("unused_donor_words", "unused_symbol_runs", "unused_word_starts")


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
    room = longest_text(offsets) + 1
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


class PruneSettings(Settings):
    enabled: bool = True
    """Whether to drop the donor's unused tokens and the unused `▁c` of Han and kana."""
    longest_operator: int = Field(3, ge=0)
    """A run of ASCII punctuation up to this long is a code piece, and stays."""
    keep: list[Literal["code_pieces", "emoji", "scripts_without_text"]] = Field(default_factory=list)
    """Which of the donor's tokens keep their rows in the search, used or not. The recipe keeps all three."""


def is_code_piece(piece: str, longest_operator: int) -> bool:
    """ASCII with a tab or line break, or letters and punctuation; camelCase; or an operator."""
    text = piece.removeprefix(WORD_START)
    if not text.isascii():
        return False
    if regex.fullmatch(f"{_PUNCTUATION}+", text):
        return len(text) <= longest_operator
    return regex.search(rf"\s|[a-z][A-Z]|{_PUNCTUATION}", text) is not None


def is_cjk_word_start(piece: str) -> bool:
    return (
        len(piece) == 2
        and piece[0] == WORD_START
        and letter_pattern(_HAN_AND_KANA).match(piece[1]) is not None
    )


def scripts_with_text(scripts: Collection[str], text: TrainingText) -> list[str]:
    """Those of a language's scripts that its text is written in: a few hanja do not make Korean text Han."""
    counts = np.bincount(text.texts.codes, np.repeat(text.counts, np.diff(text.texts.offsets)))
    seen = {chr(code): counts[code] for code in np.flatnonzero(counts).tolist()}
    letters = {
        script: sum(count for character, count in seen.items() if letter_pattern((script,)).match(character))
        for script in scripts
    }
    return [
        script for script, count in letters.items() if count > _LEAST_SCRIPT_SHARE * sum(letters.values())
    ]


def asked_for(piece: str, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """Why the config keeps this token of the donor's out of the search's competition, if it does."""
    if "scripts_without_text" in settings.keep and foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if "emoji" in settings.keep and _EMOJI.search(piece):
        return "emoji"
    if "code_pieces" in settings.keep and is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return None if settings.enabled else "pruning_disabled"


def pruning_rule(token: Token, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """The rule that removes or keeps an unused token; None for a token that pruning does not concern."""
    piece = token.piece
    word_start = is_cjk_word_start(piece) and token.origin in ("donor", "character")
    if token.uses or not settings.enabled or not (word_start or token.origin == "donor"):
        return None
    if foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if word_start:
        return "unused_word_starts"
    if len(piece.removeprefix(WORD_START)) == 1:
        return "single_characters"
    if _EMOJI.search(piece):
        return "emoji"
    if is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return "unused_donor_words" if foreign_letter_pattern(()).search(piece) else "unused_symbol_runs"


class Pruned(NamedTuple):
    tokens: list[Token]
    # Counts by reason.
    removed: dict[str, int]
    kept_unused: dict[str, int]
    # For each language that pruning pushed over its target: how many tokens were `restored`.
    repairs: dict[str, dict[str, int]]


def prune(
    tokens: list[Token],
    texts: Mapping[str, TrainingText],
    goals: Mapping[str, Goal],
    scripts: Collection[str],
    settings: PruneSettings,
) -> Pruned:
    """Remove unused tokens by the rules, and bring back to its target each language that this pushed over."""
    trie, scores = live_trie(tokens), live_scores(tokens)
    rules = {token.piece: pruning_rule(token, scripts, settings) for token in tokens if is_live(token)}
    on = np.array([rule not in _REMOVING for rule in rules.values()])
    repairs = {}
    for code, goal in goals.items():
        if not goal.met(trie, np.where(on, scores, -np.inf)) and goal.met(trie, scores):
            restored = _repair(code, texts[code], goal, trie, scores, on)
            on[restored] = True
            repairs[code] = {"restored": len(restored)}

    removed: Counter[str] = Counter()
    kept_unused: Counter[str] = Counter()
    for rule, stays in zip(rules.values(), on.tolist(), strict=True):
        if rule and stays:
            kept_unused["repairs" if rule in _REMOVING else rule] += 1
        elif rule:
            removed[rule] += 1
    kept = [token for token in tokens if not is_live(token) or on[trie.numbers[token.piece]]]
    return Pruned(kept, removed, kept_unused, repairs)


def _repair(code: str, text: TrainingText, goal: Goal, trie: Trie, scores: Array, on: Array) -> Array:
    """The fewest pruned tokens of its scripts that meet the goal. `select` sets only how many."""
    pieces, foreign = list(trie.numbers), foreign_letter_pattern(resolve_language(code).unicode_scripts)
    pruned = np.array([at for at in np.flatnonzero(~on) if not foreign.search(pieces[at])], np.int64)
    pruned = pruned[np.argsort(-occurrences(text.texts, text.weights, trie)[pruned], kind="stable")]

    def meets_goal(count: int) -> bool:
        trial = np.where(on, scores, -np.inf)
        trial[pruned[:count]] = scores[pruned[:count]]
        return goal.met(trie, trial)

    return np.asarray(pruned[: bisect_left(range(len(pruned)), True, key=meets_goal)])
