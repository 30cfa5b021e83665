"""An output folder changes at once, holds only the last run's files, and costs the user none of theirs."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

import pytest

from duplex_vocab import InputError
from duplex_vocab.core import publish
from duplex_vocab.core.publish import Symlink
from support.toy import files_of


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def shown(folder):
    return {name: text for name, text in files_of(folder).items() if not name.startswith(".")}


def training_set(folder, *calls):
    for call in calls:
        put(folder / f"data/{call}.json", f"{call} of {folder.name}")
    return {"data": folder / "data", "train.jsonl": put(folder / "train.jsonl", " ".join(calls))}


@pytest.fixture
def other_disk(tmp_path):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_an_interruption_at_any_rename_is_undone(tmp_path, monkeypatch):
    old, new, out = tmp_path / "old", tmp_path / "new", tmp_path / "out"
    for path in (old / "a", old / "gone", new / "a", new / "b"):
        put(path, path.parent.name)
    publish.publish({"part": old}, out)
    put(out / "part/b")
    before, replace, renames = files_of(out), Path.replace, []

    def failing(source, target):
        renames.append(source)
        if len(renames) == failure:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    for failure in range(1, 20):  # noqa: B007
        renames.clear()
        try:
            publish.publish({"part": new}, out)
            break
        except KeyboardInterrupt:
            assert files_of(out) == before
    assert failure > 6
    assert files_of(out / "part") == {"a": b"new", "b": b"new", "b.kept": b"mine"}


def test_a_folder_of_the_first_release_is_ours(tmp_path):
    put(tmp_path / "out/part/a", "old")
    put(tmp_path / "out/.duplex-vocab-files.json", json.dumps(["part/a", "part/../../new/a"]))
    publish.publish({"part": put(tmp_path / "new/a", "new").parent}, tmp_path / "out")
    assert (files_of(tmp_path / "out/part"), (tmp_path / "new/a").exists()) == ({"a": b"new"}, True)


def test_a_folder_in_a_files_place_is_left_alone(tmp_path):
    mine = put(tmp_path / "out/notes.txt")
    with pytest.raises(InputError, match="not a file"), publish.output_file(tmp_path / "out") as staged:
        put(staged)
    assert mine.read_text() == "mine"


KILLED = """
import os, sys
from pathlib import Path
from duplex_vocab.core.publish import publish

new, out, left = Path(sys.argv[1]), Path(sys.argv[2]), [int(sys.argv[3])]
replace = Path.replace

def dying(source, target):
    left[0] -= 1
    return replace(source, target) if left[0] else os.killpg(0, 9)

