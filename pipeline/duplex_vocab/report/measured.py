"""The figures of `measure --json`."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from duplex_vocab.core.files import Paths, as_paths
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import ReadOptions
from duplex_vocab.measure.cuts import Objective, interval
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.frames import filtered_words
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.placement import Moves
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.measure.splitting import Collected, collect, collect_files
from duplex_vocab.measure.totals import Totals, add_up, count_totals
from duplex_vocab.measure.word_table import WordTable

FORMAT_VERSION = 1
ONE_GROUP = (
    "The interval rests on one recording, so it is only binomial: other recordings may lie far outside it."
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
        **_rate(filtered),
        "groups": int(np.count_nonzero(filtered.words_by_group)),
        "floor": _share(filtered.sums["floor"], filtered.words),
        "raw_words": raw.words,
        **{f"raw_{key}": value for key, value in _rate(raw).items()},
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
                **_rate(counted[encoding, "cut"]),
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


def _rate(totals: Totals) -> dict[str, Any]:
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
    pooled = {key: add_up(each[key] for each in counted.values()) for key in next(iter(counted.values()))}
    has_runs = any(table.has_runs for table in tables.values())
    dropped = Counter(collected.tally.dropped)
    for table in tables.values():
        dropped.update(filtered_words(table))
    figures = {
        "format_version": FORMAT_VERSION,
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


def measure_streams(
    streams: Iterable[Stream], encoder: Encoder, rule: Rule | None = None, tally: Tally | None = None
) -> dict[str, Any]:
    return measure_collected(collect(LanguageData(streams), rule or Rule(), tally or Tally()), encoder)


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
    options = ReadOptions(language=language, reserve=encoder.reserve)
    return measure_collected(collect_files(as_paths(timings), options, rule), encoder)
