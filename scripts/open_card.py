"""The open build's results beside those that PolyPlex's model card states."""

from collections.abc import Iterator
from typing import Any

from duplex_vocab.report.document import Block, Column, Items, Table, Text
from duplex_vocab.report.summary import Summary
from duplex_vocab.report.tables import results_table
from duplex_vocab.report.wording import RATE_COLUMNS, timing_badge

CARD = "https://huggingface.co/RetentionLabs/PolyPlex-11B-CJKE"
SIZE, TIERS, PRUNED = 223_973, (13_457, 20_168, 64_228), 30_685
# The three tiers, the cut rate and the target.
LANGUAGES = {
    "en": (10, 0, 0, 0.0018, 0.0028),
    "ko": (2432, 3750, 48, 0.0023, 0.0023),
    "ja": (8817, 0, 3, 0.0, 0.002),
    "zh-Hans": (6850, 0, 3, 0.0, 0.002),
    "zh-Hant": (6801, 0, 98, 0.0003, 0.002),
    "yue": (6801, 0, 0, 0.0001, 0.01),
}
BLOCKS = {
    "base": 36607, "latin": 71169, "cyrillic": 8262, "greek": 5233, "armenian": 5369, "georgian": 257,
    "hebrew": 3126, "arabic": 9680, "devanagari": 10864, "bengali": 173, "gurmukhi": 6842, "gujarati": 404,
    "oriya": 405, "tamil": 3936, "telugu": 167, "kannada": 158, "malayalam": 1196, "sinhala": 15010,
    "thai": 2060, "lao": 2139, "khmer": 2430, "myanmar": 4754, "hangul": 9766, "han": 21043, "kana": 1668,
    "other": 1231, "mixed": 24,
}  # fmt: skip
_SIDES = [Column("card", "Card", "count"), Column("ours", "Ours", "count")]


def _differences(summary: dict[str, Any]) -> Items:
    measured = [code for code, each in summary["languages"].items() if each["timing"] == "measured"]
    others = len(summary["languages"]) - len(measured)
    base = "a stand-in made of Qwen3's commonest strings" if summary["stand_in"] else "Helium too"
    return Items(
        [
            "Speech: the card aligns YODAS2's subtitled videos with Whisper large-v3, whose own method "
            "tends to smooth short words away. We take the timings that open corpora publish, by several "
            f"aligners, in {len(measured)} languages: {', '.join(measured)}.",
            "Other languages: the card approximates timings by each word's share of characters. Our "
            f"{others} borrow the spread of real durations, which gives far more short words and so more "
            "cuts.",
            "Text: the card has OpenSubtitles, YODAS2, FLEURS and AI Hub. We have word lists from "
            "OpenSubtitles, Common Voice's and Tatoeba's sentences, dialogues and news; some languages have "
            "a few hundred lines.",
            f"Base: the card's first 32,000 ids are Helium's. Ours are {base}.",
            "Method: the card adds tokens by frequency, in batches. This build's method is "
            f"`{summary['method']}`.",
            "Languages: the card does not list its 110, so the two sets differ in ways that we cannot tell.",
        ]
    )


def _sizes(summary: dict[str, Any]) -> Table:
    ours = [summary["sizes"]["base"], *summary["tiers"].values(), sum(summary["pruning"]["removed"].values())]
    names = ["Merged base", "Tier 1: characters", "Tier 2: words", "Tier 3: subwords", "Pruned"]
    rows = [*zip(names, [SIZE - sum(TIERS) + PRUNED, *TIERS, PRUNED], ours, strict=True)]
    caption = (
        "Tokens. The card's merged base follows from its other figures. Our tiers 2 and 3 are counted at the "
        "end, and our pruned tokens are mostly the donor's that lost their rows, so our column does not add "
        "up exactly."
    )
    return Table(
        "card_sizes", [Column("step", "Step"), *_SIDES], [*rows, ("Size", SIZE, summary["size"])], caption
    )


def _languages(summary: dict[str, Any]) -> Table:
    columns = [
        Column("language", "Language"),
        Column("whose", "Whose"),
        Column("timing", "Timings"),
        *(Column(f"tier_{tier}", f"Tier {tier}", "count") for tier in (1, 2, 3)),
        *RATE_COLUMNS,
        Column("target", "Target", "rate"),
    ]
    rows: list[list[Any]] = []
    for code, (*tiers, cut_rate, target) in LANGUAGES.items():
        ours = summary["languages"].get(code)
        timing = timing_badge("measured" if code in ("en", "ko") else "approximated")
        rows.append([ours["name"] if ours else code, "card", timing, *tiers, cut_rate, None, None, target])
        if ours:
            rates = (ours[column.key] for column in columns[6:])
            rows.append([None, "ours", timing_badge(ours["timing"]), *ours["tiers"].values(), *rates])
    caption = "The card's six languages. It gives no raw rate. Our tiers 2 and 3 count shared tokens too."
    return Table("card_languages", columns, rows, caption)


def _blocks(summary: dict[str, Any]) -> Table:
    ours = {name: end - start for name, (start, end) in summary["blocks"].items()}
    rows = [[name, size, ours.get(name, 0)] for name, size in BLOCKS.items()]
    return Table("card_blocks", [Column("block", "Block"), *_SIDES], rows, "Tokens in each block.")


def beside_the_card(typed: Summary) -> Iterator[Block]:
    summary = typed.as_json()
    yield Text("The two were built and measured on different data, so their rates do not rank the methods:")
    yield _differences(summary)
    yield _sizes(summary)
    yield Text(
        "The card's median cut rate is 0.25%, with 109 of 110 languages under their target and measured and "
        "approximated timings together. Ours, with the kinds of timing apart:"
    )
    yield results_table(typed)
    yield _languages(summary)
    yield _blocks(summary)
