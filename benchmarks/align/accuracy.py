"""How true the onsets are."""

from dataclasses import replace

import numpy as np
from benchmarks.align.common import (
    accuracy_cells,
    align_by,
    errors,
    flat,
    header,
    kit,
    pieces,
    row,
    sentences,
    true_streams,
)

from duplex_vocab.align.chunks import Chunk
from duplex_vocab.align.methods import find_profile
from duplex_vocab.align.transcript import split_entries
from duplex_vocab.core.records import Segment, Stream
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.measure.onset_errors import short_share
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import split_words, strip_punctuation
from support.measuring import measure_streams
from support.speech import (
    Clip,
    aligner,
    in_groups,
    join,
    onsets,
    read_mono,
    spoken_clips,
    trimmed,
    words_of,
)
from support.stock_whisper import load_stock, onsets_between_spaces, stock_alignment

LANGUAGES = ("ko", "hi", "ja", "th", "ta")


def _cuts(streams):
    """Qwen3's cuts with and without the 30 ms filter. No stream is judged by its loss."""
    encoder = load_encoder(kit() / "mirror/huggingface/Qwen/Qwen3-8B/tokenizer.json")
    figures = measure_streams([Stream(s.recording, s.language, s.words) for s in streams], encoder)
    return (
        f"{figures['cut_rate']:.1%} ({figures['cut']}/{figures['words']})",
        f"{figures['raw_cut_rate']:.1%} ({figures['raw_cut']}/{figures['raw_words']})",
    )


def _short_words(streams):
    """Their share, and its mean over every 10 ms shift of the frames, which takes out the grid's luck."""
    shares = [
        short_share(
            Stream(
                s.recording, s.language, [(word, start + shift, end + shift) for word, start, end in s.words]
            )
            for s in streams
        )
        for shift in np.arange(8) / 100
    ]
    return f"{shares[0]:.1%}", f"{np.mean(shares):.1%}"


def timit(arguments):
    clips = pieces("score")
    titles = ("Mean onset error", "Within 80 ms", "Mean bias", "After a pause", "End error")
    header("Model", "Method", "Short words", "On any grid", *titles, "Qwen3 cut rate", "Raw cut rate")
    truth = true_streams(clips)
    row("true boundaries", "", *_short_words(truth), *[""] * len(titles), *_cuts(truth))
    for size in arguments.sizes:
        for method in arguments.methods:
            streams = flat(align_by(arguments, size, method, clips))
            figures = errors(streams, clips)
            times = (f"{figures[key]:.0f} ms" for key in ("onset_error_after_pause_ms", "mean_end_error_ms"))
            bias = f"{figures['onset_bias_ms']:+.0f} ms"
            row(size, method, *_short_words(streams), *accuracy_cells(figures), bias, *times, *_cuts(streams))


def bare_text(arguments):
    """The same pieces in lower case without punctuation, and the sentences one by one."""
    bare = [
        replace(c, text=" ".join(map(strip_punctuation, c.text.lower().split()))) for c in pieces("score")
    ]
    header("Input", "Method", "Mean onset error", "Within 80 ms", "After a pause")
    for name, clips, methods in (
        ("Bare text", bare, arguments.methods),
        ("Single sentences", sentences("score"), ["precise"]),
    ):
        for method in methods:
            figures = errors(flat(align_by(arguments, arguments.sizes[0], method, clips)), clips)
            row(name, method, *accuracy_cells(figures), f"{figures['onset_error_after_pause_ms']:.0f} ms")


def aligned_by_mfa(audio_pattern, grid_pattern):
    grids = {path.stem: path for path in kit().glob(f"mirror/github/{grid_pattern}/*.TextGrid")}
    clips = []
    for path in sorted(kit().glob(f"mirror/github/{audio_pattern}")):
        if "<unk>" not in grids[path.stem].read_text():
            words = words_of(read_timings(grids[path.stem]))
            text, times = " ".join(word[0] for word in words), np.array([word[1:] for word in words])
            clips.append(Clip(path.stem, "en", read_mono(path), text, times))
    return clips


