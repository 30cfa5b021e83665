"""What to run next. It follows from which part of the loss is the larger."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from duplex_vocab.report import wording
from duplex_vocab.report.document import rate
from duplex_vocab.report.loss import LITTLE_GAIN, NOT_YET, by_timing, loss_of, verdict
from duplex_vocab.report.summary import LanguageFigures, Summary

_BUILD = "duplex-vocab build CONFIG"
_MOST_OF_THE_GAIN = 0.9


class Step(NamedTuple):
    title: str
    why: str
    # What the user must fill in is in capitals.
    command: str


def _again(summary: Summary, out: str, options: str = "") -> str:
    """The command that made this summary."""
    if summary.kind == "build":
        return _BUILD
    code = next(iter([*summary.languages, *summary.skipped_languages]), "L")
    given = (
        "adapt RECORDINGS --checkpoint CHECKPOINT"
        if summary.kind == "adapt"
        else "extend --tokenizer BASE --timings TIMINGS"
    )
    return " ".join(filter(None, [f"duplex-vocab {given} --language {code}", options, f"--out {out}"]))


def _room(summary: Summary, short: list[LanguageFigures]) -> tuple[str, int] | None:
    """The setting to raise and its new value, if the training words hold more tokens worth adding."""
    if curve := summary.size_curve:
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
    names = wording.some([each.name for each in short])
    if room := _room(summary, short):
        key, value = room
        how = (
            f"Set `{key} = {value}` in the config." if summary.kind == "build" else "Keep your other options."
        )
        why = f"In {names}, growth stopped before the training words ran out of useful tokens. {how}"
        return Step("Allow more tokens.", why, _again(summary, out, f"--{key} {value}"))
    where = ", and list it in a manifest" * (summary.kind == "build")
    why = f"The words still cut in {names} are rare or unseen in training. Find text of conversation{where}."
    return Step("Give it more spoken text.", why, _again(summary, out, "--text MORE_TEXT"))


def _fit(summary: Summary, out: str) -> Step:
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
    command = f"duplex-vocab convert TIMINGS --to moshi --tokenizer {out}/tokenizer --mode fit --out DATA"
    return Step("Write the training files.", why, command)


def _graft(out: str) -> Step:
    graft = f"graft CHECKPOINT --tokenizer {out}/tokenizer --no-padding --out {out}/checkpoint"
    return Step("Give your model the new tokens.", "Each needs a row of weights.", f"duplex-vocab {graft}")


def _steps(summary: Summary, out: str) -> Iterator[Step]:
    languages, training = summary.languages.values(), summary.training
    if summary.stand_in:
        why = (
            "A stand-in only tries the pipeline out. In a build's config, set `model` under `[base]` to "
            "the `tokenizer_spm_32k_3.model` of your checkpoint."
        )
        yield Step("Build again on your model's own tokenizer.", why, _BUILD)
    if short := [each for each in languages if verdict(each, summary.raw) == NOT_YET]:
        yield _more_tokens(summary, short, out)
    elif training and training.proof.moves[training.proof.mode].over_limit:
        why = "Some words had to move by over a second, so the vocabulary is too small for this speech."
        yield Step("Give it more spoken text.", why, _again(summary, out, "--text MORE_TEXT"))
    if training:
        if not training.checkpoint:
            yield _graft(out)
        why = "Run this in a clone of Kyutai's moshi-finetune, with an absolute path."
        yield Step("Train.", why, f"uv run torchrun --nproc-per-node 1 -m train {out}/train.yaml")
    elif any(each.timing == "measured" for each in languages):
        yield _fit(summary, out)
        yield _graft(out)
    else:
        code = next(iter(summary.languages)) if len(languages) == 1 else "L"
        why = "`adapt` times their words, measures this vocabulary on them, and writes the training files."
        command = f"duplex-vocab adapt RECORDINGS --language {code} --tokenizer {out}/tokenizer --out DATA"
        yield Step("Try it on real recordings.", why, command)


def next_steps(summary: Summary, out: str) -> list[Step]:
    return list(_steps(summary, shlex.quote(out)))
