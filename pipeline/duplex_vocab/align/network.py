"""Whisper's forward pass, cut down to what aligning and transcribing need, and its batches.

The encoder takes any length up to 30 s, the decoder stops at the last layer that is asked for, and only the
heads that are asked for keep their attention. Scores are computed directly: fused attention hides them.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import torch
from numba import njit
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from whisper.audio import log_mel_spectrogram

from duplex_vocab.align.checkpoint import HEAD_SIZE, WINDOW_FRAMES, Head, WhisperFiles
from duplex_vocab.align.settings import processor_has
from duplex_vocab.align.transcript import WhisperTokenizer
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples
from duplex_vocab.core.tally import log

Floats = npt.NDArray[np.float32]
# Of bfloat16, which are the upper half of a float32.
Bits = npt.NDArray[np.uint16]

_LEAST_SCALE = 1e-12
# The normal distribution's tail, by Abramowitz and Stegun's 26.2.18.
_TAIL = tuple(map(np.float32, (0.196854, 0.115194, 0.000344, 0.019527)))
# Two to a power between 0 and 1.
_POWER, _LOG2_E = tuple(map(np.float32, (1, 0.6951, 0.2276, 0.0771))), np.float32(np.log2(np.e))
# A score this far under the highest has no weight that bfloat16 could show.
_NEGLIGIBLE = -12
FRAME_SAMPLES, FRAME_SECONDS = 320, 0.02
# oneDNN compiles and keeps a kernel for each shape, so lengths are rounded up to a few.
_TOKEN_STEP, _FRAME_STEP = 16, 32
_TRAILING_FRAMES = 25
_LOGIT_ROWS = 256
# On a processor, larger batches leave the cache and get slower. Only decoding token by token gains by them.
_CPU_FRAMES, _CPU_DECODING_BYTES = 1000, 2**30
_MOST_FRAMES = {"cpu": 12_000, "cuda": 48_000}
# While one batch's paths are found on the host, the next is on the GPU.
GPU_LANES = 3

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    """Weights are scaled by output, and inputs by position, so that no chunk sets another's scale."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Without VNNI, pairs of products are added in 16 bits, which weights of eight would overflow.
        largest = 127 if processor_has("avx512vnni") else 63
        self.scales = (weight.abs().amax(1) / largest).clamp_min(_LEAST_SCALE)
        whole = (weight / self.scales[:, None]).round_().to(torch.int8)
        self.weight = torch.ops.onednn.qlinear_prepack(whole, None)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)
        self.bias = (torch.zeros(len(weight)) if bias is None else bias).numpy()

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        rows = x.float().reshape(-1, x.shape[-1]).contiguous().numpy()
        whole, scales = torch.empty(rows.shape, dtype=torch.uint8), np.empty(len(rows), np.float32)
        _quantize(rows, whole.numpy(), scales)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 128, self.weight, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        _rescale(y.numpy(), scales, self.bias, gelu)
        return y.view(*x.shape[:-1], -1)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _quantize(rows: Floats, whole: npt.NDArray[np.uint8], scales: Floats) -> None:
    # Without its sign, a float's bits sort as it does, and only a maximum of integers is vectorized.
    bits, largest = rows.view(np.int32), scales.view(np.int32)
    for row in range(len(rows)):
        most = np.int32(0)
        for at in range(rows.shape[1]):
            most = max(most, np.int32(bits[row, at] & 0x7FFFFFFF))
        largest[row] = most
        scales[row] = max(scales[row] / 127, _LEAST_SCALE)
        factor = np.float32(1 / scales[row])
        for at in range(rows.shape[1]):
            whole[row, at] = np.int32(rows[row, at] * factor + np.float32(128.5))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _rescale(y: Floats, scales: Floats, bias: Floats, gelu: bool) -> None:
    one, half = np.float32(1), np.float32(0.5)
    for row in range(len(y)):
        scale = scales[row]
        for at in range(y.shape[1]):
            y[row, at] = y[row, at] * scale + bias[at]
        for at in range(y.shape[1] if gelu else 0):
            z = min(abs(y[row, at]), np.float32(16))
            base = one + z * (_TAIL[0] + z * (_TAIL[1] + z * (_TAIL[2] + z * _TAIL[3])))
            y[row, at] = max(y[row, at], np.float32(0)) - half * z / (base * base * base * base)


