"""The tokens that one language adds to an existing tokenizer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.scripts import letter_pattern
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.characters import character_tokens, reserved_tokens, with_reserved_scores
from duplex_vocab.vocab.em import training_text
from duplex_vocab.vocab.growth import Addition, Growth, pieces_of
from duplex_vocab.vocab.joint import JointPicker, demand_of
from duplex_vocab.vocab.lattice import LatticeEncoder, Trie
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.pruning import is_cjk_word_start
from duplex_vocab.vocab.repair import Usage, drop_rare, shortest_repair
from duplex_vocab.vocab.scores import Goal, rounded, score_new_tokens
from duplex_vocab.vocab.size_curve import measure_sizes
from duplex_vocab.vocab.sizing import fill, room_left
from duplex_vocab.vocab.vocabulary import Token

_REFILLS = 3


@dataclass(frozen=True)
class Extension:
    added: list[Token]
    growth: Growth
    # How often training uses each piece, old or new.
    uses: dict[str, int]
    # The vocabulary after `characters` and after `grow`, at its fewest tokens.
    stages: dict[str, LatticeEncoder]
    removed: dict[str, int]
    repaired: int
    size_curve: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Scored:
    grown: list[Addition]
    trie: Trie
    scores: Array
    uses: dict[str, int]


class Extender:
    def __init__(
        self,
        base: list[Token],
        can_be_token: Callable[[str], bool],
        prepared: Prepared,
        settings: GrowthSettings,
        iterations: int,
        uncovered: Sequence[str] = (),
    ) -> None:
        """`uncovered` are the characters that the base's own tokens are spelled with, and that it lacks."""
        self.settings, self.iterations, self.language = settings, iterations, prepared.language
        self.evidence = settings.evidence(prepared)
        self.taken = taken = {token.piece for token in base}
        own_letter, screened = letter_pattern(self.evidence.scripts), self.evidence.allows
        # A token without a letter of this language's scripts would mostly change other languages' text.
        self.evidence.allows = lambda piece: (
            (len(piece) == 1 or own_letter.search(piece) is not None)
            and piece not in taken
            and screened(piece)
            and can_be_token(piece)
        )
        text_tokens = [token for token in base if token.kind == "text"]
        self.old = np.array([token.score for token in text_tokens])
        self.characters = list(filter(can_be_token, character_tokens(self.language, taken)))
        if settings.size is not None:
            standard = (piece for piece in self.characters if not is_cjk_word_start(piece))
            self.characters = list(dict.fromkeys([*standard, *uncovered]))
        self.reserved = with_reserved_scores(
            reserved_tokens(settings.tokens.reserve, {*taken, *self.characters})
        )
        if refused := [token.piece for token in self.reserved if not can_be_token(token.piece)]:
            mend = "Reserve a spelling that the base's normalizer and pre-tokenizer leave whole."
            raise InputError(f"The base would never give {refused[0]!r} as one token", mend)
        self.characters += [token.piece for token in self.reserved if token.origin == "character"]
        self.reserved = [token for token in self.reserved if token.origin == "reserved"]
        # ▁0 to ▁9 get their ids, but a score that leaves other languages' numbers as they were.
        self.dormant = [
            piece
            for piece in self.characters
            if piece[0] == WORD_START and piece[1:].isascii() and piece[1:].isdigit()
        ]
        self.start = Trie(token.piece for token in text_tokens)
        self.start.add(piece for piece in self.characters if piece not in self.dormant)
        self.text = training_text(self.evidence)

    def _with(self, grown: list[Addition]) -> Trie:
        trie = self.start.copy()
        trie.add(pieces_of(grown))
        return trie

    def _score(self, grown: list[Addition]) -> _Scored:
        """Score these additions, leaving out those that training would use too seldom."""
        trie = self._with(grown)
        scores = score_new_tokens(trie, self.old, self.text, self.iterations)
        least = np.zeros(len(trie))
        least[[trie.numbers[piece] for piece in pieces_of(grown) if len(piece) > 1]] = self.settings.min_uses
        on, uses = drop_rare(Usage([self.text], trie), scores, least)
        kept = [each for each in grown if on[trie.numbers[each[0]]]]
        return _Scored(
            kept, trie, np.where(on, scores, -np.inf), dict(zip(trie.numbers, uses.tolist(), strict=True))
        )

    def _settle(self, growth: Growth) -> _Scored:
        """Draw on the reserve to spend the budget, or to win back the target under the real scores."""
        scored = self._score(growth.additions)
        reserve, budget = growth.reserve, self.settings.budget
        if budget is not None:
            for _ in range(_REFILLS):
                if not (reserve and (room := budget - len(scored.grown))):
                    break
                scored, reserve = self._score(scored.grown + reserve[:room]), reserve[room:]
            return scored
        goal = Goal(self.evidence.select, self.evidence.target)
        if growth.attempts[0].stop != "target" or goal.met(scored.trie, scored.scores):
            return scored

        def meets_goal(size: int) -> bool:
            repaired = self._score(growth.additions + reserve[:size])
            return goal.met(repaired.trie, repaired.scores)

        size = shortest_repair(len(reserve), meets_goal)
        return self._score(growth.additions + reserve[:size]) if size else scored

    def _added(self, characters: list[str], scored: _Scored) -> list[Token]:
        score_of = dict(zip(scored.trie.numbers, scored.scores.tolist(), strict=False))
        never, codes = float(rounded(2 * self.old.min() - 1)), (self.language.code,)
        standard: list[Addition] = [(piece, "character") for piece in characters]
        added = [
            Token(piece, score_of.get(piece, never), "text", origin, scored.uses.get(piece, 0), codes)
            for piece, origin in standard + scored.grown
        ]
        return sorted(added + self.reserved, key=lambda token: (-token.score, token.piece))

    def _stages(self, grown: list[Addition]) -> dict[str, LatticeEncoder]:
        return {"characters": LatticeEncoder(self.start), "grow": LatticeEncoder(self._with(grown))}

    def _to_size(self, size: int) -> Extension:
        evidence, settings, code = self.evidence, self.settings, self.language.code
        required = len(self.taken) + len(self.characters) + len(self.reserved)
        room, demands = room_left(size, required), [demand_of(evidence, self.start, settings.search)]
        ranked = JointPicker(demands, self.start, (), settings.search, settings.min_count).rank(room + size)
        goals, first = {code: Goal(evidence.select, evidence.target)}, ranked[:room]
        curves = measure_sizes(goals, self.start, required, ranked, room)
        scores = score_new_tokens(self._with(first), self.old, self.text, self.iterations)
        filled = fill(self.start, ranked, room, scores, {code: self.text}, settings.min_count)
        grown = [(token.piece, token.origin) for token in filled.added]
        scores = np.append(scores[: len(self.start)], [token.score for token in filled.added])
        return Extension(
            self._added(self.characters, _Scored(grown, self._with(grown), scores, filled.uses)),
            curves.growths[code],
            filled.uses,
            self._stages(first),
            {"grown_but_rare": filled.replaced},
            0,
            curves.overall,
        )

    def run(self) -> Extension:
        if self.settings.size is not None:
            return self._to_size(self.settings.size)
        growth = grow_language(self.evidence, self.start, self.settings)
        scored = self._settle(growth)
        characters = [
            each for each in self.characters if scored.uses.get(each) or not is_cjk_word_start(each)
        ]
        kept = len(set(growth.additions) & set(scored.grown))
        return Extension(
            self._added(characters, scored),
            growth,
            scored.uses,
            self._stages(growth.additions),
            {
                "unused_word_starts": len(self.characters) - len(characters),
                "grown_but_rare": len(growth.additions) - kept,
            },
            len(scored.grown) - kept,
        )
