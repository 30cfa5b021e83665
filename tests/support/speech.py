"""The kit's speech as clips with known onsets, for the aligner's tests and benchmarks."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import soundfile

from duplex_vocab.align.aligner import Aligner
from duplex_vocab.align.checkpoint import WhisperFiles, locate_whisper
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.core.executor import Worker
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import is_word, nfc, split_words

RATE = 16_000
COMMON_VOICE = "mirror/github/omnilingo/rsample-100-cv-corpus-6.1-2020-12-11"
FLEURS = "mirror/github/sebastian-software/cuttledoc/packages/cuttledoc/fixtures"
PANSORI = "mirror/github/yc9701/pansori-tedxkr-corpus/data"


@dataclass
class Clip:
    name: str
    language: str
    samples: np.ndarray
    text: str
    # Start and end of each entry of the text; NaN where unknown.
    times: np.ndarray
    speaker: str = ""

    @property
    def seconds(self):
        return len(self.samples) / RATE

    def recording(self):
        return Recording(self.name, self.language, [Segment(self.text)], lambda rate: self.samples[None])

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{self.name}.wav", self.samples, RATE)
        (folder / f"{self.name}.txt").write_text(self.text, encoding="utf-8")


def read_mono(path):
    return decode_audio(path, RATE).mean(axis=0)


def timit_sentences(kit):
    """Eighty sentences, ten a speaker, with the boundaries that TIMIT's labellers placed."""
    clips = []
    for path in sorted(kit.glob("timit/*/*.wav")):
        labels = [line.split() for line in path.with_suffix(".wrd").read_text().splitlines()]
        words = path.with_suffix(".txt").read_text().split()[2:]
        if len(words) != len(labels):  # the labels split some words differently
            words = (" ".join(word for _, _, word in labels).capitalize() + ".").split()
        times = np.array([(int(start), int(end)) for start, end, _ in labels]) / RATE
        speaker = path.parent.name
        clips.append(Clip(f"{speaker}-{path.stem}", "en", read_mono(path), " ".join(words), times, speaker))
    return clips


def mandarin_clips(kit):
    """Six minutes of telephone calls, one a speaker. Their annotators' boundaries are in TextGrids."""
    return [
        Clip(
            path.stem,
            "zh-Hans",
            read_mono(path),
            path.with_suffix(".txt").read_text("utf-8"),
            np.zeros((0, 2)),
        )
        for path in sorted(kit.glob("mandarin/*.wav"))
    ]


def join(clips, silences=None, noise=0.0):
    """The clips in a row, each after its silence: white noise of this amplitude."""
    random = np.random.default_rng(0)
    parts, times = [], []
    for clip, silence in zip(clips, silences or [0] * len(clips), strict=True):
        parts.append(random.normal(0, noise, round(silence * RATE)).astype(np.float32))
        times.append(clip.times + sum(map(len, parts)) / RATE)
        parts.append(clip.samples)
    first, text = clips[0], " ".join(clip.text for clip in clips if clip.text)
    return Clip(first.name, first.language, np.concatenate(parts), text, np.concatenate(times), first.speaker)


def wordless(samples):
    return Clip("wordless", "en", samples.astype(np.float32), "", np.zeros((0, 2)))


