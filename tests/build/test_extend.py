import json
import logging

import pytest
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer

from duplex_vocab import InputError, extend_vocabulary, measure_timings
from duplex_vocab.build import Extension
from duplex_vocab.config import Config
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.store import Store
from duplex_vocab.measure.language_data import LanguageFiles
from support.exported import table_of, vocabulary_of
from support.helium import generated_sentences, write_helium
from support.toy import donor_json, run, run_apart, toy_lines, toy_streams, write_timings


@pytest.fixture
def helium(tmp_path):
    return write_helium(tmp_path / "base")


@pytest.fixture
def korean(tmp_path):
    return write_timings(tmp_path / "ko.jsonl", toy_streams("ko", 20))


def text_file(tmp_path, language):
    path = tmp_path / f"{language}.txt"
    path.write_text("\n".join(toy_lines(language, 1500)), "utf-8")
    return path


@pytest.mark.parametrize("method", ["search", "recipe"])
def test_ids_stay_and_the_target_is_reached(helium, korean, tmp_path, method):
    summary = extend_vocabulary(helium, "ko", tmp_path / "out", timings=korean, method=method)
    assert summary == json.loads((tmp_path / "out/report/summary.json").read_bytes())
    base, new = (
        SentencePieceProcessor(model_file=str(helium)),
        AutoTokenizer.from_pretrained(tmp_path / "out/tokenizer"),
    )
    assert new.convert_ids_to_tokens(list(range(1000))) == base.id_to_piece(list(range(1000)))
    assert new.init_kwargs["blocks"] == {"base": [0, 1000], "ko": [1000, summary["size"]]}
    for sentence in [*generated_sentences(50), "It is 7 or 1990."]:
        assert new.encode(sentence) == base.encode(sentence)
    figures = summary["languages"]["ko"]
    assert (figures["on_target"], figures["byte_fragment_rate"]) == (True, 0)
    assert figures["stages"]["base"] > 0.5
    assert summary["changed"]["en"]["changed_share"] < 0.001


@pytest.mark.parametrize("method", ["search", "recipe"])
def test_a_budget_bounds_words_and_subwords(helium, korean, tmp_path, method):
    sizes = [
        extend_vocabulary(helium, "ko", tmp_path / "out", timings=korean, method=method, budget=budget)[
            "size"
        ]
        for budget in (0, 150)
    ]
    assert sizes[1] - sizes[0] == 150


def test_a_rerun_takes_every_stage_from_the_cache_until_a_file_changes(helium, korean, tmp_path, caplog):
    def computed(**keys):
        caplog.clear()
        with caplog.at_level(logging.INFO, "duplex_vocab"):
            extend_vocabulary(helium, "ko", tmp_path / "out", timings=korean, **keys)
        return [message.split()[0] for message in caplog.messages if "] computing" in message]

    computed()
    assert computed() == []
    assert computed(budget=77)[0] == "[grow]"
    write_timings(korean, toy_streams("ko", 20, seed=77))
    assert computed()[0] == "[prepare]"


def test_too_few_words_are_refused_unless_characters_will_do(helium, tmp_path):
    (tmp_path / "few.txt").write_text("가나 다라\n", "utf-8")
    files = LanguageFiles.of("ko", (), tmp_path / "few.txt")
    with pytest.raises(InputError, match="Too few words in ko"):
        extend_vocabulary(helium, "ko", tmp_path / "out", text=files.text)
    parts = Extension(str(helium), files, Config(), "few", Runner(Store()), allow_too_few=True).finish()
    assert AutoTokenizer.from_pretrained(parts["tokenizer"]).tokenize("한글") == ["▁한", "글"]
    summary = json.loads((parts["report"] / "summary.json").read_bytes())
    assert (summary["skipped_languages"], summary["languages"]) == (["ko"], {})


def test_min_count_bounds_each_tokens_uses(helium, korean, tmp_path):
    extend_vocabulary(helium, "ko", tmp_path / "out", timings=korean, budget=1000, min_count=15)
    counts = [int(row["count"]) for row in table_of(tmp_path / "out") if row["origin"] in ("word", "subword")]
    assert min(counts) >= 15
    assert len(counts) < 1000


