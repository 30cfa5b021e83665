"""PolyPlex's tiers 2 and 3: batches of whole words and of subwords, in both orders."""

from typing import Literal

from pydantic import Field

from duplex_vocab.settings import Settings
from duplex_vocab.vocab.evidence import Evidence
from duplex_vocab.vocab.growth import Addition, Attempt, Growth, Stop, pieces_of, with_characters
from duplex_vocab.vocab.lattice import Trial
from duplex_vocab.vocab.subwords import rank_subwords
from duplex_vocab.vocab.targets import reaches
from duplex_vocab.vocab.trie import Trie
from duplex_vocab.vocab.words import rank_words

Tier = Literal["word", "subword"]
ORDERS: dict[str, tuple[Tier, Tier]] = {
    "words first": ("word", "subword"),
    "subwords first": ("subword", "word"),
}
_RESERVE = 2000


class RecipeSettings(Settings):
    word_batch: int = Field(250, ge=1)
    """Whole words added at a time."""
    subword_batch: int = Field(1000, ge=1)
    """Subwords added at a time."""
    subword_model_size: int = Field(16000, ge=1)
    """Pieces, beyond single characters, in the Unigram model that proposes subwords."""


def grow_by_recipe(
    evidence: Evidence, trie: Trie, characters: list[str], settings: RecipeSettings, budget: int | None = None
) -> Growth:
    """Keep the order that reaches the target with fewer tokens, else the one that cuts less."""
    grown = [_Order(evidence, trie, settings, budget).run(name, characters) for name in ORDERS]

    def merit(growth: Growth) -> tuple[float, int]:
        attempt = growth.attempts[0]
        return (-1 if attempt.stop == "target" else attempt.cut_rate, attempt.tokens)

    best, other = sorted(grown, key=merit)
    return best.model_copy(update={"attempts": best.attempts + other.attempts})


class _Order:
    def __init__(self, evidence: Evidence, trie: Trie, settings: RecipeSettings, budget: int | None) -> None:
        self.evidence, self.settings, self.budget = evidence, settings, budget
        self.base = trie
        self.trial = Trial(evidence.select, trie)
        self.additions: list[Addition] = []
        self.reserve: list[Addition] = []
        self.curve = [(0, self.trial.cuts.rate)]

    def run(self, name: str, characters: list[str]) -> Growth:
        if characters:
            self._keep(self._try([(character, "subword") for character in characters]))
        tiers = []
        stops = []
        for tier in ORDERS[name]:
            stops.append(self._finished() or self._add_tier(tier))
            tiers.append((f"{tier}s", len(self.additions)))
        stop = self._finished() or ("no_gain" if "no_gain" in stops else "no_candidates")
        attempt = Attempt(
            name=name, tokens=len(self.additions), cut_rate=self.curve[-1][1], stop=stop, curve=self.curve
        )
        reserve = [
            each for each in with_characters(self.reserve, self.trial.trie) if each[0] not in self.trial.trie
        ]
        return Growth(additions=self.additions, reserve=reserve, attempts=[attempt], tiers=tiers)

    def _finished(self) -> Stop | None:
        if self.budget is not None:
            return "budget" if len(self.additions) >= self.budget else None
        return "target" if reaches(self.trial.cuts, self.evidence.target) else None

    def _try(self, batch: list[Addition]) -> list[Addition]:
        batch = [each for each in with_characters(batch, self.trial.trie) if each[0] not in self.trial.trie]
        batch = batch if self.budget is None else batch[: self.budget - len(self.additions)]
        self.trial.add(pieces_of(batch))
        return batch

    def _keep(self, batch: list[Addition]) -> None:
        self.additions += batch
        self.curve.append((len(self.additions), self.trial.cuts.rate))

    def _add_tier(self, tier: Tier) -> Stop:
        if tier == "word":
            ranked, size = rank_words(self.evidence, self.trial.trie), self.settings.word_batch
        else:
            ranked = rank_subwords(self.evidence, self.trial.trie, self.settings.subword_model_size)
            size = self.settings.subword_batch
        for first in range(0, len(ranked), size):
            self.reserve = [(piece, tier) for piece in ranked[first : first + size + _RESERVE]]
            before = self.trial.cuts
            batch = self._try(self.reserve[:size])
            if self.trial.cuts.cut >= before.cut:
                self.trial = Trial(self.evidence.select, self.base)
                self.trial.add(pieces_of(self.additions))
                return "no_gain"
            self._keep(batch)
            if stop := self._finished():
                return stop
        return "no_candidates"
