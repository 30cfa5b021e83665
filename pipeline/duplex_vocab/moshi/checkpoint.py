"""A Moshi or PersonaPlex checkpoint: its weights, config and tokenizer.

The weights are read and written a stretch at a time. The safetensors library saves only from tensors that
are all in memory, and a checkpoint may not fit.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.stored import read_object
from duplex_vocab.corpora.model_files import model_file
from duplex_vocab.vocab.tokenizer_files import Json
from duplex_vocab.vocab.unigram import read_model

WEIGHTS_NAME, CONFIG_NAME, TOKENIZER_NAME = "model.safetensors", "config.json", "tokenizer.model"
MIMI_NAME = "tokenizer-e351c8d8-checkpoint125.safetensors"
HELIUM_NAME = "tokenizer_spm_32k_3.model"
# The tensors that have a row a text id. An embedding has one more, for the opening id.
EMBEDDINGS = ("text_emb.weight", "depformer_text_emb.weight")
HEAD = ("text_linear.weight", "text_linear.bias")
# The keys of the config that are read here. The rest are passed on.
_KEY_TYPES: dict[str, type] = {
    **dict.fromkeys(("text_card", "text_card_out"), int),
    **dict.fromkeys(("moshi_name", "mimi_name", "mimi_config_name", "tokenizer_name"), str),
}

# Moshi 7B and PersonaPlex ship without their settings, which the loaders have built in. A config
# replaces those whole, so ours has to state them. These are the values in moshi 0.2.13.
MOSHI_7B: Json = {
    "dim": 4096,
    "text_card": 32000,
    "existing_text_padding_id": 3,
    "n_q": 16,
    "dep_q": 8,
    "card": 2048,
    "num_heads": 32,
    "num_layers": 32,
    "hidden_scale": 4.125,
    "causal": True,
    "layer_scale": None,
    "context": 3000,
    "max_period": 10000,
    "gating": "silu",
    "norm": "rms_norm_f32",
    "positional_embedding": "rope",
    "depformer_dim": 1024,
    "depformer_dim_feedforward": 4224,
    "depformer_num_heads": 16,
    "depformer_num_layers": 6,
    "depformer_layer_scale": None,
    "depformer_multi_linear": True,
    "depformer_context": 8,
    "depformer_max_period": 10000,
    "depformer_gating": "silu",
    "depformer_pos_emb": "none",
    "depformer_weights_per_step": True,
    "delays": [0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1],
}

# PersonaPlex's depth transformer has 16 steps: Moshi's 8 codebooks, and then the user's 8.
_OWN_STEPS = 8
_OF_ONE_STEP = re.compile(
    r"(linears|depformer_(?:in|norms|emb)|depformer\.layers\.\d+\.(?:gating|self_attn\.(?:in|out)_projs))\.(\d+)\."
)
# Older checkpoints stack the steps' attention weights in one tensor.
_OF_ALL_STEPS = re.compile(r"depformer\.layers\.\d+\.self_attn\.(in_proj[._]|out_proj\.)weight")
# Kyutai's loader gives Mimi a codebook for each step, or with this key for every other one.
TWO_STREAMS: Json = {"tts_config": {"multistream": True}}

Floats = npt.NDArray[np.float32]

# numpy has no bfloat16, whose bits are the upper half of a float32's.
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 256
_HEADER_BYTES = 100_000_000  # the format's own limit
_MADE_BY = {"format": "pt", "made_by": "duplex-vocab"}


class LazyTensor(NamedTuple):
    """A tensor whose bytes are yet to be read or computed."""

    dtype: str
    shape: tuple[int, ...]
    size: int
    chunks: Iterable[bytes]


class Blend(NamedTuple):
    """A new row, as a weighted sum of old ones."""

    ids: npt.NDArray[np.int32]
    weights: Floats


class RowMatrix:
    """A float tensor on disk, by rows. Only the rows that are asked for are read."""

    def __init__(self, path: Path, offset: int, dtype: str, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = dtype, shape
        self.stored = np.asarray(np.memmap(path, _STORED_AS[dtype], "r", offset, shape))

    def __len__(self) -> int:
        return self.shape[0]

    def floats(self, rows: Any) -> Floats:
        stored = self.stored[rows]
        if self.dtype == "BF16":
            return (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(np.float32)

    def encode(self, values: Floats) -> bytes:
        """The values as this table stores them, rounded to the nearest and ties to even."""
        if self.dtype == "BF16":
            bits = values.view(np.uint32)
            return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2").tobytes()
        return values.astype(self.stored.dtype).tobytes()

    def rows(self, ids: npt.NDArray[np.int64]) -> Iterator[bytes]:
        """Bit for bit."""
        for start in range(0, len(ids), _CHUNK_ROWS):
            yield self.stored[ids[start : start + _CHUNK_ROWS]].tobytes()

    def grown(self, kept: int, blends: Sequence[Blend | None]) -> Iterator[bytes]:
        """The first `kept` rows, then a row a blend. Without a blend, the mean of the kept rows."""
        yield from self.rows(np.arange(kept))
        starts = range(0, kept, _CHUNK_ROWS)
        mean = (
            sum(self.floats(slice(start, min(start + _CHUNK_ROWS, kept))).sum(0) for start in starts) / kept
        )
        for start in range(0, len(blends), _CHUNK_ROWS):
            rows = [
                mean if blend is None else blend.weights @ self.floats(blend.ids)
                for blend in blends[start : start + _CHUNK_ROWS]
            ]
            yield self.encode(np.array(rows, np.float32))

    def with_rows(self, rows: int, chunks: Iterable[bytes]) -> LazyTensor:
        return LazyTensor(self.dtype, (rows, *self.shape[1:]), rows * self.stored[:1].nbytes, chunks)


class TensorFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            try:
                header = json.loads(file.read(length if length <= _HEADER_BYTES else 0))
                self.metadata: dict[str, str] = dict(header.pop("__metadata__", None) or {})
                self._entries: dict[str, Any] = {
                    name: (entry["dtype"], tuple(entry["shape"]), *map(int, entry["data_offsets"]))
                    for name, entry in header.items()
                }
                self._data = 8 + length
                size = self._data + max(end for _, _, _, end in self._entries.values())
            except (ValueError, KeyError, TypeError, AttributeError):
                raise InputError(
                    "Not a safetensors file",
                    "Give the weights as safetensors; if they are, download them again.",
                    path,
                ) from None
        if size != (actual := path.stat().st_size):
            raise InputError(f"The file has {actual:,} bytes, not {size:,}", "Download it again.", path)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entries, key=lambda name: self._entries[name][2:]))

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    @property
    def is_ours(self) -> bool:
        return self.metadata.get("made_by") == _MADE_BY["made_by"]

    def table(self, name: str) -> RowMatrix:
        dtype, shape, start, end = self._entries[name]
        if dtype not in _STORED_AS:
            raise InputError(
                f"{name} is quantized ({dtype})", "Use the bf16 weights, and quantize afterwards.", self.path
            )
        if not shape or not 0 < math.prod(shape) * np.dtype(_STORED_AS[dtype]).itemsize == end - start:
            raise InputError(f"{name} does not fill its shape {shape}", "Download the file again.", self.path)
        return RowMatrix(self.path, self._data + start, dtype, shape)

    def unchanged(self, name: str) -> LazyTensor:
        dtype, shape, start, end = self._entries[name]
        return LazyTensor(dtype, shape, end - start, self._read(start, end))

    def first_half(self, name: str) -> LazyTensor:
        """The first half of the rows."""
        dtype, (rows, *rest), start, end = self._entries[name]
        size = (end - start) // 2
        return LazyTensor(dtype, (rows // 2, *rest), size, self._read(start, start + size))

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self._data + start)
            for position in range(start, end, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, end - position))


def write_tensors(path: Path, tensors: Mapping[str, LazyTensor], metadata: Mapping[str, str]) -> None:
    """Holds one chunk at a time."""
    header: dict[str, Any] = {"__metadata__": {**metadata, **_MADE_BY}}
    total = 0
    for name, (dtype, shape, size, _) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (total, total + size)}
        total += size
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    progress = tqdm(total=total, desc=path.name, unit="B", unit_scale=True, disable=None)
    with path.open("wb") as file, progress:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for name, tensor in tensors.items():
            start = file.tell()
            for chunk in tensor.chunks:
                progress.update(file.write(chunk))
            if file.tell() - start != tensor.size:
                raise InputError(f"The source of {name} changed while it was read", "Run the command again.")


@dataclass(frozen=True)
class Checkpoint:
    # The folder, file or hub name beside which its other files are looked for.
    home: str | Path
    weights: TensorFile
    config: Json
    config_path: Path | None

    def tokenizer_path(self) -> Path:
        name = self.config.get("tokenizer_name", HELIUM_NAME)
        if found := model_file(self.home, name):
            return found
        raise InputError(
            f"The checkpoint's tokenizer, {name}, is not beside it",
            "Name the SentencePiece model that it was trained with: --old-tokenizer FILE.",
            self.home,
        )

    def read_tokenizer(self, path: Path) -> Any:
        """The SentencePiece model at `path`, if the weights have a row for each of its pieces."""
        model = read_model(path)
        size, rows = len(model.pieces), len(self.weights.table(HEAD[0]))
        if rows not in (size, -(-size // 128) * 128):
            raise InputError(
                f"This tokenizer has {size:,} tokens, and the checkpoint's text head has {rows:,} rows",
                "Name the SentencePiece model that the checkpoint was trained with.",
                path,
            )
        return model


def check_same_ids(old: Any, pieces: Sequence[str], tokenizer: str | Path) -> None:
    """Refuse a tokenizer that does not begin with the checkpoint's pieces."""
    mend = "Build on the checkpoint's own tokenizer, or extend it with `duplex-vocab extend`."
    for id_, (entry, piece) in enumerate(zip(old.pieces, pieces, strict=False)):
        if entry.piece != piece:
            problem = f"Id {id_} is {piece!r} here and {entry.piece!r} in the checkpoint's tokenizer"
            raise InputError(problem, mend, tokenizer)
    if len(pieces) < len(old.pieces):
        problem = f"It has {len(pieces):,} tokens, fewer than the checkpoint's {len(old.pieces):,}"
        raise InputError(problem, mend, tokenizer)


