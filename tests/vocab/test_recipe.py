"""The recipe, by the rules of PolyPlex's notebook."""

import json
import string
from collections import Counter
from contextlib import suppress

import pytest

from duplex_vocab.core.records import TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.download import Unavailable
from duplex_vocab.corpora.fetch import fetch_tokenizer
from duplex_vocab.measure.encoders import decode_byte_level
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import Prepared, TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.measure.word_table import Split, Status, WordTable, concatenate
from duplex_vocab.report.published import BASE, SIZES, published_languages
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import nfc
from duplex_vocab.vocab import recipe
from duplex_vocab.vocab.base import donor_strings, is_spoken, merge, read_base_model, read_donor
from duplex_vocab.vocab.characters import character_tokens, standard_characters
from duplex_vocab.vocab.growth import pieces_of
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.recipe import RecipeSettings, grow_by_recipe, rank_subwords, rank_words

ENGLISH = resolve_language("en")
# Our tier 1 against Qwen3 alone, less the notebook's count. docs/method.md gives each cause.
IN_HELIUM = dict.fromkeys(["bs", "cs", "et", "fi", "hr", "lt", "lv", "sk", "sl"], 1) | {"el": 14}
READING_OF_CLDR = {"mai": 1, "ml": 1, "yi": -1}
IN_QWEN3_BEFORE_NFC = {"yi": -9, "ja": -27, "yue": -29, "zh-Hant": -29}


def letters():
    return Trie(["▁", *string.punctuation, *character_tokens(ENGLISH, ())])


def evidence_of(train, select=(), objective="cut"):
    """Words with their counts. Each has one frame, so that only a word of one token fits."""
    rows = [(word, count, Split.TRAIN) for word, count in train.items()]
    rows += [(word, count, Split.SELECT) for word, count in dict(select).items()]
    words, counts, splits = zip(*rows, strict=True)
    distinct = list(dict.fromkeys(words))
    numbers = list(map(distinct.index, words))
    table = WordTable.of(distinct, ["r"], word=numbers, count=counts, split=splits, frames=1)
    prepared = Prepared(ENGLISH, table, concatenate([]), "measured", "recording")
    return GrowthSettings(method="recipe", objective=objective).evidence(prepared)


def test_tier_1_is_the_notebooks_in_every_language(qwen3):
    as_spelled = set()
    for token in json.loads(qwen3.read_bytes())["model"]["vocab"]:
        with suppress(UnicodeDecodeError):
            as_spelled.add(decode_byte_level(token).decode().replace(" ", "▁"))
    known = set(map(nfc, as_spelled))
    assert len(published_languages()) == 110
    for code, published in published_languages().items():
        language = resolve_language(code)
        explained = sum(causes.get(code, 0) for causes in (IN_HELIUM, READING_OF_CLDR, IN_QWEN3_BEFORE_NFC))
        assert (code, len(character_tokens(language, known))) == (code, published.characters + explained)
        if code in IN_QWEN3_BEFORE_NFC:
            counted = len(character_tokens(language, as_spelled))
            assert counted == published.characters + READING_OF_CLDR.get(code, 0)


def test_the_merge_with_helium_has_the_published_counts_and_ids(qwen3):
    try:
        path = fetch_tokenizer(["helium"], offline=False).files[0].path
    except Unavailable:
        pytest.skip("needs Helium, which cannot be downloaded here")
    helium = read_base_model(path)
    pieces = [token.piece for token in helium]
    assert len(pieces) == BASE["model_tokens"] and pieces[260] == "▁"
    assert [pieces[index] for index in (353, 275, 272, 694)] == ["▁This", "▁is", "▁a", "▁test"]
    assert [pieces[index] for index in (2769, 260, 11725)] == ["▁Hi", "▁", "▁Hello"]

    donor = list(filter(is_spoken, donor_strings(read_donor(qwen3), Counter())))
    tokens = merge(helium, donor)
    assert tokens[: len(helium)] == helium
    # We leave out １０ and ２０. Their shared strings take in up to 25 of Helium's that are not speech.
    assert len(tokens) == SIZES["base"] - 2
    shared = len(donor) - sum(token.origin == "donor" for token in tokens)
    assert BASE["shared_tokens"] - 25 <= shared <= BASE["shared_tokens"] + 1
    known = {token.piece for token in tokens}
    for code, published in published_languages().items():
        expected = published.characters + READING_OF_CLDR.get(code, 0) + IN_QWEN3_BEFORE_NFC.get(code, 0)
        assert (code, len(character_tokens(resolve_language(code), known))) == (code, expected)


