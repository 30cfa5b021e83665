"""Two-channel calls of noise, and checks of what `adapt` makes of them."""

import csv
import hashlib
import json
import random

import numpy as np
import yaml

from duplex_vocab.core.records import Stream
from support.moshi import loaders
from support.trainer import alignments_of, text_chunks

SYLLABLES = "가나다라마바사아자차카타파하고노도로모보소오요네"


def invented_call(name, seconds=24, rate=16_000, seed=0, channels=True):
    """Samples, and the streams of two speakers who take turns: Bo on the left, and Al on the right."""
    forms = [
        "".join(random.Random(n).choices(SYLLABLES, k=1 + n % 3)) + "?" * (n % 9 == 0) for n in range(80)
    ]
    draw, noise = random.Random(seed), np.random.default_rng(seed)
    samples, words, time = np.zeros((seconds * rate, 2), np.float32), ([], []), 0.2
    while time < seconds - 1:
        channel, length = int(time // 4) % 2, draw.choice((0.04, 0.12, 0.2, 0.3, 0.4))
        words[channel].append((draw.choice(forms), round(time, 2), round(time + length, 2)))
        spoken = samples[round(time * rate) : round((time + length) * rate), channel]
        spoken += noise.uniform(-0.3, 0.3, len(spoken))
        time += length
    return samples, [
        Stream(name, "ko", own, speaker, extra={"channel": number} if channels else {})
        for number, (speaker, own) in enumerate(zip(("Bo", "Al"), words, strict=True), 1)
    ]


def listed(out, split="train"):
    return [json.loads(line) for line in (out / f"{split}.jsonl").read_text().splitlines()]


def facts_of(out):
    return json.loads((out / "report/summary.json").read_bytes())["training"]


def rows_of(out):
    with (out / "report/recordings.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["recording"]: row for row in csv.DictReader(file)}


def outputs_of(folder):
    """The hash of each file that is not hidden."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (name for name in names if not name.parts[0].startswith("."))
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in shown}


def take_a_training_step(out):
    """Learn the first chunk's text, beside random audio codes. Gives how many new rows changed."""
    import torch

    config = yaml.safe_load((out / "train.yaml").read_bytes())
    paths, first = config["moshi_paths"], json.loads((out / "train.jsonl").read_bytes().splitlines()[0])
    info = loaders().CheckpointInfo.from_hf_repo(
        "unused", paths["moshi_path"], "unused", paths["tokenizer_path"], paths["config_path"]
    )
    model, words = (
        info.get_moshi(dtype=torch.float32),
        alignments_of((out / first["path"]).with_suffix(".json")),
    )
    text = text_chunks(words, first["duration"], config["duration_sec"], info.get_text_tokenizer().encode)[0]
    codes = torch.cat([torch.tensor([[text]]), torch.randint(2048, (1, 16, len(text)))], 1)
    before, result = model.text_emb.weight.detach().clone(), model.train()(codes)
    torch.nn.functional.cross_entropy(
        result.text_logits[result.text_mask], codes[:, :1][result.text_mask]
    ).backward()
    torch.optim.SGD(model.parameters(), 1).step()
    old = json.loads((out / "report/summary.json").read_bytes())["sizes"]["base"]
    return int((model.text_emb.weight != before)[old:-1].any(1).sum())
