"""Rev's `.nlp`, as in Earnings-22: a token a line, with its punctuation in a column of its own."""

from collections.abc import Iterator

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import Collector


def _header(file: InputFile) -> list[str]:
    return [name.strip().lower() for name in "".join(file.head[:1]).split("|")]


def recognises(file: InputFile) -> bool:
    return {"token", "ts", "endts"} <= set(_header(file))


def read(file: InputFile) -> Iterator[Stream]:
    if not recognises(file):
        raise file.fault(
            "The header is missing", "Start the file with token|speaker|ts|endTs|punctuation.", 1
        )
    header, words, lines = _header(file), Collector(file), file.lines()
    next(lines, None)
    for number, line in lines:
        cells = line.split("|")
        if len(cells) < min(len(header), 4):
            file.skip(f"The row has {len(cells)} cell(s)", "Give it those of the header.", number)
            continue
        row = dict(zip(header, cells, strict=False))
        text = row.get("prepunctuation", "") + row.get("token", "") + row.get("punctuation", "")
        words.add(text, row.get("ts"), row.get("endts"), speaker=row.get("speaker"), line=number)
    yield from words.streams()
