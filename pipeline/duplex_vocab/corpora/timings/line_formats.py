"""Word timings in lines, rows, cues and tiers."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import PurePosixPath

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora import sheets
from duplex_vocab.corpora.cleaning import without_markup
from duplex_vocab.corpora.inputs import ColumnRole, InputFile, Unit
from duplex_vocab.corpora.sheets import Names, Sheet, clock_seconds, find_table, split_row, thousands_mark
from duplex_vocab.corpora.subtitles import STAMP, Cue, read_cues, take_speaker, unrolled
from duplex_vocab.corpora.tiers import Tiers, possible_tiers, tiers_of_column
from duplex_vocab.corpora.timings.collector import Collector, marked_by

NAMES: Names = {
    "word": ("word", "text", "token", "label", "words", "transcript", "ortho"),
    "start": ("start", "onset", "starttime", "begin", "begintime", "tmin", "xmin", "from", "time"),
    "end": ("end", "offset", "endtime", "stop", "tmax", "xmax", "to"),
    "duration": ("duration", "dur"),
    "speaker": (
        "speaker", "speakerid", "speakerlabel", "speakername", "spk", "spkid", "spkr", "talker",
        "participant", "who", "sprecher", "spreker", "locuteur", "hablante", "falante", "parlante",
        "говорящий", "спикер", "話者", "说话人", "說話者", "화자", "channel",
    ),
    "recording": (
        "recording", "recordingid", "file", "filename", "fileid", "audio", "audioid", "path", "session",
        "sessionid", "conversation", "conversationid", "section", "datei", "aufnahme", "fichier",
        "enregistrement", "archivo", "arquivo", "bestand", "файл", "ファイル", "文件", "파일",
    ),
    "tier": ("tier", "tiername", "type", "level"),
}  # fmt: skip
_REQUIRED: tuple[ColumnRole, ...] = ("word", "start")
_NUMBER = regex.compile(r"\s*\d+(?:[.,]\d+)?\s*")
# Tables without a header whose meaning is plain from where the numbers (9) and the text (a) stand.
_HEADERLESS: dict[str, tuple[ColumnRole, ...]] = {
    "99a": ("start", "end", "word"),
    "a99": ("word", "start", "end"),
    "a99a": ("recording", "start", "end", "word"),
}

_COMMENT = (";;", "#")
_CTM_ROW = regex.compile(r"\s*\S+\s+(?:[0-9]|[AB])\s+\d*[.,]\d+\s+\d*[.,]\d+\s+\S+(?:\s+[\d.]+)?\s*")
_CTM_CHANNELS = {"A": 1, "B": 2} | {str(number): number for number in range(10)}

_POLEVAL_ENTRY = regex.compile(r"(.+):(\d+)-(\d+)")

_BEGIN, _END = regex.compile(r"AlignBegin=([^|]*)"), regex.compile(r"AlignEnd=([^|]*)")
_TOKEN_ID = regex.compile(r"([0-9]{1,9})(?:([-.])([0-9]{1,9}))?")


def _find_table(file: InputFile) -> Sheet | None:
    if (table := find_table(file, NAMES, _REQUIRED)) or file.options.columns:
        return table
    for delimiter in sheets.DELIMITERS:
        rows = [split_row(line, delimiter) for line in file.head]
        shapes = ["".join("9" if _NUMBER.fullmatch(cell) else "a" for cell in row) for row in rows]
        if shapes and shapes[0] in _HEADERLESS and 2 * shapes.count(shapes[0]) > len(shapes):
            return Sheet(file, delimiter, [], {role: [at] for at, role in enumerate(_HEADERLESS[shapes[0]])})
    return None


def is_table(file: InputFile) -> bool:
    is_named_so = file.named and bool(file.head) and file.suffix in sheets.TABLE_SUFFIXES
    return not file.is_json and (is_named_so or _find_table(file) is not None)


def read_table(file: InputFile) -> Iterator[Stream]:
    """CSV, TSV and Parquet with one word a row."""
    table = _find_table(file)
    if table is None:
        raise sheets.no_columns(file, _REQUIRED)
    at = {role: indexes[0] for role, indexes in table.columns.items()}
    unit = table.unit("start")
    if len({unit, table.unit("end" if "end" in at else "duration")} - {None}) > 1:
        raise file.fault("The columns of times are in different units", "Convert them to one.")
    words = Collector(file, unit)
    first_rows = (split_row(line, table.delimiter) for line in file.head[table.skipped :])
    times = [
        row[at[role]] for row in first_rows for role in ("start", "end") if len(row) > at.get(role, len(row))
    ]
    words.thousands = thousands_mark(times, (file.options.unit or unit) == "ms")
    # After ", " a space says nothing about where words begin.
    is_padded = not file.is_parquet and any(cell.startswith(" ") for cell in [*times, *table.header[1:]])
    tier_of = tiers_of_column(table.header[at["tier"]] if table.header and "tier" in at else "", file)
    # Roles that the table lacks point at a None put after each row.
    pick = itemgetter(*(at.get(role, -1) for role in NAMES))
    for number, cells in table.rows():
        word, start, end, duration, speaker, recording, tier = pick([*cells, None])
        if number == 1 and not table.header and not regex.search(r"\d", start):
            continue  # columns were given by position, yet there is a header
        word, tier = word.strip() if is_padded else word, None if tier is None else tier_of(str(tier))
        words.add(word, start, end, duration, recording=recording, speaker=speaker, tier=tier, line=number)
    return words.streams()


def is_ctm(file: InputFile) -> bool:
    rows = [line for line in file.head if not line.lstrip().startswith(_COMMENT)]
    return file.suffix == ".ctm" or bool(
        rows and not file.options.columns and all(map(_CTM_ROW.fullmatch, rows))
    )


def read_ctm(file: InputFile) -> Iterator[Stream]:
    """NIST CTM: recording, channel, start, duration, word. A channel is a speaker."""
    words = Collector(file, None)
    for number, line in file.lines():
        if (cells := line.split())[0].startswith(_COMMENT):
            continue
        if len(cells) < 5:
            file.skip("The line is not a CTM word", "Write: recording channel start duration word.", number)
            continue
        # The eight-column form of NeMo and NIST's rich transcription ends with the speaker.
        name, side, start, duration, word = cells[:5]
        speaker = cells[7] if len(cells) == 8 and cells[7] not in ("NA", "<NA>") else side
        words.add(word, start, None, duration, name, speaker, _CTM_CHANNELS.get(side.upper()), line=number)
    return words.streams()


def _nlp_header(file: InputFile) -> list[str]:
    return [name.strip().lower() for name in "".join(file.head[:1]).split("|")]


def is_nlp(file: InputFile) -> bool:
    return {"token", "ts", "endts"} <= set(_nlp_header(file))


def read_nlp(file: InputFile) -> Iterator[Stream]:
    """Rev's `.nlp`, as in Earnings-22: a token a line, with its punctuation in a column of its own."""
    if not is_nlp(file):
        raise file.fault("The header is missing", "Start with token|speaker|ts|endTs|punctuation.", 1)
    header, words = _nlp_header(file), Collector(file)
    for number, line in islice(file.lines(), 1, None):
        cells = line.split("|")
        if len(cells) < min(len(header), 4):
            file.skip(f"The row has {len(cells)} cell(s)", "Give it those of the header.", number)
            continue
        row = dict(zip(header, cells, strict=False))
        text = row.get("prepunctuation", "") + row.get("token", "") + row.get("punctuation", "")
        words.add(text, row.get("ts"), row.get("endts"), speaker=row.get("speaker"), line=number)
    return words.streams()


