"""Captions with a time for each word: inside the line, as YouTube's automatic ones have, or a cue a word."""

from collections.abc import Iterator

import regex

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.cleaning import without_markup
from duplex_vocab.corpora.fragments import marked_by
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.sheets import clock_seconds
from duplex_vocab.corpora.subtitles import STAMP, Cue, has_cues, read_cues, take_speaker, unrolled
from duplex_vocab.corpora.timings.collector import Collector


def recognises(file: InputFile) -> bool:
    return has_cues(file)


def _said(text: str, file: InputFile) -> str:
    said, tags = without_markup(regex.sub(r"</?c[^<>]*>", "", text), file.options.reserve)
    file.tally.drop("tags", tags)
    return said.replace(">>", " ")


def _timed_parts(cue: Cue, stamped: bool) -> list[tuple[str, float, float | None]]:
    if cue.entries:
        return list(cue.entries)
    parts = STAMP.split(" ".join(cue.lines))
    starts = [cue.start_s, *map(clock_seconds, parts[1::2])]
    return [
        (part, start, None if stamped else cue.end_s) for part, start in zip(parts[::2], starts, strict=True)
    ]


def read(file: InputFile) -> Iterator[Stream]:
    cues = read_cues(file)
    speakers = {cue.number: take_speaker(cue) for cue in cues}
    cues = unrolled(cues, file)
    texts = [" ".join(cue.lines) for cue in cues]
    stamped = any(map(STAMP.search, texts))
    by_line = stamped or any(cue.entries for cue in cues)
    if not by_line and 2 * sum(len(text.split()) > 1 for text in texts) > len(texts):
        mend = (
            "Put them beside their audio and run `duplex-vocab align`, or use YouTube's automatic captions."
        )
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
    yield from words.streams()
