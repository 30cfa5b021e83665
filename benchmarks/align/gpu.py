"""CUDA against the processor, on random weights of large-v3's shape. Needs no kit and no network."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from benchmarks.align.common import flat, header, losses_of, row, share_moved, timed
from duplex_vocab.align.forcing import GPU_LANES, Batcher
from safetensors.torch import save_file
from whisper import timing

from duplex_vocab.align import reference
from duplex_vocab.align.aligner import Aligner
from duplex_vocab.align.checkpoint import locate_whisper
from duplex_vocab.align.chunks import Piece
from duplex_vocab.align.heads import Profile
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.transcribing import Transcriber
from duplex_vocab.text.languages import resolve_language
from support.speech import align_clips, tune

LARGE_V3 = {"d_model": 1280, "num_mel_bins": 128, "vocab_size": 51866} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}.items()
}
# As many as large-v3 has, and as deep.
_HEADS = [(7 + 2 * number, number) for number in range(10)]
_TEXT = "So we walked down to the harbour and asked when the next boat would leave. " * 5
_CHECKED, _TIMED = 3, 144


def write_random_weights(folder, shape):
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    config = WhisperConfig(**shape)
    weights = {name: tensor.half() for name, tensor in WhisperModel(config).state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    config.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps({"alignment_heads": _HEADS}))
    return locate_whisper(str(folder))


def _engine(checkpoint, device, precision):
    engine = Aligner(checkpoint, AlignSettings(device=device, precision=precision), lanes=_CHECKED)
    engine.profile = Profile(dict.fromkeys(_HEADS[:8], 0))
    return engine


def _align(engine, method, clips):
    engine.settings = engine.settings.model_copy(update={"method": method})
    return flat(align_clips(engine, clips))


def _write(engine, clips):
    transcriber = Transcriber(engine.checkpoint, engine.network, engine.batcher, resolve_language("en"))
    transcriber.options = replace(transcriber.options, sample_len=24)
    return engine.batcher.run([Piece([], clip.samples) for clip in clips], lambda _: 1500, transcriber.decode)


def _on_the_host(method, scores, matrix=reference.ReferenceMethod._matrix):
    """As version 0.1.0 did it."""
    with patch.object(reference, "median_filter", lambda rows: timing.median_filter(rows, 7)):
        return matrix(method, scores.cpu())


def compare(checkpoint, device):
    clips = [replace(tune(24 - n % 3), name=str(n), text=_TEXT) for n in range(_TIMED)]
    some, methods = clips[:_CHECKED], ("reference", "precise")
    engine = _engine(checkpoint, "cpu", "float32")
    aligned, written = [_align(engine, method, some) for method in methods], _write(engine, some)
    header("On the GPU, in", "Job", "Onsets within 20 ms, or tokens equal", "Largest change of loss")
    for precision in ("float32", "float16"):
        engine = _engine(checkpoint, device, precision)
        for method, before in zip(methods, aligned, strict=True):
            after = _align(engine, method, some)
            change = np.abs(losses_of(before) - losses_of(after)).max()
            row(precision, f"`{method}`", f"{1 - share_moved(before, after):.1%}", f"{change:.4f}")
        pairs = list(zip(written, _write(engine, some), strict=True))
        equal = np.mean(
            [a == b for one, other in pairs for a, b in zip(one.tokens, other.tokens, strict=False)]
        )
        change = max(abs(one.avg_logprob - other.avg_logprob) for one, other in pairs)
        row(precision, "transcribing", f"{equal:.1%}", f"{change:.4f}")

    print()
    header("Method", "Softmax and median", "Batches at once", "Seconds a piece", "Times real time")
    on_the_device = reference.ReferenceMethod._matrix
    for method, place, matrix, lanes in (
        ("reference", "on the host, as in 0.1.0", _on_the_host, 1),
        ("reference", "on the GPU", on_the_device, 1),
        ("reference", "on the GPU", on_the_device, GPU_LANES),
        ("precise", "", on_the_device, 1),
        ("precise", "", on_the_device, GPU_LANES),
    ):
        torch.cuda.empty_cache()
        engine.batcher = Batcher(engine.network, len(_HEADS), lanes)
        _align(engine, method, clips)  # fills the allocator's pools
        with patch.object(reference.ReferenceMethod, "_matrix", matrix):
            seconds = timed(_align, engine, method, clips)[2]
        speed = sum(clip.seconds for clip in clips) / seconds
        row(f"`{method}`", place, lanes, f"{seconds / len(clips):.3f}", f"{speed:.0f}")


def gpu(arguments):
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as folder:
        compare(write_random_weights(Path(folder), LARGE_V3), "cuda")
