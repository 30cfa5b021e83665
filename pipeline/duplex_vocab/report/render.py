from duplex_vocab.report.pages import write_pages, write_report

__all__ = ["write_pages", "write_report"]
