import io
import pickle

import av
import numpy as np
import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source, read_speech, read_transcripts, split_source
from support.corpus_samples import (
    HIGH,
    LAYOUTS,
    LINES,
    LOW,
    TEXTS,
    audio_bytes,
    captions,
    manifest,
    pitch,
    tarball,
    tone,
    write,
)


def heard(recordings):
    """Each recording's text and pitch. Audio is loaded after the reader has finished."""
    recordings = pickle.loads(pickle.dumps(list(recordings)))
    return [
        (" ".join(s.text for s in r.segments), round(pitch(r.load_audio(8000)[0], 8000), -2))
        for r in recordings
    ]


def m4a(samples, rate):
    with av.open(buffer := io.BytesIO(), "w", "ipod") as container:
        stream = container.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", "stereo")
        frame.sample_rate = rate
        container.mux(stream.encode(frame) + stream.encode(None))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("kind", "rate"), [("WAV", 8000), ("FLAC", 44_100), ("MP3", 22_050), ("OGG", 48_000), ("M4A", 44_100)]
)
def test_any_codec_and_rate_keeps_its_channels_and_length(tmp_path, kind, rate):
    stereo = np.stack([tone(300, 1, rate), tone(900, 1, rate)], axis=1)
    content = m4a(stereo, rate) if kind == "M4A" else audio_bytes(stereo, rate, kind)
    for given in (content, write(tmp_path, "a", content)):
        samples = decode_audio(given, 16_000)
        assert samples.dtype == np.float32 and samples.shape[1] == pytest.approx(16_000, abs=800)
        assert [pitch(channel, 16_000) for channel in samples] == pytest.approx([300, 900], abs=3)


@pytest.mark.parametrize(
    "content", [b"", b"not audio" * 99, LOW[:44], b"ffconcat version 1.0\nfile b.wav\n"], ids=len
)
def test_corrupt_audio_and_playlists_are_refused_by_name(tmp_path, content):
    write(tmp_path, "b.wav", LOW)
    with pytest.raises(InputError, match=r"a\.wav: The audio"):
        decode_audio(write(tmp_path, "a.wav", content), 16_000)


def test_a_folder_pairs_audio_with_its_best_transcript(tmp_path):
    files = {"a.wav": LOW, "a.txt": "unused", "a.srt": TEXTS["subtitles.srt"], "wav/b.WAV": HIGH}
    files |= {
        "lab/b.lab": "0 8000 zwei\nZeilen",
        "c.wav": LOW,
        "d.wav": LOW,
        "d.de.vtt": TEXTS["subtitles.vtt"],
    }
    for name, content in (files | {"d.fr.vtt": "WEBVTT"}).items():
        write(tmp_path, name, content)
    recordings = list(read_speech(tmp_path, ReadOptions(language="de"), tally := Tally()))
    assert [recording.name for recording in recordings] == ["a", "d", "b"]
    assert heard(recordings) == [(" ".join(LINES), 300)] * 2 + [("zwei Zeilen", 900)]
    assert [(segment.start_s, segment.end_s) for segment in recordings[0].segments] == [
        (1, 2),
        (2, 3),
        (3, 4),
    ]
    assert tally.dropped == {"recordings_without_a_transcript": 1}


@pytest.mark.parametrize(
    ("labels", "channels"), [("AB", [0, 1]), ("21", [1, 0]), ("10", [1, 0]), ("11", [None] * 2)]
)
def test_stm_gives_each_speaker_a_channel(tmp_path, labels, channels):
    write(tmp_path, "a.wav", LOW)
    write(
        tmp_path,
        "a.stm",
        f";; note\na {labels[0]} Ann 0 1 hallo\na {labels[1]} Bob 0.5 1 ja\nb {labels[0]} Cy 0 1 so",
    )
    (recording,) = read_speech(tmp_path)
    assert [(s.speaker, s.channel) for s in recording.segments] == list(
        zip(["Ann", "Bob"], channels, strict=True)
    )


