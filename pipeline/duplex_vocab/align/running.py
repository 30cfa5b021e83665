"""Running tasks as a Slurm array, through submitit."""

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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from tqdm import tqdm

from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.shards import Part, Task, Worker
from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import log

# How long a run on this machine's processor will take, and how far it is.


# Processor seconds for a second of audio and a million of (encoder layers + half the decoder's) x width²,
# from the speed tables of docs/alignment-benchmarks.md.
_COST = {"float32": 0.028, "float16": 0.028, "int8": 0.023, "bfloat16": 0.017}
_REFERENCE_FACTOR, _TRANSCRIBING_FACTOR = 1.3, 3
_WORTH_ADVICE_SECONDS = 3600
# By then the model is loaded, and the pace means something.
_SETTLED_SECONDS = 120


def processor_seconds(part: Part, audio_seconds: float) -> float:
    config, settings = part.checkpoint.config, part.settings
    size = (config["encoder_layers"] + config["decoder_layers"] / 2) * config["d_model"] ** 2 / 1e6
    factor = _REFERENCE_FACTOR if settings.method == "reference" else 1
    factor *= _TRANSCRIBING_FACTOR if settings.transcribe else 1
    return float(audio_seconds * size * _COST[settings.precision] * factor)


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(2, seconds):.0f} seconds"


def announce(work: Sequence[tuple[Part, float]], cores: int) -> None:
    """`work` has a part of each source, with that source's seconds of audio."""
    seconds = sum(processor_seconds(*each) for each in work) / cores
    models = " and ".join(dict.fromkeys(part.checkpoint.name for part, _ in work))
    advice = " A GPU (the device cuda) or a smaller model is much faster."
    log.info(
        f"There are about {in_words(sum(audio for _, audio in work))} of audio to hear, which takes roughly "
        f"{in_words(seconds)} with {models} on {cores} core(s).{advice * (seconds > _WORTH_ADVICE_SECONDS)}"
    )


def _is_settled(share: float, elapsed: float) -> bool:
    """A long transcript is followed to its end before any of it counts as done, which skews an early pace."""
    return 0 < share < 1 and elapsed > _SETTLED_SECONDS * (1 if share > 0.25 else 10)


@contextmanager
def progress(label: str, audio_seconds: float | None) -> Iterator[Callable[[float], object]]:
    """Yields the function to call with each step's seconds of audio. A log gets one line in a bar's place."""
    layout = "{desc}: {n:,.0f} s of audio in {elapsed}"
    if audio_seconds:
        layout = "{desc}: {n:,.0f} of about {total:,.0f} s of audio in {elapsed}, {remaining} to go"
    start, done, is_told = time.monotonic(), 0.0, False
    with tqdm(desc=label, total=audio_seconds, bar_format=layout, smoothing=0, disable=None) as bar:

        def advance(seconds: float) -> None:
            nonlocal done, is_told
            done, elapsed = done + seconds, time.monotonic() - start
            if not bar.disable:
                bar.total = audio_seconds and max(audio_seconds, done)
                bar.update(done - bar.n)
            elif audio_seconds and not is_told and _is_settled(done / audio_seconds, elapsed):
                log.info(
                    f"{label}: at the pace so far, {in_words(elapsed * (audio_seconds / done - 1))} to go."
                )
                is_told = True

        yield advance


# Running tasks in processes of this machine.


_ATTEMPTS = 2


@dataclass
class _Running:
    process: BaseProcess
    slot: int
    task: Task
    attempt: int


def process_bytes(checkpoint: WhisperFiles) -> int:
    """The bytes that a process takes with this model. Weights stored in half precision double when loaded."""
    return 3 * sum(path.stat().st_size for path in checkpoint.weights) + 2**30


def processes_that_fit(checkpoint: WhisperFiles) -> int:
    """Each process holds a copy of the model. Cores beyond these work as threads that share one."""
    if not hasattr(os, "sysconf"):
        return 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, memory * 2 // 3 // process_bytes(checkpoint))


def run_locally(
    tasks: Sequence[Task], processes: int, lanes: int, advance: Callable[[float], object]
) -> None:
    """A worker that dies is replaced while the others go on, which a process pool would not allow."""
    if processes == 1:
        worker = Worker(lanes)
        for task in tasks:
            worker.run(task, advance)
        return
    context = multiprocessing.get_context("spawn")
    waiting = deque(tasks)
    running: dict[Connection, _Running] = {}

    def start(slot: int, task: Task, attempt: int) -> None:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, lanes, slot), daemon=True)
        process.start()
        theirs.close()
        running[ours] = _Running(process, slot, task, attempt)
        _send(ours, task)

    try:
        for slot in range(min(processes, len(waiting))):
            start(slot, waiting.popleft(), 1)
        while running:
            for pipe in wait(list(running)):
                assert isinstance(pipe, Connection)
                state = running[pipe]
                try:
                    message = pipe.recv()
                except (EOFError, ConnectionError):
                    _stop(pipe, running.pop(pipe))
                    if state.attempt == _ATTEMPTS:
                        raise _died(state.process.exitcode) from None
                    log.warning("An alignment worker died. Another redoes its shard in progress.")
                    start(state.slot, state.task, state.attempt + 1)
                    continue
                if isinstance(message, Exception):
                    raise message
                if message is not None:
                    advance(message)
                elif waiting:
                    state.task, state.attempt = waiting.popleft(), 1
                    _send(pipe, state.task)
                else:
                    _stop(pipe, running.pop(pipe))
    finally:
        for connection, state in running.items():
            _stop(connection, state)


