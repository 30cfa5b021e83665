"""The commands that run Whisper."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from duplex_vocab.align.checkpoint import whisper_for
from duplex_vocab.align.loss_limits import fit_limit, read_limits, save_limit
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import Aligned, align_sources, check_machine
from duplex_vocab.cli.options import (
    add_options,
    add_out,
    add_reading_arguments,
    from_options,
    reading_options,
    usable_cores,
)
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.publish import check_outputs, output_file
from duplex_vocab.core.store import Store, checksum
from duplex_vocab.core.tally import drop_phrases, log
from duplex_vocab.corpora.fetch import Fetched, fetch
from duplex_vocab.corpora.formats import check_format
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.manifest import FileEntry, Origin, Source, load_manifest
from duplex_vocab.corpora.read import speech_files
from duplex_vocab.corpora.timings.native import write_jsonl, write_parquet
from duplex_vocab.text.languages import resolve_language

# Names that promise a format or a compression that is not written here.
_OTHER_SUFFIXES = ".csv .tsv .ctm .stm .srt .vtt .textgrid .eaf .xlsx .wav .xz .bz2 .zst .zip"
_STEADY_CHUNKS = 200


def add_aligning_arguments(parser: argparse.ArgumentParser, *usages: str) -> None:
    parser.add_argument(
        "speech",
        metavar="SPEECH",
        type=Path,
        help="A folder of audio files with their transcripts, one such file, or a manifest.",
    )
    parser.add_argument("--language", required=True, metavar="L", help="A BCP 47 code, such as ko.")
    add_options(parser, AlignSettings, "--method", "--channel N|each|mix", *usages)
    add_running_arguments(parser)
    add_reading_arguments(parser)


def add_running_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, AlignSettings, "--model M")
    parser.add_argument(
        "--heard-as", metavar="L", help="For a language that Whisper lacks, a related one to align it as."
    )
    group = parser.add_argument_group("running")
    add_options(group, AlignSettings, "--device", "--precision", "--executor")
    group.add_argument(
        "--workers", type=int, metavar="N", help="Cores, GPUs or Slurm jobs. Default: all here; 8 jobs."
    )
    group.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION[=VALUE]",
        help="An option for Slurm, such as partition=gpu or exclusive. May be repeated.",
    )


def workers(arguments: argparse.Namespace) -> int:
    return int(arguments.workers or usable_cores())


def align_settings(arguments: argparse.Namespace, **fixed: Any) -> AlignSettings:
    """`fixed` are the keys that the command sets itself."""
    if arguments.sbatch and arguments.executor != "slurm":
        raise InputError("--sbatch has no effect on local workers", "Add --executor slurm.")
    sbatch = {key: value or True for key, _, value in (each.partition("=") for each in arguments.sbatch)}
    given = {"jobs": arguments.workers, "sbatch": sbatch}
    if (channel := getattr(arguments, "channel", None)) and channel not in ("each", "mix"):
        if not (channel.isdecimal() and int(channel)):
            raise InputError(f"--channel is {channel!r}", "Give a number from 1, each or mix.")
        given["channel"] = int(channel)
    if arguments.heard_as:
        own, heard = (resolve_language(code).code for code in (arguments.language, arguments.heard_as))
        if own == heard:
            raise InputError("--heard-as names the language itself, which does nothing", "Leave it out.")
        given["heard_as"] = {own: heard}
    return from_options(AlignSettings, arguments, **given | fixed)


def speech_sources(path: Path, options: ReadOptions, out: Path) -> list[tuple[Source, list[Fetched]]]:
    """What SPEECH stands for: a manifest's sources in the language, or files and folders as one source."""
    if path.suffix.lower() == ".toml" and not path.is_dir():
        speech = [source for source in load_manifest(path) if source.role == "speech"]
        if chosen := [source for source in speech if source.language == options.language]:
            return [(source, fetch(source)) for source in chosen]
        languages = ", ".join(sorted({str(source.language) for source in speech}))
        mend = f"It has speech in: {languages}." if speech else 'Name a manifest with role = "speech".'
        raise InputError(f"The manifest has no speech in {options.language}", mend, path)
    check_format("speech", options.format)
    origin, entries = Origin.model_validate({"folder": "."}), (FileEntry(path=path.name or "."),)
    source = Source("speech", options.language, "speech", options, origin, entries, path.absolute())
    files = speech_files(path, out)
    return [(source, [Fetched(file.path.absolute(), checksum(file.path), file.name) for file in files])]


