"""What a language's vocabulary is chosen from: `train` for candidates, `select` for when to stop."""

import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.cuts import CutCounter, Cuts, Objective, spellings_of
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import Array, Numbering, Split, Status, WordTable
from duplex_vocab.text.languages import Language, LanguageCode, written_scripts
from duplex_vocab.text.scripts import is_unspaced_character
from duplex_vocab.vocab.lattice import Meter, Segmentation, Texts, Trie, marked
from duplex_vocab.vocab.screening import Screen
from duplex_vocab.vocab.vocabulary import TokenOrigin, missing_characters

# The cut rate at which a language may stop growing.


class TargetSettings(Settings):
    rate: float = Field(0.01, ge=0, le=1)
    """The cut rate that is good enough."""
    margin: float = Field(0.002, ge=0, le=1)
    """No target is closer to the floor than this."""
    main_languages: list[LanguageCode] = Field(["en", "ko", "ja", "zh-Hans", "zh-Hant"])
    """These go on to the floor plus the margin, even below `rate`."""

    def for_floor(self, language: Language, floor: float) -> float:
        return max(0 if language.code in self.main_languages else self.rate, floor + self.margin)


def with_headroom(target: float, floor: Cuts, standard_errors: float) -> float:
    """A rate so far under the target that other speech of the same kind should meet it too."""
    # Words without a frame move the floor and the rate alike, so only the cuts above the floor are chance.
    above = min(target - floor.rate, 1)
    error = math.sqrt(above * (1 - above) / max(floor.words, 1))
    return max(floor.rate, target - standard_errors * error)


def reaches(cuts: Cuts, target: float) -> bool:
    return cuts.rate <= target + 1e-12  # a rate equal to the target must not miss it by rounding


@dataclass
class Evidence:
    prepared: Prepared
    objective: Objective
    encoding: Encoding
    targets: TargetSettings
    screen: Screen = field(default_factory=Screen)

    @property
    def language(self) -> Language:
        return self.prepared.language

    @property
    def runs_together(self) -> bool:
        return self.language.unspaced and self.prepared.encoding(self.encoding) == "running"

    @cached_property
    def training(self) -> WordTable:
        return self.screen.words(self.prepared.training_words())

    @cached_property
    def allows(self) -> Callable[[str], bool]:
        """Whether a string drawn from the training words may become a token."""
        sole_holders = self.prepared.sole_holders
        return self.screen.predicate(self.forms, self.training_forms, self.training, sole_holders)

    @cached_property
    def scripts(self) -> tuple[str, ...]:
        return written_scripts(self.language, self.training.word_counts())

    @cached_property
    def _forms_and_rows(self) -> tuple[Numbering, Array]:
        table, numbers = self.training, Numbering()
        spellings = spellings_of(table, self.objective)
        if not self.runs_together:
            return numbers, numbers.numbers(list(map(marked, spellings)))[table.word]
        # In running text only a run's first word follows a space. A word on its own stands for any other.
        unspaced = np.array([is_unspaced_character(spelling[0]) for spelling in spellings], bool)[table.word]
        spaced = ~table.joined & (np.roll(table.joined, -1) | ~unspaced)
        kinds, rows = np.unique(2 * table.word.astype(np.int64) + spaced, return_inverse=True)
        forms = [
            marked(spellings[kind // 2]) if kind % 2 else spellings[kind // 2] for kind in kinds.tolist()
        ]
        return numbers, numbers.numbers(forms)[rows]

    @property
    def training_forms(self) -> Array:
        """Each training row's index in `forms`."""
        return self._forms_and_rows[1]

    @cached_property
    def counts(self) -> Array:
        """How often each form occurs in training."""
        return np.bincount(self.training_forms, self.training.count).astype(np.int64)

    @cached_property
    def forms(self) -> list[str]:
        """The distinct training words as a tokenizer meets them: behind `▁` where they follow a space."""
        return list(self._forms_and_rows[0])

    def is_whole_word(self, piece: str) -> bool:
        return len(piece) > 1 and piece in self._forms_and_rows[0]

    def meter(self, split: Split) -> Meter:
        table = self.prepared.table.part(split)
        return Meter(CutCounter(table, self.objective, self.encoding, self.screen.settings.reserve))

    @cached_property
    def select(self) -> Meter:
        return self.meter(Split.SELECT)

    @cached_property
    def target(self) -> float:
        return self.targets.for_floor(self.language, self.select.counter.floor().rate)

    def can_be_cut(self) -> Array:
        """Which training rows count in the objective."""
        status = self.training.status
        return np.asarray(status == Status.KEPT if self.objective == "cut" else status < Status.LAST)


# What growing a language gives, by either method.


Stop = Literal["target", "budget", "size", "no_candidates", "no_gain"]
Addition = tuple[str, TokenOrigin]


class Attempt(BaseModel):
    """One method or order that was tried."""

    name: str
    tokens: int
    cut_rate: float
    stop: Stop
    # (tokens added, cut rate on select)
    curve: list[tuple[int, float]]


class Growth(BaseModel):
    # Most useful first, so that any beginning of the list is a smaller vocabulary.
    additions: list[Addition]
    # What would have come next, for repairs.
    reserve: list[Addition]
    # The one that was kept comes first.
    attempts: list[Attempt]
    # For the recipe: each tier in the order run, with the number of additions at its end.
    tiers: list[tuple[str, int]] = []

    def cut_to(self, size: int) -> "Growth":
        """What a budget leaves. The attempts still show the whole curve, for choosing another size."""
        if size >= len(self.additions):
            return self
        attempts = [self.attempts[0].model_copy(update={"stop": "budget"}), *self.attempts[1:]]
        tiers = [(tier, min(end, size)) for tier, end in self.tiers]
        return Growth(additions=self.additions[:size], reserve=[], attempts=attempts, tiers=tiers)


def with_characters(additions: Iterable[Addition], known: Container[str]) -> list[Addition]:
    """The additions, each preceded by those of its characters that are not tokens yet."""
    complete: dict[str, TokenOrigin] = {}
    for piece, origin in additions:
        if len(piece) > 1:
            for character in missing_characters([piece], known):
                complete.setdefault(character, "character")
        complete.setdefault(piece, origin)
    return list(complete.items())


def as_additions(pieces: Iterable[str], evidence: Evidence) -> list[Addition]:
    return [(piece, "word" if evidence.is_whole_word(piece) else "subword") for piece in pieces]


def pieces_of(additions: Iterable[Addition]) -> list[str]:
    return [piece for piece, _ in additions]


# Tier 2's candidates: whole words.


# Longer entries are addresses or text that lost its spaces, not words.
LONGEST_WORD = 64


def extra_tokens(evidence: Evidence, trie: Trie) -> Array:
    """How many tokens beyond the first each training form takes; 0 for overlong ones."""
    texts = Texts.of(evidence.forms)
    return np.asarray((Segmentation(texts, trie).lengths() - 1) * (np.diff(texts.offsets) <= LONGEST_WORD))


def rank_words(evidence: Evidence, trie: Trie) -> list[str]:
    """The forms of two or more tokens, by the frames that they would save: count × (tokens − 1)."""
    saved = (evidence.counts * extra_tokens(evidence, trie)).tolist()
    ranked = sorted((-frames, form) for frames, form in zip(saved, evidence.forms, strict=True) if frames)
    return [form for _, form in ranked if evidence.allows(form)]
