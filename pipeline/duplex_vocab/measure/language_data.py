"""A language's timings, text and word tables: from the files to splits, for every command."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths, files_under
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text, read_timings
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.splits import (
    LINES,
    TIMINGS,
    WORD_LISTS,
    SplitSettings,
    Untimed,
    counts_table,
    grouped_table,
    lines_table,
    split_table,
    warn_of_shared_speech,
    without_timed_speech,
)
from duplex_vocab.measure.table_file import TableFile, is_table_file, read_table_file, table_frame_ms
from duplex_vocab.measure.word_table import Status, WordTable, concatenate
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.private import mask_words

NO_RUNNING_TEXT = (
    "{}: word tables and word counts hold no running text, so the encoding is per_word, which cuts far more. "
    "For the running encoding, give the timings or sentences themselves."
)


class LanguageData(NamedTuple):
    streams: Iterable[Stream] = ()
    lines: Iterable[TextLine] = ()
    tables: Iterable[TableFile] = ()


def _table_paths(path: Path) -> list[Path]:
    """The word tables that a file or folder stands for."""
    return list(filter(is_table_file, files_under(path) if path.is_dir() else [path]))


def frame_ms_of_tables(paths: Iterable[Path]) -> int | None:
    """The one frame length at which these files can be measured, if word tables are among them."""
    stated = (table_frame_ms(table) for path in paths for table in _table_paths(path))
    return next(filter(None, stated), None)


def _separate_tables(
    paths: Iterable[Path], language: str | None, rule: Rule, tally: Tally
) -> tuple[list[Path], list[TableFile]]:
    """The paths that are for the readers, which would take a word table for plain counts, and the tables."""
    others, tables = [], []
    for path in paths:
        found = _table_paths(path)
        tables += [read_table_file(each, rule, tally, language) for each in found]
        if not found:
            others.append(path)
        elif path.is_dir() and (unread := len(files_under(path)) - len(found)):
            tally.drop("files_beside_word_tables", unread)
            tally.warn(
                f"Only the word tables in {private(path.name)} are read. Name any other file there by itself."
            )
    return others, tables


def timed_data(paths: Iterable[Path], options: ReadOptions, rule: Rule, tally: Tally) -> LanguageData:
    timings, tables = _separate_tables(paths, options.language, rule, tally)
    return LanguageData(read_timings(timings, options, tally) if timings else (), (), tables)


@dataclass(frozen=True)
class LanguageFiles:
    """The files that a user names for one language."""

    language: Language
    timings: list[Path]
    text: list[Path]
    timing_options: ReadOptions
    text_options: ReadOptions

    @classmethod
    def of(
        cls,
        language: str,
        timings: Paths,
        text: Paths,
        timing_options: ReadOptions | None = None,
        text_options: ReadOptions | None = None,
    ) -> Self:
        resolved, plain = resolve_language(language), ReadOptions(language=language)
        files = cls(
            resolved, as_paths(timings), as_paths(text), timing_options or plain, text_options or plain
        )
        if not files.timings and not files.text:
            raise InputError("There are no timings and no text", "Give --timings FILE, --text FILE or both.")
        return files

    def keeping(self, reserve: Sequence[str]) -> Self:
        return replace(
            self,
            timing_options=self.timing_options.keeping(reserve),
            text_options=self.text_options.keeping(reserve),
        )

    def read(self, rule: Rule, tally: Tally) -> LanguageData:
        timed = timed_data(self.timings, self.timing_options, rule, tally)
        text, tables = _separate_tables(self.text, self.language.code, rule, tally)
        lines = read_text(text, self.text_options, tally) if text else ()
        return LanguageData(timed.streams, lines, [*timed.tables, *tables])


@dataclass(frozen=True)
class Splits:
    """One language's words, each in `train`, `select` or `eval`."""

    # Timed words in spoken order, and those of word tables, which keep none.
    spoken: WordTable
    stored: WordTable
    # Words without times: of lines, of word lists, and of word tables.
    running: Untimed
    listed: Untimed
    counted: WordTable
    grouped_by: str
    files: list[TableFile]
    counter: FrameCounter

    @property
    def timed(self) -> WordTable:
        return concatenate([self.spoken, self.stored]) if len(self.stored) else self.spoken


def split_data(
    data: LanguageData, language: Language | None, rule: Rule, settings: SplitSettings, tally: Tally
) -> dict[str, Splits]:
    """By language code. With a `language` all is taken to be in it; without one, text is not read."""
    counters: dict[str, FrameCounter] = defaultdict(lambda: FrameCounter(rule, tally))
    for stream in data.streams:
        counters[language.code if language else stream.language].add(stream)
    tables, text = list(data.tables), list(data.lines) if language else []
    codes = [language.code] if language else sorted({*counters, *(file.language.code for file in tables)})

    result = {}
    for code in codes:
        counter, files = counters[code], [file for file in tables if file.language.code == code]
        spoken, grouped_by = grouped_table(counter, settings)
        tally.drop("entries_without_letter_or_digit", counter.non_words)
        spoken = split_table(spoken, settings)
        names = [f"table {number} ({private(file.name)})" for number, file in enumerate(files, 1)]
        timed = {name: file.table.timed() for name, file in zip(names, files, strict=True)}
        untimed = {name: file.table.untimed() for name, file in zip(names, files, strict=True)}
        stored, counted = concatenate(list(timed.values())), concatenate(list(untimed.values()))
        if stored.total(Status.KEPT) > spoken.total(Status.KEPT):
            grouped_by = max(files, key=lambda file: file.table.total(Status.KEPT)).grouped_by
        running = listed = Untimed.without_pace(concatenate([]))
        if language:
            lines = [line for line in text if not line.is_word_count]
            lines = without_timed_speech(lines, spoken, set(counter.recordings), language, tally)
            running = lines_table(lines, language, settings, tally)
            listed = counts_table([line for line in text if line.is_word_count], language, settings, tally)
            untimed |= {LINES: running.table, WORD_LISTS: listed.table}
        warn_of_shared_speech({TIMINGS: spoken} | timed, untimed if language else {}, tally)
        result[code] = Splits(spoken, stored, running, listed, counted, grouped_by, files, counter)
    return result


