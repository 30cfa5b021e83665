"""Compare tokenizers on the same word timings, at several frame lengths."""

import argparse
import json
from pathlib import Path

from duplex_vocab.cli.framing import add_encoding_argument, add_loss_limit_argument
from duplex_vocab.cli.plotting import add_plot_argument, check_plot_name, save_plot
from duplex_vocab.cli.reading import add_reading_arguments, reading_options
from duplex_vocab.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "timings", nargs="+", type=Path, metavar="TIMINGS", help="files or folders of timings, or word tables"
    )
    parser.add_argument(
        "--tokenizer",
        required=True,
        action="append",
        metavar="T",
        help="a hub name, a folder, a tokenizer.json or a .model file; may be repeated",
    )
    parser.add_argument(
        "--language", metavar="L", help="the language to measure, and that of files that state none"
    )
    parser.add_argument("--frame-ms", metavar="MS,MS...", help="the frame lengths (default: 40,80,160)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_plot_argument(parser)
    add_encoding_argument(parser)
    add_loss_limit_argument(parser)
    add_reading_arguments(parser)


def _frame_lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(
            f"Bad value {text!r} for --frame-ms", "Give whole milliseconds, as in 40,80."
        ) from None


def run(arguments: argparse.Namespace) -> None:
    from duplex_vocab.report.comparison import FORMAT_VERSION, compare

    check_plot_name(arguments.plot)
    comparison = compare(
        arguments.timings,
        arguments.tokenizer,
        reading_options(arguments, arguments.language),
        _frame_lengths(arguments.frame_ms or ""),
        arguments.encoding,
        arguments.loss_limit,
    )
    content = {"format_version": FORMAT_VERSION, "results": comparison.results}
    print(json.dumps(content, indent=2) if arguments.json else comparison)
    if arguments.plot:
        save_plot(comparison.plot(), arguments.plot)
