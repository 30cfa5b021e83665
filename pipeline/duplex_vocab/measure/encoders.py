"""Any tokenizer, seen as a speech model's trainer sees it: on text that follows a space."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from duplex_vocab.corpora.model_files import locate_tokenizer, not_a_tokenizer, reserved_by, stated_beside
from duplex_vocab.measure.cuts import CutCounter, unit_offsets
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.words import WORD_START

# The printable alphabet in which byte-level BPE vocabularies spell their bytes.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_TO_LATIN_1 = {256 + index: byte for index, byte in enumerate(_OTHERS)}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_BATCH_CHARACTERS = 200_000


def decode_byte_level(token: str) -> bytes:
    try:
        return token.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:  # added tokens are plain text
        return token.encode()


class Encoded(NamedTuple):
    ids: list[int]
    # The character at which each token begins; the space before the text counts as its first.
    starts: list[int]


class Starts(NamedTuple):
    """How many tokens begin at each position of `unit_offsets`, and how many are of a worse kind."""

    tokens: Array
    fragments: Array
    unknown: Array


class Encoder(ABC):
    name: str
    size: int
    unknown_id: int | None
    # Whether tokenizer_config.json says that the first ids are not Helium's.
    stand_in = False
    # The strings that it says are reserved, such as [laughter].
    reserve: tuple[str, ...] = ()
    _latest: tuple[tuple[object, Starts], ...] = ()

    @abstractmethod
    def _encode_bare(self, texts: list[str]) -> list[Encoded]:
        """Encode the texts as they are, without special tokens."""

    def _ids_bare(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self._encode_bare(texts)]

    @abstractmethod
    def _spelling(self, token: int) -> bytes:
        """The bytes that a token stands for."""

    @cached_property
    def _prefix(self) -> tuple[str, int]:
        """What goes before a text so that it is encoded as after a space, and the tokens that this adds."""
        alone, spaced, pair = (each.ids for each in self._encode_bare(["a", " a", "a a"]))
        if pair == alone * 2:
            return "", 0
        # Without a dummy prefix, a tokenizer that strips a leading space needs a word before it.
        return ("a ", len(alone)) if spaced == alone == pair[: len(alone)] else (" ", 0)

    def encode(self, texts: Sequence[str], opening: Container[int] = ()) -> list[Encoded]:
        """Each text as it is after a space, or, for the indices in `opening`, at the start of a text."""
        prefix, added = self._prefix
        if not prefix:
            return self._encode_bare(list(texts))
        encoded = self._encode_bare(
            [text if index in opening else prefix + text for index, text in enumerate(texts)]
        )
        return [
            each
            if index in opening
            else Encoded(each.ids[added:], [max(0, start - len(prefix)) for start in each.starts[added:]])
            for index, each in enumerate(encoded)
        ]

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Only the ids of each text after a space, which is quicker."""
        prefix, added = self._prefix
        encoded = self._ids_bare([prefix + text for text in texts])
        return [ids[added:] for ids in encoded] if added else encoded

    def ids_alone(self, words: Sequence[str]) -> list[list[int]]:
        """The ids that Kyutai's trainer gets for each word."""
        return self.ids(words)

    def piece(self, token: int) -> str:
        """A token for people to read: `▁` for a space, `<0xED>` for a byte that is no character."""
        text = self._spelling(token).decode("utf-8", "surrogateescape").replace(" ", WORD_START)
        return re.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) - 0xDC00:02X}>", text)

    def is_fragment(self, token: int) -> bool:
        spelling = self._spelling(token)
        return spelling.decode("utf-8", "ignore").encode() != spelling

    def token_starts(self, counter: CutCounter) -> Starts:
        # A language's few tables are each asked for several times, for different figures.
        key = (counter.units, counter.opening, counter.table.has_runs)
        for known, starts in self._latest:
            if known == key:
                return starts
        starts = self._find_starts(*key)
        self._latest = ((key, starts), *self._latest[:2])
        return starts

    def _find_starts(self, units: list[str], opening: set[int], has_runs: bool) -> Starts:
        offsets = unit_offsets(units)
        result = Starts(*(np.zeros(offsets[-1], np.int16) for _ in Starts._fields))
        is_fragment = cache(self.is_fragment)
        first = 0
        while first < len(units):
            last = min(int(np.searchsorted(offsets, offsets[first] + _BATCH_CHARACTERS)), len(units))
            if has_runs:
                opens = {index - first for index in range(first, last) if index in opening}
                each_ids, each_starts = zip(*self.encode(units[first:last], opens), strict=True)
            else:  # a unit is one word, so it does not matter where in it a token begins
                each_ids, each_starts = tuple(self.ids(units[first:last])), ()
            ids = np.fromiter(chain.from_iterable(each_ids), np.int64)
            starts = np.fromiter(chain.from_iterable(each_starts), np.int64) if has_runs else 0
            unit = np.repeat(np.arange(first, last), list(map(len, each_ids)))
            position = np.minimum(offsets[unit] + 1 + starts, offsets[unit + 1] - 1)
            fragments = [token for token in np.unique(ids).tolist() if is_fragment(token)]
            np.add.at(result.tokens, position, 1)
            np.add.at(result.fragments, position[np.isin(ids, fragments)], 1)
            np.add.at(result.unknown, position[ids == self.unknown_id], 1)
            first = last
        return result


