"""What PolyPlex's run reads: its authors' timings, and the starts of large tarballs."""

import json
import random

import numpy as np
import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch, plan
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source, read_timings
from support.corpus_samples import audio_bytes, manifest, tarball, write
from support.file_server import file_server


def piece(name, text="Ja, gut.", **changed):
    return {
        "id": name,
        "text": text,
        "seconds": 2,
        "starts": [0.3, 0.62],
        "ends": [0.62, 1],
        "loss": 2,
    } | changed


def test_pieces_are_streams_and_a_video_is_a_recording(tmp_path):
    sources = {
        "de000": [piece("a-b_c-12.50"), piece("a-b_c-40.00", "Scho\u0308n so", loss=0.5)],
        "iw000": [piece("x-0.00", "כן טוב")],
        "no000": [piece("y-0.00")],
        "ja000": [piece("z-0.00", "はいそうです わかりました")],
        "cmn_hans_cn": [piece("77", "你好吗 很好")],
        "es_419": [piece("10-2")],
        "ksponspeech": [piece("KsponSpeech_E00001", "네 좋아요")],
    }
    tally = Tally()
    path = write(tmp_path, "yodas_timings.json", json.dumps(sources, ensure_ascii=False))
    streams = list(read_timings(path, tally=tally))
    assert [(each.language, each.recording, each.loss) for each in streams] == [
        ("de", "a-b_c", 2),
        ("de", "a-b_c", 0.5),
        ("he", "x", 2),
        ("nb", "y", 2),
        ("es", "10-2", 2),
        ("ko", "KsponSpeech_E00001", 2),
    ]
    assert streams[1].words == [("Scho\u0308n", 0.3, 0.62), ("so", 0.62, 1)]
    assert {each.loss_limit for each in streams} == {1.61}
    assert tally.dropped == {"pieces_timed_by_phrase": 2}
    [warning] = tally.warnings
    assert "one Whisper token late" in warning
    assert [each.language for each in read_timings(path, ReadOptions(tier="*w000"))] == ["he"]
    with pytest.raises(InputError, match=r"No source is named 'fr000'.*de000, iw000"):
        list(read_timings(path, ReadOptions(tier="fr000")))


@pytest.mark.parametrize("fault", [{"starts": [0.3]}, {"loss": None}, {"text": 7}, {"ends": None}])
def test_an_incomplete_piece_is_named(tmp_path, fault):
    path = write(tmp_path, "t.json", json.dumps({"de000": [piece("a-0.00"), piece("b-1.00", **fault)]}))
    with pytest.raises(InputError, match=r"t.json: The piece 'b-1.00' is incomplete"):
        list(read_timings(path))


def test_only_the_start_of_a_tarball_is_downloaded_and_a_whole_one_reads_alike(tmp_path, monkeypatch):
    sound = audio_bytes(np.zeros(16_000, np.float32))
    members = {f"{name}.wav": sound for name in "abc"} | {"d.wav": random.Random(0).randbytes(30_000_000)}
    captions = [{"audio_id": name, "text": {f"{name}-00000-00000000-00000100": "Hallo"}} for name in "abcd"]
    files = {"audio/0.tar.gz": tarball(members), "text/0.json": json.dumps(captions).encode()}
    keys = f'role = "speech"\nformat = "yodas2"\noptions.max_bytes = {len(sound) + 1}'

    def read(origin):
        [source] = load_manifest(manifest(tmp_path, origin, json.dumps(list(files)), keys))
        tally, planned = Tally(), plan(source)[0].size
        return [each.name for each in read_source(source, fetch(source), tally)], tally.dropped, planned

    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "cache"))
    with file_server() as server:
        server.files |= {f"/{name}": content for name, content in files.items()}
        server.faults = [{"cut_after": 60}]
        names, dropped, planned = read(f'url = "{server.url}"')
    assert (names, dropped, planned) == (["a", "b"], {"recordings_beyond_max_bytes": 2}, len(sound) + 1)
    assert server.sent < len(files["audio/0.tar.gz"]) / 2
    for name, content in files.items():
        write(tmp_path, name, content)
    assert read("")[:2] == (names, dropped)
