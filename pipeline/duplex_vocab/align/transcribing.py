"""Writing down speech by greedy decoding, and telling speech in another language.

Whisper invents words in silence and loses its place across long pauses, so it hears only the stretches of
speech, spliced together. docs/alignment-benchmarks.md has the measurements behind the constants.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import regex
import torch

from duplex_vocab.align.checkpoint import POSITIONS, PUBLISHED, WINDOW_FRAMES
from duplex_vocab.align.chunks import Chunk, gather_stretches, longest_pause
from duplex_vocab.align.network import EncoderOutput, KeyValues, Whisper, encoder_frames
from duplex_vocab.align.stretches import Span
from duplex_vocab.align.transcript import WhisperTokenizer
from duplex_vocab.align.voices import SAMPLE_RATE
from duplex_vocab.core.records import Word

# Seconds of speech whose text fits Whisper. It spends two or three tokens on a letter of any other script.
_SECONDS, _SECONDS_IN_OTHER_SCRIPTS = 22, 10
_COMPACT_SCRIPTS = ("Latn", "Cyrl", "Grek", "Arab", "Hebr", "Thai", "Hans", "Hant", "Jpan", "Kore")
_REACH_SECONDS = 90
# The encoder's lengths: few, so that batches fill.
_FRAMES = (384, 1152, WINDOW_FRAMES)
_LEAST_TOKENS = 8
# Ten characters four times in a row, or thirty three times. People repeat themselves less.
_LOOP = regex.compile(r"(?s)(.{10,100}?)\1{3}|(.{30,200}?)\2{2}")
_LOOP_CHECK_TOKENS = 16
_SAID_TWICE = regex.compile(r"(?s)(.{10,200})\W*\1\W*")
# Whisper's own test for a window without speech.
_NO_SPEECH, _LOW_LOG_PROBABILITY = 0.6, -1.0
# Under this, the text of a short stretch is a guess.
_GUESS = -1.5
_MISSED_SECONDS, _SHORTEST_HALF_SECONDS = 2.0, 2.0
# Whisper has one language for both scripts of Chinese, and goes on in the one that it has just read.
_SCRIPT_PROMPTS = {"zh-Hans": "我们说话。", "zh-Hant": "我們說話。"}
# It leaves fillers out, and writes a stock phrase for a hum, unless the text before has some. A fine-tuned
# model has its own habits, and gets none of these.
_FILLER_PROMPTS = {
    "en": "Um, so, uh, I... I mean, mm-hmm. Uh-huh. Um, okay.",
    "zh-Hans": "嗯，那个，呃，我们说话。",
    "zh-Hant": "嗯，那個，呃，我們說話。",
    "ko": "음, 그, 어, 그러니까, 응, 네.",
    "ja": "えーと、あの、うん、はい、そうですね。",
    "es": "Eh, pues, mm, ajá, sí, bueno.",
    "pt": "É, então, hum, uhum, sim, tá.",
    "fr": "Euh, alors, hum, ouais, oui, bon.",
    "it": "Eh, allora, mm, sì, ecco, va bene.",
    "de": "Ähm, also, mhm, ja, genau.",
    "ru": "Э, ну, мм, угу, ага, да.",
}
# A prompt can also make it skip speech. So only short stretches get it, but for the languages measured so.
_SHORT_SECONDS, _PROMPTED_THROUGHOUT = 2.5, ("en", "zh")
# Another language is certain in this much speech, at these odds, if Whisper also writes it fluently.
_JUDGED_SECONDS, _OWN_LANGUAGE, _OTHER_LANGUAGE, _FLUENT, _JUDGED_TOKENS = 3, 0.02, 0.6, -0.8, 24
# It takes each language of a group for the others.
_RELATED = (
    "hi ur pa sd ne mr sa gu, bn as, no nn sv da, is fo nn, id ms jw su, sr hr bs sl mk bg, cs sk, ru uk be, "
    "es gl pt ca oc, fr oc ht, nl af, de lb yi, zh yue, th lo, tr az tk, fa tg ps, kk tt ba uz, it la, ar mt"
)


def is_loop(text: str) -> bool:
    return _LOOP.search(text) is not None


def are_related(one: str, other: str) -> bool:
    return any({one, other} <= set(group.split()) for group in _RELATED.split(","))


class Written(NamedTuple):
    text: str = ""
    # The mean over its tokens and the end.
    log_probability: float = 0
    # Why it cannot be used, as a reason for the tally.
    fault: str = ""
    other_language: str | None = None


class Transcriber:
    def __init__(self, network: Whisper, tokenizer: WhisperTokenizer, judges_language: bool) -> None:
        self.network, self.tokenizer = network, tokenizer
        whisper, openai, language = tokenizer.whisper, tokenizer.openai, tokenizer.language
        self.judges_language = judges_language and whisper.multilingual
        self.is_published = whisper.name in PUBLISHED.values()
        is_compact = language.script in _COMPACT_SCRIPTS
        self.seconds = _SECONDS if is_compact else _SECONDS_IN_OTHER_SCRIPTS
        self.plain_prompt = self._after(_SCRIPT_PROMPTS.get(language.code))
        has_fillers = self.is_published and language.code in _FILLER_PROMPTS
        self.filler_prompt = self._after(_FILLER_PROMPTS[language.code]) if has_fillers else self.plain_prompt
        suppressed = torch.from_numpy(tokenizer.is_control.copy())
        suppressed[list(openai.non_speech_tokens)], suppressed[tokenizer.end] = True, False
        self.bias = torch.where(suppressed, -torch.inf, 0).to(network.device)

    def windows(self, stretches: Sequence[Span]) -> list[list[Span]]:
        return gather_stretches(stretches, self.seconds, _REACH_SECONDS)

    def frames(self, chunk: Chunk) -> int:
        needed = encoder_frames(chunk.length, full_window=not self.is_published)
        return next(frames for frames in _FRAMES if frames >= needed)

    def encode(self, chunks: Sequence[Chunk]) -> EncoderOutput:
        return self.network.encode([chunk.samples for chunk in chunks], self.frames(chunks[0]))

    def write(self, chunks: Sequence[Chunk], encoded: EncoderOutput, is_retry: bool = False) -> list[Written]:
        no_speech, languages = self.identify(chunks, encoded)
        results = [Written(fault="stretches_in_another_language", other_language=code) for code in languages]
        is_prompted = self.tokenizer.code in _PROMPTED_THROUGHOUT and not is_retry
        by_prompt = defaultdict(list)
        for row, chunk in enumerate(chunks):
            if not languages[row]:
                has_fillers = is_prompted or chunk.seconds < _SHORT_SECONDS
                by_prompt[self.filler_prompt if has_fillers else self.plain_prompt].append(row)
        for prompt, rows in by_prompt.items():
            room = POSITIONS - len(prompt)
            limits = [min(room, _LEAST_TOKENS + round(room * chunks[n].seconds / self.seconds)) for n in rows]
            own = encoded if len(rows) == len(chunks) else encoded.select(rows)
            for row, limit, written in zip(rows, limits, self.decode(own, prompt, limits), strict=True):
                repeats = written.fault or _SAID_TWICE.fullmatch(written.text)
                if repeats and self.frames(chunks[row]) == _FRAMES[0]:
                    # The cut encoder and the fillers can each cause that, so it gets a try without them.
                    whole = self.network.encode([chunks[row].samples], WINDOW_FRAMES)
                    [written] = self.decode(whole, self.plain_prompt, [limit])
                is_noise = no_speech[row] > _NO_SPEECH and written.log_probability < _LOW_LOG_PROBABILITY
                is_guess = chunks[row].seconds < _SHORT_SECONDS and written.log_probability < _GUESS
                results[row] = Written(fault="stretches_taken_for_noise") if is_noise or is_guess else written
        return results

    def identify(
        self, chunks: Sequence[Chunk], encoded: EncoderOutput
    ) -> tuple[list[float], list[str | None]]:
        """Each chunk's probability of holding no speech, and its language where that is surely another."""
        tokenizer, own = self.tokenizer, self.tokenizer.code
        start = torch.full((len(chunks), 1), tokenizer.openai.sot)
        logits = self.network.next_logits(encoded, start, KeyValues(room=1))
        codes, tokens = zip(*tokenizer.whisper.languages.items(), strict=True)
        languages: list[str | None] = [None] * len(chunks)
        for row, shares in enumerate(logits[:, tokens].softmax(-1).tolist() if self.judges_language else []):
            share, code = max(zip(shares, codes, strict=True))
            is_other = shares[codes.index(own)] < _OWN_LANGUAGE and share > _OTHER_LANGUAGE
            if is_other and chunks[row].seconds >= _JUDGED_SECONDS and not are_related(own, code):
                # A language that Whisper knows poorly is often taken for one that it then cannot write.
                [written] = self.decode(encoded.select([row]), tokenizer.prompt_for(code), [_JUDGED_TOKENS])
                if written.log_probability > _FLUENT and not is_loop(written.text):
                    languages[row] = code
        return logits.softmax(-1)[:, tokenizer.openai.no_speech].tolist(), languages

    def decode(self, encoded: EncoderOutput, prompt: Sequence[int], limits: Sequence[int]) -> list[Written]:
        """Greedily, with at most `limits` tokens. Rows leave the batch as they end, or begin to loop."""
        end, decode = self.tokenizer.end, self.tokenizer.encoding.decode
        past, tokens = KeyValues(room=len(prompt) + max(limits)), torch.tensor([prompt] * len(limits))
        rows, results = list(range(len(limits))), dict[int, Written]()
        texts, sums = [list[int]() for _ in rows], [0.0] * len(rows)
        while rows:
            logits = self.network.next_logits(encoded, tokens, past) + self.bias
            if past.filled == len(prompt):
                logits[:, [end, *self.tokenizer.encode(" ")]] = -torch.inf
            best, tokens = logits.log_softmax(-1).max(-1, keepdim=True)
            for row, [score], [token] in zip(rows, best.tolist(), tokens.tolist(), strict=True):
                if row in results:
                    continue
                text, sums[row] = texts[row], sums[row] + score
                text += [token] if token != end else []
                is_over = token == end or len(text) == limits[row]
                loops = (is_over or len(text) % _LOOP_CHECK_TOKENS == 0) and is_loop(decode(text))
                if is_over or loops:
                    fault = "" if token == end else "stretches_too_long_for_whisper"
                    fault = "loops_of_repeated_text" if loops else fault
                    results[row] = Written(decode(text).strip(), sums[row] / (len(text) + 1), fault)
            # Leaving copies the others' keys and values, so it waits for a quarter of the rows.
            going = [at for at, row in enumerate(rows) if row not in results]
            if len(going) <= 0.75 * len(rows):
                rows, tokens = [rows[at] for at in going], tokens[going]
                encoded, past = encoded.select(going), past.select(going)
        return [results[row] for row in range(len(limits))]

    def _after(self, text: str | None) -> tuple[int, ...]:
        before = [self.tokenizer.openai.sot_prev, *self.tokenizer.encode(f" {text}")] if text else []
        return *before, *self.tokenizer.prompt


