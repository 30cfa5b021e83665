"""Audio files, each with a transcript or subtitles of the same stem unless it is to be transcribed."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_loader
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.subtitles import SUBTITLE_SUFFIXES, read_segments, stm_turns
from duplex_vocab.corpora.turns import split_turns
from duplex_vocab.text.languages import find_language

# Transcripts with times come first.
_TRANSCRIPTS = (*SUBTITLE_SUFFIXES, ".lab", ".txt")


def recognises(files: list[InputFile]) -> bool:
    return True


def read(files: list[InputFile]) -> Iterator[Recording]:
    audio = {file.stem: file for file in reversed(files) if file.suffix in AUDIO_SUFFIXES}
    files[0].tally.drop(
        "files_repeating_a_recording", sum(f.suffix in AUDIO_SUFFIXES for f in files) - len(audio)
    )
    transcripts = _transcripts(files, audio)
    wanted = audio if files[0].options.transcribe else transcripts
    if not wanted:
        raise InputError(
            "There is no audio file with a transcript" if audio else "There is no audio file",
            f"Put beside each audio file a file of the same stem ending in {', '.join(_TRANSCRIPTS)}. "
            "Or let Whisper write the words: --transcribe, or `transcribe = true` in a build.",
            files[0].path.parent,
        )
    if lacking := sorted(audio.keys() - wanted.keys()):
        files[0].tally.drop("recordings_without_a_transcript", len(lacking))
        files[0].tally.warn(
            f"{len(lacking)} audio file(s) have no transcript, such as {audio[lacking[0]].name!r}. "
            "--transcribe would have Whisper write them."
        )
    stems = Counter(PurePosixPath(stem).name for stem in wanted)
    for stem in sorted(wanted):
        file, short = audio[stem], PurePosixPath(stem).name
        try:
            segments = _segments(transcripts[stem]) if stem in transcripts else []
        except InputError as fault:
            file.reading.skip(fault, "clips")
            continue
        group = file.recording if file.options.recording == "folder" else None
        name = short if stems[short] == 1 else stem
        yield Recording(name, file.language, segments, audio_loader(file.path, file.path), group, file.name)


def _transcripts(files: list[InputFile], audio: dict[str, InputFile]) -> dict[str, InputFile]:
    """Each audio file's best transcript: beside it, else the only one of its stem anywhere."""
    short_stems = Counter(PurePosixPath(stem).name for stem in audio)
    by_short = {
        PurePosixPath(stem).name: stem for stem in audio if short_stems[PurePosixPath(stem).name] == 1
    }
    ranked = []
    for index, file in enumerate(files):
        if file.suffix not in _TRANSCRIPTS:
            continue
        stem = file.stem
        if stem not in audio and PurePosixPath(stem).name not in by_short:
            # Video downloaders write talk.ko.vtt beside talk.m4a.
            stem, _, tag = stem.rpartition(".")
            tagged = find_language(tag)
            if not tagged or file.options.language not in (None, tagged.code):
                continue
        if owner := stem if stem in audio else by_short.get(PurePosixPath(stem).name):
            ranked.append((owner != stem, _TRANSCRIPTS.index(file.suffix), index, owner))
    return {owner: files[index] for *_, index, owner in sorted(ranked, reverse=True)}


def _segments(file: InputFile) -> list[Segment]:
    if file.suffix == ".stm":
        turns = list(stm_turns(file))
        # One STM file can cover a whole corpus.
        if len({recording for recording, _ in turns}) > 1:
            own = [turn for turn in turns if turn[0] == file.plain_name.stem]
            file.tally.drop("segments_of_another_recording", len(turns) - len(own))
            turns = own
        return [segment for _, segment in turns]
    if file.suffix in SUBTITLE_SUFFIXES:
        return read_segments(file)
    # TIMIT and its kin put the first and last sample before the sentence.
    return split_turns(regex.sub(r"^\s*0\s+\d{4,}\s", "", file.text()), file.tally)
