"""Where Whisper runs: the checks of a machine, and the executor that suits a model."""

import math
import os
import warnings

from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.executor import Runner, Slurm
from duplex_vocab.core.store import Store

# Raise a method's version whenever its timings or losses change.
_VERSIONS = {"reference": 3, "precise": 5}
_MODULES = "torch whisper safetensors anyascii dtw soundfile soxr av silero_vad onnxruntime"
# Beside the model: the audio that waits for a batch, and on a GPU also CUDA's libraries.
_SPARE_GIGABYTES = {"cpu": 4, "cuda": 12}


def causes_of(whisper: WhisperFiles, settings: AlignSettings) -> list[object]:
    """All that shapes Whisper's results, apart from the speech."""
    chosen = settings.model_dump(include={"method", "device", "channel", "transcribe", "heard_as"})
    model = [whisper.name, whisper.fingerprint, settings.precision_for(whisper.name)]
    return [_VERSIONS[settings.method], model, chosen, float(settings.piece_seconds)]


def check_machine(settings: AlignSettings) -> None:
    """Refuse, before any download, what could not run here."""
    require_extra("align", *_MODULES.split())
    if settings.executor == "slurm":
        Slurm(settings.jobs, settings.sbatch).check()
    elif settings.device == "cuda":
        count_gpus()


def count_gpus() -> int:
    """Runs a kernel, since torch also counts a GPU that it was not built for."""
    import torch

    if not torch.version.cuda and not torch.version.hip:
        mend = "Install a CUDA build of torch, or use the device 'cpu'."
        raise InputError(f"The device is 'cuda', but torch {torch.__version__} is built without it", mend)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        raise InputError(
            f"The device is 'cuda', but torch cannot use a GPU ({str(error).splitlines()[0]})",
            f"This torch is built for CUDA {torch.version.cuda}. If nvidia-smi shows an older one, update "
            "the driver or install torch for that version. Also check CUDA_VISIBLE_DEVICES.",
        ) from None
    return torch.cuda.device_count()


def runner_for(settings: AlignSettings, store: Store, workers: int, whisper: WhisperFiles | None) -> Runner:
    """Without `whisper`, for work that needs neither the model nor a GPU."""
    device = settings.device if whisper else "cpu"
    # Weights stored in half precision double when loaded.
    needed = 2**30 + 3 * sum(path.stat().st_size for path in whisper.weights) if whisper else 2**30
    if settings.executor == "slurm":
        gigabytes = math.ceil(needed / 2**30) + _SPARE_GIGABYTES[device]
        return Runner(
            store, workers, slurm=Slurm(settings.jobs, settings.sbatch, device == "cuda", gigabytes)
        )
    if device == "cuda":
        return Runner(store, workers, most_processes=count_gpus())
    # Each process holds a copy of the model. Cores beyond these work as threads that share one.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0
    return Runner(store, workers, most_processes=max(1, memory * 2 // 3 // needed))
