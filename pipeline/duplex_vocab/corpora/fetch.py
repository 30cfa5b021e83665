"""Finding a source's files: on disk, in the mirror, in the cache, or by downloading them."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote

import regex
from tqdm import tqdm

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import check_unpacked_size, files_under, shipped_path
from duplex_vocab.core.store import (
    atomic_file,
    cache_root,
    checksum,
    digest,
    read_json,
    write_json,
)
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora import download
from duplex_vocab.corpora.download import Missing, Unavailable, asking_the_hub, hub_cache, mirror_folder
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import FileEntry, Origin, Source, is_inside, load_manifest

# "missing" is a local file that is not there.
State = Literal["local", "mirror", "cached", "download", "missing"]


@dataclass(frozen=True)
class Fetched:
    path: Path
    sha256: str
    # The path within the corpus.
    name: str


@dataclass(frozen=True)
class Planned:
    name: str
    size: int | None
    state: State


def fetch(source: Source) -> list[Fetched]:
    try:
        return [_fetch_file(source, entry) for entry in _entries(source, online=True)]
    except Unavailable as error:
        mend = " ".join(source.instructions.split()) or error.mend
        raise Unavailable(f"{source.name} is not available. {error.problem}", mend, error.path) from None


def plan(source: Source) -> list[Planned]:
    """What `fetch` would do, without the network. A pattern not yet looked up stays one entry."""
    planned = []
    for entry in _entries(source, online=False):
        path, state = _locate(source, entry)
        size = path.stat().st_size if state in ("local", "mirror", "cached") else entry.size
        if state == "download" and (most := _bytes_to_keep(source, entry)):
            size = min(size or most, most) * ((entry.is_pattern and entry.take) or 1)
        planned.append(Planned(entry.path, size, state))
    return planned


def _repository(origin: Origin) -> dict[str, Any]:
    return {"repo_id": origin.huggingface, "repo_type": origin.repo_type, "revision": origin.revision}


def _remembered(key: list[Any], online: bool, look_up: Callable[[], list[Any]]) -> list[Any] | None:
    """A listing of the hub, which is asked once. None if it would have to be asked, and may not be."""
    kept = cache_root() / "listings" / f"{digest(key)}.json"
    with suppress(OSError, ValueError):
        return list(read_json(kept))
    if not online:
        return None
    write_json(kept, listing := look_up())
    return listing


def _list_folder(origin: Origin, folder: str) -> list[dict[str, Any]]:
    from huggingface_hub import HfApi, RepoFile

    with asking_the_hub(f"{origin.huggingface}/{folder}"):
        # The hub masks the checksums of gated repositories with asterisks.
        return [
            {
                "path": each.path,
                "size": each.size,
                "sha256": (each.lfs and each.lfs.sha256.strip("*")) or None,
            }
            for each in HfApi().list_repo_tree(path_in_repo=folder, recursive=True, **_repository(origin))
            if isinstance(each, RepoFile) and is_inside(each.path)
        ]


def _list_split(origin: Origin, entry: FileEntry, local: Path | None = None) -> list[str]:
    """The files of a data set's split, as `datasets` finds them."""
    require_extra("datasets", "datasets")
    from datasets import load_dataset_builder

    name = str(local or origin.huggingface)
    try:
        splits = load_dataset_builder(name, entry.subset, revision=origin.revision).config.data_files
    except Exception as error:  # `datasets` has no one type for a missing, gated or scripted data set
        problem = f"`datasets` cannot list its files ({str(error)[:200]})"
        raise Unavailable(problem, "Check the name and subset, or list the files.", name) from None
    if entry.split not in splits:
        raise InputError(f"There is no split {entry.split!r}", f"Use one of: {', '.join(splits)}.", name)
    if local:
        return [Path(path).relative_to(local).as_posix() for path in splits[entry.split]]
    # Each is hf://datasets/OWNER/NAME@COMMIT/PATH.
    return list(filter(is_inside, (path.partition("@")[2].partition("/")[2] for path in splits[entry.split])))


