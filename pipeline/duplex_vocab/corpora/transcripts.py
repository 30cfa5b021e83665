"""The transcript of one recording, as segments. A new format is a function here and a row of `READERS`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora import tiers
from duplex_vocab.corpora.cleaning import one_spelling, remove_matches, without_asides
from duplex_vocab.corpora.inputs import (
    UNITS_PER_SECOND,
    InputFile,
    find_format,
    first_key,
    objects,
    peek,
    records,
    shown,
)
from duplex_vocab.corpora.sheets import (
    Names,
    Sheet,
    find_table,
    match_keys,
    no_columns,
    parse_time,
    stated_unit,
)
from duplex_vocab.corpora.subtitles import VOICE, has_cues, read_cues, styled_cues, unrolled
from duplex_vocab.corpora.timings import FORMATS as TIMING_FORMATS
from duplex_vocab.corpora.timings import line_formats
from duplex_vocab.corpora.turns import split_turns, timed_blocks, with_speakers
from duplex_vocab.text.words import nfc, runs_on

TEXT_COLUMNS = (
    "rawtranscription", "sentence", "text", "transcript", "transcription", "utterance", "message",
    "content", "txt",
)  # fmt: skip
TURN_COLUMNS: Names = {
    "text": (*TEXT_COLUMNS, "words", "word"),
    **{role: line_formats.NAMES[role] for role in ("start", "end", "duration", "speaker")},
}
# Transcripts of these kinds cannot be read. Beside audio they are an error, so that it is not transcribed.
UNREADABLE_SUFFIXES = (
    ".docx", ".doc", ".odt", ".rtf", ".pages", ".pdf", ".xlsx", ".xls", ".ods", ".html", ".xml", ".trs",
    ".exb", ".flk", ".ttml", ".dfxp", ".sub", ".smi", ".scc",
)  # fmt: skip
# Formats whose times are bare numbers, in no stated unit.
_WITHOUT_A_UNIT = (".txt", ".lab", ".text", ".md", ".trn", ".tsv", ".csv", ".json", ".jsonl")
_TEXT_KEY = regex.compile(r'(?i)"(?:text|transcript\w*|words?|utterances?|sentences?|display|content)"\s*:')
# Timed words further apart than this are two turns.
_PAUSE_S, _TURN_CHARACTERS = 0.5, 200
# Slow speech, in UTF-8.
_BYTES_A_SECOND = 12
# TIMIT and its kin put the first and last sample before their one sentence.
_SAMPLES_OF_TIMIT = regex.compile(r"\A\s*0\s+\d{4,}\s(?![\s\S]*\n\h*\d+\h+\d+\s)")
_STM_ROW = regex.compile(
    r"(?<recording>\S+)\s+(?<channel>\S+)\s+(?<speaker>\S+)\s+(?<start>[\d.,]+)\s+(?<end>[\d.,]+)(?!\S)"
    r"\s*(?:<[^<>]*>\s*)?(?<text>.*)"
)

# Pauses, breaths, manner, pace, pitch and lengthening.
_NOTATION = regex.compile(
    r"\((?:\.+|-+|\d+[.,]\d+)\)|(?<!\S)(?:[°.]h+|h+°)(?!\S)|<<[^<>]{0,60}>|(?<!\S)<(?![^\s<>]+>)|"
    r"(?<!(?<!\S)<[^\s<>]+)>|(?<=\S)<|[°↑↓]|(?<=\p{L}\p{M}*):+(?=[\p{L}:])|(?<=:):"
)

_CHAT_BULLET = regex.compile(
    r"[\x15•](?:%\w+:\"[^\"]*\"_)?(\d{1,11})_(\d{1,11})-?[\x15•]|\s(\d{1,11})_(\d{1,11})\s*$"
)
# CHAT's codes, each with what it leaves of the words.
_CHAT_CODES = [
    (regex.compile(code), said)
    for code, said in (
        (r"\[[^\[\]]*\]|\([\d:.]+\)|↫[^↫]*↫|∙h+|(?<!\S)(?:&[=*{}]|0\p{L}|0(?!\S)|\+[<^,+\"≈≋](?!\S))\S*", ""),
        (r"(?<!\S)\+\S*([.?!])", r"\1"),
        (r"(?<=\w)@[\w:$+&]+|(?<!\S)&[-+~]?|[<>()^‡„⌈⌉⌊⌋↑↓↗↘→⇗⇘≈≋≡∙°☺∆∇§∬▁▔◉⁎⁇ˈˌ]|(?<=\p{L}\p{M}*):+", ""),
        (r"[+_]", " "),
        (r"\b(?:xxx|yyy|www)\b", "[unintelligible]"),
        (r"(?<=[\w\]])\s+(?=[.?!,])", ""),
    )
]


def read_transcript(file: InputFile) -> list[Segment]:
    """Segments with the times that the file states. `with_both_times` completes them."""
    if file.suffix in UNREADABLE_SUFFIXES:
        mend = "Save it as plain text or subtitles. If it is no transcript, move it away from the audio."
        raise file.fault(f"A transcript cannot be read from a {file.suffix} file", mend)
    if file.path.stat().st_size > (longest := size_limits.DOCUMENT_CHARACTERS):
        raise file.fault(f"The transcript is over {longest:,} bytes long", "Split it into smaller files.")
    segments = _without_notation(READERS.get(file.suffix, _read_plain)(file), file)
    spellings = one_spelling(segment.speaker for segment in segments if segment.speaker)
    return [replace(segment, speaker=spellings.get(segment.speaker or "")) for segment in segments]


def _without_notation(segments: list[Segment], file: InputFile) -> list[Segment]:
    """GAT and Jefferson's notation show by the pause (.). Both speakers' brackets there mark an overlap."""
    if not any("(.)" in each.text for each in segments):
        return segments
    plain = []
    for at, segment in enumerate(segments):
        text, marks = remove_matches(_NOTATION, segment.text.replace("=", " "), "", file.options.reserve)
        file.tally.drop("tags", marks)
        neighbours = segments[max(at - 1, 0) : at + 2]
        if any("[" in each.text and each.speaker != segment.speaker for each in neighbours):
            text = regex.sub(
                r"\[([^\[\]]*)\]?", lambda run: run[0] if run[0] in file.options.reserve else run[1], text
            )
        plain.append(replace(segment, text=" ".join(text.split())))
    return plain


def timed_segment(file: InputFile, line: int | None, row: dict[Any, Any], per_second: float = 1) -> Segment:
    """A segment from a file's own values: its `text`, `start`, `end` or `duration`, and `speaker`."""
    stated = [row.get(role) for role in ("start", "end", "duration")]
    with suppress(ValueError, OverflowError):
        start, end, length = (None if time is None else time / per_second for time in map(parse_time, stated))
        if start is not None and end is None and length is not None:
            end = round(start + length, 6)
        if all(0 <= (time or 0) <= size_limits.SECONDS for time in (start, end)):
            speaker = "" if row.get("speaker") is None else str(row["speaker"]).strip()
            return Segment(str(row.get("text") or ""), start, None if start is None else end, speaker or None)
    mend = "Give times as numbers of seconds from the start of the recording."
    raise file.fault(f"{shown(row.get('text'))} has the times {shown(stated)}", mend, line)


