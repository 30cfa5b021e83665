"""How far the search is from the best possible choice, by a linear-programming bound on its own objective.

Each word sends one unit of flow through its lattice, whose states are (position, tokens so far), and pays its
cost at the number of tokens with which it arrives. A span carries at most the share of its token that is
bought. Every real vocabulary is a solution, so none can cost less than the optimum.
"""

from collections import defaultdict

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from duplex_vocab.vocab.costs import DonorWords, pose_problem
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.picker import KNOWN, Picker, Problem, Spans
from duplex_vocab.vocab.scores import live_trie
from kit_speech import corpus
from tables import percent, print_table
from trial_build import base_for, prepare_fold

PROBLEMS = [("ko", "ko.backcast", 20_000, (250, 1000)), ("is", "is.spjallromur", 3000, (100, 250))]
SCALE = 1e6  # the solver's tolerances suit costs near 1


def _word_edges(spans: Spans, word: int):
    """The word's (begin, end, price, candidate, tokens so far) on paths no longer than its present best."""
    columns = (spans.begin, spans.end, spans.price, spans.candidate)
    edges = list(
        zip(*(column[spans.first[word] : spans.first[word + 1]].tolist() for column in columns), strict=True)
    )
    size, best = edges[-1][1], defaultdict(lambda: 10**6, {0: 0})
    for begin, end, price, candidate in edges:
        if candidate == KNOWN:
            best[end] = min(best[end], best[begin] + price)
    reached = defaultdict(set, {0: {0}})
    for begin, end, price, candidate in edges:
        for tokens in sorted(reached[begin]):
            if tokens + price + (end < size) <= best[size]:
                reached[end].add(tokens + price)
                yield begin, end, price, candidate, tokens, end == size


def _cost(problem: Problem, word: int, tokens: int) -> float:
    costs = problem.costs[problem.kinds[word]]
    beyond = max(tokens - len(costs) + 1, 0)
    return problem.weights[word] * (costs[tokens - beyond] + beyond * (costs[-1] - costs[-2]))


def lower_bound(problem: Problem, spans: Spans, budget: int) -> float:
    candidates = len(spans.example)
    costs = [0.0] * candidates
    balance, capacity = [], [(0, candidate, 1) for candidate in range(1, candidates)]
    nodes, limits = {}, {"budget": 0}
    for word in range(len(problem.words)):
        for begin, end, price, candidate, tokens, arrives in _word_edges(spans, word):
            flow, total = len(costs), tokens + price
            costs.append(SCALE * _cost(problem, word, total) * arrives)
            balance.append((nodes.setdefault((word, begin, tokens), len(nodes)), flow, 1))
            if not arrives:
                balance.append((nodes.setdefault((word, end, total), len(nodes)), flow, -1))
            if candidate != KNOWN:
                if (word, begin, end) not in limits:
                    capacity.append((limits.setdefault((word, begin, end), len(limits)), candidate, -1))
                capacity.append((limits[word, begin, end], flow, 1))

    def matrix(entries, rows):
        row, column, value = np.array(entries).T
        return coo_array((value, (row, column)), shape=(rows, len(costs)))

    result = linprog(
        costs,
        matrix(capacity, len(limits)),
        [budget] + [0] * (len(limits) - 1),
        matrix(balance, len(nodes)),
        [float(position == 0) for _, position, _ in nodes],
        bounds=(0, 1),
        method="highs",
    )
    if not result.success:
        raise SystemExit(result.message)
    return result.fun / SCALE


def rows():
    for code, name, words, budgets in PROBLEMS:
        prepared, settings = prepare_fold(code, corpus(name), [], 0), GrowthSettings(tokens={"screen": False})
        trie = live_trie(base_for(prepared))
        whole = pose_problem(settings.evidence(prepared), trie, 0, DonorWords(()))
        problem = whole.take(np.sort(np.argsort(-whole.counts, kind="stable")[:words]))
        for budget in budgets:
            picker = Picker(problem, trie, settings.search.max_length, settings.min_count)
            start = picker.cost
            for _ in range(budget):
                if (candidate := picker.best()) is not None:
                    picker.take(candidate)
            bound = lower_bound(problem, picker.spans, budget)
            costs = (percent(cost, 4) for cost in (start, picker.cost, bound))
            yield [name, words, budget, *costs, percent((picker.cost - bound) / (start - bound))]


if __name__ == "__main__":
    print_table(["Timings", "Words", "Tokens", "Start", "Search", "Bound", "Gap"], rows())