def _wheel(origin: Origin, online: bool = True) -> Path:
    """The wheel, for its data. Nothing is installed, and none of its code runs."""
    target = cache_root() / "wheels" / f"{str(origin.wheel).replace('==', '-')}.whl"
    with download.lock(target) if online else nullcontext():
        if not online or (target.exists() and origin.sha256 in (None, checksum(target))):
            return target
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
            command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
            command += ["--ignore-requires-python", "--no-input", "--dest", folder, str(origin.wheel)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode or not (wheel := next(Path(folder).glob("*.whl"), None)):
                reason = result.stderr.strip().rpartition("\n")[2]
                mend = "Check the name and version, and that pip is installed and reaches its index."
                raise Unavailable(f"pip could not download the wheel ({reason})", mend, origin.wheel)
            if origin.sha256 and (found := checksum(wheel)) != origin.sha256:
                raise download.wrong_checksum(str(origin.wheel), origin.sha256, found)
            return wheel.replace(target)


def _extract(wheel: Path, name: str, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive, atomic_file(target) as staged, staged.open("wb") as file:
        if name not in archive.namelist():
            raise Missing(f"The wheel has no file {name!r}", "Check the path in the manifest.", wheel.name)
        check_unpacked_size(wheel, archive.getinfo(name).file_size)
        shutil.copyfileobj(archive.open(name), file)


def _home(source: Source) -> Path | None:
    """The folder where the files lie without a download."""
    origin = source.origin
    if origin.folder is not None:
        return source.manifest.parent / Path(os.path.expandvars(origin.folder)).expanduser()
    if origin.mirror:
        return mirror_folder(origin.mirror)
    if origin.url:
        return mirror_folder("url", origin.url.partition("://")[2])
    if origin.github:
        return mirror_folder("github", origin.github)
    return mirror_folder("huggingface", origin.huggingface) if origin.huggingface else None


def _matching(entry: FileEntry, names: Iterable[str]) -> list[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
    parts = regex.split(r"(\*\*/|\*\*|\*)", entry.path)
    pattern = regex.compile("".join(wildcards.get(part) or regex.escape(part) for part in parts))
    return sorted(filter(pattern.fullmatch, names))


def _entries(source: Source, online: bool) -> Iterator[FileEntry]:
    """The source's files, with patterns and local folders spelled out."""
    for entry in source.files:
        home = _home(source)
        if source.origin.folder is not None and home:
            entry = entry.model_copy(update={"path": os.path.expanduser(entry.path)})  # noqa: PTH111
            if (home / entry.path).is_dir():
                entry = entry.model_copy(update={"path": str(PurePosixPath(entry.path, "**"))})
        found = _look_up(source, entry, online) if entry.is_pattern else None
        if found is None or (not found and not online):
            yield entry
        elif not found:
            place = home if source.origin.folder is not None else source.manifest
            raise Unavailable(f"No file matches {entry.path!r}", f"Check it in {source.manifest}.", place)
        else:
            yield from found[entry.skip :][: entry.take]


def _look_up(source: Source, entry: FileEntry, online: bool) -> list[FileEntry] | None:
    """A pattern's files; None if that needs the network."""
    origin, home = source.origin, _home(source)
    place, before = origin.model_dump(exclude_defaults=True), entry.path.partition("*")[0]
    folder, details = before[: before.rfind("/") + 1], dict[str, Any]()
    names: list[str] | None = None
    if entry.split and home and home.is_dir():
        names = _list_split(origin, entry, home.resolve())
    elif entry.split:
        names = _remembered([place, entry.subset, entry.split], online, lambda: _list_split(origin, entry))
    elif origin.wheel:
        if (wheel := _wheel(origin, online)).exists():
            with zipfile.ZipFile(wheel) as archive:
                names = [name for name in archive.namelist() if is_inside(name) and not name.endswith("/")]
    else:
        if home:
            names = [
                folder + path.relative_to(home / folder).as_posix() for path in files_under(home / folder)
            ]
        if origin.folder is None and not _matching(entry, names or []):
            folder = folder.rstrip("/")
            listing = _remembered([place, folder], online, lambda: _list_folder(origin, folder))
            # The hub's checksum is of no use for the start of a tarball.
            unpinned = {"sha256": None} if _bytes_to_keep(source, entry) else {}
            details = {each["path"]: each | unpinned for each in listing or []}
            names = None if listing is None else list(details)
    if names is None:
        return None
    return [
        FileEntry.model_construct(**details.get(name, {"path": name})) for name in _matching(entry, names)
    ]


def _lines_to_keep(source: Source, entry: FileEntry) -> int | None:
    """A file pinned by its checksum is needed whole; of others, only the lines that will be read."""
    is_partial = source.format in ("opensubtitles", "lines") and not source.origin.wheel and not entry.sha256
    return (
        source.options.max_lines
        if is_partial and not entry.path.endswith((".xz", ".bz2", ".zst", ".zip"))
        else None
    )


def _bytes_to_keep(source: Source, entry: FileEntry) -> int | None:
    is_tarball = entry.path.endswith((".tar", ".tar.gz"))
    return source.options.max_bytes if is_tarball and not source.origin.wheel and not entry.sha256 else None


def _locate(source: Source, entry: FileEntry) -> tuple[Path, State]:
    origin, home = source.origin, _home(source)
    if home and origin.folder is not None:
        return home / entry.path, "local" if (home / entry.path).is_file() else "missing"
    if home and (home / entry.path).is_file():
        return home / entry.path, "mirror"
    part = _lines_to_keep(source, entry) or _bytes_to_keep(source, entry)
    key = digest([origin.model_dump(exclude_defaults=True), entry.path, entry.sha256, part])
    path = cache_root() / "downloads" / key[:24] / PurePosixPath(entry.path).name
    if origin.huggingface:
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(filename=entry.path, cache_dir=hub_cache(), **_repository(origin))
        path = Path(found) if isinstance(found, str) else path
    return path, "cached" if path.is_file() else "download"


def _download(source: Source, entry: FileEntry, path: Path) -> Path:
    origin, lines, size = source.origin, _lines_to_keep(source, entry), _bytes_to_keep(source, entry)
    base = origin.url or f"https://raw.githubusercontent.com/{origin.github}/{origin.revision}"
    url, headers = f"{base.rstrip('/')}/{quote(entry.path)}", {}
    if origin.huggingface:
        import huggingface_hub as hub

        # The hub's client cannot stop early.
        file = {"filename": entry.path, **_repository(origin)}
        if not (lines or size) or hub.is_offline_mode():
            with asking_the_hub(f"{origin.huggingface}/{entry.path}"):
                return Path(hub.hf_hub_download(cache_dir=hub_cache(), **file))
        url, headers = hub.hf_hub_url(**file), hub.utils.build_hf_headers()
    if origin.wheel:
        _extract(_wheel(origin), entry.path, path)
    elif lines:
        download.download_start(url, headers, path, partial(download.copy_lines, lines=lines))
    elif size:
        download.download_start(url, headers, path, partial(download.copy_members, max_bytes=size))
    else:
        download.download(url, path, entry.sha256)
    return path


def _fetch_file(source: Source, entry: FileEntry) -> Fetched:
    path, state = _locate(source, entry)
    if state == "missing":
        raise Unavailable("The file does not exist", f"Check its path in {source.manifest}.", path)
    if state == "cached" and entry.sha256 and checksum(path) != entry.sha256:
        path.resolve().unlink(missing_ok=True)  # our own copy has been damaged
        state = "download"
    if state == "download":
        path = _download(source, entry, path)
    found = checksum(path)
    if entry.sha256 and found != entry.sha256:
        raise download.wrong_checksum(path, entry.sha256, found)
    return Fetched(path, found, entry.path)


@dataclass(frozen=True)
class FetchedSource:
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


def _fetch(source: Source, offline: bool) -> FetchedSource:
    if offline and not is_at_hand(source):
        raise Unavailable(f"{source.name} is not downloaded yet", "")
    return FetchedSource(source, fetch(source))


def fetch_tokenizer(references: Iterable[str], offline: bool) -> FetchedSource:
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
) -> list[FetchedSource]:
    """Written text is left out for a language that has spoken text, unless it is always to be used."""
    corpora: list[FetchedSource] = []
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
