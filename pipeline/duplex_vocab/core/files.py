"""Users' files: finding them, unpacking them, and reading their lines."""

import codecs
import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from xopen import xopen

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError

Paths = Iterable[Path | str] | Path | str

COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst", ".zip")
# A byte order mark, or sound UTF-8, goes before --charset, which is given once for many files.
_WITH_A_MARK = ("utf-8-sig", "utf-16", "utf-32")
# A code page passes for UTF-8 only in a few characters, and hardly ever beside a to z.
_SURELY_UTF8 = re.compile(r"[a-z][^\0-\x7f]|[^\0-\x7f][a-z]|(?:[^\0-\x7f][\0-\x7f]*){4}")
_BLOCK_CHARACTERS = 2**16
# NUL, and what errors="surrogateescape" makes of bytes that cannot be decoded.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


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
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked if it is gzip, xz, bzip2, Zstandard or a zip of one file."""
    try:
        # Opened without its name, so that content decides: browsers unpack a .gz and keep the suffix.
        file = os.fdopen(os.open(path, os.O_RDONLY), "rb")
    except OSError as error:
        raise InputError(error.strerror or str(error), "Check the path.", path) from None
    is_zip = file.peek(4).startswith(b"PK\x03\x04")
    with file, _only_member(file, path) if is_zip else xopen(file, "rb", threads=0) as content:
        yield file if content is file else io.BufferedReader(_Unpacked(content, path), 2**16)


@contextmanager
def _open_text(path: Path, charset: str | None) -> Iterator[io.TextIOWrapper]:
    """UTF-8, UTF-16 and UTF-32 show in their first bytes. Any other character set must be named."""
    with open_bytes(path) as file:
        unicode = json.detect_encoding(file.peek(4)[:4])
        head = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(file.peek(_BLOCK_CHARACTERS))
        if charset is None or unicode in _WITH_A_MARK or (_is_plain(head) and _SURELY_UTF8.search(head)):
            charset = unicode
        with io.TextIOWrapper(file, charset, errors="surrogateescape") as text:
            try:
                yield text
            except UnicodeError:
                raise _not_text(path, charset) from None


def _not_text(path: Path, charset: str, line: int | None = None) -> InputError:
    mend = (
        "If the file is damaged, mend it. If it is in another character set, save it as UTF-8, or name the "
        "set (--charset, or `charset` in a manifest), such as cp1252, cp1251, cp932, cp949 or gb18030."
    )
    return InputError(f"These bytes are not {charset.removesuffix('-sig')} text", mend, path, line)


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
    with _open_text(path, charset) as text:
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
                        on_fault(_not_text(path, text.encoding, number))
                    else:
                        raise _not_text(path, text.encoding, number)
            done += len(lines)


def read_whole(path: Path | str, charset: str | None = None) -> str:
    """The whole text, each line ending in a newline."""
    path, longest = Path(path), size_limits.DOCUMENT_CHARACTERS
    with _open_text(path, charset) as file:
        text = file.read(longest + 1).replace("\ufeff", "")
        if file.read(1) or len(text) > longest:
            raise InputError(
                f"The file is over {longest:,} characters long", "Split it into smaller files.", path
            )
    if found := _NOT_TEXT.search(text):
        raise _not_text(path, file.encoding, 1 + text.count("\n", 0, found.start()))
    return text if not text or text.endswith("\n") else f"{text}\n"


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


def shipped_path(*parts: str) -> Path:
    """A path under `configs/` or `data_manifests/`, in a checkout or an installed wheel."""
    package = Path(__file__).parent.parent
    checkout = package.parent.parent
    in_checkout = package.parent.name == "pipeline" and (checkout / "configs").is_dir()
    return (checkout if in_checkout else package / "_shipped").joinpath(*parts)
