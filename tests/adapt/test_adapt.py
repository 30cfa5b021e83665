"""`adapt` and `check` on calls of noise whose timings are given, so that Whisper is never loaded."""

import json
import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from duplex_vocab.adaptation import Adaptation
from duplex_vocab.align import stretches
from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording, Stream
from duplex_vocab.corpora.audio import AudioSource
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.moshi.graft import graft
from duplex_vocab.trainset.checking import CheckedChannel, Fault
from duplex_vocab.trainset.corpus import read_names
from duplex_vocab.trainset.training_set import Side, cut
from support.calls import facts_of, invented_call, listed, outputs_of, rows_of, take_a_training_step
from support.helium import write_helium
from support.moshi import write_moshi
from support.trainer import alignments_of, kept_tokens, main_words, personaplex_chunks

WHISPER = ("--language", "ko", "--model", "openai/whisper-tiny", "--workers", "1")
OPTIONS = ("--main-channel", "both", "--chunk-seconds", "10")


def write_calls(folder, names, **options):
    """The audio in calls/, and its timings beside that."""
    streams = []
    for seed, name in enumerate(names):
        samples, own = invented_call(name.rpartition(".")[0], seed=seed, **options)
        if not (path := folder / "calls" / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples, options.get("rate", 16_000))
        streams += own
    write_jsonl(folder / "given.jsonl", streams)
    return streams


def adapt(folder, *options, checkpoint=None):
    start = ["--checkpoint", checkpoint] if checkpoint else ["--tokenizer", write_helium(folder / "helium")]
    paths = [folder / "calls", "--timings", folder / "given.jsonl", "--out", folder / "out", *start]
    return main(["adapt", *WHISPER, *map(str, [*paths, *options])])


def texts(stream):
    return [text for text, _, _ in stream.words]


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, moshi):
    folder = tmp_path_factory.mktemp("adapt")
    streams = write_calls(folder, [f"call{number}.wav" for number in range(10)], seconds=16)
    before = outputs_of(folder / "calls")
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0
    assert outputs_of(folder / "calls") == before
    return folder, streams


@pytest.fixture
def decoded(monkeypatch):
    """The names of the audio files that have been decoded."""
    names, decode = set(), AudioSource.__call__
    monkeypatch.setattr(
        AudioSource, "__call__", lambda self, rate: names.add(self.files[0].name) or decode(self, rate)
    )
    return names


def test_the_trainer_keeps_every_token_of_each_side(adapted):
    folder, streams = adapted
    out, tokens = folder / "out", 0
    config = yaml.safe_load((out / "train.yaml").read_bytes())
    spiece = SentencePieceProcessor(config["moshi_paths"]["tokenizer_path"])
    entries = {each["path"]: each["duration"] for split in ("train", "eval") for each in listed(out, split)}
    for stream in streams:
        name, suffix = f"data/{stream.recording}", ".wav"
        if stream.speaker == "Al":
            name, suffix = f"{name}-swapped", ".flac"
        wanted = [id_ for text in texts(stream) for id_ in spiece.encode(text)]
        words, seconds = alignments_of(out / f"{name}.json"), entries.pop(name + suffix)
        assert kept_tokens(words, seconds, config["duration_sec"], spiece.encode) == wanted
        tokens += len(wanted)
    facts = facts_of(out)
    assert not entries and (facts["proof"]["tokens"], facts["proof"]["tokens_lost"]) == (tokens, 0)
    assert facts["proof"]["tokens_lost_unmoved"] > 0
    assert (facts["verdicts"], facts["seconds_found"], facts["seconds_kept"]) == ({"kept": 10}, 160, 160)


def test_audio_is_linked_or_swapped(adapted):
    folder, _ = adapted
    assert (folder / "out/data/call0.wav").readlink() == folder / "calls/call0.wav"
    swapped, rate = soundfile.read(folder / "out/data/call0-swapped.flac")
    left, right = np.abs(swapped[rate : 3 * rate]).mean(axis=0)  # Bo's turn
    assert (rate, len(swapped)) == (24_000, 16 * 24_000) and left == 0 and right > 0.05


