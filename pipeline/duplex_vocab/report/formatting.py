"""How figures, users' text and tables are written out."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from wcwidth import wcswidth

Tone = Literal["plain", "good", "caution", "danger"]
# "word" is text from a corpus, "tokens" a list of tokens, and "serial" a number without separators.
ColumnKind = Literal[
    "text",
    "word",
    "tokens",
    "count",
    "change",
    "serial",
    "millions",
    "decimal",
    "rate",
    "interval",
    "seconds",
]
Record = dict[str, Any]

BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
# Persian and Indic words need these.
_JOINERS = "\u200c\u200d"
_WEB_ADDRESS = re.compile(r"https?://[\w.~:/?#@!$&*+,;=%-]+")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_NAMES_LISTED = 12


def rate(value: float | None) -> str:
    """As a percentage. What is not zero never reads as zero."""
    if value is None:
        return "n/a"
    return "<0.01%" if 0 < value < 0.00005 else f"{100 * value:.2f}%"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.2f} h"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[str]) -> str:
    names = list(names)
    first = ", ".join(names[:_NAMES_LISTED])
    return f"{first} and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else first


def visible(text: str, joiners: str = _JOINERS) -> str:
    """The text with whatever would act or go unseen spelled out, but for `joiners` after its start."""
    if not text.isprintable():
        text = "".join(
            each if each.isprintable() or (index and each in joiners) else ascii(each)[1:-1]
            for index, each in enumerate(text)
        )
    return "◌" + text if text and unicodedata.category(text[0]).startswith("M") else text


def runs_right_to_left(texts: Iterable[str]) -> bool:
    """By the first letter that has a direction."""
    directions = map(unicodedata.bidirectional, BYTE_TOKEN.sub("", "".join(texts)))
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


class Link(NamedTuple):
    """To a language's page, or to the web."""

    text: str
    language: str = ""
    url: str = ""

    @property
    def is_web(self) -> bool:
        return _WEB_ADDRESS.fullmatch(self.url) is not None


class Badge(NamedTuple):
    text: str
    tone: Tone = "plain"


def formatted(value: Any, kind: ColumnKind) -> str:
    if isinstance(value, Link | Badge):
        return value.text
    if value is None:
        return "" if kind in ("text", "word", "tokens") else "n/a"
    match kind:
        case "rate":
            return rate(value)
        case "seconds":
            return duration(value)
        case "interval":
            return f"{100 * value[0]:.2f}–{100 * value[1]:.2f}%"
        case "count":
            return f"{value:,}"
        case "change":
            return f"{value:+,}".replace("-", "−") if value else "0"
        case "millions":
            return f"{value / 1e6:,.0f} million"
        case "decimal":
            return f"{value:.2f}"
        case "tokens":
            return " ".join(value)
    return str(value)


class Column(NamedTuple):
    # In each row, and in the CSV file's header.
    key: str
    title: str
    kind: ColumnKind = "text"
    # Drawn as a bar too, where bars can be drawn.
    bar: bool = False

    @property
    def numeric(self) -> bool:
        return self.kind not in ("text", "word", "tokens")


class Table(NamedTuple):
    # The name of its CSV file, which it shares with the same table of other languages.
    name: str
    columns: Sequence[Column]
    # A row may hold more keys than there are columns.
    rows: Sequence[Mapping[str, Any]]

    def quoted(self, row: Mapping[str, Any]) -> list[str]:
        """A row's text from a corpus. Its tokens run as its word does, even where they are all bytes."""
        return [
            formatted(row[each.key], each.kind) for each in self.columns if each.kind in ("word", "tokens")
        ]

    def lines(self) -> Iterator[str]:
        """For a terminal."""
        cells = [[formatted(row[each.key], each.kind) for each in self.columns] for row in self.rows]
        right = [index for index, each in enumerate(self.columns) if each.numeric]
        return table_lines([[each.title for each in self.columns], *cells], right)

    def records(self) -> Iterator[Record]:
        """The rows for a program: rates are fractions, and nothing is rounded."""
        for row in self.rows:
            record: Record = {}
            for column in self.columns:
                value = row[column.key]
                if column.kind == "interval":
                    record[f"{column.key}_low"], record[f"{column.key}_high"] = value or (None, None)
                else:
                    record[column.key] = value if column.numeric else formatted(value, column.kind)
                if isinstance(value, Link) and not value.language:
                    record["url"] = value.url
            yield record


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = visible(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = io.StringIO()
    text.write("\ufeff")
    keys = list(dict.fromkeys(key for record in records for key in record))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(keys)
    writer.writerows([_inert(record.get(key)) for key in keys] for record in records)
    return text.getvalue()


def table_lines(rows: list[list[str]], right: Collection[int] = ()) -> Iterator[str]:
    """Rows in aligned columns, for a terminal; those numbered in `right` are flush right."""
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            gap + cell if index in right else cell + gap
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        yield "  ".join(cells).rstrip()


# A cut rate is never shown without the other two.
RATE_COLUMNS = (
    Column("cut_rate", "Cut rate", "rate"),
    Column("raw_cut_rate", "Raw rate", "rate"),
    Column("left_out_share", "Left out", "rate"),
)
NAME, CODE, TIMING = Column("name", "Language"), Column("language", "Code"), Column("timing", "Timings")
