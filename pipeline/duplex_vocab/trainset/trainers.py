"""The trainers: their settings, chunks and audio, and the proof that they keep every token."""

import gc
import math
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from duplex_vocab.align.stretches import Seconds
from duplex_vocab.align.voices import gate
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples, Waveform
from duplex_vocab.corpora.audio import BLOCK_SAMPLES, open_container
from duplex_vocab.measure.placement import Moves
from duplex_vocab.measure.word_table import Array

FRAME_MS = 80
FRAME_RATE = 1000 / FRAME_MS
# The `duration_sec` of Kyutai's example.
CHUNK_SECONDS = 100.0
MAIN_SPEAKER = "SPEAKER_MAIN"

LosslessMode = Literal["fit", "shift"]
MIMI_RATE = 24_000
# sphn seeks in FLAC to the sample.
EXTENSION = ".flac"
# For planning: speech packs to under half of its 16-bit samples.
AUDIO_BYTES_PER_SECOND = MIMI_RATE * 2
# sphn resamples with a delay of 512 of the file's samples. At 8 kHz that is 64 ms, which would put most
# words a frame ahead of their sound. From here on it is under half a frame.
_LOWEST_LINKED_RATE = 16_000
_LINKED_CODECS = {"wav": ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"), "flac": ("flac",)}


@dataclass(frozen=True)
class Trainer:
    name: str
    # The one label whose words it keeps.
    main_speaker: str
    # Whether it trains PersonaPlex as published: with a voice and a persona before every chunk, and with
    # a loss on the user's audio.
    has_prefix: bool
    # Whether it can evaluate before the last step.
    rereads_eval: bool
    # The keys of its YAML that are the same for every corpus. docs/trainers.md gives the reasons.
    settings: dict[str, Any]


# kyutai-labs/moshi-finetune
KYUTAI = Trainer(
    "kyutai",
    MAIN_SPEAKER,
    has_prefix=False,
    rereads_eval=False,
    settings={
        "lora": {"enable": True, "rank": 128, "scaling": 2.0, "ft_embed": True},
        "optim": {"lr": 2e-5, "weight_decay": 0.1, "pct_start": 0.05},
        "first_codebook_weight_multiplier": 100.0,
        "text_padding_weight": 0.5,
    },
)
# emotion-machine-org/personaplex-finetune
PERSONAPLEX = Trainer(
    "personaplex",
    "SPEAKER_BROKER",
    has_prefix=True,
    rereads_eval=True,
    settings={
        "lora": {"enable": True, "rank": 64, "scaling": 2.0, "ft_embed": True, "skip_depformer": True},
        "optim": {"lr": 2e-6, "weight_decay": 0.1, "pct_start": 0.05},
        "first_codebook_weight_multiplier": 4.0,
        "text_padding_weight": 0.03,
        "lora_l2_weight": 1e-4,
        "num_ckpt_keep": None,
    },
)
TRAINERS = {trainer.name: trainer for trainer in (KYUTAI, PERSONAPLEX)}


@dataclass(frozen=True)
class Chunks:
    """The trainer's frames. They start again in each chunk, whose last frame may be short."""

    # The YAML's `duration_sec`, and its `prompt_budget_frames`, by which the step between chunks is shorter.
    seconds: float = CHUNK_SECONDS
    prefix_frames: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.seconds <= 3600 or round(self.seconds, 2) != self.seconds:
            raise InputError(
                f"A chunk cannot last {self.seconds} s",
                "Give the trainer's duration_sec: from 1 to 3600, with at most two decimals.",
            )

    @property
    def frames(self) -> int:
        """Of a whole chunk, with its prefix."""
        return math.ceil(self.seconds * FRAME_RATE)

    @property
    def step_seconds(self) -> float:
        return (self.frames - self.prefix_frames) / FRAME_RATE if self.prefix_frames else self.seconds

    @property
    def step_ms(self) -> int:
        return round(self.step_seconds * 1000)

    @property
    def step_frames(self) -> int:
        return -(-self.step_ms // FRAME_MS)

    def count(self, seconds: float) -> int:
        return math.ceil(seconds / self.step_seconds)

    def stretched(self, ms: Any) -> Any:
        """A time on a clock on which every frame is whole."""
        return ms // self.step_ms * self.step_frames * FRAME_MS + ms % self.step_ms

    def frames_in(self, ms: int) -> int:
        return int(-(-self.stretched(ms) // FRAME_MS))

    def start_ms(self, frame: Any) -> Any:
        return frame // self.step_frames * self.step_ms + frame % self.step_frames * FRAME_MS

    def onsets(self, onsets_ms: Array, frames: Array) -> Array:
        """Times in these frames: a word's own, if it is in its frame, and else the frame's middle."""
        first, stop = self.start_ms(frames), self.start_ms(frames + 1)
        # On a frame's edge, rounding puts nearly half of all times in the frame before. The trainer has
        # a chunk's start as a float32, so the margin grows by 1 ms every 4.7 hours.
        margin = (first > 0) + first // 2**24
        own = np.clip(onsets_ms, first + margin, stop - margin)
        return np.where((first <= onsets_ms) & (onsets_ms < stop), own, (first + stop) // 2)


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

    It uses the trainer's own floating-point arithmetic, and none of that by which we place words.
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


@dataclass
class Proof:
    """What the trainer's rule gave on the files as written. It counts the main speaker alone.

    It is saved in summary.json, so a new field needs a default.
    """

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


def linkable_seconds(path: Path) -> float | None:
    """The length of a stereo file in which the trainer hears what we hear, else None.

    sphn believes a header where FFmpeg mends it, and stops at damage that FFmpeg skips.
    """
    with suppress(InputError), open_container(path) as container:
        [stream] = container.streams.audio
        kind, codec = container.format.name, stream.codec_context and stream.codec_context.name
        if codec not in _LINKED_CODECS.get(kind, ()) or path.suffix.lower() != f".{kind}":
            return None
        if stream.channels != 2 or stream.rate < _LOWEST_LINKED_RATE or not stream.duration:
            return None
        if codec == "flac":
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
            is_whole = sum(frame.samples for frame in container.decode(stream)) == stream.duration
        else:
            is_whole = _has_true_sizes(path)
        return float(stream.duration / stream.rate) if is_whole else None
    return None


def _has_true_sizes(wav: Path) -> bool:
    """Whether the file's chunks, one of them of data, add up to the size that it states and has."""
    size, has_data = wav.stat().st_size, False
    with wav.open("rb") as file:
        if file.read(12) != b"RIFF" + ((size - 8) % 2**32).to_bytes(4, "little") + b"WAVE":
            return False
        while len(header := file.read(8)) == 8:
            name, length = struct.unpack("<4sI", header)
            has_data |= name == b"data" and length > 0
            file.seek(length + length % 2, 1)
        return has_data and not header and file.tell() - size in (0, 1)


def write_audio(
    source: Callable[[int], Waveform],
    channel: int | None,
    others: Sequence[Seconds],
    parts: Mapping[Path, Seconds | None],
) -> list[float]:
    """Write each part, or with None the whole, and give their lengths.

    `channel`, from 1, goes on the left and the rest on the right; without one, the mix goes on the left.
    `others` are the stretches, in order, in which that holds only the other speaker. They are muted on the
    left, and those of a mix are heard on the right.
    """
    audio, lengths = source(MIMI_RATE), []
    for path, span in parts.items():
        times = span or (0, audio.shape[1] / MIMI_RATE)
        start, end, _ = slice(*(max(0, round(time * MIMI_RATE)) for time in times)).indices(audio.shape[1])
        blocks = (
            _left_and_right(audio[:, at : min(end, at + BLOCK_SAMPLES)], channel, others, at)
            for at in range(start, end, BLOCK_SAMPLES)
        )
        try:
            _write_flac(path, blocks)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        gc.collect(0)  # PyAV's encoder leaves a megabyte in a cycle, and our processes seldom collect
        lengths.append(max(0, end - start) / MIMI_RATE)
    return lengths


def _left_and_right(samples: Samples, channel: int | None, others: Sequence[Seconds], start: int) -> Samples:
    own = samples.mean(axis=0) if channel is None else samples[channel - 1]
    left = own * gate(others, MIMI_RATE, start, len(own))
    right = own - left if channel is None else np.delete(samples, channel - 1, axis=0).sum(axis=0)
    return np.column_stack([left, right])


def _write_flac(path: Path, blocks: Iterator[Samples]) -> None:
    import av

    with av.open(str(path.absolute()), "w", "flac", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("flac", MIMI_RATE, layout="stereo", format="s16")
        container.start_encoding()
        for block in blocks:
            integers = np.clip(np.rint(block * 2**15), -(2**15), 2**15 - 1).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(integers.reshape(1, -1), "s16", "stereo")
            frame.sample_rate = MIMI_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
