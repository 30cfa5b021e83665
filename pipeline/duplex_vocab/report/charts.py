"""Small charts as SVG text: a report holds hundreds, and matplotlib would take a minute over them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from duplex_vocab.report.findings import PARAMETERS_A_TOKEN, Loss, MeanCurve
from duplex_vocab.report.formatting import rate, visible
from duplex_vocab.report.summary import LanguageDetails, LanguageFigures, Summary

BLUE, ORANGE, GREY, GREEN, PURPLE = "#1b66b1", "#c85a00", "#9aa4b0", "#1a7f4b", "#8250a8"
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 310, 52, 414, 44, 252
_RATE_TICKS = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_SPARSE_RATE_TICKS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
_COUNT_TICKS = (0, *(step * 10**power for power in range(1, 8) for step in (1, 3)))
_KEY_LETTER_WIDTH = 6.3
_SKETCH_WIDTH = 50


@dataclass(frozen=True)
class _Axis:
    title: str
    ticks: Sequence[float]
    label: Callable[[float], str]
    warp: Callable[[float], float] = float

    def share(self, value: float) -> float:
        low, high = self.warp(self.ticks[0]), self.warp(self.ticks[-1])
        return (self.warp(value) - low) / (high - low)


def _tick_percent(value: float) -> str:
    return f"{100 * value:g}%"


def _covering(ticks: Sequence[float], values: Sequence[float]) -> Sequence[float]:
    first = max(index for index, tick in enumerate(ticks[:-1]) if tick <= min(values))
    last = next((index for index, tick in enumerate(ticks) if tick >= max(values)), len(ticks) - 1)
    return ticks[first : max(last, first + 1) + 1]


def _rate_axis(title: str, values: Sequence[float], ticks: Sequence[float] = _RATE_TICKS) -> _Axis:
    """Logarithmic, but for a straight stretch near zero, so that a rate of zero has a place."""
    return _Axis(title, _covering(ticks, values), _tick_percent, lambda each: math.asinh(each / 0.001))


class _Chart:
    def __init__(self, across: _Axis, up: _Axis) -> None:
        self.across, self.up = across, up
        self.marks: list[str] = []
        self._key_end, self._key_line = 8.0, 14

    def x(self, value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * self.across.share(value), 1)

    def y(self, value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * self.up.share(value), 1)

    def line(
        self, points: Iterable[tuple[float, float]], colour: str, dashed: bool = False, width: float = 2
    ) -> None:
        path = " ".join(f"{self.x(x):g},{self.y(y):g}" for x, y in points)
        stroke = 'stroke-dasharray="5 4" stroke-width="1.4"' if dashed else f'stroke-width="{width}"'
        self.marks.append(
            f'<polyline points="{path}" fill="none" stroke-linejoin="round" stroke="{colour}" {stroke}/>'
        )

    def key(self, text: str, colour: str, sign: str) -> None:
        if self._key_end + (len(text) + 2) * _KEY_LETTER_WIDTH > _WIDTH:
            self._key_end, self._key_line = 8, self._key_line + 15
        place = f'x="{self._key_end:.0f}" y="{self._key_line}" text-anchor="start"'
        self.marks.append(
            f'<text {place}><tspan fill="{colour}">{sign}</tspan> {escape(visible(text))}</text>'
        )
        self._key_end += (len(text) + 4) * _KEY_LETTER_WIDTH

    def svg(self) -> Markup:
        across, up = self.across, self.up
        rules = "".join(f"M{_LEFT} {self.y(tick):g}H{_RIGHT}" for tick in up.ticks)
        rules += "".join(f"M{self.x(tick):g} {_BOTTOM}v4" for tick in across.ticks if across.label(tick))
        below = (
            f'<text x="{self.x(tick):g}" y="{_BOTTOM + 17 + 14 * line}">{label}</text>'
            for tick in across.ticks
            for line, label in enumerate(across.label(tick).split(" "))
        )
        beside = (
            f'<text x="{_LEFT - 5}" y="{self.y(tick) + 4:g}">{up.label(tick)}</text>' for tick in up.ticks
        )
        return Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
            f'aria-label="{escape(up.title)} against {escape(across.title)}" font-family="sans-serif" '
            'font-size="11.5" fill="#39424e" text-anchor="middle">'
            '<rect width="100%" height="100%" fill="#fff"/>'
            f'<path d="{rules}" stroke="#dde2e8"/>{"".join(below)}<g text-anchor="end">{"".join(beside)}</g>'
            f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 7}">{escape(across.title)}</text>'
            f'<text transform="translate(11 {(_TOP + _BOTTOM) // 2}) rotate(-90)">{escape(up.title)}</text>'
            f"{''.join(self.marks)}</svg>"
        )


def growth_chart(figures: LanguageFigures, objective: str) -> Markup:
    """Each attempt's rate against the tokens that it had added."""
    curves = {attempt.name: attempt.curve for attempt in figures.attempts if attempt.curve}
    target, floor = figures.select.target, figures.select.floor
    sizes, rates = zip(*(point for curve in curves.values() for point in curve), strict=True)
    ticks = _covering(_COUNT_TICKS, [0, *sizes])
    across = _Axis("tokens added", ticks, "{:,}".format, lambda size: math.asinh(size / 10))
    chart = _Chart(across, _rate_axis(f"{objective} rate on select", [*rates, target, floor]))
    for (name, curve), colour in zip(curves.items(), (BLUE, ORANGE, PURPLE) * len(curves), strict=False):
        chart.line(((size, value) for size, value in curve), colour)
        size, value = curve[-1]
        chart.marks.append(
            f'<circle cx="{chart.x(size):g}" cy="{chart.y(value):g}" r="3.5" fill="{colour}"/>'
        )
        chart.key(name, colour, "●")
    for name, level, colour in (("target", target, GREEN), ("floor", floor, GREY)):
        chart.line([(0, level), (ticks[-1], level)], colour, dashed=True)
        chart.key(f"select's {name} {rate(level)}", colour, "╍")
    return chart.svg()