def tune(seconds, amplitude=0.03):
    """Chords that change four times a second."""
    random = np.random.default_rng(1)
    time = np.arange(RATE // 4) / RATE
    notes = 220 * 2 ** (random.integers(0, 30, (int(seconds * 4), 3, 1)) / 12)
    chords = sum(np.sin(2 * np.pi * notes * overtone * time) / overtone for overtone in (1, 2, 3)).sum(axis=1)
    return wordless(amplitude * (chords * np.exp(-5 * time)).ravel())


def in_groups(clips, size):
    return [clips[at : at + size] for at in range(0, len(clips), size)]


def spoken_clips(kit, language, count=None):
    """Korean talks, or Common Voice's read sentences, sorted by speaker. No onset is known."""
    if language == "ko":
        rows = [
            (path.parts[-3], path.with_name(f"{line.split()[0]}.flac"), line.split(None, 1)[1])
            for path in sorted((kit / PANSORI).glob("*/*/*.trans.txt"))
            for line in path.read_text(encoding="utf-8").splitlines()
        ]
    else:
        folder = kit / COMMON_VOICE / language
        header, *table = [
            line.split("\t") for line in (folder / "validated.tsv").read_text("utf-8").splitlines()
        ]
        speaker, path, text = map(header.index, ("client_id", "path", "sentence"))
        rows = sorted((row[speaker], folder / "clips" / row[path], row[text]) for row in table)
    resolved = resolve_language(language)
    clips = []
    for speaker, path, text in rows[:: max(1, len(rows) // (count or len(rows)))][:count]:
        unknown = np.full((len(split_words(nfc(text), resolved)), 2), np.nan)
        clips.append(Clip(path.stem, resolved.code, read_mono(path), nfc(text), unknown, speaker))
    return clips


def fleurs_clips(kit, language):
    """Ten read sentences of English, German, French, Spanish or Portuguese; none of other languages."""
    clips = []
    for path in sorted((kit / FLEURS).glob(f"fleurs-{language}-*.ogg")):
        text = nfc(path.with_suffix(".txt").read_text("utf-8").strip())
        clips.append(
            Clip(path.stem, language, read_mono(path), text, np.full((len(text.split()), 2), np.nan))
        )
    return clips


def trimmed(clip):
    """The clip from its first to its last 80 ms of steady sound, so that its first word starts at 0."""
    steps = clip.samples[: len(clip.samples) // 160 * 160].reshape(-1, 160)
    level = 10 * np.log10((steps**2).mean(axis=1) + 1e-10)
    loud = level > max(np.percentile(level, 95) - 25, np.percentile(level, 10) + 10)
    steady = np.flatnonzero(np.convolve(loud, np.ones(8), "valid") == 8)
    samples = clip.samples[steady[0] * 160 : (steady[-1] + 8) * 160] if len(steady) else clip.samples
    times = clip.times.copy()
    times[
        [is_word(word) for word in split_words(clip.text, resolve_language(clip.language))].index(True), 0
    ] = 0
    return Clip(clip.name, clip.language, samples, clip.text, times, clip.speaker)


@dataclass
class Engine:
    """A model and its settings, of which the last few stay loaded."""

    whisper: WhisperFiles
    settings: AlignSettings
    lanes: int

    def of(self, language="en", tally=None, reserve=(), **settings):
        options, made = ReadOptions(language=language, reserve=reserve), []
        settings = self.settings.model_copy(update=settings)
        worker = _worker(
            settings.model, settings.device, settings.precision_for(self.whisper.name), self.lanes
        )
        worker.run(lambda: made.append(Aligner(self.whisper, settings, options, tally or Tally())))
        return made[0]


@lru_cache(5)
def _worker(model, device, precision, lanes):
    return Worker(0, lanes)


_locate = cache(locate_whisper)


def aligner(size, method="precise", lanes=1, **settings):
    """`size` may also be a model's folder."""
    model = f"openai/whisper-{size}" if isinstance(size, str) else str(size)
    return Engine(_locate(model), AlignSettings(model=model, method=method, **settings), lanes)


def hear(engine, audio, segments, language="en", tally=None, **settings):
    """The streams of (channels, samples) with this transcript."""
    recording = Recording("call", language, segments, lambda rate: audio, file="call.wav")
    return list(engine.of(language, tally, **settings).run([recording]))


def align_clips(engine, clips, tally=None):
    """For each clip, its streams."""
    streams = {clip.name: [] for clip in clips}
    for stream in engine.of(clips[0].language, tally).run([clip.recording() for clip in clips]):
        streams[stream.recording].append(stream)
    return list(streams.values())


def words_of(streams):
    return [word for stream in streams for word in stream.words]


def onsets(engine, clips):
    return [np.array([start for _, start, _ in words_of(streams)]) for streams in align_clips(engine, clips)]
