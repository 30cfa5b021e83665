"""Writing where the user said: all at once, with nothing stale left, and never destroying a file of theirs.

A file is ours while it has the fingerprint with which we wrote it. Fingerprints lie in a hidden record in the
folder or, for outputs of a few files, as notes in the cache. Any other file in our way is kept beside ours.
"""

import filecmp
import os
import shutil
import tempfile
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from duplex_vocab.core import journal, stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import LARGE_BYTES, cache_root, digest, file_sha256, is_writable, write_json
from duplex_vocab.core.tally import log

_RECORD = ".duplex-vocab-files.json"
_STAGING = ".partial-duplex-vocab-"
# Above this, a linked file is known by its size and date, so that a corpus of audio is never read.
_LARGE_LINKED_BYTES = 2**20


class Symlink(NamedTuple):
    """To be published as a symbolic link to this file of the user's."""

    target: Path


Inputs = Iterable[Path | str | None]
# A file, a folder, or nothing.
Output = Path | Symlink | None
# Each file's fingerprint, by its name within the output folder.
Fingerprints = dict[str, str | None]


def check_outputs(targets: Iterable[Path], inputs: Inputs = ()) -> None:
    """Refuse files or folders that cannot be written, or whose writing would change an input."""
    resolve, writable = cache(Path.resolve), cache(is_writable)
    read: set[Path] = set()
    for path in (Path(each).expanduser() for each in inputs if each):
        # Replacing any link on the way to an input would change it too.
        while (place := resolve(path.parent) / path.name) not in read and os.path.lexists(place):
            read.add(place)
            path = place.parent / place.readlink() if place.is_symlink() else place
        if path.name == "..":
            read.add(resolve(path))
    holding = {folder for parent in {path.parent for path in read} for folder in (parent, *parent.parents)}
    for target in targets:
        place, is_link = resolve(target.parent) / target.name, target.is_symlink()
        places = {place, resolve(place)} if is_link else {place}
        among_inputs = (is_link or place.is_file()) and not all(read.isdisjoint(p.parents) for p in places)
        if among_inputs or not holding.isdisjoint(places) or not read.isdisjoint(places):
            problem = "The output would replace an input"
            raise InputError(
                problem, "Choose another name for it, or remove any link between the two.", target
            )
        if is_link and not target.exists():
            raise InputError(
                "This link leads nowhere", "Make the folder that it names, or remove it.", target
            )
        if not writable(folder := place if is_link and place.is_dir() else place.parent):
            raise InputError("Nothing can be written here", "Choose another place for it.", folder)


def publish(
    parts: Mapping[str, Output],
    out: Path,
    inputs: Inputs = (),
    link: Container[str] = (),
    keep: Iterable[str] = (),
) -> None:
    """Put each part in `out` under its name, in place of all that we put under the name's first component.

    Under the names in `link`, files are hard links where they can be, and unchanged ones are not read.
    Other parts of ours are left, with a warning unless `keep` names them.
    """
    new: dict[str, str | Symlink] = {}
    for name, part in parts.items():
        if isinstance(part, Symlink):
            new[name] = Symlink(part.target.resolve())
        elif part:
            new |= _files(part, name)
    replaced = set(map(_first_component, parts))
    linked_to = (part.target for part in parts.values() if isinstance(part, Symlink))
    check_outputs((out / name for name in replaced), [*inputs, *linked_to])
    with _staging(out) as staging, FileLock(out / ".duplex-vocab-lock"):
        old = _read_record(out / _RECORD)
        others = {name: each for name, each in old.items() if _first_component(name) not in replaced}
        change = _Change(out, staging, old, new)
        change.remove(change.stale(old.keys() - others.keys()))
        written = {
            name: change.put(name, source, _first_component(name) in link) for name, source in new.items()
        }
        change.commit(_RECORD, others | written)
    left = sorted(set(map(_first_component, others)).difference(keep))
    if left and others | written != old:
        log.warning(f"In {out}, what an earlier run wrote no longer fits the new files: {', '.join(left)}.")


