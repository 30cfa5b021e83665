"""JSON and JSON Lines. The text is at a dotted path, such as `messages.message`, through any lists."""

from collections.abc import Iterator
from typing import Any

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile, peek, shown
from duplex_vocab.corpora.text.text_columns import NAMES

_KEYS = NAMES["text"]


def recognises(file: InputFile) -> bool:
    return file.is_json


def _find_path(value: Any) -> list[str] | None:
    """The shallowest path to a string under one of the usual keys."""
    level: list[tuple[list[str], Any]] = [([], value)]
    for _ in range(size_limits.NESTING):
        below: list[tuple[list[str], Any]] = []
        for path, item in level:
            if isinstance(item, list):
                below += [(path, inner) for inner in item[:1]]
            elif isinstance(item, dict):
                texts = {
                    key.lower(): key
                    for key, inner in item.items()
                    if isinstance(peek(inner, 0) or inner, str)
                }
                if key := next((texts[usual] for usual in _KEYS if usual in texts), None):
                    return [*path, key]
                below += [([*path, key], inner) for key, inner in item.items()]
        level = below
    return None


def _follow(record: Any, path: list[str]) -> list[Any]:
    found = [record]
    for key in path:
        values = [peek(item, key) for item in found]
        found = [inner for value in values for inner in (value if isinstance(value, list) else [value])]
    return found


def read(file: InputFile) -> Iterator[TextLine]:
    paths = [str(column).split(".") for column in file.options.columns_for("text")]
    groups = [str(column).split(".") for column in file.options.columns_for("recording")]
    number = 0
    for line, value in file.json_values():
        for record in value if isinstance(value, list) else [value]:
            number += 1
            if not paths:
                path = [] if isinstance(record, str) else _find_path(record)
                if path is None:
                    problem = f"Found no text in {shown(record)}"
                    raise file.fault(problem, "Name its key or dotted path (--column text=turns.said).", line)
                paths = [path]
            texts = [text for path in paths for text in _follow(record, path)]
            if not all(isinstance(text, str) for text in texts):
                problem = f"Record {number} has no text at {shown('.'.join(paths[0]))}"
                file.skip(problem, "Mend the record, or name the right path (--column text=...).", line)
                continue
            lines = [part for text in texts for part in text.split("\n") if part]
            document = f"{file.stem}#{number}" if len(lines) > 1 else None
            if groups:
                document = str(peek(record, *groups[0]))
            for text in lines:
                yield TextLine(text, document=document)
