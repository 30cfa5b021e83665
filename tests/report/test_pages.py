import json
import re
import shutil
import tomllib

import pytest
import yaml
from markdown_it import MarkdownIt

from duplex_vocab import InputError, build_vocabulary, extend_vocabulary, read_report
from duplex_vocab.report.formatting import rate, visible
from duplex_vocab.report.summary import STAND_IN_WARNING
from support.reports import HOSTILE, csv_rows, rendered, saved_figures, with_text
from support.toy import files_of, run

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def text_of(path):
    return path.read_text("utf-8")


def structure(path):
    """A Markdown file's elements in order, without their text."""
    tokens = [each for token in MARKDOWN.parse(text_of(path)) for each in (token, *(token.children or []))]
    return [token.type for token in tokens if token.type not in ("text", "code_inline")]


def test_the_csv_holds_the_saved_figures_unrounded(built):
    summary, details = saved_figures(built)
    rows = {row["language"]: row for row in csv_rows(built / "report/tables/languages.csv")}
    assert rows.keys() == {"ko", "he", "el", "ja"}
    for code, figures in summary["languages"].items():
        for key in ("cut_rate", "raw_cut_rate", "left_out_share", "floor", "target", "byte_fragment_rate"):
            assert float(rows[code][key]) == figures[key]
        assert [float(rows[code][f"interval_{end}"]) for end in ("low", "high")] == figures["interval"]
        assert {tier: int(rows[code][tier]) for tier in figures["tiers"]} == figures["tiers"]
        assert rows[code]["timing"] == figures["timing"]
    curves = [row for row in csv_rows(built / "report/tables/curves.csv") if row["language"] == "ko"]
    attempts = summary["languages"]["ko"]["attempts"]
    assert {row["method"] for row in curves} == {"words first", "subwords first"}
    assert [[int(row["tokens"]), float(row["rate"])] for row in curves] == attempts[0]["curve"] + attempts[1][
        "curve"
    ]
    removed = {
        row["rule"].replace(" ", "_"): int(row["tokens"])
        for row in csv_rows(built / "report/tables/removed.csv")
    }
    assert removed == summary["pruning"]["removed"] != {}
    words = [
        row["word"]
        for row in csv_rows(built / "report/tables/most_cut_before.csv")
        if row["language"] == "he"
    ]
    assert words == [entry["word"] for entry in details["he"]["most_cut"]["before"]] != []


def test_every_table_of_the_html_is_also_a_csv_file(built):
    clouds = {"added", "likely_names", "rare", "near_duplicates"}
    names = set(re.findall(r"<table data-name=(\w+)", text_of(built / "report/index.html")))
    assert names == {path.stem for path in (built / "report/tables").iterdir()} - clouds


def test_a_cut_rate_never_comes_without_the_raw_rate_and_the_share_left_out(built):
    headers = [csv_rows(path)[0].keys() for path in (built / "report/tables").iterdir()]
    with_rates = [keys for keys in headers if "cut_rate" in keys]
    assert len(with_rates) >= 4
    assert all({"raw_cut_rate", "left_out_share"} <= keys for keys in with_rates)


def test_a_language_page_gives_each_stage(built):
    figures = saved_figures(built)[0]["languages"]["ko"]
    page = text_of(built / "report/ko.md")
    assert {"base", "characters", "words", "subwords", "prune", "export"} <= figures["stages"].keys()
    for stage, value in figures["stages"].items():
        assert f"| {stage} | {100 * value:.2f}% | {100 * figures['raw_stages'][stage]:.2f}% |" in page


def test_medians_keep_measured_and_estimated_languages_apart(built):
    languages = saved_figures(built)[0]["languages"]
    rows = {
        row["timing"]: float(row["raw_cut_rate"]) for row in csv_rows(built / "report/tables/results.csv")
    }
    for timing, codes in {"measured": ("ko", "he"), "borrowed": ("el", "ja")}.items():
        assert rows[timing] == pytest.approx(sum(languages[code]["raw_cut_rate"] for code in codes) / 2)


