"""Any Unigram tokenizer as a base: loading it, and writing it again with more tokens after its own.

A base comes as a tokenizer.json or as a SentencePiece model, and we write both. So each is translated into
the other.
"""

import base64
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import regex
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.model_files import locate_tokenizer, model_file, not_a_tokenizer
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.tokenizer_files import (
    NFC_RULES_NAME,
    Json,
    ModelProto,
    PieceType,
    annotate,
    empty_document,
    empty_model,
    exported_score,
    filled_document,
    filled_model,
    imitating_rules,
    loader_settings,
    replace_step,
    write_folder,
)
from duplex_vocab.vocab.vocabulary import (
    BYTE_TOKENS,
    CONTROL_TOKENS,
    RESERVED_SCORE,
    SCORE_STEP,
    Kind,
    Token,
    Vocabulary,
    free_name,
)

_SQUEEZE_SPACES = [replace_step(r"\A +| +\z", "", "Regex"), replace_step(" {2,}", " ", "Regex")]
_BUILD_INSTEAD = "Use `duplex-vocab build` instead, which merges a BPE model's strings into a Unigram one."
_KEPT_SETTINGS = re.compile(
    "(unk|bos|eos|pad|mask|cls|sep)_token|model_max_length|(padding|truncation)_side|chat_template"
    "|split_special_tokens|clean_up_tokenization_spaces"
)
_TRIALS = 200
_SUBWORD = regex.compile(rf"{WORD_START}?[\p{{L}}\p{{M}}]+")
# The share of words that may lose a character unmentioned: a stray control character is better gone.
_WORTH_A_WARNING = 0.001


def _reserved_kind(piece: str) -> Kind:
    return "control" if piece in CONTROL_TOKENS else "special"


def tokens_of_model(model: Any) -> list[Token]:
    kinds: dict[int, Kind] = {
        PieceType.NORMAL: "text",
        PieceType.USER_DEFINED: "text",
        PieceType.BYTE: "byte",
    }
    tokens = [
        Token(entry.piece, entry.score, kinds.get(entry.type) or _reserved_kind(entry.piece))
        for entry in model.pieces
    ]
    return [token if token.kind == "text" else token._replace(score=RESERVED_SCORE) for token in tokens]


def _tokens_of_document(document: Json) -> list[Token]:
    """A token for every id. Added tokens that the model lacks get the lowest score of its text tokens."""
    model = document["model"]
    entries = [(piece, float(score)) for piece, score in model["vocab"]]
    lowest = min((score for _, score in entries if score > RESERVED_SCORE), default=0.0)
    known = {piece for piece, _ in entries}
    added = document.get("added_tokens") or []
    # tokenizers numbers them in this order, whatever ids the file gives.
    entries += [(each["content"], lowest) for each in added if each["content"] not in known]
    special = {each["content"] for each in added if each["special"]}
    byte_tokens = set(BYTE_TOKENS) if model.get("byte_fallback") else set()
    tokens = []
    for id_, (piece, score) in enumerate(entries):
        reserved = piece in special or id_ == model.get("unk_id") or score <= RESERVED_SCORE
        kind = "byte" if piece in byte_tokens else _reserved_kind(piece) if reserved else "text"
        tokens.append(Token(piece, score, kind))
    return tokens


def _move_subwords_into_the_model(document: Json, tokens: list[Token]) -> list[str]:
    """tokenizers cuts a word at an added token, and starts a new word after it. sentencepiece cannot."""
    added = document.get("added_tokens") or []
    subwords = [
        each["content"] for each in added if not each["special"] and _SUBWORD.fullmatch(each["content"])
    ]
    if subwords:
        moved = set(subwords)
        document["added_tokens"] = [each for each in added if each["content"] not in moved]
        document["model"]["vocab"] = [(token.piece, token.score) for token in tokens]
    return subwords


