"""One language's figures and illustrations, from the vocabulary of each stage. See docs/formats.md."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.store import write_json
from duplex_vocab.core.tally import Tally, shareable
from duplex_vocab.corpora.read import read_text
from duplex_vocab.measure.cuts import CutCounter, Cuts, Objective
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.figures import ONE_GROUP, count_totals, measure_table
from duplex_vocab.measure.placement import Moves, TokenizedWord, place, tokenize_runs
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Encoding, Rule
from duplex_vocab.measure.table_file import read_table_file
from duplex_vocab.measure.word_table import ENDLESS, Array, Numbering, Split, Status, WordTable
from duplex_vocab.report.summary import (
    HISTOGRAM_BINS,
    AlignerUsed,
    Batch,
    Example,
    LanguageDetails,
    LanguageFigures,
    SourceTerms,
    TierCounts,
)
from duplex_vocab.text.private import mask
from duplex_vocab.vocab.growth import Growth, load_growth, pieces_of, reaches
from duplex_vocab.vocab.lattice import LatticeEncoder
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.scores import live_scores, live_trie
from duplex_vocab.vocab.screening import tokens_to_review
from duplex_vocab.vocab.vocabulary import Token, load_facts, load_tokens, stored_tokens

_GROWN = ("word", "subword")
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
class BuildRecord:
    """What a build or an extension was asked for, and has made so far."""

    kind: Literal["build", "extend"]
    name: str
    # The config, as it may be shared.
    settings: dict[str, Any]
    rule: Rule
    growth: GrowthSettings
    sources: list[SourceTerms]
    warnings: list[str]
    # Each language's folder of words, and the languages that had too few.
    prepared: Mapping[str, Path]
    skipped: list[str]
    # Each stage's folder, in order. They may end before the export.
    stages: Mapping[str, Path]
    # The speech model's tokenizer. A stand-in has none.
    own_tokenizer: Path | None
    aligner: AlignerUsed | None = None
    references: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    # Of an extension: the words as its base spells them, and text whose tokens should not change.
    normalized: Mapping[str, Path] = field(default_factory=dict)
    check_text: Sequence[Path] = ()

    @property
    def latest_tokens(self) -> Path:
        return [folder for stage, folder in self.stages.items() if stage != "export"][-1]

    def facts(self, stage: str) -> dict[str, Any]:
        return load_facts(self.stages[stage]) if stage in self.stages else {}


class LanguageRun:
    """What a build or an extension did for one language."""

    def __init__(self, record: BuildRecord, code: str) -> None:
        self.record, self.prepared = record, Prepared.load(record.prepared[code])
        self.growth = load_growth(record.stages["grow"], code) if "grow" in record.stages else None
        self.tokens = [token for token in _languages_tokens(record.latest_tokens) if code in token.languages]
        self.held_out, self.training = self.prepared.table.part(Split.EVAL), self.prepared.training_words()
        # The vocabulary after each stage so far, in order. A build's `base` has more than the model's own.
        self.stages = _encoders(record, self.growth)
        self.before = _own_encoder(record.own_tokenizer, record.stages["base"])
        self.after = [*self.stages.values()][-1]


def measure_language(record: BuildRecord, code: str, folder: Path) -> None:
    run = LanguageRun(record, code)
    write_json(folder / "figures.json", _figures(run).as_json())
    write_json(folder / "details.json", _details(run).as_json())
    if record.kind == "extend":
        write_json(folder / "changed.json", _changed_words(run))


@cache
def _languages_tokens(folder: Path) -> list[Token]:
    return [token for token in load_tokens(folder) if token.languages]


@cache
def _stage_encoder(stage: str, folder: Path) -> Encoder:
    if stage == "export":
        return load_encoder(folder / "tokenizer.json")
    tokens = load_tokens(folder)
    return LatticeEncoder(live_trie(tokens), live_scores(tokens) if stage in ("score", "prune") else None)


@cache
def _own_encoder(model: Path | None, base: Path) -> Encoder:
    """The speech model's tokenizer. A stand-in has no file and no scores."""
    if model:
        return load_encoder(model)
    return LatticeEncoder(live_trie(token for token in load_tokens(base) if token.origin == "base"))


def forget_stages() -> None:
    """Free the vocabularies that the languages have shared."""
    for loader in (stored_tokens, _languages_tokens, _stage_encoder, _own_encoder):
        loader.cache_clear()


def _encoders(record: BuildRecord, growth: Growth | None) -> dict[str, Encoder]:
    """The vocabulary after each stage, and after each of the recipe's tiers."""
    encoders: dict[str, Encoder] = {}
    for stage, folder in record.stages.items():
        if stage == "grow" and growth:
            characters = encoders["characters"]
            assert isinstance(characters, LatticeEncoder)
            for tier, size in growth.tiers:
                trie = characters.trie.copy()
                trie.add(pieces_of(growth.additions[:size]))
                encoders[tier] = LatticeEncoder(trie)
        if stage == "base" and record.kind == "extend":
            encoders[stage] = _own_encoder(record.own_tokenizer, folder)
        else:
            encoders[stage] = _stage_encoder(stage, folder)
    return encoders


