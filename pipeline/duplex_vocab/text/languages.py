"""Scripts, by their ISO 15924 codes, and languages: BCP 47 codes reduced to a language and its script."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from duplex_vocab.core.errors import InputError

UNSPACED_SCRIPTS = ("Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")

# Script extensions take in marks that several scripts share, such as the long vowel mark of kana.
_UNSPACED = regex.compile(
    "(?V1)[["
    + "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS)
    + r"\uff00-\uff60]--\p{scx=Latn}]"
)
_SCRIPT_LETTER = regex.compile(r"(?V1)[[\p{L}\p{M}]--[\p{sc=Zyyy}\p{sc=Zinh}]]")

_TAG = regex.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?(?:-[a-z0-9]{1,8})*")
# Writing systems that ISO 15924 names as one and Unicode as several scripts.
_COMPOSITE_SCRIPTS = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Jpan": ("Hira", "Kana", "Hani"),
    "Kore": ("Hang", "Hani"),
    "Hanb": ("Hani", "Bopo"),
    "Aran": ("Arab",),
}
_OTHER_ALPHABET = {"Cyrl": "Latn", "Latn": "Cyrl"}
# Under this share of the words, a second script is stray names and noise.
_LEAST_SHARE = 0.02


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


@cache
def cldr_table() -> dict[str, Any]:
    """Generated from Unicode CLDR by `make cldr`."""
    return dict(json.loads(Path(__file__).with_name("cldr.json").read_bytes()))


@cache
def default_scripts() -> dict[str, str]:
    """Each language's usual script, as an ISO 15924 code."""
    by_script = cldr_table()["languages_by_script"]
    return {code: script for script, codes in by_script.items() for code in codes.split()}


@dataclass(frozen=True)
class Language:
    # Without a region; with a script only where it is not the usual one, and always for Chinese.
    code: str
    script: str
    name: str

    @property
    def unicode_scripts(self) -> tuple[str, ...]:
        return _COMPOSITE_SCRIPTS.get(self.script, (self.script,))

    @property
    def unspaced(self) -> bool:
        """Whether words are written without spaces between them."""
        return self.unicode_scripts[0] in UNSPACED_SCRIPTS

    @property
    def speakers(self) -> int:
        """CLDR's estimate, with second-language speakers; 0 where it has none."""
        known = cldr_table()["speakers"]
        return int(known.get(self.code, known.get(self.code.partition("-")[0], 0)))


def resolve_language(code: str, path: Path | str | None = None, line: int | None = None) -> Language:
    """The language of a code such as `ko`, `pt_BR`, `iw` or `zh-TW`; `path` and `line` place the error."""
    if language := find_language(code):
        return language
    by_name = {name.lower(): known for known, name in cldr_table()["names"].items()}
    close = difflib.get_close_matches(code.lower()[:50], by_name, n=1, cutoff=0.75)
    hint = f"Did you mean '{by_name[close[0]]}' ({close[0].title()})? " if close else ""
    raise InputError(
        f"Unknown language {code[:50]!r}",
        f"{hint}Use a BCP 47 code such as ko, pt or zh-Hant; for an unlisted language, qaa and its script, "
        "as in qaa-Latn.",
        path,
        line,
    )


@cache
def find_language(code: str) -> Language | None:
    table = cldr_table()
    tag = _TAG.fullmatch(code.strip().lower().replace("_", "-"))
    if not tag:
        return None
    base, script, region = tag[1], (tag[2] or "").title(), (tag[3] or "").upper()
    if base in table["aliases"]:
        base, *rest = table["aliases"][base].split("-")
        script = script or next((part for part in rest if len(part) == 4), "")
    usual = default_scripts().get(base)
    script = script or table["regional_scripts"].get(f"{base}-{region}") or usual or ""
    listed = usual or base in table["names"] or (len(base) == 3 and "qaa" <= base <= "qtz")
    if (
        not listed
        or base == "und"
        or not all(map(is_known_script, _COMPOSITE_SCRIPTS.get(script, (script,))))
    ):
        return None
    canonical = base if script == usual and base != "zh" else f"{base}-{script}"
    return Language(canonical, script, table["names"].get(canonical) or table["names"].get(base, base))


def _canonical_code(code: str) -> str:
    try:
        return resolve_language(code).code
    except InputError as error:
        raise ValueError(str(error)) from None


# For settings: pydantic reports an unknown code with the key that holds it.
LanguageCode = Annotated[str, AfterValidator(_canonical_code)]


def alphabets(language: Language) -> list[Language]:
    """The language, and itself in its other alphabet if CLDR has it in both Latin and Cyrillic."""
    base = language.code.partition("-")[0]
    if language.script in _OTHER_ALPHABET and all(
        f"{base}-{script}" in cldr_table()["exemplars"] for script in _OTHER_ALPHABET
    ):
        return [language, resolve_language(f"{base}-{_OTHER_ALPHABET[language.script]}")]
    return [language]


def own_scripts(language: Language) -> tuple[str, ...]:
    """The scripts in which a whole text may be the language's."""
    return tuple(script for each in alphabets(language) for script in each.unicode_scripts)


def written_scripts(language: Language, word_counts: Mapping[str, int]) -> tuple[str, ...]:
    """The language's scripts, and Latin or its other alphabet where these words really use it."""
    scripts = language.unicode_scripts
    for script in sorted({*own_scripts(language), "Latn"} - set(scripts)):
        has_letter = letter_pattern((script,)).search
        words = sum(count for word, count in word_counts.items() if has_letter(word))
        if words > _LEAST_SHARE * sum(word_counts.values()):
            scripts += (script,)
    return scripts
