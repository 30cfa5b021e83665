"""The same speech in two of a language's inputs, by which held-out words would train and others count twice.

The readers drop copies among timings. Here are the inputs without times: text, and word tables.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, combinations

import numpy as np
import regex

from duplex_vocab.core.records import TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.word_table import Array, Split, Status, WordTable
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