def test_a_held_out_call_is_held_out_whole(adapted):
    out = adapted[0] / "out"
    first, second = (each["path"] for each in listed(out, "eval"))
    assert second == first.replace(".wav", "-swapped.flac") and len(listed(out)) == 18
    config = yaml.safe_load((out / "train.yaml").read_bytes())
    assert config["do_eval"] and (config["batch_size"], config["num_microbatches"]) == (4, 4)  # of 4 chunks


def test_kyutais_package_loads_the_result_and_learns_the_new_rows(adapted):
    assert take_a_training_step(adapted[0] / "out") > 5


def test_check_passes_our_set_and_counts_the_tokens_that_another_tokenizer_loses(adapted, tmp_path, capsys):
    folder, _ = adapted
    before, lines = outputs_of(folder / "out"), listed(folder / "out", "eval")
    lines += [{"path": "data/absent.wav", "duration": 3}]
    listing = tmp_path / "list.jsonl"
    listing.write_text(
        "\n".join(json.dumps(each | {"path": str(folder / "out" / each["path"])}) for each in lines)
    )
    for tokenizer, loses in ((folder / "out/tokenizer", False), (write_helium(tmp_path), True)):
        options = [listing, "--tokenizer", tokenizer, "--chunk-seconds", 10, "--out", tmp_path]
        assert main(["check", *WHISPER, *map(str, options)]) == 0
        rows = list(rows_of(tmp_path).values())
        assert sorted(row["verdict"] for row in rows) == ["kept", "kept", "left_out"]
        assert (sum(int(row["tokens_lost"]) for row in rows) > 0) == loses
    assert (tmp_path / "report/recordings.html").is_file() and outputs_of(folder / "out") == before


def test_a_rerun_reads_no_audio_and_mends_what_was_deleted(adapted, moshi, caplog, decoded):
    folder, _ = adapted
    before, written = outputs_of(folder / "out/data"), (folder / "out/train.jsonl").stat().st_ino
    shutil.rmtree(folder / "out/data")
    assert adapt(folder, *OPTIONS, checkpoint=moshi) == 0 and outputs_of(folder / "out/data") == before
    assert (folder / "out/train.jsonl").stat().st_ino == written
    assert "computing" not in caplog.text and not decoded


def test_a_stored_result_that_is_damaged_but_keeps_its_size_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "cache"))
    write_calls(tmp_path, ["a.wav"], seconds=8, rate=8000)
    assert adapt(tmp_path) == 0
    before = (tmp_path / "out/timings.jsonl").read_bytes()
    [results] = (tmp_path / "cache").glob("stages/check-*/results.jsonl")
    results.write_bytes(results.read_bytes().replace(b"1", b"2"))
    assert adapt(tmp_path) == 0 and (tmp_path / "out/timings.jsonl").read_bytes() == before


def test_an_interrupted_run_resumes_to_the_same_bytes(tmp_path, monkeypatch, decoded):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_calls(tmp_path, ["a.wav", "b.wav"], seconds=8, rate=8000)
    assert adapt(tmp_path) == 0
    before = outputs_of(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(Adaptation, "publish", interrupt)
        assert adapt(tmp_path) == 130 and not outputs_of(tmp_path / "out")
    decoded.clear()
    assert adapt(tmp_path) == 0 and outputs_of(tmp_path / "out") == before and not decoded


def test_ids_stay_and_only_what_is_new_is_read_or_stored(tmp_path, monkeypatch, decoded, capsys):
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "cache"))
    names, out = [f"call{number}.wav" for number in range(5)], tmp_path / "out"
    write_calls(tmp_path, names[:1], seconds=8, rate=8000)
    assert adapt(tmp_path) == 0
    tokenizer, stored = outputs_of(out / "tokenizer"), sorted((tmp_path / "cache").rglob("*"))
    decoded.clear()
    write_calls(tmp_path, names, seconds=8, rate=8000)
    assert adapt(tmp_path) == 0 and decoded == set(names[1:]) and outputs_of(out / "tokenizer") == tokenizer
    assert facts_of(out)["vocabulary_kept"] and facts_of(out)["vocabulary_outgrown"]
    assert "--fresh-vocabulary" in capsys.readouterr().out
    (tmp_path / "text.txt").write_text("안녕하세요\n", "utf-8")
    other = write_helium(tmp_path / "other", 900)
    changes = {"--budget": 5, "--reserve": "[laughs]", "--exclude": "가나", "--text": tmp_path / "text.txt"}
    for option, value in (changes | {"--language": "ja", "--tokenizer": other}).items():
        assert adapt(tmp_path, option, value) == 1
        assert f"another {option}" in (said := capsys.readouterr().err) and "--fresh-vocabulary" in said
    assert adapt(tmp_path, "--fresh-vocabulary") == 0 and outputs_of(out / "tokenizer") != tokenizer
    for name in names[1:]:
        (tmp_path / "calls" / name).unlink()
    write_calls(tmp_path, names[:1], seconds=8, rate=8000)
    assert adapt(tmp_path) == 0 and len(list((tmp_path / "cache").rglob("*"))) == len(stored)
    assert {path.stem for path in out.rglob("*.flac")} == {"call0", "clip"}
    assert sorted(path.name for path in (out / "data").iterdir()) == ["call0.flac", "call0.json"]


