"""Common Voice, and any other table of clips and sentences, such as a `metadata.csv`."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.sheets import Names, Sheet, find_table
from duplex_vocab.corpora.text import text_columns as text_table

_NAMES: Names = {
    "audio": ("path", "filename", "file", "audio", "audiofile", "audiopath", "audiofilepath", "wav"),
    "text": text_table.NAMES["text"],
    "speaker": ("clientid", "speaker", "speakerid"),
}
_AUDIO_FOLDERS = ("clips", "audios", "")
# Listeners rejected these clips, or have not heard them yet.
_UNCHECKED = ("invalidated", "other", "reported")


def _tables(files: list[InputFile]) -> Iterator[Sheet]:
    for file in files:
        listing = file.suffix in (".tsv", ".csv") and file.plain_name.stem not in _UNCHECKED
        if listing and (table := find_table(file, _NAMES, ["audio", "text"])):
            yield table


def recognises(files: list[InputFile]) -> bool:
    return any(_tables(files))


def read(files: list[InputFile]) -> Iterator[Recording]:
    audio = {file.stem: file for file in files if file.suffix in AUDIO_SUFFIXES}
    # train, dev and test repeat the rows of validated.
    seen = set()
    for table in _tables(files):
        at, folder = {role: found[0] for role, found in table.columns.items()}, table.file.plain_name.parent
        for _, cells in table.rows():
            path = regex.sub(r"\.\w{3,4}$", "", cells[at["audio"]].strip().replace("\\", "/"))
            stem = next(
                (name for inner in _AUDIO_FOLDERS if (name := str(folder / inner / path)) in audio), None
            )
            if stem is None and (folder, path) not in seen:
                table.file.tally.drop("recordings_without_audio")
            elif stem and (folder, path) not in seen:
                file, speaker = audio[stem], cells[at["speaker"]] if "speaker" in at else None
                segment = Segment(cells[at["text"]], speaker=speaker)
                yield Recording(path, file.language, [segment], audio_loader(file.path, file.path), speaker)
            seen.add((folder, path))
