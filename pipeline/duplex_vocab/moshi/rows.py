"""Where a new token's rows start: as a weighted sum of old rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from sentencepiece import SentencePieceProcessor

from duplex_vocab.moshi.tensors import Floats, RowMatrix
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.tokenizer_files import ModelProto

_CHUNK_ROWS = 256


class Blend(NamedTuple):
    ids: npt.NDArray[np.int32]
    weights: Floats


def _mean_of(ids: Sequence[int]) -> Blend:
    return Blend(np.array(ids, np.int32), np.full(len(ids), 1 / len(ids), np.float32))


def spelling_blends(old_model: Any, pieces: Sequence[str]) -> list[Blend | None]:
    """The mean of the old pieces that spell each new one; None where they spell none of it."""
    model = ModelProto()
    model.CopyFrom(old_model)
    # A token from inside a word must not gain a word start, nor a run of spaces shrink.
    model.normalizer_spec.add_dummy_prefix = model.normalizer_spec.remove_extra_whitespaces = False
    speller = SentencePieceProcessor(model_proto=model.SerializeToString())
    unknown = speller.unk_id()  # its row is EPAD's, and says nothing about text
    spelled = speller.encode([piece.replace(WORD_START, " ") for piece in pieces])
    known = ([id_ for id_ in ids if id_ != unknown] for ids in spelled)
    return [_mean_of(ids) if ids else None for ids in known]


def _mean_row(table: RowMatrix, rows: int) -> Floats:
    starts = range(0, rows, _CHUNK_ROWS)
    total = sum(table.floats(slice(start, min(start + _CHUNK_ROWS, rows))).sum(0) for start in starts)
    return np.asarray(total / rows, np.float32)


def grown_rows(table: RowMatrix, kept: int, blends: Sequence[Blend | None]) -> Iterator[bytes]:
    """The first `kept` rows bit for bit, then a row a blend. Without a blend, the mean of the kept rows."""
    for start in range(0, kept, _CHUNK_ROWS):
        yield table.stored[start : min(start + _CHUNK_ROWS, kept)].tobytes()
    mean = _mean_row(table, kept) if any(blend is None for blend in blends) else None
    for start in range(0, len(blends), _CHUNK_ROWS):
        rows = [
            mean if blend is None else blend.weights @ table.floats(blend.ids)
            for blend in blends[start : start + _CHUNK_ROWS]
        ]
        yield table.encode(np.array(rows, np.float32))
