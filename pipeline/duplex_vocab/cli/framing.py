"""The options of the cut-rate rule, shared by the commands."""

import argparse


def add_rule_arguments(parser: argparse.ArgumentParser, frame_ms: bool = True, encoding: bool = True) -> None:
    if frame_ms:
        parser.add_argument("--frame-ms", type=int, metavar="MS", help="the frame length (default: 80)")
    if encoding:
        parser.add_argument(
            "--encoding",
            choices=("running", "per_word"),
            help="how the trainer encodes scripts without spaces (default: running)",
        )
    parser.add_argument(
        "--loss-limit",
        type=float,
        metavar="X",
        help="drop streams with a higher alignment loss (default: each record's own limit)",
    )
