"""Rewriting a checkpoint for a vocabulary that extends its own, and cutting its head to a few scripts."""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from sentencepiece import SentencePieceProcessor

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.executor import Job
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.store import checksum, write_json
from duplex_vocab.corpora.model_files import model_file
from duplex_vocab.moshi.checkpoint import (
    CONFIG_NAME,
    EMBEDDINGS,
    HEAD,
    MIMI_NAME,
    TOKENIZER_NAME,
    TWO_STREAMS,
    WEIGHTS_NAME,
    Blend,
    Checkpoint,
    LazyTensor,
    RowMatrix,
    check_output,
    check_same_ids,
    open_checkpoint,
    predicts_user_stream,
    without_user_stream,
    write_tensors,
)
from duplex_vocab.text.words import WORD_START
from duplex_vocab.trainset.trainers import Trainer
from duplex_vocab.vocab.tokenizer_files import Json, ModelProto, filled_model
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram
from duplex_vocab.vocab.vocabulary import BLOCKS, Vocabulary, block_of

MAPS_NAME, ROWS_NAME = "head.json", "head.safetensors"


class Grafted(NamedTuple):
    """How many tokens got their rows in each way, and what the folder holds."""

    kept: int
    from_pieces: int
    from_donor: int
    from_mean: int
    opening_id: int
    has_user_stream: bool
    files: list[Path]


def _mean_of(ids: Sequence[int]) -> Blend:
    return Blend(np.array(ids, np.int32), np.full(len(ids), 1 / len(ids), np.float32))


def spelling_blends(old_model: Any, pieces: Sequence[str]) -> list[Blend | None]:
    """The mean of the old pieces that spell each new one; None where they spell none of it."""
    model = ModelProto()
    model.CopyFrom(old_model)
    # A token from inside a word must not gain a word start, nor a run of spaces shrink.
    model.normalizer_spec.add_dummy_prefix = model.normalizer_spec.remove_extra_whitespaces = False
    old = SentencePieceProcessor(model_proto=model.SerializeToString())
    unknown = old.unk_id()  # its row is EPAD's, and says nothing about text
    spelled = old.encode([piece.replace(WORD_START, " ") for piece in pieces])
    known = ([id_ for id_ in ids if id_ != unknown] for ids in spelled)
    return [_mean_of(ids) if ids else None for ids in known]


def _embedding(table: RowMatrix, kept: int, blends: Sequence[Blend | None], opening_id: int) -> LazyTensor:
    opening_row = table.stored[-1].tobytes()
    padding = bytes(len(opening_row) * (opening_id - kept - len(blends)))
    return table.with_rows(opening_id + 1, chain(table.grown(kept, blends), [padding, opening_row]))


def codec_files(checkpoint: Checkpoint) -> dict[str, tuple[Path, str]]:
    """Mimi's files and their names in the output, by the config key that names each."""
    files = {}
    for key, default in (("mimi_name", MIMI_NAME), ("mimi_config_name", None)):
        if (stated := checkpoint.config.get(key, default)) and (path := model_file(checkpoint.home, stated)):
            taken = path.name in (WEIGHTS_NAME, TOKENIZER_NAME, CONFIG_NAME)
            files[key] = path, f"mimi-{path.name}" if taken else path.name
    return files


def _config(old: Json, size: int, opening_id: int) -> Json:
    config = old | {"text_card": opening_id, "moshi_name": WEIGHTS_NAME, "tokenizer_name": TOKENIZER_NAME}
    # The head is never padded: whatever a padding row holds, it is sampled sooner or later.
    config["text_card_out"] = size
    if size == opening_id:
        del config["text_card_out"]  # older loaders do not know the key
    return config


def refuse_stand_in(tokenizer: UnigramBase) -> None:
    if tokenizer.stand_in:
        raise InputError(
            "This tokenizer was built on a stand-in for Helium, so it does not fit Moshi's weights",
            "Build it again where the real Helium model can be downloaded.",
            tokenizer.path,
        )


