"""The stages of a build in order. `extend` is a build on a frozen base."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from duplex_vocab.align.checkpoint import whisper_for
from duplex_vocab.align.stage import align_sources, check_machine
from duplex_vocab.config import Config, load_config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, NotStored, Runner
from duplex_vocab.core.files import Paths, as_paths, find_files
from duplex_vocab.core.publish import check_outputs, publish
from duplex_vocab.core.store import Store, content_hash, file_sha256
from duplex_vocab.core.tally import QuietTally, Tally, drop_phrases, log
from duplex_vocab.corpora.fetch import (
    FetchedSource,
    Planned,
    fetch_corpora,
    is_at_hand,
    plan,
    tokenizer_source,
)
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.corpora.model_files import reserved_by
from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.prepared import Languages, Prepared
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.report.assemble import bare_terms, corpus_terms, file_terms, report_folder, summarize
from duplex_vocab.report.formatting import table_lines
from duplex_vocab.report.language_run import BuildRecord
from duplex_vocab.report.summary import AlignerUsed, SourceTerms, Summary, load_report
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.words import is_word
from duplex_vocab.vocab.base import Base
from duplex_vocab.vocab.method import METHODS
from duplex_vocab.vocab.screening import EXCLUSIONS_FILE, with_word_files
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram, warn_of_differences, warn_of_lost_characters
from duplex_vocab.vocab.vocabulary import load_facts, load_tokens

_BUILD_ONLY = ("manifests", "base", "align", "prune")


class Build:
    base: Base
    languages: Languages

    def __init__(self, config: Config, name: str, runner: Runner) -> None:
        if earlier := config.base.earlier:
            config = config.changed(tokens={"reserve": [*reserved_by(earlier), *config.tokens.reserve]})
        self.config, self.name, self.runner, self.tally = config, name, runner, Tally()
        self.corpora: list[FetchedSource] = []
        # Each stage's folder, from `base` on.
        self.made: dict[str, Path] = {}

    def stages(self) -> Iterator[str]:
        """Run the stages, yielding each one's name when it is done."""
        config, made, run = self.config, self.made, self.runner.run_one
        self.fetch()
        yield "fetch"
        self.align()
        yield "align"
        prepared = self.prepare()
        yield "prepare"
        made["base"] = run(self.base.merge(config.tokens))
        yield "base"
        codes = sorted([*prepared, *self.skipped()])
        made["characters"] = run(self.base.add_characters(made["base"], codes, config.tokens.reserve))
        yield "characters"
        method = METHODS[config.method](prepared, self.base, config.growth)
        made["grow"] = method.grow(made["base"], made["characters"], self.runner)
        yield "grow"
        made["score"] = run(method.score(made["grow"]))
        yield "score"
        made["prune"] = run(method.prune(made["characters"], made["grow"], made["score"]))
        self._warn_if_short(load_facts(made["prune"])["size"])
        yield "prune"
        made["export"] = run(self.base.export(made["prune"]))
        if self.base.frozen and self.base.block:
            warn_of_differences(self.base.frozen, made["export"], self.tally)
        yield "export"
        self.pages = report_folder(self.record(), self.runner)
        yield "report"

    def fetch(self) -> None:
        config, offline = self.config, self.runner.dry
        sources = config.sources(self.name)
        if not offline and any(source.role == "speech" for source in sources):
            check_machine(config.align)
        self.base = Base.fetch(config.base, config.method == "recipe", self.tally, offline)
        self.corpora = fetch_corpora(sources, config.always_use_written, self.tally, offline)

    def align(self) -> None:
        config, runner = self.config, self.runner
        speech = {index: each for index, each in enumerate(self.corpora) if each.source.role == "speech"}
        work = [(each.source, each.files) for each in speech.values()]
        limit_is_set = config.filters.loss_limit is not None
        results = align_sources(work, config.align, runner, config.max_corrupt_share, limit_is_set)
        for (index, corpus), result in zip(speech.items(), results, strict=True):
            self.tally.include({}, result.warnings)
            self.corpora[index] = replace(
                corpus, timings=result.files, timings_hash=result.content_hash, dropped=result.dropped
            )

    def prepare(self) -> dict[str, Path]:
        """Gives the words that the vocabulary grows on."""
        self.languages = self.config.preparation.of_corpora(self.corpora, self.runner)
        if not self.languages.prepared:
            raise InputError(
                "No language has enough words to split into train, select and eval",
                "Add timings or text to the manifests: at least a few dozen different lines.",
            )
        for code in self.skipped():
            self.tally.warn(f"{code} has too few words to split, so it gets its standard characters only.")
        self._warn_of_idle_settings()
        return self.languages.prepared

    def _warn_of_idle_settings(self) -> None:
        config = self.config
        if config.budget_weights and config.size is None and config.budget is None:
            self.tally.warn("budget_weights does nothing without a size or a budget.")
        elif absent := sorted(config.budget_weights.keys() - self.languages.prepared.keys()):
            self.tally.warn(f"budget_weights names {', '.join(absent)}, for which this build has no words.")
        for source in (each.source for each in self.corpora):
            if source.reference and source.role == "text":
                self.tally.warn(
                    f"{source.name} ({source.language}) is a reference of text alone, so it is neither "
                    "grown on nor measured. Give it as speech or timings."
                )

    def skipped(self) -> list[str]:
        return sorted({*self.languages.too_small, *self.config.languages} - set(self.languages.prepared))

    def _warn_if_short(self, made: int) -> None:
        if self.config.size and made < self.config.size:
            self.tally.warn(
                f"The vocabulary has {made:,} tokens, not {self.config.size:,}: no further token would "
                "shorten the training words often enough. More text, or a lower min_count, would give more."
            )

    def terms(self) -> list[SourceTerms]:
        fetched = [each for each in (self.base.model, self.base.donor, *self.corpora) if each]
        terms = corpus_terms(each.source for each in fetched)
        if earlier := self.base.frozen:
            name = f"an earlier build of {len(earlier.tokens):,} tokens"
            terms.insert(0, bare_terms(name, "tokenizer", []))
        return terms

    def record(self) -> BuildRecord:
        config, aligner = self.config, None
        settings = config.shareable()
        aligned = [each.source for each in self.corpora if each.timings]
        if models := {whisper_for(config.align.for_source(each), each.language).name for each in aligned}:
            model = settings["align"].get("model") or ", ".join(sorted(models))
            aligner = AlignerUsed(model=model, method=config.align.method)
        return BuildRecord(
            kind="build",
            name=Path(self.name).stem,
            settings=settings,
            rule=config.rule,
            growth=config.growth,
            sources=self.terms(),
            warnings=self.tally.warnings,
            prepared=self.languages.prepared,
            skipped=self.skipped(),
            stages=self.made,
            own_tokenizer=self.base.path,
            aligner=aligner,
            references=self.languages.references,
        )

    def input_files(self) -> list[Path | None]:
        fetched = [each for each in (self.base.donor, *self.corpora) if each]
        return [self.base.path, *(file.path for corpus in fetched for file in corpus.files)]

    def outputs(self) -> dict[str, Path | None]:
        """What the finished stages give for the output folder, by name."""
        tokens, exclusions = self.config.tokens, None
        if tokens.exclude:
            job = Job("exclusions", tokens.exclude, tokens.write_exclusions)
            exclusions = job.run(self.runner.store) / EXCLUSIONS_FILE
        return {"tokenizer": self.made["export"], "report": self.pages, EXCLUSIONS_FILE: exclusions}

    def run(self, out: Path, until: str = "report") -> Summary | None:
        """Build into `out`. Gives the summary so far, or None if `until` comes before any vocabulary."""
        folders = [out / "tokenizer", out / "report"]
        check_outputs(folders)  # a folder that cannot be written should fail before the work
        for stage in self.stages():
            if stage == "fetch":
                check_outputs(folders, self.input_files())
            if stage == until:
                break
        if until == "report":
            publish(self.outputs(), out)
            return load_report(self.pages).summary
        if until == "export":
            publish({"tokenizer": self.made["export"]}, out)
        return summarize(self.record(), self.runner) if self.made else None


