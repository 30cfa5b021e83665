"""Word tables on disk: counts of words by their frames, without sentences. See docs/formats.md."""

import gzip
import lzma
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.store import atomic_file
from duplex_vocab.core.stored import WORD_TABLE
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import stable_hash
from duplex_vocab.measure.word_table import ENDLESS, Numbering, Split, Status, WordTable
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.words import is_word, nfc

SUFFIXES = (".words.tsv", ".words.tsv.gz", ".words.tsv.xz")
_COLUMNS = ("word", "frames", "status", "count", "group", "split")
_FILTERS = ("crowded_ms", "crowded_share", "min_ms_per_character")
# Recordings are pooled, so that a short one cannot be pieced together from its words.
_POOLS_A_SPLIT = 10
_MEND = WORD_TABLE.mend
_MOST_USES = 10**15


class TableFile(NamedTuple):
    table: WordTable
    language: Language
    grouped_by: str
    name: str = ""
    credit: str = ""
    licence: str = ""
    # Rarer words were left out.
    min_count: int = 1
    # Uses of words that were phone numbers, addresses or the like.
    masked_words: int = 0


def is_table_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def table_frame_ms(path: Path) -> int | None:
    """The frame length that a word table states."""
    return _count(_header(read_lines(path))[0], "frame_ms") or None


def _pooled(table: WordTable) -> WordTable:
    group = np.zeros(len(table), np.int32)
    for split in Split:
        rows = table.split == split
        present = sorted(
            np.unique(table.group[rows]).tolist(), key=lambda index: stable_hash(table.groups[index])
        )
        pool = np.zeros(len(table.groups), np.int32)
        pool[present] = np.arange(len(present)) % _POOLS_A_SPLIT + split * _POOLS_A_SPLIT
        group[rows] = pool[table.group[rows]]
    return replace(table, group=group, groups=[str(index) for index in range(len(Split) * _POOLS_A_SPLIT)])


def write_table_file(path: Path, content: TableFile, rule: Rule, credit: str = "") -> None:
    # Words that became equal, as masks do, are numbered as one, so that their rows merge.
    words = Numbering()
    numbers = words.numbers([" ".join(word.split()) for word in content.table.words])[content.table.word]
    table = _pooled(replace(content.table, words=list(words), word=numbers).unjoined()).merged()
    header = {
        **WORD_TABLE.stamp,
        "language": content.language.code,
        "grouped_by": content.grouped_by,
        **{key: getattr(rule, key) for key in ("frame_ms", *_FILTERS)},
        **({"min_count": content.min_count} if content.min_count > 1 else {}),
        **({"masked_words": content.masked_words} if content.masked_words else {}),
        "credit": " ".join("; ".join(filter(None, [credit, content.credit])).split()),
    }
    columns = (
        getattr(table, name).tolist() for name in ("word", "split", "group", "status", "frames", "count")
    )
    rows = sorted((table.words[word], *rest) for word, *rest in zip(*columns, strict=True))
    lines = [f"# {key}: {value}" for key, value in header.items()] + ["\t".join(_COLUMNS)]
    for word, split, group, status, frames, count in rows:
        # A leading space keeps spreadsheets from running a word as a formula; reading strips it.
        cell = " " + word if word[0] in '=+-@"' else word
        timed = frames if status < Status.LAST else ""
        lines.append(
            f"{cell}\t{timed}\t{Status(status).name.lower()}\t{count}\t{group}\t{Split(split).name.lower()}"
        )
    data = ("\n".join(lines) + "\n").encode()
    packers = {".xz": lzma.compress, ".gz": lambda plain: gzip.compress(plain, mtime=0)}
    with atomic_file(path) as partial:
        partial.write_bytes(packers.get(path.suffix.lower(), bytes)(data))


def _header(lines: Iterator[tuple[int, str]]) -> tuple[dict[str, str], int, str]:
    """The entries behind #, and the number and text of the line that follows them."""
    header: dict[str, str] = {}
    for number, line in lines:
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            header[key.strip().lower()] = value.strip()
        elif line.strip():
            return header, number, line
    return header, 1, ""


def read_table_file(path: Path, rule: Rule, tally: Tally, language: str | None = None) -> TableFile:
    lines = read_lines(path)
    header, number, line = _header(lines)
    if WORD_TABLE.version_key not in header:
        raise InputError(f"The first line is not '# {WORD_TABLE.version_key}: 1'", _MEND, path, 1)
    WORD_TABLE.check_version(header[WORD_TABLE.version_key], path, 1)
    order = _column_order(line, path, number)
    words, groups = Numbering(), Numbering()
    statuses, splits = ({member.name.lower(): int(member) for member in kind} for kind in (Status, Split))
    rows = []
    for number, line in lines:
        if not line.strip():
            continue
        try:
            cells = line.split("\t")
            word, frames, status, count, group, split = (cells[column].strip() for column in order)
            code = statuses[status.lower()]
            row = (int(frames) if code < Status.LAST else ENDLESS, code, int(count), splits[split.lower()])
            if not (is_word(word) and 0 <= row[0] <= ENDLESS and 0 <= row[2] <= _MOST_USES):
                raise ValueError
        except (ValueError, KeyError, IndexError):
            raise InputError(f"Not a row of {', '.join(_COLUMNS)}", _MEND, path, number) from None
        rows.append((*row, words[nfc(word)], groups[f"{path.name}#{group}"]))
    if not rows:
        raise InputError("The word table has no rows", _MEND, path)
    names = ("frames", "status", "count", "split", "word", "group")
    table = WordTable.of(list(words), list(groups), **dict(zip(names, np.array(rows).T, strict=True)))
    if (table.status != Status.UNTIMED).any():
        _check_rule(header, rule, path, tally)
    own = resolve_language(header.get("language", ""), path)
    if language and own != resolve_language(language):
        problem = f"The table is in {own.code}, not {language}"
        raise InputError(problem, "Leave it out, or correct the language.", path)
    least = _count(header, "min_count") or 1
    if least > 1:
        tally.warn(
            f"{private(path.name)} lacks the words seen under {least} times, "
            "so its cut rate is not the corpus's."
        )
    credit, licence = header.get("credit", ""), header.get("licence", "")
    grouped_by = header.get("grouped_by", "recording")
    return TableFile(
        table, own, grouped_by, path.name, credit, licence, least, _count(header, "masked_words")
    )


def _count(header: dict[str, str], key: str) -> int:
    stated = header.get(key, "")
    return int(stated[:18]) if stated.isdecimal() else 0


def _column_order(line: str, path: Path, number: int) -> list[int]:
    names = [name.strip().lower() for name in line.split("\t")]
    if not set(_COLUMNS) <= set(names):
        raise InputError(f"The header is not {', '.join(_COLUMNS)}, separated by tabs", _MEND, path, number)
    return [names.index(name) for name in _COLUMNS]


def _check_rule(header: dict[str, str], rule: Rule, path: Path, tally: Tally) -> None:
    if (frame_ms := header.get("frame_ms", "no stated number of")) != str(rule.frame_ms):
        raise InputError(
            f"The table counts frames of {frame_ms} ms, not {rule.frame_ms}",
            "Use the timings themselves, or write the table again with "
            f"`duplex-vocab table --frame-ms {rule.frame_ms}`.",
            path,
        )
    for key in _FILTERS:
        if header.get(key, "").removesuffix(".0") not in ("", str(getattr(rule, key)).removesuffix(".0")):
            tally.warn(
                f"{private(path.name)} was filtered with {key} = {header[key]}, "
                "which the settings cannot change."
            )
