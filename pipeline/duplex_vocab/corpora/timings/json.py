"""Other JSON: a list of timed words, bare or under `words`, as in J-Moshi and Spjallrómur."""

from collections.abc import Iterator
from typing import Any

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.fragments import marked_by
from duplex_vocab.corpora.inputs import InputFile, first_key, peek, shown
from duplex_vocab.corpora.manifest import ColumnRole
from duplex_vocab.corpora.sheets import match_columns, stated_unit
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.corpora.timings.tiers import tiers_of_column
from duplex_vocab.corpora.timings.word_rows import NAMES

_LISTS = ("words", "word_segments", "chunks", "result")


def _entries(value: Any) -> list[Any]:
    listed = first_key(value, *_LISTS) if isinstance(value, dict) else value
    if isinstance(peek(listed, 0), str):
        return [listed]
    return listed if isinstance(listed, list) else [value]


def _keys(entry: Any, file: InputFile) -> dict[ColumnRole, str | int] | None:
    """Where an entry like this one holds what."""
    if isinstance(entry, list):
        return (
            {"word": 0, "start": 1, "end": 2} if isinstance(peek(entry, 0), str) and len(entry) > 1 else None
        )
    names = list(entry) if isinstance(entry, dict) else []
    columns = match_columns(names, NAMES, file) or {}
    return {role: names[found[0]] for role, found in columns.items()} if "word" in columns else None


def _flat(entry: Any) -> Any:
    """transformers gives both times as one `timestamp`."""
    if isinstance(times := peek(entry, "timestamp"), list):
        return entry | {"start": peek(times, 0), "end": peek(times, 1), "timestamp": None}
    return entry


def _first_timed(entries: list[Any], file: InputFile) -> dict[ColumnRole, str | int] | None:
    return next(
        (keys for entry in entries[:100] if (keys := _keys(_flat(entry), file)) and "start" in keys), None
    )


def recognises(file: InputFile) -> bool:
    return file.first_json == [] or _first_timed(_entries(file.first_json), file) is not None


def read(file: InputFile) -> Iterator[Stream]:
    first = _first_timed(_entries(file.first_json), file) or {}
    # transformers' chunks are Whisper's tokens.
    words = Collector(
        file, stated_unit(str(first.get("start"))), tokens=peek(file.first_json, "chunks") is not None
    )
    tier_of = tiers_of_column(str(first.get("tier")), file)
    known: dict[tuple[Any, ...], dict[ColumnRole, str | int] | None] = {}
    for line, value in file.json_values():
        entries = _entries(value)
        whole = value if isinstance(value, dict) else {}
        is_one_word = len(entries) == 1 and entries[0] is value
        recording = None if is_one_word else first_key(whole, "recording") or file.recording_at(line)
        speaker = whole.get("speaker", peek(whole, "metadata", "speaker"))
        rows = []
        for entry in map(_flat, entries):
            if isinstance(entry, dict) and tuple(entry) not in known:
                known[tuple(entry)] = _keys(entry, file)
            if keys := known[tuple(entry)] if isinstance(entry, dict) else _keys(entry, file):
                rows.append({role: peek(entry, key) for role, key in keys.items()})
            else:
                file.skip(f"{shown(entry)} is not a timed word", "Give it a word, a start and an end.", line)
        texts = marked_by(None if is_one_word else whole.get("text"), [found["word"] for found in rows])
        for text, found in zip(texts, rows, strict=True):
            words.add(
                text,
                found.get("start"),
                found.get("end"),
                line=line,
                language=whole.get("language"),
                duration=None if "end" in found else found.get("duration"),
                recording=found.get("recording", recording),
                speaker=found.get("speaker", speaker),
                tier=tier_of(str(found.get("tier"))) if "tier" in first else None,
            )
    yield from words.streams()
