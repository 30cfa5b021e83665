"""The commands that measure timings and show them."""

import argparse
import json
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from duplex_vocab.cli.options import (
    TOKENIZER,
    add_data_arguments,
    add_options,
    add_out,
    add_reading_arguments,
    add_timings,
    from_options,
    language_files,
    reading_options,
)
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.publish import output_file
from duplex_vocab.core.records import Stream
from duplex_vocab.core.stored import COMPARISON, TEXT_STREAMS
from duplex_vocab.core.tally import Tally, drop_phrases, log
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.measure.figures import measure_collected
from duplex_vocab.measure.language_data import collect_files, tabulate
from duplex_vocab.measure.onset_errors import score_timings
from duplex_vocab.measure.placement import EPAD, PAD, READ_AS_PADDING, Moves, Placing, text_stream
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.table_file import SUFFIXES, is_table_file, write_table_file
from duplex_vocab.report.comparison import Comparison, Grid, compare, frame_grid, measure_lines
from duplex_vocab.text.words import is_word

# Each kind of file, and the entry by which it would differ from run to run.
_DATES = {".png": "Creation Time", ".svg": "Date", ".pdf": "CreationDate"}
_SCORE_LINES = (
    ("Words scored", "words", "{:,}"),
    ("Unmatched words", "unmatched_words", "{:,}"),
    ("Unmatched reference words", "unmatched_reference_words", "{:,}"),
    ("Mean onset error", "mean_onset_error_ms", "{:.1f} ms"),
    ("Median onset error", "median_onset_error_ms", "{:.1f} ms"),
    ("Bias (late is positive)", "onset_bias_ms", "{:+.1f} ms"),
    ("Median bias", "median_onset_bias_ms", "{:+.1f} ms"),
    ("Within 20 ms", "within_20_ms", "{:.1%}"),
    ("Within 40 ms", "within_40_ms", "{:.1%}"),
    ("Within 80 ms", "within_80_ms", "{:.1%}"),
    ("Onset error after a pause", "onset_error_after_pause_ms", "{:.1f} ms"),
    ("Mean end error", "mean_end_error_ms", "{:.1f} ms"),
    ("Words under two frames", "short_words", "{:.1%}"),
    ("The same in the reference", "reference_short_words", "{:.1%}"),
)


def _add_plot_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")


def _check_plot_name(path: Path | None) -> None:
    if path and path.suffix.lower() not in _DATES:
        raise InputError("Cannot draw this kind of file", "End its name in .png, .svg or .pdf.", path)


def _save_plot(drawn: Comparison | Grid, path: Path) -> None:
    from matplotlib import rc_context

    with output_file(path) as partial, rc_context({"svg.hashsalt": "duplex-vocab"}):
        drawn.plot().savefig(partial, dpi=150, metadata={_DATES[path.suffix.lower()]: None})


def _add_measuring_arguments(parser: argparse.ArgumentParser) -> None:
    add_timings(parser, "timings, or word tables")
    parser.add_argument(
        "--language", metavar="L", help="The language to measure, and that of files that state none."
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    add_options(parser, Rule, "--encoding", "--loss-limit X")
    add_reading_arguments(parser)


def measure_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help=TOKENIZER)
    add_options(parser, Rule, "--frame-ms MS")
    _add_measuring_arguments(parser)


def run_measure(arguments: argparse.Namespace) -> None:
    rule = from_options(Rule, arguments)
    options = reading_options(arguments, arguments.language)
    encoder = load_encoder(arguments.tokenizer)
    figures = measure_collected(collect_files(arguments.timings, options, rule), encoder)
    print(json.dumps(figures, indent=2) if arguments.json else "\n".join(measure_lines(figures)))


def compare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenizer", required=True, action="append", metavar="T", help=f"{TOKENIZER} May be repeated."
    )
    parser.add_argument("--frame-ms", metavar="MS,MS...", help="The frame lengths. Default: 40,80,160.")
    _add_plot_argument(parser)
    _add_measuring_arguments(parser)


