"""Calls made from real sentences, each kind of fault planted in them, and what `adapt` left of it."""

import json
import random
import re
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

import numpy as np
import soundfile

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.text.languages import resolve_language
from support.speech import RATE, align_clips, words_of
from support.trainer import alignments_of

SPEAKERS = ("Ann", "Bo")


@dataclass(frozen=True)
class Turn:
    samples: np.ndarray
    text: str
    # By the clock of the samples, which begin at `offset` in the call.
    own_words: list
    offset: float = 0
    channel: int = 0
    speaker: str = SPEAKERS[0]

    @property
    def words(self):
        return [(text, start + self.offset, end + self.offset) for text, start, end in self.own_words]

    @property
    def span(self):
        return self.words[0][1], self.words[-1][2]

    def saying(self, other):
        """With the text of another turn, spread over this one's time."""
        first, last = self.own_words[0][1], self.own_words[-1][2]
        edges = np.linspace(first, last, len(other.own_words) + 1).tolist()
        words = [(text, *edges[at : at + 2]) for at, (text, _, _) in enumerate(other.own_words)]
        return replace(self, text=other.text, own_words=words)


def timed_turns(engine, clips):
    """Each clip, cut to its words as Whisper times them."""
    turns = []
    for clip, streams in zip(clips, align_clips(engine, clips), strict=True):
        if words := words_of(streams):
            start = max(0, words[0][1] - 0.2)
            samples = clip.samples[round(start * RATE) : round((words[-1][2] + 0.2) * RATE)]
            own = [(text, first - start, last - start) for text, first, last in words]
            turns.append(Turn(samples * 0.5 / np.abs(samples).max(), clip.text, own))
    return turns


def in_turn(turns, draw):
    """On the left and the right by turns, from a slight overlap to a long pause."""
    placed, time = [], 0.5
    for number, turn in enumerate(turns):
        placed.append(replace(turn, offset=round(time, 2), channel=number % 2, speaker=SPEAKERS[number % 2]))
        time += len(turn.samples) / RATE + draw.uniform(-0.3, 0.7)
    return placed


def sound_of(turns):
    length = round((max(turn.offset + len(turn.samples) / RATE for turn in turns) + 0.5) * RATE)
    audio = np.random.default_rng(length).normal(0, 3e-4, (2, length)).astype(np.float32)
    for turn in turns:
        audio[turn.channel, round(turn.offset * RATE) :][: len(turn.samples)] += turn.samples
    return audio


@dataclass
class Call:
    """`turns` is what was said. The other fields are what `adapt` is given."""

    turns: list
    audio: np.ndarray
    cues: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    timed: list = field(default_factory=list)
    # The turns that would harm a model as they are.
    faulty: list = field(default_factory=list)
    # Whether those can only be left out.
    must_go: bool = False

    def write(self, folder, name, language):
        """Into calls/ and timings/."""
        path = folder / "calls" / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, self.audio.T, RATE)
        if self.cues:
            cues = (f"{_clock(each.span[0] - 0.1)} --> {_clock(each.span[1] + 0.1)}" for each in self.cues)
            texts = (
                f"{cue}\n<v {each.speaker}>{each.text}\n" for cue, each in zip(cues, self.cues, strict=True)
            )
            path.with_suffix(".vtt").write_text("\n".join(["WEBVTT\n", *texts]), "utf-8")
        if self.lines:
            lines = (f"{turn.speaker}: {turn.text}\n" for turn in self.lines)
            path.with_suffix(".txt").write_text("".join(lines), "utf-8")
        if self.timed:
            code = resolve_language(language).code
            streams = [
                Stream(name, code, turn.words, turn.speaker, extra={"channel": turn.channel + 1})
                for turn in self.timed
            ]
            write_jsonl(folder / "timings" / f"{name}.jsonl", streams)


def _clock(seconds):
    return f"{int(max(0, seconds) // 60):02}:{max(0, seconds) % 60:06.3f}"


