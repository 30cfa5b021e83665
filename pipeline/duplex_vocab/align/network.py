"""Whisper's forward pass, cut down to what aligning and transcribing need.

The encoder takes any length up to 30 s, the decoder stops at the last layer that is asked for, and only the
heads that are asked for keep their attention. Scores are computed directly: fused attention hides them.
"""

from collections.abc import Iterator, Sequence

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from duplex_vocab.align.checkpoint import Head, WhisperFiles
from duplex_vocab.core.errors import InputError

# Linear layers, in which nearly all of an alignment's time goes.


_LEAST_SCALE = 1e-12


class Linear:
    """On a processor, weights are packed once for oneDNN, which is also much faster than MKL on AMD's."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        mkldnn = torch.ops.mkldnn
        self.packed = (
            weight.device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and hasattr(mkldnn, "_linear_pointwise")
            and (weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and has_fast_bfloat16()))
        )
        self.weight = mkldnn._reorder_linear_weight(weight.contiguous(), None) if self.packed else weight
        self.bias = bias

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        if self.packed:
            after, variant = ("gelu", "none") if gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(
                x.contiguous(), self.weight, self.bias, after, [], variant
            )
        y = functional.linear(x, self.weight, self.bias)
        return functional.gelu(y) if gelu else y


def has_fast_bfloat16() -> bool:
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


def has_fast_int8() -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return on_x86 and hasattr(torch.ops.onednn, "qlinear_pointwise")


class Int8Linear:
    """Weights are scaled by output, and inputs by position, so that no piece sets another's scale."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Seven bits: AVX2 adds pairs of products in 16, which eight would overflow.
        self.scales = (weight.abs().amax(1) / 63).clamp_min(_LEAST_SCALE)
        whole = (weight / self.scales[:, None]).round().to(torch.int8)
        self.weight = torch.ops.onednn.qlinear_prepack(whole, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.bias = torch.zeros(len(weight)) if bias is None else bias

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        largest = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True))  # abs() would copy x
        scale = (largest / 127).clamp_min(_LEAST_SCALE)
        whole = torch.addcdiv(torch.tensor(128.5), x, scale).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 128, self.weight, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        y = torch.addcmul(self.bias, y, scale, out=y)
        return functional.gelu(y) if gelu else y


_LOGIT_ROWS = 256


class Heard:
    """The encoder's output for a batch. Every decoder pass over it shares its keys and values."""

    def __init__(self, states: Tensor) -> None:
        self.states = states
        self.memory: dict[int, tuple[Tensor, Tensor]] = {}


class Past:
    """The decoder's own keys and values for the tokens that it has already read."""

    def __init__(self) -> None:
        self.positions = 0
        self.memory: dict[str, tuple[Tensor, Tensor]] = {}


