"""Each compiled loop against a plain version."""

import math
from collections import Counter, defaultdict
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from duplex_vocab.vocab.lattice import NONE, Segmentation, Texts, Trie, occurrences
from duplex_vocab.vocab.picker import DISCOUNT, Picker, Problem, find_spans
from duplex_vocab.vocab.scores import TrainingText, expected_counts

ALPHABET = "abé한"
WORDS = st.lists(st.text(ALPHABET, min_size=1, max_size=7), min_size=1, max_size=8, unique=True)
PIECES = st.lists(st.text(ALPHABET, min_size=1, max_size=3), max_size=12, unique=True)


def segmentations(word, pieces):
    if not word:
        yield []
    for piece in pieces:
        if word.startswith(piece):
            yield from ([piece, *rest] for rest in segmentations(word[len(piece) :], pieces))


def fewest(word, pieces):
    best = [0]
    for end in range(1, len(word) + 1):
        ways = [best[begin] + 1 for begin in range(end) if word[begin:end] in pieces]
        best.append(min([*ways, best[-1] + len(word[end - 1].encode())]))
    return best[-1]


@given(WORDS, PIECES, PIECES)
def test_fewest_tokens_from_scratch_and_after_a_batch(words, pieces, batch):
    trie = Trie(pieces)
    segmentation = Segmentation(Texts.of(words), trie)
    assert segmentation.lengths().tolist() == [fewest(word, pieces) for word in words]
    segmentation.update(trie, Trie(trie.add(batch)))
    assert segmentation.lengths().tolist() == [fewest(word, pieces + batch) for word in words]
    assert (segmentation.starts == Segmentation(Texts.of(words), trie).starts).all()


@given(WORDS, PIECES, st.randoms())
def test_scored_tokens_are_those_of_the_tokenizers_library(words, pieces, random):
    trie = Trie([*ALPHABET, *pieces])
    scores = [-float(random.randint(1, 4)) for _ in range(len(trie))]  # few values, so that ties are common
    library = Tokenizer(models.Unigram(list(zip(trie.numbers, scores, strict=True))))
    tokens = Segmentation(Texts.of(words), trie, np.array(scores)).tokens
    assert tokens[tokens != NONE].tolist() == [token for word in words for token in library.encode(word).ids]


@given(WORDS, PIECES)
def test_occurrences(words, pieces):
    plain = [sum(word.startswith(piece, at) for word in words for at in range(len(word))) for piece in pieces]
    assert occurrences(Texts.of(words), np.ones(len(words)), Trie(pieces)).tolist() == plain


@given(WORDS, st.integers(1, 3))
def test_ngrams_stay_within_their_strings(words, length):
    plain = [word[at : at + length] for word in words for at in range(len(word))]
    numbers = Texts.of(words).ngrams(length).tolist()
    assert [number == NONE for number in numbers] == [len(each) < length for each in plain]
    whole = {(each, number) for each, number in zip(plain, numbers, strict=True) if number != NONE}
    assert len(whole) == len(dict(whole)) == len({number for _, number in whole})


def test_a_trie_grows_and_its_copy_stays_apart():
    trie = Trie(["a"])
    twin = trie.copy()
    words = [f"a{number}" for number in range(3000)]
    for first in range(0, 3000, 500):
        twin.add(words[first : first + 500])
    assert set(Segmentation(Texts.of(words), twin).lengths()) == {1}
    assert Segmentation(Texts.of(words), trie).lengths().min() == 2


@given(WORDS, PIECES, st.randoms())
def test_expected_counts_equal_a_sum_over_all_segmentations(words, pieces, random):
    trie = Trie([*ALPHABET, *pieces])
    chance = {piece: random.uniform(0.001, 0.3) for piece in trie.numbers}
    weights = np.array([random.uniform(0.1, 5) for _ in words])
    plain = Counter()
    for word, weight in zip(words, weights, strict=True):
        ways = [(way, math.prod(map(chance.get, way))) for way in segmentations(word, list(chance))]
        for way, likelihood in ways:
            for piece in way:
                plain[piece] += weight * likelihood / sum(each for _, each in ways)
    fast = expected_counts(
        [TrainingText(Texts.of(words), weights, weights)], trie, np.array(list(chance.values()))
    )
    assert fast.tolist() == pytest.approx([plain[piece] for piece in chance])


def test_a_long_run_does_not_underflow():
    text = TrainingText(Texts.of(["ab" * 5000]), np.ones(1), np.ones(1))
    assert expected_counts([text], Trie("ab"), np.array([1e-9, 1e-9])).tolist() == pytest.approx([5000, 5000])


def problem_of(words, random):
    costs = np.cumsum([[random.randint(1, 8) / 64 for _ in range(6)] for _ in range(3)], axis=1)
    counts, weights, kinds = (np.array([random.randint(1, 3) for _ in words]) for _ in range(3))
    return Problem(words, counts, weights / 4, kinds - 1, costs)


