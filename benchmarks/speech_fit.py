"""The kit's speech by language, and fitting the figures of borrowed timings on it."""

import csv
import json
from collections import defaultdict
from functools import cache
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.process import shipped_path
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source
from duplex_vocab.measure.estimate import (
    SpeechFit,
    WordDurations,
    common_rows,
    fit_paces,
    fit_spread,
    own_pace,
)
from duplex_vocab.measure.frames import FrameCounter
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import (
    SplitSettings,
    character_counts,
    forget_timings,
    grouped_table,
    split_table,
)
from duplex_vocab.measure.word_table import Split, Status
from duplex_vocab.text.languages import resolve_language
from kit_speech import corpus, kit

CONVERSATION, NARRATIVE, READ = "conversation", "fieldwork", "read"
_CONVERSATIONAL = ("de", "en", "fr", "hi", "is", "ko", "pcm", "pl")
# The open build is compared on these, so they test the fit and never enter it.
_OUTSIDE = ("de.engineeringkiosk", "hi.youtube", "ja.jsut_derived")


class Speech(NamedTuple):
    streams: list[Stream]
    style: str
    # The splits that the fit may see.
    fitted: tuple[Split, ...]


def _doreco_streams(path):
    for record in map(json.loads, path.read_text("utf-8").splitlines()):
        # Evenki has seven placeholders at the time -1.
        words = [tuple(word) for word in record["words"] if word[1] >= 0]
        yield Stream(record["recording"], record["language"], words, record["speaker"])


@cache
def timed_speech() -> dict[str, Speech]:
    """By language code, or by Glottocode for DoReCo."""
    streams = defaultdict(list)
    for path in sorted(shipped_path("data_manifests", "open").glob("*.toml")):
        for source in load_manifest(path):
            if source.role == "timings":
                streams[source.language] += read_source(source, fetch(source), Tally())
    fitted = dict.fromkeys(streams, (Split.TRAIN,))
    streams |= {name.partition(".")[0]: corpus(name) for name in _OUTSIDE}
    return {
        code: Speech(streams[code], CONVERSATION if code in _CONVERSATIONAL else READ, fitted.get(code, ()))
        for code in sorted(streams)
    } | {
        path.stem: Speech(list(_doreco_streams(path)), NARRATIVE, tuple(Split))
        for path in sorted((kit() / "doreco").glob("*.jsonl"))
    }


@cache
def _read_paces():
    with (kit() / "durations.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    # Common Voice 6.1 files Cantonese under zh-HK.
    return fit_paces(
        (resolve_language(row["language"].replace("zh-HK", "yue")), row["sentence"], float(row["speech_s"]))
        for row in rows
    )


@cache
def _durations(name: str) -> tuple[WordDurations, float]:
    """The words that the fit may see, and their pace over the language's pace when read."""
    speech, splits = timed_speech()[name], SplitSettings()
    table, _ = grouped_table(FrameCounter(Rule(frame_ms=1), Tally()).add_all(speech.streams), splits)
    table = split_table(table, splits)
    table = table.take(np.flatnonzero(np.isin(table.split, speech.fitted)))
    pace, timed = own_pace(forget_timings(table, 1, in_order=True)), table.status <= Status.TOO_FAST
    durations = WordDurations(
        character_counts(table)[timed] * pace, table.frames[timed], common_rows(table)[timed]
    )
    return durations, pace / _read_paces().usual(resolve_language(speech.streams[0].language), table)


def fit_speech(left_out: str | None = None) -> SpeechFit:
    speech = {name: each for name, each in timed_speech().items() if each.fitted and name != left_out}
    # Conversation is faster than the telling of stories; each kind of spontaneous speech counts for half.
    factors = [
        median(_durations(name)[1] for name in speech if speech[name].style == style)
        for style in (CONVERSATION, NARRATIVE)
    ]
    return SpeechFit(
        paces=_read_paces(),
        conversation_factor=round(geometric_mean(factors), 3),
        spread=fit_spread([_durations(name)[0] for name in speech]),
    )
