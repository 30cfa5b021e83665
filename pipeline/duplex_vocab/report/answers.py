"""A report's first screen: what was lost and is lost now, whether that is good enough, and what to do."""

from collections.abc import Iterator

from duplex_vocab.report import wording
from duplex_vocab.report.advice import next_steps
from duplex_vocab.report.as_html import render
from duplex_vocab.report.document import Answer, Block, Code, Figure, Text, cell_text, counted, rate, shown
from duplex_vocab.report.loss import GOOD, NEARLY, NOT_YET, Loss, by_timing, drawn_losses, loss_of, verdict
from duplex_vocab.report.summary import LanguageFigures, Summary
from duplex_vocab.trainset.proof import Proof

_BAR_WIDTH = 50


def _leading(summary: Summary) -> list[LanguageFigures]:
    """The languages that the sentences speak of: those with real timings, if there are any."""
    return next(iter(by_timing(summary).values()), [])


def _conditions(summary: Summary, languages: list[LanguageFigures]) -> Iterator[Text]:
    first, raw = languages[0], summary.raw
    words = f"{first.raw_words if raw else first.words:,} held-out words of {first.name}"
    if len(languages) > 1:
        few = (
            " and ".join(each.name for each in languages)
            if len(languages) == 2
            else f"{len(languages)} languages"
        )
        words = f"held-out words, as the mean of {few}"
    how = "Measured" if first.timing == "measured" else "Estimated from text, without real timings,"
    yield Text(f"{how} on {words}. {wording.before_meaning(summary)} The new one has {summary.size:,}.")
    if (other := loss_of(languages, not raw)) and other != loss_of(languages, raw):
        left_out = rate(sum(each.left_out_share or 0 for each in languages) / len(languages))
        filtered = f"punctuation and the {left_out} of words with doubtful timings"
        counts = f"This leaves out {filtered}. With them (the raw rate)"
        if raw:
            counts = f"This is the raw rate: it counts {filtered}. Without them"
        yield Text(f"{counts}: {rate(other.before)} before, {rate(other.now)} now.")


def _replay(proof: Proof) -> Text:
    return Text(
        f"The trainer's rule was replayed on their {proof.tokens:,} tokens. `{proof.mode}` moved "
        f"{counted(proof.moves[proof.mode].moved, 'word')} to make room: without it, the trainer would drop "
        f"{counted(proof.tokens_lost_unmoved, 'token')}."
    )


def _how_much(summary: Summary) -> Answer:
    question, languages = "How much was lost before, and how much now?", _leading(summary)
    loss = loss_of(languages, summary.raw)
    blocks = (
        list(_conditions(summary, languages)) if loss else [Text("Too few words were held out to measure.")]
    )
    about = "On average, " * (len(languages) > 1)
    if languages and languages[0].timing != "measured":
        about = "By an estimate, "
    before = f"{about}{rate(loss.before)} of words were cut before. " if loss else ""
    if not summary.training:
        return Answer(
            question, f"{before}Now {rate(loss.now)} are." if loss else "There is no figure.", blocks
        )
    proof = summary.training.proof
    lost = counted(proof.tokens_lost, "token") if proof.tokens_lost else "no token"
    alone = [Text(f"The new vocabulary alone, with no word moved, cuts {rate(loss.now)}.")] if loss else []
    return Answer(question, f"{before}The training files lose {lost}.", [_replay(proof), *alone, *blocks])


def split_sentence(loss: Loss) -> str:
    if not loss.now:
        return "No word is cut any more."
    share = round(100 * loss.only_fit / loss.now)
    if not share:
        return "More tokens could fix all the cuts that remain, or nearly all."
    rest = f"More tokens could fix the other {100 - share}%." if share < 100 else "More tokens cannot help."
    return (
        f"Of the words still cut, {share}% begin in the same frame as the next word. No vocabulary can fix "
        f"those: only moving them slightly in time can, as the mode `fit` does. {rest}"
    )


