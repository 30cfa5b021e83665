"""Text files as people save them: any usual character set, line ending and compression."""

import io
import logging
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
from xopen import xopen

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError
from duplex_vocab.text.languages import find_language

# Which character set a text file is in.


_SAMPLE_BYTES = 2**18
_NOISE = 0.5
_UTF8 = ("ascii", "utf_8")
_UNICODE = (*_UTF8, "utf_16", "utf_16_le", "utf_16_be", "utf_32")
# What Windows saves text as, by language or else by script.
_CODE_PAGES = {
    "cp1252": "Latn", "cp1250": "bs cs hr hu pl ro sk sl sq sr-Latn", "cp1251": "Cyrl", "cp1253": "Grek",
    "cp1254": "az tr", "cp1255": "Hebr", "cp1256": "Arab", "cp1257": "et lt lv", "cp1258": "vi",
    "cp874": "Thai", "cp932": "Jpan", "cp949": "Kore", "cp950": "Hant", "gb18030": "Hans",
}  # fmt: skip
_CODE_PAGE = {user: page for page, users in _CODE_PAGES.items() for user in users.split()}


def usual_code_page(language: str | None) -> str | None:
    known = find_language(language) if language else None
    return (_CODE_PAGE.get(known.code) or _CODE_PAGE.get(known.script)) if known else None


def _whole_characters(sample: bytes) -> bytes:
    """The sample without a last character that may be cut in two, which would rule its character set out."""
    if b"\0" not in sample:
        return sample.rstrip(bytes(range(ord("0"), 256)))
    return sample[:-4] if b"\xd8" in sample[-2:] else sample  # half of a surrogate pair


def find_charset(path: Path, language: str | None, warn: Callable[[str], None]) -> str:
    with open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = _whole_characters(sample)
    page = usual_code_page(language)
    # Valid UTF-8 must win, though the library takes many a list of words and figures for noise.
    fitting = charset_normalizer.from_bytes(
        sample,
        threshold=math.inf,
        cp_isolation=[*_UNICODE, *([page] if page else _CODE_PAGES)],
        preemptive_behaviour=False,
    )
    found = min(fitting, key=lambda match: match.encoding not in _UTF8 or b"\0" in sample, default=None)
    mend = "Save it as UTF-8, or name its character set (--charset, or `charset` in a manifest)."
    if found is None or (found.chaos > _NOISE and found.encoding not in _UTF8 and not found.bom):
        raise InputError("This is not text, or its character set is unclear", mend, path)
    if found.encoding not in _UTF8 and not found.bom:
        warn(f"{path.name} is not UTF-8 and was read as {found.encoding}, which may be wrong. {mend}")
    return "utf-8" if found.encoding in _UTF8 else found.encoding


# Opening files that may be compressed, within a limit on what they unpack to.


SUFFIXES = (".gz", ".xz", ".bz2", ".zst", ".zip")


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"The compressed data is damaged or cut short ({error})", "Get the file again.", path)


def check_unpacked_size(path: Path, unpacked: int) -> None:
    if unpacked > size_limits.UNPACKED_BYTES and unpacked > size_limits.UNPACKED_RATIO * path.stat().st_size:
        raise InputError(
            f"The file unpacks to over {size_limits.UNPACKED_RATIO} times its size",
            "If you trust it, unpack it yourself and give the result.",
            path,
        )


class _Unpacked(io.RawIOBase):
    def __init__(self, packed: Any, path: Path) -> None:
        self._packed, self._path, self._size = packed, path, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._packed.read1(len(buffer))
        except Exception as error:  # each decompressor has errors of its own
            raise damaged(self._path, error) from None
        self._size += len(data)
        check_unpacked_size(self._path, self._size)
        buffer[: len(data)] = data
        return len(data)


