"""Moved to measure.rule."""

from duplex_vocab.measure.rule import FrameCounter, filtered_words

__all__ = ["FrameCounter", "filtered_words"]
