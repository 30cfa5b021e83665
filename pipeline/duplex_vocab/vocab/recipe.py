"""PolyPlex's tiers 2 and 3: batches of whole words and of subwords, in both orders."""

import io
from typing import Literal

import regex
from pydantic import Field
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from duplex_vocab.core.settings import Settings
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.growth import (
    Addition,
    Attempt,
    Evidence,
    Growth,
    Stop,
    extra_tokens,
    pieces_of,
    reaches,
    with_characters,
)
from duplex_vocab.vocab.lattice import Trial, Trie

Tier = Literal["word", "subword"]
# A tie goes to the first.
ORDERS: dict[str, tuple[Tier, Tier]] = {
    "subwords first": ("subword", "word"),
    "words first": ("word", "subword"),
}

# The numbers below are those of PolyPlex's notebook.
# A candidate is seen twice. It is letters and marks, with apostrophes, hyphens and joiners only inside.
_LEAST_USES = 2
_WORD_FORM = regex.compile(rf"{WORD_START}?[\p{{L}}\p{{M}}]+(?:['’\-‐\u200c\u200d]+[\p{{L}}\p{{M}}]+)*")
# The subword model sees no form more often than this.
_MOST_REPEATS = 50
# A batch helps if it lowers the cut rate by more than this. A tier ends when so many in a row do not.
_LEAST_GAIN, _MOST_FAILURES = 0.0001, 4
_MOST_TOKENS_A_TIER = 20_000


class RecipeSettings(Settings):
    word_batch: int = Field(250, ge=1)
    """Whole words added at a time."""
    subword_batch: int = Field(1000, ge=1)
    """Subwords added at a time."""
    subword_model_size: int = Field(40_000, ge=1)
    """Pieces, beyond single characters, in the Unigram model that proposes subwords."""


def _long_forms(evidence: Evidence, trie: Trie) -> list[tuple[str, int, int]]:
    """The candidates of two or more tokens, each with its uses and its tokens beyond the first."""
    forms = zip(evidence.forms, evidence.counts.tolist(), extra_tokens(evidence, trie).tolist(), strict=True)
    return sorted(
        (form, uses, extra)
        for form, uses, extra in forms
        if extra and uses >= _LEAST_USES and _WORD_FORM.fullmatch(form)
    )


def rank_words(evidence: Evidence, trie: Trie) -> list[str]:
    """Tier 2: whole words, by the frames that they would save, which is uses × (tokens − 1)."""
    ranked = sorted((-uses * extra, form) for form, uses, extra in _long_forms(evidence, trie))
    return [form for _, form in ranked if evidence.allows(form)]


def rank_subwords(evidence: Evidence, trie: Trie, model_size: int) -> list[str]:
    """Tier 3: the new pieces of a Unigram model of the same forms, likeliest first."""
    text = [form for form, uses, _ in _long_forms(evidence, trie) for _ in range(min(uses, _MOST_REPEATS))]
    if not text:
        return []
    model = io.BytesIO()
    SentencePieceTrainer.train(
        # The result depends on the order of the input and on the number of threads.
        sentence_iterator=iter(text),
        num_threads=1,
        model_writer=model,
        vocab_size=model_size + len(set("".join(text))) + 3,
        hard_vocab_limit=False,
        character_coverage=1.0,
        # Each form has its word start already, unless it stands within running text.
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    trained = SentencePieceProcessor(model_proto=model.getvalue())
    ranked = sorted((-trained.get_score(index), trained.id_to_piece(index)) for index in range(len(trained)))
    return [
        piece
        for _, piece in ranked
        if len(piece.removeprefix(WORD_START)) > 1 and piece not in trie and evidence.allows(piece)
    ]


def grow_by_recipe(
    evidence: Evidence, trie: Trie, characters: list[str], settings: RecipeSettings, budget: int | None = None
) -> Growth:
    """Keep the order that reaches the target with fewer tokens, else the one that cuts less."""
    grown = [_Order(evidence, trie, settings, budget).grow(name, characters) for name in ORDERS]

    def merit(growth: Growth) -> tuple[float, int]:
        attempt = growth.attempts[0]
        return (-1 if attempt.stop == "target" else attempt.cut_rate, attempt.tokens)

    best, other = sorted(grown, key=merit)
    return best.model_copy(update={"attempts": best.attempts + other.attempts})


class _Order:
    """One order of the two tiers. Batches are tried on `select`, and kept once one of them helps."""

    def __init__(self, evidence: Evidence, trie: Trie, settings: RecipeSettings, budget: int | None) -> None:
        self.evidence, self.base, self.settings, self.budget = evidence, trie, settings, budget
        self.trial = Trial(evidence.select, trie)
        self.kept: list[Addition] = []
        self.on_trial: list[Addition] = []
        self.curve = [(0, self.trial.cuts.rate)]

    def grow(self, name: str, characters: list[str]) -> Growth:
        if characters:
            self._try([(character, "subword") for character in characters])
            self._keep()
        tiers, stops = [], []
        for tier in ORDERS[name]:
            stops.append(self._finished() or self._add_tier(tier))
            tiers.append((f"{tier}s", len(self.kept)))
        stop = self._finished() or ("no_gain" if "no_gain" in stops else "no_candidates")
        attempt = Attempt(
            name=name, tokens=len(self.kept), cut_rate=self.curve[-1][1], stop=stop, curve=self.curve
        )
        return Growth(additions=self.kept, attempts=[attempt], tiers=tiers)

    def _add_tier(self, tier: Tier) -> Stop:
        if tier == "word":
            ranked, size = rank_words(self.evidence, self.trial.trie), self.settings.word_batch
        else:
            ranked = rank_subwords(self.evidence, self.trial.trie, self.settings.subword_model_size)
            size = self.settings.subword_batch
        ranked, failures = ranked[:_MOST_TOKENS_A_TIER], 0
        for first in range(0, len(ranked), size):
            self._try([(piece, tier) for piece in ranked[first : first + size]])
            if self.curve[-1][1] - self.trial.cuts.rate > _LEAST_GAIN:
                self._keep()
                failures = 0
                if stop := self._finished():
                    return stop
            elif (failures := failures + 1) == _MOST_FAILURES:
                break
        if not failures:
            return "no_candidates"
        self.trial, self.on_trial = Trial(self.evidence.select, self.base), []
        self.trial.add(pieces_of(self.kept))
        return "no_gain"

    def _try(self, batch: list[Addition]) -> None:
        batch = [each for each in with_characters(batch, self.trial.trie) if each[0] not in self.trial.trie]
        if self.budget is not None:
            batch = batch[: self.budget - len(self.kept) - len(self.on_trial)]
        self.trial.add(pieces_of(batch))
        self.on_trial += batch

    def _keep(self) -> None:
        self.kept, self.on_trial = self.kept + self.on_trial, []
        self.curve.append((len(self.kept), self.trial.cuts.rate))

    def _finished(self) -> Stop | None:
        if self.budget is not None:
            return "budget" if len(self.kept) >= self.budget else None
        return "target" if reaches(self.trial.cuts, self.evidence.target) else None
