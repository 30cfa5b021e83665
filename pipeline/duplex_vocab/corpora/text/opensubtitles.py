"""OPUS's OpenSubtitles: a line of dialogue a line, film after film."""

from collections.abc import Iterator

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.cleaning import without_asides
from duplex_vocab.corpora.inputs import InputFile

# The files do not mark where a film ends. Neighbouring lines share its names, so they share a split.
_LINES_A_DOCUMENT = 500


def recognises(file: InputFile) -> bool:
    return False  # it looks like any plain text


def read(file: InputFile) -> Iterator[TextLine]:
    for number, line in file.lines():
        yield TextLine(
            without_asides(line, file.tally, file.options.reserve),
            document=f"opensubtitles#{number // _LINES_A_DOCUMENT}",
        )
