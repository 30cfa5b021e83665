"""Frames for words that nobody timed: PolyPlex's approximation, and timings borrowed from real speech."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from duplex_vocab.core.settings import Settings
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import TEXT_GROUP, Untimed, stable_hash
from duplex_vocab.measure.word_table import Array, Numbering, Split, Status, WordTable
from duplex_vocab.text.languages import Language, letter_pattern
from duplex_vocab.text.words import strip_punctuation

FIT_PATH = Path(__file__).with_name("speech_fit.json")
# Common words are hurried far more often than others of their length, but are one token in any vocabulary.
# With one spread for both, their haste would be charged to the rare words, which take several tokens.
_COMMON_SHARE = 0.001
# Any longer time is as good as this for fitting a word's tokens.
_LONGEST_MS = 4000
# Fewer characters than this in utterances of known duration say too little about a language's pace.
_ENOUGH_CHARACTERS = 2000
# No speech is this many times faster or slower than its language's usual pace.
_PACE_FACTOR = 4
# A longer silence ends an utterance.
_PAUSE_MS = 1000
# In these scripts one character, which does not decompose, is a consonant and a vowel.
_SYLLABLE = letter_pattern(("Ethi", "Cher", "Cans", "Yiii", "Vaii", "Hira", "Kana"))


class Paces(Settings):
    """How fast languages are spoken, in milliseconds a character."""

    languages: dict[str, float]
    scripts: dict[str, float]
    # For other scripts. Counting characters after decomposition makes a Hangul syllable its letters.
    decomposed: float

    def usual(self, language: Language, table: WordTable) -> float:
        """The language's pace, else its script's, else one from how its words are spelled."""
        if known := self.languages.get(language.code) or self.scripts.get(language.script):
            return known
        counts = {strip_punctuation(word): count for word, count in table.word_counts().items()}
        letters = sum(
            (len(unicodedata.normalize("NFD", word)) + len(_SYLLABLE.findall(word))) * count
            for word, count in counts.items()
        )
        characters = sum(len(word) * count for word, count in counts.items())
        return self.decomposed * max(letters, 1) / max(characters, 1)


class Spread(Settings):
    """How the time from one word to the next spreads around what its length predicts."""

    # Short words are stretched and long ones compressed, so each band of expected duration has its own.
    band_edges_ms: list[float]
    # For each band, evenly spaced quantiles of real duration over expected duration.
    ratios: list[list[float]]
    # The same for common words, in the first bands: few long words are common.
    common_ratios: list[list[float]]

    def durations(self, expected_ms: float, common: bool = False) -> Array:
        """Equally likely durations of a word."""
        band = int(np.searchsorted(self.band_edges_ms, expected_ms))
        ratios = self.common_ratios if common and band < len(self.common_ratios) else self.ratios
        return expected_ms * np.array(ratios[band])


class SpeechFit(Settings):
    """Figures fitted on real speech by `make speech-fit`."""

    credit: str = ""
    paces: Paces
    # The pace of spontaneous speech over that of the read sentences behind `paces`.
    conversation_factor: float
    spread: Spread
    # The lowest and highest real cut rate over the borrowed one, among languages left out of the fit.
    error_factors: tuple[float, float] = (1, 1)


@cache
def shipped_fit() -> SpeechFit:
    return SpeechFit.model_validate_json(FIT_PATH.read_bytes())


def character_counts(table: WordTable) -> Array:
    """Each row's characters, without punctuation at the word's ends."""
    return np.array(list(map(len, table.stripped_words)), np.int64)[table.word]


def common_rows(table: WordTable) -> Array:
    """Which rows hold a common word. Only `train` is counted, so that held-out words shape nothing."""
    word = Numbering().numbers([word.lower() for word in table.stripped_words])[table.word]
    counts = np.bincount(word, table.count * (table.split == Split.TRAIN))
    return np.asarray(counts[word] - 1 > _COMMON_SHARE * counts.sum())


def forget_timings(table: WordTable, frame_ms: int, in_order: bool) -> Untimed:
    """Timed words as text. Rows that are `in_order` as spoken keep each utterance's duration."""
    pace = np.zeros(len(table))
    if in_order and len(table):
        spoken_ms = table.frames.astype(np.int64) * frame_ms
        ends = spoken_ms > _PAUSE_MS
        utterance: Array = np.cumsum(ends) - ends
        duration, characters = (
            np.bincount(utterance, each * ~ends) for each in (spoken_ms, character_counts(table))
        )
        pace = (duration / np.maximum(characters, 1))[utterance] * (table.status != Status.CROWDED)
    rows = np.flatnonzero((table.status != Status.HIGH_LOSS) & (table.count > 0))
    kept = table.take(rows)
    untimed = replace(
        kept, frames=np.zeros_like(kept.frames), status=np.full_like(kept.status, Status.UNTIMED)
    )
    return Untimed(untimed, pace[rows])


