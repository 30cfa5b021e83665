"""Recordings in, timings out: the model, a method, and the steps between."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from duplex_vocab.align.heads import SHIPPED_PROFILES, Profile, find_profile, opening
from duplex_vocab.align.forcing import GPU_LANES, Batcher, out_of_memory
from duplex_vocab.align.longform import divide, group_units
from duplex_vocab.align.network import Whisper, has_fast_int8
from duplex_vocab.align.settings import AlignSettings, resolve_precision
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.reference import ReferenceMethod
from duplex_vocab.align.chunks import (
    SAMPLE_RATE,
    WINDOW_FRAMES,
    Piece,
    Provenance,
    count_words,
    piece_streams,
)
from duplex_vocab.align.tracks import Cutter
from duplex_vocab.align.transcribing import Transcriber
from duplex_vocab.align.transcript import Entry, Speller, split_entries
from duplex_vocab.align.voices import PAD_MS, Omission, Seconds, Voices, without_words
from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording, Samples, Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.manifest import ReadOptions
from duplex_vocab.text.languages import Language, resolve_language

# Pieces wait until this much audio is at hand, and are then sorted into batches by length.
_SORTING_SECONDS = {"cpu": 300, "cuda": 3600}
_PROFILE_PIECES = 6
# From peak to peak: the dither of 16-bit audio.
_SILENCE = 1e-4
_READ_AHEAD_RECORDINGS = 64

# An audio file, and the number of a channel.
_Track = tuple[str, int | None]


def count_gpus() -> int:
    if not torch.cuda.is_available():
        raise InputError(
            "The device is 'cuda', but torch sees no GPU",
            "Install a CUDA build of torch and check CUDA_VISIBLE_DEVICES, or use the device 'cpu'.",
        )
    return torch.cuda.device_count()


class Aligner:
    def __init__(
        self, checkpoint: WhisperFiles, settings: AlignSettings, lanes: int = 1, gpu: int = 0
    ) -> None:
        # Sums split among threads round differently, and timings must not depend on the number of cores.
        torch.set_num_threads(1)
        self.checkpoint, self.settings = checkpoint, settings
        on_gpu = settings.device == "cuda"
        precision = resolve_precision(settings, checkpoint.name)
        if precision == "int8" and (on_gpu or not has_fast_int8()):
            raise InputError(
                "The precision int8 runs only on an x86 CPU with AVX2", "Use the precision float32."
            )
        device = torch.device("cuda", gpu % count_gpus()) if on_gpu else torch.device("cpu")
        try:
            self.network = Whisper(checkpoint, device, precision)
        except torch.OutOfMemoryError:
            raise out_of_memory() from None
        # Without one, each call of `align` finds its own, so that no shard depends on another.
        self.profile = SHIPPED_PROFILES.get(checkpoint.name)
        self.batcher = Batcher(
            self.network, max(8, len(checkpoint.alignment_heads)), GPU_LANES if on_gpu else lanes
        )

    def align(
        self,
        recordings: Iterable[Recording],
        language: Language,
        tally: Tally,
        advance: Callable[[float], object] = lambda seconds: None,
        options: ReadOptions | None = None,
        omit: Callable[[Omission], object] = lambda omission: None,
    ) -> Iterator[Stream]:
        """Each piece's streams, in the order of the recordings.

        `advance` is told the seconds done. With `options.transcribe`, `omit` is told at the end which speech
        was left without words.
        """
        options = options or ReadOptions()
        heard_as = resolve_language(options.heard_as).code if options.heard_as else language.code
        # Only Whisper's language token changes: the script and the word breaks stay the language's own.
        spelled = replace(language, code=heard_as)
        speech: dict[_Track, list[Seconds]] = {}
        words: dict[_Track, list[Seconds]] = defaultdict(list)
        pieces = self._cut(recordings, language, spelled, options, tally, advance, speech)
        try:
            for origin, stream in self._time(pieces, self._speller(spelled), tally, advance):
                if (track := (origin.audio or origin.clip, origin.channel_number)) in speech:
                    words[track] += [(start, end) for _, start, end in stream.words]
                yield stream
        except torch.OutOfMemoryError:
            raise out_of_memory() from None
        for track, stretches in speech.items():
            for span in without_words(stretches, words[track]):
                omit(Omission(*track, *span))

    def _cut(
        self,
        recordings: Iterable[Recording],
        language: Language,
        spelled: Language,
        options: ReadOptions,
        tally: Tally,
        advance: Callable[[float], object],
        speech: dict[_Track, list[Seconds]],
    ) -> Iterator[tuple[Provenance, Piece]]:
        speller = self._speller(spelled)
        rough = self.profile or Profile(dict.fromkeys(self.checkpoint.alignment_heads, 0), full_window=True)
        transcriber = Transcriber(self.checkpoint, self.network, self.batcher, spelled)
        method = PreciseMethod(self.network, speller, rough)
        cutter = Cutter(options, method, transcriber, self.settings.piece_seconds, self._fits(speller), tally)
        names = (language.code, self.checkpoint.name, self.settings.method)
        heard_as = None if spelled == language else spelled.code
        for recording, audio in _decode_ahead(recordings, language, self.settings.device, tally):
            voices, file = Voices(audio), recording.file if options.transcribe else None
            for channel, segments in cutter.tracks(recording, voices).items():
                origin = Provenance(recording.name, recording.group, *names, file, heard_as, channel)
                yield from cutter.with_transcript(recording, voices, origin, segments)
                if options.transcribe and not cutter.count_words(segments):
                    yield from cutter.transcribed(voices, origin, lambda seconds: advance(seconds / 2))
                if options.transcribe:
                    pad = PAD_MS / 1000
                    speech[origin.audio or origin.clip, origin.channel_number] = [
                        (start / SAMPLE_RATE + pad, end / SAMPLE_RATE - pad)
                        for start, end in voices.speech(channel, transcriber.seconds)
                    ]

    def _speller(self, language: Language) -> Speller:
        return Speller(self.checkpoint, language, for_reference=self.settings.method == "reference")

    def _fits(self, speller: Speller) -> Callable[[Sequence[Entry]], bool]:
        return speller.fits_as_letters if self.settings.method == "precise" else speller.fits_as_subwords

    def _time(
        self,
        joined: Iterable[tuple[Provenance, Piece]],
        speller: Speller,
        tally: Tally,
        advance: Callable[[float], object],
    ) -> Iterator[tuple[Provenance, Stream]]:
        is_precise, seconds = self.settings.method == "precise", self.settings.piece_seconds
        fits, profile = self._fits(speller), self.profile
        for waiting in _gather(_with_audio(joined, tally), _SORTING_SECONDS[self.settings.device]):
            whole = [piece.seconds <= seconds and fits(piece.entries) for _, piece in waiting]
            if profile is None and (is_precise or not all(whole)):
                profile = self._find_profile(speller, [piece for _, piece in waiting], tally)
            precise = PreciseMethod(self.network, speller, profile or Profile({}))
            divided = (
                (origin, part)
                for (origin, piece), is_whole in zip(waiting, whole, strict=True)
                for part in ([piece] if is_whole else divide(precise, piece, seconds, tally))
            )
            ready = list(_with_audio(divided, tally))
            method = precise if is_precise else ReferenceMethod(self.checkpoint, self.network, speller)
            results = self.batcher.run([piece for _, piece in ready], method.encoder_frames, method.align)
            for (origin, piece), timed in zip(ready, results, strict=True):
                if np.isfinite(timed.loss) and np.isfinite(timed.times).all():
                    yield from ((origin, stream) for stream in piece_streams(piece, timed, origin))
                else:
                    tally.drop("words_where_the_model_overflowed", count_words(piece.entries))
                    tally.warn("Whisper overflowed on some pieces: try the precision float32.")
                advance(piece.seconds / 2 if origin.stretches else piece.seconds)

    def _find_profile(self, speller: Speller, pieces: list[Piece], tally: Tally) -> Profile | None:
        """From the first pieces at hand; None if no word of them fits Whisper."""
        samples: list[Piece] = []
        for piece in pieces:
            if piece.frames <= WINDOW_FRAMES and speller.fits_as_letters(piece.entries):
                samples.append(piece)
            elif units := group_units(piece.entries, speller, Tally()):
                samples.append(opening(self.network, speller, units, piece.samples))
            if len(samples) == _PROFILE_PIECES:
                break
        if self.settings.method == "precise":
            tally.warn(
                f"{self.checkpoint.name} has not been measured against true word boundaries. Its attention "
                "heads were chosen on this speech, and its onsets may all lie some 30 ms early or late."
            )
        return find_profile(self.network, speller, samples) if samples else None


def _with_audio(
    pieces: Iterable[tuple[Provenance, Piece]], tally: Tally
) -> Iterator[tuple[Provenance, Piece]]:
    for origin, piece in pieces:
        if not piece.has_time_for_its_letters:
            tally.drop("words_with_too_little_audio", count_words(piece.entries))
        elif np.ptp(piece.samples) < _SILENCE:
            tally.drop("words_on_silent_audio", count_words(piece.entries))
            tally.warn(f"{origin.clip} is silent where its transcript has words, so those are left out.")
        else:
            yield origin, piece


def _gather(
    pieces: Iterable[tuple[Provenance, Piece]], seconds: float
) -> Iterator[list[tuple[Provenance, Piece]]]:
    waiting, total = [], 0.0
    for origin, piece in pieces:
        waiting.append((origin, piece))
        total += piece.seconds
        if total >= seconds:
            yield waiting
            waiting, total = [], 0.0
    if waiting:
        yield waiting


def _decode_ahead(
    recordings: Iterable[Recording], language: Language, device: str, tally: Tally
) -> Iterator[tuple[Recording, Samples]]:
    """Decode on other threads while the model works. Audio that cannot be read is counted and left out."""
    queue: deque[tuple[Recording, Future[Samples]]] = deque()
    remaining = iter(recordings)
    depth = largest = 1
    with ThreadPoolExecutor(GPU_LANES if device == "cuda" else 1) as decoder:
        while True:
            while len(queue) <= depth and (recording := next(remaining, None)):
                queue.append((recording, decoder.submit(recording.load_audio, SAMPLE_RATE)))
            if not queue:
                return
            recording, decoding = queue.popleft()
            try:
                audio = decoding.result()
            except InputError as error:
                words = sum(count_words(split_entries(s, language)) for s in recording.segments)
                tally.drop("corrupt_clips")
                tally.drop("words_of_corrupt_clips", words)
                tally.warn(f"Skipped: {error}")
                continue
            # Many clips are decoded ahead, but only one long recording.
            largest = max(largest, audio.size)
            depth = max(1, min(_READ_AHEAD_RECORDINGS, _SORTING_SECONDS[device] * SAMPLE_RATE // largest))
            yield recording, audio
