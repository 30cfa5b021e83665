"""A vocabulary of the size that is asked for, and one that starts from an earlier one."""

import re
from collections import Counter
from itertools import pairwise

import pytest
from transformers import AutoTokenizer

from duplex_vocab import InputError, build_vocabulary, extend_vocabulary
from duplex_vocab.config import load_config
from duplex_vocab.measure.splits import SplitSettings, split_names
from duplex_vocab.measure.word_table import Split
from duplex_vocab.moshi.graft import write_head
from support.exported import check_export, table_of, vocabulary_of
from support.helium import write_helium
from support.toy import files_of, run, toy_lines, toy_streams, write_project, write_timings

COMPETING = ("word", "subword", "donor")


def build(folder, keys, tables="", **options):
    return build_vocabulary(write_project(folder, keys, tables, **options), folder / "out")


def smallest_size(work):
    with pytest.raises(InputError, match="too small") as refusal:
        work()
    return int(re.search(r"size to (\d+) or more", str(refusal.value))[1])


def pieces_of(out):
    return [piece for piece, _ in vocabulary_of(out)]


@pytest.fixture(scope="module")
def smallest(tmp_path_factory):
    return smallest_size(lambda: build(tmp_path_factory.mktemp("small"), "size = 100"))


@pytest.fixture(scope="module")
def sized(tmp_path_factory, smallest):
    folder = tmp_path_factory.mktemp("sized")
    return folder / "out", build(folder, f"size = {smallest + 200}")


def test_the_size_is_exact_and_every_word_and_subword_is_used(sized, smallest):
    out, summary = sized
    check_export(out, 1000)
    assert summary["size"] == summary["size_asked"] == smallest + 200
    counts = {
        origin: [int(row["count"]) for row in table_of(out) if row["origin"] == origin]
        for origin in COMPETING
    }
    assert min(counts["word"] + counts["subword"]) >= 2
    assert counts["donor"]
    assert not {"▁мир", "zyzzyva", "😀😀", "▁猫", "getName"} & set(pieces_of(out))


def test_the_smallest_size_named_is_the_smallest_that_builds(tmp_path, smallest):
    assert smallest_size(lambda: build(tmp_path, f"size = {smallest - 1}")) == smallest
    assert build(tmp_path, f"size = {smallest}")["size"] == smallest
    assert not [row for row in table_of(tmp_path / "out") if row["origin"] in COMPETING]


def test_a_size_that_nothing_would_fill_says_why(tmp_path):
    summary = build(tmp_path, "size = 100000")
    assert f"has {summary['size']:,} tokens, not 100,000" in summary["warnings"][-1]
    assert max(summary["size_curve"]["sizes"]) <= summary["size"]


def test_the_curve_foretells_a_build_of_another_size(sized, smallest, tmp_path):
    curve = sized[1]["size_curve"]
    assert smallest < curve["sizes"][0] < sized[1]["size"] < curve["sizes"][-1]
    assert all(later <= earlier for earlier, later in pairwise(curve["languages"]["ko"]))
    other = build(tmp_path, f"size = {curve['sizes'][2]}")["languages"]
    assert {code: rates[2] for code, rates in curve["languages"].items()} == pytest.approx(
        {code: each["select"]["stages"]["grow"] for code, each in other.items()}
    )


def test_a_curve_over_a_few_tokens_is_left_out(tmp_path):
    assert build(tmp_path, "min_count = 150")["size_curve"] is None


def test_scores_and_pruning_do_not_undo_growth(sized):
    for figures in sized[1]["languages"].values():
        assert figures["stages"]["export"] <= figures["stages"]["grow"] * 1.05


def test_held_out_speech_has_no_say(sized, smallest, tmp_path):
    streams = toy_streams("ko")
    for stream, split in zip(
        streams, split_names([each.recording for each in streams], SplitSettings()), strict=True
    ):
        if split != Split.TRAIN:
            stream.words[:] = [("비밀", start, end) for _, start, end in stream.words]
    build(tmp_path, f"size = {smallest + 200}", streams=streams)
    assert files_of(tmp_path / "out/tokenizer") == files_of(sized[0] / "tokenizer")


def test_estimates_weigh_less_than_real_timings(sized, smallest, tmp_path):
    build(tmp_path, f"size = {smallest + 200}", "[search]\nestimate_weight = 40")
    usual, trusting = (Counter(row["block"] for row in table_of(out)) for out in (sized[0], tmp_path / "out"))
    assert (usual["hangul"] > trusting["hangul"], usual["greek"] < trusting["greek"]) == (True, True)


def test_a_token_of_two_languages_counts_for_both_and_takes_one_row(tmp_path, smallest):
    def greek_tokens(languages):
        keys = f"size = {smallest + 200}\nbudget_weights = {{ el = {3 - len(languages)} }}"
        config = write_project(tmp_path, keys)
        with (tmp_path / "corpus.toml").open("a") as manifest:
            manifest.write('[[sources]]\nlanguage = "pnt"\nrole = "text"\nfiles = ["el.txt"]\n')
        build_vocabulary(config, tmp_path / "out", languages=["ko", "ja", *languages])
        return [
            row["languages"]
            for row in table_of(tmp_path / "out")
            if row["origin"] in COMPETING and row["block"] == "greek"
        ]

    doubled, shared = greek_tokens(["el"]), greek_tokens(["el", "pnt"])
    assert set(shared) == {"el,pnt"}
    assert len(shared) == pytest.approx(len(doubled), rel=0.15)


