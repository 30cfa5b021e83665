"""The figures of `measure --json`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import numpy as np

from duplex_vocab.corpora.read import ReadOptions
from duplex_vocab.corpora.walk import Paths, as_paths
from duplex_vocab.measure.collect import Collected, collect_files, collect_streams
from duplex_vocab.measure.cuts import CutCounter, Cuts
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.frames import filtered_words
from duplex_vocab.measure.intervals import interval
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.measure.table import Array, WordTable, concatenate
from duplex_vocab.records import Stream
from duplex_vocab.tally import Tally

FORMAT_VERSION = 1
ONE_GROUP = (
    "The interval rests on one recording, so it is only binomial: other recordings may lie far outside it."
)


def _share(part: float | Array, whole: float) -> float | None:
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


def measure_collected(collected: Collected, encoder: Encoder) -> dict[str, Any]:
    """The figures of all languages together, and of each where there are several."""
    rule, tables = collected.rule, collected.tables
    pooled = concatenate(list(tables.values()))
    dropped = {**collected.tally.dropped, "entries_without_letter_or_digit": collected.non_words}
    figures = {
        "format_version": FORMAT_VERSION,
        "tokenizer": encoder.name,
        "size": encoder.size,
        "stand_in": encoder.stand_in,
        "languages": list(tables),
        "frame_ms": rule.frame_ms,
        "encoding": rule.encoding,
        **measure_table(pooled, encoder, rule, collected.in_order),
        "grouped_by": collected.grouped_by,
        "zero_length_words": collected.zero_length_words if collected.in_order else None,
        "bare_punctuation": collected.non_words if collected.in_order else None,
        "dropped": {reason: count for reason, count in (dropped | filtered_words(pooled)).items() if count},
        "warnings": collected.tally.warnings,
    }
    if figures["groups"] == 1:
        collected.tally.warn(ONE_GROUP)
    if len(tables) > 1:
        figures["by_language"] = {
            code: measure_table(table, encoder, rule, collected.in_order) for code, table in tables.items()
        }
    return figures


def measure_streams(
    streams: Iterable[Stream], encoder: Encoder, rule: Rule | None = None, tally: Tally | None = None
) -> dict[str, Any]:
    return measure_collected(collect_streams(streams, rule or Rule(), tally or Tally()), encoder)


def measure_timings(
    timings: Paths,
    tokenizer: str | Path,
    *,
    language: str | None = None,
    frame_ms: int = 80,
    encoding: Encoding = "running",
    loss_limit: float | None = None,
) -> dict[str, Any]:
    """Run `duplex-vocab measure`, and return what `--json` prints."""
    rule = Rule.of(frame_ms=frame_ms, encoding=encoding, loss_limit=loss_limit)
    encoder = load_encoder(tokenizer)
    return measure_collected(collect_files(as_paths(timings), ReadOptions(language=language), rule), encoder)
