"""Batches of pieces of one length, as large as memory allows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from whisper.audio import log_mel_spectrogram

from duplex_vocab.align.network import Heard, Whisper
from duplex_vocab.align.chunks import FRAME_SAMPLES, WINDOW_FRAMES, Piece
from duplex_vocab.align.transcript import Speller
from duplex_vocab.align.checkpoint import Head
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples
from duplex_vocab.core.tally import log

# A batch of pieces on its way through Whisper.


# oneDNN compiles and keeps a kernel for each shape, so lengths are rounded up to a few.
_TOKEN_STEP = 16
_FRAME_STEP = 32
_TRAILING_FRAMES = 25


def encoder_frames(frames: int, full_window: bool) -> int:
    """The encoder's length for a piece. Its batch has no say, so that its timings do not depend on others."""
    cut = -(-(frames + _TRAILING_FRAMES) // _FRAME_STEP) * _FRAME_STEP
    return WINDOW_FRAMES if full_window else min(cut, WINDOW_FRAMES)


def spectrogram(network: Whisper, samples: Samples, frames: int) -> Tensor:
    """Whisper's input for audio padded with silence to this many frames."""
    padded = np.zeros(frames * FRAME_SAMPLES, dtype=np.float32)
    padded[: len(samples)] = samples
    return log_mel_spectrogram(padded, network.mel_bins, device=network.device)


def force(
    network: Whisper,
    speller: Speller,
    heard: Heard,
    texts: Sequence[list[int]],
    heads: Sequence[Head],
    with_losses: bool,
) -> tuple[list[Tensor], list[Tensor]]:
    """For each text, the heads' scores (heads, prompt + text + end, frames) and each text token's loss."""
    rows = [[*speller.prompt, *text, speller.end] for text in texts]
    longest = -(-max(map(len, rows)) // _TOKEN_STEP) * _TOKEN_STEP
    # The decoder is causal, so padding on the right changes nothing before it.
    tokens = torch.tensor([row + [speller.end] * (longest - len(row)) for row in rows])
    scores, states = network.decode(heard, tokens, heads, to_the_end=with_losses)
    kept = [scores[index, :, : len(row)] for index, row in enumerate(rows)] if heads else []
    if not with_losses:
        return kept, []
    first = len(speller.prompt) - 1
    predicting = torch.cat([states[index, first : first + len(text)] for index, text in enumerate(texts)])
    targets = torch.tensor([token for text in texts for token in text])
    losses = network.surprise(predicting, targets, speller.end).cpu()
    return kept, list(losses.split([len(text) for text in texts]))


# Larger batches leave a processor's cache and get slower.
_CPU_FRAMES = 1000
_MOST_GPU_FRAMES = 32 * WINDOW_FRAMES
# While one batch's paths are found on the host, the next is on the GPU.
GPU_LANES = 3

Result = TypeVar("Result")


def frames_that_fit(network: Whisper, heads: int, free_bytes: int) -> int:
    """How many encoder frames a batch may hold in this much GPU memory, with half left spare."""
    # The keys and values of every decoder layer and one layer's activations; the kept heads' scores, twice.
    states = network.width * (2 * network.decoder_layers + 16) * network.dtype.itemsize
    scores = 2 * heads * 448 * 4
    return max(1, min(_MOST_GPU_FRAMES, free_bytes // 2 // (states + scores)))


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
        self.frames = _CPU_FRAMES
        if network.device.type == "cuda":
            torch.cuda.synchronize(network.device)  # the lanes' streams do not wait for the weights
            self.frames = frames_that_fit(network, heads, torch.cuda.mem_get_info(network.device)[0] // lanes)

    def run(
        self,
        pieces: Sequence[Piece],
        length: Callable[[Piece], int],
        work: Callable[[Sequence[Piece]], list[Result]],
    ) -> list[Result]:
        by_length = defaultdict(list)
        for index, piece in enumerate(pieces):
            by_length[length(piece)].append(index)
        batches = []
        for frames, indices in sorted(by_length.items(), reverse=True):
            size = max(1, self.frames // frames)
            batches += [(frames, indices[at : at + size]) for at in range(0, len(indices), size)]

        def run_batch(batch: tuple[int, list[int]]) -> list[tuple[int, Result]]:
            frames, indices = batch
            done = self._within_memory([pieces[index] for index in indices], frames, work)
            return list(zip(indices, done, strict=True))

        results = dict(pair for pairs in self.threads.map(run_batch, batches) for pair in pairs)
        return [results[index] for index in range(len(pieces))]

    def _within_memory(
        self, pieces: list[Piece], frames: int, work: Callable[[Sequence[Piece]], list[Result]]
    ) -> list[Result]:
        results: list[Result] = []
        while len(results) < len(pieces):
            batch = pieces[len(results) :][: max(1, self.frames // frames)]
            try:
                with torch.inference_mode():
                    results += work(batch)
                continue
            except torch.OutOfMemoryError:
                pass  # the failed batch's tensors are freed only once the handler is left
            if len(batch) == 1:
                raise out_of_memory()
            self.frames = len(batch) // 2 * frames
            torch.cuda.empty_cache()
            log.warning("Out of memory on a batch of %d pieces; going on with half as many.", len(batch))
        return results


def out_of_memory() -> InputError:
    return InputError(
        "The GPU has too little free memory for this model, even for one piece",
        "Stop other programs on it, or use a smaller model. Finished shards are kept.",
    )
