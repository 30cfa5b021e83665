"""From timed words to the text stream that a trainer writes beside the audio codes.

It is written frame by frame, as in Moshi's section 3.4.4. So it is also the plain version of the cut rate,
which the tests hold the table-based one against.

`shift_frames` and `fit_frames` give every token a frame, by queueing or by the least movement. Both take one
stream's words in order, each with at least one token. No word begins before frame 0, reaches past `end`, or
crosses a multiple of `chunk` frames. Where the tokens outnumber the frames, the last overrun.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import numpy.typing as npt
from numba import njit

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream, Word
from duplex_vocab.core.tally import private
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.rule import Encoding, Framing
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.words import is_unspaced_stream, is_word, nfc, runs_on

EPAD, PAD = 0, 3
READ_AS_PADDING = (
    f"Some text encodes to id {EPAD} or {PAD}, which a trainer reads as EPAD or PAD. "
    "Use a tokenizer in Helium's layout, with byte fallback."
)
Mode = Literal["overwrite", "shift", "fit"]
# Text that is further than this from its sound no longer goes with it.
MOVE_LIMIT_MS = 1000
_PLACES_NAMED = 3
# No recording is silent for this long, and writing the PADs up to a stray time could take hours.
_LONGEST_GAP_HOURS = 6

_UNLIMITED = 2**60
# How many frames to either side of the regression the search around chunks' ends looks. Only a queue
# longer than this, which is 5 s, can hide a better answer; searching all of it would take quadratic time.
_REACH = 64


class Placing(Framing):
    mode: Mode = "overwrite"
    """A new word replaces the tokens still waiting (`overwrite`) or queues behind them (`shift`);
    or words move as little as gives every token a frame (`fit`)."""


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


def refuse_stray_times(name: str, words: Iterable[Word], from_zero: bool = True) -> None:
    times = sorted((time, text) for text, *span in words for time in span)
    for (earlier, _), (time, text) in pairwise([(0.0, ""), *times] if from_zero else times):
        if time - earlier > _LONGEST_GAP_HOURS * 3600:
            raise InputError(
                f"In {name!r}, the word {text!r} has the time {time:,.2f} s, "
                f"over {_LONGEST_GAP_HOURS} hours after the time before it ({earlier:,.2f} s)",
                "Correct that time, or the unit of all.",
            )


def _fitted(
    stream: Stream, words: list[TokenizedWord], frame_ms: int, within: range | None
) -> list[TokenizedWord]:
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
    Placing.of(mode=mode, encoding=encoding, frame_ms=frame_ms)
    if frames is not None and frames < 0:
        raise InputError(f"A stream cannot have {frames} frames", "Give the number of audio frames.")
    encoder = tokenizer if isinstance(tokenizer, Encoder) else load_encoder(tokenizer)
    words = tokenize_stream(stream, encoder, encoding, frame_ms)
    if frames is None:
        refuse_stray_times(stream.recording, (word for word in stream.words if is_word(word[0])), not trim)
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


def shift_frames(
    frames: npt.ArrayLike, tokens: npt.ArrayLike, end: int | None = None, chunk: int | None = None
) -> Array:
    """Each word waits for the one before it. Only the recording's end can make a word early."""
    frames, tokens, chunk = np.array(frames, np.int64), np.array(tokens, np.int64), chunk or _UNLIMITED
    _push_later(frames, tokens, chunk)
    if end is not None:
        _push_earlier(frames, tokens, end, chunk)
        _push_later(frames, tokens, chunk)
    return frames


def fit_frames(
    onsets_ms: npt.ArrayLike,
    tokens: npt.ArrayLike,
    frame_ms: int = 80,
    end: int | None = None,
    chunk: int | None = None,
) -> Array:
    """The frames whose middles are nearest to the onsets, by least squares."""
    onsets_ms, tokens = np.array(onsets_ms, np.int64), np.array(tokens, np.int64)
    regressed = fit_streams(onsets_ms, tokens, np.zeros(len(tokens), np.int64), frame_ms)
    frames, end = shift_frames(regressed, tokens, end, chunk), _UNLIMITED if end is None else end
    if chunk is None or (frames + tokens > end).any() or np.array_equal(frames, regressed):
        return frames
    # A word on a chunk's end may go to either side, which no regression expresses. The best frames lie
    # between those of moving words only earlier and only later, and for most words the two are the same.
    earliest, latest = onsets_ms // frame_ms, onsets_ms // frame_ms
    _push_earlier(earliest, tokens, end, chunk)
    _push_later(latest, tokens, chunk)
    lowest = np.clip(earliest, np.maximum(frames - _REACH, 0), frames)
    widths = np.clip(latest, frames, np.minimum(frames + _REACH, end - tokens)) - lowest + 1
    choices, costs = np.empty(widths.sum(), np.uint8), np.zeros((2, 2 * _REACH + 1))
    _search(onsets_ms, tokens, frame_ms, chunk, lowest, widths, choices, costs, frames)
    return frames


