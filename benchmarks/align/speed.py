"""How fast alignment is, beside openai-whisper's `find_alignment` and faster-whisper's."""

from collections import defaultdict

from benchmarks.align.common import (
    accuracy_cells,
    errors,
    faster_whisper_model,
    flat,
    header,
    pieces,
    row,
    sentences,
    timed,
)

from duplex_vocab.align.layers import has_fast_bfloat16
from duplex_vocab.core.records import Stream
from support.speech import align_clips, aligner, in_groups
from support.stock_whisper import load_stock, onsets_between_spaces, stock_alignment


def _as_streams(clips, found):
    """Only onsets are scored, so a word ends where it starts."""
    return [
        Stream(
            c.name,
            "en",
            [(w, t, t) for w, t in zip(c.text.split(), onsets_between_spaces(words), strict=True)],
        )
        for c, words in zip(clips, found, strict=True)
    ]


def _openai(size):
    model = load_stock(size)

    def align(clips):
        found = [[(w.word, w.start) for w in stock_alignment(model, c.samples, c.text)] for c in clips]
        return _as_streams(clips, found)

    return align


def _faster_whisper(size):
    from faster_whisper import WhisperModel
    from faster_whisper.audio import pad_or_trim
    from faster_whisper.tokenizer import Tokenizer

    model = WhisperModel(str(faster_whisper_model(size)), device="cpu", compute_type="int8", cpu_threads=1)
    tokenizer = Tokenizer(model.hf_tokenizer, True, task="transcribe", language="en")

    def words(clip):
        heard = model.encode(pad_or_trim(model.feature_extractor(clip.samples)))
        tokens, frames = tokenizer.encode(f" {clip.text}"), len(clip.samples) // 160
        return [(w["word"], w["start"]) for w in model.find_alignment(tokenizer, [tokens], heard, frames)[0]]

    return lambda clips: _as_streams(clips, [words(clip) for clip in clips])


def _ours(engine):
    return lambda clips: flat(align_clips(engine, clips))


def contest(arguments):
    """They take turns on every few clips, on one thread, with the models loaded and the audio in memory."""
    size = arguments.sizes[0]
    contenders = {
        "openai-whisper `find_alignment`, float32": _openai(size),
        "faster-whisper `find_alignment`, int8": _faster_whisper(size),
        "`reference`, float32": _ours(aligner(size, "reference")),
        **{
            f"`precise`, {name}": _ours(aligner(size, precision=name))
            for name in ("float32", "int8", "bfloat16")
            if name != "bfloat16" or has_fast_bfloat16()
        },
    }
    for align in reversed(contenders.values()):
        align(sentences("fit")[:1])  # loads and compiles
    long = [clip for clip in pieces("score", 6) if 15 <= clip.seconds <= 25]
    header("Clips", "Aligner", "CPU s", "Speed", "Mean onset error", "Within 80 ms")
    for clips, group in ((long, 2), (sentences("score")[::3], 7)):
        streams, seconds = defaultdict(list), defaultdict(float)
        for members in in_groups(clips, group):
            for name, align in contenders.items():
                found, spent, _ = timed(align, members)
                streams[name] += found
                seconds[name] += spent
        title, baseline = (
            f"{len(clips)}, {sum(clip.seconds for clip in clips):.0f} s",
            next(iter(seconds.values())),
        )
        for name, spent in seconds.items():
            row(
                title,
                name,
                f"{spent:.1f}",
                f"{baseline / spent:.1f}×",
                *accuracy_cells(errors(streams[name], clips)),
            )
