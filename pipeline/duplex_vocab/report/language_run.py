"""One language's figures and illustrations, from the vocabulary of each stage. See docs/formats.md."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from duplex_vocab.core.tally import shareable
from duplex_vocab.measure.cuts import CutCounter, Cuts, Objective
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.figures import ONE_GROUP, count_totals, measure_table
from duplex_vocab.measure.placement import Moves, TokenizedWord, place, tokenize_runs
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.measure.word_table import ENDLESS, Array, Numbering, Split, Status, WordTable
from duplex_vocab.report.summary import (
    HISTOGRAM_BINS,
    Batch,
    Example,
    LanguageDetails,
    LanguageFigures,
    Tiers,
)
from duplex_vocab.text.private import mask
from duplex_vocab.vocab.growth import Growth, reaches
from duplex_vocab.vocab.lattice import LatticeEncoder
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.screening import tokens_to_review
from duplex_vocab.vocab.vocabulary import Token

_RARE = 10
_MOST_CUT, _EXAMPLES, _SHOWN_TOKENS = 15, 3, 100
# Why a language is over its target on `select`, and what would help.
_MISSES = {
    "no_candidates": (
        "Its training words gave no more tokens worth adding.",
        "More spoken text or timings in this language.",
    ),
    "no_gain": (
        "Further tokens from its training words did not lower the cut rate on select.",
        "More spoken text or timings in this language: the words still cut are rare or unseen in training.",
    ),
    "budget": ("The budget was spent first.", "A larger budget, or more weight for this language."),
    "size": ("Other tokens took the rows.", "A larger size, or more weight for this language."),
    "target": (
        "It reached the target with its fewest tokens, but not with the final scores and pruning.",
        "More spoken text, a lower min_count, or a slightly lower target to leave room.",
    ),
}

_MUCH_BARRED = (
    "{}: {:.0%} of the training words are excluded, or look like masks or markup, and give no tokens. "
    "If that is how the language is spelled, set `screen = false` under [tokens]."
)


@dataclass(frozen=True)
class LanguageRun:
    """What a build or an extension did for one language."""

    prepared: Prepared
    # The vocabulary after each stage so far, in order.
    stages: Mapping[str, Encoder]
    growth: Growth | None
    # The standard characters that it lacked, and its words and subwords.
    characters: int
    grown: list[Token]
    repair: Mapping[str, int] = field(default_factory=dict)
    references: Mapping[str, WordTable] = field(default_factory=dict)
    # Where the tokenizer rewrites text, stages before the export are measured on these words.
    normalized: Prepared | None = None
    # The speech model's own tokenizer, where the `base` stage has more.
    own: Encoder | None = None

    @property
    def before(self) -> Encoder:
        return self.own or self.stages["base"]


def tier_counts(characters: int, grown: list[Token], stages: Iterable[str]) -> dict[str, Any]:
    """Tokens by tier, and the share of tiers 2 and 3 that training uses under ten times."""
    origins = Counter(token.origin for token in grown)
    uses_are_known = grown and {"score", "export"} & set(stages)
    rare = sum(token.uses < _RARE for token in grown)
    return {
        "tiers": Tiers(characters=characters, words=origins["word"], subwords=origins["subword"]),
        "rare_token_share": rare / len(grown) if uses_are_known else None,
    }


def _rates(
    table: WordTable, objective: Objective, rule: Rule, stages: Mapping[str, Encoder]
) -> dict[str, Cuts]:
    reserve = [*stages.values()][-1].reserve
    counter = CutCounter(table, objective, rule.encoding, reserve)
    return {stage: counter.count(encoder.token_starts(counter).tokens) for stage, encoder in stages.items()}


def _widened(interval: list[float], factors: tuple[float, float]) -> list[float]:
    return [interval[0] * min(factors[0], 1), min(1.0, interval[1] * max(factors[1], 1))]


def _batches(growth: Growth) -> list[Batch]:
    batches = []
    for (start, _), (end, rate) in pairwise(growth.attempts[0].curve):
        if end <= len(growth.additions):
            rare_characters = start == 0 and all(len(piece) == 1 for piece, _ in growth.additions[:end])
            tier = next(name for name, last in growth.tiers if last >= end)
            batches.append(
                Batch(kind="characters" if rare_characters else tier, tokens=end - start, rate=rate)
            )
    return batches


def _moves(prepared: Prepared, encoder: Encoder, rule: Rule) -> dict[str, Moves]:
    """Only if every held-out word has its onset, so that the costs are of the same words as the cuts."""
    spoken = prepared.held_out
    if spoken.onset_ms is None or spoken.count.sum() < prepared.table.part(Split.EVAL).count.sum():
        return {}
    # A split by stretches cuts streams short, so a word whose follower is elsewhere ends its stream.
    ends = np.diff(spoken.onset_ms // rule.frame_ms, append=-1) != spoken.frames
    whole = replace(
        spoken,
        status=np.where(ends, Status.LAST, spoken.status),
        frames=np.where(ends, ENDLESS, spoken.frames),
    )
    return without_places(count_totals(whole, encoder, "raw", rule.encoding, rule.frame_ms).moves)


def without_places(moves: Mapping[str, Moves]) -> dict[str, Moves]:
    """The places name recordings."""
    return {mode: replace(each, places=[]) for mode, each in moves.items()}


def language_figures(run: LanguageRun, rule: Rule, settings: GrowthSettings) -> LanguageFigures:
    """The figures of the last stage, and the rates after each."""
    prepared, stages, growth, normalized = run.prepared, run.stages, run.growth, run.normalized
    language, raw = prepared.language, settings.objective == "raw"
    held_out, select = prepared.table.part(Split.EVAL), prepared.table.part(Split.SELECT)
    final = list(stages)[-1]

    def rates(table: WordTable, split: Split, objective: Objective) -> dict[str, Cuts]:
        found = _rates(table, objective, rule, stages)
        if normalized:
            lattices = {stage: each for stage, each in stages.items() if isinstance(each, LatticeEncoder)}
            found |= _rates(normalized.table.part(split), objective, rule, lattices)
        return found

    by_stage = rates(held_out, Split.EVAL, "cut")
    figures = measure_table(held_out, stages[final], rule)
    raw_by_stage = rates(held_out, Split.EVAL, "raw")
    select_by_stage = rates(select, Split.SELECT, settings.objective)
    select_floor = CutCounter(select, settings.objective, rule.encoding).floor().rate
    select_target = settings.targets.for_floor(language, select_floor)
    on_target = reaches(select_by_stage[final], select_target)

    training = prepared.training_words()
    training_words = int(training.count.sum())
    barred = int(training.count[settings.evidence(prepared).screen.barred_rows(training)].sum())

    if prepared.timing == "borrowed":
        factors = shipped_fit().error_factors
        figures["method_error_factors"] = list(factors)
        figures["sampling_interval"] = figures["interval"]
        figures |= {key: _widened(figures[key], factors) for key in ("interval", "raw_interval")}
    target = settings.targets.for_floor(language, figures["raw_floor" if raw else "floor"])
    low, high = figures["raw_interval" if raw else "interval"]
    warnings = list(prepared.warnings)
    if barred > training_words / 10:
        warnings.append(_MUCH_BARRED.format(language.code, barred / training_words))
    if prepared.timing == "measured" and figures["groups"] == 1:
        warnings.append(ONE_GROUP)
    kept = growth.attempts[0] if growth else None
    reason, advice = _MISSES[kept.stop] if kept and not on_target else (None, None)
    figures |= {
        "name": language.name,
        "script": language.script,
        "timing": prepared.timing,
        "encoding": prepared.encoding(rule.encoding),
        "split_by": prepared.split_by,
        "target": target,
        "on_target": on_target,
        "eval_on_target": reaches((raw_by_stage if raw else by_stage)[final], target),
        "straddles_target": low <= target < high,
        "miss_reason": reason,
        "miss_advice": advice,
        "select": {
            "words": select_by_stage[final].words,
            "rate": select_by_stage[final].rate,
            "floor": select_floor,
            "target": select_target,
            "stages": {stage: cuts.rate for stage, cuts in select_by_stage.items()},
        },
        "stages": {stage: cuts.rate for stage, cuts in by_stage.items()},
        "raw_stages": {stage: cuts.rate for stage, cuts in raw_by_stage.items()},
        "attempts": growth.attempts if growth else [],
        "training_words": training_words,
        "timed_words": prepared.table.total(Status.KEPT) if prepared.timing == "measured" else 0,
        "dropped": prepared.dropped | ({"training_words_kept_out_of_tokens": barred} if barred else {}),
        "warnings": shareable(warnings),
        **tier_counts(run.characters, run.grown, stages),
        "repair": run.repair,
        "references": {
            name: measure_table(each, stages[final], rule) for name, each in run.references.items()
        },
        "tables": [each | {"name": f"word table ({language.code})"} for each in prepared.tables],
        "before": measure_table(held_out, run.before, rule),
        "moves": _moves(prepared, stages[final], rule),
        "transcribed_words": prepared.transcribed_words,
        "batches": _batches(growth) if growth and growth.tiers else [],
    }
    return LanguageFigures.model_validate(figures)


def _histogram(values: Array, weights: Array) -> list[int]:
    """Counts for 0, 1, 2...; the last takes all that are larger."""
    return np.bincount(np.minimum(values, HISTOGRAM_BINS - 1), weights, HISTOGRAM_BINS).astype(int).tolist()


def _most_cut(
    counter: CutCounter,
    cut: dict[str, Array],
    by: str,
    encoders: dict[str, Encoder],
    may_quote: Callable[[str], bool],
) -> list[dict[str, Any]]:
    numbering = Numbering()
    form = numbering.numbers(counter.table.stripped_words)[counter.table.word]
    forms, counts = list(numbering), np.bincount(form, counter.weight)
    totals = {when: np.bincount(form, each) for when, each in cut.items()}
    ranked = np.argsort(-totals[by], kind="stable")[: np.count_nonzero(totals[by])].tolist()
    worst = islice((index for index in ranked if may_quote(forms[index])), _MOST_CUT)
    return [
        {"word": forms[index], "count": int(counts[index])}
        | {f"cut_{when}": int(total[index]) for when, total in totals.items()}
        | {
            f"tokens_{when}": list(map(encoder.piece, encoder.encode([forms[index]])[0].ids))
            for when, encoder in encoders.items()
        }
        for index in worst
    ]


def _example(excerpt: list[Any], encoders: dict[str, Encoder], encoding: Encoding) -> Example:
    # An excerpt that begins inside a run is given a word to follow, so that it shows no false space.
    runs: list[list[str]] = [[excerpt[0][0]]] if excerpt[0][2] and encoding == "running" else []
    lead_in = len(runs)
    for word, _, joined in excerpt:
        if joined and runs and encoding == "running":
            runs[-1].append(word)
        else:
            runs.append([word])
    onsets = np.cumsum([0, *(frames for _, frames, _ in excerpt)]).tolist()
    example: dict[str, Any] = {
        "words": [word for word, _, _ in excerpt],
        "onsets": onsets[:-1],
        "frames": onsets[-1],
    }
    for when, encoder in encoders.items():
        ids = tokenize_runs(runs, encoder)[lead_in:]
        words = list(map(TokenizedWord, example["words"], onsets, ids))
        example[when] = {
            "tokens": [list(map(encoder.piece, own)) for own in ids],
            "survivors": place(words, frames=onsets[-1]).survivors,
        }
    return Example.model_validate(example)


def language_details(
    run: LanguageRun, encoding: Encoding, excludes: Callable[[str], bool]
) -> LanguageDetails:
    """All that a report quotes of a corpus comes from here, and none of it is private or excluded."""

    def may_quote(text: str) -> bool:
        # A word that has lost its neighbours may be part of a phone number, however few its digits.
        if any(map(str.isdecimal, text)):
            return False
        return mask(text, run.prepared.language.code) == text and not any(map(excludes, text.split()))

    prepared, encoders = run.prepared, {"before": run.before, "after": [*run.stages.values()][-1]}
    counter = CutCounter(prepared.table.part(Split.EVAL), "cut", encoding, encoders["after"].reserve)
    tokens = {
        when: counter.per_row(encoder.token_starts(counter).tokens) for when, encoder in encoders.items()
    }
    cut = {when: counter.cut_per_row(each) for when, each in tokens.items()}
    excerpts = (each for each in prepared.excerpts if may_quote(" ".join(word for word, _, _ in each)))
    grown = [token for token in run.grown if may_quote(token.piece)]
    examples = (_example(excerpt, encoders, encoding) for excerpt in excerpts)
    # The first ones with a cut, mended or not: choosing by the result would flatter it.
    examples_with_cuts = (example for example in examples if example.before.lost)
    commonest = sorted(grown, key=lambda token: (-token.uses, token.piece))[:_SHOWN_TOKENS]
    return LanguageDetails(
        frames_available=_histogram(counter.table.frames, counter.weight),
        tokens_needed={when: _histogram(each, counter.weight) for when, each in tokens.items()},
        most_cut={when: _most_cut(counter, cut, when, encoders, may_quote) for when in encoders},
        examples=list(islice(examples_with_cuts, _EXAMPLES)),
        added=[{"token": token.piece, "origin": token.origin, "count": token.uses} for token in commonest],
        review=tokens_to_review(grown, prepared.training_words()),
    )
