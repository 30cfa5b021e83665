"""The export stage, and copying finished outputs to the user's folder."""

import shutil
from functools import partial
from pathlib import Path

from filelock import FileLock

from duplex_vocab import export
from duplex_vocab.export.folder import write_tokenizer
from duplex_vocab.stages.runner import Job, Runner
from duplex_vocab.stages.snapshot import load_facts, load_tokens
from duplex_vocab.store import atomic_file, content_hash, digest, file_sha256, read_json, write_json
from duplex_vocab.vocab.blocks import order_by_blocks


def code_hash(package: str) -> str:
    """Stands for the version of a stage whose output is mostly its own code and templates."""
    folder = Path(package).parent
    files = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return digest([file_sha256(path) for path in files])


def _write(pruned: Path, stand_in: bool, folder: Path) -> None:
    write_tokenizer(order_by_blocks(load_tokens(pruned), stand_in), folder)


def export_tokenizer(base: Path, pruned: Path, runner: Runner) -> Path:
    stand_in = load_facts(base)["stand_in"]
    causes = [code_hash(export.__file__), content_hash(pruned), stand_in]
    return runner.run_one(Job("export", causes, partial(_write, pruned, stand_in)))


def publish(folders: dict[str, Path], out: Path) -> None:
    """Copy each folder to `out` under its name. Of the files there, only an earlier copy's are removed."""
    out.mkdir(parents=True, exist_ok=True)
    record = out / ".duplex-vocab-files.json"
    sources = {
        f"{name}/{path.relative_to(folder).as_posix()}": path
        for name, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.name.startswith(".")
    }
    with FileLock(out / ".duplex-vocab-lock"):
        for name in read_json(record) if record.is_file() else []:
            if name not in sources and (out / name).resolve().is_relative_to(out.resolve()):
                (out / name).unlink(missing_ok=True)
        write_json(record, list(sources))
        for name in folders:
            for abandoned in (out / name).rglob(".partial-*"):
                abandoned.unlink()
        for name, source in sources.items():
            with atomic_file(out / name) as partial_copy:
                shutil.copyfile(source, partial_copy)
