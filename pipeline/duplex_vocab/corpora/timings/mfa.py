"""The Montreal Forced Aligner's JSON: tiers of [start, end, label]. Its CSV is a table like any other."""

from collections.abc import Iterator

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile, first_record, peek, records
from duplex_vocab.corpora.timings import word_rows
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.corpora.timings.tiers import Tier


def recognises(file: InputFile) -> bool:
    return isinstance(first_record(file).get("tiers"), dict)


def read(file: InputFile) -> Iterator[Stream]:
    if not file.is_json:
        yield from word_rows.read(file)
        return
    words = Collector(file)
    for line, record in records(file):
        tiers = record.get("tiers")
        for name, tier in tiers.items() if isinstance(tiers, dict) else [("", None)]:
            entries = peek(tier, "entries")
            for entry in entries if isinstance(entries, list) else [None]:
                if isinstance(entry, list) and len(entry) == 3:
                    words.add(
                        entry[2], *entry[:2], tier=Tier(name), recording=file.recording_at(line), line=line
                    )
                else:
                    mend = 'Give "tiers" whose "entries" are [start, end, label].'
                    file.skip(f"The tier {name[:60]!r} is not a list of intervals", mend, line)
    yield from words.streams()
