"""Who is Moshi: by the sound of two channels, by turns in mono, and by labels where there is no sound."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import regex

from duplex_vocab.align.levels import STEP_SECONDS
from duplex_vocab.align.stretches import Seconds, without_words
from duplex_vocab.align.voices import SAMPLE_RATE, Voices, gate, mask_of, runs_of
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Samples, Segment, Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.words import nfc
from duplex_vocab.trainset.trainers import FRAME_MS, MAIN_SPEAKER

# Text, start and end, in whole milliseconds.
TimedText = tuple[str, int, int]
# Each speaker's words in order of onset. The main speaker comes first, and one without a name is "".
Speakers = dict[str, list[TimedText]]

# Labels that say the channel: Kyutai's, J-Moshi's and the telephone corpora's, and our own.
_CHANNEL_LABELS = {MAIN_SPEAKER.casefold(): 1, "a": 1, "b": 2, "left": 1, "right": 2, "channel1": 1} | {
    f"{prefix}{number}": number for prefix in ("speaker_", "channel") for number in range(2, 100)
}
# Whoever is labelled so is not Moshi just because nobody else talks.
_SECOND_SPEAKER = regex.compile(r"(?i)(speaker|spk|s|channel|ch)?[ _-]?(0*2|b)|r|user")
# A word votes for a channel that has this many times the power of any other, and a speaker needs this share
# of the votes. Timings of a mix fall short of it.
_LOUDER, _CLEAR_MAJORITY = 30, 0.9
# A speaker's words this near each other are one turn.
_TURN_PAUSE_SECONDS = 0.2
_LONGEST_OVERLAP_SECONDS = 1
# Turns are laid out in hundredths of a second.
_TICKS = 100


@dataclass
class MainSpeaker:
    """Chosen by name, else by channel. With neither, it is whoever is on the left channel."""

    name: str | None = None
    channel: int | None = None


def channel_of(stream: Stream) -> int | None:
    channel = stream.extra.get("channel")
    return channel if type(channel) is int else None


def piece_of(stream: Stream) -> tuple[float, float] | None:
    """The stretch of audio that the aligner heard."""
    match stream.extra.get("piece"):
        case [float(start) | int(start), float(end) | int(end)]:
            return start, end
    return None


def channels_by_sound(streams: Sequence[Stream], voices: Voices) -> list[int | None]:
    """Each stream's channel, from 1, whatever it states. None if its speaker is heard on no one channel."""
    # A stream that names neither speaker nor channel is judged alone.
    labels = [
        (stream.speaker or channel_of(stream) or f"#{index}", channel_of(stream))
        for index, stream in enumerate(streams)
    ]
    words: dict[object, list[Word]] = defaultdict(list)
    for label, stream in zip(labels, streams, strict=True):
        words[label] += stream.words
    power = voices.own_power()
    channels = {label: _channel_of_words(words[label], label[1], power) for label in set(labels)}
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

    @cached_property
    def voices(self) -> Voices:
        """As if each speaker had a microphone."""
        return Voices(self)

    def __len__(self) -> int:
        return 2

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


def by_speaker(streams: list[Stream], tally: Tally) -> Speakers:
    return dict(sorted(_spans([(stream.speaker or "", stream) for stream in streams], tally).items()))


def around_channel(streams: list[Stream], channel: int | None, tally: Tally) -> Speakers:
    """Everyone on the main channel is heard as Moshi, so all their words are one speaker's."""
    # Moshi stays first even without a word, or the other speaker would be taken for it.
    return {MAIN_SPEAKER: []} | _around(streams, [channel_of(each) == channel for each in streams], tally)


