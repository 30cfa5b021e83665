import email.utils
import gzip
import hashlib
import json
import os
import random
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import huggingface_hub.utils._http
import pytest
import urllib3

from duplex_vocab.core import store as checksums
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora import download
from duplex_vocab.corpora.download import Unavailable
from duplex_vocab.corpora.fetch import fetch, plan
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.model_files import fetch_hub_file
from duplex_vocab.corpora.read import read_source
from support.corpus_samples import manifest, write
from support.file_server import file_server

CONTENT = random.Random(0).randbytes(400_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
PINNED = f'[{{ path = "a.txt", sha256 = "{SHA256}", size = {len(CONTENT)} }}]'


@pytest.fixture(autouse=True)
def waits(tmp_path, monkeypatch):
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DUPLEX_VOCAB_MIRROR", str(tmp_path / "mirror"))
    waited = []
    for module in (urllib3.util.retry, huggingface_hub.utils._http):
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(time) | {"sleep": waited.append}))
    return waited


@pytest.fixture
def server(monkeypatch):
    with file_server() as running:
        running.files["/a.txt"] = CONTENT
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", running.url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        huggingface_hub.close_session()
        yield running
        huggingface_hub.close_session()


def source_at(folder, origin, files=PINNED, **more):
    return load_manifest(manifest(folder, origin, files, **more))[0]


@pytest.fixture
def source(tmp_path, server):
    return source_at(tmp_path, f'url = "{server.url}"')


def test_a_download_is_cached_and_later_runs_need_no_network(source, server):
    assert [(file.state, file.size) for file in plan(source)] == [("download", len(CONTENT))]
    assert not server.requests
    (file,) = fetch(source)
    assert (file.path.read_bytes(), file.sha256, file.name) == (CONTENT, SHA256, "a.txt")
    assert fetch(source) == [file] and plan(source)[0].state == "cached"
    assert len(server.requests) == 1
    assert "authorization" not in map(str.lower, server.requests[0][1])


@pytest.mark.parametrize(
    ("origin", "folder"),
    [
        ('github = "o/r"\nrevision = "abc"', "github/o/r"),
        ('huggingface = "o/r"', "huggingface/o/r"),
        ('url = "{url}/v1"', "url/{host}/v1"),
        ('huggingface = "o/r"\nmirror = "elsewhere"', "elsewhere"),
    ],
)
def test_the_mirror_comes_first_and_is_checked_too(tmp_path, server, origin, folder):
    mirrored = write(tmp_path / "mirror" / folder.format(host=server.url[7:]), "a.txt", CONTENT)
    source = source_at(tmp_path, origin.format(url=server.url))
    assert fetch(source)[0].path == mirrored and plan(source)[0].state == "mirror"
    mirrored.write_bytes(b"other")
    with pytest.raises(InputError, match=f"Wrong checksum.*{SHA256}") as caught:
        fetch(source)
    assert not isinstance(caught.value, Unavailable) and not server.requests


def test_a_model_file_comes_from_the_mirror(tmp_path):
    mirrored = write(tmp_path, "mirror/huggingface/o/r/config.json", "{}")
    assert fetch_hub_file("o/r", "config.json") == mirrored


def test_a_broken_download_goes_on_where_it_stopped(source, server):
    server.faults = [{"cut_after": 2**16}] * 3
    assert fetch(source)[0].sha256 == SHA256
    assert [headers.get("Range") for _, headers in server.requests] == [
        None,
        *(f"bytes={n * 2**16}-" for n in (1, 2, 3)),
    ]


def interrupt(source, server):
    server.faults = [{"cut_after": 2**17}] + [{"status": 503}] * (download.ATTEMPTS + 1)
    with pytest.raises(Unavailable, match="HTTP 503"):
        fetch(source)


def test_a_later_run_resumes(source, server, waits):
    interrupt(source, server)
    assert sum(waits) > 120  # GitHub asks for a minute at least
    assert fetch(source)[0].sha256 == SHA256
    assert server.requests[-1][1]["Range"] == f"bytes={2**17}-"


def test_a_server_that_cannot_resume_starts_again(source, server):
    server.faults = [{"cut_after": 2**17}, {"ignore_range": True}]
    assert fetch(source)[0].sha256 == SHA256


def test_two_versions_of_an_unpinned_file_are_never_spliced(tmp_path, server):
    source = source_at(tmp_path, f'url = "{server.url}"', '["a.txt"]')
    interrupt(source, server)
    server.files["/a.txt"] = CONTENT[::-1]
    assert fetch(source)[0].path.read_bytes() == CONTENT[::-1]


