"""The error of borrowed timings, with each language left out of the fit in turn."""

import argparse
import math
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.executor import set_up_process
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.cuts import CutCounter, Cuts
from duplex_vocab.measure.estimate import FIT_PATH, SpeechFit, approximate, borrow, forget_timings
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.splits import SplitSettings, Untimed, grouped_table, split_table
from duplex_vocab.measure.word_table import Split, concatenate
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.growth import pieces_of
from duplex_vocab.vocab.lattice import Meter
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.scores import live_trie
from speech_fit import CONVERSATION, NARRATIVE, READ, fit_speech, timed_speech
from tables import percent, print_table
from trial_build import FOLDS, base_for, pooled

CREDIT = (
    "Speaking rates fitted on Mozilla Common Voice 6.1 (CC0), and the spread of word durations on DoReCo 1.2 "
    "(CC BY 4.0) and other public word timings, whose authors THIRD_PARTY_NOTICES.md of duplex-vocab lists."
)
# Longer corpora are thinned to about this many words, by whole streams.
MOST_WORDS = 30_000


class Outcome(NamedTuple):
    """The real and the estimated cuts of the same words."""

    real: Cuts
    estimated: Cuts
    tokens: int = 0

    @property
    def factor(self) -> float:
        """Estimated over real. One cut is added to each, since some languages have only a few."""
        return (self.estimated.rate * self.real.words + 1) / (self.real.cut + 1)


def cuts(table, trie) -> Cuts:
    return Meter(CutCounter(table, "cut", "running")).cuts(trie)


def outcomes(name: str, other_fit: SpeechFit | None) -> dict[str, Outcome]:
    """For each estimate, before growth and after growing to the target on it."""
    streams, rule, fit = timed_speech()[name].streams, Rule(), fit_speech(name)
    streams = streams[:: math.ceil(sum(len(stream.words) for stream in streams) / MOST_WORDS)]
    language, settings = resolve_language(streams[0].language), GrowthSettings()
    table, _ = grouped_table(FrameCounter(rule, Tally()).add_all(streams), SplitSettings())
    base = live_trie(base_for(Prepared(language, table, concatenate([]), "measured", "")))
    parts = defaultdict(list)
    for fold in FOLDS:
        real = split_table(table, SplitSettings(fold=fold))
        with_durations = forget_timings(real, rule.frame_ms, in_order=True)
        text_alone = Untimed.without_pace(with_durations.table)
        estimates = {
            "borrowed": borrow(text_alone, language, rule, fit),
            "with durations": borrow(with_durations, language, rule, fit),
            "approximated": approximate(with_durations, language, rule, fit),
        } | ({"other fit": borrow(text_alone, language, rule, other_fit)} if other_fit else {})
        real = real.part(Split.EVAL)
        for kind, estimated in estimates.items():
            held_out = estimated.part(Split.EVAL)
            parts[kind].append((cuts(real, base), cuts(held_out, base), 0))
            if kind != "with durations":
                evidence = settings.evidence(Prepared(language, estimated, concatenate([]), "borrowed", ""))
                added, trie = pieces_of(grow_language(evidence, base, settings).additions), base.copy()
                trie.add(added)
                parts[f"{kind}, grown"].append((cuts(real, trie), cuts(held_out, trie), len(added)))
    return {
        kind: Outcome(pooled(real), pooled(estimated), round(sum(tokens) / len(FOLDS)))
        for kind, folds in parts.items()
        for real, estimated, tokens in [zip(*folds, strict=True)]
    }


def language_row(name: str, result: dict[str, Outcome]) -> list:
    grown = result["borrowed, grown"]
    before = [result[kind].estimated.rate for kind in ("borrowed", "with durations", "approximated")]
    rates = result["borrowed"].real.rate, *before, grown.real.rate, grown.estimated.rate
    return [name, timed_speech()[name].style, *map(percent, rates), f"{grown.tokens:,}"]


def summary_row(kind: str, results: dict[str, dict[str, Outcome]]) -> list:
    factors = {name: result[kind].factor for name, result in results.items()}
    by_style = [
        median(factor for name, factor in factors.items() if timed_speech()[name].style == style)
        for style in (CONVERSATION, NARRATIVE, READ)
    ]
    errors = [max(factor, 1 / factor) for factor in factors.values()]
    return [
        kind,
        *(f"{factor:.2f}" for factor in (median(factors.values()), *by_style)),
        sum(error <= 2 for error in errors),
        f"{min(factors.values()):.2f} to {max(factors.values()):.1f}",
        percent(np.mean([result[kind].real.rate for result in results.values()])),
        f"{sum(result[kind].tokens for result in results.values()):,}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write-fit", action="store_true", help="ship the fit, with its error")
    parser.add_argument("--against", type=Path, help="another speech_fit.json, to test on the same words")
    arguments = parser.parse_args()
    set_up_process()
    other = arguments.against and SpeechFit.model_validate_json(arguments.against.read_bytes())
    results = {name: outcomes(name, other) for name in timed_speech()}
    header = ["Language", "Speech", "Real", "Borrowed", "With durations", "Approximated"]
    header += ["Grown: real", "Grown: borrowed", "Tokens"]
    print_table(header, (language_row(*each) for each in results.items()))
    print(f"\nThe estimate over the real rate, in {len(results)} languages\n")
    header = ["Estimate", "Median", "Conversation", "Fieldwork", "Read", "Within 2 times", "Range"]
    kinds = sorted(next(iter(results.values())), key=lambda kind: "grown" in kind)
    print_table([*header, "Mean real rate", "Tokens"], (summary_row(kind, results) for kind in kinds))
    borrowed = ("borrowed", "with durations", "borrowed, grown")
    errors = [1 / result[kind].factor for result in results.values() for kind in borrowed]
    bounds = round(min(errors), 2), round(max(errors), 2)
    print(f"Real over borrowed: {bounds[0]} to {bounds[1]}")
    if arguments.write_fit:
        fit = fit_speech().model_copy(update={"credit": CREDIT, "error_factors": bounds})
        FIT_PATH.write_text(fit.model_dump_json() + "\n", encoding="utf-8")
