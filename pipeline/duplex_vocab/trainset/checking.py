"""The one check of a recording: do each channel's words match its sound? What does not is repaired or cut.

docs/training-moshi.md states the rules. The thresholds were chosen with `benchmarks/faults.py --tuning`.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import compress
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, NamedTuple

from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stretches import (
    Seconds,
    duration,
    merged,
    shared,
    touches,
    widened,
    without,
    without_words,
)
from duplex_vocab.align.voices import PAD_MS, SAMPLE_RATE, Voices
from duplex_vocab.core.errors import SECONDS
from duplex_vocab.core.records import Recording, Segment, Stream, Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.text.languages import own_scripts, script_share
from duplex_vocab.text.words import is_word
from duplex_vocab.trainset.speakers import (
    Division,
    channel_of,
    channels_by_sound,
    divide_mono,
    second_speakers,
    turns_of,
)

if TYPE_CHECKING:
    from duplex_vocab.align.aligner import Aligner

# Raise it when a result changes. Stored results hold Whisper's work, so they outlive other changes of code.
VERSION = 5
# In seconds: how far a word may lie from its sound, and the pause that ends a turn.
_SLACK, _PAUSE = 0.3, 1.0
# Speech without words up to this length is a laugh or a hum. Words over mere noise may last as long.
_BRIEF_SECONDS = 1.5
# Fewer words in silence are a recogniser's invention. This many are a turn that the audio lacks.
_MISSING_TURN_WORDS = 3
# With this share of a channel at fault, none of its words is trusted. The sound alone shows fewer faults.
_DISTRUSTED_SHARE, _DISTRUSTED_SHARE_WITHOUT_WHISPER = 0.5, 0.2
# Whisper hears given timings in blocks of words: one in four at first, and all if one of those fails.
_BLOCK_WORDS, _SAMPLED_EVERY = 40, 4
# Given onsets are wrong if they lie this many seconds from Whisper's, where it hears the words clearly.
_DRIFT_SECONDS, _JUDGED_WORDS, _CLEAR_RATIO = 0.2, 4, 0.6
# Above this loss ratio, losses do not tell a wrong transcript from a language that is hard to hear.
_DEAF_RATIO = 0.8
# A word's surprise is how far Whisper's attention strays from it: about 1.5 on its own speech and 4 on other.
# The bar lies in this range, by how hard the channel is. Whisper's own text is doubted sooner.
_ASTRAY, _ASTRAY_IF_TRANSCRIBED, _STRAYING = (3.4, 3.7), (2.7, 3.4), 3.0
# The aligner's mismatch above which a whole piece is wrong, and below which doubted words are believed again.
_SURE_MISMATCH, _FITTING_MISMATCH = 0.85, 0.7
# The evidence that makes a run of words wrong, and the most that one word gives.
_ENOUGH_EVIDENCE, _MOST_EVIDENCE = 15, 6
# Doubted words stay if Whisper writes this share of their letters. Unrelated text shares about a third.
_ALIKE = 0.5
_OF_THE_TRANSCRIPT = ("wrong_words", "wrong_times", "words_without_speech", "loop")
# What the aligner adds to its records for this check alone.
_EVIDENCE = ("word_losses", "word_surprises", "surprise", "drift_s")


class Fault(NamedTuple):
    # A key of REASONS.
    reason: str
    start_s: float
    end_s: float
    # Otherwise the stretch is to be cut out.
    is_repaired: bool = True


@dataclass
class CheckedChannel:
    """A channel after its check, as it would be Moshi's."""

    # From 1. None is the whole of a recording with one speaker.
    number: int | None
    streams: list[Stream]
    faults: list[Fault] = field(default_factory=list)
    # Where it holds only the other speaker.
    others: list[Seconds] = field(default_factory=list)
    # Where another channel has speech, with or without words.
    others_speech: list[Seconds] = field(default_factory=list)
    # Whether it is one speaker's turns of a mono recording.
    is_divided: bool = False
    dead: list[Seconds] = field(default_factory=list)
    other_language: str | None = None
    words_from: str = ""
    speech_with_words: float | None = None
    overlap: float | None = None
    mismatch: float | None = None


