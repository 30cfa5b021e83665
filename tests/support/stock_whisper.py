"""openai-whisper's own model and `find_alignment`, on the hub's weights."""

import numpy as np
import torch
import whisper
from safetensors.torch import load_file
from whisper.timing import find_alignment

from duplex_vocab.align.checkpoint import locate_whisper

RENAMES = [
    ("layers", "blocks"),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_tokens", "token_embedding"),
    ("embed_positions.weight", "positional_embedding"),
]


def load_stock(size):
    checkpoint = locate_whisper(f"openai/whisper-{size}")
    c = checkpoint.config
    width, heads = c["d_model"], c["decoder_attention_heads"]
    audio = (c["num_mel_bins"], 1500, width, heads, c["encoder_layers"])
    model = whisper.Whisper(
        whisper.ModelDimensions(*audio, c["vocab_size"], 448, width, heads, c["decoder_layers"])
    )
    weights = {}
    for name, tensor in load_file(checkpoint.weights[0]).items():
        name = name.removeprefix("model.")
        for old, new in RENAMES:
            name = name.replace(old, new)
        weights[name] = tensor
    weights.pop("proj_out.weight", None)
    model.load_state_dict(weights)
    model.set_alignment_heads(whisper._ALIGNMENT_HEADS[size])
    return model.eval()


def stock_alignment(model, samples, text, language="en"):
    tokenizer = whisper.tokenizer.get_tokenizer(True, language=language, task="transcribe")
    mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(torch.from_numpy(samples)))
    return find_alignment(model, tokenizer, tokenizer.encode(f" {text}"), mel, len(samples) // 160)


def onsets_between_spaces(words):
    """The starts of Whisper's (text, start) words that follow a space: it also splits at punctuation."""
    assert words[0][0].startswith(" ")
    return np.array([start for text, start in words if text.startswith(" ")])
