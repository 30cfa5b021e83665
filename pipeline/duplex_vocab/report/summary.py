"""summary.json, and details.json, which quotes the corpora, as typed models. See docs/formats.md.

Both are meant for sharing. Stored ones must keep opening, so a new field needs a default.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.settings import validate
from duplex_vocab.core.store import write_json
from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.placement import Moves
from duplex_vocab.measure.rule import Encoding, Filters
from duplex_vocab.trainset.trainers import LosslessMode
from duplex_vocab.trainset.verdicts import TrainingFacts
from duplex_vocab.vocab.growth import Attempt, TargetSettings
from duplex_vocab.vocab.screening import Review

NOT_STATED, IN_THE_CREDIT = "not stated", "see the credit"
STAND_IN_WARNING = (
    "STAND-IN BASE: the first 32,000 ids are not Helium's, so this tokenizer does not fit Moshi's weights."
)
# JSON does not promise an order of keys. The recipe may also take its subwords before its words.
STAGE_ORDER = ("base", "characters", "words", "subwords", "grow", "score", "prune", "export")
HISTOGRAM_BINS = 16
_NO_DERIVATIVES = re.compile(r"\bND\b|no.?deriv", re.IGNORECASE)
_SHARE_ALIKE = re.compile(r"\bSA\b|GPL|share.?alike", re.IGNORECASE)

# A code also names its page's file.
Code = Annotated[str, Field(pattern=r"^[a-z]{2,3}(-[A-Za-z0-9]{1,8})*$")]
Count = NonNegativeInt
# Where nothing was counted a rate is None, which is no rate of zero.
Rate = Annotated[float, Field(ge=0, le=1)]
Interval = tuple[Rate, Rate]
Timing = Literal["measured", "borrowed", "approximated"]
Histogram = Annotated[list[Count], Field(min_length=HISTOGRAM_BINS, max_length=HISTOGRAM_BINS)]
When = Literal["before", "after"]
_Value = TypeVar("_Value")


def _in_order(by_stage: dict[str, _Value], order: Sequence[str] = STAGE_ORDER) -> dict[str, _Value]:
    if unknown := by_stage.keys() - set(order):
        raise ValueError(f"there is no stage {min(unknown)!r}")
    return {stage: by_stage[stage] for stage in order if stage in by_stage}


class Saved(BaseModel):
    """Part of a saved file. Keys that this version does not know are kept, and none is made up."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


class EncodingRates(Saved):
    cut: Count
    cut_rate: Rate | None
    interval: Interval
    raw_cut: Count
    raw_cut_rate: Rate | None


class OverwriteCost(Saved):
    tokens_lost: Count
    tokens_lost_rate: Rate | None


class Measured(EncodingRates):
    """One tokenizer on one table of words."""

    words: Count
    groups: Count
    floor: Rate | None
    raw_words: Count
    raw_interval: Interval
    raw_floor: Rate | None
    left_out_share: Rate | None
    tokens: Count
    tokens_per_word: float | None
    byte_fragment_rate: Rate | None
    unknown_rate: Rate | None
    overwrite: OverwriteCost
    encodings: dict[Encoding, EncodingRates] = {}


class RatesBefore(Saved):
    """Of all that `Measured` holds, what the pages need."""

    cut_rate: Rate | None
    raw_cut_rate: Rate | None
    unknown_rate: Rate | None = None


class TierCounts(Saved):
    characters: Count
    words: Count
    subwords: Count


class SelectFigures(Saved):
    words: Count
    rate: Rate
    floor: Rate
    target: float
    stages: dict[str, Rate]


class TableTerms(Saved):
    """What the header of a word table says of its licence."""

    name: str
    credit: str
    licence: str


class Batch(Saved):
    """A step of the recipe."""

    kind: str
    tokens: Count
    # On `select`, once it was added.
    rate: Rate


