"""Printing a benchmark's result."""

from collections.abc import Iterable
from itertools import chain


def print_table(header: list[str], rows: Iterable[list]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def percent(rate: float, digits: int = 2) -> str:
    return f"{100 * rate:.{digits}f}%"
