"""A file being read: the user's options, its lines, JSON values or rows, and what happens to its faults."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
import regex
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import COMPRESSION_SUFFIXES, open_bytes, read_lines, read_whole
from duplex_vocab.core.records import UNKNOWN_LANGUAGE
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.text.languages import LanguageCode
from duplex_vocab.text.words import nfc

ColumnRole = Literal[
    "word", "start", "end", "duration", "speaker", "recording", "text", "count", "audio", "tier"
]
# A name, or a position from 1 in a table without a header.
ColumnName = str | PositiveInt
Unit = Literal["s", "cs", "ms", "frames"]
UNITS_PER_SECOND = {"s": 1, "cs": 100, "ms": 1000, "frames": 12.5}
# A number from 1, every channel apart, or their mix.
Channel = Annotated[int, Field(ge=1, strict=True)] | Literal["each", "mix"]
_LOGGED_FAULTS = 10
_HEAD_LINES = 60
# Enough faults to judge a corpus by before its end.
_EARLY_VERDICT = 10_000
_JSON_START = regex.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
# The readers of `datasets` that are not named like their suffix. Parquet is read directly.
_BUILDERS = {"tar": "webdataset", "jsonl": "json", "txt": "text"}


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: str | None = Field(default=None, description="The files' format; recognised when not given.")
    language: str | None = Field(default=None, description="The language of records that state none.")
    charset: str | None = Field(default=None, description="The files' character set, such as cp949.")
    unit: Unit | None = Field(default=None, description="The unit of times, if unstated; a frame is 80 ms.")
    columns: dict[ColumnRole, ColumnName | list[ColumnName]] = Field(
        default_factory=dict, description="Which column, or dotted JSON path, holds what."
    )
    tier: str | list[str] | None = Field(default=None, description="A tier of words, such as 'wd@*'.")
    as_written: bool = Field(default=False, description="Join no pieces of words; drop no copies or loops.")
    recording: Literal["file", "folder"] = Field(default="file", description="What names a recording.")
    max_lines: PositiveInt | None = Field(default=None, description="Read only this many lines of text.")
    max_bytes: PositiveInt | None = Field(default=None, description="Read only so much of each tarball.")
    remove: str | None = Field(default=None, description="A regular expression for the corpus's annotations.")
    reserve: tuple[str, ...] = Field(default=(), description="A tag such as [laughter] to keep as one token.")
    channel: Channel | None = Field(default=None, description="For speech: the channel to hear, each or mix.")
    transcribe: bool | None = Field(default=None, description="For speech: transcribe what has no words.")
    heard_as: LanguageCode | None = Field(default=None, description="For speech: what Whisper hears it as.")

    @field_validator("charset")
    @classmethod
    def _known_charset(cls, charset: str | None) -> str | None:
        try:
            "a".encode(charset or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("Name a character set such as utf-8, cp949 or shift_jis") from None
        return charset

    @field_validator("remove")
    @classmethod
    def _valid_pattern(cls, pattern: str | None) -> str | None:
        try:
            regex.compile(pattern or "")
        except regex.error as error:
            raise ValueError(f"Give a valid regular expression ({error})") from None
        return pattern

    @property
    def tiers(self) -> list[str]:
        return [self.tier] if isinstance(self.tier, str) else self.tier or []

    def keeping(self, strings: Iterable[str]) -> Self:
        """These options, with these strings reserved too."""
        return self.model_copy(update={"reserve": tuple(dict.fromkeys(map(nfc, (*self.reserve, *strings))))})

    def columns_for(self, role: ColumnRole) -> list[ColumnName]:
        chosen = self.columns.get(role, [])
        return chosen if isinstance(chosen, list) else [chosen]


class Reader(NamedTuple):
    """A row of a table of formats. Both functions take a file; for speech, all the files of a corpus."""

    # None for a format that must be named.
    recognises: Callable[[Any], object] | None
    read: Callable[[Any], Iterable[Any]]
    # For speech: from a file's name to that of the group of files that can be read alone, such as a shard.
    part_of: Callable[[str], str] = lambda name: ""


class TooManyFaults(InputError):
    """More of a corpus is corrupt than the settings allow."""


@dataclass
class Reading:
    """One pass over some files. Without `max_corrupt_share`, the first fault ends it."""

    options: ReadOptions
    tally: Tally
    max_corrupt_share: float | None = None
    files: int = 1
    # Lines, rows or clips that were read and skipped; then the same for whole files.
    sound: int = 0
    corrupt: int = 0
    sound_files: int = 0
    corrupt_files: int = 0
    first_fault: InputError | None = None
    # The formats that were read, and the options that only some files of a format use.
    used: set[str] = field(default_factory=set)
    # Whether channels count from 0 or from 1, by the names of files and of recordings.
    first_channel: dict[str, int] = field(default_factory=dict)
    # A few words without times get the pause between their neighbours, in place of being dropped.
    place_untimed: bool = False

    def skip(self, fault: InputError, unit: str = "lines", count: int = 1) -> None:
        self._note(fault, unit, count)
        self.corrupt += count
        if self.corrupt >= _EARLY_VERDICT and self.corrupt > self.sound:
            self.check_share()

    def skip_file(self, fault: InputError) -> None:
        self._note(fault, "files", 1)
        self.corrupt_files += 1

    def _note(self, fault: InputError, unit: str, count: int) -> None:
        if self.max_corrupt_share is None or isinstance(fault, TooManyFaults):
            raise fault
        if self.corrupt + self.corrupt_files < _LOGGED_FAULTS:
            self.tally.warn(f"Skipped: {private(fault)}")
        self.first_fault = self.first_fault or fault
        self.tally.drop(f"corrupt_{unit}", count)

    def check_share(self) -> None:
        share = max(
            self.corrupt / max(1, self.sound + self.corrupt),
            self.corrupt_files / max(1, self.sound_files + self.corrupt_files),
        )
        if (first := self.first_fault) and share > (allowed := self.max_corrupt_share or 0):
            problem = (
                f"{first.problem}. In all, {share:.1%} of this corpus is corrupt; {allowed:.1%} is allowed"
            )
            mend = f"{first.mend} Or raise max_corrupt_share in the config."
            raise TooManyFaults(problem, mend, first.path, first.line)


@dataclass(eq=False)
class InputFile:
    path: Path
    # The path within its corpus, which is the same on every machine.
    name: str
    reading: Reading
    # Given by name, and not met in a folder.
    named: bool = True
    # Read as one recording's transcript, though it may hold those of others.
    is_beside_audio: bool = False
    charset: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.charset = self.options.charset

    @property
    def options(self) -> ReadOptions:
        return self.reading.options

    @property
    def tally(self) -> Tally:
        return self.reading.tally

    @property
    def language(self) -> str:
        return self.options.language or UNKNOWN_LANGUAGE

    @cached_property
    def plain_name(self) -> PurePosixPath:
        """The name without a suffix of compression."""
        name = PurePosixPath(self.name)
        return name.with_suffix("") if name.suffix.lower() in COMPRESSION_SUFFIXES else name

    @cached_property
    def suffix(self) -> str:
        return self.plain_name.suffix.lower()

    @cached_property
    def stem(self) -> str:
        """The name, folders included, without its suffix."""
        return str(self.plain_name).removesuffix(self.plain_name.suffix)

    @property
    def is_paperwork(self) -> bool:
        return self.plain_name.stem.upper() in ("README", "LICENSE", "LICENCE", "COPYING", "NOTICE")

    @property
    def recording(self) -> str:
        return self.plain_name.parent.name or self.stem if self.options.recording == "folder" else self.stem

    def recording_at(self, line: int | None) -> str:
        """The name of a whole transcript that is one line of JSON Lines, or all of a file."""
        return f"{self.recording}#{line}" if line and len(self.head) > 1 else self.recording

    @cached_property
    def is_parquet(self) -> bool:
        with open_bytes(self.path) as file:
            return file.read(4) == b"PAR1"

    def lines(self) -> Iterator[tuple[int, str]]:
        """The numbered lines that are not blank."""
        for number, line in read_lines(self.path, self.charset, self.reading.skip):
            if line and not line.isspace():
                yield number, line

    def text(self) -> str:
        return read_whole(self.path, self.charset)

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank, to recognise the format by."""
        if self.is_parquet:
            return []
        head, size, faults = [], 0, list[InputError]()
        for _, line in read_lines(self.path, self.charset, faults.append):
            if line.strip():
                head.append(line)
                size += len(line)
            if len(head) + len(faults) >= _HEAD_LINES or (len(head) > 2 and size > size_limits.MIB):
                break
        if len(faults) > len(head) or (faults and self.reading.max_corrupt_share is None):
            raise faults[0]  # a wrong character set would otherwise pass for an unknown format
        return head

    @property
    def is_json(self) -> bool:
        is_named_so = self.suffix in (".json", ".jsonl", ".ndjson")
        return bool(self.head and (is_named_so or _JSON_START.match(self.head[0])))

    @cached_property
    def _json_start(self) -> tuple[Any, bool]:
        """The first value, parsed only once, and whether it spreads over the whole file."""
        for line in self.head[:3] if self.head and self.head[0].strip() != "[" else ():
            # A record on a later line shows JSON Lines whose first line is damaged.
            if line is self.head[0] or line[0] == "{":
                with suppress(orjson.JSONDecodeError):
                    return orjson.loads(line), False
        try:
            return (orjson.loads(self.text()), True) if self.head else (None, False)
        except orjson.JSONDecodeError as error:
            raise self._bad_json(error, error.lineno) from None

    def json_values(self) -> Iterator[tuple[int | None, Any]]:
        """The value on each line of JSON Lines, with its number, or the one value of a JSON file."""
        first, is_whole = self._json_start
        if is_whole:
            yield None, first
            return
        for number, line in self.lines():
            try:
                value = first if self.head == [line] else orjson.loads(line)
            except orjson.JSONDecodeError as error:
                self.reading.skip(self._bad_json(error, number))
            else:
                yield number, value

    @cached_property
    def first_json(self) -> Any:
        """The first JSON value, to recognise a layout by; None if there is none."""
        return self._json_start[0] if self.is_json else None

    def _bad_json(self, error: orjson.JSONDecodeError, line: int) -> InputError:
        mend = "Mend or remove the line; JSON has double quotes, and no NaN or trailing comma."
        return self.fault(f"Not valid JSON at column {error.colno} ({error.msg})", mend, line)

    def fault(self, problem: str, mend: str, line: int | None = None) -> InputError:
        return InputError(problem, mend, self.path, line)

    def skip(self, problem: str, mend: str, line: int | None = None) -> None:
        self.reading.skip(self.fault(problem, mend, line))


