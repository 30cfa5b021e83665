"""Build and measure the text vocabulary of a full-duplex speech model.

The names below are the public API, which later releases keep. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from duplex_vocab.errors import InputError

if TYPE_CHECKING:
    from duplex_vocab.build import build_vocabulary
    from duplex_vocab.extend import extend_vocabulary
    from duplex_vocab.measure.summary import measure_timings

# Loaded on first use, so that the command starts quickly.
_HOMES = {
    "build_vocabulary": "build",
    "extend_vocabulary": "extend",
    "measure_timings": "measure.summary",
}
__all__ = ["InputError", "build_vocabulary", "extend_vocabulary", "measure_timings"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
