"""Two-channel calls: speakers who overlap, and transcribing."""

import json

import numpy as np
import regex
import torch
from benchmarks.align.common import header, kit, row, sentences, timed
from whisper.normalizers import EnglishTextNormalizer

from duplex_vocab.align.transcribing import Transcriber
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import nfc
from support.speech import RATE, aligner, join, spoken_clips, trimmed, words_of
from support.stock_whisper import load_stock
from support.two_channels import hear, make_call, words_on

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


def edit_distance(said, written):
    costs = list(range(len(written) + 1))
    for number, one in enumerate(said, 1):
        diagonal, costs[0] = costs[0], number
        for at, other in enumerate(written, 1):
            diagonal, costs[at] = costs[at], min(costs[at] + 1, costs[at - 1] + 1, diagonal + (one != other))
    return costs[-1]


def transcription(arguments):
    """The kit's calls against their rough transcripts, and a minute of a silent line."""
    normalize = EnglishTextNormalizer()
    calls = {path.stem: decode_audio(path, RATE) for path in sorted((kit() / "calls/audio").glob("*.wav"))}
    silence = np.random.default_rng(0).normal(0, 1e-3, (1, 60 * RATE)).astype(np.float32)
    said = []
    for name in calls:
        words = json.loads((kit() / f"calls/text/{name}.json").read_bytes())
        said += [normalize(" ".join(w["word"] for w in words if w["speaker"] == who)).split() for who in "AB"]
    header("Model", "Transcriber", "Words", "Word errors", *calls, "CPU s", "Words in silence")
    for size in arguments.sizes:
        engine, stock = aligner(size, "precise"), load_stock(size)

        def theirs(audio, stock=stock):
            torch.manual_seed(0)  # it samples where a greedy decoding fails
            return [stock.transcribe(samples, language="en", fp16=False)["text"] for samples in audio]

        def ours(audio, engine=engine):
            streams = hear(engine, audio, [], transcribe=True)
            numbers = (1, 2) if len(audio) > 1 else (None,)
            return [" ".join(text for text, _, _ in words_on(streams, number)) for number in numbers]

        for title, work in (
            ("`--transcribe`, with the words timed", ours),
            ("openai-whisper `transcribe`", theirs),
        ):
            work(calls[next(iter(calls))][:1, : 5 * RATE])  # loads and compiles
            written, seconds, _ = timed(lambda work=work: [text for a in calls.values() for text in work(a)])
            errors = [edit_distance(a, normalize(b).split()) for a, b in zip(said, written, strict=True)]
            errors, counts = (np.reshape(each, (-1, 2)).sum(axis=1) for each in (errors, [*map(len, said)]))
            rates = [f"{rate:.1%}" for rate in (errors.sum() / counts.sum(), *(errors / counts))]
            row(size, title, counts.sum(), *rates, f"{seconds:.0f}", len(work(silence)[0].split()))


def transcribing_models(arguments):
    """Character errors on one window of speech in each language, without spaces, punctuation and case."""
    talks = {}
    for language, seconds in (("ko", 17), ("hi", 9), ("ar", 17)):
        clips = [trimmed(clip) for clip in spoken_clips(kit(), language, 12)]
        clips = clips[: np.searchsorted(np.cumsum([clip.seconds + 0.4 for clip in clips]), seconds)]
        talks[language] = join(clips, [1] * len(clips), 1e-4)

    def letters(text):
        """Arabic's optional vowel marks go too."""
        return regex.sub(r"[^\p{L}\p{M}\p{N}]|\p{sc=Zinh}", "", nfc(text).lower())

    header(
        "Model", *(f"{code}, {len(letters(talk.text))} characters" for code, talk in talks.items()), "CPU s"
    )
    for size in arguments.sizes:
        engine, cells, total = aligner(size, "precise"), [], 0
        for code, talk in talks.items():
            transcriber = Transcriber(
                engine.checkpoint, engine.network, engine.batcher, resolve_language(code)
            )
            runs, seconds, _ = timed(
                list, transcriber.transcribe(Voices(talk.samples[None]), None, Tally(), lambda _: None)
            )
            said, written = letters(talk.text), letters(" ".join(text for _, text in runs))
            cells.append(f"{edit_distance(said, written) / len(said):.0%}")
            total += seconds
        row(size, *cells, f"{total:.0f}")
