"""Finding a Whisper checkpoint's files and telling which model they hold, without torch."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import checksum, digest
from duplex_vocab.corpora.fetch import Unavailable, fetch_hub_file
from duplex_vocab.text.languages import Language

Head = tuple[int, int]  # decoder layer, head

# Published weights are known by content, so that a copy in a folder gets their loss limits.
_PUBLISHED = {
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395": "openai/whisper-tiny",
    "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b": "openai/whisper-base",
    "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b": "openai/whisper-small",
    "a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95": "openai/whisper-large-v3",
    "542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1": "openai/whisper-large-v3-turbo",
}
# In the order of their tokens. Models before large-v3 lack the last.
WHISPER_LANGUAGES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su yue"
).split()
_WHISPER_CODES = {"jv": "jw", "fil": "tl", "nb": "no"}
_TOKENS_WITHOUT_LANGUAGES = 51766
_SIZES = ("d_model", "encoder_layers", "decoder_layers", "decoder_attention_heads", "num_mel_bins")
_MEND = (
    "Name a Whisper model on the hub, such as openai/whisper-base, or a folder with its config.json, "
    "generation_config.json and model.safetensors."
)


@dataclass(frozen=True)
class WhisperFiles:
    name: str
    # Covers everything that shapes the output, and no path.
    fingerprint: str
    weights: tuple[Path, ...]
    config: dict[str, Any]
    alignment_heads: tuple[Head, ...]

    @property
    def multilingual(self) -> bool:
        return bool(self.config["vocab_size"] >= 51865)

    @property
    def language_count(self) -> int:
        return int(self.config["vocab_size"]) - _TOKENS_WITHOUT_LANGUAGES + (not self.multilingual)

    def language_code(self, language: Language) -> str | None:
        """Whisper's name for the language; None if this model does not know it."""
        base = language.code.split("-")[0]
        code = _WHISPER_CODES.get(base, base)
        known = WHISPER_LANGUAGES[: self.language_count] if self.multilingual else ["en"]
        return code if code in known else None


def locate_whisper(model: str, revision: str | None = None) -> WhisperFiles:
    """The checkpoint in a folder, else from the mirror, the cache or the hub."""
    folder = Path(model).expanduser()
    if not folder.is_dir() and (folder.exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)):
        raise InputError("This is neither a folder nor a hub name", _MEND, model)

    def find(name: str) -> Path:
        if not folder.is_dir():
            return fetch_hub_file(model, name, revision)
        if not (folder / name).is_file():
            raise Unavailable(f"The model's folder has no {name}", _MEND, folder)
        return folder / name

    config = _read_object(find("config.json"))
    if config.get("model_type") != "whisper" or any(key not in config for key in (*_SIZES, "vocab_size")):
        raise InputError("This is not a Whisper model", _MEND, model)
    heads = _alignment_heads(find("generation_config.json"), config)
    try:
        weights = [find("model.safetensors")]
    except Unavailable as error:
        try:
            index = _read_object(find("model.safetensors.index.json"))
        except Unavailable:
            raise error from None
        weights = [find(Path(name).name) for name in sorted(set(index.get("weight_map", {}).values()))]
    hashes = [checksum(path) for path in weights]
    name = _PUBLISHED.get("".join(hashes))
    if name is None:
        # Loss limits go by name, so other weights must not pass for these.
        name = f"{folder.resolve().name if folder.is_dir() else model}@{digest(hashes)[:8]}"
    fingerprint = digest([hashes, heads, [config[key] for key in _SIZES]])
    return WhisperFiles(name, fingerprint, tuple(weights), config, heads)


def _alignment_heads(path: Path, config: dict[str, Any]) -> tuple[Head, ...]:
    layers, width = config["decoder_layers"], config["decoder_attention_heads"]
    every = [(layer, head) for layer in range(layers) for head in range(width)]
    listed = _read_object(path).get("alignment_heads")
    if not listed:
        return tuple(every[layers // 2 * width :])  # as openai-whisper does
    if not isinstance(listed, list) or any(not isinstance(h, list) or tuple(h) not in every for h in listed):
        mend = "Give [layer, head] pairs that this model has, or remove the key."
        raise InputError("alignment_heads names a head that the model lacks", mend, path)
    return tuple(sorted((layer, head) for layer, head in listed))


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise InputError("This is not a JSON object", "Download the model again.", path)
    return content
