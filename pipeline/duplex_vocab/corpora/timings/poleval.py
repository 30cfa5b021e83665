"""PolEval 2022: audio, speaker and `word:start-end` entries in milliseconds, split by tabs."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import Collector

_ENTRY = regex.compile(r"(.+):(\d+)-(\d+)")


def recognises(file: InputFile) -> bool:
    cells = "".join(file.head[:1]).split("\t")
    return len(cells) == 3 and _ENTRY.fullmatch(cells[2].partition(" ")[0]) is not None


def read(file: InputFile) -> Iterator[Stream]:
    words = Collector(file, "ms")
    for number, line in file.lines():
        cells = line.split("\t")
        entries = [_ENTRY.fullmatch(entry) for entry in cells[-1].split()]
        if len(cells) != 3 or not all(entries):
            file.skip("The line is not a turn", "Write audio, speaker and word:start-end entries.", number)
            continue
        recording = PurePosixPath(cells[0]).stem
        for entry in filter(None, entries):
            words.add(*entry.groups(), recording=recording, speaker=cells[1], line=number)
    yield from words.streams()
