"""Finding a Whisper checkpoint's files, and refusing one that we would use wrongly. It needs no torch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import checksum, digest
from duplex_vocab.core.stored import Content, read_object
from duplex_vocab.corpora.download import Unavailable
from duplex_vocab.corpora.model_files import fetch_hub_file
from duplex_vocab.text.languages import Language, resolve_language

Head = tuple[int, int]  # decoder layer, head
WINDOW_FRAMES, POSITIONS, HEAD_SIZE = 1500, 448, 64

# Published weights are known by content, so that a copy in a folder gets their loss limits.
PUBLISHED = {
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395": "openai/whisper-tiny",
    "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b": "openai/whisper-base",
    "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b": "openai/whisper-small",
    "a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95": "openai/whisper-large-v3",
    "542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1": "openai/whisper-large-v3-turbo",
}
# In the order of their tokens. Models before large-v3 lack the last.
_LANGUAGES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su yue"
).split()
_WHISPER_CODES = {"jv": "jw", "fil": "tl", "nb": "no"}
# The id of <|notimestamps|> tells OpenAI's vocabularies apart: whether multilingual, and their languages.
_LAYOUTS = {50362: (False, 99), 50363: (True, 99), 50364: (True, 100)}
_FIRST_LANGUAGE, _TIMESTAMPS, _TEXT_TOKENS = 50259, 1501, 50256
# By whether the model is multilingual.
_TEXT_DIGESTS = {True: "5f80b5acb5e831af", False: "4c9d30e24aa2b6a8"}
_SIZES = ("d_model", "encoder_layers", "decoder_layers", "decoder_attention_heads", "num_mel_bins")
# What our network takes for granted.
_FIXED = {
    "max_source_positions": WINDOW_FRAMES,
    "max_target_positions": POSITIONS,
    "activation_function": "gelu",
    "quantization_config": None,
}
_MEND = (
    "Name a Whisper model on the hub, such as openai/whisper-base, or a folder that transformers' "
    "`save_pretrained` wrote. Merge a LoRA adapter into its model first."
)

# Takes a file's name, and raises Unavailable if the model has none such.
Find = Callable[[str], Path]


class UnknownToWhisper(InputError):
    """The model has no token for the language."""


@dataclass(frozen=True)
class WhisperFiles:
    name: str
    # Covers everything that shapes the output, and no path.
    fingerprint: str
    weights: tuple[Path, ...]
    config: dict[str, Any]
    alignment_heads: tuple[Head, ...]
    multilingual: bool
    # Of OpenAI's vocabulary. `languages` has the token of each, and of those that fine-tuning added.
    language_count: int
    languages: dict[str, int]
    # Text that fine-tuning gave tokens of its own.
    added_tokens: dict[str, int]

    def language_code(self, language: Language) -> str | None:
        """Whisper's name for the language; None if this model does not know it."""
        base = language.code.split("-")[0]
        code = _WHISPER_CODES.get(base, base)
        return code if code in (self.languages if self.multilingual else ["en"]) else None


