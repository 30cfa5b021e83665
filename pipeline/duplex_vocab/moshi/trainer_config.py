"""Running a trainer on a training set: its YAML, what it holds out, and the commands that train and serve.

docs/trainers.md gives the reasons for the numbers.
"""

import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from duplex_vocab.measure.splits import stable_hash
from duplex_vocab.moshi.checkpoint import CONFIG_NAME, TOKENIZER_NAME, WEIGHTS_NAME
from duplex_vocab.trainset.prompts import GAP_FRAMES
from duplex_vocab.trainset.trainers import TRAINERS, Chunks, Trainer

_GPU_BYTES = 80e9
# Of Kyutai's example.
_CHUNKS_A_STEP, _EXAMPLE_FRAMES, _EXAMPLE_STEPS = 16, 16 * 1250, 2000
# The peak of that example, 39.6 GB, and the audio embeddings, which `ft_embed` trains too.
_FIXED_BYTES = 39.6e9 + 3e9
# Rows of width 4096 and 1024 at 20 bytes a trained weight, and a frozen one of 4096 at 2.
_BYTES_PER_TOKEN = (4096 + 1024) * 20 + 4096 * 2
# Five float32 copies, between the loss and its gradient.
_BYTES_PER_LOGIT = 5 * 4
_MOST_PASSES = 3
# The learning rate's warm-up takes a twentieth of the steps, and fails if that is one step.
_FEWEST_STEPS = 40
_MOST_SAVES, _FEWEST_STEPS_A_SAVE = 20, 20
# Both trainers evaluate on the first 40 batches of their list, and on no others.
_EVAL_BATCHES = 40
_FEWEST_TO_HOLD_OUT, _HELD_OUT_SHARE, _SPREAD_RECORDINGS = 10, 0.05, 20
_COPY_EMBEDDINGS = (
    "import sys; from safetensors.torch import load_file, save_file; "
    "base, trained = map(load_file, sys.argv[1:3]); "
    "save_file({name: trained.get(name, old) for name, old in base.items()}, sys.argv[3])"
)


class Command(NamedTuple):
    title: str
    why: str
    # What the user must fill in is in capitals.
    command: str


def fits_a_gpu(size: int, chunk_seconds: float, batch: int) -> bool:
    """By an estimate that errs high, for Moshi 7B with `size` tokens."""
    frames = batch * Chunks(chunk_seconds).frames
    fixed = _FIXED_BYTES * max(1, frames / _EXAMPLE_FRAMES)
    return fixed + size * (_BYTES_PER_TOKEN + frames * _BYTES_PER_LOGIT) <= _GPU_BYTES


def batch_size(size: int, chunk_seconds: float, eval_chunks: int | None = None) -> int:
    """The example's batch, halved until it fits. The trainer evaluates only on whole batches."""
    batch = _CHUNKS_A_STEP
    while batch > 1 and (batch > (eval_chunks or batch) or not fits_a_gpu(size, chunk_seconds, batch)):
        batch //= 2
    return batch


def held_out(chunks: Mapping[str, int], batch: int) -> set[str]:
    """The recordings to evaluate on, from each one's chunks: 5% of them, or as many as the trainer reads.

    Like the vocabulary's, they are those with the lowest hashes. But a recording that would take over
    a twentieth of what the trainer reads comes after all others, so that a few cannot take it all.
    """
    if len(chunks) < _FEWEST_TO_HOLD_OUT:
        return set()
    room, wanted = _EVAL_BATCHES * batch, math.ceil(len(chunks) * _HELD_OUT_SHARE)
    usual = room / min(wanted, _SPREAD_RECORDINGS)
    chosen: set[str] = set()
    for name in sorted(chunks, key=lambda name: (max(chunks[name], usual), stable_hash(name))):
        if len(chosen) == wanted or (chosen and chunks[name] > room):
            break
        chosen.add(name)
        room -= chunks[name]
    return chosen


def training_steps(train_chunks: int) -> int:
    """Three passes over a small corpus, but no more steps than the example's unless one pass needs them."""
    one_pass = train_chunks / _CHUNKS_A_STEP
    return math.ceil(max(one_pass, min(_MOST_PASSES * one_pass, _EXAMPLE_STEPS), _FEWEST_STEPS))


