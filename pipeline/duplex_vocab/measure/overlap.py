"""Moved to measure.splits."""

from duplex_vocab.measure.splits import HELD_OUT_IN_TEXT

__all__ = [
    "HELD_OUT_IN_TEXT",
]
