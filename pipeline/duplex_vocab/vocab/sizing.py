"""A vocabulary of an exact size: the rows that come first, and the rest filled with tokens that are used."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.word_table import Array
from duplex_vocab.vocab.em import TrainingText
from duplex_vocab.vocab.growth import Addition, pieces_of, with_characters
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.repair import Usage
from duplex_vocab.vocab.vocabulary import Token


def room_left(size: int, required: int) -> int:
    """How many rows there are to compete for."""
    if size < required:
        raise InputError(
            f"A size of {size:,} is too small: the base, the standard characters and the tokens "
            f"that were asked for take {required:,}",
            f"Set the size to {required} or more.",
        )
    return size - required


def warn_if_short(size: int | None, made: int, tally: Tally) -> None:
    if size is not None and made < size:
        tally.warn(
            f"The vocabulary has {made:,} tokens, not {size:,}: no further token would shorten the training "
            "words often enough. More text, or a lower min_count, would give more."
        )


class Filled(NamedTuple):
    added: list[Token]
    # How often training uses each piece, old or new.
    uses: dict[str, int]
    # How many additions were used too seldom, and gave up their rows.
    replaced: int


def fill(
    known: Trie,
    ranked: list[Addition],
    room: int,
    scores: Array,
    texts: Mapping[str, TrainingText],
    min_count: int,
) -> Filled:
    """The first `room` additions that training uses, a donor's at all and any other `min_count` times.

    `scores` are those of the known tokens and the first `room` additions.
    """
    trie = known.copy()
    trie.add(pieces_of(ranked))
    # What comes later in the ranking is among the rarer tokens.
    late = np.quantile(scores[len(known) :] if len(scores) > len(known) else scores, 0.25, method="lower")
    scores = np.append(scores, np.full(len(trie) - len(scores), late))
    # A character that only spells other tokens comes and goes with them.
    picks = [(piece, origin) for piece, origin in ranked if origin != "character" or len(piece) > 1]
    usage = Usage(texts.values(), trie)
    least = {"character": 0, "donor": 1, "word": min_count, "subword": min_count}
    replaced = 0
    while True:
        chosen = with_characters(picks[:room], known)[:room]
        numbers = [trie.numbers[piece] for piece in pieces_of(chosen)]
        on = np.arange(len(trie)) < len(known)
        on[numbers] = True
        uses = usage.under(np.where(on, scores, -np.inf)).tolist()
        rare = {
            piece for (piece, origin), at in zip(chosen, numbers, strict=True) if uses[at] < least[origin]
        }
        if not rare:
            break
        picks, replaced = [each for each in picks if each[0] not in rare], replaced + len(rare)

    users: dict[int, list[str]] = {number: [] for number in numbers}
    for code, own in zip(texts, usage.by_text(), strict=True):
        for number in (len(known) + np.flatnonzero(own[len(known) :])).tolist():
            users[number].append(code)
    added = [
        Token(piece, float(scores[at]), "text", origin, uses[at], tuple(users[at]))
        for (piece, origin), at in zip(chosen, numbers, strict=True)
    ]
    return Filled(added, dict(zip(trie.numbers, uses, strict=True)), replaced)