def other_speech(arguments):
    corpora = {
        "LJSpeech, read": aligned_by_mfa("coqui-ai/**/*.mp3", "SitholeDavid/**"),
        "A spontaneous monologue": aligned_by_mfa("Montreal*/**/*.wav", "Montreal*/**"),
    }
    header(
        "Speech",
        "Words",
        "Method",
        "Mean onset error",
        "Within 80 ms",
        "Short words",
        "By MFA",
        "Median loss",
    )
    for name, clips in corpora.items():
        for method in arguments.methods:
            streams = flat(align_by(arguments, arguments.sizes[0], method, clips))
            figures = errors(streams, clips)
            shares = (f"{figures[key]:.1%}" for key in ("short_words", "reference_short_words"))
            loss = f"{np.median([stream.loss for stream in streams]):.2f}"
            row(name, figures["words"], method, *accuracy_cells(figures), *shares, loss)


def languages(arguments):
    """Clips trimmed to their sound and joined, three at a time, by 0.3 to 1.5 s of faint noise."""
    header("Language", "Method", "Words intact", "First words", "Median error", "Mean error", "Within 80 ms")
    for code in LANGUAGES:
        random = np.random.default_rng(1)
        groups = in_groups([trimmed(clip) for clip in spoken_clips(kit(), code, 45)], 3)
        clips = [join(group, list(random.uniform(0.3, 1.5, 3)), 0.001) for group in groups]
        expected = [word for clip in clips for word in split_words(clip.text, resolve_language(code))]
        for method in arguments.methods:
            words = words_of(flat(align_by(arguments, arguments.sizes[0], method, clips)))
            intact = sum(word[0] == text for word, text in zip(words, expected, strict=True))
            late = np.array([word[1] for word in words]) - np.concatenate([c.times[:, 0] for c in clips])
            ms = np.abs(late[~np.isnan(late)]) * 1000
            cells = (f"{np.median(ms):.0f} ms", f"{ms.mean():.0f} ms", f"{(ms <= 80).mean():.0%}")
            row(code, method, f"{intact}/{len(expected)}", len(ms), *cells)


def heads(arguments):
    """What a model without a shipped profile gets, by the speech on which it chooses its heads."""
    probes = {
        "four English chunks": pieces("fit")[:4],
        "one English sentence": sentences("fit")[3:4],
        "four Korean clips": spoken_clips(kit(), "ko", 4),
    }
    header(
        "Model",
        "Heads chosen on",
        "Mean onset error",
        "Within 80 ms",
        "Mean bias",
        "Heads (layer.head: lag in ms)",
    )
    for size in arguments.sizes:
        for name, clips in probes.items():
            own, english = aligner(size).of(clips[0].language), aligner(size).of()
            samples = [
                Chunk(clip.samples, [(0, len(clip.samples))], split_entries(Segment(clip.text), own.language))
                for clip in clips
            ]
            profile = english.precise.profile = find_profile(own.network, own.tokenizer, samples, 2)
            figures = errors(list(english.run(clip.recording() for clip in pieces("score"))), pieces("score"))
            lags = ", ".join(f"{layer}.{head}: {lag}" for (layer, head), lag in profile.lags_ms.items())
            window = "; full window" * profile.full_window
            row(size, name, *accuracy_cells(figures), f"{figures['onset_bias_ms']:+.0f} ms", lags + window)


def agreement(arguments):
    """`reference` against openai-whisper's `find_alignment`, on all 80 sentences."""
    clips = sentences("fit") + sentences("score")
    header("Model", "Onsets", "Equal", "Within 20 ms")
    for size in arguments.sizes:
        stock = load_stock(size)
        ours = np.concatenate(onsets(aligner(size, "reference"), clips))
        theirs = [[(w.word, w.start) for w in stock_alignment(stock, c.samples, c.text)] for c in clips]
        ms = np.rint(np.abs(ours - np.concatenate([onsets_between_spaces(words) for words in theirs])) * 1000)
        row(size, len(ms), f"{(ms == 0).mean():.1%}", f"{(ms <= 20).mean():.1%}")
