"""Pages as one self-contained HTML file."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

from duplex_vocab.report.document import (
    Badge,
    Block,
    Code,
    Column,
    Figure,
    Items,
    Link,
    Notice,
    Page,
    Section,
    Table,
    Text,
    Tiles,
    cell_text,
    code_spans,
    shown,
)

_BYTE = re.compile("<0x([0-9A-F]{2})>")
# A cell with more letters keeps some width on a narrow screen, where its table scrolls instead.
_LONG_TEXT = 30


def asset(name: str) -> str:
    return (Path(__file__).parent / "assets" / name).read_text("utf-8")


def safe(text: str) -> str:
    return escape(shown(text))


def runs_right_to_left(texts: Iterable[str]) -> bool:
    """By the first letter that has a direction."""
    directions = map(unicodedata.bidirectional, _BYTE.sub("", "".join(texts)))
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


def token_html(piece: str) -> str:
    # Bytes are spelled in Latin letters, which must keep their order inside right-to-left text.
    parts = enumerate(_BYTE.split(shown(piece)))
    return "".join(f"<small dir=ltr>{part}</small>" if index % 2 else escape(part) for index, part in parts)


def _prose(text: str) -> str:
    return "".join(
        f"<code>{escape(part)}</code>" if code else escape(part) for part, code in code_spans(text)
    )


def _content(value: Any, column: Column, lang: str) -> str:
    if isinstance(value, Badge):
        return f'<span class="badge {value.tone}">{safe(value.text)}</span>'
    if isinstance(value, Link) and value.is_language:
        return f'<a href="#language-{value.target}">{safe(value.text)}</a>'
    if isinstance(value, Link) and value.is_web:
        return f'<a href="{escape(value.target)}" rel=noreferrer>{safe(value.text)}</a>'
    if column.kind == "word":
        return f"<bdi{lang}>{safe(value)}</bdi>"
    if column.kind == "tokens":
        chips = "".join(f"<i>{token_html(piece)}</i>" for piece in value)
        return f"<span class=tokens{lang}>{chips}</span>"
    return safe(cell_text(value, column.kind))


def _cell(value: Any, column: Column, top: float, sortable: bool, lang: str) -> str:
    content, attributes = _content(value, column, lang), " class=n" * column.numeric
    if column.kind == "text" and isinstance(value, str) and len(value) > _LONG_TEXT:
        attributes += " class=long"
    if sortable and column.numeric and value is not None:
        attributes += f' data-value="{value[1] if column.kind == "interval" else value:.9g}"'
    bar = f'<td class=bar><b style="width:{100 * (value or 0) / top:.1f}%"></b>' if column.bar else ""
    return f"<td{attributes}>{content}{bar}"


def _directed(row: Sequence[Any], table: Table, lang: str) -> str:
    """A row's tokens run as its word does, even where they are all bytes."""
    cells = zip(row, table.columns, strict=True)
    texts = (cell_text(value, column.kind) for value, column in cells if column.kind in ("word", "tokens"))
    return lang + " dir=rtl" * runs_right_to_left(texts)


def _row(row: Sequence[Any], table: Table, tops: list[float], lang: str) -> str:
    sortable, directed = table.style == "searchable", _directed(row, table, lang)
    return "<tr>" + "".join(
        _cell(*each, sortable, directed) for each in zip(row, table.columns, tops, strict=True)
    )


def _cloud(table: Table, lang: str) -> str:
    entries = (
        f"<li>{_content(row[0], table.columns[0], _directed(row, table, lang))} {cell_text(row[1], 'count')}"
        for row in table.rows
    )
    return f"<ul class=cloud>{''.join(entries)}</ul>"


def _rows(table: Table, lang: str) -> str:
    sortable = table.style == "searchable"
    tops = [
        (column.bar and max((row[index] or 0 for row in table.rows), default=0)) or 1
        for index, column in enumerate(table.columns)
    ]
    head = "".join(
        f"<th{' class=n' * column.numeric}>"
        + (f"<button>{safe(column.title)}</button>" if sortable else safe(column.title))
        + "<th class=bar>" * column.bar
        for column in table.columns
    )
    body = "\n".join(_row(row, table, tops, lang) for row in table.rows)
    return f"<div class=scroll><table data-name={table.name}><thead><tr>{head}<tbody>{body}</table></div>"


def _table(table: Table, lang: str) -> str:
    body = _cloud(table, lang) if table.style == "cloud" else _rows(table, lang)
    if table.style == "folded":
        return f"<details><summary>{_prose(table.caption)}</summary>{body}</details>"
    caption = f"<p class=caption>{_prose(table.caption)}</p>" * bool(table.caption)
    if table.style != "searchable":
        return caption + body
    search = (
        '<label class=search>Search <input type=search placeholder="a name, a code, missed, borrowed…"> '
        "<output></output></label>"
    )
    return f"<div class=searchable>{caption}{search * (len(table.rows) > 1)}{body}</div>"


