"""Which of a model's attention heads place letters, found from transcribed speech without any true times.

Good heads keep most of their attention on one forward path. The earliest of them attend to a letter as
it begins; the others, Whisper's usual alignment heads among them, lag by 80 ms or more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from duplex_vocab.align.checkpoint import WINDOW_FRAMES, Head
from duplex_vocab.align.chunks import Chunk
from duplex_vocab.align.network import FRAME_SAMPLES, EncoderOutput, Whisper, encoder_frames
from duplex_vocab.align.transcript import WhisperTokenizer
from duplex_vocab.align.trellis import (
    best_path,
    describe_sound,
    letter_trellis,
    log_attention,
    path_surprise,
    pool,
)

_HEADS_AT_ONCE = 80
_CANDIDATES = 32
_MOST_HEADS = 8
# Of the best head's share of attention on its path.
_LEAST_SHARE = 0.3
_PROMPT_MS = 45
_LATEST_MS = 130
_LATE_WEIGHT = 0.3
# A model whose loss rises by more than this on a cut encoder keeps Whisper's full 30 s.
_TOLERATED_RISE = 0.5


@dataclass(frozen=True)
class Profile:
    """How the precise method uses one model."""

    # In order of layer, each with its lag.
    lags_ms: dict[Head, int]
    full_window: bool = False

    @property
    def heads(self) -> list[Head]:
        return list(self.lags_ms)

    @property
    def weights(self) -> list[float]:
        return [1.0 if lag < _PROMPT_MS else _LATE_WEIGHT for lag in self.lags_ms.values()]


# Chosen by `find_profile` on chunks of the TIMIT speakers set aside for fitting.
SHIPPED_PROFILES = {
    "openai/whisper-tiny": Profile({(1, 2): -10, (2, 0): 0, (2, 5): 101, (3, 0): 98, (3, 1): 70}),
    "openai/whisper-base": Profile({(2, 2): 0, (3, 0): -22, (3, 1): 77, (4, 2): 10, (5, 1): 69, (5, 6): 114}),
    "openai/whisper-small": Profile(
        {(5, 3): 21, (7, 4): 0, (7, 8): -29, (8, 0): 95, (8, 8): 39, (9, 0): 73, (9, 7): 43, (10, 5): 108}
    ),
    # Only one of its heads is prompt, and runs 30 ms ahead of those speakers' true onsets.
    "openai/whisper-large-v3-turbo": Profile({(2, 11): -30, (3, 6): 61, (3, 12): 25}),
}


def find_profile(
    network: Whisper, tokenizer: WhisperTokenizer, chunks: Sequence[Chunk], count: int
) -> Profile:
    """From the `count` chunks that best match their transcripts. One of a few seconds will do."""

    def loss(chunk: Chunk, encoded: EncoderOutput) -> float:
        return float(network.losses(encoded, tokenizer, tokenizer.subwords(chunk.entries).ids).mean())

    whole = [(chunk, network.encode([chunk.samples], WINDOW_FRAMES)) for chunk in chunks]
    whole = sorted(whole, key=lambda pair: loss(*pair))[:count]
    cut = [
        (chunk, network.encode([chunk.samples], encoder_frames(chunk.length, False))) for chunk, _ in whole
    ]
    rises = [loss(*short) - loss(*long) for short, long in zip(cut, whole, strict=True)]
    full_window = bool(np.median(rises) > _TOLERATED_RISE)
    chosen = whole if full_window else cut
    heads = _sharpest(network, tokenizer, *chosen[0])
    observed = [_observe(network, tokenizer, *pair, heads) for pair in chosen]
    shares, centres = (np.concatenate(arrays, axis=1) for arrays in zip(*observed, strict=True))
    quality = shares.mean(axis=1)
    ranked = np.argsort(-quality, kind="stable")[:_MOST_HEADS]
    good = np.sort(ranked[quality[ranked] >= _LEAST_SHARE * quality.max()])
    differences = np.sort(centres[good] - centres[ranked[0]], axis=1)
    quarter = differences.shape[1] // 4
    lags = differences[:, quarter : differences.shape[1] - quarter].mean(axis=1)
    # The very earliest head tends to run ahead of the sound, so the second is taken to be on time.
    lags -= np.sort(lags[lags < lags.min() + _PROMPT_MS])[:2].max()
    return Profile(
        {heads[index]: round(lag) for index, lag in zip(good, lags, strict=True) if lag < _LATEST_MS},
        full_window,
    )


def _sharpest(
    network: Whisper, tokenizer: WhisperTokenizer, chunk: Chunk, encoded: EncoderOutput
) -> list[Head]:
    """The heads whose attention is most peaked and covers most frames (as in arXiv 2509.09987)."""
    every = [(layer, head) for layer in range(network.decoder_layers) for head in range(network.head_count)]
    ids, sharpness = tokenizer.letters(chunk.entries).ids, []
    for first in range(0, len(every), _HEADS_AT_ONCE):
        for head in network.attention(encoded, tokenizer, ids, every[first : first + _HEADS_AT_ONCE]):
            attention = head[:, : chunk.length // FRAME_SAMPLES].softmax(dim=-1)
            sharpness.append(float(attention.norm(dim=0).sum() + attention.norm(dim=1).sum()))
    return sorted(every[index] for index in np.argsort(-np.array(sharpness), kind="stable")[:_CANDIDATES])


def _observe(
    network: Whisper, tokenizer: WhisperTokenizer, chunk: Chunk, encoded: EncoderOutput, heads: list[Head]
) -> tuple[np.ndarray, np.ndarray]:
    """For each head and letter: the share of attention on the head's own path, and its place in ms."""
    letters, frames = tokenizer.letters(chunk.entries), chunk.length // FRAME_SAMPLES
    sound = describe_sound(encoded.mel[0, :, : 2 * frames].cpu().numpy())
    shares, centres = [], []
    for head in torch.split(network.attention(encoded, tokenizer, letters.ids, heads), 1):
        trellis = letter_trellis(pool(log_attention(head, letters, frames), [0], [1]), letters, sound)
        starts = best_path(trellis._replace(change=np.zeros_like(trellis.change)))
        shares.append(np.exp(-path_surprise(trellis.scores, starts))[~letters.is_pause])
        centres.append(5 * (starts[:-1] + starts[1:])[~letters.is_pause])
    return np.array(shares), np.array(centres)
