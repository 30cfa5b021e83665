"""Praat TextGrids, long and short."""

from collections.abc import Iterator

import regex
from praatio.utilities.constants import Interval
from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile, shown
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.corpora.timings.tiers import Tier, possible_tiers

# praatio's parser drops a minus sign, knows no exponent or decimal comma, and reads what there is of a file
# that was cut short. These find the times that it needs respelled, and the sizes that the file states.
_ODD_TIME = regex.compile(r"(?m)(?<=^\s*x(?:min|max) ?= ?)(?:-[\d.,]+|[\d.]+[eE][-+]?\d\d?|\d+,\d+)(?=\s*$)")
_TIER_COUNT = regex.compile(r"<exists>\D*(\d+)")
_TIER_SIZE = regex.compile(r'"(?:Interval|Text)Tier"[^"]*"(?:[^"]|"")*+"\D+\S+\D+\S+\D+(\d+)')


def recognises(file: InputFile) -> bool:
    return file.suffix == ".textgrid" or any("ooTextFile" in line for line in file.head[:2])


def interval_tiers(file: InputFile) -> list[tuple[str, list[Interval]]]:
    mend = "Open the TextGrid in Praat and save it again as a text file."

    def respelled(time: regex.Match[str]) -> str:
        if (seconds := float(time[0].replace(",", "."))) < 0:
            raise file.fault(f"The time {shown(time[0])} is negative", "Count times from 0.")
        return f"{seconds:.9f}"

    text = file.text().lstrip()
    try:
        tiers = parseTextgridStr(_ODD_TIME.sub(respelled, text), includeEmptyIntervals=True)["tiers"]
        sizes = [str(len(tiers)), *(str(len(tier["entries"])) for tier in tiers)]
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise file.fault("The TextGrid is malformed or cut short", mend) from None
    if sizes != _TIER_COUNT.findall(text)[:1] + _TIER_SIZE.findall(text):
        raise file.fault("The TextGrid is cut short, or its sizes are wrong", mend)
    return [(tier["name"], tier["entries"]) for tier in tiers if tier["class"] == "IntervalTier"]


def read(file: InputFile) -> Iterator[Stream]:
    words, tiers = Collector(file), interval_tiers(file)
    words.tiers = possible_tiers([Tier(name, number) for number, (name, _) in enumerate(tiers)], file)
    for tier in words.tiers:
        for start, end, text in tiers[tier.number][1]:
            words.add(text, start, end, tier=tier)
    yield from words.streams()
