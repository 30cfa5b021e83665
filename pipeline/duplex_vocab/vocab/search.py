"""The search: rank tokens by the cuts that they prevent, stop by a rule, and fill the rows."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.growth import (
    Addition,
    Attempt,
    BudgetGoal,
    Goal,
    Growth,
    Stop,
    pieces_of,
    reaches,
    with_characters,
)
from duplex_vocab.vocab.lattice import Segmentation, Trial, Trie
from duplex_vocab.vocab.picker import Picker, Problem
from duplex_vocab.vocab.scores import TrainingText, is_cjk_word_start
from duplex_vocab.vocab.vocabulary import Token, TokenOrigin

# Where `select` steers the search, it is measured each time that the ranking has grown by this share.
_STEP = 0.03
_LEAST_SPARE_TOKENS = 1000
# Bounds the memory, at about 1 GB for each million.
_MOST_WORDS = 1_500_000
# The size curve runs from this share of the ranking to its end, and is kept if it spans so many tokens.
_CURVE_POINTS, _CURVE_START, _LEAST_CURVE_TOKENS = 10, 1 / 20, 200


class SearchSettings(Settings):
    max_length: int = Field(20, ge=2, le=64)
    """The most characters in a new token."""
    text_weight: float = Field(0.3, ge=0)
    """Where there are real timings, how much text may weigh against them and 100,000 more timed words."""
    min_gain: float = Field(2e-7, ge=0)
    """Without a budget or size, a token must be expected to lower the cut rate by this much."""
    headroom: float = Field(2, ge=0)
    """Go this many standard errors under the target on `select`, so that it also holds on new speech."""
    estimate_weight: float = Field(0.5, gt=0)
    """Under `size` or `budget`, the factor on the weight of a language with estimated timings."""
    main_weight: float = Field(8, gt=0)
    """Under `size` or `budget`, the factor on the weight of each of `targets.main_languages`."""
    share: bool = True
    """Search all languages together. If false, and without a budget or size, each is searched alone."""


class Demand(NamedTuple):
    """What one language asks of a vocabulary."""

    problem: Problem
    allows: Callable[[str], bool]
    goal: Goal
    weight: float = 1
    # Tokens that it gets before any is ranked.
    characters: Sequence[str] = ()


class RowLimit(NamedTuple):
    """A budget or a size. Without one, each language stops at its target."""

    name: Stop
    rows: int
    goal: BudgetGoal = "mean"
    # How far to go on beyond them, to show what more rows would give.
    spare_rows: int = 0


class Ranking(NamedTuple):
    # Most useful first, each after the characters that spell it: any beginning is a vocabulary.
    additions: list[Addition]
    # How many of them the rule for stopping takes.
    rows: int


class _Search:
    """One ranking over the words of all languages, in which the donor's strings compete too."""

    def __init__(
        self, demands: Mapping[str, Demand], known: Trie, donor: Sequence[str], longest: int, min_count: int
    ) -> None:
        self._demands, self._known = list(demands.values()), known
        self._codes = list(demands)
        self.ranked: dict[str, TokenOrigin] = {
            piece: "subword" for demand in self._demands for piece in demand.characters
        }
        start = known.copy()
        start.add(self.ranked)
        donor = [piece for piece in donor if piece not in start]
        problem = Problem.joined([each.problem for each in self._demands])
        language = np.repeat(np.arange(len(demands)), [len(each.problem.words) for each in self._demands])
        weights = problem.weights * np.array([each.weight for each in self._demands])[language]
        rows, self._weights = problem._replace(weights=weights).sample(_MOST_WORDS)
        problem = problem.take(rows)._replace(weights=self._weights)
        self._donors, self._words, self._language = len(donor), problem.words, language[rows]
        self._lengths = np.fromiter(map(len, problem.words), np.int8)
        self._picker = Picker(problem, start, longest, min_count, donor)

    def serve(self, codes: Collection[str]) -> None:
        """From now on, count the cuts of these languages only."""
        served = np.array([code in codes for code in self._codes])
        self._picker.reweigh(self._weights * served[self._language])

    def rank(self, rows: int, min_gain: float = 0) -> None:
        """Go on until there are this many rows, or no candidate gains enough."""
        while len(self.ranked) < rows and (candidate := self._picker.best(min_gain)) is not None:
            piece = self._picker.spans.spelling(candidate, self._words)
            if origin := self._origin(candidate, piece):
                self._picker.take(candidate)
                for each, its_origin in with_characters([(piece, origin)], self._known):
                    self.ranked.setdefault(each, its_origin)
            else:
                self._picker.refuse(candidate)

    def _origin(self, candidate: int, piece: str) -> TokenOrigin | None:
        """None for a string that no language which holds it allows."""
        words = self._picker.spans.words_with(candidate)
        is_donors = candidate <= self._donors
        if not is_donors:
            languages = set(self._language[words].tolist())
            if not any(self._demands[each].allows(piece) for each in languages):
                return None
        if is_cjk_word_start(piece):
            return "character"
        if is_donors:
            return "donor"
        return "word" if len(piece) > 1 and self._lengths[words].min() == len(piece) else "subword"


