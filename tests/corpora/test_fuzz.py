"""Whatever is done to a file, a reader gives sound records or our own error."""

import gzip
import json
import os
import random
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import list_recordings, read_recording, read_speech, read_text, read_timings
from duplex_vocab.corpora.timings.native import write_parquet
from support.corpus_samples import COUNTS, LAYOUTS, LOW, TEXTS, TIMINGS, WORDS, write
from support.misreads import CASES
from support.transcripts import KALDI, WITH_SPANS, WITH_STARTS, each, write_all

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "50"))
_PLAIN = ("fisher.txt", "like-stm.txt", "pipes.txt")
TRANSCRIPTS = {name: text for name, text in WITH_SPANS.items() if name in _PLAIN or not name.endswith(".txt")}
TRANSCRIPTS |= {name: WITH_STARTS[name] for name in ("otter.txt", "teams-page.txt")}
TRANSCRIPTS["turns.rttm"] = each("SPEAKER call 1 {s} {d} <NA> <NA> {name} <NA> <NA>")
SCRAPS = [
    *(bytes([byte]) for byte in b"\0\xff\n\r\t \"',;|:.-#[]{}<>&=!*"),
    *(
        text.encode()
        for text in ("-1", "nan", "inf", "1e999", "9" * 5000, "²", "٣", "-->", "\\ud800", "\ufeff")
    ),
]
VALUES = [None, True, -1, 1.5, 10**19, "", "x", [], [[]], [None], {}, {"a": []}, [[1, 2, 3]]]


def with_one_value_changed(value, draw):
    if not value or not isinstance(value, dict | list) or draw.random() < 0.1:
        return draw.choice(VALUES)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if draw.random() < 0.1:
        del value[key]
    else:
        value[key] = with_one_value_changed(value[key], draw)
    return value


def mutants(content):
    draw = random.Random(len(content))
    content = content if isinstance(content, bytes) else content.encode()
    for _ in range(ROUNDS):
        mutant = content
        if draw.random() < 0.6:
            with suppress(ValueError):
                yield json.dumps(with_one_value_changed(json.loads(content), draw)).encode()
                continue
        for _ in range(draw.randint(1, 3)):
            at, other = (draw.randint(0, min(len(mutant), draw.choice([100, 10**6]))) for _ in "12")
            put = draw.choice([*SCRAPS, b"", mutant[other : other + 30], draw.randbytes(2)])
            mutant = mutant[:at] + put + mutant[at + draw.choice([0, 1, len(put), 8, 10**6]) :]
        yield mutant


def survivors(content, read, some_survive=True):
    """What `read` gives for the mutants that it does not refuse. It must read the intact file, and some."""
    whole, results = read(content), []
    for mutant in mutants(content):
        with suppress(InputError):
            results.append(read(mutant))
    assert whole
    assert not some_survive or any(item in whole for result in results for item in result)
    return [item for result in results for item in result]


def check_timings(folder, name, content, options=None):
    def read(mutant):
        streams = list(read_timings(write(folder, name, mutant), options))
        assert all(isinstance(stream.recording, str) for stream in streams)
        return [word for stream in streams for word in stream.words]

    assert read(content) == WORDS
    # Nearly any damage to JSON Lines is refused.
    for text, start, end in survivors(content, read, some_survive=name != "json.words.jsonl"):
        assert type(text) is str and 0 <= start <= 1e8 and 0 <= end <= 1e8


@pytest.mark.parametrize("name", TIMINGS)
def test_timings(tmp_path, name):
    for chosen in (None, name.partition(".")[0]):
        check_timings(tmp_path, name, TIMINGS[name], ReadOptions(format=chosen))


def test_parquet(tmp_path):
    write_parquet(path := tmp_path / "a.parquet", [Stream("a", "de", WORDS, extra={"clip": 1})])
    check_timings(tmp_path, "a", path.read_bytes())


def test_damage_to_a_compressed_file_never_changes_its_words(tmp_path):
    def read(mutant):
        return [stream.words for stream in read_timings(write(tmp_path, "a", mutant))]

    content = gzip.compress(TIMINGS["native.jsonl"].encode(), mtime=0)
    assert all(words == WORDS for words in survivors(content, read))


@pytest.mark.parametrize("name", TEXTS | COUNTS)
@pytest.mark.parametrize("is_named", [False, True])
def test_text(tmp_path, name, is_named):
    def read(mutant):
        options = ReadOptions(language="de", format=name.partition(".")[0] if is_named else None)
        return list(read_text(write(tmp_path, name, mutant), options))

    for line in survivors((TEXTS | COUNTS)[name], read):
        assert line.text.encode() and line.count > 0 and (line.seconds or 0) >= 0


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "webdataset" not in name])
def test_speech(tmp_path, layout):
    def read(name, mutant):
        write(tmp_path, name, mutant)
        recordings = list(read_speech(tmp_path, ReadOptions(language="ko")))
        assert all(recording.segments and recording.load_audio(8000).shape[0] for recording in recordings)
        return [recording.name for recording in recordings]

    for name, content in LAYOUTS[layout].items():
        write(tmp_path, name, content)
    for name, content in list(LAYOUTS[layout].items())[:2]:
        survivors(content, partial(read, name), some_survive=not name.endswith(".gz"))
        write(tmp_path, name, content)


def check_recordings(folder, name, content):
    def read(mutant):
        write(folder, name, mutant)
        options = ReadOptions(language="en", transcribe=True)
        found = [read_recording(one, options, Tally()) for one in list_recordings(folder, options, Tally())]
        for segment in (segment for one in found for segment in (*one.segments, *one.turns)):
            assert (segment.start_s is None) == (segment.end_s is None) or name.startswith("data/")
            assert 0 <= (segment.start_s or 0) <= 1e8 and type(segment.speaker) in (str, type(None))
            assert type(segment.text) is str and (segment.channel or 0) >= 0
        return [one.name for one in found]

    survivors(content, read)
    write(folder, name, content)


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_transcripts(tmp_path, name):
    write(tmp_path, "call.wav", LOW)
    check_recordings(tmp_path, f"call{Path(name).suffix}", TRANSCRIPTS[name])


@pytest.mark.parametrize("name", [name for name in KALDI if name.startswith("data/")])
def test_kaldi(tmp_path, name):
    check_recordings(write_all(tmp_path, KALDI), name, KALDI[name])


@pytest.mark.parametrize("name", ["cuts", "padded", "sides"])
def test_lhotse(tmp_path, name):
    write_all(tmp_path, {f"audio/{stem}.wav": LOW for stem in ("call", "left", "right")})
    check_recordings(tmp_path, "cuts.jsonl", (CASES / f"lhotse/{name}.jsonl").read_bytes())


def test_lhotses_mixes(tmp_path):
    def read(mutant):
        return [word for stream in read_timings(write(tmp_path, "a.jsonl", mutant)) for word in stream.words]

    survivors((CASES / "lhotse/mixed.jsonl").read_bytes(), read)


def test_manifests(tmp_path):
    def read(mutant):
        return [source.language for source in load_manifest(write(tmp_path, "a.toml", mutant))]

    survivors(shipped_path("data_manifests", "chatterbot.toml").read_bytes(), read)
