"""A build's settings, from a TOML file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.settings import find_line, validate
from duplex_vocab.corpora.fetch import find_file
from duplex_vocab.corpora.manifest import Source, load_manifest
from duplex_vocab.measure.prepared import Preparation, TimingSettings
from duplex_vocab.measure.rule import Filters, Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.text.languages import LanguageCode
from duplex_vocab.vocab.base import BaseSettings
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.screening import with_word_files

FORMAT_VERSION = stored.CONFIG.version


class Config(GrowthSettings):
    format_version: int = Field(FORMAT_VERSION, ge=1)
    """The version of the config format."""
    extends: str | None = None
    """Another config, by path or shipped name, whose keys hold unless this one sets them."""
    manifests: list[str] = Field(default_factory=list)
    """The corpora: manifests or folders of them, relative to the config or by shipped name."""
    languages: list[LanguageCode] = Field(default_factory=list)
    """The languages to build. Empty, every language of the manifests."""
    allow_noncommercial: bool = True
    """Whether to use sources whose licence forbids commercial use."""
    always_use_written: bool = False
    """Use sources marked `written` even for a language that has spoken text."""
    max_corrupt_share: float = Field(0.01, ge=0, le=1)
    """A source's corrupt lines or clips are skipped and counted up to this share."""
    base: BaseSettings = BaseSettings()
    align: AlignSettings = AlignSettings()
    filters: Filters = Filters()
    splits: SplitSettings = SplitSettings()
    timings: TimingSettings = TimingSettings()

    @property
    def rule(self) -> Rule:
        return Rule(frame_ms=self.frame_ms, encoding=self.encoding, **self.filters.model_dump())

    @property
    def growth(self) -> GrowthSettings:
        return GrowthSettings(**{key: getattr(self, key) for key in GrowthSettings.model_fields})

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.rule, self.splits, self.timings, self.max_corrupt_share)

    def sources(self, name: str) -> list[Source]:
        """Those in the config's languages that its licence setting allows. `name` is the config's."""
        listed = (source for path in dict.fromkeys(self.manifests) for source in load_manifest(path))
        usable = [
            each for each in listed if each.language and (self.allow_noncommercial or not each.noncommercial)
        ]
        available = sorted({str(source.language) for source in usable if not source.reference})
        if not available:
            raise InputError("The config has no corpus to grow on", "List one under `manifests`.", name)
        if missing := [code for code in self.languages if code not in available]:
            raise InputError(
                f"No usable manifest has a corpus in {', '.join(missing)}",
                f"Add one under `manifests`, or choose among: {', '.join(available)}.",
                name,
            )
        return [
            replace(source, options=source.options.keeping(self.tokens.reserve))
            for source in usable
            if source.language in (self.languages or available)
        ]

    def shareable(self) -> dict[str, Any]:
        """The settings without this machine's folders, and without the excluded words."""
        settings = self.model_dump(mode="json", exclude={"extends"}, exclude_none=True)
        settings["manifests"] = list(map(_short_name, self.manifests))
        settings["base"] |= {
            "model": _short_name(self.base.model),
            "donors": list(map(_short_name, self.base.donors)),
        }
        settings["scores"]["token_penalty"] = float(self.scores.first_penalty(self.method))
        settings["tokens"] = self.tokens.shareable()
        for table, key in (("align", "model"), ("align", "limits"), ("base", "earlier")):
            if key in settings[table]:
                settings[table][key] = _short_name(settings[table][key])
        return settings

    def changed(self, **keys: Any) -> Self:
        """A copy with these keys, or keys of tables, set; None leaves a key as it is."""
        given = {key: value for key, value in keys.items() if value is not None}
        return self.of(**_merge(self.model_dump(exclude_unset=True), given))


def _short_name(reference: str) -> str:
    path = Path(reference)
    shipped = shipped_path("data_manifests").resolve()
    if path.is_relative_to(shipped):
        return path.relative_to(shipped).as_posix().removesuffix(".toml")
    return path.name if path.is_absolute() else reference


def _shipped_names(folder: str) -> str:
    return ", ".join(sorted(path.stem for path in shipped_path(folder).glob("*.toml")))


def load_config(name: str | Path, shipped_size: bool = True) -> Config:
    """The config at a path or of a shipped name, with its files' paths made absolute.

    A shipped config's `size` is meant for its own build, so `extend` asks for it to be left out.
    """
    path = find_file(name, Path(), "configs")
    if path is None:
        raise InputError("No such config", f"Give a TOML file, or one of: {_shipped_names('configs')}.", name)
    return validate(path, Config, _content(path, [], shipped_size))


def _content(path: Path, extending: list[Path], shipped_size: bool) -> dict[str, Any]:
    content = stored.CONFIG.load(path)
    if not shipped_size and path.parent == shipped_path("configs").resolve():
        content.pop("size", None)
    own = validate(path, Config, content)

    def resolve(reference: str, shipped: str, *location: str) -> str:
        if found := find_file(reference, path.parent, shipped):
            return str(found)
        mend = f"Give a path relative to this config, or one of: {_shipped_names(shipped)}."
        raise InputError(f"The file {reference!r} does not exist", mend, path, find_line(path, location))

    if "manifests" in content:
        content["manifests"] = [
            manifest
            for each in own.manifests
            for manifest in _manifests_in(each, path.parent) or [resolve(each, "data_manifests", "manifests")]
        ]
    base, align = content.get("base", {}), content.get("align", {})
    if "model" in base:
        base["model"] = resolve(base["model"], "data_manifests", "base", "model")
    if "donors" in base:
        base["donors"] = [resolve(each, "data_manifests", "base", "donors") for each in base["donors"]]
    if "earlier" in base:
        earlier = path.parent / Path(base["earlier"]).expanduser()
        # A hub name has an owner, which is no folder here.
        if earlier.parent.exists():
            base["earlier"] = str(earlier.resolve())
    if own.tokens.exclude:
        try:
            content["tokens"]["exclude"] = with_word_files(own.tokens.exclude, path.parent)
        except InputError as error:
            if error.path:
                raise
            raise InputError(
                error.problem, error.mend, path, find_line(path, ["tokens", "exclude"])
            ) from None
    if "model" in align and (folder := path.parent / Path(align["model"]).expanduser()).is_dir():
        align["model"] = str(folder.resolve())
    if "limits" in align:
        align["limits"] = str(path.parent / Path(align["limits"]).expanduser())
    if own.extends is None:
        return content
    parent = Path(resolve(own.extends, "configs", "extends"))
    if parent in (path, *extending):
        raise InputError("The config extends itself", "Remove `extends`.", path, find_line(path, ["extends"]))
    return _merge(_content(parent, [path, *extending], shipped_size), content)


def _manifests_in(reference: str, folder: Path) -> list[str]:
    """The manifests of a folder of them, relative to `folder` or shipped; none for anything else."""
    for candidate in (folder / Path(reference).expanduser(), shipped_path("data_manifests", reference)):
        if found := sorted(candidate.glob("*.toml")):
            return [str(path.resolve()) for path in found]
    return []


def _merge(inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Whichever of `size` and `budget` is set later decides, and the recipe takes no size."""
    if "budget" in own or own.get("method") == "recipe":
        inherited = inherited | {"size": None}
    if "size" in own:
        inherited = inherited | {"budget": None}
    tables = {
        key: inherited[key] | value
        for key, value in own.items()
        if isinstance(value, dict) and isinstance(inherited.get(key), dict)
    }
    return inherited | own | tables
