"""Signs that timings are not what they claim to be. Every format's streams pass through these checks."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import regex

from duplex_vocab.core.records import Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.fragments import share_of_characters
from duplex_vocab.text.languages import Language, find_language, resolve_language
from duplex_vocab.text.scripts import foreign_letter_pattern, letter_pattern, looks_unspaced
from duplex_vocab.text.words import is_word, split_words, strip_punctuation

# So many words with the very same times are no coincidence.
ENOUGH_FOR_A_COPY = 10
_OPENING_WORDS, _OPENINGS_A_FILE = 40, 4

Clock = tuple[str, str]

_LONG_WORD_S = 1
_LEAP_BACK_S, _MINUTE_S, _HOUR_S, _DAY_S = 5, 60, 3600, 86_400
# In real timings under a tenth of neighbours are alike; within an interpolated line all are.
_INTERPOLATED_SHARE = 0.3

_ENOUGH_ENTRIES, _ENOUGH_LETTERS = 12, 10
_BROKEN_ENTRIES = 100
# Marks of pieces that are also spelling: the byte-level space is a Maltese capital, and the others set off
# morphs, but clitics and broken-off words too.
_MARKED_PIECE = regex.compile(r"(?m)^[Ġ+=-]\p{L}|\p{L}\p{M}*[+=]$")
_MARKED_SHARE = 0.2
# Korean and Japanese may hold Chinese characters, but never those alone.
_NEVER_WITHOUT = {"Jpan": ("Hira", "Kana"), "Kore": ("Hang",)}

# A corpus is judged by its first streams and each file by its first words, at little cost on large ones.
_WORDS_A_STREAM, _WORDS_IN_ALL, _WORDS_A_FILE = 2000, 300_000, 500
_ENOUGH_WORDS = 20
# Real speech has a median of 0.15 to 0.5 s from one onset to the next, and phones have under 0.1 s.
_PLAUSIBLE_GAP_S, _PHONE_GAP_S = (0.02, 3.0), 0.1
# Two aligners agree this well, and two readings of a text drift further apart.
_SAME_ONSET_S = 0.05

# Faults that single streams of a sound corpus have too, so theirs must be this share of the words checked.
_WORTH_A_WARNING = 0.02
_OF_TIMES_IN_PASSING = ("overlap", "twice", "shared clock", "interpolated", "unplaced")
_IN_PASSING = (*_OF_TIMES_IN_PASSING, "phones", "phrases", "characters", "pieces", "script")
_FAULTS = {
    "stray": "a time lies far from all the others {where}. Mend it: a text stream would run on to that time.",
    "restart": "the times leap back {where}, so words from different moments will be mixed. If the clock "
    "restarts in each segment, add the segment's start to its times. If the stream holds several recordings "
    "or speakers, name their columns (--column recording=NAME, --column speaker=NAME).",
    "overlap": "words overlap {where}, which makes them look cut. If the stream holds several speakers, name "
    "their column (--column speaker=NAME). If it holds phones, tags or repeats beside the words, choose the "
    "words (--column tier=NAME, --tier).",
    "twice": "the same speech seems to come twice {where}: another stream has the same times, or nearly. "
    "Remove the copy, or choose the tiers of words (--tier).",
    "unplaced": "words among later ones have the times 0 and 0 {where}, and would be said at the start. "
    "If the aligner could not place them, remove them.",
    "shared clock": "one speaker's streams overlap {where}. If each has a clock of its own, give each its "
    "own recording; a training file would mix them.",
    "interpolated": "the times look interpolated {where}. Evenly spread times hide cuts.",
    "unit": "the times look to be in the wrong unit {where}: in speech, words start about 0.3 s apart. "
    "Convert them to seconds, or name the unit (--unit; our own format takes none).",
    "whole numbers": "the times are whole numbers {where}. If they count frames of 80 ms, say so "
    "(--unit frames). Whole seconds are too coarse to measure.",
    "coarse": "the times are in steps of 0.1 s or more {where}, which is coarser than a frame and changes "
    "which words are cut. If a spreadsheet rounded them, export them again with milliseconds.",
    "reversed": "many words end before they start {where}. Are the ends durations (--column duration=NAME)?",
    "phones": "the entries come too fast for words {where}. If they are phones, choose the tier of words "
    "(--tier).",
    "phrases": "many entries hold several words {where}. These look like times of phrases or whole lines, "
    "which hide cuts. Choose the tier of words (--tier), or get times for words from `duplex-vocab align`.",
    "characters": "nearly every entry is a single character {where}, so the figures are not those of words. "
    "Choose the tier of words (--tier), or put a space before each entry that begins one.",
    "pieces": "many entries are marked as pieces of words {where}, so the figures are not those of words. "
    "Choose the tier of words (--tier), or replace the marks by a space before each word.",
    "script": "the words {where} are not in the script of their language, which decides how they are "
    "encoded. Check it (--language); a code such as sr-Latn names another script.",
}


def clock_of(stream: Stream) -> Clock:
    """What the stream's times count from: its recording, or one clip among many under that name."""
    return stream.recording, str(stream.extra.get("clip", ""))


