"""The hub's `wikimedia/wikipedia`: an article a row, read a sentence at a time."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora import inputs as parquet
from duplex_vocab.corpora.inputs import InputFile

_SENTENCE_END = regex.compile(r"(?<=[.!?।።۔؟։])\s+|(?<=[。！？။។])")
# Shorter lines are headings, list entries and categories.
_SHORTEST_PARAGRAPH = 40


def recognises(file: InputFile) -> bool:
    return {"url", "title", "text"} <= set(parquet.column_names(file))


def read(file: InputFile) -> Iterator[TextLine]:
    if "text" not in parquet.column_names(file):
        raise file.fault('This is not a Parquet file with a column "text"', "Check the path and the format.")
    for number, row in enumerate(parquet.rows(file, ["text"]), 1):
        for paragraph in filter(None, str(row["text"] or "").split("\n")):
            if len(paragraph) < _SHORTEST_PARAGRAPH:
                file.tally.drop("headings")
                continue
            for sentence in filter(None, _SENTENCE_END.split(paragraph)):
                yield TextLine(sentence, document=f"{file.stem}#{number}")