def words_of(streams: Iterable[Stream]) -> list[Word]:
    """In order of onset, without lone punctuation."""
    words = (word for stream in streams for word in stream.words if is_word(word[0]))
    return sorted(words, key=lambda word: word[1])


def spans_of(words: Iterable[Word]) -> list[Seconds]:
    """Some timings have no ends, and some let a word run on to the next, so lengths go by the letters too."""
    return merged(
        (start, min(end, start + 1 + 0.15 * len(text)) if end > start else start + 0.08 * len(text))
        for text, start, end in words
    )


def _with_words(stream: Stream, is_kept: Callable[[Word], bool]) -> Stream:
    kept = list(map(is_kept, stream.words))
    by_word = {key: list(compress(own, kept)) for key, own in stream.extra.items() if key in _EVIDENCE[:2]}
    return replace(stream, words=list(compress(stream.words, kept)), extra=stream.extra | by_word)


def without_words_in(streams: Iterable[Stream], stretches: Iterable[Seconds]) -> list[Stream]:
    removed = merged(stretches)
    left = (_with_words(stream, lambda word: not touches(removed, word[1], word[1])) for stream in streams)
    return [stream for stream in left if stream.words]


def extent(stream: Stream) -> Seconds:
    return min(word[1] for word in stream.words), max(max(word[1:]) for word in stream.words)


def speaker_of(stream: Stream) -> str | None:
    """A stated channel goes first, since it says who is Moshi."""
    number = channel_of(stream)
    return stream.speaker if number is None else f"channel {number}"


def _letters(text: str) -> str:
    """Decomposed, so that a Korean syllable or an accented letter can match in part."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", text.casefold())))


def _lies_in(stretches: list[Seconds], word: Word) -> bool:
    middle = (word[1] + word[2]) / 2
    return touches(stretches, middle, middle)


def _on_channel(stream: Stream, number: int | None) -> Stream:
    extra = {key: value for key, value in stream.extra.items() if key != "channel"}
    return replace(stream, extra=extra | ({"channel": number} if number else {}))


def _loss_ratio(pieces: Iterable[Stream]) -> float | None:
    """The words' loss under their sound over their loss under silence. Sound does not help wrong words."""
    losses = [pair for piece in pieces for pair in piece.extra.get("word_losses", ())]
    heard, unheard = (sum(pair[side] for pair in losses) for side in (0, 1))
    return heard / unheard if unheard else None


def misfits(pieces: list[Stream]) -> Iterator[Fault]:
    """Where one channel's words are not those of its sound. The channel itself sets the standard."""
    if (usual := _loss_ratio(pieces)) is None:
        return
    runs = list(_astray(pieces, *_ASTRAY))
    if usual < _DEAF_RATIO:
        # Halfway between this channel's ratio and that of wrong words. Two weak signs make a strong one.
        bar, losses = (max(usual, 0.3) + 1) / 2, _evidence(pieces, "word_losses")
        surprises = dict(_evidence(pieces, "word_surprises"))
        runs += _high_runs(
            (word, heard - bar * unheard + _weight(word) * (surprises.get(word, 0) - _STRAYING))
            for word, (heard, unheard) in losses
        )
    judged = (piece for piece in pieces if len(piece.words) >= _JUDGED_WORDS)
    runs += [piece.words for piece in judged if piece.extra.get("mismatch", 0) > _SURE_MISMATCH]
    words = sorted({word for run in runs for word in run}, key=lambda word: word[1])
    for first, last in merged(((start, max(start, end)) for _, start, end in words), _PAUSE):
        texts = [text for text, start, _ in words if first <= start <= last]
        yield Fault("loop" if 3 * len(set(texts)) <= len(texts) else "wrong_words", first, last)
    for piece in pieces:
        drifts = piece.extra.get("drift_s", 0) > _DRIFT_SECONDS and len(piece.words) >= _JUDGED_WORDS
        if drifts and (_loss_ratio([piece]) or 1) < _CLEAR_RATIO:
            yield Fault("wrong_times", *extent(piece))


def _foreign(streams: list[Stream]) -> list[Seconds]:
    return [tuple(stream.extra["piece"]) for stream in streams if stream.extra.get("other_language")]