Path.replace = dying
publish({"data": new / "data", "train.jsonl": new / "train.jsonl"}, out)
"""


@pytest.mark.parametrize(("rename", "state"), [(2, "old"), (3, "new"), (6, "new"), (9, "new")])
def test_a_kill_leaves_the_old_folder_or_the_new(tmp_path, rename, state):
    out, new = tmp_path / "out", training_set(tmp_path / "new", "a", "c")
    publish.publish(training_set(tmp_path / "old", "a", "b"), out)
    command = [sys.executable, "-c", KILLED, tmp_path / "new", out, str(rename)]
    assert subprocess.run(command, capture_output=True, start_new_session=True).returncode == -9
    assert shown(out) == files_of(tmp_path / state)
    publish.publish(new, out)
    assert (shown(out), list(out.glob(".partial*"))) == (files_of(tmp_path / "new"), [])


def test_after_a_power_cut_no_list_is_left_and_the_next_run_leaves_nothing_stale(tmp_path, monkeypatch):
    out, replace = tmp_path / "out", Path.replace
    publish.publish(training_set(tmp_path / "old", "a", "b"), out)

    def copying(source, target):
        if source.name == "b.json":
            shutil.copytree(out, tmp_path / "cut", symlinks=True)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", copying)
    publish.publish(training_set(tmp_path / "new", "a", "c"), out)
    monkeypatch.undo()
    assert not (tmp_path / "cut/train.jsonl").exists()
    publish.publish(training_set(tmp_path / "last", "d"), tmp_path / "cut")
    assert shown(tmp_path / "cut") == files_of(tmp_path / "last")


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish.publish(training_set(tmp_path / "old", "a"), tmp_path / "out")
    before = files_of(tmp_path / "out")
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError, match="No space"):
        publish.publish(training_set(tmp_path / "new", "b"), tmp_path / "out")
    assert files_of(tmp_path / "out") == before


def test_a_part_may_be_a_link_to_another_disk(tmp_path, other_disk):
    out, recording = tmp_path / "out", put(tmp_path / "call.wav")
    put(other_disk / "notes.txt")
    out.mkdir()
    (out / "data").symlink_to(other_disk)
    publish.publish(training_set(tmp_path / "old", "a", "deep/a-swapped"), out, link=["data"])
    publish.publish(
        training_set(tmp_path / "new", "a") | {"data/a.wav": Symlink(recording)}, out, link=["data"]
    )
    assert files_of(other_disk) == {"a.json": b"a of new", "a.wav": b"mine", "notes.txt": b"mine"}
    assert (out / "data").is_symlink() and len(list(other_disk.iterdir())) == 3


@pytest.mark.parametrize(
    ("real", "links"),
    [
        ("calls/a.wav", {"out/data": "calls"}),
        ("calls/a.wav", {"out/data": "calls/empty"}),
        ("out/data/a.wav", {"calls/a.wav": "out/data/a.wav"}),
        ("elsewhere/a.wav", {"calls/a.wav": "out/data/a.wav", "out/data/a.wav": "elsewhere/a.wav"}),
        ("elsewhere/a.wav", {"calls/a.wav": "elsewhere/a.wav", "out/data": "elsewhere"}),
    ],
)
def test_no_link_lets_an_output_reach_a_recording(tmp_path, real, links):
    put(tmp_path / real)
    (tmp_path / "calls/empty").mkdir(parents=True)
    for name, target in links.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(tmp_path / target)
    before, recording = files_of(tmp_path), tmp_path / "calls/a.wav"
    with pytest.raises(InputError, match="would replace an input"):
        publish.publish({"data/a.wav": Symlink(recording)}, tmp_path / "out", [tmp_path / "calls"])
    assert files_of(tmp_path) == before


def test_a_single_file_is_written_through_a_link(tmp_path):
    (tmp_path / "link.tsv").symlink_to(put(tmp_path / "disk/real"))
    for text in ("first", "second"):
        with publish.output_file(tmp_path / "link.tsv") as staged:
            put(staged, text)
    assert files_of(tmp_path) == {"disk/real": b"second", "disk/real.kept": b"mine", "link.tsv": b"second"}


def test_names_that_a_copy_decomposed_are_still_ours(tmp_path):
    out = tmp_path / "out"
    publish.publish(training_set(tmp_path / "old", "통화", "été"), out)
    for path in list(out.glob("data/*")):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
    publish.publish(training_set(tmp_path / "new", "été"), out)
    assert shown(out) == files_of(tmp_path / "new")


@pytest.mark.parametrize("can_link", [True, False])
def test_a_rerun_reads_and_moves_only_what_changed(tmp_path, monkeypatch, can_link):
    def no_links(source, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not can_link:
        monkeypatch.setattr(os, "link", no_links)
    out, first = tmp_path / "out", training_set(tmp_path / "first", *"abcdef")["data"]
    publish.publish({"data": first}, out, link=["data"])
    read, inodes = [], {path: path.stat().st_ino for path in out.glob("data/*")}
    monkeypatch.setattr(publish, "file_sha256", lambda path: read.append(path.read_text()) or "hash")
    publish.publish({"data": first, "data/g.json": put(tmp_path / "g", "g of more")}, out, link=["data"])
    assert read == ["g of more"] and len(shown(out)) == 7
    assert inodes == {path: path.stat().st_ino for path in inodes}


def test_a_folder_holds_only_the_last_runs_files_of_its_kind(tmp_path, caplog, monkeypatch):
    def write(suffix, *stems):
        with publish.output_folder(tmp_path / "out", suffix=suffix) as staged:
            for stem in stems:
                put(staged / f"{stem}{suffix}", str(stems))

    write(".json", "a", "day/b", "edited")
    write(".ctm", "b")
    assert not caplog.text
    put(tmp_path / "out/edited.json")
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "another cache"))
    write(".json", "a")
    assert shown(tmp_path / "out") == {"a.json": b"('a',)", "b.ctm": b"('b',)", "edited.json": b"mine"}
    assert "1 .json files that this run did not write, such as edited.json" in caplog.text
    assert len(list(tmp_path.glob("out/**/*.json"))) == 2 and not (tmp_path / "out/day").exists()


def test_a_kept_part_stays_ours_without_a_warning(tmp_path, caplog):
    out, tokenizer = tmp_path / "out", put(tmp_path / "tokenizer/a", "first").parent
    publish.publish(training_set(tmp_path / "old", "a") | {"tokenizer": tokenizer}, out)
    publish.publish(training_set(tmp_path / "new", "b"), out, keep=["tokenizer"])
    publish.publish({"tokenizer": put(tokenizer / "a", "second").parent}, out, keep=["data", "train.jsonl"])
    assert not caplog.text and files_of(out / "tokenizer") == {"a": b"second"}
