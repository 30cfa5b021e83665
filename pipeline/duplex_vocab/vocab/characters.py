"""The tokens that need no search: tier 1's standard characters, rarer ones, and reserved strings."""

import string
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping

import regex

from duplex_vocab.text.languages import Language, cldr_table
from duplex_vocab.text.words import WORD_START, nfc
from duplex_vocab.vocab.vocabulary import Token, can_grow, missing_characters

# Text that spells a control or byte token stays text only if all of its characters are tokens,
# and Kyutai's trainer needs the newline.
ALWAYS_NEEDED = (WORD_START, "\n", *string.ascii_letters, *string.digits, *string.punctuation)
# Indic, Southeast Asian and Georgian scripts take their whole Unicode block, and both joiners.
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
}
# Unicode 15 added these to the blocks, and Python 3.11 does not know them.
_NEWER_CHARACTERS = "\u0cf3\u0ece"
_JOINERS = "\u200c\u200d"
# National sets stand for CLDR's syllables and ideographs. The codec and range of KS X 1001's syllables,
# GB 2312's hanzi, JIS X 0208's kanji, and Big5's first level:
_NATIONAL_SETS = {
    "Kore": ("euc_kr", 0xB0A1, 0xC8FE),
    "Hang": ("euc_kr", 0xB0A1, 0xC8FE),
    "Hans": ("gb2312", 0xB0A1, 0xF7FE),
    "Jpan": ("euc_jp", 0xA1A1, 0xF4A6),
    "Hant": ("big5", 0xA440, 0xC67E),
}
_SYLLABLE_OR_IDEOGRAPH = regex.compile(r"[가-힣\p{Unified_Ideograph}]")
# NFC writes some Indic letters as a consonant and a nukta.
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{Nd}]\p{ccc=Nukta}?")
# A language that CLDR does not describe takes a relative's set, or else that of its script's largest.
_RELATIVES = {
    "hi": ("awa", "hne", "mag", "Deva"),
    "ar-EG": ("acm", "acq", "ars", "arz"),
    "ar": ("aeb", "ary", "Arab"),
    "id": ("ban", "bjn", "min"),
    "fil": ("ilo", "pag", "war"),
    "nl": ("li",),
    "en": ("Latn",),
    "ru": ("Cyrl",),
    "he": ("Hebr",),
    "el": ("Grek",),
    "hy": ("Armn",),
    "am": ("Ethi",),
    "bo": ("Tibt",),
}
_RELATIVE = {name: locale for locale, names in _RELATIVES.items() for name in names}


def standard_characters(language: Language) -> list[str]:
    """The language's letters and digraphs in both cases, its punctuation and its digits."""
    sets = cldr_table()["standard_characters"]
    locales = (language.code, _RELATIVE.get(language.code), _RELATIVE.get(language.script))
    listed = next((sets[locale].split() for locale in locales if locale in sets), string.digits)
    characters = {*listed, *(character.upper() for character in listed)}
    if language.script in _BLOCKS:
        first, last = _BLOCKS[language.script]
        block = map(chr, range(first, last + 1))
        characters.update(each for each in block if unicodedata.name(each, "") or each in _NEWER_CHARACTERS)
        characters.update(_JOINERS)
    if language.script in _NATIONAL_SETS:
        codec, first, last = _NATIONAL_SETS[language.script]
        decoded = (code.to_bytes(2).decode(codec, "replace") for code in range(first, last + 1))
        characters.update(filter(_SYLLABLE_OR_IDEOGRAPH.fullmatch, decoded))
    return sorted(set(map(nfc, characters)))


def character_tokens(language: Language, known: Container[str], digraphs: bool = True) -> list[str]:
    """Tier 1: each standard character `c`, and `▁c` for single letters and digits, where not yet known.

    Without `digraphs`, a sequence such as `dzs` is taken apart.
    """
    characters = standard_characters(language)
    if not digraphs:
        characters = sorted(set("".join(characters)))
    starts = [WORD_START + each for each in characters if _LETTER_OR_DIGIT.fullmatch(each)]
    return [piece for piece in characters + starts if piece not in known]


def spelling_characters(pieces: list[str]) -> list[str]:
    """What a vocabulary lacks for every character of every token to be a token."""
    return missing_characters([*pieces, *ALWAYS_NEEDED], {*pieces, "\0"})


def rare_characters(
    scripts: Iterable[str], word_counts: Mapping[str, int], known: Container[str], min_count: int
) -> list[str]:
    """Unknown characters of these scripts, or marks that scripts share, commonest first."""
    own = "".join(rf"\p{{scx={script}}}" for script in scripts)
    pattern = regex.compile(
        rf"(?V1)[{own}[[\p{{sc=Zyyy}}\p{{sc=Zinh}}]&&[\p{{L}}\p{{M}}\p{{P}}\p{{Join_Control}}]]]"
    )
    unknown = {each for each in set("".join(word_counts)) if each not in known and pattern.match(each)}
    seen: Counter[str] = Counter()
    for word, count in word_counts.items():
        for character in unknown.intersection(word):
            seen[character] += count * word.count(character)
    frequent = (character for character, count in seen.items() if count >= min_count and can_grow(character))
    return sorted(frequent, key=lambda character: (-seen[character], character))


def reserved_tokens(strings: Iterable[str], known: Container[str]) -> list[Token]:
    """Each string as it stands after a space and within running text, and the characters to spell it."""
    pieces = [start + string for string in strings for start in (WORD_START, "")]
    characters = [piece for piece in missing_characters(pieces, known) if piece not in pieces]
    return [Token(piece, origin="character") for piece in characters] + [
        Token(piece, origin="reserved") for piece in pieces if piece not in known
    ]


def with_reserved_scores(tokens: list[Token]) -> list[Token]:
    """A score of 0 is above every log probability, so no spelling by other tokens beats a reserved one."""
    return [token._replace(score=0.0) if token.origin == "reserved" else token for token in tokens]
