"""CUDA against the processor, on random weights of large-v3's shape. Needs no kit and no network."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from benchmarks.align.common import header, losses_of, row, share_moved, timed
from safetensors.torch import save_file

from duplex_vocab.align.chunks import Chunk
from duplex_vocab.align.methods import Profile
from support.speech import aligner, tune

LARGE_V3 = {"d_model": 1280, "num_mel_bins": 128, "vocab_size": 51866} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}.items()
}
# As many as large-v3 has, and as deep.
_HEADS = [(7 + 2 * number, number) for number in range(10)]
_TEXT = "So we walked down to the harbour and asked when the next boat would leave. " * 5
_CHECKED, _TIMED, _TOKENS = 3, 144, 80


def write_random_weights(folder, shape):
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    config = WhisperConfig(**shape)
    weights = {name: tensor.half() for name, tensor in WhisperModel(config).state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    config.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps({"alignment_heads": _HEADS}))


def _aligner(engine, method="precise"):
    made = engine.of(method=method)
    made.precise.profile, made.has_profile = Profile(dict.fromkeys(_HEADS[:8], 0)), True
    return made


def _align(engine, method, clips):
    return list(_aligner(engine, method).run(clip.recording() for clip in clips))


def _write(engine, clips):
    """Random weights seldom end a text, so each gets as many tokens as a window of talk has."""
    made = _aligner(engine)

    def decode(chunks):
        encoded = made.transcriber.encode(chunks)
        return made.transcriber.decode(encoded, made.tokenizer.prompt, [_TOKENS] * len(chunks))

    chunks = [Chunk(clip.samples, [(0, len(clip.samples))]) for clip in clips]
    return made.batcher.run(chunks, made.transcriber.frames, decode, decodes=True)


def compare(folder, device, count=_TIMED):
    clips = [replace(tune(24 - n % 3), name=str(n), text=_TEXT) for n in range(count)]
    some, methods = clips[:_CHECKED], ("reference", "precise")
    engine = aligner(folder, lanes=_CHECKED, precision="float32")
    aligned, written = [_align(engine, method, some) for method in methods], _write(engine, some)
    header("On the GPU, in", "Job", "Onsets within 20 ms, or texts equal", "Largest change of loss")
    for precision in ("float32", "float16"):
        engine = aligner(folder, device=device, precision=precision)
        for method, before in zip(methods, aligned, strict=True):
            after = _align(engine, method, some)
            change = np.abs(losses_of(before) - losses_of(after)).max()
            row(precision, f"`{method}`", f"{1 - share_moved(before, after):.1%}", f"{change:.4f}")
        pairs = list(zip(written, _write(engine, some), strict=True))
        change = max(abs(one.log_probability - other.log_probability) for one, other in pairs)
        row(
            precision, "transcribing", f"{np.mean([a.text == b.text for a, b in pairs]):.1%}", f"{change:.4f}"
        )

    print()
    header("Job", "Seconds a chunk", "Times real time")
    jobs = {f"`{name}`": lambda name=name: _align(engine, name, clips) for name in methods}
    for name, work in (jobs | {"transcribing": lambda: _write(engine, clips)}).items():
        work()  # fills the allocator's pools
        seconds = timed(work)[2]
        row(name, f"{seconds / len(clips):.3f}", f"{sum(clip.seconds for clip in clips) / seconds:.0f}")


def gpu(arguments):
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as folder:
        write_random_weights(Path(folder), LARGE_V3)
        compare(Path(folder), "cuda")
