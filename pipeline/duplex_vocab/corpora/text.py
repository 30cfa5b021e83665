"""The formats of text: sentences, word counts, and the layouts of published corpora."""

from collections.abc import Iterator
from typing import Any

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.files import open_bytes
from duplex_vocab.core.records import Segment, TextLine
from duplex_vocab.corpora import inputs
from duplex_vocab.corpora.cleaning import without_asides
from duplex_vocab.corpora.inputs import InputFile, Reader, first_record, peek, records, shown
from duplex_vocab.corpora.sheets import (
    TABLE_SUFFIXES,
    Names,
    Sheet,
    find_table,
    no_columns,
    parse_time,
    pick_column,
)
from duplex_vocab.corpora.subtitles import has_cues
from duplex_vocab.corpora.transcripts import TEXT_COLUMNS, has_turns, is_chat, read_transcript

# The files do not mark where a film ends. Neighbouring lines share its names, so they share a split.
_LINES_A_DOCUMENT = 500

_COUNT = r"[0-9]{1,3}(?:[,.'\u00a0\u202f][0-9]{3})+|[0-9]+(?:\.0)?"
_WORD_FIRST = regex.compile(rf"\s*(?P<word>\S+?)(?:[ \t]+|[,;])(?P<count>{_COUNT})\s*")
_COUNT_FIRST = regex.compile(rf"\s*(?P<count>{_COUNT})(?:[ \t]+|[,;])(?P<word>\S+)\s*")

NAMES: Names = {
    "text": TEXT_COLUMNS,
    "word": ("word", "token", "form"),
    "count": ("count", "frequency", "freq", "freqcount", "occurrences"),
    "duration": ("duration", "seconds"),
    "recording": ("document", "recording", "recordingid", "conversationid", "dialogueid"),
}

_SENTENCE_END = regex.compile(r"(?<=[.!?।።۔؟։])\s+|(?<=[。！？။។])")
# Shorter lines are headings, list entries and categories.
_SHORTEST_PARAGRAPH = 40

_FLEURS_RATE = 16_000
_FLEURS_ROW = regex.compile(r"([0-9]+)\t([^\t]+\.wav)\t([^\t]*)\t[^\t]*\t[^\t]*\t([0-9]{1,12})\t[^\t]*")

# <video>-<index>-<start>-<end>, in centiseconds. A video's id may hold hyphens itself.
_YODAS2_TIMES = regex.compile(r"(?s).*-([0-9]{1,10})-([0-9]{1,10})")

# Not .cha, which corpora also use for Chamorro.
_TRANSCRIPT_SUFFIXES = (".stm", ".vtt", ".srt", ".ass", ".ssa", ".textgrid", ".eaf", ".sbv", ".tdf")
# A larger file of plain text is no one recording's transcript, and is read as a stream of lines.
_TRANSCRIPT_BYTES = 16 * size_limits.MIB
_DIGIT = regex.compile(r"\d")
_WORDFREQ_WORDS = 10**8


def _read_opensubtitles(file: InputFile) -> Iterator[TextLine]:
    """OPUS's OpenSubtitles: a line of dialogue a line, film after film."""
    for number, line in file.lines():
        yield TextLine(without_asides(line, file), document=f"opensubtitles#{number // _LINES_A_DOCUMENT}")


def _parse_count(text: str) -> int | None:
    """A whole number, perhaps with thousands marked."""
    if not (text.isascii() and text.isdigit()):
        if not regex.fullmatch(_COUNT, text := text.strip()):
            return None
        text = regex.sub(r"\.0$|\D", "", text)
    return int(text) if len(text) < 20 and int(text) <= size_limits.COUNT else None


def _share(pattern: regex.Pattern[str], file: InputFile) -> float:
    return sum(pattern.fullmatch(line[:2000]) is not None for line in file.head) / max(1, len(file.head))


def _is_counts(file: InputFile) -> bool:
    return max(_share(_WORD_FIRST, file), _share(_COUNT_FIRST, file)) > 0.6


