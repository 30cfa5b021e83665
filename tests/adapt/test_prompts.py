"""PersonaPlex's voice and persona, and the shorter step between chunks that they cause."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
import soundfile
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording
from duplex_vocab.core.tally import Tally
from duplex_vocab.moshi.trainer_config import training_yaml
from duplex_vocab.trainset.prompts import (
    DEFAULT_PERSONA,
    Prompt,
    prefix_frames,
    read_personas,
    write_voice_prompt,
)
from duplex_vocab.trainset.trainer_files import AlignmentWriter, trainer_encoder
from duplex_vocab.trainset.trainers import PERSONAPLEX, Chunks
from support.trainer import EPAD, PAD, personaplex_chunks

CALLS = [Recording(name, "ko", [], None, file=f"{name}.wav") for name in ("call-1", "통화")]
PERSONAS = {"call-1": "You are Anna, a baker.", "통화": "당신은 상담원입니다."}
TABLE = 'recording,persona\ncall-1,"You are Anna, a baker."\n통화,당신은 상담원입니다.\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", TABLE.encode()),
        ("a.csv", TABLE.replace("\n", "\r\n").encode("utf-16")),
        (
            "a.csv",
            unicodedata.normalize("NFD", f"Our personas\n\n{TABLE}other,Unused.\n").encode("utf-8-sig"),
        ),
        (
            "a.txt",
            "Text prompt\tFile\nYou are Anna,  a baker.\tC:\\x\\CALL-1.wav\n"
            "당신은 상담원입니다.\t통화.mp3\n".encode(),
        ),
    ],
)
def test_a_table_gives_each_recording_its_persona(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_personas(str(tmp_path / name), CALLS) == PERSONAS


def test_one_text_is_every_recordings_persona(tmp_path):
    (tmp_path / "a.txt").write_text("Name: Anna.\nBe kind and/or brief.\n")
    long = "Be kind. " * 999
    wanted = {None: DEFAULT_PERSONA, long: long.strip(), "あなたは親切です。": "あなたは親切です。"}
    wanted[str(tmp_path / "a.txt")] = "Name: Anna. Be kind and/or brief."
    wanted["<system> Be kind. <system>"] = wanted["<system>Be kind."] = "Be kind."
    for persona, text in wanted.items():
        assert read_personas(persona, CALLS) == dict.fromkeys(PERSONAS, text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("recording,persona\ncall-1,Hi.\n", "no persona for 1 recordings: 통화"),
        (f"{TABLE}call-1,Another.\n", "line 4: 'call-1' has two personas"),
        ("call-1\tHi.\n통화\tHello.\n", "not a table"),
        ("key;role\ncall-1;Hi.\n통화;Hello.\n", "not a table"),
        (" \n", "empty"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        read_personas(str(tmp_path / "a.txt"), CALLS)


@pytest.mark.parametrize("name", ["personas", "my personas.csv", "인물.md", "../x/y"])
def test_a_mistyped_file_name_is_no_persona(name):
    with pytest.raises(InputError, match="No such file"):
        read_personas(name, CALLS)


def turn(start_s, end_s):
    return [("네", ms, ms + 450) for ms in range(start_s * 1000, end_s * 1000, 500)]


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """The left channel's pitch is 200 Hz and 20 more each second, so a sample shows where it is from."""
    path, time = tmp_path_factory.mktemp("call") / "call.flac", np.arange(60 * 16_000) / 16_000
    left = 0.01 * np.sin(2 * np.pi * (200 + 20 * time.astype(int)) * time)
    soundfile.write(path, np.stack([left, 0.5 * np.sin(2 * np.pi * 3000 * time)], 1), 16_000)
    return path


