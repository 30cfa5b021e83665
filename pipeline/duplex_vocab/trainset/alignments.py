"""The `alignments` file of Kyutai's trainer: times that keep every token, and the proof that they do."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.store import read_json
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.model_files import locate_tokenizer
from duplex_vocab.measure.encoders import Encoder, SentencePieceEncoder, load_encoder
from duplex_vocab.measure.placement import EPAD, PAD, READ_AS_PADDING
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.scripts import looks_unspaced
from duplex_vocab.text.words import is_word, runs_on
from duplex_vocab.trainset.proof import LosslessMode, Proof
from duplex_vocab.trainset.replay import MAIN_SPEAKER, Kept, replay
from duplex_vocab.trainset.speakers import FRAME_MS, Speakers, TimedText, in_order

# The `duration_sec` of the trainer's example.
CHUNK_SECONDS = 100.0


@dataclass(frozen=True)
class Chunks:
    """The trainer's frames. They start again in each chunk, whose last frame may be short."""

    seconds: float = CHUNK_SECONDS

    def __post_init__(self) -> None:
        if not 1 <= self.seconds <= 3600 or round(self.seconds, 2) != self.seconds:
            raise InputError(
                f"A chunk cannot last {self.seconds} s",
                "Give the trainer's duration_sec: from 1 to 3600, with at most two decimals.",
            )

    @property
    def ms(self) -> int:
        return round(self.seconds * 1000)

    @property
    def frames(self) -> int:
        return -(-self.ms // FRAME_MS)

    def stretched(self, ms: Any) -> Any:
        """A time on a clock on which every frame is whole."""
        return ms // self.ms * self.frames * FRAME_MS + ms % self.ms

    def frames_in(self, ms: int) -> int:
        return int(-(-self.stretched(ms) // FRAME_MS))

    def onsets(self, onsets_ms: Array, frames: Array) -> Array:
        """Times in these frames: a word's own, if it is in its frame, and else the frame's middle."""
        chunk, within = np.divmod(frames, self.frames)
        first = chunk * self.ms + within * FRAME_MS
        stop = np.minimum(first + FRAME_MS, (chunk + 1) * self.ms)
        # On a frame's edge, rounding puts nearly half of all times in the frame before.
        own = np.maximum(onsets_ms, first + (first > 0))
        return np.where((first <= onsets_ms) & (onsets_ms < stop), own, (first + stop) // 2)


class TokensLost(InputError):
    """A file cannot be written without loss."""


def trainer_encoder(name: str | Path, tally: Tally) -> Encoder:
    """The trainer reads a SentencePiece model, so that is taken where it lies beside a tokenizer.json."""
    path = locate_tokenizer(name)
    model = path.with_name("tokenizer.model")
    encoder = load_encoder(model if path.name == "tokenizer.json" and model.is_file() else path)
    if not isinstance(encoder, SentencePieceEncoder):
        tally.warn("The trainer reads only a SentencePiece .model, which must give this tokenizer's tokens.")
    if encoder.stand_in:
        tally.warn("This tokenizer has a stand-in for Helium: its ids do not fit Moshi's weights.")
    return encoder


class AlignmentWriter:
    """Without a tokenizer no word changes its frame, and nothing is proved."""

    def __init__(
        self,
        tally: Tally,
        encoder: Encoder | None = None,
        mode: LosslessMode = "fit",
        chunks: Chunks | None = None,
    ) -> None:
        self.tally, self.encoder, self.chunks = tally, encoder, chunks or Chunks()
        self.proof = Proof(mode, self.chunks.seconds)
        self._tokens: dict[str, int] = {}

    def write(
        self, path: Path, name: str, speakers: Speakers, seconds: float, is_exact: bool = False
    ) -> None:
        """Write one file, and read it back. `seconds` is the audio's length, or else a lower bound."""
        (label, spans), *others = speakers.items()
        if looks_unspaced("".join(text for text, _, _ in spans[:50])):
            self.tally.warn(
                "The trainer encodes each word alone, after a space, so the model will learn to write spaces "
                "between words of this script. Remove them from its output, or train with J-Moshi's tools."
            )
        spans = self._with_punctuation_attached(spans)
        onsets = np.array([start for _, start, _ in spans], np.int64)
        own = self.chunks.stretched(onsets) // FRAME_MS

        def entries(frames: Array) -> list[Any]:
            starts = self.chunks.onsets(onsets, frames).tolist()
            main = [(text, new, end + new - old) for (text, old, end), new in zip(spans, starts, strict=True)]
            labels = [MAIN_SPEAKER, *(f"SPEAKER_{number + 2}" for number in range(len(others)))]
            words = in_order({label: main, **dict(others)}, labels)
            return [[text, [start / 1000, end / 1000], speaker] for text, start, end, speaker in words]

        if self.encoder is None:
            _write_entries(path, entries(own))
            return
        tokens = self._count([text for text, _, _ in spans], self.encoder)
        placed, seconds = self._place(onsets, tokens, seconds, is_exact)
        _write_entries(path, entries(placed[self.proof.mode]))
        kept = self._replay(read_json(path)["alignments"], seconds)
        lost = int(tokens.sum()) - sum(word.tokens for word in kept)
        if lost or [word.text for word in kept] != [text for text, _, _ in spans]:
            raise TokensLost(
                f"The trainer would lose {lost:,} of the {tokens.sum():,} tokens of {name!r}, which lasts "
                f"{seconds:g} s and whose longest word has {tokens.max():,}",
                "Each token takes 80 ms, and each word must fit in one chunk. Check that the entries are "
                "single words, and add tokens for this language with `duplex-vocab extend`.",
            )
        placed[self.proof.mode] = np.array([word.frame for word in kept], np.int64)
        unmoved = sum(word.tokens for word in self._replay(entries(own), seconds))
        self._record(name, tokens, lost, unmoved, own, placed)

    def finish(self) -> Proof:
        if warning := self.proof.moves[self.proof.mode].warning():
            self.tally.warn(warning)
        return self.proof

    def _with_punctuation_attached(self, spans: list[TimedText]) -> list[TimedText]:
        """An entry of its own would overwrite the word before it. As that word's end it comes after it."""
        words: list[TimedText] = []
        for text, start, end in spans:
            if is_word(text):
                words.append((text, start, end))
            elif words:
                word, word_start, word_end = words[-1]
                space = "" if runs_on(word, text) else " "
                words[-1] = (word + space + text, word_start, max(word_end, end))
            else:
                self.tally.drop("punctuation_marks_before_the_first_word")
        return words

    def _count(self, texts: list[str], encoder: Encoder) -> Array:
        new = list(set(texts) - self._tokens.keys())
        for text, ids in zip(new, encoder.ids_alone(new), strict=True):
            self._tokens[text] = len(ids)
            if not {PAD, EPAD}.isdisjoint(ids):
                self.tally.warn(READ_AS_PADDING)
            elif encoder.unknown_id in ids:
                self.tally.warn(
                    "Some text encodes to the unknown token, which gets a frame but says nothing."
                )
        return np.array([self._tokens[text] for text in texts], np.int64)

    def _place(
        self, onsets: Array, tokens: Array, seconds: float, is_exact: bool
    ) -> tuple[dict[str, Array], float]:
        from duplex_vocab.measure.fitting import fit_frames, shift_frames

        # An entry without tokens overwrites the word before it all the same.
        onsets, tokens, chunk = self.chunks.stretched(onsets), np.maximum(tokens, 1), self.chunks.frames
        end = self.chunks.frames_in(round(seconds * 1000))
        shifted = shift_frames(onsets // FRAME_MS, tokens, end, chunk)
        if not is_exact and (needed := int((shifted + tokens).max(initial=0))) > end:
            self.tally.warn(
                "In some recordings the tokens outnumber the frames up to the last word's end, so they "
                "run on after it. They are kept only if the audio does too."
            )
            end, seconds = needed, (needed // chunk * self.chunks.ms + needed % chunk * FRAME_MS) / 1000
        return {"shift": shifted, "fit": fit_frames(onsets, tokens, FRAME_MS, end, chunk)}, seconds

    def _replay(self, entries: list[Any], seconds: float) -> list[Kept]:
        return list(replay(entries, seconds, self.chunks.seconds, self._tokens.__getitem__))

    def _record(
        self, name: str, tokens: Array, lost: int, kept_unmoved: int, own: Array, placed: dict[str, Array]
    ) -> None:
        proof = self.proof
        proof.files += 1
        proof.words += len(tokens)
        proof.tokens += int(tokens.sum())
        proof.tokens_lost += lost
        proof.tokens_lost_unmoved += int(tokens.sum()) - kept_unmoved
        for mode, frames in placed.items():
            proof.moves[mode].add(own, frames, name)


def _write_entries(path: Path, entries: list[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps({"alignments": entries}, ensure_ascii=False).encode() + b"\n")
