"""The precise method: one row a letter, rows for pauses, a rough path, and boundaries weighed around it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from duplex_vocab.align.heads import Profile
from duplex_vocab.align.boundaries import BoundaryEvidence, place_words
from duplex_vocab.align.forcing import encoder_frames, force, spectrogram
from duplex_vocab.align.network import Whisper
from duplex_vocab.align.chunks import Piece, Timed, Times
from duplex_vocab.align.transcript import Entry, Letters, Speller
from duplex_vocab.align.trellis import (
    best_path,
    describe_sound,
    letter_trellis,
    log_attention,
    path_surprise,
    pool,
)

_SHORTEST_PAUSE_SECONDS = 0.15
# In a language that a model knows poorly, right and wrong transcripts have much the same loss, but attention
# keeps to the path only for the right one. So straying beyond what right transcripts show adds to the loss.
_TOLERATED_SURPRISE, _STRAYING_WEIGHT = 2.0, 2.0


def _close_gaps(times: Times) -> Times:
    """A short silence is part of speech, as before a plosive, and the word before it lasts through it."""
    short = times[1:, 0] - times[:-1, 1] < _SHORTEST_PAUSE_SECONDS
    times[:-1][short, 1] = times[1:][short, 0]
    return times


class PreciseMethod:
    def __init__(self, network: Whisper, speller: Speller, profile: Profile) -> None:
        self.network, self.speller, self.profile = network, speller, profile

    def encoder_frames(self, piece: Piece) -> int:
        return encoder_frames(piece.frames, self.profile.full_window)

    def align(self, pieces: Sequence[Piece]) -> list[Timed]:
        network, speller = self.network, self.speller
        mel = torch.stack([spectrogram(network, p.samples, self.encoder_frames(p)) for p in pieces])
        heard = network.encode(mel)
        # Whisper never saw text spelled out, so its loss there hardly tells a right transcript from a wrong.
        _, losses = force(network, speller, heard, [self._as_written(p.entries) for p in pieces], [], True)
        texts = [speller.letters(piece.entries) for piece in pieces]
        scores, _ = force(network, speller, heard, [text.ids for text in texts], self.profile.heads, False)
        results = []
        for piece, letters, score, its_mel, loss in zip(pieces, texts, scores, mel, losses, strict=True):
            evidence = self.evidence(score, letters, its_mel, piece.frames)
            starts = best_path(evidence.rough)
            times, is_word = np.zeros((len(piece.entries), 2)), letters.spans[:, 1] > 0
            times[is_word] = _close_gaps(place_words(evidence, starts, letters.spans[is_word]))
            surprise = path_surprise(evidence.rough.scores, starts)[~letters.is_pause].mean()
            astray = surprise - _TOLERATED_SURPRISE
            results.append(Timed(times, float(loss.mean() + _STRAYING_WEIGHT * max(0, astray))))
        return results

    def _as_written(self, entries: Sequence[Entry]) -> list[int]:
        """Captions in capitals would have a high loss however right they are."""
        if "".join(entry.text for entry in entries).isupper():
            lowered = [replace(entry, text=entry.text.lower()) for entry in entries]
            entries = lowered if self.speller.fits_as_subwords(lowered) else entries
        return self.speller.subwords(entries).ids

    def evidence(self, scores: Tensor, letters: Letters, mel: Tensor, frames: int) -> BoundaryEvidence:
        attention = log_attention(scores, letters, frames)
        pooled = pool(attention, list(self.profile.lags_ms.values()), self.profile.weights)
        sound = describe_sound(mel[:, : 2 * frames].cpu().numpy())
        return BoundaryEvidence(letters, pooled, sound, letter_trellis(pooled, letters, sound))
