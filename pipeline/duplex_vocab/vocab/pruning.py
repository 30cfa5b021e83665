"""The donor's unused tokens: those that a config keeps, and the recipe's pruning of the others."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
import regex
from pydantic import Field

from duplex_vocab.core.settings import Settings
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import foreign_letter_pattern, letter_pattern, resolve_language
from duplex_vocab.text.words import WORD_START
from duplex_vocab.vocab.growth import Goal
from duplex_vocab.vocab.lattice import Trie, occurrences
from duplex_vocab.vocab.scores import TrainingText, is_live, live_scores, live_trie
from duplex_vocab.vocab.vocabulary import Token

_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]")
_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_HAN_AND_KANA = ("Hani", "Hira", "Kana")
_LEAST_SCRIPT_SHARE = 0.02
_REMOVING = ("unused_donor_words", "unused_symbol_runs", "unused_word_starts")


class PruneSettings(Settings):
    enabled: bool = True
    """Whether to drop the donor's unused tokens and the unused `▁c` of Han and kana."""
    longest_operator: int = Field(3, ge=0)
    """A run of ASCII punctuation up to this long is a code piece, and stays."""
    keep: list[Literal["code_pieces", "emoji", "scripts_without_text"]] = Field(default_factory=list)
    """Which of the donor's tokens keep their rows in the search, used or not. The recipe keeps all three."""


def is_code_piece(piece: str, longest_operator: int) -> bool:
    """ASCII with a tab or line break, or letters and punctuation; camelCase; or an operator."""
    text = piece.removeprefix(WORD_START)
    if not text.isascii():
        return False
    if regex.fullmatch(f"{_PUNCTUATION}+", text):
        return len(text) <= longest_operator
    return regex.search(rf"\s|[a-z][A-Z]|{_PUNCTUATION}", text) is not None


def is_cjk_word_start(piece: str) -> bool:
    return (
        len(piece) == 2
        and piece[0] == WORD_START
        and letter_pattern(_HAN_AND_KANA).match(piece[1]) is not None
    )


def scripts_with_text(scripts: Collection[str], text: TrainingText) -> list[str]:
    """Those of a language's scripts that its text is written in: a few hanja do not make Korean text Han."""
    counts = np.bincount(text.texts.codes, np.repeat(text.counts, np.diff(text.texts.offsets)))
    seen = {chr(code): counts[code] for code in np.flatnonzero(counts).tolist()}
    letters = {
        script: sum(count for character, count in seen.items() if letter_pattern((script,)).match(character))
        for script in scripts
    }
    return [
        script for script, count in letters.items() if count > _LEAST_SCRIPT_SHARE * sum(letters.values())
    ]


def asked_for(piece: str, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """Why the config keeps this token of the donor's out of the search's competition, if it does."""
    if "scripts_without_text" in settings.keep and foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if "emoji" in settings.keep and _EMOJI.search(piece):
        return "emoji"
    if "code_pieces" in settings.keep and is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return None if settings.enabled else "pruning_disabled"


def pruning_rule(token: Token, scripts: Collection[str], settings: PruneSettings) -> str | None:
    """The rule that removes or keeps an unused token; None for a token that pruning does not concern."""
    piece = token.piece
    word_start = is_cjk_word_start(piece) and token.origin in ("donor", "character")
    if token.uses or not settings.enabled or not (word_start or token.origin == "donor"):
        return None
    if foreign_letter_pattern(tuple(scripts)).search(piece):
        return "scripts_without_text"
    if word_start:
        return "unused_word_starts"
    if len(piece.removeprefix(WORD_START)) == 1:
        return "single_characters"
    if _EMOJI.search(piece):
        return "emoji"
    if is_code_piece(piece, settings.longest_operator):
        return "code_pieces"
    return "unused_donor_words" if foreign_letter_pattern(()).search(piece) else "unused_symbol_runs"


class Pruned(NamedTuple):
    tokens: list[Token]
    # Counts by reason.
    removed: dict[str, int]
    kept_unused: dict[str, int]
    # For each language that pruning pushed over its target: how many tokens were `restored`.
    repairs: dict[str, dict[str, int]]


def prune(
    tokens: list[Token],
    texts: Mapping[str, TrainingText],
    goals: Mapping[str, Goal],
    scripts: Collection[str],
    settings: PruneSettings,
) -> Pruned:
    """Remove unused tokens by the rules, and bring back to its target each language that this pushed over."""
    trie, scores = live_trie(tokens), live_scores(tokens)
    rules = {token.piece: pruning_rule(token, scripts, settings) for token in tokens if is_live(token)}
    on = np.array([rule not in _REMOVING for rule in rules.values()])
    repairs = {}
    for code, goal in goals.items():
        if not goal.met(trie, np.where(on, scores, -np.inf)) and goal.met(trie, scores):
            restored = _repair(code, texts[code], goal, trie, scores, on)
            on[restored] = True
            repairs[code] = {"restored": len(restored)}

    removed: Counter[str] = Counter()
    kept_unused: Counter[str] = Counter()
    for rule, stays in zip(rules.values(), on.tolist(), strict=True):
        if rule and stays:
            kept_unused["repairs" if rule in _REMOVING else rule] += 1
        elif rule:
            removed[rule] += 1
    kept = [token for token in tokens if not is_live(token) or on[trie.numbers[token.piece]]]
    return Pruned(kept, removed, kept_unused, repairs)


def _repair(code: str, text: TrainingText, goal: Goal, trie: Trie, scores: Array, on: Array) -> Array:
    """The fewest pruned tokens of its scripts that meet the goal. `select` sets only how many."""
    pieces, foreign = list(trie.numbers), foreign_letter_pattern(resolve_language(code).unicode_scripts)
    pruned = np.array([at for at in np.flatnonzero(~on) if not foreign.search(pieces[at])], np.int64)
    pruned = pruned[np.argsort(-occurrences(text.texts, text.weights, trie)[pruned], kind="stable")]

    def meets_goal(count: int) -> bool:
        trial = np.where(on, scores, -np.inf)
        trial[pruned[:count]] = scores[pruned[:count]]
        return goal.met(trie, trial)

    return np.asarray(pruned[: bisect_left(range(len(pruned)), True, key=meets_goal)])
