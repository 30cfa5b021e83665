"""Finding copies of a recording, though re-encoded, resampled, trimmed or with swapped channels.

A fingerprint describes the loudest moments, each by a key of 32 bits for how the spectrum moves around it.
Copies share many keys at one offset in time. Sorting all keys finds them without comparing every pair.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from duplex_vocab.align.levels import BAND_EDGES, total
from duplex_vocab.align.voices import Voices

# A fingerprint's first entry holds the recording's length in steps, and whether its channels differ.
_ENTRY = np.dtype([("step", "<u4"), ("key", "<u4")])
_MOMENTS = 128
# In steps: the least distance between moments, and where a key looks around its moment.
_APART, _AROUND = 4, np.array([-6, -3, 0, 3, 6])
# Telephone lines lose what is lower, and codecs what is this much fainter than the moment.
_LOWEST_HERTZ, _DEPTH_DB = 300, 30
_FEWEST_MATCHES, _SLACK_STEPS = 4, 2
# Many recordings may hold one key, as of a greeting. Each is paired with only this many of the others.
_NEIGHBOURS = 3
# Copies of about one length are equally good.
_SAME_LENGTH_STEPS = 32

Entries = npt.NDArray[Any]


def fingerprint(voices: Voices) -> bytes:
    from scipy.ndimage import gaussian_filter1d, maximum_filter1d

    levels = voices.levels.bands[:, :, BAND_EDGES[:-1] >= _LOWEST_HERTZ]
    # Neighbouring bands and all channels are added up, so the order of the channels does not matter.
    bands = np.stack([total(np.hstack(levels[:, :, at : at + 2])) for at in range(0, levels.shape[2], 2)])
    loudness = gaussian_filter1d(total(bands.T), 1)
    # The peaks of a long recording are among those of any part of it, whose reach is shorter.
    reach = max(_APART, len(loudness) // (2 * _MOMENTS))
    is_peak = loudness == maximum_filter1d(loudness, 2 * reach + 1)
    is_peak &= loudness > np.percentile(loudness, 99) - _DEPTH_DB
    is_peak &= np.any(
        [voices.levels.active(each).any(axis=1) for each in range(voices.channel_count)], axis=0
    )
    peaks = 1 + np.flatnonzero(is_peak[1:-1] & (loudness[1:-1] > loudness[:-2]))
    # A trimmed copy has its steps elsewhere, so the top of each peak is found between them.
    before, top, after = (loudness[peaks + shift] for shift in (-1, 0, 1))
    times = (peaks + (before - after) / (2 * (before - top + after - top)))[:, None] + _AROUND
    steps = np.arange(len(loudness))
    around = np.stack([np.interp(times, steps, band) for band in bands], axis=2)
    around = np.maximum(around, top[:, None, None] - _DEPTH_DB)
    bits = np.diff(np.diff(around, axis=1), axis=2) > 0.01
    keys = np.packbits(bits.reshape(len(peaks), 32), axis=1).view("<u4").ravel()
    # A beep's key comes again and again, and tells nothing.
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    once = np.sort(first[counts == 1])
    entries = [(len(loudness), int(voices.channels_differ())), *zip(peaks[once], keys[once], strict=True)]
    return np.array(entries, _ENTRY).tobytes()


def find_copies(fingerprints: Sequence[bytes]) -> dict[int, int]:
    """For the index of each copy, that of the one to keep: two speakers' channels, the longest, the first."""
    from scipy.cluster.hierarchy import DisjointSet

    entries = [np.frombuffer(each, _ENTRY) for each in fingerprints]
    groups = DisjointSet()
    for one, other in _candidates(entries):
        if _is_copy(entries[one][1:], entries[other][1:]):
            groups.add(one)
            groups.add(other)
            groups.merge(one, other)
    originals = {}
    for group in groups.subsets():
        has_channels, length = max(
            (entries[index][0]["key"], int(entries[index][0]["step"])) for index in group
        )
        original = min(
            index
            for index in group
            if entries[index][0]["key"] == has_channels
            and entries[index][0]["step"] > length - _SAME_LENGTH_STEPS
        )
        originals |= dict.fromkeys(group - {original}, original)
    return dict(sorted(originals.items()))


def _candidates(entries: list[Entries]) -> Iterator[tuple[int, int]]:
    """The pairs of recordings that share several keys."""
    tagged, at = np.empty(sum(len(each) - 1 for each in entries), np.uint64), 0
    for index, each in enumerate(entries):
        tagged[at : at + len(each) - 1] = each["key"][1:].astype(np.uint64) << 32 | index
        at += len(each) - 1
    tagged.sort()
    owners, keys = tagged.astype("<u8", copy=False).view("<u4").reshape(-1, 2).T
    pairs = []
    for distance in range(1, _NEIGHBOURS + 1):
        alike = np.flatnonzero(keys[distance:] == keys[:-distance])
        pairs.append(owners[alike].astype(np.int64) * len(entries) + owners[alike + distance])
    codes, counts = np.unique(np.concatenate(pairs), return_counts=True)
    return (divmod(code, len(entries)) for code in codes[counts >= _FEWEST_MATCHES - 1].tolist())


def _is_copy(one: Entries, other: Entries) -> bool:
    """Whether matches run through half of the shorter or more. A shared greeting or jingle does not."""
    _, ours, theirs = np.intersect1d(one["key"], other["key"], assume_unique=True, return_indices=True)
    steps, other_steps = one["step"].astype(int), other["step"].astype(int)
    offsets = steps[ours] - other_steps[theirs]
    agree = np.abs(offsets[:, None] - offsets) <= _SLACK_STEPS
    likeliest = agree.sum(axis=1).argmax()
    matches, other_steps = np.sort(steps[ours][agree[likeliest]]), other_steps + offsets[likeliest]
    first, last = min((steps[[0, -1]], other_steps[[0, -1]]), key=np.ptp)
    longest_gap = np.diff([first, *matches, last]).max()
    return len(matches) >= _FEWEST_MATCHES and bool(longest_gap < (last - first) / 2)
