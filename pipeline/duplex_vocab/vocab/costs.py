"""The search's objective: the cuts that each training word is expected to suffer at each number of tokens."""

import numpy as np

from duplex_vocab.measure.word_table import Array, Status
from duplex_vocab.text.words import WORD_START, strip_punctuation
from duplex_vocab.vocab.growth import Evidence

# A word of more tokens costs as much as one of this many, apart from the term in its length.
MOST_TOKENS = 24
_LONGEST = 40
# Each estimate leans on a coarser one, as if that had lent it this many timed words: a length on the next
# shorter, a word's tempo on the average, a tempo's chances on its length's, and a word's on its tempo's.
_LENGTH_PRIOR, _TEMPO_PRIOR, _BAND_PRIOR, _WORD_PRIOR = 10, 6, 30, 100
_TEMPO_BANDS = (0.3, 0.37, 0.43, 0.49, 0.55, 0.63)
# A recording counts for a word at most this often, plus this many times what the other recordings predict.
_BURST_ALLOWANCE, _BURST_FACTOR = 2, 3


class _Timed:
    """The training rows that have frames."""

    def __init__(self, evidence: Evidence) -> None:
        table, rows = evidence.training, evidence.training.status < Status.LAST
        self.form, self.count, self.group = (
            evidence.training_forms[rows],
            table.count[rows],
            table.group[rows],
        )
        self.frames = np.minimum(table.frames[rows], MOST_TOKENS)
        self._cuttable = self.count * evidence.can_be_cut()[rows]
        self.totals = np.bincount(self.form, self.count, len(evidence.forms))

    def cuts(self, key: Array, keys: int) -> tuple[Array, Array]:
        """For each key: its words that would be cut at 0 to MOST_TOKENS tokens, and all its words."""
        width = MOST_TOKENS + 2
        cells = np.bincount(key.astype(np.int64) * width + self.frames + 1, self._cuttable, keys * width)
        return cells.reshape(keys, width).cumsum(axis=1)[:, :-1], np.bincount(key, self.count, keys)

    def blend(self, key: Array, coarser: Array, prior: float) -> Array:
        cuts, words = self.cuts(key, len(coarser))
        return np.asarray((cuts + prior * coarser) / (words + prior)[:, None])


def _chances_by_length(timed: _Timed, lengths: Array) -> Array:
    cuts, words = timed.cuts(lengths[timed.form], _LONGEST + 1)
    chances = np.zeros(cuts.shape)
    chances[0] = cuts.sum(axis=0) / max(words.sum(), 1)
    for length in range(1, _LONGEST + 1):
        chances[length] = (cuts[length] + _LENGTH_PRIOR * chances[length - 1]) / (
            words[length] + _LENGTH_PRIOR
        )
    return chances


def _chances_by_word(timed: _Timed, lengths: Array, by_length: Array) -> Array:
    """Cuts are rare, so a word's tempo (its mean rank in frames among its length) shows far sooner."""
    form, length, width = timed.form, lengths[timed.form], MOST_TOKENS + 1
    counts = np.bincount(length * width + timed.frames, timed.count, len(by_length) * width).reshape(
        -1, width
    )
    ranks = ((counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1))[
        length, timed.frames
    ]
    sums = np.bincount(form, timed.count * ranks, len(lengths)) + _TEMPO_PRIOR / 2
    uses, bands = timed.totals + _TEMPO_PRIOR, len(_TEMPO_BANDS) + 1
    # Each use is banded by the word's other uses, as a new one would be.
    row_band = np.searchsorted(_TEMPO_BANDS, (sums[form] - ranks) / (uses[form] - 1))
    by_band = timed.blend(length * bands + row_band, np.repeat(by_length, bands, axis=0), _BAND_PRIOR)
    return timed.blend(
        form, by_band[lengths * bands + np.searchsorted(_TEMPO_BANDS, sums / uses)], _WORD_PRIOR
    )


def _counts_without_bursts(timed: _Timed) -> Array:
    """A name or topic that fills one recording will not fill the next."""
    pairs, pair = np.unique((timed.form.astype(np.int64) << 32) + timed.group, return_inverse=True)
    form, group = np.divmod(pairs, 1 << 32)
    counts, size = np.bincount(pair, timed.count), np.bincount(timed.group, timed.count)[group]
    elsewhere = timed.count.sum() - size
    predicted = np.where(
        elsewhere > 0, (timed.totals[form] - counts) * size / np.maximum(elsewhere, 1), counts
    )
    return np.bincount(
        form, np.minimum(counts, _BURST_ALLOWANCE + _BURST_FACTOR * predicted), len(timed.totals)
    )


def expected_cuts(evidence: Evidence, text_weight: float) -> tuple[Array, Array]:
    """Each form's share of speech, and its chance of being cut at 0 to MOST_TOKENS tokens."""
    table, timed = evidence.training, _Timed(evidence)
    text = np.bincount(
        evidence.training_forms, table.count * (table.status == Status.UNTIMED), len(timed.totals)
    )
    lengths = np.array(
        [min(len(strip_punctuation(form.lstrip(WORD_START))), _LONGEST) for form in evidence.forms]
    )
    by_length = _chances_by_length(timed, lengths)
    if evidence.prepared.timing == "measured":
        # Text weighs at most `text_weight` times the timed words, and no word of it more than a timed one.
        scale = min(1, text_weight * timed.totals.sum() / max(text.sum(), 1))
        weights, chances = (
            _counts_without_bursts(timed) + scale * text,
            _chances_by_word(timed, lengths, by_length),
        )
    else:  # estimated frames say nothing of a word beyond its length
        weights, chances = timed.totals + text, by_length[lengths]
    return weights / max(weights.sum(), 1), chances
