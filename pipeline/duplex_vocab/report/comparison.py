from duplex_vocab.report.measured import Comparison, compare, compare_tokenizers

__all__ = ["Comparison", "compare", "compare_tokenizers"]
