"""The one way to render: a page is a Markdown template, for files, the terminal and notebooks alike.

A page takes its tables, figures and sections from a style, `style.md` or `style.html`.
"""

import base64
import csv
import hashlib
import html
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tomlkit
import yaml
from jinja2 import Environment, FunctionLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.store import atomic_file
from duplex_vocab.measure.splits import HELD_OUT_IN_TEXT
from duplex_vocab.report import charts, findings, formatting, tables
from duplex_vocab.report.formatting import BYTE_TOKEN, Record, Table, csv_text, table_lines, visible
from duplex_vocab.report.summary import STAND_IN_WARNING, SavedReport, Summary, load_report
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.tokenizer_files import unescape

if TYPE_CHECKING:
    from pandas import DataFrame

WIDTH = 100
Style = Literal["style.md", "style.html"]

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_MARKUP = re.compile(
    r"""[\\`*\[\]|~$\#<>&"] | (?<![^\W_])_ | _(?![^\W_]) | :(?=//)  # within a line
    | ^\s(?=\s) | ^(?:\d+[.)]|[-+=])(?=\s|[-=]*$)  # at its start: code, a list, a heading""",
    re.VERBOSE,
)
_CODE_SPAN = re.compile("`([^`]+)`")


def _reference(markup: re.Match[str]) -> str:
    before, sign = markup[0][:-1], markup[0][-1]
    return before + (html.escape(sign) if sign in '<>&"' else f"&#{ord(sign)};")


def _as_text(value: object) -> Markup:
    """Whatever a template prints. Character references stay text in Markdown and in HTML alike."""
    return value if isinstance(value, Markup) else Markup(_MARKUP.sub(_reference, visible(str(value))))


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, in_table: bool = False) -> Markup:
    text = visible(text).replace("|", "\\|") if in_table else visible(text)
    ticks, gap = _backticks(text, 1), " " if "`" in text else ""
    return Markup(f"{ticks}{gap}{text}{gap}{ticks}")


def _fenced(text: str, syntax: str) -> Markup:
    ticks = _backticks(text, 3)
    return Markup("\n".join([ticks + syntax, *map(visible, text.strip("\n").split("\n")), ticks]))


def _prose(text: str) -> Markup:
    """A message in which backticks mark code."""
    parts = _CODE_SPAN.split(text)
    return Markup().join(_code(part) if index % 2 else _as_text(part) for index, part in enumerate(parts))


def _source(name: str) -> str:
    """Indentation is for a template's reader. So are single line ends in HTML, which would show as spaces."""
    text = (Path(__file__).parent / "templates" / name).read_text("utf-8")
    text = re.sub(r"(?m)^ +", "", text)
    return re.sub(r"(?<!\n)\n(?!\n)", "", text) if name.endswith(".html") else text


_TEMPLATES = Environment(
    loader=FunctionLoader(_source),
    autoescape=True,
    finalize=_as_text,
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
    extensions=["jinja2.ext.do"],
)
_TEMPLATES.globals |= {
    "charts": charts,
    "findings": findings,
    "named": tables,
    "HELD_OUT_IN_TEXT": HELD_OUT_IN_TEXT,
    "STAND_IN_WARNING": STAND_IN_WARNING,
}
_TEMPLATES.filters |= {
    "rate": formatting.rate,
    "duration": formatting.duration,
    "count": "{:,}".format,
    "counted": formatting.counted,
    "listed": formatting.listed,
    "formatted": formatting.formatted,
    "byte_parts": BYTE_TOKEN.split,
    "code": _code,
    "fenced": _fenced,
    "prose": _prose,
    "inline_html": lambda markdown: Markup(_MARKDOWN.renderInline(" ".join(markdown.split()))),
}
_TEMPLATES.tests |= {
    "badge": lambda value: isinstance(value, formatting.Badge),
    "link": lambda value: isinstance(value, formatting.Link),
    "right_to_left": formatting.runs_right_to_left,
}


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


def script(name: str) -> dict[str, Markup]:
    """A page's one script, and the hash by which its security policy allows no other."""
    text = render(name)
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return {"script": text, "script_hash": Markup(digest)}


def _unwrapped(text: str) -> str:
    """Each paragraph on one line, wherever the template happened to break it."""
    lines = text.split("\n")
    for token in reversed(_MARKDOWN.parse(text)):
        if token.type == "paragraph_open" and token.map:
            first, end = token.map
            lines[first:end] = [" ".join(lines[first:end])]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() + "\n"


def markdown(template: str, **values: Any) -> str:
    """A template as a Markdown file. `linked` says that the languages' pages lie beside it."""
    defaults: Record = {"style": "style.md", "sections": {}, "language": None, "linked": False}
    return _unwrapped(str(render(template, **defaults | values)))


@dataclass(frozen=True)
class Page:
    """The overview, or a language's page."""

    template: str
    title: str
    tables: dict[str, Table]
    values: dict[str, Any]
    language: str | None = None
    # What each row of its tables must say of itself once it is away from the page.
    labels: Record = field(default_factory=dict)

    def _values(self) -> dict[str, Any]:
        return self.values | {"title": self.title, "tables": self.tables, "language": self.language}

    def markdown(self, linked: bool = True) -> str:
        return markdown(self.template, **self._values(), linked=linked)

    def html(self) -> Markup:
        return as_html(render(self.template, **self._values(), style="style.html", sections={}))

    def sections(self, style: Style) -> dict[str, tuple[str, str]]:
        """Each section's title and Markdown, by its key."""
        sections: dict[str, tuple[str, str]] = {}
        render(self.template, **self._values(), style=style, sections=sections, linked=False)
        return sections


