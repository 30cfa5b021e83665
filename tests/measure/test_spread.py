"""Borrowed timings."""

from dataclasses import replace

import numpy as np

from duplex_vocab.measure.estimate import borrow, common_rows, shipped_fit
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import Untimed
from duplex_vocab.measure.word_table import Split, Status, WordTable
from duplex_vocab.text.languages import resolve_language


def test_only_common_words_are_hurried():
    words = ["mata", *(f"{number:04}" for number in range(4000))]
    table = WordTable.of(
        words, ["text"], word=range(4001), count=[20_000] + [5] * 4000, status=Status.UNTIMED
    )
    drawn = borrow(Untimed.without_pace(table), resolve_language("qaa-Latn"), Rule(), shipped_fit())
    is_common = drawn.word == drawn.words.index("mata")
    common, rare = (drawn.count[rows & (drawn.frames < 3)].sum() for rows in (is_common, ~is_common))
    assert common > 1.5 * rare > 0


def test_held_out_words_make_no_word_common():
    table = WordTable.of(["a", "b", "B"], ["text"], word=[0, 1, 2], count=[5000, 1, 5000])
    assert common_rows(table).all()
    held_out = replace(table, split=np.array([Split.TRAIN, Split.TRAIN, Split.EVAL]))
    assert common_rows(held_out).tolist() == [True, False, False]
