"""What a vocabulary starts from and is written on: the stages `base`, `characters` and `export`."""

import base64
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import regex
from pydantic import Field
from sentencepiece import SentencePieceProcessor

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.store import content_hash, digest, file_sha256
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora.download import Unavailable
from duplex_vocab.corpora.fetch import FetchedSource, fetch_tokenizer
from duplex_vocab.measure.encoders import decode_byte_level
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import WORD_START, nfc
from duplex_vocab.vocab.characters import character_tokens, reserved_tokens, spelling_characters
from duplex_vocab.vocab.scores import is_cjk_word_start
from duplex_vocab.vocab.screening import TokenSettings
from duplex_vocab.vocab.tokenizer_files import write_tokenizer
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram, write_extended
from duplex_vocab.vocab.vocabulary import (
    BYTE_TOKENS,
    CONTROL_TOKENS,
    SPECIAL_TOKENS,
    Token,
    Vocabulary,
    fault_of,
    load_tokens,
    order_by_blocks,
    save_snapshot,
)

HELIUM_SIZE = 32_000
_RESERVED_START = [Token(piece, kind="special") for piece in SPECIAL_TOKENS] + [
    Token(piece, kind="byte") for piece in BYTE_TOKENS
]
# On a frozen base these would change the numbers of every other language.
_DIGITS_AFTER_A_SPACE = {f"{WORD_START}{digit}" for digit in range(10)}
_NOT_SPEECH = regex.compile(r"[\s\p{Cc}\ufffd]")


class BaseSettings(Settings):
    model: str = "helium"
    """The speech model's own vocabulary, whose ids are kept: a manifest, or a SentencePiece file in
    Helium's layout."""
    donors: list[str] = Field(["qwen3", "qwen3-wheel"])
    """The text model whose strings are merged in, as manifests or files of the same tokens.
    One that is at hand is taken, else the first that downloads. Empty, there is no donor."""
    earlier: str | None = None
    """A tokenizer from an earlier build, to start from in place of `model`. It keeps every id and score."""
    allow_stand_in: bool = False
    """If `model` cannot be had, go on with a stand-in, which does not fit Moshi's weights."""


