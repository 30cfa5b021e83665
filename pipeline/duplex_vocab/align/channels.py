"""Giving each part of a transcript to the channel on which it is said."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from duplex_vocab.align.forcing import encoder_frames, force, spectrogram
from duplex_vocab.align.longform import Follower, ends_sentence, fill_times, group_units
from duplex_vocab.align.network import Heard
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.chunks import FRAME_SAMPLES, SAMPLE_RATE, Span, segment_span
from duplex_vocab.align.transcript import split_entries
from duplex_vocab.align.voices import Voices, gather_speech, splice
from duplex_vocab.core.records import Samples, Segment
from duplex_vocab.core.tally import Tally

# A channel may hold a cue if it has this share of the most speech that any has there: "yeah" is short.
_LEAST_SHARE = 0.2
# A channel whose cues hold less of its speech has no transcript.
_COVERED_SHARE = 0.2
_JUDGED_CUES = 4
# A transcript without times is judged by its first tokens, under the first windows of each channel's speech.
_JUDGED_TOKENS, _JUDGED_WINDOWS, _WINDOW_SECONDS = 100, 2, 24
# One speaker's text fits the mix about as well as their channel where the other is quiet.
_MIX_HANDICAP = 1.15
_PHRASE_PAD_SECONDS = 0.2


class ChannelChooser:
    """For one recording whose channels differ. `only` is the one channel that the user asked for."""

    def __init__(
        self, method: PreciseMethod, voices: Voices, only: int | None, tally: Tally, reserve: Collection[str]
    ) -> None:
        self.method, self.voices, self.only, self.tally = method, voices, only, tally
        self.channels, self.reserve = range(len(voices.audio)), reserve
        self._openings = cache(self._hear_opening)

    def assign(self, segments: Sequence[Segment]) -> list[Segment]:
        """A speaker keeps to one channel. A cue without a speaker is judged alone."""
        if len({segment.speaker for segment in segments}) > 1:
            return self._assign(segments, None)
        # Any text but that of several named speakers is taken to be of the channel that was asked for.
        assigned = self._assign(segments, self.only)
        used = {segment.channel or 0 for segment in assigned}
        covered = [channel for channel in used if len(used) > 1 and self._is_covered(channel, assigned)]
        # One speaker's subtitles, of which a stray "yeah" happened to fit the other as well.
        return self._assign(assigned, covered[0]) if len(covered) == 1 and self.only is None else assigned

    def for_tags(self, cue: Segment, assigned: Sequence[Segment]) -> Segment:
        """A cue of tags alone goes to its speaker's channel, or else to the one that is loudest in it."""
        own = (each.channel for each in assigned if cue.speaker and each.speaker == cue.speaker)
        samples = self.voices.audio[:, slice(*segment_span(cue, self.voices.audio.shape[1]))]
        return replace(cue, channel=next(own, int(np.square(samples).sum(axis=1).argmax())))

    def _assign(self, segments: Sequence[Segment], favourite: int | None) -> list[Segment]:
        groups: dict[object, list[Segment]] = defaultdict(list)
        for index, segment in enumerate(segments):
            is_alone = segment.speaker is None and segment.end_s is not None
            groups[index if is_alone else segment.speaker].append(segment)
        chosen: dict[int, int] = {}
        for group in groups.values():
            channel = favourite
            if group[0].end_s is not None:
                channel = self._by_cues(group, favourite)
            elif channel is None and (channel := self._by_opening(group, len(groups) == 1)) is None:
                self.tally.warn(
                    "A transcript holds the words of several channels without naming its speakers, so each "
                    "phrase went to the channel that it fits. Start each turn with a label such as 'A:'."
                )
                return self._assign(list(self._phrases(group)), None)
            chosen |= dict.fromkeys(map(id, group), channel)
        return [replace(segment, channel=chosen[id(segment)]) for segment in segments]

    def _is_covered(self, channel: int, cues: Sequence[Segment]) -> bool:
        length = self.voices.audio.shape[1]
        spans = [segment_span(cue, length) for cue in cues if cue.channel == channel]
        within = sum(self._speech_within(channel, span) for span in spans)
        return within >= _COVERED_SHARE * self._speech_within(channel, (0, length))

    def _by_cues(self, cues: list[Segment], favourite: int | None) -> int:
        length = self.voices.audio.shape[1]
        spans = [segment_span(cue, length) for cue in cues]
        amounts = [sum(self._speech_within(channel, span) for span in spans) for channel in self.channels]
        likely = [channel for channel in self.channels if amounts[channel] >= _LEAST_SHARE * max(amounts)]
        if favourite is not None and favourite in likely:
            return favourite
        if len(likely) == 1:
            return likely[0]
        judged = sorted(zip(cues, spans, strict=True), key=lambda pair: -len(pair[0].text))[:_JUDGED_CUES]

        def loss(channel: int) -> float:
            return sum(
                self._loss([cue], self._hear(self.voices.samples(channel, *span))) for cue, span in judged
            )

        return min(likely, key=loss)

    def _by_opening(self, turns: list[Segment], is_whole: bool) -> int | None:
        """None if a whole transcript without speakers is that of several channels."""
        speaking = [channel for channel in self.channels if self.voices.speech(channel)]
        if len(speaking) < 2:
            return speaking[0] if speaking else int(np.abs(self.voices.audio).max(axis=1).argmax())

        def loss(channel: int | None) -> float:
            losses = (self._loss(turns, heard) for heard in self._openings(channel))
            return min(losses, default=np.inf) * (_MIX_HANDICAP if channel is None else 1)

        may_be_mixed = is_whole and turns[0].speaker is None
        return min([*speaking, None] if may_be_mixed else speaking, key=loss)

    def _phrases(self, turns: list[Segment]) -> Iterator[Segment]:
        """Cues with rough times from the mix. One ends with its sentence, or where the channel changes."""
        speller, mix = self.method.speller, self.voices.samples(None)
        entries = [entry for turn in turns for entry in split_entries(turn, speller.language, self.reserve)]
        units = group_units(entries, speller, self.tally)
        times = Follower(self.method, units, mix).anchors()
        fill_times(times, units, len(mix) / SAMPLE_RATE)
        middles = (times.mean(axis=1) * SAMPLE_RATE).astype(int).tolist()
        speaking = [{c for c in self.channels if self._speech_within(c, (at, at + 1))} for at in middles]
        first, possible = 0, set(self.channels)
        for stop in range(1, len(units) + 1):
            possible &= speaking[stop - 1] or possible
            if (
                stop == len(units)
                or ends_sentence(units[stop - 1])
                or not possible & (speaking[stop] or possible)
            ):
                said = (entry for unit in units[first:stop] for entry in unit)
                text = "".join(" " * bool(e.after_space or e.tag) + e.written for e in said)
                start, end = times[first, 0] - _PHRASE_PAD_SECONDS, times[stop - 1, 1] + _PHRASE_PAD_SECONDS
                yield Segment(text.strip(), float(start), float(end))
                first, possible = stop, set(self.channels)

    def _speech_within(self, channel: int, span: Span) -> int:
        return sum(
            max(0, min(end, span[1]) - max(start, span[0])) for start, end in self.voices.speech(channel)
        )

    def _hear_opening(self, channel: int | None) -> list[Heard]:
        runs = gather_speech(self.voices.speech(channel), _WINDOW_SECONDS)[:_JUDGED_WINDOWS]
        return [self._hear(splice(self.voices.samples(channel, 0, run[-1][1]), run)) for run in runs]

    def _hear(self, samples: Samples) -> Heard:
        samples, network = samples[: _WINDOW_SECONDS * SAMPLE_RATE], self.method.network
        frames = encoder_frames(len(samples) // FRAME_SAMPLES, self.method.profile.full_window)
        return network.encode(spectrogram(network, samples, frames)[None])

    def _loss(self, segments: Sequence[Segment], heard: Heard) -> float:
        speller = self.method.speller
        opening = Segment(" ".join(segment.text for segment in segments[:_JUDGED_TOKENS]))
        entries = split_entries(opening, speller.language, self.reserve)
        ids = speller.subwords(entries[:_JUDGED_TOKENS]).ids[:_JUDGED_TOKENS]
        return float(force(self.method.network, speller, heard, [ids], [], True)[1][0].mean())
