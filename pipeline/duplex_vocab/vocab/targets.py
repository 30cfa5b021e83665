"""The cut rate at which a language may stop growing."""

import math

from pydantic import Field

from duplex_vocab.measure.cuts import Cuts
from duplex_vocab.settings import Settings
from duplex_vocab.text.languages import Language, LanguageCode


class TargetSettings(Settings):
    rate: float = Field(0.01, ge=0, le=1)
    """The cut rate that is good enough."""
    margin: float = Field(0.002, ge=0, le=1)
    """No target is closer to the floor than this."""
    main_languages: list[LanguageCode] = Field(["en", "ko", "ja", "zh-Hans", "zh-Hant"])
    """These go on to the floor plus the margin, even below `rate`."""

    def for_floor(self, language: Language, floor: float) -> float:
        return max(0 if language.code in self.main_languages else self.rate, floor + self.margin)


def with_headroom(target: float, floor: Cuts, standard_errors: float) -> float:
    """A rate so far under the target that other speech of the same kind should meet it too."""
    # Words without a frame move the floor and the rate alike, so only the cuts above the floor are chance.
    above = min(target - floor.rate, 1)
    error = math.sqrt(above * (1 - above) / max(floor.words, 1))
    return max(floor.rate, target - standard_errors * error)


def reaches(cuts: Cuts, target: float) -> bool:
    return cuts.rate <= target + 1e-12  # a rate equal to the target must not miss it by rounding
