"""What the figures come to: each language's loss and verdict, and the rate against the size."""

from bisect import bisect_right
from statistics import mean
from typing import NamedTuple

from duplex_vocab.report.formatting import Badge
from duplex_vocab.report.summary import LanguageFigures, SizeCurve, Summary

GOOD, NEARLY, NOT_YET = Badge("good enough", "good"), Badge("nearly", "caution"), Badge("not yet", "danger")
NO_VERDICT = Badge("estimate only")
LITTLE_GAIN = 0.01
# Of the recordings' hours: with less kept, the cause is worth mending before any training.
MOST_KEPT = 0.9
# A row of Moshi 7B's text embedding and of its head (4,096 each), and of the depth transformer's embedding.
PARAMETERS_A_TOKEN = 2 * 4096 + 1024
_DRAWN_APART = 3
# The first tokens mend so much that nobody would stop among them, and they would flatten the rest of a curve.
_SHARE_BEFORE_THE_CURVE = 0.1
_LEAST_TOKENS_TO_DRAW = 100


class Loss(NamedTuple):
    """Shares of words. What is cut `now` is `only_fit` plus `fixable`."""

    before: float | None
    now: float
    # Words that share a frame with the next, which no token mends.
    only_fit: float
    fixable: float


def loss_of(languages: list[LanguageFigures], raw: bool) -> Loss | None:
    """The mean, in which each language counts the same. None if no word was counted."""
    before, parts = [], []
    for each in languages:
        now, floor = (each.raw_cut_rate, each.raw_floor) if raw else (each.cut_rate, each.floor)
        if now is not None and floor is not None:
            before.append(each.rate_before(raw))
            # In running text a token can span two words, so a rate can lie under the floor.
            parts.append((now, min(now, floor), max(now - floor, 0)))
    if not parts:
        return None
    known = [each for each in before if each is not None]
    return Loss(mean(known) if known == before else None, *map(mean, zip(*parts, strict=True)))


def verdict(figures: LanguageFigures, raw: bool) -> Badge:
    """By `eval`, and only on real timings."""
    loss = loss_of([figures], raw)
    if figures.timing != "measured" or loss is None:
        return NO_VERDICT
    if figures.eval_on_target:
        return GOOD
    return NEARLY if loss.fixable <= min(loss.only_fit, LITTLE_GAIN) else NOT_YET


def by_verdict(summary: Summary) -> dict[Badge, list[LanguageFigures]]:
    """The languages that have a verdict, the worst first."""
    groups: dict[Badge, list[LanguageFigures]] = {NOT_YET: [], NEARLY: [], GOOD: [], NO_VERDICT: []}
    for figures in by_timing(summary).get("measured", []):
        groups[verdict(figures, summary.raw)].append(figures)
    return {kind: languages for kind, languages in groups.items() if languages and kind != NO_VERDICT}


def by_timing(summary: Summary) -> dict[str, list[LanguageFigures]]:
    """Measured languages first. No figure is ever taken across kinds of timing."""
    groups: dict[str, list[LanguageFigures]] = {"measured": [], "borrowed": [], "approximated": []}
    for figures in sorted(summary.languages.values(), key=lambda each: each.name):
        groups[figures.timing].append(figures)
    return {timing: languages for timing, languages in groups.items() if languages}


def _group_name(languages: list[LanguageFigures]) -> str:
    measured = languages[0].timing == "measured"
    if len(languages) > 1:
        return f"Mean of {len(languages)} {'measured' if measured else 'estimated'} languages"
    return languages[0].name if measured else f"{languages[0].name} (an estimate)"


def drawn_losses(summary: Summary) -> dict[str, Loss]:
    """Each of a few languages, or else the mean for each kind of timing."""
    groups = list(by_timing(summary).values())
    if len(summary.languages) <= _DRAWN_APART:
        groups = [[each] for languages in groups for each in languages]
    return {_group_name(each): loss for each in groups if (loss := loss_of(each, summary.raw))}


class MeanCurve(NamedTuple):
    """Of the languages with one kind of timing, on `select`."""

    timing: str
    name: str
    rates: dict[int, float]
    floor: float

    @property
    def is_worth_drawing(self) -> bool:
        return max(self.rates) - min(self.rates) >= _LEAST_TOKENS_TO_DRAW


def _curve_from_growth(summary: Summary) -> SizeCurve | None:
    """Where each language stopped by itself: let each add at most so many of its tokens."""
    curves = {code: each.attempts[0].curve for code, each in summary.languages.items() if each.attempts}
    if not curves or not all(curves.values()):
        return None
    start = summary.size - summary.tiers.words - summary.tiers.subwords
    by_size = {}
    for most in sorted({tokens for curve in curves.values() for tokens, _ in curve}):
        points = [curve[max(bisect_right(curve, (most, 1)) - 1, 0)] for curve in curves.values()]
        by_size[start + sum(tokens for tokens, _ in points)] = [rate for _, rate in points]
    return SizeCurve(
        sizes=list(by_size),
        languages=dict(zip(curves, zip(*by_size.values(), strict=True), strict=True)),
        floors={code: summary.languages[code].select.floor for code in curves},
        mean=list(map(mean, by_size.values())),
    )


def mean_curves(summary: Summary) -> list[MeanCurve]:
    """The rate at each total size, from where sizes begin to matter."""
    curve = summary.size_curve or _curve_from_growth(summary)
    if curve is None or len(set(curve.sizes)) < 2:
        return []
    smallest = curve.sizes[0]
    start = smallest + _SHARE_BEFORE_THE_CURVE * (summary.size - smallest)
    first = min(max(bisect_right(curve.sizes, start) - 1, 0), len(curve.sizes) - 2)
    curves = []
    for timing, languages in by_timing(summary).items():
        codes = [code for code, each in summary.languages.items() if each.timing == timing]
        if set(codes) <= curve.languages.keys() & curve.floors.keys():
            rates = {
                size: mean(curve.languages[code][index] for code in codes)
                for index, size in enumerate(curve.sizes[first:], first)
            }
            floor = mean(curve.floors[code] for code in codes)
            curves.append(MeanCurve(timing, _group_name(languages), rates, floor))
    return curves
