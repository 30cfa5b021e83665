"""Every file of a report, from its saved figures alone."""

from pathlib import Path

from duplex_vocab.core.store import atomic_file
from duplex_vocab.report.as_csv import records_csv, table_records
from duplex_vocab.report.as_html import report_html
from duplex_vocab.report.as_markdown import page_markdown
from duplex_vocab.report.composition import settings_toml
from duplex_vocab.report.document import Page
from duplex_vocab.report.language_page import language_page
from duplex_vocab.report.model_card import model_card
from duplex_vocab.report.overview import overview_page
from duplex_vocab.report.summary import STAND_IN_WARNING, SavedReport, Summary


def banner(summary: Summary) -> str:
    return STAND_IN_WARNING if summary.stand_in else ""


def report_pages(saved: SavedReport) -> list[Page]:
    """The overview, then the languages by name."""
    summary = saved.summary
    languages = (language_page(code, summary, saved.details.get(code)) for code in summary.languages)
    return [overview_page(summary, saved.details), *sorted(languages, key=lambda page: page.title)]


def report_files(saved: SavedReport) -> dict[str, str]:
    overview, *languages = pages = report_pages(saved)
    warning = banner(saved.summary)
    return {
        "index.html": report_html(overview, languages, warning),
        "README.md": page_markdown(overview, warning),
        "MODEL_CARD.md": model_card(saved.summary, warning),
        "settings.toml": settings_toml(saved.summary),
        **{f"{page.language}.md": page_markdown(page, warning) for page in languages},
        **{f"tables/{name}.csv": records_csv(records) for name, records in table_records(pages).items()},
    }


def write_pages(saved: SavedReport, folder: Path) -> None:
    for name, text in report_files(saved).items():
        with atomic_file(folder / name) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))


def write_report(saved: SavedReport) -> None:
    """Save the figures, and write the pages beside them."""
    saved.save()
    write_pages(saved, saved.folder)