def seconds_heard(path):
    samples, rate = soundfile.read(path)
    windows = samples[: len(samples) // 2400 * 2400].reshape(-1, 2400)
    pitches = np.abs(np.fft.rfft(windows, rate)).argmax(1)
    return {round((pitch - 200) / 20) for pitch in pitches}


@pytest.mark.parametrize(
    ("own", "other", "allowed"),
    [
        (turn(1, 4) + turn(10, 40), [], range(9, 41)),
        (turn(1, 9) + turn(20, 26), turn(2, 8), range(19, 27)),
        (turn(1, 3) + turn(4, 6) + turn(7, 9) + turn(30, 40), turn(29, 41), range(10)),
    ],
)
def test_a_voice_is_5_to_10_s_of_the_speaker_alone(call, tmp_path, own, other, allowed):
    assert write_voice_prompt(call, {"main": own, "other": other}, [], tmp_path / "voice.wav")
    samples, rate = soundfile.read(tmp_path / "voice.wav")
    assert rate == 24_000 and samples.ndim == 1 and 5 <= len(samples) / rate <= 10
    assert pyloudnorm.Meter(rate).integrated_loudness(samples) == pytest.approx(-24, abs=0.1)
    assert seconds_heard(tmp_path / "voice.wav") <= set(allowed)


def test_a_voice_avoids_the_others_speech_that_has_no_words(call, tmp_path):
    speakers = {"main": turn(1, 10) + turn(20, 26)}
    assert write_voice_prompt(call, speakers, [(4.0, 6.0)], tmp_path / "voice.wav")
    assert seconds_heard(tmp_path / "voice.wav") <= set(range(19, 27))


def test_too_little_clean_speech_gives_no_voice(call, tmp_path):
    speakers = {"main": turn(1, 20), "other": turn(4, 20)}
    assert not write_voice_prompt(call, speakers, [], tmp_path / "voice.wav") and not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def encoder(exported):
    return trainer_encoder(exported, Tally())


@pytest.fixture(scope="module")
def longest_prompt(tmp_path_factory):
    voice = tmp_path_factory.mktemp("data") / "voice.wav"
    soundfile.write(voice, np.random.default_rng(0).normal(0, 0.1, 240_000), 24_000)
    return Prompt("Be kind.", voice)


def config_of(chunks):
    return yaml.safe_load(training_yaml(PERSONAPLEX, Path("/out"), None, chunks, 1, 1, False))


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["네", "Hello,", "ótrúlega"]), st.integers(0, 3), st.integers(-30, 30))
    ),
    st.sampled_from([100, 30, 33.33]),
    st.sampled_from(["fit", "shift"]),
)
def test_neither_a_token_nor_speech_is_lost_at_a_chunks_end(
    encoder, spiece, longest_prompt, timed, seconds, mode
):
    chunks = Chunks(seconds, prefix_frames(["Hi.", longest_prompt.persona], encoder, seconds))
    onsets = sorted((chunks.step_ms * (1 + chunk) + 20 * offset, text) for text, chunk, offset in timed)
    words, length = [("네", 0, 90), *((text, ms, ms + 90) for ms, text in onsets)], 4.5 * chunks.step_seconds
    path, writer = (
        longest_prompt.voice.with_name("a.json"),
        AlignmentWriter(Tally(), encoder, mode, chunks, PERSONAPLEX),
    )
    proof = writer.write(path, "a", {"main": words}, length, True, longest_prompt)
    prefix, whole, cut = personaplex_chunks(path, length, config_of(chunks), spiece.encode)
    kept = [id_ for chunk in cut for id_ in chunk if id_ not in (PAD, EPAD)]
    assert cut == whole and kept == [id_ for text, _, _ in words for id_ in spiece.encode(text)]
    assert (proof.longest_prefix, proof.tokens_lost, proof.speech_frames_lost) == (len(prefix), 0, 0)


def test_the_replay_counts_what_too_small_a_budget_loses(encoder, spiece, longest_prompt):
    entries = [["네", [ms / 1000, ms / 1000 + 0.1], "SPEAKER_BROKER"] for ms in range(30, 70_000, 240)]
    path = longest_prompt.voice.with_name("theirs.json")
    path.write_text(
        json.dumps({"alignments": entries, "text_prompt": "Be kind.", "voice_prompt": "voice.wav"})
    )
    proof = AlignmentWriter(Tally(), encoder, "fit", Chunks(30, 50), PERSONAPLEX).check(path, 70)
    _, whole, cut = personaplex_chunks(path, 70, config_of(Chunks(30, 50)), spiece.encode)
    assert proof.speech_frames_lost == sum(map(len, whole)) - sum(map(len, cut)) > 0
    assert proof.tokens_lost == len(entries) - sum(chunk.count(spiece.encode("네")[0]) for chunk in cut) > 0


def test_the_trainers_prefix_is_the_processors(encoder, spiece, exported, call, tmp_path, monkeypatch):
    from transformers import AutoProcessor

    prompt, words = Prompt("당신은 Anna.", tmp_path / "voice.wav"), {"main": turn(1, 8)}
    assert write_voice_prompt(call, words, [], prompt.voice)
    chunks = Chunks(100, prefix_frames([prompt.persona], encoder, 100))
    AlignmentWriter(Tally(), encoder, "fit", chunks, PERSONAPLEX).write(
        tmp_path / "a.json", "a", words, 60, True, prompt
    )
    processor = AutoProcessor.from_pretrained(exported, trust_remote_code=True)
    samples, heard = soundfile.read(prompt.voice)[0], []

    def encode(voice, frames):
        heard.append(voice)
        return processor(text_prompt="")["user_audio_codes"].new_zeros(8, frames)

    monkeypatch.setattr(processor, "_encode", encode)
    ids = processor(voice_prompt=samples, text_prompt=prompt.persona)["input_ids"][0].tolist()
    assert ids == personaplex_chunks(tmp_path / "a.json", 60, config_of(chunks), spiece.encode)[0]
    assert np.allclose(heard[0], samples, atol=1e-3)


def test_a_persona_that_would_fill_the_chunk_is_refused(encoder):
    with pytest.raises(InputError, match=r"over half of each chunk.*--chunk-seconds \d+ or more"):
        prefix_frames(["Be kind. " * 200], encoder, 100)
