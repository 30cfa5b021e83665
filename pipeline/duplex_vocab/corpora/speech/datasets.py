"""A hub data set's files with a column of audio and one of text."""

from collections.abc import Iterator

from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader
from duplex_vocab.corpora.inputs import InputFile, dataset_rows, first_key, is_dataset_file, peek, pick_column
from duplex_vocab.corpora.text.text_columns import NAMES

_AUDIO = ("audio", "speech", *(suffix[1:] for suffix in sorted(AUDIO_SUFFIXES)))


def part_of(name: str) -> str:
    return name


def recognises(files: list[InputFile]) -> bool:
    return any(map(is_dataset_file, files)) and not any(file.suffix in AUDIO_SUFFIXES for file in files)


def read(files: list[InputFile]) -> Iterator[Recording]:
    for file in filter(is_dataset_file, files):
        groups = [
            str(name)
            for name in (*file.options.columns_for("recording"), *file.options.columns_for("speaker"))
        ]
        for number, row in dataset_rows(file):
            audio, text = (
                row[pick_column(file, row, "audio", _AUDIO)],
                row[pick_column(file, row, "text", NAMES["text"])],
            )
            content = audio if isinstance(audio, bytes) else peek(audio, "bytes")
            if not isinstance(content, bytes) or not isinstance(text, str):
                file.reading.skip(
                    file.fault("The row lacks its audio or its text", "Check the columns.", number), "clips"
                )
                continue
            group = first_key(row, *groups, "speaker_id", "client_id", "speaker")
            name, load = f"{file.stem}#{number}", audio_loader(content, f"{file.path}, row {number}")
            yield Recording(name, file.language, [Segment(text)], load, None if group is None else str(group))
