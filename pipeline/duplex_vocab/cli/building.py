"""The commands that make a vocabulary and its report."""

import argparse
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.cli.options import (
    TOKENIZER,
    add_data_arguments,
    add_options,
    add_rule_options,
    language_files,
    print_result,
)
from duplex_vocab.core.errors import InputError

if TYPE_CHECKING:
    from duplex_vocab.cli.starter import OwnFiles
    from duplex_vocab.config import Config

STAGES = ("fetch", "align", "prepare", "base", "characters", "grow", "score", "prune", "export", "report")
# Each worker holds the whole base vocabulary and one language, so more rarely pay.
_MOST_DEFAULT_WORKERS = 8
_ROLES = {"timings": "word timings", "speech": "audio with transcripts", "text": "spoken text or word counts"}


def add_extend_options(parser: argparse.ArgumentParser, **defaults: Any) -> None:
    from duplex_vocab.config import Config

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
    add_rule_options(parser, "loss_limit")


def extend_config(arguments: argparse.Namespace, **defaults: Any) -> "Config":
    """The options come first, then the keys of --config, then the command's own `defaults`."""
    from duplex_vocab.config import Config, load_config
    from duplex_vocab.vocab.screening import with_word_files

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


def build_arguments(parser: argparse.ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser.add_argument("config", metavar="CONFIG", help="A TOML file, or quickstart, open or polyplex.")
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
        default=min(cores, _MOST_DEFAULT_WORKERS),
        metavar="N",
        help=f"Processes to use (default: one a core, up to {_MOST_DEFAULT_WORKERS}).",
    )


def run_build(arguments: argparse.Namespace) -> None:
    """Build a vocabulary and its report from a config."""
    from duplex_vocab.build import Build, configure, default_out, plan_lines
    from duplex_vocab.core.executor import Runner
    from duplex_vocab.core.store import Store

    if arguments.workers < 1:
        raise InputError(f"--workers is {arguments.workers}", "Give 1 or more.")
    languages = (arguments.languages or "").replace(",", " ").split()
    runner = Runner(Store(), arguments.workers, arguments.dry_run)
    build = Build(configure(arguments.config, languages, arguments.method), arguments.config, runner)
    if arguments.dry_run:
        print("\n".join(plan_lines(build, STAGES[: STAGES.index(arguments.until) + 1])))
        return
    out = arguments.out or default_out(arguments.config, arguments.method)
    if summary := build.run(out, arguments.until):
        print_result(
            summary,
            out,
            {"export": ["tokenizer"], "report": ["tokenizer", "report"]}.get(arguments.until, []),
        )
    if arguments.until not in ("export", "report"):
        print(f"Stopped after {arguments.until}. The work is kept in {runner.store.root}.")


def extend_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help=TOKENIZER)
    add_data_arguments(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="Gets tokenizer/ and report/.")
    add_extend_options(parser)
    add_rule_options(parser, "frame_ms", "encoding")


def run_extend(arguments: argparse.Namespace) -> None:
    """Add a language to a Unigram tokenizer, keeping every id."""
    from duplex_vocab.extend import extend

    if arguments.loss_limit is not None and not arguments.timings:
        raise InputError("--loss-limit would do nothing without --timings", "Leave it out.")
    config = extend_config(arguments)
    summary = extend(
        arguments.tokenizer, language_files(arguments), config, arguments.out, arguments.check_text
    )
    print_result(summary, arguments.out, ["tokenizer", "report"])


def report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "build", type=Path, metavar="DIR", help="What `build` or `extend` wrote, or its summary.json."
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Where to write (default: beside the figures)."
    )


def run_report(arguments: argparse.Namespace) -> None:
    """Write a report's pages again from its saved figures."""
    from duplex_vocab.core.publish import output_folder
    from duplex_vocab.core.tally import log
    from duplex_vocab.report.pages import write_pages
    from duplex_vocab.report.summary import load_report

    saved = load_report(arguments.build)
    if not saved.details:
        log.warning("There is no details.json, so the pages show no words, tokens or examples.")
    out = arguments.out or saved.folder
    with output_folder(out) as staged:
        write_pages(saved, staged)
    print(f"Report: {out / 'index.html'}")


class _InOrder(argparse.Action):
    """Keeps these options in the order given, as each --language names the files after it."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        namespace.given = [*namespace.given, (self.option_strings[0].removeprefix("--"), values)]


def init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        default="vocab.toml",
        metavar="CONFIG",
        help="The file to write (default: vocab.toml).",
    )
    shared: dict[str, Any] = {"action": _InOrder, "dest": "given", "default": []}
    parser.add_argument(
        "--language", metavar="L", help="A BCP 47 code, for the files after it; may be repeated.", **shared
    )
    for role, content in _ROLES.items():
        parser.add_argument(
            f"--{role}", nargs="+", metavar="FILE", help=f"Files or folders of {content}.", **shared
        )


def _own_files(given: list[tuple[str, Any]], folder: Path) -> "list[OwnFiles]":
    from duplex_vocab.cli.starter import OwnFiles
    from duplex_vocab.text.languages import resolve_language

    languages = [resolve_language(value) for option, value in given if option == "language"]
    if given and given[0][0] != "language" and len(languages) != 1:
        raise InputError(f"--{given[0][0]} has no language", "Put --language L before each language's files.")
    languages = languages or [resolve_language("en")]
    files, current = [], languages[0]
    for option, value in given:
        if option == "language":
            current = resolve_language(value)
        else:
            files.append(OwnFiles(current, option, [Path(each).expanduser() for each in value]))
    without = dict.fromkeys(each for each in languages if all(own.language != each for own in files))
    return files + [OwnFiles(each, "timings", [folder / "data" / each.code / "timings"]) for each in without]


def run_init(arguments: argparse.Namespace) -> None:
    """Write a commented config and manifest for your own languages and folders."""
    from duplex_vocab.cli.starter import write_starter
    from duplex_vocab.core.tally import log

    path = Path(arguments.config).expanduser()
    if path.is_dir():
        path /= "vocab.toml"
    elif path.suffix != ".toml":
        path = path.with_name(f"{path.name}.toml")
    files = _own_files(arguments.given, path.parent)
    manifest = write_starter(path, files)
    for each in files:
        for missing in (own for own in each.paths if not own.exists() and "*" not in str(own)):
            log.warning(
                f"{missing} does not exist. Put the {each.language.name} {each.role} there, "
                f"or edit {manifest}."
            )
    print(f"Config:   {path}\nManifest: {manifest} (add the licence and the credit)")
    print(f"Then run: duplex-vocab build {shlex.quote(str(path))}")


COMMANDS = {
    "init": (init_arguments, run_init),
    "build": (build_arguments, run_build),
    "extend": (extend_arguments, run_extend),
    "report": (report_arguments, run_report),
}
