"""The rate against the vocabulary's size, with what each size costs."""

from bisect import bisect_right
from collections.abc import Iterator
from statistics import mean

from duplex_vocab.report.charts import size_chart
from duplex_vocab.report.document import Badge, Column, Figure, Section, Table, Text
from duplex_vocab.report.loss import by_timing, group_name
from duplex_vocab.report.summary import SizeCurve, Summary

# A row of Moshi 7B's text embedding and of its head (4,096 each), and of the depth transformer's embedding.
PARAMETERS_A_TOKEN = 2 * 4096 + 1024
_ROWS = 8


def _from_growth(summary: Summary) -> SizeCurve | None:
    """Without `size`, each language stopped by itself: let each add at most so many of its tokens."""
    curves = {code: each.attempts[0].curve for code, each in summary.languages.items() if each.attempts}
    start = summary.size - summary.tiers.words - summary.tiers.subwords
    by_size = {}
    for most in sorted({tokens for curve in curves.values() for tokens, _ in curve}):
        points = [curve[max(bisect_right(curve, (most, 1)) - 1, 0)] for curve in curves.values() if curve]
        by_size[start + sum(tokens for tokens, _ in points)] = [rate for _, rate in points]
    if len(by_size) < 2 or not all(curves.values()):
        return None
    return SizeCurve(
        sizes=list(by_size),
        languages=dict(zip(curves, zip(*by_size.values(), strict=True), strict=True)),
        floors={code: summary.languages[code].select.floor for code in curves},
        mean=list(map(mean, by_size.values())),
    )


def _spread(sizes: list[int], built: int) -> list[int]:
    """The places of a few sizes, closer together where the curve is steep."""
    steps = [sizes[0] + (sizes[-1] - sizes[0]) * (row / (_ROWS - 1)) ** 2 for row in range(_ROWS)]
    return sorted({min(range(len(sizes)), key=lambda at: abs(sizes[at] - each)) for each in (*steps, built)})


def size_sections(summary: Summary) -> Iterator[Section]:
    curve, title = summary.size_curve or _from_growth(summary), "Words cut against size"
    rates, floors = {}, {}
    for timing, languages in by_timing(summary).items() if curve else ():
        assert curve
        codes = [code for code, each in summary.languages.items() if each.timing == timing]
        if set(codes) <= curve.languages.keys() & curve.floors.keys():
            name = group_name(languages)
            rates[timing, name] = list(map(mean, zip(*map(curve.languages.__getitem__, codes), strict=True)))
            floors[name] = mean(curve.floors[code] for code in codes)
    if not curve or not rates or len(set(curve.sizes)) < 2:
        yield Section("curve", title, [Text("No word or subword was added, so there is no curve.")])
        return
    columns = [
        Column("size", "Tokens", "count"),
        Column("parameters", "Parameters", "millions"),
        *(Column(f"{timing}_rate", name, "rate") for timing, name in rates),
        Column("built", ""),
    ]
    nearest = min(curve.sizes, key=lambda size: abs(size - summary.size))
    marks = {nearest: Badge("this one" if nearest == summary.size else "about this one")}
    rows = [
        [size, size * PARAMETERS_A_TOKEN, *(own[at] for own in rates.values()), marks.get(size)]
        for at in _spread(curve.sizes, summary.size)
        for size in [curve.sizes[at]]
    ]
    kind = "raw rate" if summary.raw else "words cut"
    named = {name: own for (_, name), own in rates.items()}
    caption = (
        "Measured on the words set aside for choosing a size, with each word at its fewest tokens, so it "
        "differs from the figures above. It starts from the base with the language's alphabet added."
        + " Sizes are approximate: set `size` for an exact one, and for a longer curve."
        * (not summary.size_curve)
    )
    own_size = summary.base.model_tokens
    cost = (
        f"In Moshi a token costs {PARAMETERS_A_TOKEN:,} parameters: {summary.size:,} tokens cost "
        f"{summary.size * PARAMETERS_A_TOKEN / 1e6:,.0f} million, where the base model's "
        f"{own_size:,} cost {own_size * PARAMETERS_A_TOKEN / 1e6:,.0f} million."
    )
    chart = size_chart(
        curve.sizes, named, next(iter(floors.values())), summary.size, kind, PARAMETERS_A_TOKEN
    )
    yield Section("curve", title, [Figure(chart, caption)], half=True)
    yield Section(
        "costs", "What each size costs", [Text(cost), Table("size_curve", columns, rows)], half=True
    )
