"""The YAML and the commands, against what the trainers and the server need."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

from duplex_vocab.core.errors import InputError
from duplex_vocab.moshi.graft import plan_graft
from duplex_vocab.moshi.trainer_config import (
    batch_size,
    fits_a_gpu,
    held_out,
    next_commands,
    training_steps,
    training_yaml,
)
from duplex_vocab.trainset.trainers import KYUTAI, PERSONAPLEX, Chunks
from support.moshi import checkpoint_info, loaders


def test_the_batch_is_as_the_guide_says():
    sizes = (32_000, 73_000, 74_000, 131_072, 224_000, 270_000)
    assert [batch_size(size, 100) for size in sizes] == [16, 16, 8, 4, 2, 1]
    assert batch_size(32_000, 300) == batch_size(32_000, 100, 7) == 4 and not fits_a_gpu(300_000, 100, 1)


def test_the_steps_are_as_the_guide_says():
    steps = [training_steps(36 * hours) for hours in (1, 10, 100, 500, 1000, 26_000)]
    assert steps == [40, 68, 675, 2000, 2250, 58_500]


@pytest.mark.parametrize("trainer", [KYUTAI, PERSONAPLEX])
def test_the_schedule_of_the_smallest_corpus_runs(trainer):
    config = yaml.safe_load(training_yaml(trainer, Path("/a #b"), "mimi.sft", Chunks(), 4, 1, True))
    assert config["moshi_paths"]["mimi_path"] == "/a #b/checkpoint/mimi.sft"
    assert config["batch_size"] * config["num_microbatches"] == 16
    assert ("system_prompt" in config) == bool(config["eval_freq"]) == (trainer is PERSONAPLEX)
    optimizer, peak = torch.optim.AdamW([torch.zeros(1)]), config["optim"]["lr"]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, peak, config["max_steps"], pct_start=config["optim"]["pct_start"]
    )
    optimizer.step()
    schedule.step()
    assert schedule.get_last_lr() == [pytest.approx(peak)]


def test_the_held_out_set_is_bounded_and_spread():
    assert held_out({str(n): 3 for n in range(9)}, 16) == set()
    assert len(held_out({str(n): 3 for n in range(100)}, 16)) == 5
    chunks = {str(n): 300 if n % 2 else 6 for n in range(20_000)}
    chosen = held_out(chunks, 16)
    assert len(chosen) > 100 and 630 < sum(map(chunks.get, chosen)) <= 640
    assert held_out(chunks | {"one more": 6}, 16) - {"one more"} <= chosen


def test_moshi_is_refused_for_personaplexs_trainer(moshi):
    assert plan_graft(str(moshi), KYUTAI).tokenizer.parent == moshi
    with pytest.raises(InputError, match="Give a PersonaPlex checkpoint"):
        plan_graft(str(moshi), PERSONAPLEX)


@pytest.fixture
def trained(grafted, tmp_path):
    """A folder as a run with LoRA and `ft_embed` leaves it."""
    out = tmp_path / "it's out"
    (saved := out / "run/checkpoints/STEP/consolidated").mkdir(parents=True)
    (out / "checkpoint").symlink_to(grafted)
    info, lora = checkpoint_info(grafted), {"lora": True, "lora_rank": 2}
    model = info.get_moshi(dtype=torch.float32, lm_kwargs_overrides=lora, fuse_lora=False)
    learned = {name: each + 1 for name, each in model.state_dict().items() if "lora" in name or "emb" in name}
    save_file(learned, saved / "lora.safetensors")
    (saved / "config.json").write_text(json.dumps(info.raw_config | lora))
    return out, learned["text_emb.weight"]


def test_kyutais_loader_takes_the_files_that_the_serving_command_names(trained):
    out, rows = trained
    train, serve = (shlex.split(each.command) for each in next_commands("kyutai", str(out), "mimi.sft"))
    assert train[0] == "CUDA_VISIBLE_DEVICES=0" and train[-1] == str(out / "train.yaml")
    given = {flag: Path(path) for flag, path in zip(serve[5::2], serve[6::2], strict=True)}
    info = loaders().CheckpointInfo.from_hf_repo(
        "unused",
        *(given[flag] for flag in ("--moshi-weight", "--mimi-weight", "--tokenizer", "--config-path")),
        lora_weights=given["--lora-weight"],
    )
    assert info.get_moshi(dtype=torch.float32).text_emb.weight.equal(rows)


def test_the_merging_command_keeps_the_trained_embeddings(trained):
    out, rows = trained
    words = shlex.split(next_commands("personaplex", str(out))[1].command)
    subprocess.run([sys.executable, *words[1 : words.index("&&")]], check=True)
    base = load_file(words[words.index("--base-weights") + 1])
    assert base["text_emb.weight"].equal(rows)
    assert base.keys() == load_file(out / "checkpoint/model.safetensors").keys()
