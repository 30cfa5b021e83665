"""Subtitle cues (SRT, WebVTT, ASS), without the lines that they only show again."""

import itertools
import warnings
from dataclasses import dataclass, field, replace

import regex

from duplex_vocab.core.records import Word
from duplex_vocab.corpora.inputs import InputFile, shown
from duplex_vocab.corpora.sheets import CLOCK, clock_seconds

_CUE_TIMES = regex.compile(rf"\s*({CLOCK})\s*-->\s*({CLOCK})(?:\s.*)?")
# Teams pads no number, so its 0:0:7.80 is 80 ms after second 7. A time such as 0:0:5.320 gives it away.
_UNPADDED = regex.compile(r"(?:^|--> )\d:\d:\d\d?\.\d\d0\b")
_EXAMPLE = "00:01:02.500 --> 00:01:04.000"
VOICE = regex.compile(r"<v(?:\.[^\s>]*)?\s+([^>]{1,100})>")
# As WhisperX and whisper.cpp begin a cue.
_LABEL = regex.compile(r"\s*(?:\[(SPEAKER_\w+)\]:|\(speaker (\d+|\?)\))")
_TAGS = regex.compile(r"<[^<>]{0,200}>")
_HIGHLIGHT = regex.compile(r"(?i)<(u|b|i|font|c|span|mark)\b[^<>]{0,200}>([^<>]+)</\1>")
STAMP = regex.compile(rf"<({CLOCK})>")
# Rolling captions show the finished line alone for 10 ms, or a few frames of video, before the next one
# starts under it. A cue of one word can be as short as the latter.
_FLASH_S, _LINE_FLASH_S = 0.05, 0.15


@dataclass(slots=True)
class Cue:
    start_s: float
    end_s: float
    lines: list[str]
    number: int | None = None
    speaker: str | None = None
    # The line's entries with their times, where it was shown again for each of them.
    entries: list[Word] = field(default_factory=list)


def take_speaker(cue: Cue) -> str | None:
    """The speaker that the cue names. A label that would pass for a word is taken off it."""
    if cue.lines and (label := _LABEL.match(cue.lines[0])):
        cue.lines[0] = cue.lines[0][label.end() :]
        return str(label[1] or label[2])
    voices = set(VOICE.findall(" ".join(cue.lines)))
    cue.lines = [VOICE.sub("", line) for line in cue.lines]
    return voices.pop().strip() if len(voices) == 1 else None


def has_cues(file: InputFile) -> bool:
    return any(_CUE_TIMES.fullmatch(line) for line in file.head)


def read_cues(file: InputFile) -> list[Cue]:
    """SRT and WebVTT with their tags, which pysubs2 would strip, and errors by line, which it lacks."""
    cues: list[Cue] = []
    cue, previous, gap_before_last = None, 0, False
    is_unpadded = any(map(_UNPADDED.search, file.head))
    for number, line in file.lines():
        after_gap, previous = number > previous + 1, number
        if "-->" in line and regex.match(r"\s*-?\d", line):
            # The line before the times is the cue's number or name.
            if cue and cue.lines and not after_gap and (gap_before_last or cue.lines[-1].strip().isdecimal()):
                cue.lines.pop()
            cue = None
            if is_unpadded:
                line = regex.sub(r"(?<=\.)\d+", lambda digits: digits[0].zfill(3), line)
            if times := _CUE_TIMES.fullmatch(line):
                cue = Cue(clock_seconds(times[1]), clock_seconds(times[2]), [], number)
                cues.append(cue)
            else:
                file.skip(f"The times {shown(line)} cannot be read", f"Write {_EXAMPLE}.", number)
        elif after_gap and regex.match(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)", line):
            cue = None
        elif cue:
            # YouTube starts a cue with a blank line, so a gap marks a name only after some text.
            gap_before_last = after_gap and (bool(cue.lines) or line.strip().isdecimal())
            cue.lines.append(line.rstrip())  # a leading space may mark the start of a word
    if not cues and file.head and not file.head[0].startswith("WEBVTT"):
        raise file.fault("There are no subtitle cues", f"Each needs a line like {_EXAMPLE}.")
    return cues


def _plain(line: str) -> str:
    return " ".join(_TAGS.sub("", line).split())


