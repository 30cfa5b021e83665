"""Moved to text.languages."""

from duplex_vocab.text.languages import (
    UNSPACED_SCRIPTS,
    foreign_letter_pattern,
    is_known_script,
    is_unspaced_character,
    letter_pattern,
    looks_unspaced,
    script_share,
)

__all__ = [
    "UNSPACED_SCRIPTS",
    "foreign_letter_pattern",
    "is_known_script",
    "is_unspaced_character",
    "letter_pattern",
    "looks_unspaced",
    "script_share",
]
