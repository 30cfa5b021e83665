"""The grow and prune stages of a build that has a `size`."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from duplex_vocab.config import Config
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash, read_json, write_json
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.stages.grow import save_growth
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.characters import character_tokens, spelling_characters
from duplex_vocab.vocab.em import TrainingText, training_text
from duplex_vocab.vocab.joint import JointPicker, demand_of
from duplex_vocab.vocab.pruning import asked_for, is_cjk_word_start, scripts_with_text
from duplex_vocab.vocab.scores import Goal, live_scores, live_trie
from duplex_vocab.vocab.size_curve import measure_sizes
from duplex_vocab.vocab.sizing import fill, room_left
from duplex_vocab.vocab.vocabulary import Token, load_facts, load_tokens, save_snapshot


def _scripts(prepared: dict[str, Path], config: Config) -> list[str]:
    evidences = (config.evidence(Prepared.load(folder)) for folder in prepared.values())
    return sorted(
        {script for each in evidences for script in scripts_with_text(each.scripts, training_text(each))}
    )


def _required(tokens: list[Token], codes: list[str], kept: dict[str, str]) -> list[Token]:
    """The rows that do not compete. A standard character is one wherever it came from."""
    askers: dict[str, list[str]] = defaultdict(list)
    for code in codes:
        for piece in character_tokens(resolve_language(code), ()):
            if not is_cjk_word_start(piece):
                askers[piece].append(code)
    required = []
    for token in tokens:
        if token.origin in ("base", "control", "reserved") or token.piece in kept:
            required.append(token)
        elif token.piece in askers:
            required.append(Token(token.piece, origin="character", languages=tuple(askers[token.piece])))
    spelling = spelling_characters([token.piece for token in required])
    return required + [Token(piece, origin="character") for piece in spelling]


def _weight(prepared: Prepared, config: Config) -> float:
    """What a language's cut rate counts for."""
    code, search = prepared.language.code, config.search
    trust = 1 if prepared.timing == "measured" else search.estimate_weight
    importance = search.main_weight if code in config.targets.main_languages else 1
    return trust * config.budget_weights.get(code, importance)


def _write_selection(prepared: dict[str, Path], characters: Path, config: Config, folder: Path) -> None:
    assert config.size
    tokens = load_tokens(characters)
    donor = [token.piece for token in tokens if token.origin == "donor"]
    scripts = _scripts(prepared, config) if "scripts_without_text" in config.prune.keep else []
    kept = {piece: reason for piece in donor if (reason := asked_for(piece, scripts, config.prune))}
    required = _required(tokens, load_facts(characters)["languages"], kept)
    room, known = room_left(config.size, len(required)), live_trie(required)

    demands, goals = [], {}
    for code, each in prepared.items():
        evidence = config.evidence(Prepared.load(each))
        demands.append(demand_of(evidence, known, config.search, _weight(evidence.prepared, config)))
        goals[code] = Goal(evidence.select, evidence.target)
        training_text(evidence, config.scores.size_exponent).save(folder / f"{code}.text.npz")
    rivals = [piece for piece in donor if piece not in known]
    # The search goes on to twice the size, to show what more rows would give.
    ranked = JointPicker(demands, known, rivals, config.search, config.min_count).rank(room + config.size)

    curves = measure_sizes(goals, known, len(required), ranked, room)
    for code, growth in curves.growths.items():
        save_growth(folder, code, growth)
    write_json(folder / "ranked.json", ranked)
    save_snapshot(
        folder,
        required + [Token(piece, origin=origin) for piece, origin in ranked[:room]],
        required=len(required),
        kept_unused=Counter(kept.values()),
        size_curve=curves.overall,
    )


def select_tokens(prepared: dict[str, Path], characters: Path, config: Config, runner: Runner) -> Path:
    hashes = [content_hash(folder) for folder in (characters, *prepared.values())]
    settings = [config.growth.model_dump(), config.prune.model_dump(), config.scores.size_exponent]
    causes = [hashes, settings, config.budget_weights]
    return runner.run_one(Job("grow", causes, partial(_write_selection, prepared, characters, config)))


def load_texts(grown: Path) -> dict[str, TrainingText]:
    codes = load_facts(grown)["size_curve"]["languages"]
    return {code: TrainingText.load(grown / f"{code}.text.npz") for code in codes}


def _write_filled(characters: Path, grown: Path, scored: Path, min_count: int, folder: Path) -> None:
    tokens, facts = load_tokens(scored), load_facts(grown)
    required, ranked = tokens[: facts["required"]], read_json(grown / "ranked.json")
    room = len(tokens) - len(required)
    filled = fill(live_trie(required), ranked, room, live_scores(tokens), load_texts(grown), min_count)
    tokens = [token._replace(uses=filled.uses.get(token.piece, 0)) for token in required] + filled.added
    stays = {token.piece for token in tokens}
    gone = Counter(token.origin for token in load_tokens(characters) if token.piece not in stays)
    removed = {
        "outcompeted_donor_tokens": gone["donor"],
        "outcompeted_characters": gone["character"],
        "grown_but_rare": filled.replaced,
    }
    save_snapshot(folder, tokens, removed=removed, kept_unused=facts["kept_unused"], repairs={})


def fill_vocabulary(characters: Path, grown: Path, scored: Path, config: Config, runner: Runner) -> Path:
    causes = [[content_hash(folder) for folder in (characters, grown, scored)], config.min_count]
    return runner.run_one(
        Job("prune", causes, partial(_write_filled, characters, grown, scored, config.min_count))
    )
