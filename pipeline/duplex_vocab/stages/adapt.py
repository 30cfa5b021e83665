"""The cached jobs of `adapt`. Each leaves what it dropped, and its warnings, in account.json."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from duplex_vocab.adapting.inputs import AdaptInputs
from duplex_vocab.align.sources import Aligned
from duplex_vocab.align.voices import Omission
from duplex_vocab.core.executor import Job
from duplex_vocab.core.files import find_files
from duplex_vocab.core.records import Stream
from duplex_vocab.core.store import Store, checksum, content_hash, read_json, write_json
from duplex_vocab.core.tally import QuietTally, Tally
from duplex_vocab.corpora.fetch import Fetched
from duplex_vocab.corpora.manifest import ReadOptions
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.measure.language_data import timed_data
from duplex_vocab.moshi.checkpoint import open_checkpoint, predicts_user_stream
from duplex_vocab.moshi.graft import codec_files, graft
from duplex_vocab.moshi.trainer_config import batch_size, fits_a_gpu, trainer_yaml
from duplex_vocab.report.render import write_report
from duplex_vocab.report.summary import AlignerUsed, SavedReport, load_report
from duplex_vocab.trainset.alignments import trainer_encoder
from duplex_vocab.trainset.given_timings import with_audio
from duplex_vocab.trainset.proof import TrainingFacts
from duplex_vocab.trainset.trainer_audio import convert_audio, linkable_seconds
from duplex_vocab.trainset.training_set import Side, SideAudio, TrainingSetWriter, file_stems

TIMINGS, OTHER_TIMINGS = "timings.jsonl", "timings-without-audio.jsonl"
AS_WRITTEN = ReadOptions(as_written=True)
_ACCOUNT = "account.json"

# The audio files, by their names within the folder of recordings.
Audio = dict[str, Fetched]


def file_hashes(paths: Iterable[Path | str]) -> list[tuple[str, str]]:
    return [(found.name, checksum(found.path)) for found in find_files(paths)]


def accounted_job(name: str, causes: object, write: Callable[[Path, Tally], dict[str, Any] | None]) -> Job:
    def write_with_account(folder: Path) -> None:
        tally = QuietTally()
        account = write(folder, tally) or {}
        write_json(folder / _ACCOUNT, account | {"dropped": tally.dropped, "warnings": tally.warnings})

    return Job(name, [causes], write_with_account)


def take_account(folder: Path, tally: Tally) -> dict[str, Any]:
    """Add a finished job's drops and warnings to `tally`, and give the rest of its account."""
    account: dict[str, Any] = read_json(folder / _ACCOUNT)
    tally.include(account["dropped"], account["warnings"])
    return account


def streams_of(path: Path) -> Iterator[Stream]:
    return read_timings([path], AS_WRITTEN, QuietTally()) if path.stat().st_size else iter(())


def given_job(inputs: AdaptInputs) -> Job:
    """The user's own timings, parted into those of the recordings and the rest."""
    files, audio, rule = inputs.material, inputs.audio, inputs.config.rule

    def write(folder: Path, tally: Tally) -> dict[str, Any]:
        streams = timed_data(files.timings, files.timing_options, rule, tally).streams
        paths = {name: file.path for name, file in audio.items()}
        write_jsonl(every := folder / "all.jsonl", with_audio(streams, paths, tally))
        write_jsonl(folder / TIMINGS, (each for each in streams_of(every) if "audio" in each.extra))
        write_jsonl(folder / OTHER_TIMINGS, (each for each in streams_of(every) if "audio" not in each.extra))
        every.unlink()
        return {"timed": sorted({each.extra["audio"] for each in streams_of(folder / TIMINGS)})}

    recordings = {name: file.sha256 for name, file in audio.items() if files.timings}
    options = files.timing_options.model_dump(mode="json")
    return accounted_job("given-timings", [file_hashes(files.timings), options, recordings], write)


def timings_job(given: Path, aligned: Aligned) -> Job:
    def write(folder: Path) -> None:
        write_jsonl(folder / TIMINGS, chain(streams_of(given / TIMINGS), aligned.streams()))

    return Job("all-timings", [content_hash(given), aligned.content_hash], write)


