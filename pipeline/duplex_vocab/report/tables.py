"""The report's named tables. Each is saved as tables/<name>.csv, and the templates place it on a page.

To add a column, add a `Column` to its table's list. A table of languages takes any key of `language_rows`,
which has every field of `LanguageFigures`.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import add
from statistics import median

from duplex_vocab.measure.placement import Moves
from duplex_vocab.report.findings import PARAMETERS_A_TOKEN, Loss, by_timing, loss_of, mean_curves, verdict
from duplex_vocab.report.formatting import (
    CODE,
    NAME,
    RATE_COLUMNS,
    TIMING,
    Badge,
    Column,
    Link,
    Record,
    Table,
    listed,
)
from duplex_vocab.report.published import languages_table, totals_table
from duplex_vocab.report.summary import Example, LanguageDetails, LanguageFigures, SourceTerms, Summary
from duplex_vocab.trainset.verdicts import REASONS, TrainingFacts

_WORDS, _TOKENS = Column("words", "Words", "count"), Column("tokens", "Tokens", "count")
_INTERVAL, _FLOOR = Column("interval", "95% interval", "interval"), Column("floor", "Floor", "rate")
_RATE, _MEANING = Column("rate", "Rate", "rate"), Column("meaning", "What")
_TOKEN_USES = (Column("token", "Token", "tokens"), Column("count", "Uses", "count"))
_CURVE_ROWS, _FIRST_TO_REVIEW = 8, 8

_STAGES = {
    "base": "The starting vocabulary; in a build, with the donor's tokens",
    "characters": "Tier 1: each language's standard characters",
    "words": "Tier 2: whole words",
    "subwords": "Tier 3: subwords",
    "grow": "Tiers 2 and 3: words and subwords",
    "score": "Unigram scores",
    "prune": "Unused tokens removed, targets repaired",
    "export": "The tokenizer as written to disk",
}
_PRUNING = {
    "unused_donor_words": "The donor's words and word parts that no training text uses",
    "unused_symbol_runs": "The donor's runs of symbols that no training text uses",
    "unused_word_starts": "Word-start forms of Han and kana that no training text uses",
    "grown_but_rare": "Added tokens that training uses fewer than min_count times",
    "code_pieces": "Pieces of code, for tool use",
    "scripts_without_text": "Tokens of scripts in which the build has no text",
    "single_characters": "Single characters",
    "emoji": "Emoji",
    "outcompeted_donor_tokens": "The donor's tokens that prevented too few cuts for the size",
    "outcompeted_characters": "Word-start forms of Han and kana, and characters of dropped donor tokens",
    "scripts_with_little_text": "Tokens of scripts with too little text to tell what is unused",
    "pruning_disabled": "Pruning was turned off",
    "repairs": "Brought back, so that a language keeps its target",
}
STOPS = {
    "target": "it reached the target",
    "budget": "the budget was spent",
    "size": "the size was reached",
    "no_candidates": "no candidate was left",
    "no_gain": "more tokens did not help",
}
REVIEWS = {
    "likely_names": "Likely names",
    "rare": "Rare in training",
    "near_duplicates": "Differ only in case or punctuation",
}
# With the fields of `[filters]` filled in.
_DROPS = {
    "words_too_fast": "Under {min_ms_per_character:g} ms a character: taken for an alignment error",
    "estimated_words_too_fast": "Under {min_ms_per_character:g} ms a character, as for real timings",
    "words_in_high_loss_streams": "The alignment loss is over the limit: the transcript may be wrong",
    "words_in_crowded_streams": "Over {crowded_share:.0%} of the stream's onsets are under {crowded_ms} ms "
    "apart: it was not aligned",
    "words_last_in_stream": "No word follows to cut them",
    "entries_without_letter_or_digit": "Bare punctuation or symbols",
    "text_entries_without_letter_or_digit": "Bare punctuation or symbols",
    "lines_without_words": "No word was left after cleaning",
    "lines_in_another_script": "Not written in this language's script",
    "lines_with_broken_characters": "Damaged by a wrong character set",
    "training_words_kept_out_of_tokens": "Masks, addresses, markup, and excluded or reserved words",
    "tags": "Markup, and notes such as [Music]",
    "words_without_times": "The corpus gives them no onset",
    "held_out_words_beyond_the_sample": "Timings are estimated for a sample of a large text",
    "lines_of_timed_recordings": "Text of recordings that may be held out",
}


def overview_tables(summary: Summary, details: Mapping[str, LanguageDetails]) -> dict[str, Table]:
    languages = language_rows(summary)
    tables = [
        _verdicts(languages, summary.raw),
        _languages(languages, summary.raw),
        _shares(languages),
        _results(summary),
        _misses(languages),
        _batches(languages),
        _size_curve(summary),
        _review(summary, details),
        _changed(summary),
        _sizes(summary),
        *_pruning(summary),
        _blocks(summary),
        sources_table(summary.sources),
    ]
    if summary.kind == "build" and summary.method == "recipe":
        tables += [totals_table(summary), languages_table(summary, languages)]
    if summary.training:
        tables += training_tables(summary.training).values()
    else:
        tables.append(_held_out_placing("placing", summary.languages.values()))
    return {table.name: table for table in tables}


def language_tables(
    figures: LanguageFigures, details: LanguageDetails | None, summary: Summary
) -> dict[str, Table]:
    tables = [
        *_rates(figures),
        _stages(figures, summary.raw),
        *_growth(figures),
        _held_out_placing("language_placing", [figures]),
        _dropped(figures, summary),
    ]
    if details:
        tables += [_frames(details), _examples(details.examples), *_most_cut(details), *_tokens(details)]
    return {table.name: table for table in tables}


def training_tables(
    training: TrainingFacts, left_out: str = "Left out", repaired: str = "Repaired"
) -> dict[str, Table]:
    proof = training.proof
    lost = {"overwrite": proof.tokens_lost_unmoved, proof.mode: proof.tokens_lost}
    tables = [
        _reasons("left_out", left_out, training.seconds_left_out, training),
        _reasons("repaired", repaired, training.seconds_repaired, training),
        _placing("placing", proof.tokens, lost, proof.moves),
    ]
    return {table.name: table for table in tables}


def timing_badge(timing: str) -> Badge:
    return Badge(timing, "plain" if timing == "measured" else "caution")


def language_rows(summary: Summary) -> list[Record]:
    """Each language's figures by their columns' keys, measured languages first."""
    rows = []
    for code, each in summary.languages.items():
        loss, measured = loss_of([each], summary.raw), each.timing == "measured"
        side = "under" if each.eval_on_target else "over"
        if each.straddles_target:
            side += ", straddles"
        row = dict(each) | dict(each.tiers) | (loss._asdict() if loss else dict.fromkeys(Loss._fields))
        row |= {
            "name": Link(each.name, code),
            "language": code,
            "timing": timing_badge(each.timing),
            "measured": measured,
            "cut_before": each.rate_before(raw=False),
            "raw_before": each.rate_before(raw=True),
            "other_before": each.rate_before(not summary.raw),
            "other_rate": each.cut_rate if summary.raw else each.raw_cut_rate,
            "verdict": verdict(each, summary.raw),
            "goal": each.target if measured else None,
            "on_eval": side if measured else None,
            "on_select": ("reached" if each.on_target else "missed") if measured else None,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: (not row["measured"], row["name"].text))


def _verdicts(languages: list[Record], raw: bool) -> Table:
    """All of the rate that the vocabulary was grown for, and then the other rate."""
    columns = [
        NAME,
        Column("verdict", "Verdict"),
        Column("before", "Before", "rate"),
        Column("now", "Now", "rate"),
        Column("fixable", "More tokens could fix", "rate"),
        Column("only_fit", "Only fit can", "rate"),
        Column("goal", "Target", "rate"),
        Column("other_rate", "Now, by the cut rate" if raw else "Now, by the raw rate", "rate"),
        CODE,
        TIMING,
    ]
    return Table("verdicts", columns, languages)


def terminal_table(summary: Summary) -> Table:
    """The verdicts in 100 columns, with the rate that the vocabulary was not grown for."""
    other = "cut" if summary.raw else "raw"
    columns = [
        Column("language", "code"),
        Column("before", "before", "rate"),
        Column("now", "now", "rate"),
        Column("fixable", "fixable", "rate"),
        Column("only_fit", "by fit", "rate"),
        Column("goal", "target", "rate"),
        Column("verdict", "verdict"),
        Column("other_before", f"{other} before", "rate"),
        Column("other_rate", f"{other} now", "rate"),
        Column("left_out_share", "left out", "rate"),
    ]
    return Table("verdicts", columns, language_rows(summary))


def _languages(languages: list[Record], raw: bool) -> Table:
    columns = [
        NAME,
        CODE,
        TIMING,
        Column("before", "Before: cut rate", "rate"),
        RATE_COLUMNS[0],
        _INTERVAL,
        _FLOOR,
        Column("raw_before", "Before: raw rate", "rate"),
        *RATE_COLUMNS[1:],
        Column("raw_floor", "Raw floor", "rate"),
        Column("target", "Target (raw)" if raw else "Target", "rate"),
        Column("on_eval", "On eval"),
        Column("on_select", "On select"),
        Column("byte_fragment_rate", "Byte fragments", "rate"),
        Column("characters", "Characters added", "count"),
        Column("words", "Words added", "count"),
        Column("subwords", "Subwords added", "count"),
        Column("rare_token_share", "Seen under ten times", "rate"),
    ]
    return Table("languages", columns, [row | {"before": row["cut_before"]} for row in languages])


def _shares(languages: list[Record]) -> Table:
    columns = [
        NAME,
        Column("weight", "Weight", "decimal"),
        Column("own_rows", "Rows of its own", "count"),
        Column("shared_rows", "Rows that it shares", "count"),
        *RATE_COLUMNS,
        Column("raw_floor", "Raw floor", "rate"),
        CODE,
        TIMING,
    ]
    weighed = (row for row in languages if row["weight"] is not None)
    return Table("shares", columns, sorted(weighed, key=lambda row: -row["own_rows"]))


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _results(summary: Summary) -> Table:
    rates = [*RATE_COLUMNS, _FLOOR]
    counts = [
        Column("on_target", "On target: select", "count"),
        Column("eval_on_target", "On target: eval", "count"),
        Column("straddles_target", "Interval holds the target", "count"),
    ]
    rows = []
    for timing, languages in by_timing(summary).items():
        row: Record = {"timing": timing_badge(timing), "languages": len(languages)}
        row["before"] = _median(each.rate_before(raw=False) for each in languages)
        for key, *_ in rates:
            row[key] = _median(getattr(each, key) for each in languages)
        for key, *_ in counts:
            row[key] = sum(getattr(each, key) for each in languages) if timing == "measured" else None
        rows.append(row)
    first = [TIMING, Column("languages", "Languages", "count"), Column("before", "Before: cut rate", "rate")]
    return Table("results", [*first, *rates, *counts], rows)


def _misses(languages: list[Record]) -> Table:
    columns = [
        NAME,
        Column("rate", "Rate on select", "rate"),
        Column("target", "Target on select", "rate"),
        Column("training_words", "Training words", "count"),
        Column("reason", "Why"),
    ]
    missed = (row for row in languages if row["on_select"] == "missed")
    rows = [row | dict(row["select"]) | {"reason": row["miss_reason"]} for row in missed]
    return Table("misses", columns, rows)


def _batches(languages: list[Record]) -> Table:
    columns = [
        NAME,
        CODE,
        TIMING,
        Column("batch", "Batch"),
        Column("tokens", "Tokens in it", "count"),
        Column("rate", "Rate after it", "rate", bar=True),
    ]
    rows = []
    for row in languages:
        if row["batches"] and row["attempts"] and (curve := row["attempts"][0].curve):
            first = {"batch": "standard characters", "tokens": row["characters"], "rate": curve[0][1]}
            rows += [row | first, *(row | dict(batch, batch=batch.kind) for batch in row["batches"])]
    return Table("batches", columns, rows)


def _size_curve(summary: Summary) -> Table:
    """A few sizes, closer together where the curve is steep."""
    curves = mean_curves(summary)
    columns = [
        Column("size", "Tokens", "count"),
        Column("parameters", "Parameters", "millions"),
        *(Column(f"{curve.timing}_rate", curve.name, "rate") for curve in curves),
        Column("built", ""),
    ]
    if not curves:
        return Table("size_curve", columns, [])
    sizes = list(curves[0].rates)

    def nearest(wanted: float) -> int:
        return min(sizes, key=lambda size: abs(size - wanted))

    steps = (sizes[0] + (sizes[-1] - sizes[0]) * (row / (_CURVE_ROWS - 1)) ** 2 for row in range(_CURVE_ROWS))
    built = nearest(summary.size)
    marks = {built: Badge("this one" if built == summary.size else "about this one")}
    rows = [
        {"size": size, "parameters": size * PARAMETERS_A_TOKEN, "built": marks.get(size)}
        | {f"{curve.timing}_rate": curve.rates[size] for curve in curves}
        for size in sorted({built, *map(nearest, steps)})
    ]
    return Table("size_curve", columns, rows)


def _review(summary: Summary, details: Mapping[str, LanguageDetails]) -> Table:
    columns = [
        NAME,
        Column("kind", "Why"),
        Column("total", "Tokens", "count"),
        Column("first", "The first of them", "tokens"),
    ]
    rows = [
        {
            "name": Link(figures.name, code),
            "kind": REVIEWS[kind],
            "total": found.total,
            "first": [token for token, _ in found.tokens[:_FIRST_TO_REVIEW]],
        }
        for code, figures in summary.languages.items()
        if code in details
        for kind, found in details[code].review or ()
        if found.total
    ]
    return Table("review", columns, rows)


def _changed(summary: Summary) -> Table:
    columns = [
        Column("text", "Text"),
        _WORDS,
        Column("changed", "Changed", "count"),
        Column("changed_share", "Share", "rate"),
    ]
    return Table("changed", columns, [dict(each, text=name) for name, each in summary.changed.items()])


def _sizes(summary: Summary) -> Table:
    columns = [
        Column("stage", "Stage"),
        Column("size", "Tokens", "count", bar=True),
        Column("change", "Change", "change"),
        _MEANING,
    ]
    steps = zip(summary.sizes.items(), [0, *summary.sizes.values()], strict=False)
    rows = [
        {"stage": stage, "size": size, "change": size - last, "meaning": _STAGES.get(stage)}
        for (stage, size), last in steps
    ]
    return Table("sizes", columns, rows)


def _pruning(summary: Summary) -> Iterator[Table]:
    for name in ("removed", "kept_unused"):
        rows = [
            {"rule": rule.replace("_", " "), "tokens": count, "meaning": _PRUNING.get(rule)}
            for rule, count in getattr(summary.pruning, name, {}).items()
        ]
        yield Table(name, [Column("rule", "Rule"), _TOKENS._replace(bar=True), _MEANING], rows)


def _blocks(summary: Summary) -> Table:
    columns = [
        Column("block", "Block"),
        Column("first_id", "First id", "serial"),
        Column("last_id", "Last id", "serial"),
        _TOKENS._replace(bar=True),
    ]
    rows = [
        {"block": name, "first_id": start, "last_id": end - 1, "tokens": end - start}
        for name, (start, end) in (summary.blocks or {}).items()
        if end > start
    ]
    return Table("blocks", columns, rows)


def sources_table(sources: Iterable[SourceTerms]) -> Table:
    titles = ("Source", "Role", "Licence", "Limit", "Credit", "Revision", "Languages")
    notes = {"reference": "measured only", "written": "written text"}
    rows = [
        {
            "source": Link(each.name, url=each.url),
            "role": ", ".join([each.role, *(note for key, note in notes.items() if getattr(each, key))]),
            "licence": each.licence,
            "limit": Badge("non-commercial", "caution") if each.noncommercial else None,
            "credit": each.credit,
            "revision": each.revision and each.revision[:12],
            "languages": listed(each.languages),
        }
        for each in sources
    ]
    return Table("sources", [Column(title.lower(), title) for title in titles], rows)


def _placing(name: str, tokens: int, lost: Mapping[str, int], moves: Mapping[str, Moves]) -> Table:
    columns = [
        Column("mode", "Mode"),
        Column("tokens_lost", "Tokens lost", "count"),
        Column("tokens_lost_rate", "Share", "rate"),
        Column("moved_rate", "Words moved", "rate"),
        Column("over_a_frame_rate", "By over a frame", "rate"),
        Column("furthest_ms", "Furthest, ms", "count"),
    ]
    rows = []
    for mode in ("overwrite", "shift", "fit") if moves else ():
        own = moves.get(mode, Moves())
        row = {
            "mode": mode,
            "tokens_lost": lost.get(mode, 0),
            "tokens_lost_rate": lost.get(mode, 0) / max(tokens, 1),
            "moved_rate": own.moved / max(own.words, 1),
            "over_a_frame_rate": own.over_a_frame / max(own.words, 1),
            "furthest_ms": own.furthest_ms,
        }
        rows.append(row)
    return Table(name, columns, rows)


def _held_out_placing(name: str, languages: Iterable[LanguageFigures]) -> Table:
    """Word tables and estimates keep no order of words, so they have no such figures."""
    known = [each for each in languages if each.moves]
    moves = {mode: reduce(add, (each.moves[mode] for each in known)) for mode in ("shift", "fit") if known}
    lost = {"overwrite": sum(each.overwrite.tokens_lost for each in known)}
    return _placing(name, sum(each.tokens for each in known), lost, moves)


def _reasons(name: str, title: str, seconds: Mapping[str, float], training: TrainingFacts) -> Table:
    columns = [
        Column("reason", title),
        Column("seconds", "Audio", "seconds"),
        Column("share", "Share", "rate"),
        Column("recordings", "Recordings", "count"),
    ]
    rows = [
        {
            "reason": REASONS[reason].phrase if reason in REASONS else reason,
            "seconds": own,
            "share": own / training.seconds_found if training.seconds_found else None,
            "recordings": training.recordings_by_reason.get(reason),
        }
        for reason, own in sorted(seconds.items(), key=lambda entry: -entry[1])
    ]
    return Table(name, columns, rows)


def _rates(figures: LanguageFigures) -> Iterator[Table]:
    own = dict(figures)
    counts = [
        {key: own[prefix + key] for key in ("words", "cut", "interval", "floor")}
        | {"rule": rule, "rate": own[f"{prefix}cut_rate"]}
        for rule, prefix in (("cut", ""), ("raw", "raw_"))
    ]
    columns = [Column("rule", "Rule"), _WORDS, Column("cut", "Cut", "count"), _RATE, _INTERVAL, _FLOOR]
    yield Table("counts", columns, counts)
    encodings = [own | dict(each, encoding=name) for name, each in figures.encodings.items()]
    yield Table("encodings", [Column("encoding", "Encoding"), *RATE_COLUMNS], encodings)
    references = [dict(each, corpus=name) for name, each in figures.references.items()]
    columns = [Column("corpus", "Corpus"), *RATE_COLUMNS, _INTERVAL, _FLOOR, _WORDS]
    yield Table("references", columns, references)


def _stages(figures: LanguageFigures, raw: bool) -> Table:
    columns = [
        Column("stage", "Stage"),
        RATE_COLUMNS[0]._replace(bar=True),
        *RATE_COLUMNS[1:],
        Column("select_rate", "Raw on select" if raw else "On select", "rate"),
    ]
    rows = [
        {
            "stage": stage,
            "cut_rate": cut_rate,
            "raw_cut_rate": figures.raw_stages[stage],
            "left_out_share": figures.left_out_share,
            "select_rate": figures.select.stages[stage],
        }
        for stage, cut_rate in figures.stages.items()
    ]
    return Table("stages", columns, rows)


def _growth(figures: LanguageFigures) -> Iterator[Table]:
    grew = any(each.tokens and each.curve for each in figures.attempts)
    attempts, columns = figures.attempts if grew else [], [Column("method", "Method"), _TOKENS, _RATE]
    points = [
        {"method": each.name, "tokens": tokens, "rate": rate}
        for each in attempts
        for tokens, rate in each.curve
    ]
    yield Table("curves", columns, points)
    rows = [
        {"method": each.name, "tokens": each.tokens, "rate": each.cut_rate, "stop": STOPS[each.stop]}
        | {"kept": "yes" if each is attempts[0] else "no"}
        for each in attempts
    ]
    yield Table("attempts", [*columns, Column("stop", "Stopped as"), Column("kept", "Kept")], rows)


def _dropped(figures: LanguageFigures, summary: Summary) -> Table:
    columns = [Column("reason", "What"), Column("count", "Count", "count"), Column("meaning", "Why")]
    filters = dict(summary.settings.filters)
    rows = [
        {
            "reason": reason.replace("_", " "),
            "count": count,
            "meaning": _DROPS.get(reason, "").format(**filters),
        }
        for reason, count in figures.dropped.items()
    ]
    return Table("dropped", columns, rows)


def _frames(details: LanguageDetails) -> Table:
    columns = [
        Column("number", "Number"),
        Column("words_with_frames", "Words with so many frames", "count"),
        Column("words_with_tokens_before", "With so many tokens before", "count"),
        Column("words_with_tokens_after", "After", "count"),
    ]
    rows: list[Record] = [
        {"number": str(number), "words_with_frames": words}
        | {f"words_with_tokens_{when}": counts[number] for when, counts in details.tokens_needed.items()}
        for number, words in enumerate(details.frames_available)
    ]
    rows[-1]["number"] += " or more"
    return Table("frames", columns, rows)


def _examples(examples: list[Example]) -> Table:
    columns = [
        Column("example", "Example", "serial"),
        Column("word", "Word", "word"),
        Column("frames", "Frames", "count"),
        Column("written_before", "Written before", "tokens"),
        Column("lost_before", "Lost before", "tokens"),
        Column("written_after", "Written after", "tokens"),
        Column("lost_after", "Lost after", "tokens"),
    ]
    rows = []
    for number, example in enumerate(examples, 1):
        ends = [*example.onsets[1:], example.frames]
        for index, (word, onset) in enumerate(zip(example.words, example.onsets, strict=True)):
            row = {"example": number, "word": word, "onset": onset, "frames": ends[index] - onset}
            for when, placed in (("before", example.before), ("after", example.after)):
                tokens, written = placed.tokens[index], placed.survivors[index]
                row |= {f"written_{when}": tokens[:written], f"lost_{when}": tokens[written:]}
            rows.append(row)
    return Table("examples", columns, rows)


def _most_cut(details: LanguageDetails) -> Iterator[Table]:
    columns = [
        Column("word", "Word", "word"),
        Column("count", "Count", "count"),
        Column("cut_before", "Cut before", "count"),
        Column("cut_after", "Cut after", "count"),
        Column("tokens_before", "Tokens before", "tokens"),
        Column("tokens_after", "Tokens after", "tokens"),
    ]
    for when, words in details.most_cut.items():
        yield Table(f"most_cut_{when}", columns, list(map(dict, words)))


def _tokens(details: LanguageDetails) -> Iterator[Table]:
    added = [dict(each, token=[each.token]) for each in details.added]
    yield Table("added", [*_TOKEN_USES, Column("origin", "Kind")], added)
    for kind, found in details.review or ():
        yield Table(kind, _TOKEN_USES, [{"token": [token], "count": uses} for token, uses in found.tokens])