def with_both_times(segments: list[Segment], file: InputFile, seconds: float) -> list[Segment]:
    """Times for all segments or for none. `seconds` is the audio's length; 0 where it is not known."""
    if file.suffix in _WITHOUT_A_UNIT:
        segments = _in_seconds(segments, seconds)
    starts = [segment.start_s for segment in segments if segment.start_s is not None]
    if not starts:
        return segments
    # Otter and Teams round down to the second.
    slack = 1 if all(start % 1 == 0 for start in starts) else 0
    following, own_next, limits = math.inf, dict[str | None, float](), []
    for segment in reversed(segments):
        limits.append((following, own_next.get(segment.speaker, math.inf)))
        if segment.start_s is not None:
            following = own_next[segment.speaker] = segment.start_s
    done: list[Segment] = []
    for segment, (following, own) in zip(segments, reversed(limits), strict=True):
        start = segment.start_s
        if start is None:
            start = min(done[-1].end_s or 0, max(following - 1, 0)) if done else 0
        # The next turn may be a "yeah" in the middle of this one.
        spoken = start + len(segment.text.encode()) / _BYTES_A_SECOND
        end = max(following + slack, min(spoken, own)) if following < math.inf else seconds
        if segment.end_s is None:
            segment = replace(segment, start_s=start, end_s=end if end > start else spoken + slack)
        done.append(segment)
    return done


