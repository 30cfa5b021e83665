"""LibriSpeech's layout: clips in a folder a chapter, with one `.trans.txt`."""

from collections.abc import Iterator

from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader
from duplex_vocab.corpora.inputs import InputFile


def _lists(files: list[InputFile]) -> list[InputFile]:
    return [file for file in files if file.name.endswith(".trans.txt")]


def recognises(files: list[InputFile]) -> bool:
    return bool(_lists(files))


def read(files: list[InputFile]) -> Iterator[Recording]:
    audio = {file.plain_name.stem: file for file in files if file.suffix in AUDIO_SUFFIXES}
    for listing in _lists(files):
        chapter = listing.plain_name.name.removesuffix(".trans.txt")
        for _, line in listing.lines():
            name, *said = line.split()
            text = " ".join(said)
            if file := audio.pop(name, None):
                # The capitals are a convention, and would take far more tokens than the words do.
                segment = Segment(text.lower() if text.isascii() and text.isupper() else text)
                yield Recording(name, file.language, [segment], audio_loader(file.path, file.path), chapter)
            else:
                listing.tally.drop("recordings_without_audio")
    files[0].tally.drop("recordings_without_a_transcript", len(audio))
