"""The pages' tables as records and as CSV, with rates as fractions and nothing rounded."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from duplex_vocab.report.document import Column, Link, Page, cell_text, shown

Record = dict[str, Any]
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _fields(value: Any, column: Column) -> Record:
    if column.kind == "interval":
        low, high = value or (None, None)
        return {f"{column.key}_low": low, f"{column.key}_high": high}
    if isinstance(value, Link) and not value.is_language:
        return {column.key: value.text, "url": value.target}
    return {column.key: value if column.numeric else cell_text(value, column.kind)}


def table_records(pages: Iterable[Page]) -> dict[str, list[Record]]:
    """Every table's rows by its name, each with its page's labels."""
    tables: dict[str, list[Record]] = {}
    for page in pages:
        for table in page.tables():
            for row in table.rows:
                record = {"language": page.language} if page.language else {}
                for value, column in zip(row, table.columns, strict=True):
                    record |= _fields(value, column)
                tables.setdefault(table.name, []).append(record | page.labels)
    return tables


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = shown(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


def records_csv(records: list[Record]) -> str:
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    text = io.StringIO()
    text.write("\ufeff")
    keys = list(dict.fromkeys(key for record in records for key in record))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([keys, *([_inert(record.get(key)) for key in keys] for record in records)])
    return text.getvalue()
