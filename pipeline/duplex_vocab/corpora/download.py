"""Downloads that resume, wait when told to, and appear only when whole."""

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import atomic_file, cache_root, file_sha256
from duplex_vocab.core.tally import log

ATTEMPTS, LONGEST_WAIT_S = 7, 900
_TIMEOUTS_S = (10, 120)
_CHUNK_BYTES = 2**16
_MEND = "Run the command again later: it resumes. Or put the file in $DUPLEX_VOCAB_MIRROR."


class Unavailable(InputError):
    """A file cannot be had: it is missing or gated, or the network is down."""


class Missing(Unavailable):
    """The server answered that it has no such file."""


class _CutShort(Exception):
    pass


class _Patience(Retry):
    """Also waits out the hub's window, which it announces in `RateLimit`."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        from huggingface_hub.utils import parse_ratelimit_headers

        window = parse_ratelimit_headers(response.headers)
        wait_s = super().get_retry_after(response)
        if window and not window.remaining:
            wait_s = window.reset_in_seconds + 1
        if wait_s:
            if wait_s > LONGEST_WAIT_S:
                raise Unavailable(f"The server asks to wait {wait_s:.0f} s", _MEND)
            log.info(f"The server asks to wait {wait_s:.0f} s.")
        return wait_s


def wrong_checksum(place: Path | str, expected: str, found: str) -> InputError:
    return InputError(
        f"Wrong checksum: the SHA-256 is {found}, and the manifest expects {expected}",
        "Replace the file with the published one; if it was changed on purpose, update the manifest.",
        place,
    )


def _get(url: str, headers: dict[str, str]) -> requests.Response:
    """A response whose body is yet to be read. The waits add up to minutes, as GitHub's limit needs."""
    statuses = [408, 425, 429, *range(500, 600)]
    retry = _Patience(ATTEMPTS, connect=1, status_forcelist=statuses, backoff_factor=2, raise_on_status=False)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    try:
        headers = headers | {"Accept-Encoding": "identity"}
        response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUTS_S)
    except requests.RequestException as error:
        raise Unavailable(f"The server cannot be reached ({type(error).__name__})", _MEND, url) from None
    if response.ok or (response.status_code == 416 and "Range" in headers):
        return response
    response.close()
    raise refusal(response.status_code, url)


def refusal(status: int, place: str) -> Unavailable:
    if status == 401:
        mend = "Check the name. If it is right, accept its terms on its page, and log in (`hf auth login`)."
        return Unavailable("The source is gated, private or unknown (HTTP 401)", mend, place)
    if status == 403:
        mend = "Accept its terms on its page, and check that your token may read gated repositories."
        return Unavailable("The source is gated, and you have no access yet (HTTP 403)", mend, place)
    if status in (404, 410):
        return Missing(f"The file is missing (HTTP {status})", "Check its path and revision.", place)
    return Unavailable(f"The server is busy or failing (HTTP {status})", _MEND, place)


def _until_whole(url: str, attempt: Callable[[], None], progress: Callable[[], int] = lambda: 0) -> None:
    """urllib3 repeats a request, but not a body that breaks off."""
    failures, furthest = 0, progress()
    while failures < ATTEMPTS:
        try:
            return attempt()
        except (_CutShort, requests.RequestException, HTTPError):
            failures, furthest = (0, progress()) if progress() > furthest else (failures + 1, furthest)
    raise Unavailable(f"The download broke off {failures} times", _MEND, url)


def _chunks(response: requests.Response, name: str, done: int) -> Iterator[bytes]:
    length = response.headers.get("Content-Length", "")
    total = done + int(length) if length.isdecimal() else None
    with tqdm(desc=name, initial=done, total=total, unit="B", unit_scale=True, disable=None) as bar:
        for chunk in response.iter_content(_CHUNK_BYTES):
            bar.update(len(chunk))
            yield chunk


def lock(target: Path) -> FileLock:
    target.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(target.with_name(f".lock-{target.name}"))


