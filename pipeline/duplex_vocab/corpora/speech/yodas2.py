"""YODAS2 shards: `audio/N.tar.gz` of whole videos, with their captions in `text/N.json`."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording
from duplex_vocab.corpora.audio import transcribed_members
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.text.yodas2 import videos


def part_of(name: str) -> str:
    """The shard that a file belongs to."""
    return regex.sub(r"(?:audio|text|duration)/([^/.]*)[^/]*$", r"\1", name)


def recognises(files: list[InputFile]) -> bool:
    texts = {part_of(file.name) for file in files if file.suffix == ".json"}
    return any(file.suffix == ".tar" and part_of(file.name) in texts for file in files)


def read(files: list[InputFile]) -> Iterator[Recording]:
    texts = {part_of(file.name): file for file in files if file.suffix == ".json"}
    for tarball in (file for file in files if file.suffix == ".tar"):
        try:
            if part_of(tarball.name) not in texts:
                raise tarball.fault("The shard has no captions", "Add the file of the same number in text/.")
            captions = dict(videos(texts[part_of(tarball.name)]))
        except InputError as fault:
            tarball.reading.skip_file(fault)
            continue
        tarball.reading.sound_files += 1
        if not captions:
            tarball.tally.drop("shards_without_captions")
            continue
        for name, segments, load in transcribed_members(tarball, captions):
            yield Recording(name, tarball.language, segments, load)
