"""The export stage."""

from functools import partial
from pathlib import Path

from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash
from duplex_vocab.stages.base import load_earlier
from duplex_vocab.vocab.blocks import order_by_blocks
from duplex_vocab.vocab.tokenizer_files import write_tokenizer
from duplex_vocab.vocab.vocabulary import load_facts, load_tokens


def _write(base: Path, pruned: Path, folder: Path) -> None:
    stand_in = load_facts(base)["stand_in"]
    write_tokenizer(order_by_blocks(load_tokens(pruned), stand_in, load_earlier(base)), folder)


def export_tokenizer(base: Path, pruned: Path, runner: Runner) -> Path:
    causes = [content_hash(pruned), content_hash(base)]
    return runner.run_one(Job("export", causes, partial(_write, base, pruned)))
