"""The turns of a plain transcript, where labels such as `Agent:` name the speakers."""

from collections import Counter

import regex

from duplex_vocab.core.records import Segment
from duplex_vocab.core.tally import Tally

# A name is one word, or up to three that do not begin in lower case. A time may stand before or after it.
_TIME = r"[\[(]?\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?[\])]?"
_WORD = r"[\p{L}\p{N}][\w.'’#-]{0,19}"
_NAME = rf"(?=\p{{L}})(?:(?!\p{{Ll}}){_WORD}(?: (?!\p{{Ll}}){_WORD}){{1,2}}|{_WORD}(?: \d{{1,3}})?)"
_LABEL = rf"(?:{_TIME}\h*)?[\[*]{{0,2}}(?<name>{_NAME})[\]*]{{0,2}}\h*(?:{_TIME})?(?:：|:(?!\d\d|/))\*{{0,2}}"
_AT_LINE_START = regex.compile(rf"(?m)^\h*{_LABEL}")
_AFTER_SENTENCE = regex.compile(rf"(?<=\p{{Sentence_Terminal}}\h*+){_LABEL}")
_SURELY_A_SPEAKER = regex.compile(
    r"\p{Lu}\d*|(?i:agent|caller|customer|interviewe[er]|operator|user|speaker|spk)(?:[ _-]?(?:\d+|\p{Lu}))?"
)
_HEADING_LINES = 3


def split_turns(text: str, tally: Tally) -> list[Segment]:
    """One segment for each turn; for prose, in which a colon is only punctuation, one for the whole text."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    text = "\n".join(lines)
    opening = list(_AT_LINE_START.finditer(text))
    inline = list(_AFTER_SENTENCE.finditer(text))
    counts = Counter(label["name"] for label in opening)
    # Where most lines have a label, one that occurs only once is a speaker too.
    least = 1 if len(opening) > max(1, 0.7 * len(lines)) else 2

    def is_speaker(name: str) -> bool:
        return counts[name] >= least or bool(_SURELY_A_SPEAKER.fullmatch(name))

    labels: list[regex.Match[str]] = []
    for label in sorted(opening + inline, key=lambda each: each.start()):
        if is_speaker(label["name"]) and (not labels or label.start() >= labels[-1].end()):
            labels.append(label)
    if not labels or text.count("\n", 0, labels[0].start()) > _HEADING_LINES:
        return [Segment(" ".join(text.split()))]
    tally.drop("speaker_labels", len(labels))
    ends = [label.start() for label in labels] + [len(text)]
    turns: list[tuple[str | None, str]] = [(None, text[: ends[0]])]
    turns += [(label["name"], text[label.end() : end]) for label, end in zip(labels, ends[1:], strict=True)]
    return [Segment(" ".join(said.split()), speaker=speaker) for speaker, said in turns if said.strip()]
