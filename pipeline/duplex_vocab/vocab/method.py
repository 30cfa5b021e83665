"""The stages `grow`, `score` and `prune`, by the search or by the recipe, and their settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, ValidationInfo, field_validator

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash, read_json, write_json
from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Framing
from duplex_vocab.text.languages import LanguageCode
from duplex_vocab.vocab import search
from duplex_vocab.vocab.base import Base
from duplex_vocab.vocab.characters import rare_characters
from duplex_vocab.vocab.costs import DonorWords, pose_problem
from duplex_vocab.vocab.growth import (
    BudgetGoal,
    Evidence,
    Growth,
    TargetSettings,
    load_growth,
    save_growth,
    spread_budget,
)
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.recipe import RecipeSettings, grow_by_recipe
from duplex_vocab.vocab.scores import (
    MOST_PENALTY,
    PruneSettings,
    ScoreSettings,
    TrainingText,
    asked_for,
    live_scores,
    live_trie,
    prune,
    score_new_tokens,
    score_tokens,
    scripts_with_text,
    training_text,
)
from duplex_vocab.vocab.screening import Screen, TokenSettings
from duplex_vocab.vocab.search import Demand, Ranking, RowLimit, SearchSettings
from duplex_vocab.vocab.vocabulary import Token, load_facts, load_tokens, save_snapshot

# A language of this many speakers weighs 1. The least weight keeps small languages from starving, and is
# higher for one that somebody took the trouble to time.
_TYPICAL_SPEAKERS, _SPEAKER_EXPONENT = 30e6, 0.7
_LEAST_WEIGHT, _LEAST_TIMED_WEIGHT, _MOST_WEIGHT = 0.3, 1.5, 16


class GrowthSettings(Framing):
    method: Literal["recipe", "search"] = "search"
    """`recipe` is PolyPlex's; `search` chooses each token by the cuts that it prevents."""
    objective: Objective = Field(
        default_factory=lambda keys: "cut" if keys.get("method") == "recipe" else "raw"
    )
    """The rate to lower: `raw` is all that a trainer loses, and `cut` PolyPlex's filtered one.
    Unset, it is `raw` for the search and `cut` for the recipe."""
    min_count: int = Field(2, ge=1)
    """How often training must use a word or subword that the search adds."""
    character_min_count: int = Field(3, ge=1)
    """A character outside the standard set becomes a token once it is seen this often."""
    budget: int | None = Field(None, ge=0)
    """Add at most this many tokens beyond the standard characters, going on past the targets."""
    size: int | None = Field(None, ge=1)
    """The whole vocabulary's number of tokens. Beyond the base and the standard characters, all compete."""
    budget_goal: BudgetGoal = "mean"
    """What `budget` or `size` lowers: the `mean` of the languages' rates, or the `worst` of them."""
    budget_weights: dict[LanguageCode, NonNegativeFloat] = Field(default_factory=dict)
    """What a language's rate counts for under `budget` or `size`. Unset, it is 1 for the recipe, and for the
    search it follows from the language's speakers: 1 for 30 million."""
    tokens: TokenSettings = TokenSettings()
    targets: TargetSettings = TargetSettings()
    recipe: RecipeSettings = RecipeSettings()
    search: SearchSettings = SearchSettings()
    scores: ScoreSettings = ScoreSettings()
    prune: PruneSettings = PruneSettings()

    @field_validator("size")
    @classmethod
    def _alone_decides(cls, size: int | None, others: ValidationInfo) -> int | None:
        if size is not None and others.data.get("budget") is not None:
            raise ValueError("Give either a size, for the whole vocabulary, or a budget, for what is added")
        if size is not None and others.data.get("method") == "recipe":
            raise ValueError("A size needs the method `search`. For the recipe, give a budget")
        return size

    def evidence(self, prepared: Prepared, base: Base | None = None) -> Evidence:
        screen = Screen(self.tokens, by_default=self.method == "search")
        fits_base = base.frozen.can_be_token if base and base.frozen else None
        return Evidence(
            prepared, self.objective, self.encoding, self.targets, screen, self.frame_ms, fits_base
        )

    def limit(self, required: int) -> RowLimit | None:
        """The rule for stopping, given how many rows do not compete."""
        if self.size is None:
            return None if self.budget is None else RowLimit("budget", self.budget, self.budget_goal)
        if self.size < required:
            raise InputError(
                f"A size of {self.size:,} is too small: the base, the standard characters and the tokens "
                f"that were asked for take {required:,}",
                f"Set the size to {required} or more.",
            )
        return RowLimit("size", self.size - required, self.budget_goal, spare_rows=self.size)

    def weight(self, prepared: Prepared) -> float:
        """What a language's rate counts for under a budget or size."""
        language, search = prepared.language, self.search
        by_speakers = (language.speakers / _TYPICAL_SPEAKERS) ** _SPEAKER_EXPONENT
        if language.code in self.targets.main_languages:
            by_speakers *= search.main_weight
        is_timed = prepared.timing == "measured"
        usual = min(max(by_speakers, _LEAST_TIMED_WEIGHT if is_timed else _LEAST_WEIGHT), _MOST_WEIGHT)
        return self.budget_weights.get(language.code, usual) * (1 if is_timed else search.estimate_weight)


