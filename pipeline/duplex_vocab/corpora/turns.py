"""One grammar for turns, in plain text and in cues: any times, a speaker, and the words.

Times part a text into blocks (`timed_blocks`). Labels then part the blocks into turns (`with_speakers`).
One line seldom shows what it is, so a layout counts only where most of the file follows it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from statistics import mode
from typing import Any

import numpy as np
import regex

from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.sheets import CLOCK, clock_seconds, split_row
from duplex_vocab.text.words import nfc

_NUMBER = r"[0-9]{1,8}(?:[.,][0-9]{1,9})?"
_TO = r"(?:\h*+(?:-->|->|[-–,;])\h*+|\h++)"
_FRAMES = r"(?:(?<=:\d\d:\d\d)[:;]\d\d)?"
# A date, or AM and PM, show the time of day, which says nothing of the recording.
_CLOCKS = (
    rf"(?<day>\d{{1,4}}[-./]\d\d?[-./]\d{{1,4}},?[ T])?(?<start>{CLOCK}){_FRAMES}(?<day> ?[AaPp][Mm]\b)?"
    rf"(?:{_TO}(?<end>{CLOCK}){_FRAMES})?"
)
# In "Speaker 1 0.5 2.3", the times are the last two numbers.
_NUMBERS = rf"(?<!\w)(?!\d++\h++\d++[.,]\d++\h++\d++[.,]\d)(?<start>{_NUMBER})s?{_TO}(?<end>{_NUMBER})s?"
_WHEN = (
    rf"(?<bracket>[\[(])?(?<![\d.,]|\d:)(?:{_CLOCKS}|{_NUMBERS}|(?<=[\[(])(?<start>{_NUMBER})s?)"
    r"(?(bracket)[\])]|(?![^\s:\p{Lu}]|:\d))"
)
_TIME_CELL = regex.compile(rf"(?<start>{CLOCK}|{_NUMBER})s?|{_WHEN}")
_TIMED_LINE = regex.compile(rf"(?<name>.{{0,60}}?)(?<gap>:?\h*+){_WHEN}\h*+(?<colon>[:：])?(?<rest>.*)")
_COMMA_BETWEEN_TIMES = regex.compile(r'\d[.:]\d+"?, ?"?\d+[.:]\d')

# A name is one word, or up to five of which the first and the last do not begin in lower case.
_WORD = r"[\p{L}\p{N}][\w.'’#-]{0,19}"
_NAME = (
    rf"(?=\p{{L}})(?:(?!\p{{Ll}}){_WORD},?(?: {_WORD}){{0,3}} (?!\p{{Ll}}){_WORD}|{_WORD}(?: \d{{1,3}})?)"
    r"(?: ?\([^():\n]{1,30}\))?"
)
_IS_NAME = regex.compile(rf"{_NAME}(?<![.,])").fullmatch
_ROLE = r"(?i:agent|caller|customer|interviewe[er]|operator|user|speaker|spk)(?:[ _-]?(?:\d+|\p{Lu}))?"
_SURELY_A_SPEAKER = regex.compile(rf"\p{{Lu}}\d*|{_ROLE}").fullmatch
_LABEL = (
    rf"(?:>>\h*+|\d{{1,4}}\h++)?(?:{_WHEN}\h*+)?[\[*]{{0,2}}(?<name>{_NAME})[\]*]{{0,2}}"
    rf"(?: utt\d+)?\h*+(?:{_WHEN})?(?:：|:(?!\d\d|/))\*{{0,2}}"
)
_AT_LINE_START = regex.compile(rf"(?m)^{_LABEL}")
_AFTER_SENTENCE = regex.compile(rf"(?<=\p{{Sentence_Terminal}}\h{{0,3}}){_LABEL}")
_ROLE_WITHOUT_COLON = regex.compile(rf"(?m)^(?:[\[(]({_ROLE})[\])](?!\h*[:：\[(\d])|({_ROLE})$)")
_GENDER = r"(?:(?i:(?:fe)?male|none)|[FM]|[男女](?:,\S+)?)"
# Labels that would pass for speech, unless this share of the turns have one of the same few.
_HABITS = {
    r"(?<name>[^:：!?\n]{1,60})(?:：|:(?!\S))": 0.7,  # people type their names into a meeting in any form
    rf"[\[<(【](?!\p{{Ll}})(?<name>{_NAME})[\]>)】](?=\h*\S)": 0.9,
    rf"(?<name>{_NAME})(?: [-–—] |\t| ?(?=「))": 0.9,
    rf"(?<name>{_NAME})(?<![.,])\n": 0.9,
    rf"(?<name>[A-D]|\p{{L}}[\w-]{{0,19}}\d|{_ROLE}) (?:{_GENDER} )?": 1,
    rf"(?<name>{_WORD}) {_GENDER} ": 1,
}

# What transcription services and editors add, and the marks of doubt, fillers and names in LDC's transcripts.
_SERVICE_LINE = regex.compile(
    r";;.*|Transcribed by \S+|.{1,80} (?:started|stopped) transcription|clovanote\.naver\.com|"
    r"(?:Meeting|Transcription) ended after [\d:]+.{0,3}|This editable transcript was computer generated.*|"
    r"(?i:\W?end of (?:interview|transcript|recording|audio|file)\W{0,2})|"
    r"(?i:date|title|file(?: ?name)?|duration|participants|attendees|speakers|location|language): .{1,200}"
)
_MARKS = regex.compile(
    r"#\d\d:\d\d:\d\d-\d#|\(\((?=[ )])|(?<=[ (])\)\)|(?<!:)//|\*\*|(?<!\S)[%&](?=\p{L})(?!\w+;)"
    r"|<\p{Lu}\p{Ll}{3,20} (?=[^<>=]{1,200}>)|>(?<=<\p{Lu}\p{Ll}{3,20} [^<>=]{1,200}>)"  # as in <English yes>
    r"|(?<!\S)[+#](?=\p{L}[^+#]{0,200}[+#](?!\w))|[+#](?<=(?<!\S)[+#]\p{L}[^+#]{0,200}.)(?!\w)"
    r"|(?<!\S)(?:@@+|\.\.+)(?!\S)"
)
# Before the first label, this is a turn and no title.
_ONE_SENTENCE = regex.compile(r"[^\n\d]*\p{Sentence_Terminal}\s*")
_TITLE_LINES, _MOST = 15, 0.7


def split_turns(text: str, tally: Tally) -> list[Segment]:
    """A segment for each turn, with the times that it states. Prose is one segment."""
    lines = [line.strip(" ") for line in _plain(text).splitlines() if line.strip()]
    said = [line for line in lines if not _SERVICE_LINE.fullmatch(line)]
    if not (blocks := timed_blocks(said, tally)):
        said = [line.strip() for line in said if not regex.fullmatch(rf"\s*{CLOCK}\s*", line)]
    tally.drop("title_lines", len(lines) - len(said))
    turns = with_speakers(blocks or [Segment("\n".join(said))], tally)
    if blocks and len(turns) > 2 * len(blocks):
        # A time every minute or so is not that of a turn.
        turns = [replace(turn, start_s=None, end_s=None) for turn in turns]
    if blocks or any(turn.speaker for turn in turns):
        turns = [replace(turn, text=" ".join(_MARKS.sub("", turn.text).split())) for turn in turns]
    return turns


def _plain(text: str) -> str:
    """Word processors put spaces that do not break into names, and before a colon."""
    return nfc(regex.sub(r"\p{Zs}", " ", text))


def timed_blocks(lines: list[str], tally: Tally) -> list[Segment]:
    """Each line that opens with a time, together with the lines under it. Empty for a text without times."""
    in_columns = (_in_columns(lines, separator) for separator in "\t|;,")
    openings = next(filter(None, in_columns), None) or _in_running_text(lines)
    if not openings or (first := min(openings)) > _TITLE_LINES:
        return []
    above = [lines[at - 1] for at in openings]
    has_names_above = first > 0 and not openings[first].text and _are_few(above) and all(map(_IS_NAME, above))
    # Teams says who started and who stopped the transcription, in the language of its user.
    names = tuple({f"{each.speaker} " for each in openings.values() if each.speaker})
    is_announced = first > 0 and lines[first - 1].startswith(names) and lines[-1].startswith(names)
    if is_announced and max(openings) < len(lines) - 2 and lines[-1][-1].isalpha():
        lines = lines[:-1]
        tally.drop("title_lines")
    blocks = []
    for start, stop in pairwise([*openings, len(lines) + has_names_above]):
        text = "\n".join(map(str.strip, [openings[start].text, *lines[start + 1 : stop - has_names_above]]))
        speaker = lines[start - 1] if has_names_above else openings[start].speaker
        blocks.append(replace(openings[start], text=text.strip(), speaker=speaker))
    if first and blocks[0].end_s is None and blocks[0].speaker is None and (blocks[0].start_s or 0) >= 10:
        return [Segment("\n".join(lines[:first]), 0), *blocks]  # what was said before the first time
    tally.drop("title_lines", first - has_names_above)
    return blocks


def _are_few(cells: Sequence[str]) -> bool:
    """Whether these could be a conversation's speakers, turn by turn."""
    names = set(cells)
    return 1 < len(names) <= min(30, (len(cells) + 1) / 2) or (
        len(names) > 1 and all(map(_SURELY_A_SPEAKER, names))
    )


