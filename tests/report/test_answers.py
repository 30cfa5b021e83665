import re
import shlex

import pytest

from duplex_vocab import extend_vocabulary, measure_timings, read_report
from duplex_vocab.cli import _parser
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.splits import HELD_OUT_IN_TEXT
from duplex_vocab.moshi.trainer_config import next_commands
from duplex_vocab.report.findings import mean_curves, next_steps
from duplex_vocab.report.pages import first_screen, write_report
from duplex_vocab.report.recordings import check_screen
from duplex_vocab.report.summary import SavedReport, Summary, load_report
from duplex_vocab.trainset.trainers import TRAINERS
from duplex_vocab.trainset.verdicts import REASONS
from support.recordings import checked, training
from support.reports import csv_rows, hebrew_streams, rendered, saved_figures
from support.toy import run, write_timings


def korean(built, stop="no_gain", whole=None, **figures):
    summary = saved_figures(built)[0]
    own = summary["languages"]["ko"] | figures
    own["attempts"][0]["stop"] = stop
    return Summary.model_validate(summary | {"languages": {"ko": own}} | (whole or {}))


def screen(summary):
    return " ".join(first_screen(summary, "out").split())


def missed(rate, floor):
    return {"cut_rate": rate, "floor": floor, "target": floor + 0.002, "eval_on_target": False}


@pytest.fixture(scope="module")
def extended(built, tmp_path_factory):
    """Hebrew added to the build's own base model."""
    folder = tmp_path_factory.mktemp("extended")
    base, timings = built.parent / "tokenizer_spm_32k_3.model", built.parent / "he.jsonl"
    return extend_vocabulary(base, "he", folder, timings=timings, budget=20)


def test_before_is_the_base_model_alone(built, extended):
    languages = saved_figures(built)[0]["languages"]
    assert languages["he"]["before"] == extended["languages"]["he"]["before"]
    assert languages["he"]["before"]["cut_rate"] == extended["languages"]["he"]["stages"]["base"]
    assert (
        languages["ja"]["before"]["cut_rate"] > 10 * languages["ja"]["stages"]["base"]
    )  # the donor knows it
    for row in csv_rows(built / "report/tables/verdicts.csv"):
        own = languages[row["language"]]
        assert (float(row["before"]), float(row["now"])) == (own["before"]["cut_rate"], own["cut_rate"])
        assert float(row["fixable"]) + float(row["only_fit"]) == pytest.approx(own["cut_rate"])


def test_a_summary_that_never_measured_the_base_model_gives_no_figure_for_it(built, tmp_path):
    summary, details = saved_figures(built)
    for figures in summary["languages"].values():
        del figures["before"]
    page = (rendered(tmp_path, summary, details) / "README.md").read_text("utf-8")
    assert "| [Korean](ko.md) | **not yet** | n/a |" in page and "were cut before" not in page


def test_under_the_raw_objective_every_figure_beside_the_target_is_raw(built, tmp_path):
    summary, details = saved_figures(built)
    own = summary["languages"]["ko"]
    own |= {"raw_cut_rate": 0.3, "raw_floor": 0.1, "before": own["before"] | {"raw_cut_rate": 0.9}}
    folder = rendered(tmp_path, summary | {"objective": "raw", "languages": {"ko": own}}, details)
    (row,) = csv_rows(folder / "tables/verdicts.csv")
    rates = [float(row[key]) for key in ("before", "now", "fixable", "only_fit")]
    assert rates == pytest.approx([0.9, 0.3, 0.2, 0.1])
    assert "90.00% of words were cut before. Now 30.00% are." in (folder / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("figures", "stop", "verdict", "first_step"),
    [
        ({"eval_on_target": True}, "target", "Yes.", "--mode fit"),
        (missed(0.06, 0.057), "no_gain", "Nearly,", "--mode fit"),
        (missed(0.15, 0.08), "no_gain", "Not yet.", "--text MORE_TEXT"),
        (missed(0.006, 0.001), "no_candidates", "Not yet.", "--text MORE_TEXT"),
        (missed(0.1, 0.001), "budget", "Not yet.", "--budget"),
        ({"timing": "borrowed", "eval_on_target": True}, "target", "There is no telling", "adapt RECORDINGS"),
    ],
)
def test_the_advice_follows_from_what_is_still_lost(built, figures, stop, verdict, first_step):
    summary = korean(built, stop, {"kind": "extend"}, **figures)
    assert f"good enough? {verdict}" in screen(summary)
    steps = next_steps(summary, "my folder")
    assert first_step in steps[0].command
    for step in steps:
        _parser().parse_args(shlex.split(step.command)[1:])


