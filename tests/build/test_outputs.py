"""Nothing of the user's is destroyed, a folder changes at once, and a damaged cache is noticed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import duplex_vocab
from support.toy import command, files_of, run, toy_streams, write_project, write_timings


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("project"), keys='languages = ["ko"]')


def build(project, out, *more):
    return ("build", project, "--out", out, "--workers", 1, *more)


def extend(project, out, *more):
    base, timings = project.with_name("tokenizer_spm_32k_3.model"), project.with_name("ko.jsonl")
    return ("extend", "--tokenizer", base, "--language", "ko", "--timings", timings, "--out", out, *more)


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def kept(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.kept*")}


@pytest.mark.parametrize("job", [build, extend])
def test_the_users_files_are_kept_and_ours_replaced(project, tmp_path, capsys, caplog, job):
    put(tmp_path / "tokenizer/tokenizer.json")
    notes = put(tmp_path / "report/notes.txt")
    assert run(capsys, *job(project, tmp_path))[0] == 0
    assert "kept as tokenizer.json.kept" in caplog.text
    put(tmp_path / "tokenizer/tokenizer.json", "edited")
    assert run(capsys, *job(project, tmp_path))[0] == 0
    assert run(capsys, *extend(project, tmp_path, "--budget", 5))[0] == 0
    assert kept(tmp_path) == {
        "tokenizer/tokenizer.json.kept": "mine",
        "tokenizer/tokenizer.json.kept1": "edited",
    }
    assert notes.read_text() == "mine"


def test_a_report_keeps_the_users_pages(project, tmp_path, capsys):
    assert run(capsys, *build(project, tmp_path / "built"))[0] == 0
    put(tmp_path / "site/index.html")
    for _ in range(2):
        assert run(capsys, "report", tmp_path / "built", "--out", tmp_path / "site")[0] == 0
    assert run(capsys, "report", tmp_path / "built")[0] == 0
    assert kept(tmp_path) == {"site/index.html.kept": "mine"}


def test_a_single_file_is_kept_once_and_leaves_no_litter(project, tmp_path, capsys):
    out = put(tmp_path / "a.words.tsv")
    for least in (1, 2):
        table = (
            "table",
            "--language",
            "ko",
            "--timings",
            project.with_name("ko.jsonl"),
            "--min-count",
            least,
        )
        assert run(capsys, *table, "--out", out)[0] == 0
    assert sorted(os.listdir(tmp_path)) == ["a.words.tsv", "a.words.tsv.kept"]  # noqa: PTH208
    warnings = duplex_vocab.measure_timings(out, project.with_name("tokenizer_spm_32k_3.model"))["warnings"]
    assert "lacks the words seen under 2 times" in warnings[0]


@pytest.mark.parametrize("given", ["a.words.tsv.xz", ".", "link.words.tsv.xz"])
def test_no_table_replaces_its_input(project, tmp_path, capsys, given):
    table, out = ("table", "--language", "ko", "--timings"), tmp_path / "a.words.tsv.xz"
    assert run(capsys, *table, project.with_name("ko.jsonl"), "--out", out)[0] == 0
    (tmp_path / "link.words.tsv.xz").symlink_to(out)
    before = out.read_bytes()
    status, _, errors = run(capsys, *table, tmp_path / given, "--min-count", 5, "--out", out)
    assert (status, "would replace an input" in errors, out.read_bytes()) == (1, True, before)


def test_no_build_replaces_its_base(project, tmp_path, capsys):
    assert run(capsys, *build(project, tmp_path))[0] == 0
    config = put(
        tmp_path / "next.toml", f'extends = "{project}"\n[base]\nmodel = "tokenizer/tokenizer.model"'
    )
    status, _, errors = run(capsys, *build(config, tmp_path))
    assert (status, "would replace an input" in errors) == (1, True)


def test_stopping_at_the_export_keeps_the_report_and_says_when_it_is_stale(project, tmp_path, capsys, caplog):
    assert run(capsys, *build(project, tmp_path))[0] == 0
    before = files_of(tmp_path)
    assert run(capsys, *build(project, tmp_path, "--until", "export"))[0] == 0
    assert (files_of(tmp_path), "no longer fits" in caplog.text) == (before, False)
    other = put(tmp_path / "other.toml", f'extends = "{project}"\nbudget = 3')
    assert run(capsys, *build(other, tmp_path, "--until", "export"))[0] == 0
    assert "no longer fits the new files: report" in caplog.text
    assert (tmp_path / "report/index.html").read_bytes() == before["report/index.html"]


def test_an_interrupted_extension_changes_nothing(project, tmp_path, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    assert run(capsys, *extend(project, tmp_path))[0] == 0
    before = files_of(tmp_path)
    monkeypatch.setattr("duplex_vocab.build.report_folder", interrupt)
    assert run(capsys, *extend(project, tmp_path, "--budget", 5))[0] == 130
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    "pattern", ["export-*/tokenizer.json", "*/*.npz", "*/tokens.json", "*/.content.json"]
)
def test_a_damaged_cache_entry_is_computed_again(project, tmp_path, capsys, caplog, pattern):
    assert run(capsys, *build(project, tmp_path))[0] == 0
    before = files_of(tmp_path)
    for path in Path(os.environ["DUPLEX_VOCAB_CACHE"], "stages").glob(pattern):
        path.write_bytes(path.read_bytes()[:40])
    assert run(capsys, *build(project, tmp_path))[0] == 0
    assert (files_of(tmp_path), "is damaged" in caplog.text) == (before, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--frame-ms", 10**20), "--frame-ms cannot be"),
        (("--frame-ms", 10**6), "frame_ms"),
        (("--loss-limit", "nan"), "--loss-limit cannot be"),
        (("--loss-limit", 1), "would do nothing"),
        (("--method", "recipe", "--min-count", 3), "would do nothing"),
    ],
)
def test_an_absurd_or_idle_option_is_an_error(project, tmp_path, capsys, options, message):
    arguments = [*extend(project, tmp_path, *options)]
    if options == ("--loss-limit", 1):
        arguments[arguments.index("--timings")] = "--text"
    status, _, errors = run(capsys, *arguments)
    assert (status, message in errors) == (1, True)


@pytest.mark.slow
def test_it_runs_from_a_read_only_install_with_a_read_only_home(project, tmp_path):
    install = tmp_path / "install"
    shutil.copytree(Path(duplex_vocab.__file__).parent, install / "duplex_vocab")
    # Permissions do not stop root, but a file where a folder is wanted stops anyone.
    for folder in [path.parent for path in install.rglob("__init__.py")]:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        put(folder / "__pycache__")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "NUMBA_"))}
    environment |= {"HOME": str(put(tmp_path / "home")), "PYTHONPATH": str(install)}
    timings = write_timings(tmp_path / "ko.jsonl", toy_streams("ko"))
    base = project.with_name("tokenizer_spm_32k_3.model")
    for arguments in (
        build(project, tmp_path / "out", "--until", "base"),
        ("show", timings, "--tokenizer", base, "--plot", tmp_path / "grid.png"),
    ):
        done = subprocess.run(command(*arguments), env=environment, capture_output=True, text=True)
        assert (done.returncode, "MPLCONFIGDIR" in done.stderr) == (0, False), done.stderr


def test_a_change_to_any_module_renames_every_stage(tmp_path):
    package = shutil.copytree(Path(duplex_vocab.__file__).parent, tmp_path / "duplex_vocab")
    code = "from duplex_vocab.core.executor import *; print(Job('export', [], print).folder(Store()))"

    def name():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    first = name()
    assert name() == first
    with (package / "vocab/picker.py").open("a") as file:
        file.write("\n")
    assert name() != first


def test_a_loss_limit_without_losses_is_warned_of(project):
    timings, base = project.with_name("ko.jsonl"), project.with_name("tokenizer_spm_32k_3.model")
    assert "does nothing" in duplex_vocab.measure_timings(timings, base, loss_limit=1)["warnings"][0]


TEXT_REFERENCE = '[[sources]]\nlanguage = "ja"\nrole = "text"\nreference = true\nfiles = ["ja.txt"]\n'


@pytest.mark.parametrize(
    ("keys", "source", "warning"),
    [
        ("budget_weights = { ko = 2 }", "", "does nothing without a size or a budget"),
        ("budget = 10\nbudget_weights = { ko = 2, sv = 2 }", "", "names sv, for which"),
        ("", TEXT_REFERENCE, "toy (ja) is a reference of text alone"),
    ],
)
def test_a_setting_that_does_nothing_is_warned_of(tmp_path, keys, source, warning):
    config = write_project(tmp_path, keys)
    with config.with_name("corpus.toml").open("a") as manifest:
        manifest.write(source)
    assert warning in " ".join(duplex_vocab.build_vocabulary(config, tmp_path / "out")["warnings"])
