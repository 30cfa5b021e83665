"""Long recordings and many clips, through the command line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.align.common import accuracy_cells, errors, header, row, sentences

from duplex_vocab.corpora.read import read_timings
from support.speech import join, tune, wordless, words_of


def _align(folder, size):
    """The streams, processor seconds and peak megabytes of one command with an empty cache."""
    command = [sys.executable, "-m", "duplex_vocab", "align", folder / "speech", "--language", "en"]
    command += ["--model", f"openai/whisper-{size}", "--workers", "1", "--out", folder / "out.jsonl"]
    environment = os.environ | {"DUPLEX_VOCAB_CACHE": str(folder / "cache")}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return list(read_timings(folder / "out.jsonl")), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def long_recording(arguments):
    """The scoring speakers' sentences, shuffled and repeated, with pauses, music and a minute of silence."""
    random = np.random.default_rng(0)
    clips = [sentences("score")[index] for _ in range(4) for index in random.permutation(40)][:140]
    clips = [tune(30), *clips[:50], wordless(np.zeros(60 * 16_000)), *clips[50:100], tune(20), *clips[100:]]
    clip = join(clips, list(random.uniform(0, 1, len(clips))), 0.001)
    header(
        "Model", "Minutes", "Words in order", "Pieces", "Mean onset error", "Within 80 ms", "Worst", "CPU s"
    )
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            clip.write(Path(folder, "speech"))
            streams, seconds, _ = _align(Path(folder), size)
        words, expected = words_of(streams), clip.text.split()
        kept = sum(word[0] == text for word, text in zip(words, expected, strict=True))
        worst = np.abs(np.array([word[1] for word in words]) - clip.times[:, 0]).max()
        cells = (*accuracy_cells(errors(streams, [clip])), f"{worst:.2f} s", f"{seconds:.0f}")
        row(size, f"{clip.seconds / 60:.1f}", f"{kept}/{len(expected)}", len(streams), *cells)


def memory(arguments):
    header("Clips", "Minutes", "Peak memory")
    for copies in (6, 24):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for clip in sentences("score"):
                clip.write(folder / "once")
            for number in range(copies):
                (folder / "speech" / str(number)).mkdir(parents=True)
                for file in (folder / "once").iterdir():
                    (folder / "speech" / str(number) / file.name).hardlink_to(file)
            streams, _, peak = _align(folder, arguments.sizes[0])
        minutes = copies * sum(clip.seconds for clip in sentences("score")) / 60
        row(len(streams), f"{minutes:.0f}", f"{peak:.0f} MB")
