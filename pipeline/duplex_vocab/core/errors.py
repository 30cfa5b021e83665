"""The one error type that users see, and the sizes past which input is refused."""

import importlib.util
import re
from pathlib import Path

# Each limit lies far above real use.
MIB = 2**20
LINE_CHARACTERS = 64 * MIB
WORD_CHARACTERS = 1000
# A line of a text corpus is a sentence or a paragraph; a line of timings can be a whole recording.
TEXT_LINE_CHARACTERS = MIB
# For formats that are parsed whole, such as JSON, TextGrid and subtitles.
DOCUMENT_CHARACTERS = 256 * MIB
NESTING = 100
# A compressed file may unpack to the larger of these two.
UNPACKED_BYTES = 256 * MIB
UNPACKED_RATIO = 200
ARCHIVE_MEMBER_BYTES = 4096 * MIB
SECONDS = 1e8
COUNT = 10**12

# Control codes but tab and newline, overrides of the writing direction, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with every code that a terminal would obey spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda code: ascii(code[0])[1:-1], text)


class InputError(Exception):
    """Bad input: says where the fault is, what it is, and how to mend it."""

    def __init__(
        self, problem: str, mend: str, path: Path | str | None = None, line: int | None = None
    ) -> None:
        # Passing every field up lets the error cross process boundaries by pickle.
        super().__init__(problem, mend, path, line)
        self.problem, self.mend, self.path, self.line = problem, mend, path, line

    def __str__(self) -> str:
        place = "" if self.path is None else f"{self.path}: "
        if self.path is not None and self.line is not None:
            place = f"{self.path}, line {self.line}: "
        return printable(f"{place}{self.problem.rstrip('.')}. {self.mend}")


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command when a module of an optional extra is absent."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(
            f"This needs the '{extra}' extra ({', '.join(missing)} not installed)",
            f'In a clone of duplex-vocab, run: pip install ".[{extra}]"',
        )
