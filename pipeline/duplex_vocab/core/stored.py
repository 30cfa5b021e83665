"""The formats that users store, and their one loader. No other module knows of an older version."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duplex_vocab.core.errors import DOCUMENT_CHARACTERS, InputError

Content = dict[str, Any]


def read_document(path: Path | str) -> str:
    """A JSON or TOML file's text: UTF-8, or the UTF-16 that a Windows shell redirects to."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(DOCUMENT_CHARACTERS + 1)
    except OSError as error:
        raise InputError(error.strerror or str(error), "Check the path.", path) from None
    if len(data) > DOCUMENT_CHARACTERS:
        raise InputError(f"The file is over {DOCUMENT_CHARACTERS:,} bytes long", "Check the path.", path)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise InputError("This is not UTF-8 text", "Save it as UTF-8.", path, line) from None


def read_object(path: Path | str, mend: str = "Mend it or download it again.") -> Content:
    """The JSON object in a file, such as a model's config."""
    content = _parse_json(read_document(path), path, mend)
    if not isinstance(content, dict):
        raise InputError("Not a JSON object", mend, path)
    return content


def _parse_json(text: str, path: Path | str, mend: str) -> Any:
    try:
        return json.loads(text, parse_constant=int)  # int refuses NaN and Infinity
    except json.JSONDecodeError as error:
        raise InputError(f"Not valid JSON: {error.msg}", mend, path, error.lineno) from None
    except (ValueError, RecursionError):
        raise InputError("Not valid JSON: a value is out of range or nested too deeply", mend, path) from None


def _parse_toml(text: str, path: Path | str, mend: str) -> Any:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("The values are nested too deeply", "Flatten them.", path) from None
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise InputError(f"Not valid TOML: {problem}", mend, path, int(line[1]) if line else None) from None


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    # What to do about a damaged file.
    mend: str = "Write it again."
    version_key: str = "format_version"
    parse: Callable[[str, Path | str, str], Any] = _parse_json
    # Turns what any release wrote into what this one writes. It must leave the latter as it is.
    migrate: Callable[[Any], Any] | None = None

    @property
    def stamp(self) -> dict[str, int]:
        """The entry by which a file states its version."""
        return {self.version_key: self.version}

    def check_version(self, stated: object, path: Path | str, line: int | None = None) -> None:
        """For formats that are read as a stream; `load` calls it for the others."""
        if not re.fullmatch(r"[0-9]{1,9}", str(stated)):
            raise InputError(f"{self.version_key} is {stated!r:.40}, not a version", self.mend, path, line)
        if int(str(stated)) > self.version:
            problem = f"This {self.name} has the newer format {stated}, and we read up to {self.version}"
            raise InputError(problem, "Upgrade duplex-vocab.", path, line)

    def load(self, path: Path | str) -> Content:
        """The file's content as this release would write it. `settings.validate` makes a model of it."""
        text = read_document(path)
        content = self.parse(text, path, self.mend)
        if isinstance(content, dict) and self.version_key in content:
            # First, or a newer format's keys would be taken for misspellings.
            line = 1 + text.count("\n", 0, text.find(self.version_key))
            self.check_version(content[self.version_key], path, line)
        try:
            if self.migrate:
                content = self.migrate(content)
        except (KeyError, TypeError, AttributeError):
            content = None
        if not isinstance(content, dict):
            raise InputError(f"This is not a {self.name}", self.mend, path)
        return content


def _name_turbo(content: Content) -> Content:
    """0.1.0 did not know Whisper turbo's weights, and named them by their folder and this hash."""
    for limit in content["limits"]:
        if limit.get("model", "").endswith("@261c6545"):
            limit["model"] = "openai/whisper-large-v3-turbo"
    return content


def _add_fingerprints(content: Content | list[str]) -> Content:
    """The first release listed the names alone."""
    return dict.fromkeys(content) if isinstance(content, list) else content


_MEND_TOML = "Mend the syntax: text goes in quotes, and a path with backslashes in single quotes."
_MEND_REPORT = (
    "Give the folder that `build`, `extend` or `adapt` wrote, or run it again: finished work is kept."
)

CONFIG = Format("config", 1, _MEND_TOML, parse=_parse_toml)
MANIFEST = Format("manifest", 1, _MEND_TOML, parse=_parse_toml)
TIMINGS = Format("file of timings", 1)
WORD_TABLE = Format(
    "word table",
    1,
    "Write the table again with `duplex-vocab table`, or see docs/formats.md.",
    "duplex_vocab_word_table",
)
LOSS_LIMITS = Format(
    "file of loss limits", 1, "Write the file with `duplex-vocab calibrate`.", migrate=_name_turbo
)
TOKENIZER_CONFIG = Format("tokenizer", 1, "Mend it or download it again.", "duplex_vocab_format")
SUMMARY = Format("report", 1, _MEND_REPORT)
DETAILS = Format("report", 1, _MEND_REPORT)
# An output folder's record of the files that we put there, each with its fingerprint or None.
WRITTEN_FILES = Format("list of written files", 1, migrate=_add_fingerprints)
GROWN_WITH = Format("record of a tokenizer's options", 1, "Delete it.")

# Written for users' programs, and never read back.
HEAD_MAPS = Format("head.json", 1)
TEXT_STREAMS = Format("file of text streams", 1)
MEASUREMENT = Format("result of `measure`", 1)
COMPARISON = Format("result of `compare`", 1)
TIMING_SCORES = Format("result of `score-timings`", 1)