def _rare_characters(evidence: Evidence, known: Trie, settings: GrowthSettings) -> list[str]:
    rare = rare_characters(
        evidence.scripts, evidence.training.word_counts(), known, settings.character_min_count
    )
    return list(filter(evidence.allows, rare))


def _demand(evidence: Evidence, known: Trie, settings: GrowthSettings, donor: DonorWords) -> Demand:
    problem = pose_problem(evidence, known, settings.search.text_weight, donor)
    if settings.size is None and settings.budget is None:
        characters = _rare_characters(evidence, known, settings)
        return Demand(problem, evidence.allows, evidence.goal, characters=characters)
    return Demand(problem, evidence.allows, evidence.goal, settings.weight(evidence.prepared))


def grow_language(
    evidence: Evidence, known: Trie, settings: GrowthSettings, donor: Sequence[str] = ()
) -> Growth:
    """What one language adds by itself, before any scores."""
    if settings.method == "recipe":
        characters = _rare_characters(evidence, known, settings)
        return grow_by_recipe(evidence, known, characters, settings.recipe, settings.budget)
    code, limit = evidence.language.code, settings.limit(len(known))
    demands = {code: _demand(evidence, known, settings, DonorWords(donor))}
    ranking = search.rank(demands, known, donor, limit, settings.search, settings.min_count)
    goals, least_gain = {code: evidence.goal}, settings.targets.least_gain
    growth = search.measure_sizes(goals, known, len(known), ranking, limit, least_gain).growths[code]
    return growth.model_copy(update={"additions": ranking.additions[: ranking.rows]})


@lru_cache(maxsize=1)
def _merged_tokens(merged: Path) -> tuple[list[Token], Trie]:
    tokens = load_tokens(merged)
    return tokens, live_trie(tokens)


@dataclass(frozen=True)
class Method:
    """What both methods do alike. `grow` leaves each language's growth and its training text."""

    # Each language's words, as the base spells them.
    prepared: dict[str, Path]
    base: Base
    settings: GrowthSettings

    def _evidence(self, code: str) -> Evidence:
        return self.settings.evidence(Prepared.load(self.prepared[code]), self.base)

    def _causes(self, *folders: Path) -> list[object]:
        hashes = [content_hash(folder) for folder in (*folders, *self.prepared.values())]
        return [hashes, self.settings.model_dump(include=set(GrowthSettings.model_fields))]

    def _save_text(self, evidence: Evidence, folder: Path) -> None:
        text = training_text(evidence, self.settings.scores.size_exponent)
        text.save(folder / f"{evidence.language.code}.text.npz")

    def _texts(self, grown: Path) -> dict[str, TrainingText]:
        return {code: TrainingText.load(grown / f"{code}.text.npz") for code in self.prepared}

    def _scripts_with_text(self) -> list[str]:
        found = set()
        for code in self.prepared:
            evidence = self._evidence(code)
            found.update(scripts_with_text(evidence.scripts, training_text(evidence)))
        return sorted(found)

    def score(self, grown: Path) -> Job:
        return Job("score", self._causes(grown), partial(self._score, grown))

    def _score(self, grown: Path, folder: Path) -> None:
        tokens, texts, settings = load_tokens(grown), list(self._texts(grown).values()), self.settings.scores
        if self.base.frozen:
            save_snapshot(folder, score_new_tokens(tokens, texts, settings.iterations), token_penalty=None)
            return
        penalty = settings.first_penalty(self.settings.method)
        goals = [self._evidence(code).goal for code in self.prepared if penalty < MOST_PENALTY]
        tokens, penalty = score_tokens(tokens, texts, goals, settings.iterations, penalty)
        save_snapshot(folder, tokens, token_penalty=penalty)


