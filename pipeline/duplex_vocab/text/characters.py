"""Each language's standard characters."""

import regex

from duplex_vocab.text.languages import Language, cldr_table
from duplex_vocab.text.words import nfc

# Indic, Southeast Asian and Georgian scripts take their whole Unicode block.
_BLOCKS = {
    "Deva": (0x0900, 0x097F),
    "Beng": (0x0980, 0x09FF),
    "Guru": (0x0A00, 0x0A7F),
    "Gujr": (0x0A80, 0x0AFF),
    "Orya": (0x0B00, 0x0B7F),
    "Taml": (0x0B80, 0x0BFF),
    "Telu": (0x0C00, 0x0C7F),
    "Knda": (0x0C80, 0x0CFF),
    "Mlym": (0x0D00, 0x0D7F),
    "Sinh": (0x0D80, 0x0DFF),
    "Thai": (0x0E00, 0x0E7F),
    "Laoo": (0x0E80, 0x0EFF),
    "Mymr": (0x1000, 0x109F),
    "Geor": (0x10A0, 0x10FF),
    "Khmr": (0x1780, 0x17FF),
    "Jpan": (0x3040, 0x30FF),
}
# The codec and range of each national set: KS X 1001's syllables, GB 2312's hanzi, JIS X 0208's kanji,
# and Big5's first level.
_NATIONAL_SETS = {
    "Kore": ("euc_kr", 0xB0A1, 0xC8FE),
    "Hang": ("euc_kr", 0xB0A1, 0xC8FE),
    "Hans": ("gb2312", 0xB0A1, 0xF7FE),
    "Jpan": ("euc_jp", 0xB0A1, 0xF4A6),
    "Hant": ("big5", 0xA440, 0xC67E),
}
# A language that CLDR does not describe takes the letters of its script's largest one.
_USUAL_LANGUAGES = {
    "Latn": "en",
    "Cyrl": "ru",
    "Arab": "ar",
    "Hebr": "he",
    "Grek": "el",
    "Armn": "hy",
    "Ethi": "am",
    "Tibt": "bo",
}
_ASSIGNED = regex.compile(r"\P{Cn}")


def _national_set(codec: str, first: int, last: int) -> str:
    decoded = (code.to_bytes(2).decode(codec, "replace") for code in range(first, last + 1))
    return "".join(text for text in decoded if len(text) == 1 and text.isalpha())


def standard_characters(language: Language) -> list[str]:
    """The characters of NFC text in the language, in both cases, in code point order."""
    exemplars = cldr_table()["exemplars"]
    characters = exemplars.get(language.code) or exemplars.get(_USUAL_LANGUAGES.get(language.script), "")
    if language.script != "Geor":  # its capitals are for headlines
        characters += " " + " ".join(character.upper() for character in characters)
    if language.script in _BLOCKS:
        first, last = _BLOCKS[language.script]
        characters += "".join(_ASSIGNED.findall("".join(map(chr, range(first, last + 1)))))
    if language.script in _NATIONAL_SETS:
        characters += _national_set(*_NATIONAL_SETS[language.script])
    return sorted({part for character in characters for part in nfc(character)} - {" "})
