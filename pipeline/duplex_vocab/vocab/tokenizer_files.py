"""A tokenizer folder's files: tokenizer.json, its config, tokenizer.model, vocab.tsv and the processor.

We write them directly. `save_pretrained` would fill `added_tokens`, and a literal `<think>` in text would
then become a control id.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, permutations, product
from pathlib import Path
from typing import Any, cast, get_args

import orjson
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2, set_min_log_level
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec  # type: ignore[attr-defined]
from tokenizers.normalizers import NFC, Normalizer

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.vocabulary import RESERVED_SCORE, Token, TokenOrigin, Vocabulary

Json = dict[str, Any]

_STAND_IN_WARNING = (
    "The first ids are a stand-in for Helium's, so this tokenizer does not fit Moshi's weights. "
    "Build again with the real Helium model before training."
)
_SPECIAL_ROLES = {
    "<unk>": "unk_token",
    "<s>": "bos_token",
    "</s>": "eos_token",
    "<pad>": "pad_token",
    "<mask>": "mask_token",
}

ModelProto: Any = sentencepiece_model_pb2.ModelProto  # type: ignore[attr-defined]
PieceType = ModelProto.SentencePiece
_SELF_TEST_FIELD = 4
# By this name we know our own rule table again.
NFC_RULES_NAME = "duplex_vocab_nfc"

_COLUMNS = ("id", "token", "score", "block", "origin", "count", "languages")

# A formula's first character; quotes; controls and spaces of every kind; what reorders a line on screen.
_UNSAFE = re.compile(
    r"""^[=+\-@'＝＋－＠]|["\\\s\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]"""
)
_ESCAPED = re.compile(r"\\u([0-9a-f]{4})")

_PROCESSOR = Path(__file__).parent.parent / "moshi" / "processing_duplex.py"
_PROCESSOR_SETTINGS = {
    "processor_class": "DuplexProcessor",
    # Without this key AutoProcessor silently returns the tokenizer.
    "auto_map": {"AutoProcessor": f"{_PROCESSOR.stem}.DuplexProcessor"},
    "mimi_name": "kyutai/mimi",
}


def replace_step(old: str, new: str, kind: str = "String") -> Json:
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


def empty_document(
    normalizers: Sequence[Json] = ({"type": "NFC"},),
    *,
    unk_id: int = 0,
    byte_fallback: bool = True,
    prefix: bool = True,
) -> Json:
    """A tokenizer.json without its tokens, which treats spaces as sentencepiece does."""
    prepend = [{"type": "Prepend", "prepend": WORD_START}] if prefix else []
    strip = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] if prefix else []
    decoders = [replace_step(WORD_START, " "), {"type": "ByteFallback"}, {"type": "Fuse"}, *strip]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [*normalizers, *prepend, replace_step(" ", WORD_START)],
        },
        "pre_tokenizer": None,
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "Unigram", "unk_id": unk_id, "vocab": [], "byte_fallback": byte_fallback},
    }


def exported_score(token: Token) -> float:
    """Only a very low score keeps text from encoding to a special, byte or control token."""
    return float(token.score) if token.kind == "text" else RESERVED_SCORE


def filled_document(document: Json, vocab: list[tuple[str, float]]) -> str:
    return orjson.dumps({**document, "model": {**document["model"], "vocab": vocab}}).decode()


def tokenizer_json(tokens: Sequence[Token]) -> str:
    """The text of tokenizer.json, which `tokenizers.Tokenizer.from_str` loads."""
    return filled_document(empty_document(), [(token.piece, exported_score(token)) for token in tokens])


def loader_settings(tokens: Sequence[Token]) -> Json:
    """What AutoTokenizer needs in order to leave the pipeline alone and know the reserved tokens."""
    reserved = [token.piece for token in tokens if token.kind in ("special", "control")]
    return {
        # A model's own class would rebuild the normalizer.
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{_SPECIAL_ROLES[piece]: piece for piece in reserved if piece in _SPECIAL_ROLES},
        "additional_special_tokens": [piece for piece in reserved if piece not in _SPECIAL_ROLES],
        "split_special_tokens": True,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }


