"""Show one utterance on the frame grid, with the tokens that each tokenizer loses."""

import argparse
import os
import shutil
import sys
from typing import TYPE_CHECKING

from duplex_vocab.cli.placing import add_placing_arguments, chosen_streams, placing_options
from duplex_vocab.cli.plotting import add_plot_argument, check_plot_name, save_plot
from duplex_vocab.errors import InputError
from duplex_vocab.tally import Tally

if TYPE_CHECKING:
    from duplex_vocab.records import Stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenizer", required=True, action="append", metavar="T", help="a row of the grid; may be repeated"
    )
    parser.add_argument("--recording", help="the recording to show (default: the first)")
    parser.add_argument("--speaker", help="the speaker to show (default: the first)")
    parser.add_argument(
        "--start", type=float, metavar="S", help="begin at the first word from this second on"
    )
    parser.add_argument("--seconds", type=float, default=4, metavar="S", help="how much to show (default: 4)")
    add_plot_argument(parser)
    add_placing_arguments(parser)


def _find(arguments: argparse.Namespace) -> "Stream":
    from duplex_vocab.text.normalize import is_word

    seen: dict[str, None] = {}
    for stream in chosen_streams(arguments, Tally()):
        if (
            arguments.recording in (None, stream.recording)
            and arguments.speaker in (None, stream.speaker)
            and any(start >= (arguments.start or 0) and is_word(text) for text, start, _ in stream.words)
        ):
            return stream
        if len(seen) < 5:
            seen[f"{stream.recording!r} (speaker {stream.speaker!r})"] = None
    raise InputError(
        "No stream has a word that fits --recording, --speaker and --start",
        f"The timings begin with {', '.join(seen)}." if seen else "Check the files and the language.",
    )


def run(arguments: argparse.Namespace) -> None:
    from duplex_vocab.report.grid import frame_grid

    check_plot_name(arguments.plot)
    options = placing_options(arguments)
    grid = frame_grid(
        _find(arguments), arguments.tokenizer, start=arguments.start, seconds=arguments.seconds, **options
    )
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(grid.text(shutil.get_terminal_size((110, 24)).columns, colour))
    if arguments.plot:
        save_plot(grid.plot(), arguments.plot)