class Whisper:
    def __init__(self, checkpoint: WhisperFiles, device: torch.device, precision: str) -> None:
        config = checkpoint.config
        self.device, self.dtype = device, getattr(torch, "float32" if precision == "int8" else precision)
        self._linear = Int8Linear if precision == "int8" else Linear
        self.mel_bins: int = config["num_mel_bins"]
        self.width: int = config["d_model"]
        self.head_count: int = config["decoder_attention_heads"]
        self.encoder_layers: int = config["encoder_layers"]
        self.decoder_layers: int = config["decoder_layers"]
        self.weights = {name: tensor.to(device, self.dtype) for name, tensor in _read_weights(checkpoint)}
        try:
            self.linears = dict(self._take_linears())
        except KeyError as missing:
            mend = "Check that config.json belongs to these weights."
            raise InputError(f"The weights lack {missing}", mend, checkpoint.weights[0]) from None

    def _take_linears(self) -> Iterator[tuple[str, Linear | Int8Linear]]:
        take = self.weights.pop
        for side, layers in (("encoder", self.encoder_layers), ("decoder", self.decoder_layers)):
            for layer in range(layers):
                names = ["fc1", "fc2"]
                for attention in ("self_attn", "encoder_attn")[: 1 + (side == "decoder")]:
                    names += [f"{attention}.{part}_proj" for part in ("q", "k", "v", "out")]
                for name in (f"{side}.layers.{layer}.{name}" for name in names):
                    weight, bias = take(f"{name}.weight"), take(f"{name}.bias", None)
                    if name.endswith("q_proj") and bias is not None:
                        # Every size has heads of 64, so the scale is a power of two and folds in exactly.
                        scale = (self.width // self.head_count) ** -0.5
                        weight, bias = weight * scale, bias * scale
                    yield name, self._linear(weight, bias)
        yield "logits", Linear(self.weights["decoder.embed_tokens.weight"], None)

    def encode(self, mel: Tensor) -> Heard:
        """From (batch, mel bins, 10 ms steps) to one state every 20 ms."""
        x = mel.to(self.device, self.dtype)
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
            x = functional.gelu(functional.conv1d(x, weight, bias, stride=stride, padding=1))
        x = x.transpose(1, 2).contiguous() + self.weights["encoder.embed_positions.weight"][: x.shape[2]]
        for layer in range(self.encoder_layers):
            x = self._attend_to_self(x, f"encoder.layers.{layer}", causal=False)
            x = self._feed_forward(x, f"encoder.layers.{layer}")
        return Heard(self._norm(x, "encoder.layer_norm"))

    def decode(
        self, heard: Heard, tokens: Tensor, heads: Sequence[Head], to_the_end: bool, past: Past | None = None
    ) -> tuple[Tensor, Tensor]:
        """Force (batch, positions) of tokens.

        Gives the heads' cross-attention before its softmax, (batch, heads, positions, frames), in order of
        layer, and the last states, which predict tokens only if the pass went `to_the_end`.
        """
        last = self.decoder_layers - 1 if to_the_end else max(layer for layer, _ in heads)
        x = self.weights["decoder.embed_tokens.weight"][tokens.to(self.device)]
        x = (
            x
            + self.weights["decoder.embed_positions.weight"][past.positions if past else 0 :][
                : tokens.shape[1]
            ]
        )
        scores = []
        for layer in range(last + 1):
            block = f"decoder.layers.{layer}"
            x = self._attend_to_self(x, block, causal=tokens.shape[1] > 1, past=past)
            normed = self._norm(x, f"{block}.encoder_attn_layer_norm")
            query = self._project(normed, f"{block}.encoder_attn.q_proj")
            if layer not in heard.memory:
                heard.memory[layer] = (
                    self._project(heard.states, f"{block}.encoder_attn.k_proj"),
                    self._project(heard.states, f"{block}.encoder_attn.v_proj"),
                )
            key, value = heard.memory[layer]
            if wanted := [head for at, head in heads if at == layer]:
                scores.append((query[:, wanted] @ key[:, wanted].transpose(2, 3)).float())
            if layer < last or to_the_end:
                x = x + self.linears[f"{block}.encoder_attn.out_proj"](self._attend(query, key, value))
                x = self._feed_forward(x, block)
        return torch.cat(scores, dim=1) if scores else torch.empty(0), x

    def predict(self, heard: Heard, tokens: Tensor, past: Past) -> Tensor:
        """The logits after each of these tokens: a whole prompt at first, and then one at a time."""
        _, states = self.decode(heard, tokens, [], True, past)
        past.positions += tokens.shape[1]
        return self.linears["logits"](self._norm(states, "decoder.layer_norm")).float()

    def surprise(self, states: Tensor, targets: Tensor, text_tokens: int) -> Tensor:
        """Each target's negative log probability among the text tokens, from (positions, width) states."""
        losses = []
        for rows, wanted in zip(states.split(_LOGIT_ROWS), targets.split(_LOGIT_ROWS), strict=True):
            logits = self.linears["logits"](self._norm(rows, "decoder.layer_norm"))[:, :text_tokens]
            losses.append(functional.cross_entropy(logits.float(), wanted.to(self.device), reduction="none"))
        return torch.cat(losses)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, (self.width,), weight, bias)

    def _project(self, x: Tensor, name: str) -> Tensor:
        return self.linears[name](x).unflatten(2, (self.head_count, -1)).transpose(1, 2)

    def _feed_forward(self, x: Tensor, block: str) -> Tensor:
        hidden = self.linears[f"{block}.fc1"](self._norm(x, f"{block}.final_layer_norm"), gelu=True)
        return x + self.linears[f"{block}.fc2"](hidden)

    def _attend_to_self(self, x: Tensor, block: str, causal: bool, past: Past | None = None) -> Tensor:
        normed = self._norm(x, f"{block}.self_attn_layer_norm")
        query, key, value = (self._project(normed, f"{block}.self_attn.{part}_proj") for part in "qkv")
        if past:
            if earlier := past.memory.get(block):
                key, value = torch.cat([earlier[0], key], dim=2), torch.cat([earlier[1], value], dim=2)
            past.memory[block] = key, value
        return x + self.linears[f"{block}.self_attn.out_proj"](self._attend(query, key, value, causal))

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, causal: bool = False) -> Tensor:
        if self.device.type != "cpu" or self.dtype != torch.bfloat16 or query.shape[2] == 1:
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=causal, scale=1.0)
        else:
            # torch's fused kernel does not use the processor's bfloat16 instructions.
            length = query.shape[2]
            future = torch.full((length, length), -torch.inf, dtype=self.dtype).triu_(1) if causal else None
            heads = []
            for q, k, v in zip(query.unbind(1), key.unbind(1), value.unbind(1), strict=True):
                scores = q @ k.transpose(1, 2)
                heads.append((scores if future is None else scores.add_(future)).softmax(-1) @ v)
            return torch.cat(heads, dim=2)
        return mixed.transpose(1, 2).flatten(2)


def _read_weights(checkpoint: WhisperFiles) -> Iterator[tuple[str, Tensor]]:
    for path in checkpoint.weights:
        try:
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118
                    if name != "proj_out.weight":  # tied to the embedding
                        yield name.removeprefix("model."), file.get_tensor(name)
        except SafetensorError as error:
            raise InputError(f"The weights are damaged ({error})", "Download them again.", path) from None
