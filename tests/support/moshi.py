"""A small Moshi with random weights, built and loaded by Kyutai's own package."""

import json
import os
import warnings

import pytest

from support.helium import write_helium

# Moshi 7B's streams and kinds of layer, at a fraction of its width.
SMALL = {
    "dim": 32,
    "num_heads": 2,
    "num_layers": 1,
    "n_q": 16,
    "dep_q": 8,
    "card": 2048,
    "context": 64,
    "gating": "silu",
    "norm": "rms_norm_f32",
    "positional_embedding": "rope",
    "depformer_dim": 16,
    "depformer_num_heads": 2,
    "depformer_num_layers": 1,
    "depformer_multi_linear": True,
    "depformer_weights_per_step": True,
    "depformer_pos_emb": "none",
    "delays": [0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1],
}


def loaders():
    os.environ["NO_TORCH_COMPILE"] = "1"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("moshi.models.loaders", reason="run: pip install --no-deps moshi==0.2.13")


def write_moshi(folder, size=1000, dtype="float32", **settings):
    """Write the weights, config and Helium-shaped tokenizer of a model with `size` text tokens."""
    import torch
    from safetensors.torch import save_file

    config = SMALL | {"text_card": size} | settings
    torch.manual_seed(0)
    model = loaders().get_moshi_lm(None, config, dtype=getattr(torch, dtype))
    if model.text_linear.bias is not None:
        torch.nn.init.normal_(model.text_linear.bias)
    write_helium(folder, size)
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def checkpoint_info(folder):
    """What Kyutai's server and trainer load from, with every file named by the folder's own config."""
    config = json.loads((folder / "config.json").read_bytes())
    return loaders().CheckpointInfo.from_hf_repo(
        "unused",
        moshi_weights=folder / config.get("moshi_name", "model.safetensors"),
        mimi_weights=folder / config.get("mimi_name", "unused"),
        tokenizer=folder / config.get("tokenizer_name", "tokenizer_spm_32k_3.model"),
        config_path=folder / "config.json",
    )
