"""What the figures come to: each language's loss and verdict, why audio went, and what to run next."""

import shlex
from bisect import bisect_right
from collections.abc import Iterator
from statistics import mean
from typing import NamedTuple

from duplex_vocab.moshi.trainer_config import Command, next_commands
from duplex_vocab.report.formatting import Badge, counted, duration, listed, rate
from duplex_vocab.report.summary import LanguageFigures, SizeCurve, Summary
from duplex_vocab.trainset.verdicts import REASONS, TrainingFacts

GOOD, NEARLY, NOT_YET = Badge("good enough", "good"), Badge("nearly", "caution"), Badge("not yet", "danger")
NO_VERDICT = Badge("estimate only")
LITTLE_GAIN = 0.01
# Of the recordings' hours: with less kept, the cause is worth mending before any training.
MOST_KEPT = 0.9
# A row of Moshi 7B's text embedding and of its head (4,096 each), and of the depth transformer's embedding.
PARAMETERS_A_TOKEN = 2 * 4096 + 1024
_DRAWN_APART, _LEAST_HELD_OUT = 3, 100
LEAST_TOKENS_TO_DRAW = 200
_BUILD = "duplex-vocab build CONFIG"
_MOST_OF_THE_GAIN = 0.9
# These were meant, or leave out what the training set has once already.
_HARMLESS = ("asked", "copy", "split_by_turns")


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


def has_telling_rates(summary: Summary) -> bool:
    """Beside a training set's own replay, a rate on a handful of held-out words would only mislead."""
    return not summary.training or any(
        each.raw_words >= _LEAST_HELD_OUT for each in summary.languages.values()
    )


def _group_name(languages: list[LanguageFigures]) -> str:
    measured = languages[0].timing == "measured"
    if len(languages) > 1:
        return f"Mean of {len(languages)} {'measured' if measured else 'estimated'} languages"
    return languages[0].name if measured else f"{languages[0].name} (an estimate)"


def drawn_losses(summary: Summary) -> dict[str, Loss]:
    """Each of a few languages, or else the mean for each kind of timing."""
    groups = list(by_timing(summary).values()) if has_telling_rates(summary) else []
    if len(summary.languages) <= _DRAWN_APART:
        groups = [[each] for languages in groups for each in languages]
    return {_group_name(each): loss for each in groups if (loss := loss_of(each, summary.raw))}


class MeanCurve(NamedTuple):
    """Of the languages with one kind of timing, on `select`."""

    timing: str
    name: str
    rates: dict[int, float]
    floor: float


def _curve_from_growth(summary: Summary) -> SizeCurve | None:
    """Where each language stopped by itself: let each add at most so many of its tokens."""
    curves = {code: each.attempts[0].curve for code, each in summary.languages.items() if each.attempts}
    # A budget and the search do not share rows out evenly, so this would give other rates than the build's.
    is_shared = len(curves) > 1 and (summary.settings.budget is not None or summary.method == "search")
    if is_shared or not curves or not all(curves.values()):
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
    """The rate at each total size."""
    curve = summary.size_curve or _curve_from_growth(summary)
    if curve is None or len(set(curve.sizes)) < 2:
        return []
    curves = []
    for timing, languages in by_timing(summary).items():
        codes = [code for code, each in summary.languages.items() if each.timing == timing]
        if set(codes) <= curve.languages.keys() & curve.floors.keys():
            rates = {
                size: mean(curve.languages[code][index] for code in codes)
                for index, size in enumerate(curve.sizes)
            }
            floor = mean(curve.floors[code] for code in codes)
            curves.append(MeanCurve(timing, _group_name(languages), rates, floor))
    return curves


class Cause(NamedTuple):
    """A fault of the recordings. `share` is of the audio that was meant to be trained on."""

    share: float
    advice: str


def _seconds_meant(training: TrainingFacts) -> float:
    """The audio that was meant to be trained on."""
    lost = sum(seconds for key, seconds in training.seconds_left_out.items() if key not in _HARMLESS)
    return (training.seconds_kept + lost) or 1


def share_kept(training: TrainingFacts) -> float:
    return training.seconds_kept / _seconds_meant(training)


