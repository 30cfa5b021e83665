"""Joining entries that are only pieces of words, where the file shows how."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import regex

from duplex_vocab.core.records import Stream, Word
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.text.languages import find_language, is_unspaced_character, resolve_language
from duplex_vocab.text.words import WORD_START, is_unspaced_stream, is_word, split_words

# A reader that knows whether an entry begins a word or continues one puts one of these before it.
# Both count as white space, so cleaning takes them off.
_MARKED = BEGINS, CONTINUES = "\x1e", "\x1f"

# A file's habit is judged by its first entries.
_SAMPLE_ENTRIES = 2000
_SPACE_BEFORE, _SPACE_AFTER = regex.compile(rf"[ {WORD_START}](?!\s)"), regex.compile(r"\S+ ")
_WORD_END = "</w>"
_MARKS = regex.compile(rf"^[\s{BEGINS}{CONTINUES}{WORD_START}]*(?:##(?=\w))?|(?:@@|{_WORD_END})$")
_ONE_CHARACTER = regex.compile(r"[^\p{L}\p{N}]*[\p{L}\p{N}][^\p{L}\p{N}]*")
# Under two thirds of Chinese words are one character, yet among many short clips some hold no others.
_CHARACTER_SHARE, _ENOUGH_CHARACTERS, _ENOUGH_IN_A_CORPUS = 0.9, 6, 30
_LONGEST_PAUSE_IN_A_WORD_S = 1.0
_LONGEST_WORD = 40


def share_of_characters(entries: list[str]) -> float:
    """How many of the entries with a letter or digit have just one."""
    words = list(filter(is_word, entries))
    return sum(_ONE_CHARACTER.fullmatch(word) is not None for word in words) / max(1, len(words))


def marked_by(text: Any, entries: list[Any]) -> list[Any]:
    """The entries of a segment, each marked as its text is spaced; unmarked if they do not spell the text."""
    if not isinstance(text, str) or not all(isinstance(entry, str) for entry in entries):
        return entries
    marked, position, length = list[str](), 0, 0
    for entry in map(str.strip, entries):
        at = text.find(entry, position, position + len(entry) + 10)
        between = text[position:at]
        if at < 0 or is_word(between):
            return entries
        if not entry:
            marked.append(entry)
            continue
        if not position or any(map(str.isspace, between)):
            mark, length = BEGINS, 0
        elif is_unspaced_character(text[position - 1]) or is_unspaced_character(entry[0]):
            mark, length = "", 0
        else:
            mark = CONTINUES + between
        position, length = at + len(entry), length + len(entry)
        if length > max(_LONGEST_WORD, len(entry)):
            return entries  # the text was put together without its spaces
        marked.append(mark + entry)
    return marked


def joined(streams: Iterable[Stream], file: InputFile, tokens: bool = False) -> Iterator[Stream]:
    """One file's streams with whole words. `tokens` says that the format's entries are a model's tokens."""
    streams, first, sample = iter(streams), [], list[str]()
    for stream in streams:
        first.append(stream)
        sample += [word[0] for word in stream.words[:_SAMPLE_ENTRIES]]
        if len(sample) + len(first) >= _SAMPLE_ENTRIES:
            break
    continues = _habit(sample)
    enough = _ENOUGH_CHARACTERS if file.reading.files == 1 else _ENOUGH_IN_A_CORPUS
    by_character = len(sample) >= enough and share_of_characters(sample[:300]) >= _CHARACTER_SHARE
    for stream in chain(first, streams):
        by_breaker = (tokens or by_character) and is_unspaced_stream(stream)
        if file.options.as_written or not (by_breaker or continues):
            yield stream
            continue
        entries = [word[0] for word in stream.words]
        if by_breaker or not continues:
            flags = _within_words(entries, stream.language)
        else:
            flags = list(map(continues, [" ", *entries], entries))
        # A stream without a single space is from another tool than the rest of its file.
        if not by_breaker and sum(map(len, entries)) > _LONGEST_WORD / 2 and all(flags[1:]):
            flags = [False] * len(flags)
        if by_breaker and not tokens and any(flags):
            file.tally.warn(
                "Entries of one character each were joined into words by ICU's word breaker. "
                "--as-written keeps them apart."
            )
        is_marked = any(flags) or any(entry[:1] in (WORD_START, *_MARKED) for entry in entries)
        yield replace(stream, words=_merged(stream.words, flags)) if is_marked else stream


def _habit(sample: list[str]) -> Callable[[str, str], bool] | None:
    """How this file shows that an entry continues the one before; None if its entries are whole."""
    counts = Counter(sample)
    unmarked = Counter({entry: n for entry, n in counts.items() if entry.strip() and entry[0] not in _MARKED})
    for is_bounded in (_SPACE_BEFORE.match, _SPACE_AFTER.fullmatch):
        bounded = sum(n for entry, n in unmarked.items() if not entry.isalpha() and is_bounded(entry))
        if not bounded:
            continue
        rest = [len(entry) for entry in unmarked.elements() if not is_bounded(entry)]
        # Where few entries have a space, it is stray unless the others are as short as tokens are.
        if bounded >= len(rest) or (bounded >= max(2, len(rest) / 9) and sum(rest) <= 3 * len(rest)):
            return _lacks_a_space
    if any(entry.endswith(_WORD_END) for entry in counts):
        return lambda before, _: not before.endswith(_WORD_END)
    if any(entry[:1] in _MARKED or _is_subword(entry, entry) for entry in counts if not entry.isalpha()):
        return lambda before, entry: entry[:1] == CONTINUES or _is_subword(before, entry)
    return None


def _is_subword(before: str, entry: str) -> bool:
    """The marks of WordPiece and of subword-nmt."""
    return (entry[:2] == "##" and entry[2:3].isalnum()) or (before[-2:] == "@@" and before[-3:-2].isalnum())


def _runs_on(before: str, entry: str) -> bool:
    """Where a script has no spaces, a missing one says nothing."""
    return is_unspaced_character(before[-1:] or " ") or is_unspaced_character(entry[:1] or " ")


def _lacks_a_space(before: str, entry: str) -> bool:
    if entry[:1] == CONTINUES:
        return True
    spaced = entry[:1].isspace() or entry[:1] in WORD_START or before[-1:].isspace()
    return not spaced and not _runs_on(before, entry)


def _within_words(entries: list[str], code: str) -> list[bool]:
    """Whether each entry starts inside a word of the running text, by the word breaker."""
    language = find_language(code) or resolve_language("zh")  # ICU goes by the script
    bare = ["".join(_MARKS.sub("", entry).split()) for entry in entries]
    spaced = (
        " " * (entry[:1] in (" ", BEGINS, WORD_START)) + text
        for entry, text in zip(entries, bare, strict=True)
    )
    starts = set(accumulate(map(len, split_words("".join(spaced), language)), initial=0))
    return [offset not in starts for offset in accumulate(map(len, bare[:-1]), initial=0)]


def _merged(entries: list[Word], continuing: list[bool]) -> list[Word]:
    """A time that the file lacks is NaN, which fails every comparison."""
    words: list[Word] = []
    for (entry, start, end), continues in zip(entries, continuing, strict=False):
        text = _MARKS.sub("", entry) if not entry.isalnum() else entry
        if continues and words:
            before, onset, offset = words[-1]
            if not (start < onset or start > offset + _LONGEST_PAUSE_IN_A_WORD_S):
                onset = start if math.isnan(onset) and not is_word(before) else onset
                words[-1] = (before + text, onset, offset if math.isnan(start) or end < offset else end)
                continue
        words.append((text, start, end))
    return words
