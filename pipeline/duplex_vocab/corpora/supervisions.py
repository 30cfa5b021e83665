"""Corpora that list their recordings and what is said in them: Kaldi's folders and lhotse's manifests.

Both may give a command in place of a file. None is ever run: it is read for its file and channel.
"""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import private
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader
from duplex_vocab.corpora.inputs import InputFile, first_record, objects, peek, records, shown
from duplex_vocab.corpora.recordings import with_sides_joined
from duplex_vocab.corpora.timings.json_formats import lhotse_channel
from duplex_vocab.corpora.transcripts import timed_segment
from duplex_vocab.text.words import nfc

# Programs that only decode, and their words that change times or bring in other sound.
_DECODERS = ("sox", "sph2pipe", "ffmpeg", "flac", "cat")
_CHANGES_TIMES = regex.compile(
    r"speed|tempo|stretch|trim|pad|silence|reverse|-ss|-to|-af|-filter.*|--skip.*|[\d.]*:[\d.]*"
)
_PICKS_A_CHANNEL = regex.compile(
    r"sph2pipe\s.*-c\s*(?<number>[12])\b|\bremix\s+(?<number>[1-9])(?![\w,-])|-map_channel\s+0\.0\.(?<index>\d)"
)
_MANIFEST_NAME = regex.compile(r"recordings|supervisions|cuts")


@dataclass
class _Entry:
    """A recording as a list names it. Two may be the channels of one file."""

    name: str
    audio: tuple[Path, ...] = ()
    # The one channel of the file that it stands for.
    channel: int | None = None
    # By their ids, since lists of parts of a corpus repeat them.
    segments: dict[object, Segment] = field(default_factory=dict)
    fault: InputError | None = None


class _AudioFinder:
    """Lists are written in one folder and read in another, and often on another machine."""

    def __init__(self, files: list[InputFile]) -> None:
        self.by_stem = defaultdict[str, list[Path]](list)
        for file in files:
            if file.suffix in AUDIO_SUFFIXES:
                self.by_stem[nfc(file.plain_name.stem)].append(file.path.absolute())

    def find(
        self, source: str, is_command: bool, file: InputFile, line: int | None
    ) -> tuple[Path, int | None]:
        """The audio file, and the channel that a command takes from it."""
        channel = None
        if is_command:
            source, channel = _read_command(source, file, line)
        written = Path(source.replace("\\", "/"))
        places = [folder / written for folder in (*file.path.absolute().parents[:4], Path.cwd())]
        places += [Path(normalize(form, str(place))) for form in ("NFC", "NFD") for place in places]
        moved = [path for path in self.by_stem.get(nfc(written.stem), []) if path.suffix == written.suffix]
        moved = [path for path in moved if len(moved) == 1 or path.parent.name == written.parent.name]
        for path in places + (moved if len(moved) == 1 else []):
            if os.path.isfile(path):  # noqa: PTH113  (it is False for a name that is too long, too)
                return path, channel
        mend = "Correct the path, or put the audio under the folder that holds the list."
        raise file.fault(f"There is no audio file {shown(source)}", mend, line)


def _read_command(command: str, file: InputFile, line: int | None) -> tuple[str, int | None]:
    try:
        stages = [shlex.split(stage) for stage in command.strip().rstrip("|").split("|")]
    except ValueError:
        stages = []
    words = [word for stage in stages for word in stage[1:]]
    files = [word for word in words if Path(word).suffix.lower() in AUDIO_SUFFIXES]
    are_decoders = all(stage and Path(stage[0]).name in _DECODERS for stage in stages)
    is_cut = any(map(_CHANGES_TIMES.fullmatch, words)) or regex.search(r"\s-t\s+\d", command)
    if len(files) != 1 or not are_decoders or is_cut:
        mend = "Commands are never run here. Run it yourself, and list the file that it writes."
        raise file.fault(f"The command {shown(command)} does more than decode one file", mend, line)
    if picked := _PICKS_A_CHANNEL.search(command):
        return files[0], int(picked["index"] or int(picked["number"]) - 1)
    return files[0], None


