"""Sets of stretches of time. Each function takes them in any order, and gives them in order and apart."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

# A start and an end: in samples, and in seconds.
Span = tuple[int, int]
Seconds = tuple[float, float]

# In seconds. Speech this near to a word belongs to it, and less than the shortest is a breath or a click.
_NEAR, _SHORTEST_WORDLESS = 0.3, 0.3


def merged(stretches: Iterable[Seconds], gap: float = 0) -> list[Seconds]:
    """Those that are at most `gap` apart become one."""
    result: list[Seconds] = []
    for start, end in sorted(stretches):
        if result and start - result[-1][1] <= gap:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def widened(stretches: Iterable[Seconds], margin: float) -> list[Seconds]:
    return merged((start - margin, end + margin) for start, end in stretches)


def without(stretches: Iterable[Seconds], removed: Iterable[Seconds]) -> list[Seconds]:
    holes, result = merged(hole for hole in removed if hole[0] < hole[1]), []
    for start, end in merged(stretches):
        index = bisect_right(holes, start, key=lambda hole: hole[1])
        while index < len(holes) and holes[index][0] < end:
            result.append((start, holes[index][0]))
            start, index = holes[index][1], index + 1
        result.append((start, end))
    return [(start, end) for start, end in result if start < end]


def shared(stretches: Sequence[Seconds], others: Iterable[Seconds]) -> list[Seconds]:
    return without(stretches, without(stretches, others))


def duration(stretches: Iterable[Seconds]) -> float:
    return sum(end - start for start, end in merged(stretches))


def touches(ordered: Sequence[Seconds], start: float, end: float) -> bool:
    """`ordered` comes from a function above."""
    index = bisect_right(ordered, start, key=lambda stretch: stretch[1])
    return index < len(ordered) and ordered[index][0] <= end


def without_words(speech: Iterable[Seconds], words: Iterable[Seconds]) -> list[Seconds]:
    """The parts of `speech` that lie near no word."""
    left = without(speech, widened(words, _NEAR))
    return [(round(start, 3), round(end, 3)) for start, end in left if end - start >= _SHORTEST_WORDLESS]
