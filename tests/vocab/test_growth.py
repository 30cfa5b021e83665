import string
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from duplex_vocab.config import Config
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.characters import character_tokens
from duplex_vocab.vocab.costs import TOKEN_COST, DonorWords, pose_problem
from duplex_vocab.vocab.growth import Goal, expected_forms, pieces_of
from duplex_vocab.vocab.lattice import Trial, Trie
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.scores import (
    PruneSettings,
    live_scores,
    live_trie,
    log_probabilities,
    prune,
    score_tokens,
    training_text,
)
from duplex_vocab.vocab.search import Demand, RowLimit, SearchSettings, rank, with_headroom
from duplex_vocab.vocab.vocabulary import Token
from support.toy import toy_streams


def prepared_of(code, streams=(), counts=(), sentences=()):
    lines = [TextLine(word, count, is_word_count=True) for word, count in dict(counts).items()]
    lines += map(TextLine, sentences)
    return prepare(
        resolve_language(code),
        LanguageData(streams, lines),
        Rule(),
        SplitSettings(),
        TimingSettings(),
        Tally(),
    )


@cache
def toy(code):
    return prepared_of(code, toy_streams(code, 20))


def characters(code):
    return Trie(["▁", *string.punctuation, *character_tokens(resolve_language(code), ())])


def grow(code="el", **keys):
    settings = GrowthSettings(recipe={"word_batch": 20, "subword_batch": 20}, **keys)
    evidence = settings.evidence(toy(code))
    return grow_language(evidence, characters(code), settings), evidence


def test_the_recipe_keeps_the_order_that_needs_fewer_tokens():
    growth, evidence = grow(method="recipe")
    kept, other = growth.attempts
    assert {kept.name, other.name} == {"words first", "subwords first"}
    assert kept.stop == "target"
    assert kept.tokens <= other.tokens or other.stop != "target"
    assert [size for size, _ in kept.curve] == list(range(0, kept.tokens + 1, 20))
    assert kept.curve[-1][1] <= evidence.target < kept.curve[-2][1]


def test_the_search_needs_fewer_tokens_than_the_recipe():
    growth, evidence = grow(objective="cut", search={"headroom": 0})  # to the recipe's own target
    assert Trial(evidence.select, characters("el")).add(pieces_of(growth.additions)).rate <= evidence.target
    assert len(growth.additions) < len(grow(method="recipe")[0].additions)


def test_headroom_is_in_standard_errors_of_the_cuts_above_the_floor():
    meter = grow()[1].select
    floor = meter.counter.floor()
    error = (0.01 * 0.99 / floor.words) ** 0.5
    assert with_headroom(Goal(meter, floor.rate + 0.01), 2) == pytest.approx(floor.rate + 0.01 - 2 * error)
    assert with_headroom(Goal(meter, floor.rate + 0.01), 100) == floor.rate


def search_both(limit, targets=(0.01, 0.01)):
    """How many rows Greek and Korean get in one search, and the ranking."""
    known = Trie([*characters("el").numbers, *characters("ko").numbers])
    demands = {}
    for code, target in zip(("el", "ko"), targets, strict=True):
        evidence = GrowthSettings().evidence(toy(code))
        demands[code] = Demand(
            pose_problem(evidence, known, 1, DonorWords(())), evidence.allows, Goal(evidence.select, target)
        )
    ranking = rank(demands, known, (), limit, SearchSettings(), 2)
    taken = pieces_of(ranking.additions[: ranking.rows])
    rates = [Trial(demand.goal.meter, known).add(taken).rate for demand in demands.values()]
    return (
        [sum(piece[-1] < "ᄀ" for piece in taken), sum(piece[-1] >= "ᄀ" for piece in taken)],
        rates,
        ranking,
    )


def test_a_language_leaves_the_search_at_its_target():
    (greek, korean), rates, _ = search_both(None, (0.3, 0.01))
    assert rates[0] <= 0.3 and rates[1] <= 0.01
    assert greek < search_both(None)[0][0] / 2
    assert korean > 0 == search_both(None, (0.3, 1))[0][1]


def test_a_budget_and_a_size_stop_the_same_ranking():
    small, large = search_both(RowLimit("budget", 40))[2], search_both(RowLimit("size", 90))[2]
    assert (small.rows, large.rows) == (40, 90)
    assert small.additions[:200] == large.additions[:200]


def test_the_goal_worst_serves_the_language_with_the_most_cuts():
    mean, worst = (search_both(RowLimit("budget", 120, goal))[1] for goal in ("mean", "worst"))
    assert max(worst) < max(mean)
    assert sum(mean) < sum(worst)


def test_the_search_goes_under_the_target_by_its_headroom():
    targets = {"rate": 0.1}
    (tight, evidence), (roomy, _) = (grow(targets=targets, search={"headroom": each}) for each in (0, 2))
    aim = with_headroom(evidence.goal, 2)
    assert roomy.attempts[0].cut_rate <= aim < tight.attempts[0].cut_rate <= 0.1