@contextmanager
def output_folder(out: Path, inputs: Inputs = (), suffix: str | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `out` if the block finishes.

    With a `suffix`, they take the place of all the files that we wrote there with that suffix.
    """
    # Trainers read every .json in a folder, so this record's name has another ending.
    record = f".duplex-vocab-{suffix.lstrip('.')}-files" if suffix else None
    with _staging(out) as staging:
        (staged := staging / "new").mkdir()
        yield staged
        new = {path.relative_to(staged).as_posix(): str(path) for path in staged.rglob("*") if path.is_file()}
        old = _read_record(out / record) if record else {}
        above = _read_record(out.resolve().parent / _RECORD, within=f"{out.resolve().name}/")
        change = _Change(out, staging, above | _read_record(out / _RECORD) | old, new)
        stale = change.stale(old)
        check_outputs((out / name for name in [*new, *stale]), inputs)
        change.remove(stale)
        change.commit(record, {name: change.put(name, source) for name, source in new.items()})
    if suffix and (others := [name for name in change.untouched() if name.endswith(suffix)]):
        log.warning(
            f"{out} also holds {len(others):,} {suffix} files that this run did not write, such as "
            f"{others[0]}. Remove any that are stale."
        )


@contextmanager
def output_file(path: Path, inputs: Inputs = ()) -> Iterator[Path]:
    """Yield a path of the same name. If the block finishes, it becomes `path` or what that links to."""
    check_outputs([path], inputs)
    real = path.resolve()
    with output_folder(real.parent) as staged:
        yield staged / path.name
        (staged / path.name).rename(staged / real.name)


class _Change:
    """The renames that turn a folder into its new state. Nothing in it changes before `commit`."""

    def __init__(self, out: Path, staging: Path, recorded: Fingerprints, new: Collection[str]) -> None:
        self.out, self.staging, self.new = out, staging, new
        self.recorded = {_nfc(name): fingerprint for name, fingerprint in recorded.items()}
        self.present = _entries(out, {name.rpartition("/")[0] for name in [*recorded, *new]})
        # Each by its name in `out`: where the old file goes, and where the new one comes from.
        self.leaving: dict[str, str] = {}
        self.coming: dict[str, str] = {}
        self.kept: list[str] = []
        self._scratch_folder, self._numbers = cache(self._make_scratch_folder), count()

    def stale(self, old: Iterable[str]) -> list[str]:
        """Those of these files that are there, under any normal form of their names, and get no successor."""
        names = set(map(_nfc, old))
        return [name for name in self.present if name not in self.new and _nfc(name) in names]

    def untouched(self) -> list[str]:
        names = self.present.keys() - self.new - self.leaving.keys()
        return sorted(name for name in names if not name.startswith("."))

    def remove(self, stale: Iterable[str]) -> None:
        self.leaving |= {name: self._scratch(name) for name in stale if self._is_ours(name)}

    def put(self, name: str, source: str | Symlink, link: bool = False) -> str | None:
        """Stage a file unless it is there already. Gives its fingerprint."""
        recorded, present = self.recorded.get(_nfc(name)), self.present.get(name)
        if link and recorded and present and _looks_like(present, source):
            return recorded
        scratch = self._scratch(name)
        target, staged = self.out / name, self.out / scratch
        if isinstance(source, Symlink):
            staged.symlink_to(source.target)
        elif Path(source).is_relative_to(self.staging):
            shutil.move(source, staged)
        else:
            _copy(Path(source), staged, link)
        is_large = staged.lstat().st_size > (_LARGE_LINKED_BYTES if link else LARGE_BYTES)
        fingerprint = _fingerprint(staged, by_content=not is_large)
        if os.path.lexists(target):
            if not target.is_symlink() and not target.is_file():
                raise InputError(
                    "This is not a file", "Move it, or choose another name for the output.", target
                )
            if not link and _has_fingerprint(target, fingerprint):
                return fingerprint
            if self._is_ours(name) or _have_one_content(target, staged):
                self.leaving[name] = self._scratch(name)
            else:
                self._keep(name)
        self.coming[name] = scratch
        return fingerprint

    def commit(self, record: str | None, fingerprints: Fingerprints) -> None:
        """Old files go before any new one comes, and lists, which lie on top, go first and come last."""
        if record and (self.coming or self.leaving or fingerprints != self.recorded):
            if (self.out / record).exists():
                self.leaving[record] = self._scratch(record)
            self.coming[record] = self._scratch(record)
            write_json(self.out / self.coming[record], dict(sorted(fingerprints.items())))
        renames = [(name, self.leaving[name]) for name in sorted(self.leaving, key=_depth)]
        renames += [(self.coming[name], name) for name in sorted(self.coming, key=_depth, reverse=True)]
        if renames:
            journal.rename_all(renames, self.staging / "journal")
        folders = {folder for name in self.leaving for folder in Path(name).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # unless it is empty
                (self.out / folder).rmdir()
        if self.kept:
            first, more = self.kept[0], f" So are {len(self.kept) - 1:,} more." if self.kept[1:] else ""
            name = Path(self.leaving[first]).name
            log.warning(f"{self.out / first} is not as duplex-vocab wrote it, so it is kept as {name}.{more}")
        if not record:
            with suppress(OSError):  # without a note, the next run only keeps a file that it need not
                _note(self.out).parent.mkdir(parents=True, exist_ok=True)
                for name, fingerprint in fingerprints.items():
                    _note(self.out / name).write_bytes(str(fingerprint).encode())

    def _is_ours(self, name: str) -> bool:
        """Whether we wrote it, and nobody has changed it since."""
        path, key = self.out / name, _nfc(name)
        with suppress(OSError):
            if key in self.recorded and _has_fingerprint(path, self.recorded[key]):
                return True
            return _has_fingerprint(path, _note(path).read_bytes().decode())
        return False

    def _keep(self, name: str) -> None:
        names = (f"{name}.kept{number or ''}" for number in count())
        self.leaving[name] = next(free for free in names if not os.path.lexists(self.out / free))
        self.kept.append(name)

    def _scratch(self, name: str) -> str:
        """A free name on the same disk, since no rename crosses disks."""
        return f"{self._scratch_folder(name.rpartition('/')[0])}/{next(self._numbers)}"

    def _make_scratch_folder(self, folder: str) -> str:
        path = self.out / folder
        if not folder:
            return self.staging.name
        if not path.is_symlink() and not path.is_mount():
            return self._scratch_folder(folder.rpartition("/")[0])
        # By this link, whoever clears the staging folder finds the other disk's.
        way = self.staging / f"disk-{next(self._numbers)}"
        way.symlink_to(Path("..", folder, self.staging.name))
        (path / self.staging.name).mkdir(exist_ok=True)
        return f"{self.staging.name}/{way.name}"


def finish_interrupted(out: Path) -> None:
    """Complete the renames that a killed run had begun in `out`, and clear what else it left."""
    for lock in out.glob(f"{_STAGING}*/lock"):
        # The system frees the lock of a killed run.
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            _clear(lock.parent)


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """An empty folder in `out`."""
    out.mkdir(parents=True, exist_ok=True)
    finish_interrupted(out)
    staging = out / Path(tempfile.mkdtemp(prefix=_STAGING, dir=out)).name
    with FileLock(staging / "lock"):
        try:
            yield staging
        finally:
            _clear(staging)


def _clear(staging: Path) -> None:
    journal.finish(staging / "journal")
    for way in staging.glob("disk-*"):
        shutil.rmtree(way.resolve(), ignore_errors=True)
    shutil.rmtree(staging, ignore_errors=True)


def _copy(source: Path, target: Path, link: bool) -> None:
    """The copy has the same date, by which `_looks_like` knows it."""
    if link:
        with suppress(OSError):  # another disk, or one without hard links
            return os.link(source, target)
    shutil.copyfile(source, target)
    os.utime(target, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))


def _files(path: Path | str, name: str) -> dict[str, str | Symlink]:
    """A file, or all that are not hidden in a folder, by their names under `name`."""
    if not Path(path).is_dir():
        return {name: str(path)}
    files: dict[str, str | Symlink] = {}
    for entry in os.scandir(path):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            files |= _files(entry.path, f"{name}/{entry.name}")
        else:
            files[f"{name}/{entry.name}"] = (
                Symlink(Path(entry).resolve()) if entry.is_symlink() else entry.path
            )
    return files


def _entries(out: Path, folders: Iterable[str]) -> dict[str, os.DirEntry[str]]:
    entries: dict[str, os.DirEntry[str]] = {}
    for folder in folders:
        with suppress(FileNotFoundError, NotADirectoryError):
            entries |= {f"{folder}/{each.name}".lstrip("/"): each for each in os.scandir(out / folder)}
    return entries


def _read_record(path: Path, within: str = "") -> Fingerprints:
    """Without a record that can be read, no file is taken for ours."""
    with suppress(InputError):
        return {
            name.removeprefix(within): fingerprint
            for name, fingerprint in stored.WRITTEN_FILES.load(path).items()
            if name.startswith(within) and {"", ".."}.isdisjoint(name.split("/"))
        }
    return {}


def _note(path: Path) -> Path:
    return cache_root() / "written" / digest(str(path.parent.resolve() / path.name))


def _fingerprint(path: Path, by_content: bool) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    status = path.stat()
    return file_sha256(path) if by_content else f"{status.st_size} at {status.st_mtime_ns}"


def _has_fingerprint(path: Path, fingerprint: str | None) -> bool:
    if fingerprint is None:
        return path.is_file()
    return _fingerprint(path, by_content=" " not in fingerprint) == fingerprint


def _looks_like(present: os.DirEntry[str], source: str | Symlink) -> bool:
    if isinstance(source, Symlink):
        return present.is_symlink() and Path(present).readlink() == source.target
    one, other = present.stat(follow_symlinks=False), os.lstat(source)
    if one.st_nlink > 1:
        return os.path.samestat(one, other)
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def _have_one_content(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False)


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _first_component(name: str) -> str:
    return name.partition("/")[0]


def _depth(name: str) -> int:
    return name.count("/")
