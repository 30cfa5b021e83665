"""The cut-rate rule: how timed words get their frames, and which are counted. The defaults are PolyPlex's."""

from array import array
from collections.abc import Iterable
from dataclasses import replace
from struct import pack
from typing import Literal, Self

import numpy as np
from pydantic import Field

from duplex_vocab.core.records import Stream
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.word_table import COLUMNS, ENDLESS, Array, Numbering, Status, WordTable
from duplex_vocab.text.languages import is_unspaced_character
from duplex_vocab.text.words import is_unspaced_stream, is_word, nfc, strip_punctuation

Encoding = Literal["running", "per_word"]

# Streams are converted many at a time: numpy is slow on short ones, and a whole corpus is large.
_BATCH_WORDS = 200_000


class Filters(Settings):
    loss_limit: float | None = Field(None, gt=0)
    """Drop streams with a higher alignment loss. Unset, each record's own `loss_limit` holds."""
    crowded_ms: int = Field(20, ge=0)
    """Neighbouring onsets closer than this are crowded."""
    crowded_share: float = Field(0.1, ge=0, le=1)
    """Drop streams with a larger share of crowded onsets: they were not aligned."""
    min_ms_per_character: float = Field(30, ge=0)
    """A word with a shorter span or gap is an alignment error, and is not counted."""


class Framing(Settings):
    frame_ms: int = Field(80, ge=1, le=60_000)
    """Milliseconds a frame. The model writes one text token in each."""
    encoding: Encoding = "running"
    """How a trainer encodes scripts without spaces: `running` text at once, or `per_word`."""


class Rule(Framing, Filters):
    """Everything that the cut rate of given timings and tokens depends on."""


def is_over_loss_limit(stream: Stream, limit: float | None, tally: Tally) -> bool:
    """Without a `limit`, the record's own holds."""
    if stream.loss is None:
        return False
    limit = stream.loss_limit if limit is None else limit
    if limit is None:
        tally.warn(
            "Some streams have an alignment loss but no limit for it, so they were all kept. "
            "Set a loss limit, or find one with `duplex-vocab calibrate`."
        )
    return limit is not None and stream.loss > limit


class _Forms(dict[str, int]):
    """Numbers each entry by its normalized word, or -1 if it is no word."""

    def __init__(self) -> None:
        self.words = Numbering()
        self.length = array("i")
        self.opens_unspaced = array("b")
        self.closes_unspaced = array("b")

    def __missing__(self, entry: str) -> int:
        word = nfc(entry).strip()
        self[entry] = number = self.words[word] if is_word(word) else -1
        if number == len(self.length):
            self.length.append(len(strip_punctuation(word)))
            self.opens_unspaced.append(is_unspaced_character(word[0]))
            self.closes_unspaced.append(is_unspaced_character(word[-1]))
        return number