def download(url: str, target: Path, sha256: str | None = None) -> None:
    """Bring the file to `target`, going on from what an earlier try or process left."""
    partial = target.with_name(f".partial-{target.name}")
    validator = target.with_name(f".validator-{target.name}")

    def received() -> int:
        return partial.stat().st_size if partial.exists() else 0

    def attempt() -> None:
        version = validator.read_text() if validator.exists() else ""
        # Without a validator or a checksum, two halves could come from two versions of the file.
        done = received() if version or sha256 else 0
        resume = {"Range": f"bytes={done}-"} | ({"If-Range": version} if version else {}) if done else {}
        with _get(url, resume) as response:
            if response.status_code == 200:
                done = 0
                partial.write_bytes(b"")
                tag = response.headers.get("ETag", "")
                validator.write_text(
                    tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
                )
            elif response.headers.get("Content-Range") == f"bytes */{done}":
                return
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {done}-"):
                partial.unlink(missing_ok=True)
                raise _CutShort
            with partial.open("ab") as file:
                for chunk in _chunks(response, target.name, done):
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())

    with lock(target):
        if target.exists():
            return
        # What an earlier run left may itself be damaged, so it earns one fresh start.
        for last in (False, True) if received() else (True,):
            _until_whole(url, attempt, received)
            if not sha256 or (found := file_sha256(partial)) == sha256:
                break
            partial.unlink()
            if last:
                raise wrong_checksum(url, sha256, found)
        partial.replace(target)
        validator.unlink(missing_ok=True)


def copy_lines(source: io.BufferedReader, target: Path, lines: int) -> None:
    """Keep the first lines of a plain or gzipped text, unpacked."""
    text = gzip.GzipFile(fileobj=source) if source.peek(2).startswith(b"\x1f\x8b") else source
    with target.open("wb") as kept:
        for _ in range(lines):
            if len(line := text.readline(size_limits.LINE_CHARACTERS)) == size_limits.LINE_CHARACTERS:
                raise ValueError(f"a line is over {size_limits.LINE_CHARACTERS:,} bytes long")
            if not kept.write(line):
                break


def first_members(archive: tarfile.TarFile, max_bytes: int | None) -> Iterator[tarfile.TarInfo]:
    """A tarball's members, up to the one with which they reach this size."""
    size = 0
    for member in archive:
        yield member
        size += member.size
        if max_bytes and size >= max_bytes:
            return


def copy_members(source: io.BufferedReader, target: Path, max_bytes: int) -> None:
    """Keep the first files of a tarball, unpacked."""
    with tarfile.open(fileobj=source, mode="r|*") as archive, tarfile.open(target, "w") as kept:
        for member in first_members(archive, max_bytes):
            if member.size > size_limits.ARCHIVE_MEMBER_BYTES:
                raise ValueError(f"a file is over {size_limits.ARCHIVE_MEMBER_BYTES:,} bytes")
            if member.isfile():
                kept.addfile(member, archive.extractfile(member))


def download_start(
    url: str, headers: dict[str, str], target: Path, copy: Callable[[Any, Path], None]
) -> None:
    """Stop the download where `copy` has enough."""

    def attempt() -> None:
        with _get(url, headers) as response, atomic_file(target) as partial:
            response.raw.auto_close = False
            copy(io.BufferedReader(response.raw), partial)

    try:
        with lock(target):
            if not target.exists():
                _until_whole(url, attempt)
    except (tarfile.TarError, zlib.error, gzip.BadGzipFile, EOFError, ValueError) as error:
        raise InputError(f"The file cannot be read ({error})", "Check the address.", url) from None


def mirror_folder(*parts: str) -> Path | None:
    mirror = os.environ.get("DUPLEX_VOCAB_MIRROR")
    return Path(mirror).expanduser().joinpath(*parts) if mirror else None


def hub_cache() -> Path:
    """Corpora may take hundreds of gigabytes, so they lie in the cache that the user chose for us."""
    return cache_root() / "hub"


@contextmanager
def asking_the_hub(place: str) -> Iterator[None]:
    """The hub's client repeats requests and waits out rate limits. What it still raises is final."""
    from huggingface_hub import is_offline_mode

    try:
        yield
    except Exception as error:  # it raises its HTTP library's errors as well as its own
        if isinstance(error, OSError) and error.errno:
            raise
        for each in (error, error.__cause__):
            if (response := getattr(each, "response", None)) is not None:
                raise refusal(response.status_code, place) from None
        cause = (
            "HF_HUB_OFFLINE is set"
            if is_offline_mode()
            else f"the hub was not reached ({type(error).__name__})"
        )
        mend = f"Run once with a network, or put it at $DUPLEX_VOCAB_MIRROR/huggingface/{place}."
        raise Unavailable(f"It is not cached, and {cause}", mend, place) from None
