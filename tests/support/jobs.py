"""What the executor's tests have workers do. A worker cannot import a test module."""

import os
import signal

from duplex_vocab.core.errors import InputError


def square(number, folder):
    (folder / "square").write_text(str(number**2))


def die(mark, folder):
    """Once, or every time if there is no place for the mark."""
    if not (mark and mark.exists()):
        if mark:
            mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    square(9, folder)


def refuse(folder):
    raise InputError("This is wrong", "Mend it.")
