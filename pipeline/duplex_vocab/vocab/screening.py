"""What must and must not become a token: the lists of a user, masks and private words; tokens to review."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import regex
from pydantic import BaseModel, Field, field_validator

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.settings import Settings, validate
from duplex_vocab.core.store import write_json
from duplex_vocab.measure.word_table import Array, Status, WordTable
from duplex_vocab.text.words import WORD_START, is_word, nfc, reserved_word_pattern, strip_punctuation
from duplex_vocab.vocab.vocabulary import Token, can_grow, fault_of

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
# Words that nobody said as they are written. Each alternative begins with a set, which keeps the scan fast.
_NOT_SPEECH = regex.compile(
    r"""(?xm)
      [@#*_\\<>\[\]{}＠＃＊＿＜＞［］｛｝【】○◯●△▲□■×]     # @name1, #place#, f***, ro_trunc_, <unk>, ○○
    | &\w+[&;] | [%$]\p{Lu}{2} | \(\(                    # &name1&, &amp;, %HESITATION, ((unclear))
    | [(（](?<=^.).*[)）]\p{P}*$ | /(?<=^.|:.)            # (laughs), /RD-NAME-2/, https://
    | \.(?<=[a-zA-Z0-9].)(?:[a-z]{2}|COM|ORG|NET)        # example.com
    | [wWhH](?<!\p{Latin}.)(?i:ww|ttps?)(?!\p{Latin})    # www, http
    | ([xXO〇])(?<![\p{Latin}一二三四五六七八九〇].)\1+(?!\p{Latin})  # XXX, OO씨
    | [0-9](?<=[A-Z]{4}-?.)                              # NAME1, PERSON-2
    # Styling and colours, which word lists made from subtitles are full of:
    | [0-9](?<=[a-zA-Z].)\.?[0-9] | f(?<=fff)f           # fscx100, chffffff
    | [0-9](?<=^(?:fr[xyz]|bord|shad|blur).)             # frx0
    | [0-9](?<=^(?=[0-9a-f]{6,8}$).*)                    # 0099fa
    """
)
# Signs that may stand beside a spoken word, but that no token of speech needs to hold.
_MARKUP_SIGN = regex.compile(r"[/|=^~&%$+`]")
_SHARED = -1
# Three code points fit one integer.
_BITS = 21
_LISTED = 40
RARE_USES = 5
# A word is taken for a name if this share of its uses has a capital, or, in any script, if it fills one
# recording: this share of its uses, of at least RARE_USES, is in one of at least so many recordings.
_CAPITAL_SHARE, _ONE_RECORDING_SHARE, _MANY_RECORDINGS = 0.9, 0.7, 5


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


class RecordingIndex:
    """The places of every three characters in the forms, each with the one recording that has it, if any."""

    def __init__(
        self, forms: list[str], row_forms: Array, table: WordTable, recording_of: Mapping[str, int]
    ) -> None:
        of_row = np.array([recording_of.get(word, _SHARED) for word in table.words], np.int32)[table.word]
        of_form = np.empty(len(forms), np.int32)
        of_form[row_forms] = of_row
        of_form[row_forms[of_form[row_forms] != of_row]] = _SHARED
        self._text = "\n".join(forms) + "\n"
        self._recording = np.repeat(of_form, np.fromiter(map(len, forms), np.int64, len(forms)) + 1)
        codes = np.frombuffer(f"{self._text}\n\n".encode("utf-32-le", "surrogatepass"), np.uint32)
        keys = (
            (codes[:-2].astype(np.int64) << 2 * _BITS) | (codes[1:-1].astype(np.int64) << _BITS) | codes[2:]
        )
        self._places = np.argsort(keys).astype(np.int32)
        self._keys, firsts = np.unique(keys[self._places], return_index=True)
        self._firsts = np.append(firsts, len(keys))

    def is_private(self, piece: str) -> bool:
        """Whether one recording or document alone has the piece, which is of two characters or more."""
        codes = [*map(ord, piece), 0]
        starts = range(max(len(piece) - 2, 1))
        low = np.array([(codes[at] << 2 * _BITS) | (codes[at + 1] << _BITS) | codes[at + 2] for at in starts])
        high = low + (1 if len(piece) > 2 else 1 << _BITS)
        first, end = self._firsts[self._keys.searchsorted([low, high])]
        rarest = int(np.argmin(end - first))
        seen = None
        for place in map(int, self._places[first[rarest] : end[rarest]]):
            if place >= rarest and self._text.startswith(piece, place - rarest):
                recording = self._recording[place]
                if recording == _SHARED or seen not in (None, recording):
                    return False
                seen = recording
        return seen is not None


@dataclass(frozen=True)
class Screen:
    settings: TokenSettings = field(default_factory=TokenSettings)
    # The recipe follows the card, and leaves out only what the user names.
    by_default: bool = False

    @property
    def _screens(self) -> bool:
        return self.by_default and self.settings.screen

    def barred_rows(self, table: WordTable) -> Array:
        """Which rows hold a word that no token may be drawn from, whole or in part."""
        barred = np.zeros(len(table.words), bool)
        if self._screens:
            barred[_matching(_NOT_SPEECH, table.words)] = True
        if self.settings.reserve:
            barred[_matching(reserved_word_pattern(self.settings.reserve), table.words)] = True
        if self.settings.exclude:
            barred |= np.fromiter(map(self.settings.exclusion.matches, table.words), bool, len(barred))
        return barred[table.word]

    def words(self, table: WordTable) -> WordTable:
        barred = self.barred_rows(table)
        return table.take(np.flatnonzero(~barred)) if barred.any() else table

    def predicate(
        self, forms: list[str], row_forms: Array, table: WordTable, recording_of: Mapping[str, int]
    ) -> Callable[[str], bool]:
        """Whether a string drawn from `forms`, the spellings of the table's rows, may become a token."""
        settings, screens = self.settings, self._screens
        index = RecordingIndex(forms, row_forms, table, recording_of) if screens and recording_of else None

        def allows(piece: str) -> bool:
            if not can_grow(piece) or settings.excludes(piece):
                return False
            if not screens or len(piece.removeprefix(WORD_START)) < 2:
                return True
            return not (_MARKUP_SIGN.search(piece) or (index and index.is_private(piece)))

        return allows


def _matching(pattern: regex.Pattern[str], words: list[str]) -> Array:
    """The indices of the words in which the pattern is found, in one pass."""
    ends = np.cumsum(np.fromiter(map(len, words), np.int64, len(words)) + 1)
    return np.searchsorted(ends, [match.start() for match in pattern.finditer("\n".join(words))], "right")


class ReviewList(BaseModel):
    total: int
    # The first of them, each with its uses in training.
    tokens: list[tuple[str, int]]


class Review(BaseModel):
    likely_names: ReviewList
    rare: ReviewList
    # Tokens that differ only in case or punctuation stand next to each other.
    near_duplicates: ReviewList


def _listed(tokens: list[Token]) -> ReviewList:
    return ReviewList(total=len(tokens), tokens=[(token.piece, token.uses) for token in tokens[:_LISTED]])


def _by_use(tokens: Iterable[Token]) -> list[Token]:
    return sorted(tokens, key=lambda token: (-token.uses, token.piece))


def _bare(piece: str) -> str:
    return strip_punctuation(piece.removeprefix(WORD_START))


def _capitalized_words(training: WordTable) -> set[str]:
    totals = np.bincount(training.word, training.count, len(training.words)).tolist()
    in_any_case: Counter[str] = Counter()
    capitalized: Counter[str] = Counter()
    for word, count in zip(training.stripped_words, totals, strict=True):
        in_any_case[word.lower()] += count
        if word.istitle() and len(word) > 2:
            capitalized[word] += count
    return {
        word for word, count in capitalized.items() if count >= _CAPITAL_SHARE * in_any_case[word.lower()]
    }


def _words_that_fill_a_recording(training: WordTable) -> set[str]:
    timed = training.status != Status.UNTIMED
    if len(np.unique(training.group[timed])) < _MANY_RECORDINGS:
        return set()
    keys = (training.word[timed].astype(np.int64) << 32) + training.group[timed]
    pairs, pair = np.unique(keys, return_inverse=True)
    counts, word = np.bincount(pair, training.count[timed]), pairs >> 32
    totals = np.bincount(training.word, training.count)[word]
    filling = word[(counts >= _ONE_RECORDING_SHARE * totals) & (totals >= RARE_USES)]
    return {training.stripped_words[each] for each in filling.tolist()}


def tokens_to_review(tokens: list[Token], training: WordTable) -> Review:
    """Of one language's added words and subwords, given the words that it trained on."""
    tokens = _by_use(token for token in tokens if len(token.piece.removeprefix(WORD_START)) > 1)
    capitalized, filling = _capitalized_words(training), _words_that_fill_a_recording(training)
    # Where names have capitals, a small word that fills a recording is only a speaker's habit.
    names = capitalized | {word for word in filling if not (capitalized and word.islower())}
    likely = [token for token in tokens if _bare(token.piece) in names]
    variants = defaultdict(list)
    for token in tokens:
        if bare := _bare(token.piece):
            variants[token.piece.startswith(WORD_START), bare.casefold()].append(token)
    return Review(
        likely_names=_listed(sorted(likely, key=lambda token: _bare(token.piece) not in filling)),
        # The longest first: they are the likeliest to be a word of one speaker.
        rare=_listed(
            sorted(
                (token for token in tokens if token.uses < RARE_USES),
                key=lambda token: (token.uses, -len(token.piece)),
            )
        ),
        near_duplicates=_listed([token for group in variants.values() if len(group) > 1 for token in group]),
    )
