"""The overview's tables of results."""

from collections.abc import Iterable
from statistics import median
from typing import Any

from duplex_vocab.report import wording
from duplex_vocab.report.document import Column, Link, Table
from duplex_vocab.report.loss import Loss, by_timing, loss_of, rate_before, verdict
from duplex_vocab.report.summary import Summary
from duplex_vocab.report.wording import RATE_COLUMNS

_NAMES = (Column("name", "Language"), Column("language", "Code"), Column("timing", "Timings"))


def _records(summary: Summary) -> list[dict[str, Any]]:
    """Each language's cells by their columns' keys, measured languages first."""
    records = []
    for code, each in sorted(summary.languages.items(), key=lambda p: (p[1].timing != "measured", p[1].name)):
        loss, measured = loss_of([each], summary.raw), each.timing == "measured"
        record = dict(each) | dict(each.tiers) | (loss._asdict() if loss else dict.fromkeys(Loss._fields))
        record |= {
            "name": Link(each.name, code),
            "language": code,
            "timing": wording.timing_badge(each.timing),
            "cut_before": rate_before(each, raw=False),
            "raw_before": rate_before(each, raw=True),
            "verdict": verdict(each, summary.raw),
            "goal": each.target if measured else None,
            "on_eval": wording.eval_side(each) if measured else None,
            "on_select": ("reached" if each.on_target else "missed") if measured else None,
        }
        records.append(record)
    return records


def verdicts_table(summary: Summary) -> Table:
    columns = [
        _NAMES[0],
        Column("verdict", "Verdict"),
        Column("before", wording.before_title(summary), "rate"),
        Column("now", "Now", "rate"),
        Column("fixable", "More tokens could fix", "rate"),
        Column("only_fit", "Only fit can", "rate"),
        Column("goal", "Target", "rate"),
        *_NAMES[1:],
    ]
    rows = [[record[column.key] for column in columns] for record in _records(summary)]
    caption = f"The share of held-out words that are cut{' (raw rate)' * summary.raw}. A name opens its page."
    return Table("verdicts", columns, rows, caption, "searchable")


def languages_table(summary: Summary) -> Table:
    before = wording.before_title(summary)
    columns = [
        *_NAMES,
        Column("before", f"{before}: cut rate", "rate"),
        RATE_COLUMNS[0],
        Column("interval", "95% interval", "interval"),
        Column("floor", "Floor", "rate"),
        Column("raw_before", f"{before}: raw rate", "rate"),
        *RATE_COLUMNS[1:],
        Column("raw_floor", "Raw floor", "rate"),
        Column("target", f"Target{' (raw)' * summary.raw}", "rate"),
        Column("on_eval", "On eval"),
        Column("on_select", "On select"),
        Column("byte_fragment_rate", "Byte fragments", "rate"),
        Column("characters", "Characters added", "count"),
        Column("words", "Words added", "count"),
        Column("subwords", "Subwords added", "count"),
        Column("rare_token_share", "Seen under ten times", "rate"),
    ]
    records = (each | {"before": each["cut_before"]} for each in _records(summary))
    rows = [[record[column.key] for column in columns] for record in records]
    caption = "On `eval`, by the exported tokenizer. Languages share tokens, so theirs may add up to more."
    return Table("languages", columns, rows, caption, "searchable")


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def results_table(summary: Summary) -> Table:
    rates = [*RATE_COLUMNS, Column("floor", "Floor", "rate")]
    counts = [
        Column("on_target", "On target: select", "count"),
        Column("eval_on_target", "On target: eval", "count"),
        Column("straddles_target", "Interval holds the target", "count"),
    ]
    rows = [
        [
            wording.timing_badge(kind),
            len(languages),
            _median(rate_before(each, raw=False) for each in languages),
            *(_median(getattr(each, column.key) for each in languages) for column in rates),
            *(sum(getattr(e, c.key) for e in languages) if kind == "measured" else None for c in counts),
        ]
        for kind, languages in by_timing(summary).items()
    ]
    before = Column("before", f"{wording.before_title(summary)}: cut rate", "rate")
    columns = [_NAMES[2], Column("languages", "Languages", "count"), before, *rates, *counts]
    return Table("results", columns, rows, "Rates are medians over languages, on the held-out `eval` split.")


def changed_table(summary: Summary) -> Table:
    columns = [
        Column("text", "Text"),
        Column("words", "Words", "count"),
        Column("changed", "Changed", "count"),
        Column("changed_share", "Share", "rate"),
    ]
    rows = [[name, each.words, each.changed, each.changed_share] for name, each in summary.changed.items()]
    caption = "Words that the extension tokenizes differently. The model must learn their tokens anew."
    return Table("changed", columns, rows, caption)
