"""The command `init`, and the commented config and manifest that it writes."""

import argparse
import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from duplex_vocab import config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.store import atomic_file
from duplex_vocab.core.stored import CONFIG, MANIFEST
from duplex_vocab.core.tally import log
from duplex_vocab.corpora.formats import FORMATS
from duplex_vocab.measure.table_file import is_table_file
from duplex_vocab.text.languages import Language, resolve_language

# Shown for the keys that are unset by default, as TOML has no empty value.
_EXAMPLES = {
    "budget": 20000,
    "size": 65536,
    "earlier": "build/first",
    "model": "openai/whisper-small",
    "token_penalty": 10,
    "loss_limit": 1.61,
    "extends": "open",
    "revision": "main",
    "limits": "limits.json",
}
_ROLES = {
    "timings": "words with their times",
    "speech": "audio with transcripts, which Whisper aligns (needs the `align` extra)",
    "text": "spoken text or word counts; a language with only text gets estimated timings",
    "table": "a word table of `duplex-vocab table`",
}
_CONTENTS = {
    "timings": "word timings",
    "speech": "audio with transcripts",
    "text": "spoken text or word counts",
}


class OwnFiles(NamedTuple):
    language: Language
    role: str
    paths: list[Path]


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 108, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _assignment(key: str, value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        value = table
    return f"{key} = {tomlkit.item(value).as_string()}"


def _keys(settings: Settings, chosen: Mapping[str, Any]) -> Iterator[str]:
    """Each key under its description, then each table. All but the chosen keys are comments."""
    fields = type(settings).model_fields
    tables = {key: value for key in fields if isinstance(value := getattr(settings, key), Settings)}
    for key in [*chosen, *(key for key in fields if key not in chosen and key not in tables)]:
        default = getattr(settings, key)
        yield from _comment(fields[key].description or "")
        if key in chosen:
            yield _assignment(key, chosen[key])
        elif default is None:
            yield f"#{_assignment(key, _EXAMPLES.get(key, ''))} # an example: unset by default"
        else:
            yield f"#{_assignment(key, default)}"
        yield ""
    for key, table in tables.items():
        yield f"[{key}]"
        yield from _keys(table, {})


def config_text(manifest_name: str, languages: Sequence[Language]) -> str:
    chosen = {
        "format_version": CONFIG.version,
        "manifests": [manifest_name],
        "languages": [language.code for language in languages],
    }
    opening = _comment(
        "A duplex-vocab config. A key behind # shows its default: remove the # to change it. "
        'Add "open" to `manifests` for open corpora in these languages and many others.'
    )
    return "\n".join([*opening, "", *_keys(config.Config.of(), chosen)])


def _reference(path: Path, folder: Path) -> str:
    """A path that was given relative stays so, and the folder can move."""
    return (
        path.as_posix()
        if path.is_absolute()
        else Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    )


def _source_lines(files: OwnFiles, folder: Path) -> Iterator[str]:
    by_role: dict[str, list[str]] = {}
    for path in files.paths:
        by_role.setdefault("table" if is_table_file(path) else files.role, []).append(
            _reference(path, folder)
        )
    for role, references in by_role.items():
        yield from ["", *_comment(f"{files.language.name}: {_ROLES[role]}."), "[[sources]]"]
        values = {"language": files.language.code, "role": role, "files": references}
        yield from (_assignment(*each) for each in values.items())


def manifest_text(name: str, files: Sequence[OwnFiles], folder: Path) -> str:
    lines = [
        "# A duplex-vocab manifest: where a corpus lies, and on what terms. One manifest a licence.",
        _assignment("format_version", MANIFEST.version),
        _assignment("name", re.sub(r"[^\w.-]+", "-", name).strip(".-") or "own"),
        "",
        "# The report and the model card repeat these.",
        *map(_assignment, ("licence", "credit", "url", "noncommercial"), ("not stated", "", "", False)),
        "",
        "# Each source is one language in one role:",
        *(f"#   {role}: {meaning}" for role, meaning in _ROLES.items()),
        "# `files` holds files, folders and patterns with *, relative to this manifest.",
        "# A source may also have:",
        "#   reference = true, to be measured and never grown on",
        '#   options = { unit = "ms", columns = { word = "token", start = "onset" } }, for tables',
        "#   format, where its files are not recognised:",
        *(
            line.replace("# ", "#     ", 1)
            for role, names in FORMATS.items()
            for line in _comment(f"{role}: {', '.join(names)}")
        ),
    ]
    return "\n".join([*lines, *(line for each in files for line in _source_lines(each, folder)), ""])


def write_starter(path: Path, files: Sequence[OwnFiles]) -> Path:
    """Write the config at `path` and the manifest beside it, and give the manifest's path."""
    beside = path.with_suffix(".manifest.toml")
    languages = list(dict.fromkeys(each.language for each in files))
    texts = {beside: manifest_text(path.stem, files, path.parent), path: config_text(beside.name, languages)}
    for target in reversed(texts):
        if target.exists() or target.is_symlink():
            raise InputError("This file exists already", "Give another name, or remove it.", target)
    try:
        contents = {target: text.encode() for target, text in texts.items()}
    except UnicodeError:
        raise InputError("A path is not UTF-8, which TOML requires", "Rename the file or folder.") from None
    for target, content in contents.items():
        with atomic_file(target) as partial:
            partial.write_bytes(content)
    return beside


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
    for role, content in _CONTENTS.items():
        parser.add_argument(
            f"--{role}", nargs="+", metavar="FILE", help=f"Files or folders of {content}.", **shared
        )


def _own_files(given: list[tuple[str, Any]], folder: Path) -> list[OwnFiles]:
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
