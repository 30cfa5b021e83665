import os
import sys
from functools import partial

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, NotStored, Runner, Slurm, current_worker, minutes
from duplex_vocab.core.store import Store
from support.jobs import die, refuse, square


def squares(count):
    return [Job("square", number, partial(square, number)) for number in range(count)]


def results(folders):
    return [int((folder / "square").read_text()) for folder in folders]


def test_a_dead_worker_is_replaced(tmp_path, caplog):
    jobs = [Job("dies", 0, partial(die, tmp_path / "mark")), *squares(4)]
    assert results(Runner(Store(tmp_path), 2).run("squares", jobs)) == [81, 0, 1, 4, 9]
    assert "worker died" in caplog.text


def test_a_job_that_kills_every_worker_ends_the_run(tmp_path):
    with pytest.raises(InputError, match="died twice"):
        Runner(Store(tmp_path), 2).run("squares", [Job("dies", 0, partial(die, None)), *squares(1)])


@pytest.mark.parametrize("slurm", [None, Slurm(2, cluster="local")], ids=["local", "submitit"])
def test_bad_input_comes_back_as_it_was_raised_and_finished_jobs_stay(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    runner = Runner(Store(tmp_path), 2, slurm=slurm)
    with pytest.raises(InputError, match=r"^This is wrong\. Mend it\."):
        runner.run("squares", [*squares(2), Job("refuses", 0, refuse)])
    with pytest.raises(NotStored) as dry:
        Runner(runner.store, dry=True).run("squares", squares(3))
    assert dry.value.missing < 3


def test_cores_beyond_the_processes_go_to_the_tasks_which_share_their_worker(tmp_path):
    seen = []
    Runner(Store(tmp_path), 6, most_processes=1).execute("look", [lambda: seen.append(current_worker())] * 2)
    assert seen[0] is seen[1] is not current_worker() and seen[0].cores == 6


def test_only_a_job_with_a_version_outlives_a_change_of_the_code(tmp_path, monkeypatch):
    jobs = [Job("a", 0, print), Job("a", 0, print, version=1)]
    before = [job.folder(Store(tmp_path)) for job in jobs]
    monkeypatch.setattr("duplex_vocab.core.executor.software", lambda: "other")
    assert [job.folder(Store(tmp_path)) in before for job in jobs] == [False, True]


def test_a_store_can_drop_what_is_superseded(tmp_path):
    folders = Runner(Store(tmp_path)).run("squares", squares(3))
    Store(tmp_path).keep_only(folders[2:])
    assert list(tmp_path.iterdir()) == folders[2:]


def test_an_exclusive_job_runs_as_one_task(tmp_path, monkeypatch):
    """This sbatch keeps the script that it is given, and refuses it."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InputError, match="Slurm refused"):
        Runner(Store(tmp_path), slurm=Slurm(2, {"exclusive": True}, True)).run("squares", squares(2))
    lines = (tmp_path / "script").read_text().splitlines()
    assert {f"#SBATCH --{option}" for option in ("exclusive", "ntasks-per-node=1", "gres=gpu:1")} <= set(
        lines
    )
    assert "--ntasks=1 --cpus-per-task=4" in next(line for line in lines if line.startswith("srun"))


def test_a_job_asks_for_memory_unless_the_user_does():
    def options(**sbatch):
        return Slurm(1, sbatch, gigabytes=14).options

    usual = {"time": "24:00:00", "cpus-per-task": 1}
    assert options(exclusive=True) == usual | {"exclusive": True, "mem": "14G"}
    assert options(mem_per_cpu="3G") == usual | {"mem-per-cpu": "3G"} and options(mem=False) == usual


def test_slurms_forms_of_time():
    forms = {"90": 90, "5:30": 6, "04:00:00": 240, "1-2": 1560, "1-00:30": 1470, "2-00:00:00": 2880}
    assert {form: minutes(form) for form in forms} == forms
    with pytest.raises(InputError, match="HH:MM:SS"):
        Slurm(1, {"time": "4h"}).check()