def voice_of(stream: Stream) -> tuple[str | None, str]:
    return stream.speaker, str(stream.extra.get("channel", ""))


def fingerprint(stream: Stream) -> int:
    words = stream.words
    return hash((len(words), *words[:: 1 + len(words) // _OPENING_WORDS], *words[-1:]))


def share_onsets(first: Iterable[float], second: Iterable[float]) -> bool:
    """Whether nearly all of the fewer onsets are also the other's, as in two levels of one alignment."""
    fewer, more = sorted((set(first), set(second)), key=len)
    return bool(fewer) and len(fewer & more) >= 0.8 * len(fewer)


class _Opening(NamedTuple):
    file: str
    voice: tuple[str | None, str]
    onsets: "array[float]"


class Repeats:
    """Passes on the streams of several files, each recording once and under a name of its own."""

    def __init__(self) -> None:
        self._sources: dict[int, tuple[str, Clock]] = {}
        self._openings: dict[Clock, list[_Opening]] = {}

    def distinct(self, file: InputFile, streams: Iterable[Stream]) -> Iterator[Stream]:
        names: dict[Clock, str] = {}
        for clock, group in groupby((each for each in streams if not self._is_copy(each, file)), clock_of):
            known, members = self._openings.setdefault(clock, []), iter(group)
            earlier = [opening for opening in known if opening.file != file.name]
            # `recording = "folder"` says that the files are one recording's.
            if earlier and clock not in names and file.options.recording != "folder":
                members = iter(held := list(members))
                names[clock] = f"{file.stem}/{clock[0]}" if _clashes(held, earlier, file) else clock[0]
            for stream in members:
                if names.get(clock, stream.recording) != stream.recording:
                    stream = replace(stream, recording=names[clock])
                elif len(known) - len(earlier) < _OPENINGS_A_FILE and len(known) < 10 * _OPENINGS_A_FILE:
                    onsets = array("d", [word[1] for word in stream.words[:_OPENING_WORDS]])
                    known.append(_Opening(file.name, voice_of(stream), onsets))
                yield stream

    def _is_copy(self, stream: Stream, file: InputFile) -> bool:
        source, clock = self._sources.setdefault(fingerprint(stream), (file.name, clock_of(stream)))
        if source == file.name or file.options.as_written or not stream.words:
            return False
        if len(stream.words) < ENOUGH_FOR_A_COPY and clock != clock_of(stream):
            return False
        if not file.tally.dropped["words_in_copies"]:
            file.tally.warn(
                f"{file.name} repeats words of {source} with the same times. Such copies are read once; "
                "--as-written keeps them."
            )
        file.tally.drop("words_in_copies", len(stream.words))
        return True


def _clashes(streams: list[Stream], earlier: list[_Opening], file: InputFile) -> bool:
    """Whether these streams cannot be more speakers, or more stretches, of the earlier files' recording."""
    name, folder = streams[0].recording, PurePosixPath(file.name).parent
    for opening in earlier:
        own = sorted(
            word[1:] for stream in streams if voice_of(stream) == opening.voice for word in stream.words
        )
        if not own or not opening.onsets:
            continue
        starts, ends = np.array(own).T
        onsets = np.frombuffer(opening.onsets)
        during = np.searchsorted(starts, onsets, "right") - 1
        if ((during >= 0) & (onsets < ends[during] - 0.02)).mean() < 0.1:
            continue
        if share_onsets(onsets, starts[starts <= onsets.max()]):
            file.tally.warn(
                f"{file.name} and {opening.file} look like the same speech twice, perhaps as words and as "
                "tokens or segments. Give only the files of words."
            )
        elif PurePosixPath(opening.file).parent == folder:
            file.tally.warn(
                f"{file.name} and {opening.file} both have a recording {name!r}. Its words would overlap, "
                "so they are kept apart. If they are two speakers of one recording, name the speakers."
            )
        return True
    # Files that each hold a whole conversation, between other people.
    voices = {voice_of(stream) for stream in streams}
    others = {opening.voice for opening in earlier if opening.file == earlier[0].file}
    return min(len(voices), len(others)) > 1 and not voices & others


def ends_oddly(words: list[Word]) -> bool:
    """A quick sign of a restart or a stray time."""
    latest = max(map(itemgetter(2), words))
    return latest > words[-1][2] + _LEAP_BACK_S or latest - words[0][1] > _HOUR_S


def clock_fault(onsets: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> str | None:
    """The times are in the file's order, and `order` sorts them by onset."""
    steps = np.diff(onsets)
    # Aligners give a word that they could not place the times 0 and 0.
    unplaced = ((offsets[1:] == 0) & (onsets[1:] == 0) & (steps < 0)).sum() > (steps < 0).sum() / 2
    leap_back, onsets, offsets = -steps.min(), onsets[order], offsets[order]
    if offsets.max() - onsets[0] > _MINUTE_S or onsets[-1] - onsets[0] > _MINUTE_S:
        out_of_place = order[-1] < len(order) - 2 and onsets[-1] - onsets[-2] > _MINUTE_S
        outlasts = (offsets[:-1] > np.maximum(onsets[1:], offsets[-1]) + _MINUTE_S).any()
        if ((out_of_place or outlasts) and (steps < 0).sum() <= 2) or _has_far_time(onsets, offsets):
            return "stray"
    overlapping = _words_overlap(onsets, offsets)
    if leap_back > 1:
        # Stretches that are only out of order do not interleave, and shuffled rows leap back all the time.
        interleaved = (np.diff(order) != 1).mean() > 0.25 and (steps < 0).mean() < 1 / 3
        if overlapping or (interleaved and leap_back > _LEAP_BACK_S):
            return "restart"
    return "overlap" if overlapping else "unplaced" if unplaced else None


def _words_overlap(onsets: np.ndarray, offsets: np.ndarray) -> bool:
    # A word counts once half of it is covered. Recognisers' edges overlap by less.
    middles = onsets[1:] + np.maximum(0.03, (offsets - onsets)[1:] / 2)
    by_neighbour = np.minimum(offsets[:-1], offsets[1:]) > middles
    # Corpora give the words of an unclear stretch one span. Only where that is the rule are they two levels.
    if (by_neighbour & (onsets[1:] > onsets[:-1])).sum() >= max(2, 0.015 * len(onsets)):
        return True
    by_any = np.maximum.accumulate(np.minimum(offsets, onsets + _LONG_WORD_S))[:-1] > middles
    return bool(by_any.sum() >= max(3, 0.4 * len(onsets)))


def repeats_words(texts: list[str], gaps: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether words come again at their own time, as where overlapping chunks were put together."""
    twins = {at for at in np.flatnonzero(gaps < lengths[:-1] / 4).tolist() if texts[at] == texts[at + 1]}
    # Corpora give "yes yes" one span, so it takes two words in a row.
    return any(
        at + 2 in twins and gaps[at + 1] > lengths[at] / 4 and texts[at] != texts[at + 2] for at in twins
    )


def _has_far_time(onsets: np.ndarray, offsets: np.ndarray) -> bool:
    times = np.sort(np.concatenate([onsets, offsets]))
    gaps = np.diff(times)
    at = int(gaps.argmax())
    are_few, dwarfs_the_rest = min(at + 1, len(gaps) - at) <= 4, gaps[at] > 0.5 * (times[-1] - times[0])
    return bool(gaps[at] > _DAY_S or (gaps[at] > _HOUR_S and are_few and dwarfs_the_rest))


def looks_interpolated(gaps: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether neighbours share a line's time equally, or by their lengths with or without the space."""
    # Words of one length take the same number of a recogniser's steps too often to tell anything.
    telling = (lengths[1:] != lengths[:-1]) & (gaps[1:] > 0.01) & (gaps[:-1] > 0.01)
    if telling.sum() < 5:
        return False
    # Few neighbours can be alike by chance, so a short stream needs nearly all.
    needed = _INTERPOLATED_SHARE if telling.sum() >= 50 else 0.8
    for weights in (np.ones_like(lengths), np.maximum(lengths, 1), lengths + 1):
        pace = gaps / weights
        rounding = 0.00101 * (1 / weights[1:] + 1 / weights[:-1])
        if (np.abs(np.diff(pace)) <= rounding)[telling].mean() >= needed:
            return True
    return False


def entry_faults(entries: list[str], code: str) -> Iterator[str]:
    language, text = find_language(code), "".join(entries)
    if language and _in_another_script(text, language):
        yield "script"
    words = list(filter(is_word, entries))
    if unspaced := looks_unspaced(text):
        breaker = language if language and language.unspaced else resolve_language("zh")
        sizes = [len(split_words(entry, breaker)) for entry in words[:_BROKEN_ENTRIES]]
    else:
        sizes = [sum(map(is_word, entry.split())) if " " in entry else 1 for entry in words]
    # Vietnamese writes many a word as two syllables, and word breakers disagree on where to split.
    if sum(size > 2 for size in sizes) > len(sizes) / 4 or sum(size > 1 for size in sizes) > len(sizes) * 0.6:
        yield "phrases"
    if len(words) >= _ENOUGH_ENTRIES and share_of_characters(words) > (0.9 if unspaced else 0.8):
        yield "characters"
    if len(_MARKED_PIECE.findall("\n".join(words))) > _MARKED_SHARE * max(len(words), _ENOUGH_ENTRIES):
        yield "pieces"


def _in_another_script(text: str, language: Language) -> bool:
    own = len(letter_pattern(language.unicode_scripts).findall(text))
    foreign = foreign_letter_pattern(language.unicode_scripts).findall(text)
    # Speakers of any language slip into English.
    strange = sum(not letter.isascii() for letter in foreign)
    if own + len(foreign) < _ENOUGH_LETTERS:
        return False
    if (needed := _NEVER_WITHOUT.get(language.script)) and own >= 3 * _ENOUGH_LETTERS:
        own *= len(letter_pattern(needed).findall(text)) >= 0.1 * own
    return not own or strange > own / 2 or len(foreign) > 9 * own


@dataclass
class _FileSample:
    name: str = ""
    entries: dict[str, list[str]] = field(default_factory=dict)
    onsets: list[np.ndarray] = field(default_factory=list)
    gaps: list[np.ndarray] = field(default_factory=list)
    lengths: list[np.ndarray] = field(default_factory=list)
    recording: str = ""
    words: int = 0


class TimingCheck:
    def __init__(self, label: str | None, tally: Tally) -> None:
        self._label, self._tally = label, tally
        self._seen = 0
        self._file = _FileSample()
        # The words of the streams or files with each fault, and the file and recording of the first.
        self._suspect_words: Counter[str] = Counter()
        self._examples: dict[str, tuple[str, str]] = {}
        self._fingerprints: set[int] = set()
        self._openings: dict[int, np.ndarray] = {}
        self._clock: Clock | None = None
        self._same_clock: list[tuple[object, np.ndarray]] = []

    def add(self, stream: Stream, file: str) -> None:
        if len(stream.words) < 2:
            return
        # Files too short to judge are judged together.
        if file != self._file.name and self._file.words >= 2 * _ENOUGH_WORDS:
            self._finish_file()
        sample, whole = self._file, self._seen < _WORDS_IN_ALL
        if not whole and sample.words >= _WORDS_A_FILE and not ends_oddly(stream.words):
            return
        texts, starts, ends = (list(map(itemgetter(at), stream.words)) for at in range(3))
        onsets, offsets = np.array(starts), np.array(ends)
        order = np.argsort(onsets, kind="stable")
        faults = list(filter(None, [clock_fault(onsets, offsets, order)]))
        order = order[:_WORDS_A_STREAM]
        texts, onsets, offsets = list(map(texts.__getitem__, order.tolist())), onsets[order], offsets[order]
        gaps = np.diff(onsets)
        if not faults and repeats_words(texts, gaps, offsets - onsets):
            faults.append("overlap")
        if len(gaps) >= 6 and looks_interpolated(gaps, np.array(list(map(len, texts[:-1])))):
            faults.append("interpolated")
        if not faults or faults == ["interpolated"]:
            faults += self._faults_among_streams(stream, texts, onsets)
        for fault in faults:
            self._note(fault, len(texts), file, stream.recording)
        self._seen += len(texts)
        if sample.name != file:
            sample.name, sample.recording = file, stream.recording
        sample.words += len(texts)
        sample.lengths.append(offsets - onsets)
        sample.onsets.append(onsets)
        sample.gaps.append(gaps)
        if len(entries := sample.entries.setdefault(stream.language, [])) < _WORDS_A_FILE:
            entries += texts[:_WORDS_A_FILE]

    def _is_realigned(self, texts: list[str], onsets: np.ndarray) -> bool:
        """Whether an earlier stream opens with these words at nearly these times."""
        said = hash(tuple(strip_punctuation(text.strip()).casefold() for text in texts[:_ENOUGH_WORDS]))
        earlier = self._openings.setdefault(said, opening := onsets[:_ENOUGH_WORDS].copy())
        return earlier is not opening and bool(np.median(np.abs(earlier - opening)) < _SAME_ONSET_S)

    def _faults_among_streams(self, stream: Stream, texts: list[str], onsets: np.ndarray) -> Iterator[str]:
        if len(onsets) >= ENOUGH_FOR_A_COPY:
            is_copy = (mark := fingerprint(stream)) in self._fingerprints
            if is_copy or (len(texts) >= _ENOUGH_WORDS and self._is_realigned(texts, onsets)):
                yield "twice"
                return
            self._fingerprints.add(mark)
        if clock_of(stream) != self._clock:
            self._clock, self._same_clock = clock_of(stream), []
        for voice, others in self._same_clock[-4:]:
            if min(onsets[-1], others[-1]) - max(onsets[0], others[0]) <= 0:
                continue
            if min(len(onsets), len(others)) >= 5 and share_onsets(onsets.tolist(), others.tolist()):
                yield "twice"
                break
            if voice == voice_of(stream) and stream.speaker and abs(onsets[0] - others[0]) < 1:
                yield "shared clock"
                break
        self._same_clock.append((voice_of(stream), onsets))

    def _note(self, fault: str, words: int, file: str, recording: str) -> None:
        self._suspect_words[fault] += words
        self._examples.setdefault(fault, (file, recording))

    def _finish_file(self) -> None:
        sample, self._file = self._file, _FileSample()
        for fault in _sample_faults(sample) if sample.words else ():
            self._note(fault, sample.words, sample.name, sample.recording)

    def warn(self) -> None:
        self._finish_file()
        for fault, words in self._suspect_words.items():
            file, recording = self._examples[fault]
            where = f"in {recording!r}"
            if fault in _IN_PASSING:
                is_rare = words < max(
                    _WORTH_A_WARNING * self._seen, _ENOUGH_WORDS * (fault == "interpolated")
                )
                if is_rare or (fault in _OF_TIMES_IN_PASSING and "unit" in self._suspect_words):
                    continue
                if words < self._seen:
                    share = f"{words / self._seen:.0%} of the words checked"
                    where = f"in streams that hold {share}, such as {recording!r}"
            self._tally.warn(f"{self._label or file}: {_FAULTS[fault].format(where=where)}")


def _sample_faults(sample: _FileSample) -> Iterator[str]:
    """The faults of a file as a whole."""
    of_entries = [fault for code, entries in sample.entries.items() for fault in entry_faults(entries, code)]
    yield from of_entries
    gaps = np.concatenate(sample.gaps)
    gap = float(np.median(gaps[gaps > 0])) if gaps.any() else 0
    length = float(np.median(lengths := np.concatenate(sample.lengths)))
    # Where most words have lost their times, the others lie far apart but keep their lengths.
    is_slow = (
        "phrases" not in of_entries
        and gap > _PLAUSIBLE_GAP_S[1]
        and (gap > 10 * _PLAUSIBLE_GAP_S[1] or not 0 < length < 1)
    )
    enough = sample.words >= _ENOUGH_WORDS
    milliseconds = np.unique(np.round(np.concatenate(sample.onsets) * 1000))
    if 0 < gap <= 8 and len(milliseconds) >= _ENOUGH_WORDS / 2 and not (milliseconds % 1000).any():
        yield "whole numbers"
    elif (enough and (is_slow or gap < _PLAUSIBLE_GAP_S[0])) or (is_slow and gap > 10 * _PLAUSIBLE_GAP_S[1]):
        yield "unit"
    elif len(milliseconds) >= _ENOUGH_WORDS and (
        (milliseconds % 100 == 0).mean() > 0.95 or np.gcd.reduce(milliseconds.astype(np.int64)) >= 100
    ):
        yield "coarse"
    elif enough and gap < _PHONE_GAP_S and not of_entries:
        yield "phones"
    if (lengths < 0).mean() > 0.25:
        yield "reversed"