@pytest.mark.parametrize(
    "left", [b"damaged", CONTENT, CONTENT + b"more"], ids=["damaged", "whole", "too long"]
)
def test_whatever_a_killed_run_left_gives_the_right_file(tmp_path, source, server, left):
    interrupt(source, server)
    next((tmp_path / "cache").rglob(".partial-*")).write_bytes(left)
    assert fetch(source)[0].path.read_bytes() == CONTENT


def test_a_damaged_cached_file_is_fetched_again(source):
    fetch(source)[0].path.write_bytes(b"rot")
    assert fetch(source)[0].path.read_bytes() == CONTENT


def test_a_wrong_download_is_not_kept(source, server):
    server.files["/a.txt"] = b"<html>Sign in</html>"
    with pytest.raises(InputError, match="Wrong checksum"):
        fetch(source)
    assert plan(source)[0].state == "download"


def test_retry_after_is_honoured_in_seconds_and_as_a_date(source, server, waits):
    later = email.utils.formatdate(time.time() + 600, usegmt=True)
    server.faults = [{"status": 429, "headers": {"Retry-After": value}} for value in ("37", later)]
    fetch(source)
    assert waits[0] == 37 and 500 < waits[1] <= 600


def test_a_wait_of_hours_ends_the_run(source, server, waits):
    server.faults = [{"status": 429, "headers": {"Retry-After": "7200"}}]
    with pytest.raises(Unavailable, match="wait 7200 s"):
        fetch(source)
    assert not waits


@pytest.mark.parametrize(("status", "cause"), [(401, "gated"), (403, "gated"), (404, "missing")])
def test_a_gated_or_missing_source_is_named_at_once(source, server, status, cause):
    server.faults = [{"status": status}]
    with pytest.raises(Unavailable, match=f"a.txt: sample is not available.*{cause}"):
        fetch(source)
    assert len(server.requests) == 1


def test_a_manual_download_gives_its_instructions(tmp_path):
    source = source_at(tmp_path, "", '["corpus/*.txt"]', keys='role = "text"\ninstructions = "Ask AI Hub."')
    assert plan(source)[0].state == "missing"
    with pytest.raises(Unavailable, match="Ask AI Hub"):
        fetch(source)


def test_local_folders_and_patterns_are_spelled_out_in_order(tmp_path):
    for name in ("c/b.txt", "c/a.txt", "c/deep/z.txt", "c/.hidden"):
        write(tmp_path, name, name)
    names = [file.name for file in fetch(source_at(tmp_path, "", '["c", { path = "c/*.txt", skip = 1 }]'))]
    assert names == ["c/a.txt", "c/b.txt", "c/deep/z.txt", "c/b.txt"]


def test_two_processes_share_one_download(tmp_path, source, server):
    code = "import sys; from duplex_vocab.corpora import fetch, manifest as m;"
    code += "print(fetch.fetch(m.load_manifest(sys.argv[1])[0])[0].sha256)"
    # The first to ask is kept waiting, so that the other arrives in the middle.
    server.faults = [{"status": 429, "headers": {"Retry-After": "1"}}]
    runs = [
        subprocess.Popen([sys.executable, "-c", code, source.manifest], stdout=subprocess.PIPE) for _ in "12"
    ]
    assert [run.communicate()[0].decode().strip() for run in runs] == [SHA256] * 2
    assert len(server.requests) == 2


def test_opensubtitles_stops_downloading_after_its_lines(tmp_path, server):
    lines = "".join(f"Zeile {n}\n" for n in range(1000)).encode()
    server.files["/de.txt.gz"] = gzip.compress(lines) + gzip.compress(CONTENT * 150, 0)
    keys = 'role = "text"\nformat = "opensubtitles"\noptions.max_lines = 600'
    source = source_at(tmp_path, f'url = "{server.url}"', '["de.txt.gz"]', keys=keys)
    server.faults = [{"cut_after": 100}]
    read = list(read_source(source, fetch(source), Tally()))
    assert [line.text for line in read] == [f"Zeile {n}" for n in range(600)]
    assert server.sent < len(server.files["/de.txt.gz"]) / 2


