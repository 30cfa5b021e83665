"""Which tokens the speech does not need."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import regex
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.text.scripts import foreign_letter_pattern, letter_pattern
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.em import TrainingText
from duplex_vocab.vocab.vocabulary import Token

_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]")
_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_HAN_AND_KANA = ("Hani", "Hira", "Kana")
_LEAST_SCRIPT_SHARE = 0.02
REMOVING = ("unused_donor_words", "unused_symbol_runs", "unused_word_starts")


class PruneSettings(Settings):
    enabled: bool = True
    """Whether to drop the donor's unused tokens and the unused `▁c` of Han and kana."""
    longest_operator: int = Field(3, ge=0)
    """A run of ASCII punctuation up to this long is a code piece, and stays."""
    keep: list[Literal["code_pieces", "emoji", "scripts_without_text"]] = Field(default_factory=list)
    """Under `size`, which of the donor's tokens keep their rows unused. Without it, all three kinds do."""


def is_code_piece(piece: str, longest_operator: int) -> bool:
    """ASCII with a tab or line break, or letters and punctuation; camelCase; or an operator."""
    text = piece.removeprefix(WORD_START)
    if not text.isascii():
        return False
    if regex.fullmatch(f"{_PUNCTUATION}+", text):
        return len(text) <= longest_operator
    return regex.search(rf"\s|[a-z][A-Z]|{_PUNCTUATION}", text) is not None


def is_cjk_word_start(piece: str) -> bool:
    return (
        len(piece) == 2
        and piece[0] == WORD_START
        and letter_pattern(_HAN_AND_KANA).match(piece[1]) is not None
    )


def scripts_with_text(scripts: Collection[str], text: TrainingText) -> list[str]:
    """Those of a language's scripts that its text is written in: a few hanja do not make Korean text Han."""
    counts = np.bincount(text.texts.codes, np.repeat(text.counts, np.diff(text.texts.offsets)))
    seen = {chr(code): counts[code] for code in np.flatnonzero(counts).tolist()}
    letters = {
        script: sum(count for character, count in seen.items() if letter_pattern((script,)).match(character))
        for script in scripts
    }
    return [
        script for script, count in letters.items() if count > _LEAST_SCRIPT_SHARE * sum(letters.values())
    ]


def asked_for(piece: str, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """Under `size`, why the config keeps this token of the donor's, if it does."""
    if "scripts_without_text" in settings.keep and foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if "emoji" in settings.keep and _EMOJI.search(piece):
        return "emoji"
    if "code_pieces" in settings.keep and is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return None if settings.enabled else "pruning_disabled"


def pruning_rule(token: Token, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """The rule that removes or keeps an unused token; None for a token that pruning does not concern."""
    piece = token.piece
    word_start = is_cjk_word_start(piece) and token.origin in ("donor", "character")
    if token.uses or not settings.enabled or not (word_start or token.origin == "donor"):
        return None
    if foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if word_start:
        return "unused_word_starts"
    if len(piece.removeprefix(WORD_START)) == 1:
        return "single_characters"
    if _EMOJI.search(piece):
        return "emoji"
    if is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return "unused_donor_words" if foreign_letter_pattern(()).search(piece) else "unused_symbol_runs"
