import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.moshi.donor import pursue
from duplex_vocab.moshi.graft import graft

IN_DONOR = ["▁안녕하세요", "你好", "▁þú"]


def plain_pursuit(atoms, target, steps):
    chosen, residual = [], target
    for _ in range(steps):
        chosen.append(int(np.abs(atoms @ residual).argmax()))
        weights = np.linalg.lstsq(atoms[chosen].T, target, rcond=None)[0]
        residual = target - weights @ atoms[chosen]
    return chosen, weights


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 10))
def test_batched_pursuit_equals_the_plain_one(seed, steps):
    draw = np.random.default_rng(seed)
    atoms, targets = draw.normal(size=(60, 16)), draw.normal(size=(4, 16))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    for target, chosen, weights in zip(
        targets, *pursue(torch.tensor(atoms), torch.tensor(targets), steps), strict=True
    ):
        wanted = plain_pursuit(atoms, target, steps)
        assert chosen.tolist() == wanted[0]
        np.testing.assert_allclose(weights, wanted[1], atol=1e-8)


def test_pursuit_copes_with_repeated_atoms_and_empty_targets():
    atoms = torch.eye(4)[[0, 0, 1, 1]]
    targets = torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0], [1, 3, 5, 0]])
    chosen, weights = pursue(atoms, targets, 4)
    assert (weights[:, :, None] * atoms[chosen]).sum(1).tolist() == [[2, 0, 0, 0], [0, 0, 0, 0], [1, 3, 0, 0]]


def write_donor(folder, pieces, tables):
    """A byte-level tokenizer and a shard a table, as Qwen3 has."""
    folder.mkdir()
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    spelled = [spell.pre_tokenize_str(piece.replace("▁", " "))[0][0] for piece in pieces]
    tokenizer = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(spelled)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = spell, decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, table in tables.items():
        save_file({name: table}, folder / f"{name}.safetensors")
    shards = {name: f"{name}.safetensors" for name in tables} | {"model.norm.weight": "absent.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return folder


def test_a_donor_that_is_a_rotation_of_the_model_gives_the_true_rows(
    vocabulary, moshi, exported, grafted, tmp_path
):
    old = load_file(moshi / "model.safetensors")
    names = {"text_emb.weight": "model.embed_tokens.weight", "text_linear.weight": "lm_head.weight"}
    torch.manual_seed(0)
    true = {name: torch.randn(len(IN_DONOR), 32) for name in names}
    tables = {
        donors: torch.cat([true[ours], old[ours][260:1000]]) @ torch.linalg.qr(torch.randn(48, 32))[0].T
        for ours, donors in names.items()
    }
    pieces = [token.piece for token in vocabulary.tokens]
    donor = write_donor(tmp_path / "donor", IN_DONOR + pieces[260:1000], tables)
    out = tmp_path / "out"
    command = ["graft", moshi, "--tokenizer", exported, "--out", out, "--donor", donor, "--anchors", 40]
    assert main(list(map(str, command))) == 0
    new, by_pieces = load_file(out / "model.safetensors"), load_file(grafted / "model.safetensors")
    ids = [pieces.index(piece) for piece in IN_DONOR]
    for name in names:
        torch.testing.assert_close(new[name][ids], true[name], atol=1e-3, rtol=0)
        assert (new[name] != by_pieces[name]).any(1).nonzero().flatten().tolist() == sorted(ids)


def test_a_useless_donor_is_refused(moshi, exported, tmp_path):
    donor = write_donor(tmp_path / "donor", ["a", "b"], {"wte.weight": torch.ones(2, 2)})
    with pytest.raises(InputError, match="2 of the old tokens and 0 of the new"):
        graft(moshi, exported, tmp_path / "out", donor=donor)
    with pytest.raises(InputError, match="no text embeddings"):
        graft(moshi, exported, tmp_path / "out", donor=moshi)