def _times(found: regex.Match[str] | None) -> list[float | None]:
    if not found or found["day"]:
        return [None, None]
    return [clock_seconds(time) if time else None for time in (found["start"], found["end"])]


def _in_columns(lines: list[str], separator: str) -> dict[int, Segment]:
    """Lines of cells, by their index. What a column holds shows in its cells."""
    split = {
        at: split_row(line, separator)
        for at, line in enumerate(lines)
        if separator in line and (separator != "," or _COMMA_BETWEEN_TIMES.search(line, endpos=200))
    }
    timed = {at: row for at, row in split.items() if any(map(_TIME_CELL.fullmatch, map(str.strip, row[:20])))}
    if len(timed) < len(lines) / 2 or not timed:
        return {}
    # Only a tab never stands among the words.
    last = min(20, (mode if separator == "\t" else min)(map(len, timed.values()))) - 1
    rows = [[*(row + [""] * last)[:last], separator.join(row[last:])] for row in timed.values()]
    times, whole_numbers, texts = list[np.ndarray](), list[np.ndarray](), list[list[str]]()
    for column in zip(*rows, strict=True):
        cells = [cell.strip() for cell in column]
        starts, ends = np.array([_times(_TIME_CELL.fullmatch(cell)) for cell in cells], float).T
        if np.isfinite(starts).mean() > _MOST:
            are_whole = sum(map(str.isdecimal, cells)) == np.isfinite(starts).sum()
            (whole_numbers if are_whole else times).extend(
                [starts, ends] if np.isfinite(ends).any() else [starts]
            )
        elif any(cells):
            texts.append(cells)
    # Whole numbers may count lines or channels, and other columns may be the start again, or the duration.
    spans = [pair for pair in combinations(times or whole_numbers, 2) if np.less(*pair).mean() > _MOST]
    if not texts or not (spans or times):
        return {}
    # A row with a mistyped time has none.
    stated = np.transpose(spans[0 if times else -1] if spans else times[:1]).tolist()
    sound: list[list[Any]] = [row if 0 <= row[0] <= row[-1] else [] for row in stated]
    # The words are what varies most; ids differ only in their digits.
    said = max(reversed(texts), key=lambda cells: len({regex.sub(r"\d", "", cell) for cell in cells}))
    labels = [cells for cells in texts if cells is not said]
    names = next(filter(_are_few, labels), labels[0] if labels else [""] * len(rows))
    return {
        at: replace(Segment(text, *span), speaker=name.rstrip(":：") or None)
        for at, text, span, name in zip(timed, said, sound, names, strict=True)
    }


