"""The `[align]` table of a config."""

from typing import Literal

from pydantic import Field

from duplex_vocab.settings import Settings


class AlignSettings(Settings):
    model: str = Field(default="openai/whisper-large-v3", min_length=1)
    """Whisper's weights: a hub name, or a folder in the hub's layout."""
    revision: str | None = None
    """The model's commit on the hub; by default the cached one, else the newest."""
    method: Literal["precise", "reference"] = "precise"
    """`reference` is PolyPlex's method and Whisper's own; `precise` is truer and faster."""
    piece_seconds: float = Field(default=25, ge=5, le=30)
    """Neighbouring segments are joined into pieces of at most this length."""
    limits: str | None = None
    """A file of loss limits from `duplex-vocab calibrate`, which go before the shipped ones."""
    device: Literal["cpu", "cuda"] = "cpu"
    """With `cuda`, one worker runs on each GPU."""
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    """`auto` is float16 on a GPU, bfloat16 or int8 for `precise` where the processor gains, else float32."""
    executor: Literal["local", "slurm"] = "local"
    """Where shards run: in local processes, or as a Slurm array."""
    jobs: int = Field(default=8, ge=1)
    """How many jobs the Slurm array has."""
    sbatch: dict[str, str | int] = Field(default_factory=dict)
    """Options of sbatch for each job, such as `{ partition = "gpu", time = "04:00:00" }`."""
