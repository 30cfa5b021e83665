"""The readers as the public API offers them, without the options that may still change."""

from collections.abc import Iterator

from duplex_vocab.core.files import Paths
from duplex_vocab.core.records import Stream
from duplex_vocab.corpora import read


def read_timings(paths: Paths, *, language: str | None = None, format: str | None = None) -> Iterator[Stream]:
    """The streams in these files and folders, in any format that `measure` reads."""
    return read.read_timings(paths, read.ReadOptions(language=language, format=format))
