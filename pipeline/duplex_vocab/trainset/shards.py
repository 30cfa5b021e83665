"""The results of the per-recording steps, computed and stored in shards.

A shard is never rewritten. Tasks that no stored shard holds go into new ones, so one more recording
costs only its own work.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import Store, checksum, digest, file_sha256, read_json, write_json

# A killed worker loses at most one shard.
_SHARD_SECONDS, _SHARD_TASKS = 3600, 256
_SHARDS_A_WORKER = 4
_INDEX, _RESULTS = "index.json", "results.jsonl"


class Result(NamedTuple):
    # Small enough that those of a whole corpus fit in memory.
    record: Any
    # Read only on demand.
    details: Any = None
    # False for a failure, which the next run tries again.
    is_final: bool = True


class Task(NamedTuple):
    # From `key_of`.
    key: str
    # Takes a folder within the shard's, which it makes if it has files to write.
    run: Callable[[Path], Result]
    # About how much audio it is for.
    seconds: float


class Stored(NamedTuple):
    """Where a result lies."""

    shard: Path
    key: str
    offset: int

    @property
    def folder(self) -> Path:
        return self.shard / self.key

    def record(self) -> Any:
        return read_line(self.shard / _RESULTS, self.offset)

    def details(self) -> Any:
        return read_line(self.shard / _RESULTS, self.offset, skipped=1)


def key_of(*causes: object) -> str:
    return digest(causes)[:24]


def json_line(content: object) -> bytes:
    return orjson.dumps(content, list, orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def read_line(path: Path, offset: int, skipped: int = 0) -> Any:
    with path.open("rb") as file:
        file.seek(offset)
        return orjson.loads([file.readline() for _ in range(skipped + 1)][-1])


class Shards:
    """Runs may share a store and each other's results, but each clears only those of its own `owner`."""

    def __init__(self, store: Store, owner: str = "") -> None:
        self.store, self.owner = store, owner
        # The keys that this run needs of each shard that it has met.
        self.needed: dict[Path, set[str]] = defaultdict(set)

    def run(
        self,
        step: str,
        tasks: Sequence[Task],
        runner: Runner,
        spared: Collection[str] = (),
        least_seconds: float = 900,
    ) -> list[Stored]:
        """Each task's result. Less audio than `least_seconds` is not worth another process."""
        wanted, found = {*(task.key for task in tasks), *spared}, dict[str, Stored]()
        for shard in sorted(self.store.root.glob(f"{step}-*")):
            with suppress(OSError, ValueError, KeyError):
                found |= self._find(shard, wanted, found)
        missing = {task.key: task for task in tasks if task.key not in found}.values()
        share = sum(task.seconds for task in missing) / (_SHARDS_A_WORKER * runner.processes)
        jobs = [
            Job(step, [task.key for task in own], partial(_write_shard, own, self.owner))
            for own in _in_shards(missing, min(_SHARD_SECONDS, max(share, least_seconds)))
        ]
        for shard in runner.run(step, jobs):
            for key, offset in read_json(shard / _INDEX)["offsets"].items():
                found[key] = Stored(shard, key, offset)
                self.needed[shard].add(key)
        return [found[task.key] for task in tasks]

    def _find(self, shard: Path, wanted: set[str], found: Collection[str]) -> dict[str, Stored]:
        """For a task's files, sizes stand in for hashes: hashing would read all the audio on every run."""
        index = read_json(shard / _INDEX)
        if not index["sizes"]:
            self._remove(shard)  # it holds only failures, and would be taken for their next try
        if checksum(shard / _RESULTS) != index["sha256"]:
            return {}
        whole = {
            key: Stored(shard, key, index["offsets"][key])
            for key, sizes in index["sizes"].items()
            if key in wanted and key not in found and (not sizes or _sizes(shard / key) == sizes)
        }
        if index["owner"] == self.owner:
            self.needed[shard].update(whole)
        return whole

    def clear_superseded(self) -> None:
        for shard, keys in self.needed.items():
            if not keys:
                self._remove(shard)
            for folder in shard.glob("*"):
                if folder.name not in keys and folder.is_dir():
                    shutil.rmtree(folder)

    def _remove(self, shard: Path) -> None:
        shutil.rmtree(shard, ignore_errors=True)
        shard.with_name(f".lock-{shard.name}").unlink(missing_ok=True)


def _in_shards(tasks: Iterable[Task], shard_seconds: float) -> Iterator[list[Task]]:
    shard, seconds = [], 0.0
    for task in tasks:
        shard.append(task)
        seconds += task.seconds
        if seconds >= shard_seconds or len(shard) == _SHARD_TASKS:
            yield shard
            shard, seconds = [], 0.0
    if shard:
        yield shard


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}


def _write_shard(tasks: list[Task], owner: str, shard: Path) -> None:
    offsets, sizes = {}, {}
    with (shard / _RESULTS).open("wb") as file:
        for key, run, _ in tasks:
            result, offsets[key] = run(shard / key), file.tell()
            file.write(json_line(result.record) + json_line(result.details))
            if result.is_final:
                sizes[key] = _sizes(shard / key)
    sha256 = file_sha256(shard / _RESULTS)
    write_json(shard / _INDEX, {"owner": owner, "sha256": sha256, "offsets": offsets, "sizes": sizes})
