"""The sums behind a tokenizer's figures. They add up over languages, and over parts of a long table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from duplex_vocab.measure.cuts import CutCounter, Objective
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.placement import Moves, fit_streams
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import COLUMNS, Array, Numbering, Status, WordTable

# Counting takes some hundred bytes a row, so a long table is counted in parts.
_PART_ROWS = 2_000_000


@dataclass
class Totals:
    groups: list[str]
    cut_by_group: Array
    words_by_group: Array
    sums: Counter[str] = field(default_factory=Counter)
    # What losing no token costs, by mode, if that was asked for.
    moves: dict[str, Moves] = field(default_factory=dict)

    @property
    def cut(self) -> int:
        return int(self.cut_by_group.sum())

    @property
    def words(self) -> int:
        return int(self.words_by_group.sum())


def add_up(parts: Iterable[Totals]) -> Totals:
    """Groups of the same name become one."""
    parts, names = list(parts), Numbering()
    group = np.concatenate([names.numbers(part.groups) for part in parts])
    return Totals(
        list(names),
        np.bincount(group, np.concatenate([part.cut_by_group for part in parts]), len(names)),
        np.bincount(group, np.concatenate([part.words_by_group for part in parts]), len(names)),
        sum((part.sums for part in parts), Counter()),
        {mode: reduce(add, (part.moves[mode] for part in parts)) for mode in parts[0].moves},
    )


def _whole_streams(table: WordTable) -> Iterator[WordTable]:
    ends = np.flatnonzero(table.status == Status.LAST) + 1
    if len(table) <= _PART_ROWS or len(table) not in ends[-1:]:
        yield table
        return
    bounds = sorted({0, *ends[np.searchsorted(ends, range(_PART_ROWS, len(table), _PART_ROWS))], len(table)})
    columns = [*COLUMNS, *["onset_ms"] * (table.onset_ms is not None)]
    for begin, end in pairwise(bounds):
        yield replace(table, **{name: getattr(table, name)[begin:end] for name in columns})


def _moves(table: WordTable, tokens: Array, frame_ms: int) -> dict[str, Moves]:
    """How far the words that write a token move, under shifting and under fitting."""
    assert table.onset_ms is not None
    writes, is_last = tokens > 0, table.status == Status.LAST
    onsets, stream = table.onset_ms[writes], (np.cumsum(is_last) - is_last)[writes]
    # A queue's backlog is its running surplus above the lowest so far; a last word's frames empty it.
    surplus = np.concatenate([[0], np.cumsum(tokens - table.frames)[:-1]])[: len(tokens)]
    own, delays = onsets // frame_ms, (surplus - np.minimum.accumulate(surplus))[writes]
    moves = {"shift": Moves(frame_ms), "fit": Moves(frame_ms)}
    moves["shift"].add(own, own + delays)
    moves["fit"].add(own, fit_streams(onsets, tokens[writes], stream, frame_ms))
    return moves


def _count_part(
    table: WordTable, encoder: Encoder, objective: Objective, encoding: Encoding, frame_ms: int | None
) -> Totals:
    counter = CutCounter(table, objective, encoding, encoder.reserve)
    starts = encoder.token_starts(counter)
    tokens = counter.per_row(starts.tokens)
    totals = Totals(
        table.groups, counter.by_group(counter.cut_per_row(tokens)), counter.by_group(counter.weight)
    )
    totals.sums["floor"] = counter.floor().cut
    if objective == "raw":
        if frame_ms:
            totals.moves = _moves(table, tokens, frame_ms)
        totals.sums.update(
            all_words=int(table.count.sum()),
            tokens=int(tokens @ table.count),
            fragments=int(counter.per_row(starts.fragments) @ table.count),
            unknown=int(counter.per_row(starts.unknown) @ table.count),
            lost=int(np.maximum(tokens - counter.available(tokens), 0) @ table.count),
        )
    return totals


def count_totals(
    table: WordTable, encoder: Encoder, objective: Objective, encoding: Encoding, frame_ms: int | None = None
) -> Totals:
    """With `frame_ms`, for a table that has its onsets, the raw totals also have their `moves`."""
    return add_up(_count_part(part, encoder, objective, encoding, frame_ms) for part in _whole_streams(table))