def test_text_alone_and_unused_word_starts(helium, tmp_path):
    summary = extend_vocabulary(helium, "ja", tmp_path / "out", text=text_file(tmp_path, "ja"))
    pieces = {piece for piece, _ in vocabulary_of(tmp_path / "out")}
    assert ("猫" in pieces, "▁猫" in pieces, "▁日" in pieces) == (True, False, True)
    japanese = summary["languages"]["ja"]
    assert (japanese["timing"], set(japanese["encodings"])) == ("borrowed", {"running", "per_word"})
    assert japanese["interval"][1] > japanese["sampling_interval"][1]


def test_our_own_export_extends_and_changes_are_counted(toy_build, tmp_path, capsys):
    greek = text_file(tmp_path, "el")
    arguments = (
        "--language",
        "pnt",
        "--text",
        greek,
        "--check-text",
        greek,
        "--budget",
        50,
        "--out",
        tmp_path / "out",
    )
    status, out, _ = run(capsys, "extend", "--tokenizer", toy_build[1], *arguments)
    old = vocabulary_of(toy_build[1])
    assert (status, vocabulary_of(tmp_path / "out")[: len(old)]) == (0, old)
    summary = json.loads((tmp_path / "out/report/summary.json").read_bytes())
    assert (list(summary["blocks"])[-2:], "check text 1" in out) == (["mixed", "pnt"], True)
    assert summary["changed"]["check text 1"]["changed_share"] > 0


def test_a_hub_tokenizer_with_its_own_normalizer(korean, tmp_path):
    summary = extend_vocabulary("google-t5/t5-small", "ko", tmp_path / "out", timings=korean)
    assert summary["languages"]["ko"]["on_target"]
    assert measure_timings(korean, tmp_path / "out")["unknown_rate"] == 0
    assert "unknown token" in summary["warnings"][0]


def test_a_table_without_spaces_is_grown_as_it_is_measured(helium, tmp_path, capsys):
    timings, table = write_timings(tmp_path / "ja.jsonl", toy_streams("ja", 20)), tmp_path / "ja.words.tsv"
    run(capsys, "table", "--timings", timings, "--language", "ja", "--out", table)
    japanese = extend_vocabulary(helium, "ja", tmp_path / "out", timings=table)["languages"]["ja"]
    assert (japanese["encoding"], japanese["on_target"]) == ("per_word", True)


def test_it_needs_no_torch(helium, korean, tmp_path):
    absent = "sys.modules.update(dict.fromkeys(['torch', 'transformers', 'whisper']))"
    arguments = ("--tokenizer", helium, "--language", "ko", "--timings", korean, "--out", tmp_path / "out")
    done = run_apart("extend", *arguments, before=absent)
    assert done.returncode == 0, done.stderr


def test_refusals(helium, korean, toy_build, tmp_path):
    (tmp_path / "tokenizer.json").write_text(donor_json())
    for tokenizer, language, out, keys, message in [
        (tmp_path / "tokenizer.json", "ko", tmp_path / "out", {"timings": korean}, "duplex-vocab build"),
        (toy_build[1], "ko", toy_build[1], {"timings": korean}, "would replace"),
        (helium, "ko", tmp_path / "out", {}, "no timings and no text"),
        (helium, "is", tmp_path / "out", {"timings": korean}, "words in another language"),
        (helium, "ko", tmp_path / "out", {"timings": korean, "budget": -1}, "budget"),
    ]:
        with pytest.raises(InputError, match=message):
            extend_vocabulary(tokenizer, language, out, **keys)


@pytest.mark.slow
def test_korean_reaches_its_target_on_real_timings(kit, helium, tmp_path):
    summary = extend_vocabulary(helium, "ko", tmp_path / "out", timings=kit / "timings/ko.backcast.jsonl")
    korean = summary["languages"]["ko"]
    assert korean["on_target"]
    assert korean["cut_rate"] < 0.004 < 0.9 < korean["stages"]["base"]


def test_a_large_change_to_another_language_is_warned_of(tmp_path):
    table = shipped_path("data_manifests", "tables", "is.spjallromur.words.tsv.xz")
    summary = extend_vocabulary("google-t5/t5-small", "is", tmp_path, timings=table, budget=300)
    warned = {name for name in summary["changed"] if f"other text ({name})" in " ".join(summary["warnings"])}
    assert "fr" in warned and not warned & {"is", "ko"}
