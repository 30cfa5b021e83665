"""What to run next. It follows from the largest cause of what is still lost."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from duplex_vocab.report.findings import LITTLE_GAIN, MOST_KEPT, NOT_YET, by_timing, by_verdict, loss_of
from duplex_vocab.report.formatting import duration, listed, rate
from duplex_vocab.report.summary import LanguageFigures, Summary
from duplex_vocab.trainset.verdicts import REASONS, TrainingFacts

_BUILD = "duplex-vocab build CONFIG"
_MOST_OF_THE_GAIN = 0.9
# What these leave out was meant to go, or is in the training set once already.
_HARMLESS = ("asked", "copy")


class Step(NamedTuple):
    title: str
    why: str
    # What the user must fill in is in capitals.
    command: str


def next_steps(summary: Summary, out: str) -> list[Step]:
    """`out` stands for the folder of the tokenizer and the report."""
    steps = []
    if summary.stand_in:
        why = (
            "A stand-in only tries the pipeline out. In a build's config, set `model` under `[base]` to "
            "the `tokenizer_spm_32k_3.model` of your checkpoint."
        )
        steps.append(Step("Build again on your model's own tokenizer.", why, _BUILD))
    if summary.training:
        return [*steps, *_after_adapt(summary, summary.training, out)]
    if short := by_verdict(summary).get(NOT_YET):
        steps.append(_more_tokens(summary, short, out))
    if "measured" in by_timing(summary):
        return [*steps, _convert(summary, out), _graft(out)]
    why = "`adapt` times their words, measures this vocabulary on them, and writes the training files."
    options = ["--language", _language(summary), "--tokenizer", f"{out}/tokenizer", "--out", "DATA"]
    return [*steps, Step("Try it on real recordings.", why, _command("adapt", "RECORDINGS", *options))]


def faults(training: TrainingFacts) -> dict[str, float]:
    """The seconds that were left out for a fault, by reason, the largest first."""
    found = {key: own for key, own in training.seconds_left_out.items() if key in REASONS and own}
    return {key: found[key] for key in sorted(found, key=lambda key: -found[key]) if key not in _HARMLESS}


def share_kept(training: TrainingFacts) -> float:
    """Of the audio that was meant to be trained on."""
    meant = training.seconds_kept + sum(faults(training).values())
    return training.seconds_kept / meant if meant else 0


def mends(training: TrainingFacts) -> list[str]:
    """What would win back the most audio."""
    return [
        f"{duration(seconds)} went for this: {REASONS[key].phrase}. {REASONS[key].advice}"
        for key, seconds in list(faults(training).items())[:3]
    ]


def _after_adapt(summary: Summary, training: TrainingFacts, out: str) -> Iterator[Step]:
    if faults(training) and share_kept(training) < MOST_KEPT:
        yield Step("Win back what was left out.", mends(training)[0], _again(summary, out))
    if training.vocabulary_outgrown:
        why = (
            "The corpus has outgrown the tokenizer that this folder kept. A new one renumbers the added "
            "tokens, so it does not fit a model that was trained on the old one."
        )
        yield Step("Grow a new vocabulary.", why, _again(summary, out, "--fresh-vocabulary"))
    elif not training.vocabulary_kept and (short := by_verdict(summary).get(NOT_YET)):
        yield _more_tokens(summary, short, out)
    if not training.checkpoint:
        yield _graft(out)
    why = "Run this in a clone of Kyutai's moshi-finetune, with an absolute path."
    train = shlex.join(["uv", "run", "torchrun", "--nproc-per-node", "1", "-m", "train", f"{out}/train.yaml"])
    yield Step("Train.", why, f"CUDA_VISIBLE_DEVICES=0 {train}")


def _command(*words: str) -> str:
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
        return _command("extend", *options, "--out", out)
    # Without this, `adapt` would keep the folder's tokenizer, and after it, it would renumber every time.
    options = [each for each in options if each != "--fresh-vocabulary"]
    if change:
        options.append("--fresh-vocabulary")
    return _command("adapt", "RECORDINGS", *options, "--out", out)


def _room(summary: Summary, short: list[LanguageFigures]) -> tuple[str, int] | None:
    """The setting to raise and its new value, if the training words hold more tokens worth adding."""
    if (curve := summary.size_curve) and summary.size_asked:
        own = [rates for code, rates in curve.languages.items() if summary.languages.get(code) in short]
        totals = zip(curve.sizes, map(sum, zip(*own, strict=True)), strict=False)
        larger = {size: total / len(own) for size, total in totals if size >= summary.size}
        gain = next(iter(larger.values()), 0) - min(larger.values(), default=0)
        if gain <= summary.settings.targets.margin / 2:
            return None
        enough = min(larger.values()) + (1 - _MOST_OF_THE_GAIN) * gain
        return "size", next(size for size, mean in larger.items() if mean <= enough)
    if any(each.attempts and each.attempts[0].stop in ("budget", "target") for each in short):
        return "budget", round(2 * (summary.tiers.words + summary.tiers.subwords), -3) + 1000
    return None


def _more_tokens(summary: Summary, short: list[LanguageFigures], out: str) -> Step:
    names = listed(each.name for each in short)
    if room := _room(summary, short):
        key, value = room
        why = f"In {names}, growth stopped before the training words ran out of useful tokens."
        if summary.kind == "build":
            why += f" Set `{key} = {value}` in the config."
        return Step("Allow more tokens.", why, _again(summary, out, f"--{key}", str(value)))
    why = f"The words still cut in {names} are rare or unseen in training. Find text of conversation"
    why += ", and list it in a manifest." if summary.kind == "build" else "."
    return Step("Give it more spoken text.", why, _again(summary, out, "--text", "MORE_TEXT"))


def _convert(summary: Summary, out: str) -> Step:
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
    return Step("Write the training files.", why, _command("convert", "TIMINGS", *options))


def _graft(out: str) -> Step:
    options = ["--tokenizer", f"{out}/tokenizer", "--no-padding", "--out", f"{out}/checkpoint"]
    command = _command("graft", "CHECKPOINT", *options)
    return Step("Give your model the new tokens.", "Each needs a row of weights.", command)
