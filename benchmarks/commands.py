"""Time and memory of whole commands. Memory is the peak sum over the command and its workers."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import median

import psutil

from kit_speech import kit, qwen3
from tables import percent, print_table

MEASURED = {"all languages": "*", "Japanese running text": "ja.*"}
OPEN_BY_RECIPE = 'extends = "open"\nmethod = "recipe"\n'


def run(label: str, *arguments, cache: Path, mirror: bool = True) -> list:
    environment = os.environ | {"DUPLEX_VOCAB_CACHE": str(cache)}
    if not mirror:
        del environment["DUPLEX_VOCAB_MIRROR"]
    command = [sys.executable, "-m", "duplex_vocab", *map(str, arguments)]
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
            )
        time.sleep(0.01 if time.perf_counter() - start < 2 else 0.1)
    if process.returncode:
        raise SystemExit(f"{label} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [label, f"{time.perf_counter() - start:.2f}", f"{processor:.2f}", f"{peak / 1e9:.2f}"]


def write_words(path: Path, words: int, corpora: str) -> None:
    """The kit's timings, repeated under new recording names."""
    records = [
        json.loads(line)
        for file in sorted(kit().glob(f"timings/{corpora}.jsonl"))
        for line in file.read_bytes().splitlines()
    ]
    with path.open("w", encoding="utf-8") as file:
        for copy in range(words):
            for record in records:
                if words <= 0:
                    return
                renamed = {"recording": f"{record['recording']}#{copy}", "words": record["words"][:words]}
                file.write(json.dumps(record | renamed, ensure_ascii=False) + "\n")
                words -= len(record["words"])


def measure(scratch: Path, out: Path):
    yield run("--help", "--help", cache=scratch)
    command = ("measure", scratch / "words.jsonl", "--tokenizer", qwen3())
    for (name, corpora), millions in product(MEASURED.items(), (1, 10)):
        write_words(scratch / "words.jsonl", millions * 10**6, corpora)
        yield run(f"measure, {millions} million words, {name}", *command, cache=scratch)


def quickstart(scratch: Path, out: Path):
    build = ("build", "quickstart", "--out", out / "quickstart")
    for label in ("quickstart", "quickstart again"):
        yield run(label, *build, cache=scratch, mirror=False)
    english, timings = scratch / "english", kit() / "timings/ko.backcast.jsonl"
    run("", "build", "quickstart", "--languages", "en", "--out", english, cache=scratch, mirror=False)
    extend = ("extend", "--tokenizer", english, "--language", "ko", "--timings", timings)
    yield run("extend an English build by ko.backcast", *extend, "--out", scratch / "korean", cache=scratch)


def open_by_search(scratch: Path, out: Path):
    yield run("open", "build", "open", "--out", out / "open", cache=scratch)


def open_by_recipe(scratch: Path, out: Path):
    (scratch / "open-recipe.toml").write_text(OPEN_BY_RECIPE)
    build = ("build", scratch / "open-recipe.toml", "--out", out / "open-recipe")
    yield run("open, by the recipe", *build, cache=scratch)


def open_rows(out: Path):
    for path in sorted(out.glob("open*/report/summary.json")):
        summary = json.loads(path.read_bytes())
        for timing in ("measured", "borrowed"):
            own = [each for each in summary["languages"].values() if each["timing"] == timing]
            yield [
                summary["method"],
                f"{summary['size']:,}",
                f"{summary['tiers']['words'] + summary['tiers']['subwords']:,}",
                f"{len(own)} {timing}",
                *(sum(each[key] for each in own) for key in ("eval_on_target", "on_target")),
                *(percent(median(each[key] for each in own)) for key in ("cut_rate", "raw_cut_rate")),
            ]


if __name__ == "__main__":
    parts = {
        "measure": measure,
        "quickstart": quickstart,
        "open": open_by_search,
        "open-recipe": open_by_recipe,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("build"), help="where builds go")
    parser.add_argument("--cache", type=Path, help="keep the stages here; by default they start from nothing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = arguments.cache or Path(folder)
        scratch.mkdir(parents=True, exist_ok=True)
        print_table(
            ["Command", "Seconds", "Processor seconds", "GB"], parts[arguments.part](scratch, arguments.out)
        )
    if arguments.part.startswith("open"):
        header = "Method,Size,Tiers 2 and 3,Languages,On target: eval,On target: select,Cut rate,Raw rate"
        print_table(header.split(","), open_rows(arguments.out))
