"""The `duplex-vocab` command."""

import argparse
import errno
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NoReturn, TextIO

from duplex_vocab.core.errors import InputError, printable

_LARGEST_NUMBER = 10**9
_COUNTED_FROM_ONE = ("workers", "min_count", "main_channel", "anchors")
# The commands of each module, which has `NAME_arguments` and `run_NAME` for each. Only the module of the
# chosen command is imported, so that --help is quick.
_MODULES = {
    "aligning": {
        "align": "Find when each word is said, with a transcript or without.",
        "calibrate": "Find the loss limit of a model, method and language, from correct transcripts.",
    },
    "building": {
        "build": "Build a vocabulary and its report from a config.",
        "extend": "Add a language to a Unigram tokenizer, keeping every id.",
        "report": "Write a report's pages again from its saved figures.",
    },
    "measuring": {
        "measure": "Measure a tokenizer's word cut rate on word timings.",
        "compare": "Compare tokenizers on the same word timings, at several frame lengths.",
        "table": "Reduce timings or text to a word table: counts without sentences, fit to share.",
        "show": "Show one utterance on the frame grid, with the tokens that each tokenizer loses.",
        "stream": "Turn word timings into frame-aligned text streams, with PAD and EPAD.",
        "score-timings": "Score word timings against reference boundaries.",
    },
    "starter": {"init": "Write a commented config and manifest for your own languages and folders."},
    "training": {
        "adapt": "Turn recordings into a tokenizer, a checkpoint and a training set that loses no token.",
        "check": "Check a moshi-finetune data set's words against its sound, and count the tokens it loses.",
        "convert": "Write timings as training files for Moshi, as TextGrids or as CTM.",
        "graft": "Rewrite a Moshi or PersonaPlex checkpoint for a new vocabulary.",
        "head": "Cut an output head for the base block and chosen scripts, with its id maps.",
    },
}
COMMANDS = {name: summary for commands in _MODULES.values() for name, summary in commands.items()}


def add_command(name: str, parser: argparse.ArgumentParser) -> None:
    """Give the parser a command's arguments, and the function that runs it."""
    home = next(module for module, commands in _MODULES.items() if name in commands)
    module, stem = importlib.import_module(f"{__name__}.{home}"), name.replace("-", "_")
    getattr(module, f"{stem}_arguments")(parser)
    parser.set_defaults(run=getattr(module, f"run_{stem}"))


class _PrintableOutput:
    """Standard output, which file names and users' text reach without their escape codes."""

    def __init__(self, output: TextIO) -> None:
        self._output = output

    def write(self, text: str) -> int:
        return self._output.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._output, name)


class _Parser(argparse.ArgumentParser):
    """Adds a command's arguments only when it is chosen."""

    command: str | None = None

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.command and not self.get_default("run"):
            add_command(self.command, self)
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="duplex-vocab",
        description="Build and measure the text vocabulary of a full-duplex speech model.",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in sorted(COMMANDS.items()):
        subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False).command = name
    return parser


def _check_numbers(arguments: argparse.Namespace) -> None:
    for name, value in vars(arguments).items():
        problem = f"--{name.replace('_', '-')} cannot be {value}"
        if isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER:
            raise InputError(problem, "Give a number of ordinary size.")
        if name in _COUNTED_FROM_ONE and isinstance(value, int) and value < 1:
            raise InputError(problem, "Give 1 or more.")


def _explain(error: OSError) -> InputError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        mend = "Free some space and run the same command again: finished work is kept."
    else:
        mend = "Check the path and its permissions."
    return InputError(error.strerror or str(error), mend, error.filename)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    from duplex_vocab.core.executor import set_up_process

    set_up_process()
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