def test_a_larger_budget_counts_the_donors_rows_too(built):
    summary = korean(built, "budget", {"kind": "extend"}, **missed(0.1, 0.001))
    summary.languages["ko"].attempts[0].tokens = 20_000
    words = shlex.split(next_steps(summary, "out")[0].command)
    assert int(words[words.index("--budget") + 1]) > 20_000


def test_a_short_search_over_several_languages_gets_no_curve_of_made_up_sizes(built):
    summary = load_report(built).summary.model_copy(update={"size_curve": None})
    assert mean_curves(summary.model_copy(update={"method": "recipe"}))
    assert not mean_curves(summary.model_copy(update={"method": "search"}))


@pytest.mark.parametrize(
    ("rates", "option"), [([0.3, 0.1, 0.05, 0.012, 0.01], "--size 400"), ([0.3, *[0.1] * 4], "--text")]
)
def test_with_a_size_the_advice_follows_the_curve(built, rates, option):
    curve = {
        "sizes": [100, 200, 300, 400, 500],
        "languages": {"ko": rates},
        "floors": {"ko": 0},
        "mean": rates,
    }
    summary = korean(
        built, whole={"kind": "extend", "size": 200, "size_asked": 200, "size_curve": curve}, **missed(0.1, 0)
    )
    assert option in next_steps(summary, "out")[0].command


def test_a_stand_in_is_never_good_enough(built):
    summary = korean(built, whole={"stand_in": True}, eval_on_target=True)
    assert "good enough? Not for Moshi:" in screen(summary) and "next? Build again on" in screen(summary)


def test_an_estimate_gets_no_pass_or_fail(built):
    tables = built / "report/tables"
    verdicts = {row["language"]: (row["verdict"], row["goal"]) for row in csv_rows(tables / "verdicts.csv")}
    assert verdicts["el"] == verdicts["ja"] == ("estimate only", "") != verdicts["ko"]
    greek = next(row for row in csv_rows(tables / "languages.csv") if row["language"] == "el")
    assert greek["on_eval"] == greek["on_select"] == ""
    assert "Good enough?" not in (built / "report/el.md").read_text("utf-8")
    assert "Good enough?" in (built / "report/ko.md").read_text("utf-8")


def test_the_console_fits_100_columns(built):
    summary = saved_figures(built)[0]
    worst = summary["languages"]["ko"] | missed(1, 0.9) | {"raw_cut_rate": 1, "left_out_share": 1}
    summary["languages"]["zh-Hant-TW"] = worst
    for kind in ("build", "extend"):
        text = first_screen(Summary.model_validate(summary | {"kind": kind}), "some/long/folder/" * 3)
        assert 90 < max(map(len, text.splitlines())) <= 100


def test_the_recipe_gives_the_rate_after_each_batch(built):
    own = saved_figures(built)[0]["languages"]["ko"]
    rows = [row for row in csv_rows(built / "report/tables/batches.csv") if row["language"] == "ko"]
    assert [float(row["rate"]) for row in rows] == [rate for _, rate in own["attempts"][0]["curve"]]
    assert sum(int(row["tokens"]) for row in rows[1:]) == own["attempts"][0]["tokens"]
    last = {row["batch"]: float(row["rate"]) for row in rows}
    tiers = last.keys() & {"words", "subwords"}
    assert tiers and all(last[tier] == own["select"]["stages"][tier] for tier in tiers)


def test_the_size_curve_gives_each_size_its_parameters(built, tmp_path):
    summary, details = saved_figures(built)
    rates = {"ko": [0.4, 0.2], "he": [0.2, 0.0], "el": [0.5, 0.5], "ja": [0.3, 0.1]}
    curve = {"sizes": [100, summary["size"]], "languages": rates, "floors": dict.fromkeys(rates, 0)}
    folder = rendered(tmp_path, summary | {"size_curve": curve | {"mean": [0.35, 0.2]}}, details)
    small, made = csv_rows(folder / "tables/size_curve.csv")
    assert (small["parameters"], small["built"], made["built"]) == ("921600", "", "this one")
    assert [float(made[key]) for key in ("measured_rate", "borrowed_rate")] == [0.1, 0.3]


