"""Training words as a transcript would have them: a word list's get their capitals and closing marks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.word_table import Status, WordTable, concatenate
from duplex_vocab.text.words import strip_punctuation

LIST_GROUP = "word lists"
# A list is of bare words if no more than this share of them has a capital or a mark.
_BARE = 0.02
# What transcripts in general have, which counts as this many words of a language's own sentences.
_USUAL_CAPITAL, _USUAL_MARKS, _LANGUAGE_PRIOR = 0.1, {"": 0.84, ",": 0.1, ".": 0.06}, 1000
# The language's habits count as this many uses of a word. So many of its commonest marks are expected.
_CAPITAL_PRIOR, _MARK_PRIOR, _MARKS = 2, 10, 3
# A form that is expected less often than this could win no row, and is counted with the word's usual one.
_LEAST_FORM_SHARE = 5e-6


def as_transcribed(table: WordTable, prepared: Prepared, runs_together: bool) -> WordTable:
    """The words without estimated frames. Those of word lists get a group, and their expected forms."""
    if prepared.timing != "measured":
        table = replace(table, status=np.full_like(table.status, Status.UNTIMED))
    is_kept = (table.status != Status.UNTIMED) | table.joined | np.roll(table.joined, -1)
    kept, alone = table.take(np.flatnonzero(is_kept)), table.take(np.flatnonzero(~is_kept)).word_counts()
    sentences = prepared.sentences.word_counts()
    listed = alone - (sentences - kept.word_counts())
    groups = {
        "sentences": alone - listed,
        LIST_GROUP: listed if runs_together else expected_forms(listed, sentences),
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

    def __init__(self, sentences: Counter[str]) -> None:
        self._uses, self._capitals, self._marked = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        marks = Counter({mark: round(_LANGUAGE_PRIOR * share) for mark, share in _USUAL_MARKS.items()})
        for word, count in sentences.items():
            bare = strip_punctuation(word)
            lower, mark = bare.lower(), word.rpartition(bare)[2][:1]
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
            yield _capitalized(word) + mark, share * capital


def _capitalized(word: str) -> str:
    return word[0].title() + word[1:]


def expected_forms(listed: Counter[str], sentences: Counter[str]) -> dict[str, int]:
    """A list of bare words in lower case, each count shared out among the forms that a transcript has."""
    total = listed.total()
    if (
        sum(count for word, count in listed.items() if word[-1] in ".,?" or word[0].isupper())
        >= _BARE * total
    ):
        return listed
    habits, least = _Habits(sentences), max(_LEAST_FORM_SHARE * total, 1)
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
            forms[_capitalized(word) if habits.capital(word) > 0.5 else word] += left
    return forms
