"""Reading any corpus as records: lazily, cleaned, and in a fixed order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Found, Paths, find_files
from duplex_vocab.core.records import Recording, Stream, TextLine
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora.cleaning import Cleaner
from duplex_vocab.corpora.fetch import Fetched
from duplex_vocab.corpora.formats import FORMATS, check_format, check_used, file_records, refuse_switchboard
from duplex_vocab.corpora.inputs import InputFile, Reading, ReadOptions, find_format
from duplex_vocab.corpora.manifest import Source, is_inside
from duplex_vocab.corpora.recordings import attach_transcripts, with_transcripts_read
from duplex_vocab.corpora.timings.checks import TimingCheck
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import nfc

MAX_CORRUPT_SHARE = 0.01
_LHOTSE_KIND = regex.compile("recordings|supervisions")


def read_timings(
    paths: Paths, options: ReadOptions | None = None, tally: Tally | None = None, place_untimed: bool = False
) -> Iterator[Stream]:
    """The streams in these files and folders. Training sets `place_untimed`; measuring makes no time up."""
    reading = replace(_reading("timings", options, tally), place_untimed=place_untimed)
    return _timings(find_files(paths), reading, None)


def read_text(
    paths: Paths, options: ReadOptions | None = None, tally: Tally | None = None
) -> Iterator[TextLine]:
    return _text(find_files(paths), _reading("text", options, tally), None)


def read_speech(
    paths: Paths, options: ReadOptions | None = None, tally: Tally | None = None
) -> Iterator[Recording]:
    return _speech(find_files(paths), _reading("speech", options, tally), None)


def speech_files(path: Path, ignore: Path | None = None) -> list[Found]:
    """The files that SPEECH on a command line stands for. `ignore` is an output that may lie there."""
    paths = [path]
    if path.is_file() and path.name in ("wav.scp", "text", "metadata.csv"):
        paths = [path.parent]
    elif path.is_file():
        # One recording may be named by its audio or its transcript, and a lhotse corpus by either manifest.
        twins = [_LHOTSE_KIND.sub(kind, path.name) for kind in ("recordings", "supervisions")]
        stem, beside = nfc(f"{path.stem}."), filter(Path.is_file, sorted(path.parent.iterdir()))
        paths += [other for other in beside if other.name in twins or nfc(other.name).startswith(stem)]
    files = find_files(paths)
    # An output folder may hold links to the speech, or the speech itself.
    if ignore is None or (ignore.is_dir() and path.resolve().is_relative_to(ignore.resolve())):
        return files
    output, real = ignore.resolve(), cache(Path.resolve)
    return [file for file in files if not (real(file.path.parent) / file.path.name).is_relative_to(output)]


def list_recordings(
    path: Path, options: ReadOptions, tally: Tally, ignore: Path | None = None
) -> list[Recording]:
    """The recordings of a folder, a Kaldi folder or lhotse's manifests, each for `read_recording`.

    Their names are relative paths that differ in any letter case.
    """
    found, reading = speech_files(path, ignore), _reading("speech", options, tally)
    recordings, uses = [], Counter[str]()
    for recording in _listed(found, reading, None):
        if not recording.audio and not recording.fault:
            raise InputError("The audio is packed in a corpus's files", "Write it out as WAV or FLAC.", path)
        if not is_inside(recording.name):
            recording.name = regex.sub(r"[/\\:]|^\.|^$", "_", recording.name)
        uses[key := recording.name.casefold()] += 1
        if uses[key] > 1:
            recording.name += f"~{uses[key]}"
        recordings.append(recording)
    if not recordings:
        raise InputError("Found no recording", "Check the audio, and the paths in its lists.", path)
    turns = [
        InputFile(file.path, file.name, reading) for file in found if file.name.lower().endswith(".rttm")
    ]
    attach_transcripts(recordings, turns)
    return recordings


def read_recording(recording: Recording, options: ReadOptions, tally: Tally) -> Recording:
    """A listed recording with its cleaned transcript and its turns. An InputError concerns it alone."""
    reading = _reading("speech", options, tally)
    clean, foreign = Cleaner(reading.options, tally, "segments"), tally.dropped["segments_in_another_script"]
    recording = _cleaned(with_transcripts_read(recording, reading), clean)
    if not recording.segments and tally.dropped["segments_in_another_script"] > foreign:
        place = next(iter(recording.transcripts), recording.name)
        raise InputError(f"The text is not in the script of {recording.language}", "Check --language.", place)
    clean.warn(private(recording.name))
    return recording


def read_source(
    source: Source, fetched: Sequence[Fetched], tally: Tally, max_corrupt_share: float = MAX_CORRUPT_SHARE
) -> Iterator[Any]:
    """The records of the source's role. Corrupt lines, clips and files are skipped up to the share."""
    read = {"timings": _timings, "text": _text, "speech": _speech}[source.role]
    reading = Reading(source.options, tally, max_corrupt_share)
    listed = {entry.path for entry in source.files}
    if found := [Found(file.path, file.name, file.name in listed) for file in fetched]:
        yield from read(found, reading, f"{source.name} ({source.language})")
    reading.check_share()


