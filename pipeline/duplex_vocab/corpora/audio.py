"""Decoding audio with FFmpeg, by the container's own clock, in memory that does not grow with length."""

import io
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from duplex_vocab.core.errors import MIB, InputError, require_extra
from duplex_vocab.core.records import Samples

_SOUND_SUFFIXES = (
    ".wav .w64 .flac .mp3 .ogg .oga .opus .m4a .aac .mka .aif .aiff .caf .au .sph .wma .gsm .amr .weba .wv"
)
_VIDEO_SUFFIXES = ".mp4 .m4v .mov .3gp .webm .mkv .avi .wmv .mpg .mpeg .ts .mts .flv .ogv"
MULTITRACK_SUFFIXES = frozenset([".m4a", ".mka", *_VIDEO_SUFFIXES.split()])
AUDIO_SUFFIXES = frozenset(_SOUND_SUFFIXES.split() + _VIDEO_SUFFIXES.split())
# FFmpeg also reads playlists, which would open other files and addresses.
_CONTAINERS = (
    "wav,w64,flac,mp3,ogg,mov,aac,matroska,aiff,caf,au,nistsphere,asf,gsm,amr,avi,mpeg,mpegts,flv,wv"
)
_LOWEST_RATE, _LONGEST_HOURS = 1000, 24
# Some containers' timestamps waver by less than this. It is under one frame of text.
_CLOCK_SLACK_SECONDS = 0.06
_DAMAGED_SHARE = 0.1
_WAV = re.compile(rb"(?s)RIFF(....)WAVE")
# How MP4, AIFF, CAF, W64, ASF, FLV and SPHERE begin. FFmpeg finds no second such file behind the first.
_OPENING = re.compile(
    rb"(?s)(?<=^.{4})ftyp.{8}|(?<=^FORM.{4})AIF.{5}|^(?:caff|riff|0&\xb2u|FLV\x01|NIST).{8}"
)
# What may follow a WAV without being sound: a tag, a chunk, or a little padding.
_TAG, _LONGEST_TAIL_BYTES = re.compile(rb"(?s)\0?(ID3|TAG|APETAG|[\w ]{4}...\0)"), 1024
# Full scale is 1. Integers that were saved as floats lie far beyond it.
_LOUDEST_SAMPLE = 1000
BLOCK_SAMPLES = 2**17
_MEND = "Replace the file, or remove it."


class Header(NamedTuple):
    channels: int
    # An estimate, and 0 where the file states none.
    seconds: float
    # The languages of the tracks that are not heard.
    other_languages: list[str]


class Audio:
    """Decoded channels in unnamed temporary files. `audio[channels, start:end]` reads as from an array."""

    def __init__(self, tracks: Sequence["_Track"]) -> None:
        self._rows = [(track, index) for track in tracks for index in range(track.channels)]
        self.shape = len(self._rows), max(track.length for track in tracks)
        self._signs = np.ones(len(self), np.float32)
        if len(self) > 1:
            # A channel that is the first one upside down, as from a miswired cable, would cancel it in a mix.
            blocks = (self[:, at : at + BLOCK_SAMPLES] for at in range(0, self.shape[1], BLOCK_SAMPLES))
            products = np.sum([block @ block.T for block in blocks], axis=0, dtype=float)
            self._signs[products[0] < -np.sqrt(products[0, 0] * products.diagonal()) / 2] = -1

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | tuple[int | slice, slice]) -> Samples:
        channels, span = index if isinstance(index, tuple) else (index, slice(None))
        start, end, _ = span.indices(self.shape[1])
        chosen = np.arange(len(self))[channels]
        samples = np.zeros((chosen.size, max(0, end - start)), np.float32)
        for row, channel in zip(samples, chosen.flat, strict=True):
            track, own = self._rows[channel]
            track.read_into(row, own, start)
            row *= self._signs[channel]
        return samples if chosen.ndim else samples[0]


@dataclass(frozen=True)
class AudioSource:
    """Files, or their bytes, whose channels side by side are one recording. Call it with a sample rate."""

    files: tuple[Path | bytes, ...]
    # What messages call bytes.
    place: Path | str | None = None

    def __call__(self, rate: int) -> Audio:
        tracks: list[_Track] = []
        for content in self.files:
            own: dict[int, _Track] = {}
            for options in _parts(content, content if isinstance(content, Path) else self.place):
                with open_container(content, self.place, **options) as container:
                    _decode(container, rate, own)
            tracks += own.values()
        return Audio(tracks)


