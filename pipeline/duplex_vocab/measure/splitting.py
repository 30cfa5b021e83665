"""Keeping transcripts of timed speech out of the text: held-out words would train, others count twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, combinations
from pathlib import Path

import numpy as np
import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import ReadOptions
from duplex_vocab.measure.frames import FrameCounter
from duplex_vocab.measure.language_data import LanguageData, timed_data
from duplex_vocab.measure.rule import NO_RUNNING_TEXT, Rule
from duplex_vocab.measure.splits import (
    SplitSettings,
    Untimed,
    counts_table,
    grouped_table,
    lines_table,
    split_table,
)
from duplex_vocab.measure.table_file import TableFile
from duplex_vocab.measure.word_table import Array, Split, Status, WordTable, concatenate
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import nfc

_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_SPEAKER_LABEL = regex.compile(r"^[^:]{1,24}:\s")
# About six words: few stock phrases are that long.
_PASSAGE_LETTERS, _PASSAGE_SYLLABLES = 28, 14
# Other text meets a form that the speech lacks more often than one that it says once (Good-Turing),
# so this many of the second without one of the first are no chance, whatever the size of the corpus.
_TELLING_FORMS = 20
HELD_OUT_IN_TEXT = "Held-out speech may be in the text"
_WARNING_SHARE = 0.05
# Other speech says the same words, but gives many of them another number of frames.
_TELLING_ROWS, _SAME_SPEECH_SHARE = 200, 0.98


def _parts(text: str) -> list[str]:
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

    spelled = list(map(_parts, spoken.words))
    said = [part for word in spoken.word.tolist() for part in spelled[word]]
    speech = "".join(said)
    uses = Counter(forms([speech] if language.unspaced else said))

    begins: list[int] = []
    letters, bounds, said_once, strange = [], [0], [], []
    for line in lines:
        parts = _parts(line.text)
        letters.append("".join(parts))
        begins += starts(parts, bounds[-1])
        bounds.append(bounds[-1] + len(letters[-1]))
        if (label := _SPEAKER_LABEL.match(line.text)) and not uses.keys() >= set(forms(parts)):
            parts = _parts(line.text[label.end() :])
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


def warn_of_held_out_words(
    name: str, measured: WordTable, texts: list[WordTable], share: float, tally: Tally
) -> None:
    """Where the order of words is lost, all that shows a transcript is that it knows the held-out forms."""

    def forms(table: WordTable, rows: Array) -> set[str]:
        return {"".join(_parts(table.words[word])) for word in np.unique(table.word[rows]).tolist()}

    if not len(measured) or not any(map(len, texts)):
        return
    trains, sound = measured.split == Split.TRAIN, measured.status != Status.HIGH_LOSS
    held_out = forms(measured, ~trains & sound) - forms(measured, trains)
    covered = held_out & set().union(*(forms(text, text.count > 0) for text in texts))
    if len(held_out) >= _TELLING_FORMS and len(covered) > share * len(held_out):
        tally.warn(
            f"{HELD_OUT_IN_TEXT}: it has {len(covered) / len(held_out):.0%} of the words "
            f"that only the held-out part of {name} has. If the text was made from the same recordings, "
            "the cut rates read too low: leave it out."
        )


def warn_of_speech_given_twice(sources: list[tuple[str, WordTable]], tally: Tally) -> None:
    """A word table keeps no times, so its speech is known again only by its words and their frames."""

    def rows(table: WordTable) -> set[tuple[str, int]]:
        kept = table.status == Status.KEPT
        pairs = set(zip(table.word[kept].tolist(), table.frames[kept].tolist(), strict=True))
        return {(table.words[word], frames) for word, frames in pairs}

    if len(sources := [(name, table) for name, table in sources if len(table)]) < 2:
        return
    for (name, own), (other, theirs) in combinations([(name, rows(table)) for name, table in sources], 2):
        if len(own & theirs) >= max(_TELLING_ROWS, _SAME_SPEECH_SHARE * min(len(own), len(theirs))):
            tally.warn(
                f"{name} and {other} seem to hold the same speech, which then counts twice and may be both "
                "trained on and held out. Give only one of them."
            )


# The one way from material to splits, for every command.


# The share of held-out forms that text may know. Beside a word table nothing else guards, so it is lower.
_KNOWN_BESIDE_TABLE, _KNOWN_BESIDE_TIMINGS = 0.5, 0.9


@dataclass(frozen=True)
class Splits:
    """One language's words, each in `train`, `select` or `eval`."""

    # Timed words in spoken order, and those of word tables, which keep none.
    spoken: WordTable
    stored: WordTable
    # Words without times: of lines, of word lists, and of word tables.
    running: Untimed
    listed: Untimed
    counted: WordTable
    grouped_by: str
    files: list[TableFile]
    counter: FrameCounter

    @property
    def timed(self) -> WordTable:
        return concatenate([self.spoken, self.stored]) if len(self.stored) else self.spoken