def configure(config: str | Path, languages: Sequence[str] | None, method: str | None = None) -> Config:
    codes = [resolve_language(code).code for code in languages] if languages else None
    loaded = load_config(config)
    if loaded.size and method == "recipe":
        log.warning(f"The recipe takes no size, so it may give more than {loaded.size:,} tokens.")
    return loaded.changed(languages=codes, method=method)


def default_out(config: str | Path, method: str | None = None) -> Path:
    name = Path(config).stem
    return Path("build", f"{name}-recipe" if method == "recipe" else name)


def build_vocabulary(
    config: str | Path,
    out: str | Path | None = None,
    *,
    languages: Sequence[str] | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Run `duplex-vocab build`, and return its summary.json."""
    codes = [languages] if isinstance(languages, str) else languages
    build = Build(configure(config, codes), str(config), Runner(Store(), workers))
    summary = build.run(Path(out or default_out(config)))
    assert summary is not None
    return summary.as_json()


def _size(files: list[Planned]) -> str:
    known = [file.size for file in files if file.size is not None]
    if not known:
        return "unknown" if files else "0 MB"
    size = f"{sum(known) / 1e9:,.1f} GB" if sum(known) >= 1e9 else f"{sum(known) / 1e6:,.1f} MB"
    return size if len(known) == len(files) else f"{size} and {len(files) - len(known):,} of unknown size"


def plan_lines(build: Build, stages: Sequence[str]) -> Iterator[str]:
    base, corpora = build.config.base, build.config.sources(build.name)
    model, *donors = map(tokenizer_source, [base.model, *base.donors])
    plans: dict[Source, list[Planned]] = {source: plan(source) for source in [model, *donors, *corpora]}
    spoken = {
        source.language for source in corpora if not (source.written or source.reference or source.optional)
    }
    if build.config.always_use_written:
        spoken.clear()
    donor = sorted(donors, key=lambda source: not is_at_hand(source))[:1]
    sources = [
        *([] if base.earlier else [model]),
        *donor,
        *(each for each in corpora if not (each.written and each.language in spoken)),
    ]

    rows = [["source", "language", "role", "files", "size", "state"]]
    for source in sources:
        states = Counter(file.state for file in plans[source])
        state = ", ".join(name if len(states) == 1 else f"{count} {name}" for name, count in states.items())
        if source.optional:
            state += " (optional)"
        if source.written:
            state += " (written text)"
        rows.append(
            [
                source.name,
                source.language or "",
                source.role,
                str(len(plans[source])),
                _size(plans[source]),
                state,
            ]
        )
    yield from table_lines(rows, right={3, 4})
    downloads = [file for source in sources for file in plans[source] if file.state == "download"]
    codes = sorted({str(source.language) for source in corpora if not source.reference})
    yield "\n" + textwrap.fill(f"{len(codes):,} languages: {' '.join(codes)}", break_on_hyphens=False)
    yield f"\nTo download: {len(downloads):,} files or patterns, {_size(downloads)}.\n"

    needed = [each for each in sources if not each.optional and not (each is model and base.allow_stand_in)]
    states_of_stages = dict.fromkeys(stages, "to compute")
    if all(map(is_at_hand, needed)):
        running = build.stages()
        try:
            for stage in stages:
                next(running)
                states_of_stages[stage] = "cached"
        except NotStored as work:
            states_of_stages[stage] = f"to compute ({work.missing} of {work.total} parts)"
    yield from table_lines([["stage", "state"], *map(list, states_of_stages.items())])


class Extension(Build):
    """Reads one language's files in place of manifests. Every later stage is the build's own."""

    def __init__(
        self,
        tokenizer: str,
        files: LanguageFiles,
        config: Config,
        name: str,
        runner: Runner,
        check_text: Iterable[str | Path] = (),
        allow_too_few: bool = False,
    ) -> None:
        """With `allow_too_few`, a language with too few words to split gets its standard characters."""
        self.tokenizer, self.frozen, self.code = tokenizer, load_unigram(tokenizer), files.language.code
        reserve = [*reserved_by(self.frozen.path), *config.tokens.reserve]
        config = config.changed(tokens={"reserve": reserve}, languages=[], base={"earlier": None})
        super().__init__(config, name, runner)
        self.files, self.allow_too_few = files.keeping(reserve), allow_too_few
        self.check_text = as_paths(check_text)
        self.normalized: dict[str, Path] = {}

    def fetch(self) -> None:
        find_files(self.check_text)  # a wrong path should fail before the work
        self.base = Base(frozen=self.frozen, block=self.code)

    def input_files(self) -> list[Path | None]:
        return [self.frozen.path, *self.files.timings, *self.files.text]

    def prepare(self) -> dict[str, Path]:
        self.languages = self.config.preparation.of_files(self.files, self.runner)
        if too_small := self.languages.too_small.get(self.code):
            self._accept_too_few(load_facts(too_small)["dropped"])
            return {}
        folder = self.languages.prepared[self.code]
        timing = load_facts(folder)["timing"]
        if self.files.timings and timing != "measured":
            least = self.config.timings.min_words
            self.tally.warn(f"Under {least:,} timed words pass the filters, so the timings are {timing}.")
        causes = [content_hash(folder), file_sha256(self.frozen.path)]
        job = Job("normalize", causes, partial(_normalize, folder, self.frozen))
        self.normalized = {self.code: job.run(self.runner.store)}
        self.tally.include({}, load_facts(self.normalized[self.code])["warnings"])
        return self.normalized

    def _accept_too_few(self, dropped: dict[str, int]) -> None:
        if not self.allow_too_few:
            raise InputError(
                f"Too few words in {self.code} to split into train, select and eval "
                f"(dropped: {', '.join(drop_phrases(dropped)) or 'none'})",
                "Check the language, or give more timings or text: at least a few dozen different lines.",
            )
        self.tally.warn(
            f"There is too little speech to grow on, so only the characters of {self.files.language.name} "
            "were added. Give more recordings, or spoken text with --text."
        )

    def terms(self) -> list[SourceTerms]:
        return file_terms(self.tokenizer, self.files)

    def record(self) -> BuildRecord:
        record = super().record()
        return replace(
            record,
            kind="extend",
            name=self.name,
            settings={key: value for key, value in record.settings.items() if key not in _BUILD_ONLY},
            normalized=self.normalized,
            check_text=self.check_text,
        )

    def finish(self) -> dict[str, Path | None]:
        """Run every stage, and give the outputs without publishing them."""
        for _ in self.stages():
            pass
        return self.outputs()


def _normalize(prepared_folder: Path, base: UnigramBase, folder: Path) -> None:
    """The words as the base's normalizer spells them, with a warning if it loses characters."""

    def respelled(table: WordTable) -> WordTable:
        spellings = zip(table.words, map(base.normalize, table.words), strict=True)
        return replace(table, words=[new if is_word(new) else old for old, new in spellings])

    prepared, tally = Prepared.load(prepared_folder), QuietTally()
    warn_of_lost_characters(prepared.table.word_counts() + prepared.text.word_counts(), base.normalize, tally)
    replace(
        prepared,
        table=respelled(prepared.table),
        text=respelled(prepared.text),
        sentences=respelled(prepared.sentences),
        recording_of={base.normalize(word): number for word, number in prepared.recording_of.items()},
        warnings=tally.warnings,
    ).save(folder)


def check_size(tokenizer: str, language: Language, config: Config) -> None:
    """Refuse a size that the base and the standard characters exceed, before any speech is read."""
    if config.size is not None:
        base, store = Base(frozen=load_unigram(tokenizer), block=language.code), Store()
        merged = base.merge(config.tokens).run(store)
        characters = base.add_characters(merged, [language.code], config.tokens.reserve).run(store)
        config.limit(len(base.required(load_tokens(characters), [language.code])))


def extend(
    tokenizer: str, files: LanguageFiles, config: Config, out: Path, check_text: Iterable[str | Path] = ()
) -> Summary:
    summary = Extension(tokenizer, files, config, out.resolve().name, Runner(Store()), check_text).run(out)
    assert summary is not None
    return summary


def _listed(strings: str | Path | Iterable[str | Path]) -> list[Any]:
    """One string is one entry, not a sequence of letters."""
    entries = [strings] if isinstance(strings, str | Path) else strings
    return [str(entry) if isinstance(entry, Path) else entry for entry in entries]


def extend_vocabulary(
    tokenizer: str | Path,
    language: str,
    out: str | Path,
    *,
    timings: Paths = (),
    text: Paths = (),
    method: Literal["recipe", "search"] = "search",
    budget: int | None = None,
    size: int | None = None,
    exclude: str | Path | Sequence[str | Path] = (),
    reserve: str | Sequence[str] = (),
    objective: Objective | None = None,
    min_count: int | None = None,
    encoding: Encoding = "running",
    frame_ms: int = 80,
) -> dict[str, Any]:
    """Run `duplex-vocab extend`, and return its summary.json."""
    config = Config.of(
        method=method,
        budget=budget,
        size=size,
        tokens={"exclude": with_word_files(_listed(exclude), Path()), "reserve": _listed(reserve)},
        objective=objective,
        min_count=min_count,
        encoding=encoding,
        frame_ms=frame_ms,
    )
    return extend(str(tokenizer), LanguageFiles.of(language, timings, text), config, Path(out)).as_json()
