"""How quick is recordings.html with many rows?

    python benchmarks/recordings_page.py [ROWS]

The rows are made up. Times are the processor time of the page's own thread in Chromium.
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from duplex_vocab.report.recordings import write_recordings
from duplex_vocab.trainset.trainers import Proof
from duplex_vocab.trainset.verdicts import REASONS, Row, TrainingFacts

ACTIONS = {
    "sort by a figure": "document.querySelectorAll('#table th button')[6].click()",
    "sort by name": "document.querySelectorAll('#table th button')[0].click()",
    "turn a page": "byId('forward').click()",
    "tick all": "byId('tick-all').click()",
    "search, first": "byId('search').value = 'call_1'; filter()",
    "search again": "byId('search').value = 'call_12'; filter()",
}


def made_up_row(draw: random.Random) -> Row:
    seconds, name = draw.uniform(60, 900), f"batch{draw.randrange(99)}/call_{draw.getrandbits(40)}.wav"
    row = Row(name, "kept", "", "train", "aligned", seconds, seconds, 1, draw.random(), draw.random())
    if draw.random() < 0.3:
        row.verdict, row.reason = "trimmed", draw.choice(list(REASONS.values())[:8]).phrase
    return row


def main(count: int, folder: Path) -> None:
    draw = random.Random(0)
    rows = [made_up_row(draw) for _ in range(count)]
    started = time.process_time()
    write_recordings(folder, rows, [], TrainingFacts(Proof("fit", 100)))
    megabytes = (folder / "recordings.html").stat().st_size / 1e6
    print(f"{count:,} rows, {megabytes:.1f} MB, written in {time.process_time() - started:.1f} s")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_context(offline=True).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            page.evaluate("new Promise(requestAnimationFrame)")
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "ThreadTime")

        page.goto((folder / "recordings.html").as_uri(), timeout=0)
        print(f"{'open':18}{(before := busy()):6.2f} s")
        for name, script in ACTIONS.items():
            page.evaluate(script)
            after = busy()
            print(f"{name:18}{after - before:6.2f} s")
            before = after


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(scratch))
