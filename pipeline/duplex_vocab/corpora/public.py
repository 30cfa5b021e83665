"""The readers as the public API offers them, without the options that may still change."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from duplex_vocab.corpora import read
from duplex_vocab.records import Stream


def read_timings(
    paths: str | Path | Iterable[str | Path], *, language: str | None = None, format: str | None = None
) -> Iterator[Stream]:
    """The streams in these files and folders, in any format that `measure` reads."""
    return read.read_timings(paths, read.ReadOptions(language=language, format=format))
