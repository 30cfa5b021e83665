"""Results as text for a terminal."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from wcwidth import wcswidth

from duplex_vocab.core.tally import drop_phrases
from duplex_vocab.report.summary import STAND_IN_WARNING


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{100 * rate:.2f}%"


def span(interval: Sequence[float]) -> str:
    return f"{100 * interval[0]:.2f}-{100 * interval[1]:.2f}%"


def table_lines(rows: list[list[str]], right: Collection[int] = ()) -> Iterator[str]:
    """Rows in aligned columns; those numbered in `right` are flush right."""
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - wcswidth(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            gap + cell if index in right else cell + gap
            for index, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        yield "  ".join(cells).rstrip()


def _rate_row(label: str, figures: dict[str, Any]) -> list[str]:
    counts = [f"{figures[key]:,}" for key in ("words", "cut", "raw_words", "raw_cut")]
    rates = [percent(figures[key]) for key in ("raw_cut_rate", "left_out_share", "byte_fragment_rate")]
    measured = [percent(figures["cut_rate"]), span(figures["interval"]), percent(figures["floor"])]
    return [label, *counts[:2], *measured, *counts[2:], *rates]


def measure_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield f"{figures['tokenizer']} ({figures['size']:,} tokens), frames of {figures['frame_ms']} ms\n"
    header = (
        "language,words,cut,cut rate,95% interval,floor,raw words,raw cut,raw rate,left out,byte fragments"
    )
    rows = [header.split(","), *(_rate_row(*each) for each in figures.get("by_language", {}).items())]
    rows.append(_rate_row("all" if "by_language" in figures else figures["languages"][0], figures))
    yield from table_lines(rows, right=range(1, len(rows[0])))
    yield ""
    for encoding, rates in figures.get("encodings", {}).items():
        shown = " (shown above)" * (encoding == figures["encoding"])
        cut, raw = percent(rates["cut_rate"]), percent(rates["raw_cut_rate"])
        yield f"Encoding {encoding}: cut rate {cut}, raw {raw}{shown}."
    lost, share = figures["overwrite"]["tokens_lost"], figures["overwrite"]["tokens_lost_rate"]
    yield f"A trainer that overwrites loses {lost:,} tokens ({percent(share)})."
    if (shift := figures.get("shift")) and shift["late_rate"] is not None:
        yield (
            f"One that shifts loses none, and {shift['late_words']:,} words "
            f"({percent(shift['late_rate'])}) come late: {shift['mean_delay_ms']:.1f} ms on average "
            f"over all words, {shift['max_delay_ms']:,} ms at most."
        )
        fit = figures["fit"]
        yield (
            f"Fitting loses none, and moves {fit['moved_words']:,} words ({percent(fit['moved_rate'])}): "
            f"{fit['mean_move_ms']:.1f} ms on average, {fit['max_move_ms']:,} ms at most. "
            f"It moves {fit['over_a_frame']:,} by over a frame, and shifting {shift['over_a_frame']:,}."
        )
    if figures["zero_length_words"] or figures["bare_punctuation"]:
        yield (
            f"Kyutai's trainer would also drop {figures['zero_length_words']:,} words of no length, "
            f"and keep {figures['bare_punctuation']:,} entries of bare punctuation."
        )
    if unknown := figures["unknown_rate"]:
        yield f"{percent(unknown)} of the tokens are the unknown token, which fits but loses the word."
    yield f"Not in the cut rate: {', '.join(drop_phrases(figures['dropped'])) or 'nothing'}."
    if figures["stand_in"]:
        yield STAND_IN_WARNING