def causes(training: TrainingFacts) -> list[Cause]:
    """The faults that touched the most audio first, whether it was then left out or repaired."""
    found = []
    for key, reason in REASONS.items():
        seconds = training.seconds_left_out.get(key, 0) + training.seconds_repaired.get(key, 0)
        share, amount = seconds / _seconds_meant(training), duration(seconds)
        if key == "unreadable":  # their length is not known
            files = training.recordings_by_reason.get(key, 0)
            share, amount = files / (sum(training.verdicts.values()) or 1), counted(files, "recording")
        if share and key not in _HARMLESS:
            advice = f"{reason.phrase[0].upper()}{reason.phrase[1:]} ({amount}). {reason.advice}"
            # What was too little to keep follows from the other faults.
            found.append((key != "too_little_left", Cause(share, advice)))
    return [cause for _, cause in sorted(found, reverse=True)]


def grave_cause(training: TrainingFacts) -> Cause | None:
    """The first cause, if the faults together are worth mending before any training."""
    found = causes(training)
    return found[0] if sum(cause.share for cause in found) > 1 - MOST_KEPT else None


def next_steps(summary: Summary, out: str) -> list[Command]:
    """`out` stands for the folder of the tokenizer and the report."""
    steps = []
    if summary.stand_in and summary.training:
        why = "A stand-in only tries the pipeline out. Give `--checkpoint` in place of `--tokenizer`."
        options = ["--language", _language(summary), "--checkpoint", "CHECKPOINT", "--out", "DATA"]
        return [Command("Run it again on your model.", why, _ours("adapt", "RECORDINGS", *options))]
    if summary.stand_in:
        why = (
            "A stand-in only tries the pipeline out. In a build's config, set `model` under `[base]` to "
            "the `tokenizer_spm_32k_3.model` of your checkpoint."
        )
        steps.append(Command("Build again on your model's own tokenizer.", why, _BUILD))
    if summary.training:
        return [*steps, *_after_adapt(summary, summary.training, out)]
    if short := by_verdict(summary).get(NOT_YET):
        steps.append(_more_tokens(summary, short, out))
    if "measured" in by_timing(summary):
        return [*steps, _convert(summary, out), _graft(out)]
    why = "`adapt` times their words, measures this vocabulary on them, and writes the training files."
    options = ["--language", _language(summary), "--tokenizer", f"{out}/tokenizer", "--out", "DATA"]
    return [*steps, Command("Try it on real recordings.", why, _ours("adapt", "RECORDINGS", *options))]


def _after_adapt(summary: Summary, training: TrainingFacts, out: str) -> Iterator[Command]:
    cause = grave_cause(training)
    if cause:
        yield Command("Mend the recordings, and run it again.", cause.advice, _again(summary, out))
    if training.vocabulary_outgrown:
        why = (
            "The corpus has outgrown the tokenizer that this folder kept. A new one renumbers the added "
            "tokens, so it does not fit a model that was trained on the old one."
        )
        yield Command("Grow a new vocabulary.", why, _again(summary, out, "--fresh-vocabulary"))
    # Faulty recordings give few or wrong words, so a poor rate beside them says little of the vocabulary.
    elif not cause and not training.vocabulary_kept and (short := by_verdict(summary).get(NOT_YET)):
        yield _more_tokens(summary, short, out)
    if not training.checkpoint:
        yield _graft(out)
    yield from next_commands(training.trainer, out, training.mimi_name)


def _ours(*words: str) -> str:
    return shlex.join(["duplex-vocab", *words])


def _language(summary: Summary) -> str:
    codes = [*summary.languages, *summary.skipped_languages]
    return codes[0] if len(codes) == 1 else "L"


