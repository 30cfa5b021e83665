"""The commands that run Whisper."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duplex_vocab.cli.options import add_reading_arguments, reading_options
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import drop_phrases, log

if TYPE_CHECKING:
    from duplex_vocab.align.settings import AlignSettings
    from duplex_vocab.align.stage import Aligned


def add_aligning_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "speech",
        metavar="SPEECH",
        type=Path,
        help="a manifest, or a folder of audio files with same-stem transcripts or subtitles",
    )
    parser.add_argument("--language", required=True, metavar="L", help="a BCP 47 code, such as ko")
    parser.add_argument("--method", choices=("precise", "reference"), help="default: precise")
    parser.add_argument(
        "--channel",
        metavar="N|each|mix",
        help="hear only channel N, counted from 1, each channel apart, or their mix (default: each)",
    )
    add_running_arguments(parser)
    add_reading_arguments(parser)


def add_running_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="M",
        help="Whisper, by hub name or folder (default: openai/whisper-small; to transcribe, "
        "openai/whisper-large-v3-turbo; for the method reference, openai/whisper-large-v3)",
    )
    parser.add_argument(
        "--heard-as", metavar="L", help="for a language that Whisper lacks, a related one to align it as"
    )
    group = parser.add_argument_group("running")
    group.add_argument("--device", choices=("cpu", "cuda"), help="default: cpu")
    group.add_argument(
        "--precision", choices=("auto", "float32", "bfloat16", "float16", "int8"), help="default: auto"
    )
    group.add_argument(
        "--workers", type=int, metavar="N", help="cores, GPUs or Slurm jobs (default: all here; 8 jobs)"
    )
    group.add_argument("--executor", choices=("local", "slurm"), help="default: local")
    group.add_argument(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION[=VALUE]",
        help="an option for Slurm, such as partition=gpu or exclusive; may be repeated",
    )


def workers(arguments: argparse.Namespace) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(arguments.workers or cores)


def align_settings(arguments: argparse.Namespace, **fixed: Any) -> "AlignSettings":
    """`fixed` are the keys that the command sets itself."""
    from duplex_vocab.align.settings import AlignSettings
    from duplex_vocab.text.languages import resolve_language

    if arguments.workers is not None and arguments.workers < 1:
        raise InputError(f"--workers is {arguments.workers}", "Give 1 or more.")
    if arguments.sbatch and arguments.executor != "slurm":
        raise InputError("--sbatch has no effect on local workers", "Add --executor slurm.")
    keys = ("model", "method", "device", "precision", "executor", "limits", "transcribe")
    given = {key: getattr(arguments, key, None) for key in keys} | {"jobs": arguments.workers}
    given["sbatch"] = {
        key: value or True for key, _, value in (each.partition("=") for each in arguments.sbatch)
    }
    if channel := getattr(arguments, "channel", None):
        if channel not in ("each", "mix") and not (channel.isdecimal() and int(channel)):
            raise InputError(f"--channel is {channel!r}", "Give a number from 1, each or mix.")
        given["channel"] = int(channel) if channel.isdecimal() else channel
    if arguments.heard_as:
        own, heard = (resolve_language(code).code for code in (arguments.language, arguments.heard_as))
        if own == heard:
            raise InputError("--heard-as names the language itself, which does nothing", "Leave it out.")
        given["heard_as"] = {own: heard}
    return AlignSettings.model_validate({key: value for key, value in given.items() if value} | fixed)


def align_speech(arguments: argparse.Namespace, settings: "AlignSettings") -> "list[Aligned]":
    """Align each source of SPEECH, and say what was left out. Raises if nothing could be aligned."""
    from duplex_vocab.align.running import finish, require_aligner
    from duplex_vocab.align.stage import align_source, plan_parts, speech_sources, whisper_for
    from duplex_vocab.core.publish import check_outputs
    from duplex_vocab.core.store import Store
    from duplex_vocab.text.languages import resolve_language

    require_aligner()  # before Whisper is downloaded
    if arguments.out.is_dir():
        raise InputError("--out is a folder", "Name a file.", arguments.out)
    if arguments.unit or arguments.tier or arguments.as_written:
        raise InputError("--unit, --tier and --as-written are for timings, not speech", "Leave them out.")
    # The output may lie in a folder of speech.
    inputs = [arguments.speech if arguments.speech.is_file() else None, settings.limits]
    check_outputs([arguments.out], inputs)
    options, store = reading_options(arguments, resolve_language(arguments.language).code), Store()
    sources = speech_sources(arguments.speech, options, arguments.out)
    for source, _ in sources:
        whisper_for(source, settings)  # refuses a language that Whisper lacks, which a build would pass over
    # Whatever is corrupt is named and left out, and the rest is aligned.
    finish([plan_parts(*each, settings, store, 1.0) for each in sources], settings, store, workers(arguments))
    results = []
    for source, fetched in sources:
        aligned = align_source(source, fetched, settings, store, workers(arguments), 1.0)
        results.append(aligned)
        for phrase in drop_phrases(aligned.dropped):
            log.warning(f"Left out: {phrase}")
    if not any(aligned.counts.get("words") for aligned in results):
        for aligned in results:
            for warning in aligned.warnings:
                log.warning("%s", warning)
        raise InputError("No word could be aligned", "Check the audio and its transcripts.", arguments.speech)
    return results


# Names that promise a format or a compression that is not written here.
_OTHER_SUFFIXES = ".csv .tsv .ctm .stm .srt .vtt .textgrid .eaf .xlsx .wav .xz .bz2 .zst .zip"


def align_arguments(parser: argparse.ArgumentParser) -> None:
    add_aligning_arguments(parser)
    parser.add_argument(
        "--transcribe",
        action="store_true",
        help="have Whisper write the words of each recording or channel that has no transcript",
    )
    parser.add_argument("--limits", metavar="FILE", help="loss limits written by `calibrate`")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="the timings: FILE.jsonl or FILE.parquet"
    )


def run_align(arguments: argparse.Namespace) -> None:
    """Find when each word is said, with a transcript or without."""
    from collections import Counter

    from duplex_vocab.core.publish import output_file
    from duplex_vocab.corpora.timings.native import write_jsonl, write_parquet

    if arguments.out.suffix.lower() in _OTHER_SUFFIXES.split():
        mend = "Name a .jsonl, .jsonl.gz or .parquet file. `duplex-vocab convert` makes other formats of it."
        raise InputError(f"align does not write {arguments.out.suffix} files", mend, arguments.out)
    results = align_speech(arguments, align_settings(arguments))
    for warning in dict.fromkeys(warning for aligned in results for warning in aligned.warnings):
        log.warning("%s", warning)
    write = write_parquet if arguments.out.suffix.lower() == ".parquet" else write_jsonl
    with output_file(arguments.out) as staged:
        write(staged, (stream for aligned in results for stream in aligned.streams()))
    counts = sum((Counter(aligned.counts) for aligned in results), Counter[str]())
    print(f"Wrote {counts['words']:,} words in {counts['streams']:,} streams to {arguments.out}")
    if transcribed := counts["transcribed_words"]:
        print(f"Whisper transcribed {transcribed:,} of the words, so they hold its errors.")
    if over := counts["streams_over_the_loss_limit"]:
        print(f"{over:,} of the streams are over their loss limit, and will not count in the cut rate.")


_STEADY_PIECES = 200


def calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    add_aligning_arguments(parser)
    parser.add_argument(
        "--percentile", type=float, default=95, help="the share of correct pieces to keep (default: 95)"
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE.json", help="the file of limits to write or add to"
    )


def run_calibrate(arguments: argparse.Namespace) -> None:
    """Find the loss limit of a model, method and language, from speech with correct transcripts."""
    from duplex_vocab.align.loss_limits import fit_limit, read_limits, save_limit

    if not 50 <= arguments.percentile < 100:
        raise InputError(f"--percentile is {arguments.percentile:g}", "Give a number from 50 to under 100.")
    if arguments.out.is_file():
        read_limits(arguments.out)  # refuse another kind of file before the work, not after it
    results = align_speech(arguments, align_settings(arguments))
    for warning in dict.fromkeys(warning for aligned in results for warning in aligned.warnings):
        if "`duplex-vocab calibrate`" not in warning:
            log.warning("%s", warning)
    limit = fit_limit((stream for aligned in results for stream in aligned.streams()), arguments.percentile)
    limit.corpus = arguments.speech.absolute().name
    save_limit(arguments.out, limit)
    if (limit.pieces or 0) < _STEADY_PIECES:
        log.warning(
            "A limit from only %d pieces is rough; %d make a steady one.", limit.pieces, _STEADY_PIECES
        )
    print(
        f"Loss limit {limit.loss_limit} (median {limit.median}, {limit.pieces:,} pieces) for {limit.model}, "
        f"{limit.method}, {limit.language}, written to {arguments.out}"
    )


COMMANDS = {
    "align": (align_arguments, run_align),
    "calibrate": (calibrate_arguments, run_calibrate),
}
