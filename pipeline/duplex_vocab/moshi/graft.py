"""Rewriting a checkpoint for a vocabulary that extends its own."""

import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.store import write_json
from duplex_vocab.core.tally import log
from duplex_vocab.moshi.checkpoint import (
    EMBEDDINGS,
    HEAD,
    MIMI_NAME,
    WEIGHTS_NAME,
    Checkpoint,
    check_output,
    check_same_ids,
    open_checkpoint,
    predicts_user_stream,
    without_user_stream,
)
from duplex_vocab.moshi.rows import Blend, grown_rows, spelling_blends
from duplex_vocab.moshi.tensors import RowMatrix, Tensor, write_tensors
from duplex_vocab.vocab.tokenizer_files import Json, filled_model, model_file
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram
from duplex_vocab.vocab.vocabulary import Vocabulary

TOKENIZER_NAME = "tokenizer.model"
CONFIG_NAME = "config.json"


class Grafted(NamedTuple):
    """How many tokens got their rows in each way, and what the folder holds."""

    kept: int
    from_pieces: int
    from_donor: int
    from_mean: int
    opening_id: int
    files: list[Path]


def _embedding(table: RowMatrix, kept: int, blends: Sequence[Blend | None], opening_id: int) -> Tensor:
    opening_row = table.stored[-1].tobytes()
    padding = bytes(len(opening_row) * (opening_id - kept - len(blends)))
    return table.with_rows(opening_id + 1, chain(grown_rows(table, kept, blends), [padding, opening_row]))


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
    if anchors < 1:
        raise InputError(f"Cannot regress on {anchors} anchors", "Give --anchors 1 or more.")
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
        log.warning(
            "This model also predicts the user's audio (dep_q is 16), so only PersonaPlex's code runs it. "
            "For Kyutai's trainer and server, graft with --no-user-stream."
        )
    for name in filter(weights.__contains__, EMBEDDINGS):
        tensors[name] = _embedding(weights.table(name), kept, inputs, opening_id)
    for name in filter(weights.__contains__, HEAD):
        table = weights.table(name)
        tensors[name] = table.with_rows(len(pieces), grown_rows(table, kept, outputs))

    settings = _config(settings, len(pieces), opening_id) | {key: name for key, (_, name) in codec.items()}
    with output_folder(out) as staged:
        write_tensors(staged / WEIGHTS_NAME, tensors, weights.metadata)
        (staged / TOKENIZER_NAME).write_bytes(filled_model(new.model, new.tokens))
        for path, name in codec.values():
            shutil.copyfile(path, staged / name)
        write_json(staged / CONFIG_NAME, settings, indent=2)

    from_donor, from_mean = len(regressed[0]), sum(blend is None for blend in inputs)
    from_pieces = len(inputs) - from_donor - from_mean
    return Grafted(kept, from_pieces, from_donor, from_mean, opening_id, [out / name for name in names])
