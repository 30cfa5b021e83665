"""Long recordings, many clips, and the whole command beside an earlier release."""

import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmarks.align.common import accuracy_cells, errors, header, losses_of, pieces, row, sentences

from duplex_vocab.corpora.read import read_timings
from support.speech import align_clips, aligner, join, tune, wordless, words_of


def _align(folder, size, **variables):
    """The streams and processor seconds of one command with an empty cache."""
    command = [sys.executable, "-m", "duplex_vocab", "align", folder / "speech", "--language", "en"]
    command += ["--model", f"openai/whisper-{size}", "--workers", "1", "--out", folder / "out.jsonl"]
    environment = os.environ | variables | {"DUPLEX_VOCAB_CACHE": tempfile.mkdtemp(dir=folder)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return list(read_timings(folder / "out.jsonl")), usage.ru_utime + usage.ru_stime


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
            streams, seconds = _align(Path(folder), size)
        words, expected = words_of(streams), clip.text.split()
        kept = sum(word[0] == text for word, text in zip(words, expected, strict=True))
        worst = np.abs(np.array([word[1] for word in words]) - clip.times[:, 0]).max()
        cells = (*accuracy_cells(errors(streams, [clip])), f"{worst:.2f} s", f"{seconds:.0f}")
        row(size, f"{clip.seconds / 60:.1f}", f"{kept}/{len(expected)}", len(streams), *cells)


def against_release(arguments):
    """The 16 TIMIT pieces through the command. The two take turns, and each keeps its best of three runs."""
    if not arguments.release:
        sys.exit("Give --release, the folder `pipeline` of an earlier checkout.")
    versions = {"release": {"PYTHONPATH": arguments.release}, "this": {}}
    scored = pieces("score")
    titles = ("Mean onset error", "Within 80 ms", "Short words", "Largest change of loss")
    header("Model", "Version", "CPU s", "Time", *titles)
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            for clip in [*pieces("fit"), *scored]:
                clip.write(Path(folder, "speech"))
            runs = [[_align(Path(folder), size, **each) for each in versions.values()] for _ in range(3)]
        best = [min(run[n][1] for run in runs) for n in range(len(versions))]
        for name, (streams, _), seconds in zip(versions, runs[0], best, strict=True):
            figures, change = (
                errors(streams, scored),
                np.abs(losses_of(streams) - losses_of(runs[0][0][0])).max(),
            )
            cells = (f"{seconds:.1f}", f"{seconds / best[0]:.2f}×", *accuracy_cells(figures))
            row(size, name, *cells, f"{figures['short_words']:.1%}", f"{change:.4f}")


def memory(arguments):
    """One worker's peak after each further 200 clips, drawn at random so that batches keep changing shape."""
    random = np.random.default_rng(0)
    engine = aligner(arguments.sizes[0], "precise")
    header("Clips", "Peak memory")
    for round_ in range(1, 9):
        clips = [
            replace(sentences("score")[n], name=str(at)) for at, n in enumerate(random.integers(40, size=200))
        ]
        align_clips(engine, clips)
        row(200 * round_, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
