"""What is decided from the sound alone, on the kit's speech: short turns, echo, channels and copies.

    python -m benchmarks.sound [sound] [turns] [echo] [stereo] [copies] [--tuning]

Thresholds were chosen on the recordings of --tuning. The default scores other recordings.
"""

import argparse
import io
import json
import time
import tracemalloc
from functools import cache
from itertools import islice

import numpy as np
import soundfile
from benchmarks.kit_speech import kit
from praatio import textgrid
from scipy.signal import fftconvolve, resample_poly

from duplex_vocab.align.voices import SAMPLE_RATE as RATE
from duplex_vocab.align.voices import Voices
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.trainset.copies import find_copies, fingerprint

_TURN_PAUSE = 0.5
_LANGUAGES = {True: ("ru", "ja", "ta"), False: ("ar", "el", "hi", "th", "zh-HK")}


def half(paths, tuning):
    return sorted(paths)[not tuning :: 2]


def turns_of(words):
    turns = []
    for start, end in sorted(words):
        if turns and start - turns[-1][1] < _TURN_PAUSE:
            turns[-1] = turns[-1][0], max(end, turns[-1][1])
        else:
            turns.append((start, end))
    return turns


@cache
def mandarin(tuning):
    """Each speaker's samples, and turns from the first annotator's words."""
    speakers = []
    for path in half(kit().glob("mandarin/*.wav"), tuning):
        grid = textgrid.openTextgrid(str(path.parent / "first" / f"{path.stem}.TextGrid"), False)
        words = [
            (each.start, each.end) for each in grid.getTier("word").entries if max(each.label) > "\u3000"
        ]
        speakers.append((decode_audio(path, RATE)[0], turns_of(words)))
    return speakers


@cache
def calls(tuning):
    """Each real call's samples, and each channel's turns by its rough transcript."""
    found = []
    for path in half(kit().glob("calls/audio/*"), tuning):
        words = json.loads((kit() / "calls/text" / f"{path.stem}.json").read_bytes())
        turns = [turns_of((w["start"], w["end"]) for w in words if w["speaker"] == who) for who in "AB"]
        found.append((decode_audio(path, RATE), turns))
    return found


def trimmed(samples):
    level = np.convolve(samples**2, np.ones(320), "same")
    loud = np.flatnonzero(level > level.max() / 300)
    return samples[loud[0] : loud[-1]]


@cache
def spliced(tuning):
    """A call for each language, with real short Mandarin turns between the other's turns and under them."""
    draw = np.random.default_rng(0)
    short = [
        samples[round(start * RATE) : round(end * RATE)]
        for samples, turns in mandarin(tuning)
        for start, end in turns
        if end - start < 1
    ]
    made = []
    for language in _LANGUAGES[tuning]:
        clips = sorted(kit().glob(f"mirror/github/omnilingo/*/{language}/clips/*"))[:14]
        audio, turns, now = draw.normal(0, 2e-4, (2, 150 * RATE)), ([], []), 0.5

        def say(channel, samples, start, audio=audio, turns=turns):
            audio[channel, round(start * RATE) :][: len(samples)] += samples * 0.05 / samples.std()
            turns[channel].append((start, start + len(samples) / RATE))
            return turns[channel][-1][1]

        for number, clip in enumerate(clips):
            channel, start = number // 2 % 2, now
            now = say(channel, trimmed(decode_audio(clip, RATE)[0]), now)
            if number % 2 == 0:
                now = say(1 - channel, short[draw.integers(len(short))], now + 0.1) + 0.2
            elif now - start > 2.5:
                say(1 - channel, short[draw.integers(len(short))], start + 0.7)
            now += draw.uniform(-0.2, 0.6)
        made.append((audio[:, : round((now + 1) * RATE)].astype(np.float32), turns))
    return made


