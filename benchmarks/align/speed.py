"""How fast, beside openai-whisper and faster-whisper, and what each shortcut costs."""

import copy
import importlib.util
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from benchmarks.align.common import (
    accuracy_cells,
    errors,
    flat,
    header,
    losses_of,
    pieces,
    row,
    sentences,
    share_moved,
    timed,
    verdicts_changed,
)

from duplex_vocab.align import precise
from duplex_vocab.align.forcing import Batcher
from duplex_vocab.align.loss_limits import fit_limit
from duplex_vocab.align.trellis import STEP_SECONDS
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


def _openai(size, threads):
    model = load_stock(size)

    def align(clips):
        torch.set_num_threads(threads)
        found = [[(w.word, w.start) for w in stock_alignment(model, c.samples, c.text)] for c in clips]
        torch.set_num_threads(1)
        return _as_streams(clips, found)

    return align


def _faster_whisper(folder, compute_type, threads):
    from faster_whisper import WhisperModel
    from faster_whisper.audio import pad_or_trim
    from faster_whisper.tokenizer import Tokenizer

    model = WhisperModel(folder, device="cpu", compute_type=compute_type, cpu_threads=threads)
    tokenizer = Tokenizer(model.hf_tokenizer, True, task="transcribe", language="en")

    def words(clip):
        heard = model.encode(pad_or_trim(model.feature_extractor(clip.samples)))
        tokens, frames = tokenizer.encode(f" {clip.text}"), len(clip.samples) // 160
        return [(w["word"], w["start"]) for w in model.find_alignment(tokenizer, [tokens], heard, frames)[0]]

    return lambda clips: _as_streams(clips, [words(clip) for clip in clips])


def _ours(engine):
    return lambda clips: flat(align_clips(engine, clips))


def _interleaved(contenders, clips, group):
    """Each contender's streams, processor seconds and clock seconds, taking turns on every group of clips."""
    streams, seconds = defaultdict(list), defaultdict(lambda: np.zeros(2))
    for members in in_groups(clips, group):
        for name, align in contenders.items():
            found, *spent = timed(align, members)
            streams[name] += found
            seconds[name] += spent
    return streams, seconds


def contest(arguments):
    if not importlib.util.find_spec("faster_whisper"):
        sys.exit("This table needs faster-whisper: pip install faster-whisper")
    from ctranslate2.converters import TransformersConverter

    size, threads = arguments.sizes[0], arguments.threads
    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(f"openai/whisper-{size}", copy_files=["tokenizer.json"]).convert(
            folder, force=True
        )
        contenders = {
            "openai-whisper `find_alignment`": _openai(size, threads),
            "faster-whisper, float32": _faster_whisper(folder, "float32", threads),
            "faster-whisper, int8": _faster_whisper(folder, "int8", threads),
            "`reference`": _ours(aligner(size, "reference", threads)),
            "`precise`, float32": _ours(aligner(size, "precise", threads, precision="float32")),
            "`precise`, int8": _ours(aligner(size, "precise", threads, precision="int8")),
            "`precise`": _ours(aligner(size, "precise", threads)),
        }
    for align in contenders.values():
        align(sentences("fit")[:1])  # loads and compiles
    long = [clip for clip in pieces("score", 6) if 15 <= clip.seconds <= 25]
    for clips, group in ((long, 2), (sentences("score")[::3], 7)):
        audio = sum(clip.seconds for clip in clips)
        lengths = f"{min(c.seconds for c in clips):.1f} to {max(c.seconds for c in clips):.1f} s"
        print(f"\n{len(clips)} clips of {lengths}, {audio:.0f} s in all; {threads} thread(s)\n")
        streams, seconds = _interleaved(contenders, clips, group)
        baseline = next(iter(seconds.values()))
        header(
            "Aligner", "CPU s", "Speed by CPU", "Wall s", "Speed by wall", "Mean onset error", "Within 80 ms"
        )
        for name, spent in seconds.items():
            cells = [cell for n in (0, 1) for cell in (f"{spent[n]:.1f}", f"{baseline[n] / spent[n]:.1f}×")]
            row(name, *cells, *accuracy_cells(errors(streams[name], clips)))


def _with_every_head(engine, clips):
    """The decoder runs to its end and keeps every head's attention, as openai-whisper's does."""
    decode, net = engine.network.decode, engine.network
    every = [(layer, head) for layer in range(net.decoder_layers) for head in range(net.head_count)]

    def wasteful(heard, tokens, heads, to_the_end):
        scores, states = decode(heard, tokens, every, True)
        return scores[:, [every.index(head) for head in heads]], states

    with patch.object(net, "decode", wasteful):
        return _ours(engine)(clips)


def _with_rough_path_only(engine, clips):
    def roughly(evidence, starts, words):
        return np.c_[starts[words[:, 0]], starts[words[:, 1] + 1]] * STEP_SECONDS

    with patch.object(precise, "place_words", roughly):
        return _ours(engine)(clips)


def shortcuts(arguments):
    """Each row undoes one thing. The filter's verdicts are by a limit fitted on the first row."""
    shipped = aligner(arguments.sizes[0], "precise")
    full, single = copy.copy(shipped), copy.copy(shipped)
    full.profile = replace(shipped.profile, full_window=True)
    single.batcher = Batcher(shipped.network, 8, 1)
    single.batcher.frames = 1
    contenders = {
        "As shipped": _ours(shipped),
        "float32": _ours(aligner(arguments.sizes[0], "precise", precision="float32")),
        "int8": _ours(aligner(arguments.sizes[0], "precise", precision="int8")),
        "The encoder's full 30 s": _ours(full),
        "No batches": _ours(single),
        "Every layer and head": partial(_with_every_head, shipped),
        "The rough path alone": partial(_with_rough_path_only, shipped),
    }
    clips = sentences("score")
    for name, align in contenders.items():
        align(clips if name in ("As shipped", "No batches") else clips[:1])  # kernels compile for each shape
    streams, seconds = _interleaved(contenders, clips, 40)
    first = streams["As shipped"]
    limit = fit_limit(first).loss_limit
    titles = ("Onsets moved by over 20 ms", "Median loss", "Mean change of loss", "Verdicts changed")
    header("Variant", "CPU s", "Mean onset error", "Within 80 ms", *titles)
    for name, found in streams.items():
        onsets = (*accuracy_cells(errors(found, clips)), f"{share_moved(first, found):.1%}")
        before, after = losses_of(first), losses_of(found)
        verdicts = verdicts_changed(before, after, limit)
        losses = (f"{np.median(after):.2f}", f"{np.abs(after - before).mean():.3f}", verdicts)
        row(name, f"{seconds[name][0]:.1f}", *onsets, *losses)