def _recordings(entries: list[_Entry], files: list[InputFile]) -> list[Recording]:
    by_audio = defaultdict[object, list[_Entry]](list)
    for entry in entries:
        by_audio[entry.audio or entry.name].append(entry)
    recordings = []
    for first, *others in by_audio.values():
        segments = [
            segment if entry.channel is None else replace(segment, channel=entry.channel)
            for entry in (first, *others)
            for segment in entry.segments.values()
        ]
        # A side of a call is named after the call.
        name = first.audio[0].stem if first.audio and (others or first.channel is not None) else first.name
        recordings.append(
            Recording(
                regex.sub(r"[/\\\0]|^\.|^$", "_", nfc(name)),
                files[0].language,
                sorted(segments, key=lambda segment: segment.start_s or 0),
                audio_loader(first.audio, name),
                audio=first.audio,
                fault=next((entry.fault for entry in (first, *others) if entry.fault), None),
            )
        )
    recordings = with_sides_joined(sorted(recordings, key=lambda recording: recording.name), files[0].tally)
    listed = {path.resolve() for recording in recordings for path in recording.audio}
    audio = (file for file in files if file.suffix in AUDIO_SUFFIXES)
    if unlisted := [file for file in audio if file.path.resolve() not in listed]:
        files[0].tally.drop("recordings_not_listed", len(unlisted))
        files[0].tally.warn(f"{len(unlisted)} audio file(s) are in no list: {private(unlisted[0].name)}.")
    return recordings


def is_kaldi(files: list[InputFile]) -> bool:
    return any(file.plain_name.name in ("wav.scp", "utt2spk") for file in files)


def _kaldi_table(file: InputFile | None) -> dict[str, tuple[int, str]]:
    """By the id that opens each line: the line's number, and the rest of it."""
    rows = ((number, line.split(maxsplit=1)) for number, line in (file.lines() if file else ()))
    return {nfc(cells[0]): (number, "".join(cells[1:]).strip()) for number, cells in rows}


def list_kaldi(files: list[InputFile]) -> list[Recording]:
    by_name, finder = {file.plain_name: file for file in files}, _AudioFinder(files)
    entries: dict[tuple[str, str], _Entry] = {}
    for listing in (file for file in files if file.plain_name.name == "wav.scp"):
        beside = {
            name: by_name.get(listing.plain_name.with_name(name))
            for name in ("text", "segments", "utt2spk", "reco2file_and_channel")
        }
        text, segments, speakers, sides = map(_kaldi_table, beside.values())
        own, calls = {}, Counter(call for _, side in sides.values() for call in side.split()[:1])
        for name, (number, source) in _kaldi_table(listing).items():
            entry = own[name] = entries.setdefault((name, source), _Entry(name))
            try:
                path, entry.channel = finder.find(source, source.endswith("|"), listing, number)
                entry.audio = (path,)
            except InputError as fault:
                entry.fault = fault
            # The sides of a call that are files of their own are paired by this name.
            if (side := sides.get(name, (0, ""))[1].split()) and calls[side[0]] > 1:
                entry.name = "-".join(side)
        for utterance, (number, said) in text.items():
            line, span = segments.get(utterance, (number, "" if segments else utterance))
            name, start, end = [*span.split(), "", "", ""][:3]
            if name not in own:
                listing.tally.drop("segments_without_audio")
                listing.tally.warn(f"Some utterances have no audio in {private(listing.name)}.")
                continue
            speaker = speakers.get(utterance, (0, utterance))[1]
            # An end of -1 is the end of the file.
            row = {"text": said, "start": start, "end": None if end == "-1" else end}
            row["speaker"] = None if speaker == utterance else speaker
            try:
                own[name].segments[utterance] = timed_segment(beside["segments"] or listing, line, row)
            except InputError as fault:
                own[name].fault = fault
    if not entries:
        mend = "Add one, with a line for each recording: its id, and the path of its audio."
        raise InputError("The Kaldi folder has no wav.scp, or an empty one", mend, files[0].path.parent)
    return _recordings(list(entries.values()), files)


def _manifests(files: list[InputFile]) -> Iterator[InputFile]:
    stems = {file.stem for file in files if file.suffix in AUDIO_SUFFIXES}
    for file in files:
        if file.suffix not in (".jsonl", ".json") or file.stem in stems:
            continue
        try:
            keys = first_record(file).keys()
        except InputError:
            if _MANIFEST_NAME.search(file.plain_name.name):
                raise
            continue
        if "id" in keys and (
            {"sources", "supervisions", "tracks"} & keys or {"recording_id", "duration"} <= keys
        ):
            yield file