def audio_loader(content: Path | bytes | tuple[Path, ...], place: Path | str | None = None) -> AudioSource:
    return AudioSource(content if isinstance(content, tuple) else (content,), place)


def decode_audio(content: Path | bytes | tuple[Path, ...], rate: int) -> Samples:
    """All of a short recording, as (channels, samples)."""
    return audio_loader(content)(rate)[:, :]


def read_header(path: Path) -> Header | None:
    """None for a file that is not audio."""
    try:
        with open_container(path) as container:
            streams = _audio_streams(container)
            channels = len(streams) if len(streams) > 1 else streams[0].channels
            others = [each.language for each in container.streams.audio if each not in streams]
            return Header(channels, (container.duration or 0) / 1e6, others)
    except InputError:
        return None


def audio_seconds(path: Path) -> float:
    header = read_header(path)
    return header.seconds if header else 0.0


def resample(samples: Samples, own_rate: int, rate: int) -> Samples:
    import soxr

    if own_rate != rate:
        samples = soxr.resample(samples.T, own_rate, rate).T
    return np.ascontiguousarray(samples, dtype=np.float32)


def _open(content: Path | bytes, place: Path | str | None) -> BinaryIO:
    try:
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
    except OSError as error:
        raise InputError(f"The audio cannot be opened ({error.strerror})", _MEND, place) from None


def _comes_again(mark: bytes, file: BinaryIO) -> bool:
    last = b""
    while block := file.read(MIB):
        if mark in last + block:
            return True
        last = block[-len(mark) :]
    return False


def _parts(content: Path | bytes, place: Path | str | None) -> Iterator[dict[str, str]]:
    """FFmpeg's options for each part of a file. It believes a WAV's size, though more sound may follow."""
    with _open(content, place) as file:
        start, wav = 0, _WAV.match(head := file.read(16))
        if (opening := _OPENING.search(head)) and _comes_again(opening[0], file):
            mend = "Give the files apart, or join them with FFmpeg's concat."
            raise InputError(
                "The audio is several files end to end, of which only the first can be read", mend, place
            )
        if not wav:
            yield {}
        while wav:
            options = {"skip_initial_bytes": str(start)}
            start = file.seek(start + 8 + int.from_bytes(wav[1], "little"))
            rest = file.read(_LONGEST_TAIL_BYTES)
            # A recorder that was stopped, or that passed 4 GB, leaves a size that is too small.
            if not (wav := _WAV.match(rest)) and len(rest) == _LONGEST_TAIL_BYTES and not _TAG.match(rest):
                options["ignore_length"] = "1"
            yield options


@contextmanager
def open_container(content: Path | bytes, place: Path | str | None = None, **options: str) -> Iterator[Any]:
    """What is wrong with the file becomes an InputError. A full disk stays an OSError."""
    require_extra("align", "av", "soxr")
    import av

    place = content if isinstance(content, Path) else place or "audio"
    file, options = _open(content, place), options | {"format_whitelist": _CONTAINERS}
    try:
        with file, av.open(file, "r", options=options, metadata_errors="ignore") as container:
            yield container
    except InputError as error:
        raise InputError(error.problem, error.mend, place) from None
    except (av.FFmpegError, OSError, ValueError) as error:
        if isinstance(error, OSError) and error.filename == gettempdir():
            raise
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"The audio cannot be decoded ({reason})", _MEND, place) from None


def _audio_streams(container: Any) -> list[Any]:
    """Every track, except those that the file marks as in another language than its main one."""
    if not container.streams.audio:
        raise InputError("The audio is missing: the file has no sound track", _MEND)
    main = container.streams.best("audio").language if len(container.streams.audio) > 1 else None
    streams = [each for each in container.streams.audio if len({main, each.language} - {None, "und"}) < 2]
    if any(stream.codec_context is None for stream in streams):
        if container.format.name == "nistsphere":
            raise InputError(
                "The audio is SPHERE with shorten-packed µ-law, which FFmpeg does not decode",
                "Unpack it first: sph2pipe -p -f wav IN.sph OUT.wav",
            )
        raise InputError("The audio is in a coding that FFmpeg does not decode", "Convert it to WAV or FLAC.")
    return streams


