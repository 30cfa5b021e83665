"""The kit's speech by language, and fitting the figures of borrowed timings on it."""

import csv
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_source
from duplex_vocab.measure.estimate import (
    Paces,
    SpeechFit,
    Spread,
    character_counts,
    common_rows,
    forget_timings,
    own_pace,
)
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.splits import SplitSettings, grouped_table, split_table
from duplex_vocab.measure.word_table import Array, Split, Status
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.words import is_word, nfc, strip_punctuation
from kit_speech import corpus, kit

CONVERSATION, NARRATIVE, READ = "conversation", "fieldwork", "read"
_CONVERSATIONAL = ("de", "en", "fr", "hi", "is", "ko", "pcm", "pl")
# The open build is compared on these, so they test the fit and never enter it.
_OUTSIDE = ("de.engineeringkiosk", "hi.youtube", "ja.jsut_derived")

_BAND_EDGES_MS = [110, 160, 220, 300, 400, 520, 680, 900]
_QUANTILES = 500
# A language has a say in a band only with this many words in it, and a band needs this many languages.
_ENOUGH_WORDS, _ENOUGH_LANGUAGES = 100, 3


class WordDurations(NamedTuple):
    """One language's timed words."""

    expected_ms: Array
    real_ms: Array
    common: Array


def fit_paces(utterances: Iterable[tuple[Language, str, float]]) -> Paces:
    """Medians over (language, text, seconds of speech)."""
    paces: dict[Language, list[float]] = defaultdict(list)
    decomposed: dict[Language, list[float]] = defaultdict(list)
    for language, text, seconds in utterances:
        characters = "".join(strip_punctuation(word) for word in nfc(text).split() if is_word(word))
        if language.unspaced:
            characters = "".join(map(strip_punctuation, characters))
        if characters:
            paces[language].append(1000 * seconds / len(characters))
            decomposed[language].append(1000 * seconds / len(unicodedata.normalize("NFD", characters)))
    by_script: dict[str, list[float]] = defaultdict(list)
    for language, values in paces.items():
        by_script[language.script].append(median(values))
    return Paces(
        languages={language.code: round(median(values), 1) for language, values in paces.items()},
        scripts={script: round(median(values), 1) for script, values in by_script.items()},
        decomposed=round(median(map(median, decomposed.values())), 1),
    )


def _typical_ratios(languages: list[WordDurations], common: bool) -> list[list[float]]:
    """Each quantile is the median over languages.

    Cuts come from the shortest durations, and pooled words would owe those to the worst aligner.
    """
    bands, levels = [], (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    words = [
        (np.searchsorted(_BAND_EDGES_MS, expected[rows]), real[rows] / expected[rows])
        for expected, real, is_common in languages
        for rows in [is_common == common]
    ]
    for band in range(len(_BAND_EDGES_MS) + 1):
        parts = [ratios[bands_of == band] for bands_of, ratios in words]
        enough = [part for part in parts if len(part) >= _ENOUGH_WORDS]
        if len(enough) < _ENOUGH_LANGUAGES:
            if common:
                break
            enough = [np.concatenate(parts)]
        quantiles = [np.sort(part)[(levels * len(part)).astype(int)] for part in enough]
        bands.append(np.median(quantiles, axis=0).round(3).tolist())
    return bands


def fit_spread(languages: list[WordDurations]) -> Spread:
    return Spread(
        band_edges_ms=list(_BAND_EDGES_MS),
        ratios=_typical_ratios(languages, common=False),
        common_ratios=_typical_ratios(languages, common=True),
    )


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
