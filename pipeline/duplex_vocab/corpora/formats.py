"""The formats of each role, in the order in which they are tried."""

import difflib

from duplex_vocab.core.errors import InputError

FORMATS = {
    "timings": (
        "native", "lhotse", "moshi", "rev", "assemblyai", "deepgram", "amazon", "google", "whisper-cpp",
        "json3", "mfa", "whisper", "json", "textgrid", "elan", "conllu", "youtube", "nlp", "poleval", "ctm",
        "table",
    ),
    "speech": ("yodas2", "fleurs", "ksponspeech", "common-voice", "librispeech", "datasets", "folder"),
    "text": (
        "yodas2", "aihub", "wikipedia", "datasets", "json", "yaml", "subtitles", "fleurs", "table",
        "counts", "opensubtitles", "lines",
    ),
}  # fmt: skip
ALIASES = {"csv": "table", "tsv": "table", "eaf": "elan", "aws": "amazon", "whisper.cpp": "whisper-cpp"}


def is_format(role: str, name: str) -> bool:
    return ALIASES.get(name, name) in FORMATS[role]


def check_format(role: str, name: str | None) -> None:
    if name is None or role not in FORMATS or is_format(role, name):
        return
    close = difflib.get_close_matches(name.lower(), FORMATS[role], n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise InputError(f"Unknown {role} format {name!r}", f"{hint}The formats are: {', '.join(FORMATS[role])}.")