def _in_seconds(segments: list[Segment], seconds: float) -> list[Segment]:
    """Numbers may be milliseconds, samples or the time of day. Where that is unclear, only order counts."""
    times = [time for segment in segments for time in (segment.start_s, segment.end_s) if time is not None]
    are_whole = all(time % 1 == 0 for time in times)
    if not times or not seconds or (min(times) < seconds and not (are_whole and max(times) > 5 * seconds)):
        return segments
    are_milliseconds = are_whole and seconds / 2 < max(times) / 1000 < seconds + 1
    if are_milliseconds and all(segment.end_s is not None for segment in segments):
        return [
            replace(each, start_s=(each.start_s or 0) / 1000, end_s=(each.end_s or 0) / 1000)
            for each in segments
        ]
    return [replace(segment, start_s=None, end_s=None) for segment in segments]


def as_turns(segments: list[Segment]) -> list[Segment]:
    """In order of time. Where they are single words, each speaker's are joined up to a pause."""
    if any(each.start_s is None for each in segments):
        return segments
    segments = sorted(segments, key=lambda each: each.start_s or 0)
    if sum(" " in each.text.strip() for each in segments) > len(segments) / 10:
        return segments
    turns, latest = [], dict[str | None, Segment]()
    for word in (each for each in segments if each.text.strip()):
        turn, text = latest.get(word.speaker), word.text.strip()
        if (
            turn
            and (word.start_s or 0) - (turn.end_s or turn.start_s or 0) < _PAUSE_S
            and len(turn.text) < _TURN_CHARACTERS
        ):
            turn.text += text if runs_on(turn.text, text) else f" {text}"
            turn.end_s = word.end_s
        else:
            latest[word.speaker] = replace(word, text=text)
            turns.append(latest[word.speaker])
    return turns


def has_turns(file: InputFile) -> bool:
    """Whether a file of text opens like a transcript, whose times and labels are no words."""
    head = [line[:1000] for line in file.head]
    speakers = [turn.speaker for turn in with_speakers([Segment("\n".join(head))], Tally())]
    is_labelled = len(speakers) > len(head) / 2 and 1 < len(set(speakers)) <= len(speakers) / 2
    return is_labelled or len(timed_blocks(head, Tally())) >= max(2, len(head) / 4)


def _without_asides(segments: Iterable[Segment], file: InputFile) -> list[Segment]:
    return [replace(each, text=without_asides(each.text, file)) for each in segments]


def _read_plain(file: InputFile) -> list[Segment]:
    if has_cues(file):
        return _read_cues(file)
    if is_chat(file):
        return _read_chat(file)
    turns = split_turns(_SAMPLES_OF_TIMIT.sub("", file.text()), file.tally)
    return _without_asides(turns, file) if any(turn.speaker or turn.start_s for turn in turns) else turns


def _read_cues(file: InputFile) -> list[Segment]:
    blocks = []
    for cue in unrolled(styled_cues(file) if file.suffix in (".ass", ".ssa") else read_cues(file), file):
        text = "\n".join(regex.sub(r"^\s*(?:(?:<i>)?[-–—]\s*(?!\d))?", "", line) for line in cue.lines)
        unnamed, *parts = VOICE.split(text)
        voices = list(zip(parts[::2], parts[1::2], strict=True))
        if unnamed.strip() or not voices:
            blocks.append(Segment(unnamed, cue.start_s, cue.end_s, cue.speaker))
        blocks += [Segment(said, cue.start_s, cue.end_s, name.strip()) for name, said in voices]
    return _without_asides(with_speakers(blocks, file.tally), file)


def _rows_of_recording(file: InputFile, rows: list[tuple[Any, Segment]]) -> list[Segment]:
    """One file can cover a whole corpus. Outside NIST's formats, the names may as well be those of clips."""
    names, stem = {name for name, _ in rows}, nfc(file.plain_name.stem)
    if len(names) < 2 or not file.is_beside_audio:
        return [segment for _, segment in rows]
    if own_names := _named_like(stem, names):
        own = [segment for name, segment in rows if name in own_names]
        file.tally.drop("segments_of_another_recording", len(rows) - len(own))
        return own
    if file.suffix in (".stm", ".rttm", ".ctm") or _times_start_again(rows):
        mend = f"Keep only this recording's lines, or give them the name {shown(stem)}."
        raise file.fault("The file is of several recordings, and none is named like it", mend)
    return [segment for _, segment in rows]


