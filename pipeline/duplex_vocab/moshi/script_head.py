"""Script-group heads: an output head for the base block and a few scripts."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.store import write_json
from duplex_vocab.moshi.checkpoint import HEAD, check_output, check_same_ids, open_checkpoint
from duplex_vocab.moshi.tensors import write_tensors
from duplex_vocab.vocab.blocks import BLOCKS
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram

FORMAT_VERSION = 1
MAPS_NAME, ROWS_NAME = "head.json", "head.safetensors"
_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class ScriptHead:
    """The maps between a head's rows and the vocabulary's ids. `weight[head.row_to_id]` cuts a head."""

    blocks: list[str]
    row_to_id: npt.NDArray[np.int64]
    # -1 for an id that the head lacks.
    id_to_row: npt.NDArray[np.int64]


def _head(vocabulary: UnigramBase, blocks: Iterable[str]) -> ScriptHead:
    spans, wanted = vocabulary.blocks, {"base", *blocks}
    if unknown := sorted(wanted - spans.keys()):
        problem = f"The tokenizer has no block {unknown[0]!r}"
        raise InputError(problem, f"Choose among {', '.join(spans)}.", vocabulary.path)
    # A build from an earlier one continues a script's block as `latin-2`.
    wanted |= {name for name in spans if name.partition("-")[0] in wanted.intersection(BLOCKS)}
    names = sorted(wanted, key=lambda name: (spans[name], name))
    row_to_id = np.concatenate([np.arange(*spans[name]) for name in names])
    id_to_row = np.full(len(vocabulary.tokens), -1)
    id_to_row[row_to_id] = np.arange(len(row_to_id))
    return ScriptHead(names, row_to_id, id_to_row)


def script_head(tokenizer: str | Path, blocks: Iterable[str]) -> ScriptHead:
    """The head of the base block and these blocks, in id order, so PAD and EPAD keep their numbers."""
    return _head(load_unigram(tokenizer), blocks)


def write_head(
    tokenizer: str | Path, blocks: Iterable[str], out: Path, checkpoint: str | Path | None = None
) -> ScriptHead:
    """Write a head's id maps and, given a checkpoint with this vocabulary, its rows."""
    vocabulary = load_unigram(tokenizer)
    head, tensors = _head(vocabulary, blocks), {}
    if checkpoint is not None:
        source = open_checkpoint(checkpoint)
        own = source.read_tokenizer(source.tokenizer_path())
        check_same_ids(own, [token.piece for token in vocabulary.tokens], tokenizer)
        if len(own.pieces) < len(vocabulary.tokens):
            problem = f"The checkpoint has {len(own.pieces):,} of the {len(vocabulary.tokens):,} tokens"
            raise InputError(problem, "Run `duplex-vocab graft` on it first.", checkpoint)
        check_output(out, [ROWS_NAME], [source.weights.path])
        chunks = np.array_split(head.row_to_id, len(head.row_to_id) // _CHUNK_ROWS + 1)
        tables = {name: source.weights.table(name) for name in HEAD if name in source.weights}
        tensors = {
            name: table.with_rows(
                len(head.row_to_id), map(np.ndarray.tobytes, map(table.stored.__getitem__, chunks))
            )
            for name, table in tables.items()
        }
    elif (out / ROWS_NAME).exists():
        raise InputError(
            "These rows would not match the new maps",
            "Add --checkpoint, or choose another --out.",
            out / ROWS_NAME,
        )
    maps = {"row_to_id": head.row_to_id.tolist(), "id_to_row": head.id_to_row.tolist()}
    with output_folder(out) as staged:
        if tensors:
            write_tensors(staged / ROWS_NAME, tensors, {})
        write_json(staged / MAPS_NAME, {"format_version": FORMAT_VERSION, "blocks": head.blocks, **maps})
    return head
