"""What a user can say about how files are read."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import regex
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

from duplex_vocab.text.languages import LanguageCode
from duplex_vocab.text.words import nfc

ColumnRole = Literal[
    "word", "start", "end", "duration", "speaker", "recording", "text", "count", "audio", "tier"
]
# A name, or a position from 1 in a table without a header.
ColumnName = str | PositiveInt
Unit = Literal["s", "cs", "ms", "frames"]
UNITS_PER_SECOND = {"s": 1, "cs": 100, "ms": 1000, "frames": 12.5}
# A number from 1, every channel apart, or their mix.
Channel = Annotated[int, Field(ge=1, strict=True)] | Literal["each", "mix"]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: str | None = Field(default=None, description="The files' format; recognised when not given.")
    language: str | None = Field(default=None, description="The language of records that state none.")
    charset: str | None = Field(default=None, description="The files' character set, such as cp949.")
    unit: Unit | None = Field(default=None, description="The unit of times, if unstated; a frame is 80 ms.")
    columns: dict[ColumnRole, ColumnName | list[ColumnName]] = Field(
        default_factory=dict, description="Which column, or dotted JSON path, holds what."
    )
    tier: str | list[str] | None = Field(default=None, description="A tier of words, such as 'wd@*'.")
    as_written: bool = Field(default=False, description="Join no pieces of words; drop no copies or loops.")
    recording: Literal["file", "folder"] = Field(default="file", description="What names a recording.")
    max_lines: PositiveInt | None = Field(default=None, description="Read only this many lines of text.")
    max_bytes: PositiveInt | None = Field(default=None, description="Read only so much of each tarball.")
    remove: str | None = Field(default=None, description="A regular expression for the corpus's annotations.")
    reserve: tuple[str, ...] = Field(default=(), description="A tag such as [laughter] to keep as one token.")
    channel: Channel | None = Field(default=None, description="For speech: the channel to hear, each or mix.")
    transcribe: bool | None = Field(default=None, description="For speech: transcribe what has no words.")
    heard_as: LanguageCode | None = Field(default=None, description="For speech: what Whisper hears it as.")

    @field_validator("charset")
    @classmethod
    def _known_charset(cls, charset: str | None) -> str | None:
        try:
            "a".encode(charset or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("Name a character set such as utf-8, cp949 or shift_jis") from None
        return charset

    @field_validator("remove")
    @classmethod
    def _valid_pattern(cls, pattern: str | None) -> str | None:
        try:
            regex.compile(pattern or "")
        except regex.error as error:
            raise ValueError(f"Give a valid regular expression ({error})") from None
        return pattern

    @property
    def tiers(self) -> list[str]:
        return [self.tier] if isinstance(self.tier, str) else self.tier or []

    def keeping(self, strings: Iterable[str]) -> Self:
        """These options, with these strings reserved too."""
        return self.model_copy(update={"reserve": tuple(dict.fromkeys(map(nfc, (*self.reserve, *strings))))})

    def columns_for(self, role: ColumnRole) -> list[ColumnName]:
        chosen = self.columns.get(role, [])
        return chosen if isinstance(chosen, list) else [chosen]
