"""Choosing each token by the cuts that it is expected to prevent."""

import numpy as np
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.vocab.costs import expected_cuts
from duplex_vocab.vocab.growth import (
    Addition,
    Attempt,
    Evidence,
    Growth,
    Stop,
    as_additions,
    extra_tokens,
    pieces_of,
    reaches,
    with_characters,
    with_headroom,
)
from duplex_vocab.vocab.lattice import Trial, Trie
from duplex_vocab.vocab.picker import Picker, Problem

# These, and the constants in costs.py, were chosen on `train` and `select` of fold 0.
# Every token costs this much of a cut, so that a step towards a shorter word counts for something.
TOKEN_COST = 0.002
# A candidate that shortens this many uses is trusted for half of its gain.
DISCOUNT = 1.0
SWAP_ROUNDS = 1
_MIN_RESERVE = 1000


class SearchSettings(Settings):
    max_length: int = Field(20, ge=2, le=64)
    """The most characters in a new token."""
    text_weight: float = Field(0.3, ge=0)
    """Where there are real timings, how much all untimed text may weigh against them."""
    min_gain: float = Field(2e-7, ge=0)
    """Without a budget or size, a token must be expected to lower the cut rate by this much."""
    headroom: float = Field(2, ge=0)
    """Go this many standard errors under the target on `select`, so that it also holds on new speech."""
    estimate_weight: float = Field(0.25, gt=0)
    """Under `size`, what a language with estimated timings counts for against one with real timings."""
    main_weight: float = Field(4, gt=0)
    """Under `size`, what each of `targets.main_languages` counts for, unless `budget_weights` says."""
    share: bool = True
    """Grow the languages of a script in turn, each on the tokens of those before it."""


def pose_problem(evidence: Evidence, trie: Trie, settings: SearchSettings) -> Problem:
    shares, chances = expected_cuts(evidence, settings.text_weight)
    rows = np.flatnonzero((extra_tokens(evidence, trie) > 0) & (shares > 0))
    words = [evidence.forms[row] for row in rows.tolist()]
    return Problem(
        words, evidence.counts[rows], shares[rows, None] * chances[rows], shares[rows] * TOKEN_COST
    )


def _next_size(size: int) -> int:
    """Sizes at which to measure: every token at first, then steps of 3%."""
    return size + 1 + size // 33


def grow_by_search(
    evidence: Evidence,
    trie: Trie,
    characters: list[str],
    settings: SearchSettings,
    min_count: int,
    budget: int | None = None,
) -> Growth:
    """Reach the target with few tokens or, given a budget, cut as little as that many allow.

    Under a budget the rare `characters` compete with every other candidate.
    """
    fixed: list[Addition] = [] if budget is not None else [(character, "subword") for character in characters]
    start = trie.copy()
    start.add(pieces_of(fixed))
    picker = Picker(
        pose_problem(evidence, start, settings),
        start,
        evidence.allows,
        settings.max_length,
        min_count,
        DISCOUNT,
    )

    def picked() -> list[Addition]:
        return with_characters(fixed + as_additions(picker.pieces(), evidence), trie)

    stop: Stop
    if budget is None:
        stop = _reach_target(picker, evidence, start, settings)
    else:
        stop = spend_budget(picker, budget)
    additions = picked()[:budget]
    picker.grow(len(picker.picks) + max(_MIN_RESERVE, len(picker.picks) // 2))
    curve = _curve(evidence, trie, pieces_of(additions))
    attempt = Attempt(name="search", tokens=len(additions), cut_rate=curve[-1][1], stop=stop, curve=curve)
    return Growth(additions=additions, reserve=picked()[len(additions) :], attempts=[attempt])


def spend_budget(picker: Picker, budget: int) -> Stop:
    for _ in range(SWAP_ROUNDS):
        picker.grow(budget)
        picker.swap()
    spent = picker.grow(budget)
    picker.reorder()
    return "budget" if spent else "no_candidates"


def _reach_target(picker: Picker, evidence: Evidence, start: Trie, settings: SearchSettings) -> Stop:
    """Grow to the target, improve the picks, then keep as few of them as still reach it.

    Short of it every pick stays: a small `select` cannot see what the rarer ones prevent.
    """
    aim = with_headroom(evidence.target, evidence.select.counter.floor(), settings.headroom)
    for round_ in range(SWAP_ROUNDS + 1):
        if round_:
            picker.swap(settings.min_gain)
            picker.reorder()
        trial = Trial(evidence.select, start)
        size = 0
        while not reaches(trial.cuts, aim):
            picker.grow(_next_size(size), settings.min_gain)
            if len(picker.picks) <= size:
                break
            new = [picker.spelling(pick) for pick in picker.picks[size : _next_size(size)]]
            size += len(new)
            trial.add(new)
        picker.shrink(size)
    return "target" if reaches(trial.cuts, evidence.target) else "no_candidates"


def _curve(evidence: Evidence, trie: Trie, pieces: list[str]) -> list[tuple[int, float]]:
    trial = Trial(evidence.select, trie)
    curve = [(0, trial.cuts.rate)]
    while (size := curve[-1][0]) < len(pieces):
        following = min(size + 5 + size // 10, len(pieces))
        curve.append((following, trial.add(pieces[size:following]).rate))
    return curve
