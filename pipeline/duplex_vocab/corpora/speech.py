"""The formats of speech, and the layouts of published corpora of clips."""

import tarfile
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, MutableMapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np
import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.files import check_unpacked_size, damaged, open_bytes
from duplex_vocab.core.records import Recording, Samples, Segment, TextLine
from duplex_vocab.core.tally import private
from duplex_vocab.corpora import inputs, recordings, supervisions
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, AudioSource, audio_loader, audio_seconds, resample
from duplex_vocab.corpora.download import first_members
from duplex_vocab.corpora.inputs import InputFile, Reader, first_key, peek, shown
from duplex_vocab.corpora.sheets import Names, Sheet, find_table, pick_column
from duplex_vocab.corpora.text import fleurs_clips, is_fleurs, yodas2_videos
from duplex_vocab.corpora.transcripts import (
    TEXT_COLUMNS,
    TURN_COLUMNS,
    as_turns,
    table_turns,
    with_both_times,
)
from duplex_vocab.text.words import nfc

Transcript = TypeVar("Transcript")

_NAMES: Names = {
    **TURN_COLUMNS,
    "audio": ("path", "filename", "file", "audio", "audiofile", "audiopath", "audiofilepath", "wav"),
    "text": TEXT_COLUMNS,
    "speaker": ("clientid", "speaker", "speakerid"),
}
_AUDIO_FOLDERS = ("clips", "audios", "")
# Listeners rejected these clips, or have not heard them yet.
_UNCHECKED = ("invalidated", "other", "reported")
_LIBRISPEECH = ".trans.txt"

_PCM_RATE = 16_000
_TWO_FORMS = regex.compile(r"\(([^()]*)\)\s*/?\s*\(([^()]*)\)")
_NOISE = regex.compile(r"(?<![A-Za-z])[bnlou]/")

_AUDIO = ("audio", "speech", *(suffix[1:] for suffix in sorted(AUDIO_SUFFIXES)))


def _tables(files: list[InputFile]) -> Iterator[Sheet]:
    """The tables of clips. One that is named like an audio file is that file's own transcript."""
    stems = {file.stem for file in files if file.suffix in AUDIO_SUFFIXES}
    for file in files:
        is_list = file.suffix in (".tsv", ".csv") and file.plain_name.stem not in _UNCHECKED
        if is_list and file.stem not in stems and (table := find_table(file, _NAMES, ["audio", "text"])):
            yield table


def _read_common_voice(files: list[InputFile]) -> Iterator[Recording]:
    """Common Voice, and any other table of clips or turns, such as a `metadata.csv`."""
    audio = {nfc(file.stem): file for file in files if file.suffix in AUDIO_SUFFIXES}
    by_name = defaultdict[str, list[str]](list)
    for stem in audio:
        by_name[PurePosixPath(stem).name].append(stem)
    # train, dev and test repeat the rows of validated.
    seen, is_selection = set[str](), False
    for table in _tables(files):
        folder, rows = table.file.plain_name.parent, defaultdict[str, list[Segment]](list)
        is_selection |= "client_id" in table.header
        for cell, segment in table_turns(table):
            rows[nfc(regex.sub(r"\.\w{3,4}$", "", cell.strip().replace("\\", "/")))].append(segment)
        for name, segments in rows.items():
            stems = [nfc(str(folder / inner / name)) for inner in _AUDIO_FOLDERS]
            if len(anywhere := by_name.get(PurePosixPath(name).name, [])) == 1:
                stems += anywhere
            if (stem := next((stem for stem in stems if stem in audio), stems[0])) in seen:
                continue
            seen.add(stem)
            if stem not in audio:
                table.file.tally.drop("recordings_without_audio")
                if not is_selection:
                    table.file.tally.warn(f"{private(table.file.name)} names audio that is not there.")
                continue
            if any(segment.start_s is not None for segment in segments):
                segments = with_both_times(as_turns(segments), table.file, audio_seconds(audio[stem].path))
            speaker, *others = {segment.speaker for segment in segments}
            yield recordings.of_file(audio[stem], name, segments, None if others else speaker)
    rest = [file for file in files if file.suffix not in AUDIO_SUFFIXES or nfc(file.stem) not in seen]
    # Common Voice leaves out of its lists what its listeners rejected.
    if files[0].options.transcribe and not is_selection and audio.keys() - seen:
        yield from recordings.list_folder(rest)
    elif not is_selection:
        files[0].tally.drop("recordings_without_a_transcript", len(audio.keys() - seen))


