"""The numbers of the cut-rate rule. The defaults are PolyPlex's."""

from typing import Literal

from pydantic import Field

from duplex_vocab.core.records import Stream
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.tally import Tally

Encoding = Literal["running", "per_word"]
NO_RUNNING_TEXT = (
    "{}: word tables and word counts hold no running text, so the encoding is per_word, which cuts far more. "
    "For the running encoding, give the timings or sentences themselves."
)


class Filters(Settings):
    loss_limit: float | None = Field(None, gt=0)
    """Drop streams with a higher alignment loss. Unset, each record's own `loss_limit` holds."""
    crowded_ms: int = Field(20, ge=0)
    """Neighbouring onsets closer than this are crowded."""
    crowded_share: float = Field(0.1, ge=0, le=1)
    """Drop streams with a larger share of crowded onsets: they were not aligned."""
    min_ms_per_character: float = Field(30, ge=0)
    """A word with a shorter span or gap is an alignment error, and is not counted."""


class Framing(Settings):
    frame_ms: int = Field(80, ge=1, le=60_000)
    """Milliseconds a frame. The model writes one text token in each."""
    encoding: Encoding = "running"
    """How a trainer encodes scripts without spaces: `running` text at once, or `per_word`."""


class Rule(Framing, Filters):
    """Everything that the cut rate of given timings and tokens depends on."""


def is_over_loss_limit(stream: Stream, limit: float | None, tally: Tally) -> bool:
    """Without a `limit`, the record's own holds."""
    if stream.loss is None:
        return False
    limit = stream.loss_limit if limit is None else limit
    if limit is None:
        tally.warn(
            "Some streams have an alignment loss but no limit for it, so they were all kept. "
            "Set a loss limit, or find one with `duplex-vocab calibrate`."
        )
    return limit is not None and stream.loss > limit
