"""The shape of the package: the direction of imports, where torch may be, and the public names."""

import ast
import subprocess
import sys
from pathlib import Path

import duplex_vocab

PACKAGE = Path(duplex_vocab.__file__).parent
# From the top down. A module imports from its own layer and those below.
LAYERS = [
    {"__init__", "__main__", "cli"},
    {"adapt", "adaptation", "build"},
    {"config"},
    {"report"},
    {"moshi"},
    {"trainset"},
    {"vocab"},
    {"align"},
    {"measure"},
    {"corpora"},
    {"text"},
    {"core"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """Each module's path in the package, with each dotted name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(PACKAGE).with_suffix(""), (prefix + alias.name).split(".")


def test_imports_point_down():
    ours = [(path, name[1]) for path, name in imports() if name[0] == "duplex_vocab"]
    assert len(ours) > 100
    assert [(str(path), layer) for path, layer in ours if DEPTH[layer] < DEPTH[path.parts[0]]] == []


def test_torch_is_for_the_aligner_the_processor_and_checkpoints():
    assert {
        path.as_posix() for path, name in imports() if name[0] == "torch" and path.parts[0] != "align"
    } == {"moshi/donor", "moshi/processing_duplex"}


def test_help_loads_nothing_heavy():
    code = "import sys; from duplex_vocab.cli import _parser; _parser(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "numba", "pydantic", "torch", "tokenizers", "matplotlib"} & set(loaded)


def test_every_public_name_loads_and_is_documented():
    manual = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    for name in duplex_vocab.__all__:
        assert getattr(duplex_vocab, name).__doc__
        assert f"`{name}" in manual
