"""The prepare stage: each language's timings and text, made ready to grow a vocabulary on and measure it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.files import find_files
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.store import checksum, read_json, write_json
from duplex_vocab.core.tally import QuietTally, Tally, log
from duplex_vocab.corpora.fetch import FetchedSource
from duplex_vocab.corpora.read import read_source, read_timings, read_transcripts
from duplex_vocab.measure.estimate import (
    SpeechFit,
    approximate,
    borrow,
    draw_sample,
    forget_timings,
    shipped_fit,
    with_plausible_pace,
)
from duplex_vocab.measure.language_data import (
    NO_RUNNING_TEXT,
    LanguageData,
    LanguageFiles,
    Splits,
    split_data,
    without_wrong_last_words,
)
from duplex_vocab.measure.rule import Encoding, Rule, filtered_words
from duplex_vocab.measure.splits import SplitSettings, Untimed, join_untimed
from duplex_vocab.measure.table_file import TableFile, read_table_file
from duplex_vocab.measure.word_table import Split, Status, WordTable, concatenate
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.private import mask_words

# With fewer recordings in training, most of a language's ordinary words would be in only one.
_MANY_RECORDINGS = 5
_TABLES = ("table", "text", "held_out", "sentences")
_EXCERPTS, _EXCERPT_WORDS = 200, 7
# A number or address that an excerpt cuts through is found within so many words to either side.
_CONTEXT_WORDS = 10


class TimingSettings(Settings):
    estimate: Literal["borrowed", "approximated"] = "borrowed"
    """Where too few words are timed: durations `borrowed` from real speech, or PolyPlex's `approximated`."""
    min_words: int = Field(2000, ge=1)
    """A language with fewer timed words, after the filters, gets estimated timings."""
    sample_words: int = Field(300_000, ge=1000)
    """Timings are estimated for a random sample of about this many words of each split."""
    estimate_unspaced: bool = False
    """Estimate the timings of scripts without spaces even where real ones exist, as PolyPlex does."""


@dataclass
class Prepared:
    language: Language
    # Words with frames, real or estimated, in all three splits.
    table: WordTable
    # Further words for training, without frames.
    text: WordTable
    timing: Literal["measured", "approximated", "borrowed"]
    split_by: str
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Stretches of `eval`, as [word, frames, joined] lists, for the report's examples.
    excerpts: list[list[Any]] = field(default_factory=list)
    # The timed words of `eval` in spoken order; none where word tables or estimates are measured.
    held_out: WordTable = field(default_factory=lambda: concatenate([]))
    # The training words that came from speech or sentences, and not from lists of words.
    sentences: WordTable = field(default_factory=lambda: concatenate([]))
    # The `name`, `credit` and `licence` of each word table.
    tables: list[dict[str, str]] = field(default_factory=list)
    # Timed words that a model transcribed.
    transcribed_words: int = 0
    # The training words that only one of many recordings or documents holds, each with a number for it.
    recording_of: dict[str, int] = field(default_factory=dict)

    @property
    def measurable(self) -> bool:
        return len(np.unique(self.table.split[self.table.status == Status.KEPT])) == len(Split)

    def encoding(self, wanted: Encoding) -> Encoding:
        """The encoding that the words can be measured in: `running` needs running text."""
        return "per_word" if self.language.unspaced and not self.table.has_runs else wanted

    def training_words(self) -> WordTable:
        """Everything that candidates and scores may come from."""
        train = self.table.part(Split.TRAIN)
        return concatenate([train.take(np.flatnonzero(train.status != Status.HIGH_LOSS)), self.text])

    def save(self, folder: Path) -> None:
        for name in _TABLES:
            getattr(self, name).save(folder / f"{name}.npz")
        facts = {key: value for key, value in vars(self).items() if key not in _TABLES}
        write_json(folder / "recording_of.json", facts.pop("recording_of"))
        write_json(
            folder / "facts.json", facts | {"language": self.language.code, "measurable": self.measurable}
        )

    @classmethod
    def load(cls, folder: Path) -> "Prepared":
        facts = read_json(folder / "facts.json")
        del facts["measurable"]
        facts |= {name: WordTable.load(folder / f"{name}.npz") for name in _TABLES}
        facts["recording_of"] = read_json(folder / "recording_of.json")
        return cls(resolve_language(facts.pop("language")), **facts)


