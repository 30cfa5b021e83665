"""Write a commented config and manifest for your own languages and folders."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.errors import InputError

if TYPE_CHECKING:
    from duplex_vocab.cli.starter import OwnFiles

_ROLES = {"timings": "word timings", "speech": "audio with transcripts", "text": "spoken text or word counts"}


class _InOrder(argparse.Action):
    """Keeps these options in the order given, as each --language names the files after it."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        namespace.given = [*namespace.given, (self.option_strings[0].removeprefix("--"), values)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        default="vocab.toml",
        metavar="CONFIG",
        help="the file to write (default: vocab.toml)",
    )
    shared: dict[str, Any] = {"action": _InOrder, "dest": "given", "default": []}
    parser.add_argument(
        "--language", metavar="L", help="a BCP 47 code, for the files after it; may be repeated", **shared
    )
    for role, content in _ROLES.items():
        parser.add_argument(
            f"--{role}", nargs="+", metavar="FILE", help=f"files or folders of {content}", **shared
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


def run(arguments: argparse.Namespace) -> None:
    from duplex_vocab.cli.starter import write_starter
    from duplex_vocab.tally import log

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
