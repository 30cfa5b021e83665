"""The search's objective: the cuts that each training word is expected to suffer at each number of tokens."""

import numpy as np

from duplex_vocab.measure.table import Array, Status
from duplex_vocab.text.normalize import WORD_START, strip_punctuation
from duplex_vocab.vocab.evidence import Evidence

# A word of more tokens costs as much as one of this many, apart from the term in its length.
MOST_TOKENS = 24
_LONGEST = 40
# A length with few timed words leans on the next shorter one, as if that had lent it this many.
_LENGTH_PRIOR = 10


def expected_cuts(evidence: Evidence, text_weight: float, word_prior: float) -> tuple[Array, Array]:
    """Each form's share of speech, and its chance of being cut at 0 to MOST_TOKENS tokens."""
    table, form, forms = evidence.training, evidence.training_forms, len(evidence.forms)
    untimed = table.status == Status.UNTIMED
    timed_counts = np.bincount(form, table.count * (table.status < Status.LAST), forms)
    text_counts = np.bincount(form, table.count * untimed, forms)

    cuttable = evidence.can_be_cut() & (table.frames < MOST_TOKENS)
    cells = form[cuttable].astype(np.int64) * (MOST_TOKENS + 1) + table.frames[cuttable] + 1
    own_cuts = (
        np.bincount(cells, table.count[cuttable], forms * (MOST_TOKENS + 1)).reshape(forms, -1).cumsum(axis=1)
    )

    lengths = np.array(
        [min(len(strip_punctuation(each.lstrip(WORD_START))), _LONGEST) for each in evidence.forms]
    )
    by_length = np.zeros((_LONGEST + 1, MOST_TOKENS + 1))
    by_length[0] = own_cuts.sum(axis=0) / max(timed_counts.sum(), 1)
    for length in range(1, _LONGEST + 1):
        rows = lengths == length
        lent = _LENGTH_PRIOR * by_length[length - 1]
        by_length[length] = (own_cuts[rows].sum(axis=0) + lent) / (timed_counts[rows].sum() + _LENGTH_PRIOR)
    chances = by_length[lengths]
    measured = evidence.prepared.timing == "measured"
    if measured:  # estimated frames say nothing of a word beyond its length
        chances = (own_cuts + word_prior * chances) / (timed_counts + word_prior)[:, None]

    # Text weighs at most `text_weight` times the timed words, and a word of it never more than a timed one.
    scale = min(1, text_weight * timed_counts.sum() / max(text_counts.sum(), 1)) if measured else 1
    weights = timed_counts + scale * text_counts
    return weights / max(weights.sum(), 1), chances
