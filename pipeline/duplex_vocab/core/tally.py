"""The account of what was dropped or looked wrong.

A warning is a plain string. What it quotes of the user's data stands between ‹ and ›, put there by `private`.
The terminal shows it whole; a file that is meant for sharing takes it through `shareable`.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from duplex_vocab.core.errors import printable

_KEPT_OF_A_KIND = 10
_PRIVATE = re.compile("‹[^›]*›")
_PARTICULARS = re.compile(r"‹[^›]*›|[\d.,]+")


def _make_printable(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), None
    return True


log = logging.getLogger("duplex_vocab")
log.addFilter(_make_printable)


def private(name: object) -> str:
    """For a warning: the name of a file, recording or speaker, a word of the data, or an error about them."""
    return f"‹{printable(str(name)).replace('›', '>')}›"


def shareable(warnings: Iterable[str]) -> list[str]:
    """The warnings without their private parts. Those that then read alike come once, with a count."""
    counts = Counter(_PRIVATE.sub("‹not shown›", warning) for warning in warnings)
    return [text if count == 1 else f"{text} ({count:,} such warnings)" for text, count in counts.items()]


@dataclass
class Tally:
    """Counts by reason, and warnings. A reason names its unit, as in `lines_in_another_script`."""

    dropped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.dropped[reason] += int(count)

    def warn(self, message: str) -> None:
        """Log a warning once, and keep it for the report."""
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)

    def include(self, dropped: Mapping[str, int], warnings: Iterable[str]) -> None:
        """Take over the account of work that was done elsewhere."""
        self.dropped.update(dropped)
        for warning in warnings:
            self.warn(warning)


class QuietTally(Tally):
    """Keeps warnings for the caller to show once, however many workers met them.

    Of those that differ only in names and numbers, the first few are kept, so that they hide no other kind.
    """

    def warn(self, message: str) -> None:
        kind = _PARTICULARS.sub("", message)
        alike = [kept for kept in self.warnings if _PARTICULARS.sub("", kept) == kind]
        if message not in alike and len(alike) < _KEPT_OF_A_KIND:
            self.warnings.append(message)


def drop_phrases(dropped: Mapping[str, int]) -> list[str]:
    """Each count with its reason, as in `1,204 lines in another script`."""
    return [f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()]
