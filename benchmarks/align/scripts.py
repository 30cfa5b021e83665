"""Onsets outside English: real Mandarin, and synthetic speech in every script."""

import sys

import numpy as np
from benchmarks.align.common import align_by, flat, header, kit, row

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.onset_errors import score_timings
from duplex_vocab.text.languages import resolve_language
from support.espeak import MISSING, SENTENCES, espeak_errors, has_espeak
from support.speech import aligner, mandarin_clips, words_of

_TOLERATED_BIAS_MS = 25


def _annotated(annotator, clips):
    folder = kit() / "mandarin" / annotator
    return [Stream(c.name, c.language, words_of(read_timings(folder / f"{c.name}.TextGrid"))) for c in clips]


def _mandarin_cells(streams, truth):
    figures = score_timings(streams, truth)
    return (
        figures["words"],
        *(f"{figures[key]:.0f} ms" for key in ("mean_onset_error_ms", "median_onset_error_ms")),
        *(f"{figures[key]:+.0f} ms" for key in ("median_onset_bias_ms", "onset_bias_ms")),
        f"{figures['within_80_ms']:.1%}",
    )


def mandarin(arguments):
    """Whole files with plain transcripts, against the first annotator. Every other speaker is for fitting."""
    clips = mandarin_clips(kit())
    roles = {"score": clips[1::2], "fit": clips[::2]}
    titles = ("Onsets", "Mean onset error", "Median error", "Bias", "Mean bias", "Within 80 ms")
    header("Speakers", "Model", "Method", *titles)
    for role in arguments.speakers:
        chosen = roles[role][: arguments.most]
        truth = _annotated("first", chosen)
        row(role, "the second annotator", "", *_mandarin_cells(_annotated("second", chosen), truth))
        for size in arguments.sizes:
            for method in arguments.methods:
                streams = flat(align_by(arguments, size, method, chosen))
                row(role, size, method, *_mandarin_cells(streams, truth))


def espeak(arguments):
    """Each cell has the median error with its sign, the mean error, and the share within 80 ms."""
    if not has_espeak():
        sys.exit(f"This table {MISSING}.")
    header("Language", "Script", "Onsets", *arguments.sizes)
    for code in arguments.languages or SENTENCES:
        cells = []
        for size in arguments.sizes:
            late = espeak_errors(aligner(size, "precise", precision=arguments.precision), code)
            bias, mean, near = np.median(late), np.abs(late).mean(), (np.abs(late) <= 80).mean()
            miss = "**" * int(abs(bias) > _TOLERATED_BIAS_MS)
            cells.append(f"{miss}{round(bias):+d}{miss} / {mean:.0f} / {near:.0%}")
        row(code, resolve_language(code).script, len(late), *cells)
