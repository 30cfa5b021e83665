"""Tables as spreadsheets save them (CSV, TSV and their kin) or as Parquet, and times as files spell them."""

import csv
import math
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any
from unicodedata import normalize

import regex

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import (
    ColumnRole,
    InputFile,
    Reading,
    Unit,
    column_names,
    parquet_rows,
    shown,
)

CLOCK = r"(?:[0-9]{1,4}:)?[0-9]{1,4}:[0-9]{1,2}(?:[.,][0-9]{1,9})?"
_CLOCK = regex.compile(CLOCK)
# As R, Excel, SQL and Python write a value that is not there.
_MISSING = frozenset(("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"))
_GROUPED = regex.compile(r"[1-9][0-9]{0,2}([,.'’ \u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*")

# Each role's usual names, the likeliest first.
Names = Mapping[ColumnRole, Sequence[str]]
# None splits at any white space.
DELIMITERS = ("\t", ",", ";", "|", None)
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_TITLE_ROWS = 20
_TOTALS = ("total", "totals", "grand total", "sum")
_UNIT = regex.compile(
    r"(?:[\s_.(\[-]+(?:in[\s_])?|(?<=[a-z])(?=[A-Z]))((?i:ms|msecs?|millis(?:econds)?|s|secs?|seconds))[)\]]?$"
)


def clock_seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return round(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))), 6)


def parse_time(value: object, thousands: str = "") -> float | None:
    """None for an empty or missing value; ValueError for one that is not a time.

    A comma is a decimal mark, unless it is the column's mark of `thousands` and stands where one would.
    """
    if isinstance(value, str):
        if "_" not in value and not (thousands and thousands in value):
            try:
                return number if (number := float(value)) == number else None
            except ValueError:
                pass
        return _spelled(value.strip().removesuffix("s").strip(), thousands)
    if type(value) is float or value is None:
        return value if value == value else None
    if type(value) is int or isinstance(value, Decimal):
        return float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    raise ValueError


def _spelled(text: str, thousands: str) -> float | None:
    if text.lower() in _MISSING:
        return None
    if _CLOCK.fullmatch(text):
        return clock_seconds(text)
    if grouped := _GROUPED.match(text):
        mark, rest = grouped[1], text[grouped.end() :]
        could_be_decimal = mark in ",." and mark != thousands and text.count(mark) == 1 and not rest
        if not could_be_decimal and not rest[:1].isdigit():
            text = grouped[0].replace(mark, "") + rest
    return float(text.replace(",", ".").replace("_", "?"))


def thousands_mark(values: Iterable[object], in_milliseconds: bool) -> str:
    """The mark that groups thousands in a column that starts with these values, where they show it."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    largest_bare = max((int(text) for text in texts if text.isdecimal() and len(text) < 10), default=0)
    for mark, other in (".,", ",."):
        if any(regex.fullmatch(rf"\d+[{mark}]\d+", text) and not _GROUPED.fullmatch(text) for text in texts):
            return other  # this mark is plainly the decimal one
    for mark in ",.":
        marked = [text for text in texts if mark in text]
        if marked and largest_bare < 1000 and all(_GROUPED.fullmatch(text) for text in marked):
            # 950 followed by 1,234 would otherwise be a leap back in time.
            smallest = min(int(regex.split(r"\D", text)[0]) for text in marked)
            if largest_bare > 50 * smallest or (in_milliseconds and mark == ","):
                return mark
    return ""


@dataclass
class Sheet:
    file: InputFile
    delimiter: str | None
    # Empty where the table has none.
    header: list[str]
    columns: dict[ColumnRole, list[int]]
    # The lines before the first row, blank ones aside.
    skipped: int = 0

    def unit(self, role: ColumnRole) -> Unit | None:
        is_named = self.header and role in self.columns
        return stated_unit(self.header[self.columns[role][0]]) if is_named else None

    def rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        """Each row's line number and cells; every chosen column is there."""
        if self.file.is_parquet:
            return self._parquet_rows()
        return self._without_total(self._checked(_cells(self.file, self.delimiter, self.skipped)))

    def _without_total(self, rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
        """A spreadsheet's last row may add up the others. "Total" is also a word, so the sum is checked."""
        if (last := next(rows, None)) is None:
            return
        for row in rows:
            yield last
            last = row
        if any(cell.strip(" :").lower() in _TOTALS for cell in last[1]) and self._adds_up():
            self.file.tally.drop("total_rows")
        else:
            yield last

    def _adds_up(self) -> bool:
        if (column := self.columns.get("start") or self.columns.get("count")) is None:
            return False
        again = replace(self.file, reading=Reading(self.file.options, Tally(), 1))
        rows = replace(self, file=again)._checked(_cells(again, self.delimiter, self.skipped))
        try:
            values = [parse_time(cells[column[0]]) or 0 for _, cells in rows]
        except ValueError:
            return False
        return len(values) > 3 and math.isclose(sum(values), 2 * values[-1], rel_tol=1e-6)

    def _parquet_rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        wanted = sorted({self.header[index] for indexes in self.columns.values() for index in indexes})
        for number, row in enumerate(parquet_rows(self.file, wanted), 1):
            yield number, [row.get(name) for name in self.header]

    def _checked(self, rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
        needed = 1 + max(index for indexes in self.columns.values() for index in indexes)
        header, width = self.header, len(self.header)
        for number, cells in rows:
            if len(cells) == width and cells[0].strip() and cells != header:
                yield number, cells
            elif cells == header or not "".join(cells).strip():
                continue
            elif len(cells) < needed or (width and len(cells) > width and "".join(cells[width:]).strip()):
                self.file.skip(
                    f"The row has {len(cells)} cell(s), not {width or needed}: {shown(cells)}",
                    "Mend or remove it. A cell that holds the separator needs double quotes.",
                    number,
                )
            else:
                yield number, cells


def stated_unit(name: str) -> Unit | None:
    """The unit that a column's name states, as in `start_ms`."""
    stated = _UNIT.search(normalize("NFKC", name.strip()[:200]))
    return ("ms" if stated[1].lower().startswith("m") else "s") if stated else None


def _csv_row(first: str, more: Iterable[str], delimiter: str) -> list[str]:
    """A quoted cell may run over several lines. Any space but one before a quote may mark a word's start."""
    is_padded = regex.search(rf'(?:^|[{delimiter}]) +"', first) is not None
    lines = (f"{line}\n" for line in chain([first], more))
    return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_padded))


