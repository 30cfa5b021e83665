import re

import pytest

from duplex_vocab.report.formatting import visible
from duplex_vocab.report.recordings import (
    CLIP_SECONDS,
    FAULTY_CLIPS,
    SOUND_CLIPS,
    check_screen,
    write_recordings,
)
from duplex_vocab.trainset.verdicts import REASONS, Row
from support.recordings import TONES, checked, tone_excerpt
from support.reports import HOSTILE, csv_rows

PAGE = "recordings.html"
ECHO, ASKED = REASONS["echo"].phrase, REASONS["asked"].phrase
ROWS = [
    Row("call2.wav", "kept", seconds=90, seconds_kept=90, overlap=0.25, mismatch=0.2),
    Row("call10.wav", "trimmed", ECHO, seconds=600, seconds_kept=450, overlap=0.05, mismatch=0.9),
    Row(
        "Émile/call1.wav", "repaired", REASONS["wrong_words"].phrase, seconds=30, seconds_kept=30, overlap=0.1
    ),
    Row("call3.wav", "left_out", ASKED, seconds=10, overlap=float("nan")),
]


def names(page):
    return page.locator("#table td.recording").all_text_contents()


def sort_by(page, title):
    page.locator("#table thead").get_by_role("button", name=re.compile(f"^{title}")).first.click()


