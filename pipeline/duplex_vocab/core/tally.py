"""The account of what was dropped or looked wrong."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

log = logging.getLogger("duplex_vocab")

_KEPT_OF_A_KIND, _ENDING_CHARACTERS = 10, 16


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

    Those that end alike differ in the file that they name. Only the first are kept, and hide no other kind.
    """

    def warn(self, message: str) -> None:
        alike = [kept for kept in self.warnings if kept.endswith(message[-_ENDING_CHARACTERS:])]
        if message not in alike and len(alike) < _KEPT_OF_A_KIND:
            self.warnings.append(message)


def drop_phrases(dropped: Mapping[str, int]) -> list[str]:
    """Each count with its reason, as in `1,204 lines in another script`."""
    return [f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()]
