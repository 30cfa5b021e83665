"""Each language's cut rate at every size of vocabulary, from one search."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from duplex_vocab.vocab.growth import Addition, Attempt, Growth, Stop, pieces_of
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.scores import Goal

_FIRST_STEP, _GROWTH = 64, 1.5


class Curves(NamedTuple):
    # The summary's `size_curve`.
    overall: dict[str, Any]
    growths: dict[str, Growth]


def measure_sizes(
    goals: Mapping[str, Goal], known: Trie, smallest: int, ranked: list[Addition], room: int
) -> Curves:
    """The rates on `select`, each word at its fewest tokens, from the `smallest` vocabulary upward."""
    most = len(ranked)
    room = min(room, most)
    steps = {round(_FIRST_STEP * _GROWTH**power) for power in range(40)}
    added = sorted({0, room, most, *(step for step in steps if step < most)})
    trie = known.copy()
    trie.add(pieces_of(ranked))
    vocabularies = [np.where(np.arange(len(trie)) < len(known) + count, -1, -np.inf) for count in added]

    rates, growths = {}, {}
    for code, (meter, target) in goals.items():
        rates[code] = [cuts.rate for cuts in meter.growing(trie, vocabularies)]
        rate = rates[code][added.index(room)]
        stop: Stop = "size" if room < most and rates[code][-1] <= target else "no_candidates"
        attempt = Attempt(
            name="search",
            tokens=room,
            cut_rate=rate,
            stop="target" if rate <= target else stop,
            curve=list(zip(added, rates[code], strict=True)),
        )
        growths[code] = Growth(additions=[], reserve=[], attempts=[attempt])
    overall = {
        "sizes": [smallest + count for count in added],
        "mean": list(map(fmean, zip(*rates.values(), strict=True))),
        "languages": rates,
        "floors": {code: goal.meter.counter.floor().rate for code, goal in goals.items()},
    }
    return Curves(overall, growths)