def test_what_the_config_keeps_reserves_and_excludes_counts_within_the_size(sized, smallest, tmp_path):
    rows = table_of(sized[0])
    unwanted = [
        next(row["token"] for row in rows if row["origin"] == origin and len(row["token"].strip("▁")) > 1)
        for origin in ("donor", "word")
    ]
    patterns = ", ".join(f'"^{piece.strip("▁")}$"' for piece in unwanted)
    tables = '[prune]\nkeep = ["emoji", "scripts_without_text"]\n'
    tables += f'[tokens]\nreserve = ["[laughter]"]\nexclude = [{patterns}]'
    assert build(tmp_path, f"size = {smallest + 800}", tables)["size"] == smallest + 800
    pieces = set(pieces_of(tmp_path / "out"))
    assert {"▁мир", "😀😀", "▁[laughter]"} <= pieces
    assert not pieces & set(unwanted)


def test_no_donor(tmp_path, smallest, capsys):
    config = write_project(tmp_path, f"size = {smallest + 200}")
    config.write_text(config.read_text().replace('["donor.json"]', "[]"))
    assert run(capsys, "build", config, "--dry-run")[0] == 0
    assert build_vocabulary(config, tmp_path / "out")["size"] == smallest + 200
    assert "donor" not in {row["origin"] for row in table_of(tmp_path / "out")}


@pytest.mark.parametrize(
    ("keys", "size"), [("", 131072), ("budget = 9", None), ('method = "recipe"', None), ("size = 7", 7)]
)
def test_a_budget_or_the_recipe_does_not_inherit_a_size(tmp_path, keys, size):
    (tmp_path / "mine.toml").write_text(f'extends = "open"\n{keys}')
    assert load_config(tmp_path / "mine.toml").size == size
    assert load_config(tmp_path / "mine.toml", shipped_size=False).size == (7 if size == 7 else None)


@pytest.mark.parametrize("keys", ["budget = 9", 'method = "recipe"'])
def test_a_size_beside_them_is_refused(tmp_path, keys):
    (tmp_path / "mine.toml").write_text(f"size = 50000\n{keys}")
    with pytest.raises(InputError, match="budget"):
        load_config(tmp_path / "mine.toml")


@pytest.mark.parametrize("has_size", [True, False])
def test_a_build_from_an_earlier_one_keeps_its_ids_scores_and_origins(sized, tmp_path, has_size):
    out, before = sized
    keys = 'languages = ["ko"]\n' + f"size = {before['size'] + 80}" * has_size
    after = build(tmp_path, keys, f'earlier = "{out.as_posix()}"')
    assert vocabulary_of(tmp_path / "out")[: before["size"]] == vocabulary_of(out)
    assert [row["origin"] for row in table_of(tmp_path / "out")[: before["size"]]] == [
        row["origin"] for row in table_of(out)
    ]
    assert after["blocks"].items() > before["blocks"].items()
    assert after["blocks"]["hangul-2"][0] >= after["base"]["earlier_tokens"] == before["size"]
    assert after["languages"]["ko"]["cut_rate"] < before["languages"]["ko"]["cut_rate"]
    assert after["size"] == before["size"] + 80 or not has_size
    assert write_head(tmp_path / "out/tokenizer", ["hangul"], tmp_path / "head").blocks[-1] == "hangul-2"
    old, new = (AutoTokenizer.from_pretrained(each / "tokenizer") for each in (out, tmp_path / "out"))
    assert [old.encode(line) for line in toy_lines("el", 20)] == [
        new.encode(line) for line in toy_lines("el", 20)
    ]


def test_only_a_build_can_be_started_from(tmp_path):
    with pytest.raises(InputError, match="extend"):
        build(tmp_path, "", 'earlier = "tokenizer_spm_32k_3.model"')


@pytest.mark.parametrize("language", ["ko", "ja"])
def test_extend_to_a_size(tmp_path, language):
    helium, timings = write_helium(tmp_path), write_timings(tmp_path / "t.jsonl", toy_streams(language))

    def extend(size):
        return extend_vocabulary(
            helium, language, tmp_path / "out", timings=timings, size=size, reserve=["[noise]"]
        )

    size = smallest_size(lambda: extend(1000)) + 120
    summary = extend(size)
    assert summary["size"] == len(pieces_of(tmp_path / "out")) == size
    assert size in summary["size_curve"]["sizes"]
    assert min(int(row["count"]) for row in table_of(tmp_path / "out") if row["origin"] in COMPETING) >= 2
    assert AutoTokenizer.from_pretrained(tmp_path / "out/tokenizer").tokenize("a [noise]")[-1] == "▁[noise]"
    stages = summary["languages"][language]["stages"]
    # A tenth of Japanese's six cut words is less than one, so there the scores may cost one word.
    one_word = 1.001 / summary["languages"][language]["words"] if language == "ja" else 0
    assert stages["export"] <= max(stages["grow"] * 1.1, stages["grow"] + one_word) < stages["characters"]
    assert summary["changed"][language]["changed_share"] > 0.99 > summary["changed"]["en"]["changed_share"]


def test_a_language_far_from_its_target_is_told_that_the_size_stopped_it(tmp_path, smallest):
    korean = build(tmp_path, f"size = {smallest + 5}", "[targets]\nmargin = 0.0001")["languages"]["ko"]
    curve = korean["attempts"][0]["curve"]
    assert korean["select"]["rate"] > curve[-1][1] > korean["select"]["target"]
    assert korean["attempts"][0]["stop"] == "size"
    assert "larger size" in korean["miss_advice"]
