"""The records that every reader yields, whatever the corpus."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

UNKNOWN_LANGUAGE = "und"

# (text, start, end), in seconds from the start of the recording. A plain tuple: corpora hold millions.
Word = tuple[str, float, float]
Samples = npt.NDArray[np.float32]


@dataclass(slots=True)
class Stream:
    """One speaker's words in one piece or recording."""

    recording: str
    language: str
    words: list[Word]
    speaker: str | None = None
    loss: float | None = None
    loss_limit: float | None = None
    model: str | None = None
    method: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class TextLine:
    """A line of text, or one entry of a word-count list."""

    text: str
    count: int = 1
    # Lines of one document share a split. Where the document is a recording, this is its name.
    document: str | None = None
    # How long the line took to say, where the corpus knows.
    seconds: float | None = None
    # The count sums many unrelated uses, so it is split by a draw and not as a whole.
    is_word_count: bool = False


@dataclass(slots=True)
class Segment:
    """A stretch of transcript. Without times it spans the whole recording."""

    text: str
    start_s: float | None = None
    end_s: float | None = None
    speaker: str | None = None
    # The index of the audio channel that holds this speaker, where the transcript says.
    channel: int | None = None


@dataclass(slots=True)
class Recording:
    """Audio with its transcript, decoded only on demand."""

    name: str
    language: str
    segments: list[Segment]
    # Takes a sample rate and gives (channels, samples). Stays valid after the reader has moved on.
    load_audio: Callable[[int], Samples]
    # Clips cut from one talk, or read by one speaker, name it here so that they share a split.
    group: str | None = None
    # The audio's name among its corpus's files, where it is a file of its own.
    file: str | None = None
    # The cues that cleaning left no word of, such as [inaudible].
    dropped_cues: list[Segment] = field(default_factory=list)
