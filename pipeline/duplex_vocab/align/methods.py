"""The two ways to time a chunk's words and say how well they fit it, and the attention heads for ours."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from duplex_vocab.align.checkpoint import WINDOW_FRAMES, Head
from duplex_vocab.align.chunks import Chunk, Timed, Times
from duplex_vocab.align.network import FRAME_SAMPLES, FRAME_SECONDS, EncoderOutput, Whisper, encoder_frames
from duplex_vocab.align.transcript import Entry, Letters, Subwords, WhisperTokenizer
from duplex_vocab.align.trellis import (
    BoundaryEvidence,
    best_path,
    cue_costs,
    describe_sound,
    letter_trellis,
    log_attention,
    path_surprise,
    place_words,
    pool,
)
from duplex_vocab.align.voices import SAMPLE_RATE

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


_SHORTEST_PAUSE_SECONDS = 0.15
# In a language that a model knows poorly, right and wrong transcripts have much the same loss, but attention
# keeps to the path only for the right one. So straying beyond what right transcripts show adds to the loss.
_TOLERATED_SURPRISE, _STRAYING_WEIGHT = 2.0, 2.0
_MEDIAN_WIDTH = 7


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
    """From the `count` chunks that best match their transcripts, without true times. A few seconds will do.

    Good heads keep most of their attention on one forward path. The earliest of them attend to a letter as
    it begins; the others, Whisper's usual alignment heads among them, lag by 80 ms or more.
    """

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