def _read_counts(file: InputFile) -> Iterator[TextLine]:
    """Word-count lists: `word count` or `count word`, a line each."""
    word_first = _share(_WORD_FIRST, file) >= _share(_COUNT_FIRST, file)
    pattern, started = _WORD_FIRST if word_first else _COUNT_FIRST, False
    for number, line in file.lines():
        word, _, figure = line.rpartition(" ")
        if not (word_first and word and figure.isdecimal()):
            entry = pattern.fullmatch(line[:2000])
            word, figure = (entry["word"], entry["count"]) if entry else ("", "")
        if (count := _parse_count(figure)) is not None:
            started = True
            if count:
                yield TextLine(word, count, is_word_count=True)
        elif not started and number <= 5 and len(file.head) > 1:
            file.tally.drop("title_lines")
        else:
            file.skip(f"{shown(line)} is not a word and its count", "Write it as in: hello 25.", number)


def _find_table(file: InputFile) -> Sheet | None:
    return find_table(file, NAMES, ["text"]) or find_table(file, NAMES, ["word", "count"])


def _is_table(file: InputFile) -> bool:
    if file.is_parquet or "text" in file.options.columns:
        return True
    table = _find_table(file)
    if file.suffix in TABLE_SUFFIXES:
        # Read as plain lines, a table's other columns would pass for words.
        return table is not None or not _is_counts(file)
    # A sentence can hold the word "text" between commas, or spaces.
    return table is not None and (
        (table.delimiter == "\t" and len(table.header) > 1)
        or ("count" in table.columns and "word" in table.columns and len(table.header) == 2)
    )


def _read_table(file: InputFile) -> Iterator[TextLine]:
    """CSV, TSV and Parquet with a column of text or of words, and perhaps their counts."""
    table = _find_table(file)
    if table is None:
        raise no_columns(file, ["text"])
    at = table.columns
    are_words = "count" in at and "word" in at and "text" not in file.options.columns
    per_second = 1000 if (file.options.unit or table.unit("duration")) == "ms" else 1
    for number, cells in table.rows():
        try:
            count = _parse_count(str(cells[at["count"][0]])) if "count" in at else 1
            length = parse_time(cells[at["duration"][0]]) if "duration" in at else None
            if count is None or not 0 <= (length or 0) <= size_limits.SECONDS:
                raise ValueError
        except (ValueError, OverflowError):
            file.skip(f"The count or duration in {shown(cells)} is no number", "Mend the row.", number)
            continue
        texts = [cells[index] for index in at["word" if are_words else "text"]]
        document = f"{file.stem}#{number}" if len(texts) > 1 else None
        if "recording" in at:
            document = str(cells[at["recording"][0]])
        for text in texts:
            if not isinstance(text, str | None):
                file.skip(f"{shown(text)} is not text", "Name another column (--column text=NAME).", number)
            elif count:
                yield TextLine(text or "", count, document, (length or 0) / per_second or None, are_words)


def _find_path(value: Any) -> list[str] | None:
    """The shallowest path to a string under one of the usual keys."""
    level: list[tuple[list[str], Any]] = [([], value)]
    for _ in range(size_limits.NESTING):
        below: list[tuple[list[str], Any]] = []
        for path, item in level:
            if isinstance(item, list):
                below += [(path, inner) for inner in item[:1]]
            elif isinstance(item, dict):
                texts = {key.lower(): key for key, at in item.items() if isinstance(peek(at, 0) or at, str)}
                if key := next((texts[usual] for usual in NAMES["text"] if usual in texts), None):
                    return [*path, key]
                below += [([*path, key], inner) for key, inner in item.items()]
        level = below
    return None


def _follow(record: Any, path: list[str]) -> list[Any]:
    found = [record]
    for key in path:
        values = [peek(item, key) for item in found]
        found = [inner for value in values for inner in (value if isinstance(value, list) else [value])]
    return found


def _read_json(file: InputFile, *paths: list[str]) -> Iterator[TextLine]:
    """The text is at a dotted path, such as `messages.message`, through any lists."""
    paths = paths or tuple(str(column).split(".") for column in file.options.columns_for("text"))
    groups = [str(column).split(".") for column in file.options.columns_for("recording")]
    found = (
        (line, each)
        for line, value in file.json_values()
        for each in (value if isinstance(value, list) else [value])
    )
    for number, (line, record) in enumerate(found, 1):
        if not paths:
            if (path := [] if isinstance(record, str) else _find_path(record)) is None:
                mend = "Name its key or dotted path (--column text=turns.said)."
                raise file.fault(f"Found no text in {shown(record)}", mend, line)
            paths = (path,)
        texts = [text for path in paths for text in _follow(record, path)]
        if not all(isinstance(text, str) for text in texts):
            problem = f"Record {number} has no text at {shown('.'.join(paths[0]))}"
            file.skip(problem, "Mend the record, or name the right path (--column text=...).", line)
            continue
        lines = [part for text in texts for part in text.split("\n") if part]
        document = f"{file.stem}#{number}" if len(lines) > 1 else None
        yield from (
            TextLine(text, document=str(peek(record, *groups[0])) if groups else document) for text in lines
        )


