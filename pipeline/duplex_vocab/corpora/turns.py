"""One grammar for turns, in plain text and in cues: any times, a speaker, and the words.

Times part a text into blocks (`timed_blocks`). Labels then part the blocks into turns (`with_speakers`).
"""

from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise
from statistics import mode

import regex

from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.sheets import CLOCK, clock_seconds

_NUMBER = r"[0-9]{1,8}(?:[.,][0-9]{1,9})?"
_TO = r"(?:\h*+(?:-->|->|[-–,;])\h*+|\h++)"
_SPAN = rf"(?<start>{CLOCK}){_TO}(?<end>{CLOCK})|(?<start>{_NUMBER})s?{_TO}(?<end>{_NUMBER})s?"
_WHEN = rf"(?<bracket>[\[(])?(?:{_SPAN}|(?<start>{CLOCK}|(?<=[\[(]){_NUMBER})s?)(?(bracket)[\])]|(?![^\s:]))"
_TIME_CELL = regex.compile(rf"(?<start>{CLOCK}|{_NUMBER})s?|{_WHEN}")
_TIMED_LINE = regex.compile(
    rf"(?:(?<name>\D.{{0,60}}?)(?<gap>:?\h*+))??(?<![\d:.,]\B){_WHEN}\h*+(?<colon>[:：])?(?<rest>.*)"
)

# A name is one word, or up to five of which the first and the last do not begin in lower case.
_WORD = r"[\p{L}\p{N}][\w.'’#-]{0,19}"
_NAME = (
    rf"(?=\p{{L}})(?:(?!\p{{Ll}}){_WORD},?(?: {_WORD}){{0,3}} (?!\p{{Ll}}){_WORD}|{_WORD}(?: \d{{1,3}})?)"
    r"(?: ?\([^():\n]{1,30}\))?"
)
_IS_NAME = regex.compile(rf"{_NAME}(?<![.,])").fullmatch
_LABEL = (
    rf"(?:>>\h*+)?(?:{_WHEN}\h*+)?[\[*]{{0,2}}(?<name>{_NAME})[\]*]{{0,2}}"
    rf"\h*+(?:{_WHEN})?(?:：|:(?!\d\d|/))\*{{0,2}}"
)
_AT_LINE_START = regex.compile(rf"(?m)^{_LABEL}")
_AFTER_SENTENCE = regex.compile(rf"(?<=\p{{Sentence_Terminal}}\h{{0,3}}){_LABEL}")
# People type their own names into a meeting's software, in any form.
_ANY_LABEL = regex.compile(r"(?m)^(?<name>[^:：!?\n]{1,60})(?:：|:(?!\S))")
_ROLE = r"(?i:agent|caller|customer|interviewe[er]|operator|user|speaker|spk)(?:[ _-]?(?:\d+|\p{Lu}))?"
_SURELY_A_SPEAKER = regex.compile(rf"\p{{Lu}}\d*|{_ROLE}").fullmatch
_ROLE_WITHOUT_COLON = regex.compile(rf"(?m)^(?:[\[(]({_ROLE})[\])](?!\h*[:：\[(\d])|({_ROLE})$)")

# What transcription services and editors add, and the marks of doubt, fillers and names in LDC's transcripts.
_SERVICE_LINE = regex.compile(r"Transcribed by \S+|.{1,80} (?:started|stopped) transcription")
_MARKS = regex.compile(r"#\d\d:\d\d:\d\d-\d#|\(\(|\)\)|(?<!\S)[%&](?=\p{L})(?!\w+;)")
_LINES_BEFORE_A_LABEL, _LINES_BEFORE_A_TIME = 3, 15
_MOST = 0.7


