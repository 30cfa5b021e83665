"""Timings from another aligner, matched with the audio files and channels that they are of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from duplex_vocab.align.segments import SAMPLE_RATE
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.trainset.speakers import channel_of
from duplex_vocab.trainset.trainer_audio import count_unheard, loudest_channel, word_energies
from duplex_vocab.trainset.trainer_files import clip_name, grouped

# Timings of a mix name channel 1, or fall to whoever says most. The other's words then have no sound there.
_UNHEARD_SHARE = 0.05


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
    """Each stream's channel: its own, or else the one on which its speaker is loudest. None if unclear."""
    samples = decode_audio(path, SAMPLE_RATE)
    if not Voices(samples).channels_differ():
        return [None] * len(streams)
    voices = [(stream.speaker, channel_of(stream)) for stream in streams]
    words: dict[tuple[str | None, int | None], list[Word]] = defaultdict(list)
    for voice, stream in zip(voices, streams, strict=True):
        words[voice] += stream.words
    channels, unheard = {}, 0
    for voice, own in words.items():
        energies = word_energies(samples, SAMPLE_RATE, own)
        channels[voice] = channel = voice[1] or loudest_channel(energies)
        if channel is None or not 1 <= channel <= len(samples):
            return None
        unheard += count_unheard(energies, channel)
    is_borne_out = unheard <= _UNHEARD_SHARE * sum(map(len, words.values()))
    return [channels[voice] for voice in voices] if is_borne_out else None