def _evidence(pieces: list[Stream], key: str) -> list[tuple[Word, Any]]:
    pairs = (pair for piece in pieces for pair in zip(piece.words, piece.extra.get(key, ()), strict=False))
    return sorted((pair for pair in pairs if pair[1]), key=lambda pair: pair[0][1])


def _weight(word: Word) -> int:
    """A longer word tells more. Its bytes are a fair length in any script."""
    return min(len(word[0].encode()), 8)


def _astray(pieces: list[Stream], lowest_bar: float, highest_bar: float) -> Iterator[list[Word]]:
    if surprises := _evidence(pieces, "word_surprises"):
        bar = min(max(lowest_bar, fmean(own for _, own in surprises) + 0.6), highest_bar)
        yield from _high_runs((word, _weight(word) * (own - bar)) for word, own in surprises)


def _high_runs(scored: Iterable[tuple[Word, float]]) -> Iterator[list[Word]]:
    """The runs of words whose scores add up to enough evidence."""
    run, length, total, best = list[Word](), 0, 0.0, 0.0
    for word, score in [*scored, (("", 0, 0), -math.inf)]:
        run.append(word)
        total += min(score, _MOST_EVIDENCE)
        if total > best:
            best, length = total, len(run)
        if total <= max(0, best - _ENOUGH_EVIDENCE):
            if best >= _ENOUGH_EVIDENCE:
                yield run[:length]
            run, total, best = [], 0, 0


