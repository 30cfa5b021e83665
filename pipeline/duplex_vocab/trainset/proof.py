"""What the trainer's rule gives on a training set's files. They are saved, so a new field needs a default."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from duplex_vocab.core.tally import drop_phrases
from duplex_vocab.measure.placement import Moves

LosslessMode = Literal["fit", "shift"]


@dataclass
class Proof:
    """What the trainer's rule gave on the files as written. It counts the main speaker alone."""

    mode: LosslessMode
    chunk_seconds: float
    files: int = 0
    words: int = 0
    tokens: int = 0
    tokens_lost: int = 0
    # With every word left in its own frame.
    tokens_lost_unmoved: int = 0
    moves: dict[str, Moves] = field(default_factory=lambda: {"shift": Moves(), "fit": Moves()})
    # Of each chunk, the frames that are set aside for a prefix; then the longest prefix, and the frames of
    # audio that prefixes push out.
    prefix_frames: int = 0
    longest_prefix: int = 0
    speech_frames_lost: int = 0

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Proof":
        """The inverse of `dataclasses.asdict`, also after JSON."""
        return TypeAdapter(cls).validate_python(fields)

    def add(self, other: "Proof") -> None:
        for count in ("files", "words", "tokens", "tokens_lost", "tokens_lost_unmoved", "speech_frames_lost"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        self.moves = {mode: moves + other.moves[mode] for mode, moves in self.moves.items()}
        self.prefix_frames = max(self.prefix_frames, other.prefix_frames)
        self.longest_prefix = max(self.longest_prefix, other.longest_prefix)

    def lines(self) -> Iterator[str]:
        yield (
            f"Replayed the trainer's rule on {self.files:,} files, in chunks of {self.chunk_seconds:g} s: "
            f"{self.words:,} words of the main speaker, {self.tokens:,} tokens, "
            f"{self.tokens_lost:,} tokens lost."
        )
        if self.longest_prefix:
            yield (
                f"  prefix: up to {self.longest_prefix} frames, of {self.prefix_frames} set aside in each "
                f"chunk; {self.speech_frames_lost:,} frames of speech lost"
            )
        share = self.tokens_lost_unmoved / max(self.tokens, 1)
        yield f"  overwrite: would have dropped {self.tokens_lost_unmoved:,} of them ({share:.2%})"
        for mode, moves in self.moves.items():
            written = " (written)" if mode == self.mode else ""
            yield f"  {mode}{written}: {moves}"


@dataclass
class TrainingFacts:
    proof: Proof
    # Whether the checkpoint was grafted too.
    checkpoint: bool = False
    # Recordings and seconds of audio, by "train" and "eval". With both channels, the seconds count twice.
    recordings: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    chunks: dict[str, int] = field(default_factory=dict)
    linked_files: int = 0
    transcribed_words: int = 0
    # Words of pieces over their loss limit that were kept, with their audio.
    doubtful_words: int = 0
    silenced_seconds: float = 0
    dropped: dict[str, int] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        for split, count in self.recordings.items():
            yield f"{split}.jsonl: {count:,} recordings, {self.seconds[split] / 3600:.2f} hours."
        converted = self.proof.files - self.linked_files
        yield f"Audio files: {self.linked_files:,} linked, {converted:,} converted."
        if self.transcribed_words:
            yield f"Whisper wrote {self.transcribed_words:,} of the words, so expect errors in them."
        if self.doubtful_words:
            yield (
                f"Kept both words and audio of pieces over their loss limit: {self.doubtful_words:,} words. "
                "--within-limit keeps neither."
            )
        if self.silenced_seconds:
            yield f"Silenced {self.silenced_seconds:,.1f} s of the main speaker that have no words."
        yield from (f"Left out: {phrase}." for phrase in drop_phrases(self.dropped))
