"""Regenerate reports/ from a finished open build. Run by `make report`."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from open_baseline import SIZE_STEP, WORDS_A_LANGUAGE
from open_card import CARD, beside_the_card
from open_comparison import (
    OURS,
    OUTSIDE,
    Results,
    load_tokenizers,
    on_eval,
    on_outside_corpora,
    prepared_languages,
)
from open_size import RIVAL, above_floor_table, estimated_losses, sizes_table

from duplex_vocab.cli.options import save_plot
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.report.as_csv import records_csv, table_records
from duplex_vocab.report.as_markdown import blocks_markdown, page_markdown
from duplex_vocab.report.cautions import notices
from duplex_vocab.report.comparison import Comparison
from duplex_vocab.report.document import Block, Column, Items, Table, Text, rate
from duplex_vocab.report.overview import change_figure, description, overview_page
from duplex_vocab.report.plots import colour
from duplex_vocab.report.render import banner
from duplex_vocab.report.summary import load_report

REPORTS = Path(__file__).parent.parent / "reports"
RATES = ("cut_rate", "raw_cut_rate", "left_out_share", "floor", "byte_fragment_rate", "unknown_rate")


def pair(figures: dict[str, Any]) -> str:
    return f"{rate(figures['cut_rate'])} / {rate(figures['raw_cut_rate'])}"


def rates_table(results: Results, names: dict[str, str], caption: str) -> Table:
    tokenizers = list(next(iter(results.values())))
    shared = [
        Column("words", "Words", "count"),
        Column("left_out_share", "Left out", "rate"),
        Column("floor", "Floor", "rate"),
    ]
    rows = []
    for code, own in results.items():
        facts = [own[OURS][column.key] for column in shared]
        rows.append([names[code], *facts, *map(pair, own.values())])
        if "encodings" in own[OURS]:
            alone = (pair(each["encodings"]["per_word"]) for each in own.values())
            rows.append([f"{names[code]}, word by word", *facts, *alone])
    columns = [Column("language", "Language"), *shared, *(Column(name, name) for name in tokenizers)]
    return Table("comparison", columns, rows, caption)


def means_table(corpora: list[dict[str, Any]], tokenizers: dict[str, Encoder]) -> Table:
    titles = ("Cut rate", "Raw rate", "Left out", "Floor", "Byte fragments", "Unknown tokens")
    columns = [
        Column("tokenizer", "Tokenizer"),
        Column("size", "Size", "count"),
        *(Column(key, title, "rate") for key, title in zip(RATES, titles, strict=True)),
        Column("tokens_per_word", "Tokens a word", "decimal"),
        Column("fewest", "Cuts fewest on", "count"),
    ]
    rows = [
        [
            name + " (stand-in base)" * encoder.stand_in,
            encoder.size,
            *(mean(own[name][column.key] for own in corpora) for column in columns[2:-1]),
            sum(own[name]["cut"] == min(each["cut"] for each in own.values()) for own in corpora),
        ]
        for name, encoder in tokenizers.items()
    ]
    caption = f"Means over the {len(corpora)} sets of timings below. A tie for fewest counts for each."
    return Table("means", columns, rows, caption)


def losses_table(named: dict[str, dict[str, Any]]) -> Table:
    columns = [
        Column("timings", "Timings"),
        Column("words", "Words", "count"),
        Column("cut", "Ours cuts", "count"),
        Column("fewest", "The fewest", "count"),
        Column("by", "By"),
    ]
    rows = []
    for title, own in named.items():
        fewest = min(each["cut"] for each in own.values())
        if fewest < own[OURS]["cut"]:
            best = ", ".join(name for name, each in own.items() if each["cut"] == fewest)
            rows.append([title, own[OURS]["words"], own[OURS]["cut"], fewest, best])
    caption = "Where another tokenizer cuts fewer words than ours."
    return Table("losses", columns, rows, caption)


def dot_plot(named: dict[str, dict[str, Any]], stand_in: bool) -> Figure:
    figure = Figure(figsize=(9, 0.34 * len(named) + 1.3), layout="constrained")
    axes, rows = figure.subplots(), range(len(named))
    floors = [own[OURS]["floor"] for own in named.values()]
    axes.plot(floors, rows, "|", color="#444444", markersize=15, label="floor")
    for index, (name, marker) in enumerate(zip(next(iter(named.values())), "osD^vP", strict=True)):
        label = name + " (stand-in base)" * (stand_in and name == OURS)
        size, fill = (8, colour(index)) if name == OURS else (6, "none")
        rates = [own[name]["cut_rate"] for own in named.values()]
        axes.plot(
            rates,
            rows,
            marker,
            color=colour(index),
            markerfacecolor=fill,
            markersize=size,
            label=label,
            clip_on=False,
        )
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.4)
    axes.set_xticks([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.set_yticks(rows, list(named))
    axes.set(
        xlim=(0, None), ylim=(len(named) - 0.5, -0.5), xlabel="cut rate at 80 ms, on held-out real timings"
    )
    axes.grid(color="#e8ecf0")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        loc="outside upper center", ncols=7, frameon=False, fontsize=9, columnspacing=1, handletextpad=0.2
    )
    return figure


def at_frame_length(outside: Comparison | None, frame_ms: int) -> Results:
    return {
        code: {each["tokenizer"]: each for each in results if each["frame_ms"] == frame_ms}
        for code, results in (outside.by_language() if outside else {}).items()
    }


def comparison_records(
    held_out: Results, estimated: Results, outside: Comparison | None, summary: dict[str, Any]
) -> list[dict[str, Any]]:
    entries = [
        (kind, code, name, summary["frame_ms"], figures)
        for kind, results in (("eval", held_out), ("eval, estimated", estimated))
        for code, own in results.items()
        for name, figures in own.items()
    ]
    entries += [
        ("outside", code, each["tokenizer"], each["frame_ms"], each)
        for code, results in (outside.by_language() if outside else {}).items()
        for each in results
    ]
    keys = ("words", "cut", "raw_words", "raw_cut", *RATES, "tokens_per_word")
    return [
        dict(zip(("timings", "language", "tokenizer", "frame_ms"), context, strict=True))
        | {key: figures[key] for key in keys}
        | dict(zip(("interval_low", "interval_high"), figures["interval"], strict=True))
        | {"stand_in": summary["stand_in"] and context[2] == OURS}
        for *context, figures in entries
    ]


def method_notes() -> list[Block]:
    notes = [
        "Plain Unigram is SentencePiece's own trainer on our `train` words, sampled down to "
        f"{WORDS_A_LANGUAGE:,} a language, with byte fallback, single digits and no normalization. It is "
        f"trained at the next multiple of {SIZE_STEP:,} and trimmed to our size. It spends every id on this "
        "speech and text, where ours keeps the base model's 32,000 and every standard character.",
        "By default SentencePiece never joins letters and punctuation, so `it's` takes three tokens in the "
        "plain Unigram, and in XLM-R. That costs both much in languages that write apostrophes or hyphens.",
        "Much of our text is lists of lower-case words. Ours and the plain Unigram therefore split "
        "capitalized words more often than the others do.",
        "Ours was grown on the same kind of estimate that the estimated languages are measured on, which "
        "favours it there.",
        "An unknown token fits its frame and loses the word, which flatters XLM-R and mBERT.",
        "`eval` holds other recordings of the corpora that ours and the plain Unigram trained on, which "
        "favours both. In ZeroSpeech's Mandarin, several speakers also read the same sentences.",
        "The outside corpora gave the build no word, and borrowed timings no duration.",
        "In running text a token can span two words, so Japanese and Chinese can lie below the floor. The "
        "rows marked word by word are for Kyutai's trainer. They are not in the means, and ours was not "
        "grown for them.",
        "Several sets hold only a few recordings. `comparison.csv` has each cut rate's 95% interval.",
    ]
    return [Items(notes)]


def comparison_text(
    summary: dict[str, Any],
    held_out: Results,
    estimated: Results,
    outside: Comparison | None,
    tokenizers: dict[str, Encoder],
) -> Iterator[str]:
    unseen = at_frame_length(outside, summary["frame_ms"])
    names = {code: each["name"] for code, each in summary["languages"].items()}
    grown_on = {code: f"{names[code]} (grown on {summary['languages'][code]['timing']})" for code in unseen}
    named = {f"{names[code]}, eval": own for code, own in held_out.items()}
    named |= {f"{names[code]}, outside": own for code, own in unseen.items()}
    save_plot(dot_plot(named, summary["stand_in"]), REPORTS / "comparison.png", dpi=110)
    yield "## Against other tokenizers"
    kinds = {"Outside corpora": unseen, "eval, measured": held_out, "eval, estimated": estimated}
    yield blocks_markdown([above_floor_table(kinds), means_table(list(named.values()), tokenizers)])
    yield blocks_markdown([losses_table(named), estimated_losses(estimated, summary)])
    yield "![Each tokenizer's cut rate on each set of timings](comparison.png)"
    yield blocks_markdown([rates_table(held_out, names, "Cut rate / raw rate on the build's `eval` split.")])
    if outside:
        caption = "Cut rate / raw rate on outside corpora, which the build does not read."
        yield blocks_markdown([rates_table(unseen, grown_on, caption)])
        yield "\n".join(
            f"- `{name}`: {what}, from [{repository}](https://github.com/{repository})."
            for name, (repository, what) in OUTSIDE.items()
        )
    yield "### How to read the comparison"
    yield blocks_markdown(method_notes())
    if outside:
        save_plot(outside.plot(), REPORTS / "frame-lengths.png", dpi=80)
        yield "### Other frame lengths"
        yield f"On the outside corpora. Ours was grown for {summary['frame_ms']} ms, by the key `frame_ms`."
        yield "![The outside corpora at 40, 80 and 160 ms](frame-lengths.png)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=Path("build/open"))
    parser.add_argument("--config", default="open", help="the config that the build was made from")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    typed = load_report(arguments.build).summary
    summary = typed.as_json()
    prepared = prepared_languages(arguments.config)
    tokenizers = load_tokenizers(arguments.build, prepared)
    held_out, outside = (
        on_eval(summary, arguments.config, prepared, tokenizers),
        on_outside_corpora(tokenizers),
    )
    rivals = {name: tokenizers[name] for name in (OURS, RIVAL)}
    estimated = on_eval(summary, arguments.config, prepared, rivals, measured=False)

    for plot in REPORTS.glob("*.png"):  # or one from a checkout would be kept beside the new one
        plot.unlink()
    overview, warning = overview_page(typed), banner(typed)
    readme = [
        "# The open build",
        f"> **{warning}**" * bool(warning),
        blocks_markdown([description(typed), *notices(typed)]),
        "`make report` writes this folder from the build of `configs/open.toml`. [build.md](build.md) has "
        "every language, the sources, the settings and the terms used here; [languages.csv](languages.csv) "
        "and [comparison.csv](comparison.csv) have the figures unrounded.",
        '<img src="before-after.svg" width="560" alt="Each language\'s cut rate before and after">',
        blocks_markdown([Text(change_figure(typed).caption)]),
        *comparison_text(summary, held_out, estimated, outside, tokenizers),
        *(["## Other sizes", blocks_markdown([sizes_table(summary)])] if summary.get("size_curve") else []),
        f"## Beside [PolyPlex's card]({CARD})",
        blocks_markdown(beside_the_card(typed)),
    ]
    files = {
        "README.md": "\n\n".join(filter(None, readme)) + "\n",
        "build.md": page_markdown(overview, warning, linked=False),
        "before-after.svg": change_figure(typed).markup + "\n",
        "languages.csv": records_csv(table_records([overview])["languages"]),
        "comparison.csv": records_csv(comparison_records(held_out, estimated, outside, summary)),
    }
    for name, text in files.items():
        (REPORTS / name).write_bytes(text.encode())


if __name__ == "__main__":
    main()
