"""YODAS2's `text/*.json`: each video's captions, with their times in the keys."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import Segment, TextLine
from duplex_vocab.corpora.cleaning import without_asides
from duplex_vocab.corpora.inputs import InputFile, first_record, records, shown

# <video>-<index>-<start>-<end>, in centiseconds. A video's id may hold hyphens itself.
_TIMES = regex.compile(r"(?s).*-([0-9]{1,10})-([0-9]{1,10})")


def recognises(file: InputFile) -> bool:
    record = first_record(file)
    return "audio_id" in record and isinstance(record.get("text"), dict)


def videos(file: InputFile) -> Iterator[tuple[str, list[Segment]]]:
    for line, record in records(file):
        name, captions = record.get("audio_id"), record.get("text")
        if not isinstance(name, str) or not isinstance(captions, dict):
            file.skip(f'{shown(record)} lacks "audio_id" or "text"', "Get the file again.", line)
            continue
        segments = []
        for key, caption in captions.items():
            if (times := _TIMES.fullmatch(key)) and isinstance(caption, str):
                segments.append(
                    Segment(
                        without_asides(caption, file.tally, file.options.reserve),
                        int(times[1]) / 100,
                        int(times[2]) / 100,
                    )
                )
            else:
                file.skip(f"The caption {shown(key)} has no times or no text", "Get the file again.", line)
        yield name, sorted(segments, key=lambda segment: segment.start_s or 0)


def read(file: InputFile) -> Iterator[TextLine]:
    for name, segments in videos(file):
        for segment in segments:
            seconds = (segment.end_s or 0) - (segment.start_s or 0)
            yield TextLine(segment.text, document=name, seconds=seconds if seconds > 0 else None)
