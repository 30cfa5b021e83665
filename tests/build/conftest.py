import pytest

from duplex_vocab import build_vocabulary
from support.toy import write_project


@pytest.fixture(scope="session")
def toy_build(tmp_path_factory):
    """The toy project's config, output folder and summary."""
    folder = tmp_path_factory.mktemp("toy")
    config = write_project(folder)
    return config, folder / "out", build_vocabulary(config, folder / "out")
