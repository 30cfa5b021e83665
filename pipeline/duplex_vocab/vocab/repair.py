"""Pruning a scored vocabulary, then bringing back to its target each language that this pushed over."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import Language
from duplex_vocab.text.scripts import foreign_letter_pattern, letter_pattern
from duplex_vocab.vocab.em import LEAST, TrainingText
from duplex_vocab.vocab.growth import Addition, pieces_of
from duplex_vocab.vocab.lattice import Meter, Segmentation, Trie, occurrences
from duplex_vocab.vocab.pruning import REMOVING, PruneSettings, pruning_rule
from duplex_vocab.vocab.scores import Goal, is_live, live_trie, rounded
from duplex_vocab.vocab.vocabulary import Token

_ROUNDS = 6
# Pruning may be expected to raise a language's cut rate by this much.
_TOLERANCE = 0.0005


class Usage:
    """How often training takes each token, counted again only in the words where a score has changed."""

    def __init__(self, texts: Iterable[TrainingText], trie: Trie) -> None:
        self._texts, self._trie = list(texts), trie
        self._segmentations: list[Segmentation] = []

    def under(self, scores: Array) -> Array:
        """Minus infinity turns a token off."""
        if self._segmentations:
            changed = Trie(compress(self._trie.numbers, scores != self._scores))
            for segmentation in self._segmentations:
                segmentation.update(self._trie, changed, scores)
        else:
            self._segmentations = [Segmentation(text.texts, self._trie, scores) for text in self._texts]
        self._scores: Array = scores
        return sum(self.by_text(), np.zeros(len(scores))).astype(np.int64)

    def by_text(self) -> Iterator[Array]:
        for text, segmentation in zip(self._texts, self._segmentations, strict=True):
            yield segmentation.uses(text.counts, len(self._trie))


def drop_rare(usage: Usage, scores: Array, least: Array) -> tuple[Array, Array]:
    """Which tokens stay, and their uses, when each must be used `least` times."""
    on = scores > -np.inf
    while True:
        uses = usage.under(np.where(on, scores, -np.inf))
        rare = on & (uses < least)
        if not rare.any():
            return on, uses
        on &= ~rare


def shortest_repair(available: int, meets_goal: Callable[[int], bool]) -> int | None:
    """How many tokens of a list it takes to meet a goal; None if all of them do not."""
    size = bisect_left(range(available + 1), True, key=meets_goal)
    return size if size <= available else None


class PruningInput(NamedTuple):
    """What pruning needs of a language."""

    text: TrainingText
    goal: Goal
    reserve: list[Addition]
    # The scripts that its text is written in.
    scripts: Sequence[str]
    # Its `train` split, if pruning is to spare the tokens that new speech would miss.
    train: Meter | None = None


@dataclass
class Pruned:
    tokens: list[Token]
    removed: dict[str, int]
    kept_unused: dict[str, int]
    # For each repaired language: how many tokens were `restored` and how many `added`.
    repairs: dict[str, Counter[str]] = field(default_factory=dict)


def prune(
    tokens: list[Token],
    speech: Mapping[Language, PruningInput],
    settings: PruneSettings,
    penalty: float,
    min_uses: int,
) -> Pruned:
    """Grown tokens that training uses fewer than `min_uses` times go too."""
    pruner = _Pruner(tokens, speech, penalty)
    on_target = [language for language in speech if speech[language].goal.met(pruner.trie, pruner.fewest())]
    verdicts = pruner.verdicts(settings)
    pruner.on[np.flatnonzero([each in REMOVING for each in verdicts])] = False
    uses = pruner.drop_rare(min_uses)
    repairs: dict[str, Counter[str]] = {}
    for _ in range(_ROUNDS):
        mended = {language.code: done for language in on_target if (done := pruner.repair(language))}
        if not mended:
            break
        for code, done in mended.items():
            repairs.setdefault(code, Counter()).update(done)
        uses = pruner.drop_rare(min_uses)

    on = pruner.on.tolist()
    live = {
        token.piece: token._replace(uses=int(count), score=float(score))
        for token, count, score, kept in zip(pruner.tokens, uses, pruner.scores, on, strict=True)
        if kept
    }
    kept = [live.pop(token.piece, token) for token in tokens if token.piece in live or not is_live(token)]
    removed = Counter(
        each or "grown_but_rare" for each, stays in zip(verdicts, on, strict=False) if not stays
    )
    spared = Counter(
        "repairs" if each in REMOVING else each
        for each, stays in zip(verdicts, on, strict=False)
        if each and stays
    )
    return Pruned(kept + list(live.values()), dict(removed), dict(spared), repairs)


class _Pruner:
    """All tokens, and every language's reserve after them, each turned on or off."""

    def __init__(self, tokens: list[Token], speech: Mapping[Language, PruningInput], penalty: float) -> None:
        self.speech, self.penalty = speech, penalty
        self.tokens = [token for token in tokens if is_live(token)]
        self.given = len(self.tokens)
        self.trie = live_trie(tokens)
        for language, each in speech.items():
            origins = dict(each.reserve)
            new = self.trie.add(pieces_of(each.reserve))
            self.tokens += [Token(piece, origin=origins[piece], languages=(language.code,)) for piece in new]
        self.scores = np.array([token.score for token in self.tokens])
        self.on = np.arange(len(self.tokens)) < self.given
        self.grown = np.array(
            [token.origin in ("word", "subword") and len(token.piece) > 1 for token in self.tokens]
        )
        self.too_rare = np.zeros_like(self.on)
        self.usage = Usage((each.text for each in speech.values()), self.trie)

    def fewest(self) -> Array:
        return np.where(self.on, -1.0, -np.inf)

    def _active(self, scores: Array, also: Array | None = None) -> Array:
        active = np.where(self.on, scores, -np.inf)
        if also is not None:
            active[also] = scores[also]
        return active

    def verdicts(self, settings: PruneSettings) -> list[str | None]:
        """Each token's rule. A script is spared where there is too little text to show what is unused.

        New speech needs the tokens that training never used about as often as training needed those that
        it used once (Good-Turing). So the loss is foretold by taking those away.
        """
        tokens = self.tokens[: self.given]
        scripts = sorted({script for each in self.speech.values() for script in each.scripts})
        once = [
            index
            for index, token in enumerate(tokens)
            if token.uses == 1 and pruning_rule(token._replace(uses=0), scripts, settings) in REMOVING
        ]
        scores, without = self._active(self.scores), self._active(self.scores)
        without[once] = -np.inf
        spared = {
            script
            for *_, own, train in self.speech.values()
            if train and train.cuts(self.trie, without).rate > train.cuts(self.trie, scores).rate + _TOLERANCE
            for script in own
        }
        letter = letter_pattern(tuple(sorted(spared))) if spared else None
        verdicts = [pruning_rule(token, scripts, settings) for token in tokens]
        return [
            "scripts_with_little_text" if letter and each in REMOVING and letter.search(token.piece) else each
            for token, each in zip(tokens, verdicts, strict=True)
        ]

    def drop_rare(self, min_uses: int) -> Array:
        """Turn off grown tokens that are used too seldom, and give every token's uses."""
        on, uses = drop_rare(self.usage, self._active(self.scores), self.grown * min_uses)
        self.too_rare |= self.on & ~on
        self.on = on
        return uses

    def repair(self, language: Language) -> Counter[str]:
        """Turn on the shortest list of tokens that meets the target. `select` sets only its length."""
        text, goal, reserve, *_ = self.speech[language]
        if goal.met(self.trie, self._active(self.scores)):
            return Counter()
        found = occurrences(text.texts, text.weights, self.trie)
        total = sum(each.text.weights.sum() for each in self.speech.values())
        new = ~self.on & (np.arange(len(found)) >= self.given)
        scores = np.where(new, rounded(np.log(np.maximum(found / total, LEAST)) - self.penalty), self.scores)

        available = ~self.on & ~self.too_rare
        following = np.array([self.trie.numbers[piece] for piece in pieces_of(reserve)], np.int64)
        following = following[available[following]]
        foreign = foreign_letter_pattern(language.unicode_scripts)
        pruned = np.array(
            [
                index
                for index in np.flatnonzero(available[: self.given])
                if not foreign.search(self.tokens[index].piece)
            ],
            np.int64,
        )
        pruned = pruned[np.argsort(-found[pruned], kind="stable")]

        def shortest(order: Array) -> Array | None:
            size = shortest_repair(
                len(order), lambda size: goal.met(self.trie, self._active(scores, order[:size]))
            )
            return None if size is None else order[:size]

        orders = (following, pruned, np.concatenate([following, pruned]))
        working = [chosen for chosen in map(shortest, orders) if chosen is not None]
        if not working:
            return Counter()
        chosen = min(working, key=len)
        self.on[chosen], self.scores[chosen] = True, scores[chosen]
        return Counter("restored" if index < self.given else "added" for index in chosen)