def _carried(before: Cue, cue: Cue) -> int:
    """How many of the cue's first lines are the last ones of the cue before."""
    if cue.start_s - before.end_s > 0.5:
        return 0
    old, new = [_plain(line) for line in before.lines], [_plain(line) for line in cue.lines]
    counts = range(min(len(old), len(new), 4), 0, -1)
    return next((count for count in counts if old[-count:] == new[:count]), 0)


def _highlighted(cue: Cue) -> tuple[int, str] | None:
    """Where the cue's one highlighted entry stands in its plain text, and that entry."""
    text = " ".join(cue.lines)
    found = list(_HIGHLIGHT.finditer(text))
    return (len(_plain(text[: found[0].start()])), found[0][2]) if len(found) == 1 else None


def _line_by_line(cues: list[Cue], file: InputFile) -> list[Cue] | None:
    """One cue a line, if each line is shown once for every word: highlighted in it, or added to it."""
    texts, marks = [_plain(" ".join(cue.lines)) for cue in cues], list(map(_highlighted, cues))
    steps = [at for at in range(1, len(cues)) if abs(cues[at].start_s - cues[at - 1].end_s) < 0.5]
    moved = sum(texts[at] == texts[at - 1] and marks[at] != marks[at - 1] for at in steps)
    grown = {at for at in steps if "" != texts[at - 1] != texts[at] and texts[at].startswith(texts[at - 1])}
    # A cue that grows by a line is a rolling one.
    widened = sum(len(cues[at].lines) == len(cues[at - 1].lines) for at in grown)
    is_stamped = any(STAMP.search(line) for cue in cues for line in cue.lines)
    if is_stamped or max(moved, widened) < max(2, 0.4 * len(cues)):
        return None
    lines: list[Cue] = []
    reached = -1
    for at, (cue, text, mark) in enumerate(zip(cues, texts, marks, strict=True)):
        if moved < widened:
            same_line, entry = at in grown, text[len(texts[at - 1]) :] if at in grown else text
        else:
            same_line = at > 0 and text == texts[at - 1] and (mark is None or mark[0] > reached)
            reached, entry = mark or (reached if same_line else -1, "")
        if not same_line:
            lines.append(replace(cue, entries=[]))
        lines[-1].lines, lines[-1].end_s = cue.lines, cue.end_s
        if entry:
            lines[-1].entries.append((entry, cue.start_s, cue.end_s))
    file.tally.drop("rolling_lines", len(cues) - len(lines))
    return lines


def unrolled(cues: list[Cue], file: InputFile) -> list[Cue]:
    """The cues without lines carried over from the cue before. Real repetition stays."""
    if lines := _line_by_line(cues, file):
        return lines
    carried = [0] + [_carried(before, cue) for before, cue in itertools.pairwise(cues)]
    pairs = list(zip(cues, carried, strict=False))
    of_lines = 4 * sum(" " in line.strip() or "<c>" in line for cue in cues for line in cue.lines) > len(cues)
    flashes = [cue.end_s - cue.start_s < (_LINE_FLASH_S if of_lines else _FLASH_S) for cue in cues]
    moved_up = sum(0 < count < len(cue.lines) for cue, count in pairs)
    rolling = moved_up >= 0.3 * len(cues) or any(itertools.compress(carried, flashes))
    kept = []
    for (cue, count), flash in zip(pairs, flashes, strict=True):
        if not rolling:
            count = 0
        elif not flash:
            count = min(count, max(0, len(cue.lines) - 1))  # a cue that lasts has something new to say
        file.tally.drop("rolling_lines", count)
        if cue.lines[count:]:
            kept.append(replace(cue, lines=cue.lines[count:]))
    return kept


def styled_cues(file: InputFile) -> list[Cue]:
    import pysubs2

    text = file.text()
    try:
        with warnings.catch_warnings(action="ignore"):  # about margins and layers, which are not used
            events = pysubs2.SSAFile.from_string(text, file.suffix[1:]).events
    except Exception as error:  # pysubs2 lets the errors of its number parsing through
        raise file.fault(f"The subtitles cannot be read ({shown(str(error))})", "Save them as SRT.") from None
    return [
        Cue(e.start / 1000, e.end / 1000, e.plaintext.split("\n"), speaker=e.name or None)
        for e in events
        if e.is_text
    ]
