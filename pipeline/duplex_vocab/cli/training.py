"""The commands that write and check what a trainer reads: its files and its checkpoint."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from duplex_vocab.adapt import adapt, check_training_set
from duplex_vocab.adaptation import Adaptation
from duplex_vocab.cli.aligning import add_running_arguments, align_settings, workers
from duplex_vocab.cli.building import add_extend_options, extend_config
from duplex_vocab.cli.options import (
    TOKENIZER,
    add_data_arguments,
    add_options,
    add_out,
    add_reading_arguments,
    add_timings,
    from_options,
    reading_options,
)
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import as_paths, find_files
from duplex_vocab.core.publish import output_folder
from duplex_vocab.core.tally import Tally, drop_phrases, log
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.moshi.graft import graft, write_head
from duplex_vocab.report.pages import first_screen
from duplex_vocab.report.recordings import check_screen
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.trainset.speakers import MainSpeaker
from duplex_vocab.trainset.trainer_files import (
    LAYOUTS,
    AlignmentWriter,
    export_timings,
    trainer_encoder,
    within_loss_limits,
)
from duplex_vocab.trainset.trainers import Chunks
from duplex_vocab.trainset.training_set import TrainingSettings

# The options whose values may name files, people or words, and what a report shows in their place.
_PLACEHOLDERS = (
    "checkpoint tokenizer timings text check_text config exclude leave_out eval persona column tier sbatch"
)


def adapt_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings",
        type=Path,
        metavar="RECORDINGS",
        help="A folder of audio files with a speaker on each channel, and any transcripts of the same stems.",
    )
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--checkpoint", metavar="C", help="Moshi or PersonaPlex: a hub name, folder or file.")
    start.add_argument("--tokenizer", metavar="T", help="Extend this tokenizer, and do all but the graft.")
    add_out(parser, "DIR", "Gets all that the trainer needs.")
    add_options(parser, TrainingSettings, "--main-channel N|both", "--one-speaker", "--within-limit")
    for flag, meaning in (("--leave-out", "not to train on"), ("--eval", "to hold out in eval.jsonl")):
        parser.add_argument(flag, type=Path, metavar="FILE", help=f"The recordings {meaning}, one a line.")
    parser.add_argument(
        "--fresh-vocabulary",
        action="store_true",
        help="Grow a new tokenizer though DIR has one. This renumbers the added tokens.",
    )
    add_options(parser, TrainingSettings, "--trainer", "--mode", "--chunk-seconds S")
    parser.add_argument(
        "--persona",
        metavar="TEXT|FILE",
        help="For personaplex: one text prompt, or a table with the columns recording and persona.",
    )
    add_data_arguments(parser)
    add_extend_options(parser, objective="raw")
    add_running_arguments(parser)


def _shareable_options(arguments: argparse.Namespace) -> Iterator[str]:
    adapt_arguments(parser := argparse.ArgumentParser())
    for key, value in vars(arguments).items():
        if key in ("recordings", "out", "run", "workers") or value == parser.get_default(key):
            continue
        flag, is_private = f"--{key.replace('_', '-')}", key in _PLACEHOLDERS.split()
        if value is True:
            yield flag
        elif is_private or (key == "model" and Path(value).exists()):
            yield from (flag, key.upper())
        else:
            yield from (
                word for each in (value if isinstance(value, list) else [value]) for word in (flag, str(each))
            )


def run_adapt(arguments: argparse.Namespace) -> None:
    language, out = resolve_language(arguments.language), arguments.out
    if (arguments.format or arguments.column) and not (arguments.timings or arguments.text):
        raise InputError("--format and --column are for --timings and --text", "Leave them out.")
    config = extend_config(arguments, objective="raw", encoding="per_word")
    # Here --method is extend's.
    chosen = align_settings(argparse.Namespace(**vars(arguments) | {"method": None}))
    fixed = {"method": "precise", "channel": "each"}
    timing, text = (reading_options(arguments, language.code, role) for role in ("timings", "text"))
    timing = timing.keeping(config.tokens.reserve)
    run = Adaptation(
        recordings_path=arguments.recordings,
        speech_options=ReadOptions(
            language=language.code, charset=arguments.charset, reserve=timing.reserve, transcribe=True
        ),
        material=LanguageFiles(language, as_paths(arguments.timings), as_paths(arguments.text), timing, text),
        check_text=as_paths(arguments.check_text),
        checkpoint=arguments.checkpoint,
        tokenizer=arguments.tokenizer,
        config=config.changed(align=chosen.model_dump(exclude_unset=True) | fixed),
        settings=from_options(TrainingSettings, arguments, loss_limit=config.filters.loss_limit),
        leave_out_file=arguments.leave_out,
        eval_file=arguments.eval,
        persona=arguments.persona,
        fresh_vocabulary=arguments.fresh_vocabulary,
        workers=workers(arguments),
        out=out,
        command_options=list(_shareable_options(arguments)),
    )
    summary = adapt(run)
    # The trainer is run from its own folder.
    print(first_screen(summary, str(out.resolve())))
    print(f"Report:     {out / 'report' / 'index.html'}\nRecordings: {out / 'report' / 'recordings.html'}")


def check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("list", type=Path, metavar="LIST.jsonl", help="A list of kyutai-labs/moshi-finetune.")
    parser.add_argument("--language", required=True, metavar="L", help="A BCP 47 code, such as ko.")
    parser.add_argument("--tokenizer", required=True, metavar="T", help=f"The trainer's. {TOKENIZER}")
    add_out(parser, "DIR", "Gets report/recordings.html.")
    add_options(parser, TrainingSettings, "--one-speaker", "--chunk-seconds S")
    add_running_arguments(parser)


def run_check(arguments: argparse.Namespace) -> None:
    options = ReadOptions(language=resolve_language(arguments.language).code, transcribe=True)
    settings, align = from_options(TrainingSettings, arguments), align_settings(arguments)
    facts = check_training_set(
        arguments.list, options, arguments.tokenizer, settings, align, workers(arguments), arguments.out
    )
    print(check_screen(facts, arguments.out / "report"))


_ONLY_FOR = {"tokenizer": ["moshi"], "chunk_seconds": ["moshi"], "main_channel": ["moshi", "j-moshi"]}


def convert_arguments(parser: argparse.ArgumentParser) -> None:
    add_timings(parser)
    parser.add_argument(
        "--to",
        required=True,
        choices=("moshi", "j-moshi", "textgrid", "ctm"),
        help="moshi is for kyutai-labs/moshi-finetune, and j-moshi for nu-dialogue/moshi-finetune.",
    )
    add_out(parser, "DIR", "Gets a file for each audio file.")
    parser.add_argument(
        "--tokenizer",
        metavar="T",
        help="With --to moshi: write times at which the trainer keeps every token.",
    )
    add_options(parser, TrainingSettings, "--mode", "--chunk-seconds S", "--within-limit")
    main = parser.add_mutually_exclusive_group()
    main.add_argument(
        "--main-channel", type=int, metavar="N", help="The channel of SPEAKER_MAIN, or A. Default: 1."
    )
    main.add_argument(
        "--main-speaker", metavar="NAME", help="Who is SPEAKER_MAIN, or A, where the timings name no channel."
    )
    add_reading_arguments(parser)


def run_convert(arguments: argparse.Namespace) -> None:
    for option, layouts in _ONLY_FOR.items():
        if getattr(arguments, option) is not None and arguments.to not in layouts:
            raise InputError(f"--{option.replace('_', '-')} does nothing for {arguments.to}", "Leave it out.")
    if arguments.mode and not arguments.tokenizer:
        raise InputError("--mode needs the number of each word's tokens", "Give --tokenizer too.")
    tally, main = Tally(), MainSpeaker(arguments.main_speaker, arguments.main_channel)
    encoder = trainer_encoder(arguments.tokenizer, tally) if arguments.tokenizer else None
    chunks = None if arguments.chunk_seconds is None else Chunks(arguments.chunk_seconds)
    writer = AlignmentWriter(tally, encoder, arguments.mode or "fit", chunks)
    streams = read_timings(arguments.timings, reading_options(arguments, None), tally, place_untimed=True)
    streams = within_loss_limits(streams, arguments.within_limit, arguments.to, tally)
    inputs = [found.path for found in find_files(arguments.timings)]
    with output_folder(arguments.out, inputs, LAYOUTS[arguments.to]) as staged:
        files, words = export_timings(streams, arguments.to, staged, tally, main, writer)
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


def graft_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="A hub name, folder or safetensors file.")
    parser.add_argument("--tokenizer", required=True, metavar="T", help="What `build` or `extend` wrote.")
    add_out(parser, "DIR", "A folder for the new files.")
    parser.add_argument(
        "--no-padding",
        dest="padding",
        action="store_false",
        help="Do not round the embeddings up to a multiple of 128 rows; for PersonaPlex's loader and "
        "the moshi that moshi-finetune installs, which lack text_card_out.",
    )
    parser.add_argument(
        "--no-user-stream",
        dest="user_stream",
        action="store_false",
        help="Leave out PersonaPlex's layers that predict the user's audio; for Kyutai's trainer and server.",
    )
    parser.add_argument(
        "--donor", metavar="MODEL", help="Start rows by regression from this language model's embeddings."
    )
    parser.add_argument(
        "--anchors", type=int, metavar="K", help="Old tokens in each regression (default: 32)."
    )
    parser.add_argument(
        "--old-tokenizer", type=Path, metavar="FILE", help="The checkpoint's .model, if it is not beside it."
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="Its config.json, if not beside it.")


def run_graft(arguments: argparse.Namespace) -> None:
    if arguments.anchors is not None and arguments.donor is None:
        raise InputError("--anchors does nothing without --donor", "Give a donor, or leave it out.")
    keys = ("old_tokenizer", "config", "donor", "anchors", "padding", "user_stream")
    options = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    done = graft(arguments.checkpoint, arguments.tokenizer, arguments.out, **options)
    if done.has_user_stream:
        log.warning(
            "This model also predicts the user's audio (dep_q is 16), so only PersonaPlex's code runs it. "
            "For Kyutai's trainer and server, graft with --no-user-stream."
        )
    counts = {
        "kept their rows": done.kept,
        "start from the old pieces that spell them": done.from_pieces,
        "start by regression from the donor": done.from_donor,
        "have no spelling in old pieces, and start from the mean row": done.from_mean,
    }
    for how, count in counts.items():
        if count:
            print(f"{count:>9,} tokens {how}")
    print(f"text_card, which is also the opening id, is now {done.opening_id}. Wrote:")
    for path in done.files:
        print(f"  {path}")


def head_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help="What `build` or `extend` wrote.")
    parser.add_argument("--blocks", required=True, metavar="B,B...", help="The blocks beside base: han,kana.")
    parser.add_argument("--checkpoint", help="A checkpoint with this vocabulary, to take the rows from.")
    add_out(parser, "DIR", "A folder for the new files.")


def run_head(arguments: argparse.Namespace) -> None:
    blocks = arguments.blocks.replace(",", " ").split()
    head = write_head(arguments.tokenizer, blocks, arguments.out, arguments.checkpoint)
    print(
        f"{len(head.row_to_id):,} of {len(head.id_to_row):,} rows ({', '.join(head.blocks)}) "
        f"are in {arguments.out}"
    )
