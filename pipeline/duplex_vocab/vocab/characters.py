"""Tier 1, the standard characters, and the further characters that a language's text shows it needs."""

import string
from collections import Counter
from collections.abc import Container, Iterable, Mapping

import regex

from duplex_vocab.text.characters import standard_characters
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.vocabulary import Token, can_grow, missing_characters

# Text that spells a control or byte token stays text only if all of its characters are tokens,
# and Kyutai's trainer needs the newline.
ALWAYS_NEEDED = (WORD_START, "\n", *string.ascii_letters, *string.digits, *string.punctuation)
_BEGINS_WORDS = regex.compile(r"[\p{L}\p{Nd}]")


def character_tokens(language: Language, known: Container[str]) -> list[str]:
    """Each standard character `c`, and `▁c` for letters and digits, where not yet known."""
    characters = sorted({*standard_characters(language), *string.digits})
    word_starts = [WORD_START + character for character in characters if _BEGINS_WORDS.match(character)]
    return [piece for piece in characters + word_starts if piece not in known]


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


# Tokens for the strings that a user reserves, such as `[laughter]`.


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