def _named_like(stem: str, names: set[Any]) -> set[Any]:
    """The recording's own name, else that in another letter case, else those of its sides."""
    paths = {name: PureWindowsPath(nfc(str(name)).strip()) for name in names}
    for pattern in ("{}", "(?i){}", r"(?i){}[ ._-](?:\D+|ch\w*\d)"):
        is_own = regex.compile(pattern.format(regex.escape(stem))).fullmatch
        if found := {name for name, path in paths.items() if is_own(path.name) or is_own(path.stem)}:
            return found
    return set()


def _times_start_again(rows: list[tuple[Any, Segment]]) -> bool:
    """The clips or sections of one recording follow each other; separate recordings overlap."""
    starts = defaultdict[Any, list[float]](list)
    for name, segment in rows:
        starts[name].append(segment.start_s or 0)
    spans = sorted((min(times), max(times)) for times in starts.values())
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def _read_stm(file: InputFile) -> list[Segment]:
    """Channels count only where the file uses more than one."""
    rows, numbers = [], dict[str, int]()
    for number, line in file.lines():
        if line.lstrip().startswith(";;"):
            continue
        if not (row := _STM_ROW.fullmatch(line.strip())):
            file.skip("The line is not an STM turn", "Write: file channel speaker start end text.", number)
        elif "ignore_time_segment_in_scoring" in row["text"].lower():
            file.tally.drop("segments_without_words")
        else:
            said = regex.sub(r"\(\d\)|\s*\(\S+-\d\S*\)$", "", row["text"])  # marks of TED-LIUM
            turn = timed_segment(file, number, row.groupdict() | {"text": said})
            turn.channel = numbers.setdefault(row["channel"].upper(), len(numbers))
            rows.append((row["recording"], turn))
    turns, labels = _rows_of_recording(file, rows), list(numbers)
    used = sorted({turn.channel or 0 for turn in turns}, key=labels.__getitem__)
    return [replace(turn, channel=used.index(turn.channel or 0) if used[1:] else None) for turn in turns]


def read_rttm(file: InputFile) -> list[Segment]:
    """A diarizer's turns, which have no words."""
    turns = []
    for number, line in file.lines():
        kind, *cells = line.split()
        if kind.upper() == "SPEAKER" and len(cells) >= 7:
            # The name, which may hold spaces, stands before the last two fields.
            name = " ".join(cells[6:-2] or cells[6:7]).partition(" <NA>")[0]
            row = {"start": cells[2], "duration": cells[3], "speaker": name}
            turns.append((cells[0], turn := timed_segment(file, number, row)))
            is_sound = turn.end_s is not None
        else:
            is_sound = kind.startswith((";;", "#")) or (kind.isupper() and len(cells) >= 7)
        if not is_sound:
            mend = "Write: SPEAKER recording 1 start duration <NA> <NA> name <NA> <NA>."
            raise file.fault("The line is not an RTTM turn", mend, number)
    return sorted(_rows_of_recording(file, turns), key=lambda turn: turn.start_s or 0)


def is_chat(file: InputFile) -> bool:
    return any(line.strip() == "@Begin" for line in file.head[:10])


def _read_chat(file: InputFile) -> list[Segment]:
    """TalkBank's CHAT: lines of `*ABC:`, continued after a tab, with times in milliseconds between marks."""
    entries: list[tuple[int, list[str]]] = []
    for number, line in file.lines():
        if line[0].isspace() and entries and not regex.match(r"\s*(?:\*\w+:|%\w+:|@\w)", line):
            entries[-1][1].append(line.strip())
        else:
            entries.append((number, [line.strip()]))
    turns = []
    for number, parts in entries:
        if (entry := " ".join(parts))[0] in "@%":
            continue
        speaker, colon, text = entry[1:].partition(":")
        if entry[0] != "*" or not colon:
            file.skip("The line is not CHAT", "Begin it with @, % or *ABC:, or with a tab.", number)
            continue
        times = [time for bullet in _CHAT_BULLET.findall(text) for time in bullet if time] or [None]
        text = _CHAT_BULLET.sub(" ", text)
        for code, said in _CHAT_CODES:
            text = code.sub(said, text)
        row = {"text": " ".join(text.split()), "start": times[0], "end": times[-1], "speaker": speaker}
        turns.append(timed_segment(file, number, row, 1000))
    if not turns:
        raise file.fault("The transcript has no utterance", "Begin each with its speaker, as in *ABC:.")
    return turns


