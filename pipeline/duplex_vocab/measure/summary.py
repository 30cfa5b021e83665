"""The figures of `measure --json`."""

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from duplex_vocab.errors import InputError
from duplex_vocab.measure.cuts import CutCounter, Cuts
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.frames import FrameCounter, filtered_words
from duplex_vocab.measure.intervals import interval
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.measure.splits import SplitSettings, grouped_table
from duplex_vocab.measure.table import Array, Status, WordTable
from duplex_vocab.records import Stream
from duplex_vocab.tally import Tally

FORMAT_VERSION = 1


def _share(part: float, whole: float) -> float | None:
    """None where nothing was counted: that is no rate of zero."""
    return float(part / whole) if whole else None


def measure_table(table: WordTable, encoder: Encoder, rule: Rule, in_order: bool = False) -> dict[str, Any]:
    """Every figure for the rule's encoding, and the rates of both encodings where they differ.

    What shifting costs can be told only from a table whose rows are still `in_order` as spoken.
    """
    figures = _figures(table, encoder, rule, rule.encoding, in_order)
    if table.has_runs:
        both = {
            encoding: figures
            if encoding == rule.encoding
            else _figures(table, encoder, rule, encoding, False)
            for encoding in get_args(Encoding)
        }
        keys = ("cut", "cut_rate", "interval", "raw_cut", "raw_cut_rate")
        figures["encodings"] = {encoding: {key: each[key] for key in keys} for encoding, each in both.items()}
    return figures


def _figures(
    table: WordTable, encoder: Encoder, rule: Rule, encoding: Encoding, in_order: bool
) -> dict[str, Any]:
    counter = CutCounter(table, "cut", encoding)
    cut = counter.cut_per_row(counter.per_row(encoder.token_starts(counter).tokens))
    filtered, floor = Cuts(counter.words, int(cut.sum())), counter.floor()
    group_words = counter.by_group(counter.weight)
    cut_interval = interval(counter.by_group(cut), group_words)

    counter = CutCounter(table, "raw", encoding)
    starts = encoder.token_starts(counter)
    tokens = counter.per_row(starts.tokens)
    cut = counter.cut_per_row(tokens)
    raw, all_tokens = Cuts(counter.words, int(cut.sum())), int(tokens @ table.count)
    lost = int(np.maximum(tokens - counter.available(tokens), 0) @ table.count)
    figures = {
        "words": filtered.words,
        "cut": filtered.cut,
        "cut_rate": _share(filtered.cut, filtered.words),
        "interval": list(cut_interval),
        "groups": int(np.count_nonzero(group_words)),
        "floor": _share(floor.cut, floor.words),
        "raw_words": raw.words,
        "raw_cut": raw.cut,
        "raw_cut_rate": _share(raw.cut, raw.words),
        "raw_interval": list(interval(counter.by_group(cut), counter.by_group(counter.weight))),
        "raw_floor": _share(counter.floor().cut, raw.words),
        "left_out_share": _share(raw.words - filtered.words, raw.words),
        "tokens": all_tokens,
        "tokens_per_word": _share(all_tokens, int(table.count.sum())),
        "byte_fragment_rate": _share(counter.per_row(starts.fragments) @ table.count, all_tokens),
        "unknown_rate": _share(counter.per_row(starts.unknown) @ table.count, all_tokens),
        "overwrite": {"tokens_lost": lost, "tokens_lost_rate": _share(lost, all_tokens)},
    }
    if in_order:
        figures["shift"] = _shift_costs(tokens, table.frames, rule.frame_ms)
    return figures


def _shift_costs(tokens: Array, frames: Array, frame_ms: int) -> dict[str, Any]:
    # A queue's backlog is its running surplus above the lowest so far; a last word's frames empty it.
    surplus = np.concatenate([[0], np.cumsum(tokens - frames)[:-1]])
    delay = (surplus - np.minimum.accumulate(surplus))[tokens > 0]
    late = int(np.count_nonzero(delay))
    return {
        "tokens_lost": 0,
        "late_words": late,
        "late_rate": _share(late, len(delay)),
        "mean_delay_ms": _share(int(delay.sum()) * frame_ms, len(delay)),
        "max_delay_ms": int(delay.max(initial=0)) * frame_ms,
    }


def measure_counted(counter: FrameCounter, encoder: Encoder) -> dict[str, Any]:
    """The figures of the streams that a counter has collected."""
    table, grouping = grouped_table(counter, SplitSettings())
    if table.total(Status.LAST) == len(table):
        raise InputError(
            "The timings hold no word that another word follows",
            "Check the files and the language: a stream needs at least two timed words.",
        )
    figures = measure_table(table, encoder, counter.rule, in_order=True)
    dropped = {**counter.tally.dropped, "entries_without_letter_or_digit": counter.non_words}
    return {
        "format_version": FORMAT_VERSION,
        "tokenizer": encoder.name,
        "size": encoder.size,
        "stand_in": encoder.stand_in,
        "frame_ms": counter.rule.frame_ms,
        "encoding": counter.rule.encoding,
        **figures,
        "grouped_by": grouping,
        "zero_length_words": counter.zero_length_words,
        "bare_punctuation": counter.non_words,
        "dropped": dropped | filtered_words(table),
        "warnings": counter.tally.warnings,
    }


def measure_streams(
    streams: Iterable[Stream], encoder: Encoder, rule: Rule | None = None, tally: Tally | None = None
) -> dict[str, Any]:
    return measure_counted(FrameCounter(rule or Rule(), tally or Tally()).add_all(streams), encoder)
