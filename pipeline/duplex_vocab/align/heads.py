"""Which of a model's attention heads place letters, found from transcribed speech without any true times.

Good heads keep most of their attention on one forward path. The earliest of them attend to a letter as
it begins; the others, Whisper's usual alignment heads among them, lag by 80 ms or more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from duplex_vocab.align.forcing import encoder_frames, force, spectrogram
from duplex_vocab.align.network import Heard, Whisper
from duplex_vocab.align.chunks import SAMPLE_RATE, Piece
from duplex_vocab.align.transcript import Entry, Speller
from duplex_vocab.align.trellis import (
    best_path,
    describe_sound,
    letter_trellis,
    log_attention,
    path_surprise,
    pool,
)
from duplex_vocab.align.checkpoint import Head
from duplex_vocab.core.records import Samples

_OPENING_TOKENS = 150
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


# Chosen by `find_profile` on pieces of the TIMIT speakers set aside for fitting.
SHIPPED_PROFILES = {
    "openai/whisper-tiny": Profile({(1, 2): -10, (2, 0): 0, (2, 5): 101, (3, 0): 98, (3, 1): 70}),
    "openai/whisper-base": Profile({(2, 2): 0, (3, 0): -22, (3, 1): 77, (4, 2): 10, (5, 1): 69, (5, 6): 114}),
    "openai/whisper-small": Profile(
        {(5, 3): 21, (7, 4): 0, (7, 8): -29, (8, 0): 95, (8, 8): 39, (9, 0): 73, (9, 7): 43, (10, 5): 108}
    ),
    # Only one of its heads is prompt, and runs 30 ms ahead of those speakers' true onsets.
    "openai/whisper-large-v3-turbo": Profile({(2, 11): -30, (3, 6): 61, (3, 12): 25}),
}


def find_profile(network: Whisper, speller: Speller, pieces: Sequence[Piece]) -> Profile:
    """One piece of a few seconds will do. Of more, the half that best match their transcripts are used."""
    by_loss = sorted(((_loss(network, speller, piece, True), n) for n, piece in enumerate(pieces)))
    by_loss = by_loss[: (len(pieces) + 1) // 2]
    rises = [_loss(network, speller, pieces[n], False) - loss for loss, n in by_loss]
    full_window = bool(np.median(rises) > _TOLERATED_RISE)
    chosen = [pieces[n] for _, n in by_loss]
    heads = _sharpest(network, speller, chosen[0], full_window)
    observed = [_observe(network, speller, piece, heads, full_window) for piece in chosen]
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


def opening(network: Whisper, speller: Speller, units: Sequence[Sequence[Entry]], samples: Samples) -> Piece:
    """A piece to find a profile on: a long transcript's first words, in the window that suits them best."""
    entries = list(units[0])
    for unit in units[1:]:
        if sum(map(speller.letter_tokens, [*entries, *unit])) > _OPENING_TOKENS:
            break
        entries += unit
    hop = 15 * SAMPLE_RATE
    starts = range(0, max(1, min(len(samples) - hop, 8 * hop)), hop)
    windows = [Piece(entries, samples[start : start + 2 * hop]) for start in starts]
    return min(windows, key=lambda window: _loss(network, speller, window, True))


def _hear(network: Whisper, piece: Piece, full_window: bool) -> tuple[Tensor, Heard]:
    mel = spectrogram(network, piece.samples, encoder_frames(piece.frames, full_window))
    return mel, network.encode(mel[None])


def _loss(network: Whisper, speller: Speller, piece: Piece, full_window: bool) -> float:
    heard = _hear(network, piece, full_window)[1]
    return float(force(network, speller, heard, [speller.subwords(piece.entries).ids], [], True)[1][0].mean())


def _sharpest(network: Whisper, speller: Speller, piece: Piece, full_window: bool) -> list[Head]:
    """The heads whose attention is most peaked and covers most frames (as in arXiv 2509.09987)."""
    every = [(layer, head) for layer in range(network.decoder_layers) for head in range(network.head_count)]
    heard, ids = _hear(network, piece, full_window)[1], speller.letters(piece.entries).ids
    sharpness = []
    for first in range(0, len(every), _HEADS_AT_ONCE):
        [scores], _ = force(network, speller, heard, [ids], every[first : first + _HEADS_AT_ONCE], False)
        for head in scores:
            attention = head[:, : piece.frames].softmax(dim=-1)
            sharpness.append(float(attention.norm(dim=0).sum() + attention.norm(dim=1).sum()))
    return sorted(every[index] for index in np.argsort(-np.array(sharpness), kind="stable")[:_CANDIDATES])


def _observe(
    network: Whisper, speller: Speller, piece: Piece, heads: list[Head], full_window: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each head and letter: the share of attention on the head's own path, and its place in ms."""
    letters = speller.letters(piece.entries)
    mel, heard = _hear(network, piece, full_window)
    [scores], _ = force(network, speller, heard, [letters.ids], heads, False)
    sound = describe_sound(mel[:, : 2 * piece.frames].cpu().numpy())
    shares, centres = [], []
    for head in torch.split(scores, 1):
        trellis = letter_trellis(pool(log_attention(head, letters, piece.frames), [0], [1]), letters, sound)
        starts = best_path(trellis._replace(change=np.zeros_like(trellis.change)))
        shares.append(np.exp(-path_surprise(trellis.scores, starts))[~letters.is_pause])
        centres.append(5 * (starts[:-1] + starts[1:])[~letters.is_pause])
    return np.array(shares), np.array(centres)