def _read_yaml(file: InputFile) -> Iterator[TextLine]:
    """ChatterBot's YAML: `conversations`, each a list of turns."""
    import yaml

    # Events leave every value a string and expand no alias.
    depth, key, conversation = 0, "", 0
    try:
        for event in yaml.parse(file.text(), yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                conversation += depth == 3
                if depth > size_limits.NESTING:
                    raise file.fault(f"Values are nested over {size_limits.NESTING} deep", "Flatten them.")
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif isinstance(event, yaml.ScalarEvent) and depth == 1:
                key = event.value
            elif isinstance(event, yaml.ScalarEvent) and key == "conversations":
                conversation += depth == 2
                yield TextLine(event.value, document=f"{file.stem}#{conversation}")
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"Not valid YAML ({getattr(error, 'problem', None) or 'a character is not allowed'})"
        raise file.fault(problem, "Mend the line.", mark.line + 1 if mark else None) from None
    if not conversation:
        raise file.fault("There are no conversations", "List them under `conversations:`, each as turns.")


def _is_transcript(file: InputFile) -> bool:
    if file.suffix in _TRANSCRIPT_SUFFIXES or has_cues(file) or is_chat(file):
        return True
    is_plain = file.suffix not in TABLE_SUFFIXES and not file.options.columns and not _is_table(file)
    is_small = file.path.stat().st_size < _TRANSCRIPT_BYTES
    return is_plain and is_small and not _is_counts(file) and has_turns(file)


def _read_transcript(file: InputFile) -> Iterator[TextLine]:
    """What is said in subtitles or a transcript, without times and speakers."""
    segments = read_transcript(file)
    # Without times, the file may as well be many dialogues.
    document = file.recording if any(segment.start_s is not None for segment in segments) else None
    for segment in segments:
        # A subtitle stays up for reading, so only an STM's turn tells how long it took to say.
        yield TextLine(segment.text, 1, document, segment.seconds if file.suffix == ".stm" else None)


def _is_kaldi(file: InputFile) -> bool:
    beside = (file.path.with_name(name) for name in ("wav.scp", "utt2spk"))
    return file.plain_name.name == "text" and any(path.exists() for path in beside)


def _read_kaldi(file: InputFile) -> Iterator[TextLine]:
    """Kaldi's `text`: an utterance's id, then its words."""
    return (TextLine("".join(line.split(maxsplit=1)[1:])) for _, line in file.lines())


def _read_wordfreq(file: InputFile) -> Iterator[TextLine]:
    """A list of wordfreq: after a header, the i-th entry has the words of frequency 10^(-i/100)."""
    import msgpack

    with open_bytes(file.path) as content:
        try:
            header, *buckets = msgpack.unpack(content)
        except (ValueError, TypeError):
            header = None
    if peek(header, "format") != "cB" or not all(isinstance(bucket, list) for bucket in buckets):
        raise file.fault("This is not a list of wordfreq", "Get the file again.")
    for index, bucket in enumerate(buckets):
        count = max(1, round(_WORDFREQ_WORDS * 10 ** (-index / 100)))
        # It lists all numbers of one length under one entry of zeros.
        words = (word for word in bucket if isinstance(word, str) and not _DIGIT.search(word))
        yield from (TextLine(word, count, is_word_count=True) for word in words)


def _read_dataset(file: InputFile) -> Iterator[TextLine]:
    """A hub data set's files with a column of text."""
    key = None
    for number, row in inputs.dataset_rows(file):
        key = key or pick_column(file, row, "text", NAMES["text"])
        if isinstance(text := row.get(key), str):
            for line in filter(None, text.split("\n")):
                yield TextLine(line, document=f"{file.stem}#{number}" if "\n" in text else None)
        else:
            file.skip(f"The text is {shown(text)}", "Check the column.", number)


def _read_wikipedia(file: InputFile) -> Iterator[TextLine]:
    """The hub's `wikimedia/wikipedia`: an article a row, read a sentence at a time."""
    if "text" not in inputs.column_names(file):
        raise file.fault('This is not a Parquet file with a column "text"', "Check the path and the format.")
    for number, row in enumerate(inputs.parquet_rows(file, ["text"]), 1):
        for paragraph in filter(None, str(row["text"] or "").split("\n")):
            if len(paragraph) < _SHORTEST_PARAGRAPH:
                file.tally.drop("headings")
                continue
            for sentence in filter(None, _SENTENCE_END.split(paragraph)):
                yield TextLine(sentence, document=f"{file.stem}#{number}")


def _read_aihub(file: InputFile) -> Iterator[TextLine]:
    """AI Hub's multi-session dialogues. Summaries and personas are not speech, and are left out."""
    return _read_json(file, ["sessionInfo", "dialog", "utterance"])


def is_fleurs(file: InputFile) -> bool:
    return any(map(_FLEURS_ROW.fullmatch, file.head[:3]))


def fleurs_clips(file: InputFile) -> Iterator[tuple[str, TextLine]]:
    """Each clip's file name and sentence. Readings of one sentence are one document."""
    for number, line in file.lines():
        if row := _FLEURS_ROW.fullmatch(line):
            # Korean sentences gloss foreign names in brackets, which the speakers skip.
            text = without_asides(row[3], file) if file.language == "ko" else row[3]
            yield row[2], TextLine(text, 1, f"fleurs-{row[1]}", int(row[4]) / _FLEURS_RATE or None)
        else:
            file.skip("The line is not a FLEURS row of seven columns", "Get the file again.", number)


def _is_yodas2(file: InputFile) -> bool:
    record = first_record(file)
    return "audio_id" in record and isinstance(record.get("text"), dict)


def yodas2_videos(file: InputFile) -> Iterator[tuple[str, list[Segment]]]:
    for line, record in records(file):
        name, captions = record.get("audio_id"), record.get("text")
        if not isinstance(name, str) or not isinstance(captions, dict):
            file.skip(f'{shown(record)} lacks "audio_id" or "text"', "Get the file again.", line)
            continue
        segments = []
        for key, caption in captions.items():
            if (times := _YODAS2_TIMES.fullmatch(key)) and isinstance(caption, str):
                start, end = int(times[1]) / 100, int(times[2]) / 100
                segments.append(Segment(without_asides(caption, file), start, end))
            else:
                file.skip(f"The caption {shown(key)} has no times or no text", "Get the file again.", line)
        yield name, sorted(segments, key=lambda segment: segment.start_s or 0)


def _read_yodas2(file: InputFile) -> Iterator[TextLine]:
    """YODAS2's `text/*.json`: each video's captions, with their times in the keys."""
    for name, segments in yodas2_videos(file):
        yield from (TextLine(segment.text, 1, name, segment.seconds) for segment in segments)


FORMATS = {
    "wordfreq": Reader(lambda file: file.suffix == ".msgpack", _read_wordfreq),
    "yodas2": Reader(_is_yodas2, _read_yodas2),
    "aihub": Reader(lambda file: "sessionInfo" in first_record(file), _read_aihub),
    "wikipedia": Reader(
        lambda file: {"url", "title", "text"} <= set(inputs.column_names(file)), _read_wikipedia
    ),
    "datasets": Reader(lambda file: inputs.is_dataset_file(file) and not file.is_parquet, _read_dataset),
    "json": Reader(lambda file: file.is_json, _read_json),
    "yaml": Reader(lambda file: file.suffix in (".yml", ".yaml"), _read_yaml),
    "kaldi": Reader(_is_kaldi, _read_kaldi),
    "fleurs": Reader(is_fleurs, lambda file: (line for _, line in fleurs_clips(file))),
    "subtitles": Reader(_is_transcript, _read_transcript),
    "table": Reader(_is_table, _read_table),
    "counts": Reader(_is_counts, _read_counts),
    "opensubtitles": Reader(None, _read_opensubtitles),
    "lines": Reader(lambda file: file.head, lambda file: (TextLine(line) for _, line in file.lines())),
}