def planted(kinds, pool, foreign, seed=0, length=8):
    """A call of each kind, by its name. `foreign` are turns in another language."""
    calls = {}
    for kind in kinds:
        draw = random.Random(f"{kind} {seed}")
        drawn = draw.sample(pool, 2 * length)
        turns, others = in_turn(drawn[:length], draw), in_turn(drawn[length:], draw)
        calls[kind] = KINDS[kind](turns, others, draw.sample(foreign, length))
    if "copy" in calls:
        original = calls["copy"]
        later = [replace(turn, offset=turn.offset - 0.25) for turn in original.turns]
        calls["copy, again"] = Call(
            later, original.audio[:, RATE // 4 :] / 2, later, faulty=later, must_go=True
        )
    return calls


def _later(turns, seconds):
    return [replace(turn, offset=turn.offset + seconds) for turn in turns]


def _plain(turns, **given):
    return Call(turns, sound_of(turns), **given)


def _hum(turns, *_):
    audio = sound_of(turns)
    time = np.arange(audio.shape[1]) / RATE
    return Call(turns, audio + sum(0.02 / n * np.sin(2 * np.pi * 50 * n * time) for n in (1, 2, 3)), turns)


def _one_wrong(key):
    def plant(turns, others, _):
        given = [turn.saying(others[0]) if turn is turns[2] else turn for turn in turns]
        return _plain(turns, faulty=[turns[2]], **{key: given})

    return plant


def _all_wrong(key):
    return lambda turns, others, _: _plain(
        turns,
        faulty=turns[::2],
        **{key: [one.saying(other) for one, other in zip(turns, others, strict=True)]},
    )


def _partial(key):
    half = lambda turns: len(turns) // 4 * 2  # noqa: E731
    return lambda turns, *_: _plain(turns, faulty=turns[half(turns) :: 2], **{key: turns[: half(turns)]})


def _loop(turns, *_):
    """From the third turn on, the recogniser writes the end of Moshi's first again and again."""
    phrase = turns[0].own_words[-3:]
    joint = " " if " " in turns[0].text else ""
    looped = replace(turns[0], own_words=phrase * 4, text=joint.join(word[0] for word in phrase * 4))
    cues = [turn.saying(looped) if number in (2, 4) else turn for number, turn in enumerate(turns)]
    return _plain(turns, cues=cues, faulty=turns[2:5:2])


def _echo(turns, *_):
    audio = sound_of(turns)
    audio[0, RATE // 10 :] += 0.4 * audio[1, : -RATE // 10]
    return Call(turns, audio, faulty=turns[1::2])


def _dropout(turns, *_):
    audio, half = sound_of(turns), len(turns) // 2
    audio[0, round(turns[half].offset * RATE) :] = 0
    return Call(turns, audio, turns, faulty=turns[half:], must_go=True)


def _second_speaker(turns, *_):
    turns = [replace(turn, speaker="Cy") if turn is turns[2] else turn for turn in turns]
    return _plain(turns, cues=turns, faulty=[turns[2]], must_go=True)


def _foreign_call(_, __, foreign):
    turns = in_turn(foreign, random.Random(0))
    return _plain(turns, faulty=turns, must_go=True)


def _foreign_turns(turns, _, foreign):
    turns = in_turn([*turns, *foreign[:4]], random.Random(0))
    # The user may speak any language, so those two turns count neither way.
    return Call([*turns[:-4], *turns[-4::2]], sound_of(turns), faulty=turns[-4::2], must_go=True)


def _mono(turns, *_):
    return Call(turns, sound_of(turns).sum(axis=0, keepdims=True), turns, faulty=turns[1::2])


SOUND = {
    "subtitles": lambda turns, *_: _plain(turns, cues=turns),
    "transcript without times": lambda turns, *_: _plain(turns, lines=turns),
    "timings": lambda turns, *_: _plain(turns, timed=turns),
    "no transcript": lambda turns, *_: _plain(turns),
    "hum on both channels": _hum,
}
FAULTS = {
    "another call's subtitles": lambda turns, others, _: _plain(turns, cues=others, faulty=turns[::2]),
    "another call's transcript": lambda turns, others, _: _plain(turns, lines=others, faulty=turns[::2]),
    "another call's timings": lambda turns, others, _: _plain(turns, timed=others, faulty=turns[::2]),
    "wrong words in every cue": _all_wrong("cues"),
    "one wrong cue": _one_wrong("cues"),
    "one wrong turn in timings": _one_wrong("timed"),
    "half the subtitles": _partial("cues"),
    "half the transcript": _partial("lines"),
    "half the timings": _partial("timed"),
    "subtitles 2 s late": lambda turns, *_: _plain(turns, cues=_later(turns, 2), faulty=turns[::2]),
    "timings 1 s late": lambda turns, *_: _plain(turns, timed=_later(turns, 1), faulty=turns[::2]),
    "swapped channels": lambda turns, *_: _plain(
        turns, timed=[replace(turn, channel=1 - turn.channel) for turn in turns], faulty=turns
    ),
    "loop": _loop,
    "echo": _echo,
    "mono with two speakers": _mono,
    "second speaker": _second_speaker,
    "dropout": _dropout,
    "call in another language": _foreign_call,
    "turns in another language": _foreign_turns,
    "copy": lambda turns, *_: _plain(turns, cues=turns),
}
KINDS = SOUND | FAULTS


@dataclass
class Seconds:
    faulty: float = 0
    repaired: float = 0
    left_out: float = 0
    sound: float = 0
    # Of the sound ones: left out; and kept, but with other words than the right ones that were given.
    lost: float = 0
    rewritten: float = 0

    def __add__(self, other):
        return Seconds(
            *(one + two for one, two in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def judged(call, name, out):
    """Goes by the training files alone, and counts the seconds of both speakers' turns."""
    parts, words, seconds = [], [], Seconds()
    lists = (line for path in out.glob("*.jsonl") if path.stem != "timings" for line in path.open())
    for entry in map(json.loads, lists):
        if found := re.fullmatch(rf"data/{re.escape(name)}(?:-part-(\d+)ms)?\.\w+", entry["path"]):
            start, path = int(found[1] or 0) / 1000, out / entry["path"]
            parts.append((start, start + entry["duration"], path))
            own = alignments_of(path.with_suffix(".json"))
            words += [(text, start + times[0]) for text, times, speaker in own if speaker == "SPEAKER_MAIN"]
    for turn in call.turns:
        first, last = turn.span
        kept = sum(max(0, min(last, end) - max(first, start)) for start, end, _ in parts)
        likeness = _likeness(turn, words, parts) if turn.channel == 0 else _is_the_users(turn, words, parts)
        if any(turn is each for each in call.faulty):
            repaired = kept * (likeness >= 0.5 and not call.must_go)
            seconds += Seconds(last - first, repaired, last - first - kept)
        else:
            is_given = bool(call.cues or call.lines or call.timed)
            rewritten = kept * (likeness < 0.8 and is_given)
            seconds += Seconds(sound=last - first, lost=last - first - kept, rewritten=rewritten)
    return seconds


def _likeness(turn, words, parts):
    """Of the letters that Moshi says and those of its text, if that is in time."""
    first, last = turn.span
    said = [word for word in turn.words if any(start <= word[1] < end for start, end, _ in parts)]
    written = [word for word in words if first - 0.4 <= word[1] < last + 0.2]
    if not said or not written:
        return float(not said)
    ours, theirs = (
        re.sub(r"[\W_]", "", "".join(word[0] for word in each)).lower() for each in (said, written)
    )
    is_in_time = abs(np.mean([word[1] for word in said]) - np.mean([word[1] for word in written])) < 0.5
    return SequenceMatcher(None, ours, theirs, autojunk=False).ratio() * is_in_time


def _is_the_users(turn, words, parts):
    """Whether the turn has no word of Moshi's, and is 20 dB fainter on the left."""
    first, last = turn.span[0] + 0.3, turn.span[1] - 0.3
    for start, end, path in parts:
        if min(last, end) - max(first, start) > 0.1:
            audio, rate = soundfile.read(path)
            left, right = (
                audio[round(max(0, first - start) * rate) : round((last - start) * rate)] ** 2
            ).mean(0)
            hum = (audio[: rate // 4, 0] ** 2).mean() * (start == 0)
            if left - hum > right / 100:
                return False
    return not any(first < onset < last for _, onset in words)