@dataclass
class RecordingCheck:
    recording: Recording
    voices: Voices
    # Without Whisper the words are checked by the sound alone, and whatever is wrong is cut.
    whisper: WhisperFiles | None
    settings: AlignSettings
    options: ReadOptions
    tally: Tally

    @cached_property
    def aligner(self) -> "Aligner | None":
        if not self.whisper:
            return None
        from duplex_vocab.align.aligner import Aligner

        return Aligner(self.whisper, self.settings, self.options, self.tally, evidence=True)

    def run(self, given: list[Stream], main: Sequence[int]) -> list[CheckedChannel]:
        """Every channel. Given timings are checked on the `main` channels, and elsewhere if those fail."""
        streams = [stream for stream in given or self.aligned(self.recording.segments) if stream.words]
        recorded = self.voices
        division = None if recorded.channels_differ() else self._divide(streams)
        if division:
            self.voices = division.voices
        channels = self._by_turns(streams, division) if division else self._by_sound(streams, bool(given))
        checks = [ChannelCheck(self, channel, bool(given)) for channel in channels]
        # Words that found no channel, or no time.
        stated = sum(len(_letters(each.text)) for each in self.recording.segments) / 2
        if given:
            stated = 0.9 * sum(len(_letters(text)) for text, _, _ in words_of(given))
        has_strays = (
            sum(len(_letters(word[0])) for check in checks for word in check.words) < stated and not division
        )
        for check in sorted(checks, key=lambda check: check.channel.number not in main):
            is_needed = not given or check.channel.number in (None, *main)
            if is_needed or has_strays or any(each.is_distrusted for each in checks):
                check.judge()
        is_doubted = has_strays or any(check.is_distrusted for check in checks)
        for check in checks:
            if is_doubted and not check.words:  # a wrong transcript's words may all have gone to the other
                check.distrust()
        if is_doubted and not division:
            checks = self._timed_afresh(streams, checks, has_strays)
        elif not given:
            for check in checks:
                check.channel.faults += self._missing_turns(streams)
        for check in checks:
            check.repair()
            check.channel.dead = recorded.dead(0 if division else check.index or 0)
        channels = [check.channel for check in checks]
        for stream in (stream for channel in channels for stream in channel.streams):
            stream.extra = {key: value for key, value in stream.extra.items() if key not in _EVIDENCE}
        if division:
            self._mark_division(division, channels)
        return channels

    def aligned(self, segments: list[Segment]) -> list[Stream]:
        if not segments or not self.aligner:
            return []
        return self.aligner.align(replace(self.recording, segments=segments), self.voices)

    def _divide(self, streams: list[Stream]) -> Division | None:
        labelled = [replace(stream, speaker=speaker_of(stream)) for stream in streams]
        return divide_mono(self.recording.turns or turns_of(labelled), self.voices)

    def _by_turns(self, streams: list[Stream], division: Division) -> list[CheckedChannel]:
        channels = []
        for number, speaker in enumerate(division.speakers, 1):
            own = [
                each
                for each in streams
                if speaker_of(each) == speaker or speaker_of(each) not in division.speakers
            ]
            own = [_with_words(stream, partial(_lies_in, division.held[number - 1])) for stream in own]
            own = [_on_channel(stream, number) for stream in own if stream.words]
            channels.append(CheckedChannel(number, own, others=division.others(number), is_divided=True))
        held_words = sum(len(words_of(channel.streams)) for channel in channels)
        self.tally.drop("words_in_the_other_speakers_turn", len(words_of(streams)) - held_words)
        return channels

    def _by_sound(self, streams: list[Stream], is_given: bool) -> list[CheckedChannel]:
        if not self.voices.channels_differ():
            return [CheckedChannel(None, [_on_channel(stream, None) for stream in streams])]
        channels = {
            index + 1: CheckedChannel(index + 1, [], others=self.voices.echo(index))
            for index in range(self.voices.channel_count)
        }
        numbers = channels_by_sound(streams, self.voices) if is_given else map(channel_of, streams)
        for stream, number in zip(streams, numbers, strict=True):
            if number is None:
                self.tally.drop("words_on_no_one_channel", len(words_of([stream])))
                continue
            channels[number].streams.append(_on_channel(stream, number))
            if (stated := channel_of(stream)) not in (None, number):
                for each in channels.keys() & {stated, number}:
                    channels[each].faults.append(Fault("wrong_channel", *extent(stream)))
        for channel in channels.values():
            channel.faults += [Fault("echo", *stretch) for stretch in channel.others]
        return list(channels.values())

    def _timed_afresh(
        self, streams: list[Stream], checks: list["ChannelCheck"], has_strays: bool
    ) -> list["ChannelCheck"]:
        """The words may be right, and only their times or channels wrong."""
        untimed = [Segment(each.text, speaker=each.speaker) for each in self.recording.segments] or [
            Segment(" ".join(text for text, _, _ in stream.words), speaker=speaker_of(stream))
            for stream in sorted(streams, key=extent)
        ]
        if untimed == self.recording.segments or not any(check.aligner for check in checks):
            return checks
        better = []
        for old, channel in zip(checks, self._by_sound(self.aligned(untimed), False), strict=True):
            new = ChannelCheck(self, channel, is_given=False)
            if old.is_distrusted or has_strays:
                new.judge()
                others = {each.speaker for each in streams if channel_of(each) not in (None, channel.number)}
                for stream in channel.streams:
                    reason = "wrong_channel" if stream.speaker in others else "wrong_times"
                    channel.faults.append(Fault(reason, *extent(stream)))
            fits = channel.mismatch is not None and channel.mismatch < _FITTING_MISMATCH
            better.append(new if fits and not new.is_distrusted else old)
        return better

    def _missing_turns(self, streams: list[Stream]) -> list[Fault]:
        """Cues that got no word, since the audio is silent there or has ended."""
        shift = next((stream.extra.get("shifted_s", 0) for stream in streams), 0)
        cues = [
            (cue.start_s + shift, cue.end_s + shift)
            for cue in self.recording.segments
            if cue.start_s is not None and cue.end_s is not None and cue.end_s - cue.start_s > _PAUSE
        ]
        sounds = merged([*spans_of(words_of(streams)), *self.voices.sounding(None)]) if cues else []
        return [
            Fault("words_without_speech", start, end, False)
            for start, end in cues
            if not touches(sounds, start + _SLACK, end - _SLACK)
        ]

    def _mark_division(self, division: Division, channels: list[CheckedChannel]) -> None:
        # Turns that come from a faulty transcript do not show who speaks, so new words cannot mend them.
        doubted = [
            fault._replace(is_repaired=False)
            for channel in channels
            for fault in channel.faults
            if fault.reason in ("wrong_words", "loop") and not self.recording.turns
        ]
        unclear = [Fault("overlap_in_mono", *stretch, False) for stretch in division.unclear]
        for channel in channels:
            channel.faults += [*doubted, *unclear, Fault("split_by_turns", 0, self.voices.seconds)]


