"""Writing where the user said: all at once or not at all, and never destroying a file of theirs."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import (
    LARGE_BYTES,
    cache_root,
    digest,
    file_sha256,
    is_writable,
    read_json,
    write_json,
)
from duplex_vocab.core.tally import log

# What `publish` put in a folder. Other outputs are noted in the cache, to leave no litter beside them.
_RECORD = ".duplex-vocab-files.json"
_STAGING = ".partial-duplex-vocab-"
Inputs = Iterable[Path | str | None]


def check_outputs(targets: Iterable[Path], inputs: Inputs = ()) -> None:
    """Refuse files or folders that cannot be written, or whose writing would replace an input."""
    read = {Path(path).expanduser().resolve() for path in inputs if path}
    holding = {folder for path in read if path.exists() for folder in path.parents}
    for target in targets:
        place = target.parent.resolve() / target.name
        if place in holding or place in read or (place.is_file() and not read.isdisjoint(place.parents)):
            raise InputError("The output would replace an input", "Choose another name for it.", target)
        if not is_writable(place.parent):
            raise InputError("Nothing can be written here", "Choose another place for it.", target.parent)


def _fingerprint(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    status = path.stat()
    return f"{status.st_size} at {status.st_mtime_ns}" if status.st_size > LARGE_BYTES else file_sha256(path)


def _note(path: Path) -> Path:
    return cache_root() / "written" / digest(str(path.parent.resolve() / path.name))


def _recorded(out: Path) -> dict[Path, str | None]:
    with suppress(OSError, ValueError, TypeError):
        record = read_json(out / _RECORD)
        # The first release listed names alone.
        prints = record if isinstance(record, dict) else dict.fromkeys(record)
        return {
            out / name: each
            for name, each in prints.items()
            if (out / name).parent.resolve().is_relative_to(out.resolve())
        }
    return {}


def _is_ours(path: Path, recorded: Mapping[Path, str | None]) -> bool:
    """Whether we wrote it, and nobody has changed it since."""
    found = _fingerprint(path)
    with suppress(OSError):
        if _note(path).read_bytes() == found.encode():
            return True
    return path in recorded and recorded[path] in (found, None)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or path.is_file())


def _move_in(staged: Path, out: Path, obsolete: Iterable[Path] = ()) -> None:
    """All the old files go before any new one comes, so not even a killed run leaves a mixture."""
    new = {out / path.relative_to(staged): (path, _fingerprint(path)) for path in _files(staged)}
    recorded = _recorded(out.parent) | _recorded(out) | {out / _RECORD: None}
    moves, kept = [], []
    for number, path in enumerate(filter(os.path.lexists, dict.fromkeys([*new, *obsolete]))):
        if not path.is_symlink() and not path.is_file():
            raise InputError("This is not a file", "Move it, or choose another name for the output.", path)
        if (path in new and _fingerprint(path) == new[path][1]) or _is_ours(path, recorded):
            moves.append((path, staged.with_name(f"old-{number}")))
        elif path in new:
            names = (path.with_name(f"{path.name}.kept{n or ''}") for n in count())
            kept.append((path, next(name for name in names if not os.path.lexists(name))))
    done = []
    try:
        for source, target in [*kept, *moves, *((source, target) for target, (source, _) in new.items())]:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(done):
            if not os.path.lexists(source):
                target.replace(source)
        raise
    for path, name in kept:
        log.warning(f"{path} is not as duplex-vocab wrote it, so it is kept as {name.name}.")
    with suppress(OSError):  # without a note, the next run only keeps a file that it need not
        _note(out).parent.mkdir(parents=True, exist_ok=True)
        for path, (_, fingerprint) in new.items():
            _note(path).write_bytes(fingerprint.encode())


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """An empty folder on the disk of `out`."""
    out.mkdir(parents=True, exist_ok=True)
    for earlier in out.glob(f"{_STAGING}*/new"):
        # The system frees the lock of a killed run.
        with suppress(Timeout, OSError), FileLock(earlier.with_name("lock"), timeout=0):
            shutil.rmtree(earlier.parent)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=out) as scratch, FileLock(Path(scratch, "lock")):
        Path(scratch, "new").mkdir()
        yield Path(scratch, "new")


@contextmanager
def output_folder(out: Path, inputs: Inputs = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `out` if the block finishes."""
    with _staging(out) as staged:
        yield staged
        check_outputs((out / path.relative_to(staged) for path in _files(staged)), inputs)
        _move_in(staged, out)


@contextmanager
def output_file(path: Path, inputs: Inputs = ()) -> Iterator[Path]:
    """Yield a path of the same name, which becomes `path` if the block finishes."""
    check_outputs([path], inputs)
    with output_folder(path.parent) as staged:
        yield staged / path.name


def copy_file(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        with suppress(OSError):  # another disk, or one without hard links
            return os.link(source, target, follow_symlinks=False)
    shutil.copyfile(source, target, follow_symlinks=False)


def publish(
    parts: Mapping[str, Path | None], out: Path, inputs: Inputs = (), link: Container[str] = ()
) -> None:
    """Put each file or folder in `out` under its name, in place of all that we put there under that name."""
    check_outputs((out / name for name in parts), inputs)
    with _staging(out) as staged, FileLock(out / ".duplex-vocab-lock"):
        for name, part in parts.items():
            for path in [] if part is None else _files(part) if part.is_dir() else [part]:
                if not path.name.startswith("."):
                    copy_file(path, staged / name / path.relative_to(part or path), name in link)
        old = {path.relative_to(out).as_posix(): each for path, each in _recorded(out).items()}
        new = {path.relative_to(staged).as_posix(): _fingerprint(path) for path in _files(staged)}
        others = {name: each for name, each in old.items() if name.partition("/")[0] not in parts}
        write_json(staged / _RECORD, dict(sorted((others | new).items())))
        _move_in(staged, out, (out / name for name in old if name not in others))
    if others and others | new != old:
        left = ", ".join(sorted({name.partition("/")[0] for name in others}))
        log.warning(f"In {out}, what an earlier run wrote no longer fits the new files: {left}.")
