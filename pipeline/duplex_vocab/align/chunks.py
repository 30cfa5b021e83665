"""Chunks: the audio that Whisper takes at once. Cues are joined into them, and they become records."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt

from duplex_vocab.align.stretches import Span
from duplex_vocab.align.transcript import Entry, count_words
from duplex_vocab.align.voices import SAMPLE_RATE, Track
from duplex_vocab.core.records import Samples, Segment, Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.words import is_word

# A cue that outlasts the audio by more has lost some of its words' speech.
_OVERHANG_SECONDS = 2.0
_PUNCTUATION_MS = 2

Times = npt.NDArray[np.float64]
# A cue's samples, and its text.
CueSpan = tuple[int, int, list[Entry]]


@dataclass(frozen=True)
class Provenance:
    """What the records of one channel say besides their words."""

    clip: str = ""
    group: str | None = None
    # The index; None for mono and for a mix.
    channel: int | None = None
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass
class Chunk:
    """Stretches of one channel, spliced together."""

    track: Track | Samples
    stretches: list[Span]
    entries: list[Entry] = field(default_factory=list)
    origin: Provenance = field(default_factory=Provenance)
    is_transcribed: bool = False

    @cached_property
    def samples(self) -> Samples:
        return np.concatenate([self.track[start:end] for start, end in self.stretches])

    @property
    def length(self) -> int:
        return sum(end - start for start, end in self.stretches)

    @property
    def seconds(self) -> float:
        return self.length / SAMPLE_RATE

    @property
    def has_time_for_its_letters(self) -> bool:
        """Nobody says a letter in under 10 ms."""
        return (
            0 < sum(end - start for start, end in (e.sounded for e in self.entries)) <= self.length // 320 * 2
        )

    def part(self, start_s: float, end_s: float, entries: Sequence[Entry] = ()) -> "Chunk":
        """Between these times of the spliced audio."""
        stretches, start, end = [], round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE)
        for first, last in self.stretches:
            if max(0, start) < min(end, last - first):
                stretches.append((first + max(0, start), min(last, first + end)))
            start, end = start - (last - first), end - (last - first)
        return replace(self, stretches=stretches, entries=list(entries))

    def cues(self) -> Times:
        """Each entry's cue, in seconds from the chunk's start. Only a chunk of one stretch has any."""
        cues = [entry.cue or (0, np.inf) for entry in self.entries]
        return np.array(cues) - self.stretches[0][0] / SAMPLE_RATE

    def unsplice(self, times: Times) -> Times:
        """From words' times in the chunk to the recording's. Each keeps within the stretch at its middle."""
        spans = np.array(self.stretches) / SAMPLE_RATE
        # Stretches that touch are one, since a word may lie across their joint.
        apart = spans[1:, 0] > spans[:-1, 1]
        starts, ends = spans[np.r_[True, apart], 0], spans[np.r_[apart, True], 1]
        spliced_ends = np.cumsum(ends - starts)
        homes = np.searchsorted(spliced_ends[:-1], times.mean(axis=1), side="right")[:, None]
        return np.clip(times + (ends - spliced_ends)[homes], starts[homes], ends[homes])

    def described(self) -> dict[str, Any]:
        """The further keys of its records."""
        origin = self.origin
        extra = {
            "piece": [round(edge / SAMPLE_RATE, 3) for edge in (self.stretches[0][0], self.stretches[-1][1])],
            "clip": origin.group not in (None, origin.clip) and origin.clip,
            "channel": origin.channel is not None and origin.channel + 1,
            "transcribed": self.is_transcribed,
        }
        return {key: value for key, value in (extra | origin.extra).items() if value}


@dataclass
class Timed:
    """What a method finds for a chunk."""

    # (entries, 2): start and end in seconds from the chunk's start. Rows of mere punctuation mean nothing.
    times: Times
    loss: float
    # How far attention strays from the path: over all letters, and over each entry's.
    surprise: float = 0
    entry_surprises: Times | None = None
    mismatch: float | None = None
    # (entries, 2): the loss of each one's tokens under the chunk's audio, and under silence.
    entry_losses: Times | None = None


def segment_span(segment: Segment, length: int) -> Span:
    """In audio of this length."""
    start = max(0, round((segment.start_s or 0) * SAMPLE_RATE))
    end = length if segment.end_s is None else round(segment.end_s * SAMPLE_RATE)
    return start, max(start, min(end, length))


def ordered_cues(
    segments: Sequence[Segment], length: int, split: Callable[[Segment], list[Entry]], tally: Tally
) -> list[CueSpan]:
    spans: dict[Span, list[Entry]] = {}
    tag_cues: list[tuple[int, list[Entry]]] = []
    for segment in segments:
        entries, span = split(segment), segment_span(segment, length)
        words = count_words(entries)
        if not words and not any(entry.tag for entry in entries):
            tally.drop("segments_without_words")
        elif span[0] >= length or (segment.end_s or 0) > length / SAMPLE_RATE + _OVERHANG_SECONDS:
            tally.drop("words_past_the_end_of_the_audio", words)
        elif not words and segment.end_s is not None:
            tag_cues.append((span[0], entries))
        else:
            # Lines without times share one span, and so run on as one text.
            spans.setdefault(span, []).extend(entries)
    cues = [(*span, entries) for span, entries in sorted(spans.items(), key=lambda item: item[0])]
    # A cue of tags alone is not heard, and is only written with the cue before it.
    for start, entries in tag_cues:
        if cues:
            before = max(0, bisect(cues, start, key=lambda cue: cue[0]) - 1)
            cues[before][2].extend(
                replace(e, text="", after_space=False, tag=e.written) for e in entries if e.tag
            )
        else:
            tally.drop("segments_without_words")
    return cues


def join_cues(cues: Sequence[CueSpan], may_join: Callable[[CueSpan, CueSpan], bool]) -> list[CueSpan]:
    """Neighbours become one. A cue that ends within the one before stays apart, since its words overlap."""
    joined: list[CueSpan] = []
    last = 0
    for start, end, entries in cues:
        if joined and end < joined[last][1]:
            joined.append((start, end, entries))
        elif joined and may_join(joined[last], (start, end, entries)):
            joined[last] = joined[last][0], end, joined[last][2] + entries
        else:
            joined.append((start, end, entries))
            last = len(joined) - 1
    return joined


def gather_stretches(
    stretches: Sequence[Span], seconds: float, reach_seconds: float = np.inf
) -> list[list[Span]]:
    """Runs that add up to at most `seconds` and lie within `reach_seconds`, cut at long pauses."""
    runs, first = [], 0
    while first < len(stretches):
        stop, total = first + 1, stretches[first][1] - stretches[first][0]
        while stop < len(stretches):
            start, end = stretches[stop]
            total += end - start
            if total > seconds * SAMPLE_RATE or end - stretches[first][0] > reach_seconds * SAMPLE_RATE:
                stop = longest_pause(stretches, range((first + 4 * stop + 4) // 5, stop + 1))
                break
            stop += 1
        runs.append(list(stretches[first:stop]))
        first = stop
    return runs


def longest_pause(stretches: Sequence[Span], among: Sequence[int]) -> int:
    """Which of these stretches follows the longest pause; of equals, the last."""
    return max(among, key=lambda index: (stretches[index][0] - stretches[index - 1][1], index))


def chunk_streams(chunk: Chunk, timed: Timed, blank: Stream, with_evidence: bool = False) -> Iterator[Stream]:
    """One stream for each speaker of the chunk. `blank` has what all records of a run share."""
    entries, origin, described = chunk.entries, chunk.origin, chunk.described()
    times = np.rint(chunk.unsplice(timed.times) * 1000).astype(int).tolist()
    _place_tags(entries, times, *(round(1000 * edge) for edge in described["piece"]))
    _place_punctuation([is_word(entry.text) or bool(entry.tag) for entry in entries], times)
    unnamed = None if origin.channel is None else f"channel{origin.channel + 1}"
    by_speaker: dict[str | None, list[int]] = {}
    for index, entry in enumerate(entries):
        by_speaker.setdefault(entry.speaker or unnamed, []).append(index)
    for speaker, own in by_speaker.items():
        if any(entry.tag for entry in entries):
            own.sort(key=lambda index: times[index][0])
        words: list[Word] = [(entries[at].written, times[at][0] / 1000, times[at][1] / 1000) for at in own]
        extra = dict(described)
        if collapsed := sum(end <= start and is_word(text) for text, start, end in words):
            extra["zero_length_words"] = collapsed
        if timed.mismatch is not None:
            extra["mismatch"] = round(timed.mismatch, 3)
        evidence = {"word_losses": timed.entry_losses, "word_surprises": timed.entry_surprises}
        if with_evidence:
            extra |= {key: each[own].round(3).tolist() for key, each in evidence.items() if each is not None}
            extra["surprise"] = round(timed.surprise, 3)
        yield replace(
            blank,
            recording=origin.group or origin.clip,
            words=words,
            speaker=speaker,
            loss=round(timed.loss, 4),
            extra=extra,
        )


def _place_tags(entries: Sequence[Entry], times: list[list[int]], start: int, end: int) -> None:
    """A tag takes its cue if that has no words, and else what its cue holds of the gap between two words."""
    words = [index for index, entry in enumerate(entries) if is_word(entry.text)]
    for before, after in zip([-1, *words], [*words, len(entries)], strict=True):
        opens = times[before][1] if before >= 0 else start
        closes = times[after][0] if after < len(entries) else end
        tags = [index for index in range(before + 1, after) if entries[index].tag]
        for (cue, fills), run in groupby(
            tags, lambda at: (entries[at].cue, entries[at].is_cue_without_words)
        ):
            span = np.array(cue or (0, end / 1000)) * 1000
            first, last = span if fills else span.clip(opens, closes)
            shares = list(run)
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
