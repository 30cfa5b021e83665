"""What release e984d30 wrote opens whole, and what ran on it still runs."""

import json
import shutil

import pytest
import soundfile

from duplex_vocab import load_encoder, measure_timings, read_report, read_timings
from support import surface
from support.calls import invented_call
from support.surface import holds, lost, printed

JOBS = ["adapt", "sized", "recipe"]


@pytest.fixture(scope="module")
def release(stored):
    return stored / "e984d30"


@pytest.fixture(scope="module")
def recorded(release):
    return json.loads((release / "surface.json").read_bytes())


def test_every_command_flag_and_key_is_there(recorded):
    assert lost(recorded["command_line"], surface.command_line()) == []
    assert lost(recorded["config"], surface.config_keys()) == []
    today = surface.required_arguments()
    for command, required in recorded["required"].items():
        assert set(today[command]) <= set(required), command


@pytest.mark.parametrize("job", JOBS)
def test_a_report_opens_whole_and_is_written_again_under_the_same_names(release, recorded, job, tmp_path):
    summary = json.loads((release / job / "report/summary.json").read_bytes())
    assert holds(read_report(release / job).summary, summary)
    shutil.copytree(release / job / "tokenizer", tmp_path / job / "tokenizer")
    (tmp_path / job / "report").mkdir()
    for path in (release / job / "report").glob("*.json"):
        shutil.copy(path, tmp_path / job / "report")
    printed("report", tmp_path / job)
    names = [name for name in recorded["report_files"] if name.startswith(job)]
    assert lost(names, (path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))) == []


@pytest.mark.parametrize("job", JOBS)
def test_a_tokenizer_opens(release, job):
    folder, size = release / job / "tokenizer", read_report(release / job).summary["size"]
    assert load_encoder(folder).size == load_encoder(folder / "tokenizer.model").size == size


def test_timings_and_training_files_open(release):
    calls = [invented_call(f"call{number}", seed=number)[1] for number in range(10)]
    streams = list(read_timings(release / "adapt/timings.jsonl"))
    assert [each.words for each in streams] == [each.words for call in calls for each in call]
    trained = read_timings(release / "adapt/data", language="ko")
    written = [text for each in trained if each.speaker == "SPEAKER_MAIN" for text, _, _ in each.words]
    assert written == [text for main, _ in calls for text, _, _ in main.words]


def test_a_word_table_opens(release):
    table = release / "ko.words.tsv.gz"
    assert measure_timings(table, release / "sized/tokenizer")["raw_words"] > 1000


def test_adapt_writes_every_key_into_a_released_folder(stored, release, recorded, tmp_path):
    out, calls = shutil.copytree(release / "adapt", tmp_path / "adapt"), tmp_path / "calls"
    calls.mkdir()
    for number in range(10):
        soundfile.write(calls / f"call{number}.wav", invented_call("", seed=number)[0], 16_000)
    given = ("--timings", release / "adapt/timings.jsonl", "--tokenizer", stored / "base.model")
    printed("adapt", calls, "--language", "ko", *given, "--workers", 1, "--out", out)
    summary = json.loads((out / "report/summary.json").read_bytes())
    assert lost(recorded["adapt"], surface.json_keys(summary)) == []
