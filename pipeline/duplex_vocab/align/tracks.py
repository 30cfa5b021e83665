"""From a recording to pieces: which channels are heard, and with what text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from duplex_vocab.align.channels import ChannelChooser
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.chunks import (
    SAMPLE_RATE,
    Piece,
    Provenance,
    count_words,
    join_segments,
    segment_span,
)
from duplex_vocab.align.transcribing import Transcriber
from duplex_vocab.align.transcript import Entry, split_entries
from duplex_vocab.align.voices import Voices, splice
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.cleaning import Cleaner
from duplex_vocab.corpora.manifest import ReadOptions

# A cue's own speech often runs a little past its times.
_CUE_SLACK = round(0.4 * SAMPLE_RATE)

# Each channel's segments, by the channel's index, or under None for the mix.
Tracks = dict[int | None, list[Segment]]


@dataclass
class Cutter:
    """Cuts the recordings of one source."""

    options: ReadOptions
    # For rough times and losses only.
    method: PreciseMethod
    transcriber: Transcriber
    piece_seconds: float
    fits: Callable[[Sequence[Entry]], bool]
    tally: Tally

    def tracks(self, recording: Recording, voices: Voices) -> Tracks:
        """The channels to hear. One without words is to be transcribed."""
        count, segments = len(voices.audio), recording.segments
        only = self.options.channel - 1 if isinstance(self.options.channel, int) else None
        is_stated = any(segment.channel is not None for segment in segments)
        if only is not None and only >= count:
            self._drop("words_on_a_missing_channel", segments)
            self.tally.warn(
                f"{recording.name} has {count} channel(s), so channel {only + 1} cannot be heard."
            )
            return {}
        if count == 1 or self.options.channel == "mix":
            return {only: segments}
        if not is_stated and not voices.channels_differ():
            if self.options.transcribe and only is None:
                self.tally.warn(
                    "Where a recording's channels carry the same sound, it was heard once, mixed."
                )
            return {only: segments}
        if not is_stated:
            chooser = ChannelChooser(self.method, voices, only, self.tally, self.options.reserve)
            # Tags say nothing of whose channel is whose. Without times, only their order places them.
            speakers = {each.speaker for each in segments if self.count_words([each])}
            said, tags = list[Segment](), list[Segment]()
            for each in segments:
                is_said = each.speaker in speakers if each.end_s is None else self.count_words([each])
                (said if is_said else tags).append(each)
            said = chooser.assign(said)
            segments = said + [chooser.for_tags(cue, said) for cue in tags]
        tracks: Tracks = {channel: [] for channel in range(count) if only in (None, channel)}
        for segment in segments:
            if segment.channel in tracks:
                tracks[segment.channel].append(segment)
            else:
                exists = segment.channel in range(count)
                self._drop("words_on_another_channel" if exists else "words_on_a_missing_channel", [segment])
        return tracks

    def with_transcript(
        self, recording: Recording, voices: Voices, origin: Provenance, segments: list[Segment]
    ) -> Iterator[tuple[Provenance, Piece]]:
        samples = voices.samples(origin.channel)
        tag_cues = [
            cue for cue in recording.segments if cue.end_s is not None and not self.count_words([cue])
        ]
        parted = partial(self._is_parted, [*recording.dropped_cues, *tag_cues], voices, origin)
        # The stated channels of a mix overlap in time, so they are not joined.
        for stated in dict.fromkeys(segment.channel for segment in segments):
            own = [segment for segment in segments if segment.channel == stated]
            language = self.method.speller.language
            for piece in join_segments(
                own,
                samples,
                language,
                self.piece_seconds,
                self.fits,
                parted,
                self.tally,
                self.options.reserve,
            ):
                yield origin, piece

    def transcribed(
        self, voices: Voices, origin: Provenance, advance: Callable[[float], object]
    ) -> Iterator[tuple[Provenance, Piece]]:
        samples = voices.samples(origin.channel)
        clean = Cleaner(self.options, self.tally, "transcribed_pieces")
        for stretches, written in self.transcriber.transcribe(voices, origin.channel, self.tally, advance):
            if text := clean(written):
                entries = split_entries(Segment(text), self.method.speller.language, self.options.reserve)
                yield replace(origin, stretches=stretches), Piece(entries, splice(samples, stretches))

    def _is_parted(
        self, wordless: Sequence[Segment], voices: Voices, origin: Provenance, start: int, end: int
    ) -> bool:
        """Whether speech without words lies between two cues. It would draw their words to itself."""
        spans = (segment_span(cue, voices.audio.shape[1]) for cue in wordless)
        has_dropped_cue = any(start < (first + last) // 2 < end for first, last in spans)
        if origin.method == "precise":
            return has_dropped_cue or voices.has_speech(origin.channel, start + _CUE_SLACK, end - _CUE_SLACK)
        if has_dropped_cue:
            self.tally.warn(
                "The method reference joins cues across a dropped one, such as [inaudible], whose speech can "
                "draw their words to itself. The method precise does not."
            )
        return False

    def count_words(self, segments: Sequence[Segment]) -> int:
        language, reserve = self.method.speller.language, self.options.reserve
        return sum(count_words(split_entries(segment, language, reserve)) for segment in segments)

    def _drop(self, reason: str, segments: Sequence[Segment]) -> None:
        self.tally.drop(reason, self.count_words(segments))
