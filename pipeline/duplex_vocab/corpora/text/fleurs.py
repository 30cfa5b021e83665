"""FLEURS transcripts: headerless, unquoted TSV, with each clip's length in samples."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.cleaning import without_asides
from duplex_vocab.corpora.inputs import InputFile

_RATE = 16_000
_ROW = regex.compile(r"([0-9]+)\t([^\t]+\.wav)\t([^\t]*)\t[^\t]*\t[^\t]*\t([0-9]{1,12})\t[^\t]*")


def recognises(file: InputFile) -> bool:
    return any(map(_ROW.fullmatch, file.head[:3]))


def clips(file: InputFile) -> Iterator[tuple[str, TextLine]]:
    """Each clip's file name and sentence. Readings of one sentence are one document."""
    for number, line in file.lines():
        if row := _ROW.fullmatch(line):
            # Korean sentences gloss foreign names in brackets, which the speakers skip.
            text = (
                without_asides(row[3], file.tally, file.options.reserve) if file.language == "ko" else row[3]
            )
            yield row[2], TextLine(text, document=f"fleurs-{row[1]}", seconds=int(row[4]) / _RATE or None)
        else:
            file.skip("The line is not a FLEURS row of seven columns", "Get the file again.", number)


def read(file: InputFile) -> Iterator[TextLine]:
    return (line for _, line in clips(file))