class LanguageFigures(Measured):
    """A language's `eval` split, by the final tokenizer."""

    name: str
    script: str
    timing: Timing
    encoding: Encoding
    split_by: str
    target: float
    on_target: bool
    eval_on_target: bool
    straddles_target: bool
    miss_reason: str | None
    miss_advice: str | None
    select: SelectFigures
    stages: dict[str, Rate]
    raw_stages: dict[str, Rate]
    attempts: list[Attempt]
    training_words: Count
    timed_words: Count
    dropped: dict[str, Count]
    warnings: list[str]
    tiers: TierCounts
    rare_token_share: Rate | None
    repair: dict[str, Count]
    references: dict[str, Measured]
    method_error_factors: tuple[float, float] | None = None
    sampling_interval: Interval | None = None
    tables: list[TableTerms] = []
    # By the speech model's own tokenizer. A build's `base` stage has the donor's tokens too.
    before: RatesBefore | None = None
    transcribed_words: Count = 0
    # The words, subwords and donor's tokens that it alone uses, and those that it shares with others.
    own_rows: Count | None = None
    shared_rows: Count | None = None
    # How much the search counted its cuts, against the other languages'.
    weight: float | None = None
    batches: list[Batch] = []
    # What `shift` and `fit` cost, where the held-out words are in spoken order.
    moves: dict[LosslessMode, Moves] = {}

    @model_validator(mode="after")
    def _order_stages(self) -> Self:
        order = list(STAGE_ORDER)
        if self.attempts and self.attempts[0].name == "subwords first":
            order.insert(order.index("words"), order.pop(order.index("subwords")))
        rates = (self.stages, self.raw_stages, self.select.stages)
        if any(each.keys() != {"base", *self.stages} for each in rates):
            raise ValueError("the stages must be the same in each split and rate, and include `base`")
        self.stages, self.raw_stages, self.select.stages = (_in_order(each, order) for each in rates)
        return self

    def rate_before(self, raw: bool) -> float | None:
        if self.before is None:
            return None
        return self.before.raw_cut_rate if raw else self.before.cut_rate


class SourceTerms(Saved):
    name: str
    role: str
    licence: str
    credit: str
    url: str
    revision: str | None
    noncommercial: bool
    reference: bool
    written: bool
    languages: list[str]

    @property
    def _terms(self) -> str:
        return self.credit if self.licence == IN_THE_CREDIT else self.licence

    @property
    def forbids_derivatives(self) -> bool:
        return bool(_NO_DERIVATIVES.search(self._terms))

    @property
    def asks_to_share_alike(self) -> bool:
        return bool(_SHARE_ALIKE.search(self._terms))

    @property
    def lacks_terms(self) -> bool:
        return self.licence == NOT_STATED


class AlignerUsed(Saved):
    model: str
    method: str


class SavedSettings(Saved):
    """The whole config. Only what the report uses is typed here."""

    targets: TargetSettings
    filters: Filters
    budget: int | None = None


class BaseFacts(Saved):
    model_config = ConfigDict(protected_namespaces=())

    model_tokens: Count
    # Of a build.
    donor_tokens: Count | None = None
    shared_tokens: Count = 0
    donor_left_out: dict[str, Count] = {}
    earlier_tokens: Count = 0
    # Of an extension.
    sha256: str | None = None
    unknown_rate: Rate | None = None


class PruningFacts(Saved):
    removed: dict[str, int]
    kept_unused: dict[str, int]


class ChangedWords(Saved):
    words: Count
    changed: Count
    changed_share: Rate


class SizeCurve(Saved):
    """The rate on `select` at each total size, with each word at its fewest tokens."""

    sizes: list[Count] = Field(min_length=1)
    languages: dict[str, list[Rate]]
    floors: dict[str, Rate]
    mean: list[Rate]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if any(len(rates) != len(self.sizes) for rates in (self.mean, *self.languages.values())):
            raise ValueError("each size needs a rate")
        return self

    def up_to(self, size: int) -> Self:
        end = max(1, sum(each <= size for each in self.sizes))
        languages = {code: rates[:end] for code, rates in self.languages.items()}
        return self.model_copy(
            update={"sizes": self.sizes[:end], "mean": self.mean[:end], "languages": languages}
        )


