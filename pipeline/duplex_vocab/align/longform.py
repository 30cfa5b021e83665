"""Following a long transcript through its audio, and dividing it into chunks at its pauses.

Each window of audio is forced with more text than it can hold. The run of words that Whisper finds likelier
with this audio than with none is anchored, and the next window starts at a pause near its end. Where nothing
matches, as in music, later text is tried too, and then later audio.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import numpy.typing as npt
import regex

from duplex_vocab.align.chunks import Chunk, Times
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.network import EncoderOutput
from duplex_vocab.align.transcript import Entry, WhisperTokenizer
from duplex_vocab.align.trellis import HOP_SECONDS, best_path, path_surprise, place_words
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.words import is_word

# A unit: a word with the punctuation that stood alone beside it.
PunctuatedWord = list[Entry]

_WINDOW_SECONDS, _OVERLAP_SECONDS = 24, 6
# Near a window's edge, words that are said beyond it crowd in.
_EDGE_SECONDS = 1.0
# Attention is truest for speech that starts with its window and its text.
_LEAD_SECONDS, _LEAD_UNITS = 2.0, 3
# Against its loss in silence, a text's loss is 0.05 to 0.6 under its own speech and about 1.1 under other.
_LOSS_BREAK_EVEN = 0.85
# A letter's path surprise is about 1.5 under its own speech and 4 under other.
_PATH_BREAK_EVEN, _PATH_WEIGHT = 3.0, 0.5
# In nats. Skipping text cannot be undone, so it needs more.
_EVIDENCE, _EVIDENCE_TO_SKIP = 20.0, 50.0
_MOST_TRIES = 40
_MARGIN_SECONDS, _LONG_PAUSE_SECONDS = 1.0, 3.0
_OPENING_TOKENS, _OPENING_WINDOWS = 150, 8
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\p{P}*$")


@dataclass
class _Run:
    first: int
    # For each unit from `first` on, in seconds of the whole audio.
    spans: Times
    evidence: float


class _Window:
    def __init__(self, method: PreciseMethod, whole: Chunk, start: float) -> None:
        self.chunk, self.start = whole.part(start, start + _WINDOW_SECONDS), start
        self.is_last = start + _WINDOW_SECONDS >= whole.seconds
        self.encoded = method.encode([self.chunk])


class AnchorSearch:
    def __init__(self, method: PreciseMethod, units: Sequence[PunctuatedWord], whole: Chunk) -> None:
        self.method, self.tokenizer, self.units, self.whole = method, method.tokenizer, units, whole
        self.losses_in_silence: dict[int, Times] = {}

    def anchors(self) -> Times:
        """Each unit's start and end in seconds, rising; NaN where it was not found."""
        times = np.full((len(self.units), 2), np.nan)
        unit, now, last_match = 0, 0.0, 0.0
        while unit < len(self.units) and self.whole.seconds - now > 0.1:
            window = _Window(self.method, self.whole, now)
            run = self._search(window, unit, min(_MOST_TRIES, 4 + int(now - last_match) // 5))
            if run is None and window.is_last:
                break
            if run is None:
                now += _WINDOW_SECONDS - _OVERLAP_SECONDS
                continue
            if run.spans[0, 0] > now + 2 * _LEAD_SECONDS or run.first > unit + _LEAD_UNITS:
                window = _Window(self.method, self.whole, max(now, run.spans[0, 0] - _LEAD_SECONDS))
                run = self._match(window, run.first, _EVIDENCE) or run
            is_final = run.first + len(run.spans) == len(self.units)
            kept, now = (len(run.spans), now) if is_final else _best_pause(run.spans, window.start)
            unit, last_match = run.first + kept, now
            times[run.first : unit] = run.spans[:kept]
        return times

    def _search(self, window: _Window, unit: int, tries: int) -> _Run | None:
        for start in islice(self._starts(unit), tries):
            # The transcript's last words may be too few to give much evidence.
            run = self._match(window, start, min(_EVIDENCE, 2.0 * (len(self.units) - unit)))
            if run and (run.first <= unit + _LEAD_UNITS or run.evidence >= _EVIDENCE_TO_SKIP):
                return run
        return None

    def _end(self, start: int) -> int:
        """The end of the units from `start` that fill the decoder."""
        end, used = start, 0
        while end < len(self.units):
            used += sum(map(self.tokenizer.letter_tokens, self.units[end]))
            if used > self.tokenizer.room:
                break
            end += 1
        while not self.tokenizer.fits_as_subwords(_entries(self.units[start:end])):
            end -= 1
        return end

    def _starts(self, start: int) -> Iterator[int]:
        while start < len(self.units):
            yield start
            start = (start + self._end(start) + 1) // 2

    def _match(self, window: _Window, start: int, needed: float) -> _Run | None:
        method, units = self.method, self.units[start : self._end(start)]
        if start not in self.losses_in_silence:
            self.losses_in_silence[start] = self._losses(units, method.silence)
        gains = _LOSS_BREAK_EVEN * self.losses_in_silence[start] - self._losses(units, window.encoded)
        if gains[slice(*best_run(gains))].sum() < needed / 4:
            return None
        letters = self.tokenizer.letters(_entries(units))
        scores = method.network.attention(window.encoded, self.tokenizer, letters.ids, method.profile.heads)
        found = method.evidence(window.chunk, scores, letters, window.encoded.mel[0])
        trellis = found.rough
        # With open ends, a gain for each boundary would reward running through the text.
        starts = best_path(trellis._replace(change=np.zeros_like(trellis.change)), True)
        on_path = np.where(
            np.diff(starts) > 0, _PATH_BREAK_EVEN - path_surprise(trellis.scores, starts), -np.inf
        )
        rows = letters.spans[letters.spans[:, 1] > 0]
        gains += [_PATH_WEIGHT * on_path[first : last + 1].sum() for first, last in rows]
        spans = np.c_[starts[rows[:, 0]], starts[rows[:, 1] + 1]] * HOP_SECONDS
        if not window.is_last:
            gains[spans[:, 1] > window.chunk.seconds - _EDGE_SECONDS] = -np.inf
        first, stop = best_run(gains)
        evidence = float(gains[first:stop].sum())
        if evidence < needed:
            return None
        spans = spans[first:stop]
        if not self.tokenizer.for_reference:
            # The rough path finds pauses within long characters, at which a chunk must not end.
            spans = place_words(found, starts, rows[first:stop])
        return _Run(start + first, window.start + spans, evidence)

    def _losses(self, units: Sequence[PunctuatedWord], encoded: EncoderOutput) -> Times:
        """Each unit's share of the loss of its tokens."""
        text = self.tokenizer.subwords(_entries(units))
        by_entry = text.by_entry(self.method.network.losses(encoded, self.tokenizer, text.ids).numpy())
        return np.add.reduceat(by_entry, np.cumsum([0, *map(len, units[:-1])]))


def _entries(units: Sequence[PunctuatedWord]) -> list[Entry]:
    return [entry for unit in units for entry in unit]


def best_run(gains: Times) -> tuple[int, int]:
    """The slice with the largest sum."""
    best, run, start, total = 0.0, (0, 0), 0, 0.0
    for index, gain in enumerate(gains):
        total += gain
        if total <= 0:
            start, total = index + 1, 0.0
        elif total > best:
            best, run = total, (start, index + 1)
    return run


def _best_pause(spans: Times, window_start: float) -> tuple[int, float]:
    """How many units come before the longest pause near the run's end, and a time in that pause."""
    ends, pauses = spans[:, 1], spans[1:, 0] - spans[:-1, 1]
    late = np.flatnonzero(ends[:-1] > ends[-1] - _OVERLAP_SECONDS)
    if not len(late) or ends[-1] < window_start + _WINDOW_SECONDS / 2:
        return len(spans), ends[-1]
    chosen = max(late, key=lambda index: (pauses[index], index))
    return int(chosen) + 1, ends[chosen] + pauses[chosen] / 2


def divide(method: PreciseMethod, whole: Chunk, seconds: float, tally: Tally) -> Iterator[Chunk]:
    """Chunks that hold every word once, in order. Words that were not found lie between those that were."""
    units = group_units(whole.entries, method.tokenizer, tally)
    if not units:
        return
    times = AnchorSearch(method, units, whole).anchors()
    unspoken = fill_times(times, units, whole.seconds)
    middles = (times[:-1, 1] + times[1:, 0]) / 2
    opens = np.maximum(np.r_[0, middles], times[:, 0] - _MARGIN_SECONDS)
    closes = np.minimum(np.r_[middles, whole.seconds], times[:, 1] + _MARGIN_SECONDS)
    pauses = np.r_[times[1:, 0] - times[:-1, 1], np.inf]
    # Text that was never said gets chunks of its own, so that its neighbours are not rejected with it.
    pauses[:-1][unspoken[1:] != unspoken[:-1]] = np.inf
    first = 0
    while first < len(units):
        last, entries = first, units[first]
        while (
            pauses[last] < _LONG_PAUSE_SECONDS
            and closes[last + 1] - opens[first] <= seconds
            and method.tokenizer.fits_as_letters(entries := entries + units[last + 1])
        ):
            last += 1
        if pauses[last] < _LONG_PAUSE_SECONDS:
            # Of equal pauses, the latest.
            last -= int(pauses[(first + last) // 2 : last + 1][::-1].argmax())
        end = min(closes[last], opens[first] + seconds)
        yield whole.part(opens[first], end, _entries(units[first : last + 1]))
        first = last + 1


def openings(whole: Chunk, tokenizer: WhisperTokenizer) -> list[Chunk]:
    """A long transcript's first words, with each of the first windows in which they may be said."""
    entries: list[Entry] = []
    for unit in group_units(whole.entries, tokenizer, Tally()):
        if entries and sum(map(tokenizer.letter_tokens, [*entries, *unit])) > _OPENING_TOKENS:
            break
        entries += unit
    starts = range(0, max(1, int(whole.seconds) - 15), 15)[:_OPENING_WINDOWS] if entries else []
    return [whole.part(start, start + 29, entries) for start in starts]


def group_units(entries: Sequence[Entry], tokenizer: WhisperTokenizer, tally: Tally) -> list[PunctuatedWord]:
    """Each word with the lone punctuation after it, so that no chunk is mere punctuation."""
    units: list[PunctuatedWord] = []
    unit: PunctuatedWord = []
    for entry in entries:
        if is_word(entry.text) and not tokenizer.fits_as_letters([entry]):
            tally.drop("words_too_long_for_whisper")
        elif is_word(entry.text):
            unit = [] if units else unit
            if not tokenizer.fits_as_letters([*unit, entry]):
                tally.drop("punctuation_too_long_for_whisper", len(unit))
                unit = []
            unit.append(entry)
            units.append(unit)
        elif tokenizer.fits_as_letters([*unit, entry]):
            unit.append(entry)
        else:
            tally.drop("punctuation_too_long_for_whisper")
    return units


def ends_sentence(unit: PunctuatedWord) -> bool:
    return bool(_SENTENCE_END.search(next(entry.text for entry in reversed(unit) if entry.text)))


def fill_times(times: Times, units: Sequence[PunctuatedWord], length: float) -> npt.NDArray[np.bool_]:
    """Give the units without times their share, by characters, of the stretch between their neighbours.

    Returns which of them have far too little time to have been said.
    """
    sizes = np.array([sum(len(entry.text) + 1 for entry in unit if entry.text) for unit in units])
    found = ~np.isnan(times[:, 0])
    pace = np.diff(times[found]).sum() / sizes[found].sum() if found.any() else np.inf
    unspoken = np.zeros(len(units), dtype=bool)

    def spread(first: int, stop: int, start: float, end: float) -> None:
        edges = start + (end - start) * np.r_[0, sizes[first:stop].cumsum()] / max(1, sizes[first:stop].sum())
        times[first:stop] = np.c_[edges[:-1], edges[1:]]

    for is_found, run in groupby(range(len(units)), lambda index: bool(found[index])):
        if is_found:
            continue
        first, *others = run
        stop = first + 1 + len(others)
        start, end = times[first - 1, 1] if first else 0, times[stop, 0] if stop < len(units) else length
        generous = 2 * pace
        if end - start <= generous * sizes[first:stop].sum() + _LONG_PAUSE_SECONDS:
            spread(first, stop, start, end)
            needed = pace * sizes[first:stop].sum()
            unspoken[first:stop] = found.any() and needed > 3 * (end - start) + _LONG_PAUSE_SECONDS
            continue
        # The stretch must hold a long pause. A transcript is followed well up to one and picked up late after
        # it, so only the rest of a sentence goes before the pause.
        ends = [at for at in range(max(1, first), stop + 1) if ends_sentence(units[at - 1])]
        turn = stop if stop == len(units) else ends[0] if ends and first else first
        spread(first, turn, start, start + generous * sizes[first:turn].sum())
        spread(turn, stop, end - generous * sizes[turn:stop].sum(), end)
    return unspoken