def split_row(line: str, delimiter: str | None) -> list[str]:
    """One line's cells. Many TSV files are unquoted, so quotes that make no sense are kept as text."""
    if delimiter and '"' in line:
        with suppress(csv.Error):
            return _csv_row(line, (), delimiter)
    return line.split(delimiter)


def _cells(file: InputFile, delimiter: str | None, skipped: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(file.lines(), skipped, None)
    for number, line in lines:
        if '"' not in line or delimiter not in (",", ";"):
            yield number, split_row(line, delimiter)
            continue
        try:
            yield number, _csv_row(line, (text for _, text in lines), delimiter)
        except csv.Error as error:
            file.skip(f"The quotes do not pair up ({error})", 'In a quoted cell, write " as "".', number)


def _key(name: str) -> str:
    return regex.sub(r"[\W_]", "", normalize("NFKC", name).lower())


def _match_columns(header: list[str], names: Names, file: InputFile) -> dict[ColumnRole, list[int]] | None:
    """The columns of each role; None if one that the user named is absent."""
    keys = [_key(name) for name in header]
    unitless = [_key(_UNIT.sub("", normalize("NFKC", name.strip()[:200]))) for name in header]
    columns: dict[ColumnRole, list[int]] = {}
    for role, usual in names.items():
        if chosen := file.options.columns_for(role):
            if any(_key(name) not in keys if isinstance(name, str) else name > len(keys) for name in chosen):
                return None
            columns[role] = [keys.index(_key(name)) if isinstance(name, str) else name - 1 for name in chosen]
        elif found := [unitless.index(name) for name in usual if name in unitless]:
            columns[role] = found[:1]
    return columns


def match_keys(record: object, names: Names, file: InputFile) -> dict[ColumnRole, str]:
    """The key of each role in a JSON object, found as a table's columns are."""
    keys = list(record) if isinstance(record, dict) else []
    return {role: keys[found[0]] for role, found in (_match_columns(keys, names, file) or {}).items()}


def find_table(file: InputFile, names: Names, required: Sequence[ColumnRole]) -> Sheet | None:
    """The table whose header has the required columns, or that the options describe by position."""
    if file.is_parquet:
        header = column_names(file)
        columns = _match_columns(header, names, file)
        return Sheet(file, None, header, columns) if columns and set(required) <= set(columns) else None
    chosen = {role: file.options.columns_for(role) for role in names if role in file.options.columns}
    positions = {
        role: [name - 1 for name in listed if isinstance(name, int)] for role, listed in chosen.items()
    }
    is_by_position = all(len(positions[role]) == len(listed) for role, listed in chosen.items())
    if is_by_position and all(positions.get(role) for role in required):
        width = 1 + max(max(indexes, default=0) for indexes in positions.values())
        fits = (
            each for each in DELIMITERS if _share(file.head, each, range(max(width, 2), sys.maxsize)) > 0.5
        )
        return Sheet(file, next(fits, "\t"), [], {role: at for role, at in positions.items() if at})
    best = None
    for index, line in enumerate(file.head[:_TITLE_ROWS]):
        for delimiter in DELIMITERS:
            header = split_row(line[:10_000], delimiter)
            columns = _match_columns(header, names, file)
            if not columns or not set(required) <= set(columns):
                continue
            # A title can name the columns too; the header is the line that the rows below agree with.
            below = file.head[index + 1 : index + 6]
            agreeing = _share(below, delimiter, [len(header)])
            if delimiter is None and below and agreeing < 0.8:
                continue  # a sentence that happens to hold the names
            if best is None or (len(columns), agreeing) > best[0]:
                best = (len(columns), agreeing), Sheet(file, delimiter, header, columns, index + 1)
        if best and best[0][1] == 1 and index > best[1].skipped + 2:
            break
    return best[1] if best else None


def _share(lines: list[str], delimiter: str | None, widths: Container[int]) -> float:
    return sum(len(split_row(line, delimiter)) in widths for line in lines) / max(1, len(lines))


def no_columns(file: InputFile, roles: Sequence[ColumnRole]) -> Exception:
    first = column_names(file) or "".join(file.head[:1])
    flags = " ".join(f"--column {role}=NAME" for role in roles)
    return file.fault(
        f"Found no columns for {' and '.join(roles)} in {shown(first)}",
        f"Name them ({flags}), or give their positions from 1.",
    )


def pick_column(file: InputFile, row: dict[str, Any], role: ColumnRole, usual: Sequence[str]) -> str:
    """The key that a data set's row must have for this role."""
    if key := match_keys(row, {role: usual}, file).get(role):
        return key
    raise file.fault(f"Found no column for {role} in {shown(list(row))}", f"Name it (--column {role}=NAME).")
