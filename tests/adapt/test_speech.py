"""`adapt` with Whisper on calls of real speech, with a kind of fault in each."""

import json
from dataclasses import replace

import pytest

from duplex_vocab.cli import main
from duplex_vocab.corpora.read import read_timings
from support.calls import rows_of
from support.faults import Call, judged, planted, sound_of, timed_turns
from support.helium import write_helium
from support.speech import aligner, spoken_clips, timit_sentences

pytestmark = pytest.mark.slow
DOES_NOT_FIT = "the transcript does not fit the sound"
EXPECTED = {
    "subtitles": ("kept", ""),
    "timings": ("kept", ""),
    "no transcript": ("kept", ""),
    "hum on both channels": ("kept", ""),
    "another call's subtitles": ("repaired", DOES_NOT_FIT),
    "one wrong cue": ("repaired", DOES_NOT_FIT),
    "one wrong turn in timings": ("repaired", DOES_NOT_FIT),
    "half the subtitles": ("repaired", "speech without words"),
    "timings 1 s late": ("repaired", "words at the wrong times"),
    "swapped channels": ("repaired", "words on the wrong channel"),
    "loop": ("repaired", "a recogniser repeated itself"),
    "echo": ("repaired", "echo of the other speaker"),
    "mono with two speakers": ("repaired", "mono, split by its turns"),
    "second speaker": ("trimmed", "a second speaker on Moshi's channel"),
    "call in another language": ("left_out", "another language (ru)"),
}


def adapt(folder, language, *options):
    paths = [folder / "calls", "--tokenizer", write_helium(folder), "--out", folder / "out", *options]
    whisper = ["--language", language, "--model", "openai/whisper-tiny", "--workers", "1", "--budget", "500"]
    assert main(["adapt", *whisper, *map(str, paths)]) == 0
    return folder / "out"


@pytest.fixture(scope="module")
def adapted(kit, tmp_path_factory):
    folder, sentences = tmp_path_factory.mktemp("speech"), {each.text: each for each in timit_sentences(kit)}
    english = timed_turns(aligner("tiny"), [each for each in sentences.values() if 2 < each.seconds < 3][:16])
    calls = planted(EXPECTED, english, timed_turns(aligner("tiny"), spoken_clips(kit, "ru", 6)), length=6)
    for number, call in enumerate(calls.values()):
        call.write(folder, f"call{number}", "en")
    names = {kind: f"call{number}" for number, kind in enumerate(calls)}
    return adapt(folder, "en", "--timings", folder / "timings"), calls, names


@pytest.mark.parametrize("kind", EXPECTED)
def test_each_kind_is_named_and_its_seconds_are_repaired_or_left_out(adapted, kind):
    out, calls, names = adapted
    row, seconds = rows_of(out)[names[kind]], judged(calls[kind], names[kind], out)
    assert (row["verdict"], row["reason"].split("; ")[0]) == EXPECTED[kind]
    assert seconds.repaired + seconds.left_out == pytest.approx(seconds.faulty)
    assert seconds.lost < 0.7 and seconds.rewritten == 0


def test_a_sound_recording_passes_untouched(adapted):
    out, calls, names = adapted
    audio = out / f"data/{names['subtitles']}.wav"
    words = [text for text, _, _ in json.loads(audio.with_suffix(".json").read_bytes())["alignments"]]
    assert audio.is_symlink() and words == " ".join(turn.text for turn in calls["subtitles"].turns).split()
    keys = {key for stream in read_timings(out / "timings.jsonl") for key in stream.extra}
    assert "audio" in keys and not any(key.startswith("word_") for key in keys)


def test_a_hard_transcript_is_told_from_a_wrong_one(kit, tmp_path):
    """whisper-tiny can hardly hear Hindi."""
    hindi = timed_turns(aligner("tiny"), spoken_clips(kit, "hi", 12))
    for name, call in zip(
        "ab", planted(["subtitles", "wrong words in every cue"], hindi, hindi, length=6).values(), strict=True
    ):
        call.write(tmp_path, name, "hi")
    rows = rows_of(adapt(tmp_path, "hi"))
    assert rows["a"]["verdict"] == "kept" and rows["b"]["reason"].startswith(DOES_NOT_FIT)


def test_timings_that_are_four_frames_late_are_timed_afresh(adapted, tmp_path):
    turns = adapted[1]["timings"].turns
    late = [replace(turn, offset=turn.offset + 0.32) for turn in turns]
    Call(turns, sound_of(turns), timed=late).write(tmp_path, "late", "en")
    out = adapt(tmp_path, "en", "--timings", tmp_path / "timings")
    assert rows_of(out)["late"]["reason"] == "words at the wrong times"
    first = min(stream.words[0][1] for stream in read_timings(out / "timings.jsonl"))
    assert first == pytest.approx(turns[0].words[0][1], abs=0.12)
