"""Who speaks on which channel: by the sound where there are two, and by the speakers' turns in mono."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from duplex_vocab.align.levels import STEP_SECONDS
from duplex_vocab.align.voices import SAMPLE_RATE, Seconds, Voices, gate, mask_of, runs_of, without_words
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples, Segment, Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import audio_loader
from duplex_vocab.trainset.replay import MAIN_SPEAKER
from duplex_vocab.trainset.speakers import channel_of
from duplex_vocab.trainset.trainer_files import clip_name, grouped

# A word votes for a channel that has this many times the power of any other, and a speaker needs this share
# of the votes. Timings of a mix fall short of it.
_LOUDER, _CLEAR_MAJORITY = 30, 0.9
# A speaker's words this near each other are one turn.
_TURN_PAUSE_SECONDS = 0.2
_LONGEST_OVERLAP_SECONDS = 1
# Turns are laid out in hundredths of a second.
_TICKS = 100


def channels_by_sound(streams: Sequence[Stream], voices: Voices) -> list[int | None]:
    """Each stream's channel, from 1, whatever it states. None if its speaker is heard on no one channel."""
    # A stream that names neither speaker nor channel is judged alone.
    labels = [
        (
            stream.speaker,
            channel_of(stream),
            index if not stream.speaker and channel_of(stream) is None else 0,
        )
        for index, stream in enumerate(streams)
    ]
    words = defaultdict(list)
    for label, stream in zip(labels, streams, strict=True):
        words[label] += stream.words
    power = voices.own_power()
    channels = {label: _channel_of_words(own, label[1], power) for label, own in words.items()}
    return [channels[label] for label in labels]


def _channel_of_words(words: list[Word], stated: int | None, power: Samples) -> int | None:
    spans = [(int(start / STEP_SECONDS), int(max(start, end) / STEP_SECONDS) + 1) for _, start, end in words]
    heard = np.array([power[:, start:end].sum(axis=1) for start, end in spans]).reshape(-1, len(power))
    ranked = np.sort(heard, axis=1)
    votes = np.bincount(heard.argmax(axis=1)[ranked[:, -1] > _LOUDER * ranked[:, -2]], minlength=len(power))
    if votes.any():
        return int(votes.argmax()) + 1 if votes.max() >= _CLEAR_MAJORITY * votes.sum() else None
    # Every word lies in silence, or under another speaker.
    return stated if stated and stated <= len(power) and heard[:, stated - 1].any() else None


def turns_of(streams: Iterable[Stream]) -> list[Segment]:
    """Each speaker's runs of words, in order of their starts."""
    words = sorted((each.speaker or "", start, end) for each in streams for _, start, end in each.words)
    turns: list[tuple[float, float, str]] = []
    for speaker, start, end in words:
        if turns and turns[-1][2] == speaker and start - turns[-1][1] <= _TURN_PAUSE_SECONDS:
            turns[-1] = turns[-1][0], max(end, turns[-1][1]), speaker
        else:
            turns.append((start, max(start, end), speaker))
    return [Segment("", start, end, speaker or None) for start, end, speaker in sorted(turns)]


def second_speakers(streams: Iterable[Stream]) -> list[Seconds]:
    """Of one channel's streams, the turns of every named speaker but the one who talks longest."""
    turns = _timed(turns_of(streams))
    others = _by_time_spoken(turns)[1:]
    return [(start, end) for start, end, speaker in turns if speaker in others]


@dataclass(frozen=True)
class Division:
    """One sound, of which every moment belongs to one of two speakers. Channels count from 1."""

    mix: Voices
    speakers: tuple[str, str]
    # Each speaker's time, in order.
    held: tuple[list[Seconds], list[Seconds]]
    # To be left out on both channels: long overlaps, a third speaker, and speech in nobody's turn.
    unclear: list[Seconds]

    def others(self, channel: int) -> list[Seconds]:
        return self.held[2 - channel]

    def holds(self, channel: int, seconds: float) -> bool:
        return any(start <= seconds < end for start, end in self.held[channel - 1])

    @cached_property
    def voices(self) -> Voices:
        """As if each speaker had a microphone."""
        return Voices(self)

    @property
    def shape(self) -> tuple[int, int]:
        return 2, self.mix.length

    def __getitem__(self, index: tuple[int | slice, slice]) -> Samples:
        start, end, _ = index[1].indices(self.mix.length)
        mix = self.mix.samples(None, start, end)
        first = mix * gate(self.others(1), SAMPLE_RATE, start, len(mix))
        return np.stack([first, mix - first])[index[0]]


