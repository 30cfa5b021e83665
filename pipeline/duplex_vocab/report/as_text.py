from duplex_vocab.report.pages import WIDTH, first_screen
from duplex_vocab.report.summary import Summary

__all__ = ["WIDTH", "summary_lines"]


def summary_lines(summary: Summary, out: str) -> list[str]:
    return first_screen(summary, out).split("\n")
