"""The figures of tokenizers on some timings, as `measure` and `compare` print them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths
from duplex_vocab.core.tally import Tally, drop_phrases, log
from duplex_vocab.corpora.options import ReadOptions
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.figures import measure_collected
from duplex_vocab.measure.language_data import collect_files, frame_ms_of_tables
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
Result = dict[str, Any]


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


def _label(result: Result) -> str:
    name = visible(result["tokenizer"])
    return f"{name} (stand-in)" if result["stand_in"] else name


def _labelled(results: list[Result]) -> dict[str, list[Result]]:
    grouped: dict[str, list[Result]] = {}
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
