"""Tokenizers side by side: their figures for `measure` and `compare`, and an utterance on the frame grid."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wcwidth import wcswidth

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally, drop_phrases, log
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.figures import measure_collected
from duplex_vocab.measure.language_data import collect_files, frame_ms_of_tables
from duplex_vocab.measure.placement import EPAD, Mode, TextStream, text_stream
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.report.formatting import Column, Table, rate, visible
from duplex_vocab.report.summary import STAND_IN_WARNING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEP_MS = (40, 80, 160)
_MEASURE_COLUMNS = (
    Column("language", "language"),
    Column("words", "words", "count"),
    Column("cut", "cut", "count"),
    Column("cut_rate", "cut rate", "rate"),
    Column("interval", "95% interval", "interval"),
    Column("floor", "floor", "rate"),
    Column("raw_words", "raw words", "count"),
    Column("raw_cut", "raw cut", "count"),
    Column("raw_cut_rate", "raw rate", "rate"),
    Column("left_out_share", "left out", "rate"),
    Column("byte_fragment_rate", "byte fragments", "rate"),
)
_COMPARE_COLUMNS = (
    Column("frame", "frame", "serial"),
    Column("label", "tokenizer"),
    Column("size", "size", "count"),
    Column("cut_rate", "cut rate", "rate"),
    Column("interval", "95% interval", "interval"),
    Column("raw_cut_rate", "raw rate", "rate"),
    Column("left_out_share", "left out", "rate"),
    Column("tokens_per_word", "tokens a word", "decimal"),
    Column("byte_fragment_rate", "byte fragments", "rate"),
    Column("unknown_rate", "unknown", "rate"),
    Column("floor", "floor", "rate"),
)

AnyTokenizer = Encoder | str | Path
Tokenizers = AnyTokenizer | Iterable[AnyTokenizer] | Mapping[str, AnyTokenizer]
Figures = dict[str, Any]


PAD_MARK, EPAD_MARK = "·", "^"
_LABEL_CHARACTERS = 24
_RED, _PLAIN = "\x1b[31m", "\x1b[0m"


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


def measure_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"{figures['tokenizer']} ({figures['size']:,} tokens), frames of {figures['frame_ms']} ms\n"
    rows = [own | {"language": code} for code, own in figures.get("by_language", {}).items()]
    rows.append(figures | {"language": "all" if rows else figures["languages"][0]})
    yield from (line.replace("–", "-") for line in Table("measure", _MEASURE_COLUMNS, rows).lines())
    yield ""
    for encoding, rates in figures.get("encodings", {}).items():
        note = " (shown above)" if encoding == figures["encoding"] else ""
        cut, raw = rate(rates["cut_rate"]), rate(rates["raw_cut_rate"])
        yield f"Encoding {encoding}: cut rate {cut}, raw {raw}{note}."
    lost, share = figures["overwrite"]["tokens_lost"], figures["overwrite"]["tokens_lost_rate"]
    yield f"A trainer that overwrites loses {lost:,} tokens ({rate(share)})."
    if (shift := figures.get("shift")) and shift["late_rate"] is not None:
        yield (
            f"One that shifts loses none, and {shift['late_words']:,} words "
            f"({rate(shift['late_rate'])}) come late: {shift['mean_delay_ms']:.1f} ms on average "
            f"over all words, {shift['max_delay_ms']:,} ms at most."
        )
        fit = figures["fit"]
        yield (
            f"Fitting loses none, and moves {fit['moved_words']:,} words ({rate(fit['moved_rate'])}): "
            f"{fit['mean_move_ms']:.1f} ms on average, {fit['max_move_ms']:,} ms at most. "
            f"It moves {fit['over_a_frame']:,} by over a frame, and shifting {shift['over_a_frame']:,}."
        )
    if figures["zero_length_words"] or figures["bare_punctuation"]:
        yield (
            f"Kyutai's trainer would also drop {figures['zero_length_words']:,} words of no length, "
            f"and keep {figures['bare_punctuation']:,} entries of bare punctuation."
        )
    if unknown := figures["unknown_rate"]:
        yield f"{rate(unknown)} of the tokens are the unknown token, which fits but loses the word."
    yield f"Not in the cut rate: {', '.join(drop_phrases(figures['dropped'])) or 'nothing'}."
    if figures["stand_in"]:
        yield STAND_IN_WARNING


@dataclass(frozen=True)
class Comparison:
    """Print it, or call `plot`."""

    # What `measure --json` gives, for each frame length and tokenizer.
    results: list[Figures]

    def by_language(self) -> dict[str, list[Figures]]:
        """The results of each language alone: pooled, the largest corpus would decide."""
        languages: dict[str, list[Figures]] = {}
        for result in self.results:
            for code, figures in (result.get("by_language") or {result["languages"][0]: result}).items():
                context = {key: result[key] for key in ("tokenizer", "size", "stand_in", "frame_ms")}
                languages.setdefault(code, []).append(figures | context)
        return languages

    def _lines(self) -> Iterator[str]:
        for code, results in self.by_language().items():
            yield f"{code}: {results[0]['words']:,} words, and {results[0]['raw_words']:,} in the raw rate\n"
            rows = [each | {"frame": f"{each['frame_ms']} ms", "label": _label(each)} for each in results]
            yield from Table("compare", _COMPARE_COLUMNS, rows).lines()
            yield ""
        if any("encodings" in each for each in self.results):
            yield f"Scripts without spaces are encoded as `{self.results[0]['encoding']}`; see --encoding."
        if any(each["unknown_rate"] for each in self.results):
            yield "An unknown token fits its frame and loses the word, so it makes a cut rate look better."
        if any(each["stand_in"] for each in self.results):
            yield "A stand-in's first 32,000 ids are not Helium's, so it does not fit Moshi's weights."

    def __str__(self) -> str:
        return "\n".join(self._lines()).rstrip()

    def plot(self) -> "Figure":
        """The comparison as a matplotlib figure."""
        from duplex_vocab.report.plots import plot_comparison

        return plot_comparison({code: _labelled(results) for code, results in self.by_language().items()})


def _label(result: Figures) -> str:
    name = visible(result["tokenizer"])
    return f"{name} (stand-in)" if result["stand_in"] else name


def _labelled(results: list[Figures]) -> dict[str, list[Figures]]:
    grouped: dict[str, list[Figures]] = {}
    for result in results:
        grouped.setdefault(_label(result), []).append(result)
    return grouped


def named_encoders(tokenizers: Tokenizers) -> dict[str, Encoder]:
    given = [tokenizers] if isinstance(tokenizers, AnyTokenizer) else tokenizers
    if not isinstance(given, Mapping):
        given = {each.name if isinstance(each, Encoder) else str(each): each for each in given}
    if not given:
        raise InputError("There is no tokenizer", "Name at least one.")
    return {name: each if isinstance(each, Encoder) else load_encoder(each) for name, each in given.items()}


def compare(
    paths: list[Path],
    tokenizers: Tokenizers,
    options: ReadOptions,
    frame_ms: Sequence[int] | None,
    encoding: str | None,
    loss_limit: float | None,
) -> Comparison:
    if not frame_ms and (stated := frame_ms_of_tables(paths)):
        log.warning("A word table holds one frame length, so there is no sweep.")
        frame_ms = [stated]
    lengths = sorted(set(frame_ms or SWEEP_MS))
    rules = [Rule.of(frame_ms=length, encoding=encoding, loss_limit=loss_limit) for length in lengths]
    encoders = named_encoders(tokenizers)
    options = options.keeping(string for encoder in encoders.values() for string in encoder.reserve)
    warnings: list[str] = []
    results = []
    for rule in rules:
        # Each frame length counts its own drops, and a warning is given once for all.
        collected = collect_files(paths, options, rule, Tally(warnings=warnings))
        results += [
            measure_collected(collected, each) | {"tokenizer": name} for name, each in encoders.items()
        ]
    return Comparison(results)


def compare_tokenizers(
    timings: Paths,
    tokenizers: Tokenizers,
    *,
    language: str | None = None,
    frame_ms: int | Iterable[int] | None = None,
    encoding: Encoding = "running",
    loss_limit: float | None = None,
) -> Comparison:
    """Run `duplex-vocab compare`. A mapping's keys name the tokenizers."""
    lengths = [frame_ms] if isinstance(frame_ms, int) else list(frame_ms or ())
    return compare(
        as_paths(timings), tokenizers, ReadOptions(language=language), lengths, encoding, loss_limit
    )


class Cell(NamedTuple):
    text: str
    # "cut" is a token that was written, of a word that lost others.
    kind: Literal["pad", "whole", "cut", "late"] = "whole"


class GridRow(NamedTuple):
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
    rows: list[GridRow]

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


def _row(name: str, encoder: Encoder, placed: TextStream, window: range, frame_ms: int) -> GridRow:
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
    return GridRow(name, cells, [" ".join(pieces) for pieces in lost], summary)


def _short_name(name: str) -> str:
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
    names, encoders = map(_visible if isinstance(tokenizers, Mapping) else _short_name, named), named.values()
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
