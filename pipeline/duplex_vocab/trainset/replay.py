"""What kyutai-labs/moshi-finetune makes of a training file, in its own floating-point arithmetic.

This shares nothing with the code that places words, so that it can check it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

MAIN_SPEAKER = "SPEAKER_MAIN"
_FRAME_RATE = 12.5


class Kept(NamedTuple):
    """An entry that the trainer reads."""

    text: str
    # Counted over whole chunks laid end to end.
    frame: int
    tokens: int


def replay(
    alignments: Sequence[Any], seconds: float, chunk_seconds: float, count_tokens: Callable[[str], int]
) -> Iterator[Kept]:
    """Each entry of the main speaker that reaches a chunk, with the number of its tokens that survive.

    The trainer would keep tokens after the audio's end, beside no sound. Here they count as lost.
    """
    onsets = [start for _, (start, _), _ in alignments]
    chunk_frames, position, first_frame = math.ceil(chunk_seconds * _FRAME_RATE), 0.0, 0
    while position < seconds:
        origin = float(np.float32(position))  # as its audio reader, sphn, stores it
        inside = alignments[bisect_left(onsets, origin) : bisect_left(onsets, origin + chunk_seconds)]
        entries = [
            (text.strip(), math.floor((start - origin) * _FRAME_RATE))
            for text, (start, end), speaker in sorted(inside, key=lambda entry: entry[1][0])
            if speaker == MAIN_SPEAKER and start - origin < end - origin
        ]
        frames = min(chunk_frames, math.ceil(round((seconds - origin) * _FRAME_RATE, 6)))
        stops = [min(frame, frames) for _, frame in entries[1:]] + [frames]
        for (text, frame), stop in zip(entries, stops, strict=False):
            yield Kept(text, first_frame + frame, max(0, min(count_tokens(text), stop - frame)))
        position, first_frame = position + chunk_seconds, first_frame + chunk_frames
