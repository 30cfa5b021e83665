import json
import logging
import os
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor

from duplex_vocab import build_vocabulary, measure_timings
from duplex_vocab.measure.splits import SplitSettings, split_names
from duplex_vocab.measure.word_table import Split
from support.exported import check_export, table_of, vocabulary_of
from support.toy import files_of, run, run_apart, toy_lines, toy_streams, write_project, write_timings


def streams_in(split, streams):
    splits = split_names([each.recording for each in streams], SplitSettings())
    return [each for each, own in zip(streams, splits, strict=True) if own == split]


def test_the_export_keeps_its_promises(toy_build):
    config, out, _ = toy_build
    tokenizer, _ = check_export(out, 1000)
    base = SentencePieceProcessor(model_file=str(config.with_name("tokenizer_spm_32k_3.model")))
    assert [piece for piece, _ in vocabulary_of(out)[:1000]] == base.id_to_piece(list(range(1000)))
    # The base's pieces that span a space or hold several digits keep their ids, and are never taken.
    assert tokenizer.tokenize("of the") == tokenizer.tokenize("of") + tokenizer.tokenize("the")
    assert [piece.strip("▁") for piece in tokenizer.tokenize("1990") if piece != "▁"] == list("1990")


def test_the_quickstart():
    out = Path(os.environ.get("DUPLEX_VOCAB_BUILD", "build/quickstart"))
    if not out.is_dir():
        pytest.skip("needs the quickstart's output: run `make build-vocab`")
    tokenizer, summary = check_export(out, 32_000)
    assert summary["size"] == 65_536
    assert tokenizer.tokenize("Hello there!") == ["▁Hello", "▁there", "!"]
    measured = {code for code, each in summary["languages"].items() if each["timing"] == "measured"}
    assert measured == {"en", "fr", "is"}
    assert {"el", "hi", "ja", "ko", "zh-Hans", "zh-Hant"} <= set(summary["languages"])
    assert summary["stand_in"] == tokenizer.init_kwargs["stand_in"]


def test_the_summary_is_what_measure_gives_on_eval(toy_build, tmp_path):
    _, out, summary = toy_build
    korean = summary["languages"]["ko"]
    for split, rate in ((Split.SELECT, korean["select"]["rate"]), (Split.EVAL, korean["raw_cut_rate"])):
        measured = measure_timings(
            write_timings(tmp_path / "t.jsonl", streams_in(split, toy_streams("ko"))), out
        )
        assert measured["raw_cut_rate"] == rate
    for key in ("words", "cut", "floor", "raw_words", "raw_cut", "raw_cut_rate", "byte_fragment_rate"):
        assert korean[key] == measured[key]
    assert list(korean["stages"]) == ["base", "characters", "grow", "score", "prune", "export"]
    assert korean["stages"]["base"] > korean["stages"]["characters"] > korean["stages"]["export"]
    assert [each["timing"] for each in summary["languages"].values()] == ["borrowed", "borrowed", "measured"]


def test_the_counts_add_up(toy_build):
    _, out, summary = toy_build
    sizes, tiers = summary["sizes"], summary["tiers"]
    assert sizes["grow"] == sizes["score"] >= summary["size"] == len(table_of(out))
    grown = [row for row in table_of(out) if row["origin"] in ("word", "subword")]
    assert len(grown) == tiers["words"] + tiers["subwords"] > 0
    assert min(int(row["count"]) for row in grown) >= summary["settings"]["min_count"]


def test_the_recipes_pruning_spares_scripts_without_text(tmp_path):
    summary = build_vocabulary(write_project(tmp_path, 'method = "recipe"'), tmp_path / "out")
    pieces = {piece for piece, _ in vocabulary_of(tmp_path / "out")}
    assert {"▁мир", "zyzzyva", "😀😀"} <= pieces
    assert not {"▁你好世界", "▁猫", "▁————"} & pieces
    assert summary["sizes"]["score"] - sum(summary["pruning"]["removed"].values()) == summary["size"]
    # Korean text is no reason to prune Chinese.
    build_vocabulary(tmp_path / "toy.toml", tmp_path / "out", languages=["ko"])
    assert "▁你好世界" in dict(vocabulary_of(tmp_path / "out"))


