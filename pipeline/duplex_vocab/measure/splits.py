"""Dividing recordings and text into train, select and eval, and keeping held-out speech out of training.

The readers drop copies among timings. Here are the inputs without times: text, and word tables.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import regex
from pydantic import Field, model_validator

from duplex_vocab.core.records import TextLine
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import FrameCounter
from duplex_vocab.measure.word_table import Array, Numbering, Split, Status, WordTable, concatenate
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import is_word, nfc, split_runs, strip_punctuation

# Below this many groups, chance could leave a split nearly empty, so they are dealt out in hash order.
_ENOUGH_FOR_CHANCE = 50
# Text is never measured by document, so all of it is one group.
TEXT_GROUP = "text"

_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_SPEAKER_LABEL = regex.compile(r"^[^:]{1,24}:\s")
# About six words: few stock phrases are that long.
_PASSAGE_LETTERS, _PASSAGE_SYLLABLES = 28, 14
# Other text meets a form that the speech lacks more often than one that it says once (Good-Turing),
# so this many of the second without one of the first are no chance, whatever the size of the corpus.
_TELLING_FORMS = 20
HELD_OUT_IN_TEXT = "Held-out speech may be in the text"
_WARNING_SHARE = 0.05
TIMINGS, LINES, WORD_LISTS = "the timings", "lines", "word lists"
# Of at least this many held-out forms, other inputs may know this share. A long list of words knows most of
# any speech. Lines are not guarded against a word table as they are against timings, so their share is lower.
_KNOWN_BY_TEXT, _KNOWN_BY_UNGUARDED_TEXT, _KNOWN_BY_OTHER_SPEECH = (20, 0.9), (20, 0.5), (100, 0.98)


class SplitSettings(Settings):
    select: float = Field(0.2, gt=0, lt=1)
    """The share that decides when to stop growing."""
    eval: float = Field(0.2, gt=0, lt=1)
    """The share that is only ever reported."""
    fold: int = Field(0, ge=0)
    """Rotates the splits. With `eval = 0.2`, folds 0 to 4 hold each recording out once."""
    min_recordings: int = Field(5, ge=3)
    """With fewer recordings, a language is split by stretches of time."""
    stretch_seconds: int = Field(30, ge=1)
    """The length of those stretches."""

    @model_validator(mode="after")
    def _leave_room_for_train(self) -> Self:
        if self.select + self.eval >= 1:
            raise ValueError("select and eval must add up to less than 1")
        return self


def stable_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())


def split_names(names: list[str], settings: SplitSettings) -> Array:
    """The split of each recording, document or line, by a hash of its name."""
    position = np.array([stable_hash(name) / 2**64 for name in names])
    if len(names) < _ENOUGH_FOR_CHANCE:
        position = (position.argsort().argsort() + 0.5) / max(len(names), 1)
    # The nudge keeps rounding from putting a position that lies on a border into two folds or none.
    position = (position + 1e-9 - settings.fold * settings.eval) % 1
    held_out = [position < settings.eval, position < settings.eval + settings.select]
    return np.select(held_out, [Split.EVAL, Split.SELECT], Split.TRAIN).astype(np.int8)


def _groups_with_words(table: WordTable) -> Array:
    return np.unique(table.group[table.status == Status.KEPT])


def split_table(table: WordTable, settings: SplitSettings) -> WordTable:
    splits = split_names(table.groups, settings)
    # A recording that the filters emptied must not be all that a split is dealt.
    usable = _groups_with_words(table)
    splits[usable] = split_names([table.groups[group] for group in usable], settings)
    return replace(table, split=splits[table.group])


def grouped_table(counter: FrameCounter, settings: SplitSettings) -> tuple[WordTable, str]:
    table = counter.table()
    if len(_groups_with_words(table)) >= settings.min_recordings:
        return table, "recording"
    return counter.table(settings.stretch_seconds), "stretch"


class Untimed(NamedTuple):
    """Words without times."""

    table: WordTable
    # For each row, the milliseconds a character of its utterance, or 0 where its duration is unknown.
    pace: Array
    # The split and the word counts of each document, where lines were split by document.
    documents: Sequence[tuple[int, Counter[str]]] = ()

    @classmethod
    def without_pace(cls, table: WordTable) -> "Untimed":
        return cls(table, np.zeros(len(table)))


def join_untimed(parts: list[Untimed]) -> Untimed:
    return Untimed(
        concatenate([part.table for part in parts]), np.concatenate([[], *(part.pace for part in parts)])
    )


def _words_only(untimed: Untimed, tally: Tally) -> Untimed:
    table = untimed.table
    kept = np.array([is_word(word) for word in table.words], bool)[table.word]
    tally.drop("text_entries_without_letter_or_digit", table.count[~kept].sum())
    rows = np.flatnonzero(kept & (table.count > 0))
    return Untimed(table.take(rows), untimed.pace[rows])


def _pace(line: TextLine, words: Iterable[str]) -> int:
    if not line.seconds:
        return 0
    characters = max(1, sum(len(strip_punctuation(word)) for word in words))
    return round(min(max(1000 * line.seconds / characters, 1), 10**6))


def lines_table(lines: list[TextLine], language: Language, settings: SplitSettings, tally: Tally) -> Untimed:
    """Lines split by document, or by distinct line where documents are unnamed or too few."""
    texts = [nfc(line.text).strip() for line in lines]
    by_document = len({line.document for line in lines} - {None}) >= settings.min_recordings
    names = Numbering()
    keys = names.numbers(
        [(by_document and line.document) or text for line, text in zip(lines, texts, strict=True)]
    )
    splits = split_names(list(names), settings)[keys].tolist()
    words = Numbering()
    rows: list[tuple[int, int, int, bool, int]] = []
    totals: dict[tuple[int, int], Counter[str]] = defaultdict(Counter)
    documents: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for line, text, split in zip(lines, texts, splits, strict=True):
        if language.unspaced:
            parts = [
                (word, index > 0) for run in split_runs(text, language) for index, word in enumerate(run)
            ]
            entries = [word for word, _ in parts]
            pace = _pace(line, entries)
            rows += [(words[word], line.count, split, joined, pace) for word, joined in parts]
        else:
            entries = text.split()
            total = totals[split, _pace(line, entries)]
            for word in entries:
                total[word] += line.count
        if by_document and line.document:
            counts = (
                entries if line.count == 1 else {word: n * line.count for word, n in Counter(entries).items()}
            )
            documents[split, line.document].update(counts)
    for (split, pace), total in totals.items():
        rows += [(words[word], count, split, False, pace) for word, count in total.items()]
    *columns, paces = np.array(rows, np.int64).reshape(-1, 5).T
    named = dict(zip(("word", "count", "split", "joined"), columns, strict=True))
    table = WordTable.of(list(words), [TEXT_GROUP], status=Status.UNTIMED, **named)
    untimed = _words_only(Untimed(table, paces.astype(float)), tally)
    return untimed._replace(documents=[(split, counts) for (split, _), counts in documents.items()])


def counts_table(
    entries: list[TextLine], language: Language, settings: SplitSettings, tally: Tally
) -> Untimed:
    """A word-count list, each count divided by a seeded draw so that no word is withheld whole."""
    totals: Counter[str] = Counter()
    for entry in entries:
        for run in split_runs(nfc(entry.text), language):
            for word in run:
                totals[word] += entry.count
    words = sorted(totals)
    random = np.random.default_rng([stable_hash(language.code), settings.fold])
    shares = [1 - settings.select - settings.eval, settings.select, settings.eval]
    drawn = random.multinomial(np.array([totals[word] for word in words], np.int64), shares)
    row, split = np.divmod(np.arange(drawn.size), len(Split))
    table = WordTable.of(
        words, [TEXT_GROUP], word=row, count=drawn.ravel(), split=split, status=Status.UNTIMED
    )
    return _words_only(Untimed.without_pace(table), tally)


def _letter_runs(text: str) -> list[str]:
    return _LETTERS.findall(nfc(text).casefold())


def _passages(letters: str, starts: Iterable[int], length: int) -> Array:
    return np.fromiter((hash(letters[start : start + length]) for start in starts), np.int64)


def _grams(parts: list[str], length: int) -> list[str]:
    return [part[start : start + length] for part in parts for start in range(len(part) - length + 1)]


def _repeats_speech(lines: list[TextLine], spoken: WordTable, language: Language) -> Array:
    """Which lines share a passage with the speech, or lie in a run of lines that say only what it says."""
    length = _PASSAGE_SYLLABLES if language.unicode_scripts[-1] == "Hani" else _PASSAGE_LETTERS

    def starts(parts: list[str], first: int = 0) -> Iterable[int]:
        bounds = list(accumulate(map(len, parts), initial=first))
        return range(first, bounds[-1]) if language.unspaced else bounds[:-1]

    def forms(parts: list[str]) -> list[str]:
        # Two sources seldom break such a script into the same words.
        return _grams(parts, length // 4) if language.unspaced else parts

    spelled = list(map(_letter_runs, spoken.words))
    said = [part for word in spoken.word.tolist() for part in spelled[word]]
    speech = "".join(said)
    uses = Counter(forms([speech] if language.unspaced else said))

    begins: list[int] = []
    letters, bounds, said_once, strange = [], [0], [], []
    for line in lines:
        parts = _letter_runs(line.text)
        letters.append("".join(parts))
        begins += starts(parts, bounds[-1])
        bounds.append(bounds[-1] + len(letters[-1]))
        if (label := _SPEAKER_LABEL.match(line.text)) and not uses.keys() >= set(forms(parts)):
            parts = _letter_runs(line.text[label.end() :])
        counts = [uses.get(form, 0) for form in set(forms(parts))]
        said_once.append(counts.count(1))
        strange.append(0 in counts)

    # Passages run over the ends of lines, so it does not matter where the lines are broken.
    shared = np.isin(_passages("".join(letters), begins, length), _passages(speech, starts(said), length))
    found = np.array([*np.array(begins, np.int64)[shared], bounds[-1]])
    touched = found[np.searchsorted(found, np.array(bounds[:-1]) - length, "right").clip(max=len(found) - 1)]
    touched = touched < bounds[1:]

    ends_run = np.array(strange) & ~touched
    run = np.cumsum(ends_run)
    evidence = np.bincount(run, (touched * _TELLING_FORMS + said_once) * ~ends_run)
    repeats = (evidence >= _TELLING_FORMS)[run] & ~ends_run
    # A line inside a transcript may hold a word that got no time.
    repeats[1:-1] |= repeats[:-2] & repeats[2:]
    return np.asarray(repeats)


def without_timed_speech(
    lines: list[TextLine], spoken: WordTable, recordings: set[str], language: Language, tally: Tally
) -> list[TextLine]:
    """The lines that are no transcript of `spoken`, whose rows are in spoken order."""
    tally.drop("lines_of_timed_recordings", sum(line.count for line in lines if line.document in recordings))
    lines = [line for line in lines if line.document not in recordings]
    if not lines or not len(spoken):
        return lines
    repeats = _repeats_speech(lines, spoken, language)
    tally.drop("lines_repeating_held_out_speech", repeats.sum())
    if repeats.mean() > _WARNING_SHARE:
        tally.warn(
            f"{language.code}: {repeats.sum():,} lines of text repeat the timed speech, and were left out."
        )
    return [line for line, repeated in zip(lines, repeats, strict=True) if not repeated]


def warn_of_shared_speech(timed: dict[str, WordTable], untimed: dict[str, WordTable], tally: Tally) -> None:
    """Where the order of words is lost, all that shows the same speech is that it knows the held-out forms.

    The inputs come by name, such as `TIMINGS`, `LINES` and `WORD_LISTS`. A word table may be in both.
    """
    timed = {name: table for name, table in timed.items() if len(table)}
    untimed = {name: table for name, table in untimed.items() if len(table)}
    if len(timed) + len(untimed) < 2:
        return
    measured = timed or {name: table for name, table in untimed.items() if name not in (LINES, WORD_LISTS)}
    unlisted = {name: table for name, table in untimed.items() if name != WORD_LISTS}
    for name, table in measured.items():
        trains, sound = table.split == Split.TRAIN, table.status != Status.HIGH_LOSS
        held_out = _forms(table, ~trains & sound) - _forms(table, trains)
        limits = [(untimed, _KNOWN_BY_TEXT), (timed, _KNOWN_BY_OTHER_SPEECH)]
        if name != TIMINGS:
            limits.append((unlisted, _KNOWN_BY_UNGUARDED_TEXT))
        for others, (least_forms, most_share) in limits:
            known = [_forms(other, other.count > 0) for other in others.values() if other is not table]
            share = len(held_out & set().union(*known)) / max(len(held_out), 1)
            if len(held_out) >= least_forms and share > most_share:
                tally.warn(
                    f"{HELD_OUT_IN_TEXT}, or given twice: other inputs have {share:.0%} of the words that "
                    f"only the held-out part of {name} has. If they come from the same recordings, the cut "
                    "rates read too low or count words twice: leave them out."
                )
                return


def _forms(table: WordTable, rows: Array) -> set[str]:
    return {"".join(_letter_runs(table.words[word])) for word in np.unique(table.word[rows]).tolist()}
