"""A tokenizer's figures, from sums that add up over languages and over the parts of a long table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise, product
from operator import add
from typing import Any, get_args

import numpy as np

from duplex_vocab.core import stored
from duplex_vocab.measure.cuts import CutCounter, Objective, interval
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.language_data import Collected
from duplex_vocab.measure.placement import Moves, fit_streams
from duplex_vocab.measure.rule import Encoding, Rule, filtered_words
from duplex_vocab.measure.word_table import Array, Numbering, Status, WordTable

# Counting takes some hundred bytes a row, so a long table is counted in parts.
_PART_ROWS = 2_000_000
ONE_GROUP = (
    "The interval rests on one recording, so it is only binomial: other recordings may lie far outside it."
)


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


def _add_up(parts: Iterable[Totals]) -> Totals:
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
    for begin, end in pairwise(bounds):
        yield replace(table, **{name: column[begin:end] for name, column in table.columns.items()})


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
    return _add_up(
        _count_part(part, encoder, objective, encoding, frame_ms) for part in _whole_streams(table)
    )


_Counted = dict[tuple[Encoding, Objective], Totals]


def _share(part: float, whole: float) -> float | None:
    """None where nothing was counted: that is no rate of zero."""
    return float(part / whole) if whole else None


def _count(table: WordTable, encoder: Encoder, frame_ms: int | None = None) -> _Counted:
    """`frame_ms` asks what shifting and fitting cost, for rows that are still in order as spoken."""
    counted: _Counted = {}
    for encoding, objective in product(get_args(Encoding), get_args(Objective)):
        # The encodings differ only in running text.
        same = None if table.has_runs else counted.get(("running", objective))
        counted[encoding, objective] = same or count_totals(table, encoder, objective, encoding, frame_ms)
    return counted


def measure_table(table: WordTable, encoder: Encoder, rule: Rule) -> dict[str, Any]:
    """Every figure for the rule's encoding, and the rates of both encodings where they differ."""
    return _figures(_count(table, encoder), rule, table.has_runs)


def _figures(counted: _Counted, rule: Rule, has_runs: bool) -> dict[str, Any]:
    filtered, raw = counted[rule.encoding, "cut"], counted[rule.encoding, "raw"]
    sums = raw.sums
    figures = {
        "words": filtered.words,
        **_rates(filtered),
        "groups": int(np.count_nonzero(filtered.words_by_group)),
        "floor": _share(filtered.sums["floor"], filtered.words),
        "raw_words": raw.words,
        **{f"raw_{key}": value for key, value in _rates(raw).items()},
        "raw_floor": _share(sums["floor"], raw.words),
        "left_out_share": _share(raw.words - filtered.words, raw.words),
        "tokens": sums["tokens"],
        "tokens_per_word": _share(sums["tokens"], sums["all_words"]),
        "byte_fragment_rate": _share(sums["fragments"], sums["tokens"]),
        "unknown_rate": _share(sums["unknown"], sums["tokens"]),
        "overwrite": {"tokens_lost": sums["lost"], "tokens_lost_rate": _share(sums["lost"], sums["tokens"])},
    }
    if raw.moves:
        figures["shift"] = _cost(raw.moves["shift"], "late", "delay")
        figures["fit"] = _cost(raw.moves["fit"], "moved", "move")
    if has_runs:
        figures["encodings"] = {
            encoding: {
                **_rates(counted[encoding, "cut"]),
                "raw_cut": counted[encoding, "raw"].cut,
                "raw_cut_rate": _share(counted[encoding, "raw"].cut, raw.words),
            }
            for encoding in get_args(Encoding)
        }
    return figures


def _cost(moves: Moves, adjective: str, noun: str) -> dict[str, Any]:
    return {
        "tokens_lost": 0,
        f"{adjective}_words": moves.moved,
        f"{adjective}_rate": _share(moves.moved, moves.words),
        "over_a_frame": moves.over_a_frame,
        "over_a_second": moves.over_limit,
        f"mean_{noun}_ms": _share(moves.total_ms, moves.words),
        f"max_{noun}_ms": moves.furthest_ms,
    }


def _rates(totals: Totals) -> dict[str, Any]:
    return {
        "cut": totals.cut,
        "cut_rate": _share(totals.cut, totals.words),
        "interval": list(interval(totals.cut_by_group, totals.words_by_group)),
    }


def measure_collected(collected: Collected, encoder: Encoder) -> dict[str, Any]:
    """The figures of all languages together, and of each where there are several."""
    rule, tables = collected.rule, collected.tables
    frame_ms = rule.frame_ms if collected.in_order else None
    counted = {code: _count(table, encoder, frame_ms) for code, table in tables.items()}
    pooled = {key: _add_up(each[key] for each in counted.values()) for key in next(iter(counted.values()))}
    has_runs = any(table.has_runs for table in tables.values())
    dropped = Counter(collected.tally.dropped)
    for table in tables.values():
        dropped.update(filtered_words(table))
    figures = {
        **stored.MEASUREMENT.stamp,
        "tokenizer": encoder.name,
        "size": encoder.size,
        "stand_in": encoder.stand_in,
        "languages": list(tables),
        "frame_ms": rule.frame_ms,
        "encoding": rule.encoding,
        **_figures(pooled, rule, has_runs),
        "grouped_by": collected.grouped_by,
        "zero_length_words": collected.zero_length_words if collected.in_order else None,
        "bare_punctuation": collected.non_words if collected.in_order else None,
        "dropped": {reason: count for reason, count in dropped.items() if count},
        "warnings": collected.tally.warnings,
    }
    if figures["groups"] == 1:
        collected.tally.warn(ONE_GROUP)
    if len(tables) > 1:
        figures["by_language"] = {
            code: _figures(counted[code], rule, table.has_runs) for code, table in tables.items()
        }
    return figures
