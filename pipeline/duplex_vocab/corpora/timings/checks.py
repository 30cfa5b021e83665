"""Signs that timings are not what they claim to be. Every format's streams pass through these checks."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import regex

from duplex_vocab.core.records import Stream, Word
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.cleaning import script_signs
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import share_of_characters
from duplex_vocab.text.languages import find_language, looks_unspaced, resolve_language
from duplex_vocab.text.words import is_word, split_words, strip_punctuation

# What times count from: a recording, or one clip among many under its name.
Clock = tuple[str, str]

# So many words with the very same times are no coincidence.
_ENOUGH_FOR_A_COPY = 10
_OPENING_WORDS, _OPENINGS_A_FILE = 40, 4
# Two aligners agree this well, and two readings of a text drift further apart.
_SAME_ONSET_S = 0.05
_LONG_WORD_S, _LEAP_BACK_S, _MINUTE_S, _HOUR_S, _DAY_S = 1, 5, 60, 3600, 86_400
# In real timings under a tenth of neighbours are alike; within an interpolated line all are.
_INTERPOLATED_SHARE = 0.3
# Real speech has a median of 0.15 to 0.5 s from one onset to the next, and phones have under 0.1 s.
_PLAUSIBLE_GAP_S, _PHONE_GAP_S = (0.02, 3.0), 0.1
# Marks of pieces that are also spelling: the byte-level space is a Maltese capital, and the others set off
# morphs, but clitics and broken-off words too.
_MARKED_PIECE = regex.compile(r"(?m)^[Ġ+=-]\p{L}|\p{L}\p{M}*[+=]$")
# A corpus is judged by its first streams and each file by some of its words, at little cost on large ones.
_WORDS_A_STREAM, _WORDS_IN_ALL, _WORDS_A_FILE = 2000, 300_000, 500
_ENOUGH_WORDS, _ENOUGH_ENTRIES = 20, 12

# Faults that single streams of a sound corpus have too, so theirs must be this share of the words checked.
_WORTH_A_WARNING = 0.02
_OF_TIMES_IN_PASSING = ("overlap", "crowded", "twice", "shared clock", "interpolated", "unplaced")
_IN_PASSING = (*_OF_TIMES_IN_PASSING, "phones", "phrases", "characters", "pieces", "script", "two Chinese")
_FAULTS = {
    "stray": "a time lies far from all the others {where}. Mend it: a text stream would run on to that time.",
    "restart": "the times leap back {where}, so words from different moments will be mixed. If the clock "
    "restarts in each segment, add the segment's start to its times. If the stream holds several recordings "
    "or speakers, name their columns (--column recording=NAME, --column speaker=NAME).",
    "overlap": "words overlap {where}, which makes them look cut. If the stream holds several speakers, name "
    "their column (--column speaker=NAME). If it holds phones, tags or repeats beside the words, choose the "
    "words (--column tier=NAME, --tier).",
    "crowded": "words come faster than one speaker says them {where}, which makes them look cut. "
    "If the stream holds several speakers, name their column (--column speaker=NAME).",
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
    "two Chinese": "the words {where} mix in the other Chinese script, which would take tokens of its own. "
    "Convert them to Simplified or Traditional (OpenCC does), and name it: zh-Hans or zh-Hant.",
}


def _clock(stream: Stream) -> Clock:
    return stream.recording, str(stream.extra.get("clip", ""))


def _voice(stream: Stream) -> tuple[str | None, str]:
    return stream.speaker, str(stream.extra.get("channel", ""))


def _share_onsets(first: Iterable[float], second: Iterable[float]) -> bool:
    """Whether nearly all of the fewer onsets are also the other's, as in two levels of one alignment."""
    fewer, more = sorted((set(first), set(second)), key=len)
    return len(fewer) >= 5 and len(fewer & more) >= 0.8 * len(fewer)


class _Opening(NamedTuple):
    file: str
    voice: tuple[str | None, str]
    onsets: np.ndarray


