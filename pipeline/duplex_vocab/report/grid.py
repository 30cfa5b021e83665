"""An utterance on the frame grid, with a row for each of several tokenizers."""

import math
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from wcwidth import wcswidth

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.placement import EPAD, Mode, TextStream, text_stream
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.report.formatting import visible
from duplex_vocab.report.measured import Tokenizers, named_encoders

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAD_MARK, EPAD_MARK = "·", "^"
_LABEL_CHARACTERS = 24
_RED, _PLAIN = "\x1b[31m", "\x1b[0m"


class Cell(NamedTuple):
    text: str
    # "cut" is a token that was written, of a word that lost others.
    kind: Literal["pad", "whole", "cut", "late"] = "whole"


class Row(NamedTuple):
    name: str
    cells: list[Cell]
    # The tokens that were overwritten, at the frames that they needed.
    lost: list[str]
    summary: str


def _visible(text: str) -> str:
    """In a grid, even a joiner would put the columns out of line."""
    return visible(text, joiners="")


def _padded(text: str, width: int) -> str:
    # A left-to-right mark keeps neighbouring Arabic or Hebrew cells from changing places.
    mark = "\u200e" if any(unicodedata.bidirectional(each) in ("R", "AL", "AN") for each in text) else ""
    return text + mark + " " * (width - wcswidth(text))


def _fitting(widths: list[int], room: int) -> Iterator[range]:
    first = used = 0
    for column, width in enumerate(widths):
        if used and used + width + 1 > room:
            yield range(first, column)
            first, used = column, 0
        used += width + 1
    yield range(first, len(widths))


@dataclass(frozen=True)
class Grid:
    """Print it, or call `plot`."""

    title: str
    frame_ms: int
    first_frame: int
    # The words that begin in each frame.
    words: list[str]
    rows: list[Row]

    def second(self, column: int) -> float:
        return (self.first_frame + column) * self.frame_ms / 1000

    def text(self, width: int = 110, colour: bool = False) -> str:
        """The grid for a terminal, wrapped to `width`."""
        times = [f"{self.second(column):.2f}" if word else "" for column, word in enumerate(self.words)]
        lines = [("second", list(map(Cell, times))), ("word", list(map(Cell, self.words)))]
        for row in self.rows:
            lines.append((row.name, row.cells))
            if any(row.lost):
                lines.append(("  cut off", [Cell(text, "cut") for text in row.lost]))
        margin = max(wcswidth(label) for label, _ in lines)
        widths = [max(wcswidth(cells[column].text) for _, cells in lines) for column in range(len(times))]

        def drawn(cell: Cell, column: int) -> str:
            text = _padded(cell.text, widths[column])
            return _RED + text + _PLAIN if colour and cell.text and cell.kind in ("cut", "late") else text

        blocks = [
            "\n".join(
                "|".join([_padded(label, margin + 1), *(drawn(cells[at], at) for at in columns), ""])
                for label, cells in lines
            )
            for columns in _fitting(widths, width - margin - 2)
        ]
        key = f"One column is {self.frame_ms} ms; {PAD_MARK} is PAD and {EPAD_MARK} is EPAD."
        summaries = "\n".join(f"{row.name}: {row.summary}" for row in self.rows)
        return "\n\n".join([f"{self.title}\n{key}", *blocks, summaries])

    def __str__(self) -> str:
        return self.text()

    def plot(self) -> "Figure":
        """The grid as a matplotlib figure."""
        from duplex_vocab.report.plots import plot_grid

        return plot_grid(self)


def _row(name: str, encoder: Encoder, placed: TextStream, window: range, frame_ms: int) -> Row:
    cut, delays = set(placed.cut_words), placed.delays
    cells = []
    for at in (frame - placed.start_frame for frame in window):
        owner = placed.owners[at] if 0 <= at < len(placed.ids) else None
        if owner is None:
            cells.append(
                Cell(EPAD_MARK if at >= 0 and placed.ids[at : at + 1] == [EPAD] else PAD_MARK, "pad")
            )
        else:
            kind: Literal["cut", "late", "whole"] = (
                "cut" if owner in cut else "late" if owner in delays else "whole"
            )
            cells.append(Cell(_visible(encoder.piece(placed.ids[at])), kind))
    inside = [index for index, word in enumerate(placed.words) if word.frame in window]
    lost: list[list[str]] = [[] for _ in window]
    for index in inside:
        word, written = placed.words[index], placed.survivors[index]
        for frame, id_ in enumerate(word.ids[written:], word.frame + written):
            lost[min(frame, window[-1]) - window.start].append(_visible(encoder.piece(id_)))
    summary = f"{len(cut.intersection(inside))} of {len(inside)} words cut, {sum(map(len, lost))} tokens lost"
    for way, sign in (("early", -1), ("late", 1)):
        if moved := [abs(delays[index]) for index in inside if delays.get(index, 0) * sign > 0]:
            summary += f"; {len(moved)} {way}, by up to {max(moved) * frame_ms} ms"
    if encoder.stand_in:
        summary += " (stand-in for Helium)"
    return Row(name, cells, [" ".join(pieces) for pieces in lost], summary)


def _label(name: str) -> str:
    name = _visible(name.removesuffix("/tokenizer.json").rstrip("/").removesuffix("/tokenizer"))
    return name if len(name) <= _LABEL_CHARACTERS else "..." + name[3 - _LABEL_CHARACTERS :]


def frame_grid(
    stream: Stream,
    tokenizers: Tokenizers,
    *,
    start: float | None = None,
    seconds: float = 4,
    mode: Mode = "overwrite",
    encoding: Encoding = "running",
    frame_ms: int = 80,
) -> Grid:
    """`seconds` of a stream, from its first word at or after `start`. A mapping's keys name the rows.

    The whole stream is placed, so a word at the grid's edge is cut only if a trainer would cut it.
    """
    if not 0 < seconds < math.inf:
        raise InputError(f"Cannot show {seconds} seconds", "Give a length above 0.")
    named = named_encoders(tokenizers)
    names, encoders = map(_visible if isinstance(tokenizers, Mapping) else _label, named), named.values()
    placings = [
        text_stream(stream, each, mode=mode, encoding=encoding, frame_ms=frame_ms, trim=True)
        for each in encoders
    ]
    words, origin = placings[0].words, min(each.start_frame for each in placings)
    onsets = [word.frame for word in words if (word.frame + 1) * frame_ms > (start or 0) * 1000]
    if not onsets:
        raise InputError(f"The stream has no word from {start or 0:g} s on", "Choose an earlier start.")
    end = max(each.start_frame + len(each.ids) for each in placings)
    early = min(0, *(each.delays.get(len(words) - len(onsets), 0) for each in placings))
    window = range(
        max(onsets[0] + early - 1, origin), min(onsets[0] + math.ceil(seconds * 1000 / frame_ms), end)
    )
    spoken: list[list[str]] = [[] for _ in window]
    for word in words:
        if word.frame in window:
            spoken[word.frame - window.start].append(_visible(word.text))
    speaker = "" if stream.speaker is None else f", speaker {stream.speaker}"
    return Grid(
        _visible(f"{stream.recording}{speaker} ({mode} mode)"),
        frame_ms,
        window.start,
        [" ".join(texts) for texts in spoken],
        [_row(*each, window, frame_ms) for each in zip(names, encoders, placings, strict=True)],
    )
