"""The fetch stage: which sources a config asks for, and their files."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from duplex_vocab.config import Config, find_file
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora.fetch import Fetched, Unavailable, fetch, plan
from duplex_vocab.corpora.manifest import FileEntry, Origin, ReadOptions, Source, load_manifest
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram


@dataclass(frozen=True)
class Corpus:
    """A source with its files at hand."""

    source: Source
    files: list[Fetched]
    # For speech: the timings that the aligner gave, their hash, and what it dropped.
    timings: list[Path] = field(default_factory=list)
    timings_hash: str = ""
    dropped: dict[str, int] = field(default_factory=dict)

    def causes(self) -> list[Any]:
        files = [
            (Path(file.name).name if Path(file.name).is_absolute() else file.name, file.sha256)
            for file in self.files
        ]
        return [self.source.describe(), files, self.timings_hash, self.dropped]


@dataclass(frozen=True)
class Inputs:
    # None where a stand-in or an earlier tokenizer takes the base model's place.
    model: Corpus | None
    donor: Corpus | None
    corpora: list[Corpus]
    earlier: UnigramBase | None = None

    def paths(self) -> list[Path]:
        fetched = filter(None, [self.model, self.donor, *self.corpora])
        paths = [file.path for corpus in fetched for file in corpus.files]
        return [*paths, self.earlier.path] if self.earlier else paths


def tokenizer_source(reference: str) -> Source:
    """The source of a tokenizer, given as a manifest or as its own file."""
    path = find_file(reference, Path(), "data_manifests") or Path(reference)
    if path.suffix != ".toml":
        return Source(
            path.stem,
            None,
            "tokenizer",
            ReadOptions(),
            Origin(folder="."),
            (FileEntry(path=path.name),),
            path,
        )
    for source in load_manifest(path):
        if source.role == "tokenizer":
            return source
    raise InputError("The manifest names no tokenizer", 'Give a source with role = "tokenizer".', path)


def chosen_sources(config: Config, config_name: str) -> list[Source]:
    """The config's sources in its languages, without those that its licence setting rules out."""
    sources = [
        source
        for path in dict.fromkeys(config.manifests)
        for source in load_manifest(path)
        if source.language
    ]
    usable = [source for source in sources if config.allow_noncommercial or not source.noncommercial]
    available = sorted({str(source.language) for source in usable if not source.reference})
    if not available:
        raise InputError("The config has no corpus to grow on", "List one under `manifests`.", config_name)
    if missing := [code for code in config.languages if code not in available]:
        raise InputError(
            f"No usable manifest has a corpus in {', '.join(missing)}",
            f"Add one under `manifests`, or choose among: {', '.join(available)}.",
            config_name,
        )
    return [
        replace(source, options=source.options.keeping(config.tokens.reserve))
        for source in usable
        if source.language in (config.languages or available)
    ]


def is_at_hand(source: Source) -> bool:
    return all(file.state in ("local", "mirror", "cached") for file in plan(source))


def _fetch(source: Source, offline: bool) -> Corpus:
    if offline and not is_at_hand(source):
        raise Unavailable(f"{source.name} is not downloaded yet", "")
    return Corpus(source, fetch(source))


def _first_available(references: Iterable[str], offline: bool) -> Corpus:
    """One that needs no download goes first, so that a rerun works offline."""
    failures = []
    for source in sorted(map(tokenizer_source, references), key=lambda each: not is_at_hand(each)):
        try:
            return _fetch(source, offline)
        except Unavailable as failure:
            failures.append(failure)
    raise failures[0]


def fetch_inputs(config: Config, sources: list[Source], tally: Tally, offline: bool = False) -> Inputs:
    try:
        model = None if config.base.earlier else _first_available([config.base.model], offline)
    except Unavailable as error:
        if not config.base.allow_stand_in:
            mend = f"{error.mend} Or give its file as `model` under [base]."
            raise InputError(error.problem, mend, error.path) from None
        model = None
        log.info(error.problem)
        tally.warn("The base model could not be had, so a stand-in takes its place.")
    donor = _first_available(config.base.donors, offline) if config.base.donors else None
    earlier = load_unigram(config.base.earlier) if config.base.earlier else None

    corpora: list[Corpus] = []
    spoken: set[str | None] = set()
    for source in tqdm(sorted(sources, key=lambda each: each.written), "fetch", leave=False, disable=None):
        if source.written and source.language in spoken and not config.always_use_written:
            continue
        try:
            corpus = _fetch(source, offline)
        except Unavailable as error:
            if not source.optional:
                raise
            tally.warn(f"Left out {source.name} ({source.language}), which is optional and could not be had.")
            log.info(str(error))
            continue
        if corpus.files:
            corpora.append(corpus)
            if not (source.written or source.reference):
                spoken.add(source.language)
    return Inputs(model, donor, corpora, earlier)
