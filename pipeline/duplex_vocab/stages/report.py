"""The report stage: every language measured after every stage, then the summary and its pages."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from duplex_vocab.align.sources import whisper_for
from duplex_vocab.config import Config
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.store import content_hash, file_sha256, read_json, write_json
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.report.assemble import (
    LanguageRun,
    assemble,
    file_source,
    grown_tokens,
    language_details,
    language_figures,
)
from duplex_vocab.report.render import write_report
from duplex_vocab.report.summary import (
    LanguageDetails,
    LanguageFigures,
    RunFacts,
    SavedReport,
    SourceTerms,
    Summary,
    VocabularyFacts,
)
from duplex_vocab.stages.fetch import Corpus, Inputs
from duplex_vocab.stages.grow import load_growth
from duplex_vocab.stages.prepare import Languages
from duplex_vocab.vocab.growth import Growth, pieces_of
from duplex_vocab.vocab.lattice import LatticeEncoder
from duplex_vocab.vocab.scores import live_scores, live_trie
from duplex_vocab.vocab.vocabulary import Token, load_facts, load_tokens


@cache
def _stage_encoder(stage: str, folder: Path) -> Encoder:
    if stage == "export":
        return load_encoder(folder / "tokenizer.json")
    tokens = load_tokens(folder)
    return LatticeEncoder(live_trie(tokens), live_scores(tokens) if stage in ("score", "prune") else None)


@cache
def _own_encoder(model: Path | None, base: Path) -> Encoder:
    """The speech model's tokenizer. A stand-in has no file and no scores."""
    if model:
        return load_encoder(model)
    return LatticeEncoder(live_trie(token for token in load_tokens(base) if token.origin == "base"))


@cache
def _grown(folder: Path) -> list[Token]:
    return grown_tokens(load_tokens(folder))


def _latest_tokens(stages: Mapping[str, Path]) -> Path:
    return [folder for stage, folder in stages.items() if stage != "export"][-1]


def _encoders(stages: Mapping[str, Path], growth: Growth | None) -> dict[str, Encoder]:
    encoders: dict[str, Encoder] = {}
    for stage, folder in stages.items():
        for tier, size in growth.tiers if growth and stage == "grow" else []:
            characters = encoders["characters"]
            assert isinstance(characters, LatticeEncoder) and growth
            trie = characters.trie.copy()
            trie.add(pieces_of(growth.additions[:size]))
            encoders[tier] = LatticeEncoder(trie)
        encoders[stage] = _stage_encoder(stage, folder)
    return encoders


@dataclass(frozen=True)
class _Measurement:
    code: str
    prepared: Path
    references: dict[str, Path]
    stages: dict[str, Path]
    config: Config
    model: Path | None

    def job(self) -> Job:
        hashes = [
            {name: content_hash(path) for name, path in folders.items()}
            for folders in ({"prepared": self.prepared}, self.references, self.stages)
        ]
        return Job(
            f"measure-{self.code}",
            [
                hashes,
                self.model and file_sha256(self.model),
                self.config.growth.model_dump(),
                shipped_fit().error_factors,
            ],
            self.write,
        )

    def write(self, folder: Path) -> None:
        code, stages, config = self.code, self.stages, self.config
        growth = load_growth(stages["grow"], code) if "grow" in stages else None
        facts = {stage: load_facts(stages[stage]) for stage in ("characters", "prune") if stage in stages}
        run = LanguageRun(
            Prepared.load(self.prepared),
            _encoders(stages, growth),
            growth,
            characters=facts["characters"]["by_language"].get(code, 0) if facts else 0,
            grown=[token for token in _grown(_latest_tokens(stages)) if code in token.languages],
            repair=facts["prune"]["repairs"].get(code, {}) if "prune" in facts else {},
            references={name: WordTable.load(path / "table.npz") for name, path in self.references.items()},
            own=_own_encoder(self.model, stages["base"]),
        )
        write_json(folder / "figures.json", language_figures(run, config.rule, config.growth).as_json())
        write_json(folder / "details.json", language_details(run, config.encoding).as_json())


