"""Decoding audio: libsndfile where it can, FFmpeg's decoders for the rest."""

import io
import tarfile
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import numpy as np

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import check_unpacked_size, damaged, open_bytes
from duplex_vocab.core.records import Samples
from duplex_vocab.corpora.inputs import InputFile, shown

AUDIO_SUFFIXES = frozenset(
    ".wav .flac .mp3 .ogg .oga .opus .m4a .aac .mp4 .webm .mka .aif .aiff .sph .wma".split()  # noqa: SIM905
)
# FFmpeg also reads playlists, which would open other files and addresses.
_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,aac,matroska,aiff,nistsphere,asf,amr,caf"
_FFMPEG_OPTIONS: dict[str, Any] = {"options": {"format_whitelist": _CONTAINERS}, "metadata_errors": "ignore"}
_MAX_SAMPLES = size_limits.ARCHIVE_MEMBER_BYTES // 2
_LOWEST_RATE = 1000


def audio_loader(content: Path | bytes, place: Path | str) -> Callable[[int], Samples]:
    return partial(decode_audio, content, place=place)


def decode_audio(content: Path | bytes, rate: int, place: Path | str | None = None) -> Samples:
    """(channels, samples) at this rate, from a file or its bytes."""
    require_extra("align", "soundfile", "soxr", "av")
    import av
    import soundfile

    place = place or (content if isinstance(content, Path) else "audio")
    mend = "Replace the file, or remove it."
    try:
        try:
            samples, own_rate = _by_libsndfile(content)
        except soundfile.SoundFileError:
            samples, own_rate = _by_ffmpeg(content)
    except (av.FFmpegError, OSError, ValueError, IndexError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"The audio cannot be decoded ({reason})", mend, place) from None
    if not samples.size or own_rate < _LOWEST_RATE or not np.isfinite(samples).all():
        raise InputError("The audio is empty or damaged", mend, place)
    samples = resample(samples, own_rate, rate)
    # A channel that is the first one upside down, as from a miswired cable, would cancel it in any mix.
    products = samples @ samples.T
    samples[products[0] < -np.sqrt(products[0, 0] * products.diagonal()) / 2] *= -1
    return samples


def audio_seconds(path: Path) -> float:
    """The length that the file's header gives; 0 if it gives none."""
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", **_FFMPEG_OPTIONS) as container:
            return float((container.duration or 0) / av.time_base)
    except (av.FFmpegError, OSError):
        return 0.0


def resample(samples: Samples, own_rate: int, rate: int) -> Samples:
    if own_rate != rate:
        import soxr

        samples = soxr.resample(samples.T, own_rate, rate).T
    return np.ascontiguousarray(samples, dtype=np.float32)


def _check_length(samples: int) -> None:
    if samples > _MAX_SAMPLES:
        raise ValueError(f"it has over {_MAX_SAMPLES:,} samples; split it")


def _by_libsndfile(content: Path | bytes) -> tuple[Samples, int]:
    import soundfile

    with (
        content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as opened,
        soundfile.SoundFile(opened) as file,
    ):
        if file.frames * file.channels > _MAX_SAMPLES:
            raise soundfile.SoundFileError  # the length is unknown or wrong; FFmpeg counts as it goes
        return file.read(dtype="float32", always_2d=True).T, file.samplerate


def _by_ffmpeg(content: Path | bytes) -> tuple[Samples, int]:
    import av

    with (
        content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as opened,
        av.open(opened, "r", **_FFMPEG_OPTIONS) as container,
    ):
        if not container.streams.audio:
            raise ValueError("it has no audio track")
        as_float = av.AudioResampler(format="fltp")
        blocks, length, rate = [], 0, 0
        for frame in container.decode(container.streams.audio[0]):
            for converted in as_float.resample(frame):
                blocks.append(converted.to_ndarray())
                length, rate = length + blocks[-1].size, converted.sample_rate
                _check_length(length)
    return (
        np.concatenate(blocks, axis=1, dtype=np.float32) if blocks else np.zeros((1, 0), np.float32)
    ), rate


# Audio streamed out of a tarball. Nothing is written to disk, so no member can land anywhere.


Transcript = TypeVar("Transcript")


def transcribed_members(
    file: InputFile, transcripts: MutableMapping[str, Transcript]
) -> Iterator[tuple[str, Transcript, Callable[[int], Samples]]]:
    """Each member whose stem has a transcript. Those that a damaged tarball withholds count as corrupt."""
    try:
        with open_bytes(file.path) as content, tarfile.open(fileobj=content, mode="r|") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if not member.isfile() or name.name.startswith("._"):
                    continue
                if name.stem not in transcripts:
                    file.tally.drop("recordings_without_a_transcript")
                    continue
                if member.size > size_limits.ARCHIVE_MEMBER_BYTES:
                    problem = f"{shown(member.name)} is over {size_limits.ARCHIVE_MEMBER_BYTES:,} bytes"
                    raise file.fault(problem, "Split the recording.")
                check_unpacked_size(file.path, member.size)
                audio = archive.extractfile(member)
                assert audio is not None  # it is a regular file
                load = audio_loader(audio.read(), f"{file.path} ({shown(member.name)})")
                yield name.stem, transcripts.pop(name.stem), load
    except (InputError, tarfile.TarError, ValueError, OverflowError) as error:
        fault = error if isinstance(error, InputError) else damaged(file.path, error)
        file.reading.skip(fault, "clips", max(1, len(transcripts)))
    else:
        file.tally.drop("recordings_without_audio", len(transcripts))