def word_cost(problem, index, tokens):
    costs = problem.costs[problem.kinds[index]]
    return problem.weights[index] * (costs[min(tokens, 5)] + max(tokens - 5, 0) * (costs[5] - costs[4]))


def plain_cost(problem, pieces):
    return sum(word_cost(problem, index, fewest(word, pieces)) for index, word in enumerate(problem.words))


def plain_gain(problem, pieces, candidate):
    """The gain of using the candidate once a word, where it first shortens it, and the uses so shortened."""
    gain = support = 0
    for index, word in enumerate(problem.words):
        now = fewest(word, pieces)
        places = [at for at in range(len(word)) if word.startswith(candidate, at)]
        tokens = (
            fewest(word[:at], pieces) + 1 + fewest(word[at + len(candidate) :], pieces) for at in places
        )
        if shorter := next((each for each in tokens if each < now), None):
            gain += word_cost(problem, index, now) - word_cost(problem, index, shorter)
            support += problem.counts[index]
    return gain, support


@given(WORDS, PIECES, st.integers(1, 3), st.randoms())
def test_each_pick_is_the_best_and_the_cost_stays_exact(words, pieces, min_count, random):
    problem = problem_of(words, random)
    picker = Picker(problem, Trie(pieces), 4, min_count)
    candidates = [picker.spans.spelling(each, words) for each in range(1, len(picker.spans.example))]

    def merit(candidate):
        gain, support = plain_gain(problem, pieces, candidate)
        return gain * support / (support + DISCOUNT) if support >= min_count else 0

    for _ in range(4):
        best, picked = max(map(merit, candidates), default=0), picker.best()
        assert (picked is not None) == (best > 0)
        if picked:
            assert merit(candidates[picked - 1]) == pytest.approx(best)
            picker.take(picked)
            pieces = [*pieces, candidates[picked - 1]]
        problem = problem._replace(weights=np.array([random.randint(0, 3) / 4 for _ in words]))
        picker.reweigh(problem.weights)
        assert picker.cost == pytest.approx(plain_cost(problem, pieces))


@given(WORDS, PIECES, PIECES, st.integers(1, 3), st.booleans(), st.randoms())
def test_spans_are_the_substrings_that_may_be_tokens(words, pieces, named, min_count, shared, random):
    problem, named = problem_of(words, random), sorted(set(named) - set(pieces))
    spans = find_spans(problem.words, problem.counts, Trie(pieces), 4, min_count, named, shared)
    found_in = defaultdict(list)
    for index, word in enumerate(problem.words):
        for begin, end in combinations(range(len(word) + 1), 2):
            found_in[word[begin:end]].append(index)

    def is_candidate(piece, rows):
        if shared and len(piece) > 1 and len(set(rows)) == 1:
            rows = rows * (piece in problem.words)
        return len(piece) <= 4 and problem.counts[rows].sum() >= min_count

    expected = {
        piece: sorted(set(rows))
        for piece, rows in found_in.items()
        if piece not in pieces and (piece in named or is_candidate(piece, rows))
    }
    assert expected == {
        spans.spelling(candidate, problem.words): spans.words[first:end].tolist()
        for candidate, (first, end) in enumerate(pairwise(spans.words_first))
        if end > first
    }


def by_tokens(*words):
    ones = np.ones(len(words), np.int64)
    return Problem(list(words), 5 * ones, ones / 8, 0 * ones, np.arange(6.0)[None])


def test_a_donors_string_wins_a_tie(monkeypatch):
    monkeypatch.setattr("duplex_vocab.vocab.picker.DISCOUNT", 0.0)
    for donor in ("ab", "cd"):
        picker = Picker(by_tokens("ab", "cd"), Trie("abcd"), 4, 1, [donor])
        assert picker.spans.spelling(picker.best(), ["ab", "cd"]) == donor


@pytest.mark.parametrize("size", [300, 3000, 9000])
def test_a_sample_keeps_the_heavy_words_and_the_weight_of_the_light_ones(size):
    weights = 1 / np.arange(1, 5001)
    rows, drawn = by_tokens(*map(str, range(5000)))._replace(weights=weights).sample(size)
    assert len(rows) == pytest.approx(min(size, 5000), rel=0.1)
    assert (rows[:30].tolist(), drawn[:30].tolist()) == (list(range(30)), weights[:30].tolist())
    assert drawn[30:].sum() == pytest.approx(weights[30:].sum(), rel=0.1)


def test_tokens_longer_than_any_candidate_still_count():
    assert Picker(by_tokens("abababa"), Trie(["a", "b", "ababab"]), 2, 1).cost == 2 / 8