def split_turns(text: str, tally: Tally) -> list[Segment]:
    """A segment for each turn, with the times that it states. Prose is one segment."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip()]
    said = [line for line in lines if not _SERVICE_LINE.fullmatch(line)]
    tally.drop("title_lines", len(lines) - len(said))
    blocks = timed_blocks(said, tally)
    turns = with_speakers(blocks or [Segment("\n".join(map(str.strip, said)))], tally)
    if blocks and len(turns) > 2 * len(blocks):
        # A time every minute or so is not that of a turn.
        turns = [replace(turn, start_s=None, end_s=None) for turn in turns]
    if blocks or any(turn.speaker for turn in turns):
        turns = [replace(turn, text=" ".join(_MARKS.sub("", turn.text).split())) for turn in turns]
    return turns


def timed_blocks(lines: list[str], tally: Tally) -> list[Segment]:
    """Each line that opens with a time, together with the lines under it. Empty for a text without times."""
    openings = _in_columns(lines) or _in_running_text(lines)
    if not openings or (first := min(openings)) > _LINES_BEFORE_A_TIME:
        return []
    blocks = []
    for start, stop in pairwise([*openings, len(lines)]):
        text = "\n".join(map(str.strip, [openings[start].text, *lines[start + 1 : stop]]))
        blocks.append(replace(openings[start], text=text.strip()))
    if first and blocks[0].end_s is None and blocks[0].speaker is None and (blocks[0].start_s or 0) >= 10:
        return [Segment("\n".join(lines[:first]), 0), *blocks]  # what was said before the first time
    tally.drop("title_lines", first)
    return blocks


def _times(found: regex.Match[str]) -> list[float]:
    return [clock_seconds(time) for time in (found["start"], found["end"]) if time]


def _in_columns(lines: list[str]) -> dict[int, Segment]:
    """Lines of cells between tabs, by their index. What a column holds shows in its cells."""
    timed = {
        at: line
        for at, line in enumerate(lines)
        if "\t" in line and any(_TIME_CELL.fullmatch(cell.strip()) for cell in line.split("\t", 20))
    }
    if len(timed) < len(lines) / 2 or not timed:
        return {}
    tabs = min(20, mode(line.count("\t") for line in timed.values()))
    rows = [(line.split("\t", tabs) + [""] * tabs)[: tabs + 1] for line in timed.values()]
    times, whole_numbers, texts = list[tuple[float, ...]](), list[tuple[float, ...]](), list[list[str]]()
    for column in zip(*rows, strict=True):
        cells = [cell.strip() for cell in column]
        found = list(filter(None, map(_TIME_CELL.fullmatch, cells)))
        if len(found) == len(cells):
            (whole_numbers if "".join(cells).isdecimal() else times).extend(
                zip(*map(_times, found), strict=False)
            )
        elif any(cells):
            texts.append(cells)
    # Whole numbers may count lines or channels, and a later column may be the duration.
    spans = [pair for pair in combinations(times or whole_numbers, 2) if all(map(float.__le__, *pair))]
    if not texts or not (spans or times):
        return {}
    starts, ends = spans[-1 if not times else 0] if spans else (times[0], [None] * len(rows))
    # The words are what varies most; ids differ only in their digits.
    said = max(reversed(texts), key=lambda cells: len({regex.sub(r"\d", "", cell) for cell in cells}))
    names = [cells for cells in texts if cells is not said]
    speakers = next(
        (cells for cells in names + names[:1] if len(set(cells)) < len(cells)), names[-1] if names else None
    )
    return {
        at: Segment(
            said[row], starts[row], ends[row], (speakers[row].rstrip(":：") or None) if speakers else None
        )
        for row, at in enumerate(timed)
    }


def _in_running_text(lines: list[str]) -> dict[int, Segment]:
    """Lines that open with a time, or with a name and a time, by their index."""

    def layout(found: regex.Match[str]) -> tuple[bool, ...]:
        return (
            bool(found["name"]),
            bool(found["end"]),
            found["start"].isdecimal(),
            len(found["gap"] or "") > 1,
        )

    def is_marked(found: regex.Match[str]) -> bool:
        return bool(found["bracket"] or (found["end"] and not (found["start"] + found["end"]).isdecimal()))

    timed = {at: found for at, line in enumerate(lines) if (found := _timed_line(line.strip()))}
    if not timed:
        return {}
    # The words of a turn may begin or end with a time too, but they are not laid out like the other lines.
    usual = mode(map(layout, timed.values()))
    timed = {at: found for at, found in timed.items() if layout(found) == usual or found["bracket"]}
    at, first = next(iter(timed.items()))
    if not is_marked(first) and len(timed) < max(2, len(lines) / (2 if first["start"].isdecimal() else 20)):
        return {}
    if len(timed) == 1 and not all(line.startswith("#") for line in lines[:at]):
        return {}
    blocks = {}
    for at, found in timed.items():
        start, *end = _times(found)
        name = (found["name"] or "").strip("[]*: \t") or None
        blocks[at] = Segment(found["rest"].lstrip("*"), start, end[0] if end else None, name)
    # An id of each utterance names no speaker.
    if len(blocks) > 2 and len({block.speaker for block in blocks.values()}) == len(blocks) and first["end"]:
        return {at: replace(block, speaker=None) for at, block in blocks.items()}
    return blocks


def _timed_line(line: str) -> regex.Match[str] | None:
    found = _TIMED_LINE.match(line)
    if not found or not found["name"]:
        return found
    is_set_off = len(found["gap"]) > 1 or found["gap"] == "\t"
    # "At 10:30 we left" is a sentence.
    is_heading = is_set_off or found["bracket"] or found["colon"] or found["end"] or not found["rest"]
    name = found["name"].strip("[]*: ")
    is_name = _IS_NAME(name) or (is_set_off and not found["rest"] and name.count(" ") < 6)
    return found if is_heading and is_name else None


def with_speakers(blocks: list[Segment], tally: Tally) -> list[Segment]:
    """The blocks parted at labels such as `Agent:`. A colon in prose is only punctuation."""
    blocks = [replace(block, text=_ROLE_WITHOUT_COLON.sub(r"\1\2:", block.text)) for block in blocks]
    blocks = _under_bare_names(blocks, tally)
    turns = []
    for block, labels in zip(blocks, _labels(blocks), strict=True):
        tally.drop("speaker_labels", len(labels))
        ends = [label.start() for label in labels] + [len(block.text)]
        parts = [(block.speaker, block.text[: ends[0]])]
        parts += [
            (label["name"].strip(), block.text[label.end() : end])
            for label, end in zip(labels, ends[1:], strict=True)
        ]
        turns += [
            replace(block, text=" ".join(said.split()), speaker=speaker)
            for speaker, said in parts
            if said.strip() or not labels
        ]
    return turns


def _under_bare_names(blocks: list[Segment], tally: Tally) -> list[Segment]:
    """Where every block opens with one of a few names, on its own line or as a code, none needs a colon."""
    if len(blocks) < 2 or any(block.speaker for block in blocks):
        return blocks
    for separator in "\n ":
        parts = [block.text.partition(separator) for block in blocks]
        names = {name for name, _, _ in parts}
        are_few = len(names) <= len(blocks) / 2
        are_names = are_few and all(
            _IS_NAME(name) and (separator == "\n" or name[-1].isdigit()) for name in names
        )
        if (
            len(names) > 1
            and all(said for _, _, said in parts)
            and (are_names or all(map(_SURELY_A_SPEAKER, names)))
        ):
            tally.drop("speaker_labels", len(blocks))
            return [
                replace(block, text=said, speaker=name)
                for block, (name, _, said) in zip(blocks, parts, strict=True)
            ]
    return blocks


def _labels(blocks: list[Segment]) -> list[list[regex.Match[str]]]:
    """Each block's labels, in order."""
    texts = ["" if block.speaker else block.text for block in blocks]
    # A cue's lines are only wrapped, while each line of a text without times may be a turn.
    turns = sum(map(bool, texts)) if len(texts) > 1 else "".join(texts).count("\n") + 1
    opening = [list(_ANY_LABEL.finditer(text)) for text in texts]
    counts = Counter(label["name"] for labels in opening for label in labels)
    recurring = [count for count in counts.values() if count > 1]
    if (
        len(recurring) < 2
        or sum(recurring) <= _MOST * turns
        or all(map(_AT_LINE_START.match, (f"{name}:" for name in counts)))
    ):
        opening = [list(_AT_LINE_START.finditer(text)) for text in texts]
        counts = Counter(label["name"] for labels in opening for label in labels)
    # Where most turns have a label, one that occurs only once is a speaker too.
    least = 1 if counts.total() > max(1, _MOST * turns) else 2
    found: list[list[regex.Match[str]]] = []
    for text, labels in zip(texts, opening, strict=True):
        found.append([])
        for label in sorted([*labels, *_AFTER_SENTENCE.finditer(text)], key=lambda each: each.start()):
            is_speaker = counts[label["name"]] >= least or _SURELY_A_SPEAKER(label["name"])
            if is_speaker and (not found[-1] or label.start() >= found[-1][-1].end()):
                found[-1].append(label)
    first = next((at for at, labels in enumerate(found) if labels), None)
    if first is None or (
        least > 1 and first + texts[first].count("\n", 0, found[first][0].start()) > _LINES_BEFORE_A_LABEL
    ):
        return [[] for _ in blocks]
    return found
