"""The `[align]` table of a config."""

from functools import cache
from typing import Literal, Self

from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.corpora.manifest import Channel, Source
from duplex_vocab.text.languages import LanguageCode

# docs/alignment.md gives the reasons.
ALIGNING_MODEL, TRANSCRIBING_MODEL = "openai/whisper-small", "openai/whisper-large-v3-turbo"
POLYPLEX_MODEL = "openai/whisper-large-v3"


class AlignSettings(Settings):
    model: str | None = Field(default=None, min_length=1)
    """Whisper's weights: a hub name, or a folder in the hub's layout.
    By default whisper-small; large-v3-turbo for a source that is transcribed; large-v3 for `reference`."""
    revision: str | None = None
    """The model's commit on the hub; by default the cached one, else the newest."""
    method: Literal["precise", "reference"] = "precise"
    """`reference` is PolyPlex's method and Whisper's own; `precise` is truer and faster."""
    channel: Channel = "each"
    """Which channels are heard: `each` apart, only the one of this number, or their `mix`."""
    transcribe: bool = False
    """Have Whisper write the words of each recording or channel that has no transcript."""
    heard_as: dict[LanguageCode, LanguageCode] = Field(default_factory=dict)
    """For a language that Whisper lacks, a related one to align it as, such as `{ fur = "it" }`."""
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
    sbatch: dict[str, str | int | bool] = Field(default_factory=dict)
    """Options of sbatch for each job, such as `{ partition = "gpu", exclusive = true }`."""

    def for_source(self, source: Source) -> Self:
        """With the model chosen. The source's own `options` go before these keys."""
        own = source.options
        transcribe = self.transcribe if own.transcribe is None else own.transcribe
        usual = TRANSCRIBING_MODEL if transcribe else ALIGNING_MODEL
        heard_as = own.heard_as or self.heard_as.get(source.language or "")
        return self.model_copy(
            update={
                "model": self.model or (POLYPLEX_MODEL if self.method == "reference" else usual),
                "channel": own.channel or self.channel,
                "transcribe": transcribe,
                "heard_as": {source.language: heard_as} if heard_as else {},
            }
        )


# Which precision a run uses. Known without torch, since stored shards are named by it.


# Larger models have outliers that int8 may not hold, so only the measured sizes get it unasked.
_MEASURED_IN_INT8 = ("openai/whisper-tiny", "openai/whisper-base", "openai/whisper-small")


@cache
def processor_has(instructions: str) -> bool:
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get(instructions))


def resolve_precision(settings: AlignSettings, model: str) -> str:
    if settings.precision != "auto":
        return settings.precision
    if settings.device == "cuda":
        return "float16"
    if settings.method != "precise":
        return "float32"
    if processor_has("avx512bf16"):
        return "bfloat16"
    return "int8" if processor_has("avx2") and model in _MEASURED_IN_INT8 else "float32"