def read_transcripts(
    source: Source, fetched: Sequence[Fetched], tally: Tally, max_corrupt_share: float = MAX_CORRUPT_SHARE
) -> Iterator[TextLine]:
    """A speech source as text, with each line's seconds where they are known. No audio is decoded."""
    if source.format in ("yodas2", "fleurs"):
        transcripts = [file for file in fetched if not file.name.endswith(".tar.gz")]
        yield from read_source(replace(source, role="text"), transcripts, tally, max_corrupt_share)
        return
    for recording in read_source(source, fetched, tally, max_corrupt_share):
        document = recording.group or recording.name
        yield from (TextLine(segment.text, 1, document, segment.seconds) for segment in recording.segments)


def split_source(source: Source, fetched: Sequence[Fetched]) -> list[list[Fetched]]:
    """Groups of a speech source's files that can each be read alone, such as a tarball and its text."""
    part_of = FORMATS["speech"][source.format or "folder"].part_of
    parts: dict[str, list[Fetched]] = {}
    for file in fetched:
        parts.setdefault(part_of(file.name), []).append(file)
    return list(parts.values())


def _reading(role: str, options: ReadOptions | None, tally: Tally | None) -> Reading:
    options = options or ReadOptions()
    check_format(role, options.format)
    if options.language:
        options = options.model_copy(update={"language": resolve_language(options.language).code})
    return Reading(options, tally or Tally())


def _timings(found: list[Found], reading: Reading, label: str | None) -> Iterator[Stream]:
    wanted, tally = reading.options.language, reading.tally
    check, others, kept = TimingCheck(label, tally), set(), 0
    untimed_before = tally.dropped["words_without_times"]
    for file, records in groupby(file_records("timings", found, reading), itemgetter(0)):
        streams = (stream for _, stream in records)
        for stream in check.repeats.distinct(file, streams) if len(found) > 1 else streams:
            if wanted and stream.language != wanted:
                tally.drop("words_in_another_language", len(stream.words))
                others.add(stream.language)
                continue
            check.add(stream, file.name)
            kept += len(stream.words)
            yield stream
    if 0 < kept < (untimed := tally.dropped["words_without_times"] - untimed_before):
        tally.warn(
            f"{label or _label(found)}: {untimed / (untimed + kept):.0%} of the words have no time and were "
            "left out. The others get their frames, which hides cuts. Get times from `duplex-vocab align`."
        )
    if others and not kept:
        tally.warn(
            f"No timings are in {wanted}: they are in {', '.join(sorted(others))}. If the files are wrong "
            'about that, change or remove their "language".'
        )
    check.warn()
    check_used("timings", reading, label)


def _text(found: list[Found], reading: Reading, label: str | None) -> Iterator[TextLine]:
    options, tally = reading.options, reading.tally
    clean = Cleaner(options, tally)
    for file, line in islice(file_records("text", found, reading), options.max_lines):
        if len(line.text) > size_limits.TEXT_LINE_CHARACTERS:
            problem = f"A line of text is over {size_limits.TEXT_LINE_CHARACTERS:,} characters long"
            file.skip(problem, "Put each sentence or paragraph on its own line.")
            continue
        reading.sound += 1
        text = clean(line.text, line.count, line.is_word_count)
        if text is not None:
            line.text = text
            yield line
    clean.warn(label or _label(found))
    check_used("text", reading, label)


def _listed(found: list[Found], reading: Reading, label: str | None) -> Iterable[Recording]:
    if not (files := [InputFile(path, name, reading) for path, name, _ in found]):
        return []
    name = reading.options.format or find_format(FORMATS["speech"], files) or "folder"
    if name == "folder":
        refuse_switchboard(found, reading)
    reading.used.add(name)
    if any(file.suffix in (".textgrid", ".eaf") for file in files):
        reading.used.add("tier")
    if any(file.suffix in (".csv", ".tsv", ".json", ".jsonl") for file in files):
        reading.used.add("table")
    check_used("speech", reading, label)
    return FORMATS["speech"][name].read(files)


def _cleaned(recording: Recording, clean: Cleaner) -> Recording:
    segments, dropped = [], []
    for segment in recording.segments:
        if (text := clean(segment.text)) is not None:
            segments.append(replace(segment, text=text))
        elif segment.end_s is not None:
            dropped.append(segment)
    return replace(recording, segments=segments, dropped_cues=dropped)


def _speech(found: list[Found], reading: Reading, label: str | None) -> Iterator[Recording]:
    options, tally, recordings = reading.options, reading.tally, 0
    clean = Cleaner(options, tally, "segments")
    for recording in _listed(found, reading, label):
        try:
            recording = _cleaned(with_transcripts_read(recording, reading), clean)
        except InputError as fault:
            reading.skip(fault, "clips")
            continue
        reading.sound += 1
        recordings += 1
        if recording.segments or options.transcribe:
            yield recording
        else:
            tally.drop("recordings_without_words")
    if not recordings and reading.sound_files and label:
        tally.warn(f"{label}: {_label(found)} hold no audio with a transcript.")  # one shard among many
    elif found and not recordings and not reading.first_fault:
        mend = "Check that both are there, or name another format."
        raise InputError("Found no audio with a transcript", mend, found[0].path.parent)
    clean.warn(label or _label(found))


def _label(found: list[Found]) -> str:
    first = private(found[0].name) if found else ""
    return f"{first} and {len(found) - 1} more" if len(found) > 1 else first
