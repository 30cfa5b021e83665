"""Finding a model's or a tokenizer's files: in a folder, in the mirror, or on the hub."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import is_writable
from duplex_vocab.core.stored import TOKENIZER_CONFIG
from duplex_vocab.corpora.download import Missing, Unavailable, asking_the_hub, hub_cache, mirror_folder

_FILE_NAMES = (
    "tokenizer.json",
    "tokenizer_spm_32k_3.model",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MEND = "Give a hub name, a folder, a tokenizer.json or a SentencePiece .model file."


def fetch_hub_file(repo: str, path: str, revision: str | None = None) -> Path:
    """A model's file from the mirror, else the hub's own cache, else the hub."""
    if (mirrored := mirror_folder("huggingface", repo, path)) and mirrored.is_file():
        return mirrored
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    own = Path(constants.HF_HUB_CACHE)
    cache = own if is_writable(own) else hub_cache()
    with asking_the_hub(f"{repo}/{path}"):
        for each in (own, cache):
            with suppress(PermissionError):
                if isinstance(cached := try_to_load_from_cache(repo, path, each, revision), str):
                    return Path(cached)
        return Path(hf_hub_download(repo, path, revision=revision, cache_dir=cache))


def _hub_name(name: str | Path, mend: str) -> str:
    """For a name that is no file or folder here."""
    path = Path(name).expanduser()
    if path.suffix in (".safetensors", ".json", ".model") or not _HUB_NAME.fullmatch(str(name)):
        raise InputError("No such file or folder", mend, path)
    return str(name)


def model_file(model: str | Path, name: str) -> Path | None:
    """The file `name` of a folder, beside a file, or of a hub repository; None if it has none."""
    path = Path(model).expanduser()
    if path.exists():
        found = (path if path.is_dir() else path.parent) / name
        return found if found.is_file() else None
    try:
        return fetch_hub_file(_hub_name(model, "Give a path that exists, or a hub name."), name)
    except Unavailable:
        return None


def not_a_tokenizer(path: Path, error: Exception) -> InputError:
    mend = "Give a tokenizer.json or a SentencePiece .model file; if it is one, download it again."
    return InputError(f"Not a tokenizer that can be loaded ({error})", mend, path)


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
    return _hub_tokenizer(_hub_name(name, _MEND))


def stated_beside(path: Path, key: str) -> Any:
    """A key of the tokenizer_config.json beside a tokenizer's file; None without one."""
    config = path.with_name("tokenizer_config.json")
    return TOKENIZER_CONFIG.load(config).get(key) if config.is_file() else None


def reserved_by(*names: str | Path) -> tuple[str, ...]:
    """The strings that these tokenizers reserve."""
    lists = [stated_beside(locate_tokenizer(name), "reserve") for name in names]
    return tuple(dict.fromkeys(str(string) for each in lists if isinstance(each, list) for string in each))


def _hub_tokenizer(repo: str) -> Path:
    failures = []
    for file in _FILE_NAMES:
        try:
            return fetch_hub_file(repo, file)
        except Unavailable as failure:
            failures.append(failure)
    refused = next((each for each in failures if not isinstance(each, Missing)), None)
    problem, mend = (refused.problem, refused.mend) if refused else ("It has none", _MEND)
    raise InputError(f"'{repo}' is no file or folder here, and the hub gave no tokenizer. {problem}", mend)
