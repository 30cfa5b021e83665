"""A saved stretch of speech on the frame grid, before and after."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from duplex_vocab.report.as_html import render, runs_right_to_left
from duplex_vocab.report.document import Column, Figure, Table
from duplex_vocab.report.summary import Example

_COLUMNS = (
    Column("example", "Example", "serial"),
    Column("word", "Word", "word"),
    Column("frames", "Frames", "count"),
    Column("written_before", "Written before", "tokens"),
    Column("lost_before", "Lost before", "tokens"),
    Column("written_after", "Written after", "tokens"),
    Column("lost_after", "Lost after", "tokens"),
)


def _words(number: int, example: Example) -> Iterator[dict[str, Any]]:
    ends = [*example.onsets[1:], example.frames]
    for index, (word, onset) in enumerate(zip(example.words, example.onsets, strict=True)):
        entry = {"example": number, "word": word, "onset": onset, "frames": ends[index] - onset}
        for when, placed in (("before", example.before), ("after", example.after)):
            tokens, written = placed.tokens[index], placed.survivors[index]
            entry |= {f"written_{when}": tokens[:written], f"lost_{when}": tokens[written:]}
        yield entry


def examples_figure(examples: list[Example], language: str, frame_ms: int) -> Figure:
    backwards = any(runs_right_to_left(example.words) for example in examples)
    caption = (
        f"One cell is one frame of {frame_ms} ms{', and time runs from right to left' * backwards}. "
        "An empty cell is padding. Orange tokens belong to a cut word, and red ones were overwritten."
    )
    spoken = [list(_words(number, example)) for number, example in enumerate(examples, 1)]
    by_frame = [[list(own) for _, own in groupby(words, lambda word: word["onset"])] for words in spoken]
    rows = [[word[column.key] for column in _COLUMNS] for words in spoken for word in words]
    table = Table("examples", _COLUMNS, rows, "The examples, word by word", "folded")
    return Figure(render("example.html", examples=by_frame, lang=language), caption, table)
