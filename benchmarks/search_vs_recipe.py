"""The search against the recipe with two and three times as many tokens, over five folds by recording."""

import argparse
from collections import defaultdict

from duplex_vocab.core.process import set_up_process
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.word_table import Split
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
BUDGETS = (250, 500, 1000)
FACTORS = (2, 3)
SUBWORD_MODEL_SIZES = (2000, 8000)
# Both methods must see the same words.
UNSCREENED = GrowthSettings(tokens={"screen": False})


def recipe_options(evidence, trie, sizes):
    """For each size, what the recipe could add with batches of any size and no early stop."""
    words = rank_words(evidence, trie)
    options = {size: [words] for size in sizes}
    for model_size in SUBWORD_MODEL_SIZES:
        subwords = rank_subwords(evidence, trie, model_size)
        for size in sizes:
            with_half = trie.copy()
            with_half.add(subwords[: size // 2])
            halves = subwords[: size // 2] + rank_words(evidence, with_half), words[: size // 2] + subwords
            options[size] += [subwords + words, *halves]
    return {
        size: [
            with_characters(((piece, "word") for piece in ranked[: 2 * size]), trie)[:size] for ranked in each
        ]
        for size, each in options.items()
    }


def run_fold(code, streams, lines, fold, unseen):
    """Each contender's cuts on eval and on the unseen corpus."""
    both, timed_only = (prepare_fold(code, streams, each, fold) for each in (lines, []))
    base = base_for(both, *unseen.values())
    trie = live_trie(base)
    evidence = UNSCREENED.evidence(both)
    sizes = sorted({budget * factor for budget in BUDGETS for factor in FACTORS})
    options = [recipe_options(each, trie, sizes) for each in (evidence, UNSCREENED.evidence(timed_only))]
    contenders = {("none", 0): []}
    for size in sizes:
        contenders["recipe", size] = min(
            (option for each in options for option in each[size]),
            key=lambda option: Trial(evidence.select, trie).add(pieces_of(option)).cut,
        )
    for budget in BUDGETS:
        contenders["search", budget] = grow_language(evidence, trie, GrowthSettings(budget=budget)).additions
    tables = {CORPORA[code]: both.table.part(Split.EVAL), **unseen}
    text = training_text(evidence)
    for contender, additions in contenders.items():
        encoder = exported(base, additions, text)
        for name, table in tables.items():
            yield name, contender, cuts_of(encoder, table)


def language_rows(code):
    streams, lines = corpus(CORPORA[code]), open_text(code)
    unseen = {}
    if name := UNSEEN_CORPORA.get(code):
        unseen[f"{name} (unseen corpus, five tokenizers)"] = (
            FrameCounter(Rule(), Tally()).add_all(corpus(name)).table()
        )
    results = defaultdict(lambda: defaultdict(list))
    for fold in FOLDS:
        for name, contender, cuts in run_fold(code, streams, lines, fold, unseen):
            results[name][contender].append(cuts)
    for name, by_contender in results.items():

        def cell(folds):
            cut, raw = (pooled([each[objective] for each in folds]) for objective in ("cut", "raw"))
            return f"{cut.cut:,}: {percent(cut.rate, 3)} ({percent(raw.rate)})"

        for budget in BUDGETS:
            shown = [("none", 0), ("search", budget), *(("recipe", budget * factor) for factor in FACTORS)]
            yield [name, f"{budget:,}", *(cell(by_contender[contender]) for contender in shown)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=list(CORPORA))
    set_up_process()
    print("Words cut: cut rate (raw cut rate)\n")
    header = ["Timings", "N", "Tier 1 only", "Search, N", *(f"Recipe, {factor}N" for factor in FACTORS)]
    print_table(header, (row for code in parser.parse_args().languages for row in language_rows(code)))
