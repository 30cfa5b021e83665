"""The align stage: speech sources in, files of timings out.

A part is a group of a corpus's files that can be read alone. A first reading, which decodes no audio, divides
its recordings into shards. Each shard is named by its content and stored as soon as it is aligned.
"""

import math
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from duplex_vocab.align.checkpoint import UnknownToWhisper, WhisperFiles, whisper_for
from duplex_vocab.align.loss_limits import find_limit, read_limits
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.core.errors import InputError, require_extra
from duplex_vocab.core.executor import Job, NotStored, Runner, Slurm
from duplex_vocab.core.records import Recording, Stream, file_stamp
from duplex_vocab.core.store import Store, checksum, content_hash, digest, is_whole, read_json, write_json
from duplex_vocab.core.tally import QuietTally, Tally, log
from duplex_vocab.corpora.audio import audio_seconds
from duplex_vocab.corpora.fetch import Fetched
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.corpora.read import MAX_CORRUPT_SHARE, read_source, read_timings, split_source
from duplex_vocab.corpora.timings.native import write_parquet
from duplex_vocab.text.words import is_word

# Raise a method's version whenever its timings or losses change.
_VERSIONS = {"reference": 4, "precise": 6}
_MODULES = "torch whisper safetensors anyascii dtw soundfile soxr av silero_vad onnxruntime"
# Beside the model: the audio that waits for a batch, and on a GPU also CUDA's libraries.
_SPARE_GIGABYTES = {"cpu": 4, "cuda": 12}
# A shard's mean length. A recording of a tenth of it is a shard by itself.
SHARD_SECONDS = {"cpu": 600, "cuda": 10_800}
# Of transcript, in UTF-8.
_BYTES_A_SECOND = 18
_TIMINGS, _ACCOUNT = "timings.parquet", "account.json"
_SHOWN_RECORDINGS = 5
_SUSPECT_SHARE = 0.25
MISMATCHED, _JUDGED_WORDS = 0.7, 5


def causes_of(whisper: WhisperFiles, settings: AlignSettings) -> list[object]:
    """All that shapes Whisper's results, apart from the speech."""
    chosen = settings.model_dump(include={"method", "device", "channel", "transcribe", "heard_as"})
    model = [whisper.name, whisper.fingerprint, settings.precision_for(whisper.name)]
    return [_VERSIONS[settings.method], model, chosen, float(settings.piece_seconds)]


def check_machine(settings: AlignSettings) -> None:
    """Refuse, before any download, what could not run here."""
    require_extra("align", *_MODULES.split())
    if settings.executor == "slurm":
        Slurm(settings.jobs, settings.sbatch).check()
    elif settings.device == "cuda":
        count_gpus()


def count_gpus() -> int:
    """Runs a kernel, since torch also counts a GPU that it was not built for."""
    import torch

    if not torch.version.cuda and not torch.version.hip:
        mend = "Install a CUDA build of torch, or use the device 'cpu'."
        raise InputError(f"The device is 'cuda', but torch {torch.__version__} is built without it", mend)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        raise InputError(
            f"The device is 'cuda', but torch cannot use a GPU ({str(error).splitlines()[0]})",
            f"This torch is built for CUDA {torch.version.cuda}. If nvidia-smi shows an older one, update "
            "the driver or install torch for that version. Also check CUDA_VISIBLE_DEVICES.",
        ) from None
    return torch.cuda.device_count()