def find_format(formats: Mapping[str, Reader], given: InputFile | list[InputFile]) -> str | None:
    return next((name for name, each in formats.items() if each.recognises and each.recognises(given)), None)


def shown(value: object) -> str:
    """A user's value, short and safe enough for an error."""
    try:
        text = repr(value)
    except RecursionError:
        return "a deeply nested value"
    return text if len(text) <= 60 else f"{text[:57]}..."


def peek(value: Any, *path: str | int) -> Any:
    """The value at this path, or None."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and len(value) > step else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def first_key(record: Any, *keys: str) -> Any:
    """The value of the first of these keys that the record has."""
    return next((record[key] for key in keys if key in record), None) if isinstance(record, dict) else None


def objects(value: Any, what: str, file: InputFile, line: int | None) -> Iterator[dict[str, Any]]:
    """The objects of a list; anything else is a fault."""
    mend = "Make it a list of objects, or check the format."
    if not isinstance(value, list):
        return file.skip(f'"{what}" is {shown(value)}', mend, line)
    for number, item in enumerate(value, 1):
        if isinstance(item, dict):
            yield item
        else:
            file.skip(f'Entry {number} of "{what}" is {shown(item)}', mend, line)


def records(file: InputFile) -> Iterator[tuple[int | None, dict[str, Any]]]:
    """Each object of JSON Lines, of a JSON list, or a file's only one."""
    for line, value in file.json_values():
        for record in objects(value if isinstance(value, list) else [value], "the file", file, line):
            yield line, record