@pytest.mark.parametrize("method", ["recipe", "search"])
def test_a_budget_is_spent_past_the_target_and_not_exceeded(method):
    assert grow(method=method, targets={"rate": 1})[0].additions == []
    assert len(grow(method=method, targets={"rate": 1}, budget=33)[0].additions) == 33
    assert grow(method=method, budget=0)[0].additions == []


def test_a_miss_has_its_reason():
    growth, evidence = grow(min_count=400)
    assert growth.attempts[0].stop == "no_candidates"
    assert growth.attempts[0].cut_rate > evidence.target


def test_only_the_raw_objective_takes_punctuation():
    def with_commas(objective):
        return [
            piece for piece in pieces_of(grow(objective=objective, budget=200)[0].additions) if "," in piece
        ]

    assert (bool(with_commas("cut")), bool(with_commas("raw"))) == (False, True)


@pytest.mark.parametrize("method", ["recipe", "search"])
@pytest.mark.parametrize("encoding", ["running", "per_word"])
def test_tokens_of_running_text_stay_within_a_word(method, encoding):
    pieces = pieces_of(grow("ja", method=method, encoding=encoding, budget=40)[0].additions)
    words = toy("ja").table.words
    assert pieces
    assert all(any(piece.removeprefix("▁") in word for word in words) for piece in pieces)
    assert (sum(piece.startswith("▁") for piece in pieces) > len(pieces) / 2) == (encoding == "per_word")


def test_a_large_language_does_not_starve_a_small_one():
    both = [prepared_of("en", counts={"a": 10**7}), prepared_of("el", counts={"α": 1000})]
    trie = Trie(["▁a", "▁α"])
    equal, pooled = (
        np.exp(
            log_probabilities(
                [training_text(GrowthSettings().evidence(each), exponent) for each in both], trie, 2
            )
        )
        for exponent in (0, 1)
    )
    assert equal.tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    assert pooled[1] < 0.001


def test_a_penalty_is_raised_until_the_target_holds():
    growth, evidence = grow()
    tokens = [
        Token(piece, origin="word") for piece in [*characters("el").numbers, *pieces_of(growth.additions)]
    ]
    # Scores fitted on other text leave the grown tokens unused, and so too low to be taken.
    letters = prepared_of(
        "el", counts={letter * 3: 100 for letter in "καλημερτοπυσνιθδςγ"} | dict.fromkeys("κλμρτπσνθδγ", 300)
    )
    goal, texts = Goal(evidence.select, evidence.target), [training_text(GrowthSettings().evidence(letters))]
    plain, _ = score_tokens(tokens, texts, [], 6, 0)
    raised, penalty = score_tokens(tokens, texts, [goal], 6, 0)
    assert not goal.met(live_trie(plain), live_scores(plain))
    assert (penalty > 0, goal.met(live_trie(raised), live_scores(raised))) == (True, True)


def test_a_repair_restores_pruned_tokens_but_not_useless_ones():
    growth, evidence = grow()
    tokens = [Token(piece, -20, origin="character") for piece in characters("el").numbers]
    # The vocabulary is on target only by these, which are marked as unused.
    tokens += [Token(piece, -20, origin="donor") for piece in ["ωωω", "ψψψ", *pieces_of(growth.additions)]]
    pruned = prune(tokens, {"el": training_text(evidence)}, {"el": evidence.goal}, ["Grek"], PruneSettings())
    assert evidence.goal.met(live_trie(pruned.tokens), live_scores(pruned.tokens))
    assert not {"ωωω", "ψψψ"} & {token.piece for token in pruned.tokens}
    assert pruned.kept_unused["repairs"] == pruned.repairs["el"]["restored"] > 0


def test_a_word_that_opens_a_run_is_a_candidate_behind_its_space():
    lines = [TextLine(f"ฉันกินข้าว{number}") for number in range(100)]
    evidence = GrowthSettings().evidence(
        prepare(
            resolve_language("th"),
            LanguageData(lines=lines),
            Rule(),
            SplitSettings(),
            TimingSettings(),
            Tally(),
        )
    )
    assert {"▁ฉัน", "กิน"} <= set(evidence.forms)


@pytest.mark.parametrize(("objective", "uses"), [("cut", True), ("raw", False)])
def test_uses_are_counted_as_the_objective_spells_words(objective, uses):
    text = training_text(GrowthSettings(objective=objective).evidence(prepared_of("en", counts={"«ab": 100})))
    assert bool(text.uses(Trie(["▁ab", *"▁«ab"]), np.full(5, -1.0))[0]) == uses


def test_costs_follow_a_words_own_tempo_and_discount_a_burst():
    def stream(index):
        words = (
            [("느린", 0.4), ("빠른", 0.12)] * 200
            + [("이름", 0.2)] * 200 * (index == 0)
            + [("흔한", 0.2)] * 20
        )
        onsets = np.cumsum([0] + [lasts for _, lasts in words]).tolist()
        return Stream(
            f"r{index}",
            "ko",
            [(word, at, at + lasts) for (word, lasts), at in zip(words, onsets, strict=False)],
        )

    prepared = prepared_of("ko", map(stream, range(10)))
    prepared.table.split[:] = 0
    shares, chances = shares_and_chances(prepared)
    assert (chances["▁빠른"][2], chances["▁느린"][2]) == (
        pytest.approx(0.5, abs=0.02),
        pytest.approx(0, abs=0.01),
    )
    assert shares["▁이름"] < shares["▁흔한"] / 50


