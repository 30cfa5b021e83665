"""Build and measure the text vocabulary of a full-duplex speech model.

The names below are the public API, which later releases keep: see docs/api.md. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import redirect_caches

if TYPE_CHECKING:
    from duplex_vocab.build import build_vocabulary, extend_vocabulary
    from duplex_vocab.core.records import Stream
    from duplex_vocab.corpora import read_timings
    from duplex_vocab.measure.encoders import load_encoder
    from duplex_vocab.measure.placement import text_stream
    from duplex_vocab.report.comparison import compare_tokenizers, frame_grid, measure_timings
    from duplex_vocab.report.pages import read_report

redirect_caches()

# Loaded on first use, so that the command starts quickly.
_HOMES = {
    "build_vocabulary": "build",
    "extend_vocabulary": "build",
    "measure_timings": "report.comparison",
    "compare_tokenizers": "report.comparison",
    "read_report": "report.pages",
    "frame_grid": "report.comparison",
    "text_stream": "measure.placement",
    "load_encoder": "measure.encoders",
    "read_timings": "corpora",
    "Stream": "core.records",
}
__all__ = [
    "InputError",
    "Stream",
    "build_vocabulary",
    "compare_tokenizers",
    "extend_vocabulary",
    "frame_grid",
    "load_encoder",
    "measure_timings",
    "read_report",
    "read_timings",
    "text_stream",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
