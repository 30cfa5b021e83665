"""Rev transcripts: `monologues` of `spans` or `elements`."""

from collections.abc import Iterator

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile, first_key, first_record, objects, records
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.text.words import is_word


def recognises(file: InputFile) -> bool:
    return "monologues" in first_record(file)


def read(file: InputFile) -> Iterator[Stream]:
    words = Collector(file)
    for line, record in records(file):
        for turn in objects(record.get("monologues"), "monologues", file, line):
            for span in objects(first_key(turn, "spans", "elements"), "spans", file, line):
                text, start = span.get("value"), span.get("ts")
                if isinstance(text, str) and (start is None or len(text.split()) > 1):
                    # Spaces, punctuation, and what an editor typed over the recogniser's words.
                    file.tally.drop("words_without_times", sum(map(is_word, text.split())))
                    continue
                end = first_key(span, "endTs", "end_ts")
                words.add(
                    text,
                    start,
                    end,
                    speaker=turn.get("speaker"),
                    recording=file.recording_at(line),
                    line=line,
                )
    yield from words.streams()
