"""Finding copies of a recording, though re-encoded, resampled, trimmed or with swapped channels.

A fingerprint describes the loudest moments, each by a key of 32 bits for how the spectrum moves around it.
Copies share many keys at one offset in time. Sorting all keys finds them without comparing every pair.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import numpy.typing as npt

from duplex_vocab.align.levels import BAND_EDGES, Decibels, Levels, total
from duplex_vocab.align.voices import Voices

# A fingerprint is a header and its moments. The hash finds exact copies that are too short to have keys.
_HEADER = np.dtype([("has_channels", "<u4"), ("steps", "<u4"), ("hash", "S8")])
_MOMENT = np.dtype([("step", "<u4"), ("key", "<u4")])
_MOMENTS = 128
# In steps: the least distance between moments, and where a key looks around its moment.
_APART, _AROUND, _SMOOTHING_STEPS = 4, np.arange(-32, 33, 2), 1.5
# A moment lies this near the loudest. Codecs lose what lies deeper under it, and telephones what is lower.
_PEAK_DB, _DEPTH_DB, _LOWEST_HERTZ = 20, 35, 300
_FEWEST_MATCHES, _SLACK_STEPS = 4, 2
# Many recordings may hold one key, as of a greeting. Each is paired with only this many of the others.
_NEIGHBOURS, _COUNTED_AT_ONCE = 6, 2000
# Copies of about one length are equally good.
_SAME_LENGTH_STEPS = 32

Moments = npt.NDArray[Any]


def fingerprint(voices: Voices) -> bytes:
    from scipy.fft import dctn

    bands = _smooth_bands(voices.levels)
    times, heights = _peaks(total(bands.T))
    around = [np.interp(times[:, None] + _AROUND, np.arange(len(band)), band) for band in bands]
    patches = np.maximum(np.stack(around, axis=2), heights[:, None, None] - _DEPTH_DB)
    # The slowest changes in time, of the broadest shapes in frequency. A constant gain or filter has none.
    changes = dctn(patches, axes=(1, 2))[:, 1:12, :3].reshape(-1, 33)[:, :32]
    keys = np.packbits(changes > 0.01, axis=1).view("<u4").ravel()
    # A beep's key comes again and again, and tells nothing.
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    once = np.sort(first[counts == 1])
    header = voices.channels_differ(), voices.levels.steps, sha256(bands.tobytes()).digest()[:8]
    moments = list(zip(times[once].round().astype(int), keys[once], strict=True))
    return np.array(header, _HEADER).tobytes() + np.array(moments, _MOMENT).tobytes()


def _smooth_bands(levels: Levels) -> Decibels:
    """(bands, steps), with neighbouring bands and all channels added up, so their order does not matter."""
    from scipy.ndimage import gaussian_filter1d

    firsts = np.flatnonzero(BAND_EDGES[:-1] >= _LOWEST_HERTZ)[::2]
    powers = [(10 ** (levels.bands[:, :, first : first + 2] / 10)).sum(axis=(0, 2)) for first in firsts]
    return 10 * np.log10(gaussian_filter1d(powers, _SMOOTHING_STEPS))


def _peaks(loudness: Decibels) -> tuple[Decibels, Decibels]:
    """Their times and heights. A part of a recording has a shorter reach, so it has all of the whole's."""
    from scipy.ndimage import maximum_filter1d

    reach = max(_APART, len(loudness) // (2 * _MOMENTS))
    is_peak = loudness == maximum_filter1d(loudness, 2 * reach + 1)
    is_peak &= loudness > np.percentile(loudness, 99) - _PEAK_DB
    peaks = 1 + np.flatnonzero(is_peak[1:-1] & (loudness[1:-1] > loudness[:-2]))
    # A trimmed copy has its steps elsewhere, so the top of each peak is found between them.
    before, top, after = (loudness[peaks + shift] for shift in (-1, 0, 1))
    return peaks + (before - after) / (2 * (before - top + (after - top))), top


def find_copies(fingerprints: Sequence[bytes]) -> dict[int, int]:
    """For the index of each copy, that of the one to keep: two speakers' channels, the longest, the first."""
    from scipy.cluster.hierarchy import DisjointSet

    headers = [np.frombuffer(each, _HEADER, 1)[0].item() for each in fingerprints]
    moments = [np.frombuffer(each, _MOMENT, offset=_HEADER.itemsize) for each in fingerprints]
    groups = DisjointSet(range(len(headers)))
    first_of: dict[object, int] = {}
    for index, header in enumerate(headers):
        groups.merge(index, first_of.setdefault(header, index))
    for one, other in _candidates(moments):
        if not groups.connected(one, other) and _is_copy(moments[one], moments[other]):
            groups.merge(one, other)
    originals: dict[int, int] = {}
    for group in groups.subsets():
        has_channels, steps, _ = max(headers[index] for index in group)
        original = min(
            index for index in group if headers[index][:2] > (has_channels, steps - _SAME_LENGTH_STEPS)
        )
        originals |= dict.fromkeys(group - {original}, original)
    return dict(sorted(originals.items()))


def _candidates(moments: list[Moments]) -> list[tuple[int, int]]:
    """The pairs of recordings that share several keys."""
    tagged, at = np.empty(sum(map(len, moments)), "<u8"), 0
    for index, each in enumerate(moments):
        tagged[at : at + len(each)] = each["key"].astype(np.uint64) << 32 | index
        at += len(each)
    tagged.sort()
    owners, keys = tagged.view("<u4").reshape(-1, 2).T
    candidates = []
    # Most pairs share one key by chance, so those of a few recordings at a time are counted.
    for first in range(0, len(moments), _COUNTED_AT_ONCE):
        own = np.flatnonzero((owners >= first) & (owners < first + _COUNTED_AT_ONCE))
        pairs = []
        for distance in range(1, _NEIGHBOURS + 1):
            own = own[own + distance < len(keys)]
            own = own[keys[own] == keys[own + distance]]
            pairs.append(owners[own].astype(np.int64) * len(moments) + owners[own + distance])
        codes, counts = np.unique(np.concatenate(pairs), return_counts=True)
        candidates += [divmod(code, len(moments)) for code in codes[counts >= _FEWEST_MATCHES - 1].tolist()]
    return candidates


def _is_copy(one: Moments, other: Moments) -> bool:
    """Whether matches run through half of the shorter or more. A shared greeting or jingle does not."""
    _, ours, theirs = np.intersect1d(one["key"], other["key"], assume_unique=True, return_indices=True)
    steps, other_steps = one["step"].astype(int), other["step"].astype(int)
    offsets = steps[ours] - other_steps[theirs]
    agree = np.abs(offsets[:, None] - offsets) <= _SLACK_STEPS
    likeliest = agree.sum(axis=1).argmax()
    matches, other_steps = np.sort(steps[ours][agree[likeliest]]), other_steps + offsets[likeliest]
    shorter = min(steps, other_steps, key=np.ptp)
    # Counted in moments, since a pause can hold no match.
    gaps = np.diff(np.searchsorted(shorter, matches))
    covered = 1 + gaps[gaps <= len(shorter) / 3].sum()
    return len(matches) >= _FEWEST_MATCHES and bool(covered > len(shorter) / 2)