def test_mono_needs_turns_or_one_speaker(tmp_path, capsys, caplog):
    samples, (bo, _) = invented_call("short", seconds=4)
    (tmp_path / "calls").mkdir()
    soundfile.write(tmp_path / "calls/short.flac", samples[:, 0], 16_000)
    write_jsonl(tmp_path / "given.jsonl", [bo, Stream("elsewhere", "ko", [("네", 0.0, 0.2)])])
    assert adapt(tmp_path) == 1 and "--one-speaker" in capsys.readouterr().err
    assert adapt(tmp_path, "--one-speaker", "--main-channel", "both", "--reserve", "[laughs]") == 0
    out, said = tmp_path / "out", capsys.readouterr().out + caplog.text
    assert "only the characters" in said and "duplex-vocab graft" in said and "elsewhere" in said
    assert listed(out) == [{"path": "data/short.flac", "duration": 4.0}] and not (out / "checkpoint").exists()
    left, right = np.abs(soundfile.read(out / "data/short.flac")[0]).max(axis=0)
    assert left > 0.2 and right == 0 and main_words(out / "data/short.json") == texts(bo)
    assert len(SentencePieceProcessor(str(out / "tokenizer/tokenizer.model")).encode("한국어 [laughs]")) == 4
    assert not any(
        "elsewhere" in (out / "report" / name).read_text("utf-8") for name in ("summary.json", "index.html")
    )


