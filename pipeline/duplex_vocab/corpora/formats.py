"""The formats of each role, and which of them reads each file.

To add a format, write a function and give it a row in one table:
- a transcript beside audio: `READERS` in transcripts.py (a new layout of plain text belongs in turns.py);
- a recogniser's JSON: `SERVICES` in timings/json_formats.py;
- other timings, text or a corpus of speech: `FORMATS` in timings/__init__.py, text.py or speech.py.
"""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Found
from duplex_vocab.core.tally import private
from duplex_vocab.corpora import speech, text
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES
from duplex_vocab.corpora.inputs import ColumnRole, InputFile, Reading, TooManyFaults, find_format
from duplex_vocab.corpora.timings import FORMATS as TIMING_FORMATS

FORMATS = {"timings": TIMING_FORMATS, "speech": speech.FORMATS, "text": text.FORMATS}
ALIASES = {"transcript": "subtitles", "csv": "table", "tsv": "table", "eaf": "elan", "aws": "amazon"}
ALIASES |= {"whisper.cpp": "whisper-cpp"}

# In a folder, a file of these kinds that cannot be decoded is an error, and not just another file.
_DATA_SUFFIXES = (
    ".json", ".jsonl", ".parquet", ".csv", ".tsv", ".txt", ".ctm", ".textgrid", ".vtt", ".srt", ".conllu",
    ".nlp", ".stm", ".eaf", ".json3",
)  # fmt: skip
# Aligners such as NeMo's write each level of a recording in a folder, or under a suffix, of its own.
_OTHER_LEVEL = regex.compile(r"(?<![^/._-])(?:tokens?|segments?|phones?|chars?)(?=[/.])")
# The files of a Kaldi folder other than its `text`.
_KALDI_LIST = regex.compile(r".*\.scp|segments|(?:utt|spk|reco)2\w+")
# Common Voice lists here what its listeners complained of.
_REPORTED_CLIPS = regex.compile(r"reported\.tsv|ss-reported-audios.*\.tsv")
_SWITCHBOARD = regex.compile(r"sw\d{4}[AB]-ms98-a-(?:trans|word)\.text")
_BAD_SHARE, _FAULTS_SHOWN = 0.2, 50

# One command line serves its timings and its text, so each role answers only for what is its alone.
_OPTIONS = {"timings": ("tier", "unit"), "text": (), "speech": ("tier", "unit", "as_written")}
_COLUMNS = {
    "timings": ("start", "end", "speaker", "tier"),
    "text": ("text", "count"),
    "speech": get_args(ColumnRole),
}
_FORMATS_WITH_COLUMNS = frozenset(("table", "json", "mfa", "datasets", "common-voice", "wikipedia", "counts"))


def is_format(role: str, name: str) -> bool:
    return ALIASES.get(name, name) in FORMATS[role]