def rank(
    demands: Mapping[str, Demand],
    known: Trie,
    donor: Sequence[str],
    limit: RowLimit | None,
    settings: SearchSettings,
    min_count: int,
) -> Ranking:
    if len(demands) != 1 and not (demands and (limit or settings.share)):
        alone = [
            rank({code: each}, known, donor, limit, settings, min_count) for code, each in demands.items()
        ]
        united = dict(addition for each in alone for addition in each.additions[: each.rows])
        return Ranking(list(united.items()), len(united))

    search = _Search(demands, known, donor, settings.max_length, min_count)
    if limit is None or limit.goal == "worst":
        _follow_select(search, demands, known, limit, settings)
        search.serve(demands)
    rows = limit.rows if limit else len(search.ranked)
    most = rows + max(rows, _LEAST_SPARE_TOKENS, limit.spare_rows if limit else 0)
    search.rank(most)
    additions = list(search.ranked.items())[:most]
    return Ranking(additions, min(rows, len(additions)))


def with_headroom(goal: Goal, standard_errors: float) -> float:
    """A rate so far under the target that other speech of the same kind should meet it too."""
    # Words without a frame move the floor and the rate alike, so only the cuts above the floor are chance.
    floor = goal.meter.counter.floor()
    above = min(goal.target - floor.rate, 1)
    error = math.sqrt(above * (1 - above) / max(floor.words, 1))
    return max(floor.rate, goal.target - standard_errors * error)


def _follow_select(
    search: _Search,
    demands: Mapping[str, Demand],
    known: Trie,
    limit: RowLimit | None,
    settings: SearchSettings,
) -> None:
    """Serve the languages that are over their targets or, under a limit, the one furthest from its floor."""
    trials = {code: Trial(demand.goal.meter, known) for code, demand in demands.items()}
    aims = {code: with_headroom(demand.goal, settings.headroom) for code, demand in demands.items()}
    floors = {code: demand.goal.meter.counter.floor().rate for code, demand in demands.items()}
    measured = 0
    while trials and not (limit and measured >= limit.rows):
        new = list(search.ranked)[measured:]
        measured += len(new)
        for trial in trials.values():
            trial.add(new)
        if limit:
            served = [
                max(trials, key=lambda code: demands[code].weight * (trials[code].cuts.rate - floors[code]))
            ]
        else:
            trials = {code: trial for code, trial in trials.items() if not reaches(trial.cuts, aims[code])}
            served = list(trials)
        search.serve(served)
        search.rank(measured + len(served) + int(_STEP * measured), settings.min_gain)
        if len(search.ranked) == measured:
            trials = {code: trial for code, trial in trials.items() if code not in served}


class Curves(NamedTuple):
    # The summary's `size_curve`.
    overall: dict[str, Any] | None
    growths: dict[str, Growth]