def _paired(
    files: list[InputFile], suffixes: Container[str], said: Iterable[tuple[str, Transcript]]
) -> Iterator[tuple[InputFile, Transcript]]:
    """Each transcript with the clip of its stem, wherever that lies: lists' paths are often stale."""
    audio = {file.plain_name.stem: file for file in files if file.suffix in suffixes}
    for name, transcript in said:
        if file := audio.pop(name, None):
            yield file, transcript
        else:
            files[0].tally.drop("recordings_without_audio")
    files[0].tally.drop("recordings_without_a_transcript", len(audio))


def _read_librispeech(files: list[InputFile]) -> Iterator[Recording]:
    """LibriSpeech's layout: clips in a folder a chapter, with one `.trans.txt`."""
    lists = {
        file: file.path.name.removesuffix(_LIBRISPEECH) for file in files if file.name.endswith(_LIBRISPEECH)
    }
    rows = ((line.split(), chapter) for file, chapter in lists.items() for _, line in file.lines())
    said = ((words[0], (" ".join(words[1:]), chapter)) for words, chapter in rows)
    for file, (text, chapter) in _paired(files, AUDIO_SUFFIXES, said):
        # The capitals are a convention, and would take far more tokens than the words do.
        segment = Segment(text.lower() if text.isascii() and text.isupper() else text)
        yield recordings.of_file(file, file.plain_name.stem, [segment], chapter)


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
            file.charset = file.charset or "cp949"  # as published
        for number, line in file.lines():
            path, marked, text = line.partition(" :: ") if lists else (file.name, "::", line)
            if marked:
                yield PurePosixPath(path.strip()).stem, text
            else:
                file.skip("The line names no clip", "Write it as: path :: text.", number)


def _read_ksponspeech(files: list[InputFile]) -> Iterator[Recording]:
    """KsponSpeech: headerless PCM, with `.trn` lists or a `.txt` a clip."""
    for file, text in _paired(files, [".pcm"], _kspon_transcripts(files)):
        # Of (spelling)/(pronunciation) the second; no noise tags; fillers and repeats without their marks.
        text, tags = _NOISE.subn(" ", _TWO_FORMS.sub(r"\2", text))
        file.tally.drop("tags", tags)
        segments, load = [Segment(regex.sub(r"[/+*]", "", text))], partial(_load_pcm, file.path)
        yield Recording(file.plain_name.stem, file.options.language or "ko", segments, load)


def _transcribed_members(
    file: InputFile, transcripts: MutableMapping[str, Transcript]
) -> Iterator[tuple[str, Transcript, AudioSource]]:
    """Each member of a tarball whose stem has a transcript. Nothing is written to disk.

    Those that a damaged tarball withholds count as corrupt.
    """
    try:
        with open_bytes(file.path) as content, tarfile.open(fileobj=content, mode="r|") as archive:
            for member in first_members(archive, file.options.max_bytes):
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
        reason = "recordings_beyond_max_bytes" if file.options.max_bytes else "recordings_without_audio"
        file.tally.drop(reason, len(transcripts))


def _yodas2_shard(name: str) -> str:
    """The shard that a file belongs to."""
    return regex.sub(r"(?:audio|text|duration)/([^/.]*)[^/]*$", r"\1", name)