@pytest.mark.parametrize("recordings", [10, 1])
def test_the_costs_of_shift_and_fit_are_those_of_the_held_out_words(built, tmp_path, recordings):
    """The recordings are alike, so held-out ones cost what all do. A lone one is split by stretches."""
    words = hebrew_streams()[0].words
    if recordings == 1:
        words = [
            (text, start + 100 * lap, end + 100 * lap) for lap in range(30) for text, start, end in words
        ]
    timings = tmp_path / "he.jsonl"
    write_timings(timings, [Stream(f"copy{index}", "he", words) for index in range(recordings)])
    base = built.parent / "tokenizer_spm_32k_3.model"
    own = extend_vocabulary(base, "he", tmp_path / "out", timings=timings, budget=40)["languages"]["he"]
    whole, moves = measure_timings(timings, tmp_path / "out/tokenizer"), own["moves"]
    rows = {row["mode"]: row for row in csv_rows(tmp_path / "out/report/tables/placing.csv")}
    assert int(rows["overwrite"]["tokens_lost"]) == own["overwrite"]["tokens_lost"] > 0
    assert 0 < moves["shift"]["furthest_ms"] <= whole["shift"]["max_delay_ms"]
    assert 0 < moves["fit"]["furthest_ms"] <= whole["shift"]["max_delay_ms"]
    if recordings > 1:
        assert float(rows["fit"]["moved_rate"]) == pytest.approx(whole["fit"]["moved_rate"])
        assert float(rows["shift"]["moved_rate"]) == pytest.approx(whole["shift"]["late_rate"])


def test_a_leak_and_a_models_words_are_on_the_first_screen_and_the_card(built, tmp_path):
    summary, details = saved_figures(built)
    summary["languages"]["ko"] |= {
        "warnings": [f"{HELD_OUT_IN_TEXT}: it has 90%."],
        "transcribed_words": 1234,
    }
    folder = rendered(tmp_path, summary, details)
    top = (folder / "README.md").read_text("utf-8").partition("## Languages")[0]
    console = screen(load_report(folder).summary)
    for text in (
        top,
        console,
        *((folder / n).read_text("utf-8") for n in ("MODEL_CARD.md", "ko.md")),
    ):
        assert "The rates may be too good" in text and "1,234 timed words of Korean are a model's" in text
    assert "a model's and not" not in (folder / "he.md").read_text("utf-8")


@pytest.mark.parametrize("measured", [True, False])
def test_a_report_of_adapt_leads_with_its_proof(built, tmp_path, measured):
    changes = {"kind": "adapt", "training": training(checkpoint=measured)}
    summary = korean(built, whole=changes | ({} if measured else {"languages": {}}), eval_on_target=True)
    write_report(SavedReport(tmp_path, summary, {}))
    read_back = load_report(tmp_path).summary
    assert read_back.training == summary.training
    assert "The training files lose no token." in screen(read_back)
    assert f"next? {'Train.' if measured else 'Give your model the new tokens.'}" in screen(read_back)
    costs = read_report(tmp_path).table("placing")
    assert costs[["tokens_lost", "moved_rate"]].values.tolist() == [[60, 0], [0, 0.1], [0, 0.05]]
    assert "replayed on their 1,200 tokens" in screen(read_back)


@pytest.mark.parametrize(
    ("credit", "header", "row"),
    [
        ("Made up", "# licence: CC-BY-NC-SA-4.0\n", "CC-BY-NC-SA-4.0 | **non-commercial** | Made up |"),
        ("Made up, CC BY-NC-SA", "", "see the credit | **non-commercial** | Made up, CC BY-NC-SA |"),
    ],
)
def test_a_word_tables_terms_reach_the_model_card(built, tmp_path, capsys, credit, header, row):
    table, timings = tmp_path / "he.words.tsv", built.parent / "he.jsonl"
    assert not run(
        capsys, "table", "--timings", timings, "--language", "he", "--out", table, "--credit", credit
    )[0]
    table.write_text(table.read_text("utf-8").replace("# credit", f"{header}# credit"), "utf-8")
    extend_vocabulary(built.parent / "tokenizer_spm_32k_3.model", "he", tmp_path, timings=table, budget=0)
    card = (tmp_path / "report/MODEL_CARD.md").read_text("utf-8")
    assert f"| word table (he) | word table | {row}" in card and "shared alike: word table (he)." in card
    assert "before you publish: the extended tokenizer." in card


def adapted(built, facts, **figures):
    return korean(built, "budget", {"kind": "adapt", "training": facts}, **figures)


@pytest.mark.parametrize(
    ("left_out", "repaired", "answer", "cause"),
    [
        ({}, {}, "Yes: 16.7 min of 16.7 min are kept.", None),
        ({"copy": 300, "asked": 300}, {"split_by_turns": 400}, "Yes: 6.7 min of 16.7 min", None),
        ({"asked": 900}, {"echo": 50}, "Yes: 1.7 min of 16.7 min are kept, but many", "echo"),
        ({"echo": 20}, {}, "Yes: 16.3 min of 16.7 min", None),
        ({"echo": 50, "mono": 150}, {}, "Yes, but only 13.3 min of 16.7 min", "mono"),
        ({"too_little_left": 400, "echo": 200}, {}, "Not yet: only 6.7 min of 16.7 min", "echo"),
        ({"echo": 20}, {"wrong_words": 500}, "Yes: 16.3 min of 16.7 min are kept, but many", "wrong_words"),
    ],
)
def test_adapt_blames_the_recordings_faults_before_the_vocabulary(built, left_out, repaired, answer, cause):
    summary = adapted(built, checked(left_out, repaired), **missed(0.1, 0.001))
    assert f"Can I train on this? {answer}" in screen(summary)
    assert all(REASONS[key].phrase in screen(summary) for key in left_out | repaired)
    first, *others = next_steps(summary, "out")
    assert (REASONS[cause].advice if cause else "growth stopped") in first.why
    assert not any("--budget" in step.command for step in others)