def attend(query: Tensor, keys: Tensor, values: Tensor, filled: int | None = None) -> Tensor:
    """From (batch, heads, positions, head size) to (batch, positions, width). The query is scaled already.

    With `filled`, only that many keys count, and a query sees none that come after it.
    """
    length = query.shape[2]
    if length == 1 and keys.device.type == "cpu" and keys.dtype == torch.bfloat16:
        key_bits, value_bits = (
            each.contiguous().flatten(0, 1).view(torch.uint16).numpy() for each in (keys, values)
        )
        mixed = _attend_once(
            query.float().reshape(-1, HEAD_SIZE).numpy(), key_bits, value_bits, filled or keys.shape[2]
        )
        return torch.from_numpy(mixed).to(query.dtype).view(len(query), 1, -1)
    keys, values = keys[:, :, :filled].to(query.dtype), values[:, :, :filled].to(query.dtype)
    causal = filled is not None and length > 1
    # torch's fused kernel does not use a processor's bfloat16 instructions.
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        fused = functional.scaled_dot_product_attention(query, keys, values, is_causal=causal, scale=1.0)
        return fused.transpose(1, 2).flatten(2)
    future = torch.full((length, length), -torch.inf, dtype=query.dtype).triu_(1) if causal else None
    heads = []
    for q, k, v in zip(query.unbind(1), keys.unbind(1), values.unbind(1), strict=True):
        scores = q @ k.mT
        if future is not None:
            scores += future
        _softmax(scores.flatten(0, 1).view(torch.uint16).numpy())
        heads.append(scores @ v)
    return torch.cat(heads, dim=2)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _softmax(scores: Bits) -> None:
    """In place. It is three times as fast as torch's, by an exponential only as exact as bfloat16."""
    values = np.empty(scores.shape[1], np.float32)
    bits = values.view(np.int32)
    for row in range(len(scores)):
        # With the other bits of negative floats flipped, all sort as integers.
        most, total = np.int32(-(2**31)), np.float32(0)
        for at in range(len(bits)):
            bits[at] = np.int32(scores[row, at]) << 16
            most = max(most, np.int32(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)))
        highest = np.int32(most ^ (most >> 31 & 0x7FFFFFFF)).view(np.float32)
        for at in range(len(bits)):
            exponent = max((values[at] - highest) * _LOG2_E, np.float32(-100))
            whole = np.floor(exponent)
            rest = exponent - whole
            power = _POWER[0] + rest * (_POWER[1] + rest * (_POWER[2] + rest * _POWER[3]))
            values[at] = power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            total += values[at]
        for at in range(len(bits)):
            scores[row, at] = (np.float32(values[at] / total).view(np.uint32) + np.uint32(0x8000)) >> 16


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _attend_once(query: Floats, keys: Bits, values: Bits, count: int) -> Floats:
    """One position's attention, for each row. It reads only the values that have any weight."""
    mixed, scores = np.zeros(query.shape, np.float32), np.empty(count, np.float32)
    for row in range(len(query)):
        highest, total, out = np.float32(-1e30), np.float32(0), np.zeros(HEAD_SIZE, np.float32)
        for at in range(count):
            score = np.float32(0)
            for index in range(HEAD_SIZE):
                score += query[row, index] * np.uint32(keys[row, at, index] << 16).view(np.float32)
            scores[at], highest = score, max(highest, score)
        for at in range(count):
            if scores[at] - highest > _NEGLIGIBLE:
                weight = np.exp(scores[at] - highest)
                total += weight
                for index in range(HEAD_SIZE):
                    out[index] += weight * np.uint32(values[row, at, index] << 16).view(np.float32)
        for index in range(HEAD_SIZE):
            mixed[row, index] = out[index] / total
    return mixed


