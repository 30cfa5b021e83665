"""From an aligned piece to timings records."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import numpy.typing as npt

from duplex_vocab.align.transcript import Entry, split_entries
from duplex_vocab.core.records import Samples, Segment, Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import is_word

# Cutting a recording into pieces that Whisper can take whole.


SAMPLE_RATE = 16_000
FRAME_SAMPLES = 320
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
WINDOW_FRAMES = 1500
# A cue that outlasts the audio by more has lost some of its words' speech.
_OVERHANG_SECONDS = 2.0

Times = npt.NDArray[np.float64]
# A first sample, and the one after the last.
Span = tuple[int, int]


@dataclass(slots=True)
class Piece:
    entries: list[Entry]
    samples: Samples
    # The first sample's place in the recording.
    offset: int = 0

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def frames(self) -> int:
        return len(self.samples) // FRAME_SAMPLES

    @property
    def has_time_for_its_letters(self) -> bool:
        """Nobody says a letter in under 10 ms."""
        return 0 < sum(end - start for start, end in (e.sounded for e in self.entries)) <= 2 * self.frames


@dataclass(slots=True)
class Timed:
    # (entries, 2): start and end in seconds from the piece's start. Rows of mere punctuation mean nothing.
    times: Times
    loss: float


def count_words(entries: Sequence[Entry]) -> int:
    return sum(is_word(entry.text) for entry in entries)


def segment_span(segment: Segment, length: int) -> Span:
    """In audio of this length."""
    start = max(0, round((segment.start_s or 0) * SAMPLE_RATE))
    end = length if segment.end_s is None else round(segment.end_s * SAMPLE_RATE)
    return start, max(start, min(end, length))


def join_segments(
    segments: Sequence[Segment],
    samples: Samples,
    language: Language,
    seconds: float,
    fits: Callable[[Sequence[Entry]], bool],
    is_parted: Callable[[int, int], bool],
    tally: Tally,
    reserve: Collection[str] = (),
) -> Iterator[Piece]:
    """Join neighbours while they last at most `seconds`, their tokens fit, and the gap does not part them.

    One segment that is too long by itself comes out alone, for `longform` to divide.
    """
    spans = _spans(segments, len(samples), language, tally, reserve)
    if not spans:
        return
    start, end, entries = spans[0]
    for next_start, next_end, more in spans[1:]:
        if (
            max(end, next_end) - start <= seconds * SAMPLE_RATE
            and fits(entries + more)
            and not is_parted(end, next_start)
        ):
            end, entries = max(end, next_end), entries + more
        else:
            # A copy, so that a waiting piece does not hold its whole recording in memory.
            yield Piece(entries, samples[start:end].copy(), start)
            start, end, entries = next_start, next_end, more
    yield Piece(entries, samples[start:end].copy(), start)


def _spans(
    segments: Sequence[Segment], length: int, language: Language, tally: Tally, reserve: Collection[str]
) -> list[tuple[int, int, list[Entry]]]:
    """The segments in order of time, as first sample, end and entries."""
    spans: dict[Span, list[Entry]] = {}
    tag_cues: list[tuple[int, list[Entry]]] = []
    for segment in segments:
        entries = split_entries(segment, language, reserve)
        words = count_words(entries)
        span = segment_span(segment, length)
        if not words and not any(entry.tag for entry in entries):
            tally.drop("segments_without_words")
        elif span[0] >= length or (segment.end_s or 0) > length / SAMPLE_RATE + _OVERHANG_SECONDS:
            tally.drop("words_past_the_end_of_the_audio", words)
        elif not words and segment.end_s is not None:
            tag_cues.append((span[0], entries))
        else:
            # Lines without times share one span, and so run on as one text.
            spans.setdefault(span, []).extend(entries)
    ordered = [(*span, entries) for span, entries in sorted(spans.items(), key=lambda item: item[0][0])]
    # A cue of tags alone is not heard, and is only written with the cue before it.
    for start, entries in tag_cues:
        if ordered:
            before = max(0, bisect(ordered, start, key=lambda span: span[0]) - 1)
            ordered[before][2].extend(
                Entry("", False, e.speaker, replace(e.tag, text=e.written)) for e in entries if e.tag
            )
        else:
            tally.drop("segments_without_words")
    return ordered


_PUNCTUATION_MS = 2


@dataclass(frozen=True)
class Provenance:
    """What a piece's records say besides their words."""

    clip: str
    group: str | None
    language: str
    model: str
    method: str
    audio: str | None = None
    heard_as: str | None = None
    # The index; None for mono and for a mix.
    channel: int | None = None
    # Of a transcribed piece: the stretches of the recording that its samples are spliced from.
    stretches: Sequence[Span] = ()

    @property
    def channel_number(self) -> int | None:
        return None if self.channel is None else self.channel + 1