def _layout_settings(vocabulary: Vocabulary) -> Json:
    """Our own keys of tokenizer_config.json."""
    pieces = (token.piece for token in vocabulary.tokens if token.origin == "reserved")
    reserve = sorted({piece.removeprefix(WORD_START) for piece in pieces})
    return {
        **stored.TOKENIZER_CONFIG.stamp,
        "stand_in": vocabulary.stand_in,
        **({"stand_in_warning": _STAND_IN_WARNING} if vocabulary.stand_in else {}),
        **({"reserve": reserve} if reserve else {}),
        "head_rows": vocabulary.head_rows,
        "opening_id": vocabulary.head_rows,
        "blocks": {name: list(span) for name, span in vocabulary.blocks.items()},
    }


def empty_model(
    rules: bytes | None = None,
    *,
    unk_id: int = 0,
    byte_fallback: bool = True,
    prefix: bool = True,
    squeeze_spaces: bool = False,
) -> Any:
    """A model without pieces. The defaults are Helium's settings, with NFC."""
    model = ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.UNIGRAM
    model.trainer_spec.unk_id = unk_id
    model.trainer_spec.byte_fallback = byte_fallback
    model.normalizer_spec.name = NFC_RULES_NAME if rules is None else "user_defined"
    model.normalizer_spec.precompiled_charsmap = nfc_rules() if rules is None else rules
    model.normalizer_spec.add_dummy_prefix = prefix
    model.normalizer_spec.remove_extra_whitespaces = squeeze_spaces
    model.normalizer_spec.escape_whitespaces = True
    return model


def filled_model(model: Any, tokens: Sequence[Token]) -> bytes:
    """The bytes of `model` with the tokens that it lacks appended."""
    # Copying by field leaves out the self-test of older models, which holds for the old pieces only.
    filled = ModelProto(
        **{field.name: value for field, value in model.ListFields() if field.number != _SELF_TEST_FIELD}
    )
    settings = filled.trainer_spec
    types = {
        "text": PieceType.NORMAL,
        "byte": PieceType.BYTE,
        "special": PieceType.CONTROL,
        "control": PieceType.CONTROL,
    }
    for token in tokens[len(model.pieces) :]:
        score = token.score if token.kind == "text" else 0.0
        filled.pieces.add(piece=token.piece, score=score, type=types[token.kind])
    if not model.pieces:
        filled.pieces[settings.unk_id].type = PieceType.UNKNOWN
        settings.unk_piece = tokens[settings.unk_id].piece
        special = {token.piece: id_ for id_, token in enumerate(tokens) if token.kind == "special"}
        settings.bos_id = special.get(settings.bos_piece, -1)
        settings.eos_id = special.get(settings.eos_piece, -1)
        settings.pad_id = special.get(settings.pad_piece, -1)
    settings.vocab_size = len(tokens)
    return bytes(filled.SerializeToString(deterministic=True))


