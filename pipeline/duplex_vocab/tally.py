"""The account of what was dropped or looked wrong."""

import logging
from collections import Counter
from dataclasses import dataclass, field

log = logging.getLogger("duplex_vocab")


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
