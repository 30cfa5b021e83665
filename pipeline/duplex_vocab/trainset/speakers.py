"""One audio file's words by speaker, and which speaker Moshi is to learn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.words import nfc
from duplex_vocab.trainset.replay import MAIN_SPEAKER

# Text, start and end, in whole milliseconds.
TimedText = tuple[str, int, int]
# Each speaker's words in order of onset. The main speaker comes first, and one without a name is "".
Speakers = dict[str, list[TimedText]]

FRAME_MS = 80
# Labels that say the channel: Kyutai's, J-Moshi's and the telephone corpora's, and our own.
_CHANNEL_LABELS = {MAIN_SPEAKER.casefold(): 1, "a": 1, "b": 2, "left": 1, "right": 2, "channel1": 1} | {
    f"{prefix}{number}": number for prefix in ("speaker_", "channel") for number in range(2, 100)
}


@dataclass
class MainSpeaker:
    """Chosen by name, else by channel. With neither, it is whoever is on the left channel."""

    name: str | None = None
    channel: int | None = None
    counts_from_zero: bool = False

    def watching(self, streams: Iterable[Stream]) -> Iterator[Stream]:
        """Pass the corpus on. One channel 0 anywhere in it shows that its channel 1 is the second."""
        for stream in streams:
            self.counts_from_zero |= channel_of(stream) == 0
            yield stream


def channel_of(stream: Stream) -> int | None:
    channel = stream.extra.get("channel")
    return channel if type(channel) is int else None


def piece_of(stream: Stream) -> tuple[float, float] | None:
    """The stretch of audio that the aligner heard."""
    match stream.extra.get("piece"):
        case [float(start) | int(start), float(end) | int(end)]:
            return start, end
    return None


def by_speaker(streams: list[Stream], tally: Tally) -> Speakers:
    return dict(sorted(_spans([(stream.speaker or "", stream) for stream in streams], tally).items()))


def around_channel(streams: list[Stream], channel: int | None, tally: Tally) -> Speakers:
    """Everyone on the main channel is heard as Moshi, so all their words are one speaker's."""
    return _around(streams, [channel_of(stream) == channel for stream in streams], tally)


def main_first(streams: list[Stream], main: MainSpeaker, tally: Tally) -> Speakers | None:
    """The speakers for a trainer, or None if the main one has no word. With no sound to ask, never guess."""
    channels = _stated_channels(streams, main)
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
    if MAIN_SPEAKER not in speakers:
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


def _stated_channels(streams: list[Stream], main: MainSpeaker) -> list[int | None]:
    """Each stream's channel from 1: by its number, or else by labels that all name channels."""
    numbers = [channel_of(stream) for stream in streams]
    labels = [(stream.speaker or "").casefold() for stream in streams]
    if set(numbers) == {None} and all(label in _CHANNEL_LABELS for label in labels if label):
        return [_CHANNEL_LABELS.get(label) for label in labels]
    shift = 1 if main.counts_from_zero or 0 in numbers else 0
    return [None if number is None else number + shift for number in numbers]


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
