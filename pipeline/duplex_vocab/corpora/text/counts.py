"""Word-count lists: `word count` or `count word`, a line each."""

from collections.abc import Iterator

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import TextLine
from duplex_vocab.corpora.inputs import InputFile, shown

_COUNT = r"[0-9]{1,3}(?:[,.'\u00a0\u202f][0-9]{3})+|[0-9]+(?:\.0)?"
_WORD_FIRST = regex.compile(rf"\s*(?P<word>\S+?)(?:[ \t]+|[,;])(?P<count>{_COUNT})\s*")
_COUNT_FIRST = regex.compile(rf"\s*(?P<count>{_COUNT})(?:[ \t]+|[,;])(?P<word>\S+)\s*")


def parse_count(text: str) -> int | None:
    """A whole number, perhaps with thousands marked."""
    if not (text.isascii() and text.isdigit()):
        if not regex.fullmatch(_COUNT, text := text.strip()):
            return None
        text = regex.sub(r"\.0$|\D", "", text)
    return int(text) if len(text) < 20 and int(text) <= size_limits.COUNT else None


def _share(pattern: regex.Pattern[str], file: InputFile) -> float:
    return sum(pattern.fullmatch(line[:2000]) is not None for line in file.head) / max(1, len(file.head))


def recognises(file: InputFile) -> bool:
    return max(_share(_WORD_FIRST, file), _share(_COUNT_FIRST, file)) > 0.6


def read(file: InputFile) -> Iterator[TextLine]:
    word_first = _share(_WORD_FIRST, file) >= _share(_COUNT_FIRST, file)
    pattern, started = _WORD_FIRST if word_first else _COUNT_FIRST, False
    for number, line in file.lines():
        word, _, figure = line.rpartition(" ")
        if not (word_first and word and figure.isdecimal()):
            entry = pattern.fullmatch(line[:2000])
            word, figure = (entry["word"], entry["count"]) if entry else ("", "")
        if (count := parse_count(figure)) is not None:
            started = True
            if count:
                yield TextLine(word, count, is_word_count=True)
        elif not started and number <= 5 and len(file.head) > 1:
            file.tally.drop("title_lines")
        else:
            file.skip(f"{shown(line)} is not a word and its count", "Write it as in: hello 25.", number)
