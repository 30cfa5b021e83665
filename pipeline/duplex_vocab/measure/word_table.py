"""A language's speech, reduced to what the cut rate depends on."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Self
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import numpy.typing as npt

from duplex_vocab.text.words import strip_punctuation

Array = npt.NDArray[Any]

# The frames of a stream's last word: nothing follows to cut it.
ENDLESS = 2**30


class Status(IntEnum):
    KEPT = 0
    TOO_FAST = 1
    HIGH_LOSS = 2
    CROWDED = 3
    LAST = 4
    UNTIMED = 5


class Split(IntEnum):
    TRAIN = 0
    SELECT = 1
    EVAL = 2


COLUMNS = {
    "word": np.int32,
    "frames": np.int32,
    "status": np.int8,
    "count": np.int64,
    "group": np.int32,
    "split": np.int8,
    "joined": np.bool_,
}


@dataclass(frozen=True)
class WordTable:
    """One row for `count` uses of a word with the same frames, status, group and split."""

    words: list[str]
    # Recordings, documents or stretches of time: what splits and the bootstrap keep together.
    groups: list[str]
    word: Array
    frames: Array
    status: Array
    count: Array
    group: Array
    split: Array
    # The word follows the row above without a space. Only where this occurs does the rows' order matter.
    joined: Array
    # Only while the rows are whole streams as spoken, or parts of them.
    onset_ms: Array | None = None

    @classmethod
    def of(cls, words: list[str], groups: list[str], **columns: npt.ArrayLike) -> Self:
        """A table from the given columns; `count` defaults to 1 and the others to 0."""
        rows = len(np.asarray(columns["word"]))
        filled: dict[str, Array] = {
            name: np.array(np.broadcast_to(columns.get(name, int(name == "count")), rows), dtype)
            for name, dtype in COLUMNS.items()
        }
        return cls(words, groups, **filled)

    def __len__(self) -> int:
        return len(self.word)

    @cached_property
    def has_runs(self) -> bool:
        return bool(self.joined.any())

    @cached_property
    def stripped_words(self) -> list[str]:
        return list(map(strip_punctuation, self.words))

    @property
    def columns(self) -> dict[str, Any]:
        onsets = {} if self.onset_ms is None else {"onset_ms": self.onset_ms}
        return {name: getattr(self, name) for name in COLUMNS} | onsets

    def total(self, status: Status) -> int:
        return int(self.count[self.status == status].sum())

    def take(self, rows: Array) -> Self:
        """The rows at these indices, without the words that they do not use."""
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        columns["joined"] = columns["joined"] & (np.diff(rows, prepend=-2) == 1)
        used, word = np.unique(columns["word"], return_inverse=True)
        columns["word"] = word.astype(np.int32)
        return type(self)([self.words[index] for index in used.tolist()], self.groups, **columns)

    def part(self, split: Split) -> Self:
        return self.take(np.flatnonzero(self.split == split))

    def timed(self) -> Self:
        return self.take(np.flatnonzero(self.status != Status.UNTIMED))

    def untimed(self) -> Self:
        return self.take(np.flatnonzero(self.status == Status.UNTIMED))

    def unjoined(self) -> Self:
        return replace(self, joined=np.zeros_like(self.joined))

    def merged(self) -> Self:
        """Equal rows summed into one, unless their order matters."""
        if self.has_runs or not len(self):
            return self
        keys = [self.frames, self.status, self.group, self.split, self.word]
        order = np.lexsort(keys)
        is_first = np.zeros(len(self), bool)
        is_first[0] = True
        for key in keys:
            is_first[1:] |= np.diff(key[order]) != 0
        firsts = np.flatnonzero(is_first)
        return replace(self.take(order[firsts]), count=np.add.reduceat(self.count[order], firsts))

    def word_counts(self) -> Counter[str]:
        totals = np.bincount(self.word, self.count, len(self.words)).astype(np.int64)
        return Counter(
            {word: total for word, total in zip(self.words, totals.tolist(), strict=True) if total}
        )

    def save(self, path: Path) -> None:
        names = np.frombuffer(json.dumps([self.words, self.groups]).encode(), np.uint8)
        # As `savez_compressed` writes it, at a level that is several times faster.
        with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, column in {"names": names, **self.columns}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, column)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            words, groups = json.loads(stored["names"].tobytes())
            return cls(words, groups, **{name: stored[name] for name in stored if name != "names"})


class Numbering(dict[str, int]):
    """Gives each new string the next number."""

    def __missing__(self, key: str) -> int:
        self[key] = number = len(self)
        return number

    def numbers(self, keys: Sequence[str]) -> Array:
        # Much faster than a call of `__missing__` for each. The length is taken anew for every key.
        return np.fromiter(map(self.setdefault, keys, map(len, repeat(self))), np.int32, len(keys))


def concatenate(tables: Sequence[WordTable]) -> WordTable:
    """The tables' rows in order. Groups of the same name become one."""
    if not tables:
        return WordTable.of([], [], word=[])
    if len(tables) == 1:
        return tables[0]
    words, groups = Numbering(), Numbering()
    parts = [
        replace(
            table,
            word=words.numbers(table.words)[table.word],
            group=groups.numbers(table.groups)[table.group],
        )
        for table in tables
    ]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS}
    return WordTable(list(words), list(groups), **columns)
