"""The speakers set aside for fitting and scoring, and the layout of tables."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

from duplex_vocab.core.records import Stream
from duplex_vocab.core.store import cache_root
from duplex_vocab.measure.onset_errors import score_timings
from support.speech import align_clips, aligner, in_groups, join, timit_sentences


def kit():
    if not (mirror := os.environ.get("DUPLEX_VOCAB_MIRROR")):
        sys.exit("Set DUPLEX_VOCAB_MIRROR to the data kit's mirror folder.")
    return Path(mirror).parent


@cache
def sentences(role):
    """TIMIT's dialect regions 1 to 4 are for fitting, and 5 to 8 for scoring."""
    return [clip for clip in timit_sentences(kit()) if (clip.speaker < "dr5") == (role == "fit")]


def pieces(role, size=5):
    return [join(group) for group in in_groups(sentences(role), size) if len(group) == size]


def true_streams(clips):
    return [
        Stream(
            c.name, c.language, [(w, *span) for w, span in zip(c.text.split(), c.times.tolist(), strict=True)]
        )
        for c in clips
    ]


def align_by(arguments, size, method, clips):
    return align_clips(aligner(size, method, precision=arguments.precision), clips)


def flat(streams_of_clips):
    return [stream for streams in streams_of_clips for stream in streams]


def errors(streams, clips):
    figures = score_timings(streams, true_streams(clips))
    assert not figures["unmatched_reference_words"], figures
    return figures


def accuracy_cells(figures):
    return f"{figures['mean_onset_error_ms']:.1f} ms", f"{figures['within_80_ms']:.1%}"


def timed(work, *arguments):
    """The result, with seconds of processor time and of the clock."""
    processor, clock = time.process_time(), time.perf_counter()
    result = work(*arguments)
    return result, time.process_time() - processor, time.perf_counter() - clock


def run_command(command, **variables):
    """Its processor seconds, and its peak memory in MB."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def align_command(speech, out, size, *options):
    """On English speech, with one worker and an empty cache."""
    command = [sys.executable, "-m", "duplex_vocab", "align", speech, "--language", "en", "--out", out]
    with tempfile.TemporaryDirectory() as cache:
        command += ["--model", f"openai/whisper-{size}", "--workers", "1", *options]
        return run_command(command, DUPLEX_VOCAB_CACHE=cache)


def faster_whisper_model(size):
    """CTranslate2's copy of the same weights, in int8. It is made in a process of its own, and kept."""
    if not importlib.util.find_spec("faster_whisper"):
        sys.exit("This table needs faster-whisper: pip install faster-whisper")
    folder = cache_root() / "benchmarks" / f"faster-whisper-{size}"
    if not (folder / "model.bin").exists():
        command = ["ct2-transformers-converter", "--model", f"openai/whisper-{size}", "--output_dir", folder]
        run_command(
            [
                *command,
                "--quantization",
                "int8",
                "--force",
                "--copy_files",
                "tokenizer.json",
                "preprocessor_config.json",
            ]
        )
    return folder


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def share_moved(before, after):
    """Of the onsets of two alignments of the same words, the share that lie over 20 ms apart."""
    one, other = (
        [start for stream in streams for _, start, _ in stream.words] for streams in (before, after)
    )
    return (np.abs(np.subtract(one, other)) > 0.02).mean()


def losses_of(streams):
    return np.array([stream.loss for stream in streams])


def verdicts_changed(before, after, limit):
    """How many pieces the loss filter judges differently, given their losses in two alignments."""
    return f"{((before > limit) != (after > limit)).sum()}/{len(before)}"
