"""Manifests and fetching, and the readers of audio, transcripts, timings and text."""

from collections.abc import Iterator

from duplex_vocab.core.files import Paths
from duplex_vocab.core.records import Stream


def read_timings(paths: Paths, *, language: str | None = None, format: str | None = None) -> Iterator[Stream]:
    """The streams in these files and folders, in any format that `measure` reads."""
    from duplex_vocab.corpora import inputs, read

    return read.read_timings(paths, inputs.ReadOptions(language=language, format=format))
