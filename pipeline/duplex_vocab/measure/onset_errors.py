"""How far timings lie from reference boundaries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

import numpy as np
import regex

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream, Word, clip_name
from duplex_vocab.core.stored import TIMING_SCORES
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.rule import FrameCounter, Rule
from duplex_vocab.measure.word_table import Status
from duplex_vocab.text.words import is_word, nfc

TOLERANCES_MS = (20, 40, 80)
_PAUSE_MS = 200
_UNSPOKEN = regex.compile(r"[^\p{L}\p{M}\p{N}]+")

# Each speaker's words, for one audio file.
BySpeaker = dict[str | None, list[Word]]


def score_timings(streams: Sequence[Stream], reference: Sequence[Stream]) -> dict[str, Any]:
    """Errors are in milliseconds, positive when late. Words that have no partner are counted, not scored."""
    ours, theirs = _by_audio_file(streams), _by_audio_file(reference)
    partners = _pair_files(list(ours), list(theirs))
    onsets, ends, after_pause = [], [], []
    for name, partner in partners.items():
        for words, true_words in _pair_voices(ours[name], theirs[partner]):
            for index, true_index, is_whole in match_words(words, true_words):
                (_, start, end), (_, true_start, true_end) = words[index], true_words[true_index]
                onsets.append(_ms(start) - _ms(true_start))
                after_pause.append(not true_index or _is_pause(true_words[true_index - 1], true_start))
                if is_whole and true_end > true_start:
                    ends.append(_ms(end) - _ms(true_end))
    if not onsets:
        names = f"{next(iter(ours), '')!r} here and {next(iter(theirs), '')!r} in the reference"
        problem = "No word matches one of the reference" if partners else "No recording is in the reference"
        raise InputError(
            problem, f"Recordings are paired by name, such as {names}; then words by their text."
        )
    errors = np.abs(onsets)
    return {
        **TIMING_SCORES.stamp,
        "recordings": len(partners),
        "words": len(onsets),
        "unmatched_words": _count(ours) - len(onsets),
        "unmatched_reference_words": _count(theirs) - len(onsets),
        "mean_onset_error_ms": float(errors.mean()),
        "median_onset_error_ms": float(np.median(errors)),
        "onset_bias_ms": float(np.mean(onsets)),
        "median_onset_bias_ms": float(np.median(onsets)),
        **{f"within_{tolerance}_ms": float((errors <= tolerance).mean()) for tolerance in TOLERANCES_MS},
        "onset_error_after_pause_ms": float(errors[after_pause].mean()) if any(after_pause) else None,
        "mean_end_error_ms": float(np.abs(ends).mean()) if ends else None,
        "short_words": short_share(s for s in streams if clip_name(s) in partners),
        "reference_short_words": short_share(_only(reference, set(partners.values()))),
    }


def short_share(streams: Iterable[Stream]) -> float | None:
    """Of the words that count in the cut rate, whatever their loss, the share with under two frames."""
    unjudged = (Stream(stream.recording, stream.language, stream.words) for stream in streams)
    table = FrameCounter(Rule.of(), Tally()).add_all(unjudged).table()
    kept = table.status == Status.KEPT
    return float(np.average(table.frames[kept] < 2, weights=table.count[kept])) if kept.any() else None


def match_words(words: Sequence[Word], others: Sequence[Word]) -> Iterator[tuple[int, int, bool]]:
    """Pairs of words that begin at the same place of the same text, and whether they also end together.

    Case and punctuation are ignored. Text that is split differently, as Japanese often is, pairs by letter.
    """
    ours, theirs = ([_UNSPOKEN.sub("", nfc(text).casefold()) for text, _, _ in ws] for ws in (words, others))
    if "".join(ours) == "".join(theirs):
        yield from _match_letters(ours, theirs)
        return
    for kind, first, stop, other_first, other_stop in SequenceMatcher(
        None, ours, theirs, False
    ).get_opcodes():
        if kind in ("equal", "replace"):
            for index, other, is_whole in _match_letters(ours[first:stop], theirs[other_first:other_stop]):
                yield first + index, other_first + other, is_whole


def _match_letters(ours: list[str], theirs: list[str]) -> Iterator[tuple[int, int, bool]]:
    if "".join(ours) != "".join(theirs):
        return
    starts = {place: index for index, place in enumerate(accumulate(map(len, theirs[:-1]), initial=0))}
    for index, place in enumerate(accumulate(map(len, ours[:-1]), initial=0)):
        if place in starts and ours and theirs:
            yield index, starts[place], ours[index] == theirs[starts[place]]


def _ms(seconds: float) -> int:
    return round(seconds * 1000)


def _is_pause(previous: Word, start: float) -> bool:
    """A reference of onsets alone shows no pauses."""
    return previous[2] > previous[1] and _ms(start) - _ms(previous[2]) >= _PAUSE_MS


def _only(streams: Iterable[Stream], names: set[str]) -> Iterator[Stream]:
    return (stream for stream in streams if clip_name(stream) in names)


def _by_audio_file(streams: Iterable[Stream]) -> dict[str, BySpeaker]:
    files: dict[str, BySpeaker] = defaultdict(lambda: defaultdict(list))
    for stream in streams:
        files[clip_name(stream)][stream.speaker] += [word for word in stream.words if is_word(word[0])]
    return files


def _count(files: dict[str, BySpeaker]) -> int:
    return sum(len(words) for voices in files.values() for words in voices.values())


def _pair_files(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """By name, or else by the name's last part where that is unique on both sides."""

    def by_stem(names: list[str]) -> dict[str, str]:
        uses = Counter(name.rpartition("/")[2] for name in names)
        return {stem: name for name in names if uses[stem := name.rpartition("/")[2]] == 1}

    other_stems = by_stem(theirs)
    pairs = {name: other_stems[stem] for stem, name in by_stem(ours).items() if stem in other_stems}
    return pairs | {name: name for name in sorted(set(ours) & set(theirs))}


def _pair_voices(ours: BySpeaker, theirs: BySpeaker) -> Iterator[tuple[list[Word], list[Word]]]:
    """Speaker by speaker if both sides name the same ones, since overlapping speech interleaves by chance."""

    def in_order(voices: Iterable[list[Word]]) -> list[Word]:
        return sorted((word for words in voices for word in words), key=lambda word: word[1])

    if ours.keys() == theirs.keys():
        yield from ((in_order([ours[speaker]]), in_order([theirs[speaker]])) for speaker in ours)
    else:
        yield in_order(ours.values()), in_order(theirs.values())
