"""The card to publish with a tokenizer, with the attributions that its inputs require."""

import json
import re
from collections.abc import Iterator

from duplex_vocab.report import wording
from duplex_vocab.report.as_markdown import page_markdown
from duplex_vocab.report.cautions import notices
from duplex_vocab.report.composition import sources_table
from duplex_vocab.report.document import Block, Code, Items, Notice, Page, Section, Text
from duplex_vocab.report.overview import description
from duplex_vocab.report.placing import placing_sections
from duplex_vocab.report.summary import IN_THE_CREDIT, NOT_STATED, SourceTerms, Summary
from duplex_vocab.report.tables import changed_table, languages_table, results_table, verdicts_table

_USE = """from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("tokenizer")  # the folder, or its name on the hub
tokenizer.init_kwargs.blocks  # each block's [start, end) ids"""
_NO_DERIVATIVES = re.compile(r"\bND\b|no.?deriv", re.IGNORECASE)
_SHARE_ALIKE = re.compile(r"\bSA\b|GPL|share.?alike", re.IGNORECASE)


def _licence(source: SourceTerms) -> str:
    return source.credit if source.licence == IN_THE_CREDIT else source.licence


def _terms(summary: Summary) -> Iterator[Block]:
    used = [source for source in summary.sources if not source.reference]
    yield Text(
        "The tokens and their scores were taken or computed from these sources. They were changed: strings "
        "were normalized, merged and pruned, and text was reduced to counts. Keep this section with any copy."
    )
    yield sources_table(used)
    for matches, title, text in (
        (_NO_DERIVATIVES.search, "No-derivatives terms.", "forbid sharing what is adapted from them"),
        (_SHARE_ALIKE.search, "Share-alike terms.", "ask that what is adapted from them be shared alike"),
        (
            NOT_STATED.__eq__,
            "Terms not stated.",
            "came without a licence or credit; add both before you publish",
        ),
    ):
        if names := sorted({source.name for source in used if matches(_licence(source))}):
            yield Notice("caution", title, f"These sources {text}: {', '.join(names)}.")
    others = ["Standard characters come from Unicode's CLDR, © Unicode, Inc., under the Unicode License v3."]
    if summary.kind != "build":
        others.append("Every token of the extended tokenizer is kept, so its own attributions hold here too.")
    if summary.aligner:
        others.append(f"Speech was aligned by `{summary.aligner.model}`. Whisper is by OpenAI.")
    if credit := summary.borrowed_from:
        others.append(f"Estimated timings rest on: {credit}")
    others.append("`processing_duplex.py` is part of duplex-vocab, under Apache-2.0.")
    yield Items(others)
    if measured := [source for source in summary.sources if source.reference]:
        yield sources_table(measured, "These were only measured on, and gave nothing to the tokenizer.")


def model_card(summary: Summary, banner: str) -> str:
    codes = sorted({code.partition("-")[0] for code in summary.languages})
    # JSON's quotes keep YAML from reading Norwegian's `no` as false.
    front = {
        "library_name": "transformers",
        "tags": ["tokenizer", "full-duplex", "speech"],
        "language": codes,
    }
    header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in front.items())
    size = Text(
        f"It has {summary.size:,} tokens, and was made with duplex-vocab {summary.versions['duplex-vocab']}."
    )
    sections = [
        Section("use", "Use", [Code(_USE, "python")]),
        Section("results", "Results", [Text(wording.before_meaning(summary)), verdicts_table(summary)]),
        Section("figures", "Every figure", [results_table(summary), languages_table(summary)], folded=True),
        *[Section("changed", "Words whose tokens changed", [changed_table(summary)])] * bool(summary.changed),
        *placing_sections(summary),
        Section("definitions", "How to read this", [Items(wording.definitions(summary))]),
        Section("terms", "Licences and attributions", [*_terms(summary)]),
    ]
    page = Page(summary.name, [description(summary), size, *notices(summary)], sections)
    return f"---\n{header}---\n\n{page_markdown(page, banner, linked=False)}"