@dataclass(frozen=True)
class Base:
    """The speech model's tokens, which get new scores, or a frozen tokenizer, which keeps its own."""

    # None where a stand-in or a frozen tokenizer takes its place.
    model: FetchedSource | None = None
    donor: FetchedSource | None = None
    frozen: UnigramBase | None = None
    # In an extension, the name of the one block of new tokens. A build has a block for each script.
    block: str | None = None
    # The recipe merges no string with white space or a control code, and has digraphs among its characters.
    for_recipe: bool = False

    @classmethod
    def fetch(cls, settings: BaseSettings, for_recipe: bool, tally: Tally, offline: bool) -> Self:
        model = frozen = None
        if settings.earlier:
            frozen = load_unigram(settings.earlier)
            if not _is_built_here(frozen.tokens):
                mend = "Give the output of `build`, or add to this one with `extend`."
                raise InputError("`earlier` is not a tokenizer that `build` made", mend, frozen.path)
        else:
            try:
                model = fetch_tokenizer([settings.model], offline)
            except Unavailable as error:
                if not settings.allow_stand_in:
                    mend = f"{error.mend} Or give its file as `model` under [base]."
                    raise InputError(error.problem, mend, error.path) from None
                log.info(error.problem)
                tally.warn("The base model could not be had, so a stand-in takes its place.")
        donor = fetch_tokenizer(settings.donors, offline) if settings.donors else None
        return cls(model, donor, frozen, for_recipe=for_recipe)

    @property
    def path(self) -> Path | None:
        """The file of the model's own tokenizer. A stand-in has none."""
        if self.frozen:
            return self.frozen.path
        return self.model.files[0].path if self.model else None

    @property
    def stand_in(self) -> bool:
        return self.frozen.stand_in if self.frozen else self.model is None

    def merge(self, settings: TokenSettings) -> Job:
        causes: list[Any] = [each and each.files[0].sha256 for each in (self.model, self.donor)]
        if frozen := self.frozen:
            causes += [file_sha256(frozen.path), frozen.stand_in, self.block]
        causes += [settings.exclude, settings.reserve, self.for_recipe]
        return Job("base", causes, partial(self._merge, settings))

    def _merge(self, settings: TokenSettings, folder: Path) -> None:
        if self.frozen and self.block:
            tokens = _as_frozen(self.frozen.tokens)
            sha256 = file_sha256(self.frozen.path)
            save_snapshot(folder, tokens, stand_in=self.stand_in, model_tokens=len(tokens), sha256=sha256)
            return
        left_out: Counter[str] = Counter()
        offered = donor_strings(read_donor(self.donor.files[0].path), left_out) if self.donor else []
        donor = [piece for piece in offered if not settings.excludes(piece)]
        left_out += Counter(excluded=len(offered) - len(donor))
        facts = {}
        if self.frozen:
            model = _as_frozen(self.frozen.tokens)
            facts["earlier_tokens"] = len(model)
        else:
            model = read_base_model(self.path) if self.path else stand_in_model(donor)
        if self.for_recipe:
            spoken = list(filter(is_spoken, donor))
            donor, left_out["not_speech"] = spoken, len(donor) - len(spoken)
        tokens = merge(model, donor)
        merged = sum(token.origin == "donor" for token in tokens)
        save_snapshot(
            folder,
            tokens,
            stand_in=self.stand_in,
            model_tokens=len(model),
            donor_tokens=merged,
            shared_tokens=len(donor) - merged,
            donor_left_out=left_out,
            **facts,
        )

    def standard_characters(self, code: str, known: Container[str]) -> list[str]:
        pieces = character_tokens(resolve_language(code), known, digraphs=self.for_recipe and not self.frozen)
        if frozen := self.frozen:
            return [
                piece for piece in pieces if piece not in _DIGITS_AFTER_A_SPACE and frozen.can_be_token(piece)
            ]
        return pieces

    def spelling(self, tokens: list[Token]) -> list[Token]:
        """What the tokens lack for every character of every one to be a token."""
        if self.frozen:
            missing = self.frozen.uncovered(token for token in tokens if token.origin != "frozen")
        else:
            missing = spelling_characters([token.piece for token in tokens])
        return [Token(piece, origin="character") for piece in missing]

    def _askers(self, codes: list[str], known: Container[str]) -> dict[str, tuple[str, ...]]:
        """Each standard character that is not known, with the languages that have it."""
        askers: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for code in codes:
            for piece in self.standard_characters(code, known):
                askers[piece] += (code,)
        return askers

    def add_characters(self, merged: Path, codes: list[str], reserve: list[str]) -> Job:
        causes = [content_hash(merged), codes, reserve]
        return Job("characters", causes, partial(self._add_characters, merged, codes, reserve))

    def _add_characters(self, merged: Path, codes: list[str], reserve: list[str], folder: Path) -> None:
        tokens = load_tokens(merged)
        askers = self._askers(codes, {token.piece for token in tokens})
        tokens += [Token(piece, origin="character", languages=askers[piece]) for piece in sorted(askers)]
        # A reserved string must not be pruned as one of the donor's.
        reserved = reserved_tokens(reserve, {token.piece for token in tokens if token.origin != "donor"})
        for token in reserved:
            if self.frozen and not self.frozen.can_be_token(token.piece):
                mend = "Reserve a spelling that the base's normalizer and pre-tokenizer leave whole."
                raise InputError(f"The base would never give {token.piece!r} as one token", mend)
        tokens = list({token.piece: token for token in tokens + reserved}.values())
        by_language = Counter(code for asking in askers.values() for code in asking)
        save_snapshot(
            folder,
            tokens + self.spelling(tokens),
            standard=len(askers),
            by_language=by_language,
            languages=codes,
        )

    def required(self, tokens: list[Token], codes: list[str], kept: Container[str] = ()) -> list[Token]:
        """Those tokens of the stage `characters` that do not compete in the search.

        A standard character is one wherever it came from, but few Han or kana ever begin a word.
        """
        askers = self._askers(codes, ())
        required = []
        for token in tokens:
            if token.origin not in ("donor", "character") or token.piece in kept:
                required.append(token)
            elif token.piece in askers and not is_cjk_word_start(token.piece):
                required.append(Token(token.piece, origin="character", languages=askers[token.piece]))
        return required + self.spelling(required)

    def export(self, pruned: Path) -> Job:
        frozen = self.frozen
        surroundings = frozen and digest(
            [frozen.tokens, frozen.blocks, frozen.settings, file_sha256(frozen.path)]
        )
        causes = [content_hash(pruned), self.stand_in, self.block, surroundings]
        return Job("export", causes, partial(self._export, pruned))

    def _export(self, pruned: Path, folder: Path) -> None:
        tokens, frozen = load_tokens(pruned), self.frozen
        if frozen and self.block:
            added = sorted(tokens[len(frozen.tokens) :], key=lambda token: (-token.score, token.piece))
            write_extended(frozen, added, self.block, folder, {token.piece: token.uses for token in tokens})
        else:
            earlier = Vocabulary(frozen.tokens, frozen.blocks) if frozen else None
            tokens = [
                token._replace(origin="base") if token.origin == "frozen" else token for token in tokens
            ]
            write_tokenizer(order_by_blocks(tokens, self.stand_in, earlier), folder)


def _as_frozen(tokens: list[Token]) -> list[Token]:
    return [token._replace(origin="frozen", uses=0, languages=()) for token in tokens]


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
            vocabulary = stored.read_object(path, mend)["model"]["vocab"]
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


def is_spoken(piece: str) -> bool:
    return _NOT_SPEECH.search(piece) is None


def _is_built_here(tokens: list[Token]) -> bool:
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
