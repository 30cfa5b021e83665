"""The figures of a training set. They are saved in summary.json, so a new field needs a default."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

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

    def lines(self) -> Iterator[str]:
        yield (
            f"Replayed the trainer's rule on {self.files:,} files, in chunks of {self.chunk_seconds:g} s: "
            f"{self.words:,} words of the main speaker, {self.tokens:,} tokens, "
            f"{self.tokens_lost:,} tokens lost."
        )
        share = self.tokens_lost_unmoved / max(self.tokens, 1)
        yield f"  overwrite: would have dropped {self.tokens_lost_unmoved:,} of them ({share:.2%})"
        for mode, moves in self.moves.items():
            yield f"  {mode}{' (written)' * (mode == self.mode)}: {moves}"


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
