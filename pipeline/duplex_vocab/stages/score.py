"""The score and prune stages, which take all languages together."""

from functools import partial
from pathlib import Path

from duplex_vocab.config import Config
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.word_table import Split
from duplex_vocab.stages.grow import load_growth
from duplex_vocab.stages.sized import load_texts
from duplex_vocab.text.languages import Language
from duplex_vocab.vocab.em import pooled_text, training_text
from duplex_vocab.vocab.pruning import scripts_with_text
from duplex_vocab.vocab.repair import PruningInput, prune
from duplex_vocab.vocab.scores import (
    Goal,
    live_scores,
    live_trie,
    score_new_tokens,
    score_tokens,
    with_scores,
)
from duplex_vocab.vocab.vocabulary import load_facts, load_tokens, save_snapshot


def _load_speech(prepared: dict[str, Path], grown: Path, config: Config) -> dict[Language, PruningInput]:
    speech = {}
    for code, folder in prepared.items():
        evidence = config.evidence(Prepared.load(folder))
        text = training_text(evidence, config.scores.size_exponent)
        goal, scripts = Goal(evidence.select, evidence.target), scripts_with_text(evidence.scripts, text)
        # A budget is spent already, so a repair may only restore pruned tokens.
        reserve = load_growth(grown, code).reserve if config.budget is None else []
        train = evidence.meter(Split.TRAIN) if config.method == "search" and config.budget is None else None
        speech[evidence.language] = PruningInput(text, goal, reserve, scripts, train)
    return speech


def _causes(prepared: dict[str, Path], grown: Path, config: Config) -> list[object]:
    hashes = [content_hash(folder) for folder in (grown, *prepared.values())]
    return [hashes, config.growth.model_dump(), config.scores.model_dump()]


def _write_scores(prepared: dict[str, Path], base: Path, grown: Path, config: Config, folder: Path) -> None:
    if config.size is None:
        speech = _load_speech(prepared, grown, config).values()
        texts, goals = [each.text for each in speech], [each.goal for each in speech]
    else:
        texts, goals = list(load_texts(grown).values()), []
    tokens, earlier = load_tokens(grown), load_facts(base).get("earlier_tokens", 0)
    iterations, penalty = config.scores.iterations, config.scores.first_penalty(config.method)
    if earlier:
        trie = live_trie(tokens)
        scores = score_new_tokens(trie, live_scores(tokens[:earlier]), pooled_text(texts), iterations)
        tokens = with_scores(tokens, trie, scores, texts)
    else:
        tokens, penalty = score_tokens(tokens, texts, goals, iterations, penalty)
    save_snapshot(folder, tokens, token_penalty=penalty)


def score_vocabulary(
    prepared: dict[str, Path], base: Path, grown: Path, config: Config, runner: Runner
) -> Path:
    causes = [_causes(prepared, grown, config), content_hash(base)]
    return runner.run_one(Job("score", causes, partial(_write_scores, prepared, base, grown, config)))


def _write_pruned(prepared: dict[str, Path], grown: Path, scored: Path, config: Config, folder: Path) -> None:
    speech, penalty = _load_speech(prepared, grown, config), load_facts(scored)["token_penalty"]
    pruned = prune(load_tokens(scored), speech, config.prune, penalty, config.min_uses)
    save_snapshot(
        folder, pruned.tokens, removed=pruned.removed, kept_unused=pruned.kept_unused, repairs=pruned.repairs
    )


def prune_vocabulary(
    prepared: dict[str, Path], grown: Path, scored: Path, config: Config, runner: Runner
) -> Path:
    causes = [_causes(prepared, grown, config), content_hash(scored), config.prune.model_dump()]
    return runner.run_one(Job("prune", causes, partial(_write_pruned, prepared, grown, scored, config)))
