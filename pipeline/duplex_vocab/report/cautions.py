"""What a reader must know before quoting a figure."""

from collections.abc import Iterator

from duplex_vocab.measure.splitting import HELD_OUT_IN_TEXT
from duplex_vocab.report import wording
from duplex_vocab.report.document import Notice, counted, rate
from duplex_vocab.report.loss import by_timing
from duplex_vocab.report.summary import LanguageFigures, Summary

_MUCH_LEFT_OUT = 0.2


def _estimate_notice(figures: LanguageFigures) -> Notice:
    low, high = figures.method_error_factors or (1, 1)
    error = "The interval holds sampling error only, and not the method's own."
    if (low, high) != (1, 1):
        error = (
            f"Where the method could be checked, the real rate was {low:.2g} to {high:.2g} times the "
            "estimate, and the interval includes that."
        )
    how = wording.ESTIMATES[figures.timing]
    text = f"Every rate of {figures.name} is an estimate from text: {how}. {error}"
    return Notice("caution", f"Timings are {figures.timing}, not measured.", text)


def _transcribed(languages: list[LanguageFigures], summary: Summary) -> Iterator[Notice]:
    words = sum(each.transcribed_words for each in languages)
    if words := words or (summary.training.transcribed_words if summary.training else 0):
        names = wording.some([each.name for each in languages if each.transcribed_words]) or "the recordings"
        text = (
            f"{counted(words, 'timed word')} of {names} are a model's and not a person's. They hold its "
            "errors and spelling, and lack most fillers. The tokens and figures rest on them."
        )
        yield Notice("caution", "A model transcribed speech.", text)


def _warning(text: str, about: str = "") -> Notice:
    if text.startswith(HELD_OUT_IN_TEXT):
        return Notice("danger", f"{about}The rates may be too good.", text)
    return Notice("caution", f"{about}Warning:", text)


def notices(summary: Summary) -> Iterator[Notice]:
    """What anyone must know before quoting a figure or using the tokenizer."""
    languages = list(summary.languages.values())
    for each in languages:
        own = (_warning(text, f"{each.name}: " * (len(languages) > 1)) for text in each.warnings)
        yield from (notice for notice in own if notice.tone == "danger" or len(languages) == 1)
    for kind, estimated in by_timing(summary).items():
        if kind != "measured":
            who = (
                estimated[0].name
                if len(estimated) == 1
                else f"{len(estimated)} of {len(languages)} languages"
            )
            text = f"Those rates are estimates from text: {wording.ESTIMATES[kind]}."
            yield Notice("caution", f"Timings are {kind} for {who}.", text)
    yield from _transcribed(languages, summary)
    much = [each.name for each in languages if (each.left_out_share or 0) > _MUCH_LEFT_OUT]
    if much and not summary.raw:
        text = (
            f"Over {_MUCH_LEFT_OUT:.0%} have doubtful timings in {wording.some(much)}: read the raw rate too."
        )
        yield Notice("caution", "The cut rate leaves out many words.", text)
    lone = [each.name for each in languages if each.timing == "measured" and each.groups == 1]
    if lone and len(languages) > 1:
        yield Notice(
            "caution", "Only one recording is held out", f"in {wording.some(lone)}: others may differ."
        )
    if alone := [each.name for each in languages if each.encoding != summary.encoding]:
        yield Notice("caution", "Measured word by word,", f"for lack of running text: {wording.some(alone)}.")
    used = (source for source in summary.sources if source.noncommercial and not source.reference)
    if names := sorted({source.name for source in used}):
        without = " Set `allow_noncommercial = false` to build without them." * (summary.kind == "build")
        yield Notice(
            "caution", "Some sources forbid commercial use.", f"Built on {', '.join(names)}.{without}"
        )
    if summary.size_asked and summary.size < summary.size_asked and summary.kind == "build":
        text = f"It has {summary.size:,} tokens of {summary.size_asked:,}. The report's warnings say why."
        yield Notice("caution", "The vocabulary is smaller than was asked.", text)
    if summary.kind != "build":  # their few warnings all bear on the result
        yield from map(_warning, summary.warnings)
    if skipped := summary.skipped_languages:
        text = f"{', '.join(skipped)}: too few words to split, so standard characters only, and no figures."
        yield Notice("caution", "Not measured.", text)


def language_notices(figures: LanguageFigures, summary: Summary) -> Iterator[Notice]:
    if unknown := summary.base.unknown_rate:
        text = f"{rate(unknown)} of the base's tokens are the unknown token, which fits but loses the word."
        yield Notice("caution", "The rates before are too low.", text)
    if figures.timing != "measured":
        yield _estimate_notice(figures)
    yield from _transcribed([figures], summary)
    if figures.left_out_share and figures.left_out_share > _MUCH_LEFT_OUT:
        text = f"The cut rate counts only {rate(1 - figures.left_out_share)} of them: go by the raw rate."
        yield Notice("caution", "The filters leave out many words.", text)
    yield from map(_warning, figures.warnings)
