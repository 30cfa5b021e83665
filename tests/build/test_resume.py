import os
import signal
import subprocess

import pytest

from duplex_vocab.core.files import shipped_path
from support.file_server import file_server
from support.toy import command, files_of, run_apart, toy_lines, write_project

# Each stage's last act is a rename. Dying just before it leaves the most work half done.
KILL = """
import os
def die(event, arguments):
    if event == "os.rename" and {marker!r} in str(arguments[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
"""
MARKERS = (
    "downloads/ shards- prepare-ko base- characters- grow- score- prune- export- measure-ko pages- out/report"
)


def build(config, name, *arguments):
    environment = os.environ | {"DUPLEX_VOCAB_CACHE": str(config.parent / f"{name}-cache")}
    return ("build", config, "--out", config.parent / name / "out", "--workers", 1, *arguments), environment


@pytest.mark.slow
def test_a_build_killed_in_every_stage_resumes_to_the_same_bytes(tmp_path):
    speech = shipped_path("data_manifests", "pyannote-sample.toml").as_posix()
    keys = f'manifests = ["corpus.toml", "remote.toml", "{speech}"]\nlanguages = ["ko", "en"]'
    config = write_project(tmp_path, keys, '[align]\nmodel = "openai/whisper-tiny"')
    with file_server() as server:
        server.files["/ko.txt"] = "\n".join(toy_lines("ko")).encode()
        (tmp_path / "remote.toml").write_text(
            f'format_version = 1\nname = "remote"\nrole = "text"\n[origin]\nurl = "{server.url}"\n'
            '[[sources]]\nlanguage = "ko"\nfiles = ["ko.txt"]\n'
        )
        arguments, environment = build(config, "killed")
        for marker in MARKERS.split():
            killed = run_apart(*arguments, before=KILL.format(marker=marker), env=environment)
            assert killed.returncode == -signal.SIGKILL, (marker, killed.stderr)
        assert run_apart(*arguments, env=environment).returncode == 0
        arguments, environment = build(config, "clean")
        assert run_apart(*arguments, env=environment).returncode == 0
    assert files_of(tmp_path / "killed") == files_of(tmp_path / "clean")


def test_a_build_that_runs_out_of_room_says_so_and_resumes(toy_build, tmp_path):
    arguments, environment = build(write_project(tmp_path), "full")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    stopped = run_apart(*arguments, before=limit, env=environment)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (1, False)
    assert "Free some space" in stopped.stderr
    resumed = run_apart(*arguments, env=environment)
    assert "[prepare]" not in resumed.stderr
    assert files_of(tmp_path / "full/out") == files_of(toy_build[1])


def test_two_builds_share_a_cache(toy_build, tmp_path):
    arguments, environment = build(write_project(tmp_path), "shared")
    builds = [
        subprocess.Popen(
            command(*arguments, "--out", tmp_path / name), env=environment, stdout=subprocess.DEVNULL
        )
        for name in "ab"
    ]
    assert [each.wait() for each in builds] == [0, 0]
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b") == files_of(toy_build[1])
