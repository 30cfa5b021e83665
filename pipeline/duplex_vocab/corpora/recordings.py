"""Which files of a folder make one recording: its audio, its transcript and its speakers' turns.

Listing opens no transcript, so that it costs little and one bad file spoils only its own recording.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import Tally, private
from duplex_vocab.corpora import transcripts
from duplex_vocab.corpora.audio import (
    AUDIO_SUFFIXES,
    MULTITRACK_SUFFIXES,
    audio_loader,
    audio_seconds,
    read_header,
)
from duplex_vocab.corpora.inputs import InputFile, Reading
from duplex_vocab.text.languages import find_language
from duplex_vocab.text.words import nfc

_RANKED_SUFFIXES = (*transcripts.READERS, ".rttm", *transcripts.UNREADABLE_SUFFIXES)
_OFTEN_OTHER_DATA = (".json", ".jsonl", ".csv", ".tsv", ".md", ".xml", ".html", ".pdf", ".xlsx")
# What services and downloaders put after the audio's stem, as in talk.ko.vtt or talk_otter_ai.txt.
_ADDED_TO_A_STEM = regex.compile(
    r"(?i)(.+?)(?:[ ._-]+(?:transcript(?:ion)?|otter[._]ai|cc|captions|subtitles)|\.([\w-]+))"
)
# How the files of a call's two sides are told apart, in the order of their channels.
_SIDES = (
    ("a", "b"), ("l", "r"), ("left", "right"), ("in", "out"), ("rx", "tx"), ("agent", "customer"),
    ("agent", "caller"), ("agent", "client"), ("agent", "user"), ("assistant", "user"),
)  # fmt: skip
# "c" shows that a and b are not a pair.
_SIDE = regex.compile(
    rf"(?i)(?<!\p{{L}})(?:{'|'.join(side for pair in _SIDES for side in pair)}|c"
    r"|(?:ch|channel|spk|speaker|track|mic)[ _-]?\d\d?)(?![\p{L}\p{N}])"
)


def of_file(file: InputFile, name: str, segments: list[Segment], group: str | None = None) -> Recording:
    path = file.path.absolute()
    return Recording(nfc(name), file.language, segments, audio_loader(path), group, file.name, audio=(path,))


def list_folder(files: list[InputFile]) -> list[Recording]:
    """Audio files, each with a transcript of the same stem unless it is to be transcribed."""
    tally, options = files[0].tally, files[0].options
    audio = [file for file in files if file.suffix in AUDIO_SUFFIXES]
    by_stem = {nfc(file.stem): file for file in reversed(audio)}
    tally.drop("files_repeating_a_recording", len(audio) - len(by_stem))
    recordings = [
        of_file(file, stem, [], file.recording if options.recording == "folder" else None)
        for stem, file in sorted(by_stem.items())
    ]
    recordings = with_sides_joined(recordings, tally)
    stray = attach_transcripts(recordings, files)
    lacking = [each for each in recordings if all(map(_is_rttm, each.transcripts))]
    if not recordings or (len(lacking) == len(recordings) and not options.transcribe):
        raise InputError(
            "There is no audio file with a transcript" if audio else "There is no audio file",
            f"Put beside each audio file a file of the same stem ending in {', '.join(transcripts.READERS)}. "
            "Or let Whisper write the words: --transcribe, or `transcribe = true` in a build.",
            files[0].path.parent,
        )
    if lacking and stray:
        tally.warn(
            f"{len(stray)} transcript(s) have no audio of their stem, such as {private(stray[0].name)}, and "
            f"{private(lacking[0].file)} has no transcript. If they belong together, give them one stem."
        )
    if lacking and not options.transcribe:
        tally.drop("recordings_without_a_transcript", len(lacking))
        tally.warn(
            f"{len(lacking)} audio file(s) have no transcript, such as {private(lacking[0].file)}. "
            "--transcribe would have Whisper write them."
        )
        recordings = [each for each in recordings if not all(map(_is_rttm, each.transcripts))]
    stems = Counter(PurePosixPath(each.name).name.casefold() for each in recordings)
    for recording in recordings:
        if stems[(stem := PurePosixPath(recording.name).name).casefold()] == 1:
            recording.name = stem
    return recordings


def _without_side(name: str) -> Iterator[tuple[str, str]]:
    """Each way to read a name as that of a conversation and one of its sides."""
    for side in _SIDE.finditer(name):
        before, after = name[: side.start()].rstrip(" ._-"), name[side.end() :]
        if before[-1:] in ("", "/"):
            after = after.lstrip(" ._-/")
        yield (before + after).rstrip("/") or "conversation", side[0]


def with_sides_joined(recordings: list[Recording], tally: Tally) -> list[Recording]:
    """Two mono files of one length, named like call_A and call_B, become the channels of one recording."""
    conversations = defaultdict[str, list[tuple[str, int]]](list)
    for index, recording in enumerate(recordings):
        for name, side in _without_side(recording.name) if len(recording.audio) == 1 else ():
            conversations[name].append((side, index))
    joined: dict[int, Recording | None] = {}
    for name, sides in conversations.items():
        sides.sort(key=lambda side: side[0].lower())
        labels = tuple(regex.sub(r"\d+$", "1", side.lower()) for side, _ in sides)
        is_pair = labels in _SIDES or (len(labels) == 2 and labels[0] == labels[1] and labels[0][-1] == "1")
        if not is_pair or any(index in joined for _, index in sides):
            continue
        first, second = (recordings[index] for _, index in sides)
        headers = filter(None, map(read_header, first.audio + second.audio))
        lengths = sorted(header.seconds for header in headers if header.channels == 1)
        if len(lengths) < 2 or first.audio == second.audio:
            continue
        shorter, longer = lengths
        if longer - shorter > max(min(0.5, longer / 20), longer / 100):
            tally.warn(
                f"{private(first.name)} and {private(second.name)} are named like two sides of a call, but "
                "differ in length, so they are two recordings. If they start together, pad the shorter one."
            )
            continue
        segments = [
            replace(segment, channel=channel, speaker=segment.speaker or side)
            for channel, (side, index) in enumerate(sides)
            for segment in recordings[index].segments
        ]
        audio = first.audio + second.audio
        joined[sides[1][1]] = None
        joined[sides[0][1]] = replace(
            first,
            name=name,
            segments=sorted(segments, key=lambda segment: segment.start_s or 0),
            audio=audio,
            load_audio=audio_loader(audio),
            fault=first.fault or second.fault,
        )
    return [each for index, recording in enumerate(recordings) if (each := joined.get(index, recording))]


def attach_transcripts(recordings: list[Recording], files: list[InputFile]) -> list[InputFile]:
    """Give each recording its best transcript and its .rttm: beside it, else one of its stem anywhere.

    Returns the transcripts that belong to no recording.
    """
    # A recording's index, and the channel if the stem is that of one side.
    by_path: dict[tuple[Path, str], tuple[int, int | None]] = {}
    by_stem = defaultdict[str, set[tuple[int, int | None]]](set)
    for index, recording in enumerate(recordings):
        places = [
            (path.parent, path.stem, channel if len(recording.audio) > 1 else None)
            for channel, path in enumerate(recording.audio)
        ]
        if len(recording.audio) > 1:
            places.append((recording.audio[0].parent, PurePosixPath(recording.name).name, None))
        for folder, stem, channel in places:
            by_path.setdefault((folder, nfc(stem)), (index, channel))
            by_stem[nfc(stem).casefold()].add((index, channel))
    candidates, stray = [], []
    for file in (file for file in files if file.suffix in _RANKED_SUFFIXES):
        path = file.path.absolute()
        for distance, (stem, side) in enumerate(_audio_stems(file)):
            beside, anywhere = by_path.get((path.parent, stem)), by_stem.get(stem.casefold(), ())
            if owner := beside or (min(anywhere) if len(anywhere) == 1 else None):
                part, is_unreadable = side or owner[1], file.suffix in transcripts.UNREADABLE_SUFFIXES
                rank = (
                    is_unreadable,
                    not beside,
                    _RANKED_SUFFIXES.index(file.suffix),
                    part is not None,
                    distance,
                )
                candidates.append((rank, path, owner, part))
                break
        else:
            if file.suffix not in _OFTEN_OTHER_DATA and not file.is_paperwork:
                stray.append(file)
    # The best transcript is that of the whole conversation (None), or the best are those of its sides.
    taken = defaultdict[tuple[int, bool], set[object]](set)
    for _, path, (index, channel), part in sorted(candidates, key=lambda each: each[0]):
        parts = taken[index, _is_rttm(path)]
        if not parts or (part is not None and not parts & {None, part}):
            parts.add(part)
            recordings[index].transcripts[path] = channel
    return stray


def _audio_stems(file: InputFile) -> Iterator[tuple[str, str | None]]:
    """The stems that a transcript's audio may have, the likeliest first, each with the side that it is of."""
    stem = nfc(file.plain_name.stem)
    yield stem, None
    if added := _ADDED_TO_A_STEM.fullmatch(stem):
        language = find_language(added[2] or "")
        is_own = language and file.options.language in (None, language.code)
        if not added[2] or is_own or f".{added[2].lower()}" in AUDIO_SUFFIXES:
            yield added[1], None
    yield from _without_side(stem)


