"""Kyutai's moshi-finetune: `alignments` of [word, [start, end], speaker]."""

from collections.abc import Iterator

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile, first_record, peek, records, shown
from duplex_vocab.corpora.timings.collector import Collector


def recognises(file: InputFile) -> bool:
    return "alignments" in first_record(file)


def read(file: InputFile) -> Iterator[Stream]:
    words = Collector(file)
    for line, record in records(file):
        entries = record.get("alignments")
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(times := peek(entry, 1), list) and len(times) == 2:
                words.add(
                    peek(entry, 0),
                    *times,
                    speaker=peek(entry, 2),
                    recording=file.recording_at(line),
                    line=line,
                )
            else:
                file.skip(
                    f"{shown(entry)} is not an alignment", 'Write ["word", [start, end], "speaker"].', line
                )
    yield from words.streams()