def _send(pipe: Connection, task: Task) -> None:
    try:
        pipe.send(task)
    except ConnectionError:
        return  # the worker is dead, and the next read says so


def _stop(pipe: Connection, state: _Running) -> None:
    state.process.terminate()
    state.process.join()
    pipe.close()


def _died(exit_code: int | None) -> InputError:
    return InputError(
        f"An alignment worker died twice on one task (exit code {exit_code}), most likely for lack of memory",
        "Run again with fewer workers or a smaller model. Finished shards are kept.",
    )


def _serve(pipe: Connection, lanes: int, slot: int) -> None:
    """Sends seconds of progress, then None for a finished task or the error that ended it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    worker = Worker(lanes, gpu=slot)
    while True:
        try:
            worker.run(pipe.recv(), pipe.send)
            pipe.send(None)
        except EOFError:
            return
        except (InputError, OSError) as error:
            pipe.send(error)
        except Exception:
            pipe.send(RuntimeError(f"An alignment worker failed:\n{traceback.format_exc()}"))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


# Each time a job is preempted or reaches its time limit, it is queued again and skips its finished shards.
_REQUEUES = 20
# Beside the model: decoded recordings, and on a GPU also CUDA's libraries and two hours of waiting audio.
_SPARE_GIGABYTES = {"cpu": 4, "cuda": 12}


class SlurmJob:
    """One element of the array: its tasks in turn, with one load of the model."""

    def __call__(self, tasks: Sequence[Task], lanes: int) -> InputError | OSError | None:
        worker, faults = Worker(lanes), list[InputError | OSError]()
        for task in tasks:
            try:
                worker.run(task)
            except (InputError, OSError) as error:
                faults.append(error)  # one source's fault need not waste the others' place in the queue
        return faults[0] if faults else None  # raised, it would reach the user as a traceback

    def checkpoint(self, tasks: Sequence[Task], lanes: int) -> object:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, tasks, lanes)


def minutes(limit: str) -> int:
    """A time limit in any of Slurm's forms. submitit needs it to tell a timeout from a preemption."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise InputError(f"The time limit is {limit!r}", "Give minutes, HH:MM:SS or D-HH:MM:SS.")
    fields = [int(field) for field in found[2].split(":")]
    units = (60, 1, 1 / 60) if found[1] or len(fields) == 3 else (1, 1 / 60)
    return math.ceil(
        1440 * int(found[1] or 0) + sum(n * unit for n, unit in zip(fields, units, strict=False))
    )


def _wait(jobs: Sequence[Any], cluster: str) -> None:
    """Asks the queue: without Slurm's accounting, submitit would wait for ever on a killed job."""
    absences, delay = 0, 0.5
    while absences < 2 and not all(job.paths.result_pickle.exists() for job in jobs):
        time.sleep(delay)
        delay = min(60, delay * 1.3)
        if cluster == "slurm":
            array = jobs[0].job_id.partition("_")[0]
            queue = subprocess.run(["squeue", "--noheader", "--jobs", array], capture_output=True, text=True)
            is_gone = not queue.stdout if queue.returncode == 0 else "Invalid job id" in queue.stderr
        else:
            is_gone = all(job.done() for job in jobs)
        absences = absences + 1 if is_gone else 0


def sbatch_options(settings: AlignSettings, model_bytes: int) -> dict[str, str | int]:
    """The user's, and ours where the user has not set them or their kin. `false` leaves an option out."""
    options = {key.lstrip("-").replace("_", "-"): value for key, value in settings.sbatch.items()}
    on_gpu = settings.device == "cuda"
    options = {"time": "24:00:00", "cpus-per-task": 4 if on_gpu else 1} | options
    if on_gpu and not any(key.startswith(("gres", "gpus")) for key in options):
        options["gres"] = "gpu:1"
    if not options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}:
        options["mem"] = f"{math.ceil(model_bytes / 2**30) + _SPARE_GIGABYTES[settings.device]}G"
    return {key: value for key, value in options.items() if value is not False}


