"""`adapt` on calls of noise whose timings are given, so that no Whisper is needed."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from duplex_vocab.align.voices import Omission
from duplex_vocab.cli import main
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.moshi.graft import graft
from duplex_vocab.moshi.trainer_config import batch_size, fits_a_gpu
from duplex_vocab.trainset import training_set
from duplex_vocab.trainset.trainer_audio import outside_words
from support.calls import invented_call, outputs_of, take_a_training_step
from support.helium import write_helium
from support.trainer import alignments_of, kept_tokens, main_words


def write_calls(folder, names, **options):
    """The audio in calls/, and its timings beside that."""
    streams = []
    for seed, name in enumerate(names):
        samples, own = invented_call(name.rpartition(".")[0], seed=seed, **options)
        (folder / "calls" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / "calls" / name, samples, options.get("rate", 16_000))
        streams += own
    write_jsonl(folder / "given.jsonl", streams)
    return streams


def adapt(folder, *options, checkpoint=None):
    start = ["--checkpoint", checkpoint] if checkpoint else ["--tokenizer", write_helium(folder / "helium")]
    paths = [folder / "calls", "--timings", folder / "given.jsonl", "--out", folder / "out", *start]
    return main(["adapt", "--language", "ko", *map(str, [*paths, *options])])


def listed(out, split="train"):
    return [json.loads(line) for line in (out / f"{split}.jsonl").read_text().splitlines()]


def facts_of(out):
    return json.loads((out / "report/summary.json").read_bytes())["training"]


def texts(stream):
    return [text for text, _, _ in stream.words]


OPTIONS = ("--main-channel", "both", "--chunk-seconds", "10")


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, moshi):
    folder = tmp_path_factory.mktemp("adapt")
    streams = write_calls(folder, [f"call{number}.wav" for number in range(10)])
    before = outputs_of(folder / "calls")
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0
    assert outputs_of(folder / "calls") == before
    return folder, streams


def test_the_trainer_keeps_every_token_of_each_side(adapted):
    folder, streams = adapted
    out, tokens = folder / "out", 0
    config = yaml.safe_load((out / "train.yaml").read_bytes())
    spiece = SentencePieceProcessor(config["moshi_paths"]["tokenizer_path"])
    entries = {each["path"]: each["duration"] for split in ("train", "eval") for each in listed(out, split)}
    for stream in streams:
        name = f"data/{stream.recording}{'-swapped' * (stream.speaker == 'Al')}"
        wanted = [id_ for text in texts(stream) for id_ in spiece.encode(text)]
        words, seconds = alignments_of(out / f"{name}.json"), entries.pop(f"{name}.wav")
        assert kept_tokens(words, seconds, config["duration_sec"], spiece.encode) == wanted
        tokens += len(wanted)
    proof = facts_of(out)["proof"]
    assert not entries and (proof["tokens"], proof["tokens_lost"]) == (tokens, 0)
    assert proof["tokens_lost_unmoved"] > 0 and tokens < 1.3 * proof["words"]


def test_audio_is_linked_or_swapped(adapted):
    folder, _ = adapted
    assert (folder / "out/data/call0.wav").readlink() == folder / "calls/call0.wav"
    swapped, rate = soundfile.read(folder / "out/data/call0-swapped.wav")
    left, right = np.abs(swapped[rate : 3 * rate]).mean(axis=0)  # Bo's turn
    assert (rate, len(swapped)) == (24_000, 24 * 24_000) and left == 0 and right > 0.05


def test_a_held_out_call_is_held_out_whole(adapted):
    out = adapted[0] / "out"
    first, second = (each["path"] for each in listed(out, "eval"))
    assert second == first.replace(".wav", "-swapped.wav") and len(listed(out)) == 18
    config = yaml.safe_load((out / "train.yaml").read_bytes())
    assert config["do_eval"] and (config["batch_size"], config["num_microbatches"]) == (4, 4)  # of 6 chunks


def test_kyutais_package_loads_the_result_and_learns_the_new_rows(adapted):
    assert take_a_training_step(adapted[0] / "out") > 5


def test_a_second_run_changes_nothing_and_mends_what_was_deleted(adapted, moshi, caplog):
    folder, _ = adapted
    before, written = outputs_of(folder / "out"), (folder / "out/train.jsonl").stat().st_ino
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0
    assert "computing" not in caplog.text and (folder / "out/train.jsonl").stat().st_ino == written
    shutil.rmtree(folder / "out/data")
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0 and outputs_of(folder / "out") == before


def test_an_interrupted_run_resumes_to_the_same_bytes(adapted, moshi, tmp_path, monkeypatch):
    folder, _ = adapted
    before = outputs_of(folder / "out")
    shutil.rmtree(folder / "out")
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(training_set.TrainingSetWriter, "_write_lists", lambda _: signal_interrupt())
        assert adapt(folder, *OPTIONS, checkpoint=moshi) == 130 and not outputs_of(folder / "out")
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0 and outputs_of(folder / "out") == before


def signal_interrupt():
    raise KeyboardInterrupt


def test_too_little_speech_gets_characters_and_mono_a_silent_channel(tmp_path, capsys, caplog):
    samples, (bo, _) = invented_call("short", seconds=4)
    (tmp_path / "calls").mkdir()
    soundfile.write(tmp_path / "calls/short.flac", samples[:, 0], 16_000)
    write_jsonl(tmp_path / "given.jsonl", [bo, Stream("elsewhere", "ko", [("네", 0.0, 0.2)])])
    assert adapt(tmp_path, "--main-channel", "both", "--reserve", "[laughs]") == 0
    out, said = tmp_path / "out", capsys.readouterr().out + caplog.text
    assert "only the characters" in said and "duplex-vocab graft" in said
    assert "mono, or have one sound on both channels: short.flac." in said
    assert listed(out) == [{"path": "data/short.wav", "duration": 4.0}] and not (out / "checkpoint").exists()
    assert np.abs(soundfile.read(out / "data/short.wav")[0]).max(axis=0).round(1).astype(bool).tolist() == [
        True,
        False,
    ]
    assert len(SentencePieceProcessor(str(out / "tokenizer/tokenizer.model")).encode("한국어 [laughs]")) == 4
    assert main_words(out / "data/short.json") == texts(bo)


def test_a_graft_by_hand_is_known_to_be_stale(tmp_path, moshi, caplog):
    write_calls(tmp_path, ["a.wav"], seconds=4)
    out = tmp_path / "out"
    assert adapt(tmp_path) == 0
    graft(moshi, out / "tokenizer", out / "checkpoint", padding=False)
    assert adapt(tmp_path, "--mode", "shift") == 0 and "another vocabulary" not in caplog.text
    assert adapt(tmp_path, "--reserve", "[laughs]") == 0 and "another vocabulary" in caplog.text


def test_timings_without_channels_go_by_the_sound(tmp_path):
    streams = write_calls(tmp_path, ["one/a.wav", "two/a.wav"], seconds=8, rate=8000, channels=False)
    assert adapt(tmp_path) == 0
    assert main_words(tmp_path / "out/data/two/a.json") == texts(streams[2]) and streams[2].speaker == "Bo"
    assert soundfile.info(tmp_path / "out/data/one/a.wav").samplerate == 24_000  # the trainer would delay it


def test_a_doubtful_piece_keeps_both_words_and_audio_or_neither(tmp_path):
    bo, al = write_calls(tmp_path, ["a.wav"], seconds=12)
    early, late = ([word for word in bo.words if (word[1] < 6) == first] for first in (True, False))
    doubtful = Stream("a", "ko", early, "Bo", 2.0, 1.0, extra={"channel": 1, "piece": [0, 5]})
    write_jsonl(tmp_path / "given.jsonl", [doubtful, Stream("a", "ko", late, "Bo", extra={"channel": 1}), al])
    out = tmp_path / "out"
    assert adapt(tmp_path) == 0 and (out / "data/a.wav").is_symlink()
    assert main_words(out / "data/a.json") == texts(bo) and facts_of(out)["doubtful_words"] == len(early)
    assert adapt(tmp_path, "--within-limit") == 0
    assert main_words(out / "data/a.json") == [word[0] for word in late]
    assert facts_of(out)["dropped"]["words_over_the_loss_limit_with_their_audio"] == len(early)
    samples, rate = soundfile.read(out / "data/a.wav")
    assert not samples[rate // 10 : int(4.9 * rate), 0].any()
    assert samples[9 * rate :, 0].any() and samples[int(4.5 * rate) : 5 * rate, 1].any()


def test_speech_without_words_is_silenced_on_the_main_channel_alone(exported, tmp_path):
    streams = [Stream("a", "ko", [("네", 1.0, 2.0)], extra={"audio": "a.wav", "channel": 1})]
    omitted = [Omission("a.wav", 1, 1.5, 3.0), Omission("a.wav", 2, 4.0, 5.0), Omission("b.wav", 1, 6.0, 7.0)]
    writer = training_set.TrainingSetWriter(
        tmp_path,
        training_set.TrainingSettings(),
        load_encoder(exported),
        lambda side: training_set.SideAudio(tmp_path / "a.wav", 8, False),
        Tally(),
    )
    writer.write(streams, {"a.wav": "a", "b.wav": "b"}, omitted)
    assert [side.silenced for side, _ in writer.written] == [[(2.0, 3.0)]]
    assert (writer.facts.silenced_seconds, writer.tally.dropped) == (1, {"recordings_without_words": 1})


def test_a_recording_that_cannot_be_whole_is_left_out(tmp_path, caplog):
    streams = write_calls(tmp_path, ["good.wav", "dense.wav", "late.wav"], seconds=4)
    streams[2].words[:] = [("ótrúlega", n / 10, n / 10 + 0.1) for n in range(30)]
    streams[4].words.append(("네", 60.0, 60.2))
    write_jsonl(tmp_path / "given.jsonl", streams)
    assert adapt(tmp_path) == 0
    assert sorted(path.name for path in (tmp_path / "out/data").iterdir()) == ["good.json", "good.wav"]
    assert "Left out dense.wav" in caplog.text and "Left out late.wav" in caplog.text


def test_many_files_left_out_hide_no_other_warning(tmp_path, caplog):
    streams = write_calls(tmp_path, [f"late{number:02}.wav" for number in range(12)], seconds=2)
    for stream in streams:
        stream.words.append(("네", 60.0, 60.2))
    samples, (bo, _) = invented_call("mono", seconds=4)
    soundfile.write(tmp_path / "calls/mono.wav", samples[:, 0], 16_000)
    write_jsonl(tmp_path / "given.jsonl", [*streams, bo])
    assert adapt(tmp_path) == 0 and "Recordings that are mono" in caplog.text
    assert caplog.text.count("Left out late") == 10
    assert facts_of(tmp_path / "out")["dropped"]["files_with_words_after_their_end"] == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "calls/out"], "among the recordings"),
        (["--out", "a,b"], "comma"),
        (["--language", "xx-what"], "xx-what"),
        (["--main-channel", "left"], "--main-channel"),
        (["--main-channel", "3"], "channel 3"),
        (["--chunk-seconds", "0"], "chunk"),
        (["--size", "1200"], "too small"),
        (["--text", "absent.txt"], "no such file"),
        (["--tokenizer", "calls"], "no tokenizer"),
        ([], "GB"),
    ],
)
def test_what_is_wrong_is_said_before_any_work(tmp_path, monkeypatch, capsys, caplog, options, message):
    write_calls(tmp_path, ["a.wav"], seconds=2, rate=8000)
    monkeypatch.chdir(tmp_path)
    nearly_full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert adapt(tmp_path, *options) == 1 and message in capsys.readouterr().err
    assert "computing" not in caplog.text and not (tmp_path / "out").exists()


SPANS = st.lists(
    st.tuples(st.integers(0, 20), st.integers(0, 6)).map(lambda at: (at[0], sum(at))), max_size=4
)


@given(SPANS, SPANS)
def test_no_word_is_silenced(stretches, words):
    def seconds(spans):
        return [second for start, end in spans for second in range(start, end)]

    silenced = outside_words(stretches, [("a", *span) for span in words])
    assert seconds(silenced) == sorted(set(seconds(stretches)) - set(seconds(words)))


def test_the_batch_is_as_the_guide_says():
    sizes = (32_000, 73_000, 74_000, 131_072, 224_000, 270_000)
    assert [batch_size(size, 100, None) for size in sizes] == [16, 16, 8, 4, 2, 1]
    assert batch_size(32_000, 300, None) == 4 and not fits_a_gpu(300_000, 100, 1)
