"""Running tasks as a Slurm array, through submitit."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.shards import Task, Worker
from duplex_vocab.errors import InputError, require_extra

log = logging.getLogger("duplex_vocab")

_MINUTES = 24 * 60
# Each time a job is preempted or reaches its time limit, it is queued again and skips its finished shards.
_REQUEUES = 20


class Job:
    """One element of the array: its tasks in turn, with one load of the model."""

    def __call__(self, tasks: Sequence[Task], lanes: int) -> InputError | OSError | None:
        worker = Worker(lanes)
        try:
            for task in tasks:
                worker.run(task)
        except (InputError, OSError) as error:
            return error  # raised, it would reach the user as a traceback
        return None

    def checkpoint(self, tasks: Sequence[Task], lanes: int) -> object:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, tasks, lanes)


def run_on_slurm(tasks: Sequence[Task], settings: AlignSettings, logs: Path, cluster: str = "slurm") -> None:
    """`cluster` is submitit's name for the executor; tests use "local"."""
    require_extra("cluster", "submitit")
    import submitit
    from submitit.core.utils import FailedJobError

    if cluster == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        mend = "Run this on a cluster's login node, or use the executor 'local'."
        raise InputError("The executor is 'slurm', but sbatch or srun is not on the PATH", mend)
    options = {key.lstrip("-").replace("_", "-"): value for key, value in settings.sbatch.items()}
    cores = options.pop("cpus-per-task", 2 if settings.device == "cuda" else 1)
    if not str(cores).isdecimal() or not int(cores):
        raise InputError(f"cpus-per-task is {cores!r}", "Give a whole number of cores.")
    if settings.device == "cuda" and not any(key.startswith(("gres", "gpus")) for key in options):
        options["gres"] = "gpu:1"
    executor = submitit.AutoExecutor(logs, cluster=cluster, slurm_max_num_timeout=_REQUEUES)
    executor.update_parameters(
        name="duplex-vocab-align",
        timeout_min=_MINUTES,
        cpus_per_task=int(cores),
        slurm_array_parallelism=settings.jobs,
        slurm_additional_parameters=options,
    )
    shares = [tasks[index :: settings.jobs] for index in range(min(settings.jobs, len(tasks)))]
    try:
        jobs = executor.map_array(Job(), shares, [int(cores)] * len(shares))
    except FailedJobError as error:
        raise InputError(
            f"Slurm refused the array: {str(error).strip()}", "Check the sbatch options."
        ) from None
    log.info("Submitted %d job(s), from %s on. Their logs are in %s", len(jobs), jobs[0].job_id, logs)
    try:
        failed = [job for job in jobs if job.exception() is not None]
    except BaseException:
        for job in jobs:
            job.cancel(check=False)
        raise
    for job in jobs:
        if job not in failed and (fault := job.result()):
            raise fault
    if failed:
        mend = "Read this log, then run the same command again: finished shards are kept."
        raise InputError(f"{len(failed)} of {len(jobs)} jobs failed", mend, failed[0].paths.stderr)
