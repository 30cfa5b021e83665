"""Verdicts and excerpts of made-up recordings, for the page that shows them."""

import numpy as np
import soundfile

from duplex_vocab.measure.placement import Moves
from duplex_vocab.trainset.trainers import Proof
from duplex_vocab.trainset.verdicts import Excerpt, TrainingFacts

RATE = 24_000
# When a tone sounds on Moshi's channel, and when on the user's.
TONES = ((2.0, 2.4), (4.0, 4.8))


def training(**facts):
    moves = {"shift": Moves(words=900, moved=90), "fit": Moves(words=900, moved=45, furthest_ms=160)}
    proof = Proof("fit", 100, files=4, words=900, tokens=1200, tokens_lost_unmoved=60, moves=moves)
    return TrainingFacts(proof=proof, recordings={"train": 4}, seconds={"train": 720}, **facts)


def checked(left_out=None, repaired=None, **facts):
    """The facts of 1,000 s of recordings."""
    left_out, repaired = left_out or {}, repaired or {}
    return training(
        verdicts={"kept": 4},
        seconds_found=1000,
        seconds_kept=1000 - sum(left_out.values()),
        seconds_left_out=left_out,
        seconds_repaired=repaired,
        **facts,
    )


def tone_excerpt(folder, recording, reason="", seconds=6, text="beep"):
    """Each speaker says `text` once, as a tone."""
    samples, audio = np.zeros((seconds * RATE, 2)), folder / f"{seconds}.flac"
    for channel, (start, end) in enumerate(TONES):
        span = np.arange(round(start * RATE), round(end * RATE))
        samples[span[span < len(samples)], channel] = 0.5 * np.sin(span[span < len(samples)] / 8)
    soundfile.write(audio, samples, RATE)
    frames = [text if frame == 25 else "" for frame in range(round(seconds * 12.5))]
    words = [(text, *TONES[0], True), (text, *TONES[1], False)]
    return Excerpt(recording, reason, True, 60.0, seconds, audio, words, frames)