def check_output(out: Path, names: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """Refuse to write among the inputs, or over weights that were not written here."""
    present = [path for path in inputs if path is not None]
    mend = "Choose a new folder for --out."
    if out.is_dir() and any(out.samefile(path.parent) for path in present):
        raise InputError("The output folder holds an input", mend, out)
    for target in filter(Path.exists, (out / name for name in names)):
        if any(target.samefile(path) for path in present):
            raise InputError("This output file is also an input", mend, target)
        if target.name in (WEIGHTS_NAME, "head.safetensors") and not _is_ours(target):
            raise InputError("The output folder holds other weights", mend, target)


def _is_ours(path: Path) -> bool:
    try:
        return TensorFile(path).is_ours
    except InputError:
        return False


def _numbered(weights: TensorFile, pattern: str) -> int:
    return next(number for number in count() if pattern.format(number) not in weights)


def _built_in_config(weights: TensorFile, stated: Json) -> Json:
    layers = _numbered(weights, "transformer.layers.{}.norm1.alpha")
    if (weights.table(EMBEDDINGS[0]).shape[1], layers) != (MOSHI_7B["dim"], MOSHI_7B["num_layers"]):
        raise InputError(
            "No config gives this model's settings, and it is not Moshi 7B",
            "Name the config.json that Kyutai's loader reads it with: --config FILE.",
            weights.path,
        )
    # Kyutai's loader stops at any other key, such as PersonaPlex's "version".
    kept = {key: value for key, value in stated.items() if key == "model_type" or key.endswith("_name")}
    return MOSHI_7B | {"dep_q": _numbered(weights, "linears.{}.weight")} | kept


def _check_tables(weights: TensorFile, config: Json) -> None:
    text_card = (MOSHI_7B | config)["text_card"]
    wanted = dict.fromkeys(EMBEDDINGS, text_card + 1)
    wanted |= dict.fromkeys(HEAD, config.get("text_card_out") or text_card)
    for name, rows in wanted.items():
        if name in weights and len(weights.table(name)) != rows:
            raise InputError(
                f"{name} has {len(weights.table(name)):,} rows, and the config implies {rows:,}",
                "Name the config.json that belongs to these weights: --config FILE.",
                weights.path,
            )


def _read_config(path: Path | None) -> Json:
    stated = read_object(path) if path else {}
    config = {key: value for key, value in stated.items() if value is not None or key not in _KEY_TYPES}
    for key, kind in _KEY_TYPES.items():
        if not isinstance(config.get(key, kind()), kind):
            mend = "Give a whole number." if kind is int else "Give a file name."
            raise InputError(f"`{key}` cannot be {config[key]!r}", mend, path)
    if config.get("lora") or config.get("lora_name"):
        raise InputError(
            "This checkpoint has LoRA adapters, which are sized for its old vocabulary",
            "Merge them into the weights first, and set `lora` to false.",
            path,
        )
    return config


def open_checkpoint(name: str | Path, config_path: Path | None = None) -> Checkpoint:
    """The checkpoint in a folder, a safetensors file or a hub repository. No tensor is read yet."""
    config_path = config_path or model_file(name, CONFIG_NAME)
    config = _read_config(config_path)
    given, weights_name = Path(name).expanduser(), config.get("moshi_name", WEIGHTS_NAME)
    path = given if given.is_file() else model_file(name, weights_name)
    if path is None:
        raise InputError(
            f"Could not find {weights_name} there",
            "Give the checkpoint's folder or its safetensors file. For a gated model, run `hf auth login`.",
            name,
        )
    weights = TensorFile(path)
    if EMBEDDINGS[0] not in weights or HEAD[0] not in weights:
        raise InputError(
            f"The weights lack {EMBEDDINGS[0]} or {HEAD[0]}",
            "Give a checkpoint in the layout of Kyutai's moshi package, such as kyutai/moshiko-pytorch-bf16.",
            path,
        )
    if "delays" not in config:  # no model can be built without this key
        config = _built_in_config(weights, config)
    _check_tables(weights, config)
    return Checkpoint(name, weights, config, config_path)


def predicts_user_stream(config: Json) -> bool:
    is_tts = config.get("tts_config") not in (None, {}, TWO_STREAMS["tts_config"])
    return config.get("n_q") == config.get("dep_q") == 2 * _OWN_STEPS and not is_tts


def without_user_stream(weights: TensorFile, config: Json) -> tuple[dict[str, LazyTensor], Json]:
    """No step depends on a later one, so the model without the last 8 speaks exactly as before."""
    tensors = {}
    for name in weights:
        if _OF_ALL_STEPS.fullmatch(name) and config.get("depformer_weights_per_step"):
            tensors[name] = weights.first_half(name)
        elif _step_of(name) < _OWN_STEPS:
            tensors[name] = weights.unchanged(name)
    kept = {key: value for key, value in config.items() if key not in TWO_STREAMS}
    return tensors, kept | {"dep_q": _OWN_STEPS}


def _step_of(tensor_name: str) -> int:
    """The first step of the depth transformer that needs this tensor."""
    if not (found := _OF_ONE_STEP.match(tensor_name)):
        return 0
    # Embedding N feeds codebook N to step N + 1.
    return int(found[2]) + 1 if found[1] == "depformer_emb" else int(found[2])