def _in_running_text(lines: list[str]) -> dict[int, Segment]:
    """Lines that open with a time, or with a name and a time, by their index."""

    def layout(found: regex.Match[str]) -> tuple[bool, ...]:
        is_whole = (found["start"] + (found["end"] or "")).isdecimal()
        return bool(found["name"]), bool(found["end"]), is_whole, len(found["gap"]) > 1

    timed = {at: found for at, line in enumerate(lines) if (found := _TIMED_LINE.match(line.strip()))}
    timed = {at: found for at, found in timed.items() if _is_heading(found)}
    if not timed:
        return {}
    # The words of a turn may begin or end with a time too, but they are not laid out like the other lines.
    has_name, has_end, is_whole, _ = usual = mode(map(layout, timed.values()))
    timed = {
        at: found
        for at, found in timed.items()
        if layout(found) == usual
        or found["bracket"]
        or (":" in found["start"] and not found["name"] and not found["rest"])  # a further paragraph
        or (has_end and layout(found)[:2] == (has_name, True) and not layout(found)[2])
    }
    at, first = next(iter(timed.items()))
    is_marked = first["bracket"] or (has_end and not is_whole)
    if not is_marked and len(timed) < max(2, len(lines) / (2 if is_whole else 20)):
        return {}
    if len(timed) == 1 and not all(line.startswith("#") for line in lines[:at]):
        return {}
    names = [found["name"].strip("[]*: \t") for found in timed.values()]
    if has_end and not all(map(_IS_NAME, names)):  # as in STM: a file, a channel and a speaker
        columns = map(list, reversed([*zip(*map(str.split, names), strict=False)]))
        names = next((column for column in columns if _are_few(column)), names)
    if all(map(str.isdecimal, names)) and len(set(names)) == len(names) > 2:  # the turns are numbered
        names = [""] * len(names)
    blocks = {}
    for (at, found), name in zip(timed.items(), names, strict=True):
        start, end = _times(found)
        blocks[at] = Segment(regex.sub(r"^\*+|^[-–—] ", "", found["rest"]), start, end, name or None)
    if has_end and not has_name and _open_with_names([block.text for block in blocks.values()]):
        return {at: replace(block, text=block.text.replace(" ", ": ", 1)) for at, block in blocks.items()}
    return blocks