def measure_sizes(
    goals: Mapping[str, Goal],
    known: Trie,
    smallest: int,
    ranking: Ranking,
    limit: RowLimit | None,
    least_gain: float,
) -> Curves:
    """The rates on `select`, each word at its fewest tokens, from the `smallest` vocabulary upward."""
    most, rows = len(ranking.additions), ranking.rows
    steps = np.rint(most * np.geomspace(_CURVE_START, 1, _CURVE_POINTS)).astype(int).tolist()
    added = sorted({0, rows, *steps})
    trie = known.copy()
    trie.add(pieces_of(ranking.additions))
    vocabularies = [np.where(np.arange(len(trie)) < len(known) + count, -1, -np.inf) for count in added]

    rates, growths = {}, {}
    for code, (meter, target) in goals.items():
        rates[code] = [cuts.rate for cuts in meter.growing(trie, vocabularies)]
        rate = rates[code][added.index(rows)]
        stop: Stop = "target" if rate <= target else "no_candidates"
        if limit and rows == limit.rows:
            more_would_help = rates[code][-1] <= max(target, rate - least_gain)
            stop = limit.name if more_would_help else "no_gain"
        curve = list(zip(added, rates[code], strict=True))
        attempt = Attempt(name="search", tokens=rows, cut_rate=rate, stop=stop, curve=curve)
        growths[code] = Growth(additions=[], attempts=[attempt])
    if most - added[min(1, most)] < _LEAST_CURVE_TOKENS:
        return Curves(None, growths)
    # The rates with no token added would dwarf those that a choice lies between.
    rates = {code: own[1:] for code, own in rates.items()}
    overall = {
        "sizes": [smallest + count for count in added[1:]],
        "mean": list(map(fmean, zip(*rates.values(), strict=True))),
        "languages": rates,
        "floors": {code: goal.meter.counter.floor().rate for code, goal in goals.items()},
    }
    return Curves(overall, growths)


class Filled(NamedTuple):
    added: list[Token]
    # How often training uses each token, old or new.
    uses: dict[str, int]
    # How many additions were used too seldom, and gave up their rows.
    replaced: int


def fill(
    known: Trie, ranking: Ranking, scores: Array, texts: Mapping[str, TrainingText], min_count: int
) -> Filled:
    """The first additions that training still uses once they have scores and compete with each other.

    `scores` are those of the known tokens and of the additions that the rule for stopping took.
    """
    trie = known.copy()
    trie.add(pieces_of(ranking.additions))
    # What comes later in the ranking is among the rarer tokens.
    late = np.quantile(scores[len(known) :] if len(scores) > len(known) else scores, 0.25, method="lower")
    scores = np.append(scores, np.full(len(trie) - len(scores), late))
    # A character that only spells other tokens comes and goes with them.
    picks = [
        (piece, origin) for piece, origin in ranking.additions if origin != "character" or len(piece) > 1
    ]
    least_uses = {"character": 0, "donor": 0, "word": min_count, "subword": min_count}

    on = np.arange(len(trie)) < len(known) + ranking.rows
    segmentations = {
        code: Segmentation(text.texts, trie, np.where(on, scores, -np.inf)) for code, text in texts.items()
    }
    replaced = 0
    while True:
        chosen = with_characters(picks[: ranking.rows], known)[: ranking.rows]
        numbers = [trie.numbers[piece] for piece in pieces_of(chosen)]
        before, on = on, np.arange(len(trie)) < len(known)
        on[numbers] = True
        changed, active = Trie(compress(trie.numbers, on != before)), np.where(on, scores, -np.inf)
        uses = np.zeros(len(trie), np.int64)
        for code, segmentation in segmentations.items():
            segmentation.update(trie, changed, active)
            uses += segmentation.uses(texts[code].counts, len(trie)).astype(np.int64)
        rare = {
            piece
            for (piece, origin), at in zip(chosen, numbers, strict=True)
            if len(piece) > 1 and uses[at] < least_uses[origin]
        }
        if not rare:
            break
        picks, replaced = [each for each in picks if each[0] not in rare], replaced + len(rare)

    users: dict[int, list[str]] = {number: [] for number in numbers}
    for code, segmentation in segmentations.items():
        own = segmentation.uses(texts[code].counts, len(trie))
        for number in (len(known) + np.flatnonzero(own[len(known) :])).tolist():
            users[number].append(code)
    added = [
        Token(piece, float(scores[at]), "text", origin, int(uses[at]), tuple(users[at]))
        for (piece, origin), at in zip(chosen, numbers, strict=True)
    ]
    return Filled(added, dict(zip(trie.numbers, uses.tolist(), strict=True)), replaced)
