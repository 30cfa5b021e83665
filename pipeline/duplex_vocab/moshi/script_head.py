"""Script-group heads: an output head for the base block and a few scripts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.store import write_json
from duplex_vocab.moshi.checkpoint import HEAD, check_output, check_same_ids, open_checkpoint, write_tensors
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram
from duplex_vocab.vocab.vocabulary import BLOCKS, block_of

MAPS_NAME, ROWS_NAME = "head.json", "head.safetensors"


@dataclass(frozen=True)
class ScriptHead:
    """The maps between a head's rows and the vocabulary's ids. `weight[head.row_to_id]` cuts a head."""

    blocks: list[str]
    row_to_id: npt.NDArray[np.int64]
    # -1 for an id that the head lacks.
    id_to_row: npt.NDArray[np.int64]


def _head(vocabulary: UnigramBase, blocks: Iterable[str]) -> ScriptHead:
    """In id order, so that PAD and EPAD keep their numbers."""
    wanted, ids, offered = {"base", *blocks}, {}, list(vocabulary.blocks)
    for name, (start, end) in sorted(vocabulary.blocks.items(), key=lambda block: (block[1], block[0])):
        # A later build or extension continues `latin` as `latin-2`, and `is` as `is-2`.
        family = re.sub(r"-\d+$", "", name)
        # An extension's block is named after its language, and holds tokens of any script.
        scripts = (
            [] if family in BLOCKS else [block_of(token.piece) for token in vocabulary.tokens[start:end]]
        )
        offered += scripts
        if name in wanted or family in wanted:
            ids[name] = list(range(start, end))
        elif chosen := [id_ for id_, script in enumerate(scripts, start) if script in wanted]:
            ids[name] = chosen
    if unknown := sorted(wanted.difference(offered)):
        problem = f"The tokenizer has no block {unknown[0]!r}"
        raise InputError(problem, f"Choose among {', '.join(dict.fromkeys(offered))}.", vocabulary.path)
    row_to_id = np.array([id_ for each in ids.values() for id_ in each], np.int64)
    id_to_row = np.full(len(vocabulary.tokens), -1)
    id_to_row[row_to_id] = np.arange(len(row_to_id))
    return ScriptHead(list(ids), row_to_id, id_to_row)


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
        for name in filter(source.weights.__contains__, HEAD):
            table = source.weights.table(name)
            tensors[name] = table.with_rows(len(head.row_to_id), table.rows(head.row_to_id))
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
        write_json(staged / MAPS_NAME, {**stored.HEAD_MAPS.stamp, "blocks": head.blocks, **maps})
    return head
