"""TOML files checked against a model, with errors that name the line and the mend."""

import difflib
import tomllib
import typing
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import regex
from pydantic import BaseModel, ConfigDict, ValidationError

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_whole

# The common ground of every table of settings.


class Settings(BaseModel):
    """Refuses unknown keys; a field's docstring is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings from a command's options or a function's arguments; None means the default."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
        mend = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
        raise InputError(f"Bad value {fault['input']!r} for {'.'.join(map(str, fault['loc']))}", f"{mend}.")


Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]

_HEADER = regex.compile(r"\s*(\[\[?)([^\[\]=,]+)\]\]?\s*(#.*)?")
_KEY = regex.compile(r"""\s*([\w"'. -]+?)\s*=""")


def load_toml(path: Path | str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_whole(path))
    except RecursionError:
        raise InputError("The values are nested too deeply", "Flatten them.", path) from None
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = regex.match(r"line (\d+)", place)
        mend = "Mend the syntax: text goes in quotes, and a path with backslashes in single quotes."
        raise InputError(f"Not valid TOML: {problem}", mend, path, int(line[1]) if line else None) from None


def load_versioned_toml(path: Path | str, newest: int) -> dict[str, Any]:
    """Refuses a newer format before any of its unknown keys can be taken for a misspelling."""
    content = load_toml(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > newest:
        problem = f"The file has format {version}, and this version reads up to {newest}"
        raise InputError(problem, "Upgrade duplex-vocab.", path, find_line(path, ["format_version"]))
    return content


def validate_toml(path: Path | str, model: type[Model], content: dict[str, Any] | None = None) -> Model:
    """The file as a model. Pass `content` where it was loaded and changed already."""
    try:
        return model.model_validate(load_toml(path) if content is None else content)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    location = fault["loc"]
    key = ".".join(part for part in location if isinstance(part, str) and regex.fullmatch(r"[\w-]+", part))
    if fault["type"] == "extra_forbidden":
        known = _known_keys(model, location[:-1])
        close = difflib.get_close_matches(str(location[-1]), known, n=1)
        problem = f"Unknown key {key or location[-1]!r}"
        mend = f"Did you mean '{close[0]}'?" if close else f"The keys here are: {', '.join(known)}."
    elif fault["type"] == "missing":
        problem, mend = f"The key '{key}' is missing", "Add it."
    else:
        shown = "" if isinstance(fault["input"], dict) else f" {repr(fault['input'])[:60]}"
        problem = f"Bad value{shown} for '{key}'" if key else "Bad settings"
        mend = (
            fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".") + "."
        )
    raise InputError(problem, mend, path, find_line(path, location))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not typing.get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _models_in(inner)


def _known_keys(model: type[BaseModel], location: Location) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for depth, part in enumerate(location):
        if isinstance(part, str) and part in fields:
            for inner in _models_in(fields[part].annotation):
                return _known_keys(inner, location[depth + 1 :])
    return list(fields)


def find_line(path: Path | str, location: Location) -> int | None:
    """The line of the key at this location, or of the nearest table around it."""
    table: list[str | int] = []
    arrays: Counter[tuple[str | int, ...]] = Counter()
    best, best_depth = None, 0
    for number, line in enumerate(read_whole(path).split("\n"), 1):
        if header := _HEADER.fullmatch(line):
            table = []
            names = _dotted(header[2])
            for depth, name in enumerate(names, 1):
                table.append(name)
                if header[1] == "[[" and depth == len(names):
                    arrays[tuple(table)] += 1
                if arrays[tuple(table)]:
                    table.append(arrays[tuple(table)] - 1)
            here = table
        elif key := _KEY.match(line):
            here = [*table, *_dotted(key[1])]
        else:
            continue
        depth = min(len(here), len(location))
        if depth > best_depth and here[:depth] == list(location[:depth]):
            best, best_depth = number, depth
    return best


def _dotted(key: str) -> list[str]:
    return [part.strip().strip("\"'") for part in key.split(".")]