def prepare(
    language: Language,
    data: LanguageData,
    rule: Rule,
    splits: SplitSettings,
    timings: TimingSettings,
    tally: Tally,
    fit: SpeechFit | None = None,
) -> Prepared:
    words = split_data(data, language, rule, splits, tally)[language.code]
    words = replace(words, spoken=without_wrong_last_words(words.spoken, tally))
    for reason, count in filtered_words(words.timed).items():
        tally.drop(reason, count)
    timed_words = words.timed.total(Status.KEPT)
    if timings.estimate == "approximated":  # PolyPlex counts before the filter of single words
        timed_words += words.timed.total(Status.TOO_FAST)
    if timed_words >= timings.min_words and not (language.unspaced and timings.estimate_unspaced):
        prepared = _measured(language, words, tally)
    else:
        prepared = _estimated(language, words, rule, timings, fit or shipped_fit(), tally)
    if prepared.encoding(rule.encoding) != rule.encoding and len(prepared.table):
        tally.warn(NO_RUNNING_TEXT.format(language.code))
    all_text_trains = prepared.timing == "measured"
    running = words.running.table if all_text_trains else words.running.table.part(Split.TRAIN)
    timed = words.timed.part(Split.TRAIN)
    sound = timed.take(np.flatnonzero(timed.status != Status.HIGH_LOSS))
    return replace(
        prepared,
        sentences=_for_training([sound.unjoined(), running.unjoined()]),
        dropped=dict(tally.dropped),
        warnings=tally.warnings,
        tables=[{"name": file.name, "credit": file.credit, "licence": file.licence} for file in words.files],
        transcribed_words=words.counter.transcribed_words,
        recording_of=_words_of_one_recording(words, prepared.training_words, all_text_trains),
    )


def _measured(language: Language, words: Splits, tally: Tally) -> Prepared:
    text = _for_training([words.running.table, *_unmeasured_counts(words, tally)])
    prepared = Prepared(language, words.spoken.merged(), text, "measured", words.grouped_by)
    prepared.excerpts = _excerpts(words.spoken, language)
    if len(words.stored):
        return replace(prepared, table=concatenate([prepared.table, words.stored]).unjoined().merged())
    spoken, onsets = words.spoken, words.spoken.onset_ms
    onsets = None if onsets is None else onsets[spoken.split == Split.EVAL]
    return replace(prepared, held_out=replace(spoken.part(Split.EVAL), onset_ms=onsets))


def _estimated(
    language: Language, words: Splits, rule: Rule, timings: TimingSettings, fit: SpeechFit, tally: Tally
) -> Prepared:
    in_order = [forget_timings(words.spoken, rule.frame_ms, in_order=True), words.running]
    stored = forget_timings(words.stored, rule.frame_ms, in_order=False)
    counted = [stored, Untimed.without_pace(words.counted), words.listed]
    untimed = join_untimed(in_order)
    # Counted words stand alone, so they cannot be measured together with running text.
    if untimed.table.has_runs and (
        untimed.table.count.sum() >= timings.min_words or not any(len(part.table) for part in counted)
    ):
        unmeasured = [*_unmeasured_counts(words, tally), stored.table.part(Split.TRAIN)]
    else:
        untimed, unmeasured = join_untimed(in_order + counted), []
        untimed = untimed._replace(table=untimed.table.unjoined())
    sample, rest = draw_sample(untimed, timings.sample_words, language.code, tally)
    estimate = borrow if timings.estimate == "borrowed" else approximate
    table = estimate(with_plausible_pace(sample, language, fit, tally), language, rule, fit)
    tally.drop("estimated_words_too_fast", table.total(Status.TOO_FAST))
    return Prepared(language, table, _for_training([rest, *unmeasured]), timings.estimate, "text")


def _unmeasured_counts(words: Splits, tally: Tally) -> list[WordTable]:
    """Text that is never measured on may all train, but a word table keeps its splits."""
    tally.drop("held_out_words_of_tables", words.counted.count[words.counted.split != Split.TRAIN].sum())
    return [words.listed.table, words.counted.part(Split.TRAIN)]


