import itertools
import string

import pytest

from duplex_vocab.report.formatting import visible
from support.reports import HOSTILE, rendered, saved_figures, with_text

LANGUAGES = 140
ROWS = "[data-name=verdicts] tbody tr:visible"


@pytest.fixture(scope="module")
def large(built, tmp_path_factory):
    """Every language has all that a page can hold: two curves, examples, and full lists."""
    summary, details = saved_figures(built)
    figures, own = summary["languages"]["ko"], details["ko"]
    own["most_cut"]["after"] = own["most_cut"]["before"]
    assert [len(own[key]) for key in ("examples", "added")] == [3, 100] and len(
        own["most_cut"]["after"]
    ) == 15
    for attempt in figures["attempts"]:
        attempt["curve"] = [[size * 100, 0.3 / (size + 1)] for size in range(60)]
    codes = ["q" + "".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)][:LANGUAGES]
    summary["languages"] = {
        code: figures | {"name": f"Língua {code}", "cut_rate": (index * 37 % LANGUAGES) / 1000}
        for index, code in enumerate(codes)
    }
    summary["languages"]["qaa"]["cut_rate"] = None
    return rendered(tmp_path_factory.mktemp("large"), summary | {"stand_in": True}, dict.fromkeys(codes, own))


def test_a_report_of_140_languages_is_under_10_mb(large):
    assert (large / "index.html").stat().st_size < 10_000_000


def test_sorting_searching_and_paging_need_no_network(visit, large):
    page = visit(large)

    def rates():
        return page.locator(f"{ROWS} td:nth-child(4)").all_inner_texts()

    rising = [f"{tenths / 10:.2f}%" for tenths in range(1, LANGUAGES)]
    heading = page.locator("[data-name=verdicts] th:nth-child(4) button")
    heading.click()
    assert rates() == [*reversed(rising), "n/a"]
    heading.press("Enter")
    assert rates() == [*rising, "n/a"]
    page.locator("#verdicts input").fill("LINGUA qab")
    assert rates() == ["3.70%"]
    assert page.locator("#verdicts output").inner_text() == f"1 of {LANGUAGES}"
    page.locator(f"{ROWS} a").click()
    assert page.locator("h1:visible").all_inner_texts() == ["Língua qab (qab)"]
    page.evaluate("scrollTo(0, 2000)")
    assert "STAND-IN" in page.evaluate("document.elementFromPoint(300, 10).textContent")
    page.go_back()
    assert page.locator("h1:visible").all_inner_texts() == ["Vocabulary report: toy"]


@pytest.mark.parametrize("anchor", ["", "language-he", "language-ja"])
def test_nothing_widens_a_narrow_screen(visit, built, anchor):
    page = visit(built / "report", anchor, width=340)
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_language_page_opens_without_scripts(visit, built):
    page = visit(built / "report", "language-el", java_script_enabled=False)
    assert page.locator("h1:visible").all_inner_texts() == ["Greek (el)"]
    assert "borrowed, not measured" in page.locator(".notice:visible").first.inner_text()


@pytest.mark.parametrize(("code", "backwards"), [("he", True), ("ko", False)])
def test_the_grid_runs_with_the_script_and_holds_the_saved_tokens(visit, built, code, backwards):
    example = saved_figures(built)[1][code]["examples"][0]
    page = visit(built / "report", f"language-{code}")
    first, second, *_ = page.locator("td .tokens:visible").first.locator("i").all()
    assert (first.bounding_box()["x"] > second.bounding_box()["x"]) == backwards
    grid = page.locator(".grid:visible").first
    lefts = [word.bounding_box()["x"] for word in grid.locator("bdi").all()]
    assert len(lefts) == len(example["words"]) and lefts == sorted(lefts, reverse=backwards)
    before = example["before"]
    written = [
        onset + at
        for onset, count in zip(example["onsets"], before["survivors"], strict=True)
        for at in range(count)
    ]
    cells = grid.locator("tr").nth(1).locator("td").all_inner_texts()
    assert [frame for frame, text in enumerate(cells) if text] == written
    assert (
        grid.locator("tr").nth(2).locator("s").count() == sum(map(len, before["tokens"])) - len(written) > 0
    )


def test_text_from_outside_makes_no_element(visit, built, tmp_path):
    elements = """[...new Set([...document.querySelectorAll("*")].flatMap(
        (each) => [each.tagName, ...each.getAttributeNames()]))].sort()"""
    text = " ".join(HOSTILE)
    plain = visit(rendered(tmp_path / "plain", *with_text(built, "`plain` " * 9)))
    hostile = visit(rendered(tmp_path / "hostile", *with_text(built, text)), "language-he")
    assert hostile.evaluate(elements) == plain.evaluate(elements)
    assert hostile.locator("script").count() == 1
    assert hostile.evaluate("window.hacked") is None
    assert hostile.locator("a[href^=javascript]").count() == 0
    assert hostile.locator("bdi:visible").first.text_content() == visible(text)
