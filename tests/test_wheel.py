import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_wheel_holds_the_shipped_configs_and_data(tmp_path):
    root = Path(__file__).parent.parent
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, root], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    sources = (
        path for path in (root / "pipeline").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    assert {path.relative_to(root / "pipeline").as_posix() for path in sources} <= packed

    code = (
        "from duplex_vocab.config import load_config; print(*load_config('quickstart').manifests, sep='\\n')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert {Path(line).is_relative_to(tmp_path.resolve()) for line in found.stdout.splitlines()} == {True}
    assert "duplex_vocab/_shipped/data_manifests/tables/is.spjallromur.words.tsv.xz" in packed
