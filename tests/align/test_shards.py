import multiprocessing
import os
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
from duplex_vocab.stages.align import align_corpora
from duplex_vocab.stages.fetch import Corpus

from duplex_vocab.align import options as precision
from duplex_vocab.align import running
from duplex_vocab.align import running as slurm
from duplex_vocab.align.aligner import Aligner
from duplex_vocab.align.checkpoint import locate_whisper
from duplex_vocab.align.loss_limits import Limit, save_limit
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import align_source, is_aligned, speech_sources
from duplex_vocab.config import Config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.manifest import ReadOptions
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.text.languages import resolve_language
from support.speech import aligner, tune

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


def run(folder, store, workers=1, settings=TINY):
    """Two clips a shard."""
    return align_source(*source_in(folder), settings, Store(store), workers, shard_bytes=60)


def finished_shards(store):
    return {path: path.stat().st_mtime_ns for path in store.glob("shards-*/0*.json")}


@pytest.fixture(scope="module")
def alone(folder, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    return run(folder, store), store


def test_a_killed_worker_loses_only_its_shard_and_the_result_is_that_of_one_worker(
    folder, alone, tmp_path, caplog
):
    with ThreadPoolExecutor(1) as thread:
        started = thread.submit(run, folder, tmp_path, 2)
        while not (kept := finished_shards(tmp_path)) and not started.done():
            time.sleep(0.002)
        workers = sorted(multiprocessing.active_children(), key=lambda process: process.pid)
        workers[int(next(iter(kept)).stem) % 2].kill()
        aligned = started.result()
    assert "worker died" in caplog.text
    assert kept.items() <= finished_shards(tmp_path).items() and len(finished_shards(tmp_path)) == CLIPS // 2
    assert aligned.files[0].read_bytes() == alone[0].files[0].read_bytes()
    assert [stream.recording for stream in aligned.streams()] == [f"{n:02}" for n in range(CLIPS)]


def test_spare_cores_within_a_shard_change_nothing(folder, tmp_path):
    one, two = (align_source(*source_in(folder), TINY, Store(tmp_path / str(n)), n) for n in (1, 2))
    assert one.content_hash == two.content_hash and one.counts["words"] == 4 * CLIPS


def test_an_interrupted_run_resumes(folder, alone, tmp_path, monkeypatch):
    align, calls = Aligner.align, []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return align(*arguments)

    monkeypatch.setattr(Aligner, "align", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(folder, tmp_path)
    assert run(folder, tmp_path).content_hash == alone[0].content_hash
    assert len(calls) == CLIPS // 2 + 1


def test_a_new_limit_costs_no_whisper_time(folder, alone, tmp_path):
    before = finished_shards(alone[1])
    save_limit(tmp_path / "l.json", Limit(model=TINY.model, method="precise", language="en", loss_limit=77))
    aligned = run(folder, alone[1], settings=TINY.model_copy(update={"limits": str(tmp_path / "l.json")}))
    assert {stream.loss_limit for stream in aligned.streams()} == {77}
    assert finished_shards(alone[1]) == before and aligned.content_hash != alone[0].content_hash


def test_a_rerun_needs_neither_torch_nor_the_network(folder, tmp_path):
    store = Store(tmp_path / "stages")
    assert not is_aligned(*source_in(folder), TINY, store)
    align_source(*source_in(folder), TINY, store, 1)
    assert is_aligned(*source_in(folder), TINY, store)
    assert not is_aligned(*source_in(folder), TINY.model_copy(update={"method": "reference"}), store)
    script = "import sys; from duplex_vocab.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = ["align", folder, "--language", "en", "--model", TINY.model, "--out", tmp_path / "out.jsonl"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "DUPLEX_VOCAB_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, *arguments], env=environment, check=True)
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == CLIPS


def test_shards_are_named_by_the_precision_that_auto_stands_for(folder, tmp_path, monkeypatch):
    store, source = Store(tmp_path), source_in(folder / "00.wav")
    monkeypatch.setattr(precision, "processor_has", lambda instructions: False)
    align_source(*source, TINY, store, 1)
    assert is_aligned(*source, TINY.model_copy(update={"precision": "float32"}), store)
    monkeypatch.setattr(precision, "processor_has", lambda instructions: True)
    assert not is_aligned(*source, TINY, store)