def is_poleval(file: InputFile) -> bool:
    cells = "".join(file.head[:1]).split("\t")
    return len(cells) == 3 and _POLEVAL_ENTRY.fullmatch(cells[2].partition(" ")[0]) is not None


def read_poleval(file: InputFile) -> Iterator[Stream]:
    """PolEval 2022: audio, speaker and `word:start-end` entries in milliseconds, split by tabs."""
    words = Collector(file, "ms")
    for number, line in file.lines():
        cells = line.split("\t")
        entries = [_POLEVAL_ENTRY.fullmatch(entry) for entry in cells[-1].split()]
        if len(cells) != 3 or not all(entries):
            file.skip("The line is not a turn", "Write audio, speaker and word:start-end entries.", number)
            continue
        recording = PurePosixPath(cells[0]).stem
        for entry in filter(None, entries):
            words.add(entry[1], entry[2], entry[3], recording=recording, speaker=cells[1], line=number)
    return words.streams()


def is_conllu(file: InputFile) -> bool:
    return file.suffix == ".conllu" or any(row.count("\t") == 9 and "AlignBegin=" in row for row in file.head)


def read_conllu(file: InputFile) -> Iterator[Stream]:
    """CoNLL-U with `AlignBegin` and `AlignEnd`, in milliseconds, in the last column."""
    words, recording, speaker, lines = Collector(file, "ms"), None, None, file.lines()
    comments: dict[str, str] = {}
    for number, line in lines:
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
            continue
        if comments:
            sound = PurePosixPath(comments.get("sound_url", "")).stem
            recording = sound or comments.get("newdoc id") or recording
            speaker, comments = comments.get("speaker_id") or comments.get("speaker"), {}
        if len(cells := line.strip().split("\t")) != 10 or not _TOKEN_ID.fullmatch(cells[0]):
            file.skip("The line is not a CoNLL-U token", "Give it an id and ten columns.", number)
            continue
        # A contraction such as French "du" is spoken as one word; its parts follow, with the times.
        first, _, last = cells[0].partition("-")
        parts = islice(lines, max(0, int(last) - int(first) + 1) if last else 0)
        notes = "|".join([cells[9], *(part.strip().rpartition("\t")[2] for _, part in parts)])
        if cells[3] != "PUNCT" and "." not in first:
            begins, ends = _BEGIN.findall(notes) or [None], _END.findall(notes) or [None]
            words.add(cells[1], begins[0], ends[-1], recording=recording, speaker=speaker, line=number)
    return words.streams()


