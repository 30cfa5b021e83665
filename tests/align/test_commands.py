import json
import shutil
import sys
from dataclasses import replace

import pytest
import torch

from duplex_vocab.align.loss_limits import find_limit, fit_limit
from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.read import read_timings
from support.speech import tune

TINY = ["--model", "openai/whisper-tiny", "--workers", "1"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture
def speech(tmp_path):
    replace(tune(3), name="talk", text="").write(tmp_path / "speech")
    (tmp_path / "speech/talk.txt").unlink()
    (tmp_path / "speech/talk.srt").write_text("1\n00:00:01,000 --> 00:00:02,500\nGood <i>morning</i>!\n")
    return tmp_path / "speech"


def test_a_folder_one_file_and_a_manifest_give_the_same_records(speech, tmp_path):
    manifest = tmp_path / "m.toml"
    manifest.write_text(
        'format_version=1\nname="m"\nrole="speech"\n[[sources]]\nlanguage="en"\nfiles=["speech"]'
    )
    found = []
    for given, out in ((speech, "a.jsonl"), (speech / "talk.wav", "b.parquet"), (manifest, "c.jsonl")):
        assert run("align", given, "--language", "en-GB", *TINY, "--out", tmp_path / out) == 0
        found += read_timings(tmp_path / out)
    stream = found[0]
    assert found == [stream] * 3
    assert (stream.recording, stream.language, stream.model, stream.method) == (
        "talk",
        "en",
        TINY[1],
        "precise",
    )
    assert [word[0] for word in stream.words] == ["Good", "morning!"]
    assert stream.words[0][1] >= 1 and stream.words[1][2] <= 2.5
    assert stream.loss > stream.loss_limit > 0  # it is music


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--language", "zu"],
            "does not know Zulu (zu). Align it as a related language that it knows, with --heard-as",
        ),
        (["--language", "zu", "--heard-as", "xh"], "does not know Xhosa"),
        (["--heard-as", "en-US"], "does nothing"),
        (["--unit", "ms"], "for timings, not speech"),
        (["--channel", "0"], "Give a number from 1, each or mix"),
        (["--language", "englsh"], "Did you mean 'en'"),
        (["--model", "base"], "neither a folder nor a hub name"),
        (["--workers", "0"], "Give 1 or more"),
        (["--sbatch", "time=5"], "Add --executor slurm"),
        (["--limits", "absent.json"], "No such file"),
        pytest.param(
            ["--device", "cuda"],
            "The device is 'cuda', but",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
        ),
        pytest.param(
            ["--executor", "slurm", "--method", "reference"],
            "not on the PATH",
            marks=pytest.mark.skipif(bool(shutil.which("sbatch")), reason="has Slurm"),
        ),
    ],
)
def test_bad_options_name_their_mend(speech, tmp_path, capsys, options, message):
    assert run("align", speech, "--language", "en", *TINY, *options, "--out", tmp_path / "out.jsonl") == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out.jsonl").exists()


def test_the_output_is_in_the_format_that_its_name_says_and_destroys_nothing(speech, tmp_path, capsys):
    assert run("align", speech, "--language", "en", *TINY, "--out", tmp_path / "out.csv") == 1
    assert "does not write .csv" in capsys.readouterr().err
    (speech / "out.jsonl").write_text("mine")
    for _ in range(2):
        assert run("align", speech, "--language", "en", *TINY, "--out", speech / "out.jsonl") == 0
    assert [path.read_text() for path in speech.glob("out.jsonl.*")] == ["mine"]


def test_a_language_is_heard_as_another_and_keeps_its_code(speech, tmp_path):
    found = []
    for language in (["it"], ["fur", "--heard-as", "it"], ["fur", "--heard-as", "ko"]):
        assert run("align", speech, "--language", *language, *TINY, "--out", tmp_path / "out.jsonl") == 0
        found += read_timings(tmp_path / "out.jsonl")
    italian, friulian, as_korean = found
    assert (friulian.language, friulian.extra["heard_as"]) == ("fur", "it")
    assert (friulian.words, friulian.loss) == (italian.words, italian.loss) and as_korean.loss != italian.loss


