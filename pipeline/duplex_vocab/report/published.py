"""What PolyPlex's card and notebook print, for a build by the recipe to check itself against."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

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