def tier_counts(characters: int, tokens: list[Token], stages: Iterable[str]) -> dict[str, Any]:
    """Tokens by tier, and the share of tiers 2 and 3 that training uses under ten times."""
    grown = [token for token in tokens if token.origin in _GROWN]
    origins = Counter(token.origin for token in grown)
    uses_are_known = grown and {"score", "export"} & set(stages)
    rare = sum(token.uses < _RARE for token in grown)
    return {
        "tiers": TierCounts(characters=characters, words=origins["word"], subwords=origins["subword"]),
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


def _moves(run: LanguageRun) -> dict[str, Moves]:
    """Only if every held-out word has its onset, so that the costs are of the same words as the cuts."""
    spoken, encoder, rule = run.prepared.held_out, run.after, run.record.rule
    if spoken.onset_ms is None or spoken.count.sum() < run.held_out.count.sum():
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


def _figures(run: LanguageRun) -> LanguageFigures:
    """The figures of the last stage, and the rates after each."""
    record, prepared, stages, growth = run.record, run.prepared, run.stages, run.growth
    rule, settings, language = record.rule, record.growth, prepared.language
    code, raw = language.code, settings.objective == "raw"
    # Where the tokenizer rewrites text, stages before the export are measured on these words.
    normalized = Prepared.load(record.normalized[code]) if code in record.normalized else None
    held_out, training, select = run.held_out, run.training, prepared.table.part(Split.SELECT)
    final = list(stages)[-1]

    def rates(table: WordTable, split: Split, objective: Objective) -> dict[str, Cuts]:
        found = _rates(table, objective, rule, stages)
        if normalized:
            lattices = {stage: each for stage, each in stages.items() if isinstance(each, LatticeEncoder)}
            found |= _rates(normalized.table.part(split), objective, rule, lattices)
        return found

    by_stage = rates(held_out, Split.EVAL, "cut")
    figures = measure_table(held_out, run.after, rule)
    raw_by_stage = rates(held_out, Split.EVAL, "raw")
    select_by_stage = rates(select, Split.SELECT, settings.objective)
    select_floor = CutCounter(select, settings.objective, rule.encoding).floor().rate
    select_target = settings.targets.for_floor(language, select_floor)
    on_target = reaches(select_by_stage[final], select_target)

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
    rows = [token for token in run.tokens if token.origin in (*_GROWN, "donor")]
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
        **tier_counts(record.facts("characters").get("by_language", {}).get(code, 0), run.tokens, stages),
        "own_rows": sum(len(token.languages) == 1 for token in rows),
        "shared_rows": sum(len(token.languages) > 1 for token in rows),
        "weight": record.facts("grow").get("weights", {}).get(code),
        "repair": record.facts("prune").get("repairs", {}).get(code, {}),
        "references": {
            name: measure_table(WordTable.load(folder / "table.npz"), run.after, rule)
            for name, folder in record.references.get(code, {}).items()
        },
        "tables": [each | {"name": f"word table ({language.code})"} for each in prepared.tables],
        "before": measure_table(held_out, run.before, rule),
        "moves": _moves(run),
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


def _details(run: LanguageRun) -> LanguageDetails:
    """All that a report quotes of a corpus comes from here, and none of it is private or excluded."""
    encoding, excludes = run.record.rule.encoding, run.record.growth.tokens.excludes

    def may_quote(text: str) -> bool:
        # A word that has lost its neighbours may be part of a phone number, however few its digits.
        if any(map(str.isdecimal, text)):
            return False
        return mask(text, run.prepared.language.code) == text and not any(map(excludes, text.split()))

    prepared, encoders = run.prepared, {"before": run.before, "after": run.after}
    counter = CutCounter(run.held_out, "cut", encoding, encoders["after"].reserve)
    tokens = {
        when: counter.per_row(encoder.token_starts(counter).tokens) for when, encoder in encoders.items()
    }
    cut = {when: counter.cut_per_row(each) for when, each in tokens.items()}
    excerpts = (each for each in prepared.excerpts if may_quote(" ".join(word for word, _, _ in each)))
    grown = [token for token in run.tokens if token.origin in _GROWN and may_quote(token.piece)]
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
        review=tokens_to_review(grown, run.training),
    )


@cache
def _shipped_counts(path: Path) -> Counter[str]:
    return read_table_file(path, Rule(), Tally()).table.word_counts()


def _changed_words(run: LanguageRun) -> dict[str, Any]:
    """How many words take other tokens: of the language, of the user's text, and of the shipped tables."""
    prepared = run.prepared
    counts = {prepared.language.code: prepared.table.word_counts() + prepared.text.word_counts()}
    for number, path in enumerate(run.record.check_text, 1):
        own = counts[check_text_name(number)] = Counter()
        for line in read_text([path]):
            for word in line.text.split():
                own[word] += line.count
    for path in sorted(shipped_path("data_manifests", "tables").glob("*.words.tsv.xz")):
        code = path.name.partition(".")[0]
        if code != prepared.language.code:
            counts.setdefault(code, Counter()).update(_shipped_counts(path))
    changes = {}
    for name, own in counts.items():
        if words := list(own):
            pairs = zip(words, run.before.ids(words), run.after.ids(words), strict=True)
            changed = sum(own[word] for word, old, new in pairs if old != new)
            changes[name] = {"words": own.total(), "changed": changed, "changed_share": changed / own.total()}
    return changes


def check_text_name(number: int) -> str:
    return f"check text {number}"
