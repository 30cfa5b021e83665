"""The data kit's timed speech and text."""

import os
from pathlib import Path

from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source, read_timings


def kit() -> Path:
    if "DUPLEX_VOCAB_MIRROR" not in os.environ:
        raise SystemExit("This benchmark needs the data kit: set DUPLEX_VOCAB_MIRROR to its mirror folder.")
    return Path(os.environ["DUPLEX_VOCAB_MIRROR"]).parent


def qwen3() -> Path:
    return kit() / "mirror/huggingface/Qwen/Qwen3-8B/tokenizer.json"


def corpus(name: str) -> list:
    return list(read_timings([kit() / "timings" / f"{name}.jsonl"]))


def open_text(code: str) -> list:
    """The language's spoken text in the open build."""
    manifests = sorted(shipped_path("data_manifests", "open").glob("*.toml"))
    sources = [source for path in manifests for source in load_manifest(path) if source.language == code]
    spoken = [source for source in sources if source.role == "text" and not source.written]
    return [line for source in spoken for line in read_source(source, fetch(source), Tally())]