def test_estimates_and_stand_ins_are_labelled_wherever_their_figures_are(built, tmp_path):
    assert "Timings are borrowed, not measured" in text_of(built / "report/el.md")
    assert "not measured" not in text_of(built / "report/ko.md")
    assert not any(b"STAND-IN" in content for content in files_of(built / "report").values())
    summary, details = saved_figures(built)
    folder = rendered(tmp_path, summary | {"stand_in": True}, details)
    assert all(STAND_IN_WARNING in text_of(path) for path in folder.glob("*.md"))
    rows = [row for path in folder.glob("tables/*") for row in csv_rows(path)]
    assert {row["stand_in"] for row in rows} == {"True"}
    assert {row["timing"] for row in rows if row.get("language") == "el"} == {"borrowed"}
    shown_in_notebook = read_report(folder).show("stages", "el")._repr_html_()
    assert "stand-in base" in shown_in_notebook and "borrowed timings" in shown_in_notebook


def test_what_qualifies_a_rate_is_on_the_language_page(built, tmp_path):
    summary, details = saved_figures(built)
    summary["base"]["unknown_rate"] = 0.05
    summary["languages"]["ja"] |= {
        "encoding": "per_word",
        "warnings": ["One recording."],
        "left_out_share": 0.4,
    }
    page = text_of(rendered(tmp_path, summary, details) / "ja.md")
    for text in ("5.00% of the base's tokens", "encoded one by one", "One recording.", "counts only 60.00%"):
        assert text in page and text not in text_of(built / "report/ja.md")
    assert "- Japanese: One recording." in text_of(tmp_path / "README.md")


def test_a_rate_of_nothing_counted_is_no_zero(built, tmp_path):
    summary, details = saved_figures(built)
    summary["languages"]["ko"] |= dict.fromkeys(
        ("cut_rate", "raw_cut_rate", "left_out_share", "rare_token_share")
    )
    assert "- **n/a** cut rate" in text_of(rendered(tmp_path, summary, details) / "ko.md")
    assert [rate(value) for value in (None, 0, 1e-6, 0.0123)] == ["n/a", "0.00%", "<0.01%", "1.23%"]


def test_the_model_card_credits_every_source_and_names_their_limits(built, tmp_path):
    summary, details = saved_figures(built)
    next(each for each in summary["sources"] if each["name"] == "toy")["licence"] = "CC-BY-ND-4.0"
    summary["languages"]["no"] = summary["languages"]["ko"]
    _, front, card = text_of(rendered(tmp_path, summary, details) / "MODEL_CARD.md").split("---\n", 2)
    assert yaml.safe_load(front)["language"] == ["el", "he", "ja", "ko", "no"]
    assert (
        "[shalom](https://example.org/shalom) | timings | CC-BY-NC-SA-4.0 | **non-commercial** | Made up"
        in card
    )
    assert "forbid commercial use.** Built on shalom." in card
    assert "shared alike: shalom." in card and "adapted from them: toy." in card
    assert "before you publish: donor, tokenizer_spm_32k_3." in card
    assert "CLDR" in card


def test_the_recipe_stands_beside_the_published_figures_and_says_what_compares(built, tmp_path):
    def compared(summary):
        folder = rendered(tmp_path, summary, {}) / "tables"
        totals = {row["figure"]: row for row in csv_rows(folder / "published_totals.csv")}
        return totals, {row["language"]: row for row in csv_rows(folder / "published_languages.csv")}

    summary = saved_figures(built)[0]
    totals, languages = compared(summary)
    assert {row["comparable"] for row in totals.values()} == {
        "no: the base is not Helium",
        "no: other corpora",
    }
    assert (totals["after export"]["ours"], totals["pruned"]["theirs"]) == (str(summary["size"]), "30685")
    assert int(languages["ko"]["words"]) == summary["languages"]["ko"]["tiers"]["words"]
    assert languages["ko"]["their_characters"] == "2432"
    assert languages["ko"]["tier_1_comparable"] == "no: another donor"
    assert languages["ko"]["comparable"] == "no: other corpora"

    summary["base"]["model_tokens"] = 32_000
    summary["sources"] = [summary["sources"][0] | {"name": name} for name in ("qwen3", "yodas2")]
    totals, languages = compared(summary)
    assert [totals[key]["comparable"] for key in ("after base", "pruned")] == ["yes", "no: fewer languages"]
    assert [languages[code]["comparable"] for code in ("ko", "ja")] == ["roughly", "no: other timings"]


