"""How `adapt` grows with its corpus, on short calls whose timings are given.

    python -m benchmarks.adapt_scale [size] [rerun] [workers]

The calls are bursts of noise with invented words, so every step runs but Whisper. `workers` compares
wall times, and needs two idle cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import soundfile

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from duplex_vocab.corpora.timings.native import write_jsonl
from support.calls import invented_call
from support.helium import write_helium

RATE = 8000


class Cost(NamedTuple):
    processor_seconds: float
    wall_seconds: float
    megabytes: float


def add_calls(folder, numbers, seconds):
    """At a telephone's rate, so that each is converted. Their timings are one file."""
    (folder / "calls").mkdir(parents=True, exist_ok=True)
    with (folder / "given.jsonl").open("ab") as timings:
        for number in numbers:
            samples, streams = invented_call(f"call{number}", seconds, RATE, seed=number)
            soundfile.write(folder / f"calls/call{number}.wav", samples, RATE)
            write_jsonl(folder / "one.jsonl", streams)
            timings.write((folder / "one.jsonl").read_bytes())


def adapt(folder, workers=1, run="run"):
    options = ["--timings", "given.jsonl", "--tokenizer", write_helium(folder), "--out", f"{run}/out"]
    options += ["--language", "ko", "--model", "openai/whisper-tiny", "--workers", workers]
    command = [sys.executable, "-m", "duplex_vocab", "adapt", "calls", *map(str, options)]
    environment, start = os.environ | {"DUPLEX_VOCAB_CACHE": str(folder / run / "cache")}, time.monotonic()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024)


def usage_of(folder):
    """Files, and megabytes in which hard links count once."""
    files = [path.lstat() for path in folder.rglob("*") if not path.is_dir()]
    return (
        f"{len(files):,} files, {sum({each.st_ino: each.st_size for each in files}.values()) / 1e6:,.1f} MB"
    )


def size(root):
    print("| Calls of 8 s | Processor seconds | Peak MB | Output | Cache |\n|--:|--:|--:|--:|--:|")
    for count in (300, 3000):
        add_calls(folder := root / str(count), range(count), 8)
        cost, (out, cache) = adapt(folder), (usage_of(folder / "run" / name) for name in ("out", "cache"))
        print(
            f"| {count:,} | {cost.processor_seconds:.1f} | {cost.megabytes:.0f} | {out} | {cache} |",
            flush=True,
        )


def rerun(root):
    print("| Calls of 8 s | One more: processor seconds, the least of three |\n|--:|--:|")
    for count in (30, 300):
        add_calls(folder := root / str(count), range(count), 8)
        adapt(folder)
        costs = []
        for more in range(3):
            add_calls(folder, [10_000 + more], 8)
            costs.append(adapt(folder).processor_seconds)
        print(f"| {count} | {min(costs):.2f} |", flush=True)


def workers(root):
    add_calls(root, range(120), 300)
    one, two = (adapt(root, count, f"run{count}") for count in (1, 2))
    gain = one.wall_seconds / two.wall_seconds
    print(
        f"120 calls of 5 minutes: {one.wall_seconds:.0f} s with one worker ({one.processor_seconds:.0f} "
        f"processor seconds), {two.wall_seconds:.0f} s with two: {gain:.2f} times."
    )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (size, rerun, workers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=tables)
    for name in parser.parse_args().tables:
        with tempfile.TemporaryDirectory() as scratch:
            tables[name](Path(scratch))