def _only_member(file: IO[bytes], path: Path) -> IO[bytes]:
    try:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) == 1:
            return archive.open(names[0])
    except Exception as error:
        raise damaged(path, error) from None
    if "[Content_Types].xml" in names or "META-INF/manifest.xml" in names:
        raise InputError("This is an office document", "Save it as CSV or plain text, in UTF-8.", path)
    raise InputError(f"The archive holds {len(names)} files", "Unpack it and give the folder.", path)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzip, xz, bzip2, Zstandard or a zip of one file."""
    try:
        # Opened without its name, so that content decides: browsers unpack a .gz and keep the suffix.
        file = os.fdopen(os.open(path, os.O_RDONLY), "rb")
    except OSError as error:
        raise InputError(error.strerror or str(error), "Check the path.", path) from None
    is_zip = file.peek(4).startswith(b"PK\x03\x04")
    with file, _only_member(file, path) if is_zip else xopen(file, "rb", threads=0) as content:
        yield file if content is file else io.BufferedReader(_Unpacked(content, path), 2**16)


log = logging.getLogger("duplex_vocab")
_BLOCK_CHARACTERS = 2**16
# NUL, and what errors="surrogateescape" makes of bytes that cannot be decoded.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


@contextmanager
def _opened(path: Path, charset: str) -> Iterator[IO[str]]:
    with open_bytes(path) as file, io.TextIOWrapper(file, charset, errors="surrogateescape") as text:
        try:
            yield text
        except UnicodeError:
            raise InputError(f"The text is not valid {charset}", "Save it as UTF-8.", path) from None


def _not_text(path: Path, charset: str, line: int) -> InputError:
    problem = f"The line holds bytes that are not {charset} text"
    return InputError(problem, "Mend the line, or save the file as UTF-8.", path, line)


def _is_plain(block: str) -> bool:
    try:
        block.encode()  # several times faster than searching for what could not be decoded
    except UnicodeEncodeError:
        return False
    return "\0" not in block and "\ufeff" not in block


def read_lines(
    path: Path | str, charset: str | None = None, on_fault: Callable[[InputError], None] | None = None
) -> Iterator[tuple[int, str]]:
    """Each line's number and text. A line that cannot be decoded raises, or goes to `on_fault`."""
    path, longest = Path(path), size_limits.LINE_CHARACTERS
    charset = charset or find_charset(path, None, log.warning)
    with _opened(path, charset) as text:
        done = 0
        while block := text.read(_BLOCK_CHARACTERS) + text.readline(longest + 1):
            lines = block.removesuffix("\n").split("\n")
            if len(lines[-1]) > longest:
                problem = f"The line is over {longest:,} characters long"
                raise InputError(problem, "Split it into shorter lines.", path, done + len(lines))
            if _is_plain(block):
                yield from enumerate(lines, done + 1)
            else:
                for number, line in enumerate(lines, done + 1):
                    if not _NOT_TEXT.search(line):
                        yield number, line.lstrip("\ufeff")  # joined files keep each part's byte order mark
                    elif on_fault:
                        on_fault(_not_text(path, charset, number))
                    else:
                        raise _not_text(path, charset, number)
            done += len(lines)


def read_whole(path: Path | str, charset: str | None = None) -> str:
    """The whole text, each line ending in a newline."""
    path, longest = Path(path), size_limits.DOCUMENT_CHARACTERS
    charset = charset or find_charset(path, None, log.warning)
    with _opened(path, charset) as file:
        text = file.read(longest + 1).lstrip("\ufeff")
        if file.read(1) or len(text) > longest:
            raise InputError(
                f"The file is over {longest:,} characters long", "Split it into smaller files.", path
            )
    if found := _NOT_TEXT.search(text):
        raise _not_text(path, charset, 1 + text.count("\n", 0, found.start()))
    return text + "\n" * (text[-1:] not in "\n")


# The files that paths on a command line stand for.


Paths = Iterable[Path | str] | Path | str


class Found(NamedTuple):
    path: Path
    name: str
    # Named by itself, and not met in a folder.
    named: bool


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


def files_under(folder: Path) -> list[Path]:
    """Every file but hidden ones, sorted. Linked folders are followed, each once."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in files if path.is_file())


def find_files(paths: Paths) -> list[Found]:
    """Each file once, with its name below the folder that all the paths share."""
    given = as_paths(paths)
    for path in given:
        if not path.exists():
            raise InputError("There is no such file or folder", "Check the path.", path)
        if not path.is_dir() and not path.is_file():
            raise InputError("A pipe or device cannot be read twice", "Save it to a file first.", path)
    if not given:
        return []
    top = os.path.commonpath([_absolute(path if path.is_dir() else path.parent) for path in given])
    found: dict[str, Found] = {}
    for path in given:
        files = files_under(path) if path.is_dir() else [path]
        if not files:
            raise InputError("The folder is empty", "Check the path.", path)
        for file in files:
            name = Path(os.path.relpath(_absolute(file), top)).as_posix()
            found.setdefault(name, Found(file, name, file is path))
    return list(found.values())


def _absolute(path: Path) -> str:
    """Links keep their own names, which `resolve` would replace."""
    return os.path.normpath(path.absolute())