def _for_training(tables: list[WordTable]) -> WordTable:
    table = concatenate(tables)
    return replace(table, split=np.full_like(table.split, Split.TRAIN)).merged()


def _excerpts(spoken: WordTable, language: Language) -> list[list[Any]]:
    usable = (spoken.split == Split.EVAL) & (spoken.status <= Status.TOO_FAST) & (spoken.frames < 15)
    windows = usable[: len(usable) // _EXCERPT_WORDS * _EXCERPT_WORDS].reshape(-1, _EXCERPT_WORDS)
    firsts = np.flatnonzero(windows.all(axis=1)) * _EXCERPT_WORDS

    def is_private(first: int) -> bool:
        start = max(first - _CONTEXT_WORDS, 0)
        words = [spoken.words[word] for word in spoken.word[start : first + _EXCERPT_WORDS + _CONTEXT_WORDS]]
        return mask_words(words, language.code) != words

    return [
        [
            [spoken.words[spoken.word[row]], int(spoken.frames[row]), bool(spoken.joined[row])]
            for row in range(first, first + _EXCERPT_WORDS)
        ]
        for first in firsts[:: -(-len(firsts) // _EXCERPTS) or 1].tolist()
        if not is_private(first)
    ]


def _recordings(table: WordTable) -> Iterator[Mapping[str, int]]:
    rows = np.flatnonzero((table.split == Split.TRAIN) & (table.status != Status.HIGH_LOSS))
    rows = rows[np.argsort(table.group[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(table.group[rows])) + 1):
        yield table.take(own).word_counts()


def _words_of_one_recording(
    words: Splits, training: Callable[[], WordTable], all_text_trains: bool
) -> dict[str, int]:
    """Each with its recording's or document's number. A use in text of unknown origin rules a word out."""
    timed = [file.table.timed() for file in words.files if file.grouped_by == "recording"]
    if words.spoken.groups == words.counter.recordings:  # and not stretches of a few
        timed.append(words.spoken)
    kinds: list[list[Mapping[str, int]]] = [
        [counts for table in timed for counts in _recordings(table) if counts],
        [counts for split, counts in words.running.documents if all_text_trains or split == Split.TRAIN],
    ]
    recordings = [counts for kind in kinds if len(kind) >= _MANY_RECORDINGS for counts in kind]
    totals = training().word_counts() if recordings else {}
    return {
        word: number
        for number, counts in enumerate(recordings)
        for word, count in counts.items()
        if count == totals.get(word)
    }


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

    def of_corpora(self, corpora: list[FetchedSource], runner: Runner) -> Languages:
        by_language: dict[str, list[FetchedSource]] = defaultdict(list)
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

    def _write_reference(self, corpus: FetchedSource, folder: Path) -> None:
        language, tally = resolve_language(str(corpus.source.language)), Tally()
        data = LanguageData(self._streams(corpus, tally))
        [splits] = split_data(data, language, self.rule, self.splits, tally).values()
        splits.spoken.merged().save(folder / "table.npz")

    def _read(self, corpora: list[FetchedSource], tally: Tally) -> LanguageData:
        return LanguageData(
            chain.from_iterable(self._streams(corpus, tally) for corpus in corpora),
            chain.from_iterable(self._lines(corpus, tally) for corpus in corpora),
            chain.from_iterable(self._tables(corpus, tally) for corpus in corpora),
        )

    def _streams(self, corpus: FetchedSource, tally: Tally) -> Iterator[Stream]:
        if corpus.source.role == "timings":
            yield from read_source(corpus.source, corpus.files, tally, self.max_corrupt_share)
        elif corpus.timings:
            tally.dropped.update(corpus.dropped)
            yield from read_timings(corpus.timings, tally=tally)

    def _lines(self, corpus: FetchedSource, tally: Tally) -> Iterator[TextLine]:
        if corpus.source.role == "text":
            yield from read_source(corpus.source, corpus.files, tally, self.max_corrupt_share)
        elif corpus.source.role == "speech" and not corpus.timings:
            yield from read_transcripts(corpus.source, corpus.files, tally, self.max_corrupt_share)

    def _tables(self, corpus: FetchedSource, tally: Tally) -> Iterator[TableFile]:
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
