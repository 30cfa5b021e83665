"""Plain text, a sentence or a paragraph a line."""

from collections.abc import Iterator

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile


def recognises(file: InputFile) -> bool:
    return bool(file.head) and not file.is_json


def read(file: InputFile) -> Iterator[TextLine]:
    for _, line in file.lines():
        yield TextLine(line)
