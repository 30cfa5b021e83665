"""The prepare stage: each language's corpora or files as one split table of words."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.files import find_files
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.store import checksum, read_json
from duplex_vocab.core.tally import QuietTally, Tally, log
from duplex_vocab.corpora.gathering import Corpus
from duplex_vocab.corpora.read import read_source, read_timings, read_transcripts
from duplex_vocab.measure.language_data import LanguageData, LanguageFiles, split_data
from duplex_vocab.measure.prepared import TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.measure.table_file import TableFile, read_table_file
from duplex_vocab.text.languages import resolve_language


@dataclass(frozen=True)
class Languages:
    # Each language's folder, holding a `Prepared`.
    prepared: dict[str, Path]
    # The same for languages with too few words to split. They get their standard characters and no more.
    too_small: dict[str, Path]
    # For each language, its reference corpora by name, each holding a table.
    references: dict[str, dict[str, Path]] = field(default_factory=dict)


@dataclass(frozen=True)
class Preparation:
    rule: Rule
    splits: SplitSettings
    timings: TimingSettings
    max_corrupt_share: float

    def of_corpora(self, corpora: list[Corpus], runner: Runner) -> Languages:
        by_language: dict[str, list[Corpus]] = defaultdict(list)
        for corpus in sorted(corpora, key=lambda each: (str(each.source.language), each.source.name)):
            if not corpus.source.reference:
                by_language[str(corpus.source.language)].append(corpus)
        jobs = {
            code: self._job(code, [each.causes() for each in own], partial(self._read, own))
            for code, own in by_language.items()
        }
        languages = _run(jobs, runner)
        for corpus in corpora:
            source = corpus.source
            if source.reference and (corpus.timings or source.role == "timings"):
                job = Job(
                    "reference", [self._causes(), corpus.causes()], partial(self._write_reference, corpus)
                )
                languages.references.setdefault(str(source.language), {})[source.name] = runner.run_one(job)
        return languages

    def of_files(self, files: LanguageFiles, runner: Runner) -> Languages:
        causes = [
            [
                [(found.name, checksum(found.path)) for found in find_files(paths)],
                options.model_dump(mode="json"),
            ]
            for paths, options in ((files.timings, files.timing_options), (files.text, files.text_options))
        ]
        code = files.language.code
        return _run({code: self._job(code, causes, partial(files.read, self.rule))}, runner)

    def _causes(self) -> list[object]:
        return [
            *(each.model_dump() for each in (self.rule, self.splits, self.timings)),
            self.max_corrupt_share,
        ]

    def _job(self, code: str, causes: object, read: Callable[[Tally], LanguageData]) -> Job:
        return Job(f"prepare-{code}", [self._causes(), causes], partial(self._write, code, read))

    def _write(self, code: str, read: Callable[[Tally], LanguageData], folder: Path) -> None:
        tally = QuietTally()
        prepare(resolve_language(code), read(tally), self.rule, self.splits, self.timings, tally).save(folder)

    def _write_reference(self, corpus: Corpus, folder: Path) -> None:
        language, tally = resolve_language(str(corpus.source.language)), Tally()
        data = LanguageData(self._streams(corpus, tally))
        [splits] = split_data(data, language, self.rule, self.splits, tally).values()
        splits.spoken.merged().save(folder / "table.npz")

    def _read(self, corpora: list[Corpus], tally: Tally) -> LanguageData:
        return LanguageData(
            chain.from_iterable(self._streams(corpus, tally) for corpus in corpora),
            chain.from_iterable(self._lines(corpus, tally) for corpus in corpora),
            chain.from_iterable(self._tables(corpus, tally) for corpus in corpora),
        )

    def _streams(self, corpus: Corpus, tally: Tally) -> Iterator[Stream]:
        if corpus.source.role == "timings":
            yield from read_source(corpus.source, corpus.files, tally, self.max_corrupt_share)
        elif corpus.timings:
            tally.dropped.update(corpus.dropped)
            yield from read_timings(corpus.timings, tally=tally)

    def _lines(self, corpus: Corpus, tally: Tally) -> Iterator[TextLine]:
        if corpus.source.role == "text":
            yield from read_source(corpus.source, corpus.files, tally, self.max_corrupt_share)
        elif corpus.source.role == "speech" and not corpus.timings:
            yield from read_transcripts(corpus.source, corpus.files, tally, self.max_corrupt_share)

    def _tables(self, corpus: Corpus, tally: Tally) -> Iterator[TableFile]:
        if corpus.source.role == "table":
            for file in corpus.files:
                yield read_table_file(file.path, self.rule, tally, corpus.source.language)


def _run(jobs: dict[str, Job], runner: Runner) -> Languages:
    languages = Languages({}, {})
    for code, folder in zip(jobs, runner.run("prepare", list(jobs.values())), strict=True):
        facts = read_json(folder / "facts.json")
        # Here and not in the job, so that a run from the cache warns too.
        for warning in [] if runner.dry else facts["warnings"]:
            log.warning(warning)
        if facts["measurable"]:
            languages.prepared[code] = folder
        else:
            languages.too_small[code] = folder
    return languages
