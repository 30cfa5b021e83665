"""A corpus on its way through the check: which recordings are worth Whisper's time, and their words."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from duplex_vocab.align.checkpoint import UnknownToWhisper, WhisperFiles, whisper_for
from duplex_vocab.align.loss_limits import find_limit
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import causes_of, runner_for
from duplex_vocab.align.voices import SAMPLE_RATE, Voices
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner, software
from duplex_vocab.core.files import find_files, read_lines
from duplex_vocab.core.records import Recording, Stream, clip_name, file_stamp
from duplex_vocab.core.store import Store, file_sha256, read_json
from duplex_vocab.core.tally import QuietTally, Tally, private
from duplex_vocab.corpora.audio import audio_loader
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_recording, read_timings
from duplex_vocab.corpora.recordings import file_finder, name_finder
from duplex_vocab.text.words import nfc
from duplex_vocab.trainset import checking
from duplex_vocab.trainset.checking import CheckedChannel, Fault, RecordingCheck, speaker_of
from duplex_vocab.trainset.copies import find_copies, fingerprint
from duplex_vocab.trainset.shards import Result, Shards, Stored, Task, json_line, key_of, read_line
from duplex_vocab.trainset.trainer_files import grouped
from duplex_vocab.trainset.trainers import MAIN_SPEAKER, PERSONAPLEX, linkable_seconds

# Of compressed speech. It only sizes shards, before any file has been opened.
_BYTES_PER_SECOND = 16_000
_STREAMS = "streams.jsonl"


class GivenTimings(NamedTuple):
    """The user's timings of one audio file."""

    read: Callable[[], list[Stream]]
    # Changes when they do.
    key: str


@dataclass(slots=True)
class Member:
    """A recording of the corpus, with what is known of it so far."""

    recording: Recording
    given: list[GivenTimings] = field(default_factory=list)
    seconds: float = 0
    channels: int = 0
    # Its length as the trainer reads it, if the trainer can read it.
    linkable_seconds: float | None = None
    # A hash of its audio and words, so that moving or touching a file costs no Whisper time.
    content: str = ""
    # Why it is left out whole, as a key of REASONS.
    reason: str = ""
    detail: str = ""
    checked: Stored | None = None
    # Of the Whisper that timed it.
    loss_limit: float | None = None

    @property
    def name(self) -> str:
        return self.recording.name

    def given_streams(self) -> list[Stream]:
        return [stream for timings in self.given for stream in timings.read()]

    def checked_channels(self) -> list[CheckedChannel]:
        channels = [CheckedChannel(**fields) for fields in (self.checked.details() if self.checked else [])]
        for channel in channels:
            channel.streams = list(map(_stream, channel.streams))
            channel.faults = [Fault(*fields) for fields in channel.faults]
            for stream in channel.streams:
                stream.loss_limit = stream.loss_limit or self.loss_limit
        return channels

    def streams(self) -> list[Stream]:
        """As timings.jsonl has them."""
        audio = {"audio": self.recording.file or self.name}
        streams = (stream for channel in self.checked_channels() for stream in channel.streams)
        return [replace(stream, extra=stream.extra | audio) for stream in streams]


