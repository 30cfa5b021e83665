"""Telling wrong transcripts, and the limits that ship."""

from dataclasses import replace

import numpy as np
from benchmarks.align.accuracy import LANGUAGES, aligned_by_mfa
from benchmarks.align.common import (
    flat,
    header,
    kit,
    losses_of,
    row,
    sentences,
    share_moved,
    verdicts_changed,
)

from duplex_vocab.align.loss_limits import SHIPPED, find_limit, fit_limit, save_limit
from duplex_vocab.align.stage import MISMATCHED
from support.speech import align_clips, aligner, spoken_clips

CALIBRATED = ("en", "ko", "ja", "zh-CN", "zh-TW", "hi", "ta", "th", "el", "ru", "ar")
# How many clips a language: `reference` pays for 30 s however short a clip is.
CLIPS = {
    "precise": {"tiny": 100, "base": 100, "small": 40, "large-v3-turbo": 20},
    "reference": {"tiny": 40, "base": 50, "small": 20},
}


def _clips(code, count):
    if code != "en":
        return spoken_clips(kit(), code, count)
    clips = sentences("fit") + sentences("score") + aligned_by_mfa("coqui-ai/**/*.mp3", "SitholeDavid/**")
    return [clips[index] for index in np.linspace(0, len(clips) - 1, count).astype(int)]


def _swap(clips):
    """Each clip gets the transcript of the clip nearest in length that says something else."""
    ordered = sorted(clips, key=lambda clip: clip.seconds)
    return [
        replace(
            c,
            text=min((o for o in ordered if o.text != c.text), key=lambda o: abs(o.seconds - c.seconds)).text,
        )
        for c in clips
    ]


def _filter_clips(code, count):
    return sentences("fit") + sentences("score") if code == "en" else spoken_clips(kit(), code, count)


def wrong_transcripts(arguments):
    """Each clip with its own transcript and with another's. One threshold serves every model and language."""
    titles = ("Right", "Wrong", "Right ones flagged", "Wrong ones flagged")
    header(
        "Model",
        "Language",
        "Clips",
        "Median loss: right",
        "Wrong",
        f"Median mismatch: {titles[0].lower()}",
        *titles[1:],
    )
    for size in arguments.sizes:
        for code in arguments.languages or ("en", *LANGUAGES, "zh-CN", "ar", "el", "ru"):
            clips = _filter_clips(code, 60)[1::2]
            right, wrong = (flat(align_clips(aligner(size), each)) for each in (clips, _swap(clips)))
            losses = (f"{np.median(losses_of(each)):.2f}" for each in (right, wrong))
            values = [np.array([stream.extra["mismatch"] for stream in each]) for each in (right, wrong)]
            medians, flagged = (
                (f"{np.median(each):.2f}" for each in values),
                ((each > MISMATCHED).sum() for each in values),
            )
            row(size, clips[0].language, len(clips), *losses, *medians, *flagged)


def _changes(exact, fast, limit):
    before, after = losses_of(exact), losses_of(fast)
    verdicts = verdicts_changed(before, after, limit)
    return f"{share_moved(exact, fast):.1%}", f"{after.mean() - before.mean():+.3f}", verdicts


def precision(arguments):
    """What each faster precision changes from float32. Verdicts are by the shipped limits."""
    faster = ("bfloat16", "int8")
    titles = [f"{name}: {title}" for name in faster for title in ("onsets moved", "mean loss", "verdicts")]
    header("Model", "Language", *titles)
    for size in arguments.sizes:
        engines = [aligner(size, "precise", precision=name) for name in ("float32", *faster)]
        for code in ("en", *LANGUAGES):
            clips = _filter_clips(code, 40)
            exact, *others = (flat(align_clips(engine, clips)) for engine in engines)
            limit, _ = find_limit(f"openai/whisper-{size}", "precise", code, None)
            row(size, code, *(cell for fast in others for cell in _changes(exact, fast, limit)))


def shipped(arguments):
    """Writes align/loss_limits.json."""
    header("Model", "Method", "Language", "Chunks", "Median", "Limit")
    for size in arguments.sizes:
        for method in arguments.methods:
            engine = aligner(size, method, precision=arguments.precision)
            for code in arguments.languages or CALIBRATED:
                limit = fit_limit(flat(align_clips(engine, _clips(code, CLIPS[method][size]))))
                corpora = {"en": "TIMIT and LJSpeech", "ko": "Pansori TEDxKR"}
                limit.corpus = corpora.get(code, "Common Voice 6.1")
                save_limit(SHIPPED, limit)
                row(size, method, limit.language, limit.pieces, limit.median, limit.loss_limit)