def halves(window: Chunk) -> list[Chunk]:
    """Cut at a pause, or else at the quietest moment, near the middle. One short stretch has none."""
    stretches, count = window.stretches, len(window.stretches)
    if count > 1:
        cut = longest_pause(stretches, range(max(1, count // 3), 2 * count // 3 + 1))
        return [replace(window, stretches=half) for half in (stretches[:cut], stretches[cut:])]
    if window.seconds < 2 * _SHORTEST_HALF_SECONDS:
        return []
    tenths = int(10 * window.seconds)
    power = np.square(window.samples[: tenths * SAMPLE_RATE // 10]).reshape(tenths, -1).sum(axis=1)
    seconds = (tenths // 3 + int(power[tenths // 3 : 2 * tenths // 3].argmin()) + 0.5) / 10
    return [window.part(0, seconds), window.part(seconds, window.seconds)]


def missed(stretches: Sequence[Span], words: Sequence[Word]) -> Iterator[Span]:
    """The stretches that got no word, and long gaps among the words of the others."""
    spans = [(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for _, start, end in words]
    for first, last in stretches:
        inside = [edge for span in spans if first <= sum(span) / 2 < last for edge in span]
        edges = [first, *inside, last]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if not inside or end - start > _MISSED_SECONDS * SAMPLE_RATE:
                yield start, end
