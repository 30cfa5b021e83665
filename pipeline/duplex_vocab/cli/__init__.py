"""The `duplex-vocab` command."""

import argparse
import errno
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, NoReturn, TextIO

from duplex_vocab.cli import aligning, building, checkpoints, measuring, training
from duplex_vocab.core.errors import InputError, printable
from duplex_vocab.core.process import set_up_process

_LARGEST_NUMBER = 10**9
# Each command's name, with the function that adds its arguments and the one that runs it.
COMMANDS = {
    name: functions
    for module in (aligning, building, checkpoints, measuring, training)
    for name, functions in module.COMMANDS.items()
}


class _PrintableOutput:
    """Standard output, which file names and users' text reach without their escape codes."""

    def __init__(self, output: TextIO) -> None:
        self._output = output

    def write(self, text: str) -> int:
        return self._output.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._output, name)


class _Parser(argparse.ArgumentParser):
    """Adds a command's arguments only when it is chosen, as they import its settings."""

    def __init__(self, add_arguments: Callable[["_Parser"], None] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._add_arguments = add_arguments

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._add_arguments:
            self._add_arguments(self)
            self._add_arguments = None
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="duplex-vocab",
        description="Build and measure the text vocabulary of a full-duplex speech model.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (add_arguments, run) in sorted(COMMANDS.items()):
        command = subparsers.add_parser(
            name, add_arguments=add_arguments, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=run)
    return parser


def _check_numbers(arguments: argparse.Namespace) -> None:
    for name, value in vars(arguments).items():
        if isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER:
            raise InputError(
                f"--{name.replace('_', '-')} cannot be {value}", "Give a number of ordinary size."
            )


def _explain(error: OSError) -> InputError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        mend = "Free some space and run the same command again: finished work is kept."
    else:
        mend = "Check the path and its permissions."
    return InputError(error.strerror or str(error), mend, error.filename)


def main(argv: Sequence[str] | None = None) -> int:
    set_up_process()
    arguments = _parser().parse_args(argv)
    logging.getLogger("duplex_vocab").setLevel(logging.INFO)
    try:
        _check_numbers(arguments)
        with redirect_stdout(_PrintableOutput(sys.stdout)):
            arguments.run(arguments)
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"error: {_explain(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        return 130
    return 0
