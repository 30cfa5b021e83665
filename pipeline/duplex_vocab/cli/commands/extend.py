"""Add a language to a Unigram tokenizer, keeping every id."""

import argparse
from pathlib import Path

from duplex_vocab.cli.framing import add_encoding_argument, add_frame_argument, add_loss_limit_argument
from duplex_vocab.cli.material import add_material_arguments, material_files
from duplex_vocab.cli.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenizer",
        required=True,
        metavar="T",
        help="a hub name, a folder, a tokenizer.json or a .model file",
    )
    add_material_arguments(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="gets tokenizer/ and report/")
    parser.add_argument(
        "--method", choices=("recipe", "search"), help="how to choose tokens (default: search)"
    )
    parser.add_argument(
        "--budget", type=int, metavar="N", help="add at most N words and subwords, going on past the target"
    )
    parser.add_argument("--objective", choices=("cut", "raw"), help="the rate to lower (default: cut)")
    parser.add_argument(
        "--min-count", type=int, metavar="N", help="how often training must use a token that the search adds"
    )
    parser.add_argument("--config", metavar="CONFIG", help="take every other setting from this config")
    parser.add_argument(
        "--check-text",
        action="append",
        default=[],
        metavar="FILE",
        help="text in the base's other languages, to see how much of it tokenizes differently",
    )
    add_frame_argument(parser)
    add_encoding_argument(parser)
    add_loss_limit_argument(parser)
    parser.set_defaults(frame_ms=None, encoding=None)  # so that they do not override --config


def run(arguments: argparse.Namespace) -> None:
    from duplex_vocab.config import Config, load_config
    from duplex_vocab.extend import extend

    keys = ("method", "budget", "objective", "min_count", "frame_ms", "encoding")
    filters = None if arguments.loss_limit is None else {"loss_limit": arguments.loss_limit}
    config = load_config(arguments.config) if arguments.config else Config()
    config = config.changed(filters=filters, **{key: getattr(arguments, key) for key in keys})
    summary = extend(
        arguments.tokenizer, material_files(arguments), config, arguments.out, arguments.check_text
    )
    print_result(summary, arguments.out, ["tokenizer", "report"])
