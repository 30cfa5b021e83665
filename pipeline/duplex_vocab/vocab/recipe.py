"""PolyPlex's tiers 2 and 3: batches of whole words and of subwords, in both orders."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from duplex_vocab.core.settings import Settings
from duplex_vocab.vocab.growth import (
    Addition,
    Attempt,
    Evidence,
    Growth,
    Stop,
    extra_tokens,
    pieces_of,
    rank_words,
    reaches,
    with_characters,
)
from duplex_vocab.vocab.lattice import Trial, Trie
from duplex_vocab.vocab.spans import find_spans
from duplex_vocab.vocab.vocabulary import can_grow

# Tier 3's candidates: the pieces of a SentencePiece Unigram model of the multi-token words.


_LONGEST_PIECE = 16  # sentencepiece's default
_SEEDS_A_PIECE = 6


def _seed_lines(words: list[tuple[str, int]], most: int) -> Iterator[str]:
    """The substrings that cover most text. Left to itself, the trainer would ignore the words' counts."""
    forms, counts = [form for form, _ in words], np.array([count for _, count in words])
    spans = find_spans(forms, counts, Trie(), _LONGEST_PIECE, min_count=2)
    lengths = (spans.end - spans.begin)[spans.example]
    coverage = spans.totals * lengths * (lengths > 1)
    for candidate in np.argsort(-coverage, kind="stable")[:most]:
        if coverage[candidate]:
            yield f"{spans.spelling(candidate, forms)}\t{spans.totals[candidate]}\n"


def rank_subwords(evidence: Evidence, trie: Trie, model_size: int) -> list[str]:
    """The model's pieces that are not tokens yet, likeliest first."""
    candidates = zip(
        evidence.forms, evidence.counts.tolist(), extra_tokens(evidence, trie).tolist(), strict=True
    )
    # The trainer's result depends on the order of its input and on its number of threads.
    words = sorted((form, count) for form, count, extra in candidates if extra and count and can_grow(form))
    if not words:
        return []
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder, "seeds.tsv")
        seeds.write_bytes("".join(_seed_lines(words, _SEEDS_A_PIECE * model_size)).encode())
        SentencePieceTrainer.train(
            sentence_iterator=(f"{form}\t{count}" for form, count in words),
            input_format="tsv",
            seed_sentencepieces_file=str(seeds),
            model_writer=model,
            vocab_size=model_size + len(set("".join(form for form, _ in words))) + 3,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            split_by_unicode_script=False,  # it would keep "don't" from being one piece
            split_digits=True,
            num_threads=1,
            minloglevel=2,
        )
    trained = SentencePieceProcessor(model_proto=model.getvalue())
    ranked = sorted((-trained.get_score(index), trained.id_to_piece(index)) for index in range(len(trained)))
    return [piece for _, piece in ranked if len(piece) > 1 and piece not in trie and evidence.allows(piece)]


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
