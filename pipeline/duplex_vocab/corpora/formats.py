"""The formats of each role, in the order in which they are tried."""

import difflib
import importlib
from types import ModuleType

from duplex_vocab.errors import InputError

# A format named `common-voice` in the role `speech` is the module speech/common_voice.py.
FORMATS = {
    "timings": (
        "native", "lhotse", "moshi", "rev", "assemblyai", "whisper", "json", "textgrid", "conllu",
        "youtube", "nlp", "poleval", "ctm", "table",
    ),
    "speech": ("yodas2", "fleurs", "ksponspeech", "common-voice", "librispeech", "datasets", "folder"),
    "text": (
        "yodas2", "aihub", "wikipedia", "datasets", "json", "yaml", "subtitles", "fleurs", "table",
        "counts", "opensubtitles", "lines",
    ),
}  # fmt: skip
_ALIASES = {"csv": "table", "tsv": "table"}


def is_format(role: str, name: str) -> bool:
    return _ALIASES.get(name, name) in FORMATS[role]


def check_format(role: str, name: str | None) -> None:
    if name is None or role not in FORMATS or is_format(role, name):
        return
    close = difflib.get_close_matches(name.lower(), FORMATS[role], n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise InputError(f"Unknown {role} format {name!r}", f"{hint}The formats are: {', '.join(FORMATS[role])}.")


def reader(role: str, name: str) -> ModuleType:
    check_format(role, name)
    return importlib.import_module(f"{__package__}.{role}.{_ALIASES.get(name, name).replace('-', '_')}")
