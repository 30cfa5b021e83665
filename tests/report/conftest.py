import shutil

import pytest

from duplex_vocab import build_vocabulary
from support.reports import write_awkward_project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A real build by the recipe: Korean and Hebrew measured, Greek and Japanese borrowed. Read only."""
    folder = tmp_path_factory.mktemp("report")
    build_vocabulary(write_awkward_project(folder), folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright to drive Chromium")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a report. Any other request, any error and any refusal by its policy fails the test."""
    contexts, faults = [], []

    def opened(folder, anchor="", width=1400, name="index.html", **options):
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 800}, offline=True, **options)
        )
        page, address = contexts[-1].new_page(), (folder / name).as_uri()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.goto(f"{address}#{anchor}")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []
