"""Timings in the formats of trainers and phonetic tools, one file for each audio file."""

import json
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

import regex
from praatio.utilities.textgrid_io import getTextgridAsStr

from duplex_vocab.core.records import Stream, clip_name
from duplex_vocab.core.store import digest
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import is_over_loss_limit
from duplex_vocab.trainset.alignments import AlignmentWriter
from duplex_vocab.trainset.speakers import (
    MainSpeaker,
    Speakers,
    TimedText,
    by_speaker,
    count_entries,
    in_order,
    main_first,
    piece_of,
)

LAYOUTS = {"moshi": ".json", "j-moshi": ".json", "textgrid": ".TextGrid", "ctm": ".ctm"}
_UNSAFE = regex.compile(r'[\p{Cc}\\:*?"<>|]|^\.|^$')
_NAME_BYTES = 180


def export_timings(
    streams: Iterable[Stream],
    layout: str,
    folder: Path,
    tally: Tally,
    main: MainSpeaker | None = None,
    writer: AlignmentWriter | None = None,
) -> tuple[int, int]:
    """Write the files, and give their number and that of their words."""
    writer = writer or AlignmentWriter(tally)
    files = words = 0
    for name, members in _by_audio_file(streams):
        if not (speakers := _speakers(members, layout, main or MainSpeaker(), tally)):
            continue
        path = folder / f"{name}{LAYOUTS[layout]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if layout == "moshi":
            writer.write(path, name, speakers, _least_seconds(members))
        else:
            path.write_bytes(_RENDERERS[layout](name, speakers).encode())
        files, words = files + 1, words + count_entries(speakers)
    return files, words


def within_loss_limits(
    streams: Iterable[Stream], is_asked: bool, layout: str, tally: Tally
) -> Iterator[Stream]:
    """Unless that is asked for, those over their limit stay, with a warning."""
    for stream in streams:
        if not is_over_loss_limit(stream, None, tally):
            yield stream
        elif not is_asked:
            tally.warn("Some streams are over their loss limit; --within-limit leaves them out.")
            yield stream
        else:
            tally.drop("words_over_the_loss_limit", len(stream.words))
            if layout.endswith("moshi"):
                tally.warn(
                    "The words left out are still in the audio, which teaches a model to speak "
                    "without text. `duplex-vocab adapt --within-limit` cuts their audio too."
                )


def _least_seconds(streams: list[Stream]) -> float:
    """The audio lasts at least until its last word or aligned piece has ended."""
    ends = [max(start + 0.001, end) for stream in streams for _, start, end in stream.words]
    return max(*ends, *(piece[1] for piece in map(piece_of, streams) if piece), 0)


def grouped(
    streams: Iterable[Stream], key: Callable[[Stream], tuple[str, str]]
) -> Iterator[tuple[tuple[str, str], list[Stream]]]:
    """A file's streams may lie anywhere in a large corpus, so they are sorted on disk."""
    with closing(sqlite3.connect("")) as database:
        database.execute("create table streams (first, second, stream)")
        database.executemany(
            "insert into streams values (?, ?, ?)", ((*key(s), pickle.dumps(s)) for s in streams)
        )
        ordered = database.execute("select * from streams order by first, second, rowid")
        for shared, members in groupby(ordered, lambda row: row[:2]):
            yield shared, [pickle.loads(row[2]) for row in members]


def _by_audio_file(streams: Iterable[Stream]) -> Iterator[tuple[str, list[Stream]]]:
    previous = None
    for (clip, recording), members in grouped(streams, lambda s: (clip_name(s), s.recording)):
        yield _file_name(clip, recording, clip == previous), members
        previous = clip


def _file_name(clip: str, recording: str, is_taken: bool) -> str:
    """The clip's own name where that is a safe path; else a tamed one, with a hash to keep it apart."""
    parts = [
        _UNSAFE.sub("_", part).encode()[:_NAME_BYTES].decode(errors="ignore") for part in clip.split("/")
    ]
    name = "/".join(parts)
    return name if name == clip and not is_taken else f"{name}-{digest([clip, recording])[:8]}"


def _speakers(streams: list[Stream], layout: str, main: MainSpeaker, tally: Tally) -> Speakers | None:
    if layout not in ("moshi", "j-moshi") and main.name is None:
        return by_speaker(streams, tally)
    speakers = main_first(streams, main, tally)
    if layout != "j-moshi" or not speakers:
        return speakers
    if len(speakers) > 2 and list(speakers)[-1] == "":
        tally.drop("words_without_a_speaker", len(speakers.pop("")))
    if len(speakers) > 2:
        tally.drop("words_of_recordings_with_over_two_speakers", count_entries(speakers))
        return None
    if len(speakers) == 1:
        tally.warn(
            "Some recordings have one speaker, and J-Moshi's tokenize_text.py fails unless both A and B have "
            "a word. Time both channels, with `duplex-vocab align --channel each`."
        )
    return speakers


def _j_moshi(name: str, speakers: Speakers) -> str:
    words = [
        {"speaker": label, "word": text, "start": start / 1000, "end": end / 1000}
        for text, start, end, label in in_order(speakers, ["A", "B"])
    ]
    return json.dumps(words, ensure_ascii=False) + "\n"


def _ctm(name: str, speakers: Speakers) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    recording = regex.sub(r"^[;#]", "_", field(name))  # either would begin a comment
    return "".join(
        f"{recording} {label} {start / 1000:.3f} {(end - start) / 1000:.3f} {field(text)}\n"
        for text, start, end, label in in_order(speakers, [field(speaker) or "1" for speaker in speakers])
    )


def _intervals(spans: list[TimedText]) -> list[TimedText]:
    """A tier's intervals cannot overlap: words that share an onset are set a millisecond apart."""
    starts: list[int] = []
    for _, start, _ in spans:
        starts.append(max(start, starts[-1] + 1) if starts else start)
    ends = [max(end, start + 1) for (_, _, end), start in zip(spans, starts, strict=True)]
    ends[:-1] = map(min, ends, starts[1:])
    return [(text, start, end) for (text, _, _), start, end in zip(spans, starts, ends, strict=True)]


def _textgrid(name: str, speakers: Speakers) -> str:
    tiers = {
        f"{speaker} - words" if speaker else "words": [
            (start / 1000, end / 1000, " ".join(text.split())) for text, start, end in _intervals(spans)
        ]
        for speaker, spans in speakers.items()
    }
    extent = {"xmin": 0, "xmax": max(entries[-1][1] for entries in tiers.values())}
    listed = [
        {"class": "IntervalTier", "name": " ".join(title.split()), "entries": entries, **extent}
        for title, entries in tiers.items()
    ]
    return getTextgridAsStr({"tiers": listed, **extent}, "long_textgrid", includeBlankSpaces=True)


_RENDERERS: dict[str, Callable[[str, Speakers], str]] = {
    "j-moshi": _j_moshi,
    "textgrid": _textgrid,
    "ctm": _ctm,
}
