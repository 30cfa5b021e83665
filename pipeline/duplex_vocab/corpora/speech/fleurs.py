"""FLEURS: `SPLIT.tsv` with `audio/SPLIT.tar.gz`, packed or not."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import regex

from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.corpora.audio import audio_loader, transcribed_members
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.text import fleurs


def part_of(name: str) -> str:
    """The language and split that a file belongs to."""
    return regex.sub(r"(?:audio/)?([^/.]*)(?:\.tar\.gz|\.tsv|/[^/]*\.wav)$", r"\1", name)


def recognises(files: list[InputFile]) -> bool:
    return any(file.suffix == ".tsv" and fleurs.recognises(file) for file in files)


def read(files: list[InputFile]) -> Iterator[Recording]:
    tarballs = {part_of(file.name): file for file in files if file.suffix == ".tar"}
    loose = {file.plain_name.stem: file.path for file in files if file.suffix == ".wav"}
    for table in (file for file in files if file.suffix == ".tsv"):
        lines = {PurePosixPath(name).stem: line for name, line in fleurs.clips(table)}
        if tarball := tarballs.get(part_of(table.name)):
            clips = transcribed_members(tarball, lines)
        else:
            table.tally.drop("recordings_without_audio", len(lines.keys() - loose.keys()))
            clips = (
                (name, line, audio_loader(loose[name], loose[name]))
                for name, line in lines.items()
                if name in loose
            )
        for name, line, load in clips:
            yield Recording(name, table.language, [Segment(line.text)], load, line.document)