def test_held_out_words_reach_neither_candidates_nor_scores(toy_build, tmp_path):
    streams = toy_streams("ko")
    for stream in streams_in(Split.EVAL, streams):
        stream.words[:] = [("뷁뛣비밀", start, end) for _, start, end in stream.words]
    build_vocabulary(write_project(tmp_path / "eval", streams=streams), tmp_path / "out")
    assert files_of(tmp_path / "out/tokenizer") == files_of(toy_build[1] / "tokenizer")

    for stream in streams_in(Split.SELECT, streams):
        stream.words[::2] = [("뷁비밀", start, end + 1) for _, start, end in stream.words[::2]]
    summary = build_vocabulary(write_project(tmp_path / "select", streams=streams), tmp_path / "out")
    assert not [piece for piece, _ in vocabulary_of(tmp_path / "out") if "뷁" in piece or "비밀" in piece]
    assert summary["languages"]["ko"]["miss_reason"]


def test_the_recipe_records_both_orders_and_each_tier(tmp_path):
    tables = '[recipe]\nword_batch = 20\nsubword_batch = 20\n[timings]\nestimate = "approximated"'
    summary = build_vocabulary(write_project(tmp_path, 'method = "recipe"', tables), tmp_path / "out")
    check_export(tmp_path / "out", 1000)
    korean = summary["languages"]["ko"]
    assert {each["name"] for each in korean["attempts"]} == {"words first", "subwords first"}
    assert {"words", "subwords"} < set(korean["stages"])
    assert summary["languages"]["el"]["timing"] == "approximated"


@pytest.mark.parametrize("method", ["search", "recipe"])
def test_a_budget_is_spread_by_weight(tmp_path, method):
    def spent(keys):
        config = write_project(tmp_path, f'method = "{method}"\nbudget = 60\n{keys}')
        summary = build_vocabulary(config, tmp_path / "out")
        # In the search the donor's tokens are paid for too.
        paid = ("word", "subword", "donor") if method == "search" else ("word", "subword")
        assert 50 <= sum(row["origin"] in paid for row in table_of(tmp_path / "out")) <= 60
        return sum(summary["languages"]["ko"]["tiers"][tier] for tier in ("words", "subwords"))

    assert spent("budget_weights = { ko = 1 }") < spent("budget_weights = { ko = 100 }")


def test_languages_of_a_script_share_tokens(tmp_path):
    def size(share):
        config = write_project(tmp_path, 'languages = ["el", "pnt"]', f"[search]\nshare = {share}")
        with (tmp_path / "corpus.toml").open("a") as manifest:
            manifest.write('[[sources]]\nlanguage = "pnt"\nrole = "text"\nfiles = ["pnt.txt"]\n')
        (tmp_path / "pnt.txt").write_text("\n".join(toy_lines("el", seed=1)), "utf-8")
        return build_vocabulary(config, tmp_path / "out")["size"]

    assert size("true") < size("false")


