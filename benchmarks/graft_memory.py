"""Peak memory of `duplex-vocab graft` on a 4 GB checkpoint, and its time against copying the file.

    python benchmarks/graft_memory.py

The checkpoint has random weights, Moshi 7B's width and text tables, and fewer layers. The vocabulary is a
Helium-shaped model plus generated Hangul words, at PolyPlex's size. Needs 13 GB in the temporary folder.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from duplex_vocab.moshi.checkpoint import EMBEDDINGS, HEAD, MOSHI_7B, LazyTensor, TensorFile, write_tensors
from duplex_vocab.vocab.unigram import load_unigram, write_extended
from duplex_vocab.vocab.vocabulary import Token
from support.helium import write_helium

OLD_SIZE, NEW_SIZE, LAYERS = 32_000, 223_973, 9
LIMIT = 2e9
# A child's peak starts from its parent's size, so a small process in between does the measuring.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024), usage.ru_utime + usage.ru_stime)"
)


def random_tensor(rows: int, width: int) -> LazyTensor:
    values = np.random.default_rng(rows).normal(0, 0.02, (1000, width)).astype(np.float32)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    chunks = (bits[: rows - start].tobytes() for start in range(0, rows, len(bits)))
    return LazyTensor("BF16", (rows, width), rows * width * 2, chunks)


def write_checkpoint(folder: Path) -> None:
    shapes = {
        EMBEDDINGS[0]: (OLD_SIZE + 1, 4096),
        EMBEDDINGS[1]: (OLD_SIZE + 1, 1024),
        HEAD[0]: (OLD_SIZE, 4096),
    }
    layer = {
        "self_attn.in_proj_weight": (12288, 4096),
        "self_attn.out_proj.weight": (4096, 4096),
        "gating.linear_in.weight": (22528, 4096),
        "gating.linear_out.weight": (4096, 11264),
    }
    for number in range(LAYERS):
        shapes |= {f"transformer.layers.{number}.{name}": shape for name, shape in layer.items()}
    write_helium(folder, OLD_SIZE)
    write_tensors(
        folder / "model.safetensors", {name: random_tensor(*shape) for name, shape in shapes.items()}, {}
    )
    (folder / "config.json").write_text(json.dumps(MOSHI_7B | {"num_layers": LAYERS}))


def write_vocabulary(base: Path, folder: Path) -> None:
    unigram, draw = load_unigram(base), random.Random(0)
    syllables = [chr(code) for code in range(0xAC00, 0xD7A4)]
    pieces = dict.fromkeys([*unigram.uncovered(), *syllables])
    while len(pieces) < NEW_SIZE - OLD_SIZE:
        pieces["▁" + "".join(draw.choices(syllables, k=draw.randint(1, 4)))] = None
    write_extended(unigram, [Token(piece, -12.0) for piece in pieces], "hangul", folder, {})


def timed_copy(source: Path, target: Path) -> float:
    start = time.perf_counter()
    with source.open("rb") as read, target.open("wb") as write:
        shutil.copyfileobj(read, write, 16 << 20)
        os.fsync(write.fileno())
    return time.perf_counter() - start


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        old, tokenizer, new = (Path(temporary, name) for name in ("old", "tokenizer", "new"))
        write_checkpoint(old)
        write_vocabulary(old, tokenizer)
        command = [sys.executable, "-m", "duplex_vocab", "graft", old, "--tokenizer", tokenizer, "--out", new]
        start = time.perf_counter()
        peak, cpu = map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split())
        seconds = time.perf_counter() - start
        before, after = ((folder / "model.safetensors").stat().st_size for folder in (old, new))
        grafted = TensorFile(new / "model.safetensors")
        tables = sum(grafted.unchanged(name).size for name in (*EMBEDDINGS, HEAD[0]))
        shutil.rmtree(old)
        copying = timed_copy(grafted.path, Path(temporary, "copy"))
    print(f"checkpoint: {before / 1e9:.2f} GB before, {after / 1e9:.2f} GB after")
    print(f"new tables: {tables / 1e9:.2f} GB")
    print(f"peak memory, tables included: {peak / 1e9:.2f} GB, {peak / before:.2f} of the input")
    print(f"time: {seconds:.0f} s ({cpu:.0f} s of CPU), {seconds / copying:.1f} times a copy of the output")
    return int(peak >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
