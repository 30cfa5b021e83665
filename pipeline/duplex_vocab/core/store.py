"""Stage outputs, named by their causes and written atomically."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from duplex_vocab.core.tally import log

# A larger file is taken to be unchanged while its size and date are.
LARGE_BYTES = 2**26
_WORTH_REMEMBERING_BYTES = 2**20
# A file written within the clock's resolution of now could change again unnoticed.
_SETTLED_NS = 2 * 10**9


def cache_root() -> Path:
    """Where downloads and stage outputs live; builds may share it."""
    if chosen := os.environ.get("DUPLEX_VOCAB_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duplex-vocab"


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(causes: object) -> str:
    """A stable hash of JSON-like data."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    with atomic_file(path) as partial:
        text = json.dumps(content, ensure_ascii=False, indent=indent, allow_nan=False)
        partial.write_bytes(text.encode() + b"\n")


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Store:
    """Folders of finished stage outputs."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_root() / "stages"

    def locate(self, name: str, causes: object) -> Path:
        """The folder for these causes: settings, the inputs' content hashes and the software."""
        return self.root / f"{name}-{digest(causes)[:20]}"

    def produce(self, name: str, causes: object, write: Callable[[Path], object]) -> Path:
        """Return the finished folder, calling `write` on an empty one first if there is none."""
        folder = self.locate(name, causes)
        if is_whole(folder):
            return folder
        self.root.mkdir(parents=True, exist_ok=True)
        # The system frees the lock of a killed process, so a partial folder found here is abandoned.
        with FileLock(self.root / f".lock-{folder.name}"):
            if is_whole(folder):
                return folder
            if folder.exists():
                log.warning(f"{folder} is damaged, and is computed again.")
                shutil.rmtree(folder)
            partial = self.root / f".partial-{folder.name}"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                write(partial)
                _seal(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        return folder

    def keep_only(self, folders: Iterable[Path]) -> None:
        """Delete every other output. Only for a store that no other run may be using."""
        names = {folder.name for folder in folders}
        for path in self.root.glob("*"):
            if path.name.startswith(".lock-"):
                path.unlink()
            elif path.is_dir() and path.name not in names:
                shutil.rmtree(path)


def _seal(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    for path in files:
        _flush(path)
    seal = {
        path.relative_to(folder).as_posix(): [file_sha256(path), path.stat().st_size, path.stat().st_mtime_ns]
        for path in files
    }
    write_json(folder / ".content.json", seal)


def is_whole(folder: Path) -> bool:
    """Whether a stage's output is there, with every file as it was written."""
    try:
        for name, (sha256, *stamp) in read_json(folder / ".content.json").items():
            status = (folder / name).stat()
            trusted = status.st_size > LARGE_BYTES and [status.st_size, status.st_mtime_ns] == stamp
            if not trusted and file_sha256(folder / name) != sha256:
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return True


def content_hash(folder: Path) -> str:
    """The hash of a finished output's files, by which later stages name their own."""
    return digest({name: sha256 for name, (sha256, *_) in read_json(folder / ".content.json").items()})


def is_writable(folder: Path) -> bool:
    """Whether it can be written in, or made."""
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def checksum(path: Path) -> str:
    """An input's SHA-256, which is remembered while a large file stays unchanged."""
    status = path.stat()
    if status.st_size < _WORTH_REMEMBERING_BYTES:
        return file_sha256(path)
    identity = [str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = cache_root() / "checksums" / digest(identity)
    with suppress(OSError, ValueError):
        if len(bytes.fromhex(remembered := memo.read_text())) == 32:
            return remembered
    settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    found = file_sha256(path)
    if settled:
        with suppress(OSError), atomic_file(memo) as partial:
            partial.write_text(found)
    return found


def redirect_caches() -> None:
    """Libraries cache in the home folder, which may be read-only. Call this before importing them."""
    if not is_writable(Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())):
        for variable in (
            "NUMBA_CACHE_DIR",
            "MPLCONFIGDIR",
            "TRITON_CACHE_DIR",
            "HF_XET_CACHE",
            "HF_DATASETS_CACHE",
        ):
            os.environ.setdefault(variable, str(cache_root() / "libraries" / variable.lower()))
