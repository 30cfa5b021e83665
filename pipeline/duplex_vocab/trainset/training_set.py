"""From the timings of a folder of recordings to what Kyutai's trainer reads."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from pydantic import Field, PositiveInt
from tqdm import tqdm

from duplex_vocab.align.voices import Omission, Seconds
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.tally import Tally, drop_phrases
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.measure.rule import is_over_loss_limit
from duplex_vocab.measure.splits import stable_hash
from duplex_vocab.text.words import is_word
from duplex_vocab.trainset.alignments import CHUNK_SECONDS, AlignmentWriter, Chunks, TokensLost
from duplex_vocab.trainset.proof import LosslessMode, TrainingFacts
from duplex_vocab.trainset.speakers import around_channel, channel_of, piece_of
from duplex_vocab.trainset.trainer_audio import outside_words
from duplex_vocab.trainset.trainer_files import grouped

_FEWEST_TO_HOLD_OUT, _HELD_OUT_SHARE = 10, 0.05
# Aligners let a last word run a little past the audio. More than this is another recording's.
_OVERRUN_SECONDS = 1
_NAMED_FILES = 5
_MONO = (
    "Recordings that are mono, or have one sound on both channels: {}. All their speech is taken for "
    "Moshi's, beside a silent second channel, so they teach the model nothing about listening."
)
_NO_WORDS = "Left out, for want of any timed word: {}."
_NO_MAIN_WORDS = "Left out, since Moshi's channel has no word: {}."
_DOUBTFUL = "Pieces over their loss limit may have wrong words or times. They are kept, in: {}."


class TrainingSettings(Settings):
    main_channel: PositiveInt | Literal["both"] = 1
    mode: LosslessMode = "fit"
    chunk_seconds: float = CHUNK_SECONDS
    within_limit: bool = False
    loss_limit: float | None = Field(None, gt=0)


class Side(NamedTuple):
    """A recording with one of its channels as Moshi's: one training file."""

    name: str
    audio: str
    # None where the audio has one sound.
    channel: int | None
    silenced: list[Seconds]

    @property
    def label(self) -> str:
        return f"{self.audio} (channel {self.channel})" if self.channel else self.audio


class SideAudio(NamedTuple):
    path: Path
    seconds: float
    is_the_users: bool


def file_stems(audio: Iterable[str]) -> dict[str, str]:
    """Each audio file's stem, with its folders where several share one."""
    paths = {name: PurePosixPath(name) for name in audio}
    uses = Counter(path.stem.casefold() for path in paths.values())
    return {
        name: path.stem if uses[path.stem.casefold()] == 1 else str(path.with_suffix(""))
        for name, path in paths.items()
    }


