"""Running a stage's jobs, in parallel, and only those whose output is not stored yet."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.process import set_up_process
from duplex_vocab.core.store import Store, digest, file_sha256, is_whole
from duplex_vocab.core.tally import log

# Those that read, break, classify and encode text.
_LIBRARIES = "sentencepiece tokenizers icu4py regex numpy numba pysubs2 charset-normalizer praatio"


@cache
def _software() -> str:
    """All of our code, so that no change to it can leave a stale result, and the libraries' versions."""
    files = sorted(Path(__file__).parent.parent.rglob("*.*"))
    code = [file_sha256(path) for path in files if path.suffix in (".py", ".json", ".html", ".css", ".js")]
    return digest([code, list(map(version, ["duplex-vocab", *_LIBRARIES.split()]))])


class Job(NamedTuple):
    name: str
    # The stage's settings and its inputs' content hashes; no paths.
    causes: object
    write: Callable[[Path], object]

    def folder(self, store: Store) -> Path:
        return store.locate(self.name, [_software(), self.causes])

    def run(self, store: Store) -> Path:
        return store.produce(self.name, [_software(), self.causes], self.write)


class NotStored(Exception):
    """A dry run has come to work that would have to be done."""

    def __init__(self, missing: int, total: int) -> None:
        self.missing, self.total = missing, total


def _start_worker() -> None:
    set_up_process()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


class Runner:
    def __init__(self, store: Store, workers: int = 1, dry: bool = False) -> None:
        self.store, self.workers, self.dry = store, workers, dry

    def run(self, stage: str, jobs: Sequence[Job]) -> list[Path]:
        """Each job's folder."""
        missing = [job for job in jobs if not is_whole(job.folder(self.store))]
        if missing and self.dry:
            raise NotStored(len(missing), len(jobs))
        if missing:
            log.info(f"[{stage}] computing {len(missing)} of {len(jobs)}")
            if min(self.workers, len(missing)) > 1:
                self._run_in_processes(stage, missing)
            else:
                for job in tqdm(missing, stage, leave=False, disable=len(missing) == 1 or None):
                    job.run(self.store)
        return [job.folder(self.store) for job in jobs]

    def run_one(self, job: Job) -> Path:
        return self.run(job.name, [job])[0]

    def _run_in_processes(self, stage: str, jobs: Sequence[Job]) -> None:
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(min(self.workers, len(jobs)), context, _start_worker)
        try:
            futures = [pool.submit(job.run, self.store) for job in jobs]
            for future in tqdm(as_completed(futures), stage, len(jobs), leave=False, disable=None):
                future.result()
        except BrokenProcessPool:
            raise InputError(
                f"A worker died in the {stage} stage, perhaps for lack of memory",
                "Run the same command with fewer --workers: finished work is kept.",
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)
