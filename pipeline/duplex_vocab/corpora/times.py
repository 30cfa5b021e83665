"""Times as files spell them."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal

import regex

CLOCK = r"(?:[0-9]{1,4}:)?[0-9]{1,4}:[0-9]{1,2}(?:[.,][0-9]{1,9})?"
_CLOCK = regex.compile(CLOCK)
_GROUPED = regex.compile(r"[1-9][0-9]{0,2}([,.'’ \u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*")


def clock_seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return round(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))), 6)


def parse_time(value: object, thousands: str = "") -> float | None:
    """None for an empty value; ValueError for one that is not a time. A comma is a decimal mark."""
    if type(value) is float or value is None:
        return value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if type(value) is int or isinstance(value, Decimal):
        return float(value)
    if not isinstance(value, str) or "_" in value:
        raise ValueError
    text = value.replace(thousands, "") if thousands else value
    try:
        return float(text)
    except ValueError:
        text = text.strip().removesuffix("s").strip()
    if not text:
        return None
    if _CLOCK.fullmatch(text):
        return clock_seconds(text)
    if (grouped := _GROUPED.match(text)) and (
        grouped.end() < len(text) or grouped[1] not in ",." or text.count(grouped[1]) > 1
    ):
        text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
    return float(text.replace(",", "."))


def thousands_mark(values: Iterable[object], in_milliseconds: bool) -> str:
    """The mark in `1,234` or `1.234` if a column's other values show that it groups thousands."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    largest_bare = max((int(text) for text in texts if text.isdecimal() and len(text) < 10), default=0)
    for mark in ",.":
        marked = [text for text in texts if mark in text]
        if marked and largest_bare < 1000 and all(_GROUPED.fullmatch(text) for text in marked):
            # 950 followed by 1,234 would otherwise be a leap back in time.
            smallest = min(int(regex.split(r"\D", text)[0]) for text in marked)
            if largest_bare > 50 * smallest or (in_milliseconds and mark == ","):
                return mark
    return ""