def test_a_cue_that_cleaning_drops_parts_its_neighbours(speech, tmp_path):
    cues = (
        f"00:00:0{n},000 --> 00:00:0{n + 1},000\n{text}" for n, text in enumerate(("a", "[inaudible]", "b"))
    )
    (speech / "talk.srt").write_text("\n\n".join(cues))
    assert run("align", speech, "--language", "en", *TINY, "--out", tmp_path / "out.jsonl") == 0
    assert [stream.extra["piece"] for stream in read_timings(tmp_path / "out.jsonl")] == [[0, 1], [2, 3]]


def test_calibrate_writes_a_limit_that_align_puts_in_each_record(tmp_path, capsys):
    for number in range(40):
        replace(tune(0.5), name=str(number), text=f"sana {number}").write(tmp_path / "speech")
    common = [tmp_path / "speech", "--language", "fi", *TINY]
    assert run("calibrate", *common, "--percentile", "99", "--out", tmp_path / "limits.json") == 1
    assert "at least 100 chunks" in capsys.readouterr().err
    assert run("calibrate", *common, "--out", tmp_path / "limits.json") == 0
    assert run("align", *common, "--limits", tmp_path / "limits.json", "--out", tmp_path / "out.jsonl") == 0
    [limit] = json.loads((tmp_path / "limits.json").read_text())["limits"]
    streams = list(read_timings(tmp_path / "out.jsonl"))
    assert {stream.loss_limit for stream in streams} == {limit["loss_limit"]}
    assert sum(stream.loss > stream.loss_limit for stream in streams) == 2


def test_the_speakers_of_one_chunk_count_once_towards_a_limit():
    streams = [Stream(str(n), "en", [], speaker, n / 10) for n in range(1, 40) for speaker in "AB"]
    limit = fit_limit(streams)
    assert (limit.pieces, limit.median, limit.loss_limit) == (39, 2.0, 3.8)


def test_a_limit_holds_only_for_its_model_method_and_language(tmp_path):
    large = "openai/whisper-large-v3"
    assert find_limit(large, "reference", "ko", None) == (1.61, [])
    assert "set on Korean" in find_limit(large, "reference", "hi", None)[1][0]
    for key in ((large, "precise", "ko"), ("openai/whisper-base", "precise", "my")):
        limit, [warning] = find_limit(*key, None)
        assert limit is None and "calibrate" in warning
    english, hindi = (find_limit("openai/whisper-base", "reference", code, None)[0] for code in ("en", "hi"))
    assert english < 1.61 < hindi
    (tmp_path / "new.json").write_text('{"format_version": 2, "other": 1}')
    with pytest.raises(InputError, match="newer format"):
        find_limit(large, "precise", "ko", str(tmp_path / "new.json"))


def test_an_old_driver_is_named_before_any_download(speech, tmp_path, monkeypatch, capsys):
    def fail(*arguments, **options):
        raise RuntimeError(
            "The NVIDIA driver on your system is too old (found version 12020).\nPlease update."
        )

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", fail)
    options = ["--language", "en", "--model", tmp_path / "absent", "--device", "cuda"]
    assert run("align", speech, *options, "--out", tmp_path / "out.jsonl") == 1
    assert "too old (found version 12020).). This torch is built for CUDA 13.0" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["align", "calibrate"])
def test_a_missing_extra_is_named_before_any_download(tmp_path, monkeypatch, capsys, command):
    monkeypatch.setitem(sys.modules, "whisper", None)
    assert main([command, str(tmp_path), "--language", "en", "--out", str(tmp_path / "out.json")]) == 1
    assert 'pip install ".[align]"' in capsys.readouterr().err
