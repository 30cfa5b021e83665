"""A report's first screen, for a terminal of 100 columns."""

import textwrap
from collections.abc import Iterator

from duplex_vocab.report import wording
from duplex_vocab.report.answers import answers, loss_picture
from duplex_vocab.report.cautions import notices
from duplex_vocab.report.console import table_lines
from duplex_vocab.report.document import Code, Text, rate, shown
from duplex_vocab.report.loss import loss_of, rate_before, verdict
from duplex_vocab.report.summary import Summary

WIDTH = 100


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(shown(text), WIDTH, initial_indent=indent, subsequent_indent=indent)


def _table(summary: Summary) -> Iterator[str]:
    raw, other = summary.raw, "cut" if summary.raw else "raw"
    header = ["language", "before", "now", "fixable", "floor", "target", "verdict"]
    rows = [[*header, f"{other} before", f"{other} now", "left out"]]
    for code, each in summary.languages.items():
        loss = loss_of([each], raw)
        rates = [loss.before, loss.now, loss.fixable, loss.only_fit] if loss else [None] * 4
        others = [
            rate_before(each, not raw),
            each.cut_rate if raw else each.raw_cut_rate,
            each.left_out_share,
        ]
        target = rate(each.target) if each.timing == "measured" else "-"
        rows.append([code, *map(rate, rates), target, verdict(each, raw).text, *map(rate, others)])
    yield f"Held-out words cut{' (raw rate)' * raw}. Now = fixable by more tokens + floor.\n"
    yield from table_lines(rows, right={1, 2, 3, 4, 5, 7, 8, 9})
    yield ""


def summary_lines(summary: Summary, out: str) -> Iterator[str]:
    if summary.languages:
        yield from _table(summary)
    if summary.changed:
        shares = (f"{name} {rate(each.changed_share)}" for name, each in summary.changed.items())
        yield from _wrapped(f"Words whose tokens changed: {', '.join(shares)}.")
    for notice in notices(summary):
        yield from _wrapped(f"{notice.title} {notice.text}")
    if summary.head_rows is None:
        stage = f"Now is after the stage {[*summary.sizes][-1]}, with {summary.size:,} tokens."
        yield from _wrapped(f"{wording.before_meaning(summary)} {stage}")
        return
    if picture := loss_picture(summary):
        yield from ["", *picture.sketch.splitlines()]
    for answer in answers(summary, out):
        yield from ["", answer.question, *_wrapped(answer.headline, "  ")]
        for block in answer.blocks:
            assert isinstance(block, Text | Code)
            yield from _wrapped(block.text, "  ") if isinstance(block, Text) else _command(block.text)
    yield ""


def _command(command: str) -> Iterator[str]:
    """Broken before an option where it is too long, so that it can still be pasted."""
    line, *options = command.split(" --")
    line = f"    {line}"
    for option in options:
        if len(line) + len(option) + len(" -- \\") > WIDTH:
            yield f"{line} \\"
            line = "     "
        line += f" --{option}"
    yield line
