"""The records that every reader yields, whatever the corpus."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from duplex_vocab.core.errors import InputError

UNKNOWN_LANGUAGE = "und"

# (text, start, end), in seconds from the start of the recording. A plain tuple: corpora hold millions.
Word = tuple[str, float, float]
Samples = npt.NDArray[np.float32]


class Waveform(Protocol):
    """Decoded audio that is sliced like an array of (channels, samples), and need not be in memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Samples: ...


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

    @property
    def seconds(self) -> float | None:
        return max(0, (self.end_s or 0) - (self.start_s or 0)) or None


@dataclass(slots=True)
class Recording:
    """Audio with its transcript. It pickles, and holds no samples until `load_audio` is called."""

    name: str
    language: str
    segments: list[Segment]
    # Takes a sample rate and gives (channels, samples). Stays valid after the reader has moved on.
    load_audio: Callable[[int], Waveform]
    # Clips cut from one talk, or read by one speaker, name it here so that they share a split.
    group: str | None = None
    # The audio's name among its corpus's files, where it is a file of its own.
    file: str | None = None
    # The cues that cleaning left no word of, such as [inaudible].
    dropped_cues: list[Segment] = field(default_factory=list)
    # The files whose channels, side by side, are the recording's. Empty for a clip inside an archive.
    audio: tuple[Path, ...] = ()
    # The files that `read_recording` reads into `segments` and `turns`, each with the channel that it is of.
    transcripts: dict[Path, int | None] = field(default_factory=dict)
    # Who speaks when, without words, from an .rttm.
    turns: list[Segment] = field(default_factory=list)
    # What is already known to be wrong with it when it is listed.
    fault: InputError | None = None

    def stamp(self) -> list[Any]:
        """JSON that changes whenever the recording does. No file is read for it."""
        files = [file_stamp(path) for path in (*self.audio, *self.transcripts)]
        segments = list(map(astuple, self.segments))
        return [self.name, self.group, files, segments, self.fault and str(self.fault)]


def clip_name(stream: Stream) -> str:
    """The audio file that the stream is of. A recording may have several."""
    return str(stream.extra.get("clip") or stream.recording)


def file_stamp(path: Path) -> list[str | int]:
    try:
        status = path.stat()
    except OSError:
        return [str(path)]
    return [str(path), status.st_size, status.st_mtime_ns]