@pytest.mark.parametrize(
    ("code", "present", "absent"),
    [
        ("cs", "ch CH ř Ř ▁ř „ ▁7", "▁ch ▁„"),
        ("fa", "۴ ▁۴ ؟", "▁4"),
        ("hi", "ॿ \u200c \u200d क\u093c ▁क\u093c", "\u0958 ▁ा"),
        ("ka", "ა Ა", "a"),
        ("li", "ij ë", "þ"),
        ("qaa-Cyrl", "ж ▁Ж", "ґ"),
    ],
)
def test_tier_1_has_digraphs_punctuation_digits_and_joiners(code, present, absent):
    tokens = set(character_tokens(resolve_language(code), ()))
    assert set(present.split()) <= tokens and not tokens & set(absent.split())
    assert all(nfc(each) == each for each in standard_characters(resolve_language(code)))


def test_whole_words_are_seen_twice_are_letters_and_go_by_frames_saved():
    counts = {
        "ab": 30,
        "abcdef": 10,
        "a": 90,
        "don't": 3,
        "e-mail": 2,
        "once": 1,
        "x4": 90,
        "a+b": 90,
        "no,": 90,
    }
    ranked = rank_words(evidence_of(counts, objective="raw"), letters())
    assert ranked == ["▁abcdef", "▁ab", "▁don't", "▁e-mail"]


def test_no_form_weighs_more_than_50_uses_in_the_subword_model():
    forms = [
        stem + ending for stem in ("walk", "talk", "jump", "play") for ending in ("ing", "ed", "ers", "s")
    ]
    capped, beyond = (evidence_of(dict.fromkeys(forms, 9) | {"playing": uses}) for uses in (50, 5000))
    ranked = rank_subwords(capped, letters(), 40_000)
    assert {"▁walk", "▁jump"} <= set(ranked) and min(len(piece.lstrip("▁")) for piece in ranked) > 1
    assert ranked == rank_subwords(beyond, letters(), 40_000)


@pytest.mark.parametrize(("useless", "uses", "kept"), [(3, 50, 4), (4, 50, 0), (0, 1, 0), (0, 2, 1)])
def test_three_failures_are_kept_if_the_next_gains_a_hundredth_of_a_point(useless, uses, kept, monkeypatch):
    train = {f"{letter}{letter}": 100 for letter in "bcde"[:useless]} | {"zy": 2}
    evidence = evidence_of(train, {"zy": uses, "uv": 5000, "a": 10_000})
    monkeypatch.setattr(recipe, "rank_subwords", lambda *_: [])
    growth = grow_by_recipe(evidence, letters(), [], RecipeSettings(word_batch=1))
    words_first = next(attempt for attempt in growth.attempts if attempt.name == "words first")
    assert words_first.tokens == kept
    assert ("▁zy" in pieces_of(growth.additions)) == bool(kept)


def test_approximated_timings_are_not_filtered():
    lines = [TextLine(f"line number {number} is hurried", seconds=0.5) for number in range(300)]
    timings = TimingSettings(estimate="approximated")
    table = prepare(ENGLISH, LanguageData(lines=lines), Rule(), SplitSettings(), timings, Tally()).table
    assert table.total(Status.KEPT) == 1500


def test_an_ethiopic_syllable_takes_as_long_as_two_letters():
    table = WordTable.of(["ሰላም"], ["r"], word=[0])
    paces = shipped_fit().paces
    assert paces.usual(resolve_language("am"), table) == 2 * paces.decomposed