def test_submitit_runs_the_same_routine(folder, alone, tmp_path, monkeypatch):
    """On submitit's local executor, or with DUPLEX_VOCAB_TEST_SLURM=1 on the Slurm at hand."""
    if not os.environ.get("DUPLEX_VOCAB_TEST_SLURM"):
        monkeypatch.setattr(running, "run_on_slurm", partial(slurm.run_on_slurm, cluster="local"))
    settings = TINY.model_copy(update={"executor": "slurm", "jobs": 2, "sbatch": {"time": "00:10:00"}})
    assert run(folder, tmp_path, settings=settings).content_hash == alone[0].content_hash
    assert len(list(tmp_path.glob("slurm-logs/*_result.pkl"))) == 2


def test_a_build_submits_one_array_for_all_its_sources_and_models(folder, tmp_path, monkeypatch):
    arrays = []

    def submit(tasks, settings, logs):
        arrays.append(tasks)
        assert slurm.SlurmJob()(tasks, 1) is None

    def small_for_big(model, revision):
        return locate_whisper("openai/whisper-base" if "turbo" in model else TINY.model)

    monkeypatch.setattr(running, "run_on_slurm", submit)
    monkeypatch.setattr("duplex_vocab.align.stage.locate_whisper", small_for_big)
    corpora = [Corpus(*source_in(folder / "00.wav", code)) for code in ("en", "fur", "zu", "de")]
    transcribed = replace(corpora[3].source, options=ReadOptions(language="de", transcribe=True))
    corpora[3] = replace(corpora[3], source=transcribed)
    config = Config.of(align={"executor": "slurm", "heard_as": {"fur": "it"}})
    aligned = align_corpora(corpora, config, Runner(Store(tmp_path)), Tally())
    assert len(arrays) == 1
    assert [[(s.language, s.model[15:]) for s in read_timings(each.timings)] for each in aligned] == [
        [("en", "tiny")],
        [("fur", "tiny")],
        [],
        [("de", "base")],
    ]


def test_a_job_asks_for_memory_unless_the_user_does():
    def options(device="cpu", **sbatch):
        return slurm.sbatch_options(AlignSettings(device=device, sbatch=sbatch), 10 * 2**30)

    usual = {"time": "24:00:00", "cpus-per-task": 1}
    assert options(exclusive=True) == usual | {"exclusive": True, "mem": "14G"}
    assert options(mem_per_cpu="3G") == usual | {"mem-per-cpu": "3G"} and options(mem=False) == usual
    assert options("cuda") == usual | {"cpus-per-task": 4, "gres": "gpu:1", "mem": "22G"}


@pytest.mark.parametrize("name", ["000000.parquet", "000000.json", "part.json"])
def test_a_truncated_file_in_the_cache_is_computed_again(folder, tmp_path, name):
    align = partial(align_source, *source_in(folder / "00.wav"), TINY, Store(tmp_path), 1)
    before = align()
    [path] = tmp_path.glob(f"shards-*/{name}")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    before.files[0].write_bytes(b"")
    assert align().content_hash == before.content_hash and path.read_bytes() == whole


def test_a_language_that_whisper_lacks_gives_a_warning_and_no_files(folder, tmp_path):
    aligned = align_source(*source_in(folder, "zu"), TINY, Store(tmp_path), 1)
    assert aligned.files == [] and "does not know Zulu" in aligned.warnings[0]


def test_corrupt_clips_are_counted_and_stop_a_build_past_its_share(tmp_path):
    for name in "ab":
        replace(tune(1), name=name, text="two words").write(tmp_path / "speech")
    (tmp_path / "speech/b.wav").write_bytes(b"RIFF nothing")
    align = partial(align_source, *source_in(tmp_path / "speech"), TINY, Store(tmp_path / "store"), 1)
    with pytest.raises(InputError, match=r"1 of the 2 clips.*b\.wav"):
        align()
    assert align(max_corrupt_share=0.5).dropped == {"corrupt_clips": 1, "words_of_corrupt_clips": 2}


def test_audio_in_memory_does_not_grow_with_the_number_of_clips(monkeypatch):
    monkeypatch.setattr("duplex_vocab.align.aligner._SORTING_SECONDS", {"cpu": 2})
    alive, most = [], []

    def load(rate):
        alive.append(weakref.ref(audio := tune(0.25).samples[None].copy()))
        most.append(sum(reference() is not None for reference in alive))
        return audio

    recordings = (Recording(str(n), "en", [Segment("la")], load) for n in range(60))
    assert len(list(aligner("tiny", "precise").align(recordings, resolve_language("en"), Tally()))) == 60
    assert max(most) <= 12


def test_slurms_forms_of_time():
    forms = {"90": 90, "5:30": 6, "04:00:00": 240, "1-2": 1560, "1-00:30": 1470, "2-00:00:00": 2880}
    assert {form: slurm.minutes(form) for form in forms} == forms
    with pytest.raises(InputError, match="HH:MM:SS"):
        slurm.minutes("4h")