class TrainingSetWriter:
    """Writes data/*.json and the lists into `folder`. `audio_of` makes each side's audio, elsewhere."""

    def __init__(
        self,
        folder: Path,
        settings: TrainingSettings,
        encoder: Encoder,
        audio_of: Callable[[Side], SideAudio],
        tally: Tally,
    ) -> None:
        self.folder, self.settings, self.audio_of, self.tally = folder, settings, audio_of, tally
        self.writer = AlignmentWriter(tally, encoder, settings.mode, Chunks(settings.chunk_seconds))
        self.facts = TrainingFacts(self.writer.proof)
        self.written: list[tuple[Side, SideAudio]] = []
        # Each warning, and the files that it is about.
        self.concerned: dict[str, list[str]] = defaultdict(list)

    def write(self, streams: Iterable[Stream], stems: Mapping[str, str], omitted: Sequence[Omission]) -> None:
        """Each stream names its file in `extra["audio"]`."""
        omissions: dict[str, list[Omission]] = {}
        for omission in omitted:
            omissions.setdefault(omission.audio, []).append(omission)
        taken, without_words = {stem.casefold() for stem in stems.values()}, set(stems)
        recordings = grouped(streams, lambda stream: (stream.extra["audio"], ""))
        for (audio, _), members in tqdm(recordings, "Training files", len(stems), leave=False, disable=None):
            without_words.remove(audio)
            name = stems[audio]
            for number, channel in enumerate(self._main_channels(audio, members)):
                while number and name.casefold() in taken:
                    name += "-swapped"
                taken.add(name.casefold())
                wordless = [each for each in omissions.get(audio, []) if each.channel in (None, channel)]
                self._write_side(Side(name, audio, channel, []), members, wordless)
        self.tally.drop("recordings_without_words", len(without_words))
        self.concerned[_NO_WORDS] += sorted(without_words)
        for warning, files in self.concerned.items():
            if files:
                more = f" and {len(files) - _NAMED_FILES:,} more" * (len(files) > _NAMED_FILES)
                self.tally.warn(warning.format(", ".join(files[:_NAMED_FILES]) + more))
        if not self.written:
            reasons = ", ".join(drop_phrases(self.tally.dropped))
            raise InputError(
                f"No recording is left to train on ({reasons})", "Check the audio, and --main-channel."
            )
        self._write_lists()
        self.writer.finish()

    def _main_channels(self, audio: str, streams: list[Stream]) -> list[int | None]:
        if all(channel_of(stream) is None for stream in streams):
            self.concerned[_MONO].append(audio)
            return [None]
        return [1, 2] if self.settings.main_channel == "both" else [self.settings.main_channel]

    def _is_doubtful(self, stream: Stream) -> bool:
        return is_over_loss_limit(stream, self.settings.loss_limit, self.tally)

    def _write_side(self, side: Side, streams: list[Stream], omitted: list[Omission]) -> None:
        own = [stream for stream in streams if channel_of(stream) == side.channel and stream.words]
        doubtful = list(filter(self._is_doubtful, own))
        wordless = [(omission.start_s, omission.end_s) for omission in omitted]
        if self.settings.within_limit:
            self.tally.drop("words_over_the_loss_limit_with_their_audio", _count_words(doubtful))
            wordless += map(_extent, doubtful)
            own, doubtful = [stream for stream in own if not self._is_doubtful(stream)], []
        if not _count_words(own):
            self.tally.drop("files_without_words_on_the_main_channel")
            self.concerned[_NO_MAIN_WORDS].append(side.label)
            return
        words = [word for stream in own for word in stream.words]
        side = side._replace(silenced=list(outside_words(wordless, words)))
        audio = self.audio_of(side)
        if (latest := max(start for _, start, _ in words)) > audio.seconds + _OVERRUN_SECONDS:
            self.tally.warn(
                f"Left out {side.audio}: it lasts {audio.seconds:g} s, but has a word at {latest:g} s. "
                "Check that these timings are its own."
            )
            self.tally.drop("files_with_words_after_their_end")
            return
        others = [stream for stream in streams if channel_of(stream) != side.channel]
        path = self.folder / "data" / f"{side.name}.json"
        try:
            speakers = around_channel([*own, *others], side.channel, self.tally)
            self.writer.write(path, side.name, speakers, audio.seconds, is_exact=True)
        except TokensLost as loss:
            path.unlink()
            self.tally.warn(f"Left out {side.audio}. {loss}")
            self.tally.drop("files_whose_tokens_do_not_fit")
            return
        self.written.append((side, audio))
        if doubtful:
            self.concerned[_DOUBTFUL].append(side.label)
        self.facts.linked_files += audio.is_the_users
        self.facts.doubtful_words += _count_words(doubtful)
        self.facts.transcribed_words += _count_words(each for each in own if each.extra.get("transcribed"))
        self.facts.silenced_seconds += sum(end - start for start, end in side.silenced)

    def _write_lists(self) -> None:
        for split, members in self._splits():
            lines = (
                json.dumps({"path": data_path(side, audio), "duration": audio.seconds}) + "\n"
                for side, audio in members
            )
            (self.folder / f"{split}.jsonl").write_bytes("".join(lines).encode())
            lengths = [audio.seconds for _, audio in members]
            self.facts.recordings[split] = len({side.audio for side, _ in members})
            self.facts.seconds[split] = sum(lengths)
            self.facts.chunks[split] = sum(math.ceil(each / self.settings.chunk_seconds) for each in lengths)

    def _splits(self) -> Iterator[tuple[str, list[tuple[Side, SideAudio]]]]:
        """A recording's sides stay together. The vocabulary too holds out the lowest hashes."""
        first_names = {side.audio: side.name for side, _ in reversed(self.written)}
        ranked = sorted(first_names, key=lambda audio: stable_hash(first_names[audio]))
        held_out = set(
            ranked[: math.ceil(len(ranked) * _HELD_OUT_SHARE) * (len(ranked) >= _FEWEST_TO_HOLD_OUT)]
        )
        yield "train", [each for each in self.written if each[0].audio not in held_out]
        if held_out:
            yield "eval", [each for each in self.written if each[0].audio in held_out]


def data_path(side: Side, audio: SideAudio) -> str:
    """The trainer takes it from the folder of the list."""
    return f"data/{side.name}{audio.path.suffix.lower()}"


def _count_words(streams: Iterable[Stream]) -> int:
    return sum(is_word(text) for stream in streams for text, _, _ in stream.words)


def _extent(stream: Stream) -> Seconds:
    """A doubtful transcript's times are doubtful too, so this is its whole piece where that is known."""
    return piece_of(stream) or (min(word[1] for word in stream.words), max(word[2] for word in stream.words))