def shares_and_chances(prepared, donor=()):
    evidence = GrowthSettings().evidence(prepared)
    problem = pose_problem(evidence, characters(prepared.language.code), 1, DonorWords(donor))
    chances = problem.costs[problem.kinds] - TOKEN_COST * np.arange(problem.costs.shape[1])
    return (dict(zip(problem.words, each, strict=True)) for each in (problem.weights, chances))


def test_a_listed_word_is_expected_with_a_capital_and_with_marks():
    shares, chances = shares_and_chances(prepared_of("pt", counts={"não": 10**6, "'s": 10**6}))
    assert shares["▁não"] == pytest.approx(0.9 * 0.84, abs=0.001)
    assert shares["▁Não,"] == pytest.approx(0.1 * 0.1, abs=0.001)
    assert sum(shares.values()) == pytest.approx(1)
    # A mark needs a frame, but often has a pause to stand in.
    assert chances["▁não"][1] < chances["▁não,"][2] < chances["▁não"][2]


def test_sentences_teach_which_listed_words_have_capitals_and_marks():
    sentences = Counter({"Haus": 50, "ja,": 50, "der": 50} | {f"Ding{number}": 1 for number in range(5000)})
    forms = expected_forms(Counter(dict.fromkeys(["haus", "ja", "der", "baum"], 10**6)), sentences, "de")
    assert forms["Haus"] > 50 * forms["haus"] and forms["der"] > 20 * forms["Der"]
    assert forms["ja,"] > 100 * forms["der,"]
    assert forms["Baum"] > 3 * forms["baum"]
    assert sum(forms.values()) == 4 * 10**6


def test_counts_of_real_forms_and_the_recipes_words_stay_as_they_are():
    counted = Counter({"Yes,": 10**5, "so": 10**6})
    assert expected_forms(counted, Counter(), "en") == counted


@pytest.mark.parametrize(("code", "right", "wrong"), [("tr", "İlk", "Ilk"), ("it", "Ilk", "İlk")])
def test_a_capital_is_the_languages_own(code, right, wrong):
    forms = expected_forms(Counter({"ilk": 10**6}), Counter({right: 50}), code)
    assert forms[right] > forms.get("ilk", 0)
    assert wrong not in forms
    assert GrowthSettings(method="recipe").evidence(prepared_of("pt", counts={"não": 10**6})).forms == [
        "▁não"
    ]


def test_a_common_word_is_expected_to_be_hurried():
    _, chances = shares_and_chances(prepared_of("pt", counts={"coisa": 10**7, "couve": 500}))
    assert chances["▁coisa"][2] > 2 * chances["▁couve"][2] > 0


def test_a_large_list_does_not_drown_the_sentences():
    sentences = [f"c'est vrai {number}" for number in range(9000)]
    shares, _ = shares_and_chances(prepared_of("fr", counts={"est": 10**9}, sentences=sentences))
    assert shares["▁c'est"] > 0.03


def test_a_donors_word_that_training_lacks_wins_a_row_if_it_is_spelled_like_the_language():
    prepared = prepared_of("pt", counts={"coita": 1000, "boisa": 1000})
    settings, donor = GrowthSettings(budget=50), ["▁xyzzy", "▁coisa", "▁мир"]
    additions = grow_language(settings.evidence(prepared), characters("pt"), settings, donor).additions
    assert [piece for piece, origin in additions if origin == "donor"] == ["▁coisa"]


def test_a_donors_token_may_join_a_common_short_word_to_a_neighbour_that_training_never_gave_it():
    sentences = [f"{thing}を{verb}" for thing in ("水", "本", "学校") for verb in ("見る", "作る")] * 400
    prepared = prepared_of("ja", sentences=[f"{each}{number}" for number, each in enumerate(sentences)])
    settings, donor = GrowthSettings(budget=200), ["を見", "を学"]
    additions = grow_language(settings.evidence(prepared), characters("ja"), settings, donor).additions
    assert {piece: origin for piece, origin in additions if "を" in piece[:-1].lstrip("▁")} == dict.fromkeys(
        donor, "donor"
    )


def test_languages_weigh_by_their_speakers_within_bounds_unless_the_config_says():
    def weight(code, **keys):
        return GrowthSettings(**keys).weight(replace(toy("el"), language=resolve_language(code)))

    assert weight("pt") > weight("de") > weight("it") > weight("is") == weight("qaa-Latn") > 0
    assert weight("en") == weight("zh-Hans")
    assert weight("ko") > weight("ko", targets={"main_languages": []})
    assert weight("is", budget_weights={"is": 5}) == weight("en", budget_weights={"en": 5}) == 5


def test_the_search_lowers_the_raw_rate_and_the_recipe_the_cut_rate():
    assert (Config().objective, Config().changed(method="recipe").objective) == ("raw", "cut")
    assert Config(objective="raw").changed(method="recipe").objective == "raw"