def whisper_for(settings: AlignSettings, code: str | None) -> WhisperFiles:
    """The model of these settings, which must know the language or the one that it is heard as."""
    whisper = locate_whisper(settings.for_job(settings.transcribe).model or "", settings.revision)
    language = resolve_language(settings.heard_as.get(code or "", code or ""))
    if whisper.language_code(language) is None:
        raise UnknownToWhisper(
            f"{whisper.name} does not know {language.name} ({language.code})",
            "Align it as a related language that it knows, with --heard-as L, or in a build with "
            f'heard_as = {{ {code} = "L" }} under [align].',
        )
    return whisper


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

    config = read_object(find("config.json"))
    if config.get("model_type") != "whisper" or any(key not in config for key in (*_SIZES, "vocab_size")):
        raise InputError("This is not a Whisper model in the layout of transformers", _MEND, model)
    heads_of = dict.fromkeys(
        ("encoder_attention_heads", "decoder_attention_heads"), config["d_model"] / HEAD_SIZE
    )
    for key, value in (_FIXED | heads_of).items():
        if config.get(key, value) != value:
            raise InputError(f"This model's {key} is not Whisper's, so we cannot run it", _MEND, model)
    generation = _optional(find, "generation_config.json")
    tokens = {} if model in PUBLISHED.values() else _tokens(find)
    multilingual, count, first_added = _layout(config, generation, tokens, model)
    languages = {code: _FIRST_LANGUAGE + at for at, code in enumerate(_LANGUAGES[:count])}
    added = {}
    for text, token in (generation.get("lang_to_id", {}) | tokens).items():
        if first_added <= token < config["vocab_size"]:
            if marker := re.fullmatch(r"<\|(.*)\|>", text):
                languages[marker[1]] = token
            else:
                added[text] = token
    heads, weights = _alignment_heads(generation, config), _weights(find)
    hashes = [checksum(path) for path in weights]
    # Loss limits go by name, so other weights must not pass for the published ones.
    own_name = f"{folder.resolve().name if folder.is_dir() else model}@{digest(hashes)[:8]}"
    name = PUBLISHED.get("".join(hashes), own_name)
    fingerprint = digest([hashes, heads, [config[key] for key in _SIZES], languages, added])
    return WhisperFiles(name, fingerprint, weights, config, heads, multilingual, count, languages, added)


def _optional(find: Find, name: str) -> Content:
    try:
        return read_object(find(name))
    except Unavailable:
        return {}


def _tokens(find: Find) -> dict[str, int]:
    """Empty for a model that comes without its tokenizer."""
    if whole := _optional(find, "tokenizer.json"):
        added = {each["content"]: each["id"] for each in whole.get("added_tokens", [])}
        return dict(whole.get("model", {}).get("vocab", {})) | added
    return _optional(find, "vocab.json") | _optional(find, "added_tokens.json")


def _layout(
    config: Content, generation: Content, tokens: dict[str, int], model: str
) -> tuple[bool, int, int]:
    """Whether the model is multilingual, how many languages OpenAI gave it, and the first id after theirs."""
    by_size = config["vocab_size"] - _TIMESTAMPS - 1
    marker = tokens.get("<|notimestamps|>", generation.get("no_timestamps_token_id", by_size))
    text = sorted((token, piece) for piece, token in tokens.items() if token < _TEXT_TOKENS)
    is_known = marker in _LAYOUTS and marker <= by_size
    if not is_known or (text and not digest(text).startswith(_TEXT_DIGESTS[_LAYOUTS[marker][0]])):
        raise InputError(
            "This model's vocabulary is not OpenAI's, or its files do not say which of OpenAI's it is",
            "Use a model that only adds tokens to Whisper's, with its tokenizer's files beside it.",
            model,
        )
    return *_LAYOUTS[marker], marker + _TIMESTAMPS + 1


def _alignment_heads(generation: Content, config: Content) -> tuple[Head, ...]:
    """Without usable ones, the later half of the decoder, as in openai-whisper."""
    layers, width = config["decoder_layers"], config["decoder_attention_heads"]
    every = [[layer, head] for layer in range(layers) for head in range(width)]
    listed = generation.get("alignment_heads")
    # A distilled model keeps its teacher's list, which names layers that it lacks.
    if not listed or not isinstance(listed, list) or any(head not in every for head in listed):
        listed = every[layers // 2 * width :]
    return tuple(sorted((layer, head) for layer, head in listed))


def _weights(find: Find) -> tuple[Path, ...]:
    failures = []
    for name in ("model.safetensors", "pytorch_model.bin"):
        try:
            return (find(name),)
        except Unavailable as failure:
            failures.append(failure)
        if parts := _optional(find, f"{name}.index.json").get("weight_map"):
            return tuple(find(Path(part).name) for part in sorted(set(parts.values())))
    raise failures[0]
