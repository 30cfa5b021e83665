"""How stored/e984d30.tar.xz was written. It runs on that release only; a later one adds an archive.

    PYTHONPATH=tests python tests/promises/record.py

The other files of stored/ are from 7c1d200, whose history has the script that wrote them.
"""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import soundfile

from duplex_vocab.corpora.timings.native import write_jsonl
from support import surface
from support.calls import invented_call

STORED = Path(__file__).with_name("stored").resolve()
os.chdir(tempfile.mkdtemp())
project = shutil.copytree(STORED, Path("project"))
out = Path("e984d30")
out.mkdir()
Path("calls").mkdir()
streams = []
for number in range(10):
    samples, own = invented_call(f"call{number}", seed=number)
    soundfile.write(f"calls/call{number}.wav", samples, 16_000)
    streams += own
write_jsonl(Path("given.jsonl"), streams)

base = ("--tokenizer", project / "base.model", "--language", "ko")
timings = ("--timings", project / "ko.jsonl")
surface.printed("adapt", "calls", *base, "--timings", "given.jsonl", "--out", out / "adapt")
options = ("--size", 5400, "--exclude", "가나", "--reserve", "[laughter]", "--objective", "raw")
surface.printed("extend", *base, *timings, *options, "--out", out / "sized")
options = ("--method", "recipe", "--workers", 1)
surface.printed("build", project / "config.toml", *options, "--out", out / "recipe")
surface.printed("table", "--language", "ko", *timings, "--min-count", 2, "--out", out / "ko.words.tsv.gz")
surface.printed("head", "--tokenizer", out / "recipe/tokenizer", "--blocks", "hangul", "--out", out / "head")

lists = {
    "command_line": surface.command_line(),
    "config": surface.config_keys(),
    "adapt": surface.json_keys(json.loads((out / "adapt/report/summary.json").read_bytes())),
    "report_files": (path.relative_to(out).as_posix() for path in out.glob("*/report/**/*.*")),
}
recorded = {name: sorted(set(names)) for name, names in lists.items()}
recorded["required"] = surface.required_arguments()
(out / "surface.json").write_text(json.dumps(recorded, indent=0) + "\n")

# The audio is noise that the tests make again, and the pages are made from the JSON.
with tarfile.open(STORED / "e984d30.tar.xz", "w:xz") as archive:
    for path in sorted(out.rglob("*")):
        if path.is_file() and path.suffix not in (".wav", ".html") and ".stages" not in path.parts:
            archive.add(path)