@dataclass
class Corpus:
    members: list[Member]
    options: ReadOptions
    settings: AlignSettings
    workers: int
    # The output folder, whose runs clear each other's results.
    out: Path
    tally: Tally = field(default_factory=Tally)
    # Timings that have no audio.
    stray: list[GivenTimings] = field(default_factory=list)

    @cached_property
    def shards(self) -> Shards:
        return Shards(Store(), str(self.out.resolve()))

    def runner(self, store: Store, whisper: WhisperFiles | None = None) -> Runner:
        return runner_for(self.settings, store, self.workers, whisper)

    def kept(self) -> list[Member]:
        return [member for member in self.members if not member.reason]

    def take_timings(self, paths: Sequence[Path], options: ReadOptions) -> None:
        """Give each recording the timings that bear the name of its audio file."""
        stamps = [file_stamp(found.path) for found in find_files(paths)]
        key = key_of(software(), stamps, options.model_dump(mode="json"))
        tasks = [Task(key, partial(_sort_timings, paths, options), 0)] if paths else []
        for stored in self.shards.run("given", tasks, Runner(self.shards.store)):
            self.tally.include(*stored.record())
            self._match_timings(stored)

    def _match_timings(self, stored: Stored) -> None:
        find, taken = file_finder([each.recording for each in self.members]), set()
        for clip, audio, offset, content in stored.details():
            place = next((min(found) for found in map(find, (audio, clip)) if len(found) == 1), None)
            index, channel = place or (None, 0)
            timings = GivenTimings(partial(_read_sorted, stored.folder / _STREAMS, offset, channel), content)
            if index is None:
                self.stray.append(timings)
                if len(self.stray) == 1:
                    self.tally.warn(
                        f"Some timings, such as those of {private(clip)}, have no audio file of their "
                        "recording's name. They only grow the vocabulary."
                    )
            elif place in taken:
                raise InputError(
                    f"The timings of {clip!r} and of another recording both have this file's name",
                    "Give each recording's timings once, under the name of its audio file.",
                    self.members[index].recording.audio[0],
                )
            else:
                taken.add(place)
                self.members[index].given.append(timings)

    def survey(
        self,
        leave_out: Collection[str],
        one_speaker: bool,
        preferred: Collection[str] = (),
        are_sides: bool = False,
    ) -> None:
        """Leave out what is unreadable, mono, a copy or not wanted. Of copies, a `preferred` one stays.

        Where the members `are_sides`, a recording with its channels swapped is no copy.
        """
        causes, tasks = key_of(software(), self.options.model_dump(mode="json")), []
        for member in self.members:
            key = key_of(causes, member.recording.stamp(), [timings.key for timings in member.given])
            size = sum(path.stat().st_size for path in member.recording.audio if path.is_file())
            tasks.append(Task(key, partial(_survey, member, self.options), size / _BYTES_PER_SECOND))
        results = self.shards.run("survey", tasks, self.runner(self.shards.store))
        comparable = defaultdict(list)
        for member, task, result in zip(self.members, tasks, results, strict=True):
            found = result.record()
            if "error" in found:
                member.reason, member.detail = "unreadable", found["error"]
            else:
                member.seconds, member.channels, member.linkable_seconds, member.content = found["facts"]
                member.reason = "mono" if found["lacks_turns"] and not one_speaker else ""
                # The larger file has lost less to a codec.
                rank = not found["has_words"], -task.seconds
                if not member.reason:
                    prints = bytes.fromhex(found["fingerprint"])
                    comparable[are_sides and found["is_left_louder"]].append((rank, member, prints))
            if member.name in leave_out:
                member.reason, member.detail = "asked", ""
        for group in comparable.values():
            _, members, fingerprints = zip(*sorted(group, key=lambda each: each[0]), strict=True)
            copies = defaultdict(list)
            for copy, original in find_copies(fingerprints).items():
                copies[original].append(members[copy])
            for original, others in copies.items():
                # The user's word on one of them holds for all.
                alike = [members[original], *others]
                first = min(alike, key=lambda each: (not each.reason, each.name not in preferred))
                for member in alike:
                    if member is not first and not member.reason:
                        member.reason, member.detail = "copy", first.name

    def check(self, main: Sequence[int], one_speaker: bool) -> None:
        """Give each recording that is still kept its words, matched to their sound."""
        self._check([member for member in self.members if member.given], main)
        self._check([member for member in self.members if not member.given], None)
        account = QuietTally()
        for member in self.kept():
            assert member.checked
            dropped, warnings, is_mono = member.checked.record()
            account.include(dropped, warnings)
            if is_mono and not one_speaker:
                member.reason = "mono"
        self.tally.include(account.dropped, account.warnings)

    def _check(self, members: list[Member], main: Sequence[int] | None) -> None:
        """With `main`, on their given timings."""
        if not (kept := [member for member in members if not member.reason]):
            return
        settings = self.settings.for_job(transcribe=main is None)
        whisper = self._whisper(settings, is_needed=main is None)
        model = whisper and causes_of(whisper, settings)
        causes = key_of(checking.VERSION, model, self.options.model_dump(mode="json"), main)
        keys = {each.name: key_of(causes, each.name, each.recording.group, each.content) for each in members}
        check = partial(_check, main or (), self.options, settings, whisper)
        tasks = [Task(keys[member.name], partial(check, member), member.seconds) for member in kept]
        runner = self.runner(self.shards.store, whisper)
        results = self.shards.run("check", tasks, runner, spared=keys.values(), least_seconds=120)
        language = str(self.options.language)
        limit = find_limit(whisper.name, settings.method, language, settings.limits)[0] if whisper else None
        for member, result in zip(kept, results, strict=True):
            member.checked, member.loss_limit = result, None if member.given else limit

    def _whisper(self, settings: AlignSettings, is_needed: bool) -> WhisperFiles | None:
        """Given timings are of use without it, unless the user has named a model."""
        try:
            return whisper_for(settings, str(self.options.language))
        except InputError as error:
            if is_needed or (self.settings.model and not isinstance(error, UnknownToWhisper)):
                raise
            self.tally.warn(
                f"Without Whisper, timings are checked only by where there is speech: {private(error)}"
            )
            return None


def _stream(fields: Any) -> Stream:
    return Stream(**fields | {"words": list(map(tuple, fields["words"]))})


def _sort_timings(paths: Sequence[Path], options: ReadOptions, folder: Path) -> Result:
    """Write a line for each audio file."""
    tally, places = QuietTally(), []
    streams = read_timings(paths, options, tally, place_untimed=True)
    folder.mkdir()
    with (folder / _STREAMS).open("wb") as file:
        for (clip, _), members in grouped(streams, lambda stream: (clip_name(stream), stream.recording)):
            line = json_line(members)
            places.append((clip, str(members[0].extra.get("audio")), file.tell(), key_of(line.decode())))
            file.write(line)
    return Result([tally.dropped, tally.warnings], places)


