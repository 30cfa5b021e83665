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
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from whisper.audio import log_mel_spectrogram

from duplex_vocab.align.checkpoint import HEAD_SIZE, WINDOW_FRAMES, Head, WhisperFiles
from duplex_vocab.align.layers import Int8Linear, Linear, attend, has_fast_bfloat16
from duplex_vocab.align.transcript import WhisperTokenizer
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples
from duplex_vocab.core.tally import log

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
