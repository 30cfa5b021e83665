"""The options that several commands share."""

import argparse
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from duplex_vocab.corpora.manifest import ReadOptions
    from duplex_vocab.measure.language_data import LanguageFiles
    from duplex_vocab.report.summary import Summary

# Each kind of file, and the entry by which it would differ from run to run.
_DATES = {".png": "Creation Time", ".svg": "Date", ".pdf": "CreationDate"}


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


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "For files that are not recognised as they are.")
    group.add_argument("--format", help="the files' format (default: recognised by content and extension)")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="the column, by name or by position from 1, that holds word, start, end, duration, speaker, "
        "recording, tier, text, count or audio; may be repeated",
    )
    group.add_argument(
        "--unit", choices=("s", "cs", "ms", "frames"), help="the unit of times; a frame is 80 ms"
    )
    group.add_argument(
        "--tier",
        action="append",
        help="a tier that holds words, or a pattern such as 'wd@*'; may be repeated",
    )
    group.add_argument(
        "--as-written", action="store_true", help="join no pieces of words, and drop no copies of a recording"
    )
    group.add_argument("--charset", help="the character set of files that are not Unicode, such as cp949")
    group.add_argument(
        "--reserve",
        action="append",
        default=[],
        metavar="STRING",
        help="a string such as [laughter] to keep as a word, and to make one token where tokens are added; "
        "may be repeated",
    )


def reading_options(
    arguments: argparse.Namespace, language: str | None, role: str | None = None
) -> "ReadOptions":
    """A command that reads several roles names one, and a format of another role is then left out."""
    from pydantic import ValidationError

    from duplex_vocab.core.settings import advice
    from duplex_vocab.corpora.formats import FORMATS, is_format
    from duplex_vocab.corpora.manifest import ReadOptions
    from duplex_vocab.corpora.model_files import reserved_by

    columns: dict[Any, Any] = {}
    for choice in arguments.column:
        key, _, name = choice.partition("=")
        if not name:
            raise InputError(f"--column {choice!r} names no column", "Write it as in --column start=onset.")
        columns.setdefault(key.strip().lower(), []).append(int(name) if name.isdecimal() else name)
    chosen = arguments.format and arguments.format.lower()
    if role and chosen and not is_format(role, chosen) and any(is_format(other, chosen) for other in FORMATS):
        chosen = None
    if role == "text" and not getattr(arguments, "timings", True) and (arguments.tier or arguments.unit):
        raise InputError("--tier and --unit do nothing without timings", "Leave them out, or give --timings.")
    given = {key: getattr(arguments, key) for key in ("unit", "tier", "charset", "as_written")}
    tokenizers = getattr(arguments, "tokenizer", None) or []
    if not isinstance(tokenizers, list):
        tokenizers = [tokenizers]
    reserve = [*arguments.reserve, *reserved_by(*tokenizers)]
    try:
        return ReadOptions(format=chosen, language=language, columns=columns, **given).keeping(reserve)
    except ValidationError as error:
        fault = error.errors()[0]
        flag = "--column" if fault["loc"][0] == "columns" else f"--{fault['loc'][0]}"
        raise InputError(f"Bad value {fault['input']!r} for {flag}", advice(fault)) from None


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", required=True, metavar="L", help="a BCP 47 code, such as ko")
    for flag, content in (("--timings", "word timings"), ("--text", "spoken text or word counts")):
        parser.add_argument(
            flag,
            action="extend",
            nargs="+",
            default=[],
            metavar="FILE",
            help=f"files or folders of {content}, or word tables; may be repeated",
        )
    add_reading_arguments(parser)


def language_files(arguments: argparse.Namespace) -> "LanguageFiles":
    from duplex_vocab.measure.language_data import LanguageFiles

    options = [reading_options(arguments, arguments.language, role) for role in ("timings", "text")]
    return LanguageFiles.of(arguments.language, arguments.timings, arguments.text, *options)


def add_trainer_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of the commands that write the files of Kyutai's trainer."""
    parser.add_argument(
        "--mode",
        choices=("fit", "shift"),
        help="so that no token is lost, words move as little as possible, earlier or later (fit, the "
        "default), or wait for the word before (shift)",
    )
    parser.add_argument(
        "--chunk-seconds",
        type=float,
        metavar="S",
        help="the trainer's duration_sec: no word may cross a multiple of it (default: 100)",
    )


def add_plot_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw it, as .png, .svg or .pdf")


def check_plot_name(path: Path | None) -> None:
    if path and path.suffix.lower() not in _DATES:
        raise InputError("Cannot draw this kind of file", "End its name in .png, .svg or .pdf.", path)


def save_plot(figure: "Figure", path: Path, dpi: int = 150) -> None:
    from matplotlib import rc_context

    from duplex_vocab.core.publish import output_file

    with output_file(path) as partial, rc_context({"svg.hashsalt": "duplex-vocab"}):
        figure.savefig(partial, dpi=dpi, metadata={_DATES[path.suffix.lower()]: None})


def print_result(summary: "Summary", out: Path, folders: list[str]) -> None:
    from duplex_vocab.report.as_text import WIDTH, summary_lines
    from duplex_vocab.report.summary import STAND_IN_WARNING

    # The trainer is run from its own folder.
    print("\n".join(summary_lines(summary, str(out.resolve() if summary.training else out))))
    if "tokenizer" in folders:
        print(f"Tokenizer: {out / 'tokenizer'}")
    if "report" in folders:
        print(f"Report:    {out / 'report' / 'index.html'}")
    if summary.stand_in:
        print(textwrap.fill(STAND_IN_WARNING, WIDTH))
