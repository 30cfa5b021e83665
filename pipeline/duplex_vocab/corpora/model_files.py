"""Finding a tokenizer's file from what a user typed."""

import re
from pathlib import Path
from typing import Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.stored import TOKENIZER_CONFIG

_FILE_NAMES = (
    "tokenizer.json",
    "tokenizer_spm_32k_3.model",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_MEND = "Give a hub name, a folder, a tokenizer.json or a SentencePiece .model file."


def locate_tokenizer(name: str | Path) -> Path:
    """The tokenizer.json or SentencePiece model of a file, a folder (a build's too) or a hub name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        known = [folder / file for folder in (path, path / "tokenizer") for file in _FILE_NAMES]
        for candidate in [*known, *sorted(path.glob("*.model"))]:
            if candidate.is_file():
                return candidate
        raise InputError("This folder holds no tokenizer", _MEND, path)
    if path.suffix in (".json", ".model") or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", str(name)):
        raise InputError("No such file or folder", _MEND, path)
    return _fetch(str(name))


def stated_beside(path: Path, key: str) -> Any:
    """A key of the tokenizer_config.json beside a tokenizer's file; None without one."""
    config = path.with_name("tokenizer_config.json")
    return TOKENIZER_CONFIG.load(config).get(key) if config.is_file() else None


def reserved_by(*names: str | Path) -> tuple[str, ...]:
    """The strings that these tokenizers reserve."""
    lists = [stated_beside(locate_tokenizer(name), "reserve") for name in names]
    return tuple(dict.fromkeys(str(string) for each in lists if isinstance(each, list) for string in each))


def _fetch(repo: str) -> Path:
    from duplex_vocab.corpora.fetch import Missing, Unavailable, fetch_hub_file

    failures = []
    for file in _FILE_NAMES:
        try:
            return fetch_hub_file(repo, file)
        except Unavailable as failure:
            failures.append(failure)
    refused = next((each for each in failures if not isinstance(each, Missing)), None)
    problem, mend = (refused.problem, refused.mend) if refused else ("It has none", _MEND)
    raise InputError(f"'{repo}' is no file or folder here, and the hub gave no tokenizer. {problem}", mend)
