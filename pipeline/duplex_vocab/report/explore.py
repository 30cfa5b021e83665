"""A finished build or extension, for notebooks."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.report.pages import as_html, render, report_pages, table_records, terminal_text
from duplex_vocab.report.summary import load_report
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.tokenizer_files import unescape

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class _Section:
    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def _check(name: str | None, known: Collection[str | None], what: str) -> None:
    if name not in known:
        raise InputError(f"The report has no {what} {name!r}", f"It has: {', '.join(filter(None, known))}.")


def _pandas() -> Any:
    require_extra("notebooks", "pandas")
    import pandas

    return pandas


class Report:
    """What `read_report` gives. `summary` is the content of summary.json."""

    def __init__(self, folder: Path) -> None:
        self._saved = load_report(folder)
        self.summary = self._saved.summary.as_json()
        self._pages = {page.language: page for page in report_pages(self._saved)}

    def _code(self, language: str | None) -> str | None:
        code = resolve_language(language).code if language else None
        _check(code, self._pages, "language")
        return code

    def show(self, section: str, language: str | None = None) -> object:
        """One section of the overview, or of a language's page, as a notebook displays it."""
        page = self._pages[self._code(language)]
        sections = page.sections("style.html")
        _check(section, sections, "section")
        title, body = sections[section]
        html = render("notebook.html", page=page, title=title, body=as_html(body))
        _, text = page.sections("style.md").get(section, (title, title))
        return _Section(html, terminal_text(text))

    def table(self, name: str, language: str | None = None) -> "DataFrame":
        """The table that the report saves as tables/<name>.csv, or one language's rows of it."""
        code, tables = self._code(language), table_records(self._pages.values())
        _check(name, tables, "table")
        table = _pandas().DataFrame(tables[name])
        return (
            table[table["language"] == code].reset_index(drop=True) if code and "language" in table else table
        )

    def vocabulary(self) -> "DataFrame":
        """The tokenizer's vocab.tsv, by id."""
        path = self._saved.folder.absolute().parent / "tokenizer" / "vocab.tsv"
        if not path.is_file():
            raise InputError("There is no such file", "Keep tokenizer/ beside report/.", path)
        # Without these, pandas would read the tokens `null` and `NaN` as missing.
        options = {"quoting": csv.QUOTE_NONE, "keep_default_na": False, "converters": {"token": unescape}}
        return _pandas().read_csv(path, sep="\t", index_col="id", dtype={"languages": str}, **options)


def read_report(folder: str | Path) -> Report:
    """Open what `build`, `extend` or `adapt` wrote."""
    return Report(Path(folder))
