"""The first page: three answers, the figures behind them, and then all else, folded."""

from collections.abc import Iterator, Mapping

from markupsafe import Markup

from duplex_vocab.report import wording
from duplex_vocab.report.answers import answers, loss_picture
from duplex_vocab.report.cautions import notices
from duplex_vocab.report.charts import Point, change_chart
from duplex_vocab.report.composition import (
    id_blocks,
    pruning_sections,
    settings_blocks,
    size_blocks,
    sources_table,
)
from duplex_vocab.report.document import (
    Answers,
    Block,
    Column,
    Figure,
    Items,
    Link,
    Page,
    Section,
    Table,
    Text,
)
from duplex_vocab.report.loss import loss_of
from duplex_vocab.report.placing import placing_sections
from duplex_vocab.report.review import review_overview
from duplex_vocab.report.size_curve import size_sections
from duplex_vocab.report.summary import LanguageDetails, Summary
from duplex_vocab.report.tables import changed_table, languages_table, results_table, verdicts_table

_UNFOLDED_ROWS = 12


def description(summary: Summary) -> Text:
    verb = "Built" if summary.kind == "build" else "Extended"
    limit = "" if summary.budget is None else f", with a budget of {summary.budget:,} tokens"
    limit += f", for a size of {summary.size_asked:,} tokens" if summary.size_asked else ""
    aligner = summary.aligner
    return Text(
        f"A text vocabulary for a full-duplex speech model with frames of {summary.frame_ms} ms. "
        f"{verb} by the method `{summary.method}` to lower the {summary.objective} rate{limit}."
        + (f" Speech was aligned by `{aligner.model}`, method `{aligner.method}`." if aligner else "")
    )


def change_figure(summary: Summary) -> Figure:
    points = [
        Point(each.name, loss.before, loss.now, each.timing == "measured")
        for each in summary.languages.values()
        if (loss := loss_of([each], raw=False))
    ]
    caption = f"One point a language, on `eval`. {wording.before_meaning(summary)}"
    return Figure(change_chart(points) if points else Markup(), caption)


def _recipe(summary: Summary) -> Iterator[Section]:
    columns = [
        Column("name", "Language"),
        Column("language", "Code"),
        Column("timing", "Timings"),
        Column("batch", "Batch"),
        Column("tokens", "Tokens in it", "count"),
        Column("rate", "Rate after it", "rate", bar=True),
    ]
    rows = []
    for code, each in summary.languages.items():
        if each.batches and each.attempts and each.attempts[0].curve:
            named = [Link(each.name, code), code, wording.timing_badge(each.timing)]
            rows.append([*named, "standard characters", each.tiers.characters, each.attempts[0].curve[0][1]])
            rows += [[*named, batch.kind, batch.tokens, batch.rate] for batch in each.batches]
    caption = (
        f"The {summary.objective} rate on `select` after each batch, in the order that was kept. A batch "
        "also brings the characters that its tokens need. A language that needed none is left out."
    )
    if rows:
        table = Table(
            "batches", columns, rows, caption, "searchable" if len(rows) > _UNFOLDED_ROWS else "plain"
        )
        yield Section("batches", "The recipe, batch by batch", [table])


def _misses(summary: Summary) -> Iterator[Section]:
    columns = [
        Column("name", "Language"),
        Column("rate", "Rate on select", "rate"),
        Column("target", "Target on select", "rate"),
        Column("training_words", "Training words", "count"),
        Column("reason", "Why"),
    ]
    rows = [
        [Link(each.name, code), each.select.rate, each.select.target, each.training_words, each.miss_reason]
        for code, each in summary.languages.items()
        if not each.on_target and each.timing == "measured"
    ]
    if rows:
        yield Section("misses", "Why growth stopped short", [Table("misses", columns, rows)])


def _reference(summary: Summary) -> Iterator[Section]:
    if summary.languages:
        yield Section("languages", "Every figure, by language", [languages_table(summary)])
        yield Section("results", "Medians", [results_table(summary)])
    if len(summary.languages) > 1:
        yield Section("change", "Before and after, by language", [change_figure(summary)])
    yield from _misses(summary)
    yield Section("sizes", "Size after each stage", [*size_blocks(summary)])
    yield from pruning_sections(summary)
    yield Section("blocks", "Block map", [*id_blocks(summary)])
    yield Section("sources", "Sources and licences", [sources_table(summary.sources)])
    own = (f"{each.name}: {text}" for each in summary.languages.values() for text in each.warnings)
    if warnings := [*summary.warnings, *own]:
        yield Section("warnings", f"Warnings ({len(warnings)})", [Items(warnings)])
    yield Section("definitions", "The terms, defined", [Items(wording.definitions(summary))])
    yield Section("settings", "Settings", [description(summary), *settings_blocks(summary)])


def overview_page(summary: Summary, details: Mapping[str, LanguageDetails] | None = None) -> Page:
    """Without `details` the page quotes no corpus."""
    sections = [
        *[Section("verdicts", "Languages", [verdicts_table(summary)])] * bool(summary.languages),
        *_recipe(summary),
        *size_sections(summary),
        *review_overview(summary, details or {}),
        *placing_sections(summary),
        *[Section("changed", "Words whose tokens changed", [changed_table(summary)])] * bool(summary.changed),
        *(each._replace(folded=True) for each in _reference(summary)),
    ]
    found = list(notices(summary))
    lead: list[Block] = [
        Text(wording.introduction(summary)),
        *(each for each in found if each.tone == "danger"),
        Answers(answers(summary), loss_picture(summary), wording.PLACEHOLDERS),
        *(each for each in found if each.tone != "danger"),
    ]
    names = [each.name for each in summary.languages.values()]
    subject = names[0] if len(names) == 1 else summary.name
    return Page(f"Vocabulary report: {subject}", lead, sections, labels={"stand_in": summary.stand_in})