def align_speech(arguments: argparse.Namespace, hidden: str | None = None) -> list[Aligned]:
    """Align each source of SPEECH, and say what was left out. Warnings that hold `hidden` are not shown."""
    check_machine(settings := align_settings(arguments))
    if arguments.out.is_dir():
        raise InputError("--out is a folder", "Name a file.", arguments.out)
    if arguments.unit or arguments.as_written:
        raise InputError("--unit and --as-written are for timings, not speech", "Leave them out.")
    # The output may lie in a folder of speech.
    inputs = [arguments.speech if arguments.speech.is_file() else None, settings.limits]
    check_outputs([arguments.out], inputs)
    options = reading_options(arguments, resolve_language(arguments.language).code)
    sources = speech_sources(arguments.speech, options, arguments.out)
    for source, _ in sources:
        whisper_for(settings.for_source(source), source.language)  # a build would pass over its refusal
    # Whatever is corrupt is named and left out, and the rest is aligned.
    results = align_sources(sources, settings, Runner(Store(), workers(arguments)), max_corrupt_share=1)
    for aligned in results:
        for phrase in drop_phrases(aligned.dropped):
            log.warning(f"Left out: {phrase}")
    for warning in dict.fromkeys(warning for aligned in results for warning in aligned.warnings):
        if not hidden or hidden not in warning:
            log.warning("%s", warning)
    if not any(aligned.counts.get("words") for aligned in results):
        raise InputError("No word could be aligned", "Check the audio and its transcripts.", arguments.speech)
    return results


def align_arguments(parser: argparse.ArgumentParser) -> None:
    add_aligning_arguments(parser, "--transcribe", "--limits FILE")
    add_out(parser, "FILE", "The timings: FILE.jsonl or FILE.parquet.")


def run_align(arguments: argparse.Namespace) -> None:
    if arguments.out.suffix.lower() in _OTHER_SUFFIXES.split():
        mend = "Name a .jsonl, .jsonl.gz or .parquet file. `duplex-vocab convert` makes other formats of it."
        raise InputError(f"align does not write {arguments.out.suffix} files", mend, arguments.out)
    results = align_speech(arguments)
    write = write_parquet if arguments.out.suffix.lower() == ".parquet" else write_jsonl
    with output_file(arguments.out) as staged:
        write(staged, (stream for aligned in results for stream in aligned.streams()))
    counts = sum((Counter(aligned.counts) for aligned in results), Counter[str]())
    print(f"Wrote {counts['words']:,} words in {counts['streams']:,} streams to {arguments.out}")
    if transcribed := counts["transcribed_words"]:
        print(f"Whisper transcribed {transcribed:,} of the words, so they hold its errors.")
    if over := counts["streams_over_the_loss_limit"]:
        print(f"{over:,} of the streams are over their loss limit, and will not count in the cut rate.")


def calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    add_aligning_arguments(parser)
    parser.add_argument(
        "--percentile", type=float, default=95, help="The percentage of correct chunks to keep. Default: 95."
    )
    add_out(parser, "FILE.json", "The file of limits to write or add to.")


def run_calibrate(arguments: argparse.Namespace) -> None:
    if not 50 <= arguments.percentile < 100:
        raise InputError(f"--percentile is {arguments.percentile:g}", "Give a number from 50 to under 100.")
    if arguments.out.is_file():
        read_limits(arguments.out)  # refuse another kind of file before the work, not after it
    results = align_speech(arguments, hidden="`duplex-vocab calibrate`")
    limit = fit_limit((stream for aligned in results for stream in aligned.streams()), arguments.percentile)
    limit.corpus = arguments.speech.absolute().name
    save_limit(arguments.out, limit)
    if (limit.pieces or 0) < _STEADY_CHUNKS:
        log.warning(
            "A limit from only %d chunks is rough; %d make a steady one.", limit.pieces, _STEADY_CHUNKS
        )
    print(
        f"Loss limit {limit.loss_limit} (median {limit.median}, {limit.pieces:,} chunks) for {limit.model}, "
        f"{limit.method}, {limit.language}, written to {arguments.out}"
    )