def divide_mono(turns: Sequence[Segment], voices: Voices) -> Division | None:
    """Between the two who talk longest, in the order of their names. None without two named speakers.

    Two voices at once cannot be taken apart, so an overlap stays with whoever began first.
    """
    timed = [turn for turn in _timed(turns) if turn[0] < voices.seconds]
    if len(names := _by_time_spoken(timed)) < 2:
        return None
    first, second = sorted(names[:2], key=lambda name: (name != MAIN_SPEAKER, name))
    length = int(voices.seconds * _TICKS) + 1
    ticks = [(int(start * _TICKS), int(end * _TICKS) + 1, speaker) for start, end, speaker in timed]
    owners = np.zeros(length, np.int8)
    for start, end, speaker in reversed(ticks):
        if speaker in (first, second):
            owners[start:end] = 1 if speaker == first else 2
    # A pause is halved between its neighbours, so that no turn loses its edges.
    for start, end in runs_of(owners == 0):
        middle = (start + end) // 2
        before, after = owners[start - 1 if start else end], owners[end if end < length else start - 1]
        owners[start:middle], owners[middle:end] = before, after
    talking = {name: mask_of([turn[:2] for turn in ticks if turn[2] == name], length) for name in names}
    overlaps = runs_of(talking.pop(first) & talking.pop(second))
    unclear = mask_of(
        [run for run in overlaps if run[1] - run[0] > _LONGEST_OVERLAP_SECONDS * _TICKS], length
    )
    for third in talking.values():
        unclear |= third
    for start_s, end_s in without_words(voices.spoken(None), [turn[:2] for turn in timed]):
        unclear[int(start_s * _TICKS) : int(end_s * _TICKS)] = True
    held_first, held_second, left_out = (
        [(start / _TICKS, end / _TICKS) for start, end in runs_of(mask)]
        for mask in (owners == 1, owners == 2, unclear)
    )
    return Division(voices, (first, second), (held_first, held_second), left_out)


def _timed(turns: Iterable[Segment]) -> list[tuple[float, float, str]]:
    """In order; of two that start together, the longer first."""
    timed = [
        (max(0, turn.start_s), turn.end_s, turn.speaker)
        for turn in turns
        if turn.speaker and turn.start_s is not None and turn.end_s is not None and turn.end_s >= turn.start_s
    ]
    return sorted(timed, key=lambda turn: (turn[0], -turn[1]))


def _by_time_spoken(turns: list[tuple[float, float, str]]) -> list[str]:
    spoken: dict[str, float] = defaultdict(float)
    for start, end, speaker in turns:
        spoken[speaker] += end - start
    return sorted(spoken, key=lambda speaker: (-spoken[speaker], speaker))


def with_audio(streams: Iterable[Stream], audio: Mapping[str, Path], tally: Tally) -> Iterator[Stream]:
    """Every stream. Only those of these files have `extra["audio"]`, and a channel."""
    named: dict[str, set[str]] = defaultdict(set)
    for name in audio:
        path = PurePosixPath(name)
        for alias in (name, str(path.with_suffix("")), path.name, path.stem):
            named[alias].add(name)

    def file_of(stream: Stream) -> tuple[str, str]:
        clip = clip_name(stream)
        aliases = (str(stream.extra.get("audio")), clip, PurePosixPath(clip).name)
        return next(
            (min(named[alias]) for alias in aliases if len(named.get(alias, ())) == 1), ""
        ), stream.recording

    matched: set[str] = set()
    for (name, recording), members in grouped(streams, file_of):
        if name in matched:
            raise InputError(
                f"The timings of {recording!r} and of another recording both have this file's name",
                "Give each recording's timings once, under the name of its audio file.",
                audio[name],
            )
        if not name:
            tally.warn(
                "Some timings have no audio file of their recording's name. They only grow the vocabulary."
            )
            yield from (_tagged(stream, None, None) for stream in members)
            continue
        matched.add(name)
        if (channels := _channels(members, audio[name])) is None:
            tally.warn(
                f"The timings of {name} do not show who is on which channel, so Whisper times it afresh."
            )
            tally.drop("given_words_of_no_clear_channel", sum(len(stream.words) for stream in members))
        else:
            if any(stream.extra.get("transcribed") for stream in members):
                tally.warn(
                    "Whisper transcribed some of the given timings, so the speech that it skipped "
                    "has no words and stays in the audio. Without --timings, `adapt` silences it."
                )
            yield from (_tagged(stream, name, each) for stream, each in zip(members, channels, strict=True))


def _tagged(stream: Stream, audio: str | None, channel: int | None) -> Stream:
    tags = {"audio": audio, "channel": channel}
    extra = {key: value for key, value in (stream.extra | tags).items() if value or key not in tags}
    return replace(stream, extra=extra)


def _channels(streams: list[Stream], path: Path) -> list[int | None] | None:
    voices = Voices(audio_loader(path)(SAMPLE_RATE))
    if not voices.channels_differ():
        return [None] * len(streams)
    channels = channels_by_sound(streams, voices)
    return None if None in channels else channels
