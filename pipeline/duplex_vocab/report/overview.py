"""The first page: all languages, and the vocabulary as a whole."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

import tomlkit

from duplex_vocab.report import wording
from duplex_vocab.report.charts import Point, block_map, change_chart
from duplex_vocab.report.document import (
    Badge,
    Block,
    Code,
    Column,
    Figure,
    Items,
    Link,
    Notice,
    Page,
    Section,
    Table,
    Text,
    Tiles,
    counted,
    rate,
)
from duplex_vocab.report.saved import Figures
from duplex_vocab.report.wording import RATE_COLUMNS, spaced

_NAMED = 12


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def by_timing(summary: Figures) -> dict[str, list[Figures]]:
    """Measured languages first. A median is never taken across kinds of timing."""
    kinds: dict[str, list[Figures]] = {kind: [] for kind in ("measured", *wording.ESTIMATES)}
    for figures in summary["languages"].values():
        kinds[figures["timing"]].append(figures)
    return {kind: languages for kind, languages in kinds.items() if languages}


def _some(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more} more" * (more > 0)


def notices(summary: Figures) -> Iterator[Notice]:
    """What anyone must know before quoting a figure or using the tokenizer."""
    languages = summary["languages"]
    for kind, estimated in by_timing(summary).items():
        if kind != "measured":
            title = f"Timings are {kind} for {len(estimated)} of {counted(len(languages), 'language')}."
            yield Notice("caution", title, f"Their rates are estimates from text: {wording.ESTIMATES[kind]}.")
    used = (source for source in summary["sources"] if source["noncommercial"] and not source["reference"])
    if names := sorted({source["name"] for source in used}):
        text = f"Built on {', '.join(names)}. Set `allow_noncommercial = false` to build without them."
        yield Notice("caution", "Some sources forbid commercial use.", text)
    if missed := [figures["name"] for figures in languages.values() if not figures["on_target"]]:
        title = f"The target is missed on select by {counted(len(missed), 'language')}."
        yield Notice("danger", title, f"{_some(missed)}.")
    if skipped := summary["skipped_languages"]:
        text = f"{', '.join(skipped)}: too few words to split, so standard characters only, and no figures."
        yield Notice("caution", "Not measured.", text)


def description(summary: Figures) -> Text:
    verb = "Extended" if summary["kind"] == "extend" else "Built"
    budget = "" if summary["budget"] is None else f", with a budget of {summary['budget']:,} tokens"
    aligner = summary["aligner"]
    return Text(
        f"A text vocabulary for a full-duplex speech model with frames of {summary['frame_ms']} ms. "
        f"{verb} by the method `{summary['method']}` to lower the {summary['objective']} rate{budget}."
        + (f" Speech was aligned by `{aligner['model']}`, method `{aligner['method']}`." if aligner else "")
    )


def _tiles(summary: Figures) -> Tiles:
    languages, tiers = list(summary["languages"].values()), summary["tiers"]
    reached = [sum(each[key] for each in languages) for key in ("on_target", "eval_on_target")]
    tiles = [
        (f"{summary['size']:,}", "tokens"),
        (f"{tiers['words'] + tiers['subwords']:,}", "words and subwords added"),
        (f"{reached[0]} of {len(languages)}", f"languages on target on select, and {reached[1]} on eval"),
    ]
    if summary["rare_token_share"] is not None:
        tiles.insert(2, (rate(summary["rare_token_share"]), "of those seen under ten times in training"))
    return Tiles(tiles)


def results_table(summary: Figures) -> Table:
    columns = [
        Column("timing", "Timings"),
        Column("languages", "Languages", "count"),
        Column("before", "Before", "rate"),
        *RATE_COLUMNS,
        Column("floor", "Floor", "rate"),
        Column("on_target", "On target: select", "count"),
        Column("eval_on_target", "On target: eval", "count"),
        Column("straddles_target", "Interval straddles", "count"),
    ]
    rows = [
        [
            wording.timing_badge(kind),
            len(languages),
            _median(each["stages"]["base"] for each in languages),
            *(_median(each[column.key] for each in languages) for column in columns[3:7]),
            *(sum(each[column.key] for each in languages) for column in columns[7:]),
        ]
        for kind, languages in by_timing(summary).items()
    ]
    return Table("results", columns, rows, "Rates are medians over languages, on the held-out `eval` split.")


def _results(summary: Figures) -> Iterator[Block]:
    yield results_table(summary)
    if changed := summary.get("changed"):
        columns = [
            Column("words", "Words", "count"),
            Column("changed", "Changed", "count"),
            Column("changed_share", "Share", "rate"),
        ]
        rows = [[name, *(each[column.key] for column in columns)] for name, each in changed.items()]
        caption = "Words of other languages that the extension tokenizes differently."
        yield Table("changed", [Column("text", "Text"), *columns], rows, caption)


def languages_table(summary: Figures) -> Table:
    raw = " (raw)" * (summary["objective"] == "raw")
    columns = [
        Column("name", "Language"),
        Column("language", "Code"),
        Column("timing", "Timings"),
        Column("before", "Before", "rate"),
        RATE_COLUMNS[0],
        Column("interval", "95% interval", "interval"),
        *RATE_COLUMNS[1:],
        Column("floor", "Floor", "rate"),
        Column("target", f"Target{raw}", "rate"),
        Column("on_eval", "On eval"),
        Column("on_select", "On select"),
        Column("byte_fragment_rate", "Byte fragments", "rate"),
        Column("characters", "Tier 1: characters", "count"),
        Column("words", "Tier 2: words", "count"),
        Column("subwords", "Tier 3: subwords", "count"),
        Column("rare_token_share", "Seen under ten times", "rate"),
    ]
    order = sorted(
        summary["languages"].items(), key=lambda pair: (pair[1]["timing"] != "measured", pair[1]["name"])
    )
    rows = []
    for code, figures in order:
        values = figures | figures["tiers"] | {"language": code, "before": figures["stages"]["base"]}
        values |= {
            "name": Link(figures["name"], code),
            "timing": wording.timing_badge(figures["timing"]),
            "on_eval": wording.eval_verdict(figures),
            "on_select": wording.select_verdict(figures),
        }
        rows.append([values[column.key] for column in columns])
    caption = (
        "On `eval`, by the exported tokenizer. Languages share tokens, so their tiers may add up to more."
    )
    return Table("languages", columns, rows, caption, "searchable")


def change_figure(summary: Figures) -> Figure:
    points = [
        Point(each["name"], each["stages"]["base"], each["cut_rate"], each["timing"] == "measured")
        for each in summary["languages"].values()
        if each["cut_rate"] is not None
    ]
    caption = f"One point a language, on `eval`. Before is {wording.before_meaning(summary)}."
    return Figure(change_chart(points) if points else "", caption)


def _sizes(summary: Figures) -> Iterator[Block]:
    sizes, tiers, base = summary["sizes"], summary["tiers"], summary["base"]
    columns = [
        Column("stage", "Stage"),
        Column("size", "Tokens", "count", bar=True),
        Column("change", "Change", "change"),
        Column("meaning", "What"),
    ]
    steps = zip(sizes.items(), [0, *sizes.values()], strict=False)
    yield Table(
        "sizes", columns, [[key, size, size - last, wording.STAGES.get(key)] for (key, size), last in steps]
    )
    facts = [
        f"Added in all: {counted(tiers['characters'], 'standard character')} (before pruning), "
        f"{counted(tiers['words'], 'whole word')}, {counted(tiers['subwords'], 'subword')}, and "
        f"{counted(summary['spelling_characters'], 'character')} that other tokens are spelled with."
    ]
    if "donor_tokens" in base:
        model = "stand-in" if summary["stand_in"] else "speech model"
        left_out = ", ".join(f"{spaced(why)} {count:,}" for why, count in base["donor_left_out"].items())
        facts.append(
            f"The base is the {model}'s {base['model_tokens']:,} "
            f"tokens, the control tokens, and {base['donor_tokens']:,} of the donor's. The two share "
            f"{base['shared_tokens']:,}. Left out of the donor's: {left_out or 'none'}."
        )
    if rows := summary["head_rows"]:
        facts.append(f"The model's head needs {rows:,} rows, and the opening id is {rows}.")
    yield Items(facts)


def _pruning(summary: Figures) -> Iterator[Section]:
    columns = [
        Column("rule", "Rule"),
        Column("tokens", "Tokens", "count", bar=True),
        Column("meaning", "What"),
    ]
    for key, title in (("removed", "Removed by pruning"), ("kept_unused", "Unused, and kept")):
        counts = (summary["pruning"] or {}).get(key, {})
        rows = [[spaced(rule), count, wording.PRUNING.get(rule)] for rule, count in counts.items()]
        if rows or key == "removed":
            yield Section(key, title, [Table(key, columns, rows) if rows else Text("Nothing.")], half=True)


def _blocks(summary: Figures) -> Iterator[Block]:
    blocks = summary["blocks"] or {}
    columns = [
        Column("block", "Block"),
        Column("first_id", "First id", "serial"),
        Column("last_id", "Last id", "serial"),
        Column("tokens", "Tokens", "count", bar=True),
    ]
    rows = [[name, start, end - 1, end - start] for name, (start, end) in blocks.items() if end > start]
    yield Figure(
        block_map(blocks),
        f"Ids 0 to {summary['size'] - 1:,}, to scale. "
        "A head for one script needs `base` and that script's block.",
        Table("blocks", columns, rows, "Each block's ids", "folded"),
    )


def _source_row(source: Figures) -> list[Any]:
    notes = {"reference": "measured only", "written": "written text"}
    role = ", ".join([source["role"], *(note for key, note in notes.items() if source[key])])
    return [
        Link(source["name"], source["url"]),
        role,
        source["licence"],
        Badge("non-commercial", "caution") if source["noncommercial"] else None,
        source["credit"],
        source["revision"] and source["revision"][:12],
        " ".join(source["languages"]),
    ]


def sources_table(sources: list[Figures], caption: str = "") -> Table:
    titles = ("Source", "Role", "Licence", "Limit", "Credit", "Revision", "Languages")
    columns = [Column(title.lower(), title) for title in titles]
    return Table("sources", columns, list(map(_source_row, sources)), caption)


def settings_toml(summary: Figures) -> str:
    return tomlkit.dumps(summary["settings"])


def _settings(summary: Figures) -> Iterator[Block]:
    versions = ", ".join(f"{name} {version}" for name, version in summary["versions"].items())
    how = "Put any manifests or models of your own beside it, and run `duplex-vocab build settings.toml`."
    if summary["kind"] == "extend":
        how = "Give it to `duplex-vocab extend` as `--config`, with the tokenizer and the files above."
    yield Text(f"Made with {versions}. This config is saved as `settings.toml`. {how}")
    yield Code(settings_toml(summary), "toml")


def overview_page(summary: Figures) -> Page:
    several = len(summary["languages"]) > 1
    sections = [
        Section("results", "Results", [*_results(summary)]),
        Section("languages", "Languages", [languages_table(summary)]),
        *[Section("change", "Before and after", [change_figure(summary)], half=True)] * several,
        Section("sizes", "Size after each stage", [*_sizes(summary)], half=True),
        *_pruning(summary),
        Section("blocks", "Block map", [*_blocks(summary)]),
        Section("sources", "Sources", [sources_table(summary["sources"])]),
        *[Section("warnings", "Warnings", [Items(summary["warnings"])])] * bool(summary["warnings"]),
        Section("definitions", "How to read this", [Items(wording.definitions(summary))], half=True),
        Section("settings", "Settings", [*_settings(summary)], half=True),
    ]
    lead: list[Block] = [description(summary), *notices(summary), _tiles(summary)]
    return Page(
        f"Vocabulary report: {summary['name']}", lead, sections, labels={"stand_in": summary["stand_in"]}
    )
