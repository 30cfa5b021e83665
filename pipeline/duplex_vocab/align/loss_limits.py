"""Loss limits. One holds for one model, method and language."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.settings import validate
from duplex_vocab.core.store import write_json
from duplex_vocab.core.stored import LOSS_LIMITS

SHIPPED = Path(__file__).with_name("loss_limits.json")

# PolyPlex took this from clean Korean, and applied it to every language.
_CARD_MODEL, _CARD_METHOD, _CARD_LIMIT = "openai/whisper-large-v3", "reference", 1.61


class LossLimit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: str
    method: Literal["precise", "reference"]
    language: str
    loss_limit: float
    percentile: float | None = None
    median: float | None = None
    pieces: int | None = None
    corpus: str | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.model, self.method, self.language


class _File(BaseModel):
    format_version: PositiveInt
    limits: list[LossLimit]


def read_limits(path: Path) -> list[LossLimit]:
    return validate(path, _File, LOSS_LIMITS.load(path)).limits


def fit_limit(streams: Iterable[Stream], percentile: float = 95) -> LossLimit:
    """The loss that this share of correct chunks stays under, for one model, method and language."""
    losses: list[float] = []
    first = last = None
    for stream in streams:
        first = first or stream
        # The speakers of one chunk share its loss, and count once.
        chunk = (stream.recording, stream.extra.get("clip"), stream.extra.get("piece"), stream.loss)
        if stream.loss is not None and chunk != last:
            losses.append(stream.loss)
        last = chunk
    needed = math.ceil(100 / (100 - percentile))
    if first is None or len(losses) < needed:
        raise InputError(
            f"A percentile of {percentile:g} needs at least {needed} chunks, and there are {len(losses)}",
            "Give more clean speech; 200 chunks or more make a steady limit.",
        )
    return LossLimit(
        model=first.model or "",
        method="reference" if first.method == "reference" else "precise",
        language=first.language,
        # Of numpy's methods, the one whose expected share of new chunks over the limit is right at any size.
        loss_limit=round(float(np.percentile(losses, percentile, method="weibull")), 3),
        percentile=percentile,
        median=round(float(np.median(losses)), 3),
        pieces=len(losses),
    )


def save_limit(path: Path, limit: LossLimit) -> None:
    """Add to the file, replacing a limit for the same model, method and language."""
    limits = {known.key: known for known in [*(read_limits(path) if path.exists() else []), limit]}
    entries = [limits[key].model_dump(exclude_none=True) for key in sorted(limits)]
    write_json(path, LOSS_LIMITS.stamp | {"limits": entries}, indent=1)


def find_limit(
    model: str, method: str, language: str, own_file: str | None
) -> tuple[float | None, list[str]]:
    """The limit for records of this kind, if there is one, and what the user should know about it."""
    own = read_limits(Path(own_file).expanduser()) if own_file else []
    warnings = []
    calibrate = (
        "Run `duplex-vocab calibrate` on clean speech in this language, and give its file as `limits`."
    )
    for limit in own:
        if limit.key == (model, method, language):
            return limit.loss_limit, []
    if own_file:
        warnings.append(f"{Path(own_file).name} has no limit for {model}, {method}, {language}.")
    for limit in read_limits(SHIPPED):
        if limit.key == (model, method, language):
            return limit.loss_limit, warnings
    if (model, method) == (_CARD_MODEL, _CARD_METHOD):
        if language != "ko":
            warnings.append(
                f"The loss limit {_CARD_LIMIT} was set on Korean, and may drop correct transcripts in "
                f"{language}. {calibrate}"
            )
        return _CARD_LIMIT, warnings
    warnings.append(
        f"No loss limit is known for {model} by the method {method} in {language}, so wrong transcripts "
        f"will not be filtered out. {calibrate}"
    )
    return None, warnings
