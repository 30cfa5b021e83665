"""The aligner's tables: `python -m benchmarks.align TABLE`, from the repository's root, with the data kit."""

import sys
from pathlib import Path

# The tests' clips, with their known onsets, serve here too.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
