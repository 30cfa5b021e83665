"""What Kyutai's trainer loses on each timings file of the kit, and what it costs to lose nothing.

    python benchmarks/lossless.py TOKENIZER

Each stream is written as a training file of its own, read back and replayed.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from duplex_vocab.core.tally import Tally, log
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.placement import fit_frames
from duplex_vocab.trainset.speakers import by_speaker
from duplex_vocab.trainset.trainer_files import AlignmentWriter, trainer_encoder
from duplex_vocab.trainset.trainers import Chunks, Proof
from kit_speech import kit
from tables import percent, print_table

CHUNK_SECONDS = (100, 10)


def proofs(path: Path, encoder, scratch: Path) -> list[Proof]:
    writers = [AlignmentWriter(Tally(), encoder, "fit", Chunks(seconds)) for seconds in CHUNK_SECONDS]
    for stream in read_timings([path]):
        speakers = by_speaker([stream], Tally())
        seconds = max(end for spans in speakers.values() for _, _, end in spans) / 1000
        for writer in writers:
            writer.write(scratch / "words.json", stream.recording, speakers, seconds)
    return [writer.proof for writer in writers]


def row(name: str, files: list[list[Proof]]) -> list[str]:
    cells = [name, f"{sum(each[0].words for each in files):,}"]
    for same_chunks in zip(*files, strict=True):
        words, tokens = sum(each.words for each in same_chunks), sum(each.tokens for each in same_chunks)
        cells.append(percent(sum(each.tokens_lost_unmoved for each in same_chunks) / tokens))
        cells.append(str(sum(each.tokens_lost for each in same_chunks)))
        for mode in ("shift", "fit"):
            cells.append(percent(sum(each.moves[mode].over_a_frame for each in same_chunks) / words))
    return cells


def million_words() -> None:
    draw = np.random.default_rng(0)
    onsets = np.cumsum(draw.integers(0, 600, 10**6))
    for name, most in (("1 or 2 tokens", 2), ("1 to 8 tokens, which outnumber their frames", 8)):
        tokens, start = draw.integers(1, most + 1, len(onsets)), time.process_time()
        fit_frames(onsets, tokens, chunk=125)
        print(f"A million words of {name}, in 10 s chunks: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    log.disabled = True
    encoder = trainer_encoder(sys.argv[1], Tally())
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            path.stem: proofs(path, encoder, Path(scratch)) for path in sorted(kit().glob("timings/*.jsonl"))
        }
    columns = ("lost before", "lost after", "`shift`", "`fit`")
    print_table(
        ["Timings", "Words", *(f"{seconds} s: {column}" for seconds in CHUNK_SECONDS for column in columns)],
        [*(row(name, [each]) for name, each in found.items()), row("all", list(found.values()))],
    )
    million_words()
