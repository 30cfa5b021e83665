from duplex_vocab.report.pages import read_report

__all__ = ["read_report"]
