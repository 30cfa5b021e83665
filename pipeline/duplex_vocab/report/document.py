"""What a page is made of. Each page is written once, and rendered as HTML, Markdown and CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from markupsafe import Markup

from duplex_vocab.report.console import percent
from duplex_vocab.report.grid import visible
from duplex_vocab.report.summary import LANGUAGE_CODE

Tone = Literal["plain", "good", "caution", "danger"]
# "word" is text from a corpus, "tokens" a list of pieces, and "serial" a number without separators.
Kind = Literal[
    "text", "word", "tokens", "count", "change", "serial", "millions", "decimal", "rate", "interval"
]
_WORDY = ("text", "word", "tokens")
_JOINERS = re.compile("([\u200c\u200d])")


class Link(NamedTuple):
    text: str
    # A web address, or the code of the language whose page it opens.
    target: str

    @property
    def is_language(self) -> bool:
        return re.fullmatch(LANGUAGE_CODE, self.target) is not None

    @property
    def is_web(self) -> bool:
        return re.fullmatch(r"https?://[\w.~:/?#@!$&*+,;=%-]+", self.target) is not None


class Badge(NamedTuple):
    text: str
    tone: Tone = "plain"


class Column(NamedTuple):
    key: str
    title: str
    kind: Kind = "text"
    # Drawn as a bar too, where bars can be drawn.
    bar: bool = False

    @property
    def numeric(self) -> bool:
        return self.kind not in _WORDY


@dataclass(frozen=True)
class Table:
    # The name of its CSV file, which it shares with the same table of other languages.
    name: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    # "cloud" shows only the first two columns in HTML, as tokens with their counts.
    style: Literal["plain", "folded", "searchable", "cloud"] = "plain"

    def quoted(self, row: Sequence[Any]) -> list[str]:
        """A row's text from a corpus. Its tokens run as its word does, even where they are all bytes."""
        cells = zip(row, self.columns, strict=True)
        return [cell_text(value, column.kind) for value, column in cells if column.kind in ("word", "tokens")]

    def highest(self, column: Column) -> float:
        return max(row[self.columns.index(column)] or 0 for row in self.rows) or 1


class Figure(NamedTuple):
    """A drawing for HTML. Its table takes its place elsewhere."""

    markup: Markup
    caption: str = ""
    table: Table | None = None
    # The same in plain text.
    sketch: str = ""


class Text(NamedTuple):
    """Plain text, in which backticks mark code."""

    text: str


class Notice(NamedTuple):
    tone: Tone
    title: str
    text: str


class Items(NamedTuple):
    texts: Sequence[str]


class Code(NamedTuple):
    text: str
    syntax: str


class Tiles(NamedTuple):
    """Headline figures, as (figure, what it is)."""

    figures: Sequence[tuple[str, str]]


class Answer(NamedTuple):
    question: str
    headline: str
    blocks: Sequence["Block"]
    tone: Tone = "plain"


class Answers(NamedTuple):
    """A first screen."""

    answers: Sequence[Answer]
    picture: Figure | None
    footnote: str


Block = Table | Figure | Text | Notice | Items | Code | Tiles | Answers


class Section(NamedTuple):
    key: str
    title: str
    blocks: Sequence[Block]
    # Narrow enough to stand beside another.
    half: bool = False
    # Shown on a click.
    folded: bool = False


@dataclass(frozen=True)
class Page:
    title: str
    lead: Sequence[Block]
    sections: Sequence[Section]
    language: str | None = None
    # What each row of its tables must say of itself once it is away from the page.
    labels: dict[str, Any] = field(default_factory=dict)

    def tables(self) -> Iterator[Table]:
        for block in (block for section in self.sections for block in section.blocks):
            table = block.table if isinstance(block, Figure) else block
            if isinstance(table, Table):
                yield table


def rate(value: float | None) -> str:
    """As a percentage. What is not zero never reads as zero."""
    return "<0.01%" if value and value < 0.00005 else percent(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shown(text: str) -> str:
    """Text with its control characters spelled out, but for the joiners that Persian and Indic words need."""
    if text.isprintable() and text.isascii():
        return text
    first, *rest = _JOINERS.split(text)
    if not first:
        return visible(text)
    # A letter in front keeps `visible` from giving a mark after a joiner a circle to sit on.
    return visible(first) + "".join(
        part if _JOINERS.match(part) else visible(f"a{part}")[1:] for part in rest
    )


def cell_text(value: Any, kind: Kind) -> str:
    if isinstance(value, Link | Badge):
        return value.text
    if value is None:
        return "" if kind in _WORDY else "n/a"
    match kind:
        case "rate":
            return rate(value)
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


def code_spans(text: str) -> Iterator[tuple[str, bool]]:
    """The parts of a `Text`, and whether each is code."""
    for index, part in enumerate(re.split(r"`([^`]+)`", shown(text))):
        if part:
            yield part, index % 2 == 1
