"""Options that come from the settings, and those that several commands share."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.settings import from_values
from duplex_vocab.corpora.formats import FORMATS, is_format
from duplex_vocab.corpora.inputs import ColumnRole, ReadOptions
from duplex_vocab.corpora.model_files import reserved_by
from duplex_vocab.measure.language_data import LanguageFiles

Model = TypeVar("Model", bound=BaseModel)

TOKENIZER = "A hub name, a folder, a tokenizer.json or a .model file."


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types that a setting may have, but None."""
    if get_origin(annotation) in (Union, UnionType):
        for inner in get_args(annotation):
            yield from _alternatives(inner)
    elif get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif annotation is not NoneType:
        yield annotation


def add_options(
    parser: argparse._ActionsContainer, model: type[BaseModel], *usages: str, **defaults: Any
) -> None:
    """An option for each usage, such as `--frame-ms MS`, with the type and help of the setting `frame_ms`.

    One that is not given is None, or an empty list, so that it overrides no config.
    `defaults` are for the help of a command that has its own.
    """
    for usage in usages:
        flag, _, metavar = usage.partition(" ")
        key = flag.removeprefix("--").replace("-", "_")
        field = model.model_fields[key]
        types = list(_alternatives(field.annotation))
        meaning = " ".join(str(field.description).split()).replace("%", "%%")
        default = defaults.get(key, None if field.is_required() or field.default_factory else field.default)
        how: dict[str, Any] = {"metavar": metavar or None}
        if types == [bool]:
            how = {"action": "store_true", "default": None}
        elif any(get_origin(each) in (list, tuple) for each in types):
            how.update(action="append", default=[])
            meaning += " May be repeated."
        elif all(get_origin(each) is Literal for each in types):
            how["choices"] = [choice for each in types for choice in get_args(each)]
        elif types in ([int], [float]):
            how["type"] = types[0]
        if default is not None and "action" not in how:
            meaning += f" Default: {default}."
        parser.add_argument(flag, help=meaning, **how)
        parser.set_defaults(setting_keys={key, *(parser.get_default("setting_keys") or ())})


def from_options(model: type[Model], arguments: argparse.Namespace, /, **values: Any) -> Model:
    """Settings from those of `add_options` that the model has. `values` go first."""
    given = {key: getattr(arguments, key) for key in arguments.setting_keys & model.model_fields.keys()}
    return from_values(model, {key: value for key, value in given.items() if value != []} | values, _flag)


def _flag(key: str) -> str:
    return "--" + key.partition(".")[0].replace("_", "-").replace("columns", "column")


def add_out(parser: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    parser.add_argument("--out", required=True, type=Path, metavar=metavar, help=meaning)


def add_timings(parser: argparse.ArgumentParser, content: str = "timings") -> None:
    parser.add_argument(
        "timings", nargs="+", type=Path, metavar="TIMINGS", help=f"Files or folders of {content}."
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "For files that are not recognised as they are.")
    add_options(group, ReadOptions, "--format FORMAT", "--unit", "--tier TIER", "--as-written")
    add_options(group, ReadOptions, "--charset CHARSET", "--reserve STRING")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="The column, by name or by position from 1, that holds one of: "
        f"{', '.join(get_args(ColumnRole))}. May be repeated.",
    )


def reading_options(
    arguments: argparse.Namespace, language: str | None, role: str | None = None
) -> ReadOptions:
    """A command that reads several roles names one, and a format of another role is then left out."""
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
    tokenizers = getattr(arguments, "tokenizer", None) or []
    if not isinstance(tokenizers, list):
        tokenizers = [tokenizers]
    given = {key: getattr(arguments, key) for key in ("unit", "charset", "as_written")}
    given.update(format=chosen, language=language, columns=columns, tier=arguments.tier or None)
    options = from_values(ReadOptions, given, _flag)
    return options.keeping([*arguments.reserve, *reserved_by(*tokenizers)])


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", required=True, metavar="L", help="A BCP 47 code, such as ko.")
    for flag, content in (("--timings", "word timings"), ("--text", "spoken text or word counts")):
        parser.add_argument(
            flag,
            action="extend",
            nargs="+",
            default=[],
            metavar="FILE",
            help=f"Files or folders of {content}, or word tables. May be repeated.",
        )
    add_reading_arguments(parser)


def language_files(arguments: argparse.Namespace) -> LanguageFiles:
    options = [reading_options(arguments, arguments.language, role) for role in ("timings", "text")]
    return LanguageFiles.of(arguments.language, arguments.timings, arguments.text, *options)