def escape(text: str) -> str:
    """A cell of vocab.tsv, which is safe to split on tabs and to open in a spreadsheet."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescape(cell: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)


def _table_rows(vocabulary: Vocabulary) -> Iterator[str]:
    yield "\t".join(_COLUMNS) + "\n"
    for name, (start, end) in sorted(vocabulary.blocks.items(), key=lambda block: block[1]):
        block = escape(name)
        for id_, token in enumerate(vocabulary.tokens[start:end], start):
            yield (
                f"{id_}\t{escape(token.piece)}\t{exported_score(token)}\t{block}\t"
                f"{token.origin}\t{token.uses}\t{','.join(token.languages)}\n"
            )


def annotate(tokens: list[Token], path: Path) -> list[Token]:
    """The tokens with the origins, counts and languages that a vocab.tsv gives them."""
    annotated = list(tokens)
    origins = get_args(TokenOrigin)
    for line, text in read_lines(path):
        if line == 1 or not text:
            continue
        try:
            id_, piece, _, _, origin, uses, languages = text.split("\t")[: len(_COLUMNS)]
            token = tokens[int(id_)]
            if token.piece != unescape(piece) or origin not in origins:
                raise ValueError
            annotated[int(id_)] = Token(
                token.piece,
                token.score,
                token.kind,
                cast(TokenOrigin, origin),
                int(uses),
                tuple(languages.split(",")) if languages else (),
            )
        except (ValueError, IndexError):
            raise InputError(
                "This row does not match tokenizer.json",
                "Restore the file, or delete it to go on without origins and counts.",
                path,
                line,
            ) from None
    return annotated


def _check(vocabulary: Vocabulary) -> None:
    """Faults of the caller that would otherwise show only when someone loads the files."""
    pieces = {token.piece for token in vocabulary.tokens}
    if len(pieces) != len(vocabulary.tokens):
        raise ValueError("a token occurs twice")
    if "" in pieces or any("\0" in piece for piece in pieces):
        raise ValueError("sentencepiece cannot load an empty token or one that holds NUL")
    starts, ends = zip(*sorted(vocabulary.blocks.values()), strict=True)
    if (*starts, len(pieces)) != (0, *ends):
        raise ValueError("the blocks do not tile the ids")


def _json(content: Json) -> bytes:
    return json.dumps(content, ensure_ascii=False, indent=2).encode() + b"\n"


def write_folder(vocabulary: Vocabulary, folder: Path, document: str, model: bytes, settings: Json) -> None:
    """Write a folder from the finished tokenizer.json, tokenizer.model and loader settings."""
    _check(vocabulary)
    files = {
        "tokenizer.json": document.encode(),
        "tokenizer_config.json": _json(settings | _layout_settings(vocabulary)),
        "tokenizer.model": model,
        "vocab.tsv": "".join(_table_rows(vocabulary)).encode(),
        "processor_config.json": _json(_PROCESSOR_SETTINGS),
        _PROCESSOR.name: _PROCESSOR.read_bytes(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def write_tokenizer(vocabulary: Vocabulary, folder: Path | str) -> None:
    """Write a vocabulary in Helium's layout. The same vocabulary always gives the same bytes."""
    tokens = vocabulary.tokens
    model = filled_model(empty_model(), tokens)
    write_folder(vocabulary, Path(folder), tokenizer_json(tokens), model, loader_settings(tokens))


def _characters(ranges: str) -> str:
    spans = [[int(end, 16) for end in span.split("-")] for span in ranges.split()]
    return "".join(chr(code) for span in spans for code in range(span[0], span[-1] + 1))


# The accents that compose with a letter, and those that orthographies stack on them.
_ACCENTS = _characters("300-30D 30F 311 313-315 31B 323-329 32D-332 340-345 358")
_OLD_TONE_MARKS = {0x300: 0x340, 0x301: 0x341}
# Marks that meet on one letter, and the longest run of them that is covered in every order.
_MARK_GROUPS = (
    (_characters("300-34E 350-362"), 2),
    (_characters("300-304 306-30C 323 327-329 330-331"), 3),
    (_characters("591-5BD 5BF 5C1-5C2 5C4-5C5 5C7"), 2),  # Hebrew with cantillation
    (_characters("5B0-5BD 5BF 5C1-5C2 5C7"), 3),
    (_characters("610-61A 64B-65F 670 6D6-6DC 6DF-6E4 6E7-6E8 6EA-6ED"), 2),  # Arabic with Quranic signs
    (_characters("64B-655 670"), 3),
    (_characters("711 730-74A"), 2),  # Syriac
    (_characters("7EB-7F3"), 3),  # N'Ko
    (_characters("93C 94D 951-954"), 3),
    *((chr(block + 0x3C) + chr(block + 0x4D), 4) for block in range(0x980, 0xD00, 0x80)),  # nukta, virama
    (_characters("C4D C55-C56"), 3),
    (_characters("E38-E3A E48-E4B"), 4),  # Thai
    (_characters("EB8-EB9 EC8-ECB"), 4),  # Lao
    (_characters("F18-F19 F35 F37 F39 F71-F75 F7A-F7D F80-F84"), 3),  # Tibetan
    (_characters("1037 1039 103A 108D"), 5),  # Myanmar
    (_characters("17D2 17DD"), 3),  # Khmer
    (_characters("1A60 1A75-1A7C"), 3),  # Tai Tham
)
# The marks that follow a letter of these blocks, where the letter can compose.
_MARKS_AFTER = (
    (range(0x41, 0x500), _ACCENTS),
    (range(0x1E00, 0x2000), _ACCENTS),
    (range(0x5D0, 0x5F0), _characters("5B0-5BD 5BF 5C1-5C2")),
    (range(0xFB1D, 0xFB50), _characters("5B0-5BD 5BF 5C1-5C2")),
    (range(0x620, 0x700), _characters("64B-655 670")),
    (range(0x900, 0x980), _characters("93C 94D")),
)


