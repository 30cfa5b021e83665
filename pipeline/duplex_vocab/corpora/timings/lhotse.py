"""lhotse supervisions with a word alignment, alone or inside cuts."""

from collections.abc import Iterator

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile, first_key, first_record, objects, peek, records, shown
from duplex_vocab.corpora.timings.collector import Collector


def is_lhotse(file: InputFile) -> bool:
    record = first_record(file)
    return "supervisions" in record or (
        {"recording_id", "start", "duration"} <= record.keys() - {"word"} and "word" not in record
    )


def read_alignments(file: InputFile) -> Iterator[Stream]:
    words, aligned = Collector(file), False
    for line, record in records(file):
        for supervision in objects(record.get("supervisions", [record]), "supervisions", file, line):
            items = first_key(supervision.get("alignment"), "word", "words")
            if not isinstance(items, list):
                file.tally.drop("segments_without_word_times")
                continue
            aligned = True
            # A list of several channels says that the speaker is heard on them all.
            heard_on = supervision.get("channel")
            index = heard_on[0] if isinstance(heard_on, list) and len(heard_on) == 1 else heard_on
            for item in items:
                keys = ("symbol", "start", "duration") if isinstance(item, dict) else (0, 1, 2)
                text, start, duration = (peek(item, key) for key in keys)
                if text is None:
                    file.skip(
                        f"{shown(item)} is not an alignment item", "Write [symbol, start, duration].", line
                    )
                    continue
                words.add(
                    text,
                    start,
                    duration=duration,
                    line=line,
                    recording=supervision.get("recording_id"),
                    speaker=supervision.get("speaker"),
                    channel=index + 1 if type(index) is int and index >= 0 else None,
                    language=supervision.get("language"),
                )
    if not aligned:
        raise file.fault(
            'No supervision has a "word" alignment', "Align the corpus first (duplex-vocab align)."
        )
    yield from words.streams()