def _is_rttm(path: Path) -> bool:
    return ".rttm" in map(str.lower, path.suffixes[-2:])


def with_transcripts_read(recording: Recording, reading: Reading) -> Recording:
    if recording.fault:
        raise recording.fault
    for path in recording.audio:
        header = read_header(path) if path.suffix.lower() in MULTITRACK_SUFFIXES else None
        if header and header.other_languages:
            languages = private(", ".join(header.other_languages))
            reading.tally.warn(
                f"{private(path.name)} has a track marked as another language ({languages}), which is taken "
                "for dubbing and not heard. If it is a speaker, mark all tracks alike."
            )
    segments, turns = list(recording.segments), []
    texts = [path for path in recording.transcripts if not _is_rttm(path)]
    for path, channel in recording.transcripts.items():
        file = InputFile(path, path.name, reading, is_beside_audio=True)
        if _is_rttm(path):
            turns += transcripts.read_rttm(file)
            continue
        found = transcripts.read_transcript(file)
        if any(each.start_s is not None for each in found):
            found = transcripts.with_both_times(found, file, audio_seconds(recording.audio[0]))
        if channel is not None or len(texts) > 1:
            side = [side for _, side in _without_side(path.stem)][-1:] or [path.parent.name]
            found = [replace(each, speaker=each.speaker or side[0], channel=channel) for each in found]
        segments += [each for each in found if each.text.strip() or each.end_s is not None]
    if len(texts) > 1 and all(each.start_s is not None for each in segments):
        segments.sort(key=lambda each: each.start_s or 0)
    return replace(recording, segments=segments, turns=turns)


