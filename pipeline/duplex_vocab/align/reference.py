"""PolyPlex's method, which is Whisper's own `find_alignment` with dtw-python for the path."""

import contextlib
import io
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from duplex_vocab.align.forcing import force, spectrogram
from duplex_vocab.align.network import Whisper
from duplex_vocab.align.chunks import FRAME_SECONDS, WINDOW_FRAMES, Piece, Timed
from duplex_vocab.align.transcript import Speller
from duplex_vocab.align.checkpoint import WhisperFiles

_MEDIAN_WIDTH = 7


@cache
def _dtw_python() -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # some releases greet on import
        import dtw
    return dtw


def first_frames(cost: npt.NDArray[np.float64]) -> npt.NDArray[np.int64]:
    """The frame at which the cheapest path enters each row."""
    dtw = _dtw_python()
    path = dtw.dtw(cost, step_pattern=dtw.symmetric1)
    return np.asarray(path.index2[np.diff(path.index1, prepend=-1) > 0], dtype=np.int64)


def median_filter(rows: Tensor) -> Tensor:
    """Along the last axis, as Whisper's, but by comparisons alone: no sort, and no kernel to compile."""
    half, length = _MEDIAN_WIDTH // 2, rows.shape[-1]
    if length <= half:
        return rows
    padded = functional.pad(rows, (half, half), mode="reflect")
    values = [padded[..., shift : shift + length] for shift in range(_MEDIAN_WIDTH)]
    # Each pass takes out the largest that is left, and the last pass finds the median.
    for _ in range(half + 1):
        largest, *others = values
        values = []
        for other in others:
            values.append(torch.minimum(largest, other))
            largest = torch.maximum(largest, other)
    return largest


class ReferenceMethod:
    def __init__(self, checkpoint: WhisperFiles, network: Whisper, speller: Speller) -> None:
        self.network, self.speller, self.heads = network, speller, checkpoint.alignment_heads
        _dtw_python()  # before any thread starts, since the import borrows standard output

    def encoder_frames(self, piece: Piece) -> int:
        return WINDOW_FRAMES

    def align(self, pieces: Sequence[Piece]) -> list[Timed]:
        texts = [self.speller.subwords(piece.entries) for piece in pieces]
        mel = torch.stack([spectrogram(self.network, piece.samples, WINDOW_FRAMES) for piece in pieces])
        heard = self.network.encode(mel)
        scores, losses = force(self.network, self.speller, heard, [t.ids for t in texts], self.heads, True)
        results = []
        for piece, text, score, loss in zip(pieces, texts, scores, losses, strict=True):
            starts = first_frames(-self._matrix(score[..., : piece.frames])) * FRAME_SECONDS
            # Without spaces a token may span two words; they share its time by their bytes.
            results.append(Timed(np.interp(text.spans, text.offsets, starts), float(loss.mean())))
        return results

    def _matrix(self, scores: Tensor) -> npt.NDArray[np.float64]:
        """One row for each text token and one for the end, taken at the position that predicts it."""
        weights = scores.softmax(dim=-1)
        deviation, mean = torch.std_mean(weights, dim=-2, keepdim=True, unbiased=False)
        weights = median_filter(((weights - mean) / deviation).nan_to_num(0, 0, 0))
        return weights.mean(dim=0)[len(self.speller.prompt) - 1 : -1].cpu().double().numpy()
