"""The last lines of `build` and `extend`."""

from pathlib import Path
from typing import Any


def print_result(summary: dict[str, Any], out: Path, folders: list[str]) -> None:
    from duplex_vocab.report.console import STAND_IN_WARNING, summary_lines

    print("\n".join(summary_lines(summary)))
    if "tokenizer" in folders:
        print(f"Tokenizer: {out / 'tokenizer'}")
    if "report" in folders:
        print(f"Report:    {out / 'report' / 'index.html'}")
    if summary["stand_in"]:
        print(STAND_IN_WARNING)
