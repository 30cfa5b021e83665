"""The layouts of speech: how the files of a corpus pair audio with its words."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import regex

from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.records import Recording, Samples, Segment
from duplex_vocab.corpora import recordings
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader, resample, transcribed_members
from duplex_vocab.corpora.inputs import (
    Format,
    InputFile,
    dataset_rows,
    first_key,
    is_dataset_file,
    peek,
    pick_column,
)
from duplex_vocab.corpora.sheets import Names, Sheet, find_table
from duplex_vocab.corpora.text import NAMES as TEXT_NAMES
from duplex_vocab.corpora.text import fleurs_clips, is_fleurs, yodas2_videos

_NAMES: Names = {
    "audio": ("path", "filename", "file", "audio", "audiofile", "audiopath", "audiofilepath", "wav"),
    "text": TEXT_NAMES["text"],
    "speaker": ("clientid", "speaker", "speakerid"),
}
_AUDIO_FOLDERS = ("clips", "audios", "")
# Listeners rejected these clips, or have not heard them yet.
_UNCHECKED = ("invalidated", "other", "reported")

_PCM_RATE = 16_000
_TWO_FORMS = regex.compile(r"\(([^()]*)\)\s*/?\s*\(([^()]*)\)")
_NOISE = regex.compile(r"(?<![A-Za-z])[bnlou]/")

_AUDIO = ("audio", "speech", *(suffix[1:] for suffix in sorted(AUDIO_SUFFIXES)))


def _tables(files: list[InputFile]) -> Iterator[Sheet]:
    for file in files:
        listing = file.suffix in (".tsv", ".csv") and file.plain_name.stem not in _UNCHECKED
        if listing and (table := find_table(file, _NAMES, ["audio", "text"])):
            yield table


def _is_common_voice(files: list[InputFile]) -> bool:
    return any(_tables(files))


def _read_common_voice(files: list[InputFile]) -> Iterator[Recording]:
    """Common Voice, and any other table of clips and sentences, such as a `metadata.csv`."""
    audio = {file.stem: file for file in files if file.suffix in AUDIO_SUFFIXES}
    # train, dev and test repeat the rows of validated.
    seen = set()
    for table in _tables(files):
        at, folder = {role: found[0] for role, found in table.columns.items()}, table.file.plain_name.parent
        for _, cells in table.rows():
            path = regex.sub(r"\.\w{3,4}$", "", cells[at["audio"]].strip().replace("\\", "/"))
            stem = next(
                (name for inner in _AUDIO_FOLDERS if (name := str(folder / inner / path)) in audio), None
            )
            if stem is None and (folder, path) not in seen:
                table.file.tally.drop("recordings_without_audio")
            elif stem and (folder, path) not in seen:
                file, speaker = audio[stem], cells[at["speaker"]] if "speaker" in at else None
                segment = Segment(cells[at["text"]], speaker=speaker)
                yield Recording(path, file.language, [segment], audio_loader(file.path, file.path), speaker)
            seen.add((folder, path))


def _librispeech_lists(files: list[InputFile]) -> list[InputFile]:
    return [file for file in files if file.name.endswith(".trans.txt")]


def _is_librispeech(files: list[InputFile]) -> bool:
    return bool(_librispeech_lists(files))


def _read_librispeech(files: list[InputFile]) -> Iterator[Recording]:
    """LibriSpeech's layout: clips in a folder a chapter, with one `.trans.txt`."""
    audio = {file.plain_name.stem: file for file in files if file.suffix in AUDIO_SUFFIXES}
    for listing in _librispeech_lists(files):
        chapter = listing.plain_name.name.removesuffix(".trans.txt")
        for _, line in listing.lines():
            name, *said = line.split()
            text = " ".join(said)
            if file := audio.pop(name, None):
                # The capitals are a convention, and would take far more tokens than the words do.
                segment = Segment(text.lower() if text.isascii() and text.isupper() else text)
                yield Recording(name, file.language, [segment], audio_loader(file.path, file.path), chapter)
            else:
                listing.tally.drop("recordings_without_audio")
    files[0].tally.drop("recordings_without_a_transcript", len(audio))


def _is_ksponspeech(files: list[InputFile]) -> bool:
    return any(file.suffix == ".pcm" for file in files)


def _spoken_form(text: str) -> str:
    """Of (spelling)/(pronunciation) the second; no noise tags; fillers and repeats without their marks."""
    return regex.sub(r"[/+*]", "", _NOISE.sub(" ", _TWO_FORMS.sub(r"\2", text)))


