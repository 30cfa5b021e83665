import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch

from duplex_vocab.align import checkpoint, settings, stage
from duplex_vocab.align.aligner import Aligner
from duplex_vocab.align.loss_limits import LossLimit, save_limit
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import align_sources
from duplex_vocab.cli.aligning import speech_sources
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import NotStored, Runner, Slurm
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.store import Store
from duplex_vocab.corpora.inputs import ReadOptions
from support.speech import aligner, tune
from support.two_channels import make_call, sample_turns

TINY = AlignSettings(model="openai/whisper-tiny")
CLIPS = 24


def source_in(folder, language="en"):
    return speech_sources(folder, ReadOptions(language=language), folder / "none")[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    for number in range(CLIPS):
        replace(tune(1 + number % 3), name=f"{number:02}", text=f"this is clip {number:02}").write(folder)
    return folder


def run(folder, store, workers=1, settings=TINY, dry=False, shard_seconds=20, language="en", **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(stage.SHARD_SECONDS, "cpu", shard_seconds)
        return align_sources(
            [source_in(folder, language)], settings, Runner(Store(store), workers, dry), **options
        )[0]


def finished_shards(store):
    return {path.name: path.stat().st_mtime_ns for path in store.glob("aligned-*")}


@pytest.fixture(scope="module")
def alone(folder, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    aligned = run(folder, store)
    assert len(finished_shards(store)) > 3
    return aligned, store


def test_a_killed_worker_loses_only_its_shard_and_the_result_is_that_of_one_worker(
    folder, alone, tmp_path, caplog
):
    with ThreadPoolExecutor(1) as thread:
        started = thread.submit(run, folder, tmp_path, 2)
        while not (kept := finished_shards(tmp_path)) and not started.done():
            time.sleep(0.002)
        for worker in multiprocessing.active_children():
            worker.kill()
        aligned = started.result()
    assert "worker died" in caplog.text
    assert kept.items() <= finished_shards(tmp_path).items()
    assert aligned.files[0].read_bytes() == alone[0].files[0].read_bytes()
    assert [stream.recording for stream in aligned.streams()] == [f"{n:02}" for n in range(CLIPS)]


def test_spare_cores_within_a_shard_change_nothing(folder, tmp_path):
    one, two = (run(folder, tmp_path / str(n), n, shard_seconds=10**6) for n in (1, 2))
    assert one.content_hash == two.content_hash and one.counts["words"] == 4 * CLIPS


def test_an_interrupted_run_resumes(folder, alone, tmp_path, monkeypatch):
    align, calls = Aligner.run, []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return align(*arguments)

    monkeypatch.setattr(Aligner, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(folder, tmp_path)
    assert run(folder, tmp_path).content_hash == alone[0].content_hash
    assert len(calls) == len(finished_shards(alone[1])) + 1


def test_a_new_clip_among_many_costs_only_its_shard(folder, alone, tmp_path):
    shutil.copytree(folder, tmp_path / "speech")
    shutil.copytree(alone[1], tmp_path / "store")
    replace(tune(1), name="00b", text="one more").write(tmp_path / "speech")
    assert run(tmp_path / "speech", tmp_path / "store").counts["streams"] == CLIPS + 1
    assert len(finished_shards(tmp_path / "store")) - len(finished_shards(alone[1])) in (1, 2)


def test_a_new_limit_costs_no_whisper_time(folder, alone, tmp_path):
    before = finished_shards(alone[1])
    save_limit(
        tmp_path / "l.json", LossLimit(model=TINY.model, method="precise", language="en", loss_limit=77)
    )
    aligned = run(folder, alone[1], settings=TINY.model_copy(update={"limits": str(tmp_path / "l.json")}))
    assert {stream.loss_limit for stream in aligned.streams()} == {77}
    assert finished_shards(alone[1]) == before and aligned.content_hash != alone[0].content_hash


def test_a_call_is_aligned_and_transcribed_and_a_rerun_needs_neither_torch_nor_the_network(tmp_path):
    folder, turns = tmp_path / "calls", sample_turns()
    make_call(turns[:2], overlap=0.5).write(folder / "b.wav")
    (folder / "b.txt").write_text(f"Agent: {turns[0].text}\n")
    align = partial(
        run,
        folder,
        tmp_path / "stages",
        settings=TINY.for_job(transcribe=True),
        shard_seconds=600,
        max_corrupt_share=1,
    )
    with pytest.raises(NotStored):
        align(dry=True)
    assert align().content_hash == align(dry=True).content_hash
    script = "import sys; from duplex_vocab.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = ["align", folder, "--language", "en", "--model", TINY.model, "--transcribe"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, "--out", tmp_path / "out.jsonl"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "DUPLEX_VOCAB_CACHE": str(tmp_path)},
        check=True,
        capture_output=True,
        text=True,
    )
    assert "b: Agent is on channel 1" in done.stderr and "Whisper transcribed" in done.stdout
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    found = [(each["speaker"], each["channel"], each.get("transcribed"), each["audio"]) for each in records]
    assert found == [("Agent", 1, None, "b.wav"), ("channel2", 2, True, "b.wav")]


def test_audio_that_a_list_points_to_elsewhere_is_aligned_again_when_it_changes(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/wav.scp").write_text(f"a {tmp_path / 'audio/a.wav'}\n")
    (tmp_path / "data/text").write_text("a two words\n")
    for seconds in (1, 2):
        replace(tune(seconds), name="a").write(tmp_path / "audio")
        [stream] = run(tmp_path / "data", tmp_path / "store").streams()
        assert stream.extra["piece"] == [0, seconds]


def test_shards_are_named_by_the_precision_that_auto_stands_for(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "processor_has", lambda instructions: False)
    run(folder / "00.wav", tmp_path)
    run(folder / "00.wav", tmp_path, settings=TINY.model_copy(update={"precision": "float32"}), dry=True)
    monkeypatch.setattr(settings, "processor_has", lambda instructions: True)
    with pytest.raises(NotStored):
        run(folder / "00.wav", tmp_path, dry=True)


def test_submitit_runs_the_same_routine(folder, alone, tmp_path, monkeypatch):
    """On submitit's local executor, or with DUPLEX_VOCAB_TEST_SLURM=1 on the Slurm at hand."""
    if not os.environ.get("DUPLEX_VOCAB_TEST_SLURM"):
        monkeypatch.setattr(stage, "Slurm", partial(Slurm, cluster="local"))
    settings = TINY.model_copy(update={"executor": "slurm", "jobs": 2, "sbatch": {"time": "00:10:00"}})
    assert run(folder, tmp_path, settings=settings).content_hash == alone[0].content_hash
    assert len(list(tmp_path.glob("slurm-logs/*_result.pkl"))) == 2


def test_one_array_serves_all_sources_and_models_but_a_language_that_whisper_lacks(
    folder, tmp_path, monkeypatch
):
    arrays, locate = [], checkpoint.locate_whisper
    monkeypatch.setattr(
        Slurm, "run", lambda self, stage, calls, logs: arrays.append([call() for call in calls])
    )
    monkeypatch.setattr(
        checkpoint,
        "locate_whisper",
        lambda model, _: locate("openai/whisper-base" if "turbo" in model else TINY.model),
    )
    speech = [source_in(folder / "00.wav", code) for code in ("en", "fur", "zu", "de")]
    speech[3] = replace(speech[3][0], options=ReadOptions(language="de", transcribe=True)), speech[3][1]
    aligned = align_sources(
        speech, AlignSettings(executor="slurm", heard_as={"fur": "it"}), Runner(Store(tmp_path))
    )
    assert arrays == [[None] * 3] and "does not know Zulu" in aligned[2].warnings[0]
    found = [[(s.language, s.model[15:]) for s in each.streams()] for each in aligned]
    assert found == [[("en", "tiny")], [("fur", "tiny")], [], [("de", "base")]]


@pytest.mark.parametrize(
    "name", ["aligned-*/timings.parquet", "aligned-*/account.json", "shards-*/account.json"]
)
def test_a_truncated_file_in_the_cache_is_computed_again(folder, tmp_path, name):
    before = run(folder / "00.wav", tmp_path)
    [path] = tmp_path.glob(name)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    before.files[0].write_bytes(b"")
    assert run(folder / "00.wav", tmp_path).content_hash == before.content_hash and path.read_bytes() == whole


def test_corrupt_clips_are_counted_and_stop_a_build_past_its_share(tmp_path):
    for name in "ab":
        replace(tune(1), name=name, text="two words").write(tmp_path / "speech")
    (tmp_path / "speech/b.wav").write_bytes(b"RIFF nothing")
    align = partial(run, tmp_path / "speech", tmp_path / "store")
    with pytest.raises(InputError, match=r"1 of the 2 clips.*b\.wav"):
        align()
    assert align(max_corrupt_share=0.5).dropped == {"corrupt_clips": 1, "words_of_corrupt_clips": 2}


def test_a_gpu_without_room_says_what_to_do(folder, tmp_path, monkeypatch):
    def fail(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Aligner, "run", fail)
    with pytest.raises(InputError, match="smaller model"):
        run(folder / "00.wav", tmp_path)


def test_audio_in_memory_does_not_grow_with_the_number_of_clips(monkeypatch):
    monkeypatch.setattr("duplex_vocab.align.aligner._SORTING_SECONDS", {"cpu": 2})
    alive, most = [], []

    def load(rate):
        alive.append(weakref.ref(audio := tune(0.25).samples[None].copy()))
        most.append(sum(reference() is not None for reference in alive))
        return audio

    recordings = (Recording(str(n), "en", [Segment("la")], load) for n in range(60))
    assert len(list(aligner("tiny").of().run(recordings))) == 60
    assert max(most) <= 20
