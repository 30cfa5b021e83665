import pytest

from duplex_vocab import build_vocabulary
from support.reports import write_awkward_project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A real build by the recipe: Korean and Hebrew measured, Greek and Japanese borrowed. Read only."""
    folder = tmp_path_factory.mktemp("report")
    build_vocabulary(write_awkward_project(folder), folder / "out")
    return folder / "out"