def _decode(container: Any, rate: int, tracks: dict[int, "_Track"]) -> None:
    """A track's own channels; or one channel for each of several tracks, which are several speakers'."""
    import av

    streams, origin = _audio_streams(container), (container.start_time or 0) / av.time_base
    for stream in streams:
        if stream.index not in tracks:
            tracks[stream.index] = _Track(1 if len(streams) > 1 else stream.channels, rate, origin)
    packets = damaged = 0
    for packet in container.demux(streams):
        packets += 1
        try:
            frames = packet.decode()
        except av.FFmpegError:
            damaged += 1  # the clock leaves silence in its place
            continue
        for frame in frames:
            tracks[packet.stream.index].add(frame)
    for track in tracks.values():
        track.flush()
    if damaged > 1 + _DAMAGED_SHARE * packets or not any(track.length for track in tracks.values()):
        raise InputError("The audio is empty or damaged", _MEND)


def _as_float(frame: Any) -> Samples:
    """As (samples, channels). PyAV's own converter keeps its buffers until the garbage collector runs."""
    values = frame.to_ndarray()
    by_sample = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    samples = by_sample.astype(np.float32, "C")
    if values.dtype.kind != "f":
        samples /= 2 ** (frame.format.bits - 1)
    return np.asarray(samples - 1 if values.dtype.kind == "u" else samples)


class _Track:
    """Puts each frame of one stream at its time, resampled, in a temporary file for each channel."""

    def __init__(self, channels: int, rate: int, origin: float) -> None:
        self.channels, self.rate, self.length = channels, rate, 0
        self._files = [SpooledTemporaryFile(4 * MIB) for _ in range(channels)]  # noqa: SIM115
        self._lock = Lock()
        for file in self._files:
            weakref.finalize(self, file.close)
        # The timestamp of the track's start, that of the last frame, and the seconds placed so far.
        self._origin, self._last_time, self._seconds = origin, -np.inf, 0.0
        self._form: tuple[str, int, int] | None = None

    def add(self, frame: Any) -> None:
        if (time := frame.time) is not None:
            if time < self._last_time - _CLOCK_SLACK_SECONDS:  # the next of several joined files
                self._origin = time - self._seconds
            self._last_time, late = time, time - self._origin - self._seconds
            if late < -_CLOCK_SLACK_SECONDS:
                return
            if late > _CLOCK_SLACK_SECONDS:
                self._advance(late)
                self.flush()
                missing = round(self._seconds * self.rate) - self.length
                for done in range(0, missing, BLOCK_SAMPLES):
                    self._write(np.zeros((min(BLOCK_SAMPLES, missing - done), self.channels), np.float32))
        if (form := (frame.format.name, frame.layout.nb_channels, frame.sample_rate)) != self._form:
            self._begin(form)
        self._advance(frame.samples / frame.sample_rate)
        frame.pts = None
        self._waiting.write(frame)
        if self._waiting.samples >= BLOCK_SAMPLES:
            self._convert(is_last=False)

    def flush(self) -> None:
        if self._form:
            self._convert(is_last=True)
        self._form = None

    def read_into(self, row: Samples, channel: int, start: int) -> None:
        with self._lock:
            self._files[channel].seek(start * row.itemsize)
            self._files[channel].readinto(row.data)

    def _advance(self, seconds: float) -> None:
        self._seconds += seconds
        if self._seconds > _LONGEST_HOURS * 3600:
            raise InputError(f"The audio lasts over {_LONGEST_HOURS} hours by its clock", "Split it.")

    def _begin(self, form: tuple[str, int, int]) -> None:
        import av
        import soxr

        self.flush()
        _, channels, rate = self._form = form
        if rate < _LOWEST_RATE:
            raise InputError(f"The audio states a sample rate of {rate} Hz", _MEND)
        self._waiting = av.AudioFifo()
        self._resampler = soxr.ResampleStream(rate, self.rate, self.channels) if rate != self.rate else None
        self._own_channels = channels

    def _convert(self, is_last: bool) -> None:
        frame = self._waiting.read()
        samples = _as_float(frame) if frame else np.zeros((0, self._own_channels), np.float32)
        if not (np.abs(samples) < _LOUDEST_SAMPLE).all():
            raise InputError("The audio is damaged: it holds samples far beyond full scale", _MEND)
        if self._own_channels != self.channels:
            samples = samples.mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
        self._write(self._resampler.resample_chunk(samples, is_last) if self._resampler else samples)

    def _write(self, samples: Samples) -> None:
        try:
            for file, channel in zip(self._files, samples.T, strict=True):
                file.write(channel.tobytes())
                file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, gettempdir()) from None
        self.length += len(samples)
