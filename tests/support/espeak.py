"""Speech from libespeak-ng, which reports when it starts each word."""

import ctypes
import ctypes.util
import tomllib
from dataclasses import replace
from functools import cache
from itertools import accumulate, takewhile
from pathlib import Path

import numpy as np

from duplex_vocab.corpora.audio import resample
from duplex_vocab.measure.onset_errors import match_words
from duplex_vocab.text.languages import resolve_language
from support.speech import RATE, Clip, align_clips, join, words_of

SENTENCES = tomllib.loads(Path(__file__).with_name("espeak_sentences.toml").read_text("utf-8"))
MISSING = "needs libespeak-ng (Debian: libespeak-ng1)"
# From speak_lib.h.
_SYNCHRONOUS, _BY_CHARACTER, _UTF8, _WORD_EVENT = 2, 1, 1, 1


class _Event(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int) for name in ("type", "message", "text_position", "length", "ms", "sample")),
        ("user_data", ctypes.c_void_p),
        ("id", ctypes.c_void_p),
    ]


_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
)


def has_espeak():
    return ctypes.util.find_library("espeak-ng") is not None


@cache
def _library():
    library = ctypes.CDLL(ctypes.util.find_library("espeak-ng"))
    return library, library.espeak_Initialize(_SYNCHRONOUS, 0, None, 0)


def say(text, language, voice):
    """A word that espeak-ng joins to the one before it has no onset, and no word has an end."""
    library, rate = _library()
    chunks, onsets = [], {}

    @_Callback
    def receive(samples, count, events):
        if count:
            chunks.append(np.array(samples[:count], dtype=np.float32) / 2**15)
        for event in takewhile(lambda event: event.type, events):
            if event.type == _WORD_EVENT:
                onsets.setdefault(event.text_position - 1, event.ms / 1000)
        return 0

    library.espeak_SetSynthCallback(receive)
    assert library.espeak_SetVoiceByName(voice.encode()) == 0, f"espeak-ng has no voice {voice}"
    encoded = text.encode()
    size = ctypes.c_size_t(len(encoded) + 1)
    assert library.espeak_Synth(encoded, size, 0, _BY_CHARACTER, 0, _UTF8, None, None) == 0
    places = accumulate((len(word) + 1 for word in text.split()[:-1]), initial=0)
    times = np.array([(onsets.get(place, np.nan), np.nan) for place in places])
    return Clip(language, language, resample(np.concatenate(chunks), rate, RATE), text, times)


def espeak_errors(engine, language, sentences=5):
    """Each known onset's error in ms, positive when late. The sentences are one clip, with faint noise."""
    texts, voice = SENTENCES[language]["sentences"][:sentences], SENTENCES[language].get("voice", language)
    clip = join([say(text, language, voice) for text in texts], [0.3] * len(texts))
    clip.samples += np.random.default_rng(0).normal(0, 0.0005, len(clip.samples)).astype(np.float32)
    truth = [(word, *times) for word, times in zip(clip.text.split(), clip.times, strict=True)]
    if resolve_language(language).unspaced:
        clip = replace(clip, text=clip.text.replace(" ", ""))
    words = words_of(align_clips(engine, [clip])[0])
    assert "".join(word[0] for word in words) == clip.text.replace(" ", "")
    late = np.array([words[ours][1] - truth[theirs][1] for ours, theirs, _ in match_words(words, truth)])
    return 1000 * late[~np.isnan(late)]
