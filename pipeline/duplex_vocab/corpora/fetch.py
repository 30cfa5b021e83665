"""Finding a source's files: on disk, in the mirror, in the cache, or by downloading them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import quote

import regex
from tqdm import tqdm

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import check_unpacked_size, files_under
from duplex_vocab.core.process import shipped_path
from duplex_vocab.core.store import (
    atomic_file,
    cache_root,
    checksum,
    digest,
    is_writable,
    read_json,
    write_json,
)
from duplex_vocab.core.stored import TOKENIZER_CONFIG
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora import download
from duplex_vocab.corpora.download import Missing, Unavailable
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import FileEntry, Origin, Source, is_inside, load_manifest

# "missing" is a local file that is not there.
State = Literal["local", "mirror", "cached", "download", "missing"]
_FILE_NAMES = (
    "tokenizer.json",
    "tokenizer_spm_32k_3.model",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MEND = "Give a hub name, a folder, a tokenizer.json or a SentencePiece .model file."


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


def fetch_hub_file(repo: str, path: str, revision: str | None = None) -> Path:
    """A model's file from the mirror, else the hub's own cache, else the hub."""
    if (mirrored := mirror_folder("huggingface", repo, path)) and mirrored.is_file():
        return mirrored
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    own = Path(constants.HF_HUB_CACHE)
    cache = own if is_writable(own) else _corpus_cache()
    with _asking(f"{repo}/{path}"):
        for each in (own, cache):
            with suppress(PermissionError):
                if isinstance(cached := try_to_load_from_cache(repo, path, each, revision), str):
                    return Path(cached)
        return Path(hf_hub_download(repo, path, revision=revision, cache_dir=cache))


def mirror_folder(*parts: str) -> Path | None:
    mirror = os.environ.get("DUPLEX_VOCAB_MIRROR")
    return Path(mirror).expanduser().joinpath(*parts) if mirror else None


@contextmanager
def _asking(place: str) -> Iterator[None]:
    """The hub's client repeats requests and waits out rate limits. What it still raises is final."""
    from huggingface_hub import is_offline_mode

    try:
        yield
    except Exception as error:  # it raises its HTTP library's errors as well as its own
        if isinstance(error, OSError) and error.errno:
            raise
        for each in (error, error.__cause__):
            if (response := getattr(each, "response", None)) is not None:
                raise download.refusal(response.status_code, place) from None
        cause = (
            "HF_HUB_OFFLINE is set"
            if is_offline_mode()
            else f"the hub was not reached ({type(error).__name__})"
        )
        mend = f"Run once with a network, or put it at $DUPLEX_VOCAB_MIRROR/huggingface/{place}."
        raise Unavailable(f"It is not cached, and {cause}", mend, place) from None


def _repository(origin: Origin) -> dict[str, Any]:
    return {"repo_id": origin.huggingface, "repo_type": origin.repo_type, "revision": origin.revision}


def _corpus_cache() -> Path:
    """Corpora may take hundreds of gigabytes, so they lie in the cache that the user chose for us."""
    return cache_root() / "hub"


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

    with _asking(f"{origin.huggingface}/{folder}"):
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

        found = try_to_load_from_cache(filename=entry.path, cache_dir=_corpus_cache(), **_repository(origin))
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
            with _asking(f"{origin.huggingface}/{entry.path}"):
                return Path(hub.hf_hub_download(cache_dir=_corpus_cache(), **file))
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


def _hub_name(name: str | Path, mend: str) -> str:
    """For a name that is no file or folder here."""
    path = Path(name).expanduser()
    if path.suffix in (".safetensors", ".json", ".model") or not _HUB_NAME.fullmatch(str(name)):
        raise InputError("No such file or folder", mend, path)
    return str(name)


def model_file(model: str | Path, name: str) -> Path | None:
    """The file `name` of a folder, beside a file, or of a hub repository; None if it has none."""
    path = Path(model).expanduser()
    if path.exists():
        found = (path if path.is_dir() else path.parent) / name
        return found if found.is_file() else None
    try:
        return fetch_hub_file(_hub_name(model, "Give a path that exists, or a hub name."), name)
    except Unavailable:
        return None


def not_a_tokenizer(path: Path, error: Exception) -> InputError:
    mend = "Give a tokenizer.json or a SentencePiece .model file; if it is one, download it again."
    return InputError(f"Not a tokenizer that can be loaded ({error})", mend, path)


def locate_tokenizer(name: str | Path) -> Path:
    """The tokenizer.json or SentencePiece model of a file, a folder (a build's too) or a hub name."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        known = [folder / file for folder in (path, path / "tokenizer") for file in _FILE_NAMES]
        for candidate in [*known, *sorted(path.glob("*.model"))]:
            if candidate.is_file():
                return candidate
        raise InputError("This folder holds no tokenizer", _MEND, path)
    return _hub_tokenizer(_hub_name(name, _MEND))


def stated_beside(path: Path, key: str) -> Any:
    """A key of the tokenizer_config.json beside a tokenizer's file; None without one."""
    config = path.with_name("tokenizer_config.json")
    return TOKENIZER_CONFIG.load(config).get(key) if config.is_file() else None


def reserved_by(*names: str | Path) -> tuple[str, ...]:
    """The strings that these tokenizers reserve."""
    lists = [stated_beside(locate_tokenizer(name), "reserve") for name in names]
    return tuple(dict.fromkeys(str(string) for each in lists if isinstance(each, list) for string in each))


def _hub_tokenizer(repo: str) -> Path:
    failures = []
    for file in _FILE_NAMES:
        try:
            return fetch_hub_file(repo, file)
        except Unavailable as failure:
            failures.append(failure)
    refused = next((each for each in failures if not isinstance(each, Missing)), None)
    problem, mend = (refused.problem, refused.mend) if refused else ("It has none", _MEND)
    raise InputError(f"'{repo}' is no file or folder here, and the hub gave no tokenizer. {problem}", mend)
