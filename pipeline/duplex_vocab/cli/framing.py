"""The options of the cut-rate rule, shared by the commands."""

import argparse


def add_frame_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--frame-ms", type=int, default=80, metavar="MS", help="the frame length (default: 80)"
    )


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        choices=("running", "per_word"),
        default="running",
        help="how the trainer encodes scripts without spaces (default: running)",
    )


def add_loss_limit_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--loss-limit",
        type=float,
        metavar="X",
        help="drop streams with a higher alignment loss (default: each record's own limit)",
    )
