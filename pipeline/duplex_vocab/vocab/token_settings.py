"""What a user says about tokens: those that must not be added, and those that must."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import regex
from pydantic import Field, field_validator

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.settings import Settings, validate
from duplex_vocab.core.store import write_json
from duplex_vocab.text.words import WORD_START, is_word, nfc, strip_punctuation
from duplex_vocab.vocab.vocabulary import can_grow, fault_of

# Written beside a report, which is for sharing and so holds only this file's name.
EXCLUSIONS_FILE = "exclusions.json"
EXCLUSIONS = stored.Format("file of exclusions", 1, "Give the words and patterns again under `exclude`.")
# A listed word this long also stands for its inflections. A Hangul syllable counts as its letters.
_STEM_LETTERS = 5
# Turkish pairs I with ı and İ with i, and Greek capitals go without their accents.
_DOTS_AND_ACCENTS = regex.compile(r"(?<=i)\u0307|(?<=\p{Greek}\p{M}?)\u0301")
_PLAIN = r"[^\\^$|(){}\[\]*+?]"
_LIKE_A_FILE = regex.compile(rf"(?i){_PLAIN}+\.(txt|csv|tsv|lst|list|words|gz|xz)|{_PLAIN}*/{_PLAIN}+")
_LIKE_A_LIST = regex.compile(rf"{_PLAIN}+[\s,;]{_PLAIN}+")
_NOT_SHOWN = regex.compile(r"(a pattern|\d+ words), not shown")
_FAULTS = {
    "reserved": "is a control or special token already",
    "several_digits": "holds several digits, and numbers must stay one token a digit",
}


def _caseless(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text.casefold().replace("ı", "i"))
    return nfc(_DOTS_AND_ACCENTS.sub("", decomposed))


def _folded(word: str) -> str:
    return _caseless(strip_punctuation(word))


def _in_any_case(pattern: str) -> regex.Pattern[str]:
    """Letters of ASCII stay as they are, as they may be escapes."""
    return regex.compile(
        regex.sub(r"\P{ASCII}+", lambda found: _caseless(found[0]), pattern), regex.IGNORECASE
    )


class Exclusion:
    def __init__(self, patterns: Iterable[str], words: Iterable[str]) -> None:
        self._patterns = []
        for pattern in map(nfc, patterns):
            self._patterns.append(regex.compile(pattern, regex.IGNORECASE))
            with suppress(regex.error):  # a range of letters may turn upside down
                self._patterns.append(_in_any_case(pattern))
        self._words = {_folded(word) for entry in words for word in entry.split()}
        self._stems = {
            word for word in self._words if len(unicodedata.normalize("NFD", word)) >= _STEM_LETTERS
        }
        self._stem_lengths = sorted(set(map(len, self._stems)))

    def matches(self, word: str) -> bool:
        """A pattern matches anywhere in the word, in any case, with or without its punctuation."""
        folded = _folded(word)
        forms = {word, strip_punctuation(word), folded}
        if any(pattern.search(form) for pattern in self._patterns for form in forms):
            return True
        if folded in self._words or folded.replace("’", "'").partition("'")[0] in self._words:
            return True
        return any(folded[:length] in self._stems for length in self._stem_lengths)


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
        return self.model_dump() | {"exclude": [f"../{EXCLUSIONS_FILE}"] if self.exclude else []}

    def write_exclusions(self, folder: Path) -> None:
        write_json(folder / EXCLUSIONS_FILE, {**EXCLUSIONS.stamp, "exclude": self.exclude}, indent=1)


def with_word_files(entries: Iterable[str | list[str]], folder: Path) -> list[str | list[str]]:
    """The entries of `exclude`, with the content of each file in place of its name."""
    resolved: list[str | list[str]] = []
    for entry in entries:
        resolved += _resolve(entry, folder) if isinstance(entry, str) else [entry]
    return resolved


def _resolve(entry: str, folder: Path) -> list[str | list[str]]:
    if _NOT_SHOWN.fullmatch(entry):
        mend = "Put the words, patterns or files that you excluded in its place, under `exclude`."
        raise InputError(f"These settings hold {entry!r} in place of what was excluded", mend)
    path, is_file = folder / entry, False
    with suppress(OSError, RuntimeError):  # a pattern need not be a possible path
        path = folder / Path(entry).expanduser()
        is_file = path.is_file()
    if path.name == EXCLUSIONS_FILE:
        if not is_file:
            mend = "It was written beside report/. Give its path under `exclude`, or your own words there."
            raise InputError("The file of exclusions does not exist", mend, path)
        return validate(path, TokenSettings, {"exclude": EXCLUSIONS.load(path).get("exclude")}).exclude
    if is_file:
        return [_words(line for _, line in read_lines(path))]
    if _LIKE_A_FILE.fullmatch(entry):
        mend = "Correct the path; in a pattern, put a backslash before the dot or slash."
        raise InputError("The file of words to exclude does not exist", mend, path)
    # As a pattern, "Nowak, Kowalski" would match no word.
    return [_words([entry]) if _LIKE_A_LIST.fullmatch(entry) else entry]


def _words(lines: Iterable[str]) -> list[str]:
    words = (word for line in lines for word in regex.split(r"[\s,;]+", line))
    return sorted({strip_punctuation(nfc(word)) for word in words if is_word(word)})
