"""The grow stage: each language's words and subwords, and their union."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from duplex_vocab.config import Config
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import Store, content_hash, read_json, write_json
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.budget import spread_budget
from duplex_vocab.vocab.characters import character_tokens, spelling_characters
from duplex_vocab.vocab.growth import Growth, pieces_of
from duplex_vocab.vocab.lattice import Trie
from duplex_vocab.vocab.method import GrowthSettings, grow_language
from duplex_vocab.vocab.scores import live_trie
from duplex_vocab.vocab.vocabulary import Token, load_facts, load_tokens, save_snapshot


def load_growth(folder: Path, code: str) -> Growth:
    return Growth.model_validate(read_json(folder / f"{code}.growth.json"))


def save_growth(folder: Path, code: str, growth: Growth) -> None:
    write_json(folder / f"{code}.growth.json", growth.model_dump())


@lru_cache(maxsize=1)
def _base_trie(base: Path) -> Trie:
    tokens = load_tokens(base)
    trie = live_trie(tokens)
    trie.add(spelling_characters([token.piece for token in tokens]))
    return trie


@dataclass(frozen=True)
class _Group:
    """Languages that grow in turn, each on the tokens of those before it."""

    prepared: dict[str, Path]
    base: Path
    settings: GrowthSettings
    store: Store

    def causes(self) -> list[object]:
        return [content_hash(self.base), self.settings.model_dump()]

    def job(self) -> Job:
        own = [(code, content_hash(folder)) for code, folder in self.prepared.items()]
        return Job("grow", [self.causes(), own], self.write)

    def write(self, folder: Path) -> None:
        shared: list[str] = []
        for code, prepared in self.prepared.items():
            # Each language is stored on its own, so that an interruption loses one at most.
            job = Job(
                f"grow-{code}",
                [self.causes(), content_hash(prepared), shared],
                partial(self._grow, code, shared),
            )
            growth = load_growth(job.run(self.store), code)
            save_growth(folder, code, growth)
            shared = shared + pieces_of(growth.additions)

    def _grow(self, code: str, shared: list[str], folder: Path) -> None:
        evidence = self.settings.evidence(Prepared.load(self.prepared[code]))
        trie = _base_trie(self.base).copy()
        trie.add(character_tokens(evidence.language, trie) + shared)
        save_growth(folder, code, grow_language(evidence, trie, self.settings))


def _groups(prepared: dict[str, Path], config: Config) -> list[list[str]]:
    if config.method == "recipe" or config.budget is not None or not config.search.share:
        return [[code] for code in prepared]
    by_script: dict[str, list[str]] = defaultdict(list)
    # Real timings choose better tokens, so they go first.
    for code in sorted(prepared, key=lambda code: (load_facts(prepared[code])["timing"] != "measured", code)):
        by_script[resolve_language(code).unicode_scripts[0]].append(code)
    return sorted(by_script.values(), key=len, reverse=True)


def _write_union(characters: Path, folders: dict[str, Path], config: Config, folder: Path) -> None:
    growths = {code: load_growth(folders[code], code) for code in sorted(folders)}
    tokens = {token.piece: token for token in load_tokens(characters)}
    if config.budget is not None:
        for code, size in spread_budget(
            growths, config.budget, config.budget_goal, config.budget_weights
        ).items():
            growths[code] = growths[code].cut_to(size)
    for code, growth in growths.items():
        for piece, origin in growth.additions:
            token = tokens.setdefault(piece, Token(piece, origin=origin))
            if token.origin != "character":
                tokens[piece] = token._replace(languages=(*token.languages, code))
        save_growth(folder, code, growth)
    save_snapshot(folder, list(tokens.values()))


def grow_languages(
    prepared: dict[str, Path], base: Path, characters: Path, config: Config, runner: Runner
) -> Path:
    groups = _groups(prepared, config)
    jobs = [
        _Group({code: prepared[code] for code in codes}, base, config.growth, runner.store).job()
        for codes in groups
    ]
    folders = {
        code: folder for codes, folder in zip(groups, runner.run("grow", jobs), strict=True) for code in codes
    }
    hashes = sorted(content_hash(folder) for folder in {characters, *folders.values()})
    causes = [hashes, config.budget, config.budget_goal, config.budget_weights]
    return runner.run_one(Job("unite", causes, partial(_write_union, characters, folders, config)))
