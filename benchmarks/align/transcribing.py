"""Transcribing: beside faster-whisper, short turns, invented words, and other languages."""

import json
import shutil
import sys
import tempfile
from collections import defaultdict
from itertools import groupby, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import regex
from benchmarks.align.common import (
    align_command,
    faster_whisper_model,
    header,
    kit,
    pieces,
    row,
    run_command,
    timed,
    true_streams,
)
from whisper.normalizers import EnglishTextNormalizer

from duplex_vocab.align import transcribing
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.records import Segment, Stream
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.onset_errors import score_timings
from duplex_vocab.text.words import nfc
from support.speech import (
    RATE,
    aligner,
    fleurs_clips,
    hear,
    join,
    mandarin_clips,
    spoken_clips,
    trimmed,
    tune,
    words_of,
)

_PAUSE_SECONDS, _NEAR_SECONDS = 0.3, 0.25
# The calls' word times run on into pauses, so that only one of their turns is under a second.
_SHORT_SECONDS = {"en": 1.5, "zh-Hans": 1}
_FILLERS = {"en": r"(?i)\b(?:u+[mh]+|m+h*m+|hm+)\b", "zh-Hans": "[嗯呃]"}
_normalize = EnglishTextNormalizer()


def edit_distance(said, written):
    costs = list(range(len(written) + 1))
    for number, one in enumerate(said, 1):
        diagonal, costs[0] = costs[0], number
        for at, other in enumerate(written, 1):
            diagonal, costs[at] = costs[at], min(costs[at] + 1, costs[at - 1] + 1, diagonal + (one != other))
    return costs[-1]


def _text(words):
    return " ".join(word[0] for word in words)


def _units(text, language):
    """English words or other characters, without fillers, punctuation, case or Arabic's vowel marks."""
    if language == "en":
        return _normalize(text).split()
    return list(regex.sub(r"[^\p{L}\p{M}\p{N}]|\p{sc=Zinh}|[嗯呃]", "", nfc(text).lower()))


def _error_rate(pairs, language):
    units = [[_units(text, language) for text in pair] for pair in pairs]
    return f"{sum(edit_distance(*pair) for pair in units) / sum(len(said) for said, _ in units):.1%}"


def _calls():
    """Each call's name, and the words of each channel by its number."""
    for path in sorted((kit() / "calls/text").glob("*.json")):
        words = json.loads(path.read_bytes())
        yield (
            path.stem,
            {
                number: [(w["word"], w["start"], w["end"]) for w in words if w["speaker"] == who]
                for number, who in enumerate("AB", 1)
            },
        )


def _conversations():
    """Their language, audio, and the words of each channel."""
    for name, said in _calls():
        yield "en", decode_audio(kit() / f"calls/audio/{name}.wav", RATE), said
    for clip in mandarin_clips(kit()):
        yield (
            "zh-Hans",
            clip.samples[None],
            {None: words_of(read_timings(kit() / f"mandarin/first/{clip.name}.TextGrid"))},
        )


def _on(streams, channel):
    return sorted(
        words_of(each for each in streams if each.extra.get("channel") == channel), key=lambda w: w[1]
    )


def peer(arguments):
    """Whole commands, with empty caches. They take turns, and each keeps its best time."""
    calls, clips = dict(list(_calls())[: arguments.most]), pieces("score")[: arguments.most]
    header("Model", "Command", "CPU s", "Time", "Memory", "Word errors", "Mean onset error", "Within 80 ms")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "calls").mkdir()
            for call in calls:
                shutil.copy(kit() / f"calls/audio/{call}.wav", folder / "calls")
            for clip in clips:
                clip.write(folder / "timit")
                (folder / f"timit/{clip.name}.txt").unlink()
            script = Path(__file__).with_name("faster_whisper_command.py")
            theirs = [sys.executable, script, faster_whisper_model(size)]
            commands = {
                "faster-whisper": lambda speech, out, theirs=theirs: run_command([*theirs, speech, out]),
                "`align --transcribe`": lambda speech, out, size=size: align_command(
                    speech, out, size, "--transcribe", "--precision", arguments.precision
                ),
            }
            costs = defaultdict(list)
            for number, command in [*enumerate(commands.values())] * arguments.runs:
                costs[number].append(command(folder / "calls", folder / f"{number}.jsonl"))
            for number, (title, command) in enumerate(commands.items()):
                written = _records(folder / f"{number}.jsonl")
                pairs = [
                    (_text(words), _text(_on([each for each in written if each.recording == call], channel)))
                    for call, said in calls.items()
                    for channel, words in said.items()
                ]
                command(folder / "timit", folder / f"timit{number}.jsonl")
                onsets = score_timings(_records(folder / f"timit{number}.jsonl"), true_streams(clips))
                seconds, megabytes = min(costs[number])
                cells = f"{seconds:.1f}", f"{seconds / min(costs[0])[0]:.2f}", f"{megabytes:,.0f} MB"
                accuracy = f"{onsets['mean_onset_error_ms']:.0f} ms", f"{onsets['within_80_ms']:.1%}"
                row(size, title, *cells, _error_rate(pairs, "en"), *accuracy)


def _records(path):
    records = map(json.loads, path.read_text().splitlines())
    return [Stream(each["recording"], "en", list(map(tuple, each["words"])), extra=each) for each in records]


def _turns(words):
    starts = np.cumsum([0, *(b[1] - a[2] >= _PAUSE_SECONDS for a, b in pairwise(words))])
    return [
        [word for _, word in turn] for _, turn in groupby(zip(starts, words, strict=True), lambda p: p[0])
    ]


def _is_near(word, turn):
    return turn[0][1] - _NEAR_SECONDS <= (word[1] + word[2]) / 2 <= turn[-1][2] + _NEAR_SECONDS


