"""Linear layers and attention in each precision, with the loops that make them fast on a processor."""

import numpy as np
import numpy.typing as npt
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional

from duplex_vocab.align.checkpoint import HEAD_SIZE
from duplex_vocab.align.settings import processor_has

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
