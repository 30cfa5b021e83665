"""One audio file's words by speaker, and which speaker Moshi is to learn."""

from dataclasses import dataclass

from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.words import nfc
from duplex_vocab.trainset.replay import MAIN_SPEAKER

# Text, start and end, in whole milliseconds.
TimedText = tuple[str, int, int]
# Each speaker's words in order of onset. The main speaker comes first, and one without a name is "".
Speakers = dict[str, list[TimedText]]

FRAME_MS = 80


@dataclass(frozen=True)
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


def by_speaker(streams: list[Stream], tally: Tally) -> Speakers:
    return dict(sorted(_spans([(stream.speaker or "", stream) for stream in streams], tally).items()))


def around_channel(streams: list[Stream], channel: int | None, tally: Tally) -> Speakers:
    """Everyone on the main channel is heard as Moshi, so all their words are one speaker's."""

    def label(stream: Stream) -> str:
        own = channel_of(stream)
        return MAIN_SPEAKER if own == channel else f"channel {own}" if own else stream.speaker or ""

    return _with_first(MAIN_SPEAKER, _spans([(label(stream), stream) for stream in streams], tally))


def main_first(streams: list[Stream], main: MainSpeaker, tally: Tally) -> Speakers | None:
    """The speakers for a trainer, or None if the main one has no word."""
    if main.name is None and any(map(channel_of, streams)):
        name, channels = MAIN_SPEAKER, {main.channel or 1}
        speakers = around_channel(streams, main.channel or 1, tally)
    else:
        speakers = by_speaker(streams, tally)
        name = _guess(speakers, main, tally) if main.name is None else main.name
        channels = {channel_of(stream) or 1 for stream in streams if stream.speaker == name}
    if name not in speakers:
        tally.drop("words_of_recordings_without_the_main_speaker", count_entries(speakers))
        return None
    for channel in sorted(channels - {1}):
        tally.warn(
            f"The main speaker is on channel {channel}, but the trainers take channel 1 for Moshi. "
            "Swap the audio's channels, as `duplex-vocab adapt` does."
        )
    return _with_first(name, speakers)


def _guess(speakers: Speakers, main: MainSpeaker, tally: Tally) -> str:
    if MAIN_SPEAKER in speakers:
        return MAIN_SPEAKER
    if len(speakers) > 1:
        tally.warn(
            "The timings name no channel, so of several speakers the first by name is the main one. "
            "That must be the speaker on the left channel; --main-speaker chooses another."
        )
    elif main.channel is not None:
        tally.warn("Some timings name no channel, so --main-channel does nothing for them.")
    return min(filter(None, speakers), default="")


def _with_first(name: str, speakers: Speakers) -> Speakers:
    return dict(sorted(speakers.items(), key=lambda each: (each[0] != name, not each[0], each[0])))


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