def one_verdict(figures: LanguageFigures, raw: bool) -> tuple[str, str]:
    headline = {
        GOOD: "Yes. It meets its target.",
        NEARLY: "Nearly, and you can go on. It is just over its target, and more tokens would gain little.",
        NOT_YET: "Not yet. It is over its target, and needs more tokens.",
    }[verdict(figures, raw)]
    interval = cell_text(figures.raw_interval if raw else figures.interval, "interval")
    chance = ", so other speech may fall on either side" * figures.straddles_target
    now, floor = (figures.raw_cut_rate, figures.raw_floor) if raw else (figures.cut_rate, figures.floor)
    return headline, (
        f"It cuts {rate(now)}{' (raw)' * raw}. The target is {rate(figures.target)}, and one token a word "
        f"would cut {rate(floor)}. The 95% interval is {interval}{chance}."
    )


def _many_verdicts(languages: list[LanguageFigures], raw: bool) -> tuple[str, str]:
    names = {
        kind: [each.name for each in languages if verdict(each, raw) == kind] for kind in (NEARLY, NOT_YET)
    }
    good, whole = sum(verdict(each, raw) == GOOD for each in languages), len(languages)
    headline = f"For {good} of {whole} measured languages" + f", and nearly for {len(names[NEARLY])}" * bool(
        names[NEARLY]
    )
    meanings = {NEARLY: "Just over the target, with little to gain", NOT_YET: "In need of more tokens"}
    listed = " ".join(f"{meanings[kind]}: {wording.some(own)}." for kind, own in names.items() if own)
    if good == whole:
        return (
            f"Yes. {'Both' if whole == 2 else f'All {whole}'} measured languages meet their targets.",
            listed,
        )
    return f"{headline}.", listed


def _good_enough(summary: Summary) -> Answer:
    question, raw = "Is this vocabulary good enough?", summary.raw
    measured = [each for each in by_timing(summary).get("measured", []) if loss_of([each], raw)]
    loss = loss_of(measured, raw)
    if loss is None:
        needed = Text(
            "A verdict takes a few thousand words with real timings."
            + " That does not affect the replay above." * bool(summary.training)
        )
        return Answer(question, "There is no telling yet.", [needed])
    headline, facts = one_verdict(measured[0], raw) if len(measured) == 1 else _many_verdicts(measured, raw)
    if estimated := [each.name for each in summary.languages.values() if each.timing != "measured"]:
        headline = f"For {measured[0].name}: {headline}" if len(measured) == 1 else headline
        who = estimated[0] if len(estimated) == 1 else f"{len(estimated)} languages"
        facts += f" There is no verdict for {who}, for lack of real timings."
    verdicts = {verdict(each, raw) for each in measured}
    worst = next(each for each in (NOT_YET, NEARLY, GOOD) if each in verdicts)
    blocks = [Text(text.strip()) for text in (facts, split_sentence(loss)) if text]
    if summary.stand_in:
        return Answer(
            question,
            "Not for Moshi: the base is a stand-in.",
            [Text(f"Good enough by its cuts alone? {headline}"), *blocks],
            "danger",
        )
    return Answer(question, headline, blocks, worst.tone)


def answers(summary: Summary, out: str = "OUT") -> list[Answer]:
    """`out` stands for the folder of the tokenizer and the report in commands."""
    first, *later = steps = next_steps(summary, out)
    blocks: list[Block] = []
    for step in steps:
        blocks += [
            Text(f"Then {step.title[0].lower()}{step.title[1:]} {step.why}" if step in later else step.why),
            Code(step.command, "sh"),
        ]
    return [_how_much(summary), _good_enough(summary), Answer("What do I do next?", first.title, blocks)]


def loss_picture(summary: Summary) -> Figure | None:
    """Bars of one scale, drawn in HTML and sketched in plain text."""
    losses = drawn_losses(summary)
    if not losses:
        return None
    top = max(max(loss.before, loss.now) for loss in losses.values()) or 1
    before, lines = wording.before_title(summary), []
    for name, loss in losses.items():
        bars = ["#" * round(_BAR_WIDTH * share / top) or "." for share in (loss.before, loss.now)]
        lines += [
            shown(name),
            f"  {before} {rate(loss.before):>7} {bars[0]}",
            f"  {'Now':{len(before)}} {rate(loss.now):>7} {bars[1]}",
            f"  {'':{len(before)}} {'':7} of it, more tokens could fix {rate(loss.fixable)}"
            f" and only fit {rate(loss.only_fit)}",
        ]
    title = f"Words cut{' (raw rate)' * summary.raw}"
    return Figure(
        render("loss.html", title=title, losses=losses, top=top, before=before), sketch="\n".join(lines)
    )
