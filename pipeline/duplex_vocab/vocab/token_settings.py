"""What a user says about tokens: those that must not be added, and those that must."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import regex
from pydantic import Field, field_validator

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.settings import Settings
from duplex_vocab.text.words import WORD_START, is_word, nfc, strip_punctuation
from duplex_vocab.vocab.vocabulary import can_grow, fault_of

# Matching words and tokens against the patterns and words that a user excludes.


# A listed word this long also stands for its inflections. A Hangul syllable counts as its letters.
_STEM_LETTERS = 5


def _folded(word: str) -> str:
    return nfc(strip_punctuation(word).casefold())


class Exclusion:
    def __init__(self, patterns: Iterable[str], words: Iterable[str]) -> None:
        self._patterns = [regex.compile(nfc(pattern), regex.IGNORECASE) for pattern in patterns]
        self._words = {_folded(word) for entry in words for word in entry.split()}
        self._stems = {
            word for word in self._words if len(unicodedata.normalize("NFD", word)) >= _STEM_LETTERS
        }
        self._stem_lengths = sorted(set(map(len, self._stems)))

    def matches(self, word: str) -> bool:
        """A pattern matches anywhere in the word, in any case, with or without its punctuation."""
        forms = {word, strip_punctuation(word)}
        if any(pattern.search(form) for pattern in self._patterns for form in forms):
            return True
        folded = _folded(word)
        return folded in self._words or any(folded[:length] in self._stems for length in self._stem_lengths)


_PLAIN = r"[^\\^$|(){}\[\]*+?]"
_LIKE_A_FILE = regex.compile(rf"(?i){_PLAIN}+\.(txt|csv|tsv|lst|list|words|gz|xz)|{_PLAIN}*/{_PLAIN}+")
_LIKE_A_LIST = regex.compile(rf"{_PLAIN}+[\s,;]{_PLAIN}+")
_FAULTS = {
    "reserved": "is a control or special token already",
    "several_digits": "holds several digits, and numbers must stay one token a digit",
}


class TokenSettings(Settings):
    exclude: list[str | list[str]] = Field(default_factory=list)
    """What must not become a token: regular expressions, files with a word a line, and lists of words."""
    reserve: list[str] = Field(default_factory=list)
    """Strings such as `[laughter]` that become one token each, and that cleaning keeps."""
    screen: bool = True
    """Keep masks, addresses, markup and the words of a single recording or document out of the search."""

    @field_validator("exclude")
    @classmethod
    def _valid_patterns(cls, entries: list[str | list[str]]) -> list[str | list[str]]:
        for pattern in (entry for entry in entries if isinstance(entry, str)):
            try:
                if regex.search(pattern, ""):
                    raise ValueError(f"The pattern {pattern!r} matches even an empty word. Make it narrower")
            except regex.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
        return entries

    @field_validator("reserve")
    @classmethod
    def _can_be_tokens(cls, strings: list[str]) -> list[str]:
        strings = list(dict.fromkeys(map(nfc, strings)))
        for string in strings:
            if fault := _FAULTS.get(fault_of(string) or ""):
                raise ValueError(f"{string!r} {fault}. Choose another spelling")
            if not is_word(string) or string.split() != [string] or not can_grow(WORD_START + string):
                raise ValueError(f"{string!r} must be one word, with a letter or digit and without spaces")
        return strings

    @cached_property
    def exclusion(self) -> Exclusion:
        return Exclusion(
            [entry for entry in self.exclude if isinstance(entry, str)],
            [word for entry in self.exclude if isinstance(entry, list) for word in entry],
        )

    def excludes(self, piece: str) -> bool:
        """Whether `exclude` forbids this token. Single characters are needed to spell with."""
        if not self.exclude:
            return False
        text = piece.removeprefix(WORD_START)
        return len(text) > 1 and text not in self.reserve and self.exclusion.matches(text)

    def shareable(self) -> dict[str, Any]:
        """The settings for a report, which must not publish the very names that were kept out."""
        hidden = [
            "a pattern, not shown" if isinstance(entry, str) else f"{len(entry)} words, not shown"
            for entry in self.exclude
        ]
        return self.model_dump() | {"exclude": hidden}


def with_word_files(entries: Iterable[str | list[str]], folder: Path) -> list[str | list[str]]:
    """The entries of `exclude`, with the words of each file in place of its name."""
    return [_words_or_pattern(entry, folder) if isinstance(entry, str) else entry for entry in entries]


def _words_or_pattern(entry: str, folder: Path) -> str | list[str]:
    path, is_file = folder / entry, False
    with suppress(OSError, RuntimeError):  # a pattern need not be a possible path
        path = folder / Path(entry).expanduser()
        is_file = path.is_file()
    if is_file:
        return _words(line for _, line in read_lines(path))
    if _LIKE_A_FILE.fullmatch(entry):
        mend = "Correct the path; in a pattern, put a backslash before the dot or slash."
        raise InputError("The file of words to exclude does not exist", mend, path)
    # As a pattern, "Nowak, Kowalski" would match no word.
    return _words([entry]) if _LIKE_A_LIST.fullmatch(entry) else entry


def _words(lines: Iterable[str]) -> list[str]:
    words = (word for line in lines for word in regex.split(r"[\s,;]+", line))
    return sorted({strip_punctuation(nfc(word)) for word in words if is_word(word)})
