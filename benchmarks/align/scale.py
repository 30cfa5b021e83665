"""Long recordings: their onsets, and the command's memory."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile
from benchmarks.align.common import accuracy_cells, align_command, errors, header, row, sentences

from duplex_vocab.corpora.read import read_timings
from support.speech import RATE, join, tune, wordless, words_of


def long_recording(arguments):
    """The scoring speakers' sentences, shuffled and repeated, with pauses, music and a minute of silence."""
    random = np.random.default_rng(0)
    clips = [sentences("score")[index] for _ in range(4) for index in random.permutation(40)][:140]
    clips = [tune(30), *clips[:50], wordless(np.zeros(60 * 16_000)), *clips[50:100], tune(20), *clips[100:]]
    clip = join(clips, list(random.uniform(0, 1, len(clips))), 0.001)
    header(
        "Model", "Minutes", "Words in order", "Chunks", "Mean onset error", "Within 80 ms", "Worst", "CPU s"
    )
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            clip.write(Path(folder, "speech"))
            seconds, _ = align_command(Path(folder, "speech"), Path(folder, "out.jsonl"), size)
            streams = list(read_timings(Path(folder, "out.jsonl")))
        words, expected = words_of(streams), clip.text.split()
        kept = sum(word[0] == text for word, text in zip(words, expected, strict=True))
        worst = np.abs(np.array([word[1] for word in words]) - clip.times[:, 0]).max()
        cells = (*accuracy_cells(errors(streams, [clip])), f"{worst:.2f} s", f"{seconds:.0f}")
        row(size, f"{clip.seconds / 60:.1f}", f"{kept}/{len(expected)}", len(streams), *cells)


def memory(arguments):
    """One two-channel call, in which two of TIMIT's sentences are said every 20 s, with cues and without."""
    header("Model", "Transcript", "Minutes", "Peak memory", "Against 10 minutes", "CPU s")
    for size in arguments.sizes:
        for kind, options in (("cues", []), ("`--transcribe`", ["--transcribe"])):
            peaks = []
            for minutes in (10, 100):
                with tempfile.TemporaryDirectory() as folder:
                    _write_call(Path(folder), minutes, with_cues=not options)
                    seconds, peak = align_command(
                        Path(folder, "call.wav"), Path(folder, "out.jsonl"), size, *options
                    )
                peaks.append(peak)
                row(size, kind, minutes, f"{peak:,.0f} MB", f"{peak / peaks[0]:.2f}", f"{seconds:.0f}")


def _write_call(folder, minutes, with_cues):
    random, cues = np.random.default_rng(0), []
    with soundfile.SoundFile(folder / "call.wav", "w", RATE, 2) as file:
        for start in range(0, 60 * minutes, 10):
            clip, channel = sentences("score")[random.integers(40)], start // 10 % 2
            samples = random.normal(0, 1e-4, (10 * RATE, 2))
            samples[: len(clip.samples), channel] += clip.samples
            file.write(samples)
            cues.append(
                f"call {'AB'[channel]} {'AB'[channel]} {start} {start + clip.seconds:.2f} {clip.text}\n"
            )
    if with_cues:
        (folder / "call.stm").write_text("".join(cues))
