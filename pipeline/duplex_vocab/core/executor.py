"""The one executor: it runs the jobs whose output is not stored yet, in local processes or on Slurm."""

import gc
import logging
import math
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import version
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.store import Store, digest, file_sha256, is_whole
from duplex_vocab.core.tally import log

# Each time a job is preempted or reaches its time limit, it is queued again and skips its finished work.
_REQUEUES = 20

# It returns what the user must be told, or None.
Call = Callable[[], Exception | None]


# Those that read, break, classify and encode text.
_LIBRARIES = "sentencepiece tokenizers icu4py regex numpy numba pysubs2 praatio"
_ATTEMPTS = 2
# A log has no bar, and is told the progress this often.
_LOG_SECONDS = 600

# It must pickle, and store its own results, since it may be run again after an interruption.
Work = Callable[[], object]
# Takes seconds of audio done, or None for a finished task.
Advance = Callable[[float | None], None]


@dataclass(frozen=True)
class Slurm:
    jobs: int
    # The user's options, which go before what the work needs.
    sbatch: Mapping[str, str | int | bool] = field(default_factory=dict)
    needs_gpu: bool = False
    gigabytes: int = 4
    # submitit's name for its executor; "local" needs no cluster.
    cluster: str = "slurm"

    @property
    def options(self) -> dict[str, str | int]:
        """Ours stand where the user has not set them or their kin. `false` leaves an option out."""
        options = {key.lstrip("-").replace("_", "-"): value for key, value in self.sbatch.items()}
        options = {"time": "24:00:00", "cpus-per-task": 4 if self.needs_gpu else 1} | options
        if self.needs_gpu and not any(key.startswith(("gres", "gpus")) for key in options):
            options["gres"] = "gpu:1"
        if not options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}:
            options["mem"] = f"{self.gigabytes}G"
        return {key: value for key, value in options.items() if value is not False}

    @property
    def cores(self) -> int:
        cores = self.options.get("cpus-per-task", 1)
        if not str(cores).isdecimal() or not int(cores):
            raise InputError(f"cpus-per-task is {cores!r}", "Give a whole number of cores.")
        return int(cores)

    def check(self) -> None:
        """Refuse what could not be submitted."""
        require_extra("cluster", "submitit")
        minutes(str(self.options.get("time", False)))
        if self.cluster == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
            mend = "Run this on a cluster's login node, or use the executor 'local'."
            raise InputError("The executor is 'slurm', but sbatch or srun is not on the PATH", mend)

    def run(self, stage: str, calls: Sequence[Call], logs: Path) -> None:
        """One job for each call. Waits for them all, and cancels them if interrupted."""
        jobs = self._submit(stage, calls, logs)
        log.info("Submitted %d job(s), from %s on. Their logs are in %s", len(jobs), jobs[0].job_id, logs)
        try:
            self._wait(jobs)
        except BaseException:
            for job in jobs:
                job.cancel(check=False)
            raise
        failed = [job for job in jobs if not job.paths.result_pickle.exists() or job.exception()]
        for job in jobs:
            if job not in failed and (fault := job.result()):
                raise fault
        if failed:
            mend = "Read this log, then run the same command again: finished work is kept."
            raise InputError(f"{len(failed)} of {len(jobs)} jobs failed", mend, failed[0].paths.stderr)

    def _submit(self, stage: str, calls: Sequence[Call], logs: Path) -> list[Any]:
        self.check()
        import submitit
        from submitit.core.utils import FailedJobError

        options = self.options
        options.pop("cpus-per-task", None)
        executor = submitit.AutoExecutor(logs, cluster=self.cluster, slurm_max_num_timeout=_REQUEUES)
        executor.update_parameters(
            name=f"duplex-vocab-{stage}",
            timeout_min=minutes(str(options.pop("time", ""))),
            cpus_per_task=self.cores,
            # Without a count of tasks, srun fills an exclusive node with copies of the job.
            tasks_per_node=1,
            slurm_srun_args=["--ntasks=1", f"--cpus-per-task={self.cores}"],
            slurm_array_parallelism=self.jobs,
            slurm_additional_parameters=options,
        )
        try:
            return list(executor.map_array(_Requeued(), calls))
        except FailedJobError as error:
            problem = f"Slurm refused the array: {str(error).strip()}"
            raise InputError(problem, "Check the sbatch options.") from None

    def _wait(self, jobs: Sequence[Any]) -> None:
        """Asks the queue: without Slurm's accounting, submitit would wait for ever on a killed job."""
        absences, delay = 0, 0.5
        while absences < 2 and not all(job.paths.result_pickle.exists() for job in jobs):
            time.sleep(delay)
            delay = min(60, delay * 1.3)
            if self.cluster == "slurm":
                command = ["squeue", "--noheader", "--jobs", jobs[0].job_id.partition("_")[0]]
                queue = subprocess.run(command, capture_output=True, text=True)
                is_gone = not queue.stdout if queue.returncode == 0 else "Invalid job id" in queue.stderr
            else:
                is_gone = all(job.done() for job in jobs)
            absences = absences + 1 if is_gone else 0