def _load_pcm(path: Path, rate: int) -> Samples:
    require_extra("align", "soxr")
    content = path.read_bytes()
    if len(content) < 2:
        raise InputError("The audio is empty", "Replace the file, or remove it.", path)
    samples = np.frombuffer(content, "<i2", len(content) // 2) / 32768
    return resample(samples[None].astype(np.float32), _PCM_RATE, rate)


def _kspon_transcripts(files: list[InputFile]) -> Iterator[tuple[str, str]]:
    lists = [file for file in files if file.suffix == ".trn"]
    for file in lists or [file for file in files if file.suffix == ".txt"]:
        if not lists:
            file.charset = file.options.charset or "cp949"  # as published
        for number, line in file.lines():
            path, marked, text = line.partition(" :: ") if lists else (file.name, "::", line)
            if marked:
                yield PurePosixPath(path.strip()).stem, text
            else:
                file.skip("The line names no clip", "Write it as: path :: text.", number)


def _read_ksponspeech(files: list[InputFile]) -> Iterator[Recording]:
    """KsponSpeech: headerless PCM, with `.trn` lists or a `.txt` a clip."""
    # The lists' paths do not always match the unpacked folders, and every clip's name is unique.
    audio = {file.plain_name.stem: file for file in files if file.suffix == ".pcm"}
    for name, text in _kspon_transcripts(files):
        if file := audio.pop(name, None):
            file.tally.drop("tags", len(_NOISE.findall(text)))
            yield Recording(
                name,
                file.options.language or "ko",
                [Segment(_spoken_form(text))],
                partial(_load_pcm, file.path),
            )
        else:
            files[0].tally.drop("recordings_without_audio")
    files[0].tally.drop("recordings_without_a_transcript", len(audio))


def _yodas2_shard(name: str) -> str:
    """The shard that a file belongs to."""
    return regex.sub(r"(?:audio|text|duration)/([^/.]*)[^/]*$", r"\1", name)


def _is_yodas2(files: list[InputFile]) -> bool:
    texts = {_yodas2_shard(file.name) for file in files if file.suffix == ".json"}
    return any(file.suffix == ".tar" and _yodas2_shard(file.name) in texts for file in files)


def _read_yodas2(files: list[InputFile]) -> Iterator[Recording]:
    """YODAS2 shards: `audio/N.tar.gz` of whole yodas2_videos, with their captions in `text/N.json`."""
    texts = {_yodas2_shard(file.name): file for file in files if file.suffix == ".json"}
    for tarball in (file for file in files if file.suffix == ".tar"):
        try:
            if _yodas2_shard(tarball.name) not in texts:
                raise tarball.fault("The shard has no captions", "Add the file of the same number in text/.")
            captions = dict(yodas2_videos(texts[_yodas2_shard(tarball.name)]))
        except InputError as fault:
            tarball.reading.skip_file(fault)
            continue
        tarball.reading.sound_files += 1
        if not captions:
            tarball.tally.drop("shards_without_captions")
            continue
        for name, segments, load in transcribed_members(tarball, captions):
            yield Recording(name, tarball.language, segments, load)


def _fleurs_split(name: str) -> str:
    """The language and split that a file belongs to."""
    return regex.sub(r"(?:audio/)?([^/.]*)(?:\.tar\.gz|\.tsv|/[^/]*\.wav)$", r"\1", name)


def _is_fleurs(files: list[InputFile]) -> bool:
    return any(file.suffix == ".tsv" and is_fleurs(file) for file in files)


def _read_fleurs(files: list[InputFile]) -> Iterator[Recording]:
    """FLEURS: `SPLIT.tsv` with `audio/SPLIT.tar.gz`, packed or not."""
    tarballs = {_fleurs_split(file.name): file for file in files if file.suffix == ".tar"}
    loose = {file.plain_name.stem: file.path for file in files if file.suffix == ".wav"}
    for table in (file for file in files if file.suffix == ".tsv"):
        lines = {PurePosixPath(name).stem: line for name, line in fleurs_clips(table)}
        if tarball := tarballs.get(_fleurs_split(table.name)):
            clips = transcribed_members(tarball, lines)
        else:
            table.tally.drop("recordings_without_audio", len(lines.keys() - loose.keys()))
            clips = (
                (name, line, audio_loader(loose[name], loose[name]))
                for name, line in lines.items()
                if name in loose
            )
        for name, line, load in clips:
            yield Recording(name, table.language, [Segment(line.text)], load, line.document)


def _is_dataset(files: list[InputFile]) -> bool:
    return any(map(is_dataset_file, files)) and not any(file.suffix in AUDIO_SUFFIXES for file in files)


def _read_dataset(files: list[InputFile]) -> Iterator[Recording]:
    """A hub data set's files with a column of audio and one of text."""
    for file in filter(is_dataset_file, files):
        groups = [
            str(name)
            for name in (*file.options.columns_for("recording"), *file.options.columns_for("speaker"))
        ]
        for number, row in dataset_rows(file):
            audio, text = (
                row[pick_column(file, row, "audio", _AUDIO)],
                row[pick_column(file, row, "text", TEXT_NAMES["text"])],
            )
            content = audio if isinstance(audio, bytes) else peek(audio, "bytes")
            if not isinstance(content, bytes) or not isinstance(text, str):
                file.reading.skip(
                    file.fault("The row lacks its audio or its text", "Check the columns.", number), "clips"
                )
                continue
            group = first_key(row, *groups, "speaker_id", "client_id", "speaker")
            name, load = f"{file.stem}#{number}", audio_loader(content, f"{file.path}, row {number}")
            yield Recording(name, file.language, [Segment(text)], load, None if group is None else str(group))


FORMATS = {
    "yodas2": Format(_is_yodas2, _read_yodas2, _yodas2_shard),
    "fleurs": Format(_is_fleurs, _read_fleurs, _fleurs_split),
    "ksponspeech": Format(_is_ksponspeech, _read_ksponspeech),
    "common-voice": Format(_is_common_voice, _read_common_voice),
    "librispeech": Format(_is_librispeech, _read_librispeech),
    "datasets": Format(_is_dataset, _read_dataset, part_of=lambda name: name),
    "folder": Format(recordings.recognises, recordings.read),
}
