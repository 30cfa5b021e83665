"""The search against the recipe: in five languages at equal and greater sizes, or in two whole builds."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from duplex_vocab.core.executor import set_up_process
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.word_table import Split
from duplex_vocab.report.summary import load_report
from duplex_vocab.vocab.growth import pieces_of, with_characters
from duplex_vocab.vocab.lattice import Trial
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.recipe import rank_subwords, rank_words
from duplex_vocab.vocab.scores import live_trie, training_text
from kit_speech import corpus, open_text
from tables import percent, print_table
from trial_build import FOLDS, base_for, cuts_of, exported, pooled, prepare_fold

CORPORA = {
    "ko": "ko.backcast",
    "is": "is.spjallromur",
    "pl": "pl.poleval",
    "fr": "fr.rhapsodie",
    "hi": "hi.youtube",
}
UNSEEN_CORPORA = {"ko": "ko.youtube"}
BUDGETS = (500, 1000)
FACTORS = (1, 2, 3)
RECIPE = GrowthSettings(method="recipe")
# The recipe screens no word, and both methods must see the same.
UNSCREENED = {"screen": False}


def recipe_options(evidence, trie, sizes):
    """For each size, what the recipe could add with batches of any size and no early stop."""
    words = rank_words(evidence, trie)
    subwords = rank_subwords(evidence, trie, RECIPE.recipe.subword_model_size)
    options = {}
    for size in sizes:
        with_half = trie.copy()
        with_half.add(subwords[: size // 2])
        halves = subwords[: size // 2] + rank_words(evidence, with_half), words[: size // 2] + subwords
        options[size] = [
            with_characters(((piece, "word") for piece in ranked[: 2 * size]), trie)[:size]
            for ranked in (words, subwords + words, *halves)
        ]
    return options


def run_fold(code, streams, lines, fold, unseen):
    """Each contender's cuts on eval and on the unseen corpus."""
    both, timed_only = (prepare_fold(code, streams, each, fold) for each in (lines, []))
    base = base_for(both, *unseen.values())
    trie = live_trie(base)
    evidence = {"recipe": RECIPE.evidence(both), "search": GrowthSettings(tokens=UNSCREENED).evidence(both)}
    sizes = sorted({budget * factor for budget in BUDGETS for factor in FACTORS})
    options = [
        recipe_options(each, trie, sizes) for each in (evidence["recipe"], RECIPE.evidence(timed_only))
    ]
    contenders = {("recipe", 0): []}
    for size in sizes:
        contenders["recipe", size] = min(
            (option for each in options for option in each[size]),
            key=lambda option: Trial(evidence["recipe"].select, trie).add(pieces_of(option)).cut,
        )
    # Any beginning of the search's list is a smaller vocabulary.
    settings = GrowthSettings(budget=max(BUDGETS), tokens=UNSCREENED)
    searched = grow_language(evidence["search"], trie, settings).additions
    contenders |= {("search", budget): searched[:budget] for budget in BUDGETS}
    tables = {CORPORA[code]: both.table.part(Split.EVAL), **unseen}
    texts = {method: training_text(each) for method, each in evidence.items()}
    for (method, size), additions in contenders.items():
        encoder = exported(base, additions, texts[method], method)
        for name, table in tables.items():
            yield name, (method, size), cuts_of(encoder, table)


def language_rows(code):
    streams, lines = corpus(CORPORA[code]), open_text(code)
    unseen = {}
    if name := UNSEEN_CORPORA.get(code):
        unseen[f"{name} (unseen corpus)"] = FrameCounter(Rule(), Tally()).add_all(corpus(name)).table()
    results = defaultdict(lambda: defaultdict(list))
    for fold in FOLDS:
        for name, contender, cuts in run_fold(code, streams, lines, fold, unseen):
            results[name][contender].append(cuts)

    def cell(folds):
        cut, raw = (pooled([each[objective] for each in folds]) for objective in ("cut", "raw"))
        return f"{percent(cut.rate)} ({percent(raw.rate)})"

    for name, by_contender in results.items():
        for budget in BUDGETS:
            shown = [("recipe", 0), ("search", budget), *(("recipe", budget * factor) for factor in FACTORS)]
            yield [name, f"{budget:,}", *(cell(by_contender[contender]) for contender in shown)]


def compare_builds(folders):
    summaries = [load_report(folder).summary for folder in folders]
    words = [{code: each.raw_words for code, each in summary.languages.items()} for summary in summaries]
    if words[0] != words[1]:
        raise SystemExit("The builds were not measured on the same words.")
    languages = summaries[0].languages

    def rates(label, codes, average):
        def cell(summary):
            own = [summary.languages[code] for code in codes]
            cut, raw = (average(getattr(each, key) for each in own) for key in ("cut_rate", "raw_cut_rate"))
            return f"{percent(cut)} ({percent(raw)})"

        return [label, *map(cell, summaries)]

    rows = [
        ["Tokens", *(f"{each.size:,}" for each in summaries)],
        ["Added words and subwords", *(f"{each.tiers.words + each.tiers.subwords:,}" for each in summaries)],
    ]
    for timing in sorted({each.timing for each in languages.values()}, reverse=True):
        codes = [code for code, each in languages.items() if each.timing == timing]
        rows += [rates(f"{len(codes)} {timing}, {how.__name__}", codes, how) for how in (mean, median)]
    rows += [rates(each.name, [code], mean) for code, each in languages.items() if each.timing == "measured"]
    print_table(["", *(each.method.title() for each in summaries)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=list(CORPORA))
    parser.add_argument(
        "--builds", nargs=2, type=Path, metavar="DIR", help="compare these two builds instead"
    )
    arguments = parser.parse_args()
    set_up_process()
    print("Held-out words cut: cut rate (raw cut rate)\n")
    if arguments.builds:
        compare_builds(arguments.builds)
    else:
        header = ["Timings", "N", "Tier 1 only", "Search, N", *(f"Recipe, {factor}N" for factor in FACTORS)]
        print_table(header, (row for code in arguments.languages for row in language_rows(code)))
