"""KsponSpeech: headerless PCM, with `.trn` lists or a `.txt` a clip."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import regex

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import find_charset
from duplex_vocab.core.records import Recording, Samples, Segment
from duplex_vocab.corpora.audio import resample
from duplex_vocab.corpora.inputs import InputFile

_RATE = 16_000
_TWO_FORMS = regex.compile(r"\(([^()]*)\)\s*/?\s*\(([^()]*)\)")
_NOISE = regex.compile(r"(?<![A-Za-z])[bnlou]/")


def recognises(files: list[InputFile]) -> bool:
    return any(file.suffix == ".pcm" for file in files)


def spoken_form(text: str) -> str:
    """Of (spelling)/(pronunciation) the second; no noise tags; fillers and repeats without their marks."""
    return regex.sub(r"[/+*]", "", _NOISE.sub(" ", _TWO_FORMS.sub(r"\2", text)))


def _load(path: Path, rate: int) -> Samples:
    require_extra("align", "soxr")
    content = path.read_bytes()
    if len(content) < 2:
        raise InputError("The audio is empty", "Replace the file, or remove it.", path)
    samples = np.frombuffer(content, "<i2", len(content) // 2) / 32768
    return resample(samples[None].astype(np.float32), _RATE, rate)


def _transcripts(files: list[InputFile]) -> Iterator[tuple[str, str]]:
    lists = [file for file in files if file.suffix == ".trn"]
    for file in lists or [file for file in files if file.suffix == ".txt"]:
        # The corpus is published in cp949, so that is not worth a warning.
        file.charset = file.options.charset or find_charset(file.path, "ko", lambda _: None)
        for number, line in file.lines():
            path, marked, text = line.partition(" :: ") if lists else (file.name, "::", line)
            if marked:
                yield PurePosixPath(path.strip()).stem, text
            else:
                file.skip("The line names no clip", "Write it as: path :: text.", number)


def read(files: list[InputFile]) -> Iterator[Recording]:
    # The lists' paths do not always match the unpacked folders, and every clip's name is unique.
    audio = {file.plain_name.stem: file for file in files if file.suffix == ".pcm"}
    for name, text in _transcripts(files):
        if file := audio.pop(name, None):
            file.tally.drop("tags", len(_NOISE.findall(text)))
            yield Recording(
                name, file.options.language or "ko", [Segment(spoken_form(text))], partial(_load, file.path)
            )
        else:
            files[0].tally.drop("recordings_without_audio")
    files[0].tally.drop("recordings_without_a_transcript", len(audio))
