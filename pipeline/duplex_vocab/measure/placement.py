"""From timed words to the text stream that a trainer writes beside the audio codes.

It is written frame by frame, as in Moshi's section 3.4.4. So it is also the plain version of the cut rate,
which the tests hold the table-based one against.
"""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import private
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.words import is_unspaced_stream, is_word, nfc, runs_on

EPAD, PAD = 0, 3
READ_AS_PADDING = (
    f"Some text encodes to id {EPAD} or {PAD}, which a trainer reads as EPAD or PAD. "
    "Use a tokenizer in Helium's layout, with byte fallback."
)
# A new word replaces the tokens still waiting, or queues behind them; or words move so that none wait.
Mode = Literal["overwrite", "shift", "fit"]
# Text that is further than this from its sound no longer goes with it.
MOVE_LIMIT_MS = 1000
_PLACES_NAMED = 3
# No recording is silent for this long, and writing the PADs up to a stray time could take hours.
_LONGEST_GAP_HOURS = 6


class TokenizedWord(NamedTuple):
    text: str
    frame: int
    ids: list[int]


class Placement(NamedTuple):
    ids: list[int]
    # For each frame, the index of the word whose token it holds.
    owners: list[int | None]
    # For each word, how many of its tokens were written.
    survivors: list[int]


def spoken_words(stream: Stream) -> list[tuple[str, int]]:
    """The stream's words in order of onset, each with its onset in milliseconds."""
    entries = [(nfc(text).strip(), round(start * 1000)) for text, start, _ in stream.words]
    return sorted((entry for entry in entries if is_word(entry[0])), key=lambda entry: entry[1])


