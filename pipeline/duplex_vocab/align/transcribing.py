"""Writing down a channel's speech, with openai-whisper's decoding on our network.

Whisper invents words in silence and loses its place across long pauses, so it hears only the stretches of
speech, spliced together.
"""

from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace

import regex
import torch
from torch import Tensor
from whisper.decoding import DecodingOptions, DecodingResult, DecodingTask, Inference, LogitFilter
from whisper.tokenizer import Tokenizer

from duplex_vocab.align.forcing import Batcher, spectrogram
from duplex_vocab.align.network import Heard, Past, Whisper
from duplex_vocab.align.chunks import SAMPLE_RATE, WINDOW_FRAMES, Piece, Span
from duplex_vocab.align.voices import Voices, gather_speech, longest_pause, splice
from duplex_vocab.align.checkpoint import WhisperFiles
from duplex_vocab.core.records import Samples
from duplex_vocab.core.tally import Tally
from duplex_vocab.text.languages import Language

_POSITIONS, _MOST_TOKENS = 448, 420
# Seconds of speech whose text fits Whisper. It spends two or three tokens on a letter of any other script.
_SECONDS, _SECONDS_IN_OTHER_SCRIPTS = 20, 10
_COMPACT_SCRIPTS = ("Latn", "Cyrl", "Grek", "Arab", "Hebr", "Thai", "Hans", "Hant", "Jpan", "Kore")
_REACH_SECONDS = 60
_WINDOWS_AT_ONCE = 64
# Ten characters four times in a row, or thirty three times. People repeat themselves less.
_LOOP = regex.compile(r"(?s)(.{10,100}?)\1{3}|(.{30,200}?)\2{2}")
_LOOP_CHECK_TOKENS = 32
# Whisper's own test for a window without speech.
_NO_SPEECH, _LOW_LOG_PROBABILITY = 0.6, -1.0
# Whisper has one language for both scripts of Chinese, and goes on in the one that it has just read.
_PROMPTS = {"zh-Hans": "我们说话。", "zh-Hant": "我們說話。"}


def is_loop(text: str) -> bool:
    return _LOOP.search(text) is not None


class _Steps(Inference):
    def __init__(self, network: Whisper, heard: Heard) -> None:
        self.network, self.heard, self.past = network, heard, Past()

    def logits(self, tokens: Tensor, audio_features: Tensor) -> Tensor:
        return self.network.predict(self.heard, tokens[:, self.past.positions :], self.past)


class _EndLoops(LogitFilter):
    """A loop would run to the decoder's last position, and keep its whole batch waiting."""

    def __init__(self, tokenizer: Tokenizer, first: int) -> None:
        self.tokenizer, self.first = tokenizer, first

    def apply(self, logits: Tensor, tokens: Tensor) -> None:
        if tokens.shape[1] % _LOOP_CHECK_TOKENS == 0:
            for row, written in enumerate(tokens[:, self.first :].tolist()):
                if written and written[-1] != self.tokenizer.eot and is_loop(self.tokenizer.decode(written)):
                    logits[row, self.tokenizer.eot] = logits[row].max() + 1


class Transcriber:
    def __init__(
        self, checkpoint: WhisperFiles, network: Whisper, batcher: Batcher, heard_as: Language
    ) -> None:
        self.network, self.batcher = network, batcher
        self.seconds = _SECONDS if heard_as.script in _COMPACT_SCRIPTS else _SECONDS_IN_OTHER_SCRIPTS
        self.options = DecodingOptions(
            language=checkpoint.language_code(heard_as),
            prompt=_PROMPTS.get(heard_as.code),
            sample_len=_MOST_TOKENS,
            without_timestamps=True,
            fp16=False,
        )
        # All that the library reads from its model, once `_Steps` gives the logits.
        self.model = SimpleNamespace(
            is_multilingual=checkpoint.multilingual,
            num_languages=checkpoint.language_count,
            dims=SimpleNamespace(
                n_text_ctx=_POSITIONS, n_audio_ctx=WINDOW_FRAMES, n_audio_state=network.width
            ),
            decoder=SimpleNamespace(blocks=[]),
        )

    def transcribe(
        self, voices: Voices, channel: int | None, tally: Tally, advance: Callable[[float], object]
    ) -> Iterator[tuple[list[Span], str]]:
        """Runs of the channel's stretches of speech, in order, each with its text."""
        samples = voices.samples(channel)
        runs = gather_speech(voices.speech(channel, self.seconds), self.seconds, _REACH_SECONDS)
        for first in range(0, len(runs), _WINDOWS_AT_ONCE):
            some = runs[first : first + _WINDOWS_AT_ONCE]
            yield from sorted(self._write(samples, some, tally))
            advance(sum(end - start for run in some for start, end in run) / SAMPLE_RATE)

    def _write(
        self, samples: Samples, runs: list[list[Span]], tally: Tally
    ) -> Iterator[tuple[list[Span], str]]:
        """A run that loops or overflows is halved and heard again, so that only one stretch is lost."""
        while runs:
            pieces = [Piece([], splice(samples, run)) for run in runs]
            results = self.batcher.run(pieces, lambda piece: WINDOW_FRAMES, self.decode)
            halves = []
            for run, result in zip(runs, results, strict=True):
                loops = is_loop(result.text)
                if result.no_speech_prob > _NO_SPEECH and result.avg_logprob < _LOW_LOG_PROBABILITY:
                    tally.drop("stretches_that_whisper_took_for_noise", len(run))
                elif not loops and len(result.tokens) < _MOST_TOKENS:
                    yield run, result.text
                elif len(run) > 1:
                    cut = longest_pause(run, range(max(1, len(run) // 3), 2 * len(run) // 3 + 1))
                    halves += [run[:cut], run[cut:]]
                else:
                    tally.drop("loops_of_repeated_text" if loops else "stretches_too_long_for_whisper")
            runs = halves

    def decode(self, pieces: Sequence[Piece]) -> list[DecodingResult]:
        mel = torch.stack([spectrogram(self.network, piece.samples, WINDOW_FRAMES) for piece in pieces])
        heard = self.network.encode(mel)
        task = DecodingTask(self.model, self.options)
        task.inference = _Steps(self.network, heard)
        task.logit_filters.append(_EndLoops(task.tokenizer, task.sample_begin))
        # The library takes only the batch's size and device from these, and would keep them in its results.
        features = torch.zeros(1, device=self.network.device).expand(heard.states.shape)
        return list(task.run(features))