def test_unreadable_files_count_though_their_length_is_not_known(built, tmp_path):
    facts = checked({"unreadable": 0}, recordings_by_reason={"unreadable": 2})
    assert "but many faults were found" in screen(adapted(built, facts))
    assert next_steps(adapted(built, facts), "out")[0].why.startswith("Unreadable (2 recordings).")
    assert "Not as it is: 2 recordings cannot be read." in check_screen(facts, tmp_path)


def test_adapt_leads_with_its_answer_and_gives_no_rate_of_a_few_words(built):
    text = screen(adapted(built, checked(), raw_words=7))
    assert text.startswith("Can I train on this?") and "were cut before" not in text
    assert "were cut before" in screen(adapted(built, checked()))


@pytest.mark.parametrize("options", [[], ["--language", "ko", "--timings", "TIMINGS", "--budget", "7"]])
def test_the_next_adapt_keeps_the_options_of_this_one(built, options):
    """A summary without options still lists its timings among its sources."""
    command = next_steps(adapted(built, checked(options=options), **missed(0.1, 0.001)), "out")[0].command
    words = shlex.split(command)
    assert "--timings TIMINGS" in command and "--fresh-vocabulary" in words
    assert words.count("--budget") == 1 and int(words[words.index("--budget") + 1]) > 1000


@pytest.mark.parametrize("outgrown", [False, True])
def test_a_kept_vocabulary_is_renumbered_only_once_it_is_outgrown(built, outgrown):
    facts = checked(vocabulary_kept=True, vocabulary_outgrown=outgrown, checkpoint=True)
    text = screen(adapted(built, facts, **missed(0.1, 0.001)))
    assert "no id changed" in text and ("--fresh-vocabulary" in text) == outgrown


def test_adapt_states_its_own_head_and_whose_words_a_model_wrote(built, tmp_path):
    summary = adapted(built, checked(vocabulary_kept=True), transcribed_words=11)
    write_report(SavedReport(tmp_path, summary, {}))
    page = (tmp_path / "README.md").read_text("utf-8")
    assert f"the opening id are {summary.size}." in page and summary.size != summary.head_rows
    assert "11 timed words of Korean in the run that made the tokenizer are a model's" in page


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_trainers_commands_can_be_pasted_from_the_terminal(built, trainer):
    out = "/data/Ann's calls --new"
    text = first_screen(adapted(built, checked(trainer=trainer), eval_on_target=True), out)
    pasted = re.sub(r" \\\n +", " ", text)
    assert all(each.command in pasted for each in next_commands(trainer, out))


def test_a_language_has_one_floor_though_running_text_can_lie_under_it(built):
    """The part that only `fit` mends is then the whole rate."""
    summary = korean(built, cut_rate=0.0041, floor=0.0049, eval_on_target=True)
    assert "one token a word would cut 0.49%" in screen(summary)
    assert "floor" not in screen(summary).partition("What do I do next?")[0]


def test_a_curve_over_a_few_tokens_is_not_drawn(built, tmp_path):
    summary, details = saved_figures(built)
    rates = dict.fromkeys(summary["languages"], (0.2, 0.1))
    for span, drawn in ((40, False), (4000, True)):
        curve = {"sizes": [summary["size"], summary["size"] + span], "mean": [0.2, 0.1], "languages": rates}
        summary["size_curve"] = curve | {"floors": dict.fromkeys(rates, 0)}
        for figures in summary["languages"].values():
            figures["attempts"] = [
                figures["attempts"][0] | {"tokens": span, "curve": [[0, 0.2], [span, 0.1]]}
            ]
        page = (rendered(tmp_path, summary, details) / "index.html").read_text("utf-8")
        assert ("against tokens, and the" in page) == ("select against tokens added" in page) == drawn


def test_no_size_curve_is_guessed_for_a_budget_that_languages_shared(built):
    summary = saved_figures(built)[0] | {"size_curve": None}
    assert mean_curves(Summary.model_validate(summary))
    summary["settings"]["budget"] = 100
    assert not mean_curves(Summary.model_validate(summary))


def test_text_that_encodes_to_padding_cannot_be_trained_on(built):
    facts = checked(reads_as_padding=True)
    assert "Can I train on this? Not with this tokenizer" in screen(korean(built, whole={"training": facts}))
    assert "Not as it is" in check_screen(facts, built)
