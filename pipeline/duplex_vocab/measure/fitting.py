"""Moved to measure.placement."""

from duplex_vocab.measure.placement import fit_frames, fit_streams, shift_frames

__all__ = [
    "fit_frames",
    "fit_streams",
    "shift_frames",
]