def encoder_frames(samples: int, full_window: bool) -> int:
    """The encoder's length for some audio. Its batch has no say, so that its timings depend on no other."""
    cut = -(-(samples // FRAME_SAMPLES + _TRAILING_FRAMES) // _FRAME_STEP) * _FRAME_STEP
    return WINDOW_FRAMES if full_window else min(cut, WINDOW_FRAMES)


@dataclass
class KeyValues:
    """For each decoder layer, keys and values of (batch, heads, positions, head size)."""

    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    # Of the decoder's own: how many positions are filled, and how many there is room for.
    filled: int = 0
    room: int = 0

    def select(self, rows: list[int] | slice) -> "KeyValues":
        layers = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self.layers.items()}
        return KeyValues(layers, self.filled, self.room)

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if layer not in self.layers:
            shape = (*keys.shape[:2], self.room, keys.shape[3])
            self.layers[layer] = keys.new_empty(shape), keys.new_empty(shape)
        (all_keys, all_values), new = self.layers[layer], slice(self.filled, self.filled + keys.shape[2])
        all_keys[:, :, new], all_values[:, :, new] = keys, values
        return all_keys, all_values


@dataclass
class EncoderOutput:
    """For a batch. Every decoder pass over it shares its keys and values."""

    mel: Tensor
    states: Tensor
    cache: KeyValues = field(default_factory=KeyValues)

    def select(self, rows: list[int] | slice) -> "EncoderOutput":
        return EncoderOutput(self.mel[rows], self.states[rows], self.cache.select(rows))


class Whisper:
    def __init__(self, whisper: WhisperFiles, device: torch.device, precision: str) -> None:
        # Sums split among threads round differently, and timings must not depend on the number of cores.
        torch.set_num_threads(1)
        # cuDNN's attention, which torch prefers on an H100, plans anew for each length of the keys.
        torch.backends.cuda.enable_cudnn_sdp(False)
        config = whisper.config
        self.device, self.dtype = device, getattr(torch, "float32" if precision == "int8" else precision)
        self.attention_dtype = torch.bfloat16 if precision == "int8" and has_fast_bfloat16() else self.dtype
        # Decoding reads all of the encoder's keys and values for each token, so their size is its time.
        self.cache_dtype = torch.bfloat16 if precision == "int8" else self.dtype
        self._linear = Int8Linear if precision == "int8" else Linear
        self.mel_bins: int = config["num_mel_bins"]
        self.width: int = config["d_model"]
        self.head_count: int = config["decoder_attention_heads"]
        self.encoder_layers: int = config["encoder_layers"]
        self.decoder_layers: int = config["decoder_layers"]
        self.weights = {name: tensor.to(device, self.dtype) for name, tensor in _read_weights(whisper)}
        try:
            self.linears = dict(self._take_linears())
            is_whole = len(self.weights["decoder.embed_tokens.weight"]) == config["vocab_size"]
        except KeyError:
            is_whole = False
        if not is_whole:
            mend = "Check that config.json belongs to these weights."
            raise InputError("The weights are not those that the config describes", mend, whisper.weights[0])

    def _take_linears(self) -> Iterator[tuple[str, Linear | Int8Linear]]:
        """Projections of one input are joined, since one large product is faster than three."""
        take = self.weights.pop

        def joined(*names: str) -> Linear | Int8Linear:
            weights, biases = [], []
            for name in names:
                # The scale of attention is a power of two, and so folds in exactly.
                scale = HEAD_SIZE**-0.5 if name.endswith("q_proj") else 1
                weights.append(take(f"{name}.weight") * scale)
                biases.append(take(f"{name}.bias", weights[-1].new_zeros(len(weights[-1]))) * scale)
            return self._linear(torch.cat(weights), torch.cat(biases))

        for side, layers in (("encoder", self.encoder_layers), ("decoder", self.decoder_layers)):
            for block in (f"{side}.layers.{layer}" for layer in range(layers)):
                names = ["fc1", "fc2", "self_attn.out_proj"]
                yield f"{block}.self_attn", joined(*(f"{block}.self_attn.{part}_proj" for part in "qkv"))
                if side == "decoder":
                    names += ["encoder_attn.q_proj", "encoder_attn.out_proj"]
                    yield (
                        f"{block}.encoder_attn",
                        joined(*(f"{block}.encoder_attn.{part}_proj" for part in "kv")),
                    )
                yield from ((f"{block}.{name}", joined(f"{block}.{name}")) for name in names)
        output = take("proj_out.weight", self.weights["decoder.embed_tokens.weight"])
        yield "logits", self._linear(output, None)

    def encode(self, batch: Sequence[Samples], frames: int) -> EncoderOutput:
        """One state every 20 ms, of audio that is padded with silence to this many."""
        padded = (np.pad(samples, (0, frames * FRAME_SAMPLES - len(samples))) for samples in batch)
        mel = torch.stack([log_mel_spectrogram(each, self.mel_bins, device=self.device) for each in padded])
        states = [self._encode(mel[rows]) for rows in self.passes(len(batch), frames)]
        return EncoderOutput(mel, torch.cat(states))

    def passes(self, rows: int, frames: int) -> list[slice]:
        """The rows of a batch that go through the network together, other than token by token."""
        size = max(1, _CPU_FRAMES // frames if self.device.type == "cpu" else rows)
        return [slice(first, first + size) for first in range(0, rows, size)]

    def force(
        self,
        encoded: EncoderOutput,
        tokenizer: WhisperTokenizer,
        texts: Sequence[list[int]],
        heads: Sequence[Head] = (),
        with_losses: bool = False,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """For each text, the heads' scores (heads, prompt + text + end, frames), and each token's loss."""
        rows = [[*tokenizer.prompt, *text, tokenizer.end] for text in texts]
        longest = -(-max(map(len, rows)) // _TOKEN_STEP) * _TOKEN_STEP
        # The decoder is causal, so padding on the right changes nothing before it.
        tokens = torch.tensor([row + [tokenizer.end] * (longest - len(row)) for row in rows])
        scores, states = self._decode(encoded, tokens, heads, to_the_end=with_losses)
        attention = [scores[index, :, : len(row)] for index, row in enumerate(rows)] if heads else []
        if not with_losses:
            return attention, []
        first = len(tokenizer.prompt) - 1
        predicting = torch.cat([states[index, first : first + len(text)] for index, text in enumerate(texts)])
        targets = torch.tensor([token for text in texts for token in text], device=self.device)
        is_control, losses = torch.from_numpy(tokenizer.is_control).to(self.device), []
        for some, wanted in zip(predicting.split(_LOGIT_ROWS), targets.split(_LOGIT_ROWS), strict=True):
            logits = self._logits(some).masked_fill_(is_control, -torch.inf)
            losses.append(functional.cross_entropy(logits, wanted, reduction="none"))
        return attention, list(torch.cat(losses).cpu().split([len(text) for text in texts]))

    def attention(
        self, encoded: EncoderOutput, tokenizer: WhisperTokenizer, text: list[int], heads: Sequence[Head]
    ) -> Tensor:
        return self.force(encoded, tokenizer, [text], heads)[0][0]

    def losses(self, encoded: EncoderOutput, tokenizer: WhisperTokenizer, text: list[int]) -> Tensor:
        return self.force(encoded, tokenizer, [text], with_losses=True)[1][0]

    def next_logits(self, encoded: EncoderOutput, tokens: Tensor, past: KeyValues) -> Tensor:
        """For the token after these: a whole prompt at first, and then one at a time."""
        _, states = self._decode(encoded, tokens, [], to_the_end=True, past=past)
        past.filled += tokens.shape[1]
        return self._logits(states[:, -1])

    def _encode(self, mel: Tensor) -> Tensor:
        x = mel.to(self.attention_dtype)
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
            x = functional.gelu(functional.conv1d(x, weight.to(x), bias.to(x), stride=stride, padding=1))
        x = x.transpose(1, 2).contiguous() + self.weights["encoder.embed_positions.weight"][: x.shape[2]]
        for layer in range(self.encoder_layers):
            block = f"encoder.layers.{layer}"
            query, keys, values = self._own_heads(x, block)
            x = x + self.linears[f"{block}.self_attn.out_proj"](attend(query, keys, values))
            x = self._feed_forward(x, block)
        return self._norm(x, "encoder.layer_norm")

    def _decode(
        self,
        encoded: EncoderOutput,
        tokens: Tensor,
        heads: Sequence[Head],
        to_the_end: bool,
        past: KeyValues | None = None,
    ) -> tuple[Tensor, Tensor]:
        """From (batch, positions) of tokens.

        Gives the heads' cross-attention before its softmax, (batch, heads, positions, frames), in order of
        layer, and the last states, which predict tokens only if the pass went `to_the_end`.
        """
        last = self.decoder_layers - 1 if to_the_end else max(layer for layer, _ in heads)
        first, length = past.filled if past else 0, tokens.shape[1]
        x = self.weights["decoder.embed_tokens.weight"][tokens.to(self.device)]
        x = x + self.weights["decoder.embed_positions.weight"][first : first + length]
        scores = []
        for layer in range(last + 1):
            block = f"decoder.layers.{layer}"
            query, keys, values = self._own_heads(x, block)
            if past:
                keys, values = past.extend(layer, keys, values)
            x = x + self.linears[f"{block}.self_attn.out_proj"](attend(query, keys, values, first + length))
            normed = self._norm(x, f"{block}.encoder_attn_layer_norm")
            [query] = self._project(normed, f"{block}.encoder_attn.q_proj")
            if layer not in encoded.cache.layers:
                projected = self._project(encoded.states, f"{block}.encoder_attn")
                keys, values = (each.to(self.cache_dtype).contiguous() for each in projected)
                encoded.cache.layers[layer] = keys, values
            # One encoder output may serve a whole batch.
            keys, values = (each.expand(len(x), -1, -1, -1) for each in encoded.cache.layers[layer])
            if wanted := [head for at, head in heads if at == layer]:
                scores.append((query[:, wanted] @ keys[:, wanted].to(query.dtype).mT).float())
            if layer < last or to_the_end:
                x = x + self.linears[f"{block}.encoder_attn.out_proj"](attend(query, keys, values))
                x = self._feed_forward(x, block)
        return torch.cat(scores, dim=1) if scores else torch.empty(0), x

    def _logits(self, states: Tensor) -> Tensor:
        return self.linears["logits"](self._norm(states, "decoder.layer_norm")).float()

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, (self.width,), weight, bias)

    def _project(self, x: Tensor, name: str) -> tuple[Tensor, ...]:
        """Each of the joined projections, as (batch, heads, positions, head size)."""
        y = self.linears[name](x).to(self.attention_dtype)
        return y.unflatten(2, (-1, self.head_count, HEAD_SIZE)).transpose(1, 3).unbind(2)

    def _own_heads(self, x: Tensor, block: str) -> tuple[Tensor, ...]:
        return self._project(self._norm(x, f"{block}.self_attn_layer_norm"), f"{block}.self_attn")

    def _feed_forward(self, x: Tensor, block: str) -> Tensor:
        hidden = self.linears[f"{block}.fc1"](self._norm(x, f"{block}.final_layer_norm"), gelu=True)
        return x + self.linears[f"{block}.fc2"](hidden)


def _read_weights(whisper: WhisperFiles) -> Iterator[tuple[str, Tensor]]:
    for path in whisper.weights:
        try:
            is_pickled = path.suffix == ".bin"
            tensors = torch.load(path, "cpu", weights_only=True) if is_pickled else load_file(path)
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError):
            raise InputError("The weights are damaged", "Download them again.", path) from None
        for name in list(tensors):
            yield name.removeprefix("model."), tensors.pop(name)


def frames_that_fit(network: Whisper, heads: int, free_bytes: int) -> int:
    """How many encoder frames a batch may hold in this much memory, with half left spare."""
    # The keys and values of every decoder layer and one layer's activations; the kept heads' scores, twice.
    states = network.width * (2 * network.decoder_layers + 16) * network.cache_dtype.itemsize
    scores = 2 * heads * 448 * 4 if network.device.type == "cuda" else 0
    return max(1, min(_MOST_FRAMES[network.device.type], free_bytes // 2 // (states + scores)))


def _start_lane(device: torch.device) -> None:
    torch.set_num_threads(1)
    if device.type == "cuda":
        # On a shared stream, each copy to the host would wait for the other lanes' whole batches.
        torch.cuda.set_device(device)
        torch.cuda.set_stream(torch.cuda.Stream(device))


class Batcher:
    """Runs batches on `lanes` threads. Each batch uses one core, so results do not depend on their number."""

    def __init__(self, network: Whisper, heads: int, lanes: int) -> None:
        self.threads = ThreadPoolExecutor(lanes, initializer=_start_lane, initargs=(network.device,))
        self.on_cpu, free_bytes = network.device.type == "cpu", _CPU_DECODING_BYTES
        if not self.on_cpu:
            torch.cuda.synchronize(network.device)  # the lanes' streams do not wait for the weights
            free_bytes = torch.cuda.mem_get_info(network.device)[0] // lanes
        self.frames = frames_that_fit(network, heads, free_bytes)

    def run(
        self,
        items: Sequence[Item],
        length: Callable[[Item], int],
        work: Callable[[Sequence[Item]], list[Result]],
        decodes: bool = False,
    ) -> list[Result]:
        """A batch holds items of one `length` in frames. `decodes` says that `work` goes token by token."""
        most = _CPU_FRAMES if self.on_cpu and not decodes else self.frames
        by_length = defaultdict(list)
        for index, item in enumerate(items):
            by_length[length(item)].append(index)
        batches = []
        for frames, indices in sorted(by_length.items(), reverse=True):
            count = -(-len(indices) // max(1, most // frames))
            batches += [(frames, batch.tolist()) for batch in np.array_split(indices, count)]

        def run_batch(batch: tuple[int, list[int]]) -> list[tuple[int, Result]]:
            frames, indices = batch
            done = self._within_memory([items[index] for index in indices], frames, work)
            return list(zip(indices, done, strict=True))

        results = dict(pair for pairs in self.threads.map(run_batch, batches) for pair in pairs)
        return [results[index] for index in range(len(items))]

    def _within_memory(
        self, items: list[Item], frames: int, work: Callable[[Sequence[Item]], list[Result]]
    ) -> list[Result]:
        results: list[Result] = []
        while len(results) < len(items):
            batch = items[len(results) :][: max(1, self.frames // frames)]
            try:
                with torch.inference_mode():
                    results += work(batch)
                continue
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
            # The failed batch's tensors are freed only once the handler is left.
            self.frames = len(batch) // 2 * frames
            torch.cuda.empty_cache()
            log.warning("Out of memory on a batch of %d chunks; going on with half as many.", len(batch))
        return results
