"""The fetch stage: a build's sources, with their files at hand."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.process import shipped_path
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora.fetch import Fetched, Unavailable, fetch, plan
from duplex_vocab.corpora.manifest import FileEntry, Origin, ReadOptions, Source, load_manifest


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


def find_file(reference: str | Path, folder: Path, shipped: str) -> Path | None:
    """A file relative to `folder`, or else the shipped one of that name."""
    candidates = [folder / Path(reference).expanduser()]
    if not Path(reference).is_absolute() and ".." not in Path(reference).parts:
        candidates.append(shipped_path(shipped, f"{str(reference).removesuffix('.toml')}.toml"))
    return next((candidate.resolve() for candidate in candidates if candidate.is_file()), None)


def tokenizer_source(reference: str) -> Source:
    """The source of a tokenizer, given as a manifest or as its own file."""
    path = find_file(reference, Path(), "data_manifests") or Path(reference)
    if path.suffix != ".toml":
        files = (FileEntry(path=path.name),)
        return Source(path.stem, None, "tokenizer", ReadOptions(), Origin(folder="."), files, path)
    for source in load_manifest(path):
        if source.role == "tokenizer":
            return source
    raise InputError("The manifest names no tokenizer", 'Give a source with role = "tokenizer".', path)


def is_at_hand(source: Source) -> bool:
    return all(file.state in ("local", "mirror", "cached") for file in plan(source))


def _fetch(source: Source, offline: bool) -> Corpus:
    if offline and not is_at_hand(source):
        raise Unavailable(f"{source.name} is not downloaded yet", "")
    return Corpus(source, fetch(source))


def fetch_tokenizer(references: Iterable[str], offline: bool) -> Corpus:
    """The first that can be had. One that needs no download goes first, so that a rerun works offline."""
    failures = []
    for source in sorted(map(tokenizer_source, references), key=lambda each: not is_at_hand(each)):
        try:
            return _fetch(source, offline)
        except Unavailable as failure:
            failures.append(failure)
    raise failures[0]


def fetch_corpora(
    sources: list[Source], always_use_written: bool, tally: Tally, offline: bool
) -> list[Corpus]:
    """Written text is left out for a language that has spoken text, unless it is always to be used."""
    corpora: list[Corpus] = []
    spoken: set[str | None] = set()
    for source in tqdm(sorted(sources, key=lambda each: each.written), "fetch", leave=False, disable=None):
        if source.written and source.language in spoken and not always_use_written:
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
    return corpora
