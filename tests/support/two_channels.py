"""Two-channel calls made from turns of real speech."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import soundfile
from scipy.signal import fftconvolve

from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.records import Segment
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.corpora.read import read_speech
from support.speech import RATE, Clip


@dataclass
class Call:
    audio: np.ndarray
    # In order, each with its times, its speaker and its channel.
    turns: list[Segment]

    def transcript(self, speaker=None, timed=False, named=True):
        """As a reader gives it, without channels."""
        turns = [replace(turn, channel=None) for turn in self.turns if speaker in (None, turn.speaker)]
        if not timed:
            turns = [Segment(turn.text, speaker=turn.speaker) for turn in turns]
        if named:
            return turns
        unnamed = [replace(turn, speaker=None) for turn in turns]
        return unnamed if timed else [Segment(" ".join(turn.text for turn in turns))]

    def leaking(self, decibels):
        """As two microphones in one room hear it: the other voice comes later, and with echoes."""
        random = np.random.default_rng(0)
        room = random.normal(0, 0.02, RATE // 5) * np.exp(-np.arange(RATE // 5) / (0.04 * RATE))
        room[:80], room[80] = 0, 1
        room *= 10 ** (decibels / 20) / np.linalg.norm(room)
        leaks = [fftconvolve(other, room)[: len(other)] for other in self.audio[::-1]]
        return Call((self.audio + leaks).astype(np.float32), self.turns)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, self.audio.T, RATE)


def make_call(clips, overlap):
    """The clips take turns on two channels, each starting `overlap` seconds before the last one ends."""
    turns, start = [], 0.5
    for number, clip in enumerate(clips):
        turns.append(Segment(clip.text, start, start + clip.seconds, clip.speaker, number % 2))
        start = round(start + clip.seconds - overlap, 2)
    length = round((turns[-1].end_s + 0.5) * RATE)
    audio = np.random.default_rng(0).normal(0, 1e-4, (2, length)).astype(np.float32)
    for clip, turn in zip(clips, turns, strict=True):
        audio[turn.channel, round(turn.start_s * RATE) :][: len(clip.samples)] += clip.samples
    return Call(audio, turns)


@cache
def sample_turns():
    """Diane's and Sheila's longer turns in the quickstart's conversation, in turn."""
    [source] = load_manifest(shipped_path("data_manifests", "pyannote-sample.toml"))
    files = {file.path.suffix: file.path for file in fetch(source)}
    [recording] = read_speech(list(files.values()))
    samples, clips = recording.load_audio(RATE)[0], []
    for first, last in ((5, 6), (7, 7), (8, 9), (11, 11)):
        cues = recording.segments[first : last + 1]
        sound = samples[round(cues[0].start_s * RATE) : round(cues[-1].end_s * RATE)]
        clips.append(Clip("sample", "en", sound, " ".join(cue.text for cue in cues), None, cues[0].speaker))
    return clips


def words_on(streams, channel):
    return [word for stream in streams if stream.extra.get("channel") == channel for word in stream.words]
