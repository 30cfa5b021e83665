"""A list of renames that happens whole or not at all, even if the process is killed.

The list is written down first, and a watchdog finishes it if we die. The watchdog runs this file by itself,
so it imports only the standard library.
"""

import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

# Source and target, relative to the folder above the journal's own.
Rename = tuple[str, str]


def rename_all(renames: Sequence[Rename], journal: Path) -> None:
    """No rename may replace a file: one that is in the way must be renamed earlier in the list."""
    partial = journal.with_suffix(".partial")
    partial.write_text(json.dumps(renames))
    command = [sys.executable, "-I", "-S", __file__, str(journal)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        partial.replace(journal)
        finish(journal)
        watchdog.kill()


def finish(journal: Path) -> None:
    """Do what is left of a journal, if there is one. An error or Ctrl-C undoes all of it."""
    try:
        file = journal.open("r+")
    except FileNotFoundError:
        return
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not journal.exists():  # whoever held the lock has finished it
            return
        renames, folder = json.load(file), journal.parent.parent
        try:
            _rename(renames, folder)
        except BaseException:
            _rename(((target, source) for source, target in reversed(renames)), folder)
            journal.unlink()
            raise
        journal.unlink()


def _rename(renames: Iterable[Rename], folder: Path) -> None:
    for source, target in renames:
        if os.path.lexists(folder / source) and not os.path.lexists(folder / target):
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            (folder / source).replace(folder / target)


if __name__ == "__main__":
    sys.stdin.read()  # returns when the process that started us has gone
    finish(Path(sys.argv[1]))