def tokenize_stream(
    stream: Stream, encoder: Encoder, encoding: Encoding = "running", frame_ms: int = 80
) -> list[TokenizedWord]:
    """The stream's words in order of onset, each with its frame and the tokens that begin in it."""
    words = spoken_words(stream)
    joins = encoding == "running" and is_unspaced_stream(stream)
    runs: list[list[str]] = []
    for text, _ in words:
        if joins and runs and runs_on(runs[-1][-1], text):
            runs[-1].append(text)
        else:
            runs.append([text])
    ids = tokenize_runs(runs, encoder)
    return [
        TokenizedWord(text, onset // frame_ms, own) for (text, onset), own in zip(words, ids, strict=True)
    ]


def tokenize_runs(runs: list[list[str]], encoder: Encoder) -> list[list[int]]:
    """Each word's tokens, when each run is encoded whole and a token goes to its first character's word."""
    ids: list[list[int]] = []
    opening = {0} if runs and len(runs[0]) > 1 else set()  # running text begins without a space
    for run, encoded in zip(runs, encoder.encode(["".join(run) for run in runs], opening), strict=True):
        boundaries = list(accumulate(map(len, run[:-1])))
        owned: list[list[int]] = [[] for _ in run]
        for token, start in zip(encoded.ids, encoded.starts, strict=True):
            owned[bisect_right(boundaries, start)].append(token)
        ids += owned
    return ids


def place(words: list[TokenizedWord], mode: Mode = "overwrite", frames: int | None = None) -> Placement:
    """Write one token a frame, for `frames` frames or else until the last token. `fit` takes fitted words."""
    placed = Placement([], [], [0] * len(words))
    upcoming = deque(index for index, word in enumerate(words) if word.ids)
    waiting: deque[tuple[int, int]] = deque()
    while (upcoming or waiting) if frames is None else len(placed.ids) < frames:
        while upcoming and words[upcoming[0]].frame <= len(placed.ids):
            index = upcoming.popleft()
            if mode == "overwrite":
                waiting.clear()
            waiting.extend((index, token) for token in words[index].ids)
        owner, token = waiting.popleft() if waiting else (None, PAD)
        if owner is not None:
            placed.survivors[owner] += 1
            if placed.owners and placed.owners[-1] is None:
                placed.ids[-1] = EPAD
        placed.ids.append(token)
        placed.owners.append(owner)
    return placed


@dataclass
class Moves:
    """How far words were moved so that no token is lost, summed over any number of streams."""

    frame_ms: int = 80
    words: int = 0
    moved: int = 0
    over_a_frame: int = 0
    over_limit: int = 0
    total_ms: int = 0
    furthest_ms: int = 0
    # The worst streams: how far a word moved, the recording, and that word's second.
    places: list[tuple[int, str, float]] = field(default_factory=list)

    def add(self, own: Array, placed: Array, recording: str = "") -> None:
        """Count one stream, from each word's own frame and the frame that it got."""
        distance = np.abs(np.subtract(placed, own)) * self.frame_ms
        furthest = int(distance.max(initial=0))
        self.words += len(distance)
        self.moved += int(np.count_nonzero(distance))
        self.over_a_frame += int(np.count_nonzero(distance > self.frame_ms))
        self.total_ms += int(distance.sum())
        self.furthest_ms = max(self.furthest_ms, furthest)
        if furthest > MOVE_LIMIT_MS:
            self.over_limit += int(np.count_nonzero(distance > MOVE_LIMIT_MS))
            place = (furthest, recording, int(own[distance.argmax()]) * self.frame_ms / 1000)
            self.places = sorted([*self.places, place], reverse=True)[:_PLACES_NAMED]

    def __add__(self, other: "Moves") -> "Moves":
        counts = ("words", "moved", "over_a_frame", "over_limit", "total_ms")
        return Moves(
            self.frame_ms,
            **{name: getattr(self, name) + getattr(other, name) for name in counts},
            furthest_ms=max(self.furthest_ms, other.furthest_ms),
            places=sorted(self.places + other.places, reverse=True)[:_PLACES_NAMED],
        )

    def __str__(self) -> str:
        return (
            f"{self.moved:,} words moved ({self.moved / max(self.words, 1):.2%}), "
            f"{self.over_a_frame:,} by over a frame, the furthest by {self.furthest_ms:,} ms"
        )

    def warning(self) -> str | None:
        """Where words moved past the limit, if any did."""
        if not self.over_limit:
            return None
        places = "; ".join(
            f"{private(name)} at {second:.1f} s, by {ms / 1000:.1f} s" for ms, name, second in self.places
        )
        return (
            f"{self.over_limit:,} of {self.words:,} words move by over {MOVE_LIMIT_MS / 1000:g} s "
            f"({places}). The vocabulary is too small for this language, unless those timings are wrong: "
            "add tokens with `duplex-vocab extend --encoding per_word --objective raw`."
        )


class TextStream(NamedTuple):
    """One id a frame, from `start_frame` on: a token, PAD (3), or EPAD (0) just before a token."""

    ids: list[int]
    start_frame: int
    # Each word with its own frame, counted from the start of the recording, and all its tokens.
    words: list[TokenizedWord]
    # For each frame, the index of the word whose token it holds.
    owners: list[int | None]
    # For each word, how many of its tokens were written.
    survivors: list[int]

    @property
    def cut_words(self) -> list[int]:
        return [index for index, word in enumerate(self.words) if self.survivors[index] < len(word.ids)]

    @property
    def tokens_lost(self) -> int:
        return sum(len(word.ids) for word in self.words) - sum(self.survivors)

    @property
    def delays(self) -> dict[int, int]:
        """For each word that begins outside its own frame, by how many frames; early is negative."""
        first: dict[int, int] = {}
        for frame, owner in enumerate(self.owners, self.start_frame):
            if owner is not None:
                first.setdefault(owner, frame - self.words[owner].frame)
        return {index: delay for index, delay in first.items() if delay}


def _check(mode: str, encoding: str, frame_ms: int, frames: int | None) -> None:
    for name, value, kind in (("mode", mode, Mode), ("encoding", encoding, Encoding)):
        if value not in get_args(kind):
            raise InputError(f"There is no {name} {value!r}", f"Choose {' or '.join(get_args(kind))}.")
    if frame_ms < 1:
        raise InputError(f"A frame cannot last {frame_ms} ms", "Give its length in ms; Moshi's is 80.")
    if frames is not None and frames < 0:
        raise InputError(f"A stream cannot have {frames} frames", "Give the number of audio frames.")


def _refuse_stray_times(stream: Stream, trim: bool) -> None:
    times = sorted((time, text) for text, *span in stream.words if is_word(text) for time in span)
    for (earlier, _), (time, text) in pairwise(times if trim else [(0.0, ""), *times]):
        if time - earlier > _LONGEST_GAP_HOURS * 3600:
            raise InputError(
                f"In {stream.recording!r}, the word {text!r} has the time {time:,.2f} s, "
                f"over {_LONGEST_GAP_HOURS} hours after the time before it ({earlier:,.2f} s)",
                "Correct that time, or the unit of all.",
            )


def _fitted(
    stream: Stream, words: list[TokenizedWord], frame_ms: int, within: range | None
) -> list[TokenizedWord]:
    from duplex_vocab.measure.fitting import fit_frames

    onsets = np.array([onset for _, onset in spoken_words(stream)])
    tokens = np.array([len(word.ids) for word in words])
    frames, writes = onsets // frame_ms, tokens > 0
    first, length = (0, None) if within is None else (within.start, len(within))
    if within is not None:  # words after the last frame are lost, as in the other modes
        writes &= frames < within.stop
    frames[writes] = first + fit_frames(onsets[writes] - first * frame_ms, tokens[writes], frame_ms, length)
    return [word._replace(frame=frame) for word, frame in zip(words, frames.tolist(), strict=True)]


def text_stream(
    stream: Stream,
    tokenizer: Encoder | str | Path,
    *,
    mode: Mode = "overwrite",
    encoding: Encoding = "running",
    frame_ms: int = 80,
    frames: int | None = None,
    trim: bool = False,
) -> TextStream:
    """Place each word's tokens from its onset on, one a frame, as in Moshi's section 3.4.4.

    A word's tokens replace those still waiting (`overwrite`) or queue behind them (`shift`); or words
    move, earlier or later, as little as gives every token a frame (`fit`). The stream has `frames` frames,
    or else lasts until every word has ended and every token is written. With `trim` it starts at the EPAD
    before the first word, and not at the start of the recording.
    For many streams, load the tokenizer once with `load_encoder`.
    """
    _check(mode, encoding, frame_ms, frames)
    encoder = tokenizer if isinstance(tokenizer, Encoder) else load_encoder(tokenizer)
    words = tokenize_stream(stream, encoder, encoding, frame_ms)
    if frames is None:
        _refuse_stray_times(stream, trim)
    start = max(words[0].frame - 1, 0) if trim and words else 0
    timed = words
    if mode == "fit" and words:
        timed = _fitted(stream, words, frame_ms, None if frames is None else range(start, start + frames))
        if frames is None:
            start = min(start, max(timed[0].frame - 1, 0))
    moved = [word._replace(frame=word.frame - start) for word in timed]
    placed = place(moved, mode, frames)
    if frames is None:
        end_ms = max((round(end * 1000) for text, _, end in stream.words if is_word(text)), default=0)
        if (spoken := -(-end_ms // frame_ms) - start) > len(placed.ids):
            placed = place(moved, mode, spoken)
    return TextStream(placed.ids, start, words, placed.owners, placed.survivors)