class ChannelCheck:
    """`judge` finds the words that do not match the sound, and `repair` gives all speech its words."""

    def __init__(self, whole: RecordingCheck, channel: CheckedChannel, is_given: bool) -> None:
        self.whole, self.voices, self.channel, self.is_given = whole, whole.voices, channel, is_given
        self.index = None if channel.number is None else channel.number - 1
        self.words = words_of(channel.streams)
        self.is_judged = self.is_distrusted = False
        # Where words are to go.
        self.wrong: list[Fault] = []

    @cached_property
    def sound(self) -> list[Seconds]:
        return self.voices.sounding(self.index)

    @cached_property
    def is_undetected(self) -> bool:
        """Whether the words start and stop with a sound that the voice detector does not take for speech."""
        said = spans_of(self.words)
        if not said or duration(shared(said, self.voices.spoken(self.index))) > duration(said) / 2:
            return False
        sound = shared(self.sound, [(said[0][0], said[-1][1])])
        said = shared(said, [(0, self.sound[-1][1])]) if sound else []
        return duration(shared(sound, said)) > 0.75 * duration([*sound, *said])

    @cached_property
    def speech(self) -> list[Seconds]:
        return self.sound if self.is_undetected else self.voices.spoken(self.index)

    @property
    def aligner(self) -> "Aligner | None":
        return self.whole.aligner if self.speech and not self.is_undetected else None

    def judge(self) -> None:
        self.is_judged = True
        if self.aligner:
            self.channel.other_language = self.aligner.other_language(self.voices, self.index)
        if self.channel.other_language or not self.words:
            return
        self.wrong = list(self._without_speech())
        self.wrong += self._by_whisper()
        faulty = [fault[1:3] for fault in self.wrong if fault.reason in _OF_THE_TRANSCRIPT]
        said = spans_of(self.words)
        share = _DISTRUSTED_SHARE if self.aligner else _DISTRUSTED_SHARE_WITHOUT_WHISPER
        # Where the other words still cover the speech, it is the audio that lacks something.
        uncovered = without_words(self.speech, without(said, faulty))
        is_faulty = duration(shared(said, faulty)) > share * duration(said)
        if is_faulty and duration(uncovered) > share * duration(self.speech) / 2:
            loops = [fault[1:3] for fault in self.wrong if fault.reason == "loop"]
            self.distrust("loop" if duration(loops) > duration(faulty) / 2 else "wrong_words")

    def distrust(self, reason: str = "wrong_words") -> None:
        self.is_distrusted = True
        self.wrong = [Fault(reason, 0, SECONDS)]

    def _without_speech(self) -> Iterator[Fault]:
        near_sound, near_speech = widened(self.sound, _SLACK), widened(self.speech, _SLACK)
        echo = merged(self.channel.others)
        runs: list[list[Word]] = [[]]
        for word in self.words:
            _, start, end = word
            if _lies_in(echo, word) and not touches(self.speech, start, end):
                yield Fault("wrong_channel", start, end)
            elif not touches(near_speech, start, end):
                if runs[-1] and start - runs[-1][-1][2] > _PAUSE:
                    runs.append([])
                runs[-1].append(word)
            elif runs[-1]:
                runs.append([])
        for run in filter(None, runs):
            span = run[0][1], max(run[-1][1:])
            if duration([span]) <= _BRIEF_SECONDS and touches(near_sound, *span):
                continue
            if duration(shared([span], self._others_speech)) > duration([span]) / 2:
                yield Fault("wrong_channel", *span)
            else:
                yield Fault("words_without_speech", *span, len(run) < _MISSING_TURN_WORDS)

    @cached_property
    def _others_speech(self) -> list[Seconds]:
        indexes = [] if self.index is None else range(self.voices.channel_count)
        return merged(span for index in indexes if index != self.index for span in self.voices.spoken(index))

    def _by_whisper(self) -> list[Fault]:
        if not (aligner := self.aligner):
            return []
        pieces = self.channel.streams
        if self.is_given:
            words = words_of(without_words_in(pieces, (fault[1:3] for fault in self.wrong)))
            blocks = [words[at : at + _BLOCK_WORDS] for at in range(0, len(words), _BLOCK_WORDS)]
            sample = blocks if len(blocks) <= _SAMPLED_EVERY else [*blocks[:-1:_SAMPLED_EVERY], blocks[-1]]
            hear = partial(aligner.check, self.whole.recording, self.voices, self.index)
            pieces = [piece for block in sample for piece in hear(block)]
            if self.wrong or any(misfits(pieces)):
                pieces += [piece for block in blocks if block not in sample for piece in hear(block)]
        if judged := [piece for piece in pieces if "mismatch" in piece.extra]:
            mean = fmean((each.extra["mismatch"] for each in judged), [len(each.words) for each in judged])
            self.channel.mismatch = round(mean, 3)
        self.channel.faults += [
            Fault("wrong_times", *extent(each)) for each in pieces if each.extra.get("shifted_s")
        ]
        faults = (self._second_opinion(aligner, fault) for fault in misfits(pieces))
        return [
            Fault(fault.reason, *self._whole_speech(fault.start_s, fault.end_s)) for fault in faults if fault
        ]

    def _second_opinion(self, aligner: "Aligner", fault: Fault) -> Fault | None:
        """Whisper's words are often the worse ones, so words stay if it writes much the same there."""
        if fault.reason != "wrong_words":
            return fault
        span = fault.start_s, fault.end_s
        heard = self._hear(aligner, widened([self._whole_speech(*span)], _SLACK))
        own = [word for word in self.words if span[0] <= word[1] <= span[1]]
        new = [word for word in words_of(heard) if word[1] < span[1] + _SLACK and span[0] - _SLACK < word[2]]
        ours, theirs = (
            [(letter, word[1]) for word in words for letter in _letters(word[0])] for words in (own, new)
        )
        matcher = SequenceMatcher(
            None, [each[0] for each in ours], [each[0] for each in theirs], autojunk=False
        )
        if not theirs or matcher.ratio() < _ALIKE:
            return fault
        blocks = matcher.get_matching_blocks()
        # Other words have other onsets, so they are allowed more.
        drift = median(abs(ours[a + n][1] - theirs[b + n][1]) for a, b, size in blocks for n in range(size))
        return fault._replace(reason="wrong_times") if drift > 2 * _DRIFT_SECONDS else None

    def _hear(self, aligner: "Aligner", stretches: Iterable[Seconds]) -> list[Stream]:
        spans = [(max(0, round(start * SAMPLE_RATE)), round(end * SAMPLE_RATE)) for start, end in stretches]
        return aligner.transcribe(self.whole.recording, self.voices, {self.index: spans})

    def _whole_speech(self, start: float, end: float) -> Seconds:
        """A wrong word may fit by chance, so the others on its run of speech go with it."""
        return merged([(start, end), *(span for span in self.speech if span[0] < end and start < span[1])])[0]

    def repair(self) -> None:
        channel = self.channel
        if channel.other_language:
            self.whole.tally.drop("words_in_another_language", len(self.words))
            channel.streams, channel.faults = [], [Fault("other_language", 0, SECONDS, False)]
        if channel.other_language or not self.is_judged:
            return
        if self.index is not None and not self.is_distrusted:
            named = [stream for stream in channel.streams if stream.speaker != f"channel{channel.number}"]
            channel.faults += [Fault("second_speaker", *turn, False) for turn in second_speakers(named)]
        channel.streams = without_words_in(channel.streams, (fault[1:3] for fault in self.wrong))
        channel.streams += self._retimed()
        own_words = len(words_of(channel.streams))
        self.whole.tally.drop("words_that_do_not_match_their_sound", max(0, len(self.words) - own_words))
        written = self._transcribed()
        channel.streams += written
        wordless = without_words(self.speech, spans_of(words_of(channel.streams)))
        causes = [fault for fault in self.wrong if fault.is_repaired]
        cuts = [fault[1:3] for fault in channel.faults if not fault.is_repaired]
        for start, end in merged(wordless, _PAUSE):
            if duration(without(shared([(start, end)], wordless), cuts)) > _BRIEF_SECONDS:
                # A wrong stretch that could not be mended is cut for its first cause.
                reasons = (each.reason for each in causes if each.start_s < end and start < each.end_s)
                channel.faults.append(Fault(next(reasons, "speech_without_words"), start, end, False))
        channel.faults += self.wrong
        if self.words or self.is_given:
            filled = without(spans_of(words_of(written)), widened((each[1:3] for each in causes), _PAUSE))
            channel.faults += [Fault("speech_without_words", *each) for each in merged(filled, _PAUSE)]
        self._measure(own_words >= len(words_of(written)), wordless)

    def _retimed(self) -> list[Stream]:
        """The words that are right but for their times, each run in the gap that it has left."""
        late = [fault[1:3] for fault in self.wrong if fault.reason == "wrong_times"]
        late = without(late, (fault[1:3] for fault in self.wrong if fault.reason in ("wrong_words", "loop")))
        free = without(widened(late, _PAUSE), spans_of(words_of(self.channel.streams)))
        own, cues = [word for word in self.words if touches(late, word[1], word[1])], []
        for start, end in shared(free, [(0, self.voices.seconds)]):
            if text := " ".join(text for text, onset, _ in own if start <= onset < end):
                cues.append(Segment(text, start, end, channel=self.index))
        return self.whole.aligned(cues)

    def _transcribed(self) -> list[Stream]:
        said = spans_of(words_of(self.channel.streams))
        wordless = without_words(self.speech, said)
        if not wordless or not (aligner := self.aligner):
            return []
        if aligner.heard_as:
            if self.is_given or self.whole.recording.segments:
                return []  # they would be the words of that other language
            self.whole.tally.warn(
                f"Some recordings were transcribed as {aligner.heard_as}. Unless the model was tuned on "
                "their own language, they have that other language's words."
            )
        # With the edges of their sound, but none of a word that is there already.
        stretches = without(widened(wordless, _SLACK + PAD_MS / 1000), said)
        heard = self._hear(aligner, (span for span in stretches if touches(wordless, *span)))
        skipped = merged(without_words(wordless, spans_of(words_of(heard))), _PAUSE)
        for span in (span for span in skipped if duration([span]) > _BRIEF_SECONDS):
            if again := self._hear(
                aligner, turn := shared(stretches, widened([self._whole_speech(*span)], _SLACK))
            ):
                heard = [*without_words_in(heard, turn), *(each for each in heard if not each.words), *again]
        # Among other speech, Whisper translates or spells out a foreign turn. Alone, it names the language.
        doubted = [
            self._whole_speech(run[0][1], run[-1][2]) for run in _astray(heard, *_ASTRAY_IF_TRANSCRIBED)
        ]
        foreign = _foreign(heard) + self._foreign_alone(aligner, merged(doubted))
        if foreign:
            foreign += self._foreign_alone(aligner, without(merged(wordless, _PAUSE), foreign))
        turns = merged(shared(wordless, foreign), _PAUSE)
        self.channel.faults += [Fault("other_language", *turn, False) for turn in turns]
        # A language that Whisper knows poorly may come out in Latin letters.
        scripts = own_scripts(aligner.language)
        return [
            stream
            for stream in without_words_in(heard, foreign)
            if script_share("".join(text for text, _, _ in stream.words), scripts) > 0.25
        ]

    def _foreign_alone(self, aligner: "Aligner", turns: list[Seconds]) -> list[Seconds]:
        return [span for turn in turns for span in _foreign(self._hear(aligner, widened([turn], _SLACK)))]

    def _measure(self, is_mostly_own: bool, wordless: list[Seconds]) -> None:
        channel = self.channel
        channel.others_speech = self._others_speech
        if channel.streams:
            own = "given" if self.is_given else "aligned"
            channel.words_from = own if is_mostly_own else "transcribed"
        if self.speech:
            channel.speech_with_words = round(1 - duration(wordless) / duration(self.speech), 4)
        if self.speech and self.index is not None and not channel.is_divided:
            both = duration(shared(self.speech, self._others_speech))
            channel.overlap = round(both / duration([*self.speech, *self._others_speech]), 4)
