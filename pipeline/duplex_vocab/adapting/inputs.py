"""What `adapt` is given, and everything about it that can be checked before the long work."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from duplex_vocab.adapting.characters_only import required_tokens
from duplex_vocab.align.running import require_aligner
from duplex_vocab.align.sources import speech_sources
from duplex_vocab.config import Config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import find_files
from duplex_vocab.core.publish import check_outputs
from duplex_vocab.corpora.audio import AUDIO_SUFFIXES, audio_seconds
from duplex_vocab.corpora.fetch import Fetched
from duplex_vocab.corpora.manifest import ReadOptions, Source
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.moshi.checkpoint import open_checkpoint
from duplex_vocab.moshi.graft import codec_files, refuse_stand_in
from duplex_vocab.trainset.alignments import Chunks
from duplex_vocab.trainset.speakers import FRAME_MS
from duplex_vocab.trainset.trainer_audio import BYTES_PER_SECOND, audio_header, linkable_seconds
from duplex_vocab.trainset.training_set import TrainingSettings
from duplex_vocab.vocab.sizing import room_left
from duplex_vocab.vocab.unigram import load_unigram

_OUTPUTS = (
    "timings.jsonl",
    "tokenizer",
    "data",
    "train.jsonl",
    "eval.jsonl",
    "checkpoint",
    "train.yaml",
    "report",
)
# Audio and weights are too large for a cache in the home folder, so their stages are kept in the output.
LARGE_STORE = ".stages"


@dataclass(frozen=True)
class AdaptInputs:
    recordings: Path
    speech_options: ReadOptions
    # The user's own timings and text, if any.
    material: LanguageFiles
    check_text: list[Path]
    # One of the two.
    checkpoint: str | None
    tokenizer: str | None
    config: Config
    training: TrainingSettings
    out: Path

    @cached_property
    def speech(self) -> tuple[Source, list[Fetched]]:
        if not self.recordings.is_dir():
            raise InputError("This is not a folder", "Name the folder of the recordings.", self.recordings)
        return speech_sources(self.recordings, self.speech_options, self.out)[0]

    @cached_property
    def audio(self) -> dict[str, Fetched]:
        """The audio files by name. Of two with one stem, such as a WAV and its MP3, the aligner reads one."""
        files = [file for file in self.speech[1] if PurePosixPath(file.name).suffix.lower() in AUDIO_SUFFIXES]
        first = {PurePosixPath(file.name).with_suffix(""): file for file in reversed(files)}
        return {file.name: file for file in reversed(first.values())}

    @cached_property
    def base(self) -> str:
        """The tokenizer to extend."""
        return (
            str(open_checkpoint(self.checkpoint).tokenizer_path()) if self.checkpoint else str(self.tokenizer)
        )

    def check(self) -> None:
        require_aligner()
        Chunks(self.training.chunk_seconds)
        if (self.config.frame_ms, self.config.encoding) != (FRAME_MS, "per_word"):
            raise InputError(
                f"The trainer has frames of {FRAME_MS} ms, and encodes each word alone",
                "Remove frame_ms and encoding from the config.",
            )
        self._check_out()
        find_files([*self.material.timings, *self.material.text, *self.check_text])
        if not self.audio:
            mend = f"Name a folder of files that end in {', '.join(sorted(AUDIO_SUFFIXES))}."
            raise InputError("There is no audio file here", mend, self.recordings)
        channel, headers = (
            self.training.main_channel,
            (audio_header(each.path) for each in self.audio.values()),
        )
        if channel != "both" and all(header and header.channels < channel for header in headers):
            raise InputError(
                f"No recording has a channel {channel}", "Correct --main-channel.", self.recordings
            )
        base = load_unigram(self.base)
        if self.config.size is not None:
            added = required_tokens(base, self.material.language, self.config)
            room_left(self.config.size, len(base.tokens) + len(added))
        if self.checkpoint:
            open_checkpoint(self.checkpoint).read_tokenizer(Path(self.base))
            refuse_stand_in(base)
        self._check_disk()

    def _check_out(self) -> None:
        out, mend = self.out.resolve(), "Choose another --out."
        if out.is_relative_to(self.recordings.resolve()):
            raise InputError("The output would be written among the recordings", mend, self.out)
        if {",", ":"} & set(str(out.relative_to(out.anchor))):
            raise InputError("The trainer cannot read a path that holds a comma or a colon", mend, out)
        given = [
            self.recordings,
            *self.material.timings,
            *self.material.text,
            self.checkpoint,
            self.tokenizer,
        ]
        check_outputs([self.out / name for name in (*_OUTPUTS, LARGE_STORE)], given)

    def _check_disk(self) -> None:
        """By what is sure to be needed: audio that has to be silenced is converted too."""
        channel = self.training.main_channel
        seconds = sum(
            audio_seconds(file.path)
            * ((channel == "both") + (channel not in (1, "both") or not linkable_seconds(file.path)))
            for file in self.audio.values()
        )
        needed = seconds * BYTES_PER_SECOND
        if self.checkpoint:
            source = open_checkpoint(self.checkpoint)
            needed += sum(
                path.stat().st_size for path, _ in [(source.weights.path, ""), *codec_files(source).values()]
            )
        needed -= sum(path.stat().st_size for path in (self.out / LARGE_STORE).rglob("*"))
        home = next(folder for folder in (self.out.resolve(), *self.out.resolve().parents) if folder.exists())
        if needed > (free := shutil.disk_usage(home).free):
            raise InputError(
                f"The output needs {needed / 1e9:,.1f} GB more, and {free / 1e9:,.1f} GB are free",
                "Free some space, or choose another --out.",
                self.out,
            )
