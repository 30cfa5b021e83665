"""Tokens: which strings may be one, the lists in which stages hand them on, and their blocks of ids."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import regex

from duplex_vocab.core.store import read_json, write_json
from duplex_vocab.text.languages import foreign_letter_pattern, letter_pattern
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
# In PolyPlex's order.
SCRIPT_BLOCKS = {
    "latin": ("Latn",),
    "cyrillic": ("Cyrl",),
    "greek": ("Grek",),
    "armenian": ("Armn",),
    "georgian": ("Geor",),
    "hebrew": ("Hebr",),
    "arabic": ("Arab",),
    "devanagari": ("Deva",),
    "bengali": ("Beng",),
    "gurmukhi": ("Guru",),
    "gujarati": ("Gujr",),
    "oriya": ("Orya",),
    "tamil": ("Taml",),
    "telugu": ("Telu",),
    "kannada": ("Knda",),
    "malayalam": ("Mlym",),
    "sinhala": ("Sinh",),
    "thai": ("Thai",),
    "lao": ("Laoo",),
    "khmer": ("Khmr",),
    "myanmar": ("Mymr",),
    "hangul": ("Hang",),
    "han": ("Hani",),
    "kana": ("Hira", "Kana"),
}
BLOCKS = ("base", *SCRIPT_BLOCKS, "other", "mixed")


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
    return list(stored_tokens(folder))


@lru_cache(maxsize=5)
def stored_tokens(folder: Path) -> tuple[Token, ...]:
    """A stage's folder never changes, and later stages read each of a build's five several times."""
    return tuple(Token._make((*row[:-1], tuple(row[-1]))) for row in read_json(folder / "tokens.json"))


def load_facts(folder: Path) -> dict[str, Any]:
    return dict(read_json(folder / "facts.json"))


@cache
def _character_block(character: str) -> str:
    if not foreign_letter_pattern(()).match(character):
        return "base"
    return next(
        (name for name, scripts in SCRIPT_BLOCKS.items() if letter_pattern(scripts).match(character)), "other"
    )


def block_of(piece: str) -> str:
    found = set(map(_character_block, piece)) - {"base"}
    if found == {"han", "kana"}:
        return "kana"
    return "mixed" if len(found) > 1 else next(iter(found), "base")


def free_name(block: str, taken: Container[str]) -> str:
    """The name, with a number if it is taken."""
    names = (block if number == 1 else f"{block}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def order_by_blocks(tokens: list[Token], stand_in: bool, earlier: Vocabulary | None = None) -> Vocabulary:
    """The base model's and control tokens where they are, then each block by falling score.

    An `earlier` vocabulary, which the first tokens are, keeps its blocks, and the new ones follow them.
    """
    members: dict[str, list[Token]] = {name: [] for name in BLOCKS}
    for token in sorted(tokens, key=lambda token: (-token.score, token.piece)):
        if token.origin not in ("base", "control"):
            members[block_of(token.piece)].append(token)
    ordered: list[Token] = []
    blocks = {}
    if earlier:
        pairs = zip(earlier.tokens, tokens, strict=False)
        ordered, blocks = [old._replace(uses=old.uses + new.uses) for old, new in pairs], dict(earlier.blocks)
        members = {free_name(name, blocks): block for name, block in members.items() if block}
    else:
        members["base"][:0] = [token for token in tokens if token.origin in ("base", "control")]
    for name, block in members.items():
        blocks[name] = (len(ordered), len(ordered) + len(block))
        ordered += block
    return Vocabulary(ordered, blocks, stand_in)