class FrameCounter:
    """Collects streams into a `WordTable` that has one row a word, in spoken order."""

    def __init__(self, rule: Rule, tally: Tally) -> None:
        self.rule, self.tally = rule, tally
        self.non_words = 0
        self.zero_length_words = 0
        self.transcribed_words = 0
        self.has_losses = False
        self._forms = _Forms()
        self._recordings = Numbering()
        # A clock is a recording's, or that of one clip among many that share a recording's name.
        self._clocks = Numbering()
        self._recording_of_clock = array("i")
        self._latest: dict[tuple[str, str | None], tuple[int, float]] = {}
        self._batches: list[dict[str, Array]] = []
        self._start_batch()

    def _start_batch(self) -> None:
        self._word, self._start, self._end = array("i"), array("d"), array("d")
        self._streams: list[tuple[int, int, bool, bool]] = []

    def add(self, stream: Stream) -> None:
        if not stream.words:
            return
        entries, starts, ends = zip(*stream.words, strict=True)
        # Packing a whole stream is twice as fast as `extend`, which converts number by number.
        self._word.frombytes(pack(f"{len(entries)}i", *map(self._forms.__getitem__, entries)))
        self._start.frombytes(pack(f"{len(entries)}d", *starts))
        self._end.frombytes(pack(f"{len(entries)}d", *ends))
        clock = self._clock(stream)
        high_loss = is_over_loss_limit(stream, self.rule.loss_limit, self.tally)
        self._streams.append((len(entries), clock, high_loss, is_unspaced_stream(stream)))
        self.has_losses |= stream.loss is not None
        if stream.extra.get("transcribed"):
            self.transcribed_words += sum(self._forms[entry] >= 0 for entry in entries)
        if len(self._word) >= _BATCH_WORDS:
            self._finish_batch()

    def add_all(self, streams: Iterable[Stream]) -> Self:
        for stream in streams:
            self.add(stream)
        return self

    def _clock(self, stream: Stream) -> int:
        """A clip that is not named shows itself by starting before its speaker's last word."""
        restarts, latest = self._latest.get(key := (stream.recording, stream.speaker), (0, 0.0))
        restarts += stream.words[0][1] < latest
        self._latest[key] = (restarts, stream.words[-1][1])
        clip = stream.extra.get("clip") or restarts
        clock = self._clocks[f"{stream.recording}/{clip}" if clip else stream.recording]
        if clock == len(self._recording_of_clock):
            self._recording_of_clock.append(self._recordings[stream.recording])
        return clock

    def _finish_batch(self) -> None:
        sizes, clocks, high_loss, unspaced = np.array(self._streams, np.int64).reshape(-1, 4).T
        stream = np.repeat(np.arange(len(sizes)), sizes)
        word = np.array(self._word, np.int32)
        onset, end = (np.rint(np.array(times) * 1000).astype(np.int64) for times in (self._start, self._end))
        self._start_batch()

        order = np.lexsort([onset, stream])
        order = order[word[order] >= 0]
        self.non_words += len(word) - len(order)
        stream, word, onset, end = stream[order], word[order], onset[order], end[order]
        self.zero_length_words += int((end <= onset).sum())

        rule, forms = self.rule, self._forms
        is_last = np.diff(stream, append=-1) != 0
        gap = np.diff(onset, append=0)
        pairs = np.bincount(stream[~is_last], minlength=len(sizes))
        close_pairs = np.bincount(stream[~is_last & (gap < rule.crowded_ms)], minlength=len(sizes))
        crowded = close_pairs / np.maximum(pairs, 1) > rule.crowded_share
        too_fast = np.minimum(gap, end - onset) < rule.min_ms_per_character * np.array(forms.length)[word]
        touches = np.array(forms.opens_unspaced, bool)[word]
        touches |= np.roll(np.array(forms.closes_unspaced, bool)[word], 1)
        status = np.select(
            [is_last, high_loss[stream] > 0, crowded[stream], too_fast],
            [Status.LAST, Status.HIGH_LOSS, Status.CROWDED, Status.TOO_FAST],
            Status.KEPT,
        )
        frames = np.minimum(np.diff(onset // rule.frame_ms, append=0), ENDLESS)
        batch = {
            "word": word,
            "frames": np.where(is_last, ENDLESS, frames),
            "status": status,
            "group": clocks[stream],
            "joined": touches & (unspaced[stream] > 0) & ~np.roll(is_last, 1),
        }
        batch = {name: column.astype(COLUMNS[name]) for name, column in batch.items()}
        self._batches.append(batch | {"onset_ms": onset})

    @property
    def recordings(self) -> list[str]:
        return list(self._recordings)

    def table(self, stretch_seconds: int | None = None) -> WordTable:
        """The words so far, grouped by recording or else by stretches of this length."""
        self._finish_batch()
        columns = {
            name: np.concatenate([batch[name] for batch in self._batches]) for name in self._batches[0]
        }
        onset_ms = columns.pop("onset_ms")
        table = replace(
            WordTable.of(list(self._forms.words), list(self._clocks), **columns), onset_ms=onset_ms
        )
        if stretch_seconds is None:
            group = np.array(self._recording_of_clock, np.int32)[table.group]
            return replace(table, groups=self.recordings, group=group)
        keys, stretch = np.unique(
            (table.group.astype(np.int64) << 32) + onset_ms // (1000 * stretch_seconds), return_inverse=True
        )
        names = [
            f"{table.groups[key >> 32]}@{(key & 0xFFFFFFFF) * stretch_seconds}s" for key in keys.tolist()
        ]
        return replace(table, groups=names, group=stretch.astype(np.int32))


def filtered_words(table: WordTable) -> dict[str, int]:
    """How many words each filter keeps out of the cut rate."""
    reasons = {
        "words_too_fast": Status.TOO_FAST,
        "words_in_high_loss_streams": Status.HIGH_LOSS,
        "words_in_crowded_streams": Status.CROWDED,
        "words_last_in_stream": Status.LAST,
    }
    return {reason: table.total(status) for reason, status in reasons.items()}
