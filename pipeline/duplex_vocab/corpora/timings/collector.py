"""From a file's timed entries to streams of words: units, speakers, channels, tags and joined pieces."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import accumulate, chain, compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Stream, Word
from duplex_vocab.core.tally import private
from duplex_vocab.corpora.cleaning import clean_word, one_spelling, with_tags_joined
from duplex_vocab.corpora.inputs import UNITS_PER_SECOND, InputFile, Unit, shown
from duplex_vocab.corpora.sheets import parse_time
from duplex_vocab.corpora.tiers import Tier, speakers_of_tiers, spoken_part
from duplex_vocab.text.languages import cldr_table, find_language, is_unspaced_character, resolve_language
from duplex_vocab.text.words import (
    WORD_START,
    is_unspaced_stream,
    is_word,
    nfc,
    runs_on,
    split_words,
    strip_punctuation,
)

# The median length of a word, in the file's numbers, that shows its unit. Speech has 0.1 to 0.6 s.
_SECONDS_BELOW, _MILLISECONDS_BETWEEN = 8, (70, 1200)

# In a text of one character a word: a phrase six times in a row, or a word or two twenty times.
_LOOP = re.compile(r"(?s)(.{1,2})\1{19,}|(.{3,40}?)\2{5,}")
# Recognisers name a group of languages where users name one of its members.
_GROUPS = {
    "no": "nb nn",
    "zh": "yue wuu nan hak gan hsn",
    "ar": "arz ary arq aeb apc acm afb ars",
    "fa": "prs",
    "ms": "zsm",
}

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

# Text, start and end as the file has them. A time that it lacks is NaN.
_Columns = tuple[list[str], "array[float]", "array[float]"]


class _Key(NamedTuple):
    recording: str
    speaker: str
    language: str
    channel: int | None
    tier: Tier | None


class Collector:
    """`unit` is the format's own; None leaves it to the options, else to the size of the numbers.

    `tokens` says that the entries are a recogniser's tokens, which need not be words.
    """

    def __init__(self, file: InputFile, unit: Unit | None = "s", tokens: bool = False) -> None:
        self._file, self._unit, self._tokens = file, file.options.unit or unit, tokens
        file.reading.used.add("unit")
        # Speakers and recordings may take turns, so a file is held whole, at 24 bytes a word.
        self._streams: dict[_Key, _Columns] = {}
        self._as_spelled: dict[tuple[Any, ...], _Columns] = {}
        self._texts: dict[str, str] = {}
        self._cleaned = cache(lambda text: clean_word(text, file.options.remove, file.options.reserve))
        self._first_untimed: int | None = None
        self._speakers: set[str] = set()
        # Tiers that count even if they are empty.
        self.tiers: list[Tier] = []
        self.thousands = ""

    def add(
        self,
        text: Any,
        start: Any,
        end: Any = None,
        duration: Any = None,
        recording: Any = None,
        speaker: Any = None,
        channel: int | None = None,
        language: Any = None,
        tier: Tier | None = None,
        line: int | None = None,
    ) -> None:
        """Take one entry with its values as the file has them. Without an end, it lasts to the next."""
        file = self._file
        entry = self._texts.get(text) if type(text) is str else None
        if entry is None and (entry := self._entry(text, tier, line)) is None:
            return
        try:
            onset, offset = parse_time(start, self.thousands), parse_time(end, self.thousands)
            if onset is None:
                onset, offset, self._first_untimed = math.nan, None, self._first_untimed or line
            else:
                if offset is None and (length := parse_time(duration, self.thousands)) is not None:
                    offset = round(onset + length, 6)
                if not 0 <= onset <= size_limits.SECONDS or not 0 <= (offset or 0) <= size_limits.SECONDS:
                    raise ValueError
            columns = self._as_spelled.get(key := (recording, speaker, language, channel, tier))
        except (ValueError, OverflowError):
            if not is_word(word := self._cleaned(entry)):
                return file.tally.drop("tags", bool(entry.strip()))
            times = f"{shown(start)} and {shown(duration if end is None else end)}"
            mend = "Give times as numbers from 0, counted from the start of the recording."
            return file.skip(f"The word {shown(word)} has the times {times}", mend, line)
        except TypeError:
            problem = f"The speaker or recording of {shown(entry.strip())} is not a name"
            return file.skip(problem, "Make it a string.", line)
        if columns is None:
            recording, speaker, language = (
                "" if name is None else nfc(str(name).strip()) for name in key[:3]
            )
            self._speakers.add(speaker)
            labels = _Key(recording, speaker.casefold(), _language(language, file), channel, tier)
            columns = self._as_spelled[key] = self._streams.setdefault(labels, ([], array("d"), array("d")))
        columns[0].append(entry)
        columns[1].append(onset)
        columns[2].append(math.nan if offset is None else offset)
        file.reading.sound += 1

    def _entry(self, text: Any, tier: Tier | None, line: int | None) -> str | None:
        if text is None or text == "":
            return None
        if type(text) is int:
            return str(text)
        if isinstance(text, str) and len(text) <= size_limits.WORD_CHARACTERS:
            self._texts[text] = spoken_part(text) if tier else text
            return self._texts[text]
        if tier is None or not isinstance(text, str):  # a tier of whole turns may stand beside the words
            mend = f"Give each word as a string of at most {size_limits.WORD_CHARACTERS} characters."
            self._file.skip(f"{shown(text)} is not a word", mend, line)
        return None

    def streams(self) -> Iterator[Stream]:
        file, kept = self._file, self._of_chosen_tiers()
        per_second = UNITS_PER_SECOND[self._unit or self._infer_unit(list(kept.values()))]
        untimed_before, sizes = file.tally.dropped["words_without_times"], Counter[tuple[str, bool]]()
        for stream in joined(self._entries(kept, per_second), file, self._tokens):
            stream.words = self._words(with_tags_joined(stream.words))
            if self._tokens and not file.options.as_written:
                stream.words = _without_loops(stream.words, file)
            if stream.words:
                sizes[stream.recording, stream.speaker is None] += len(stream.words)
                yield stream
        if not sizes and file.tally.dropped["words_without_times"] > untimed_before:
            mend = "Align the words first, or check the columns."
            raise file.fault("No word has a time", mend, self._first_untimed)
        if any(nameless and (recording, False) in sizes for recording, nameless in sizes):
            file.tally.warn(
                "Some words have no speaker in a recording where others have one. They form a stream of "
                "their own, and are missing from the stream of whoever said them."
            )

    def _of_chosen_tiers(self) -> dict[_Key, _Columns]:
        onsets = {tier: set[float]() for tier in self.tiers}
        for key, (texts, starts, _) in self._streams.items():
            if key.tier:
                said = (start for text, start in zip(texts[:500], starts, strict=False) if text.strip())
                onsets.setdefault(key.tier, set()).update(said)
        if not onsets:
            return self._streams
        speakers, kept = speakers_of_tiers(onsets, self._file), {}
        for key, columns in self._streams.items():
            if key.tier in speakers:
                kept[key._replace(speaker=key.speaker or speakers[key.tier])] = columns
            else:
                self._file.tally.drop("entries_of_other_tiers", len(columns[0]))
        return kept

    def _entries(self, kept: dict[_Key, _Columns], per_second: float) -> Iterator[Stream]:
        file, voices = self._file, defaultdict[str, set[tuple[str, int | None]]](set)
        spellings = {name.casefold(): name for name in one_spelling(self._speakers).values()}
        for key in kept:
            voices[key.recording].add((key.speaker, key.channel))
        shift = 1 - first_channel({(key.recording or file.recording, key.channel) for key in kept}, file)
        for key, (texts, starts, ends) in kept.items():
            speaker, extra, others = spellings.get(key.speaker, key.speaker), {}, voices[key.recording]
            # One channel with several speakers is a mix, which tells nothing of where anyone is.
            is_mix = len(others) > 1 and all(channel == key.channel for _, channel in others)
            if key.channel is not None and not is_mix:
                extra["channel"] = key.channel + shift
                if sum(name == key.speaker for name, _ in others) > 1:
                    speaker = f"{extra['channel']}-{speaker}".removesuffix("-")
            times = ((np.frombuffer(column) / per_second).tolist() for column in (starts, ends))
            entries = list(zip(texts, *times, strict=True))
            yield Stream(key.recording or file.recording, key.language, entries, speaker or None, extra=extra)

    def _words(self, entries: list[Word]) -> list[Word]:
        """The entries without tags and those that have no time, each with an end."""
        texts, starts, ends = (list(map(itemgetter(at), entries)) for at in range(3))
        words = list(map(self._cleaned, texts))
        if words == texts and not math.isnan(sum(starts) + sum(ends)):
            return entries
        onsets, offsets = np.array(starts), np.array(ends)
        if "" in words or np.isnan(onsets).any():
            is_said, is_timed = np.array(list(map(bool, words))), ~np.isnan(onsets)
            self._file.tally.drop("tags", sum(bool(text.strip()) for text in compress(texts, ~is_said)))
            self._file.tally.drop("words_without_times", sum(map(is_word, compress(words, ~is_timed))))
            kept = is_said & is_timed
            words, onsets, offsets = list(compress(words, kept)), onsets[kept], offsets[kept]
        return list(zip(words, onsets.tolist(), _with_ends(onsets, offsets).tolist(), strict=True))

    def _infer_unit(self, streams: list[_Columns]) -> Unit:
        times = [(np.frombuffer(starts), np.frombuffer(ends)) for _, starts, ends in streams]
        lengths = np.concatenate([[], *(_with_ends(starts, ends) - starts for starts, ends in times)])
        typical = float(np.median(lengths[lengths > 0])) if (lengths > 0).any() else 0
        if typical < _SECONDS_BELOW:
            return "s"
        if _MILLISECONDS_BETWEEN[0] <= typical <= _MILLISECONDS_BETWEEN[1]:
            self._file.tally.warn(
                "Times with no stated unit were read as milliseconds, judging by their size."
            )
            return "ms"
        raise self._file.fault(
            f"The unit of the times is unclear: a typical entry lasts {typical:g}",
            "Name it (--unit s, cs, ms or frames). Convert times in samples, and give each word an entry.",
        )


def _with_ends(onsets: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if not (open_ended := np.isnan(offsets)).any():
        return offsets
    ordered = np.sort(onsets)
    following = ordered[np.minimum(np.searchsorted(ordered, onsets, "right"), len(ordered) - 1)]
    return np.where(open_ended, following, offsets)


def first_channel(channels: set[tuple[str, int | None]], file: InputFile) -> int:
    """Whether these recordings' channels count from 0 or 1. Only a 0 shows it, here or in a file before."""
    names = [file.name, *(recording for recording, channel in channels if channel is not None)]
    earlier = {file.reading.first_channel.get(name) for name in names}
    first = 0 if 0 in earlier or any(channel == 0 for _, channel in channels) else 1
    if first == 0 and 1 in earlier:
        file.tally.warn(
            f"{private(file.name)} counts channels from 0, but a channel 1 was read before it as the first. "
            "Add 1 to every channel, or the speakers may be swapped."
        )
    if names[1:]:
        file.reading.first_channel |= dict.fromkeys(names, first)
    return first


