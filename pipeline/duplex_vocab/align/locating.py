"""Finding where a transcript is said: on which channel, and how far from the times of its cues."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from duplex_vocab.align.chunks import Chunk, gather_stretches, segment_span
from duplex_vocab.align.longform import AnchorSearch, ends_sentence, fill_times, group_units
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.network import EncoderOutput
from duplex_vocab.align.stretches import Seconds, Span
from duplex_vocab.align.transcript import Entry, count_words
from duplex_vocab.align.voices import SAMPLE_RATE, Voices, mask_of
from duplex_vocab.core.records import Segment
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
# In seconds. A smaller shift is within the cues' own margin.
_SHIFT_STEP, _LEAST_SHIFT, _MOST_SHIFT = 0.04, 0.3, 60
# Shifted cues must hold this much more speech, as a share of their length, and have this share of their loss.
_SHIFT_GAIN, _SHIFTED_LOSS = 0.03, 0.85


class TranscriptLocator:
    """For one recording. `method_for` gives a method that can follow a long chunk."""

    def __init__(
        self,
        method: PreciseMethod,
        method_for: Callable[[Sequence[Chunk]], PreciseMethod],
        voices: Voices,
        split: Callable[[Segment], list[Entry]],
        tally: Tally,
    ) -> None:
        self.method, self.method_for, self.voices, self.split, self.tally = (
            method,
            method_for,
            voices,
            split,
            tally,
        )
        self.channels = range(voices.channel_count)
        self._encoded_openings: dict[int | None, list[EncoderOutput]] = {}

    def shift(self, segments: Sequence[Segment]) -> float:
        """The seconds to add to cues that are all late or early. Pauses suggest it; Whisper confirms."""
        cues = [each for each in segments if each.end_s is not None and count_words(self.split(each))]
        if not cues:
            return 0
        reach = round(min(_MOST_SHIFT, self.voices.seconds) / _SHIFT_STEP)
        held, shifts = self._speech_held(cues, reach), np.arange(-reach, reach + 1) * _SHIFT_STEP
        # Cues outlast their speech, so a range of shifts holds as much. Its middle leaves room on both sides.
        best = shifts[(held > held.max() - _SHIFT_GAIN / 6) & (abs(shifts - shifts[held.argmax()]) < 1)]
        shift = round(float(np.median(best)), 2)
        if abs(shift) < _LEAST_SHIFT or held.max() - held[reach] < _SHIFT_GAIN:
            return 0
        judged = sorted(cues, key=lambda cue: -min(len(cue.text), 40))[: 2 * _JUDGED_CUES]
        before, after = (sum(self._cue_loss(shifted(cue, by), None) for cue in judged) for by in (0, shift))
        return shift if after < _SHIFTED_LOSS * before else 0

    def _speech_held(self, cues: Sequence[Segment], reach: int) -> np.ndarray:
        """For each shift of up to `reach` steps, the share of the cues' time in which their speaker talks."""
        steps = round(self.voices.seconds / _SHIFT_STEP) + 2 * reach + 1

        def mask(spans: Sequence[Seconds]) -> np.ndarray:
            return mask_of([(round(a / _SHIFT_STEP), round(b / _SHIFT_STEP)) for a, b in spans], steps)

        channels = self.channels if self.voices.channels_differ() else [None]
        speech = [mask(self.voices.spoken(channel)) for channel in channels]
        speakers = defaultdict(list)
        for cue in cues:
            speakers[cue.speaker, cue.channel].append((cue.start_s or 0, cue.end_s or 0))
        held, total = np.zeros(2 * reach + 1), 1
        for (speaker, _), spans in speakers.items():
            own = mask(spans)
            # Cues without a speaker may be anyone's.
            spectra = np.fft.rfft(speech if speaker else [np.any(speech, axis=0)])
            overlaps = np.fft.irfft(spectra * np.fft.rfft(own).conj(), steps)
            held += np.roll(overlaps.max(axis=0), reach)[: 2 * reach + 1]
            total += own.sum()
        return held / total

    def with_channels(self, segments: Sequence[Segment], only: int | None) -> list[Segment]:
        """For channels that differ. `only` is the one that the user asked for."""
        # Tags say nothing of whose channel is whose. Without times, only their order places them.
        speakers = {each.speaker for each in segments if count_words(self.split(each))}
        said, tags = list[Segment](), list[Segment]()
        for each in segments:
            is_said = each.speaker in speakers if each.end_s is None else count_words(self.split(each))
            (said if is_said else tags).append(each)
        said = self._assign_speech(said, only)
        for channel in self.channels:
            own = [each for each in said if each.channel == channel]
            if len(names := {each.speaker for each in own} - {None}) == 1:
                for each in own:  # a turn without a label is by the one who speaks on its channel
                    [each.speaker] = names
        return said + [self._assign_tags(cue, said) for cue in tags]

    def _assign_speech(self, segments: Sequence[Segment], only: int | None) -> list[Segment]:
        """A speaker keeps to one channel. A cue without a speaker is judged alone."""
        if len({segment.speaker for segment in segments}) > 1:
            return self._assign(segments, None)
        # Any text but that of several named speakers is taken to be of the channel that was asked for.
        assigned = self._assign(segments, only)
        used = {segment.channel or 0 for segment in assigned}
        covered = [channel for channel in used if len(used) > 1 and self._is_covered(channel, assigned)]
        # One speaker's subtitles, of which a stray "yeah" happened to fit the other as well.
        return self._assign(assigned, covered[0]) if len(covered) == 1 and only is None else assigned

    def _assign_tags(self, cue: Segment, assigned: Sequence[Segment]) -> Segment:
        """A cue of tags alone goes to its speaker's channel, or else to the one that is loudest in it."""
        own = (each.channel for each in assigned if cue.speaker and each.speaker == cue.speaker)
        samples = self.voices.audio[:, slice(*segment_span(cue, self.voices.length))]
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
        length = self.voices.length
        spans = [segment_span(cue, length) for cue in cues if cue.channel == channel]
        within = sum(self._speech_within(channel, span) for span in spans)
        return within >= _COVERED_SHARE * self._speech_within(channel, (0, length))

    def _by_cues(self, cues: list[Segment], favourite: int | None) -> int:
        length = self.voices.length
        spans = [segment_span(cue, length) for cue in cues]
        amounts = [sum(self._speech_within(channel, span) for span in spans) for channel in self.channels]
        likely = [channel for channel in self.channels if amounts[channel] >= _LEAST_SHARE * max(amounts)]
        if favourite is not None and favourite in likely:
            return favourite
        if len(likely) == 1:
            return likely[0]
        judged = sorted(cues, key=lambda cue: -len(cue.text))[:_JUDGED_CUES]
        return min(likely, key=lambda channel: sum(self._cue_loss(cue, channel) for cue in judged))

    def _by_opening(self, turns: list[Segment], is_whole: bool) -> int | None:
        """None if a whole transcript without speakers is that of several channels."""
        speaking = [channel for channel in self.channels if self.voices.speech(channel)]
        if len(speaking) < 2:
            return speaking[0] if speaking else int(self.voices.levels.loudest.argmax())

        def loss(channel: int | None) -> float:
            losses = (self._loss(turns, encoded) for encoded in self._openings(channel))
            return min(losses, default=np.inf) * (_MIX_HANDICAP if channel is None else 1)

        may_be_mixed = is_whole and turns[0].speaker is None
        return min([*speaking, None] if may_be_mixed else speaking, key=loss)

    def _phrases(self, turns: list[Segment]) -> Iterator[Segment]:
        """Cues with rough times from the mix. One ends with its sentence, or where the channel changes."""
        entries = [entry for turn in turns for entry in self.split(turn)]
        mix = Chunk(self.voices.track(None), [(0, self.voices.length)], entries)
        units = group_units(entries, self.method.tokenizer, self.tally)
        times = AnchorSearch(self.method_for([mix]), units, mix).anchors()
        fill_times(times, units, mix.seconds)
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

    def _openings(self, channel: int | None) -> list[EncoderOutput]:
        if channel not in self._encoded_openings:
            runs = gather_stretches(self.voices.speech(channel), _WINDOW_SECONDS)[:_JUDGED_WINDOWS]
            chunks = (Chunk(self.voices.track(channel), run) for run in runs)
            self._encoded_openings[channel] = [self.method.encode([chunk]) for chunk in chunks]
        return self._encoded_openings[channel]

    def _cue_loss(self, cue: Segment, channel: int | None) -> float:
        start, end = segment_span(cue, self.voices.length)
        chunk = Chunk(self.voices.track(channel), [(start, min(end, start + _WINDOW_SECONDS * SAMPLE_RATE))])
        return self._loss([cue], self.method.encode([chunk]))

    def _loss(self, segments: Sequence[Segment], encoded: EncoderOutput) -> float:
        tokenizer = self.method.tokenizer
        entries = self.split(Segment(" ".join(segment.text for segment in segments[:_JUDGED_TOKENS])))
        ids = tokenizer.subwords(entries[:_JUDGED_TOKENS]).ids[:_JUDGED_TOKENS]
        return float(self.method.network.losses(encoded, tokenizer, ids).mean())


def shifted(cue: Segment, seconds: float) -> Segment:
    if cue.end_s is None or not seconds:
        return cue
    return replace(cue, start_s=max(0, (cue.start_s or 0) + seconds), end_s=max(0, cue.end_s + seconds))