def test_a_hub_pattern_is_listed_page_by_page_and_checked_by_the_hubs_checksums(tmp_path, server):
    def page(*names):
        large = {"oid": SHA256, "size": 5, "pointerSize": 1}
        files = [{"type": "file", "path": name, "size": 5, "oid": "1", "lfs": large} for name in names]
        return json.dumps(files).encode()

    tree = "/api/datasets/o/r/tree/main/data?"
    server.files |= {tree + "recursive=true&expand=false": page("data/2.txt", "data/0.txt")}
    server.files |= {tree + "cursor=x": page("data/1.txt", "data/../../3.txt")}
    server.files |= {
        "/datasets/o/r/resolve/main/data/1.txt": CONTENT,
        "/datasets/o/r/resolve/main/data/2.txt": b"",
    }
    server.faults = [{"headers": {"Link": f'<{server.url}{tree}cursor=x>; rel="next"'}}]
    source = source_at(tmp_path, 'huggingface = "o/r"', '[{ path = "data/**", skip = 1, take = 1 }]')
    assert [file.name for file in fetch(source)] == ["data/1.txt"]
    asked = len(server.requests)
    assert fetch(source)[0].sha256 == SHA256 and len(server.requests) == asked
    with pytest.raises(InputError, match=r"2.txt: Wrong checksum"):
        fetch(source_at(tmp_path, 'huggingface = "o/r"', '[{ path = "data/**", skip = 2 }]'))


@pytest.mark.parametrize("keys", ["", "options.max_lines = 1"], ids=["whole", "first lines"])
def test_the_hubs_rate_limit_is_waited_out(tmp_path, server, waits, keys):
    server.files["/datasets/o/r/resolve/main/a.txt"] = b"Hallo\n"
    server.faults = [{"status": 429, "headers": {"RateLimit": '"resolvers";r=0;t=280'}}] * 2
    keys = f'role = "text"\nformat = "lines"\n{keys}'
    assert (
        fetch(source_at(tmp_path, 'huggingface = "o/r"', '["a.txt"]', keys=keys))[0].path.read_text()
        == "Hallo\n"
    )
    assert set(waits) == {281}


def test_a_split_is_found_by_datasets(tmp_path):
    home = tmp_path / "mirror/huggingface/o/r"
    card = "---\nconfigs:\n- config_name: de\n  data_files:\n  - {split: train, path: x/a*}\n"
    write(home, "README.md", card + "  - {split: test, path: x/b*}\n---\n")
    write(home, "x/a.jsonl", '{"sentence": "Hallo"}\n')
    write(home, "x/b.jsonl", '{"sentence": "Tschüss"}\n')
    keys = 'role = "text"\nformat = "datasets"'
    source = source_at(tmp_path, 'huggingface = "o/r"', '[{ subset = "de", split = "test" }]', keys=keys)
    assert [line.text for line in read_source(source, fetch(source), Tally())] == ["Tschüss"]
    with pytest.raises(InputError, match=r"no split 'dev'.*train, test"):
        fetch(source_at(tmp_path, 'huggingface = "o/r"', '[{ subset = "de", split = "dev" }]'))


def test_a_wheel_gives_its_files_and_writes_nowhere_else(tmp_path, monkeypatch):
    wheel = write(tmp_path, "index/sample-1.0-py3-none-any.whl", "")
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            "sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n"
        )
        archive.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr("sample/a.txt", "Hallo")
        archive.writestr("sample/../../../escaped.txt", "Hallo")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel.parent))
    with pytest.raises(InputError, match="Wrong checksum"):
        fetch(source_at(tmp_path, f'wheel = "sample==1.0"\nsha256 = "{SHA256}"', '["**/*.txt"]'))
    source = source_at(tmp_path, 'wheel = "sample==1.0"', '["**/*.txt"]')
    assert [(file.name, file.path.read_text()) for file in fetch(source)] == [("sample/a.txt", "Hallo")]
    assert not list(tmp_path.rglob("escaped.txt"))
    wheel.unlink()
    assert fetch(source)[0].name == "sample/a.txt"


def test_a_remembered_checksum_notices_a_change_of_the_same_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_SETTLED_NS", -(10**9))
    path = write(tmp_path, "large", CONTENT * 3)
    first, status = checksums.checksum(path), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(checksums, "file_sha256", None)
        assert checksums.checksum(path) == first
    time.sleep(0.02)
    path.write_bytes(CONTENT[::-1] * 3)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert checksums.checksum(path) == hashlib.sha256(CONTENT[::-1] * 3).hexdigest()


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "hf auth login"), (403, "Accept its terms"), (404, "path")]
)
def test_the_hubs_refusals_are_told_apart(server, status, advice):
    server.faults = [
        {"status": status, "headers": {"X-Error-Code": "GatedRepo"} if status == 403 else {}}
    ] * 3
    with pytest.raises(Unavailable, match=advice) as caught:
        fetch_hub_file("nobody/nothing", "config.json")
    assert ("log in" in str(caught.value), type(caught.value) is download.Missing) == (
        status == 401,
        status == 404,
    )


def test_offline_is_told_as_offline(server, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match="not cached, and HF_HUB_OFFLINE is set"):
        fetch_hub_file("nobody/nothing", "config.json")
    assert not server.requests
