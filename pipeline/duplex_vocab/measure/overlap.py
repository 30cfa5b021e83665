"""The same speech in two of a language's inputs, by which held-out words would train and others count twice.

The readers drop copies among timings. Here are the inputs without times: text, and word tables.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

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
TIMINGS, TEXT = "the timings", "the text"
# Of at least this many held-out forms, other inputs may know this share. Beside a word table nothing else
# guards, so its share is lower.
_KNOWN_BESIDE_TIMINGS, _KNOWN_BESIDE_TABLE, _KNOWN_BY_OTHER_SPEECH = (20, 0.9), (20, 0.5), (100, 0.98)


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


def warn_of_shared_speech(timed: dict[str, WordTable], untimed: dict[str, WordTable], tally: Tally) -> None:
    """Where the order of words is lost, all that shows the same speech is that it knows the held-out forms.

    The inputs come by name, `TIMINGS` and `TEXT` among them. A word table may have a part in each.
    """
    timed = {name: table for name, table in timed.items() if len(table)}
    untimed = {name: table for name, table in untimed.items() if len(table)}
    if len(timed) + len(untimed) < 2:
        return
    measured = timed or {name: table for name, table in untimed.items() if name != TEXT}
    for name, table in measured.items():
        trains, sound = table.split == Split.TRAIN, table.status != Status.HIGH_LOSS
        held_out = _forms(table, ~trains & sound) - _forms(table, trains)
        of_text = _KNOWN_BESIDE_TIMINGS if name == TIMINGS else _KNOWN_BESIDE_TABLE
        for others, (least_forms, most_share) in ((untimed, of_text), (timed, _KNOWN_BY_OTHER_SPEECH)):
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
    return {"".join(_parts(table.words[word])) for word in np.unique(table.word[rows]).tolist()}