def test_a_graft_by_hand_is_known_to_be_stale(tmp_path, moshi, caplog):
    write_calls(tmp_path, ["a.wav"], seconds=4)
    out = tmp_path / "out"
    assert adapt(tmp_path) == 0
    graft(moshi, out / "tokenizer", out / "checkpoint", padding=False)
    assert adapt(tmp_path, "--mode", "shift") == 0 and "another vocabulary" not in caplog.text
    assert adapt(tmp_path, "--reserve", "[laughs]", "--fresh-vocabulary") == 0
    assert "another vocabulary" in caplog.text


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A folder with many kinds of recording. Each has Bo's turns at 0, 8 and 16 s."""
    folder, korean = tmp_path_factory.mktemp("mixed"), unicodedata.normalize("NFD", "통화")
    names = f"sound unasked held one/a two/a {korean} doubtful partial zeros mono turns dense empty"
    names += " sound-part-0ms"
    streams = write_calls(folder, [f"{name}.wav" for name in names.split()], seconds=20)
    by_name = {one.recording: [one, other] for one, other in zip(streams[::2], streams[1::2], strict=True)}
    true = {name: texts(bo) for name, (bo, _) in by_name.items()}

    def between(stream, start, end, **fields):
        return replace(stream, words=[word for word in stream.words if start <= word[1] < end], **fields)

    def rewrite(name, change, target=None):
        samples, rate = soundfile.read(folder / f"calls/{name}.wav")
        soundfile.write(folder / f"calls/{target or name}.wav", change(samples), rate)

    by_name["two/a"] = [replace(stream, extra={}) for stream in by_name["two/a"]]
    by_name[korean] = [replace(stream, recording="통화") for stream in by_name[korean]]
    bo, al = by_name["doubtful"]
    by_name["doubtful"] = [
        between(bo, 0, 6),
        between(bo, 6, 14, loss=2.0, loss_limit=1.0),
        between(bo, 14, 20),
        al,
    ]
    by_name["partial"] = [between(stream, 0, 14) for stream in by_name["partial"]]
    rewrite("zeros", lambda samples: samples * (np.arange(len(samples)) < 7 * 16_000)[:, None])
    rewrite("mono", lambda samples: samples.sum(axis=1))
    rewrite("held", lambda samples: np.pad(samples[:, ::-1] / 2, ((0, 32_000), (0, 0)), "wrap"), "copy")
    rewrite("turns", lambda samples: samples.sum(axis=1))
    rttm = (f"SPEAKER turns 1 {at} 4.1 <NA> <NA> S{at // 4 % 2} <NA> <NA>\n" for at in range(0, 20, 4))
    (folder / "calls/turns.rttm").write_text("".join(rttm))
    by_name["turns"] = [replace(stream, speaker=None, extra={}) for stream in by_name["turns"]]
    by_name["dense"][0].words = [
        ("ótrúlega" * 3 + text, *times) for text, *times in by_name["dense"][0].words
    ]
    (folder / "calls/empty.wav").write_bytes(b"")
    write_jsonl(folder / "given.jsonl", [stream for pair in by_name.values() for stream in pair])
    (folder / "out.txt").write_text("unasked\n")
    (folder / "eval.txt").write_text("held.wav\n")
    lists = ["--leave-out", folder / "out.txt", "--eval", folder / "eval.txt"]
    assert adapt(folder, "--within-limit", "--budget", 0, *lists) == 0
    return folder / "out", true


@pytest.mark.parametrize(
    ("name", "verdict", "reason"),
    [
        ("sound", "kept", ""),
        ("sound-part-0ms", "kept", ""),
        ("통화", "kept", ""),
        ("two/a", "kept", ""),
        ("unasked", "left_out", "listed in --leave-out"),
        ("copy", "left_out", "a copy of another recording (held)"),
        ("empty", "left_out", "unreadable"),
        ("dense", "left_out", "more tokens than frames"),
        ("doubtful", "trimmed", "over the loss limit"),
        ("partial", "trimmed", "speech without words"),
        ("zeros", "trimmed", "the sound drops out"),
        ("turns", "repaired", "mono, split by its turns"),
        ("mono", "repaired", "mono, split by its turns"),
    ],
)
def test_each_recording_has_its_verdict(mixed, name, verdict, reason):
    row = rows_of(mixed[0])[name]
    assert (
        row["verdict"] == verdict and row["reason"].startswith(reason) and bool(row["reason"]) == bool(reason)
    )


def test_the_lists_hold_what_the_verdicts_say(mixed):
    out, true = mixed
    facts, lengths = (
        facts_of(out),
        [each["duration"] for split in ("train", "eval") for each in listed(out, split)],
    )
    assert [each["path"] for each in listed(out, "eval")] == ["data/held.wav"]
    assert sum(lengths) == pytest.approx(facts["seconds_kept"], abs=0.01)
    assert facts["seconds_kept"] + sum(facts["seconds_left_out"].values()) == pytest.approx(15 * 20 - 18)
    assert (
        main_words(out / "data/two/a.json") == true["two/a"]
        and main_words(out / "data/mono.json") == true["mono"]
    )
    assert len(list((out / "data").rglob("*.json"))) == len(lengths)


