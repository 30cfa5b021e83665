"""The one writer of files of words, for `adapt` and `convert`: a file for each audio file.

Moshi's get times at which the trainer keeps every token, and the proof that it does.
"""

import json
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import regex
from praatio.utilities.textgrid_io import getTextgridAsStr

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream, clip_name
from duplex_vocab.core.store import digest
from duplex_vocab.core.stored import read_object
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.model_files import locate_tokenizer
from duplex_vocab.measure.encoders import Encoder, SentencePieceEncoder, load_encoder
from duplex_vocab.measure.placement import (
    EPAD,
    PAD,
    READ_AS_PADDING,
    fit_frames,
    refuse_stray_times,
    shift_frames,
)
from duplex_vocab.measure.rule import is_over_loss_limit
from duplex_vocab.measure.word_table import Array
from duplex_vocab.text.languages import looks_unspaced
from duplex_vocab.text.words import is_word, runs_on
from duplex_vocab.trainset.prompts import Prompt, prefix_length
from duplex_vocab.trainset.speakers import (
    MainSpeaker,
    Speakers,
    TimedText,
    by_speaker,
    count_entries,
    in_order,
    main_first,
    piece_of,
)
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

LAYOUTS = {"moshi": ".json", "j-moshi": ".json", "textgrid": ".TextGrid", "ctm": ".ctm"}
_UNSAFE = regex.compile(r'[\p{Cc}\\:*?"<>|]|^\.|^$')
_NAME_BYTES = 180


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


def export_timings(
    streams: Iterable[Stream],
    layout: str,
    folder: Path,
    tally: Tally,
    main: MainSpeaker | None = None,
    writer: AlignmentWriter | None = None,
) -> tuple[int, int]:
    """Write the files, and give their number and that of their words."""
    writer = writer or AlignmentWriter(tally)
    files = words = 0
    for name, members in _by_audio_file(streams):
        if not (speakers := _speakers(members, layout, main or MainSpeaker(), tally)):
            continue
        path = folder / f"{name}{LAYOUTS[layout]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if layout == "moshi":
            writer.write(path, name, speakers, _least_seconds(members))
        else:
            path.write_bytes(_RENDERERS[layout](name, speakers).encode())
        files, words = files + 1, words + count_entries(speakers)
    return files, words


def within_loss_limits(
    streams: Iterable[Stream], is_asked: bool, layout: str, tally: Tally
) -> Iterator[Stream]:
    """Unless that is asked for, those over their limit stay, with a warning."""
    for stream in streams:
        if not is_over_loss_limit(stream, None, tally):
            yield stream
        elif not is_asked:
            tally.warn("Some streams are over their loss limit; --within-limit leaves them out.")
            yield stream
        else:
            tally.drop("words_over_the_loss_limit", len(stream.words))
            if layout.endswith("moshi"):
                tally.warn(
                    "The words left out are still in the audio, which teaches a model to speak "
                    "without text. `duplex-vocab adapt --within-limit` cuts their audio too."
                )


def _least_seconds(streams: list[Stream]) -> float:
    """The audio lasts at least until its last word or aligned piece has ended."""
    ends = [max(start + 0.001, end) for stream in streams for _, start, end in stream.words]
    return max(*ends, *(piece[1] for piece in map(piece_of, streams) if piece), 0)


def grouped(
    streams: Iterable[Stream], key: Callable[[Stream], tuple[str, str]]
) -> Iterator[tuple[tuple[str, str], list[Stream]]]:
    """A file's streams may lie anywhere in a large corpus, so they are sorted on disk."""
    with closing(sqlite3.connect("")) as database:
        database.execute("create table streams (first, second, stream)")
        database.executemany(
            "insert into streams values (?, ?, ?)", ((*key(s), pickle.dumps(s)) for s in streams)
        )
        ordered = database.execute("select * from streams order by first, second, rowid")
        for shared, members in groupby(ordered, lambda row: row[:2]):
            yield shared, [pickle.loads(row[2]) for row in members]


def _by_audio_file(streams: Iterable[Stream]) -> Iterator[tuple[str, list[Stream]]]:
    previous = None
    for (clip, recording), members in grouped(streams, lambda s: (clip_name(s), s.recording)):
        yield _file_name(clip, recording, clip == previous), members
        previous = clip


def _file_name(clip: str, recording: str, is_taken: bool) -> str:
    """The clip's own name where that is a safe path; else a tamed one, with a hash to keep it apart."""
    parts = [
        _UNSAFE.sub("_", part).encode()[:_NAME_BYTES].decode(errors="ignore") for part in clip.split("/")
    ]
    name = "/".join(parts)
    return name if name == clip and not is_taken else f"{name}-{digest([clip, recording])[:8]}"


def _speakers(streams: list[Stream], layout: str, main: MainSpeaker, tally: Tally) -> Speakers | None:
    if layout not in ("moshi", "j-moshi") and main.name is None:
        return by_speaker(streams, tally)
    speakers = main_first(streams, main, tally)
    if layout != "j-moshi" or not speakers:
        return speakers
    if len(speakers) > 2 and list(speakers)[-1] == "":
        tally.drop("words_without_a_speaker", len(speakers.pop("")))
    if len(speakers) > 2:
        tally.drop("words_of_recordings_with_over_two_speakers", count_entries(speakers))
        return None
    if len(speakers) == 1:
        tally.warn(
            "Some recordings have one speaker, and J-Moshi's tokenize_text.py fails unless both A and B have "
            "a word. Time both channels, with `duplex-vocab align --channel each`."
        )
    return speakers


def _j_moshi(name: str, speakers: Speakers) -> str:
    words = [
        {"speaker": label, "word": text, "start": start / 1000, "end": end / 1000}
        for text, start, end, label in in_order(speakers, ["A", "B"])
    ]
    return json.dumps(words, ensure_ascii=False) + "\n"


def _ctm(name: str, speakers: Speakers) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    recording = regex.sub(r"^[;#]", "_", field(name))  # either would begin a comment
    return "".join(
        f"{recording} {label} {start / 1000:.3f} {(end - start) / 1000:.3f} {field(text)}\n"
        for text, start, end, label in in_order(speakers, [field(speaker) or "1" for speaker in speakers])
    )


def _intervals(spans: list[TimedText]) -> list[TimedText]:
    """A tier's intervals cannot overlap: words that share an onset are set a millisecond apart."""
    starts: list[int] = []
    for _, start, _ in spans:
        starts.append(max(start, starts[-1] + 1) if starts else start)
    ends = [max(end, start + 1) for (_, _, end), start in zip(spans, starts, strict=True)]
    ends[:-1] = map(min, ends, starts[1:])
    return [(text, start, end) for (text, _, _), start, end in zip(spans, starts, ends, strict=True)]


def _textgrid(name: str, speakers: Speakers) -> str:
    tiers = {
        f"{speaker} - words" if speaker else "words": [
            (start / 1000, end / 1000, " ".join(text.split())) for text, start, end in _intervals(spans)
        ]
        for speaker, spans in speakers.items()
    }
    extent = {"xmin": 0, "xmax": max(entries[-1][1] for entries in tiers.values())}
    listed = [
        {"class": "IntervalTier", "name": " ".join(title.split()), "entries": entries, **extent}
        for title, entries in tiers.items()
    ]
    return getTextgridAsStr({"tiers": listed, **extent}, "long_textgrid", includeBlankSpaces=True)


_RENDERERS: dict[str, Callable[[str, Speakers], str]] = {
    "j-moshi": _j_moshi,
    "textgrid": _textgrid,
    "ctm": _ctm,
}
