"""The process and its installation: logging, libraries' caches, and the files that come with the package."""

import gc
import logging
import os
from pathlib import Path

from duplex_vocab.core.store import cache_root, is_writable


def redirect_caches() -> None:
    """Libraries cache in the home folder, which may be read-only. Call this before importing them."""
    if not is_writable(Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())):
        for variable in (
            "NUMBA_CACHE_DIR",
            "MPLCONFIGDIR",
            "TRITON_CACHE_DIR",
            "HF_XET_CACHE",
            "HF_DATASETS_CACHE",
        ):
            os.environ.setdefault(variable, str(cache_root() / "libraries" / variable.lower()))


def set_up_process() -> None:
    """For processes that are wholly ours: the command's and its workers'."""
    logging.basicConfig(format="%(message)s")
    # We hold millions of small objects without cycles; at the default, scanning them takes half the time.
    gc.set_threshold(200_000, 20, 100)


def shipped_path(*parts: str) -> Path:
    """A path under `configs/` or `data_manifests/`, in a checkout or an installed wheel."""
    package = Path(__file__).parent.parent
    checkout = package.parent.parent
    in_checkout = package.parent.name == "pipeline" and (checkout / "configs").is_dir()
    return (checkout if in_checkout else package / "_shipped").joinpath(*parts)