def names_language(code: str, wanted: str) -> bool:
    """Whether a bare code such as Whisper's `zh` or `no` leaves the script or the variety to the user."""
    base = wanted.partition("-")[0]
    return code == base or base in _GROUPS.get(code, "").split() or code in _GROUPS.get(base, "").split()


def _language(said: str, file: InputFile) -> str:
    """Tools name a language by its code or in English; what is neither is left to the user."""
    by_name = (code for code, name in cldr_table()["names"].items() if name.lower() == said.lower())
    found = said and (find_language(said) or find_language(next(by_name, "")))
    if not found or names_language(found.code.partition("-")[0], file.language):
        return file.language
    return found.code


def _without_loops(words: list[Word], file: InputFile) -> list[Word]:
    """Whisper can fall into writing one phrase over and over. Its first time stays."""
    numbers: dict[str, int] = {}
    bare = (strip_punctuation(text).lower() for text, _, _ in words)
    code = "".join(chr(numbers.setdefault(text, len(numbers)) % 0x110000) for text in bare)
    for loop in reversed(list(_LOOP.finditer(code))):
        phrase = loop[1] or loop[2]
        first, stop = loop.start() + len(phrase), loop.end()
        # A listener does say "yes" twenty times, but with long pauses.
        is_listening = len(set(phrase)) < 3 and (
            loop[2] or words[stop - 1][1] - words[first][1] > 2 * (stop - first)
        )
        if not is_listening:
            file.tally.drop("words_in_loops", stop - first)
            file.tally.warn(
                f"{private(file.name)} repeats one phrase many times in a row, as Whisper does when it "
                "loses its way. The repeats were left out; --as-written keeps them."
            )
            del words[first:stop]
    return words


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


def _lacks_a_space(before: str, entry: str) -> bool:
    if entry[:1] == CONTINUES:
        return True
    spaced = entry[:1].isspace() or entry[:1] in WORD_START or before[-1:].isspace()
    # Where a script has no spaces, a missing one says nothing.
    return not spaced and not runs_on(before or " ", entry or " ")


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
