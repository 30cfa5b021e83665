"""What a language's vocabulary is chosen from: `train` for candidates, `select` for when to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from duplex_vocab.measure.cuts import CutCounter, Objective, spellings_of
from duplex_vocab.measure.prepare import Prepared
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.table import Array, Numbering, Split, Status, WordTable
from duplex_vocab.text.scripts import is_unspaced_character
from duplex_vocab.vocab.lattice import Meter, marked
from duplex_vocab.vocab.pieces import can_grow
from duplex_vocab.vocab.targets import TargetSettings


@dataclass
class Evidence:
    prepared: Prepared
    objective: Objective
    encoding: Encoding
    targets: TargetSettings
    allows: Callable[[str], bool] = can_grow

    def __post_init__(self) -> None:
        self.language = self.prepared.language
        self.runs_together = self.language.unspaced and self.encoding == "running"
        self._numbers = Numbering()

    def _form(self, spelling: str) -> str:
        return spelling if self.runs_together and is_unspaced_character(spelling[0]) else marked(spelling)

    def form_numbers(self, table: WordTable) -> Array:
        """Each row's index in `forms`."""
        return self._numbers.numbers(list(map(self._form, spellings_of(table, self.objective))))[table.word]

    @cached_property
    def training(self) -> WordTable:
        return self.prepared.training_words()

    @cached_property
    def training_forms(self) -> Array:
        return self.form_numbers(self.training)

    @cached_property
    def counts(self) -> Array:
        """How often each form occurs in training."""
        return np.bincount(self.training_forms, self.training.count).astype(np.int64)

    @cached_property
    def forms(self) -> list[str]:
        """The distinct training words as a tokenizer meets them: behind `▁`, except in running text."""
        size = len(self.counts)
        return list(self._numbers)[:size]

    def is_whole_word(self, piece: str) -> bool:
        return len(piece) > 1 and piece in self._numbers

    @cached_property
    def select(self) -> Meter:
        return Meter(CutCounter(self.prepared.table.part(Split.SELECT), self.objective, self.encoding))

    @cached_property
    def target(self) -> float:
        return self.targets.for_floor(self.language, self.select.counter.floor().rate)

    def can_be_cut(self) -> Array:
        """Which training rows count in the objective."""
        status = self.training.status
        return np.asarray(status == Status.KEPT if self.objective == "cut" else status < Status.LAST)
