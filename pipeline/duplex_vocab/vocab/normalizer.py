"""A tokenizer's normalizer: the sentencepiece rule table that imitates it, and what it takes out of words.

sentencepiece has no NFC. It replaces the longest matching rule, once, from left to right, so every
spelling that NFC changes needs a rule. The results come from tokenizers itself, whose Unicode tables
are older than Python's.
"""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import chain, permutations, product

from sentencepiece import SentencePieceNormalizer, set_min_log_level
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec  # type: ignore[attr-defined]
from tokenizers.normalizers import NFC, Normalizer

from duplex_vocab.core.tally import Tally, private


def _characters(ranges: str) -> str:
    spans = [[int(end, 16) for end in span.split("-")] for span in ranges.split()]
    return "".join(chr(code) for span in spans for code in range(span[0], span[-1] + 1))


# The accents that compose with a letter, and those that orthographies stack on them.
_ACCENTS = _characters("300-30D 30F 311 313-315 31B 323-329 32D-332 340-345 358")
_OLD_TONE_MARKS = {0x300: 0x340, 0x301: 0x341}
# Marks that meet on one letter, and the longest run of them that is covered in every order.
_MARK_GROUPS = (
    (_characters("300-34E 350-362"), 2),
    (_characters("300-304 306-30C 323 327-329 330-331"), 3),
    (_characters("591-5BD 5BF 5C1-5C2 5C4-5C5 5C7"), 2),  # Hebrew with cantillation
    (_characters("5B0-5BD 5BF 5C1-5C2 5C7"), 3),
    (_characters("610-61A 64B-65F 670 6D6-6DC 6DF-6E4 6E7-6E8 6EA-6ED"), 2),  # Arabic with Quranic signs
    (_characters("64B-655 670"), 3),
    (_characters("711 730-74A"), 2),  # Syriac
    (_characters("7EB-7F3"), 3),  # N'Ko
    (_characters("93C 94D 951-954"), 3),
    *((chr(block + 0x3C) + chr(block + 0x4D), 4) for block in range(0x980, 0xD00, 0x80)),  # nukta, virama
    (_characters("C4D C55-C56"), 3),
    (_characters("E38-E3A E48-E4B"), 4),  # Thai
    (_characters("EB8-EB9 EC8-ECB"), 4),  # Lao
    (_characters("F18-F19 F35 F37 F39 F71-F75 F7A-F7D F80-F84"), 3),  # Tibetan
    (_characters("1037 1039 103A 108D"), 5),  # Myanmar
    (_characters("17D2 17DD"), 3),  # Khmer
    (_characters("1A60 1A75-1A7C"), 3),  # Tai Tham
)
# The marks that follow a letter of these blocks, where the letter can compose.
_MARKS_AFTER = (
    (range(0x41, 0x500), _ACCENTS),
    (range(0x1E00, 0x2000), _ACCENTS),
    (range(0x5D0, 0x5F0), _characters("5B0-5BD 5BF 5C1-5C2")),
    (range(0xFB1D, 0xFB50), _characters("5B0-5BD 5BF 5C1-5C2")),
    (range(0x620, 0x700), _characters("64B-655 670")),
    (range(0x900, 0x980), _characters("93C 94D")),
)
# The share of words that may lose a character unmentioned: a stray control character is better gone.
_WORTH_A_WARNING = 0.001


def _marks_after(letter: str) -> str:
    return next((marks for block, marks in _MARKS_AFTER if ord(letter) in block), "")


def _spellings(decomposed: str) -> Iterator[str]:
    """A letter's marks in every order, with any number of them already composed."""
    for marks in permutations(decomposed[1:]):
        whole = decomposed[0] + "".join(marks)
        for cut in range(1, len(whole) + 1):
            yield unicodedata.normalize("NFC", whole[:cut]) + whole[cut:]


def _all_characters() -> Iterator[str]:
    return map(chr, chain(range(1, 0xD800), range(0xE000, min(sys.maxunicode, 0x30000))))


def _clusters() -> set[str]:
    """Every composable character in each spelling, alone and with one more mark; and runs of marks."""
    clusters: set[str] = set()
    for character in _all_characters():
        decomposed = unicodedata.normalize("NFD", character)
        if decomposed == character:
            continue
        clusters.add(character)
        if "가" <= character <= "힣":
            clusters.update((decomposed, unicodedata.normalize("NFC", decomposed[:2]) + decomposed[2:]))
            continue
        clusters.update(_spellings(decomposed))
        for mark in _marks_after(character):
            clusters.add(character + mark)
            clusters.add(unicodedata.normalize("NFD", decomposed + mark))
            if len(decomposed) == 2:
                clusters.update(_spellings(decomposed + mark))
    # Vietnamese keyboards once wrote the grave and acute as characters of their own.
    clusters |= {cluster.translate(_OLD_TONE_MARKS) for cluster in clusters if cluster[0] < "\u0250"}
    for marks, longest in _MARK_GROUPS:
        for length in range(2, longest + 1):
            clusters.update(map("".join, product(marks, repeat=length)))
    return clusters


def _apply(rules: dict[str, str], text: str) -> str:
    """What sentencepiece makes of a short text."""
    for end in range(len(text), 0, -1):
        if text[:end] in rules:
            return rules[text[:end]] + _apply(rules, text[end:])
    return text and text[0] + _apply(rules, text[1:])


def _compile(normalizer: Normalizer, sources: set[str]) -> bytes:
    rules: dict[str, str] = {}
    # Shortest first, so that a source gets a rule only where the rules for its parts go wrong.
    for source in sorted(sources, key=lambda source: (len(source), source)):
        wanted = normalizer.normalize_str(source)
        if _apply(rules, source) != wanted:
            rules[source] = wanted
    if not rules:
        return b""
    set_min_log_level(1)
    compiled = SentencePieceNormalizer(norm_map=list(rules.items())).serialized_normalizer_spec()
    return bytes(NormalizerSpec.FromString(compiled).precompiled_charsmap)


@cache
def nfc_rules() -> bytes:
    """The compiled table for NFC."""
    return _compile(NFC(), _clusters())


def imitating_rules(normalizer: Normalizer) -> bytes:
    """The compiled table for any normalizer that works character by character, apart from composing."""
    return _compile(normalizer, _clusters() | set(_all_characters()))


def _letters(text: str) -> Counter[str]:
    """Another form or case of a character is no loss."""
    return Counter(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))


def warn_of_lost_characters(words: Mapping[str, int], normalize: Callable[[str], str], tally: Tally) -> None:
    lost, examples, damaged = Counter[str](), dict[str, str](), 0
    for word, count in words.items():
        if (spelled := normalize(word)) == word:
            continue
        missing = [each for each in _letters(word) - _letters(spelled) if not each.isspace()]
        damaged += count * bool(missing)
        for character in missing:
            lost[character] += count
            examples.setdefault(character, word)
    if damaged > _WORTH_A_WARNING * sum(words.values()):
        named = ", ".join(
            f"U+{ord(each):04X} {unicodedata.name(each, 'control').lower()} "
            f"(as in {private(examples[each][:30])})"
            for each, _ in lost.most_common(3)
        )
        tally.warn(
            f"The base's normalizer drops or replaces characters in {damaged / sum(words.values()):.1%} of "
            f"the words: {named}. No added token brings them back, so the model could never write them. "
            "If the language needs them, extend a base that keeps them."
        )