def test_the_saved_settings_reproduce_the_build(built, tmp_path):
    shutil.copytree(built.parent, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    shutil.copy(built / "report/settings.toml", tmp_path)
    build_vocabulary(tmp_path / "settings.toml", tmp_path / "again")
    assert files_of(tmp_path / "again/tokenizer") == files_of(built / "tokenizer")


def test_an_extension_for_the_raw_rate_says_so(built, tmp_path):
    base = built.parent / "tokenizer_spm_32k_3.model"
    summary = extend_vocabulary(base, "he", tmp_path, timings=built.parent / "he.jsonl", objective="raw")
    overview = text_of(tmp_path / "report/README.md")
    assert "Target (raw)" in overview and "tokenizes differently" in overview
    assert "% (raw). The target is" in text_of(tmp_path / "report/he.md")
    assert tomllib.loads(text_of(tmp_path / "report/settings.toml")) == summary["settings"]


@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_outside_stays_text_in_markdown_and_csv(built, tmp_path, text):
    plain = rendered(tmp_path / "plain", *with_text(built, "plain"))
    hostile = rendered(tmp_path / "hostile", *with_text(built, text))
    for path in plain.glob("*.md"):
        assert structure(hostile / path.name) == structure(path)
    spans = [
        each.content for token in MARKDOWN.parse(text_of(hostile / "he.md")) for each in token.children or []
    ]
    assert visible(text) in spans
    cells = [cell for path in hostile.glob("tables/*") for row in csv_rows(path) for cell in row.values()]
    assert any(visible(text) in cell for cell in cells)
    assert all(cell[1:].isdecimal() for cell in cells if cell.startswith(tuple("=+-@")))


def test_joiners_stay_in_words_and_marks_get_a_base():
    assert visible("می\u200cروم") == "می\u200cروم"
    assert visible("ශ්\u200dරී") == "ශ්\u200dරී"
    assert [visible(each) for each in ("ि", "\u200c", "a\u202eb")] == ["◌ि", "\\u200c", "a\\u202eb"]


def test_report_writes_the_same_pages_again(built, tmp_path, capsys):
    assert run(capsys, "report", built, "--out", tmp_path)[0] == 0
    pages = {
        name: content for name, content in files_of(built / "report").items() if not name.endswith(".json")
    }
    assert files_of(tmp_path) == pages


def test_a_summary_alone_gives_pages_without_corpus_text(built, tmp_path, capsys):
    shutil.copy(built / "report/summary.json", tmp_path)
    assert run(capsys, "report", tmp_path / "summary.json")[0] == 0
    assert "Cut rate by stage" in text_of(tmp_path / "he.md")
    assert not re.search("[א-ת]", text_of(tmp_path / "index.html"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "has the newer format 99"),
        ({"languages": {"../x": {}}}, "Bad value '../x' for 'languages'"),
        ({"languages": {"ko": {}}}, "'languages.ko.cut' is missing"),
        ({"objective": "Raw"}, "'objective'. It should be 'cut' or 'raw'"),
        ({"size": float("nan")}, "a value is out of range"),
        ({"sizes": {"other": 1}}, "there is no stage 'other'"),
        (None, "line 1: Not valid JSON"),
    ],
)
def test_report_refuses_what_it_cannot_read_and_writes_nothing(built, tmp_path, capsys, change, message):
    (tmp_path / "summary.json").write_text(json.dumps(saved_figures(built)[0] | change) if change else "oops")
    status, _, error = run(capsys, "report", tmp_path)
    assert status == 1 and message in error
    assert list(files_of(tmp_path)) == ["summary.json"]


@pytest.mark.parametrize("order", [("words", "subwords"), ("subwords", "words")])
def test_a_summary_with_sorted_keys_keeps_its_stages_in_order(built, tmp_path, order):
    summary = saved_figures(built)[0]
    summary["languages"]["ko"]["attempts"][0]["name"] = f"{order[0]} first"
    (tmp_path / "summary.json").write_text(json.dumps(summary, sort_keys=True))
    report = read_report(tmp_path)
    assert report.summary == summary
    stages = report.table("stages", "ko")["stage"].tolist()
    assert stages == ["base", "characters", *order, "grow", "score", "prune", "export"]
    for name in ("sizes", "blocks"):
        assert report.table(name).equals(read_report(built).table(name))


def test_read_report_gives_tables_and_the_vocabulary(built):
    report = read_report(built)
    stages = report.table("stages", "iw")
    assert (
        dict(zip(stages["stage"], stages["cut_rate"], strict=True))
        == report.summary["languages"]["he"]["stages"]
    )
    pieces = [piece for piece, _ in json.loads(text_of(built / "tokenizer/tokenizer.json"))["model"]["vocab"]]
    assert report.vocabulary()["token"].tolist() == pieces
    with pytest.raises(InputError, match=r"no section 'nothing'\. It has: result, stages"):
        report.show("nothing", "ko")