def _document_like(model: Any, tokens: list[Token]) -> Json:
    """The tokenizer.json that behaves as this SentencePiece model does."""
    spec = model.normalizer_spec
    steps: list[Json] = []
    if spec.name == NFC_RULES_NAME:
        steps.append({"type": "NFC"})
    elif spec.precompiled_charsmap:
        table = base64.b64encode(spec.precompiled_charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": table})
    if spec.remove_extra_whitespaces:
        steps += _SQUEEZE_SPACES
    document = empty_document(
        steps,
        unk_id=next(id_ for id_, entry in enumerate(model.pieces) if entry.type == PieceType.UNKNOWN),
        byte_fallback=model.trainer_spec.byte_fallback,
        prefix=spec.add_dummy_prefix,
    )
    document["model"]["vocab"] = [(token.piece, exported_score(token)) for token in tokens]
    return document


def _bare_pipeline(document: Json) -> Tokenizer:
    """The normalizer and pre-tokenizer alone, which load quickly."""
    steps = {key: document.get(key) for key in ("normalizer", "pre_tokenizer")}
    return Tokenizer.from_str(json.dumps(steps | {"model": {"type": "Unigram", "vocab": [["a", 0]]}}))


def _model_inputs(pipeline: Tokenizer, text: str) -> list[str]:
    """The strings that the Unigram model is handed for this text."""
    if pipeline.normalizer:
        text = pipeline.normalizer.normalize_str(text)
    if not pipeline.pre_tokenizer:
        return [text]
    return [part for part, _ in pipeline.pre_tokenizer.pre_tokenize_str(text)]


def _character_steps(step: Json | None) -> Iterator[Json]:
    """The normalizer's steps, without those about spaces, which sentencepiece has as switches."""
    if step is None or step["type"] in ("Prepend", "Strip") or step in _SQUEEZE_SPACES:
        return
    if step["type"] == "Sequence":
        for inner in step["normalizers"]:
            yield from _character_steps(inner)
    elif step.get("content") != WORD_START:
        yield step


def _model_like(document: Json, tokens: list[Token]) -> Any:
    """The SentencePiece model that comes closest to this tokenizer.json."""
    steps = list(_character_steps(document.get("normalizer")))
    rules: bytes | None
    match [step["type"] for step in steps]:
        case []:
            rules = b""
        case ["NFC"]:
            rules = None
        case ["Precompiled"]:
            rules = base64.b64decode(steps[0]["precompiled_charsmap"])
        case _:
            normalizer = {"type": "Sequence", "normalizers": steps}
            rules = imitating_rules(_bare_pipeline({"normalizer": normalizer}).normalizer)
    pipeline = _bare_pipeline(document)
    spaced = "".join(_model_inputs(pipeline, "a  b"))
    empty = empty_model(
        rules,
        unk_id=document["model"]["unk_id"],
        byte_fallback=bool(document["model"].get("byte_fallback")),
        prefix=spaced.startswith(WORD_START),
        squeeze_spaces=WORD_START * 2 not in spaced,
    )
    model = ModelProto.FromString(filled_model(empty, tokens))
    always_matched = {each["content"] for each in document.get("added_tokens") or [] if not each["special"]}
    for entry, token in zip(model.pieces, tokens, strict=True):
        if token.piece in always_matched and token.kind == "text":
            entry.type = PieceType.USER_DEFINED
    return model


@dataclass
class UnigramBase:
    """A Unigram tokenizer: a token for every id, and what surrounds them in its files."""

    path: Path
    tokens: list[Token]
    blocks: dict[str, tuple[int, int]]
    stand_in: bool
    # tokenizer.json, the loader's part of tokenizer_config.json, and the SentencePiece model if it has one.
    document: Json
    settings: Json
    own_model: Any
    # From `add_tokens`, and now ordinary tokens.
    moved_subwords: list[str]

    @property
    def byte_fallback(self) -> bool:
        return bool(self.document["model"].get("byte_fallback"))

    @cached_property
    def model(self) -> Any:
        return _model_like(self.document, self.tokens) if self.own_model is None else self.own_model

    @cached_property
    def _pipeline(self) -> Tokenizer:
        return _bare_pipeline(self.document)

    @cached_property
    def _set_apart(self) -> re.Pattern[str]:
        """Matches what the base takes out of text before its model sees it, or never gives for text."""
        pieces = [token.piece for token in self.tokens if token.kind != "text"]
        pieces += [each["content"] for each in self.document.get("added_tokens") or []]
        if self.own_model is not None:
            pieces += [each.piece for each in self.own_model.pieces if each.type == PieceType.USER_DEFINED]
        return re.compile("|".join(map(re.escape, ["\0", *pieces])))

    def normalize(self, word: str) -> str:
        """The word as the base's normalizer spells it, without the leading `▁`."""
        normalizer = self._pipeline.normalizer
        return str(normalizer.normalize_str(word)).removeprefix(WORD_START) if normalizer else word

    def can_be_token(self, piece: str) -> bool:
        """Whether the base's pipeline would ever hand this string to the model whole."""
        if not piece or self._set_apart.search(piece):
            return False
        text = piece.replace(WORD_START, " ")
        # A letter beside a space at either end keeps the space from being stripped.
        if text.startswith(" "):
            text = "a" + text
        if text.endswith(" "):
            text += "a"
        return any(piece in part for part in _model_inputs(self._pipeline, text))

    def uncovered(self, added: Iterable[Token] = ()) -> list[str]:
        """Characters that must become tokens too.

        An unknown character costs more than the lowest score. So while one is missing, the two libraries
        can cut a token that holds it differently, and text can encode to a reserved token.
        """
        added = list(added)
        uses_reserved_score = any(token.score <= RESERVED_SCORE for token in self.tokens)
        at_risk = [*self.tokens, *added] if uses_reserved_score else added
        spelled = "".join([*(token.piece for token in at_risk), *self.moved_subwords])
        missing = set(spelled) - {token.piece for token in [*self.tokens, *added]}
        return sorted(filter(self.can_be_token, missing))


def read_model(path: Path) -> Any:
    """A SentencePiece model that sentencepiece itself loads."""
    content = path.read_bytes()
    try:
        SentencePieceProcessor().load_from_serialized_proto(content)
    except (RuntimeError, OSError, ValueError) as error:
        raise not_a_tokenizer(path, error) from None
    return ModelProto.FromString(content)


def _read_unigram_model(path: Path) -> Any:
    model = read_model(path)
    settings = model.trainer_spec
    if settings.model_type != settings.UNIGRAM:
        kind = settings.ModelType.Name(settings.model_type)
        raise InputError(f"This is a {kind} model, and only a Unigram one will do", _BUILD_INSTEAD, path)
    if settings.treat_whitespace_as_suffix or not model.normalizer_spec.escape_whitespaces:
        raise InputError(f"This model does not begin words with {WORD_START}", _BUILD_INSTEAD, path)
    return model


def _read_unigram_document(path: Path) -> Json:
    document = stored.read_object(path)
    try:
        kind = type(Tokenizer.from_str(json.dumps(document)).model).__name__
    except Exception as error:  # tokenizers raises the bare class
        raise not_a_tokenizer(path, error) from None
    if kind != "Unigram":
        raise InputError(f"This is a {kind} model, and only a Unigram one will do", _BUILD_INSTEAD, path)
    if not "".join(_model_inputs(_bare_pipeline(document), "a b")).endswith(WORD_START + "b"):
        raise InputError(f"This model does not begin words with {WORD_START}", _BUILD_INSTEAD, path)
    if document["model"].get("unk_id") is None:
        raise InputError(
            "This model has no unknown token, and sentencepiece needs one", "Set its `unk_id`.", path
        )
    document["model"]["type"] = kind  # old files leave it out
    return document


def _blocks(config: Json, size: int) -> dict[str, tuple[int, int]] | None:
    """The blocks of one of our own configs, if they are this tokenizer's."""
    try:
        blocks = {name: (int(start), int(end)) for name, (start, end) in config["blocks"].items()}
        starts, ends = zip(*sorted(blocks.values()), strict=True)
    except (KeyError, AttributeError, TypeError, ValueError):
        return None
    return blocks if (*starts, size) == (0, *ends) else None


def load_unigram(name: str | Path) -> UnigramBase:
    """The Unigram tokenizer at a hub name, a folder, a tokenizer.json or a SentencePiece model."""
    path = locate_tokenizer(name)
    home = path if Path(name).expanduser().exists() else name
    config_path = model_file(home, "tokenizer_config.json")
    config = stored.TOKENIZER_CONFIG.load(config_path) if config_path else {}
    is_ours = stored.TOKENIZER_CONFIG.version_key in config
    model, subwords = None, []
    if path.suffix == ".json" or path.read_bytes().startswith(b"{"):
        document = _read_unigram_document(path)
        tokens = _tokens_of_document(document)
        subwords = _move_subwords_into_the_model(document, tokens)
        settings = loader_settings(tokens) | {"split_special_tokens": not document.get("added_tokens")}
        settings |= {key: value for key, value in config.items() if _KEPT_SETTINGS.fullmatch(key)}
        if is_ours and not subwords and (beside := model_file(home, "tokenizer.model")):
            model = _read_unigram_model(beside)
            if [each.piece for each in model.pieces] != [token.piece for token in tokens]:
                model = None
    else:
        model = _read_unigram_model(path)
        tokens = tokens_of_model(model)
        document, settings = _document_like(model, tokens), loader_settings(tokens)
    if len({token.piece for token in tokens}) < len(tokens):
        raise InputError("A token has two ids, which sentencepiece cannot load", "Rename one of them.", path)
    blocks = _blocks(config, len(tokens))
    if blocks and is_ours and (table := model_file(home, "vocab.tsv")):
        tokens = annotate(tokens, table)
    stand_in = bool(config.get("stand_in"))
    blocks = blocks or {"base": (0, len(tokens))}
    return UnigramBase(path, tokens, blocks, stand_in, document, settings, model, subwords)


def write_extended(
    base: UnigramBase, added: Sequence[Token], block: str, folder: Path | str, uses: Mapping[str, int]
) -> Vocabulary:
    """Write the base with `added`, then any `uncovered` characters, as a new block after its own ids.

    `uses` counts pieces in the new speech, and adds to the counts that the base's own table has.
    A block name that is taken gets a number. Returns what was written.
    """
    lowest = min(token.score for token in [*base.tokens, *added] if token.kind == "text")
    score = lowest // SCORE_STEP * SCORE_STEP
    added = [*added, *(Token(piece, score, origin="character") for piece in base.uncovered(added))]
    tokens = [token._replace(uses=token.uses + uses.get(token.piece, 0)) for token in base.tokens]
    tokens += [token._replace(uses=uses.get(token.piece, token.uses)) for token in added]
    block = free_name(block, base.blocks)
    vocabulary = Vocabulary(tokens, base.blocks | {block: (len(base.tokens), len(tokens))}, base.stand_in)
    document = filled_document(base.document, [(token.piece, float(token.score)) for token in tokens])
    model = filled_model(base.model, tokens)
    write_folder(vocabulary, Path(folder), document, model, base.settings)
    return vocabulary


def warn_of_differences(base: UnigramBase, folder: Path, tally: Tally) -> None:
    """A tokenizer.json can hold steps that sentencepiece lacks, so try both of an extension's files."""
    if base.moved_subwords:
        tally.warn(
            f"The base has {len(base.moved_subwords):,} subwords from `add_tokens`, which would split words. "
            "They keep their ids as ordinary tokens, so words that hold them may encode differently."
        )
    model = SentencePieceProcessor(model_proto=(folder / "tokenizer.model").read_bytes())
    added = range(len(base.tokens), len(model))
    pieces = [model.id_to_piece(id_) for id_ in added[:: len(added) // _TRIALS + 1]]
    matched = [each["content"] for each in base.document.get("added_tokens") or [] if not each["special"]]
    words = [piece.replace(WORD_START, " ").strip() for piece in pieces + matched[:_TRIALS]]
    texts = ["Hello there, it's 10:45!", *(f"A {word}, {word}" for word in words if word)]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    both = zip(
        texts, tokenizer.encode_batch(texts, add_special_tokens=False), model.encode(texts), strict=True
    )
    # Sorted, because equal scores may break a tie between the same tokens either way.
    if differing := [text for text, encoding, ids in both if sorted(encoding.ids) != sorted(ids)]:
        tally.warn(
            f"tokenizer.model and tokenizer.json disagree on {len(differing)} of {len(texts)} trial texts, "
            f"such as {private(differing[0])}: the base has a step that only its own library can run. "
            "Use the same kind of file as the base."
        )


def _letters(text: str) -> Counter[str]:
    """Another form or case of a character is no loss."""
    return Counter(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))


def warn_of_lost_characters(words: Mapping[str, int], normalize: Callable[[str], str], tally: Tally) -> None:
    lost, examples, damaged = Counter[str](), dict[str, str](), 0
    for word, count in words.items():
        if (spelled := normalize(word)) == word:
            continue
        missing = [each for each in _letters(word) - _letters(spelled) if not each.isspace()]
        damaged += count * bool(missing)
        for character in missing:
            lost[character] += count
            examples.setdefault(character, word)
    if damaged > _WORTH_A_WARNING * sum(words.values()):
        named = ", ".join(
            f"U+{ord(each):04X} {unicodedata.name(each, 'control').lower()} "
            f"(as in {private(examples[each][:30])})"
            for each, _ in lost.most_common(3)
        )
        tally.warn(
            f"The base's normalizer drops or replaces characters in {damaged / sum(words.values()):.1%} of "
            f"the words: {named}. No added token brings them back, so the model could never write them. "
            "If the language needs them, extend a base that keeps them."
        )
