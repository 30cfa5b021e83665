"""What both methods share: the words that a language grows on, its target, and the record of growth."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.core.store import read_json, write_json
from duplex_vocab.measure.cuts import CutCounter, Cuts, Objective, spellings_of
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import Array, Numbering, Split, Status, WordTable, concatenate
from duplex_vocab.text.languages import (
    Language,
    LanguageCode,
    is_unspaced_character,
    letter_pattern,
    written_scripts,
)
from duplex_vocab.text.words import strip_punctuation
from duplex_vocab.vocab.lattice import Meter, Segmentation, Texts, Trie, marked
from duplex_vocab.vocab.screening import Screen
from duplex_vocab.vocab.vocabulary import TokenOrigin, missing_characters

# Longer entries are addresses or text that lost its spaces, not words.
LONGEST_WORD = 64

Stop = Literal["target", "budget", "size", "no_candidates", "no_gain"]
BudgetGoal = Literal["mean", "worst"]
Addition = tuple[str, TokenOrigin]
LIST_GROUP = "word lists"
# A list is of bare words if no more than this share of them has a capital or a mark.
_BARE = 0.02
# What transcripts in general have, which counts as this many words of a language's own sentences.
_USUAL_CAPITAL, _USUAL_MARKS, _LANGUAGE_PRIOR = 0.1, {"": 0.84, ",": 0.1, ".": 0.06}, 1000
# The language's habits count as this many uses of a word. So many of its commonest marks are expected.
_CAPITAL_PRIOR, _MARK_PRIOR, _MARKS = 2, 10, 3
# A form that is expected less often than this could win no row, and is counted with the word's usual one.
_LEAST_FORM_SHARE = 5e-6
# These pair i with İ, and ı with I.
_DOTTED_I = ("tr", "az", "crh", "gag")


class TargetSettings(Settings):
    rate: float = Field(0.01, ge=0, le=1)
    """The cut rate that is good enough."""
    margin: float = Field(0.002, ge=0, le=1)
    """No target is closer to the floor than this."""
    main_languages: list[LanguageCode] = Field(["en", "ko", "ja", "zh-Hans", "zh-Hant"])
    """These go on to the floor plus the margin, even below `rate`."""

    @property
    def least_gain(self) -> float:
        """A fall in a rate that is worth more rows."""
        return self.margin / 2

    def for_floor(self, language: Language, floor: float) -> float:
        return max(0 if language.code in self.main_languages else self.rate, floor + self.margin)


def reaches(cuts: Cuts, target: float) -> bool:
    return cuts.rate <= target + 1e-12  # a rate equal to the target must not miss it by rounding


class Goal(NamedTuple):
    """A language's `select` split and the rate that it must keep."""

    meter: Meter
    target: float

    def met(self, trie: Trie, scores: Array | None = None) -> bool:
        return reaches(self.meter.cuts(trie, scores), self.target)


