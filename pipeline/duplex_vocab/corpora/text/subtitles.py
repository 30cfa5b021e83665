"""The lines of subtitles (SRT, WebVTT, ASS) and of STM transcripts."""

from collections.abc import Iterator

from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.subtitles import SUBTITLE_SUFFIXES, has_cues, read_segments


def recognises(file: InputFile) -> bool:
    return file.suffix in SUBTITLE_SUFFIXES or has_cues(file)


def read(file: InputFile) -> Iterator[TextLine]:
    for segment in read_segments(file):
        # A subtitle stays up for reading, so only a transcript's turn tells how long it took to say.
        seconds = (segment.end_s or 0) - (segment.start_s or 0) if file.suffix == ".stm" else 0
        yield TextLine(segment.text, document=file.recording, seconds=seconds if seconds > 0 else None)
