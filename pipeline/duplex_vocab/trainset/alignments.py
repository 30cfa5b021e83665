"""A training file's words: times at which the trainer keeps every token, and the proof that it does."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.stored import read_object
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.fetch import locate_tokenizer
from duplex_vocab.measure.encoders import Encoder, SentencePieceEncoder, load_encoder
from duplex_vocab.measure.placement import (
    EPAD,
    PAD,
    READ_AS_PADDING,
    fit_frames,
    refuse_stray_times,
    shift_frames,
)
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import looks_unspaced
from duplex_vocab.text.words import is_word, runs_on
from duplex_vocab.trainset.prompts import Prompt, prefix_length
from duplex_vocab.trainset.speakers import Speakers, TimedText, in_order
from duplex_vocab.trainset.trainers import (
    FRAME_MS,
    KYUTAI,
    Chunks,
    Kept,
    LosslessMode,
    Proof,
    Trainer,
    replay,
    speech_frames_lost,
)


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
        trainer: Trainer = KYUTAI,
    ) -> None:
        self.tally, self.encoder, self.chunks, self.trainer = tally, encoder, chunks or Chunks(), trainer
        # Of all the files so far.
        self.proof = Proof(mode, self.chunks.seconds)
        self._ids: dict[str, list[int]] = {}

    def write(
        self,
        path: Path,
        name: str,
        speakers: Speakers,
        seconds: float,
        is_exact: bool = False,
        prompt: Prompt | None = None,
    ) -> Proof:
        """Write one file, read it back and prove it. `seconds` is the audio's length, or a lower bound."""
        (label, words), *others = speakers.items()
        if looks_unspaced("".join(text for text, _, _ in words[:50])):
            self.tally.warn(
                "The trainer encodes each word alone, after a space, so the model will learn to write spaces "
                "between words of this script. Remove them from its output, or train with J-Moshi's tools."
            )
        words = self._with_punctuation_attached(words)
        texts, onsets = [text for text, _, _ in words], np.array([start for _, start, _ in words], np.int64)
        own = self.chunks.stretched(onsets) // FRAME_MS

        def entries(frames: Array) -> list[Any]:
            starts = self.chunks.onsets(onsets, frames).tolist()
            main = [(text, new, end + new - old) for (text, old, end), new in zip(words, starts, strict=True)]
            labels = [self.trainer.main_speaker, *(f"SPEAKER_{number + 2}" for number in range(len(others)))]
            ordered = in_order({label: main, **dict(others)}, labels)
            return [[text, [start / 1000, end / 1000], speaker] for text, start, end, speaker in ordered]

        if self.encoder is None:
            _write_file(path, entries(own), prompt)
            return Proof(self.proof.mode, self.chunks.seconds)
        if not is_exact:
            said = chain.from_iterable(speakers.values())
            refuse_stray_times(name, ((text, start / 1000, end / 1000) for text, start, end in said))
        tokens = self._count(texts)
        placed, seconds = self._place(onsets, tokens, seconds, is_exact)
        _write_file(path, entries(placed[self.proof.mode]), prompt)
        proof, kept = self._replay_file(path, seconds)
        if proof.tokens_lost or [word.text for word in kept if word.frame is not None] != texts:
            raise TokensLost(
                f"The trainer would lose {proof.tokens_lost:,} of the {proof.tokens:,} tokens of {name!r}, "
                f"which lasts {seconds:g} s and whose longest word has {tokens.max():,}",
                "Each token takes 80 ms, and each word must fit in one chunk. Check that the entries are "
                "single words, and add tokens for this language with `duplex-vocab extend`.",
            )
        placed[proof.mode] = np.array([word.frame for word in kept], np.int64)
        for mode, frames in placed.items():
            proof.moves[mode].add(own, frames, name)
        unmoved = self._replay(entries(own), seconds)
        proof.tokens_lost_unmoved = proof.tokens - sum(word.tokens for word in unmoved)
        self.proof.add(proof)
        return proof

    def check(self, path: Path, seconds: float) -> Proof:
        """What the trainer keeps of a file that someone else wrote."""
        try:
            proof, _ = self._replay_file(path, seconds)
        except (KeyError, TypeError, ValueError, AttributeError):
            mend = "Its `alignments` must be a list of [word, [start, end], speaker]."
            raise InputError("This is not a training file", mend, path) from None
        self.proof.add(proof)
        return proof

    def frame_tokens(
        self, alignments: Sequence[Any], seconds: float, start_s: float, end_s: float
    ) -> list[str]:
        """The token that the trainer has in each frame from `start_s` to `end_s`, and "" for padding."""
        assert self.encoder
        first = self.chunks.stretched(round(start_s * 1000)) // FRAME_MS
        frames = dict.fromkeys(range(first, self.chunks.frames_in(round(end_s * 1000))), "")
        for text, frame, tokens in self._replay(alignments, seconds):
            for at, id_ in enumerate(self._ids[text][:tokens], frame or 0):
                if at in frames:
                    frames[at] = self.encoder.piece(id_)
        return list(frames.values())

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

    def _count(self, texts: list[str]) -> Array:
        assert self.encoder
        new = list(set(texts) - self._ids.keys())
        for text, ids in zip(new, self.encoder.ids_alone(new), strict=True):
            self._ids[text] = ids
            if not {PAD, EPAD}.isdisjoint(ids):
                self.tally.warn(READ_AS_PADDING)
            elif self.encoder.unknown_id in ids:
                self.tally.warn(
                    "Some text encodes to the unknown token, which gets a frame but says nothing."
                )
        return np.array([len(self._ids[text]) for text in texts], np.int64)

    def _place(
        self, onsets: Array, tokens: Array, seconds: float, is_exact: bool
    ) -> tuple[dict[str, Array], float]:
        # An entry without tokens overwrites the word before it all the same.
        onsets, tokens, step = self.chunks.stretched(onsets), np.maximum(tokens, 1), self.chunks.step_frames
        end = self.chunks.frames_in(round(seconds * 1000))
        shifted = shift_frames(onsets // FRAME_MS, tokens, end, step)
        if not is_exact and (needed := int((shifted + tokens).max(initial=0))) > end:
            self.tally.warn(
                "In some recordings the tokens outnumber the frames up to the last word's end, so they "
                "run on after it. They are kept only if the audio does too."
            )
            end, seconds = needed, self.chunks.start_ms(needed) / 1000
        return {"shift": shifted, "fit": fit_frames(onsets, tokens, FRAME_MS, end, step)}, seconds

    def _replay(self, alignments: Sequence[Any], seconds: float, prefix: int = 0) -> list[Kept]:
        main = self.trainer.main_speaker
        self._count([text.strip() for text, _, speaker in alignments if speaker == main])
        return replay(alignments, seconds, self.chunks, lambda text: len(self._ids[text]), main, prefix)

    def _replay_file(self, path: Path, seconds: float) -> tuple[Proof, list[Kept]]:
        assert self.encoder
        content, proof = read_object(path, "Write it again."), Proof(self.proof.mode, self.chunks.seconds)
        if self.trainer.has_prefix:
            prompt = Prompt(content["text_prompt"], path.parent / content["voice_prompt"])
            proof.prefix_frames = self.chunks.prefix_frames
            proof.longest_prefix = prefix_length(prompt, self.encoder)
            proof.speech_frames_lost = speech_frames_lost(seconds, self.chunks, proof.longest_prefix)
        kept = self._replay(content["alignments"], seconds, proof.longest_prefix)
        proof.files, proof.words = 1, len(kept)
        proof.tokens = sum(len(self._ids[word.text]) for word in kept)
        proof.tokens_lost = proof.tokens_lost_unmoved = proof.tokens - sum(word.tokens for word in kept)
        return proof, kept


def _write_file(path: Path, entries: list[Any], prompt: Prompt | None) -> None:
    content: dict[str, Any] = {"alignments": entries}
    if prompt:
        content |= {"text_prompt": prompt.persona, "voice_prompt": prompt.voice.name}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps(content, ensure_ascii=False).encode() + b"\n")