def _frame_lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(
            f"Bad value {text!r} for --frame-ms", "Give whole milliseconds, as in 40,80."
        ) from None


def run_compare(arguments: argparse.Namespace) -> None:
    _check_plot_name(arguments.plot)
    comparison = compare(
        arguments.timings,
        arguments.tokenizer,
        reading_options(arguments, arguments.language),
        _frame_lengths(arguments.frame_ms or ""),
        arguments.encoding,
        arguments.loss_limit,
    )
    content = {**COMPARISON.stamp, "results": comparison.results}
    print(json.dumps(content, indent=2) if arguments.json else comparison)
    if arguments.plot:
        _save_plot(comparison, arguments.plot)


def table_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add_out(parser, "FILE", "A name that ends in .words.tsv, then .gz or .xz to compress.")
    parser.add_argument("--credit", default="", help="The corpus's name and licence, for the header.")
    parser.add_argument(
        "--min-count",
        type=int,
        default=1,
        metavar="N",
        help="Leave out rarer words, such as names; the cut rate may then read higher or lower.",
    )
    add_options(parser, Rule, "--frame-ms MS", "--loss-limit X")


def run_table(arguments: argparse.Namespace) -> None:
    if not is_table_file(arguments.out):
        raise InputError(
            "A word table is known by its name", f"End it in {' or '.join(SUFFIXES)}.", arguments.out
        )
    rule, tally = from_options(Rule, arguments), Tally()
    files = language_files(arguments)
    with output_file(arguments.out, [*files.timings, *files.text]) as staged:
        content = tabulate(files.language, files.read(rule, tally), rule, tally, arguments.min_count)
        write_table_file(staged, content, rule, arguments.credit)
    print(f"{arguments.out}: {content.table.count.sum():,} words, {len(content.table.words):,} distinct")
    if content.masked_words:
        print(
            f"masked: {content.masked_words:,} words of phone numbers, long numbers, e-mail and web addresses"
        )
    for phrase in drop_phrases(dict(sorted(tally.dropped.items()))):
        print(f"dropped: {phrase}")


def _add_placing_arguments(parser: argparse.ArgumentParser) -> None:
    add_timings(parser)
    parser.add_argument("--language", metavar="L", help="Keep only this language (a BCP 47 code).")
    add_options(parser, Placing, "--mode", "--encoding", "--frame-ms MS")
    add_reading_arguments(parser)


def _chosen_streams(arguments: argparse.Namespace, tally: Tally) -> Iterator[Stream]:
    return read_timings(arguments.timings, reading_options(arguments, arguments.language), tally)


def show_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenizer", required=True, action="append", metavar="T", help="A row of the grid. May be repeated."
    )
    parser.add_argument("--recording", help="The recording to show. Default: the first.")
    parser.add_argument("--speaker", help="The speaker to show. Default: the first.")
    parser.add_argument(
        "--start", type=float, metavar="S", help="Begin at the first word from this second on."
    )
    parser.add_argument("--seconds", type=float, default=4, metavar="S", help="How much to show. Default: 4.")
    _add_plot_argument(parser)
    _add_placing_arguments(parser)


def _stream_to_show(arguments: argparse.Namespace) -> Stream:
    seen: dict[str, None] = {}
    for stream in _chosen_streams(arguments, Tally()):
        if (
            arguments.recording in (None, stream.recording)
            and arguments.speaker in (None, stream.speaker)
            and any(start >= (arguments.start or 0) and is_word(text) for text, start, _ in stream.words)
        ):
            return stream
        if len(seen) < 5:
            seen[f"{stream.recording!r} (speaker {stream.speaker!r})"] = None
    raise InputError(
        "No stream has a word that fits --recording, --speaker and --start",
        f"The timings begin with {', '.join(seen)}." if seen else "Check the files and the language.",
    )


