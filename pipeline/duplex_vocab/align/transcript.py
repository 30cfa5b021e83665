"""A transcript as words, and as the tokens that Whisper is forced through.

Words are never read back from tokens, where a character may be split: tokens are tied to them by byte offset.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import numpy.typing as npt
import regex
from anyascii import anyascii
from tiktoken import Encoding
from whisper.tokenizer import get_tokenizer

from duplex_vocab.align.checkpoint import POSITIONS, WhisperFiles
from duplex_vocab.core.records import Segment
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import is_word, nfc, split_words

# The scripts whose common letters are tokens of Whisper's. It spells any other in bytes, to which its
# attention is blind: whisper-base put Telugu and Amharic words half a second off, and 20 ms in Latin letters.
_HAS_TOKENS = regex.compile(
    r"[\p{Common}\p{Inherited}\p{Latin}\p{Greek}\p{Cyrillic}\p{Hebrew}\p{Arabic}\p{Devanagari}\p{Tamil}"
    r"\p{Thai}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Han}]"
)
_HAN = regex.compile(r"\p{Han}")
# How loud a sound is by its kind. Plosives and fricatives have 0.
_SONORITY = dict.fromkeys("aeiou", 1.0) | dict.fromkeys("lrwy", 0.6) | dict.fromkeys("mn", 0.4)
_UNKNOWN_SONORITY = (0.5, 0.5)
# From a word's first letter or digit to its last, with that one's marks.
_SOUNDED = regex.compile(r"(?s)[\p{L}\p{N}](?:.*[\p{L}\p{N}])?\p{M}*")
_HAS_ROW = regex.compile(r"[\p{L}\p{M}\p{N}]")

Indices = npt.NDArray[np.int64]


def _as_whisper_spells(character: str) -> str:
    """Empty for a mark without a sound of its own, such as a virama; never for a letter or digit."""
    if _HAS_TOKENS.match(character):
        return character
    latin = anyascii(character).lower()
    return latin.strip("'") or latin or (character if regex.match(r"[\p{L}\p{N}]", character) else "")


@cache
def _sonority(character: str, is_chinese: bool) -> tuple[float, float]:
    """Of the character's first sound and of its last. Han is spelled by its Chinese reading only."""
    latin = [letter for letter in anyascii(character).lower() if letter.isalpha()]
    if not latin or (_HAN.match(character) and not is_chinese):
        return _UNKNOWN_SONORITY
    return _SONORITY.get(latin[0], 0.0), _SONORITY.get(latin[-1], 0.0)


@dataclass(frozen=True, slots=True)
class Entry:
    """A word with its punctuation, or punctuation that stood alone. That of a tag may be empty."""

    text: str
    after_space: bool
    speaker: str | None = None
    # In seconds of the recording.
    cue: tuple[float, float] | None = None
    # A reserved string such as [laughter], before the text. Whisper does not get it, so it moves no word.
    tag: str = ""
    is_cue_without_words: bool = False

    @property
    def written(self) -> str:
        return self.tag + self.text

    @property
    def sounded(self) -> tuple[int, int]:
        """The span of characters that is spoken; empty for punctuation."""
        found = _SOUNDED.search(self.text)
        return found.span() if found else (0, 0)


def split_entries(segment: Segment, language: Language, reserve: Collection[str] = ()) -> list[Entry]:
    runs = [(run, _tag_of(run, reserve)) for run in nfc(segment.text).split()]
    cue = None if segment.end_s is None else (segment.start_s or 0, segment.end_s)
    is_wordless = cue is not None and not any(is_word(run) for run, tag in runs if not tag)
    entries = []
    for run, tag in runs:
        if tag:
            marks = run.removeprefix(tag)
            entries.append(Entry(marks, bool(marks), segment.speaker, cue, tag, is_wordless))
        else:
            words = split_words(run, language)
            entries += [Entry(text, index == 0, segment.speaker, cue) for index, text in enumerate(words)]
    return entries


def count_words(entries: Sequence[Entry]) -> int:
    return sum(is_word(entry.text) for entry in entries)


def _tag_of(run: str, reserve: Collection[str]) -> str | None:
    """A reserved string that begins with a letter or digit is a spoken word."""
    tags = (tag for tag in reserve if run.startswith(tag) and not tag[:1].isalnum())
    return next((tag for tag in tags if not is_word(run.removeprefix(tag))), None)


@dataclass(frozen=True)
class Subwords:
    """The text in Whisper's usual tokens."""

    ids: list[int]
    # Each token's first byte, then the text's length.
    offsets: Indices
    # For each entry: its first byte, counting the space before it, and the byte after its last letter.
    spans: Indices

    def by_entry(self, values: npt.ArrayLike) -> npt.NDArray[np.float64]:
        """Each entry's share of its tokens' values, up to the next entry."""
        edges = np.r_[self.spans[:, 0], self.offsets[-1]]
        return np.diff(np.interp(edges, self.offsets, np.r_[0, np.cumsum(values)]))