class _Requeued:
    """submitit queues a job again only if it has `checkpoint`."""

    def __call__(self, call: Call) -> Exception | None:
        return call()

    def checkpoint(self, call: Call) -> object:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, call)


def minutes(limit: str) -> int:
    """A time limit in any of Slurm's forms. submitit needs it to tell a timeout from a preemption."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise InputError(f"The time limit is {limit!r}", "Give minutes, HH:MM:SS or D-HH:MM:SS.")
    fields = [int(field) for field in found[2].split(":")]
    units = (60, 1, 1 / 60) if found[1] or len(fields) == 3 else (1, 1 / 60)
    return math.ceil(
        1440 * int(found[1] or 0) + sum(n * unit for n, unit in zip(fields, units, strict=False))
    )


@cache
def software() -> str:
    """All of our code, so that no change to it can leave a stale result, and the libraries' versions."""
    files = sorted(Path(__file__).parent.parent.rglob("[!.]*.*"))
    code = [file_sha256(path) for path in files if path.is_file() and "__pycache__" not in path.parts]
    return digest([code, list(map(version, ["duplex-vocab", *_LIBRARIES.split()]))])


class Job(NamedTuple):
    name: str
    # The stage's settings and its inputs' content hashes; no paths.
    causes: object
    write: Callable[[Path], object]
    # For work too dear to redo at every upgrade: it stands for the code, and is raised when results change.
    version: int | None = None

    def folder(self, store: Store) -> Path:
        return store.locate(self.name, [self.version or software(), self.causes])

    def run(self, store: Store) -> Path:
        return store.produce(self.name, [self.version or software(), self.causes], self.write)


class NotStored(Exception):
    """A dry run has come to work that would have to be done."""

    def __init__(self, missing: int, total: int) -> None:
        self.missing, self.total = missing, total


@dataclass
class Worker:
    """What a task may know of the process that runs it."""

    # From 0, among the processes of one machine.
    slot: int = 0
    cores: int = 1
    # Tells the progress bar of seconds of audio done.
    advance: Callable[[float], object] = lambda seconds: None
    # What its tasks share, such as a loaded model.
    kept: dict[str, Any] = field(default_factory=dict)

    def run(self, task: Work) -> None:
        token = _WORKER.set(self)
        try:
            task()
        finally:
            _WORKER.reset(token)


_WORKER: ContextVar[Worker] = ContextVar("worker")
_OUTSIDE_TASKS = Worker()


def current_worker() -> Worker:
    return _WORKER.get(_OUTSIDE_TASKS)


@dataclass
class Runner:
    store: Store
    workers: int = 1
    dry: bool = False
    slurm: Slurm | None = None
    # Where memory or GPUs allow fewer processes than `workers`, each gets several cores.
    most_processes: int | None = None

    @property
    def processes(self) -> int:
        """How many tasks run at once."""
        return self.slurm.jobs if self.slurm else min(self.workers, self.most_processes or self.workers)

    def run(self, stage: str, jobs: Sequence[Job], audio_seconds: float | None = None) -> list[Path]:
        """Each job's folder."""
        missing = [job for job in jobs if not is_whole(job.folder(self.store))]
        if missing and self.dry:
            raise NotStored(len(missing), len(jobs))
        if missing:
            log.info(f"[{stage}] computing {len(missing)} of {len(jobs)}")
            self.execute(stage, [partial(job.run, self.store) for job in missing], audio_seconds)
        return [job.folder(self.store) for job in jobs]

    def run_one(self, job: Job) -> Path:
        return self.run(job.name, [job])[0]

    def execute(self, stage: str, tasks: Sequence[Work], audio_seconds: float | None = None) -> None:
        """The bar counts tasks or, given `audio_seconds`, what they tell `Worker.advance`."""
        processes = min(self.processes, len(tasks))
        if not tasks:
            return
        if self.slurm:
            shares = [partial(_run_share, tasks[n::processes], self.slurm.cores) for n in range(processes)]
            self.slurm.run(stage, shares, self.store.root / "slurm-logs")
            return
        cores = self.workers // processes
        with _progress(stage, len(tasks), audio_seconds) as advance:
            if processes > 1:
                _Pool(stage, tasks, cores, advance).run(processes)
                return
            worker = Worker(0, cores, advance)
            for task in tasks:
                worker.run(task)
                advance(None)