def _open_with_names(texts: list[str]) -> bool:
    """Whether the first words, with nothing to set them off, are names: two or three, before any words."""
    names, _, rests = zip(*(text.partition(" ") for text in texts), strict=True)
    words = set(" ".join(rests).split())
    are_names = all(
        name.isalpha() and name.istitle() and name != "I" and name.lower() not in words for name in names
    )
    return (
        are_names
        and not any(map(_AT_LINE_START.match, texts))
        and 1 < len(set(names)) <= min(3, len(set(rests)) / 2)
        and not any(regex.match(_GENDER + " ", rest) for rest in rests)
    )


def _is_heading(found: regex.Match[str]) -> bool:
    """Whether what stands before the time is a speaker, and no sentence such as "At 10:30 we left"."""
    if not (name := found["name"].strip("[]*: ")):
        return True
    is_set_off = len(found["gap"]) > 1 or found["gap"] == "\t"
    if found["end"] and not found["bracket"]:
        are_exact = not found["start"].isdecimal() and not found["end"].isdecimal()
        return is_set_off or (
            are_exact and name.count(" ") < 4 and bool(_IS_NAME(name) or regex.search(r"\d", name))
        )
    if is_set_off and not found["rest"]:
        return name.count(" ") < 6
    return bool(_IS_NAME(name) and (is_set_off or found["bracket"] or found["colon"] or not found["rest"]))


