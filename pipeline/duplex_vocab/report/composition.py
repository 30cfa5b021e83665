"""What a vocabulary is made of and from: its sizes, blocks, sources and settings."""

from collections.abc import Iterator
from typing import Any

import tomlkit

from duplex_vocab.report import wording
from duplex_vocab.report.as_html import render
from duplex_vocab.report.document import (
    Badge,
    Block,
    Code,
    Column,
    Figure,
    Items,
    Link,
    Section,
    Table,
    Text,
    counted,
)
from duplex_vocab.report.summary import SourceTerms, Summary
from duplex_vocab.report.wording import spaced


def size_blocks(summary: Summary) -> Iterator[Block]:
    sizes, tiers, base = summary.sizes, summary.tiers, summary.base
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
        f"Added in all: {counted(tiers.characters, 'standard character')} (before pruning), "
        f"{counted(tiers.words, 'whole word')}, {counted(tiers.subwords, 'subword')}, and "
        f"{counted(summary.spelling_characters, 'character')} that other tokens are spelled with."
    ]
    if base.donor_tokens is not None:
        model = "stand-in" if summary.stand_in else "speech model"
        left_out = ", ".join(f"{spaced(why)} {count:,}" for why, count in base.donor_left_out.items())
        facts.append(
            f"The base is the {model}'s {base.model_tokens:,} "
            f"tokens, the control tokens, and {base.donor_tokens:,} of the donor's. The two share "
            f"{base.shared_tokens:,}. Left out of the donor's: {left_out or 'none'}."
        )
    if base.earlier_tokens:
        facts.append(f"The {base.earlier_tokens:,} tokens of an earlier build keep their ids.")
    if rows := summary.head_rows:
        facts.append(f"The model's head needs {rows:,} rows, and the opening id is {rows}.")
    yield Items(facts)


def pruning_sections(summary: Summary) -> Iterator[Section]:
    columns = [
        Column("rule", "Rule"),
        Column("tokens", "Tokens", "count", bar=True),
        Column("meaning", "What"),
    ]
    for key, title in (("removed", "Removed by pruning"), ("kept_unused", "Unused, and kept")):
        counts = getattr(summary.pruning, key, {})
        rows = [[spaced(rule), count, wording.PRUNING.get(rule)] for rule, count in counts.items()]
        if rows or key == "removed":
            yield Section(key, title, [Table(key, columns, rows) if rows else Text("Nothing.")])


def id_blocks(summary: Summary) -> Iterator[Block]:
    blocks = summary.blocks or {}
    columns = [
        Column("block", "Block"),
        Column("first_id", "First id", "serial"),
        Column("last_id", "Last id", "serial"),
        Column("tokens", "Tokens", "count", bar=True),
    ]
    rows = [[name, start, end - 1, end - start] for name, (start, end) in blocks.items() if end > start]
    yield Figure(
        render("strip.html", blocks=rows),
        f"Ids 0 to {summary.size - 1:,}, to scale. "
        "A head for one script needs `base` and that script's block.",
        Table("blocks", columns, rows, "Each block's ids", "folded"),
    )


def _source_row(source: SourceTerms) -> list[Any]:
    notes = {"reference": "measured only", "written": "written text"}
    role = ", ".join([source.role, *(note for key, note in notes.items() if getattr(source, key))])
    return [
        Link(source.name, source.url),
        role,
        source.licence,
        Badge("non-commercial", "caution") if source.noncommercial else None,
        source.credit,
        source.revision and source.revision[:12],
        wording.some(source.languages),
    ]


def sources_table(sources: list[SourceTerms], caption: str = "") -> Table:
    titles = ("Source", "Role", "Licence", "Limit", "Credit", "Revision", "Languages")
    columns = [Column(title.lower(), title) for title in titles]
    return Table("sources", columns, list(map(_source_row, sources)), caption)


def settings_toml(summary: Summary) -> str:
    return tomlkit.dumps(summary.settings.as_json())


def settings_blocks(summary: Summary) -> Iterator[Block]:
    versions = ", ".join(f"{name} {version}" for name, version in summary.versions.items())
    how = "Put any manifests or models of your own beside it, and run `duplex-vocab build settings.toml`."
    if summary.kind != "build":
        how = "Give it to `duplex-vocab extend` as `--config`, with the tokenizer and the files above."
    yield Text(f"Made with {versions}. This config is saved as `settings.toml`. {how}")
    yield Code(settings_toml(summary), "toml")
