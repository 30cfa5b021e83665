"""Which script a text is written in. Scripts are named by their ISO 15924 codes."""

from functools import cache

import regex

UNSPACED_SCRIPTS = ("Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")

# Script extensions take in marks that several scripts share, such as the long vowel mark of kana.
_UNSPACED = regex.compile(
    "(?V1)[["
    + "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS)
    + r"\uff00-\uff60]--\p{scx=Latn}]"
)
_SCRIPT_LETTER = regex.compile(r"(?V1)[[\p{L}\p{M}]--[\p{sc=Zyyy}\p{sc=Zinh}]]")


@cache
def is_known_script(script: str) -> bool:
    try:
        regex.compile(rf"\p{{sc={script}}}")
    except regex.error:
        return False
    return bool(script)


@cache
def letter_pattern(scripts: tuple[str, ...]) -> regex.Pattern[str]:
    """Matches one letter or mark that belongs to any of these scripts."""
    wanted = "".join(rf"\p{{sc={script}}}" for script in scripts)
    return regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]&&[{wanted}]]")


@cache
def foreign_letter_pattern(scripts: tuple[str, ...]) -> regex.Pattern[str]:
    """Matches one letter or mark of any script but these."""
    own = "".join(rf"\p{{sc={script}}}" for script in (*scripts, "Zyyy", "Zinh"))
    return regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{own}]]")


def script_share(text: str, scripts: tuple[str, ...]) -> float:
    """The share of the text's letters that belong to these scripts; 1 for a text without letters."""
    if not foreign_letter_pattern(scripts).search(text):
        return 1.0
    return len(letter_pattern(scripts).findall(text)) / len(_SCRIPT_LETTER.findall(text))


@cache
def is_unspaced_character(character: str) -> bool:
    return _UNSPACED.match(character) is not None


def looks_unspaced(text: str) -> bool:
    """Whether most letters are of a script without spaces, for text whose language is not stated."""
    return bool(_SCRIPT_LETTER.search(text)) and script_share(text, UNSPACED_SCRIPTS) > 0.5
