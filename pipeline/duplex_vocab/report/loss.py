"""What a language lost and still loses, all in the one rate that its vocabulary was grown for."""

from statistics import mean
from typing import NamedTuple

from duplex_vocab.report.document import Badge
from duplex_vocab.report.summary import LanguageFigures, Summary

GOOD, NEARLY, NOT_YET = Badge("good enough", "good"), Badge("nearly", "caution"), Badge("not yet", "danger")
NO_VERDICT = Badge("estimate only")
LITTLE_GAIN = 0.01
_DRAWN_APART = 3


class Loss(NamedTuple):
    """Shares of words. What is cut `now` is `only_fit` plus `fixable`."""

    before: float
    now: float
    # Words that share a frame with the next, which no token mends.
    only_fit: float
    fixable: float


def rate_before(figures: LanguageFigures, raw: bool) -> float | None:
    """Summaries without `before` have only their first stage: see `before_meaning`."""
    if figures.before:
        return figures.before.raw_cut_rate if raw else figures.before.cut_rate
    return (figures.raw_stages if raw else figures.stages)["base"]


def loss_of(languages: list[LanguageFigures], raw: bool) -> Loss | None:
    """The mean, in which each language counts the same. None if no word was counted."""
    losses = []
    for each in languages:
        before = rate_before(each, raw)
        now, floor = (each.raw_cut_rate, each.raw_floor) if raw else (each.cut_rate, each.floor)
        if before is not None and now is not None and floor is not None:
            # In running text a token can span two words, so a rate can lie under the floor.
            losses.append(Loss(before, now, min(now, floor), max(now - floor, 0)))
    return Loss(*map(mean, zip(*losses, strict=True))) if losses else None


def verdict(figures: LanguageFigures, raw: bool) -> Badge:
    """By `eval`, and only on real timings."""
    loss = loss_of([figures], raw)
    if figures.timing != "measured" or loss is None:
        return NO_VERDICT
    if figures.eval_on_target:
        return GOOD
    return NEARLY if loss.fixable <= min(loss.only_fit, LITTLE_GAIN) else NOT_YET


def by_timing(summary: Summary) -> dict[str, list[LanguageFigures]]:
    """Measured languages first. No figure is ever taken across kinds of timing."""
    kinds: dict[str, list[LanguageFigures]] = {"measured": [], "borrowed": [], "approximated": []}
    for figures in sorted(summary.languages.values(), key=lambda each: each.name):
        kinds[figures.timing].append(figures)
    return {kind: languages for kind, languages in kinds.items() if languages}


def group_name(languages: list[LanguageFigures]) -> str:
    measured = languages[0].timing == "measured"
    if len(languages) == 1:
        return languages[0].name + " (an estimate)" * (not measured)
    return f"Mean of {len(languages)} {'measured' if measured else 'estimated'} languages"


def drawn_losses(summary: Summary) -> dict[str, Loss]:
    """Each of a few languages, or else the mean for each kind of timing."""
    groups = list(by_timing(summary).values())
    if len(summary.languages) <= _DRAWN_APART:
        groups = [[each] for languages in groups for each in languages]
    return {group_name(each): loss for each in groups if (loss := loss_of(each, summary.raw))}
