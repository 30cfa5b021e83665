"""The loss filter, and the limits that ship."""

from dataclasses import replace

import numpy as np
from benchmarks.align.accuracy import LANGUAGES, aligned_by_mfa
from benchmarks.align.common import flat, header, kit, row, sentences

from duplex_vocab.align.limits import SHIPPED, fit_limit, save_limit
from support.speech import align_clips, aligner, spoken_clips

CALIBRATED = ("en", "ko", "ja", "zh-CN", "zh-TW", "hi", "ta", "th", "el", "ru", "ar")
# How many clips a language: `reference` pays for 30 s however short a clip is.
CLIPS = {
    "precise": {"tiny": 100, "base": 100, "small": 40},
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


def swapped(arguments):
    """A limit fitted on half of the speakers judges the other half, and then the reverse."""
    header("Model", "Language", "Clips", "Limits", "Right pairs dropped", "Wrong pairs dropped")
    for size in arguments.sizes:
        engine, every = aligner(size, "precise"), []
        for code in ("en", *LANGUAGES):
            clips = sentences("fit") + sentences("score") if code == "en" else spoken_clips(kit(), code, 100)
            right, wrong = align_clips(engine, clips), align_clips(engine, _swap(clips))
            speakers = sorted({clip.speaker for clip in clips}, key=[c.speaker for c in clips].count)
            halves = np.array([speakers.index(clip.speaker) % 2 for clip in clips])
            limits = [
                fit_limit(flat(right[n] for n in np.flatnonzero(halves != h))).loss_limit for h in (0, 1)
            ]
            verdicts = [
                [any(stream.loss > limits[half] for stream in streams) or not streams for streams in pair]
                for half, *pair in zip(halves, right, wrong, strict=True)
            ]
            every += verdicts
            shares = (f"{share:.0%}" for share in np.mean(verdicts, axis=0))
            row(size, code, len(clips), ", ".join(f"{limit:.2f}" for limit in limits), *shares)
        row(size, "all", len(every), "", *(f"{share:.1%}" for share in np.mean(every, axis=0)))


def shipped(arguments):
    """Writes align/limits.json. bfloat16 halves the time of `reference` where the processor has it."""
    header("Model", "Method", "Language", "Pieces", "Median", "Limit")
    for size in arguments.sizes:
        for method in arguments.methods:
            engine = aligner(size, method, precision="bfloat16")
            for code in CALIBRATED:
                limit = fit_limit(flat(align_clips(engine, _clips(code, CLIPS[method][size]))))
                corpora = {"en": "TIMIT and LJSpeech", "ko": "Pansori TEDxKR"}
                limit.corpus = corpora.get(code, "Common Voice 6.1")
                save_limit(SHIPPED, limit)
                row(size, method, limit.language, limit.pieces, limit.median, limit.loss_limit)