def _marks_after(letter: str) -> str:
    return next((marks for block, marks in _MARKS_AFTER if ord(letter) in block), "")


def _spellings(decomposed: str) -> Iterator[str]:
    """A letter's marks in every order, with any number of them already composed."""
    for marks in permutations(decomposed[1:]):
        whole = decomposed[0] + "".join(marks)
        for cut in range(1, len(whole) + 1):
            yield unicodedata.normalize("NFC", whole[:cut]) + whole[cut:]


def _all_characters() -> Iterator[str]:
    return map(chr, chain(range(1, 0xD800), range(0xE000, min(sys.maxunicode, 0x30000))))


def _clusters() -> set[str]:
    """Every composable character in each spelling, alone and with one more mark; and runs of marks."""
    clusters: set[str] = set()
    for character in _all_characters():
        decomposed = unicodedata.normalize("NFD", character)
        if decomposed == character:
            continue
        clusters.add(character)
        if "가" <= character <= "힣":
            clusters.update((decomposed, unicodedata.normalize("NFC", decomposed[:2]) + decomposed[2:]))
            continue
        clusters.update(_spellings(decomposed))
        for mark in _marks_after(character):
            clusters.add(character + mark)
            clusters.add(unicodedata.normalize("NFD", decomposed + mark))
            if len(decomposed) == 2:
                clusters.update(_spellings(decomposed + mark))
    # Vietnamese keyboards once wrote the grave and acute as characters of their own.
    clusters |= {cluster.translate(_OLD_TONE_MARKS) for cluster in clusters if cluster[0] < "\u0250"}
    for marks, longest in _MARK_GROUPS:
        for length in range(2, longest + 1):
            clusters.update(map("".join, product(marks, repeat=length)))
    return clusters


def _apply(rules: dict[str, str], text: str) -> str:
    """What sentencepiece makes of a short text."""
    for end in range(len(text), 0, -1):
        if text[:end] in rules:
            return rules[text[:end]] + _apply(rules, text[end:])
    return text and text[0] + _apply(rules, text[1:])


def _compile(normalizer: Normalizer, sources: set[str]) -> bytes:
    """The rule table by which tokenizer.model imitates a normalizer of tokenizer.json.

    sentencepiece has no NFC. It replaces the longest matching rule, once, from left to right, so every
    spelling that NFC changes needs a rule. The results come from tokenizers itself, whose Unicode tables
    are older than Python's.
    """
    rules: dict[str, str] = {}
    # Shortest first, so that a source gets a rule only where the rules for its parts go wrong.
    for source in sorted(sources, key=lambda source: (len(source), source)):
        wanted = normalizer.normalize_str(source)
        if _apply(rules, source) != wanted:
            rules[source] = wanted
    if not rules:
        return b""
    set_min_log_level(1)
    compiled = SentencePieceNormalizer(norm_map=list(rules.items())).serialized_normalizer_spec()
    return bytes(NormalizerSpec.FromString(compiled).precompiled_charsmap)


@cache
def nfc_rules() -> bytes:
    """The compiled table for NFC."""
    return _compile(NFC(), _clusters())


def imitating_rules(normalizer: Normalizer) -> bytes:
    """The compiled table for any normalizer that works character by character, apart from composing."""
    return _compile(normalizer, _clusters() | set(_all_characters()))