def without_wrong_last_words(spoken: WordTable, tally: Tally) -> WordTable:
    """A wrong transcript's last word is as wrong as the others, so it must not become a candidate."""
    wrong = (spoken.status == Status.LAST) & np.roll(spoken.status == Status.HIGH_LOSS, 1)
    tally.drop("words_last_in_stream", wrong.sum())
    return replace(spoken, count=spoken.count * ~wrong)


class _Masker:
    """Masks private text while the words' order still shows a number that is spread over several."""

    def __init__(self) -> None:
        self.masked_words = 0

    def stream(self, stream: Stream) -> Stream:
        texts = [text for text, _, _ in stream.words]
        masked = self._words(texts, 1)
        if masked == texts:
            return stream
        return replace(
            stream, words=[(text, *word[1:]) for text, word in zip(masked, stream.words, strict=True)]
        )

    def line(self, line: TextLine) -> TextLine:
        texts = line.text.split()
        masked = self._words(texts, line.count)
        return line if masked == texts else replace(line, text=" ".join(masked))

    def table(self, file: TableFile) -> TableFile:
        counts = file.table.word_counts()
        words = [self._words([word], counts[word])[0] for word in file.table.words]
        return file._replace(table=replace(file.table, words=words))

    def _words(self, texts: list[str], count: int) -> list[str]:
        masked = mask_words(texts)
        if masked != texts:
            self.masked_words += count * sum(old != new for old, new in zip(texts, masked, strict=True))
        return masked


def tabulate(
    language: Language, data: LanguageData, rule: Rule, tally: Tally, min_count: int = 1
) -> TableFile:
    """Everything as one word table to share: no private text, and no word seen under `min_count` times."""
    masker = _Masker()
    data = LanguageData(
        map(masker.stream, data.streams), map(masker.line, data.lines), map(masker.table, data.tables)
    )
    splits = split_data(data, language, rule, SplitSettings(), tally)[language.code]
    spoken = without_wrong_last_words(splits.spoken, tally)
    table = concatenate([spoken, splits.running.table, splits.listed.table, splits.stored, splits.counted])
    frequent = np.bincount(table.word, table.count)[table.word] >= min_count
    tally.drop("words_under_min_count", table.count[~frequent].sum())
    if not frequent.any():
        raise InputError(f"The files hold no words in {language.code}", "Check the files and the language.")
    credit = "; ".join(dict.fromkeys(file.credit for file in splits.files if file.credit))
    grouped_by = splits.grouped_by if len(splits.timed) else "text"
    least = max([min_count, *(file.min_count for file in splits.files)])
    masked = masker.masked_words + sum(file.masked_words for file in splits.files)
    table = table.take(np.flatnonzero(frequent))
    return TableFile(table, language, grouped_by, credit=credit, min_count=least, masked_words=masked)


@dataclass(frozen=True)
class Collected:
    """The timed words of every split and language, to be measured by any number of tokenizers."""

    rule: Rule
    tables: dict[str, WordTable]
    grouped_by: str
    # False once a word table is among the inputs: it keeps no order of words.
    in_order: bool
    non_words: int
    zero_length_words: int
    tally: Tally


def collect(data: LanguageData, rule: Rule, tally: Tally) -> Collected:
    found = split_data(data, None, rule, SplitSettings(), tally)
    for code, splits in found.items():
        tally.drop("words_without_timings", splits.counted.count.sum())
        if len(splits.stored) and splits.files[0].language.unspaced and rule.encoding == "running":
            tally.warn(NO_RUNNING_TEXT.format(code))
            rule = rule.model_copy(update={"encoding": "per_word"})
    tables = {
        code: timed for code, each in found.items() if ((timed := each.timed).status < Status.LAST).any()
    }
    if not tables:
        raise InputError(
            "The timings hold no word that another word follows",
            "Check the files and the language: a stream needs at least two timed words.",
        )
    if rule.loss_limit is not None and not any(splits.counter.has_losses for splits in found.values()):
        tally.warn("The loss limit does nothing: no stream of these timings has an alignment loss.")
    return Collected(
        rule,
        tables,
        " and ".join(sorted({found[code].grouped_by for code in tables})),
        not any(splits.files for splits in found.values()),
        sum(splits.counter.non_words for splits in found.values()),
        sum(splits.counter.zero_length_words for splits in found.values()),
        tally,
    )


def collect_files(paths: Paths, options: ReadOptions, rule: Rule, tally: Tally | None = None) -> Collected:
    tally = tally or Tally()
    return collect(timed_data(as_paths(paths), options, rule, tally), rule, tally)