def check_format(role: str, name: str | None) -> None:
    if name is None or role not in FORMATS or is_format(role, name):
        return
    close = difflib.get_close_matches(name.lower(), FORMATS[role], n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise InputError(f"Unknown {role} format {name!r}", f"{hint}The formats are: {', '.join(FORMATS[role])}.")


def file_records(role: str, found: list[Found], reading: Reading) -> Iterator[tuple[InputFile, Any]]:
    """Each record of the timings or text in these files, with its file."""
    refuse_switchboard(found, reading)
    reading.files, names = len(found), {file.name for file in found}
    levels = [file.name for file in found if role == "timings" and _has_twin_of_words(file, names)]
    names.difference_update(levels)
    unknown, repeats, faults = list[str](), list[str](), list[InputError]()
    for group in _by_recording([file for file in found if file.name in names], reading):
        try:
            known = [(name, file) for file in group if (name := _format(role, file))]
            if not known:
                unknown += [file.name for file in group]
                continue
            name, file = min(known, key=lambda pair: list(FORMATS[role]).index(pair[0]))
            repeats += [other.name for _, other in known if other is not file]
            reading.used.add(name)
            for record in FORMATS[role][name].read(file):
                yield file, record
            reading.sound_files += 1
        except InputError as fault:
            if len(found) == 1 or isinstance(fault, TooManyFaults):
                raise
            if reading.max_corrupt_share is None:
                faults.append(fault)
            else:
                reading.skip_file(fault)
    if faults:
        _tell_of_faults(faults, reading)
    if found and not reading.sound_files and not reading.corrupt_files:
        raise _unrecognised(
            role, next((file.path for file in found if file.name in unknown), found[0].path.parent)
        )
    for files, reason, why in (
        (unknown, "files_not_recognised", f"in no {role} format"),
        (repeats, "files_repeating_a_recording", "named like another, in a second format"),
        (levels, "files_of_another_level", "of tokens, phones or segments beside those of words"),
    ):
        reading.tally.drop(reason, len(files))
        if files:
            reading.tally.warn(f"Passed over {len(files)} file(s) {why}, such as {private(files[0])}.")


def _tell_of_faults(faults: list[InputError], reading: Reading) -> None:
    """Name all bad files at once. A few among many are left out; more would make it another corpus."""
    if len(faults) <= _BAD_SHARE * (len(faults) + reading.sound_files):
        reading.tally.drop("corrupt_files", len(faults))
        for fault in faults:
            reading.tally.warn(f"A file is left out, from its fault on: {private(fault)}")
        return
    first, *others = faults
    listed = "".join(f"\n{fault}" for fault in others[:_FAULTS_SHOWN])
    more = f" {len(others)} more file(s) have faults:{listed}" if others else ""
    raise InputError(first.problem, first.mend + more, first.path, first.line)


def _has_twin_of_words(file: Found, names: set[str]) -> bool:
    twins = {_OTHER_LEVEL.sub(level, file.name) for level in ("words", "word")}
    return not file.named and not names.isdisjoint(twins - {file.name})


def _by_recording(found: list[Found], reading: Reading) -> Iterator[list[InputFile]]:
    """Whisper and its kin write each recording in several formats side by side; one is enough."""
    groups: dict[tuple[str, bool], list[InputFile]] = {}
    for file in filter(
        _may_hold_records, (InputFile(path, name, reading, named) for path, name, named in found)
    ):
        alone = file.named or file.suffix not in _DATA_SUFFIXES
        groups.setdefault((file.name if alone else file.stem, alone), []).append(file)
    for key in list(groups):
        yield groups.pop(key)  # a file keeps what it has parsed, so none is held on to


def _may_hold_records(file: InputFile) -> bool:
    is_kaldi_list = _KALDI_LIST.fullmatch(file.plain_name.name) and file.path.with_name("text").exists()
    is_other = file.is_paperwork or is_kaldi_list or _REPORTED_CLIPS.fullmatch(file.plain_name.name)
    return file.named or not (file.suffix in AUDIO_SUFFIXES or is_other)


def refuse_switchboard(found: list[Found], reading: Reading) -> None:
    """Its files look like tables, but name utterances and not recordings, and hide words in brackets."""
    for file in found if not reading.options.format else ():
        if _SWITCHBOARD.fullmatch(file.path.name):
            mend = "Prepare the corpus with lhotse (lhotse prepare switchboard), and give its manifests."
            raise InputError("Switchboard's own transcripts are not read", mend, file.path)


def _format(role: str, file: InputFile) -> str | None:
    try:
        if name := file.options.format:
            binary = file.suffix in (".arrow", ".tar") or file.is_parquet
            return ALIASES.get(name, name) if file.named or binary or file.head else None
        name = find_format(FORMATS[role], file)
    except InputError:
        if file.named or file.suffix in _DATA_SUFFIXES:
            raise
        return None
    if name is None and file.named:
        raise _unrecognised(role, file.path)
    return name


def _unrecognised(role: str, path: Path) -> InputError:
    if path.is_dir():
        return InputError(f"The folder holds no {role}", "Check the path.", path)
    if not path.stat().st_size:
        return InputError("The file is empty", "Check the path, and the step that wrote it.", path)
    mend = f"Check the file, or name its format (--format): {', '.join(FORMATS[role])}."
    return InputError(f"This is not {role} in a format that can be recognised", mend, path)


def check_used(role: str, reading: Reading, source: str | None) -> None:
    """Refuse a reading option that no file could use: the figures are not what the user thinks.

    `source` names a manifest's corpus, which only draws a warning, since a stored manifest must still open.
    """
    options = reading.options
    unused = [name for name in _OPTIONS[role] if getattr(options, name) and name not in reading.used]
    if options.columns.keys() & _COLUMNS[role] and reading.used.isdisjoint(_FORMATS_WITH_COLUMNS):
        unused.append("column")
    if unused and reading.used and source:
        reading.tally.warn(f"{source}: the option {unused[0]!r} does nothing for these files.")
    elif unused and reading.used:
        raise InputError(f"--{unused[0].replace('_', '-')} does nothing for these files", "Leave it out.")