def size_chart(curves: Sequence[MeanCurve], summary: Summary) -> Markup:
    """Rates against the whole size, and under each size its parameters. The floor is the first curve's."""
    sizes, floor, built = list(curves[0].rates), curves[0].floor, summary.size
    low, high = min(*sizes, built), max(*sizes, built)
    step = next(
        each * 10**power for power in range(9) for each in (1, 2, 5) if each * 10**power * 4 >= high - low
    )
    ticks = range(low // step * step, high + step, step)
    rates = [floor, *(value for curve in curves for value in curve.rates.values())]
    across = _Axis(
        "tokens, and the parameters that they cost",
        ticks,
        lambda size: f"{size:,} {size * PARAMETERS_A_TOKEN / 1e6:,.0f}\xa0M",
    )
    chart = _Chart(across, _rate_axis("raw rate" if summary.raw else "words cut", rates))
    for curve, colour in zip(curves, (BLUE, ORANGE, PURPLE), strict=False):
        chart.line(curve.rates.items(), colour)
        chart.key(curve.name, colour, "━")
    chart.line([(ticks[0], floor), (ticks[-1], floor)], BLUE, dashed=True)
    chart.key("floor", BLUE, "╍")
    chart.line([(built, chart.up.ticks[0]), (built, chart.up.ticks[-1])], GREEN, dashed=True)
    chart.key("this size", GREEN, "╍")
    return chart.svg()


def histogram_chart(details: LanguageDetails) -> Markup:
    """The share of words with each number of frames, and with each number of tokens."""
    frames, before, after = (
        details.frames_available,
        details.tokens_needed["before"],
        details.tokens_needed["after"],
    )
    total, last = sum(frames) or 1, len(frames) - 1
    highest = max(*frames, *before, *after) / total
    step = 0.2 if highest > 0.5 else 0.1
    heights = [round(step * index, 1) for index in range(max(math.ceil(highest / step), 1) + 1)]
    labels: dict[float, str] = {number: str(number) for number in range(last)} | {last: f"{last}+"}
    across = _Axis(
        "frames or tokens a word",
        [-0.5, *range(last + 1), last + 0.5],
        lambda tick: labels.get(tick, ""),
    )
    chart = _Chart(across, _Axis("share of words", heights, _tick_percent))
    bars = "".join(
        f"M{chart.x(index - 0.42):g} {_BOTTOM}V{chart.y(count / total):g}H{chart.x(index + 0.42):g}V{_BOTTOM}"
        for index, count in enumerate(frames)
    )
    chart.marks.append(f'<path d="{bars}" fill="#cbd3dc"/>')
    chart.key("frames available", GREY, "■")
    # The line beneath is wider, so that it shows where little has changed.
    for name, counts, colour, width in (
        ("tokens before", before, ORANGE, 3.6),
        ("tokens after", after, BLUE, 1.8),
    ):
        chart.line(((index, count / total) for index, count in enumerate(counts)), colour, width=width)
        chart.key(name, colour, "━")
    return chart.svg()


def change_chart(summary: Summary) -> Markup:
    """Each language's cut rate after, against its rate before."""
    points = sorted(
        (each.timing == "measured", each.name, before, each.cut_rate)
        for each in summary.languages.values()
        if (before := each.rate_before(raw=False)) is not None and each.cut_rate is not None
    )
    if not points:
        return Markup()
    values = [value for _, _, before, after in points for value in (before, after)]
    chart = _Chart(
        *(_rate_axis(f"cut rate {when}", values, _SPARSE_RATE_TICKS) for when in ("before", "after"))
    )
    chart.line([(tick, tick) for tick in chart.up.ticks], GREY, dashed=True)
    for measured, name, before, after in points:
        paint = (
            f'r="4" fill="{BLUE}" stroke="#fff"' if measured else f'r="3" fill-opacity="0" stroke="{ORANGE}"'
        )
        tip = escape(f"{visible(name)}: {rate(before)} to {rate(after)}")
        chart.marks.append(
            f'<circle cx="{chart.x(before):g}" cy="{chart.y(after):g}" {paint}><title>{tip}</title></circle>'
        )
    for measured, name, colour, sign in ((True, "measured", BLUE, "●"), (False, "estimated", ORANGE, "○")):
        if any(point[0] == measured for point in points):
            chart.key(f"{name} timings", colour, sign)
    chart.key("no change", GREY, "╍")
    return chart.svg()


def highest(losses: Mapping[str, Loss]) -> float:
    """The rate of the longest bar, so that all bars have one scale."""
    return max(max(loss.before or 0, loss.now) for loss in losses.values()) or 1


def loss_sketch(losses: Mapping[str, Loss]) -> str:
    """The bars of the words cut before and now, in plain text."""
    lines = []
    for name, loss in losses.items():
        lines.append(visible(name))
        for when, share in (("Before", loss.before), ("Now", loss.now)):
            bar = "#" * round(_SKETCH_WIDTH * (share or 0) / highest(losses))
            lines.append(f"  {when:6} {rate(share):>7} {bar or '.'}")
        lines.append(
            f"{'':17}of it, more tokens could fix {rate(loss.fixable)} and only fit {rate(loss.only_fit)}"
        )
    return "\n".join(lines)
