"""The one routine that every worker runs, on any machine.

A part is a group of a corpus's files that can be read alone. Its recordings fall, in order, into shards of
some minutes each, whatever the number of workers. Each shard is kept as soon as it is finished. An audio file
that is long, or may be transcribed, is a shard by itself and is named by its content, so it is aligned once
whatever else comes to lie beside it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.voices import Omission
from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.core.records import Recording
from duplex_vocab.core.store import digest, file_sha256, read_json, write_json
from duplex_vocab.core.tally import QuietTally, Tally
from duplex_vocab.corpora.audio import audio_seconds
from duplex_vocab.corpora.fetch import Fetched
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.corpora.read import read_source
from duplex_vocab.corpora.timings.native import write_parquet
from duplex_vocab.text.languages import Language, resolve_language

if TYPE_CHECKING:
    from duplex_vocab.align.aligner import Aligner

# Of transcript, in UTF-8: 10,000 bytes are 5 to 12 minutes of speech.
SHARD_BYTES = {"cpu": 10_000, "cuda": 200_000}
# Even a one-word clip costs time and memory.
_CLIP_BYTES = 20
_BYTES_A_SECOND = 18
# A megabyte is half a minute of WAV. A GPU needs more to fill its batches.
_LONG_FILE_BYTES = {"cpu": 10**6, "cuda": 20 * 10**6}
_ABSENT_OR_DAMAGED = (FileNotFoundError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Part:
    source: Source
    files: list[Fetched]
    checkpoint: WhisperFiles
    settings: AlignSettings
    shard_bytes: int
    max_corrupt_share: float
    # Named by everything that shapes the shards in it.
    folder: Path
    # Beside `folder`, and named by the same but for the files. It holds the shards of single recordings.
    singles: Path

    @property
    def language(self) -> Language:
        return resolve_language(self.source.language or "")

    @cached_property
    def _by_name(self) -> dict[str | None, Fetched]:
        return {file.name: file for file in self.files}

    def timings(self, shard: str) -> Path:
        return self.folder.parent / f"{shard}.parquet"

    def account(self, shard: str) -> Path:
        """Written after the shard's timings, with their checksum."""
        return self.folder.parent / f"{shard}.json"

    @property
    def summary(self) -> Path:
        """The shards' names and the reader's account, known once someone has read to the end."""
        return self.folder / "part.json"

    def shard_names(self) -> list[str] | None:
        try:
            return list(read_json(self.summary)["shards"])
        except _ABSENT_OR_DAMAGED:
            return None

    def is_finished(self, shard: str) -> bool:
        try:
            return bool(read_json(self.account(shard))["sha256"] == file_sha256(self.timings(shard)))
        except _ABSENT_OR_DAMAGED:
            return False

    def unfinished(self) -> list[int] | None:
        names = self.shard_names()
        return None if names is None else [n for n, name in enumerate(names) if not self.is_finished(name)]

    def shards(self) -> Iterator[tuple[str, Iterable[Recording]]]:
        tally = QuietTally()
        names: list[str] = []
        clips, filled, long_file = 0, self.shard_bytes, _LONG_FILE_BYTES[self.settings.device]

        def shard_of(recording: Recording) -> str:
            nonlocal clips, filled
            clips += 1
            file = self._by_name.get(recording.file)
            if file and (self.settings.transcribe or file.path.stat().st_size > long_file):
                cues = [list(map(astuple, each)) for each in (recording.segments, recording.dropped_cues)]
                content = [file.sha256, file.name, recording.name, recording.group, cues]
                names.append(f"{self.singles.name}/{digest(content)[:20]}")
                filled = self.shard_bytes
                return names[-1]
            if filled >= self.shard_bytes:
                names.append(f"{self.folder.name}/{len(names):06}")
                filled = 0
            filled += _transcript_bytes(recording)
            return names[-1]

        yield from groupby(read_source(self.source, self.files, tally, self.max_corrupt_share), shard_of)
        write_json(self.summary, {"shards": names, "clips": clips} | _account(tally))

    def seconds(self, recording: Recording) -> float:
        """About how much audio there is to hear, without decoding any."""
        cues = sum(cue.end_s - (cue.start_s or 0) for cue in recording.segments if cue.end_s is not None)
        if (file := self._by_name.get(recording.file)) and (self.settings.transcribe or not cues):
            cues = audio_seconds(file.path)
        return cues or _transcript_bytes(recording) / _BYTES_A_SECOND


def _transcript_bytes(recording: Recording) -> int:
    return _CLIP_BYTES + sum(len(segment.text.encode()) for segment in recording.segments)


def _account(tally: Tally) -> dict[str, Any]:
    return {"dropped": dict(tally.dropped), "warnings": tally.warnings}


@dataclass(frozen=True)
class Task:
    """Every `stripes`-th shard of a part, from the `stripe`-th on."""

    part: Part
    stripe: int = 0
    stripes: int = 1


class Worker:
    """Runs tasks, and loads the model only when one has work left."""

    def __init__(self, lanes: int = 1, gpu: int = 0) -> None:
        self.lanes, self.gpu = lanes, gpu
        self.aligner: Aligner | None = None

    def run(self, task: Task, advance: Callable[[float], object] = lambda seconds: None) -> None:
        part = task.part
        unfinished = part.unfinished()
        if unfinished is not None and all(shard % task.stripes != task.stripe for shard in unfinished):
            return
        for number, (shard, recordings) in enumerate(part.shards()):
            if number % task.stripes == task.stripe and not part.is_finished(shard):
                self._align(part, shard, recordings, advance)

    def _align(
        self, part: Part, shard: str, recordings: Iterable[Recording], advance: Callable[[float], object]
    ) -> None:
        if self.aligner is None or self.aligner.checkpoint != part.checkpoint:
            from duplex_vocab.align.aligner import Aligner

            self.aligner = None  # the last model's memory is free before the next one loads
            self.aligner = Aligner(part.checkpoint, part.settings, self.lanes, self.gpu)
        # Pieces leave out silence and overlap across channels, so their seconds are held to those foretold.
        left = 0.0

        def foretold(recording: Recording) -> Recording:
            nonlocal left
            left += part.seconds(recording)
            return recording

        def step(seconds: float) -> None:
            nonlocal left
            advance(min(seconds, left))
            left = max(0, left - seconds)

        tally, omitted = QuietTally(), list[Omission]()
        options = part.source.options
        streams = self.aligner.align(
            map(foretold, recordings), part.language, tally, step, options, omitted.append
        )
        write_parquet(part.timings(shard), list(streams))
        write_json(
            part.account(shard),
            _account(tally) | {"omitted": omitted, "sha256": file_sha256(part.timings(shard))},
        )
        step(left)
