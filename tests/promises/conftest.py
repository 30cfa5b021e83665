import json
import shutil
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The files that the releases wrote from invented data, unpacked. They are never written again."""
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("promises") / "stored")
    for path in STORED.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def released():
    return json.loads((STORED / "surface.json").read_bytes())
