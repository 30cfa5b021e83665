"""Tokens: which strings may be one, and the lists in which stages hand them on."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import regex

from duplex_vocab.core.store import read_json, write_json
from duplex_vocab.text.words import WORD_START, nfc

SPECIAL_TOKENS = ("<unk>", "<s>", "</s>", "<pad>")
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
CONTROL_TOKENS = ("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>")
# Far below any spelling of these tokens by text pieces, so that text never encodes to them.
RESERVED_SCORE = -1000.0
# Sums of multiples of 1/64 are exact in both tokenizers and sentencepiece, so ties break alike.
SCORE_STEP = 1 / 64
RESERVED = frozenset(SPECIAL_TOKENS + BYTE_TOKENS + CONTROL_TOKENS)
_DIGIT = regex.compile(r"\p{Nd}")
# Controls, surrogates and the replacement character come from damaged text, never from speech.
_DAMAGE = regex.compile(r"[\p{Cc}\p{Cs}\ufffd]")

Kind = Literal["text", "special", "byte", "control"]
# "base" is the speech model's own vocabulary (Helium); "donor" is the text model's (Qwen3).
# Between stages, the tokens of a base that keeps its scores are "frozen".
TokenOrigin = Literal["base", "frozen", "control", "donor", "character", "reserved", "word", "subword"]


class Token(NamedTuple):
    piece: str
    score: float = 0.0
    kind: Kind = "text"
    origin: TokenOrigin = "base"
    # How often the training speech and text use it.
    uses: int = 0
    # The languages that asked for it.
    languages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vocabulary:
    """Tokens in id order, and the named `[start, end)` ranges that tile the ids."""

    tokens: list[Token]
    blocks: dict[str, tuple[int, int]]
    # The first ids are not Helium's, so the tokenizer does not fit Moshi's weights.
    stand_in: bool = False

    @property
    def head_rows(self) -> int:
        """The size rounded up to a multiple of 128, which is also the opening id."""
        return -(-len(self.tokens) // 128) * 128


def fault_of(piece: str) -> str | None:
    """Why a string cannot be added to a vocabulary, if it cannot."""
    if piece in RESERVED or "\0" in piece:
        return "reserved"
    if WORD_START in piece[1:]:
        return "inner_space"
    if not piece.isalpha() and len(_DIGIT.findall(piece)) > 1:
        return "several_digits"
    return None


def can_grow(piece: str) -> bool:
    """Whether a string taken from speech or text may become a token."""
    return fault_of(piece) is None and not _DAMAGE.search(piece) and nfc(piece) == piece


def missing_characters(pieces: Iterable[str], known: Container[str]) -> list[str]:
    """The characters that must be added so that every character of every piece is a token."""
    return sorted(character for character in set("".join(pieces)) if character not in known)


def save_snapshot(folder: Path, tokens: list[Token], **facts: Any) -> None:
    write_json(folder / "tokens.json", tokens)
    write_json(folder / "facts.json", {"size": len(tokens), **facts})


def load_tokens(folder: Path) -> list[Token]:
    return [Token(*row[:-1], languages=tuple(row[-1])) for row in read_json(folder / "tokens.json")]  # type: ignore[misc]


def load_facts(folder: Path) -> dict[str, Any]:
    return dict(read_json(folder / "facts.json"))