def _sources(inputs: Inputs, corpora: list[Corpus]) -> list[SourceTerms]:
    """One entry for each corpus, role and licence, with the languages that it served."""
    entries: dict[tuple[Any, ...], list[str]] = {}
    keys = ("name", "role", "licence", "credit", "url", "noncommercial", "reference", "written")
    for corpus in filter(None, [inputs.model, inputs.donor, *corpora]):
        source = corpus.source
        languages = entries.setdefault((*(getattr(source, key) for key in keys), source.origin.revision), [])
        if source.language and source.language not in languages:
            languages.append(source.language)
    earlier = (
        [file_source(f"an earlier build of {len(inputs.earlier.tokens):,} tokens", "tokenizer", [])]
        if inputs.earlier
        else []
    )
    return earlier + [
        SourceTerms(**dict(zip((*keys, "revision"), key, strict=True)), languages=sorted(codes))
        for key, codes in entries.items()
    ]


@dataclass(frozen=True)
class BuildSoFar:
    """What a build has made so far: `stages` may end before the export."""

    name: str
    config: Config
    inputs: Inputs
    corpora: list[Corpus]
    languages: Languages
    stages: dict[str, Path]
    warnings: list[str]

    def measure(self, runner: Runner) -> dict[str, Path]:
        model = self.inputs.model.files[0].path if self.inputs.model else None
        jobs = [
            _Measurement(
                code, folder, self.languages.references.get(code, {}), self.stages, self.config, model
            ).job()
            for code, folder in self.languages.prepared.items()
        ]
        try:
            return dict(zip(self.languages.prepared, runner.run("report", jobs), strict=True))
        finally:
            _stage_encoder.cache_clear()
            _own_encoder.cache_clear()
            _grown.cache_clear()

    def _run_facts(self) -> RunFacts:
        settings, align = self.config.shareable(), self.config.align
        models = sorted({whisper_for(each.source, align).name for each in self.corpora if each.timings})
        aligner = {"model": settings["align"].get("model") or ", ".join(models), "method": align.method}
        return RunFacts(
            kind="build",
            name=self.name,
            settings=settings,
            sources=_sources(self.inputs, self.corpora),
            aligner=aligner if models else None,
            skipped_languages=self.languages.skipped,
            warnings=self.warnings,
        )

    def summarize(self, measured: dict[str, Path]) -> Summary:
        facts = {stage: load_facts(folder) for stage, folder in self.stages.items() if stage != "export"}
        layout = read_json(self.stages["export"] / "tokenizer_config.json") if "export" in self.stages else {}
        tokens, pruned = load_tokens(_latest_tokens(self.stages)), facts.get("prune")
        vocabulary = VocabularyFacts(
            stand_in=facts["base"].pop("stand_in"),
            size=len(tokens),
            head_rows=layout.get("head_rows"),
            blocks=layout.get("blocks"),
            sizes={stage: each.pop("size") for stage, each in facts.items()},
            spelling_characters=sum(token.origin == "character" and not token.languages for token in tokens),
            base=facts["base"],
            token_penalty=facts.get("score", {}).get("token_penalty"),
            pruning=pruned and {key: pruned[key] for key in ("removed", "kept_unused")},
            size_asked=self.config.size,
            size_curve=facts.get("grow", {}).get("size_curve"),
        )
        languages = {
            code: LanguageFigures(**read_json(each / "figures.json")) for code, each in measured.items()
        }
        characters = facts.get("characters", {}).get("standard", 0)
        return assemble(self._run_facts(), vocabulary, languages, characters, grown_tokens(tokens))

    def _write(self, measured: dict[str, Path], folder: Path) -> None:
        details = {
            code: LanguageDetails(**read_json(each / "details.json")) for code, each in measured.items()
        }
        write_report(SavedReport(folder, self.summarize(measured), details))

    def write(self, runner: Runner) -> Path:
        measured = self.measure(runner)
        hashes = [content_hash(folder) for folder in (*measured.values(), *self.stages.values())]
        causes = [hashes, self._run_facts().as_json()]
        return runner.run_one(Job("pages", causes, partial(self._write, measured)))
