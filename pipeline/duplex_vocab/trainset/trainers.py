"""The trainers that we write for, and the chunks into which they cut a recording."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.measure.word_table import Array

FRAME_MS = 80
FRAME_RATE = 1000 / FRAME_MS
# The `duration_sec` of Kyutai's example.
CHUNK_SECONDS = 100.0
MAIN_SPEAKER = "SPEAKER_MAIN"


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