def _again(summary: Summary, out: str, *change: str) -> str:
    """The command that made this summary, with an option changed or added."""
    if summary.kind == "build":
        return _BUILD
    if summary.training and summary.training.options:
        options = list(summary.training.options)
    else:
        options = ["--language", _language(summary), "--tokenizer", "BASE"]
        roles = {source.role for source in summary.sources}
        if roles & {"timings", "word table"}:
            options += ["--timings", "TIMINGS"]
        if "text" in roles:
            options += ["--text", "TEXT"]
        options += ["--config", f"{out}/report/settings.toml"]
    if change and change[0] in options:
        place = options.index(change[0])
        replaced = 1 if change[0] == "--text" else len(change)  # more text is read beside the old
        options[place : place + replaced] = change
    else:
        options += change
    if summary.kind == "extend":
        return _ours("extend", *options, "--out", out)
    # Without this, `adapt` would keep the folder's tokenizer, and after it, it would renumber every time.
    options = [each for each in options if each != "--fresh-vocabulary"]
    if change:
        options.append("--fresh-vocabulary")
    return _ours("adapt", "RECORDINGS", *options, "--out", out)


def _room(summary: Summary, short: list[LanguageFigures]) -> tuple[str, int] | None:
    """The setting to raise and its new value, if the training words hold more tokens worth adding."""
    if (curve := summary.size_curve) and summary.size_asked:
        own = [rates for code, rates in curve.languages.items() if summary.languages.get(code) in short]
        totals = zip(curve.sizes, map(sum, zip(*own, strict=True)), strict=False)
        larger = {size: total / len(own) for size, total in totals if size >= summary.size}
        gain = next(iter(larger.values()), 0) - min(larger.values(), default=0)
        if gain <= summary.settings.targets.least_gain:
            return None
        enough = min(larger.values()) + (1 - _MOST_OF_THE_GAIN) * gain
        return "size", next(size for size, mean in larger.items() if mean <= enough)
    short = [each for each in short if each.attempts]
    if any(each.attempts[0].stop in ("budget", "target") for each in short):
        # The search's rows also hold tokens of the donor, which are in no tier.
        added = max(
            summary.tiers.words + summary.tiers.subwords, *(each.attempts[0].tokens for each in short)
        )
        as_many_again = sum(each.tiers.words + each.tiers.subwords for each in short)
        return "budget", round(added + as_many_again, -3) + 1000
    return None


def _more_tokens(summary: Summary, short: list[LanguageFigures], out: str) -> Command:
    names = listed(each.name for each in short)
    if room := _room(summary, short):
        key, value = room
        why = f"In {names}, growth stopped before the training words ran out of useful tokens."
        if summary.kind == "build":
            why += f" Set `{key} = {value}` in the config."
        return Command("Allow more tokens.", why, _again(summary, out, f"--{key}", str(value)))
    why = f"The words still cut in {names} are rare or unseen in training. Find text of conversation"
    why += ", and list it in a manifest." if summary.kind == "build" else "."
    return Command("Give it more spoken text.", why, _again(summary, out, "--text", "MORE_TEXT"))


def _convert(summary: Summary, out: str) -> Command:
    why = (
        "The mode `fit` moves words by as little as it can until every token has a frame, so none is lost. "
        "TIMINGS are your word timings; each recording gets a `.json`, to put beside its audio."
    )
    cut, raw = (loss_of(by_timing(summary)["measured"], each) for each in (False, True))
    if cut and raw and not summary.raw and raw.fixable - cut.fixable > LITTLE_GAIN:
        why += (
            f" Of the raw rate, {rate(raw.fixable)} lies above its floor: to grow for that too, "
            'set `objective = "raw"`.'
        )
    for each in summary.languages.values():
        alone = each.encodings.get("per_word")
        if alone and each.encoding == "running" and alone.raw_cut > 2 * each.raw_cut:
            why += (
                f" Kyutai's trainer encodes word by word, which takes the raw rate of {each.name} from "
                f"{rate(each.raw_cut_rate)} to {rate(alone.raw_cut_rate)}: "
                'for it, grow with `encoding = "per_word"`.'
            )
            break
    options = ["--to", "moshi", "--tokenizer", f"{out}/tokenizer", "--mode", "fit", "--out", "DATA"]
    return Command("Write the training files.", why, _ours("convert", "TIMINGS", *options))


def _graft(out: str) -> Command:
    options = ["--tokenizer", f"{out}/tokenizer", "--no-padding", "--out", f"{out}/checkpoint"]
    command = _ours("graft", "CHECKPOINT", *options)
    why = "Each needs a row of weights. To train PersonaPlex with Kyutai's trainer, add `--no-user-stream`."
    return Command("Give your model the new tokens.", why, command)