def file_finder(recordings: list[Recording]) -> Callable[[str], set[tuple[int, int]]]:
    """Finds what a user means by a recording's name or its audio file's, in any folder and letter case.

    Gives each recording's index, with the channel if the file is one side, and else 0.
    """
    named, folded = defaultdict[str, set[tuple[int, int]]](set), defaultdict[str, set[tuple[int, int]]](set)
    for index, recording in enumerate(recordings):
        audio, file = recording.audio, PurePosixPath(recording.file or recording.name)
        for name in (str(file), str(file.parent / file.stem), file.name, file.stem) if len(audio) < 2 else ():
            named[nfc(name)].add((index, 0))
        for channel, path in enumerate(audio if len(audio) > 1 else (), 1):
            for name in (path.name, path.stem, f"{path.parent.name}/{path.stem}"):
                named[nfc(name)].add((index, channel))
    named |= {nfc(recording.name): {(index, 0)} for index, recording in enumerate(recordings)}
    for name, places in named.items():
        folded[name.casefold()] |= places

    def find(text: str) -> set[tuple[int, int]]:
        text = nfc(text).strip().strip('"')
        folders = text.replace("\\", "/").split("/")
        endings = [text, *("/".join(folders[first:]) for first in range(len(folders)))]
        if (suffix := PurePosixPath(text).suffix).lower() in AUDIO_SUFFIXES:  # it may have been converted
            endings = [each for ending in endings for each in (ending, ending.removesuffix(suffix))]
        found = (named.get(ending) or folded.get(ending.casefold()) for ending in endings)
        return next(filter(None, found), set())

    return find


def name_finder(recordings: list[Recording]) -> Callable[[str], set[str]]:
    find = file_finder(recordings)
    return lambda text: {recordings[index].name for index, _ in find(text)}
