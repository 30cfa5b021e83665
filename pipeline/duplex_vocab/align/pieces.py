"""Cutting a recording into pieces that Whisper can take whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from duplex_vocab.align.transcript import Entry, split_entries
from duplex_vocab.records import Recording, Samples
from duplex_vocab.tally import Tally
from duplex_vocab.text.languages import Language
from duplex_vocab.text.normalize import is_word

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 320
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
WINDOW_FRAMES = 1500
# A cue that outlasts the audio by more has lost some of its words' speech.
_OVERHANG_SECONDS = 2.0

Times = npt.NDArray[np.float64]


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


def join_segments(
    recording: Recording,
    audio: Samples,
    language: Language,
    seconds: float,
    fits: Callable[[Sequence[Entry]], bool],
    tally: Tally,
) -> Iterator[Piece]:
    """Join neighbours while they last at most `seconds` and their tokens fit.

    One segment that is too long by itself comes out alone, for `longform` to divide.
    """
    channels = dict.fromkeys(segment.channel for segment in recording.segments)
    for channel in channels:
        spans = _spans(recording, channel, audio, language, tally)
        if not spans:
            continue
        samples = audio.mean(axis=0) if channel is None else audio[channel % len(audio)]
        start, end, entries = spans[0]
        for next_start, next_end, more in spans[1:]:
            if max(end, next_end) - start <= seconds * SAMPLE_RATE and fits(entries + more):
                end, entries = max(end, next_end), entries + more
            else:
                # A copy, so that a waiting piece does not hold its whole recording in memory.
                yield Piece(entries, samples[start:end].copy(), start)
                start, end, entries = next_start, next_end, more
        yield Piece(entries, samples[start:end].copy(), start)


def _spans(
    recording: Recording, channel: int | None, audio: Samples, language: Language, tally: Tally
) -> list[tuple[int, int, list[Entry]]]:
    """One channel's segments in order of time, as first sample, end and entries."""
    length = audio.shape[1]
    spans: dict[tuple[int, int], list[Entry]] = {}
    for segment in recording.segments:
        if segment.channel != channel:
            continue
        entries = split_entries(segment, language)
        words = count_words(entries)
        start = max(0, round((segment.start_s or 0) * SAMPLE_RATE))
        end = length if segment.end_s is None else round(segment.end_s * SAMPLE_RATE)
        if not words:
            tally.drop("segments_without_words")
        elif channel is not None and len(audio) > 1 and not 0 <= channel < len(audio):
            tally.drop("words_on_a_missing_channel", words)
        elif start >= length or end > length + _OVERHANG_SECONDS * SAMPLE_RATE:
            tally.drop("words_past_the_end_of_the_audio", words)
        else:
            # Lines without times share one span, and so run on as one text.
            spans.setdefault((start, max(start, min(end, length))), []).extend(entries)
    return [(*span, entries) for span, entries in sorted(spans.items(), key=lambda item: item[0][0])]