def runner_for(settings: AlignSettings, store: Store, workers: int, whisper: WhisperFiles | None) -> Runner:
    """Without `whisper`, for work that needs neither the model nor a GPU."""
    device = settings.device if whisper else "cpu"
    # Weights stored in half precision double when loaded.
    needed = 2**30 + 3 * sum(path.stat().st_size for path in whisper.weights) if whisper else 2**30
    if settings.executor == "slurm":
        gigabytes = math.ceil(needed / 2**30) + _SPARE_GIGABYTES[device]
        return Runner(
            store, workers, slurm=Slurm(settings.jobs, settings.sbatch, device == "cuda", gigabytes)
        )
    if device == "cuda":
        return Runner(store, workers, most_processes=count_gpus())
    # Each process holds a copy of the model. Cores beyond these work as threads that share one.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0
    return Runner(store, workers, most_processes=max(1, memory * 2 // 3 // needed))


@dataclass
class Aligned:
    files: list[Path] = field(default_factory=list)
    content_hash: str = digest([])
    dropped: dict[str, int] = field(default_factory=dict)
    # For the caller to show.
    warnings: list[str] = field(default_factory=list)
    # Of the files: streams, words, transcribed_words, zero_length_words, streams_over_the_loss_limit and
    # mismatched_streams.
    counts: dict[str, int] = field(default_factory=dict)

    def streams(self) -> Iterator[Stream]:
        for file in self.files:
            yield from read_timings(file, tally=QuietTally())


@dataclass(frozen=True)
class FileGroup:
    source: Source
    files: list[Fetched]
    whisper: WhisperFiles
    settings: AlignSettings
    max_corrupt_share: float

    def recordings(self, tally: Tally) -> Iterator[Recording]:
        return read_source(self.source, self.files, tally, self.max_corrupt_share)

    def listing(self) -> Job:
        files = [(file.name, file.sha256) for file in self.files]
        causes = [self.source.describe(), files, SHARD_SECONDS[self.settings.device], self.max_corrupt_share]
        return Job("shards", causes, self._list)

    def listed(self, store: Store) -> Any:
        return read_json(self.listing().folder(store) / _ACCOUNT)

    def shard(self, content: str, recordings: Iterable[Recording] = ()) -> Job:
        options = self.source.options.model_dump(include={"language", "reserve", "remove"})
        causes = [causes_of(self.whisper, self.settings), options, content]
        return Job("aligned", causes, partial(self._align, recordings), version=1)

    def align_shards(self, shards: Sequence[dict[str, Any]], store: Store) -> None:
        """The one routine that every worker runs. It reads the part once for all these shards."""
        recordings, read = self.recordings(QuietTally()), 0
        for shard in shards:
            own = list(islice(recordings, shard["first"] - read, shard["stop"] - read))
            self.shard(shard["content"], own).run(store)
            read = shard["stop"]

    def _list(self, folder: Path) -> None:
        """A shard ends after a recording that its own hash chooses, so a new one changes no other shard."""
        tally, mean_seconds = QuietTally(), SHARD_SECONDS[self.settings.device]
        hashes = {file.path.absolute(): file.sha256 for file in self.files}
        archives, elsewhere = digest(sorted(hashes.values())), set[Path]()
        shards: list[dict[str, Any]] = []
        has_ended = True
        for number, recording in enumerate(self.recordings(tally)):
            elsewhere.update(path for path in recording.audio if path not in hashes)
            audio = [hashes.get(path) or checksum(path) for path in recording.audio if path.is_file()]
            cues = [list(map(astuple, each)) for each in (recording.segments, recording.dropped_cues)]
            content = digest([recording.name, recording.group, recording.file, cues, audio or archives])
            seconds = self._seconds(recording)
            is_long = seconds > mean_seconds / 10
            if has_ended or is_long or shards[-1]["seconds"] > 3 * mean_seconds:
                shards.append({"first": number, "content": "", "seconds": 0})
            shard = shards[-1]
            shard.update(stop=number + 1, content=digest([shard["content"], content]))
            shard["seconds"] += seconds
            has_ended = is_long or int(digest(recording.name)[:8], 16) / 16**8 < seconds / mean_seconds
        stamps = list(map(file_stamp, sorted(elsewhere)))
        write_json(folder / _ACCOUNT, _account(tally) | {"shards": shards, "elsewhere": stamps})

    def _seconds(self, recording: Recording) -> float:
        """About how much audio there is to hear. Even a one-word clip costs time and memory."""
        if recording.audio and self.settings.transcribe:
            return max(1, audio_seconds(recording.audio[0]))
        return 1 + sum(len(segment.text.encode()) for segment in recording.segments) / _BYTES_A_SECOND

    def _align(self, recordings: Iterable[Recording], folder: Path) -> None:
        from torch import OutOfMemoryError

        from duplex_vocab.align.aligner import Aligner

        tally = QuietTally()
        try:
            streams = list(Aligner(self.whisper, self.settings, self.source.options, tally).run(recordings))
        except OutOfMemoryError:
            raise InputError(
                "The GPU has too little free memory for this model, even for one chunk",
                "Stop other programs on it, or use a smaller model. Finished shards are kept.",
            ) from None
        write_parquet(folder / _TIMINGS, streams)
        write_json(folder / _ACCOUNT, _account(tally))


def _account(tally: Tally) -> dict[str, Any]:
    return {"dropped": dict(tally.dropped), "warnings": tally.warnings}


def align_sources(
    speech: Sequence[tuple[Source, Sequence[Fetched]]],
    settings: AlignSettings,
    runner: Runner,
    max_corrupt_share: float = MAX_CORRUPT_SHARE,
    limit_is_set: bool = False,
) -> list[Aligned]:
    """Align what is not stored yet. A language that Whisper lacks gives no files and a warning.

    `limit_is_set` says that the caller has a loss limit of its own, and needs no word about the records'.
    """
    if settings.limits and speech:
        read_limits(Path(settings.limits).expanduser())  # a bad file is refused before the work, not after it
    results, parts = [Aligned() for _ in speech], dict[int, list[FileGroup]]()
    for index, (source, fetched) in enumerate(speech):
        try:
            parts[index] = _parts(source, fetched, settings, max_corrupt_share)
        except UnknownToWhisper as unknown:
            results[index].warnings.append(f"{unknown.problem}, so it is not aligned. {unknown.mend}")
    every = [part for own in parts.values() for part in own]
    _list_shards(every, runner)
    _align_missing(every, settings, runner)
    for index, own in parts.items():
        if own:
            results[index] = _gathered(own, runner.store, limit_is_set)
    return results


def _parts(
    source: Source, fetched: Sequence[Fetched], settings: AlignSettings, share: float
) -> list[FileGroup]:
    settings = settings.for_source(source)
    whisper = whisper_for(settings, source.language)
    # Resolved here, so that machines of two kinds never mix precisions in one result.
    settings = settings.model_copy(update={"precision": settings.precision_for(whisper.name)})
    options = source.options.model_copy(
        update={"language": source.language, "transcribe": settings.transcribe}
    )
    source = replace(source, options=options)
    return [FileGroup(source, files, whisper, settings, share) for files in split_source(source, fetched)]


def _list_shards(parts: Sequence[FileGroup], runner: Runner) -> None:
    for part in parts:
        folder = part.listing().folder(runner.store)
        # A manifest may point to audio that is not among the corpus's files, nor in the listing's name.
        elsewhere = read_json(folder / _ACCOUNT)["elsewhere"] if is_whole(folder) else []
        if any(file_stamp(Path(stamp[0])) != stamp for stamp in elsewhere):
            shutil.rmtree(folder)
    runner.run("list", [part.listing() for part in parts])


def _align_missing(parts: Sequence[FileGroup], settings: AlignSettings, runner: Runner) -> None:
    """One array, or one set of processes, serves all parts."""
    store, waiting, total = runner.store, [], 0
    for part in parts:
        shards = part.listed(store)["shards"]
        missing = [each for each in shards if not is_whole(part.shard(each["content"]).folder(store))]
        total += len(shards)
        if missing:
            waiting.append((part, missing))
    count = sum(len(missing) for _, missing in waiting)
    if not count:
        return
    if runner.dry:
        raise NotStored(count, total)
    # So that a worker loads each model once.
    waiting.sort(key=lambda each: each[0].whisper.name)
    largest = max((part.whisper for part, _ in waiting), key=lambda whisper: whisper.config["d_model"])
    whisper_runner = runner_for(settings, store, runner.workers, largest)
    stripes = -(-whisper_runner.processes // len(waiting))
    tasks = [
        partial(part.align_shards, missing[first::stripes], store)
        for part, missing in waiting
        for first in range(min(stripes, len(missing)))
    ]
    seconds = sum(shard["seconds"] for _, missing in waiting for shard in missing)
    log.info(
        f"[align] computing {count} of {total}: about {seconds / 60:,.0f} min of audio, with {largest.name}"
    )
    whisper_runner.execute("align", tasks, seconds)


def _gathered(parts: Sequence[FileGroup], store: Store, limit_is_set: bool) -> Aligned:
    """One source's timings and account. The limit is written in last, so a new one costs no Whisper time."""
    source, settings, allowed = parts[0].source, parts[0].settings, parts[0].max_corrupt_share
    language, label = source.language or "", f"{source.name} ({source.language})"
    limit, warnings = find_limit(parts[0].whisper.name, settings.method, language, settings.limits)
    tally, counts, clips, folders, placed = QuietTally(), Counter[str](), 0, [], dict[str, Any]()
    tally.include({}, [] if limit_is_set else warnings)
    for part in parts:
        listing = part.listed(store)
        shards = [part.shard(each["content"]).folder(store) for each in listing["shards"]]
        job = Job("timings", [[shard.name for shard in shards], limit], partial(_join, shards, limit))
        folders.append(job.run(store))
        account = read_json(folders[-1] / _ACCOUNT)
        for each in (listing, account):
            tally.include(each["dropped"], each["warnings"])
        counts.update(account["counts"])
        clips += sum(each["stop"] - each["first"] for each in listing["shards"])
        clips += listing["dropped"].get("corrupt_clips", 0)
        placed |= account["channels"]
    if (corrupt := tally.dropped["corrupt_clips"]) > allowed * clips:
        first = next((text for text in tally.warnings if text.startswith("Skipped")), "")
        raise InputError(
            f"{corrupt:,} of the {clips:,} clips of {label} are corrupt; {allowed:.1%} may be. {first}",
            "Or raise max_corrupt_share in the config.",
        )
    for doubt in _doubts(counts, settings.heard_as.get(language), None if limit_is_set else limit):
        tally.warn(f"{label}: {doubt}")
    for recording, speakers in islice(placed.items(), _SHOWN_RECORDINGS):
        places = (f"{who} is on channel {' and '.join(map(str, found))}" for who, found in speakers.items())
        log.info(f"{recording}: {', '.join(places)}.")
    if len(placed) > _SHOWN_RECORDINGS:
        log.info('Other recordings also had their channels heard apart: see "channel" in each record.')
    wordless = tally.dropped.pop("milliseconds_of_speech_without_words", 0)
    tally.drop("seconds_of_speech_without_words", round(wordless / 1000))
    files, content = [folder / _TIMINGS for folder in folders], digest(list(map(content_hash, folders)))
    return Aligned(files, content, dict(sorted(tally.dropped.items())), tally.warnings, dict(counts))


def _doubts(counts: Counter[str], heard_as: str | None, limit: float | None) -> Iterator[str]:
    if collapsed := counts["zero_length_words"]:
        yield (
            f"{collapsed:,} of {counts['words']:,} words have no length. They count as alignment errors, not "
            "as cuts."
        )
    if counts["transcribed_words"] and heard_as:
        yield (
            f"{counts['transcribed_words']:,} words were transcribed as {heard_as}. Unless the model was "
            "tuned on the corpus's language, they are that other language's words."
        )
    over, mismatched, streams = (
        counts["streams_over_the_loss_limit"],
        counts["mismatched_streams"],
        counts["streams"],
    )
    if mismatched > _SUSPECT_SHARE * streams:
        yield (
            f"the text of {mismatched:,} of {streams:,} streams hardly fits their audio. "
            "Check that transcripts and audio belong together, the times of the cues, and the language."
        )
    elif over > _SUSPECT_SHARE * streams and limit is not None:
        yield (
            f"{over:,} of {streams:,} streams are over the loss limit {limit}. If their transcripts are "
            "correct, run `duplex-vocab calibrate` on speech of this kind."
        )


def _join(shards: Sequence[Path], limit: float | None, folder: Path) -> None:
    tally, counts = QuietTally(), Counter[str]()
    # For the first recordings with a transcript on a channel: each speaker's channels.
    placed: dict[str, dict[str, list[int]]] = {}

    def counted(stream: Stream) -> Stream:
        stream.loss_limit, extra = limit, stream.extra
        words = sum(is_word(text) for text, _, _ in stream.words)
        counts.update(streams=1, words=words, zero_length_words=extra.get("zero_length_words", 0))
        counts["streams_over_the_loss_limit"] += limit is not None and (stream.loss or 0) > limit
        counts["mismatched_streams"] += words >= _JUDGED_WORDS and extra.get("mismatch", 0) > MISMATCHED
        if extra.get("transcribed"):
            counts["transcribed_words"] += words
        elif (channel := extra.get("channel")) and len(placed) <= _SHOWN_RECORDINGS:
            who = "the transcript" if stream.speaker == f"channel{channel}" else str(stream.speaker)
            speakers = placed.setdefault(extra.get("clip", stream.recording), {})
            speakers[who] = sorted({*speakers.get(who, []), channel})
        return stream

    streams = (stream for shard in shards for stream in read_timings(shard / _TIMINGS, tally=QuietTally()))
    write_parquet(folder / _TIMINGS, map(counted, streams))
    for account in (read_json(shard / _ACCOUNT) for shard in shards):
        tally.include(account["dropped"], account["warnings"])
    write_json(folder / _ACCOUNT, _account(tally) | {"counts": counts, "channels": placed})