def run_on_slurm(tasks: Sequence[Task], settings: AlignSettings, logs: Path, cluster: str = "slurm") -> None:
    """`cluster` is submitit's name for the executor; tests use "local"."""
    require_extra("cluster", "submitit")
    import submitit
    from submitit.core.utils import FailedJobError

    if cluster == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        mend = "Run this on a cluster's login node, or use the executor 'local'."
        raise InputError("The executor is 'slurm', but sbatch or srun is not on the PATH", mend)
    options = sbatch_options(settings, max(process_bytes(task.part.checkpoint) for task in tasks))
    cores = options.pop("cpus-per-task", 1)
    if not str(cores).isdecimal() or not int(cores):
        raise InputError(f"cpus-per-task is {cores!r}", "Give a whole number of cores.")
    executor = submitit.AutoExecutor(logs, cluster=cluster, slurm_max_num_timeout=_REQUEUES)
    executor.update_parameters(
        name="duplex-vocab-align",
        timeout_min=minutes(str(options.pop("time", ""))),
        cpus_per_task=int(cores),
        slurm_array_parallelism=settings.jobs,
        slurm_additional_parameters=options,
    )
    shares = [tasks[index :: settings.jobs] for index in range(min(settings.jobs, len(tasks)))]
    try:
        jobs = executor.map_array(SlurmJob(), shares, [int(cores)] * len(shares))
    except FailedJobError as error:
        raise InputError(
            f"Slurm refused the array: {str(error).strip()}", "Check the sbatch options."
        ) from None
    log.info("Submitted %d job(s), from %s on. Their logs are in %s", len(jobs), jobs[0].job_id, logs)
    try:
        _wait(jobs, cluster)
    except BaseException:
        for job in jobs:
            job.cancel(check=False)
        raise
    failed = [job for job in jobs if not job.paths.result_pickle.exists() or job.exception()]
    for job in jobs:
        if job not in failed and (fault := job.result()):
            raise fault
    if failed:
        mend = "Read this log, then run the same command again: finished shards are kept."
        raise InputError(f"{len(failed)} of {len(jobs)} jobs failed", mend, failed[0].paths.stderr)


# Finishing the shards of many sources at once, here or on Slurm.


_MODULES = "torch whisper safetensors anyascii dtw soundfile soxr av silero_vad onnxruntime"


def require_aligner() -> None:
    require_extra("align", *_MODULES.split())


def finish(sources: Sequence[Sequence[Part]], settings: AlignSettings, store: Store, workers: int) -> None:
    """`sources` holds each source's parts. One array, or one set of processes, serves them all."""
    waiting = [left for parts in sources if (left := [part for part in parts if part.unfinished() != []])]
    if not waiting:
        return
    require_aligner()
    # So that a worker loads each model once.
    waiting.sort(key=lambda parts: parts[0].checkpoint.name)
    if settings.executor == "slurm":
        processes = settings.jobs
    elif settings.device == "cuda":
        from duplex_vocab.align.aligner import count_gpus

        processes = min(workers, count_gpus())
    else:
        processes = min(workers, *(processes_that_fit(parts[0].checkpoint) for parts in waiting))
    # A first reading decodes no audio. It finds bad input before any time is spent on it.
    on_this_processor = settings.executor == "local" and settings.device == "cpu"
    read = [(parts[0], _seconds_left(parts)) for parts in waiting if len(parts) == 1 or on_this_processor]
    tasks = [task for parts in waiting for task in _tasks(parts, processes)]
    if not tasks:
        return
    if settings.executor == "slurm":
        run_on_slurm(tasks, settings, store.root / "slurm-logs")
        return
    processes = min(processes, len(tasks))
    if on_this_processor:
        announce(read, workers)
    first = waiting[0][0].source
    label = f"{first.name} ({first.language})" if len(waiting) == 1 else f"{len(waiting)} sources"
    seconds = sum(each for _, each in read) if len(read) == len(waiting) else None
    with progress(f"Aligning {label}", seconds) as advance:
        run_locally(tasks, processes, workers // processes, advance)


def _seconds_left(parts: Sequence[Part]) -> float:
    """The first part's audio that is still to be heard, and the others' in proportion to their files."""
    first = parts[0]
    left = whole = 0.0
    for shard, recordings in first.shards():
        is_finished = first.is_finished(shard)
        seconds = sum(map(first.seconds, recordings)) if len(parts) > 1 or not is_finished else 0
        left, whole = left + seconds * (not is_finished), whole + seconds
    sizes = [sum(file.path.stat().st_size for file in part.files) for part in parts]
    return left + whole * sum(sizes[1:]) / max(1, sizes[0])


def _tasks(parts: Sequence[Part], workers: int) -> list[Task]:
    """Whole parts where there are enough of them; else each is striped among several workers."""
    stripes = -(-workers // len(parts))
    tasks = []
    for part in parts:
        unfinished = part.unfinished()
        wanted = range(stripes) if unfinished is None else sorted({n % stripes for n in unfinished})
        tasks += [Task(part, stripe, stripes) for stripe in wanted]
    return tasks