@dataclass
class Evidence:
    """A language's words: `train` gives the candidates, and `select` says when to stop."""

    prepared: Prepared
    objective: Objective
    encoding: Encoding
    targets: TargetSettings
    screen: Screen = field(default_factory=Screen)
    frame_ms: int = 80
    # On a frozen base: whether its normalizer and pre-tokenizer leave a string whole.
    fits_base: Callable[[str], bool] | None = None

    @property
    def language(self) -> Language:
        return self.prepared.language

    @property
    def runs_together(self) -> bool:
        return self.language.unspaced and self.prepared.encoding(self.encoding) == "running"

    @cached_property
    def training(self) -> WordTable:
        """The recipe takes the words as they are, and the search as a transcript would have them."""
        table = self.screen.words(self.prepared.training_words())
        return _as_transcribed(table, self.prepared, self.runs_together) if self.screen.by_default else table

    @cached_property
    def allows(self) -> Callable[[str], bool]:
        """Whether a string drawn from the training words may become a token."""
        fits_base = self.fits_base
        screened = self.screen.predicate(
            self.forms, self.training_forms, self.training, self.prepared.recording_of
        )
        if fits_base is None:
            return screened
        # A token without a letter of this language's scripts would mostly change other languages' text.
        own_letter = letter_pattern(self.scripts).search
        return lambda piece: (
            bool(len(piece) == 1 or own_letter(piece)) and screened(piece) and fits_base(piece)
        )

    @cached_property
    def scripts(self) -> tuple[str, ...]:
        return written_scripts(self.language, self.training.word_counts())

    @cached_property
    def _forms_and_rows(self) -> tuple[Numbering, Array]:
        table, numbers = self.training, Numbering()
        spellings = spellings_of(table, self.objective)
        if not self.runs_together:
            return numbers, numbers.numbers(list(map(marked, spellings)))[table.word]
        # In running text only a run's first word follows a space. A word on its own stands for any other.
        unspaced = np.array([is_unspaced_character(spelling[0]) for spelling in spellings], bool)[table.word]
        spaced = ~table.joined & (np.roll(table.joined, -1) | ~unspaced)
        kinds, rows = np.unique(2 * table.word.astype(np.int64) + spaced, return_inverse=True)
        forms = [
            marked(spellings[kind // 2]) if kind % 2 else spellings[kind // 2] for kind in kinds.tolist()
        ]
        return numbers, numbers.numbers(forms)[rows]

    @property
    def training_forms(self) -> Array:
        """Each training row's index in `forms`."""
        return self._forms_and_rows[1]

    @cached_property
    def counts(self) -> Array:
        """How often each form occurs in training."""
        return np.bincount(self.training_forms, self.training.count).astype(np.int64)

    @cached_property
    def forms(self) -> list[str]:
        """The distinct training words as a tokenizer meets them: behind `▁` where they follow a space."""
        return list(self._forms_and_rows[0])

    @cached_property
    def select(self) -> Meter:
        table = self.prepared.table.part(Split.SELECT)
        return Meter(CutCounter(table, self.objective, self.encoding, self.screen.settings.reserve))

    @cached_property
    def target(self) -> float:
        return self.targets.for_floor(self.language, self.select.counter.floor().rate)

    @property
    def goal(self) -> Goal:
        return Goal(self.select, self.target)


def _as_transcribed(table: WordTable, prepared: Prepared, runs_together: bool) -> WordTable:
    """The words without estimated frames. Those of word lists get a group, and their expected forms."""
    if prepared.timing != "measured":
        table = replace(table, status=np.full_like(table.status, Status.UNTIMED))
    is_kept = (table.status != Status.UNTIMED) | table.joined | np.roll(table.joined, -1)
    kept, alone = table.take(np.flatnonzero(is_kept)), table.take(np.flatnonzero(~is_kept)).word_counts()
    sentences = prepared.sentences.word_counts()
    listed = alone - (sentences - kept.word_counts())
    groups = {
        "sentences": alone - listed,
        LIST_GROUP: listed if runs_together else expected_forms(listed, sentences, prepared.language.code),
    }
    tables = [
        WordTable.of(
            list(counts), [group], word=range(len(counts)), count=list(counts.values()), status=Status.UNTIMED
        )
        for group, counts in groups.items()
    ]
    return concatenate([kept, *tables])


class _Habits:
    """How often a language's sentences give each word a capital or a closing mark."""

    def __init__(self, sentences: Counter[str], code: str) -> None:
        self._capital_i = "İ" if code in _DOTTED_I else "I"
        self._uses, self._capitals, self._marked = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        marks = Counter({mark: round(_LANGUAGE_PRIOR * share) for mark, share in _USUAL_MARKS.items()})
        for word, count in sentences.items():
            bare = strip_punctuation(word)
            lower, mark = (
                bare.replace(self._capital_i, "i").replace("I", "ı").lower(),
                word.rpartition(bare)[2][:1],
            )
            self._uses[lower] += count
            self._capitals[lower] += count * bare[0].isupper()
            self._marked[lower, mark] += count
            marks[mark] += count
        # Most of a list's words are rare, and in German most rare words are nouns.
        rare = [self._capitals[word] for word, count in self._uses.items() if count == 1]
        self._capital = (sum(rare) + _LANGUAGE_PRIOR * _USUAL_CAPITAL) / (len(rare) + _LANGUAGE_PRIOR)
        self._marks = {mark: count / marks.total() for mark, count in marks.most_common(_MARKS + 1) if mark}

    def capital(self, word: str) -> float:
        capitals = self._capitals.get(word, 0) + _CAPITAL_PRIOR * self._capital
        return capitals / (self._uses.get(word, 0) + _CAPITAL_PRIOR)

    def forms(self, word: str) -> Iterator[tuple[str, float]]:
        """The word in either case and before each mark, with that form's share of its uses."""
        capital, uses = self.capital(word), self._uses[word] + _MARK_PRIOR
        marks = {
            mark: (self._marked[word, mark] + _MARK_PRIOR * usual) / uses
            for mark, usual in self._marks.items()
        }
        marks[""] = 1 - sum(marks.values())
        for mark, share in marks.items():
            yield word + mark, share * (1 - capital)
            yield self.capitalized(word) + mark, share * capital

    def capitalized(self, word: str) -> str:
        return (self._capital_i if word[0] == "i" else word[0].title()) + word[1:]


def expected_forms(listed: Counter[str], sentences: Counter[str], code: str) -> dict[str, int]:
    """A list of bare words in lower case, each count shared out among the forms that a transcript has."""
    total = listed.total()
    if (
        sum(count for word, count in listed.items() if word[-1] in ".,?" or word[0].isupper())
        >= _BARE * total
    ):
        return listed
    habits, least = _Habits(sentences, code), max(_LEAST_FORM_SHARE * total, 1)
    forms: dict[str, int] = defaultdict(int)
    for word, count in listed.items():
        if word[0] == "'":  # lists split `it's` in two, and transcripts do not
            continue
        left = count
        for form, share in habits.forms(word) if count > least else ():
            if (expected := int(count * share)) >= least:
                forms[form] += expected
                left -= expected
        if left:
            forms[habits.capitalized(word) if habits.capital(word) > 0.5 else word] += left
    return forms


class Attempt(BaseModel):
    """One method or order that was tried."""

    name: str
    tokens: int
    cut_rate: float
    stop: Stop
    # (tokens added, cut rate on select)
    curve: list[tuple[int, float]]


class Growth(BaseModel):
    # Most useful first, so that any beginning of the list is a smaller vocabulary.
    additions: list[Addition]
    # The one that was kept comes first.
    attempts: list[Attempt]
    # For the recipe: each tier in the order run, with the number of additions at its end.
    tiers: list[tuple[str, int]] = []

    def cut_to(self, size: int) -> "Growth":
        """What a budget leaves. The attempts still show the whole curve, for choosing another size."""
        if size >= len(self.additions):
            return self
        attempts = [self.attempts[0].model_copy(update={"stop": "budget"}), *self.attempts[1:]]
        tiers = [(tier, min(end, size)) for tier, end in self.tiers]
        return Growth(additions=self.additions[:size], attempts=attempts, tiers=tiers)


def save_growth(folder: Path, code: str, growth: Growth) -> None:
    write_json(folder / f"{code}.growth.json", growth.model_dump())


def load_growth(folder: Path, code: str) -> Growth:
    return Growth.model_validate(read_json(folder / f"{code}.growth.json"))


def _urgencies(growth: Growth, goal: BudgetGoal) -> Array:
    """What each addition counts for. It never rises: the curve is made convex, so chance decides less."""
    from scipy.optimize import isotonic_regression

    rates = np.interp(np.arange(len(growth.additions) + 1), *np.array(growth.attempts[0].curve).T)
    gains = isotonic_regression(-np.diff(rates), increasing=False).x
    if goal == "mean":
        return np.asarray(gains)
    # The worst language goes first only while tokens still help it.
    return np.where(gains > 0, rates[0] - np.cumsum(gains) + gains, gains)


def spread_budget(
    growths: Mapping[str, Growth], budget: int, goal: BudgetGoal, weights: Mapping[str, float]
) -> dict[str, int]:
    """How many additions each language keeps, when all grew alone. One that another took is free."""
    offers = []
    for code, growth in growths.items():
        if (weight := weights.get(code, 1)) and growth.additions:
            urgencies = (weight * _urgencies(growth, goal)).round(15).tolist()
            offers += [(-urgency, index, code) for index, urgency in enumerate(urgencies)]
    kept, taken = dict.fromkeys(growths, 0), set[str]()
    for _, index, code in sorted(offers):
        if len(taken) == budget:
            break
        taken.add(growths[code].additions[index][0])
        kept[code] += 1
    return kept


def with_characters(additions: Iterable[Addition], known: Container[str]) -> list[Addition]:
    """The additions, each preceded by those of its characters that are not tokens yet."""
    complete: dict[str, TokenOrigin] = {}
    for piece, origin in additions:
        if len(piece) > 1:
            for character in missing_characters([piece], known):
                complete.setdefault(character, "character")
        complete.setdefault(piece, origin)
    return list(complete.items())


def pieces_of(additions: Iterable[Addition]) -> list[str]:
    return [piece for piece, _ in additions]


def extra_tokens(evidence: Evidence, trie: Trie) -> Array:
    """How many tokens beyond the first each training form takes; 0 for overlong ones."""
    texts = Texts.of(evidence.forms)
    return np.asarray((Segmentation(texts, trie).lengths() - 1) * (np.diff(texts.offsets) <= LONGEST_WORD))
