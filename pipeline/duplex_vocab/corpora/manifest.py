"""Manifests: where a corpus's files are, what they hold, and on what terms."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.settings import Settings, find_line, validate
from duplex_vocab.corpora.formats import check_format
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.text.languages import find_language, resolve_language

Role = Literal["timings", "speech", "text", "table", "tokenizer"]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Repository = Annotated[str, Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]


class Origin(Settings):
    """The place that file paths are relative to."""

    github: Repository | None = None
    huggingface: Repository | None = None
    repo_type: Literal["model", "dataset"] = "dataset"
    revision: str | None = Field(default=None, pattern=r"^\w[\w./-]*$")
    url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+(/\S*)?$")
    wheel: str | None = Field(default=None, pattern=r"^\w[\w.-]*==\w[\w.!+]*$")
    sha256: Sha256 | None = None
    folder: str | None = None
    # The folder under $DUPLEX_VOCAB_MIRROR that holds the files, where it is not the usual one.
    mirror: str | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        places = [self.github, self.huggingface, self.url, self.wheel, self.folder]
        if sum(place is not None for place in places) != 1:
            raise ValueError("Give exactly one of github, huggingface, url, wheel and folder")
        if self.github and not self.revision:
            raise ValueError("Give the commit as `revision`")
        if self.sha256 and not self.wheel:
            raise ValueError("`sha256` here is for a wheel; give each file its own")
        return self


class FileEntry(Settings):
    """A file, or a pattern with `*` whose sorted matches `skip` and `take` choose from."""

    path: str = Field(pattern=r"^[^\x00]+$")
    # Keeps a pattern to the files of one split of a hub data set, as `datasets` finds them.
    split: str | None = None
    subset: str | None = None
    sha256: Sha256 | None = None
    size: NonNegativeInt | None = None
    skip: NonNegativeInt = 0
    take: PositiveInt | None = None

    @property
    def is_pattern(self) -> bool:
        return "*" in self.path

    @model_validator(mode="after")
    def _pins_one_file(self) -> Self:
        if self.is_pattern and self.sha256:
            raise ValueError("A pattern cannot have a checksum; list its files")
        if (self.split or self.subset) and not (self.split and self.is_pattern):
            raise ValueError("A subset needs a `split`, and a split needs a pattern as its path")
        return self


def _as_entry(entry: object) -> object:
    if isinstance(entry, dict) and "split" in entry:
        return {"path": "**"} | entry
    return {"path": entry} if isinstance(entry, str) else entry


class _Shared(Settings):
    """Keys that the corpus sets and each of its sources may override."""

    role: Role | None = None
    format: str | None = None
    options: ReadOptions = ReadOptions()
    licence: str = "not stated"
    noncommercial: bool = False
    optional: bool = False
    reference: bool = False
    written: bool = False


class _SourceTable(_Shared):
    language: str | None = None
    files: list[Annotated[FileEntry, BeforeValidator(_as_entry)]] = Field(min_length=1)


class _Manifest(_Shared):
    format_version: PositiveInt
    name: str = Field(pattern=r"^\w[\w.-]*$")
    credit: str = ""
    url: str = ""
    instructions: str = ""
    origin: Origin = Origin(folder=".")
    sources: list[_SourceTable] = Field(min_length=1)


@dataclass(frozen=True)
class Source:
    """One corpus, in one language, in one role."""

    name: str
    language: str | None
    role: Role
    options: ReadOptions
    origin: Origin
    files: tuple[FileEntry, ...]
    manifest: Path
    licence: str = "not stated"
    credit: str = ""
    url: str = ""
    # How to get a corpus that cannot be downloaded.
    instructions: str = ""
    noncommercial: bool = False
    # Skipped with a warning when it cannot be had.
    optional: bool = False
    # Measured and reported, never grown on.
    reference: bool = False
    # Used only for a language without spoken text.
    written: bool = False

    @property
    def format(self) -> str | None:
        return self.options.format

    def __hash__(self) -> int:
        return hash((self.name, self.language, self.role, self.files))

    def describe(self) -> dict[str, Any]:
        """What shapes the records, apart from the content of the fetched files."""
        return {
            "name": self.name,
            "language": self.language,
            "role": self.role,
            "options": self.options.model_dump(exclude_defaults=True),
            "reference": self.reference,
            "written": self.written,
        }


def load_manifest(path: Path | str) -> list[Source]:
    path = Path(path)
    manifest = validate(path, _Manifest, stored.MANIFEST.load(path))
    return [_source(manifest, index, path) for index in range(len(manifest.sources))]


def _source(manifest: _Manifest, index: int, path: Path) -> Source:
    table = manifest.sources[index]
    shared = {
        key: getattr(table if key in table.model_fields_set else manifest, key)
        for key in _Shared.model_fields
    }

    def line(key: str) -> int | None:
        inherited = key in manifest.model_fields_set - table.model_fields_set
        return find_line(path, [key] if inherited else ["sources", index, key])

    if shared["role"] is None:
        raise InputError("The source has no role", 'Add one, as in role = "text".', path, line("role"))
    language = None
    if table.language is not None:
        found = find_language(table.language) or resolve_language(table.language, path, line("language"))
        language = found.code
    elif shared["role"] != "tokenizer":
        raise InputError("The source has no language", 'Add language = "ko", say.', path, line("language"))
    options = manifest.options.model_dump(exclude_unset=True) | table.options.model_dump(exclude_unset=True)
    options |= {"language": language, "format": shared.pop("format") or options.get("format")}
    try:
        check_format(shared["role"], options["format"])
    except InputError as error:
        raise InputError(error.problem, error.mend, path, line("format")) from None
    origin = manifest.origin
    for entry in table.files:
        if origin.folder is None and not is_inside(entry.path):
            problem, mend = f"The path {entry.path!r} leaves its origin", "Give a relative path without '..'."
            raise InputError(problem, mend, path, line("files"))
        if (entry.is_pattern and (origin.github or origin.url)) or (entry.split and not origin.huggingface):
            problem = f"The pattern {entry.path!r} cannot be looked up at this origin"
            raise InputError(problem, "List the files one by one.", path, line("files"))
    shared["options"] = ReadOptions(**options)
    shared |= manifest.model_dump(include={"name", "credit", "url", "instructions"})
    return Source(
        language=language, origin=origin, files=tuple(table.files), manifest=path.absolute(), **shared
    )


def is_inside(name: str) -> bool:
    """Whether a path from a manifest, a listing or an archive stays within the folder it is joined to."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return bool(parts) and ".." not in parts and not parts[0].startswith("/") and ":" not in parts[0]