def run_show(arguments: argparse.Namespace) -> None:
    _check_plot_name(arguments.plot)
    options = from_options(Placing, arguments).model_dump()
    grid = frame_grid(
        _stream_to_show(arguments),
        arguments.tokenizer,
        start=arguments.start,
        seconds=arguments.seconds,
        **options,
    )
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    text = grid.text(shutil.get_terminal_size((110, 24)).columns, colour)
    if colour:  # `print` would spell the colours' codes out
        sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))
    else:
        print(text)
    if arguments.plot:
        _save_plot(grid, arguments.plot)


def stream_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tokenizer", required=True, metavar="T", help=TOKENIZER)
    parser.add_argument("--out", type=Path, metavar="FILE.jsonl", help="Default: standard output.")
    _add_placing_arguments(parser)


def _write_streams(arguments: argparse.Namespace, file: BinaryIO) -> None:
    encoder, options, tally = (
        load_encoder(arguments.tokenizer),
        from_options(Placing, arguments).model_dump(),
        Tally(),
    )
    if encoder.stand_in:
        tally.warn("This tokenizer has a stand-in for Helium: its ids do not fit Moshi's weights.")
    totals: Counter[str] = Counter()
    moves = Moves(options["frame_ms"])
    for stream in tqdm(_chosen_streams(arguments, tally), unit="stream", disable=None):
        placed = text_stream(stream, encoder, trim=True, **options)
        tally.drop("entries_without_letter_or_digit", len(stream.words) - len(placed.words))
        if any(id_ in (PAD, EPAD) for word in placed.words for id_ in word.ids):
            tally.warn(READ_AS_PADDING)
        record = {
            **TEXT_STREAMS.stamp,
            **{key: getattr(stream, key) for key in ("recording", "speaker", "language")},
            **options,
            "start_frame": placed.start_frame,
            "tokens_lost": placed.tokens_lost,
            "ids": placed.ids,
        }
        file.write(json.dumps(stream.extra | record, ensure_ascii=False, default=str).encode() + b"\n")
        totals.update(streams=1, words=len(placed.words), cut=len(placed.cut_words))
        totals.update(lost=placed.tokens_lost)
        own, delays = np.array([word.frame for word in placed.words]), placed.delays
        moves.add(own, own + [delays.get(index, 0) for index in range(len(own))], stream.recording)
    if not totals["words"]:
        raise InputError("The timings hold no word", "Check the files and the language.")
    log.info(
        f"{totals['streams']:,} streams, {totals['words']:,} words: {totals['cut']:,} cut "
        f"({totals['lost']:,} tokens lost); {moves}."
    )
    if warning := moves.warning():
        tally.warn(warning)
    for phrase in drop_phrases(tally.dropped):
        log.info(f"Dropped {phrase}.")


def run_stream(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out is None:
        _write_streams(arguments, sys.stdout.buffer)
        return
    if any(out.resolve().is_relative_to(path.resolve()) for path in arguments.timings):
        raise InputError("The output would be written among the timings", "Choose another --out.", out)
    with output_file(out, [arguments.tokenizer]) as staged, staged.open("wb") as file:
        _write_streams(arguments, file)


def score_timings_arguments(parser: argparse.ArgumentParser) -> None:
    add_timings(parser)
    parser.add_argument(
        "--reference",
        nargs="+",
        required=True,
        metavar="TIMINGS",
        help="The true boundaries; the reading options below are for these files.",
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    add_reading_arguments(parser)


def run_score_timings(arguments: argparse.Namespace) -> None:
    reference = list(read_timings(arguments.reference, reading_options(arguments, None)))
    figures = score_timings(list(read_timings(arguments.timings)), reference)
    if arguments.json:
        print(json.dumps(figures, indent=2))
        return
    for label, key, layout in _SCORE_LINES:
        print(f"{label:<27}{'-' if figures[key] is None else layout.format(figures[key]):>10}")