def test_two_workers_and_another_folder_give_the_same_bytes(toy_build, tmp_path):
    environment = os.environ | {"DUPLEX_VOCAB_CACHE": str(tmp_path / "cache")}
    done = run_apart(
        "build", write_project(tmp_path), "--out", tmp_path / "out", "--workers", 2, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert files_of(tmp_path / "out") == files_of(toy_build[1])
    assert "Tokenizer: " in done.stdout


def test_a_rerun_redoes_only_what_changed(toy_build, tmp_path, caplog):
    def computed(tables):
        caplog.clear()
        with caplog.at_level(logging.INFO, "duplex_vocab"):
            build_vocabulary(write_project(tmp_path, tables=tables), tmp_path / "out")
        return [message.split()[0] for message in caplog.messages if "] computing" in message]

    assert computed("") == []
    assert computed("[search]\nmax_length = 10")[0] == "[grow]"


def test_dry_run_until_and_languages(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("DUPLEX_VOCAB_CACHE", str(tmp_path / "cache"))
    arguments = (
        "build",
        write_project(tmp_path),
        "--out",
        tmp_path / "out",
        "--workers",
        1,
        "--languages",
        "ko",
    )

    def states():
        lines = run(capsys, *arguments, "--dry-run")[1].splitlines()
        return [line.split()[1] == "cached" for line in lines[-10:]]

    assert states() == [True] * 2 + [False] * 8
    assert not (tmp_path / "out").exists()
    out = run(capsys, *arguments, "--until", "characters")[1]
    assert ("characters" in out, "grow" in out, files_of(tmp_path / "out")) == (True, False, {})
    assert states() == [True] * 5 + [False] * 5
    run(capsys, *arguments)
    assert all(states())
    assert list(json.loads((tmp_path / "out/report/summary.json").read_bytes())["languages"]) == ["ko"]


def test_a_new_build_removes_old_pages_and_nothing_of_the_users(toy_build, tmp_path):
    build_vocabulary(toy_build[0], tmp_path)
    (tmp_path / "report/notes.md").write_text("mine")
    assert (tmp_path / "report/el.md").exists()
    build_vocabulary(toy_build[0], tmp_path, languages=["ko"])
    assert [(tmp_path / "report" / name).exists() for name in ("el.md", "notes.md")] == [False, True]


def test_a_stand_in_only_where_allowed_and_then_said_everywhere(tmp_path, capsys):
    config = write_project(tmp_path, 'languages = ["ko"]')
    (tmp_path / "gone.toml").write_text(
        'format_version = 1\nname = "gone"\nrole = "tokenizer"\n[[sources]]\nfiles = ["x.model"]'
    )
    config.write_text(config.read_text().replace("tokenizer_spm_32k_3.model", "gone.toml"))
    arguments = ("build", config, "--out", tmp_path / "out", "--workers", 1)
    status, _, error = run(capsys, *arguments)
    assert (status, "gone is not available" in error) == (1, True)
    config.write_text(config.read_text() + "allow_stand_in = true\n")
    assert "does not fit Moshi's weights" in run(capsys, *arguments)[1].splitlines()[-1]
    for name in ("report/summary.json", "tokenizer/tokenizer_config.json"):
        assert "fit Moshi" in json.loads((tmp_path / "out" / name).read_bytes())["stand_in_warning"]


def test_noncommercial_sources_can_be_left_out_and_tiny_languages_are_skipped(tmp_path):
    config = write_project(tmp_path, "allow_noncommercial = false")
    manifest = tmp_path / "corpus.toml"
    manifest.write_text(
        manifest.read_text().replace('language = "el"', 'language = "el"\nnoncommercial = true')
    )
    (tmp_path / "ja.txt").write_text("猫\n", "utf-8")
    summary = build_vocabulary(config, tmp_path / "out")
    assert (list(summary["languages"]), summary["skipped_languages"]) == (["ko"], ["ja"])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "toy.toml",
            "[base]",
            "methd = 1\n[base]",
            "toy.toml, line 3: Unknown key 'methd'. Did you mean 'method'?",
        ),
        ("toy.toml", "[base]", 'languages = ["korean"]\n[base]', "Did you mean 'ko'"),
        ("toy.toml", "[base]", 'languages = ["is"]\n[base]', "No usable manifest has a corpus in is"),
        ("toy.toml", "[base]", "format_version = 2\n[base]", "Upgrade duplex-vocab"),
        ("toy.toml", "[base]", 'extends = "toy.toml"\n[base]', "extends itself"),
        ("toy.toml", "corpus.toml", "corpse.toml", "toy.toml, line 1: The file 'corpse.toml' does not exist"),
        ("corpus.toml", "ko.jsonl", "kr.jsonl", "kr.jsonl: toy is not available"),
        ("corpus.toml", '"ko.jsonl"', f'{{ path = "ko.jsonl", sha256 = "{"0" * 64}" }}', "SHA-256"),
        ("ko.jsonl", '"ko3"', "", "ko.jsonl, line 4"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, capsys, file, old, new, message):
    config = write_project(tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text("utf-8").replace(old, new), "utf-8")
    status, out, error = run(capsys, "build", config, "--out", tmp_path / "out", "--workers", 1)
    assert (status, out) == (1, "")
    assert message in error
