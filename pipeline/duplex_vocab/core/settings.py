"""Settings and stored files checked against a model, with errors that name the key, the line and the mend."""

import difflib
import typing
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import regex
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.stored import Content, read_document

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]

_HEADER = regex.compile(r"\s*(\[\[?)([^\[\]=,]+)\]\]?\s*(#.*)?")
_KEY = regex.compile(r"""\s*([\w"'. -]+?)\s*=""")


class Settings(BaseModel):
    """Refuses unknown keys; a field's docstring is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings from a command's options or a function's arguments."""
        return from_values(cls, values)


def from_values(model: type[Model], values: dict[str, Any], label: Callable[[str], str] = str) -> Model:
    """None means the default. `label` gives a key's name for an error."""
    try:
        return model(**{key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        raise InputError("These settings do not go together", _advice(fault))
    key = label(".".join(map(str, fault["loc"])))
    raise InputError(f"Bad value {fault['input']!r} for {key}", _advice(fault))


def _advice(fault: ErrorDetails) -> str:
    """Pydantic's complaint, as a sentence that says what to give."""
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".") + "."


def validate(path: Path | str, model: type[Model], content: Content) -> Model:
    """The content of a stored file as a model."""
    try:
        return model.model_validate(content)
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
        value = "" if isinstance(fault["input"], dict) else f" {fault['input']!r:.60}"
        problem, mend = f"Bad value{value} for '{key:.100}'" if key else "Bad settings", _advice(fault)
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
    """In TOML, the line of the key at this location, or of the nearest table around it."""
    table: list[str | int] = []
    arrays: Counter[tuple[str | int, ...]] = Counter()
    best, best_depth = None, 0
    for number, line in enumerate(read_document(path).split("\n"), 1):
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
