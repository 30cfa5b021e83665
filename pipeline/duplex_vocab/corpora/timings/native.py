"""Our own timings: JSON Lines, or the same records as Parquet. Words are not cleaned."""

import gzip
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import orjson
import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import UNKNOWN_LANGUAGE, Stream, Word
from duplex_vocab.core.store import atomic_file
from duplex_vocab.corpora.cleaning import remove_matches
from duplex_vocab.corpora.inputs import InputFile, column_names, open_parquet, peek, shown
from duplex_vocab.corpora.timings.collector import first_channel, joined, names_language
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import is_word

_VERSION_KEY = b"duplex_vocab.timings"
_LABELS, _NUMBERS = ("recording", "speaker", "language", "model", "method"), ("loss", "loss_limit")
_KEYS = frozenset((*_LABELS, *_NUMBERS, "words"))
_EXAMPLE = 'Write each stream as {"recording": "a1", "language": "ko", "words": [["네", 0.95, 1.35]]}.'
_WORDS_PER_ROW_GROUP, _STREAMS_PER_BATCH = 200_000, 64


def recognises(file: InputFile) -> bool:
    if file.is_parquet:
        return "words" in column_names(file)
    record = file.first_json
    if record is None:
        return file.is_json or (not file.head and file.suffix == ".jsonl")
    if isinstance(record, list) and record:
        record = record[0]
    if not isinstance(record, dict) or ("segments" in record and "recording" not in record):
        return False
    words = record.get("words")
    if "words" not in record:
        return "recording" in record and "start" not in record
    return "loss" in record or (
        not isinstance(peek(words, 0), dict) and (words != [] or "recording" in record)
    )


def read(file: InputFile) -> Iterator[Stream]:
    if file.charset:  # our own format is UTF-8, whatever the files beside it are in
        file = replace(file)
        file.charset = None
    for stream in joined(_with_channels_from_one(_streams(file), file), file):
        if file.options.remove:
            stream.words = list(_without_annotations(stream.words, regex.compile(file.options.remove), file))
        yield stream


def _without_annotations(words: list[Word], pattern: regex.Pattern[str], file: InputFile) -> Iterator[Word]:
    for text, start, end in words:
        said, found = remove_matches(pattern, text, "", file.options.reserve)
        if found and not is_word(said):
            file.tally.drop("tags")
        else:
            yield said, start, end


def _with_channels_from_one(streams: Iterator[Stream], file: InputFile) -> Iterator[Stream]:
    for recording, group in groupby(
        streams, lambda each: type(each.extra.get("channel")) is int and each.recording
    ):
        if not recording:
            yield from group
            continue
        held = list(group)
        shift = 1 - first_channel({(recording, stream.extra["channel"]) for stream in held}, file)
        for stream in held:
            stream.extra["channel"] += shift
            yield stream


def _streams(file: InputFile) -> Iterator[Stream]:
    for line, value in _parquet_records(file) if file.is_parquet else file.json_values():
        for record in value if isinstance(value, list) and value else [value]:
            try:
                stream = _stream(record, file, line)
            except InputError as fault:
                file.reading.skip(fault)
            else:
                file.reading.sound += 1
                yield stream


def _stream(record: Any, file: InputFile, line: int | None) -> Stream:
    if not isinstance(record, dict) or not isinstance(record.get("words"), list):
        raise file.fault('The record has no list of "words"', _EXAMPLE, line)
    labels: dict[str, Any] = {}
    for key in _LABELS:
        value = record.get(key)
        if value is not None and type(value) not in (str, int):
            raise file.fault(f'"{key}" is {shown(value)}', "Make it a string.", line)
        labels[key] = None if value is None else str(value)
    for key in _NUMBERS:
        value = record.get(key)
        if value is not None and (type(value) not in (float, int) or value != value):
            raise file.fault(f'"{key}" is {shown(value)}', "Make it a number, or leave it out.", line)
        labels[key] = value
    labels["recording"] = labels["recording"] or file.recording
    if (code := labels["language"]) in (None, "", UNKNOWN_LANGUAGE) or names_language(code, file.language):
        labels["language"] = file.language
    else:
        labels["language"] = resolve_language(code, file.path, line).code
    extra = {key: value for key, value in record.items() if key not in _KEYS}
    if extra and _is_too_deep(extra):
        problem = f"The record's further keys are nested over {size_limits.NESTING} levels deep"
        raise file.fault(problem, "Flatten them, or leave them out.", line)
    return Stream(words=_words(record["words"], file, line), extra=extra, **labels)


def _is_too_deep(value: Any, room: int = size_limits.NESTING) -> bool:
    inner = value.values() if isinstance(value, dict) else value
    return not room or any(_is_too_deep(item, room - 1) for item in inner if isinstance(item, dict | list))