def side_audio(audio: Audio, store: Store, side: Side) -> SideAudio:
    """The user's own file where the trainer can take that, and else one that is converted into `store`."""
    source = audio[side.audio]
    if side.channel == 1 and not side.silenced and (seconds := linkable_seconds(source.path)):
        return SideAudio(source.path, seconds, is_the_users=True)

    def write(folder: Path) -> None:
        seconds = convert_audio(source.path, side.channel, side.silenced, folder / "audio.wav")
        write_json(folder / "seconds.json", seconds)

    folder = Job("audio", [source.sha256, side.channel, side.silenced], write).run(store)
    return SideAudio(folder / "audio.wav", read_json(folder / "seconds.json"), is_the_users=False)


def training_job(
    inputs: AdaptInputs, timings: Path, omitted: Sequence[Omission], tokenizer: Path, large: Store
) -> Job:
    """The words' files and the lists. The audio goes to the store `large`."""
    audio, settings = inputs.audio, inputs.training

    def write(folder: Path, tally: Tally) -> dict[str, Any]:
        encoder = trainer_encoder(tokenizer, tally)
        writer = TrainingSetWriter(folder, settings, encoder, partial(side_audio, audio, large), tally)
        writer.write(streams_of(timings / TIMINGS), file_stems(audio), omitted)
        aligners = {(each.model, each.method) for each in streams_of(timings / TIMINGS) if each.model}
        return {
            "facts": dataclasses.asdict(writer.facts),
            "sides": [side for side, _ in writer.written],
            "aligner": aligners.pop() if len(aligners) == 1 else None,
        }

    recordings = {name: file.sha256 for name, file in audio.items()}
    causes = [content_hash(timings), omitted, recordings, file_hashes([tokenizer]), settings.model_dump()]
    return accounted_job("training-set", causes, write)


def graft_job(checkpoint: str, tokenizer: Path) -> Job:
    """Unpadded and without PersonaPlex's user stream, as the trainer needs it."""
    source = open_checkpoint(checkpoint)
    inputs = [source.weights.path, *(path for path, _ in codec_files(source).values())]
    causes = [list(map(checksum, inputs)), source.config, file_hashes([tokenizer])]
    keep = not predicts_user_stream(source.config)
    return Job(
        "graft", causes, lambda folder: graft(checkpoint, tokenizer, folder, padding=False, user_stream=keep)
    )


def describe_job(inputs: AdaptInputs, extended: Path, account: dict[str, Any], tally: Tally) -> Job:
    """train.yaml, and the extension's report with the training set's figures."""
    saved, out = load_report(extended), inputs.out.resolve()
    facts = TypeAdapter(TrainingFacts).validate_python(account["facts"])
    facts.checkpoint, facts.dropped = bool(inputs.checkpoint), dict(sorted(tally.dropped.items()))
    size, seconds = saved.summary.size, inputs.training.chunk_seconds
    batch = batch_size(size, seconds, facts.chunks.get("eval"))
    if not fits_a_gpu(size, seconds, batch):
        tally.warn("Even a batch of one chunk may not fit 80 GB. Give a smaller --chunk-seconds or --size.")
    mimi = codec_files(open_checkpoint(inputs.checkpoint)).get("mimi_name") if inputs.checkpoint else None
    settings = trainer_yaml(out, mimi and mimi[1], seconds, batch, "eval" in facts.chunks)
    model, method = account["aligner"] or (None, None)
    changes = {
        "kind": "adapt",
        "name": out.name,
        "training": facts,
        "aligner": AlignerUsed(model=model, method=method) if method else None,
        "warnings": list(dict.fromkeys(saved.summary.warnings + tally.warnings)),
    }
    summary = saved.summary.model_copy(update=changes)

    def write(folder: Path) -> None:
        (folder / "train.yaml").write_bytes(settings.encode())
        write_report(SavedReport(folder / "report", summary, saved.details))

    return Job("describe", [content_hash(extended), summary.as_json(), settings], write)