def with_speakers(blocks: list[Segment], tally: Tally) -> list[Segment]:
    """The blocks parted at labels such as `Agent:`. A colon in prose is only punctuation."""
    blocks = [replace(block, text=_plain(block.text)) for block in blocks]
    blocks = [
        block if block.speaker else replace(block, text=_ROLE_WITHOUT_COLON.sub(r"\1\2:", block.text))
        for block in blocks
    ]
    turns = []
    for block, labels in zip(
        blocks, _labels(["" if each.speaker else each.text for each in blocks]), strict=True
    ):
        tally.drop("speaker_labels", len(labels))
        ends = [label.start() for label in labels] + [len(block.text)]
        parts = [
            (label["name"].strip(), block.text[label.end() : end])
            for label, end in zip(labels, ends[1:], strict=True)
        ]
        is_labelled = len(blocks) == 1 and len(labels) > max(2, block.text.count("\n") / 3)
        if is_labelled and block.start_s is None and not _ONE_SENTENCE.fullmatch(block.text, 0, ends[0]):
            tally.drop("title_lines", block.text.count("\n", 0, ends[0]))
        else:
            parts.insert(0, (block.speaker, block.text[: ends[0]]))
        turns += [
            replace(block, text=" ".join(said.split()), speaker=name)
            for name, said in parts
            if said.strip() or not labels
        ]
    names = [turn.speaker or "" for turn in turns]
    if len(set(names)) > max(3, len(names) / 2) and all(regex.search(r"[._-]\d+$", name) for name in names):
        # Each utterance has an id, such as A.17 or call_B_0042.
        stems = [regex.sub(r"[._-]?\d+$", "", name) for name in names]
        return [
            replace(turn, speaker=stem if _are_few(stems) else None)
            for turn, stem in zip(turns, stems, strict=True)
        ]
    return turns


def _labels(texts: list[str]) -> list[list[regex.Match[str]]]:
    """Each text's labels, in order."""
    # A cue's lines are only wrapped, while each line of a text without times may be a turn.
    turns = sum(map(bool, texts)) if len(texts) > 1 else "".join(texts).count("\n") + 1
    opening = [list(_AT_LINE_START.finditer(text)) for text in texts]
    counts = Counter(label["name"] for labels in opening for label in labels)
    for habit, share in _HABITS.items():
        pattern = regex.compile(("(?m)^" if len(texts) == 1 else r"\A") + habit)
        found = [list(pattern.finditer(text)) for text in texts]
        names = [label["name"] for labels in found for label in labels]
        own_lines = len(names) if len(texts) == 1 and habit.endswith(r"\n") else 0
        if len(names) >= max(share * (turns - own_lines), counts.total() + 1) and _are_few(names):
            return found
    # Where most turns have a label, one that occurs only once is a speaker too.
    least, found = 1 if counts.total() > max(1, _MOST * turns) else 2, []
    for text, labels in zip(texts, opening, strict=True):
        found.append([])
        for label in sorted([*labels, *_AFTER_SENTENCE.finditer(text)], key=lambda each: each.start()):
            is_speaker = counts[label["name"]] >= least or _SURELY_A_SPEAKER(label["name"])
            if is_speaker and (not found[-1] or label.start() >= found[-1][-1].end()):
                found[-1].append(label)
    # A transcript's first label comes early. One that stands alone, such as "Note:", must come at once.
    first = next((at + texts[at].count("\n", 0, each[0].start()) for at, each in enumerate(found) if each), 0)
    speakers = {label["name"] for labels in found for label in labels}
    is_early = first <= (_TITLE_LINES if len(speakers) > 1 else 3)
    return found if is_early or least == 1 else [[] for _ in texts]