def first_record(file: InputFile) -> dict[str, Any]:
    value = peek(file.first_json, 0) or file.first_json
    return value if isinstance(value, dict) else {}


@contextmanager
def open_parquet(file: InputFile) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file.path) as opened:
            yield opened
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = ascii(str(error).partition("\n")[0][:100])
        raise file.fault(f"The Parquet data is damaged ({reason})", "Get the file again.") from None


def column_names(file: InputFile) -> list[str]:
    """Empty for a file that is not Parquet."""
    if not file.is_parquet:
        return []
    with open_parquet(file) as opened:
        return list(opened.schema_arrow.names)


def parquet_rows(file: InputFile, columns: list[str] | None = None, batch: int = 256) -> Iterator[Any]:
    with open_parquet(file) as opened:
        for found in opened.iter_batches(batch, columns=columns, use_threads=False):
            yield from found.to_pylist()


def is_dataset_file(file: InputFile) -> bool:
    return file.suffix in (".parquet", ".arrow", ".tar")


def dataset_rows(file: InputFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered rows. Audio stays encoded, as `bytes` and `path`."""
    return enumerate(parquet_rows(file, batch=16) if file.is_parquet else _through_datasets(file), 1)


def _through_datasets(file: InputFile) -> Iterator[dict[str, Any]]:
    require_extra("datasets", "datasets")
    import datasets

    kind = file.suffix.removeprefix(".")
    if kind not in ("arrow", "csv", "json", *_BUILDERS):
        raise file.fault("This is not a data set's file", "Give Parquet, Arrow, WebDataset, CSV or JSON.")
    try:
        builder = _BUILDERS.get(kind, kind)
        rows = datasets.load_dataset(builder, data_files=str(file.path), split="train", streaming=True)
        # As Arrow tables, so that `datasets` does not decode audio, for which it needs torchcodec.
        for table in rows.with_format("arrow").iter(1):
            yield from table.to_pylist()
    except Exception as error:  # each builder lets its own parser's errors through
        raise file.fault(f"`datasets` cannot read the file ({shown(str(error))})", "Get it again.") from None
