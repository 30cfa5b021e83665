"""The starting vocabulary: the speech model's tokens with their ids, then the donor's strings."""

import base64
import json
from collections import Counter
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines, read_whole
from duplex_vocab.measure.encoders import decode_byte_level
from duplex_vocab.text.words import WORD_START, nfc
from duplex_vocab.vocab.vocabulary import BYTE_TOKENS, CONTROL_TOKENS, SPECIAL_TOKENS, Token, fault_of

HELIUM_SIZE = 32_000
_RESERVED_START = [Token(piece, kind="special") for piece in SPECIAL_TOKENS] + [
    Token(piece, kind="byte") for piece in BYTE_TOKENS
]


def read_base_model(path: Path) -> list[Token]:
    """Every piece of a SentencePiece model that is laid out as Helium is, in id order."""
    mend = "Give Helium's tokenizer_spm_32k_3.model, or a SentencePiece model with its layout."
    try:
        model = SentencePieceProcessor(model_proto=path.read_bytes())
        pieces = [model.id_to_piece(index) for index in range(model.get_piece_size())]
    except (RuntimeError, ValueError):
        raise InputError("Not a SentencePiece model", mend, path) from None
    start = len(_RESERVED_START)
    if pieces[:start] != [token.piece for token in _RESERVED_START]:
        raise InputError("Ids 0-259 are not <unk>, <s>, </s>, <pad> and the 256 bytes", mend, path)
    if taken := [piece for piece in CONTROL_TOKENS if piece in pieces]:
        raise InputError(
            f"The model already has {taken[0]}", f"{mend} To add to this one, use `extend`.", path
        )
    return _RESERVED_START + [
        Token(piece, kind="control" if model.is_control(index) else "text")
        for index, piece in enumerate(pieces[start:], start)
    ]


def stand_in_model(donor: list[str]) -> list[Token]:
    """Helium's layout, filled with the donor's commonest strings. It fits no model's weights."""
    pieces = list(dict.fromkeys([WORD_START, *donor]))
    return _RESERVED_START + [Token(piece) for piece in pieces[: HELIUM_SIZE - len(_RESERVED_START)]]


def read_donor(path: Path) -> list[bytes]:
    """The tokens of a byte-level BPE vocabulary, commonest first, from tokenizer.json or a tiktoken file."""
    mend = "Give a byte-level BPE tokenizer.json, such as Qwen3's, or a .tiktoken file."
    ranks: dict[bytes, int] = {}
    if path.suffix == ".tiktoken":
        for number, line in read_lines(path):
            try:
                if line.strip():
                    token, rank = line.split()
                    ranks[base64.b64decode(token, validate=True)] = int(rank)
            except ValueError:
                raise InputError("Not a base64 token and its rank", mend, path, number) from None
    else:
        try:
            vocabulary = json.loads(read_whole(path))["model"]["vocab"]
            ranks = {decode_byte_level(token): int(rank) for token, rank in vocabulary.items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError("Not a BPE tokenizer.json", mend, path) from None
    if b" " not in ranks:
        raise InputError("Not a byte-level vocabulary", mend, path)
    return sorted(ranks, key=ranks.__getitem__)


def donor_strings(tokens: list[bytes], left_out: Counter[str]) -> list[str]:
    """The donor's tokens as pieces; those that cannot be one are counted by reason."""
    pieces: dict[str, None] = {}
    for token in tokens:
        try:
            piece = nfc(token.decode()).replace(" ", WORD_START)
        except UnicodeDecodeError:
            left_out["broken_utf8"] += 1
            continue
        if fault := fault_of(piece) or ("same_after_nfc" if piece in pieces else None):
            left_out[fault] += 1
        else:
            pieces[piece] = None
    return list(pieces)


def is_built_here(tokens: list[Token]) -> bool:
    """Whether a tokenizer has the layout that `build` gives."""
    pieces = [token.piece for token in tokens]
    start = [token.piece for token in _RESERVED_START]
    return pieces[: len(start)] == start and set(CONTROL_TOKENS) <= set(pieces)


def merge(model: list[Token], donor: list[str]) -> list[Token]:
    """The model's tokens, the control tokens, and each donor string that the model lacks."""
    taken = {token.piece for token in model}
    controls = [
        Token(piece, kind="control", origin="control") for piece in CONTROL_TOKENS if piece not in taken
    ]
    return model + controls + [Token(piece, origin="donor") for piece in donor if piece not in taken]