def _block(block: Block, lang: str) -> str:
    match block:
        case Table():
            return _table(block, lang)
        case Figure(markup, caption, table):
            below = f"<figcaption>{_prose(caption)}</figcaption>" * bool(caption)
            return f"<figure>{markup}{below}</figure>{_table(table, lang) if table else ''}"
        case Text(text):
            return f"<p>{_prose(text)}</p>"
        case Notice(tone, title, text):
            return f'<p class="notice {tone}"><strong>{safe(title)}</strong> {_prose(text)}</p>'
        case Items(texts):
            return f"<ul>{''.join(f'<li>{_prose(text)}' for text in texts)}</ul>"
        case Code(text, _):
            lines = "\n".join(map(safe, text.split("\n")))
            return f"<pre tabindex=0>{lines}</pre>"
        case Tiles(figures):
            tiles = (f"<div><b>{safe(figure)}</b>{safe(meaning)}</div>" for figure, meaning in figures)
            return f"<div class=tiles>{''.join(tiles)}</div>"


def _blocks(blocks: Iterable[Block], page: Page) -> str:
    lang = f" lang={page.language}" if page.language else ""
    return "\n".join(_block(block, lang) for block in blocks)


def _section(section: Section, page: Page) -> str:
    anchor = "" if page.language else f" id={section.key}"
    title = f"<h2>{safe(section.title)}</h2>"
    return f"<section{anchor}{' class=half' * section.half}>{title}{_blocks(section.blocks, page)}</section>"


def _article(page: Page, attributes: str, links: Iterable[tuple[str, str]]) -> str:
    nav = "".join(f'<a href="#{anchor}">{safe(text)}</a>' for anchor, text in links)
    sections = "\n".join(_section(section, page) for section in page.sections)
    return (
        f"<article {attributes}><h1>{safe(page.title)}</h1><nav>{nav}</nav>{_blocks(page.lead, page)}"
        f"<div class=sections>{sections}</div></article>"
    )


def fragment_html(page: Page, section: Section, banner: str) -> str:
    """One section with its own styles, for a notebook. Stand-ins and estimates are still named."""
    labels = [Badge("stand-in base", "danger")] * bool(banner)
    if (timing := page.labels.get("timing", "measured")) != "measured":
        labels.append(Badge(f"{timing} timings: estimates", "caution"))
    badges = " ".join(_content(each, Column("", ""), "") for each in labels)
    title = f"{page.title}: {section.title}" if page.language else section.title
    body = f"<h2>{safe(title)} {badges}</h2>{_blocks(section.blocks, page)}"
    return f"<style>{asset('blocks.css')}</style><div class='dv alone'>{body}</div>"


def _articles(overview: Page, languages: Sequence[Page]) -> Iterator[str]:
    contents = [(section.key, section.title) for section in overview.sections]
    if len(languages) == 1:
        # A single language is what the reader came for, so it follows the results on the same page.
        page, (results, table, *rest) = languages[0], overview.sections
        yield _article(replace(overview, sections=[results, table]), "id=overview", contents)
        yield _article(page, f"id=language-{page.language}", [])
        yield _article(Page("The vocabulary", [], rest), "id=vocabulary", [])
        return
    yield _article(overview, "id=overview", contents)
    for index, page in enumerate(languages):
        links = [("languages", "All languages")]
        links += [(f"language-{each.language}", f"‹ {each.title}") for each in languages[:index][-1:]]
        links += [(f"language-{each.language}", f"{each.title} ›") for each in languages[index + 1 :][:1]]
        yield _article(page, f"id=language-{page.language} class=language", links)


def report_html(overview: Page, languages: Sequence[Page], banner: str) -> str:
    """A language's page shows when the address names it. The banner stays in view on every page."""
    script = asset("page.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    )
    return "\n".join(
        [
            "<!doctype html><html lang=en><meta charset=utf-8>",
            f'<meta http-equiv=Content-Security-Policy content="{policy}">',
            '<meta name=viewport content="width=device-width, initial-scale=1">',
            f'<title>{safe(overview.title)}</title><link rel=icon href="data:,">',
            f"<style>{asset('page.css')}{asset('blocks.css')}</style><body class=dv>",
            f"<header role=alert>{safe(banner)}</header>" * bool(banner),
            "<main>",
            *_articles(overview, languages),
            f"</main><script>{script}</script></html>\n",
        ]
    )
