"""How fast is each kind of timings file read, and in how much memory?

    python benchmarks/reading.py TIMINGS.jsonl [WORDS]

The file is repeated to WORDS (default 10 million) and to a tenth of that. Each reading is its own process.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.corpora.timings.native import write_jsonl, write_parquet


def repeated(streams: list[Stream], words: int) -> Iterator[Stream]:
    for number, stream in enumerate(cycle(streams)):
        if words <= 0:
            return
        yield replace(stream, recording=str(number), words=stream.words[:words])
        words -= len(stream.words)


def write_csv(path: Path, streams: Iterable[Stream]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["recording", "word", "start", "end"])
        writer.writerows((stream.recording, *word) for stream in streams for word in stream.words)


def time_reading(path: str) -> None:
    start = time.process_time()
    words = sum(len(stream.words) for stream in read_timings(path))
    seconds = time.process_time() - start
    # Linux only. getrusage would report the parent's peak, which a child inherits.
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(f"{words:,} | {seconds:.1f} | {peak_kb / 1024:.0f} |")


def main(sample: str, words: str = "10_000_000") -> None:
    streams = list(read_timings(sample))
    print("| File | Words | CPU seconds | Peak MB |\n|---|--:|--:|--:|")
    for suffix, write in ((".jsonl", write_jsonl), (".parquet", write_parquet), (".csv", write_csv)):
        for size in (int(words) // 10, int(words)):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, f"timings{suffix}"), repeated(streams, size))
                print(f"| `{suffix}` | ", end="", flush=True)
                subprocess.run([sys.executable, __file__, "--time", path], check=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    time_reading(sys.argv[2]) if sys.argv[1] == "--time" else main(*sys.argv[1:])
