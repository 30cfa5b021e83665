"""The `[align]` table of a config."""

from functools import cache
from typing import Literal, Self

from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.corpora.inputs import Channel
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.text.languages import LanguageCode

# docs/alignment.md gives the reasons.
ALIGNING_MODEL, TRANSCRIBING_MODEL = "openai/whisper-small", "openai/whisper-large-v3-turbo"
REFERENCE_MODEL = "openai/whisper-large-v3"
# Larger models have outliers that int8 may not hold, so only the measured sizes get it unasked.
_MEASURED_IN_INT8 = ("openai/whisper-tiny", "openai/whisper-base", "openai/whisper-small")


class AlignSettings(Settings):
    model: str | None = Field(default=None, min_length=1)
    """Whisper's weights: a hub name, or a folder in the hub's layout. By default openai/whisper-small;
    to transcribe, openai/whisper-large-v3-turbo; for the method reference, openai/whisper-large-v3."""
    revision: str | None = None
    """The model's commit on the hub; by default the cached one, else the newest."""
    method: Literal["precise", "reference"] = "precise"
    """`reference` is Whisper's own `find_alignment`; `precise` is truer and faster."""
    channel: Channel = "each"
    """Which channels are heard: `each` apart, only the one of this number (from 1), or their `mix`."""
    transcribe: bool = False
    """Have Whisper write the words of each recording or channel that has no transcript."""
    heard_as: dict[LanguageCode, LanguageCode] = Field(default_factory=dict)
    """For a language that Whisper lacks, a related one to align it as, such as `{ fur = "it" }`."""
    piece_seconds: float = Field(default=25, ge=5, le=30)
    """Neighbouring cues are joined into chunks of at most this length."""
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

    def for_job(self, transcribe: bool) -> Self:
        """With the model chosen."""
        usual = TRANSCRIBING_MODEL if transcribe else ALIGNING_MODEL
        model = self.model or (REFERENCE_MODEL if self.method == "reference" else usual)
        return self.model_copy(update={"model": model, "transcribe": transcribe})

    def for_source(self, source: Source) -> Self:
        """With the model chosen. The source's own `options` go before these keys."""
        own = source.options
        heard_as = own.heard_as or self.heard_as.get(source.language or "")
        chosen = self.for_job(self.transcribe if own.transcribe is None else own.transcribe)
        return chosen.model_copy(
            update={
                "channel": own.channel or self.channel,
                "heard_as": {source.language: heard_as} if heard_as else {},
            }
        )

    def precision_for(self, model: str) -> str:
        """What `auto` stands for. It is known without torch, since stored shards are named by it."""
        if self.precision != "auto":
            return self.precision
        if self.device == "cuda":
            return "float16"
        if self.method != "precise":
            return "float32"
        has_int8 = processor_has("avx2") and model in _MEASURED_IN_INT8
        # int8 is the fastest, but moves the loss by which a given transcript is judged.
        if processor_has("avx512bf16") and not (has_int8 and self.transcribe):
            return "bfloat16"
        return "int8" if has_int8 else "float32"


@cache
def processor_has(instructions: str) -> bool:
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get(instructions))
