"""CSV, TSV and Parquet with a column of text or of words, and perhaps their counts."""

from collections.abc import Iterator

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile, shown
from duplex_vocab.corpora.sheets import TABLE_SUFFIXES, Names, Sheet, find_table, no_columns, parse_time
from duplex_vocab.corpora.text import counts

NAMES: Names = {
    "text": (
        "rawtranscription", "sentence", "text", "transcript", "transcription", "utterance", "message",
        "content", "txt",
    ),
    "word": ("word", "token", "form"),
    "count": ("count", "frequency", "freq", "freqcount", "occurrences"),
    "duration": ("duration", "seconds"),
    "recording": ("document", "recording", "recordingid", "conversationid", "dialogueid"),
}  # fmt: skip


def _find(file: InputFile) -> Sheet | None:
    return find_table(file, NAMES, ["text"]) or find_table(file, NAMES, ["word", "count"])


def recognises(file: InputFile) -> bool:
    if file.is_parquet or "text" in file.options.columns:
        return True
    table = _find(file)
    if file.suffix in TABLE_SUFFIXES:
        # Read as plain lines, a table's other columns would pass for words.
        return table is not None or not counts.recognises(file)
    # A sentence can hold the word "text" between commas, or spaces.
    return table is not None and (
        (table.delimiter == "\t" and len(table.header) > 1)
        or ("count" in table.columns and "word" in table.columns and len(table.header) == 2)
    )


def read(file: InputFile) -> Iterator[TextLine]:
    table = _find(file)
    if table is None:
        raise no_columns(file, ["text"])
    at = table.columns
    are_words = "count" in at and "word" in at and "text" not in file.options.columns
    per_second = 1000 if (file.options.unit or table.unit("duration")) == "ms" else 1
    for number, cells in table.rows():
        try:
            count = counts.parse_count(str(cells[at["count"][0]])) if "count" in at else 1
            length = parse_time(cells[at["duration"][0]]) if "duration" in at else None
            if count is None or not 0 <= (length or 0) <= size_limits.SECONDS:
                raise ValueError
        except (ValueError, OverflowError):
            file.skip(
                f"The count or duration in {shown(cells)} is not a number", "Mend or remove the row.", number
            )
            continue
        texts = [cells[index] for index in at["word" if are_words else "text"]]
        document = f"{file.stem}#{number}" if len(texts) > 1 else None
        if "recording" in at:
            document = str(cells[at["recording"][0]])
        for text in texts:
            if not isinstance(text, str | None):
                file.skip(f"{shown(text)} is not text", "Name another column (--column text=NAME).", number)
            elif count:
                yield TextLine(
                    text or "", count, document, length / per_second if length else None, are_words
                )