def piece_streams(piece: Piece, timed: Timed, origin: Provenance) -> Iterator[Stream]:
    """One stream for each speaker of the piece."""
    start_s = piece.offset / SAMPLE_RATE
    seconds, edges = timed.times + start_s, np.array([start_s, start_s + piece.seconds])
    if origin.stretches:
        seconds = unsplice(seconds, origin.stretches)
        inward = np.array([[0, 1], [-1, 0]]) / SAMPLE_RATE
        edges = unsplice(edges[:, None] + inward, origin.stretches).diagonal()
    times = np.rint(seconds * 1000).astype(int).tolist()
    _place_tags(piece.entries, times, *np.rint(edges * 1000).astype(int).tolist())
    _place_punctuation([is_word(entry.text) or bool(entry.tag) for entry in piece.entries], times)
    unnamed = None if origin.channel is None else f"channel{origin.channel_number}"
    by_speaker: dict[str | None, list[Word]] = {}
    for entry, (start, end) in zip(piece.entries, times, strict=True):
        by_speaker.setdefault(entry.speaker or unnamed, []).append((entry.written, start / 1000, end / 1000))
    for speaker, words in by_speaker.items():
        if any(entry.tag for entry in piece.entries):
            words.sort(key=lambda word: word[1])
        extra = {
            "piece": [round(edge, 3) for edge in edges.tolist()],
            "clip": origin.group not in (None, origin.clip) and origin.clip,
            "audio": origin.audio,
            "channel": origin.channel_number,
            "transcribed": bool(origin.stretches),
            "heard_as": origin.heard_as,
            "zero_length_words": sum(end <= start and is_word(text) for text, start, end in words),
        }
        yield Stream(
            origin.group or origin.clip,
            origin.language,
            words,
            speaker,
            round(timed.loss, 4),
            model=origin.model,
            method=origin.method,
            extra={key: value for key, value in extra.items() if value},
        )


def unsplice(times: Times, stretches: Sequence[Span]) -> Times:
    """From words' times in spliced audio to the recording's. Each keeps within the speech at its middle."""
    spans = np.array(stretches) / SAMPLE_RATE
    # Stretches that touch are one, since a word may lie across their joint.
    apart = spans[1:, 0] > spans[:-1, 1]
    starts, ends = spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]
    spliced_ends = np.cumsum(ends - starts)
    homes = np.searchsorted(spliced_ends[:-1], times.mean(axis=1), side="right")[:, None]
    return np.clip(times + (ends - spliced_ends)[homes], starts[homes], ends[homes])


def _place_tags(entries: Sequence[Entry], times: list[list[int]], start: int, end: int) -> None:
    """A tag takes its cue if that has no words, and else what its cue holds of the gap between two words."""
    words = [index for index, entry in enumerate(entries) if is_word(entry.text)]
    for before, after in zip([-1, *words], [*words, len(entries)], strict=True):
        opens = times[before][1] if before >= 0 else start
        closes = times[after][0] if after < len(entries) else end
        tags = [(index, tag) for index in range(before + 1, after) if (tag := entries[index].tag)]
        for (cue_start, cue_end, fills), run in groupby(
            tags, lambda each: (each[1].start_s, each[1].end_s, each[1].fills_its_cue)
        ):
            span = np.array([cue_start or 0, end / 1000 if cue_end is None else cue_end]) * 1000
            first, last = span if fills else span.clip(opens, closes)
            shares = [index for index, _ in run]
            cuts = np.linspace(first, last, len(shares) + 1).round().astype(int).tolist()
            for place, index in enumerate(shares):
                times[index] = cuts[place : place + 2]


def _place_punctuation(spoken: list[bool], times: list[list[int]]) -> None:
    """Punctuation that stood alone takes the last moment of the word before it, and moves no onset."""
    first = spoken.index(True)
    for index in range(first - 1, -1, -1):
        times[index] = [max(0, times[index + 1][0] - _PUNCTUATION_MS), times[index + 1][0]]
    words = [index for index, is_spoken in enumerate(spoken) if is_spoken]
    for word, following in zip(words, [*words[1:], len(times)], strict=True):
        start, end = times[word]
        step = min(_PUNCTUATION_MS, (end - start) // (following - word))
        for index in range(following - 1, word, -1):
            times[index] = [end - step, end]
            end -= step
        times[word][1] = end
