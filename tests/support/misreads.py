"""Invented timings, written as tools write them, and what reading them gives."""

import json
import random
from pathlib import Path
from typing import NamedTuple

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_timings
from support.corpus_samples import write

CASES = Path(__file__).parents[1] / "corpora/cases"
RUSSIAN = "мы вчера долго гуляли по старому городу и говорили обо всём"


class Result(NamedTuple):
    streams: list
    tally: Tally

    @property
    def words(self):
        return [word for stream in self.streams for word in stream.words]

    @property
    def text(self):
        return " ".join(word[0] for word in self.words)

    @property
    def told(self):
        return " ".join(self.tally.warnings)


def read(path, **options):
    tally = Tally()
    return Result(list(read_timings(path, ReadOptions(**options), tally)), tally)


def read_content(folder, name, content, **options):
    return read(write(folder, name, content if isinstance(content, str) else json.dumps(content)), **options)


def timed(entries, start=0.13, seed=0):
    """The entries one after another, at an uneven pace."""
    draw, words = random.Random(seed), []
    for entry in entries:
        end = round(start + draw.uniform(0.15, 0.5), 3)
        words.append((entry, start, end))
        start = round(end + draw.choice([0, 0, 0.04, 0.3]), 3)
    return words


def talk(length=60, start=0.13, seed=0, text=RUSSIAN):
    return timed(random.Random(seed).choices(text.split(), k=length), start, seed)


def as_objects(words, **more):
    return [{"word": text, "start": start, "end": end} | more for text, start, end in words]


def as_ctm(words, recording="r", channel="1"):
    return "".join(f"{recording} {channel} {s:.3f} {e - s:.3f} {text}\n" for text, s, e in words)


def as_srt(words):
    return "\n".join(
        f"1\n0:{s // 60:02.0f}:{s % 60:06.3f} --> 0:{e // 60:02.0f}:{e % 60:06.3f}\n{text}\n"
        for text, s, e in words
    )


def as_textgrid(*tiers):
    head = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n99\n<exists>\n{len(tiers)}\n'
    return head + "".join(
        f'"IntervalTier"\n"{name}"\n0\n99\n{len(words)}\n'
        + "".join(f'{s}\n{e}\n"{w}"\n' for w, s, e in words)
        for name, words in tiers
    )


# One stream of words in formats that are read in different ways.
WRITERS = {
    "native.jsonl": lambda words: json.dumps({"recording": "r", "words": words}),
    "table.csv": lambda words: "start,end,word\n" + "".join(f'{s},{e},"{w}"\n' for w, s, e in words),
    "whisper.json": lambda words: json.dumps({"segments": [{"words": as_objects(words)}]}),
    "moshi.json": lambda words: json.dumps({"alignments": [[w, [s, e], "A"] for w, s, e in words]}),
}