class Summary(Saved):
    # What was asked for, and on which data.
    format_version: int
    kind: Literal["build", "extend", "adapt"]
    name: str
    versions: dict[str, str]
    settings: SavedSettings
    method: str
    objective: Objective
    encoding: Encoding
    frame_ms: int
    budget: int | None
    sources: list[SourceTerms]
    aligner: AlignerUsed | None
    borrowed_from: str | None
    skipped_languages: list[str]
    warnings: list[str]
    # What was made. A build that stopped early has None for what its later stages give.
    stand_in: bool
    stand_in_warning: str | None
    size: Count
    head_rows: Count | None
    blocks: dict[str, tuple[Count, Count]] | None
    sizes: dict[str, Count]
    spelling_characters: Count
    base: BaseFacts
    token_penalty: float | None
    pruning: PruningFacts | None
    changed: dict[str, ChangedWords] = {}
    size_asked: Count | None = None
    size_curve: SizeCurve | None = None
    tiers: TierCounts
    rare_token_share: Rate | None
    languages: dict[Code, LanguageFigures]
    # Of `adapt`.
    training: TrainingFacts | None = None

    @model_validator(mode="after")
    def _order_by_stage_and_id(self) -> Self:
        self.sizes = _in_order(self.sizes)
        self.blocks = self.blocks and dict(sorted(self.blocks.items(), key=lambda block: block[1]))
        return self

    @property
    def raw(self) -> bool:
        """Whether growth, the targets and the verdicts go by the raw rate."""
        return self.objective == "raw"


class CutWord(Saved):
    word: str
    count: Count
    cut_before: Count
    cut_after: Count
    tokens_before: list[str]
    tokens_after: list[str]


class Placed(Saved):
    """Each word's tokens, and how many of them a trainer keeps."""

    tokens: list[list[str]]
    survivors: list[Count]

    @property
    def lost(self) -> int:
        return sum(map(len, self.tokens)) - sum(self.survivors)


class Example(Saved):
    """A stretch of real speech, with its onsets and length in frames."""

    words: list[str] = Field(min_length=1)
    onsets: list[Count]
    frames: Count
    before: Placed
    after: Placed

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        lengths = {
            (len(self.onsets), len(each.tokens), len(each.survivors)) for each in (self.before, self.after)
        }
        if lengths != {(len(self.words),) * 3}:
            raise ValueError("each word needs an onset and tokens")
        if any(first > second for first, second in pairwise([*self.onsets, self.frames])):
            raise ValueError("the onsets must rise, and end within the frames")
        return self


class AddedToken(Saved):
    token: str
    origin: str
    count: Count


class LanguageDetails(Saved):
    frames_available: Histogram
    tokens_needed: Annotated[dict[When, Histogram], Field(min_length=2)]
    most_cut: Annotated[dict[When, list[CutWord]], Field(min_length=2)]
    examples: list[Example]
    added: list[AddedToken]
    review: Review | None = None


class Details(Saved):
    format_version: int
    languages: dict[Code, LanguageDetails]


class SavedReport(NamedTuple):
    folder: Path
    summary: Summary
    # By language. Empty where details.json, which quotes the corpora, was left behind.
    details: dict[str, LanguageDetails]

    def save(self) -> None:
        write_json(self.folder / "summary.json", self.summary.as_json(), indent=1)
        details = Details(format_version=stored.DETAILS.version, languages=self.details)
        write_json(self.folder / "details.json", details.as_json())


def load_report(path: Path) -> SavedReport:
    """The figures of a build's folder, its report/ or its summary.json."""
    candidates = [path / "report" / "summary.json", path / "summary.json", path]
    found = next((each for each in candidates if each.is_file()), None)
    if found is None:
        raise InputError("There is no summary.json here", stored.SUMMARY.mend, path)
    summary, details = validate(found, Summary, stored.SUMMARY.load(found)), found.with_name("details.json")
    languages = (
        validate(details, Details, stored.DETAILS.load(details)).languages if details.is_file() else {}
    )
    return SavedReport(found.parent, summary, languages)