def short_turns(arguments):
    """Short turns, without a transcript and with a cue for every turn."""
    titles = (
        "Short turns",
        "With a word",
        "At their cue",
        "Fillers said",
        "Fillers written",
        "Words where nobody speaks",
    )
    header("Model", "Speech", *titles, "Errors")
    for size in arguments.sizes:
        for language, group in groupby(_conversations(), lambda each: each[0]):
            counts, pairs = np.zeros(6, int), []
            for _, audio, said in group:
                turns = {channel: _turns(words) for channel, words in said.items()}
                space = " " if language == "en" else ""
                cues = [
                    Segment(
                        space.join(w[0] for w in turn),
                        turn[0][1],
                        turn[-1][2],
                        f"{channel}",
                        channel and channel - 1,
                    )
                    for channel in turns
                    for turn in turns[channel]
                ]
                written = hear(aligner(size), audio, [], language, transcribe=True)
                aligned = hear(aligner(size), audio, cues, language)
                for channel, words in said.items():
                    ours = _on(written, channel)
                    short = [
                        turn for turn in turns[channel] if turn[-1][2] - turn[0][1] < _SHORT_SECONDS[language]
                    ]
                    placed = [
                        "".join(w[0] for w in _on(aligned, channel) if _is_near(w, turn)) for turn in short
                    ]
                    counts += [
                        len(short),
                        sum(any(_is_near(word, turn) for word in ours) for turn in short),
                        sum(
                            "".join(w[0] for w in turn) in text
                            for turn, text in zip(short, placed, strict=True)
                        ),
                        *(len(regex.findall(_FILLERS[language], _text(each))) for each in (words, ours)),
                        sum(not any(_is_near(word, turn) for turn in turns[channel]) for word in ours),
                    ]
                    pairs.append((_text(words), _text(ours)))
            row(size, language, *counts, _error_rate(pairs, language))


def _read_speech(language, count):
    return fleurs_clips(kit(), language)[: count // 3] or spoken_clips(kit(), language, count)


def invented(arguments):
    """Read clips between long pauses, with the breaths and clicks of their edges; then no speech at all."""
    random = np.random.default_rng(0)
    noise = random.normal(0, 0.03, 30 * RATE) * np.abs(np.sin(np.arange(30 * RATE) / RATE * 2)) ** 8
    sounds = np.concatenate([random.normal(0, 1e-3, 30 * RATE), noise, tune(30).samples], dtype=np.float32)
    titles = (
        "Words",
        "Words outside speech",
        "Errors",
        "Without the prompt",
        "Words in silence, noise and music",
    )
    header("Model", "Language", *titles)
    for size in arguments.sizes:
        for language in arguments.languages or ("zh-CN", "ko", "ja", "ru", "es", "de", "fr", "pt"):
            clips = _read_speech(language, 9)
            talk = join(clips, [2] * len(clips), 1e-4)
            words = words_of(hear(aligner(size), talk.samples[None], [], talk.language, transcribe=True))
            with patch.dict(transcribing._FILLER_PROMPTS, clear=True):
                plain = words_of(hear(aligner(size), talk.samples[None], [], talk.language, transcribe=True))
            ends = np.cumsum([clip.seconds + 2 for clip in clips])
            cues = [Segment(c.text, end - c.seconds, end) for c, end in zip(clips, ends, strict=True)]
            said = _turns(words_of(hear(aligner(size), talk.samples[None], cues, talk.language)))
            outside = sum(not any(_is_near(word, turn) for turn in said) for word in words)
            rates = (_error_rate([(talk.text, _text(each))], talk.language) for each in (words, plain))
            from_nothing = words_of(hear(aligner(size), sounds[None], [], talk.language, transcribe=True))
            row(size, talk.language, len(words), outside, *rates, len(from_nothing))


def identification(arguments):
    """Talks of some 15 s, judged in their own language and in two wrong ones. Whisper must be sure."""
    header("Model", "Language", "Talks", "Taken for another", "Caught as English", "Caught as Swahili")
    for size in arguments.sizes:
        for language in arguments.languages or (
            "es",
            "de",
            "ko",
            "ja",
            "zh-CN",
            "ru",
            "el",
            "ar",
            "hi",
            "ta",
            "th",
        ):
            clips = [trimmed(clip) for clip in _read_speech(language, 24)]
            talks = [Voices(join(each).samples[None]) for each in np.array_split(np.array(clips), 6)]
            counts = [
                sum(aligner(size).of(code).other_language(talk, None) is not None for talk in talks)
                for code in (clips[0].language, "en", "sw")
            ]
            row(size, clips[0].language, len(talks), *counts)


def models(arguments):
    """Character errors on one window of speech in each language, without spaces, punctuation and case."""
    talks = {}
    for language, seconds in (("ko", 17), ("hi", 9), ("ar", 17)):
        clips = [trimmed(clip) for clip in spoken_clips(kit(), language, 12)]
        clips = clips[: np.searchsorted(np.cumsum([clip.seconds + 0.4 for clip in clips]), seconds)]
        talks[language] = join(clips, [1] * len(clips), 1e-4)
    titles = (f"{code}, {len(_units(talk.text, code))} characters" for code, talk in talks.items())
    header("Model", *titles, "CPU s")
    for size in arguments.sizes:
        engine, cells, total = aligner(size), [], 0
        engine.of()  # loads
        for code, talk in talks.items():
            streams, seconds, _ = timed(lambda: hear(engine, talk.samples[None], [], code, transcribe=True))  # noqa: B023
            cells.append(_error_rate([(talk.text, _text(words_of(streams)))], code))
            total += seconds
        row(size, *cells, f"{total:.0f}")
