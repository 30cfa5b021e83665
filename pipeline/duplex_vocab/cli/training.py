"""The commands that write a trainer's files."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from duplex_vocab.cli.aligning import add_running_arguments, align_settings, workers
from duplex_vocab.cli.building import add_extend_options, extend_config
from duplex_vocab.cli.options import (
    add_data_arguments,
    add_reading_arguments,
    add_trainer_arguments,
    print_result,
    reading_options,
)
from duplex_vocab.core.errors import InputError


def adapt_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings",
        type=Path,
        metavar="RECORDINGS",
        help="a folder of audio files with a speaker on each channel, and any transcripts of the same stems",
    )
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--checkpoint", metavar="C", help="Moshi or PersonaPlex: a hub name, folder or file")
    start.add_argument("--tokenizer", metavar="T", help="extend this tokenizer, and do all but the graft")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="gets all that the trainer needs"
    )
    parser.add_argument(
        "--main-channel",
        default="1",
        metavar="N|both",
        help="the channel whose part Moshi learns; `both` uses each call twice (default: 1, the left)",
    )
    parser.add_argument(
        "--within-limit",
        action="store_true",
        help="leave out the words of pieces over their loss limit, and silence their audio",
    )
    add_trainer_arguments(parser)
    add_data_arguments(parser)
    add_extend_options(parser, objective="raw")
    add_running_arguments(parser)


def run_adapt(arguments: argparse.Namespace) -> None:
    """Turn a folder of recordings into a tokenizer, a checkpoint and a training set that loses no token."""
    from duplex_vocab.adapt import adapt
    from duplex_vocab.adapting.inputs import AdaptInputs
    from duplex_vocab.core.files import as_paths
    from duplex_vocab.corpora.manifest import ReadOptions
    from duplex_vocab.measure.language_data import LanguageFiles
    from duplex_vocab.text.languages import resolve_language
    from duplex_vocab.trainset.training_set import TrainingSettings

    language, channel = resolve_language(arguments.language), arguments.main_channel
    if channel != "both" and not (channel.isdecimal() and int(channel)):
        raise InputError(f"--main-channel is {channel!r}", "Give a number from 1, or both.")
    if (arguments.format or arguments.column) and not (arguments.timings or arguments.text):
        raise InputError("--format and --column are for --timings and --text", "Leave them out.")
    config = extend_config(arguments, objective="raw", encoding="per_word")
    # Here --method is extend's.
    chosen = align_settings(
        argparse.Namespace(**vars(arguments) | {"method": None}), channel="each", transcribe=True
    )
    timing, text = (reading_options(arguments, language.code, role) for role in ("timings", "text"))
    timing = timing.keeping(config.tokens.reserve)
    inputs = AdaptInputs(
        arguments.recordings,
        ReadOptions(language=language.code, charset=arguments.charset, reserve=timing.reserve),
        LanguageFiles(language, as_paths(arguments.timings), as_paths(arguments.text), timing, text),
        as_paths(arguments.check_text),
        arguments.checkpoint,
        arguments.tokenizer,
        config.changed(align=chosen.model_dump(exclude_unset=True)),
        TrainingSettings.of(
            main_channel=channel if channel == "both" else int(channel),
            mode=arguments.mode,
            chunk_seconds=arguments.chunk_seconds,
            within_limit=arguments.within_limit,
            loss_limit=config.filters.loss_limit,
        ),
        arguments.out,
    )
    summary = adapt(inputs, workers(arguments))
    assert summary.training
    print(*summary.training.proof.lines(), *summary.training.lines(), "", sep="\n")
    print_result(summary, arguments.out.absolute(), ["tokenizer", "report"])


_ONLY_FOR = {"tokenizer": ["moshi"], "chunk_seconds": ["moshi"], "main_channel": ["moshi", "j-moshi"]}


def convert_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("timings", nargs="+", metavar="TIMINGS", help="files or folders of timings")
    parser.add_argument(
        "--to",
        required=True,
        choices=("moshi", "j-moshi", "textgrid", "ctm"),
        help="moshi is for kyutai-labs/moshi-finetune, and j-moshi for nu-dialogue/moshi-finetune",
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="gets one file for each audio file, of its stem",
    )
    parser.add_argument(
        "--tokenizer", metavar="T", help="with --to moshi: write times at which the trainer keeps every token"
    )
    add_trainer_arguments(parser)
    main = parser.add_mutually_exclusive_group()
    main.add_argument(
        "--main-channel",
        type=int,
        metavar="N",
        help="the channel of SPEAKER_MAIN, or A (default: 1, the left)",
    )
    main.add_argument(
        "--main-speaker",
        metavar="NAME",
        help="who is SPEAKER_MAIN, or A, where the timings name no channel (default: the first by name)",
    )
    parser.add_argument(
        "--within-limit", action="store_true", help="leave out streams whose loss is over their loss limit"
    )
    add_reading_arguments(parser)


def _check(arguments: argparse.Namespace) -> None:
    for option, layouts in _ONLY_FOR.items():
        if getattr(arguments, option) is not None and arguments.to not in layouts:
            raise InputError(f"--{option.replace('_', '-')} does nothing for {arguments.to}", "Leave it out.")
    if arguments.mode and not arguments.tokenizer:
        raise InputError("--mode needs the number of each word's tokens", "Give --tokenizer too.")
    if arguments.main_channel is not None and arguments.main_channel < 1:
        raise InputError(f"There is no channel {arguments.main_channel}", "Channels count from 1.")


def run_convert(arguments: argparse.Namespace) -> None:
    """Write timings as training files for Moshi, as TextGrids or as CTM."""
    from duplex_vocab.core.files import find_files
    from duplex_vocab.core.publish import output_folder
    from duplex_vocab.core.records import Stream
    from duplex_vocab.core.tally import Tally, drop_phrases, log
    from duplex_vocab.corpora.read import read_timings
    from duplex_vocab.measure.rule import is_over_loss_limit
    from duplex_vocab.trainset.alignments import AlignmentWriter, Chunks, trainer_encoder
    from duplex_vocab.trainset.speakers import MainSpeaker
    from duplex_vocab.trainset.trainer_files import export_timings

    _check(arguments)
    tally, main = Tally(), MainSpeaker(arguments.main_speaker, arguments.main_channel)
    encoder = trainer_encoder(arguments.tokenizer, tally) if arguments.tokenizer else None
    chunks = None if arguments.chunk_seconds is None else Chunks(arguments.chunk_seconds)
    writer = AlignmentWriter(tally, encoder, arguments.mode or "fit", chunks)

    def streams() -> Iterator[Stream]:
        for stream in read_timings(arguments.timings, reading_options(arguments, None), tally):
            if is_over_loss_limit(stream, None, tally):
                if arguments.within_limit:
                    tally.drop("words_over_the_loss_limit", len(stream.words))
                    if arguments.to.endswith("moshi"):
                        tally.warn(
                            "The words left out are still in the audio, which teaches a model to speak "
                            "without text. `duplex-vocab adapt --within-limit` silences them too."
                        )
                    continue
                tally.warn("Some streams are over their loss limit; --within-limit leaves them out.")
            yield stream

    with output_folder(arguments.out, [found.path for found in find_files(arguments.timings)]) as staged:
        files, words = export_timings(streams(), arguments.to, staged, tally, main, writer)
        for phrase in drop_phrases(tally.dropped):
            log.warning(f"Left out: {phrase}")
        if not files:
            raise InputError("There is no word to write", "Check the timings and the options.")
    print(f"Wrote {words:,} words in {files:,} files to {arguments.out}")
    if encoder:
        print("\n".join(writer.finish().lines()))
    elif arguments.to == "moshi":
        print(
            "The trainer drops the tokens of a word that the next one overwrites. --tokenizer prevents that."
        )


COMMANDS = {
    "adapt": (adapt_arguments, run_adapt),
    "convert": (convert_arguments, run_convert),
}
