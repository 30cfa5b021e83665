"""The two ways to time a chunk's words, and to say how well they fit it."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from duplex_vocab.align.boundaries import BoundaryEvidence, place_words
from duplex_vocab.align.checkpoint import WINDOW_FRAMES
from duplex_vocab.align.chunks import Chunk, Timed, Times
from duplex_vocab.align.heads import Profile
from duplex_vocab.align.network import FRAME_SAMPLES, FRAME_SECONDS, EncoderOutput, Whisper, encoder_frames
from duplex_vocab.align.transcript import Entry, Letters, Subwords, WhisperTokenizer
from duplex_vocab.align.trellis import (
    best_path,
    cue_costs,
    describe_sound,
    letter_trellis,
    log_attention,
    path_surprise,
    pool,
)
from duplex_vocab.align.voices import SAMPLE_RATE

_SHORTEST_PAUSE_SECONDS = 0.15
# In a language that a model knows poorly, right and wrong transcripts have much the same loss, but attention
# keeps to the path only for the right one. So straying beyond what right transcripts show adds to the loss.
_TOLERATED_SURPRISE, _STRAYING_WEIGHT = 2.0, 2.0
_MEDIAN_WIDTH = 7


def mismatch(loss_ratio: float, surprise: float) -> float:
    """About 0 for a text under its own speech and 1 under other speech, however hard the language.

    `loss_ratio` is its loss over that under silence, and `surprise` how far attention strays from its path.
    """
    return 0.68 * (loss_ratio - 0.1) + 0.16 * (surprise - 1.2)


class PreciseMethod:
    """One row a letter, rows for pauses, a rough path, and boundaries weighed around it."""

    def __init__(self, network: Whisper, tokenizer: WhisperTokenizer, profile: Profile) -> None:
        self.network, self.tokenizer, self.profile = network, tokenizer, profile

    @cached_property
    def silence(self) -> EncoderOutput:
        samples = np.zeros(SAMPLE_RATE, np.float32)
        return self.network.encode([samples], encoder_frames(len(samples), self.profile.full_window))

    def frames(self, chunk: Chunk) -> int:
        return encoder_frames(chunk.length, self.profile.full_window)

    def encode(self, chunks: Sequence[Chunk]) -> EncoderOutput:
        return self.network.encode([chunk.samples for chunk in chunks], self.frames(chunks[0]))

    def align(self, chunks: Sequence[Chunk]) -> list[Timed]:
        # Whisper never saw text spelled out, so its loss there hardly tells a right transcript from a wrong.
        encoded, texts = self.encode(chunks), [self._as_written(chunk.entries) for chunk in chunks]
        ids = [text.ids for text in texts]
        _, own = self.network.force(encoded, self.tokenizer, ids, with_losses=True)
        _, in_silence = self.network.force(self.silence, self.tokenizer, ids, with_losses=True)
        results = self.place(chunks, encoded, [float(each.mean()) for each in own])
        for timed, text, losses, silent in zip(results, texts, own, in_silence, strict=True):
            timed.entry_losses = np.c_[text.by_entry(losses.numpy()), text.by_entry(silent.numpy())]
            timed.mismatch = mismatch(float(losses.sum() / silent.sum()), timed.surprise)
        return results

    def evidence(self, chunk: Chunk, scores: Tensor, letters: Letters, mel: Tensor) -> BoundaryEvidence:
        frames = chunk.length // FRAME_SAMPLES
        attention = log_attention(scores, letters, frames)
        pooled = pool(attention, list(self.profile.lags_ms.values()), self.profile.weights)
        sound = describe_sound(mel[:, : 2 * frames].cpu().numpy())
        costs = cue_costs(chunk.cues(), letters, len(pooled))
        return BoundaryEvidence(letters, pooled, sound, letter_trellis(pooled, letters, sound), costs)

    def place(self, chunks: Sequence[Chunk], encoded: EncoderOutput, losses: Sequence[float]) -> list[Timed]:
        """For texts whose encoder output and mean loss are at hand."""
        texts = [self.tokenizer.letters(chunk.entries) for chunk in chunks]
        scores, _ = self.network.force(encoded, self.tokenizer, [t.ids for t in texts], self.profile.heads)
        results = []
        for chunk, letters, score, mel, loss in zip(chunks, texts, scores, encoded.mel, losses, strict=True):
            evidence = self.evidence(chunk, score, letters, mel)
            starts = best_path(evidence.rough._replace(scores=evidence.rough.scores - evidence.costs))
            times, is_word = np.zeros((len(chunk.entries), 2)), letters.spans[:, 1] > 0
            times[is_word] = _close_gaps(place_words(evidence, starts, letters.spans[is_word]))
            surprises = path_surprise(evidence.rough.scores, starts)
            by_entry = np.array(
                [surprises[first : last + 1].mean() if last else 0 for first, last in letters.spans]
            )
            surprise = float(surprises[~letters.is_pause].mean())
            straying = _STRAYING_WEIGHT * max(0, surprise - _TOLERATED_SURPRISE)
            results.append(Timed(times, loss + straying, surprise, by_entry))
        return results

    def _as_written(self, entries: Sequence[Entry]) -> Subwords:
        """Captions in capitals would have a high loss however right they are."""
        if "".join(entry.text for entry in entries).isupper():
            lowered = [replace(entry, text=entry.text.lower()) for entry in entries]
            entries = lowered if self.tokenizer.fits_as_subwords(lowered) else entries
        return self.tokenizer.subwords(entries)


def _close_gaps(times: Times) -> Times:
    """A short silence is part of speech, as before a plosive, and the word before it lasts through it."""
    short = times[1:, 0] - times[:-1, 1] < _SHORTEST_PAUSE_SECONDS
    times[:-1][short, 1] = times[1:][short, 0]
    return times


class ReferenceMethod:
    """Whisper's own `find_alignment`, with dtw-python for the path."""

    def __init__(self, network: Whisper, tokenizer: WhisperTokenizer) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # some releases greet on import
            import dtw
        self.network, self.tokenizer, self.dtw = network, tokenizer, dtw

    def frames(self, chunk: Chunk) -> int:
        return WINDOW_FRAMES

    def align(self, chunks: Sequence[Chunk]) -> list[Timed]:
        texts = [self.tokenizer.subwords(chunk.entries) for chunk in chunks]
        encoded = self.network.encode([chunk.samples for chunk in chunks], WINDOW_FRAMES)
        ids, heads = [text.ids for text in texts], self.tokenizer.whisper.alignment_heads
        scores, losses = self.network.force(encoded, self.tokenizer, ids, heads, with_losses=True)
        results = []
        for chunk, text, score, loss in zip(chunks, texts, scores, losses, strict=True):
            cost = -self._matrix(score[..., : chunk.length // FRAME_SAMPLES])
            path = self.dtw.dtw(cost, step_pattern=self.dtw.symmetric1)
            starts = path.index2[np.diff(path.index1, prepend=-1) > 0] * FRAME_SECONDS
            # Without spaces a token may span two words; they share its time by their bytes.
            results.append(Timed(np.interp(text.spans, text.offsets, starts), float(loss.mean())))
        return results

    def _matrix(self, scores: Tensor) -> Times:
        """One row for each text token and one for the end, taken at the position that predicts it."""
        weights = scores.softmax(dim=-1)
        deviation, mean = torch.std_mean(weights, dim=-2, keepdim=True, unbiased=False)
        weights = median_filter(((weights - mean) / deviation).nan_to_num(0, 0, 0))
        return weights.mean(dim=0)[len(self.tokenizer.prompt) - 1 : -1].cpu().double().numpy()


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