class HuggingFaceEncoder(Encoder):
    def __init__(self, name: str, definition: str) -> None:
        self.name = name
        self._tokenizer = tokenizer = Tokenizer.from_str(definition)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        self.size = tokenizer.get_vocab_size()
        parsed = json.loads(definition)
        model = parsed["model"]
        self._byte_level = '"ByteLevel"' in json.dumps([parsed.get("pre_tokenizer"), parsed.get("decoder")])
        self.unknown_id = model.get("unk_id")
        if model.get("unk_token"):
            self.unknown_id = tokenizer.token_to_id(model["unk_token"])
        names = [f"<0x{byte:02X}>" for byte in range(256)] if model.get("byte_fallback") else []
        self._byte_of = {tokenizer.token_to_id(name): byte for byte, name in enumerate(names)}

    def _encode_bare(self, texts: list[str]) -> list[Encoded]:
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        return [self._locate(each.ids, each.offsets) for each in encodings]

    def _ids_bare(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def _locate(self, ids: list[int], spans: list[tuple[int, int]]) -> Encoded:
        starts = [start for start, _ in spans]
        if not self._byte_of.keys().isdisjoint(ids):
            # Each byte of a stretch of unknown characters comes with the whole stretch's span.
            for index in range(1, len(ids)):
                if spans[index] == spans[index - 1] and self._byte_of.keys() >= {ids[index - 1], ids[index]}:
                    begins_character = self._byte_of[ids[index]] & 0xC0 != 0x80
                    starts[index] = min(starts[index - 1] + begins_character, spans[index][1] - 1)
        return Encoded(ids, starts)

    def _spelling(self, token: int) -> bytes:
        if token in self._byte_of:
            return bytes([self._byte_of[token]])
        text = self._tokenizer.id_to_token(token) or ""
        return decode_byte_level(text) if self._byte_level else text.encode()


class SentencePieceEncoder(Encoder):
    def __init__(self, name: str, model: bytes) -> None:
        self.name = name
        self._processor = SentencePieceProcessor(model_proto=model)
        self.size = self._processor.get_piece_size()
        self.unknown_id = self._processor.unk_id()

    def _encode_bare(self, texts: list[str]) -> list[Encoded]:
        encoded = self._processor.encode(texts, return_type="offset_mapping")
        return [Encoded(each["ids"], [start for start, _ in each["offsets"]]) for each in encoded]

    def _ids_bare(self, texts: list[str]) -> list[list[int]]:
        return list(self._processor.encode(texts))

    def ids_alone(self, words: Sequence[str]) -> list[list[int]]:
        return self._ids_bare(list(words))  # it adds no space, even to a model without a dummy prefix

    def _spelling(self, token: int) -> bytes:
        text = str(self._processor.id_to_piece(token))
        byte = _BYTE_TOKEN.fullmatch(text)
        return bytes.fromhex(byte[1]) if byte and self._processor.is_byte(token) else text.encode()


def load_encoder(name: str | Path) -> Encoder:
    """The tokenizer at a hub name, a folder, a tokenizer.json or a SentencePiece model."""
    path = locate_tokenizer(name)
    content = path.read_bytes()
    try:
        encoder: Encoder
        if path.suffix == ".json" or content.startswith(b"{"):
            encoder = HuggingFaceEncoder(str(name), content.decode(json.detect_encoding(content)))
        else:
            encoder = SentencePieceEncoder(str(name), content)
        encoder.encode(["a"])
    except Exception as error:  # tokenizers raises the bare class
        raise not_a_tokenizer(path, error) from None
    encoder.stand_in, encoder.reserve = bool(stated_beside(path, "stand_in")), reserved_by(path)
    return encoder
