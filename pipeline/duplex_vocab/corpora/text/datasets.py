"""A hub data set's files with a column of text."""

from collections.abc import Iterator

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile, dataset_rows, is_dataset_file, pick_column, shown
from duplex_vocab.corpora.text.text_columns import NAMES


def recognises(file: InputFile) -> bool:
    return is_dataset_file(file) and not file.is_parquet


def read(file: InputFile) -> Iterator[TextLine]:
    key = None
    for number, row in dataset_rows(file):
        key = key or pick_column(file, row, "text", NAMES["text"])
        if isinstance(text := row.get(key), str):
            for line in filter(None, text.split("\n")):
                yield TextLine(line, document=f"{file.stem}#{number}" if "\n" in text else None)
        else:
            file.skip(f"The text is {shown(text)}", "Check the column.", number)