def fit_streams(onsets_ms: Array, tokens: Array, stream: Array, frame_ms: int) -> Array:
    """`fit_frames` without an end or chunks, for many streams at once. `stream` numbers them, rising."""
    before = np.cumsum(tokens) - tokens
    before -= before[np.searchsorted(stream, stream)]
    # Less the tokens before each word, frames must not fall. Rounding that regression down is optimal.
    sums, sizes = (onsets_ms - before * frame_ms).astype(np.int64), np.ones(len(tokens), np.int64)
    pools = _pool(sums, sizes, stream.astype(np.int64))
    sums, sizes = sums[:pools], sizes[:pools]
    return np.asarray(before + np.repeat(np.maximum(sums // (sizes * frame_ms), 0), sizes))


# The compiled loops fill arrays that they are given: numba takes seconds to compile array expressions.
@njit(cache=True)
def _pool(sums: Array, sizes: Array, stream: Array) -> int:
    """Isotonic regression by pooling adjacent violators. The pools take the first places of the arrays."""
    pools = 0
    for word in range(len(sums)):
        total, size, own = sums[word], 1, stream[word]
        while pools and stream[pools - 1] == own and sums[pools - 1] / sizes[pools - 1] > total / size:
            pools -= 1
            total, size = total + sums[pools], size + sizes[pools]
        sums[pools], sizes[pools], stream[pools] = total, size, own
        pools += 1
    return pools


@njit(cache=True)
def _overhang(frame: int, tokens: int, chunk: int) -> int:
    """The tokens past the chunk's end. A word longer than a chunk loses least at a chunk's start."""
    return frame % chunk + min(tokens, chunk) - chunk


@njit(cache=True)
def _push_later(frames: Array, tokens: Array, chunk: int) -> None:
    free = 0
    for word in range(len(frames)):
        frame = max(frames[word], free)
        if _overhang(frame, tokens[word], chunk) > 0:
            frame += chunk - frame % chunk
        frames[word], free = frame, frame + tokens[word]


@njit(cache=True)
def _push_earlier(frames: Array, tokens: Array, end: int, chunk: int) -> None:
    for word in range(len(frames) - 1, -1, -1):
        frame = min(frames[word], end - tokens[word])
        frames[word] = end = frame - max(_overhang(frame, tokens[word], chunk), 0)


@njit(cache=True)
def _search(
    onsets_ms: Array,
    tokens: Array,
    frame_ms: int,
    chunk: int,
    lowest: Array,
    widths: Array,
    choices: Array,
    costs: Array,
    frames: Array,
) -> None:
    """Dynamic programming over each word's `widths` frames from `lowest` on. Ties go to the later frame.

    For each such frame, `choices` gets the best one up to it, and `costs` its cost with the words before.
    """
    row = 0
    for word in range(len(tokens)):
        least, best = np.inf, 0
        for choice in range(widths[word]):
            frame = lowest[word] + choice
            room = min(frame - tokens[word - 1] - lowest[word - 1], widths[word - 1] - 1) if word else 0
            if room >= 0 and _overhang(frame, tokens[word], chunk) <= 0:
                miss = (frame + 0.5) * frame_ms - onsets_ms[word]
                cost = costs[word % 2, room] + miss * miss
                if cost <= least:
                    least, best = cost, choice
            costs[1 - word % 2, choice], choices[row + choice] = least, best
        row += widths[word]
    free = _UNLIMITED
    for word in range(len(tokens) - 1, -1, -1):
        row -= widths[word]
        room = min(free - tokens[word] - lowest[word], widths[word] - 1)
        frames[word] = free = lowest[word] + choices[row + room]
