"""The prepare stage: each language's corpora as one split table of words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from duplex_vocab.config import Config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import read_source, read_timings, read_transcripts
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import prepare
from duplex_vocab.measure.splitting import split_material
from duplex_vocab.measure.table_file import TableFile, read_table_file
from duplex_vocab.stages.fetch import Corpus
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.vocabulary import load_facts


@dataclass(frozen=True)
class Languages:
    # Each language's folder, holding a `Prepared`.
    prepared: dict[str, Path]
    # For each language, its reference corpora by name, each holding a table.
    references: dict[str, dict[str, Path]]
    # Languages with too little text to split. They get their standard characters and no more.
    skipped: list[str]


def _streams(corpus: Corpus, config: Config, tally: Tally) -> Iterator[Stream]:
    if corpus.source.role == "timings":
        yield from read_source(corpus.source, corpus.files, tally, config.max_corrupt_share)
    elif corpus.timings:
        tally.dropped.update(corpus.dropped)
        yield from read_timings(corpus.timings, tally=tally)


def _lines(corpus: Corpus, config: Config, tally: Tally) -> Iterator[TextLine]:
    if corpus.source.role == "text":
        yield from read_source(corpus.source, corpus.files, tally, config.max_corrupt_share)
    elif corpus.source.role == "speech" and not corpus.timings:
        yield from read_transcripts(corpus.source, corpus.files, tally, config.max_corrupt_share)


def _tables(corpus: Corpus, config: Config, tally: Tally) -> Iterator[TableFile]:
    for file in corpus.files if corpus.source.role == "table" else []:
        yield read_table_file(file.path, config.rule, tally, corpus.source.language)


def _write_language(code: str, corpora: list[Corpus], config: Config, folder: Path) -> None:
    tally = Tally()
    material = LanguageData(
        chain.from_iterable(_streams(corpus, config, tally) for corpus in corpora),
        chain.from_iterable(_lines(corpus, config, tally) for corpus in corpora),
        chain.from_iterable(_tables(corpus, config, tally) for corpus in corpora),
    )
    prepare(resolve_language(code), material, config.rule, config.splits, config.timings, tally).save(folder)


def _write_reference(corpus: Corpus, config: Config, folder: Path) -> None:
    tally = Tally()
    material, language = (
        LanguageData(_streams(corpus, config, tally)),
        resolve_language(str(corpus.source.language)),
    )
    [splits] = split_material(material, language, config.rule, config.splits, tally).values()
    splits.spoken.merged().save(folder / "table.npz")


def prepare_languages(corpora: list[Corpus], config: Config, runner: Runner, tally: Tally) -> Languages:
    settings = [each.model_dump() for each in (config.rule, config.splits, config.timings)]
    fit = shipped_fit().model_dump(exclude={"credit", "error_factors"})
    causes = [settings, config.max_corrupt_share, fit]
    by_language: dict[str, list[Corpus]] = defaultdict(list)
    for corpus in sorted(corpora, key=lambda each: (str(each.source.language), each.source.name)):
        if not corpus.source.reference:
            by_language[str(corpus.source.language)].append(corpus)
    checks = [
        each for each in corpora if each.source.reference and (each.timings or each.source.role == "timings")
    ]
    jobs = [
        Job(
            f"prepare-{code}",
            [causes, [each.causes() for each in own]],
            partial(_write_language, code, own, config),
        )
        for code, own in by_language.items()
    ] + [
        Job("reference", [causes, each.causes()], partial(_write_reference, each, config)) for each in checks
    ]
    folders = runner.run("prepare", jobs)

    prepared = dict(zip(by_language, folders, strict=False))
    references: dict[str, dict[str, Path]] = defaultdict(dict)
    for corpus, folder in zip(checks, folders[len(prepared) :], strict=True):
        references[str(corpus.source.language)][corpus.source.name] = folder
    measurable = {code: folder for code, folder in prepared.items() if load_facts(folder)["measurable"]}
    if not measurable:
        raise InputError(
            "No language has enough words to split into train, select and eval",
            "Add timings or text to the manifests: at least a few dozen different lines.",
        )
    skipped = sorted({*prepared, *config.languages} - set(measurable))
    for code in skipped:
        tally.warn(f"{code} has too few words to split, so it gets its standard characters only.")
    return Languages(measurable, dict(references), skipped)