def _read_sorted(path: Path, offset: int, channel: int) -> list[Stream]:
    streams = list(map(_stream, read_line(path, offset)))
    for stream in streams if channel else ():
        stream.extra["channel"] = channel
    return streams


def _read(member: Member, options: ReadOptions, tally: Tally) -> Recording:
    """Where timings are given, a transcript is only a second resort, so its faults do not matter."""
    if not member.given:
        return read_recording(member.recording, options, tally)
    try:
        return read_recording(member.recording, options, QuietTally())
    except InputError:
        return member.recording


def _survey(member: Member, options: ReadOptions, folder: Path) -> Result:
    try:
        recording, given = _read(member, options, QuietTally()), member.given_streams()
        voices = Voices(recording.load_audio(SAMPLE_RATE))
    except InputError as error:
        return Result({"error": str(error)}, is_final=False)
    said = [recording.segments, recording.dropped_cues, recording.turns]
    content = key_of(
        list(map(file_sha256, recording.audio)),
        [list(map(astuple, segments)) for segments in said],
        [timings.key for timings in member.given],
    )
    speakers = set(map(speaker_of, given)) or {
        f"{each.speaker} {each.channel}" for each in recording.segments
    }
    is_alone = len(speakers) < 2 and len({turn.speaker for turn in recording.turns}) < 2
    linkable = linkable_seconds(recording.audio[0]) if len(recording.audio) == 1 else None
    return Result(
        {
            "facts": [voices.seconds, voices.channel_count, linkable, content],
            "lacks_turns": is_alone and not voices.channels_differ(),
            "has_words": bool(given or recording.segments),
            "is_left_louder": bool(voices.levels.loudest[0] > voices.levels.loudest[-1]),
            "fingerprint": fingerprint(voices).hex(),
        }
    )


def _check(
    main: Sequence[int],
    options: ReadOptions,
    settings: AlignSettings,
    whisper: WhisperFiles | None,
    member: Member,
    folder: Path,
) -> Result:
    tally = QuietTally()
    recording = _read(member, options, tally)
    check = RecordingCheck(
        recording, Voices(recording.load_audio(SAMPLE_RATE)), whisper, settings, options, tally
    )
    channels = check.run(member.given_streams(), main)
    del tally.dropped["milliseconds_of_speech_without_words"]  # the verdict accounts for that speech
    return Result([tally.dropped, tally.warnings, channels[0].number is None], channels)


def read_names(path: Path | None, recordings: list[Recording], charset: str | None) -> set[str]:
    """The recordings of a list that has one a line."""
    if path is None:
        return set()
    find, chosen = name_finder(recordings), set[str]()
    for number, line in read_lines(path, charset):
        found, text = find(line), line.strip()
        if len(found) != 1 and text and not text.startswith("#"):
            problem = f"{'Several recordings are' if found else 'No recording is'} named {text!r}"
            mend = "Give one a line, as the first column of recordings.csv has it."
            raise InputError(problem, mend, path, number)
        chosen |= found
    return chosen


def read_training_list(
    path: Path, options: ReadOptions
) -> tuple[list[Member], dict[str, tuple[Path, float]]]:
    """The files of a moshi-finetune list; and for each, the file of its words and its listed length."""
    listed = {}
    for number, line in read_lines(path, "utf-8"):
        try:
            if entry := line.strip() and json.loads(line):
                listed[path.parent.absolute() / entry["path"]] = float(entry["duration"])
        except (ValueError, KeyError, TypeError):
            mend = 'Each line must be like {"path": "data/a.wav", "duration": 24.5}.'
            raise InputError("This is not a list of moshi-finetune", mend, path, number) from None
    if not listed:
        raise InputError("The list is empty", "Name the trainer's train_data.", path)
    members, files, stems = [], {}, Counter(audio.stem for audio in listed)
    for audio, seconds in listed.items():
        name, words = audio.stem if stems[audio.stem] == 1 else str(audio), audio.with_suffix(".json")
        recording = Recording(nfc(name), str(options.language), [], audio_loader(audio), audio=(audio,))
        given = GivenTimings(partial(_read_alignments, words, recording), key_of(file_stamp(words)))
        members.append(Member(recording, [given]))
        files[recording.name] = words, seconds
    return members, files


def _read_alignments(path: Path, recording: Recording) -> list[Stream]:
    """As the trainer reads them, without any cleaning."""
    words = defaultdict(list)
    try:
        for text, (start, end), speaker in read_json(path)["alignments"]:
            words[speaker].append((text.strip(), float(start), float(end)))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        mend = "It must hold `alignments`, a list of [word, [start, end], speaker]."
        raise InputError("The file of words is missing or malformed", mend, path) from None
    if PERSONAPLEX.main_speaker in words and MAIN_SPEAKER not in words:
        mend = "`check` reads only Kyutai's files. `adapt --timings` checks these, and writes them again."
        raise InputError("The file is for PersonaPlex's trainer", mend, path)
    return [
        Stream(
            recording.name, recording.language, own, speaker, extra={"channel": 1 + (speaker != MAIN_SPEAKER)}
        )
        for speaker, own in words.items()
    ]
