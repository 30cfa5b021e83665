"""Word tables on disk: counts of words by their frames, without sentences. See docs/formats.md."""

import gzip
import lzma
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_lines
from duplex_vocab.core.store import atomic_file
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import stable_hash
from duplex_vocab.measure.word_table import ENDLESS, Numbering, Split, Status, WordTable
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.words import is_word, nfc

FORMAT_VERSION = 1
SUFFIXES = (".words.tsv", ".words.tsv.gz", ".words.tsv.xz")
_COLUMNS = ("word", "frames", "status", "count", "group", "split")
_FILTERS = ("crowded_ms", "crowded_share", "min_ms_per_character")
# Recordings are pooled, so that a short one cannot be pieced together from its words.
_POOLS_A_SPLIT = 10
_MEND = "Write the table again with `duplex-vocab table`, or see docs/formats.md."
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


def is_table_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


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
    table = _pooled(content.table.unjoined()).merged()
    header = {
        "duplex_vocab_word_table": FORMAT_VERSION,
        "language": content.language.code,
        "grouped_by": content.grouped_by,
        **{key: getattr(rule, key) for key in ("frame_ms", *_FILTERS)},
        **({"min_count": content.min_count} if content.min_count > 1 else {}),
        "credit": " ".join("; ".join(filter(None, [credit, content.credit])).split()),
    }
    words = [" ".join(word.split()) for word in table.words]
    columns = (
        getattr(table, name).tolist() for name in ("word", "split", "group", "status", "frames", "count")
    )
    rows = sorted((words[word], *rest) for word, *rest in zip(*columns, strict=True))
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
        partial.write_bytes(packers.get(path.suffix, bytes)(data))


def read_table_file(path: Path, rule: Rule, tally: Tally, language: str | None = None) -> TableFile:
    header: dict[str, str] = {}
    words, groups = Numbering(), Numbering()
    statuses, splits = ({member.name.lower(): int(member) for member in kind} for kind in (Status, Split))
    order: list[int] = []
    rows = []
    for number, line in read_lines(path):
        if not line.strip():
            continue
        if not order:
            if line.startswith("#"):
                key, _, value = line[1:].partition(":")
                header[key.strip().lower()] = value.strip()
            else:
                _check_version(header, path)
                order = _column_order(line, path, number)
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
    least = int(stated) if (stated := header.get("min_count", "")).isdecimal() else 1
    if least > 1:
        tally.warn(
            f"{path.name} lacks the words seen under {least} times, so its cut rate is not the corpus's."
        )
    credit, licence = header.get("credit", ""), header.get("licence", "")
    return TableFile(table, own, header.get("grouped_by", "recording"), path.name, credit, licence, least)


def _check_version(header: dict[str, str], path: Path) -> None:
    version = header.get("duplex_vocab_word_table", "")
    if not version.isdecimal():
        raise InputError("The first line is not '# duplex_vocab_word_table: 1'", _MEND, path, 1)
    if int(version) > FORMAT_VERSION:
        raise InputError(f"The word table is of the newer format {version}", "Upgrade duplex-vocab.", path, 1)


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
                f"{path.name} was filtered with {key} = {header[key]}, which the settings cannot change."
            )
