"""Running calls as a Slurm array, through submitit."""

import math
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.tally import log

# Each time a job is preempted or reaches its time limit, it is queued again and skips its finished work.
_REQUEUES = 20

# It returns what the user must be told, or None.
Call = Callable[[], Exception | None]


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
