"""CoNLL-U with `AlignBegin` and `AlignEnd`, in milliseconds, in the last column."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import Collector

_BEGIN, _END = regex.compile(r"AlignBegin=([^|]*)"), regex.compile(r"AlignEnd=([^|]*)")
_ID = regex.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")


def recognises(file: InputFile) -> bool:
    return file.suffix == ".conllu" or any(
        line.count("\t") == 9 and "AlignBegin=" in line for line in file.head
    )


def _sentences(file: InputFile) -> Iterator[tuple[dict[str, str], list[tuple[int, list[str]]]]]:
    """Each sentence's comments and rows."""
    comments: dict[str, str] = {}
    rows: list[tuple[int, list[str]]] = []
    for number, line in file.lines():
        if line.startswith("#"):
            if rows:
                yield comments, rows
                comments, rows = {}, []
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
        elif len(cells := line.strip().split("\t")) == 10 and _ID.fullmatch(cells[0]):
            rows.append((number, cells))
        else:
            file.skip(
                "The line is not a CoNLL-U token", "Give it an id and ten columns, split by tabs.", number
            )
    yield comments, rows


def read(file: InputFile) -> Iterator[Stream]:
    words, recording = Collector(file, "ms"), None
    for comments, rows in _sentences(file):
        recording = (
            PurePosixPath(comments.get("sound_url", "")).stem or comments.get("newdoc id") or recording
        )
        speaker = comments.get("speaker_id") or comments.get("speaker")
        position = 0
        while position < len(rows):
            number, cells = rows[position]
            first, _, last = cells[0].partition("-")
            # A contraction such as French "du" is spoken as one word; its parts follow, with the times.
            span = 1 + (max(0, int(last) - int(first) + 1) if last else 0)
            notes = "|".join(row[9] for _, row in rows[position : position + span])
            position += span
            if cells[3] != "PUNCT" and "." not in first:
                begins, ends = _BEGIN.findall(notes) or [None], _END.findall(notes) or [None]
                words.add(cells[1], begins[0], ends[-1], recording=recording, speaker=speaker, line=number)
    yield from words.streams()