def as_html(text: str) -> Markup:
    return Markup(_MARKDOWN.render(str(text)))


def report_pages(saved: SavedReport) -> list[Page]:
    """The overview, then the languages by name. Without details, they quote no corpus."""
    summary, details = saved.summary, saved.details
    labels = {"stand_in": summary.stand_in}
    languages = [
        Page(
            "language.md",
            f"{figures.name} ({code})",
            tables.language_tables(figures, details.get(code), summary),
            {"summary": summary, "figures": figures, "details": details.get(code)},
            code,
            {"timing": figures.timing} | labels,
        )
        for code, figures in summary.languages.items()
    ]
    subject = next(iter(summary.languages.values())).name if len(languages) == 1 else summary.name
    overview = Page(
        "overview.md",
        f"{'Training set' if summary.training else 'Vocabulary report'}: {subject}",
        tables.overview_tables(summary, details),
        {"summary": summary, "details": details, "settings": tomlkit.dumps(summary.settings.as_json())},
        labels=labels,
    )
    return [overview, *sorted(languages, key=lambda page: page.title)]


def table_records(pages: Iterable[Page]) -> dict[str, list[Record]]:
    """Every table's rows by its name, each with its page's labels."""
    records: dict[str, list[Record]] = {}
    for page in pages:
        language = {"language": page.language} if page.language else {}
        for name, table in page.tables.items():
            for record in table.records():
                records.setdefault(name, []).append(language | record | page.labels)
    return records


def _model_card(summary: Summary, named: dict[str, Table]) -> str:
    metadata = {
        "library_name": "transformers",
        "tags": ["tokenizer", "full-duplex", "speech"],
        "language": sorted({code.partition("-")[0] for code in summary.languages}),
    }
    header = yaml.safe_dump(metadata, default_flow_style=None, sort_keys=False)
    return f"---\n{header}---\n\n" + markdown("model_card.md", summary=summary, tables=named)


def write_files(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))


def write_pages(saved: SavedReport, folder: Path) -> None:
    """Every file of a report that is made from its saved figures."""
    overview, *languages = pages = report_pages(saved)
    summary = saved.summary
    files = {
        "index.html": render(
            "index.html", summary=summary, overview=overview, languages=languages, **script("page.js")
        ),
        "README.md": overview.markdown(),
        "MODEL_CARD.md": _model_card(summary, overview.tables),
        "settings.toml": overview.values["settings"],
        **{f"{page.language}.md": page.markdown() for page in languages},
        **{f"tables/{name}.csv": csv_text(records) for name, records in table_records(pages).items()},
    }
    write_files(files, folder)


def write_report(saved: SavedReport) -> None:
    """Save the figures, and write the pages beside them."""
    saved.save()
    write_pages(saved, saved.folder)


def first_screen(summary: Summary, out: str) -> str:
    """What `build`, `extend` and `adapt` print. `out` is the folder that they wrote."""
    return terminal_text(markdown("terminal.md", summary=summary, out=out))


def terminal_text(text: str) -> str:
    """Markdown as plain text of 100 columns. What follows a heading is indented."""
    lines: list[str] = []
    indent = ""
    for block in SyntaxTreeNode(_MARKDOWN.parse(str(text))).children:
        match block.type:
            case "heading":
                lines += ["", _plain(block)]
                indent = "  "
            case "table":
                head, *rows = (row.children for part in block.children for row in part.children)
                right = [index for index, cell in enumerate(head) if cell.attrs]
                cells = [list(map(_plain, row)) for row in (head, *rows)]
                lines += ["", *(indent + line for line in table_lines(cells, right)), ""]
            case "fence" if block.info == "sh":
                lines += _command_lines(block.content.strip())
            case "fence":
                lines += ["", *block.content.splitlines()]
            case _:
                for each in block.children if block.type == "bullet_list" else [block]:
                    lines += textwrap.wrap(
                        _plain(each),
                        WIDTH,
                        initial_indent=indent,
                        subsequent_indent=indent,
                        break_on_hyphens=False,
                    )
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n") + "\n"


def _plain(block: SyntaxTreeNode) -> str:
    forms = {"text": "{}", "code_inline": "`{}`", "softbreak": " "}
    return "".join(forms[node.type].format(node.content) for node in block.walk() if node.type in forms)


def _command_lines(command: str) -> Iterator[str]:
    """Broken before an option where it is too long, so that it can still be pasted."""
    line, *options = re.split(r" (?=--)(?=(?:[^']*'[^']*')*[^']*$)", command)  # not within quotes
    line = f"    {line}"
    for option in options:
        if len(f"{line} {option} \\") > WIDTH:
            yield f"{line} \\"
            line = "     "
        line += f" {option}"
    yield line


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
        cell = render("notebook.html", page=page, title=title, body=as_html(body))
        _, text = page.sections("style.md").get(section, (title, title))
        return _Section(cell, terminal_text(text))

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