def test_english_under_a_korean_label_is_dropped_and_reported(tmp_path):
    write(tmp_path, "a.wav", LOW)
    write(tmp_path, "a.txt", "thanks for watching")
    assert not list(read_speech(tmp_path, ReadOptions(language="ko"), tally := Tally()))
    assert tally.dropped["segments_in_another_script"] == 1 and "not like Korean" in tally.warnings[0]


def test_a_folder_without_transcripts_says_what_to_add(tmp_path):
    with pytest.raises(InputError, match="same stem"):
        list(read_speech(write(tmp_path, "a.wav", LOW).parent))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_pairs_text_with_its_audio(tmp_path, layout):
    for name, content in LAYOUTS[layout].items():
        write(tmp_path / "a/b", name, content)
    before = sorted(tmp_path.rglob("*"))
    for chosen in (None, layout.split()[0]):
        found = read_speech(tmp_path / "a/b", ReadOptions(language="ko", format=chosen))
        assert heard(found) == [("하나", 300), ("둘", 900)]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.fixture
def shards(tmp_path):
    noise = audio_bytes(np.random.default_rng(0).uniform(-1, 1, 200_000))
    for shard in "01":
        write(tmp_path, f"ko000/audio/{shard}.tar.gz", tarball({"x-a.wav": noise, "x-b.wav": noise}))
        write(tmp_path, f"ko000/text/{shard}.json", captions(a="하나", b="둘"))
    keys = 'role = "speech"\nformat = "yodas2"'
    return load_manifest(manifest(tmp_path, files='["ko000"]', keys=keys, language="ko"))[0]


def test_shards_can_be_read_apart_or_as_text(shards):
    parts = split_source(shards, fetch(shards))
    assert [[file.name for file in part] for part in parts] == [
        [f"ko000/audio/{shard}.tar.gz", f"ko000/text/{shard}.json"] for shard in "01"
    ]
    assert [(r.name, r.segments[0].end_s) for r in read_source(shards, parts[1], Tally())] == [
        ("x-a", 0.45),
        ("x-b", 0.45),
    ]
    lines = read_transcripts(shards, fetch(shards), Tally())
    assert [(line.text, round(line.seconds, 2)) for line in lines] == [("하나", 0.35), ("둘", 0.35)] * 2


@pytest.mark.parametrize(
    ("text", "audio"), [("[]", tarball({})), ("", b""), (captions(a="하나"), tarball({}))], ids="abc"
)
def test_an_empty_shard_among_others_is_counted_and_not_fatal(tmp_path, shards, text, audio):
    write(tmp_path, "ko000/text/0.json", text)
    write(tmp_path, "ko000/audio/0.tar.gz", audio)
    tally, parts = Tally(), split_source(shards, fetch(shards))
    assert [len(list(read_source(shards, part, tally))) for part in parts] == [0, 2]
    assert tally.dropped.total() == 1 and "no audio with a transcript" in tally.warnings[0]


def test_a_cut_tarball_loses_only_the_clips_after_the_cut(tmp_path, shards):
    path = tmp_path / "ko000/audio/0.tar.gz"
    path.write_bytes(path.read_bytes()[:-100_000])
    assert len(list(read_source(shards, fetch(shards), tally := Tally(), 0.25))) == 3
    assert tally.dropped == {"corrupt_clips": 1}
    with pytest.raises(InputError, match=r"0\.tar\.gz: .*cut short.*25\.0%"):
        list(read_source(shards, fetch(shards), Tally()))


@pytest.mark.parametrize(("folder", "language"), [("omnilingo/*/ja", "ja"), ("yc9701/*/data", "ko")])
def test_published_layouts_give_every_clip(kit, folder, language):
    (path,) = (kit / "mirror/github").glob(folder)
    recordings = list(read_speech(path, ReadOptions(language=language), tally := Tally()))
    assert set(tally.dropped) <= {"recordings_without_a_transcript"} and tally.dropped.total() <= 1
    assert len(recordings) + tally.dropped.total() == len([*path.rglob("*.mp3"), *path.rglob("*.flac")])
    assert recordings[0].group and recordings[0].load_audio(16_000).shape[1] > 16_000