def training_yaml(
    trainer: Trainer,
    out: Path,
    mimi_name: str | None,
    chunks: Chunks,
    batch: int,
    train_chunks: int,
    evaluates: bool,
) -> str:
    """`out` is absolute, since the trainer runs in its own folder."""
    paths = {"moshi_path": WEIGHTS_NAME, "config_path": CONFIG_NAME, "tokenizer_path": TOKENIZER_NAME}
    if mimi_name:
        paths["mimi_path"] = mimi_name
    chunking: dict[str, Any] = {"duration_sec": chunks.seconds}
    if trainer.has_prefix:
        budget = {"audio_silence_frames": GAP_FRAMES, "prompt_budget_frames": chunks.prefix_frames}
        chunking["system_prompt"] = {"enable": True, **budget}
    steps = training_steps(train_chunks)
    passes = steps * _CHUNKS_A_STEP / train_chunks
    between_saves = max(math.ceil(steps / _MOST_SAVES), _FEWEST_STEPS_A_SAVE)
    sections = {
        f"Written by `duplex-vocab adapt --trainer {trainer.name}`. Copy it before you change it.": {
            "data": {
                "train_data": str(out / "train.jsonl"),
                "eval_data": str(out / "eval.jsonl") if evaluates else "",
                "shuffle": True,
            },
            "moshi_paths": {key: str(out / "checkpoint" / name) for key, name in paths.items()},
            "run_dir": str(out / "run"),
        },
        "The words were placed for these chunks. Other values can lose tokens and speech.": chunking,
        f"{_CHUNKS_A_STEP} chunks a step, in batches that are estimated to fit one GPU of 80 GB.": {
            "batch_size": batch,
            "num_microbatches": _CHUNKS_A_STEP // batch,
            "gradient_checkpointing": True,
        },
        f"{passes:.1f} passes over {train_chunks:,} chunks on one GPU. On several, divide by their number.": {
            "max_steps": steps,
            "ckpt_freq": between_saves,
            "save_adapters": True,
            "do_eval": evaluates,
            "eval_freq": between_saves if trainer.rereads_eval else 0,
        },
        "Untuned starting points. Without ft_embed, the new tokens would keep their first rows.": {
            "full_finetuning": False,
            **trainer.settings,
        },
    }
    return "\n".join(
        f"# {comment}\n{yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=10_000)}"
        for comment, keys in sections.items()
    )


def next_commands(trainer_name: str, out: str, mimi_name: str | None = None) -> list[Command]:
    """How to train on the absolute folder `out`, and to serve the result."""
    folder = shlex.quote(out)
    train = f"--nproc-per-node 1 -m train {folder}/train.yaml"
    weights, saved = f"{folder}/checkpoint/{WEIGHTS_NAME}", f"{folder}/run/checkpoints/STEP/consolidated"
    serve = f"python -m moshi.server --tokenizer {folder}/checkpoint/{TOKENIZER_NAME}"
    if mimi_name:
        serve += f" --mimi-weight {folder}/checkpoint/{shlex.quote(mimi_name)}"
    if not TRAINERS[trainer_name].has_prefix:
        return [
            Command(
                "Train.",
                "Run this in a clone of kyutai-labs/moshi-finetune.",
                f"CUDA_VISIBLE_DEVICES=0 uv run torchrun {train}",
            ),
            Command(
                "Serve.",
                "In the same clone. STEP is a folder such as checkpoint_002000.",
                f"uv run {serve} --moshi-weight {weights} --lora-weight {saved}/lora.safetensors "
                f"--config-path {saved}/config.json",
            ),
        ]
    rows, merged = f"{folder}/run/rows.safetensors", f"{folder}/run/merged.safetensors"
    return [
        Command(
            "Train.",
            "Run this in moshi-finetune/ of a clone of emotion-machine-org/personaplex-finetune. Stop if "
            "pred_pad_pct climbs in run/metrics.train.jsonl: the model is learning to be silent.",
            f"CUDA_VISIBLE_DEVICES=0 .venv/bin/torchrun {train}",
        ),
        Command(
            "Merge.",
            "At the top of that clone. STEP is a folder such as checkpoint_002000. merge_lora.py leaves out "
            "the trained embeddings, so the first command copies them.",
            f".venv/bin/python -c {shlex.quote(_COPY_EMBEDDINGS)} {weights} {saved}/lora.safetensors {rows} "
            f"&& .venv/bin/python pipeline/merge_lora.py --checkpoint {saved} --base-weights {rows} "
            f"--output {merged}",
        ),
        Command(
            "Serve.",
            "First make the two edits in docs/trainers.md: this server reads no config, and its page offers "
            "only voices that it skips for a fine-tuned model.",
            f".venv/bin/{serve} --moshi-weight {merged} --voice-prompt-dir {folder}/data "
            "--static personaplex/client/dist",
        ),
    ]
