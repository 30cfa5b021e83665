"""The commands that rewrite checkpoints."""

import argparse
from pathlib import Path

from duplex_vocab.cli.options import add_out
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import log
from duplex_vocab.moshi.graft import graft
from duplex_vocab.moshi.script_head import write_head


def graft_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="A hub name, folder or safetensors file.")
    parser.add_argument("--tokenizer", required=True, metavar="T", help="What `build` or `extend` wrote.")
    add_out(parser, "DIR", "A folder for the new files.")
    parser.add_argument(
        "--no-padding",
        dest="padding",
        action="store_false",
        help="Do not round the embeddings up to a multiple of 128 rows; for PersonaPlex's loader and "
        "the moshi that moshi-finetune installs, which lack text_card_out.",
    )
    parser.add_argument(
        "--no-user-stream",
        dest="user_stream",
        action="store_false",
        help="Leave out PersonaPlex's layers that predict the user's audio; for Kyutai's trainer and server.",
    )
    parser.add_argument(
        "--donor", metavar="MODEL", help="Start rows by regression from this language model's embeddings."
    )
    parser.add_argument(
        "--anchors", type=int, metavar="K", help="Old tokens in each regression (default: 32)."
    )
    parser.add_argument(
        "--old-tokenizer", type=Path, metavar="FILE", help="The checkpoint's .model, if it is not beside it."
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="Its config.json, if not beside it.")


def run_graft(arguments: argparse.Namespace) -> None:
    if arguments.anchors is not None and arguments.donor is None:
        raise InputError("--anchors does nothing without --donor", "Give a donor, or leave it out.")
    keys = ("old_tokenizer", "config", "donor", "anchors", "padding", "user_stream")
    options = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    done = graft(arguments.checkpoint, arguments.tokenizer, arguments.out, **options)
    if done.has_user_stream:
        log.warning(
            "This model also predicts the user's audio (dep_q is 16), so only PersonaPlex's code runs it. "
            "For Kyutai's trainer and server, graft with --no-user-stream."
        )
    counts = {
        "kept their rows": done.kept,
        "start from the old pieces that spell them": done.from_pieces,
        "start by regression from the donor": done.from_donor,
        "have no spelling in old pieces, and start from the mean row": done.from_mean,
    }
    for how, count in counts.items():
        if count:
            print(f"{count:>9,} tokens {how}")
    print(f"text_card, which is also the opening id, is now {done.opening_id}. Wrote:")
    for path in done.files:
        print(f"  {path}")


def head_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help="What `build` or `extend` wrote.")
    parser.add_argument("--blocks", required=True, metavar="B,B...", help="The blocks beside base: han,kana.")
    parser.add_argument("--checkpoint", help="A checkpoint with this vocabulary, to take the rows from.")
    add_out(parser, "DIR", "A folder for the new files.")


def run_head(arguments: argparse.Namespace) -> None:
    blocks = arguments.blocks.replace(",", " ").split()
    head = write_head(arguments.tokenizer, blocks, arguments.out, arguments.checkpoint)
    print(
        f"{len(head.row_to_id):,} of {len(head.id_to_row):,} rows ({', '.join(head.blocks)}) "
        f"are in {arguments.out}"
    )
