"""What there is of a language, and the files that a user names for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths, files_under
from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import ReadOptions, read_text, read_timings
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.table_file import TableFile, is_table_file, read_table_file
from duplex_vocab.text.languages import Language, resolve_language


class LanguageData(NamedTuple):
    streams: Iterable[Stream] = ()
    lines: Iterable[TextLine] = ()
    tables: Iterable[TableFile] = ()


def _with_tables_of_folders(paths: Iterable[Path], tally: Tally) -> Iterator[Path]:
    """A folder that holds word tables stands for those; the readers would take them for plain counts."""
    for path in paths:
        files = files_under(path) if path.is_dir() else []
        tables = list(filter(is_table_file, files))
        if tables and len(tables) < len(files):
            tally.drop("files_beside_word_tables", len(files) - len(tables))
            tally.warn(f"Only the word tables in {path.name} are read. Name any other file there by itself.")
        yield from tables or [path]


def _separate_tables(
    paths: Iterable[Path], language: str | None, rule: Rule, tally: Tally
) -> tuple[list[Path], list[TableFile]]:
    """The paths that are for the readers, and the word tables among them, read."""
    paths = list(_with_tables_of_folders(paths, tally))
    tables = [read_table_file(path, rule, tally, language) for path in paths if is_table_file(path)]
    return [path for path in paths if not is_table_file(path)], tables


def timed_data(paths: Iterable[Path], options: ReadOptions, rule: Rule, tally: Tally) -> LanguageData:
    timings, tables = _separate_tables(paths, options.language, rule, tally)
    return LanguageData(read_timings(timings, options, tally) if timings else (), (), tables)


@dataclass(frozen=True)
class LanguageFiles:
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
    ) -> "LanguageFiles":
        resolved, plain = resolve_language(language), ReadOptions(language=language)
        files = cls(
            resolved, as_paths(timings), as_paths(text), timing_options or plain, text_options or plain
        )
        if not files.timings and not files.text:
            raise InputError("There are no timings and no text", "Give --timings FILE, --text FILE or both.")
        return files

    def keeping(self, reserve: Sequence[str]) -> "LanguageFiles":
        timing_options, text_options = (
            self.timing_options.keeping(reserve),
            self.text_options.keeping(reserve),
        )
        return replace(self, timing_options=timing_options, text_options=text_options)

    def read(self, rule: Rule, tally: Tally) -> LanguageData:
        timed = timed_data(self.timings, self.timing_options, rule, tally)
        text, tables = _separate_tables(self.text, self.language.code, rule, tally)
        lines = read_text(text, self.text_options, tally) if text else ()
        return LanguageData(timed.streams, lines, [*timed.tables, *tables])