class Repeats:
    """The check for timed speech that comes twice: as a copy, aligned anew, or under a name in use."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[str, Clock]] = {}
        self._by_clock: dict[Clock, list[_Opening]] = {}
        self._by_words: dict[int, np.ndarray] = {}
        self._latest: deque[tuple[Stream, np.ndarray]] = deque(maxlen=4)

    def distinct(self, file: InputFile, streams: Iterable[Stream]) -> Iterator[Stream]:
        """One of several files' streams, each recording once and under a name of its own."""
        names: dict[Clock, str] = {}
        for clock, group in groupby((each for each in streams if not self._is_copy(each, file)), _clock):
            known, members = self._by_clock.setdefault(clock, []), iter(group)
            earlier = [opening for opening in known if opening.file != file.name]
            # `recording = "folder"` says that the files are one recording's.
            if earlier and clock not in names and file.options.recording != "folder":
                members = iter(held := list(members))
                names[clock] = f"{file.stem}/{clock[0]}" if _clashes(held, earlier, file) else clock[0]
            for stream in members:
                if names.get(clock, stream.recording) != stream.recording:
                    stream = replace(stream, recording=names[clock])
                elif len(known) - len(earlier) < _OPENINGS_A_FILE and len(known) < 10 * _OPENINGS_A_FILE:
                    onsets = np.array([word[1] for word in stream.words[:_OPENING_WORDS]])
                    known.append(_Opening(file.name, _voice(stream), onsets))
                yield stream

    def _is_copy(self, stream: Stream, file: InputFile) -> bool:
        words = stream.words
        mark = hash((len(words), *words[:: 1 + len(words) // _OPENING_WORDS], *words[-1:]))
        source, clock = self._copies.setdefault(mark, (file.name, _clock(stream)))
        is_telling = len(words) >= _ENOUGH_FOR_A_COPY or (words and clock == _clock(stream))
        if source == file.name or file.options.as_written or not is_telling:
            return False
        if not file.tally.dropped["words_in_copies"]:
            file.tally.warn(
                f"{private(file.name)} repeats words of {private(source)} with the same times. Such copies "
                "are read once; --as-written keeps them."
            )
        file.tally.drop("words_in_copies", len(words))
        return True

    def fault(self, stream: Stream, texts: list[str], onsets: np.ndarray) -> str | None:
        """What is too unsure to drop. The texts and onsets are in order of time."""
        others = [each for each in self._latest if _clock(each[0]) == _clock(stream)]
        self._latest.append((stream, onsets))
        if len(texts) >= _ENOUGH_FOR_A_COPY:
            said = hash(tuple(strip_punctuation(text.strip()).casefold() for text in texts[:_ENOUGH_WORDS]))
            earlier = self._by_words.setdefault(said, opening := onsets[:_ENOUGH_WORDS].copy())
            apart = _SAME_ONSET_S if len(texts) >= _ENOUGH_WORDS else 0
            if earlier is not opening and np.median(np.abs(earlier - opening)) <= apart:
                return "twice"
        for other, theirs in others:
            if min(onsets[-1], theirs[-1]) > max(onsets[0], theirs[0]):
                if _share_onsets(onsets.tolist(), theirs.tolist()):
                    return "twice"
                if stream.speaker and _voice(other) == _voice(stream) and abs(onsets[0] - theirs[0]) < 1:
                    return "shared clock"
        return None


def _clashes(streams: list[Stream], earlier: list[_Opening], file: InputFile) -> bool:
    """Whether these streams cannot be more speakers, or more stretches, of the earlier files' recording."""
    for other, voice, onsets in earlier:
        own = sorted(word[1:] for stream in streams if _voice(stream) == voice for word in stream.words)
        if not own or not len(onsets):
            continue
        starts, ends = np.array(own).T
        during = np.searchsorted(starts, onsets, "right") - 1
        if ((during >= 0) & (onsets < ends[during] - 0.02)).mean() < 0.1:
            continue
        is_beside = PurePosixPath(other).parent == PurePosixPath(file.name).parent
        if is_beside or _share_onsets(onsets, starts[starts <= onsets.max()]):
            file.tally.warn(
                f"{private(file.name)} and {private(other)} name one recording, but their words overlap, so "
                "they are kept apart. If they are the same speech twice, as words and as tokens, give only "
                "the words. If they are two speakers, name the speakers."
            )
        return True
    # Files that each hold a whole conversation, between other people.
    voices = {_voice(stream) for stream in streams}
    others = {opening.voice for opening in earlier if opening.file == earlier[0].file}
    return min(len(voices), len(others)) > 1 and not voices & others


def _ends_oddly(words: list[Word]) -> bool:
    """A quick sign of a restart or a stray time."""
    latest = max(map(itemgetter(2), words))
    return latest > words[-1][2] + _LEAP_BACK_S or latest - words[0][1] > _HOUR_S


def _clock_fault(onsets: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> str | None:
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


def _repeats_words(texts: list[str], gaps: np.ndarray, lengths: np.ndarray) -> bool:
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


def _looks_interpolated(gaps: np.ndarray, lengths: np.ndarray) -> bool:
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


def _entry_faults(entries: list[str], code: str) -> Iterator[str]:
    language, text = find_language(code), "".join(entries)
    if language:
        yield from script_signs(text, language)
    words = list(filter(is_word, entries))
    if unspaced := looks_unspaced(text):
        breaker = language if language and language.unspaced else resolve_language("zh")
        sizes = [len(split_words(entry, breaker)) for entry in words[:100]]
    else:
        sizes = [sum(map(is_word, entry.split())) if " " in entry else 1 for entry in words]
    # Vietnamese writes many a word as two syllables, and word breakers disagree on where to split.
    if sum(size > 2 for size in sizes) > len(sizes) / 4 or sum(size > 1 for size in sizes) > len(sizes) * 0.6:
        yield "phrases"
    if len(words) >= _ENOUGH_ENTRIES and share_of_characters(words) > (0.9 if unspaced else 0.8):
        yield "characters"
    if len(_MARKED_PIECE.findall("\n".join(words))) > max(len(words), _ENOUGH_ENTRIES) / 5:
        yield "pieces"


def _is_crowded(texts: list[str], gaps: np.ndarray, lengths: np.ndarray) -> bool:
    """Without ends, two speakers in one stream show only by long words that get no time to be said."""
    if not np.allclose(lengths[:-1][gaps > 0], gaps[gaps > 0], rtol=0, atol=1e-6):
        return False
    squeezed = [text for text, gap in zip(texts, gaps, strict=False) if 0 < gap < 0.06 and len(text) > 3]
    return len(squeezed) >= max(3, 0.04 * len(gaps))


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
        self._label, self._tally, self.repeats = label, tally, Repeats()
        self._seen = 0
        self._file = _FileSample()
        # The words of the streams or files with each fault, and the file and recording of the first.
        self._suspect_words: Counter[str] = Counter()
        self._examples: dict[str, tuple[str, str]] = {}

    def add(self, stream: Stream, file: str) -> None:
        if len(stream.words) < 2:
            return
        # Files too short to judge are judged together.
        if file != self._file.name and self._file.words >= 2 * _ENOUGH_WORDS:
            self._finish_file()
        sample, whole = self._file, self._seen < _WORDS_IN_ALL
        if not whole and sample.words >= _WORDS_A_FILE and not _ends_oddly(stream.words):
            return
        texts, starts, ends = (list(map(itemgetter(at), stream.words)) for at in range(3))
        onsets, offsets = np.array(starts), np.array(ends)
        order = np.argsort(onsets, kind="stable")
        of_clock, order = _clock_fault(onsets, offsets, order), order[:_WORDS_A_STREAM]
        said, onsets, offsets = list(map(texts.__getitem__, order.tolist())), onsets[order], offsets[order]
        gaps, lengths = np.diff(onsets), offsets - onsets
        faults = {
            "overlap": not of_clock and _repeats_words(said, gaps, lengths),
            "crowded": not of_clock and _is_crowded(said, gaps, lengths),
            "interpolated": len(gaps) >= 6 and _looks_interpolated(gaps, np.array(list(map(len, said[:-1])))),
        }
        for fault in filter(
            None, [of_clock or self.repeats.fault(stream, said, onsets), *filter(faults.get, faults)]
        ):
            self._note(fault, len(said), file, stream.recording)
        self._seen += len(said)
        if sample.name != file:
            sample.name, sample.recording = file, stream.recording
        sample.words += len(said)
        sample.lengths.append(lengths)
        sample.onsets.append(onsets)
        sample.gaps.append(gaps)
        if len(entries := sample.entries.setdefault(stream.language, [])) < _WORDS_A_FILE:
            entries += texts[:: 1 + len(texts) // _WORDS_A_FILE]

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
            where = f"in {private(recording)}"
            if fault in _IN_PASSING:
                least = max(_WORTH_A_WARNING * self._seen, _ENOUGH_WORDS if fault == "interpolated" else 0)
                if words < least or (fault in _OF_TIMES_IN_PASSING and "unit" in self._suspect_words):
                    continue
                if words < self._seen:
                    share = f"{words / self._seen:.0%} of the words checked"
                    where = f"in streams that hold {share}, such as {private(recording)}"
            self._tally.warn(f"{self._label or private(file)}: {_FAULTS[fault].format(where=where)}")


def _sample_faults(sample: _FileSample) -> Iterator[str]:
    """The faults of a file as a whole."""
    of_entries = [fault for code, entries in sample.entries.items() for fault in _entry_faults(entries, code)]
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
