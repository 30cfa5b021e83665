"""Regenerate the quickstart's word tables and their manifests. Run by `make tables`."""

import json
from pathlib import Path

from duplex_vocab.core.store import file_sha256
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source
from duplex_vocab.measure.language_data import LanguageData, tabulate
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.table_file import TableFile, write_table_file
from duplex_vocab.text.languages import resolve_language

MANIFESTS = Path(__file__).parent.parent / "data_manifests"
# Only corpora whose terms allow commercial use and derived data.
TABLES = {
    "earnings22": ["en"],
    "spjallromur": ["is"],
    "rhapsodie": ["fr"],
    "chatbot-data": ["ko"],
    "3i4k": ["ko"],
    "frequency-words": ["el", "hi"],
}


def write_corpus(name: str, codes: list[str]) -> None:
    sources = [
        source for source in load_manifest(MANIFESTS / "open" / f"{name}.toml") if source.language in codes
    ]
    first = sources[0]
    if first.noncommercial:
        raise SystemExit(f"{name} is for non-commercial use, so its counts may not be shipped")
    credit = f"Word counts from {first.credit}"
    header = {
        "name": f"{name}-table",
        "role": "table",
        "licence": first.licence,
        "credit": credit,
        "url": first.url,
    }
    lines = ["# Written by scripts/word_tables.py.", "format_version = 1"]
    lines += [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in header.items()]
    for source in sources:
        tally, language = Tally(), resolve_language(source.language)
        records = read_source(source, fetch(source), tally)
        data = LanguageData(streams=records) if source.role == "timings" else LanguageData(lines=records)
        content: TableFile = tabulate(language, data, Rule(), tally)
        path = MANIFESTS / "tables" / f"{language.code}.{name}.words.tsv.xz"
        write_table_file(path, content, Rule(), f"{credit} ({first.licence}, {first.url})")
        lines += ["", "[[sources]]", f'language = "{language.code}"']
        lines.append(f'files = [{{ path = "{path.name}", sha256 = "{file_sha256(path)}" }}]')
    (MANIFESTS / "tables" / f"{name}.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for corpus, languages in TABLES.items():
        write_corpus(corpus, languages)