def test_a_cut_takes_both_channels_and_the_words_keep_their_sound(mixed):
    first, second = sorted((mixed[0] / "data").glob("doubtful-part-*.flac"))
    assert all(7 < soundfile.info(part).duration < 8.5 for part in (first, second))
    samples, rate = soundfile.read(second)
    for _, (start, _), speaker in alignments_of(second.with_suffix(".json")):
        assert samples[round(start * rate) :][: rate // 2, int(speaker != "SPEAKER_MAIN")].any()
    assert not samples[: 3 * rate, 0].any() and samples[: 3 * rate, 1].any()  # it begins in Al's turn


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5)), max_size=6), st.integers(0, 38))
def test_every_part_has_a_word_of_moshis_and_breaks_none(words, fault):
    words = [("네네네네", start / 4, (start + length) / 4) for start, length in words]
    channel = CheckedChannel(1, [Stream("a", "ko", words)])
    cut(side := Side("a", channel, [Fault("loop", fault / 4, fault / 4 + 0.5, False)]), "a", 12)
    for part in side.parts:
        assert any(part.start_s <= start < part.end_s for _, start, _ in words)
        assert not any(start < edge < end for _, start, end in words for edge in part[2:])


def test_personaplex_gets_both_prompts_and_loses_nothing(tmp_path, caplog):
    write_calls(tmp_path, ["long.wav"], seconds=28)
    write_moshi(tmp_path / "model", dep_q=16)
    options = ["--trainer", "personaplex", "--persona", "You sell bicycles.", "--chunk-seconds", 30]
    assert adapt(tmp_path, *options, checkpoint=tmp_path / "model") == 0
    out = tmp_path / "out"
    config, spiece = yaml.safe_load((out / "train.yaml").read_bytes()), out / "checkpoint/tokenizer.model"
    _, whole, cut = personaplex_chunks(
        out / "data/long.json", 28, config, SentencePieceProcessor(str(spiece)).encode
    )
    assert len(whole) == 2 and cut == whole
    assert json.loads((out / "data/long.json").read_bytes())["text_prompt"] == "You sell bicycles."
    assert json.loads((out / "checkpoint/config.json").read_bytes())["dep_q"] == 16
    main(["check", *WHISPER, *map(str, [out / "train.jsonl", "--tokenizer", spiece, "--out", tmp_path])])
    assert "is for PersonaPlex's trainer" in caplog.text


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
        (["--persona", "Be kind."], "--trainer personaplex"),
        (["--leave-out", "given.jsonl"], "line 1"),
        ([], "GB"),
    ],
)
def test_what_is_wrong_is_said_before_whisper_runs(tmp_path, monkeypatch, capsys, caplog, options, message):
    write_calls(tmp_path, ["a.wav"], seconds=2, rate=8000)
    monkeypatch.chdir(tmp_path)
    nearly_full = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert adapt(tmp_path, *options) == 1 and message in capsys.readouterr().err
    assert "[check]" not in caplog.text and not (tmp_path / "out").exists()


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_users_type_it(tmp_path, charset):
    files = {"é": "x/é.wav", "#1": "#1.mp3", "one/a": "one/a.wav", "two/a": "two/a.wav", "b": "b.wav"}
    recordings = [Recording(name, "fr", [], None, file=file) for name, file in files.items()]
    lines = ["# bad calls", "", unicodedata.normalize("NFD", " É "), "#1", '"C:\\calls\\one\\a.WAV"']
    (path := tmp_path / "list.txt").write_bytes("\r\n".join(lines).encode(charset))
    assert read_names(path, recordings, None) == {"é", "#1", "one/a"}
    path.write_bytes("b\na\n".encode(charset))
    with pytest.raises(InputError, match="line 2: Several"):
        read_names(path, recordings, None)


SPANS = st.lists(
    st.tuples(st.integers(0, 20), st.integers(1, 6)).map(lambda at: (at[0], sum(at))), max_size=4
)


@given(SPANS, SPANS)
def test_stretches_behave_as_sets(one, other):
    def seconds(spans):
        return [second for start, end in spans for second in range(start, end)]

    assert seconds(stretches.without(one, other)) == sorted(set(seconds(one)) - set(seconds(other)))
    assert seconds(stretches.shared(one, other)) == sorted(set(seconds(one)) & set(seconds(other)))
    assert stretches.duration(one) == len(set(seconds(one)))
    assert stretches.touches(stretches.merged(one), 7.4, 7.6) == (7 in seconds(one))
