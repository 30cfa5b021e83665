"""Several tokenizers on the same timings, at several frame lengths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora.read import ReadOptions
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.language_data import collect_files, frame_ms_of_tables
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.report.formatting import Column, formatted, table_lines, visible
from duplex_vocab.report.grid import AnyTokenizer
from duplex_vocab.report.measured import measure_collected
from duplex_vocab.report.tables import RATE_COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEP_MS = (40, 80, 160)
_COLUMNS = (
    Column("size", "size", "count"),
    RATE_COLUMNS[0],
    Column("interval", "95% interval", "interval"),
    *RATE_COLUMNS[1:],
    Column("tokens_per_word", "tokens a word", "decimal"),
    Column("byte_fragment_rate", "byte fragments", "rate"),
    Column("unknown_rate", "unknown", "rate"),
)
Tokenizers = AnyTokenizer | Iterable[AnyTokenizer] | Mapping[str, AnyTokenizer]
Result = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """Print it, or call `plot`."""

    # What `measure --json` gives, for each frame length and tokenizer.
    results: list[Result]

    def by_language(self) -> dict[str, list[Result]]:
        """The results of each language alone: pooled, the largest corpus would decide."""
        languages: dict[str, list[Result]] = {}
        for result in self.results:
            for code, figures in (result.get("by_language") or {result["languages"][0]: result}).items():
                context = {key: result[key] for key in ("tokenizer", "size", "stand_in", "frame_ms")}
                languages.setdefault(code, []).append(figures | context)
        return languages

    def _lines(self) -> Iterator[str]:
        header = ["frame", "tokenizer", *(column.title.lower() for column in _COLUMNS), "floor"]
        for code, results in self.by_language().items():
            yield f"{code}: {results[0]['words']:,} words, and {results[0]['raw_words']:,} in the raw rate\n"
            rows = [
                [
                    f"{each['frame_ms']} ms",
                    label(each),
                    *(formatted(each[column.key], column.kind) for column in _COLUMNS),
                    formatted(each["floor"], "rate"),
                ]
                for each in results
            ]
            yield from table_lines([header, *rows], right={0, *range(2, len(header))})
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


def label(result: Result) -> str:
    name = visible(result["tokenizer"])
    return f"{name} (stand-in)" if result["stand_in"] else name


def _labelled(results: list[Result]) -> dict[str, list[Result]]:
    grouped: dict[str, list[Result]] = {}
    for result in results:
        grouped.setdefault(label(result), []).append(result)
    return grouped


def _encoders(tokenizers: Tokenizers) -> dict[str, Encoder]:
    given = [tokenizers] if isinstance(tokenizers, AnyTokenizer) else tokenizers
    if not isinstance(given, Mapping):
        given = {each.name if isinstance(each, Encoder) else str(each): each for each in given}
    if not given:
        raise InputError("There is no tokenizer to compare", "Name at least one.")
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
    encoders = _encoders(tokenizers)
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