def echoed(audio, decibels, delay, reverberant, both):
    room = np.r_[1.0, np.random.default_rng(1).normal(0, 0.04 * reverberant, RATE // 2)]
    room = np.r_[np.zeros(round(delay * RATE)), room * np.exp(-np.arange(len(room)) / (0.06 * RATE))]
    room *= 10 ** (decibels / 20) / np.linalg.norm(room)
    echoes = fftconvolve(audio[::-1], room[None], axes=1)[:, : audio.shape[1]]
    return (audio + echoes * [[1], [both]]).astype(np.float32)


def marks(spans, seconds, pad=0.0):
    """Whether each hundredth of a second lies in one of the spans."""
    marked = np.zeros(round(seconds * 100), bool)
    for start, end in spans:
        marked[max(0, round((start - pad) * 100)) : round((end + pad) * 100)] = True
    return marked


def share(spans, turn):
    return sum(max(0, min(end, turn[1]) - max(start, turn[0])) for start, end in spans) / (turn[1] - turn[0])


def padded(voices, channel):
    return [(start / RATE, end / RATE) for start, end in voices.speech(channel)]


def sound_calls(tuning):
    """Calls without a fault: the real ones, and each language's sentences in turns that may overlap."""
    draw, recordings = np.random.default_rng(0), [audio for audio, _ in calls(tuning)]
    for folder in half(kit().glob("mirror/github/omnilingo/*/*/clips"), tuning):
        clips = (decode_audio(path, RATE)[0] for path in sorted(folder.iterdir()))
        for count in (2, 2, 2, 2, 2, 3, 3, 4, 4, 6, 10, 20):
            audio, end = draw.normal(0, draw.choice([0, 1e-4, 1e-3]), (2, count * 12 * RATE)), RATE
            for number, clip in enumerate(map(trimmed, islice(clips, count))):
                start = max(0, end + round(draw.uniform(-1, 1) * RATE))
                audio[number % 2, start : (end := start + len(clip))] += clip
            recordings.append(audio[:, : end + RATE].astype(np.float32))
    found = [
        (not voices.channels_differ(), any(map(voices.echo, (0, 1))), any(map(voices.dead, (0, 1))))
        for voices in map(Voices, recordings)
    ]
    minutes = sum(audio.shape[1] for audio in recordings) / RATE / 60
    print("| Sound calls | Minutes | Called mono | With echo | With a dead channel |\n|--:|--:|--:|--:|--:|")
    print(f"| {len(found)} | {minutes:.0f} | {' | '.join(map(str, np.sum(found, axis=0)))} |")


def short_turns(tuning):
    print("| Turns under a second | Turns | Keep their sound | Found as speech |\n|---|--:|--:|--:|")
    speakers = [(samples[None], [turns]) for samples, turns in mandarin(tuning)]
    for name, recordings in (("Mandarin and calls", speakers + calls(tuning)), ("Spliced", spliced(tuning))):
        rows = []
        for audio, turns in recordings:
            voices = Voices(audio)
            for channel, own in enumerate(turns):
                short = [turn for turn in own if 0 < turn[1] - turn[0] < 1]
                found = padded(voices, channel)
                rows += [(share(voices.echo(channel), t) < 0.2, share(found, t) > 0.5) for t in short]
        print(f"| {name} | {len(rows)} | {' | '.join(f'{each:.0%}' for each in np.mean(rows, axis=0))} |")


def echo(tuning):
    print("| Echo | Its seconds taken for speech | Muted | Own speech muted | Short turns kept |")
    print("|---|--:|--:|--:|--:|")
    recordings = [(audio, Voices(audio).spoken(1), turns[0]) for audio, turns in spliced(tuning)]
    for audio, _ in calls(tuning):
        recordings.append((audio, Voices(audio).spoken(1), turns_of(Voices(audio).spoken(0))))
    kinds = [(-200, 0, 0, 0), (-3, 0, 0, 0), (-3, 0.06, 0, 0), (-6, 0.003, 1, 1), (-12, 0.005, 1, 1)]
    for kind in [*kinds, (-12, 0.25, 1, 0), (-20, 1.5, 0, 0), (-25, 0.005, 1, 1), (-40, 0.1, 0, 0)]:
        sums, kept = np.zeros(5), []
        for audio, other, turns in recordings:
            voices = Voices(echoed(audio, *kind))
            own, muted = marks(turns, voices.seconds), marks(voices.echo(0), voices.seconds)
            alone = marks(np.add(other, kind[1]), voices.seconds) & ~marks(turns, voices.seconds, 0.3)
            taken = marks(voices.spoken(0), voices.seconds) & alone
            sums += taken.sum(), (muted & alone).sum(), alone.sum(), (muted & own).sum(), own.sum()
            kept += [share(voices.echo(0), turn) < 0.2 for turn in turns if turn[1] - turn[0] < 1]
        name = (
            f"{kind[0]} dB, {kind[1] * 1000:g} ms{', in a room' if kind[2] else ''}"
            if kind[0] > -99
            else "None"
        )
        figures = f"{sums[0] / sums[2]:.1%} | {sums[1] / sums[2]:.1%} | {sums[3] / sums[4]:.1%}"
        print(f"| {name}{', both ways' if kind[3] else ''} | {figures} | {sum(kept)} of {len(kept)} |")


def stereo(tuning):
    print("| Two channels | Taken for two speakers |\n|---|--:|")

    def tone(audio, hertz, level, seconds=None):
        clock = np.arange(audio.shape[1]) / RATE
        return audio + level * np.sin(2 * np.pi * hertz * clock) * (clock % 15 < (seconds or 15))

    def two_microphones(audio):
        mix = audio.sum(axis=0)
        rooms = np.random.default_rng(0).normal(0, 0.04, (2, 8000)) * np.exp(-np.arange(8000) / 960)
        rooms[0, 0] = rooms[1, 9] = 1
        return fftconvolve(mix[None], rooms, axes=1)

    kinds = {
        "A call": lambda audio: audio,
        "With mains hum on both": lambda audio: tone(tone(audio, 50, 0.2), 150, 0.1),
        "With a loud beep on both": lambda audio: tone(audio * 0.1, 1400, 0.9, 2),
        "With crosstalk at -6 dB": lambda audio: echoed(audio, -6, 0.003, 1, 1),
        "Its mix, 8 dB out of balance": lambda audio: audio.sum(axis=0) * [[1], [0.4]],
        "Its mix through a stereo microphone": two_microphones,
    }
    for name, change in kinds.items():
        recordings = [*calls(tuning), *spliced(tuning)]
        differ = [Voices(change(audio).astype(np.float32)).channels_differ() for audio, _ in recordings]
        print(f"| {name} | {sum(differ)} of {len(differ)} |")


def reencoded(audio, kind, subtype, rate):
    soundfile.write(content := io.BytesIO(), resample_poly(audio.T, rate, RATE), rate, subtype, format=kind)
    return decode_audio(content.getvalue(), RATE)


def copies(tuning):
    originals = [audio for audio, _ in [*calls(tuning), *spliced(tuning)]]
    originals += [samples[None] for samples, _ in mandarin(tuning)]
    kinds = {
        "Channels swapped, 10 dB quieter": lambda audio: audio[::-1] * 0.3,
        "MP3 at 22 kHz": lambda audio: reencoded(audio, "MP3", None, 22_050),
        "Opus at 8 kHz": lambda audio: reencoded(audio, "OGG", "OPUS", 8000),
        "Mixed to mono, as GSM": lambda audio: reencoded(audio.mean(axis=0)[None], "WAV", "GSM610", 8000),
        "The first 3.3 s trimmed": lambda audio: audio[:, 53_000:],
        "A third of it, as MP3": lambda audio: reencoded(np.array_split(audio, 3, 1)[1], "MP3", None, 8000),
        "Ten seconds of it": lambda audio: audio[:, 300_200:460_200],
    }
    known = [fingerprint(Voices(audio)) for audio in originals]
    print("| A copy | Found |\n|---|--:|")
    for name, change in kinds.items():
        found = find_copies(known + [fingerprint(Voices(change(audio))) for audio in originals])
        print(f"| {name} | {sum(abs(a - b) == len(known) for a, b in found.items())} of {len(known)} |")
    greeting = originals[0][:1, : 12 * RATE]
    greeted = [np.c_[greeting, audio[:1, 20 * RATE : 50 * RATE], greeting] for audio in originals]
    wrong = find_copies([fingerprint(Voices(audio)) for audio in greeted])
    print(f"\nWith one greeting around 30 s of each, {len(wrong)} of {len(known)} are taken for copies.")
    clips = half(kit().glob("mirror/github/omnilingo/*/*/clips/*"), tuning)
    short = [fingerprint(Voices(decode_audio(path, RATE))) for path in clips]
    print(f"Of {len(short)} different sentences, {len(find_copies(short))} are taken for copies.")
    # Real keys are far from evenly spread: two are equal about as often as two of 22 random bits.
    keys = np.concatenate([np.frombuffer(each, "<u4")[5::2] for each in short])
    print(f"Of their {len(keys):,} keys, {len(keys) - len(np.unique(keys))} repeat another.")
    draw = np.random.default_rng(0)
    own_keys = [np.frombuffer(each, "<u4")[5::2] for each in known]
    pool = np.concatenate([draw.integers(2**32, size=2**22, dtype=np.uint32), *own_keys])
    copied = [fingerprint(Voices(kinds["Mixed to mono, as GSM"](audio))) for audio in originals]
    for count in (10_000, 100_000):
        steps = np.arange(128, dtype=np.uint32) * 150
        others = [
            known[0][:8] + draw.bytes(8) + np.c_[steps, draw.choice(pool, 128, False)].tobytes()
            for _ in range(count)
        ]
        tracemalloc.start()
        start = time.process_time()
        found = find_copies(known + others + copied)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        right = sum(abs(a - b) == count + len(known) for a, b in found.items())
        print(
            f"Among {count:,} random fingerprints: {right} of {len(known)} copies in GSM and "
            f"{len(found) - right} wrong ones, in {seconds:.1f} s and {peak / 1e6:.0f} MB."
        )


if __name__ == "__main__":
    parts = {"sound": sound_calls, "turns": short_turns, "echo": echo, "stereo": stereo, "copies": copies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.tuning)
        print()