def main_first(streams: list[Stream], main: MainSpeaker, tally: Tally) -> Speakers | None:
    """The speakers for a trainer, or None if the main one has no word. With no sound to ask, never guess."""
    channels = _stated_channels(streams)
    if main.name is not None:
        is_main = [stream.speaker in (main.name, *main.name.split(",")) for stream in streams]
    elif any(channels):
        is_main = [channel == (main.channel or 1) for channel in channels]
    else:
        is_named = any(stream.speaker for stream in streams)
        is_main = [bool(stream.speaker) or not is_named for stream in streams]
        if main.channel is not None:
            tally.warn("Some timings name no channel, so --main-channel does nothing for them.")
    if len(names := sorted({each.speaker for each in compress(streams, is_main) if each.speaker})) > 1:
        raise InputError(
            f"The timings of {streams[0].recording!r} leave open if Moshi is {names[0]!r} or {names[1]!r}",
            "Name the left channel's speaker with --main-speaker (several recordings' with commas between), "
            "or let `duplex-vocab adapt --timings` decide by the sound.",
        )
    speakers = _around(streams, is_main, tally)
    is_second = main.name is None and not any(channels) and names and _SECOND_SPEAKER.fullmatch(names[0])
    if MAIN_SPEAKER not in speakers or is_second:
        tally.drop("words_of_recordings_without_the_main_speaker", count_entries(speakers))
        tally.warn(
            "Recordings in which the main speaker has no word are left out. "
            "--main-speaker or --main-channel chooses another."
        )
        return None
    for channel in sorted({each for each in compress(channels, is_main) if each and each > 1}):
        tally.warn(
            f"The main speaker is on channel {channel}, but the trainers take channel 1 for Moshi. "
            "Swap the audio's channels, as `duplex-vocab adapt` does."
        )
    return speakers


def _stated_channels(streams: list[Stream]) -> list[int | None]:
    """Each stream's channel from 1: by its number, or else by labels that all name channels."""
    numbers = [channel_of(stream) for stream in streams]
    labels = [(stream.speaker or "").casefold() for stream in streams]
    if set(numbers) == {None} and all(label in _CHANNEL_LABELS for label in labels if label):
        return [_CHANNEL_LABELS.get(label) for label in labels]
    return numbers


def _around(streams: list[Stream], is_main: list[bool], tally: Tally) -> Speakers:
    def other(stream: Stream) -> str:
        if (channel := channel_of(stream)) is not None:
            return f"channel {channel}"
        # The timings may have been written with another main speaker.
        return "SPEAKER_1" if stream.speaker == MAIN_SPEAKER else stream.speaker or ""

    labels = [MAIN_SPEAKER if own else other(stream) for stream, own in zip(streams, is_main, strict=True)]
    speakers = _spans(list(zip(labels, streams, strict=True)), tally)
    return dict(sorted(speakers.items(), key=lambda each: (each[0] != MAIN_SPEAKER, not each[0], each[0])))


def count_entries(speakers: Speakers) -> int:
    return sum(map(len, speakers.values()))


def _spans(labelled: list[tuple[str, Stream]], tally: Tally) -> Speakers:
    speakers: Speakers = {}
    for label, stream in labelled:
        for text, start, end in stream.words:
            if word := " ".join(nfc(text).split()):
                speakers.setdefault(label, []).append((word, round(start * 1000), round(end * 1000)))
            else:
                tally.drop("blank_entries")
    return {label: _with_positive_lengths(spans) for label, spans in speakers.items()}


def _with_positive_lengths(spans: list[TimedText]) -> list[TimedText]:
    """Kyutai's trainer drops a word without length. It gets up to a frame, and no onset moves."""
    spans = sorted(spans, key=lambda span: span[1])
    following = [start for _, start, _ in spans[1:]] + [spans[-1][1] + FRAME_MS]
    return [
        (text, start, end if end > start else max(start + 1, min(next_start, start + FRAME_MS)))
        for (text, start, end), next_start in zip(spans, following, strict=True)
    ]


def in_order(speakers: Speakers, labels: list[str]) -> list[tuple[str, int, int, str]]:
    """All speakers' words by onset, each with its speaker's label."""
    labelled = [
        (*span, label) for spans, label in zip(speakers.values(), labels, strict=False) for span in spans
    ]
    return sorted(labelled, key=lambda word: word[1])