class Search(Method):
    """All languages in one ranking. A token that the scores leave unused gives its row to the next."""

    def grow(self, merged: Path, characters: Path, runner: Runner) -> Path:
        return runner.run_one(Job("grow", self._causes(characters), partial(self._grow, characters)))

    def _grow(self, characters: Path, folder: Path) -> None:
        tokens, settings = load_tokens(characters), self.settings
        donor = [token.piece for token in tokens if token.origin == "donor"]
        scripts = self._scripts_with_text() if "scripts_without_text" in settings.prune.keep else []
        kept = {piece: reason for piece in donor if (reason := asked_for(piece, scripts, settings.prune))}
        required = self.base.required(tokens, load_facts(characters)["languages"], kept)
        limit, known = settings.limit(len(required)), live_trie(required)

        demands, donor_words = {}, DonorWords(donor)
        for code in self.prepared:
            evidence = self._evidence(code)
            demands[code] = _demand(evidence, known, settings, donor_words)
            self._save_text(evidence, folder)
        ranking = search.rank(demands, known, donor, limit, settings.search, settings.min_count)

        goals = {code: demand.goal for code, demand in demands.items()}
        curves = search.measure_sizes(
            goals, known, len(required), ranking, limit, settings.targets.least_gain
        )
        for code, growth in curves.growths.items():
            save_growth(folder, code, growth)
        write_json(folder / "ranking.json", ranking)
        save_snapshot(
            folder,
            required + [Token(piece, origin=origin) for piece, origin in ranking.additions[: ranking.rows]],
            kept_unused=Counter(kept.values()),
            size_curve=curves.overall,
            weights={code: demand.weight for code, demand in demands.items()},
        )

    def prune(self, characters: Path, grown: Path, scored: Path) -> Job:
        causes = self._causes(characters, grown, scored)
        return Job("prune", causes, partial(self._fill, characters, grown, scored))

    def _fill(self, characters: Path, grown: Path, scored: Path, folder: Path) -> None:
        tokens, ranking = load_tokens(scored), Ranking(*read_json(grown / "ranking.json"))
        required, scores = tokens[: len(tokens) - ranking.rows], live_scores(tokens)
        filled = search.fill(
            live_trie(required), ranking, scores, self._texts(grown), self.settings.min_count
        )
        tokens = [token._replace(uses=filled.uses.get(token.piece, 0)) for token in required] + filled.added
        stays = {token.piece for token in tokens}
        gone = Counter(token.origin for token in load_tokens(characters) if token.piece not in stays)
        removed = {
            "outcompeted_donor_tokens": gone["donor"],
            "outcompeted_characters": gone["character"],
            "grown_but_rare": filled.replaced,
        }
        save_snapshot(
            folder, tokens, removed=removed, kept_unused=load_facts(grown)["kept_unused"], repairs={}
        )


class Recipe(Method):
    """Each language alone on the whole donor. The additions are united, and the unused donor is pruned."""

    def grow(self, merged: Path, characters: Path, runner: Runner) -> Path:
        # A language's job depends on no other, so a trial on a few is not lost.
        keys = set(GrowthSettings.model_fields) - {"scores", "prune", "budget_goal", "budget_weights"}
        causes: list[object] = [content_hash(merged), self.settings.model_dump(include=keys)]
        jobs = [
            Job(f"grow-{code}", [causes, content_hash(folder)], partial(self._grow_alone, code, merged))
            for code, folder in self.prepared.items()
        ]
        alone = dict(zip(self.prepared, runner.run("grow", jobs), strict=True))
        causes = self._causes(characters, *alone.values())
        return runner.run_one(Job("unite", causes, partial(self._unite, characters, alone)))

    def _grow_alone(self, code: str, merged: Path, folder: Path) -> None:
        tokens, trie = _merged_tokens(merged)
        known = trie.copy()
        known.add(token.piece for token in self.base.spelling(tokens))
        known.add(self.base.standard_characters(code, known))
        save_growth(folder, code, grow_language(self._evidence(code), known, self.settings))

    def _unite(self, characters: Path, alone: dict[str, Path], folder: Path) -> None:
        growths, settings = {code: load_growth(each, code) for code, each in alone.items()}, self.settings
        if settings.budget is not None:
            sizes = spread_budget(growths, settings.budget, settings.budget_goal, settings.budget_weights)
            growths = {code: growths[code].cut_to(size) for code, size in sizes.items()}
        tokens = {token.piece: token for token in load_tokens(characters)}
        for code, growth in growths.items():
            for piece, origin in growth.additions:
                token = tokens.setdefault(piece, Token(piece, origin=origin))
                if token.origin != "character":
                    tokens[piece] = token._replace(languages=(*token.languages, code))
            save_growth(folder, code, growth)
            self._save_text(self._evidence(code), folder)
        save_snapshot(folder, list(tokens.values()))

    def prune(self, characters: Path, grown: Path, scored: Path) -> Job:
        return Job("prune", self._causes(grown, scored), partial(self._prune, grown, scored))

    def _prune(self, grown: Path, scored: Path, folder: Path) -> None:
        goals = {code: self._evidence(code).goal for code in self.prepared}
        scripts = self._scripts_with_text()
        pruned = prune(load_tokens(scored), self._texts(grown), goals, scripts, self.settings.prune)
        save_snapshot(
            folder,
            pruned.tokens,
            removed=pruned.removed,
            kept_unused=pruned.kept_unused,
            repairs=pruned.repairs,
        )


METHODS: dict[str, type[Search | Recipe]] = {"search": Search, "recipe": Recipe}
