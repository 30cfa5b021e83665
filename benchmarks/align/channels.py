"""Two-channel calls whose speakers overlap."""

import numpy as np
from benchmarks.align.common import header, row, sentences

from support.speech import aligner, hear, words_of
from support.two_channels import make_call, words_on

_TURNS = 4


def channels(arguments):
    """Two calls, each of two of the scoring speakers, whose turns overlap by a second."""
    speakers = sorted({clip.speaker for clip in sentences("score")})
    turns = [[clip for clip in sentences("score") if clip.speaker == name][2:][:_TURNS] for name in speakers]
    clips = [[clip for pair in zip(*turns[at : at + 2], strict=True) for clip in pair] for at in (0, 2)]
    calls = [make_call(each, overlap=1) for each in clips]
    true = [
        call.turns[number].start_s + clip.times[:, 0]
        for call, each in zip(calls, clips, strict=True)
        for channel in (0, 1)
        for number, clip in list(enumerate(each))[channel::2]
    ]
    engine = aligner(arguments.sizes[0], "precise")

    def apart(call, timed):
        names = [turn.speaker for turn in call.turns[:2]]
        return [
            words_of(hear(engine, call.audio[[n]], call.transcript(name, timed)))
            for n, name in enumerate(names)
        ]

    def together(call, timed, named=True, **options):
        streams = hear(engine, call.audio, call.transcript(None, timed, named), **options)
        if "channel" in options:
            return [words_of(s for s in streams if s.speaker == turn.speaker) for turn in call.turns[:2]]
        return [words_on(streams, channel) for channel in (1, 2)]

    def one_by_one(call):
        transcripts = (call.transcript(turn.speaker, named=False) for turn in call.turns[:2])
        return [words_on(hear(engine, call.audio, each), n) for n, each in enumerate(transcripts, 1)]

    def onsets(work):
        return np.array([start for call in calls for words in work(call) for _, start, _ in words])

    alone = {timed: onsets(lambda call, timed=timed: apart(call, timed)) for timed in (False, True)}
    cases = [
        ("Each channel as a mono file", "plain", False, None),
        ("Two channels", "plain, of one speaker", False, one_by_one),
        ("Two channels", "plain, with labels", False, lambda call: together(call, False)),
        (
            "Two channels, leaking at -15 dB",
            "plain, with labels",
            False,
            lambda c: together(c.leaking(-15), False),
        ),
        ("`--channel mix`", "plain, with labels", False, lambda call: together(call, False, channel="mix")),
        ("Each channel as a mono file", "cues", True, None),
        ("Two channels", "cues without speakers", True, lambda call: together(call, True, False)),
        ("`--channel mix`", "cues", True, lambda call: together(call, True, channel="mix")),
    ]
    header("Audio", "Transcript", "Words", "Mean onset error", "Within 80 ms", "Equal to the mono file's")
    for audio, transcript, is_timed, work in cases:
        found = onsets(work) if work else alone[is_timed]
        errors = np.abs(found - np.concatenate(true))
        equal = f"{(found == alone[is_timed]).mean():.0%}" if work else ""
        row(
            audio,
            transcript,
            len(found),
            f"{1000 * errors.mean():.0f} ms",
            f"{(errors <= 0.08).mean():.1%}",
            equal,
        )
