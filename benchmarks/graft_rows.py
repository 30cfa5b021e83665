"""How near to trained rows does each way of starting a row come?

    python benchmarks/graft_rows.py

A text model stands in for Moshi: FLAN-T5 small, which has a Unigram vocabulary and a head of its own.
Its vocabulary is cut to the first 16,000 ids and the single characters, and 2,000 of the removed tokens
that the donor, GPT-2, also has get new rows. These are compared with the rows that training gave them.
"""

import random
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from duplex_vocab.moshi.checkpoint import TensorFile
from duplex_vocab.moshi.donor import Donor
from duplex_vocab.moshi.graft import spelling_blends
from duplex_vocab.vocab.tokenizer_files import ModelProto
from duplex_vocab.vocab.unigram import read_model, tokens_of_model

MODEL, DONOR = "google/flan-t5-small", "openai-community/gpt2"
KEPT, TRIED = 16_000, 2_000


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def main() -> None:
    model = read_model(Path(hf_hub_download(MODEL, "spiece.model")))
    weights = TensorFile(Path(hf_hub_download(MODEL, "model.safetensors")))
    tokens = tokens_of_model(model)
    kept = [id_ for id_, token in enumerate(tokens) if id_ < KEPT or len(token.piece) == 1]
    removed = sorted(set(range(len(tokens))) - set(kept))
    old = [tokens[id_] for id_ in kept]
    known = Donor(DONOR, old, [tokens[id_] for id_ in removed], 1).known
    tried = [removed[index] for index in random.Random(0).sample(sorted(known), TRIED)]
    new = [tokens[id_] for id_ in tried]

    cut = ModelProto(pieces=[model.pieces[id_] for id_ in kept], trainer_spec=model.trainer_spec)
    ways = {"pieces": spelling_blends(cut, [token.piece for token in new])}
    for anchors in (8, 32, 64):
        ways[f"donor, {anchors} anchors"] = list(Donor(DONOR, old, new, anchors).blends()[0].values())

    print("| Table | Rows from | Cosine to the trained row | Nearest of the 2,000 is the right one |")
    print("|---|---|---|---|")
    for label, name in (("embedding", "shared.weight"), ("head", "lm_head.weight")):
        table = weights.table(name)
        rows = table.floats(kept)
        # All rows share a direction, which would flatter every way alike.
        centre = rows.mean(0)
        trained = unit(table.floats(tried) - centre)
        for way, blends in ways.items():
            cosines = unit(np.array([each.weights @ rows[each.ids] for each in blends]) - centre) @ trained.T
            right = np.mean(cosines.argmax(1) == np.arange(TRIED))
            print(f"| {label} | {way} | {cosines.diagonal().mean():.2f} | {right:.0%} |")


if __name__ == "__main__":
    main()