@contextmanager
def _progress(stage: str, tasks: int, audio_seconds: float | None) -> Iterator[Advance]:
    total, done = audio_seconds or tasks, 0.0
    start = last_told = time.monotonic()
    layout = "{desc}: {percentage:3.0f}% in {elapsed}, {remaining} to go"
    hidden = True if total == 1 else None
    with tqdm(desc=stage, total=total, bar_format=layout, smoothing=0, leave=False, disable=hidden) as bar:

        def advance(seconds: float | None) -> None:
            nonlocal done, last_told
            if audio_seconds:
                done = min(total, done + (seconds or 0))
            elif seconds is None:
                done += 1
            bar.update(done - bar.n)
            if bar.disable and 0 < done < total and time.monotonic() - last_told > _LOG_SECONDS:
                last_told = time.monotonic()
                log.info(tqdm.format_meter(done, total, last_told - start, prefix=stage, bar_format=layout))

        yield advance


def _run_share(tasks: Sequence[Work], cores: int) -> InputError | OSError | None:
    """One job of a Slurm array. It returns its first fault: raised, that would be shown as a traceback."""
    set_up_process()
    worker, faults = Worker(cores=cores), list[InputError | OSError]()
    for task in tasks:
        try:
            worker.run(task)
        except (InputError, OSError) as error:
            faults.append(error)  # one task's fault need not waste the others' place in the queue
    return faults[0] if faults else None


@dataclass
class _Running:
    process: BaseProcess
    slot: int
    task: Work
    attempt: int


class _Pool:
    """Replaces a worker that dies while the others go on, which the standard library's pools do not."""

    def __init__(self, stage: str, tasks: Sequence[Work], cores: int, advance: Advance) -> None:
        self.stage, self.waiting, self.cores, self.advance = stage, deque(tasks), cores, advance
        self.running: dict[Connection, _Running] = {}

    def run(self, processes: int) -> None:
        try:
            for slot in range(processes):
                self._send(self._start(slot, self.waiting.popleft(), 1))
            while self.running:
                for pipe in wait(list(self.running)):
                    assert isinstance(pipe, Connection)
                    self._receive(pipe)
        finally:
            for pipe in list(self.running):
                self._stop(pipe)

    def _start(self, slot: int, task: Work, attempt: int) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, slot, self.cores))
        process.start()
        theirs.close()
        self.running[ours] = _Running(process, slot, task, attempt)
        return ours

    def _send(self, pipe: Connection) -> None:
        with suppress(ConnectionError):  # the worker is dead, and the next read says so
            pipe.send(self.running[pipe].task)

    def _receive(self, pipe: Connection) -> None:
        try:
            message = pipe.recv()
        except (EOFError, ConnectionError):
            self._replace(pipe)
            return
        if isinstance(message, Exception):
            raise message
        self.advance(message)
        if message is None and self.waiting:
            self.running[pipe].task, self.running[pipe].attempt = self.waiting.popleft(), 1
            self._send(pipe)
        elif message is None:
            self._stop(pipe)

    def _replace(self, pipe: Connection) -> None:
        dead = self._stop(pipe)
        if dead.attempt == _ATTEMPTS:
            raise InputError(
                f"A worker died twice on one task of the {self.stage} stage (exit code "
                f"{dead.process.exitcode}), most likely for lack of memory",
                "Run the same command with fewer --workers: finished work is kept.",
            ) from None
        log.warning(f"A worker died in the {self.stage} stage. Another redoes its work in progress.")
        self._send(self._start(dead.slot, dead.task, dead.attempt + 1))

    def _stop(self, pipe: Connection) -> _Running:
        state = self.running.pop(pipe)
        state.process.terminate()
        state.process.join()
        pipe.close()
        return state


def _serve(pipe: Connection, slot: int, cores: int) -> None:
    """For each task, sends seconds of progress, and then None or the error that ended it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    set_up_process()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    worker = Worker(slot, cores, pipe.send)
    while True:
        task = pipe.recv()
        try:
            worker.run(task)
            pipe.send(None)
        except Exception as error:
            error.add_note(traceback.format_exc())
            pipe.send(error)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def set_up_process() -> None:
    """For processes that are wholly ours: the command's and its workers'."""
    logging.basicConfig(format="%(message)s")
    # We hold millions of small objects without cycles; at the default, scanning them takes half the time.
    gc.set_threshold(200_000, 20, 100)
