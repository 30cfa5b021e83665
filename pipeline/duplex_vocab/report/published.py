"""What PolyPlex's card and notebook print, and the tables that set a build by the recipe beside it."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from duplex_vocab.report.formatting import CODE, NAME, RATE_COLUMNS, TIMING, Badge, Column, Record, Table
from duplex_vocab.report.summary import Summary

# By the keys of a summary. The notebook's counts of usable pieces leave out 292 reserved and unusable ones.
BASE = {"model_tokens": 32_000, "donor_tokens": 119_920, "shared_tokens": 26_471}
SIZES = {"base": 151_926, "characters": 170_262, "grow": 254_658, "export": 223_973}
PRUNED = 30_685
BLOCKS = {
    "base": 36_607,
    "latin": 71_169,
    "cyrillic": 8_262,
    "greek": 5_233,
    "armenian": 5_369,
    "georgian": 257,
    "hebrew": 3_126,
    "arabic": 9_680,
    "devanagari": 10_864,
    "bengali": 173,
    "gurmukhi": 6_842,
    "gujarati": 404,
    "oriya": 405,
    "tamil": 3_936,
    "telugu": 167,
    "kannada": 158,
    "malayalam": 1_196,
    "sinhala": 15_010,
    "thai": 2_060,
    "lao": 2_139,
    "khmer": 2_430,
    "myanmar": 4_754,
    "hangul": 9_766,
    "han": 21_043,
    "kana": 1_668,
    "other": 1_231,
    "mixed": 24,
}


class PublishedLanguage(NamedTuple):
    # `measured` on YODAS2, or `approximated`.
    timing: str
    # `spoken`, or `wikipedia` where there was next to none.
    text: str
    # Tiers 1 to 3. Subwords include rare characters, as ours do.
    characters: int
    words: int
    subwords: int
    # Not held out: the same speech stopped the growth.
    cut_rate: float
    target: float


@cache
def published_languages() -> dict[str, PublishedLanguage]:
    _credit, _header, *lines = Path(__file__).with_name("published.tsv").read_text("utf-8").splitlines()
    return {
        code: PublishedLanguage(
            timing, text, int(one), int(two), int(three), float(rate) / 100, float(target) / 100
        )
        for code, timing, text, one, two, three, rate, target in csv.reader(lines, delimiter="\t")
    }


_COMPARABLE = Column("comparable", "Can be compared")
_YES, _ROUGHLY = Badge("yes", "good"), Badge("roughly", "caution")


def _obstacle(*conditions: tuple[bool, str]) -> Badge | None:
    """Why a figure cannot be set against PolyPlex's: the first condition that does not hold."""
    return next((Badge(f"no: {reason}") for holds, reason in conditions if not holds), None)


def _has_qwen3(summary: Summary) -> tuple[bool, str]:
    return any(each.name.startswith("qwen3") for each in summary.sources), "another donor"


def _has_their_speech(summary: Summary) -> tuple[bool, str]:
    return any(each.name in ("yodas2", "polyplex-timings") for each in summary.sources), "other corpora"


def totals_table(summary: Summary) -> Table:
    columns = [
        Column("figure", "Tokens"),
        Column("ours", "This build", "count"),
        Column("theirs", "PolyPlex", "count"),
        Column("difference", "Difference", "change"),
        _COMPARABLE,
    ]
    base = summary.base
    has_helium = not summary.stand_in and not base.earlier_tokens and base.model_tokens == 32_000
    of_merge = _obstacle((has_helium, "the base is not Helium"), _has_qwen3(summary))
    has_all = summary.languages.keys() >= published_languages().keys()
    of_rest = _obstacle(_has_their_speech(summary), (has_all, "fewer languages")) or of_merge
    blocks = {name: end - start for name, (start, end) in (summary.blocks or {}).items()}
    pruned = sum(summary.pruning.removed.values()) if summary.pruning else 0
    merge = [(key.replace("_", " "), getattr(base, key) or 0, count) for key, count in BASE.items()]
    made = summary.sizes | {"export": summary.size}
    sizes = [(f"after {key}", made[key], count) for key, count in SIZES.items()]
    rest = [(f"block {key}", blocks.get(key, 0), count) for key, count in BLOCKS.items()]
    groups = [
        ([*merge, sizes[0]], of_merge or _YES),
        ([*sizes[1:], ("pruned", pruned, PRUNED), *rest], of_rest or _ROUGHLY),
    ]
    rows = [
        {"figure": name, "ours": ours, "theirs": theirs, "difference": ours - theirs, "comparable": badge}
        for figures, badge in groups
        for name, ours, theirs in figures
    ]
    return Table("published_totals", columns, rows)


def languages_table(summary: Summary, languages: list[Record]) -> Table:
    columns = [
        NAME,
        Column("characters", "Tier 1", "count"),
        Column("their_characters", "Their tier 1", "count"),
        Column("tier_1_comparable", "Can be compared"),
        Column("words", "Tier 2", "count"),
        Column("their_words", "Their tier 2", "count"),
        Column("subwords", "Tier 3", "count"),
        Column("their_subwords", "Their tier 3", "count"),
        *RATE_COLUMNS,
        Column("their_cut_rate", "Their cut rate", "rate"),
        Column("target", "Target", "rate"),
        Column("their_target", "Their target", "rate"),
        _COMPARABLE._replace(title="Tiers 2, 3 and rates can be compared"),
        TIMING,
        Column("their_timing", "Their timings"),
        CODE,
    ]
    rows = []
    for row in languages:
        if theirs := published_languages().get(row["language"]):
            same_timing = row["timing"].text == theirs.timing, "other timings"
            own = {f"their_{key}": value for key, value in theirs._asdict().items()}
            own["tier_1_comparable"] = _obstacle(_has_qwen3(summary)) or _YES
            own["comparable"] = _obstacle(_has_their_speech(summary), same_timing) or _ROUGHLY
            rows.append(row | own)
    return Table("published_languages", columns, rows)
