"""A plain SentencePiece Unigram model of a given size, trained on a build's own training words."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from duplex_vocab.core.store import Store, digest
from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.encoders import Encoder, SentencePieceEncoder
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.splits import stable_hash

VERSION = 1
SIZE_STEP = 10_000
# Uncapped, a few word lists of many millions would take nearly every token.
WORDS_A_LANGUAGE = 200_000


def training_rows(prepared: Mapping[str, Path]) -> list[tuple[str, int]]:
    """Each word, or run without spaces, and its count in a seeded sample of every language."""
    counts: Counter[str] = Counter()
    for code, folder in prepared.items():
        table = Prepared.load(folder).training_words()
        counter = CutCounter(table, "raw", "running")
        chance = min(WORDS_A_LANGUAGE / int(table.count.sum()), 1)
        drawn = np.random.default_rng(stable_hash(code)).binomial(counter.unit_counts().astype(int), chance)
        for index in np.flatnonzero(drawn).tolist():
            counts[" ".join(counter.units[index].split())] += int(drawn[index])
    return sorted(counts.items())


def _train(rows: list[tuple[str, int]], size: int, folder: Path) -> None:
    with (folder / "tokenizer.model").open("wb") as model:
        SentencePieceTrainer.train(
            sentence_iterator=(f"{text}\t{count}" for text, count in rows),
            input_format="tsv",
            model_writer=model,
            vocab_size=size,
            # As a speech model needs it, and as Helium and ours have it; all else is the default.
            byte_fallback=True,
            split_digits=True,
            normalization_rule_name="identity",
            character_coverage=1.0,
            num_threads=2,  # the result depends on their number
        )


def trimmed(model: bytes, size: int) -> bytes:
    """Without its least likely pieces, which is also the trainer's own last step. Characters stay."""
    proto = ModelProto.FromString(model)
    longer = [
        index for index, each in enumerate(proto.pieces) if each.type == each.NORMAL and len(each.piece) > 1
    ]
    least_likely = sorted(longer, key=lambda index: proto.pieces[index].score)[: len(proto.pieces) - size]
    for index in sorted(least_likely, reverse=True):
        del proto.pieces[index]
    return proto.SerializeToString()


def plain_unigram(prepared: Mapping[str, Path], size: int, store: Store) -> Encoder:
    """Training takes minutes, so one stored model serves every size up to the next round number."""
    rows, trained = training_rows(prepared), math.ceil(size / SIZE_STEP) * SIZE_STEP
    folder = store.produce("plain-unigram", [VERSION, digest(rows), trained], partial(_train, rows, trained))
    return SentencePieceEncoder("Plain Unigram", trimmed((folder / "tokenizer.model").read_bytes(), size))