def saved_list(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path().read_bytes().decode()


def seek(page, seconds):
    page.locator("#seek").fill(str(seconds))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    excerpts = [tone_excerpt(folder, "call10.wav", ECHO), tone_excerpt(folder, "call2.wav", text="boop")]
    write_recordings(folder, ROWS, excerpts, checked({"echo": 150, "asked": 10}))
    return folder


def test_the_page_and_the_csv_hold_the_same_rows(visit, folder):
    saved = {row["recording"]: row for row in csv_rows(folder / "recordings.csv")}
    assert [(row["verdict"], row["reason"]) for row in saved.values()] == [
        (r.verdict, r.reason) for r in ROWS
    ]
    assert [row["overlap"] for row in saved.values()] == ["0.25", "0.05", "0.1", ""]
    page = visit(folder, name=PAGE)
    assert names(page) == ["call3.wav", "call10.wav", "Émile/call1.wav", "call2.wav"]  # the worst first
    cells = page.locator("#table tbody tr").nth(1).locator("td").all_inner_texts()
    assert cells[3:10] == ["trimmed", ECHO, "10.0 min", "7.5 min", "–", "5.0%", "0.90"]


def test_it_sorts_and_filters(visit, folder):
    page = visit(folder, name=PAGE)
    sort_by(page, "Overlap")
    assert names(page) == ["call2.wav", "Émile/call1.wav", "call10.wav", "call3.wav"]
    sort_by(page, "Overlap")
    assert names(page) == ["call10.wav", "Émile/call1.wav", "call2.wav", "call3.wav"]
    sort_by(page, "Recording")
    assert names(page) == ["call2.wav", "call3.wav", "call10.wav", "Émile/call1.wav"]
    page.fill("#search", "EMILE transcript")
    assert names(page) == ["Émile/call1.wav"]
    page.fill("#search", "")
    page.select_option("#figure", "overlap")
    page.fill("#limit", "10")
    assert names(page) == ["call2.wav"]
    page.select_option("#side", "under")
    assert names(page) == ["call10.wav"]
    page.select_option("#figure", "")
    page.get_by_role("button", name="kept (1)").click()
    assert names(page) == ["call2.wav"]
    page.locator("#top td", has_text=ECHO).click()
    assert names(page) == ["call10.wav"]
    assert page.locator("#range").inner_text() == "1–1 of 1: 7.5 min kept of 10.0 min"


def test_ticks_outlast_a_reload_and_become_a_list_that_keeps_the_last_one(visit, folder):
    page = visit(folder, name=PAGE)
    boxes = page.locator("#table tbody input")
    boxes.nth(1).click()
    boxes.nth(3).click(modifiers=["Shift"])
    boxes.nth(3).click()
    page.reload()
    assert saved_list(page) == "call10.wav\ncall3.wav\nÉmile/call1.wav\n"
    assert page.locator("#tick-count").inner_text() == "3 ticked, with 8.0 min of what is kept"
    page.click("#clear")
    page.locator("#clips button:visible").click()
    page.keyboard.press("x")
    assert saved_list(page) == "call10.wav\n"


def test_sound_words_and_tokens_are_in_step(visit, folder):
    page = visit(folder, name=PAGE)
    page.locator("#table tr", has_text="call2.wav").get_by_title("Listen").click()
    page.wait_for_function("() => document.getElementById('seek').value > 0.3")
    page.keyboard.press(" ")
    assert page.inner_text("#play") == "Play"
    # What is played, as the browser decoded it, and what is drawn.
    heard = page.evaluate(
        """buffers.map((buffer) => ["findIndex", "findLastIndex"].map((find) =>
            buffer.getChannelData(0)[find]((sample) => Math.abs(sample) > 0.2) / buffer.sampleRate))"""
    )
    for speaker, tone, own in zip(("moshi", "user"), TONES, heard, strict=True):
        assert own == pytest.approx(tone, abs=0.005)
        drawn = page.locator(f"#{speaker}-wave").evaluate(
            """(canvas) => canvas.getBoundingClientRect().x + canvas.getContext("2d")
                .getImageData(0, 8, canvas.width, 1).data.findIndex((value) => value) / 4"""
        )
        assert drawn == pytest.approx(page.locator(f"#{speaker}-words span").bounding_box()["x"], abs=2)
    seek(page, 2.04)
    assert page.locator("#timeline span.now").all_inner_texts() == ["boop", "boop"]
    assert page.inner_text("#clock") == "1:02.0"
    frame, cursor = (page.locator(each).bounding_box() for each in ("#frames .token.now", "#cursor"))
    assert frame["x"] < cursor["x"] < frame["x"] + frame["width"]
    seek(page, 4.5)
    assert page.locator("#timeline span.now").count() == page.locator("#user-words .now").count() == 1
    page.uncheck("#hear-moshi")
    assert page.evaluate("gains.map((each) => each.gain.value)") == [0, 1]
    seek(page, 5.8)
    page.click("#play")
    page.wait_for_function("() => document.getElementById('clock').value === '1:06.0'")
    assert page.inner_text("#play") == "Play"
    page.keyboard.press("k")
    assert ECHO in page.inner_text("#playing")


def test_text_from_a_corpus_stays_text(visit, tmp_path):
    texts = [*HOSTILE, "</script><!--", "{{ 7 * 7 }}"]
    rows = [Row(text, "trimmed", text) for text in texts]
    joined = " ".join(texts)
    excerpt = tone_excerpt(tmp_path, texts[0], joined, text=joined)
    write_recordings(tmp_path, rows, [excerpt], checked())
    page = visit(tmp_path, name=PAGE)
    page.locator("#clips button").click()
    assert page.locator("img, marquee, td b, td a").count() == 0 and page.evaluate("window.hacked") is None
    assert [name for name in names(page) if name in texts] == [text for text in texts if text.isprintable()]
    assert all(name.isprintable() for name in names(page))
    for track in ("moshi-words", "user-words", "tokens"):
        assert page.locator(f"#{track} span").text_content().startswith(" ".join(texts[:5]))
    saved = [row["recording"] for row in csv_rows(tmp_path / "recordings.csv")]
    assert saved == ["'" * text.startswith(("=", "@")) + visible(text) for text in texts]
    page.fill("#search", "=1+1")
    page.check("#tick-all")
    assert saved_list(page) == "=1+1\n"


def test_nothing_widens_a_narrow_screen(visit, folder):
    page = visit(folder, name=PAGE, width=340)
    page.locator("#clips button:visible").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_of_100_000_rows_only_a_page_is_drawn(visit, tmp_path):
    rows = (Row(f"c{index}", "kept", seconds=index * 7919 % 100_000) for index in range(100_000))
    write_recordings(tmp_path, rows, [], checked())
    page = visit(tmp_path, name=PAGE)
    sort_by(page, "Length")
    sort_by(page, "Length")
    page.click("#forward")
    assert [int(name[1:]) * 7919 % 100_000 for name in names(page)] == list(range(50, 100))
    page.fill("#search", "c999")
    page.check("#tick-all")
    assert len(saved_list(page).splitlines()) == 111


def test_clips_are_bounded_in_number_and_length(visit, tmp_path):
    excerpts = [tone_excerpt(tmp_path, "long", ECHO, seconds=60)]
    excerpts += [tone_excerpt(tmp_path, "short", reason, seconds=1) for reason in ("", ECHO)] * 100
    write_recordings(tmp_path, ROWS, excerpts, checked())
    page = visit(tmp_path, name=PAGE)
    assert page.locator("#clips li").count() == FAULTY_CLIPS + SOUND_CLIPS
    page.locator("#clips button").first.click()
    page.wait_for_function("() => buffers.length")
    assert page.evaluate("buffers[0].duration") == pytest.approx(CLIP_SECONDS, abs=0.01)


@pytest.mark.parametrize(
    ("faulty", "tokens_lost", "answer"),
    [
        (0, 0, "Yes: no fault was found in 16.7 min."),
        (2, 0, "Yes, though 2.0 s of 16.7 min are faulty."),
        (0, 60, "Not as it is: the trainer would lose 60 tokens."),
        (200, 1, "Not as it is: 3.3 min of 16.7 min are faulty, and the trainer would lose 1 token."),
    ],
)
def test_check_counts_what_adapt_would_repair_as_a_fault(tmp_path, faulty, tokens_lost, answer):
    facts = checked(repaired={"wrong_words": faulty} if faulty else {})
    facts.proof.tokens_lost = tokens_lost
    assert answer in " ".join(check_screen(facts, tmp_path).split())
