"""The commands that make a vocabulary and its report."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from duplex_vocab.build import Build, configure, default_out, extend, plan_lines
from duplex_vocab.cli.options import (
    TOKENIZER,
    add_data_arguments,
    add_options,
    add_out,
    language_files,
    usable_cores,
)
from duplex_vocab.config import Config, load_config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import log
from duplex_vocab.measure.rule import Rule
from duplex_vocab.report.pages import WIDTH, first_screen, write_pages
from duplex_vocab.report.summary import STAND_IN_WARNING, Summary, load_report
from duplex_vocab.vocab.screening import with_word_files

STAGES = ("fetch", "align", "prepare", "base", "characters", "grow", "score", "prune", "export", "report")
# Each worker holds the whole base vocabulary and one language, so more rarely pay.
_MOST_DEFAULT_WORKERS = 8


def add_extend_options(parser: argparse.ArgumentParser, **defaults: Any) -> None:
    group = parser.add_argument_group("vocabulary")
    add_options(
        group, Config, "--method", "--size N", "--budget N", "--objective", "--min-count N", **defaults
    )
    group.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="X",
        help="A regular expression, or a file of words, that must not become a token. May be repeated.",
    )
    group.add_argument("--config", metavar="CONFIG", help="Take every other setting from this config.")
    group.add_argument(
        "--check-text",
        action="append",
        default=[],
        metavar="FILE",
        help="Text in the base's other languages, to see how much of it tokenizes differently.",
    )
    add_options(parser, Rule, "--loss-limit X")


def extend_config(arguments: argparse.Namespace, **defaults: Any) -> Config:
    """The options come first, then the keys of --config, then the command's own `defaults`."""
    config = load_config(arguments.config, shipped_size=False) if arguments.config else Config()
    keys = ("method", "size", "budget", "objective", "min_count", "frame_ms", "encoding")
    given = {key: value for key in keys if (value := getattr(arguments, key, None)) is not None}
    unset = {key: value for key, value in defaults.items() if key not in config.model_fields_set}
    filters = None if arguments.loss_limit is None else {"loss_limit": arguments.loss_limit}
    tokens = {
        "exclude": [*config.tokens.exclude, *with_word_files(arguments.exclude, Path())],
        "reserve": [*config.tokens.reserve, *arguments.reserve],
    }
    config = config.changed(filters=filters, tokens=tokens, **unset | given)
    if config.method == "recipe" and "min_count" in given:
        raise InputError("--min-count would do nothing, as the recipe keeps whole batches", "Leave it out.")
    return config


def _print_result(summary: Summary, out: Path, until: str = "report") -> None:
    print(first_screen(summary, str(out)))
    if until in ("export", "report"):
        print(f"Tokenizer: {out / 'tokenizer'}")
    if until == "report":
        print(f"Report:    {out / 'report' / 'index.html'}")
    if summary.stand_in:
        print(textwrap.fill(STAND_IN_WARNING, WIDTH))


def build_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", metavar="CONFIG", help="A TOML file, or quickstart, open, polyplex or polyplex-timings."
    )
    parser.add_argument("--languages", metavar="L,L...", help="Build only these languages.")
    parser.add_argument(
        "--method", choices=("recipe", "search"), help="How to choose tokens (default: the config's)."
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Where to write (default: build/<config name>, or <config name>-recipe).",
    )
    parser.add_argument(
        "--until",
        choices=STAGES,
        default="report",
        metavar="STAGE",
        help=f"Stop after one of: {', '.join(STAGES)}.",
    )
    parser.add_argument("--dry-run", action="store_true", help="List what would be fetched and computed.")
    parser.add_argument(
        "--workers",
        type=int,
        default=min(usable_cores(), _MOST_DEFAULT_WORKERS),
        metavar="N",
        help=f"Processes to use (default: one a core, up to {_MOST_DEFAULT_WORKERS}).",
    )


def run_build(arguments: argparse.Namespace) -> None:
    languages = (arguments.languages or "").replace(",", " ").split()
    runner = Runner(Store(), arguments.workers, arguments.dry_run)
    build = Build(configure(arguments.config, languages, arguments.method), arguments.config, runner)
    if arguments.dry_run:
        print("\n".join(plan_lines(build, STAGES[: STAGES.index(arguments.until) + 1])))
        return
    out = arguments.out or default_out(arguments.config, arguments.method)
    if summary := build.run(out, arguments.until):
        _print_result(summary, out, arguments.until)
    if arguments.until not in ("export", "report"):
        print(f"Stopped after {arguments.until}. The work is kept in {runner.store.root}.")


def extend_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help=TOKENIZER)
    add_data_arguments(parser)
    add_out(parser, "DIR", "Gets tokenizer/ and report/.")
    add_extend_options(parser)
    add_options(parser, Rule, "--frame-ms MS", "--encoding")


def run_extend(arguments: argparse.Namespace) -> None:
    if arguments.loss_limit is not None and not arguments.timings:
        raise InputError("--loss-limit would do nothing without --timings", "Leave it out.")
    config = extend_config(arguments)
    summary = extend(
        arguments.tokenizer, language_files(arguments), config, arguments.out, arguments.check_text
    )
    _print_result(summary, arguments.out)


def report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "build", type=Path, metavar="DIR", help="What `build` or `extend` wrote, or its summary.json."
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Where to write (default: beside the figures)."
    )


def run_report(arguments: argparse.Namespace) -> None:
    saved = load_report(arguments.build)
    if not saved.details:
        log.warning("There is no details.json, so the pages show no words, tokens or examples.")
    out = arguments.out or saved.folder
    with output_folder(out) as staged:
        write_pages(saved, staged)
    print(f"Report: {out / 'index.html'}")
