"""NIST CTM: recording, channel, start, duration, word. A channel is a speaker."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import Collector

_ROW = regex.compile(r"\s*\S+\s+(?:[0-9]|[AB])\s+\d*[.,]\d+\s+\d*[.,]\d+\s+\S+(?:\s+[\d.]+)?\s*")
_CHANNELS = {"A": 1, "B": 2} | {str(number): number for number in range(10)}


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith((";;", "#"))


def recognises(file: InputFile) -> bool:
    rows = [line for line in file.head if not _is_comment(line)]
    return file.suffix == ".ctm" or (
        bool(rows) and not file.options.columns and all(map(_ROW.fullmatch, rows))
    )


def read(file: InputFile) -> Iterator[Stream]:
    words = Collector(file, None)
    for number, line in file.lines():
        if _is_comment(line):
            continue
        cells = line.split()
        if len(cells) < 5:
            file.skip("The line is not a CTM word", "Write: recording channel start duration word.", number)
            continue
        # The eight-column form of NeMo and NIST's rich transcription ends with the speaker.
        speaker = cells[7] if len(cells) == 8 and cells[7] not in ("NA", "<NA>") else cells[1]
        channel = _CHANNELS.get(cells[1].upper())
        words.add(
            cells[4],
            cells[2],
            duration=cells[3],
            recording=cells[0],
            speaker=speaker,
            channel=channel,
            line=number,
        )
    yield from words.streams()
