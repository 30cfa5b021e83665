"""How well a vocabulary that saw only text serves real speech: the measure behind the search's constants.

Each language grows to a fixed size from text alone. Its raw rate is then measured on real timings, word by
word, by the exported tokenizer. Choose by `select`, and report `eval`.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import cache
from statistics import mean
from typing import NamedTuple

from duplex_vocab.core.records import TextLine
from duplex_vocab.core.tally import QuietTally
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.cuts import CutCounter
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.language_data import LanguageData, split_data
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.measure.word_table import Split, WordTable
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.base import Base, donor_strings, merge, read_donor, stand_in_model
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.scores import live_trie, training_text
from duplex_vocab.vocab.vocabulary import Token
from kit_speech import kit, open_text, qwen3
from tables import percent, print_table
from trial_build import exported, prepare_fold

# The kit's corpora with capitals or punctuation. Their text is the open build's.
CORPORA = {
    "de": ["de.engineeringkiosk"],
    "en": ["en.3b1b", "en.earnings22"],
    "hi": ["hi.youtube"],
    "is": ["is.spjallromur"],
    "ko": ["ko.backcast", "ko.youtube"],
    "pl": ["pl.poleval"],
}
# About the rows that a large language has in the open build, and a small one.
ROWS, DORECO_ROWS = 2000, 300
DORECO = "qaa-Latn"


class Case(NamedTuple):
    text: Prepared
    rows: int
    timings: dict[str, WordTable]


def timed_words(code: str, path) -> WordTable:
    language, tally = resolve_language(code), QuietTally()
    data = LanguageData(read_timings([path], tally=tally))
    return split_data(data, language, Rule(), SplitSettings(), tally)[language.code].spoken


def cases() -> Iterator[Case]:
    for code, names in CORPORA.items():
        timings = {name: timed_words(code, kit() / "timings" / f"{name}.jsonl") for name in names}
        yield Case(prepare_fold(code, [], open_text(code), 0), ROWS, timings)
    for path in sorted((kit() / "doreco").glob("*.jsonl")):
        table = timed_words(DORECO, path)
        # These languages have no other text than their transcripts.
        train = table.part(Split.TRAIN)
        words = [train.words[word] for word in train.word]
        lines = [TextLine(" ".join(words[start : start + 10])) for start in range(0, len(words), 10)]
        yield Case(prepare_fold(DORECO, [], lines, 0), DORECO_ROWS, {path.stem: table})


@cache
def merged() -> list[Token]:
    donor = donor_strings(read_donor(qwen3()), Counter())
    return merge(stand_in_model(donor), donor)


@cache
def required(code: str) -> list[Token]:
    """The stand-in base and the language's standard characters."""
    tokens = [token for token in merged() if token.origin != "donor"]
    characters = Base().standard_characters(code, {token.piece for token in tokens})
    tokens += [Token(piece, origin="character") for piece in characters]
    return tokens + Base().spelling(tokens)


def grown(case: Case) -> Encoder:
    base, settings = required(case.text.language.code), GrowthSettings(budget=case.rows, encoding="per_word")
    evidence, donor = (
        settings.evidence(case.text),
        [each.piece for each in merged() if each.origin == "donor"],
    )
    additions = grow_language(evidence, live_trie(base), settings, donor).additions
    return exported(base, additions, training_text(evidence), method="search")


def raw_and_floor(encoder: Encoder, table: WordTable) -> tuple[float, float]:
    counter = CutCounter(table, "raw", "per_word")
    return counter.count(encoder.token_starts(counter).tokens).rate, counter.floor().rate


def rows(split: Split) -> Iterator[list]:
    results = {}
    for case in cases():
        encoder = grown(case)
        results |= {name: raw_and_floor(encoder, table.part(split)) for name, table in case.timings.items()}
    named = [name for names in CORPORA.values() for name in names]
    doreco = [name for name in results if name not in named]
    groups = {name: [name] for name in named} | {
        "Mean of these": named,
        f"DoReCo, mean of {len(doreco)}": doreco,
    }
    for title, names in groups.items():
        raw, floor = (mean(results[name][index] for name in names) for index in (0, 1))
        yield [title, percent(raw), percent(floor), f"{100 * (raw - floor):.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("select", "eval"), default="select")
    print_table(
        ["Timings", "Raw rate", "Floor", "Points above"], rows(Split[parser.parse_args().split.upper()])
    )