def _words(entries: list[Any], file: InputFile, line: int | None) -> list[Word]:
    longest, latest = size_limits.WORD_CHARACTERS, size_limits.SECONDS
    try:
        words = [
            (text, start, end)
            for text, start, end in entries
            if type(text) is str and type(start) is float and type(end) is float
            if 0.0 <= start <= latest and 0.0 <= end <= latest and len(text) <= longest
        ]
        if len(words) == len(entries):
            return words
    except (TypeError, ValueError):
        pass
    said = [(number, entry) for number, entry in enumerate(entries, 1) if not _is_placeholder(entry)]
    file.tally.drop("tags", len(entries) - len(said))
    return [_checked_word(entry, number, file, line) for number, entry in said]


def _is_placeholder(entry: Any) -> bool:
    """An entry that is no word and lies before the recording, such as `_` at -1 s, loses nothing."""
    match entry:
        case [str(text), float(start) | int(start), _]:
            return start < 0 and not is_word(text)
    return False


def _checked_word(entry: Any, number: int, file: InputFile, line: int | None) -> Word:
    """The plain form of the check in `_words`, which also says what is wrong."""
    if not isinstance(entry, list | tuple) or len(entry) != 3 or not isinstance(entry[0], str):
        raise file.fault(f"Word {number} is {shown(entry)}", 'Write it as ["word", start, end].', line)
    text, start, end = entry
    if len(text) > size_limits.WORD_CHARACTERS:
        problem = f"Word {number} is over {size_limits.WORD_CHARACTERS} characters long"
        raise file.fault(problem, "Give each word its own entry.", line)
    for time in (start, end):
        if type(time) not in (float, int) or not 0 <= time <= size_limits.SECONDS:
            mend = "Give times as numbers of seconds from the start of the recording."
            raise file.fault(f"Word {number}, {shown(text)}, has the time {shown(time)}", mend, line)
    return text, float(start), float(end)


def _parquet_records(file: InputFile) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow

    with open_parquet(file) as opened:
        schema = opened.schema_arrow
        metadata = schema.metadata or {}
        stored.TIMINGS.check_version(metadata.get(_VERSION_KEY, b"1").decode(errors="replace"), file.path)
        kind = schema.field("words").type if "words" in schema.names else None
        fields = getattr(kind, "value_type", None)
        names = [field.name for field in fields] if fields and pyarrow.types.is_struct(fields) else []
        wanted = ["word" if "word" in names else "text", "start", "end"]
        if not set(wanted) <= set(names):
            raise file.fault('There is no column "words" of lists of (text, start, end)', "Add one.")
        number = 0
        for batch in opened.iter_batches(_STREAMS_PER_BATCH, use_threads=False):
            column = batch.column("words")
            flat = dict(zip(names, column.flatten().flatten(), strict=True))
            words = zip(*(flat[name].to_numpy(zero_copy_only=False).tolist() for name in wanted), strict=True)
            records = batch.drop_columns("words").to_pylist() or [{} for _ in range(len(batch))]
            for record, length in zip(records, column.value_lengths().to_pylist(), strict=True):
                number += 1
                extra = orjson.loads(record.pop("extra", None) or "{}") if _VERSION_KEY in metadata else {}
                yield number, extra | record | {"words": list(islice(words, length or 0))}


def _record(stream: Stream) -> dict[str, Any]:
    return {key: getattr(stream, key) for key in (*_LABELS, *_NUMBERS)}


def write_jsonl(path: Path, streams: Iterable[Stream]) -> None:
    with (
        atomic_file(path) as partial,
        partial.open("wb") as raw,
        gzip.GzipFile("", "wb", fileobj=raw, mtime=0) if path.suffix.lower() == ".gz" else raw as file,
    ):
        for stream in streams:
            record = {key: value for key, value in _record(stream).items() if value is not None}
            record |= stream.extra | {"words": stream.words}
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))


def write_parquet(path: Path, streams: Iterable[Stream]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    word = pa.struct([("text", pa.string()), ("start", pa.float64()), ("end", pa.float64())])
    columns = [(key, pa.string()) for key in _LABELS] + [(key, pa.float64()) for key in _NUMBERS]
    columns += [("words", pa.list_(word)), ("extra", pa.string())]
    schema = pa.schema(columns, metadata={_VERSION_KEY: str(stored.TIMINGS.version)})
    with (
        atomic_file(path) as partial,
        pyarrow.parquet.ParquetWriter(partial, schema, compression="zstd") as file,
    ):
        group, size = [], 0
        for stream in streams:
            extra = orjson.dumps(stream.extra, option=orjson.OPT_SERIALIZE_NUMPY).decode()
            group.append(_record(stream) | {"words": stream.words, "extra": extra if stream.extra else None})
            size += len(stream.words) + 1
            if size >= _WORDS_PER_ROW_GROUP:
                file.write_table(pa.Table.from_pylist(group, schema))
                group, size = [], 0
        if group:
            file.write_table(pa.Table.from_pylist(group, schema))