@dataclass(frozen=True)
class Letters:
    """The text with each character in tokens of its own, and a row for each letter and possible pause."""

    ids: list[int]
    # For each row: the decoder position whose attention it takes, and whether it is a pause.
    positions: Indices
    is_pause: npt.NDArray[np.bool_]
    # Rows of pauses that have no attention of their own.
    unattended: Indices
    # For each row: how loud its first sound is by its kind, and its last, from 0 to 1.
    sonority: npt.NDArray[np.float32]
    # For each entry: its first and last row; zeros for punctuation.
    spans: Indices


class WhisperTokenizer:
    """Encodes the transcripts of one language for one model.

    The reference method needs letters only to divide long recordings, and its results must never change. So
    `for_reference` every script keeps its own letters, and the rough path alone finds the pauses.
    """

    def __init__(self, whisper: WhisperFiles, language: Language, for_reference: bool = False) -> None:
        self.openai = get_tokenizer(whisper.multilingual, num_languages=whisper.language_count)
        self.whisper, self.language, self.for_reference = whisper, language, for_reference
        self.encoding = self.openai.encoding
        if whisper.added_tokens:
            self.encoding = Encoding(
                whisper.name,
                pat_str=self.encoding._pat_str,
                mergeable_ranks=self.encoding._mergeable_ranks,
                special_tokens=whisper.added_tokens,
            )
        self.code = whisper.language_code(language) or ""
        self.prompt, self.end = self.prompt_for(self.code), int(self.openai.eot)
        self.room = POSITIONS - len(self.prompt) - 1
        # Every token that is no text, the end among them.
        self.is_control = np.arange(whisper.config["vocab_size"]) >= self.end
        self.is_control[list(whisper.added_tokens.values())] = False
        self._characters: dict[str, tuple[list[int], bool]] = {}

    def prompt_for(self, code: str) -> list[int]:
        task = [self.whisper.languages[code], self.openai.transcribe] if self.whisper.multilingual else []
        return [self.openai.sot, *task, self.openai.no_timestamps]

    def encode(self, text: str) -> list[int]:
        """A literal <|endoftext|> in a subtitle stays text."""
        return self.encoding.encode(text, allowed_special={*self.whisper.added_tokens}, disallowed_special=())

    def subwords(self, entries: Sequence[Entry]) -> Subwords:
        text, spans = bytearray(), []
        for entry in entries:
            first = len(text)
            if entry.after_space and (text or not self.language.unspaced):
                text += b" "
            spans.append((first, len(text) + len(entry.text[: entry.sounded[1]].encode())))
            text += entry.text.encode()
        ids = self.encode(text.decode())
        lengths = [len(token) for token in self.encoding.decode_tokens_bytes(ids)]
        return Subwords(ids, np.cumsum([0, *lengths]), np.array(spans, dtype=np.int64).reshape(-1, 2))

    def letters(self, entries: Sequence[Entry]) -> Letters:
        ids: list[int] = []
        # A token is attended to from the position before it, which predicts it.
        base = len(self.prompt) - 1
        positions: list[int] = []
        pauses, unattended, sonorities = [], [], []
        is_chinese = self.language.code.startswith("zh")
        spans = np.zeros((len(entries), 2), dtype=np.int64)
        for index, entry in enumerate(entries):
            first, end = entry.sounded
            spaced = entry.after_space and bool(ids or not self.language.unspaced)
            if end:
                if not spaced:  # no position stands for this pause
                    unattended.append(len(positions))
                pauses.append(len(positions))
                positions.append(base + len(ids))
                spans[index, 0] = len(positions)
            if spaced:
                ids += self._character(" ")[0]
            for place, character in enumerate(entry.text):
                tokens, is_sounded = self._character(character)
                if is_sounded and first <= place < end:
                    positions.append(base + len(ids))
                    sonorities.append(_sonority(character, is_chinese))
                    spans[index, 1] = len(positions) - 1
                ids += tokens
        is_pause = np.zeros(len(positions) + 1, dtype=bool)
        is_pause[[*pauses, -1]] = True
        rows = np.array([*positions, base + len(ids)])
        of_rows = np.full((len(rows), 2), _UNKNOWN_SONORITY, dtype=np.float32)
        of_rows[~is_pause] = np.reshape(sonorities, (-1, 2))
        return Letters(ids, rows, is_pause, np.array(unattended, dtype=np.int64), of_rows, spans)

    def fits_as_subwords(self, entries: Sequence[Entry]) -> bool:
        return len(self.subwords(entries).ids) <= self.room

    def fits_as_letters(self, entries: Sequence[Entry]) -> bool:
        return sum(map(self.letter_tokens, entries)) <= self.room and self.fits_as_subwords(entries)

    def letter_tokens(self, entry: Entry) -> int:
        """At least as many as the entry takes in `letters`."""
        return entry.after_space + sum(len(self._character(character)[0]) for character in entry.text)

    def _character(self, character: str) -> tuple[list[int], bool]:
        if character not in self._characters:
            spelled = character if self.for_reference else _as_whisper_spells(character)
            tokens = [token for letter in spelled for token in self.encode(letter)]
            self._characters[character] = tokens, bool(tokens and _HAS_ROW.match(character))
        return self._characters[character]
