"""Recordings in, timings out: the model, a method, and the steps between."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Literal

import numpy as np
import torch

from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.align.chunks import (
    Chunk,
    CueSpan,
    Provenance,
    Timed,
    chunk_streams,
    gather_stretches,
    join_cues,
    ordered_cues,
    segment_span,
)
from duplex_vocab.align.layers import has_fast_int8
from duplex_vocab.align.locating import TranscriptLocator, shifted
from duplex_vocab.align.longform import divide, openings
from duplex_vocab.align.methods import SHIPPED_PROFILES, PreciseMethod, Profile, ReferenceMethod, find_profile
from duplex_vocab.align.network import GPU_LANES, Batcher, Whisper
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import count_gpus
from duplex_vocab.align.stretches import Span
from duplex_vocab.align.transcribing import Transcriber, Written, halves, missed
from duplex_vocab.align.transcript import Entry, WhisperTokenizer, count_words, split_entries
from duplex_vocab.align.voices import PAD_MS, SAMPLE_RATE, Voices
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import current_worker
from duplex_vocab.core.records import Recording, Segment, Stream, Word
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.cleaning import Cleaner
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.text.languages import resolve_language

# Chunks wait until this much audio is at hand, and are then sorted into batches by length.
_SORTING_SECONDS = {"cpu": 300, "cuda": 3600}
_PROFILE_CHUNKS = 4
# From peak to peak: the dither of 16-bit audio.
_SILENCE = 1e-4
# In samples. A cue's own speech often runs a little past its times.
_CUE_SLACK = round(0.4 * SAMPLE_RATE)
_SHORTEST_STRETCH = round(0.2 * SAMPLE_RATE)
# The method reference cuts its chunks as PolyPlex does.
_REFERENCE_GAP, _REFERENCE_MARGIN = SAMPLE_RATE, round(0.3 * SAMPLE_RATE)
_AROUND_GIVEN_WORDS = SAMPLE_RATE
_LANGUAGE_SECONDS = 7

Hearing = Literal["first", "halved", "alone"]


def load_model(whisper: WhisperFiles, settings: AlignSettings) -> tuple[Whisper, Batcher]:
    """A worker keeps the last one that it loaded."""
    worker, precision = current_worker(), settings.precision_for(whisper.name)
    key, on_gpu = (whisper.fingerprint, settings.device, precision), settings.device == "cuda"
    if key not in worker.kept.get("whisper", {}):
        if precision == "int8" and (on_gpu or not has_fast_int8()):
            raise InputError(
                "The precision int8 runs only on an x86 CPU with AVX2", "Use the precision float32."
            )
        worker.kept["whisper"] = {}  # the last model's memory is free before the next one loads
        device = torch.device("cuda", worker.slot % count_gpus()) if on_gpu else torch.device("cpu")
        network = Whisper(whisper, device, precision)
        lanes = GPU_LANES if on_gpu else worker.cores
        worker.kept["whisper"][key] = network, Batcher(network, max(8, len(whisper.alignment_heads)), lanes)
    model: tuple[Whisper, Batcher] = worker.kept["whisper"][key]
    return model


class Aligner:
    """For speech in `options.language`. With `evidence`, records get `word_losses` and `word_surprises`."""

    def __init__(
        self,
        whisper: WhisperFiles,
        settings: AlignSettings,
        options: ReadOptions,
        tally: Tally,
        evidence: bool = False,
    ) -> None:
        self.settings, self.options, self.tally, self.evidence = settings, options, tally, evidence
        self.network, self.batcher = load_model(whisper, settings)
        self.language = language = resolve_language(options.language or "")
        self.heard_as, self.is_precise = settings.heard_as.get(language.code), settings.method == "precise"
        # Only Whisper's language token changes: the script and the word breaks stay the language's own.
        spoken = replace(language, code=self.heard_as or language.code)
        self.tokenizer = WhisperTokenizer(whisper, spoken, for_reference=not self.is_precise)
        self.fits = self.tokenizer.fits_as_letters if self.is_precise else self.tokenizer.fits_as_subwords
        self.transcriber = Transcriber(self.network, self.tokenizer, judges_language=not self.heard_as)
        # Without a shipped profile each aligner finds its own, so that no shard depends on another.
        self.has_profile = whisper.name in SHIPPED_PROFILES
        rough = Profile(dict.fromkeys(whisper.alignment_heads, 0), full_window=True)
        self.precise = PreciseMethod(self.network, self.tokenizer, SHIPPED_PROFILES.get(whisper.name, rough))
        self.method = self.precise if self.is_precise else ReferenceMethod(self.network, self.tokenizer)
        self._blank = Stream("", language.code, [], model=whisper.name, method=settings.method)
        self._clean, self._cleaning = Cleaner(options, tally, "transcribed_chunks"), Lock()

    def run(self, recordings: Iterable[Recording]) -> Iterator[Stream]:
        """All that `align` does, in the order of the recordings. Batches run across them."""
        chunks = (
            chunk
            for recording, voices in self._decoded(recordings)
            for chunk in self._chunks(recording, voices, self.settings.transcribe)
        )
        return (stream for stream in self._streams(chunks) if stream.words)

    def align(self, recording: Recording, voices: Voices) -> list[Stream]:
        """Times the recording's transcript, and transcribes nothing."""
        return list(self._streams(self._chunks(recording, voices, transcribes=False)))

    def transcribe(
        self, recording: Recording, voices: Voices, spans: Mapping[int | None, Sequence[Span] | None]
    ) -> list[Stream]:
        """The speech of these channels, all of it or within spans of samples.

        A window in another language gives a stream without words, with the key `other_language`.
        """
        windows = (self._windows(self._origin(recording, each), voices, spans[each]) for each in spans)
        return list(self._streams(window for each in windows for window in each))

    def check(
        self, recording: Recording, voices: Voices, channel: int | None, words: Sequence[Word]
    ) -> list[Stream]:
        """Words, in order, as streams that keep their times. `drift_s` is how far Whisper's differ."""
        chunks = list(self._around(words, self._origin(recording, channel), voices))
        checked = []
        for (_, given), streams in zip(chunks, self._timed([chunk for chunk, _ in chunks]), strict=True):
            if len(streams) == 1 and len(streams[0].words) == len(given):
                drift = np.median([abs(a[1] - b[1]) for a, b in zip(streams[0].words, given, strict=True)])
                extra = streams[0].extra | {"drift_s": round(float(drift), 3)}
                checked.append(replace(streams[0], words=given, extra=extra))
        return checked

    def other_language(self, voices: Voices, channel: int | None) -> str | None:
        """Whisper's code, if the channel's middle and one of its ends are surely in another language."""
        if not self.transcriber.judges_language:
            return None
        runs = gather_stretches(voices.speech(channel, _LANGUAGE_SECONDS), _LANGUAGE_SECONDS)
        runs = [run for run in runs if 2 * np.diff(run).sum() > _LANGUAGE_SECONDS * SAMPLE_RATE] or runs

        def language_of(run: list[Span]) -> str | None:
            chunks = [Chunk(voices.track(channel), run)]
            return self.transcriber.identify(chunks, self.transcriber.encode(chunks))[1][0]

        found = language_of(runs[len(runs) // 2]) if runs else None
        return found if found and (language_of(runs[0]) or language_of(runs[-1])) else None

    def _decoded(self, recordings: Iterable[Recording]) -> Iterator[tuple[Recording, Voices]]:
        """Decodes ahead while the model works. Audio that cannot be read is counted and left out."""
        lanes = GPU_LANES if self.settings.device == "cuda" else 1
        queue, remaining = deque[tuple[Recording, Future]](), iter(recordings)
        with ThreadPoolExecutor(lanes) as decoder:
            while True:
                while len(queue) <= lanes and (recording := next(remaining, None)):
                    queue.append((recording, decoder.submit(recording.load_audio, SAMPLE_RATE)))
                if not queue:
                    return
                recording, decoding = queue.popleft()
                try:
                    voices = Voices(decoding.result())
                except InputError as error:
                    self.tally.drop("corrupt_clips")
                    self._drop("words_of_corrupt_clips", recording.segments)
                    self.tally.warn(f"Skipped: {private(error)}")
                    continue
                yield recording, voices

    def _origin(self, recording: Recording, channel: int | None, shift: float = 0) -> Provenance:
        audio = recording.file if self.settings.transcribe else None
        extra = {"audio": audio, "heard_as": self.heard_as, "shifted_s": shift}
        return Provenance(recording.name, recording.group, channel, extra)

    def _chunks(self, recording: Recording, voices: Voices, transcribes: bool) -> Iterator[Chunk]:
        locator = TranscriptLocator(self.precise, self._profiled, voices, self._split, self.tally)
        shift = locator.shift(recording.segments) if self.is_precise else 0
        if shift:
            self.tally.warn(
                f"The cues of {private(recording.name)} are all {abs(shift):.1f} s "
                f"{'early' if shift > 0 else 'late'}, and were shifted to their speech."
            )
        segments = [shifted(cue, shift) for cue in recording.segments]
        wordless = [shifted(cue, shift) for cue in recording.dropped_cues]
        wordless += [cue for cue in segments if cue.end_s is not None and not self._count([cue])]
        middles = [sum(segment_span(cue, voices.length)) // 2 for cue in wordless]
        for channel, own in self._by_channel(recording.name, segments, voices, locator).items():
            origin = self._origin(recording, channel, shift)
            may_join = partial(self._may_join, voices, channel, middles)
            margin = 0 if self.is_precise else _REFERENCE_MARGIN
            # The stated channels of a mix overlap in time, so they are not joined.
            for stated in dict.fromkeys(segment.channel for segment in own):
                alike = [each for each in own if each.channel == stated]
                cues = ordered_cues(alike, voices.length, self._split, self.tally)
                for start, end, entries in join_cues(cues, may_join):
                    span = max(0, start - margin), min(voices.length, end + margin)
                    yield Chunk(voices.track(channel), [span], entries, origin)
            if transcribes and not self._count(own):
                yield from self._windows(origin, voices)

    def _by_channel(
        self, name: str, segments: list[Segment], voices: Voices, locator: TranscriptLocator
    ) -> dict[int | None, list[Segment]]:
        """The channels to hear, each by its index or as None for the mix."""
        count, wanted = voices.channel_count, self.settings.channel
        only = wanted - 1 if isinstance(wanted, int) else None
        is_stated = any(segment.channel is not None for segment in segments)
        if only is not None and only >= count:
            self._drop("words_on_a_missing_channel", segments)
            self.tally.warn(f"{private(name)} has {count} channel(s), so channel {wanted} cannot be heard.")
            return {}
        if count == 1 or wanted == "mix":
            return {only: segments}
        if not is_stated and not voices.channels_differ():
            if self.settings.transcribe and only is None:
                self.tally.warn(
                    "Where a recording's channels carry the same sound, it was heard once, mixed."
                )
            return {only: segments}
        heard: dict[int | None, list[Segment]] = {each: [] for each in range(count) if only in (None, each)}
        for segment in segments if is_stated else locator.with_channels(segments, only):
            if segment.channel in heard:
                heard[segment.channel].append(segment)
            else:
                exists = segment.channel in range(count)
                self._drop("words_on_another_channel" if exists else "words_on_a_missing_channel", [segment])
        return heard

    def _may_join(
        self, voices: Voices, channel: int | None, wordless: list[int], one: CueSpan, other: CueSpan
    ) -> bool:
        """Speech without words between two cues would draw their words to itself."""
        (start, end, entries), (next_start, next_end, more) = one, other
        if next_end - start > self.settings.piece_seconds * SAMPLE_RATE or not self.fits(entries + more):
            return False
        if not self.is_precise:
            return next_start - end <= _REFERENCE_GAP
        has_dropped_cue = any(end < middle < next_start for middle in wordless)
        return not has_dropped_cue and not voices.has_speech(
            channel, end + _CUE_SLACK, next_start - _CUE_SLACK
        )

    def _windows(
        self, origin: Provenance, voices: Voices, within: Sequence[Span] | None = None
    ) -> Iterator[Chunk]:
        stretches = voices.speech(origin.channel, self.transcriber.seconds)
        if within is not None:
            shared = ((max(a, start), min(b, end)) for a, b in stretches for start, end in within)
            stretches = [(start, end) for start, end in shared if end - start >= _SHORTEST_STRETCH]
        for run in self.transcriber.windows(stretches):
            yield Chunk(voices.track(origin.channel), run, [], origin, is_transcribed=True)

    def _around(
        self, words: Sequence[Word], origin: Provenance, voices: Voices
    ) -> Iterator[tuple[Chunk, list[Word]]]:
        """Chunks of the audio near these words, each with its words."""
        chunk, given = Chunk(voices.track(origin.channel), [], [], origin), list[Word]()
        for word in words:
            text, start, end = word
            first = max(0, round(start * SAMPLE_RATE) - _AROUND_GIVEN_WORDS)
            last = min(
                voices.length, round(min(max(start, end), start + 2) * SAMPLE_RATE) + _AROUND_GIVEN_WORDS
            )
            if first >= last or text in self.options.reserve:
                continue
            entry = Entry(text, not self.language.unspaced)
            is_full = chunk.length + last - first > self.settings.piece_seconds * SAMPLE_RATE
            if given and (is_full or not self.fits([*chunk.entries, entry])):
                yield chunk, given
                chunk, given = replace(chunk, stretches=[], entries=[]), []
            if given and first <= chunk.stretches[-1][1]:
                first, earlier_last = chunk.stretches.pop()
                last = max(last, earlier_last)
            chunk.stretches.append((first, last))
            chunk.entries.append(entry)
            given.append(word)
        if given:
            yield chunk, given

    def _streams(self, chunks: Iterable[Chunk]) -> Iterator[Stream]:
        for waiting in _gathered(chunks, _SORTING_SECONDS[self.settings.device]):
            timed = iter(self._timed([chunk for chunk in waiting if not chunk.is_transcribed]))
            written = iter(self._transcribed([chunk for chunk in waiting if chunk.is_transcribed]))
            for chunk in waiting:
                yield from next(written if chunk.is_transcribed else timed)
            current_worker().advance(sum(chunk.seconds for chunk in waiting))

    def _timed(self, chunks: Sequence[Chunk]) -> list[list[Stream]]:
        """The streams of each chunk. One that is too long is divided first."""
        if self.is_precise:
            self._profiled(chunks)
        parts: list[tuple[int, Chunk]] = []
        for index, chunk in enumerate(chunks):
            whole, seconds = self._is_whole(chunk), self.settings.piece_seconds
            for part in [chunk] if whole else divide(self._profiled([chunk]), chunk, seconds, self.tally):
                if self._has_audio(part):
                    parts.append((index, part))
        results = self.batcher.run([part for _, part in parts], self.method.frames, self.method.align)
        streams: list[list[Stream]] = [[] for _ in chunks]
        for (index, part), timed in zip(parts, results, strict=True):
            streams[index] += self._records(part, timed)
        return streams

    def _is_whole(self, chunk: Chunk) -> bool:
        longest = self.settings.piece_seconds + (
            0 if self.is_precise else 2 * _REFERENCE_MARGIN / SAMPLE_RATE
        )
        return chunk.seconds <= min(30, longest) and self.fits(chunk.entries)

    def _has_audio(self, chunk: Chunk) -> bool:
        if not chunk.has_time_for_its_letters:
            self.tally.drop("words_with_too_little_audio", count_words(chunk.entries))
            return False
        if is_silent := np.ptp(chunk.samples) < _SILENCE:
            self.tally.drop("words_on_silent_audio", count_words(chunk.entries))
            name = private(chunk.origin.clip)
            self.tally.warn(f"{name} is silent where its transcript has words, so those are left out.")
        return not is_silent

    def _records(self, chunk: Chunk, timed: Timed) -> list[Stream]:
        if np.isfinite(timed.loss) and np.isfinite(timed.times).all():
            return list(chunk_streams(chunk, timed, self._blank, self.evidence))
        self.tally.drop("words_where_the_model_overflowed", count_words(chunk.entries))
        self.tally.warn("Whisper overflowed on some chunks: try the precision float32.")
        return []

    def _profiled(self, chunks: Sequence[Chunk]) -> PreciseMethod:
        """The precise method. For a model without a profile, one is found on the first of these chunks."""
        samples: list[Chunk] = []
        for chunk in [] if self.has_profile else chunks[:_PROFILE_CHUNKS]:
            fits = chunk.seconds < 30 and self.tokenizer.fits_as_letters(chunk.entries)
            samples += [chunk] if fits else openings(chunk, self.tokenizer)
        if samples := [chunk for chunk in samples if chunk.has_time_for_its_letters]:
            count = (min(len(chunks), _PROFILE_CHUNKS) + 1) // 2
            self.precise.profile = find_profile(self.network, self.tokenizer, samples, count)
            self.has_profile = True
            if self.is_precise:
                self.tally.warn(
                    f"{self._blank.model} has not been measured against true word boundaries. Its attention "
                    "heads were chosen on this speech, and its onsets may all lie some 30 ms early or late."
                )
        return self.precise

    def _transcribed(self, windows: Sequence[Chunk], attempt: Hearing = "first") -> list[list[Stream]]:
        """One stream for each window. What fails is halved, and what got no word is heard again alone."""
        if self.is_precise and not self.has_profile and len(windows) > _PROFILE_CHUNKS:
            first = self._transcribed(windows[:_PROFILE_CHUNKS], attempt)
            return first + self._transcribed(windows[_PROFILE_CHUNKS:], attempt)
        write = partial(self._write, is_retry=attempt != "first")
        results = self.batcher.run(windows, self.transcriber.frames, write, decodes=True)
        late = iter(self._timed([window for window, _, timed in results if window.entries and not timed]))
        found: list[list[Stream]] = []
        retries = defaultdict[Hearing, list[tuple[int, Chunk]]](list)
        for index, (window, written, timed) in enumerate(results):
            if written.other_language:
                found.append([self._foreign(window, written)])
            elif written.fault and (parts := halves(window)):
                found.append([])
                retries["halved" if attempt == "first" else attempt] += [(index, part) for part in parts]
            else:
                self.tally.drop(written.fault, bool(written.fault))
                found.append(self._records(window, timed) if timed else next(late) if window.entries else [])
                for span in missed(
                    window.stretches, [word for stream in found[index] for word in stream.words]
                ):
                    if attempt == "alone" or [span] == window.stretches:
                        milliseconds = (span[1] - span[0]) * 1000 // SAMPLE_RATE - 2 * PAD_MS
                        self.tally.drop("milliseconds_of_speech_without_words", max(0, milliseconds))
                    else:
                        retries["alone"].append((index, replace(window, stretches=[span], entries=[])))
        for kind, again in retries.items():
            redone = self._transcribed([window for _, window in again], kind)
            for (index, _), streams in zip(again, redone, strict=True):
                found[index] += streams
        return [_merged(streams, window) for streams, window in zip(found, windows, strict=True)]

    def _foreign(self, window: Chunk, written: Written) -> Stream:
        self.tally.drop(written.fault, len(window.stretches))
        self.tally.warn(
            f"{private(window.origin.clip)} has speech in another language ({written.other_language}), which "
            "got no words. Check --language."
        )
        extra = window.described() | {"other_language": written.other_language}
        return replace(self._blank, recording=window.origin.clip, extra=extra)

    def _write(self, windows: Sequence[Chunk], is_retry: bool) -> list[tuple[Chunk, Written, Timed | None]]:
        """Each window with its words, which are timed on the same encoder output where they can be."""
        encoded = self.transcriber.encode(windows)
        written, chunks = self.transcriber.write(windows, encoded, is_retry), []
        for window, each in zip(windows, written, strict=True):
            with self._cleaning:
                text = None if each.fault else self._clean(each.text)
            entries = self._split(Segment(text or ""))
            chunks.append(replace(window, entries=entries if count_words(entries) else []))
        timed: dict[int, Timed] = {}
        if self.is_precise and self.has_profile:
            ready = [
                n for n, each in enumerate(chunks) if each.has_time_for_its_letters and self._is_whole(each)
            ]
            for rows in (ready[each] for each in self.network.passes(len(ready), encoded.states.shape[1])):
                some, losses = [chunks[row] for row in rows], [-written[row].log_probability for row in rows]
                timed |= zip(rows, self.precise.place(some, encoded.select(rows), losses), strict=True)
        return [(chunk, written[row], timed.get(row)) for row, chunk in enumerate(chunks)]

    def _split(self, segment: Segment) -> list[Entry]:
        return split_entries(segment, self.language, self.options.reserve)

    def _count(self, segments: Sequence[Segment]) -> int:
        return sum(count_words(self._split(segment)) for segment in segments)

    def _drop(self, reason: str, segments: Sequence[Segment]) -> None:
        self.tally.drop(reason, self._count(segments))


def _merged(streams: list[Stream], window: Chunk) -> list[Stream]:
    foreign, own = [each for each in streams if not each.words], [each for each in streams if each.words]
    if len(own) > 1:
        words, extra = [word for stream in own for word in stream.words], window.described()
        order = sorted(range(len(words)), key=lambda at: words[at][1])
        if surprises := [each for stream in own for each in stream.extra.get("word_surprises", [])]:
            extra["word_surprises"] = [surprises[at] for at in order]
        if collapsed := sum(stream.extra.get("zero_length_words", 0) for stream in own):
            extra["zero_length_words"] = collapsed
        own = [replace(own[0], words=[words[at] for at in order], extra=extra)]
    return own + foreign


def _gathered(chunks: Iterable[Chunk], seconds: float) -> Iterator[list[Chunk]]:
    waiting, total = [], 0.0
    for chunk in chunks:
        waiting.append(chunk)
        total += chunk.seconds
        if total >= seconds:
            yield waiting
            waiting, total = [], 0.0
    if waiting:
        yield waiting
