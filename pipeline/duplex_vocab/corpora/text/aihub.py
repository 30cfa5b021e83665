"""AI Hub's multi-session dialogues. Summaries and personas are not speech, and are left out."""

from collections.abc import Iterator

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile, first_record, objects, records, shown


def recognises(file: InputFile) -> bool:
    return "sessionInfo" in first_record(file)


def read(file: InputFile) -> Iterator[TextLine]:
    for line, record in records(file):
        for session in objects(record.get("sessionInfo"), "sessionInfo", file, line):
            for turn in objects(session.get("dialog"), "dialog", file, line):
                if isinstance(text := turn.get("utterance"), str):
                    yield TextLine(text, document=file.recording_at(line))
                else:
                    file.skip(f'The turn {shown(turn)} has no "utterance"', "Get the file again.", line)
