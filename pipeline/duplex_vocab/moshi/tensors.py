"""safetensors files, read and written a stretch at a time.

The safetensors library saves only from tensors that are all in memory, and a checkpoint may not fit.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from duplex_vocab.core.errors import InputError

Floats = npt.NDArray[np.float32]

# numpy has no bfloat16, whose bits are the upper half of a float32's.
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 256
_HEADER_BYTES = 100_000_000  # the format's own limit
_MADE_BY = {"format": "pt", "made_by": "duplex-vocab"}


class Tensor(NamedTuple):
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

    def with_rows(self, rows: int, chunks: Iterable[bytes]) -> Tensor:
        return Tensor(self.dtype, (rows, *self.shape[1:]), rows * self.stored[:1].nbytes, chunks)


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

    def unchanged(self, name: str) -> Tensor:
        dtype, shape, start, end = self._entries[name]
        return Tensor(dtype, shape, end - start, self._read(start, end))

    def first_half(self, name: str) -> Tensor:
        """The first half of the rows."""
        dtype, (rows, *rest), start, end = self._entries[name]
        size = (end - start) // 2
        return Tensor(dtype, (rows // 2, *rest), size, self._read(start, start + size))

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self._data + start)
            for position in range(start, end, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, end - position))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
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
