"""Words: what counts as one, its form without punctuation, and where text breaks into them."""

import unicodedata
from collections.abc import Iterable

import regex
from icu4py.breakers import WordBreaker

from duplex_vocab.core.records import Stream
from duplex_vocab.text.languages import Language, find_language, is_unspaced_character, looks_unspaced

WORD_START = "▁"

_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")
_LEADING_PUNCTUATION = regex.compile(r"\p{P}*")
_TRAILING_PUNCTUATION = regex.compile(r"(?r)\p{P}*")
# Cleaning leaves a tag in square, angle or curly brackets only if it is reserved, and then it is one word.
_TAG = regex.compile(r"[\[<{【［]\w+[\]>}】］]\p{P}*")


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def is_word(text: str) -> bool:
    return text[:1].isalpha() or _LETTER_OR_DIGIT.search(text) is not None


def reserved_word_pattern(strings: Iterable[str]) -> regex.Pattern[str]:
    """Matches a line that is one of the strings, its group, with nothing but punctuation around it."""
    longest_first = sorted(strings, key=len, reverse=True)
    return regex.compile(rf"(?m)^\p{{P}}*?({'|'.join(map(regex.escape, longest_first))})\p{{P}}*$")


def _matched(pattern: regex.Pattern[str], word: str) -> str:
    match = pattern.match(word)
    return match[0] if match else ""


def leading_punctuation(word: str) -> str:
    return "" if word[:1].isalnum() else _matched(_LEADING_PUNCTUATION, word)


def strip_punctuation(word: str) -> str:
    """The word without punctuation at either end."""
    if word[:1].isalnum() and word[-1:].isalnum():
        return word
    return word[len(leading_punctuation(word)) : len(word) - len(_matched(_TRAILING_PUNCTUATION, word))]


def split_runs(text: str, language: Language) -> list[list[str]]:
    """The words of each space-delimited run. Joined, a run's words spell it exactly."""
    if not language.unspaced:
        return [[run] for run in text.split()]
    return [[run] if _TAG.fullmatch(run) else _break_run(run, language.code) for run in text.split()]


def split_words(text: str, language: Language) -> list[str]:
    """The words of a text, with their punctuation. Punctuation between spaces stays an entry."""
    return [word for run in split_runs(text, language) for word in run]


def _break_run(run: str, locale: str) -> list[str]:
    words: list[str] = []
    opening = ""
    for part in WordBreaker(run, locale):
        if is_word(part):
            if words and not opening and not runs_on(words[-1], part):
                words[-1] += part  # "e-mail" is one word, as it would be between spaces
            else:
                words.append(opening + part)
            opening = ""
        elif words and not opening and part[0] not in "「『（《〈【“‘([":
            words[-1] += part
        else:
            opening += part
    if words:
        words[-1] += opening
    return words or [opening]


def runs_on(word: str, following: str) -> bool:
    """Whether running text of a script without spaces has no space between these words."""
    return is_unspaced_character(word[-1]) or is_unspaced_character(following[0])


def is_unspaced_stream(stream: Stream) -> bool:
    """By the stream's language, or by its words where the language is not stated."""
    language = find_language(stream.language)
    return language.unspaced if language else looks_unspaced("".join(word[0] for word in stream.words[:50]))
