"""Moved to measure.language_data and measure.overlap."""

from duplex_vocab.measure.language_data import Collected, collect, collect_files
from duplex_vocab.measure.language_data import split_data as split_material
from duplex_vocab.measure.overlap import HELD_OUT_IN_TEXT

__all__ = ["HELD_OUT_IN_TEXT", "Collected", "collect", "collect_files", "split_material"]