def _is_yodas2(files: list[InputFile]) -> bool:
    texts = {_yodas2_shard(file.name) for file in files if file.suffix == ".json"}
    return any(file.suffix == ".tar" and _yodas2_shard(file.name) in texts for file in files)


def _read_yodas2(files: list[InputFile]) -> Iterator[Recording]:
    """YODAS2 shards: `audio/N.tar.gz` of whole videos, with their captions in `text/N.json`."""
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
        for name, segments, load in _transcribed_members(tarball, captions):
            yield Recording(name, tarball.language, segments, load)


def _fleurs_split(name: str) -> str:
    """The language and split that a file belongs to."""
    return regex.sub(r"(?:audio/)?([^/.]*)(?:\.tar\.gz|\.tsv|/[^/]*\.wav)$", r"\1", name)


def _is_fleurs(files: list[InputFile]) -> bool:
    return any(file.suffix == ".tsv" and is_fleurs(file) for file in files)


def _read_fleurs(files: list[InputFile]) -> Iterator[Recording]:
    """FLEURS: `SPLIT.tsv` with `audio/SPLIT.tar.gz`, packed or not."""
    tarballs = {_fleurs_split(file.name): file for file in files if file.suffix == ".tar"}
    loose: dict[str, TextLine] = {}
    for table in (file for file in files if file.suffix == ".tsv"):
        lines = {PurePosixPath(name).stem: line for name, line in fleurs_clips(table)}
        if tarball := tarballs.get(_fleurs_split(table.name)):
            for name, line, load in _transcribed_members(tarball, lines):
                yield Recording(name, table.language, [Segment(line.text)], load, line.document)
        else:
            loose |= lines
    for file, line in _paired(files, [".wav"], loose.items()):
        yield recordings.of_file(file, file.plain_name.stem, [Segment(line.text)], line.document)


def _is_dataset(files: list[InputFile]) -> bool:
    return any(map(inputs.is_dataset_file, files)) and not any(
        file.suffix in AUDIO_SUFFIXES for file in files
    )


def _read_dataset(files: list[InputFile]) -> Iterator[Recording]:
    """A hub data set's files with a column of audio and one of text."""
    for file in filter(inputs.is_dataset_file, files):
        named = map(str, file.options.columns_for("recording") + file.options.columns_for("speaker"))
        groups = [*named, "speaker_id", "client_id", "speaker"]
        for number, row in inputs.dataset_rows(file):
            audio = row[pick_column(file, row, "audio", _AUDIO)]
            text = row[pick_column(file, row, "text", TEXT_COLUMNS)]
            content = audio if isinstance(audio, bytes) else peek(audio, "bytes")
            if not isinstance(content, bytes) or not isinstance(text, str):
                fault = file.fault("The row lacks its audio or its text", "Check the columns.", number)
                file.reading.skip(fault, "clips")
                continue
            group = first_key(row, *groups)
            name, load = f"{file.stem}#{number}", audio_loader(content, f"{file.path}, row {number}")
            yield Recording(name, file.language, [Segment(text)], load, None if group is None else str(group))


FORMATS = {
    "kaldi": Reader(supervisions.is_kaldi, supervisions.list_kaldi),
    "yodas2": Reader(_is_yodas2, _read_yodas2, _yodas2_shard),
    "fleurs": Reader(_is_fleurs, _read_fleurs, _fleurs_split),
    "ksponspeech": Reader(lambda files: any(file.suffix == ".pcm" for file in files), _read_ksponspeech),
    "lhotse": Reader(supervisions.has_lhotse_manifests, supervisions.list_lhotse),
    "common-voice": Reader(lambda files: any(_tables(files)), _read_common_voice),
    "librispeech": Reader(lambda files: any(_LIBRISPEECH in file.name for file in files), _read_librispeech),
    "datasets": Reader(_is_dataset, _read_dataset, part_of=lambda name: name),
    "folder": Reader(lambda files: True, recordings.list_folder),
}
