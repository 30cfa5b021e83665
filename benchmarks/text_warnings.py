"""Which of the kit's text files draw a warning, among those marked unusable and the rest?

python benchmarks/text_warnings.py KIT/mirror text.sources.jsonl
"""

import json
import logging
import sys
from collections import Counter
from pathlib import Path

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text
from duplex_vocab.text.languages import resolve_language

COLUMNS = {"tsv-text-in-2nd-column": {"text": 2}, "csv-Q-A": {"text": ["Q", "A"]}}


def main(mirror: Path, listing: Path) -> None:
    logging.disable()
    totals: Counter[tuple[bool, bool]] = Counter()
    for entry in map(json.loads, listing.read_text("utf-8").splitlines()):
        language = resolve_language("sr-Latn" if entry["language"] == "sr" else entry["language"]).code
        options, tally = ReadOptions(language=language, columns=COLUMNS.get(entry["format"], {})), Tally()
        for _ in read_text(mirror / "github" / entry["repo"] / entry["path"], options, tally):
            pass
        totals[entry["use"], bool(tally.warnings)] += 1
        if tally.warnings or not entry["use"]:
            print(
                "usable  " if entry["use"] else "unusable",
                *tally.warnings or [f"{entry['path']}: no warning"],
            )
    for usable, name in ((False, "unusable"), (True, "usable")):
        print(
            f"{name}: {totals[usable, True]} of {totals[usable, True] + totals[usable, False]} draw a warning"
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