def draw_sample(untimed: Untimed, size: int, seed: str, tally: Tally) -> tuple[Untimed, WordTable]:
    """About `size` words of each split, as one group, and the rest of `train`."""
    table = replace(untimed.table, groups=[TEXT_GROUP], group=np.zeros_like(untimed.table.group))
    chance = np.minimum(1, size / np.maximum(np.bincount(table.split, table.count), 1))[table.split]
    random = np.random.default_rng(stable_hash(seed))
    firsts, run = np.flatnonzero(~table.joined), np.cumsum(~table.joined) - 1
    copies = random.binomial(table.count[firsts], chance[firsts])  # a run goes whole or not at all
    drawn = copies[run]
    left, is_train = table.count - drawn, table.split == Split.TRAIN
    tally.drop("held_out_words_beyond_the_sample", left[~is_train].sum())
    rows = np.flatnonzero(drawn)
    if table.has_runs:  # each use of a run gets rows of its own, and so its own frames
        sizes = np.repeat(np.bincount(run), copies)
        rows = np.repeat(np.repeat(firsts, copies) - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        drawn = np.ones_like(drawn)
    rest = replace(table, count=left).take(np.flatnonzero(left * is_train))
    return Untimed(replace(table, count=drawn).take(rows), untimed.pace[rows]), rest


def own_pace(untimed: Untimed) -> float | None:
    """The mean pace of the utterances whose duration is known."""
    weights = character_counts(untimed.table) * untimed.table.count * (untimed.pace > 0)
    return float(np.average(untimed.pace, weights=weights)) if weights.sum() >= _ENOUGH_CHARACTERS else None


def with_plausible_pace(untimed: Untimed, language: Language, fit: SpeechFit, tally: Tally) -> Untimed:
    """Without utterance durations that no speech could have, as when they are in the wrong unit."""
    counts, known = untimed.table.count, untimed.pace > 0
    if not known.any():
        return untimed
    ratio = untimed.pace / fit.paces.usual(language, untimed.table)
    wrong = known & ((ratio > _PACE_FACTOR) | (ratio < 1 / _PACE_FACTOR))
    tally.drop("durations_of_words_at_implausible_pace", counts[wrong].sum())
    if counts[wrong].sum() > counts[known].sum() / 2:
        tally.warn(
            f"{language.code}: the utterances' durations do not fit their text, and are ignored. "
            "Are they in seconds?"
        )
        wrong = known
    return untimed._replace(pace=untimed.pace * ~wrong)


def approximate(untimed: Untimed, language: Language, rule: Rule, fit: SpeechFit) -> WordTable:
    """Each word takes its characters' share of its utterance's duration, or of the usual pace."""
    usual = own_pace(untimed) or fit.paces.usual(language, untimed.table)
    pace = np.where(untimed.pace > 0, untimed.pace, usual)
    common = np.zeros(len(pace), bool)
    # The filter is for an aligner's errors, and PolyPlex applies it to real onsets only.
    rule = rule.model_copy(update={"min_ms_per_character": 0})
    return _draw_frames(untimed.table, pace, common, lambda expected, _: np.array([expected]), language, rule)


def borrow(untimed: Untimed, language: Language, rule: Rule, fit: SpeechFit) -> WordTable:
    """Each word's duration is drawn from the spread of real speech, around the language's pace."""
    pace = own_pace(untimed) or fit.paces.usual(language, untimed.table) * fit.conversation_factor
    table = untimed.table
    return _draw_frames(
        table, np.full(len(table), pace), common_rows(table), fit.spread.durations, language, rule
    )


def _outcomes(durations: Array, characters: int, rule: Rule) -> Array:
    """The chance of each number of frames, kept and then too fast, when onsets fall anywhere in a frame."""
    size = _LONGEST_MS // rule.frame_ms + 2
    whole, part = np.divmod(np.minimum(durations, _LONGEST_MS) / rule.frame_ms, 1)
    outcome = whole.astype(np.int64) + size * (durations < rule.min_ms_per_character * characters)
    chances = np.bincount(outcome, 1 - part, 2 * size) + np.bincount(outcome + 1, part, 2 * size)
    return np.asarray(chances / chances.sum()).reshape(2, size)


def _draw_frames(
    table: WordTable,
    pace: Array,
    common: Array,
    durations_of: Callable[[float, bool], Array],
    language: Language,
    rule: Rule,
) -> WordTable:
    if not len(table):
        return table
    random = np.random.default_rng(stable_hash(language.code))
    characters = character_counts(table)
    # Rows of one length, commonness and expected duration are drawn together.
    kinds = (characters << 33) + (common.astype(np.int64) << 32) + np.rint(characters * pace).astype(np.int64)
    order = np.argsort(kinds, kind="stable")
    drawn = []
    for rows in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        row = rows[0]
        durations = durations_of(int(kinds[row]) % (1 << 32), bool(common[row]))
        chances = _outcomes(durations, int(characters[row]), rule)
        if table.has_runs:  # a row in a run cannot be divided
            outcome, count = random.choice(chances.size, len(rows), p=chances.ravel()), table.count[rows]
        else:
            counts = random.multinomial(table.count[rows], chances.ravel())
            index, outcome = np.nonzero(counts)
            rows, count = rows[index], counts[index, outcome]
        drawn.append(np.stack([rows, count, *np.divmod(outcome, chances.shape[1])]))
    columns = np.concatenate(drawn, axis=1)
    rows, count, too_fast, frames = columns[:, np.argsort(columns[0], kind="stable")]
    status = np.where(too_fast, Status.TOO_FAST, Status.KEPT).astype(np.int8)
    return replace(table.take(rows), count=count, frames=frames.astype(np.int32), status=status).merged()