def has_lhotse_manifests(files: list[InputFile]) -> bool:
    return any(_manifests(files))


def list_lhotse(files: list[InputFile]) -> list[Recording]:
    """Whole recordings, with the supervisions of all their cuts."""
    finder, entries = _AudioFinder(files), dict[str, _Entry]()
    # Each recording's channels, by lhotse's numbers, in the order of its files.
    channels: dict[str, list[Any]] = {}
    supervisions: list[tuple[InputFile, int | None, dict[str, Any], Any]] = []
    for file in _manifests(files):
        for line, record in records(file):
            tracks = [peek(track, "cut") for track in objects(record.get("tracks", []), "tracks", file, line)]
            cuts = [cut for cut in tracks if peek(cut, "recording") or peek(cut, "tracks")]
            if len(cuts) > 1 or peek(cuts, 0, "tracks"):
                mend = "Write the mix as audio (lhotse's save_audios), or give the cuts before mixing."
                name = str(record.get("id"))
                entries[name] = _Entry(name, fault=file.fault("The cut is a mix of several", mend, line))
                continue
            record = cuts[0] if cuts else record  # it is only padded
            described = record if "sources" in record else record.get("recording")
            if isinstance(described, dict) and (name := str(described.get("id"))) not in entries:
                entries[name], channels[name] = _lhotse_entry(described, finder, file, line)
            listed = [record] if "recording_id" in record else record.get("supervisions", [])
            offset = 0 if "recording_id" in record else record.get("start", 0)
            supervisions += [(file, line, each, offset) for each in objects(listed, "cuts", file, line)]
    for file, line, supervision, offset in supervisions:
        if (name := str(supervision.get("recording_id"))) not in entries:
            entries[name] = entry = _Entry(name, tuple(finder.by_stem.get(nfc(name), [])[:1]))
            if not entry.audio:
                mend = "Put the manifest of recordings beside that of supervisions."
                entry.fault = file.fault(f"No manifest has the recording {shown(name)}", mend, line)
        try:
            if segment := _lhotse_segment(supervision, offset, channels.get(name, []), file, line):
                entries[name].segments.setdefault(str(supervision.get("id")), segment)
        except InputError as fault:
            entries[name].fault = fault
    return _recordings(list(entries.values()), files)


def _lhotse_entry(
    record: dict[str, Any], finder: _AudioFinder, file: InputFile, line: int | None
) -> tuple[_Entry, list[Any]]:
    entry, channels = _Entry(str(record.get("id"))), []
    try:
        for change in objects(record.get("transforms") or [], "transforms", file, line):
            if change.get("name") not in ("Resample", "Volume", "LoudnessNormalization"):
                problem = f"The audio is changed by {shown(change.get('name'))}"
                raise file.fault(problem, "Give the manifests from before.", line)
        sources = list(objects(record.get("sources"), "sources", file, line))
        for source in sorted(sources, key=lambda source: str(source.get("channels"))) or [{}]:
            if source.get("type") not in ("file", "command") or not isinstance(source.get("channels"), list):
                mend = "Write it to files first (lhotse's save_audios)."
                raise file.fault(f"The audio's source is {shown(source.get('type'))}, not a file", mend, line)
            path, picked = finder.find(str(source.get("source")), source["type"] == "command", file, line)
            entry.audio += () if path in entry.audio else (path,)
            entry.channel = picked if len(sources) == 1 else None
            channels += source["channels"]
    except InputError as fault:
        entry.fault = fault
    return entry, channels


def _lhotse_segment(
    supervision: dict[str, Any], offset: Any, channels: list[Any], file: InputFile, line: int | None
) -> Segment | None:
    if not isinstance(supervision.get("text"), str):
        return None
    if not all(
        type(time) in (int, float) for time in (offset, supervision.get("start"), supervision.get("duration"))
    ):
        raise file.fault("The supervision has no times", 'Give it "start" and "duration".', line)
    segment = timed_segment(
        file, line, supervision | {"start": max(0, round(offset + supervision["start"], 6))}
    )
    if len(channels) > 1 and (channel := lhotse_channel(supervision)) in channels:
        segment.channel = channels.index(channel)
    return segment