def _read_tiers(file: InputFile, found: tiers.Tiers, per_second: int) -> list[Segment]:
    turns = [
        timed_segment(file, None, {"text": said, "start": start, "end": end, "speaker": speaker}, per_second)
        for tier, speaker in tiers.speakers_of_turns(found, file).items()
        for text, start, end in found[tier]
        if (said := tiers.spoken_part(text).strip()) not in ("", tiers.PAUSE)
    ]
    # ELAN leaves an annotation without times where several share their parent's.
    if untimed := [turn for turn in turns if turn.start_s is None]:
        raise file.fault(f"{shown(untimed[0].text)} has no time", "Choose tiers with times (--tier).")
    return _without_asides(with_speakers(as_turns(turns), file.tally), file)


def table_turns(table: Sheet) -> Iterator[tuple[Any, Segment]]:
    """Each row's cell that names its audio, if the table has one, and its turn."""
    per_second = UNITS_PER_SECOND[table.unit("start") or "s"]
    for number, cells in table.rows():
        row = {role: cells[found[0]] for role, found in table.columns.items()}
        yield row.get("audio") or row.get("recording"), timed_segment(table.file, number, row, per_second)


def _read_table(file: InputFile) -> list[Segment]:
    if table := find_table(file, {**TURN_COLUMNS, "recording": line_formats.NAMES["recording"]}, ["text"]):
        return as_turns(_rows_of_recording(file, list(table_turns(table))))
    if has_turns(file) and not find_table(file, TURN_COLUMNS, ["start"]):
        return _read_plain(file)
    raise no_columns(file, ["text"])


def _read_timings(file: InputFile) -> list[Segment]:
    """A recogniser's segments, or any word timings. Other JSON beside audio only describes it."""
    name, first = find_format(TIMING_FORMATS, file), file.first_json
    # Whisper's segments have the words that got no times, too.
    lists = (
        [first, *(first.values() if isinstance(first, dict) else ())]
        if name in (None, "whisper", "json", "native")
        else []
    )
    if lists and file.suffix == ".jsonl":
        lists = [[record for _, record in records(file)]]
    for listed in sorted(lists, key=lambda each: each is not peek(first, "segments")):
        head = peek(listed, 0)
        keys = match_keys(head, TURN_COLUMNS, file)
        if keys.get("text", "word") != "word" and isinstance(head[keys["text"]], str):
            per_second = UNITS_PER_SECOND[stated_unit(keys.get("start", "")) or "s"]
            keys.setdefault("speaker", "speaker")  # the first turn may have none
            turns = objects(listed, "turns", file, None)
            rows = ({role: turn.get(key) for role, key in keys.items()} for turn in turns)
            return _without_asides(
                as_turns([timed_segment(file, None, row, per_second) for row in rows]), file
            )
    if name:
        words = [
            (stream.recording, Segment(text, start, end, stream.speaker))
            for stream in TIMING_FORMATS[name].read(file)
            for text, start, end in stream.words
        ]
        return as_turns(_rows_of_recording(file, words))
    if isinstance(text := first_key(file.first_json, "text", "transcript"), str):
        return split_turns(text, file.tally)
    if _TEXT_KEY.search(file.text()):
        mend = (
            'Write {"segments": [{"start": 0.5, "end": 2, "text": "..."}]}, or move it away from the audio.'
        )
        raise file.fault("The transcript's layout is not known", mend)
    return []


# By suffix. Of several files beside one recording, the first kind here is read.
READERS: dict[str, Callable[[InputFile], list[Segment]]] = {
    ".stm": _read_stm,
    **dict.fromkeys((".vtt", ".srt", ".ass", ".ssa"), _read_cues),
    **dict.fromkeys((".lab", ".txt"), _read_plain),
    ".cha": _read_chat,
    ".textgrid": lambda file: _read_tiers(file, tiers.textgrid_tiers(file), 1),
    ".eaf": lambda file: _read_tiers(file, tiers.elan_tiers(file), 1000),
    **dict.fromkeys((".text", ".md", ".trn", ".tdf", ".sbv", ".lrc"), _read_plain),
    **dict.fromkeys((".tsv", ".csv"), _read_table),
    **dict.fromkeys((".ctm", ".json", ".jsonl"), _read_timings),
}