def split_material(
    material: LanguageData, language: Language | None, rule: Rule, settings: SplitSettings, tally: Tally
) -> dict[str, Splits]:
    """By language code. With a `language` all is taken to be in it; without one, text is not read."""
    counters: dict[str, FrameCounter] = defaultdict(lambda: FrameCounter(rule, tally))
    for stream in material.streams:
        counters[language.code if language else stream.language].add(stream)
    tables, text = list(material.tables), list(material.lines) if language else []
    codes = [language.code] if language else sorted({*counters, *(file.language.code for file in tables)})

    result = {}
    for code in codes:
        counter, files = counters[code], [file for file in tables if file.language.code == code]
        spoken, grouped_by = grouped_table(counter, settings)
        tally.drop("entries_without_letter_or_digit", counter.non_words)
        spoken = split_table(spoken, settings)
        warn_of_speech_given_twice(
            [*((file.name, file.table) for file in files), ("the timings", spoken)], tally
        )
        stored = concatenate([file.table.timed() for file in files])
        counted = concatenate([file.table.untimed() for file in files])
        if stored.total(Status.KEPT) > spoken.total(Status.KEPT):
            grouped_by = max(files, key=lambda file: file.table.total(Status.KEPT)).grouped_by
        running = listed = Untimed.without_pace(concatenate([]))
        if language:
            lines = [line for line in text if not line.is_word_count]
            lines = without_timed_speech(lines, spoken, set(counter.recordings), language, tally)
            running = lines_table(lines, language, settings, tally)
            listed = counts_table([line for line in text if line.is_word_count], language, settings, tally)
        result[code] = Splits(spoken, stored, running, listed, counted, grouped_by, files, counter)
        if language:
            _check_what_has_no_order(result[code], tally)
    return result


def _check_what_has_no_order(splits: Splits, tally: Tally) -> None:
    texts = [splits.running.table, splits.listed.table]
    warn_of_held_out_words(
        "the timings", splits.spoken, [*texts, splits.counted], _KNOWN_BESIDE_TIMINGS, tally
    )
    for file in splits.files:
        if len(splits.timed):
            measured, others = file.table.timed(), [splits.counted]
        else:
            measured, others = file.table, [other.table for other in splits.files if other is not file]
        warn_of_held_out_words(file.name, measured, texts + others, _KNOWN_BESIDE_TABLE, tally)


def without_wrong_last_words(spoken: WordTable, tally: Tally) -> WordTable:
    """A wrong transcript's last word is as wrong as the others, so it must not become a candidate."""
    wrong = (spoken.status == Status.LAST) & np.roll(spoken.status == Status.HIGH_LOSS, 1)
    tally.drop("words_last_in_stream", wrong.sum())
    return replace(spoken, count=spoken.count * ~wrong)


def tabulate(
    language: Language, material: LanguageData, rule: Rule, tally: Tally, min_count: int = 1
) -> TableFile:
    """Everything as one word table, without the words seen fewer than `min_count` times."""
    splits = split_material(material, language, rule, SplitSettings(), tally)[language.code]
    spoken = without_wrong_last_words(splits.spoken, tally)
    table = concatenate([spoken, splits.running.table, splits.listed.table, splits.stored, splits.counted])
    frequent = np.bincount(table.word, table.count)[table.word] >= min_count
    tally.drop("words_under_min_count", table.count[~frequent].sum())
    if not frequent.any():
        raise InputError(f"The files hold no words in {language.code}", "Check the files and the language.")
    credit = "; ".join(dict.fromkeys(file.credit for file in splits.files if file.credit))
    grouped_by = splits.grouped_by if len(splits.timed) else "text"
    least = max([min_count, *(file.min_count for file in splits.files)])
    return TableFile(
        table.take(np.flatnonzero(frequent)), language, grouped_by, credit=credit, min_count=least
    )


# The timed words of every split and language, to be measured by any number of tokenizers.


@dataclass(frozen=True)
class Collected:
    rule: Rule
    tables: dict[str, WordTable]
    grouped_by: str
    # False once a word table is among the inputs: it keeps no order of words.
    in_order: bool
    non_words: int
    zero_length_words: int
    tally: Tally


def collect(material: LanguageData, rule: Rule, tally: Tally) -> Collected:
    found = split_material(material, None, rule, SplitSettings(), tally)
    for code, splits in found.items():
        tally.drop("words_without_timings", splits.counted.count.sum())
        if len(splits.stored) and splits.files[0].language.unspaced and rule.encoding == "running":
            tally.warn(NO_RUNNING_TEXT.format(code))
            rule = rule.model_copy(update={"encoding": "per_word"})
    tables = {
        code: timed for code, each in found.items() if ((timed := each.timed).status < Status.LAST).any()
    }
    if not tables:
        raise InputError(
            "The timings hold no word that another word follows",
            "Check the files and the language: a stream needs at least two timed words.",
        )
    if rule.loss_limit is not None and not any(splits.counter.has_losses for splits in found.values()):
        tally.warn("The loss limit does nothing: no stream of these timings has an alignment loss.")
    return Collected(
        rule,
        tables,
        " and ".join(sorted({found[code].grouped_by for code in tables})),
        not any(splits.files for splits in found.values()),
        sum(splits.counter.non_words for splits in found.values()),
        sum(splits.counter.zero_length_words for splits in found.values()),
        tally,
    )


def collect_files(
    paths: Iterable[Path | str], options: ReadOptions, rule: Rule, tally: Tally | None = None
) -> Collected:
    tally = tally or Tally()
    return collect(timed_data(map(Path, paths), options, rule, tally), rule, tally)
