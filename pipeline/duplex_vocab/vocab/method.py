"""The settings of growth, and growing one language by either method."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Framing
from duplex_vocab.vocab.characters import rare_characters
from duplex_vocab.vocab.growth import Evidence, Growth, TargetSettings
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.recipe import RecipeSettings, grow_by_recipe
from duplex_vocab.vocab.screening import Screen
from duplex_vocab.vocab.search import SearchSettings, grow_by_search
from duplex_vocab.vocab.token_settings import TokenSettings


class GrowthSettings(Framing):
    method: Literal["recipe", "search"] = "search"
    """`recipe` is PolyPlex's; `search` chooses each token by the cuts that it prevents."""
    objective: Objective = "cut"
    """The rate to lower: `cut` is PolyPlex's filtered one, `raw` all that a trainer loses."""
    min_count: int = Field(2, ge=1)
    """How often training must use a word or subword that the search adds."""
    character_min_count: int = Field(3, ge=1)
    """A character outside the standard set becomes a token once it is seen this often."""
    budget: int | None = Field(None, ge=0)
    """Add at most this many tokens beyond tier 1, and go on past the targets until they are spent."""
    size: int | None = Field(None, ge=1)
    """The whole vocabulary's number of tokens. Beyond the base and the standard characters, all compete."""
    tokens: TokenSettings = TokenSettings()
    targets: TargetSettings = TargetSettings()
    recipe: RecipeSettings = RecipeSettings()
    search: SearchSettings = SearchSettings()

    @field_validator("size")
    @classmethod
    def _alone_decides(cls, size: int | None, others: ValidationInfo) -> int | None:
        if size is not None and others.data.get("budget") is not None:
            raise ValueError("Give either a size, for the whole vocabulary, or a budget, for what is added")
        if size is not None and others.data.get("method") == "recipe":
            raise ValueError("A size needs the method `search`. For the recipe, give a budget")
        return size

    @property
    def min_uses(self) -> int:
        """The recipe keeps every token of its batches, used or not."""
        return self.min_count if self.method == "search" else 0

    def evidence(self, prepared: Prepared) -> Evidence:
        screen = Screen(self.tokens, by_default=self.method == "search")
        return Evidence(prepared, self.objective, self.encoding, self.targets, screen)


def grow_language(evidence: Evidence, trie: Trie, settings: GrowthSettings) -> Growth:
    rare = rare_characters(
        evidence.scripts, evidence.training.word_counts(), trie, settings.character_min_count
    )
    characters = list(filter(evidence.allows, rare))
    if settings.method == "recipe":
        return grow_by_recipe(evidence, trie, characters, settings.recipe, settings.budget)
    return grow_by_search(evidence, trie, characters, settings.search, settings.min_count, settings.budget)
