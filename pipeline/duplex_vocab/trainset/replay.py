"""What a trainer makes of a training file, in its own floating-point arithmetic.

This shares no arithmetic with the code that places words, so that it can check it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duplex_vocab.trainset.trainers import FRAME_RATE, KYUTAI, Chunks

MAIN_SPEAKER = KYUTAI.main_speaker


class Kept(NamedTuple):
    """An entry of the main speaker, with the number of its tokens that survive."""

    text: str
    # Counted over the chunks' steps laid end to end. None for an entry that reaches no chunk.
    frame: int | None
    tokens: int


def replay(
    alignments: Sequence[Any],
    seconds: float,
    chunks: Chunks,
    count_tokens: Callable[[str], int],
    main_speaker: str = MAIN_SPEAKER,
    prefix: int = 0,
) -> list[Kept]:
    """Each entry of the main speaker, in the file's order. `prefix` counts the frames of this file's own.

    The trainer would keep tokens after the audio's end, beside no sound. Here they count as lost.
    """
    onsets = [start for _, (start, _), _ in alignments]
    kept = {
        index: Kept(text.strip(), None, 0)
        for index, (text, _, speaker) in enumerate(alignments)
        if speaker == main_speaker
    }
    step, position, first_frame = chunks.step_seconds, 0.0, 0
    step_frames, last = _frames(step), max(onsets, default=0)
    while position < min(seconds, last + step):
        origin = float(np.float32(position))  # as its audio reader, sphn, stores it
        inside = range(bisect_left(onsets, origin), bisect_left(onsets, origin + step))
        entries = [
            (index, math.floor((onsets[index] - origin) * FRAME_RATE))
            for index in sorted(inside, key=onsets.__getitem__)
            if index in kept and onsets[index] - origin < alignments[index][1][1] - origin
        ]
        frames = min(step_frames, _frames(seconds - origin), chunks.frames - prefix)
        stops = [min(frame, frames) for _, frame in entries[1:]] + [frames]
        for (index, frame), stop in zip(entries, stops, strict=False):
            text = kept[index].text
            # In a file that is not sorted, a word can also begin before its chunk.
            room = max(0, stop - max(frame, 0))
            kept[index] = Kept(text, first_frame + max(frame, 0), min(count_tokens(text), room))
        position, first_frame = position + step, first_frame + step_frames
    return list(kept.values())


def speech_frames_lost(seconds: float, chunks: Chunks, prefix: int) -> int:
    """The frames of audio that a prefix of this length pushes out of the chunks' ends."""
    whole, rest = divmod(seconds, chunks.step_seconds)
    room = chunks.frames - prefix
    return int(whole) * max(0, _frames(chunks.step_seconds) - room) + max(0, _frames(rest) - room)


def _frames(seconds: float) -> int:
    return math.ceil(round(seconds * FRAME_RATE, 6))
