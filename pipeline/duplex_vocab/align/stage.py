"""The align stage: a speech source in, files of timings out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from duplex_vocab.align.loss_limits import find_limit
from duplex_vocab.align.settings import AlignSettings, resolve_precision
from duplex_vocab.align.running import finish
from duplex_vocab.align.shards import SHARD_BYTES, Part
from duplex_vocab.align.voices import Omission
from duplex_vocab.align.checkpoint import WhisperFiles, locate_whisper
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import find_files
from duplex_vocab.core.records import Stream
from duplex_vocab.core.store import Store, checksum, digest, file_sha256, read_json, write_json
from duplex_vocab.core.tally import QuietTally, log
from duplex_vocab.corpora.fetch import Fetched, fetch
from duplex_vocab.corpora.formats import check_format
from duplex_vocab.corpora.manifest import FileEntry, Origin, ReadOptions, Source, load_manifest
from duplex_vocab.corpora.read import MAX_CORRUPT_SHARE, read_timings, split_source
from duplex_vocab.corpora.timings.native import write_parquet
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import is_word

# What SPEECH on a command line stands for: a manifest's sources, or files and folders as one source.


def speech_sources(path: Path, options: ReadOptions, ignore: Path) -> list[tuple[Source, list[Fetched]]]:
    """The speech in `options.language`. `ignore` is the output file or folder, which may lie among it."""
    if path.suffix.lower() == ".toml" and not path.is_dir():
        speech = [source for source in load_manifest(path) if source.role == "speech"]
        if chosen := [source for source in speech if source.language == options.language]:
            return [(source, fetch(source)) for source in chosen]
        languages = ", ".join(sorted({str(source.language) for source in speech}))
        mend = f"It has speech in: {languages}." if speech else 'Name a manifest with role = "speech".'
        raise InputError(f"The manifest has no speech in {options.language}", mend, path)
    check_format("speech", options.format)
    # One recording may be named by its audio or its transcript.
    alike = [p for p in sorted(path.parent.iterdir()) if _same_stem(p, path)] if path.is_file() else [path]
    # An output folder may hold links to the speech, or the speech itself.
    ignore = ignore.resolve()
    files = find_files(alike)
    if not (ignore.is_dir() and path.resolve().is_relative_to(ignore)):
        files = [
            file for file in files if not (file.path.parent.resolve() / file.path.name).is_relative_to(ignore)
        ]
    source = Source(
        name="speech",
        language=options.language,
        role="speech",
        options=options,
        origin=Origin.model_validate({"folder": "."}),
        files=(FileEntry(path=path.name or "."),),
        manifest=path.absolute(),
    )
    return [(source, [Fetched(file.path.absolute(), checksum(file.path), file.name) for file in files])]


def _same_stem(other: Path, path: Path) -> bool:
    return other.is_file() and (other == path or other.name.startswith(f"{path.stem}."))


# Raise a method's version whenever its timings or losses change.
VERSIONS = {"reference": 2, "precise": 3}
_TIMINGS, _ACCOUNT = "timings.parquet", "account.json"
_SHOWN_RECORDINGS = 5
_SUSPECT_SHARE = 0.25


class UnknownToWhisper(InputError):
    """The model has no token for the language."""


@dataclass
class Aligned:
    files: list[Path]
    content_hash: str
    dropped: dict[str, int]
    # For the caller to show.
    warnings: list[str]
    # Of the files: streams, words, transcribed_words, zero_length_words and streams_over_the_loss_limit.
    counts: dict[str, int] = field(default_factory=dict)
    # Known only for a source that is transcribed, where the speech of every channel is looked for.
    omitted: list[Omission] = field(default_factory=list)

    def streams(self) -> Iterator[Stream]:
        for file in self.files:
            yield from read_timings(file, tally=QuietTally())


def whisper_for(source: Source, settings: AlignSettings) -> WhisperFiles:
    settings = settings.for_source(source)
    checkpoint = locate_whisper(settings.model or "", settings.revision)
    own = source.language or ""
    language = resolve_language(settings.heard_as.get(own, own))
    if checkpoint.language_code(language) is None:
        raise UnknownToWhisper(
            f"{checkpoint.name} does not know {language.name} ({language.code})",
            "Align it as a related language that it knows, with --heard-as L, or in a build with "
            f'heard_as = {{ {own} = "L" }} under [align].',
        )
    return checkpoint


def align_source(
    source: Source,
    fetched: Sequence[Fetched],
    settings: AlignSettings,
    store: Store,
    workers: int,
    max_corrupt_share: float = MAX_CORRUPT_SHARE,
    shard_bytes: int | None = None,
    limit_is_set: bool = False,
) -> Aligned:
    """Align what is not yet in the store. A language that Whisper lacks gives no files and a warning.

    `limit_is_set` says that the caller has a loss limit of its own, and needs no word about the records'.
    """
    try:
        checkpoint = whisper_for(source, settings)
    except UnknownToWhisper as unknown:
        return Aligned([], digest([]), {}, [f"{unknown.problem}, so it is not aligned. {unknown.mend}"])
    language, settings = resolve_language(source.language or ""), settings.for_source(source)
    limit, warnings = find_limit(checkpoint.name, settings.method, language.code, settings.limits)
    if limit_is_set:
        warnings = []
    parts = plan_parts(source, fetched, settings, store, max_corrupt_share, shard_bytes)
    finish([parts], settings, store, workers)
    # The limit is written in afterwards, so that a new one costs no Whisper time.
    folders = [
        store.produce("timings", [part.folder.name, limit], partial(_gather, part, limit)) for part in parts
    ]
    accounts = [read_json(folder / _ACCOUNT) for folder in folders]
    total = _sum_accounts(accounts)
    corrupt = total["dropped"].get("corrupt_clips", 0)
    if corrupt and corrupt > max_corrupt_share * (clips := sum(account["clips"] for account in accounts)):
        first = next((text for text in total["warnings"] if text.startswith("Skipped")), "")
        raise InputError(
            f"{corrupt:,} of the {clips:,} clips of {source.name} ({language.code}) are corrupt, and "
            f"{max_corrupt_share:.1%} is allowed. {first}",
            "Or raise max_corrupt_share in the config.",
        )
    counts = sum((Counter(account["counts"]) for account in accounts), Counter[str]())
    if collapsed := counts["zero_length_words"]:
        warnings.append(
            f"{source.name} ({language.code}): {collapsed:,} of {counts['words']:,} words have no length. "
            "They count as alignment errors, not as cuts."
        )
    if counts["transcribed_words"] and settings.heard_as:
        warnings.append(
            f"{source.name} ({language.code}): {counts['transcribed_words']:,} words were transcribed as "
            f"{settings.heard_as[language.code]}. Unless the model was tuned on {language.name}, they are "
            "that other language's words."
        )
    omitted = [Omission(*each) for account in accounts for each in account["omitted"]]
    if seconds := round(sum(omission.end_s - omission.start_s for omission in omitted)):
        total["dropped"]["seconds_of_speech_without_words"] = seconds
    _say_which_channels([each for account in accounts for each in account["channels"]])
    over = counts["streams_over_the_loss_limit"]
    if over > _SUSPECT_SHARE * counts["streams"] and not limit_is_set:
        warnings.append(
            f"{source.name} ({language.code}): {over:,} of {counts['streams']:,} streams are over the "
            f"loss limit {limit}. If their transcripts are correct, run `duplex-vocab calibrate` on speech "
            "of this kind."
        )
    return Aligned(
        [folder / _TIMINGS for folder in folders],
        digest([account["sha256"] for account in accounts]),
        total["dropped"],
        warnings + total["warnings"],
        dict(counts),
        omitted,
    )


def _say_which_channels(placed: Sequence[tuple[str, dict[str, list[int]]]]) -> None:
    for recording, speakers in placed[:_SHOWN_RECORDINGS]:
        places = (f"{who} is on channel {' and '.join(map(str, found))}" for who, found in speakers.items())
        log.info(f"{recording}: {', '.join(places)}.")
    if len(placed) > _SHOWN_RECORDINGS:
        log.info('Other recordings also had their channels heard apart: see "channel" in each record.')


def is_aligned(source: Source, fetched: Sequence[Fetched], settings: AlignSettings, store: Store) -> bool:
    """Whether `align_source` would have nothing to do for Whisper."""
    return all(part.unfinished() == [] for part in plan_parts(source, fetched, settings, store))


def plan_parts(
    source: Source,
    fetched: Sequence[Fetched],
    settings: AlignSettings,
    store: Store,
    max_corrupt_share: float = MAX_CORRUPT_SHARE,
    shard_bytes: int | None = None,
) -> list[Part]:
    """Empty for a language that Whisper lacks."""
    try:
        checkpoint = whisper_for(source, settings)
    except UnknownToWhisper:
        return []
    settings = settings.for_source(source)
    shard_bytes = shard_bytes or SHARD_BYTES[settings.device]
    # Resolved here, so that machines of two kinds never mix precisions in one result.
    settings = settings.model_copy(update={"precision": resolve_precision(settings, checkpoint.name)})
    options = {
        "channel": settings.channel,
        "transcribe": settings.transcribe,
        "heard_as": settings.heard_as.get(source.language or ""),
    }
    source = replace(source, options=source.options.model_copy(update=options))
    causes = {
        "version": VERSIONS[settings.method],
        "source": source.describe(),
        "model": [checkpoint.name, checkpoint.fingerprint],
        "settings": settings.model_dump(include={"method", "device", "precision"}),
        "piece_seconds": float(settings.piece_seconds),
        "shard_bytes": shard_bytes,
    }
    parts, singles = [], store.locate("recordings", causes)
    for files in split_source(source, fetched):
        folder = store.locate("shards", causes | {"files": [(file.name, file.sha256) for file in files]})
        parts.append(
            Part(source, files, checkpoint, settings, shard_bytes, max_corrupt_share, folder, singles)
        )
    return parts


def _gather(part: Part, limit: float | None, folder: Path) -> None:
    shards = part.shard_names() or []
    counts = Counter[str]()
    # For the first recordings with a transcript on a channel: each speaker's channels.
    placed: dict[str, dict[str, list[int]]] = {}

    def streams() -> Iterator[Stream]:
        for shard in shards:
            for stream in read_timings(part.timings(shard), tally=QuietTally()):
                stream.loss_limit = limit
                counts["streams"] += 1
                words = sum(is_word(text) for text, _, _ in stream.words)
                counts["words"] += words
                if stream.extra.get("transcribed"):
                    counts["transcribed_words"] += words
                elif (channel := stream.extra.get("channel")) and len(placed) <= _SHOWN_RECORDINGS:
                    who = "the transcript" if stream.speaker == f"channel{channel}" else str(stream.speaker)
                    speakers = placed.setdefault(stream.extra.get("clip", stream.recording), {})
                    speakers[who] = sorted({*speakers.get(who, []), channel})
                counts["zero_length_words"] += stream.extra.get("zero_length_words", 0)
                counts["streams_over_the_loss_limit"] += limit is not None and (stream.loss or 0) > limit
                yield stream

    write_parquet(folder / _TIMINGS, streams())
    accounts = [read_json(part.account(shard)) for shard in shards]
    account = _sum_accounts([read_json(part.summary), *accounts])
    account |= {
        "omitted": [each for shard in accounts for each in shard["omitted"]],
        "channels": list(placed.items()),
    }
    account |= {"counts": counts, "clips": read_json(part.summary)["clips"]}
    write_json(folder / _ACCOUNT, account | {"sha256": file_sha256(folder / _TIMINGS)})


def _sum_accounts(accounts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    total = QuietTally()
    for account in accounts:
        total.include(account["dropped"], account["warnings"])
    return {"dropped": dict(sorted(total.dropped.items())), "warnings": total.warnings}
