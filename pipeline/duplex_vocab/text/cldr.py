"""The table generated from Unicode CLDR by `make cldr`."""

import json
from functools import cache
from pathlib import Path
from typing import Any


@cache
def cldr_table() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("cldr.json").read_bytes()))


@cache
def default_scripts() -> dict[str, str]:
    """Each language's usual script, as an ISO 15924 code."""
    by_script = cldr_table()["languages_by_script"]
    return {code: script for script, codes in by_script.items() for code in codes.split()}