def graft(
    checkpoint: str | Path,
    tokenizer: str | Path,
    out: str | Path,
    *,
    old_tokenizer: Path | None = None,
    config: Path | None = None,
    donor: str | Path | None = None,
    anchors: int = 32,
    padding: bool = True,
    user_stream: bool = True,
) -> Grafted:
    """Write to `out` the checkpoint with a row for every token of `tokenizer`, its config and tokenizer.

    A new row starts as the mean of the old pieces that spell its token, or, where the `donor` model has
    the token, by regression on `anchors` shared tokens. With `padding`, the embeddings have a multiple
    of 128 rows before the opening row. Without `user_stream`, a model that also predicts the user's audio,
    as PersonaPlex does, loses those layers, and Kyutai's trainer and server can then run it.
    """
    if donor is not None:
        require_extra("moshi", "torch")
    new = load_unigram(tokenizer)
    refuse_stand_in(new)
    out, source = Path(out), open_checkpoint(checkpoint, config)
    if not user_stream and not predicts_user_stream(source.config):
        raise InputError(
            "This model does not predict the user's audio", "Leave out --no-user-stream.", checkpoint
        )
    old_path = old_tokenizer or source.tokenizer_path()
    old = source.read_tokenizer(old_path)
    pieces, kept = [token.piece for token in new.tokens], len(old.pieces)
    check_same_ids(old, pieces, tokenizer)
    codec = codec_files(source)
    names = [WEIGHTS_NAME, TOKENIZER_NAME, *(name for _, name in codec.values()), CONFIG_NAME]
    donor_config = None if donor is None else model_file(donor, CONFIG_NAME)
    check_output(out, names, [source.weights.path, source.config_path, old_path, new.path, donor_config])

    spelled = spelling_blends(old, pieces[kept:])
    regressed: tuple[dict[int, Blend], dict[int, Blend]] = ({}, {})
    if donor is not None:
        from duplex_vocab.moshi.donor import Donor

        regressed = Donor(donor, new.tokens[:kept], new.tokens[kept:], anchors).blends()
    inputs, outputs = ([found.get(n, blend) for n, blend in enumerate(spelled)] for found in regressed)

    weights = source.weights
    opening_id = Vocabulary(new.tokens, new.blocks).head_rows if padding else len(pieces)
    tensors, settings = {name: weights.unchanged(name) for name in weights}, source.config
    if not user_stream:
        tensors, settings = without_user_stream(weights, settings)
    elif predicts_user_stream(settings):
        settings = settings | TWO_STREAMS
    for name in filter(weights.__contains__, EMBEDDINGS):
        tensors[name] = _embedding(weights.table(name), kept, inputs, opening_id)
    for name in filter(weights.__contains__, HEAD):
        table = weights.table(name)
        tensors[name] = table.with_rows(len(pieces), table.grown(kept, outputs))

    settings = _config(settings, len(pieces), opening_id) | {key: name for key, (_, name) in codec.items()}
    with output_folder(out) as staged:
        write_tensors(staged / WEIGHTS_NAME, tensors, weights.metadata)
        (staged / TOKENIZER_NAME).write_bytes(filled_model(new.model, new.tokens))
        for path, name in codec.values():
            shutil.copyfile(path, staged / name)
        write_json(staged / CONFIG_NAME, settings, indent=2)

    from_donor, from_mean = len(regressed[0]), sum(blend is None for blend in inputs)
    from_pieces = len(inputs) - from_donor - from_mean
    files = [out / name for name in names]
    return Grafted(
        kept, from_pieces, from_donor, from_mean, opening_id, predicts_user_stream(settings), files
    )


class GraftPlan(NamedTuple):
    """What is known of a graft before its vocabulary is."""

    tokenizer: Path
    # Mimi's name in the output, if the checkpoint brings it.
    mimi_name: str | None
    size_bytes: int


def plan_graft(checkpoint: str, trainer: Trainer) -> GraftPlan:
    """Refuse at once a checkpoint that could not be grafted for this trainer."""
    source = open_checkpoint(checkpoint)
    if trainer.has_prefix and not predicts_user_stream(source.config):
        raise InputError(
            "This model does not predict the user's audio, as PersonaPlex does",
            "Give a PersonaPlex checkpoint, such as nvidia/personaplex-7b-v1, or leave out --trainer.",
            checkpoint,
        )
    tokenizer, codec = source.tokenizer_path(), codec_files(source)
    source.read_tokenizer(tokenizer)
    refuse_stand_in(load_unigram(tokenizer))
    files = [source.weights.path, *(path for path, _ in codec.values())]
    mimi_name = codec["mimi_name"][1] if "mimi_name" in codec else None
    return GraftPlan(tokenizer, mimi_name, sum(path.stat().st_size for path in files))


def graft_job(checkpoint: str, tokenizer: Path, trainer: Trainer) -> Job:
    """The graft that this trainer loads. `tokenizer` is a folder that we wrote."""
    source = open_checkpoint(checkpoint)
    files = [
        source.weights.path,
        *(path for path, _ in codec_files(source).values()),
        tokenizer / TOKENIZER_NAME,
    ]
    keep = trainer.has_prefix or not predicts_user_stream(source.config)
    write = partial(graft, checkpoint, tokenizer, padding=False, user_stream=keep)
    # An upgrade should not write 15 GB again.
    return Job("graft", [list(map(checksum, files)), source.config, keep], write, version=1)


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
