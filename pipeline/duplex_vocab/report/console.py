from duplex_vocab.report.formatting import rate as percent
from duplex_vocab.report.formatting import table_lines
from duplex_vocab.report.measured import measure_lines

__all__ = ["measure_lines", "percent", "table_lines"]