def _said(text: str, file: InputFile) -> str:
    said, tags = without_markup(regex.sub(r"</?c[^<>]*>", "", text), file.options.reserve)
    file.tally.drop("tags", tags)
    return said.replace(">>", " ")


def _timed_parts(cue: Cue, stamped: bool) -> list[tuple[str, float, float | None]]:
    if cue.entries:
        return list(cue.entries)
    parts = STAMP.split(" ".join(cue.lines))
    starts = [cue.start_s, *map(clock_seconds, parts[1::2])]
    end = None if stamped else cue.end_s
    return [(part, start, end) for part, start in zip(parts[::2], starts, strict=True)]


def read_captions(file: InputFile) -> Iterator[Stream]:
    """A time for each word: inside the line, as in YouTube's automatic captions, or a cue a word."""
    cues = read_cues(file)
    speakers = {cue.number: take_speaker(cue) for cue in cues}
    cues = unrolled(cues, file)
    texts = [" ".join(cue.lines) for cue in cues]
    stamped = any(map(STAMP.search, texts))
    by_line = stamped or any(cue.entries for cue in cues)
    if not by_line and 2 * sum(len(text.split()) > 1 for text in texts) > len(texts):
        mend = "Put them beside their audio and run `duplex-vocab align`."
        raise file.fault("These subtitles have times for lines, not for words", mend)
    # Highlighted lines are Whisper's.
    words = Collector(file, tokens=by_line and not stamped)
    for cue, text in zip(cues, texts, strict=True):
        parts, speaker = _timed_parts(cue, stamped), speakers[cue.number]
        said = [_said(part, file) for part, _, _ in parts]
        line = without_markup(text, file.options.reserve)[0] if cue.entries else "".join(said)
        for entry, (_, start, end) in zip(marked_by(line, said) if by_line else said, parts, strict=True):
            # Only the first word after a time is known to start at it.
            first, *others = regex.findall(r"[\s\x1e\x1f]*[^\s\x1e\x1f]+", entry) or [""]
            words.add(first, start, end, speaker=speaker, line=cue.number)
            for other in others:
                words.add(other, None, speaker=speaker, line=cue.number)
    return words.streams()


def read_tiers(file: InputFile, tiers: Tiers, unit: Unit) -> Iterator[Stream]:
    words = Collector(file, unit)
    words.tiers = possible_tiers(list(tiers), file)
    for tier in words.tiers:
        for text, start, end in tiers[tier]:
            words.add(text, start, end, tier=tier)
    return words.streams()
