"""Regenerate reports/ from a finished open build, beside other tokenizers. Run by `make report`."""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure
from open_baseline import plain_unigram

from duplex_vocab.build import Build
from duplex_vocab.config import load_config
from duplex_vocab.core.executor import Runner, set_up_process
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import QuietTally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.figures import measure_table
from duplex_vocab.measure.language_data import collect_files
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.word_table import Split, WordTable
from duplex_vocab.report import published
from duplex_vocab.report.charts import change_chart
from duplex_vocab.report.formatting import csv_text, rate
from duplex_vocab.report.pages import report_pages, table_records, write_files
from duplex_vocab.report.plots import colour
from duplex_vocab.report.summary import SavedReport, Summary, load_report

OURS, RIVAL = "Ours", "XLM-R"
PUBLISHED = {
    RIVAL: "FacebookAI/xlm-roberta-base",
    "Qwen3": "Qwen/Qwen3-8B",
    "mBERT": "google-bert/bert-base-multilingual-cased",
    "Whisper": "openai/whisper-base",
}
# Timings that no manifest lists, as most state no terms: each file's name, its source, and what it is.
OUTSIDE = {
    "de.engineeringkiosk": ("EngineeringKiosk/webpage", "a podcast, timed by AssemblyAI"),
    "en.3b1b": ("3b1b/captions", "lectures, timed by Whisper"),
    "hi.youtube": ("Satyarth-2003/Adda-Dashboard", "one live class, timed by YouTube's captions"),
    "ja.jsut_derived": ("sarulab-speech/jsut-label", "read sentences, with words joined from aligned phones"),
    "ko.youtube": ("Jaehoss/youtube-simple", "two talks, timed by YouTube's captions"),
    "zh.lpp": ("dgd45125/LPPxORCxEN-CN", "an audiobook, force-aligned"),
}
SAVED = (
    *("words", "cut", "cut_rate", "floor", "raw_words", "raw_cut", "raw_cut_rate", "raw_floor"),
    *("left_out_share", "byte_fragment_rate", "unknown_rate", "tokens_per_word"),
)
# A kind of timings (`outside`, `measured` or `estimated`), a language, and each tokenizer's figures.
Corpus = dict[str, Any]


def prepared_languages(config: str) -> dict[str, Path]:
    build = Build(load_config(config), config, Runner(Store()))
    next(stage for stage in build.stages() if stage == "prepare")
    return build.languages.prepared


def timings(summary: Summary, prepared: dict[str, Path], rule: Rule) -> Iterator[tuple[str, str, WordTable]]:
    folder = Path(os.environ.get("DUPLEX_VOCAB_MIRROR", ".")).parent / "timings"
    for path in (folder / f"{name}.jsonl" for name in OUTSIDE):
        if path.is_file():
            [(code, table)] = collect_files([path], ReadOptions(), rule, QuietTally()).tables.items()
            yield "outside", code, table
    for code, figures in summary.languages.items():
        kind = "measured" if figures.timing == "measured" else "estimated"
        yield kind, code, Prepared.load(prepared[code]).table.part(Split.EVAL)


def measure_all(
    summary: Summary, prepared: dict[str, Path], rule: Rule, tokenizers: dict[str, Encoder], rivals: list[str]
) -> Iterator[Corpus]:
    """Estimated timings are many, so only the `rivals` are measured on them."""
    for kind, code, table in timings(summary, prepared, rule):
        names = [OURS, *rivals] if kind == "estimated" else tokenizers
        figures = {name: measure_table(table, tokenizers[name], rule) for name in names}
        own = summary.languages[code]
        # With other splits than the build's, the words would not be held out.
        if kind != "outside" and (figures[OURS]["raw_words"], figures[OURS]["raw_cut"]) != (
            own.raw_words,
            own.raw_cut,
        ):
            raise SystemExit(f"The build was not made from today's config: {code} differs. Build it again.")
        yield {"kind": kind, "language": code, "name": own.name, "figures": figures}


def points_above_floor(corpora: Iterable[Corpus], tokenizer: str, raw: bool) -> float:
    value, floor = ("raw_cut_rate", "raw_floor") if raw else ("cut_rate", "floor")
    figures = [corpus["figures"][tokenizer] for corpus in corpora]
    return 100 * mean(each[value] - each[floor] for each in figures)


def dot_plot(corpora: list[Corpus]) -> Figure:
    figure = Figure(figsize=(9, 0.34 * len(corpora) + 1.3), layout="constrained")
    axes, rows = figure.subplots(), range(len(corpora))
    for index, (name, marker) in enumerate(zip(corpora[0]["figures"], "osD^vP", strict=False)):
        points = [points_above_floor([corpus], name, raw=True) for corpus in corpora]
        fill = colour(index) if name == OURS else "none"
        axes.plot(points, rows, marker, color=colour(index), markerfacecolor=fill, label=name)
    axes.set_xscale("symlog", linthresh=0.3)
    ticks = [-0.3, 0, 0.3, 1, 3, 10, 30]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.set_yticks(rows, [f"{each['name']}, {each['kind'].replace('measured', 'eval')}" for each in corpora])
    axes.set(ylim=(len(corpora) - 0.5, -0.5), xlabel="points of raw rate above the floor, on real timings")
    axes.grid(color="#e8ecf0")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return figure


def records(corpora: list[Corpus], stand_in: bool) -> Iterator[dict[str, Any]]:
    for corpus in corpora:
        for name, figures in corpus["figures"].items():
            low, high = figures["raw_interval"]
            yield {
                "timings": corpus["kind"],
                "language": corpus["language"],
                "tokenizer": name,
                **{key: figures[key] for key in SAVED},
                "raw_interval_low": low,
                "raw_interval_high": high,
                "stand_in": stand_in and name == OURS,
            }


def write(summary: Summary, corpora: list[Corpus], sizes: dict[str, int], folder: Path) -> None:
    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    environment.filters |= {"rate": rate, "count": "{:,}".format, "points": "{:z.2f}".format, "mean": mean}
    environment.filters["above_floor"] = points_above_floor
    template = environment.from_string(Path(__file__).with_suffix(".md").read_text("utf-8"))
    overview = report_pages(SavedReport(folder, summary, {}))[0]
    files = {
        "README.md": template.render(
            summary=summary, corpora=corpora, sizes=sizes, outside=OUTSIDE, card=published
        ),
        "build.md": overview.markdown(linked=False),
        "before-after.svg": change_chart(summary) + "\n",
        "languages.csv": csv_text(table_records([overview])["languages"]),
        "comparison.csv": csv_text(list(records(corpora, summary.stand_in))),
    }
    write_files({name: str(text) for name, text in files.items()}, folder)
    dot_plot([each for each in corpora if each["kind"] != "estimated"]).savefig(
        folder / "comparison.png", dpi=110
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=Path("build/open"))
    parser.add_argument("--config", default="open", help="The config that the build was made from.")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "reports")
    arguments = parser.parse_args()
    set_up_process()
    summary, config = load_report(arguments.build).summary, load_config(arguments.config)
    prepared = prepared_languages(arguments.config)

    tokenizers = {OURS: load_encoder(arguments.build / "tokenizer")}
    tokenizers |= {name: load_encoder(hub) for name, hub in PUBLISHED.items()}
    tokenizers["Plain Unigram"] = plain_unigram(prepared, summary.size, Store())
    corpora = list(measure_all(summary, prepared, config.rule, tokenizers, [RIVAL]))
    write(summary, corpora, {name: each.size for name, each in tokenizers.items()}, arguments.out)


if __name__ == "__main__":
    main()
