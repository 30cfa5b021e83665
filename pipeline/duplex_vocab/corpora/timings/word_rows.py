"""CSV, TSV and Parquet with one word a row."""

from collections.abc import Iterator
from operator import itemgetter

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.manifest import ColumnRole
from duplex_vocab.corpora.sheets import (
    DELIMITERS,
    TABLE_SUFFIXES,
    Names,
    Sheet,
    find_table,
    no_columns,
    split_row,
    thousands_mark,
)
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.corpora.timings.tiers import tiers_of_column

NAMES: Names = {
    "word": ("word", "text", "token", "label", "words", "transcript", "ortho"),
    "start": ("start", "onset", "starttime", "begin", "begintime", "tmin", "xmin", "from", "time"),
    "end": ("end", "offset", "endtime", "stop", "tmax", "xmax", "to"),
    "duration": ("duration", "dur"),
    "speaker": (
        "speaker", "speakerid", "speakerlabel", "speakername", "spk", "spkid", "spkr", "talker",
        "participant", "who", "channel",
    ),
    "recording": (
        "recording", "recordingid", "file", "filename", "fileid", "audio", "audioid", "path", "session",
        "sessionid", "conversation", "conversationid", "section",
    ),
    "tier": ("tier", "tiername", "type", "level"),
}  # fmt: skip
_REQUIRED: tuple[ColumnRole, ...] = ("word", "start")
_NUMBER = regex.compile(r"\s*\d+(?:[.,]\d+)?\s*")
# Tables without a header whose meaning is plain from where the numbers (9) and the text (a) stand.
_HEADERLESS: dict[str, tuple[ColumnRole, ...]] = {
    "99a": ("start", "end", "word"),
    "a99": ("word", "start", "end"),
    "a99a": ("recording", "start", "end", "word"),
}


def _find(file: InputFile) -> Sheet | None:
    if (table := find_table(file, NAMES, _REQUIRED)) or file.options.columns:
        return table
    for delimiter in DELIMITERS:
        rows = [split_row(line, delimiter) for line in file.head]
        shapes = ["".join("9" if _NUMBER.fullmatch(cell) else "a" for cell in row) for row in rows]
        if shapes and shapes[0] in _HEADERLESS and 2 * shapes.count(shapes[0]) > len(shapes):
            return Sheet(file, delimiter, [], {role: [at] for at, role in enumerate(_HEADERLESS[shapes[0]])})
    return None


def recognises(file: InputFile) -> bool:
    return not file.is_json and (
        _find(file) is not None or (file.named and bool(file.head) and file.suffix in TABLE_SUFFIXES)
    )


def read(file: InputFile) -> Iterator[Stream]:
    table = _find(file)
    if table is None:
        raise no_columns(file, _REQUIRED)
    at = {role: indexes[0] for role, indexes in table.columns.items()}
    if "end" in at:
        at.pop("duration", None)
    unit = table.unit("start")
    if len({unit, table.unit("end" if "end" in at else "duration")} - {None}) > 1:
        raise file.fault("The columns of times are in different units", "Convert them to one.")
    words = Collector(file, unit)
    first_rows = (split_row(line, table.delimiter) for line in file.head[table.skipped :])
    times = [
        row[at[role]] for row in first_rows for role in ("start", "end") if len(row) > at.get(role, len(row))
    ]
    words.thousands = thousands_mark(times, (file.options.unit or unit) == "ms")
    # After ", " a space says nothing about where words begin.
    is_padded = not file.is_parquet and any(cell.startswith(" ") for cell in [*times, *table.header[1:]])
    tier_of = tiers_of_column(table.header[at["tier"]] if table.header and "tier" in at else "", file)
    # Roles that the table lacks point at a None put after each row.
    pick = itemgetter(*(at.get(role, -1) for role in NAMES))
    for number, cells in table.rows():
        word, start, end, duration, speaker, recording, tier = pick([*cells, None])
        if number == 1 and not table.header and not regex.search(r"\d", start):
            continue  # columns were given by position, yet there is a header
        words.add(
            word.strip() if is_padded else word,
            start,
            end,
            duration=duration,
            speaker=speaker,
            recording=recording,
            tier=None if tier is None else tier_of(str(tier)),
            line=number,
        )
    yield from words.streams()
