"""From checked recordings to a trainer's files: what is cut, then the audio, then the words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import PositiveInt, TypeAdapter

from duplex_vocab.align.stretches import Seconds, duration, merged, shared, touches, widened, without
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import current_worker, software
from duplex_vocab.core.records import Stream
from duplex_vocab.core.settings import Settings
from duplex_vocab.core.store import file_sha256
from duplex_vocab.core.tally import QuietTally, Tally, private
from duplex_vocab.measure.placement import READ_AS_PADDING
from duplex_vocab.measure.rule import is_over_loss_limit
from duplex_vocab.trainset.checking import CheckedChannel, Fault, extent, spans_of, words_of
from duplex_vocab.trainset.corpus import Corpus, Member
from duplex_vocab.trainset.prompts import Prompt, write_voice_prompt
from duplex_vocab.trainset.shards import Result, Shards, Stored, Task, key_of
from duplex_vocab.trainset.speakers import Speakers, around_channel, piece_of
from duplex_vocab.trainset.trainer_files import AlignmentWriter, TokensLost, trainer_encoder
from duplex_vocab.trainset.trainers import (
    CHUNK_SECONDS,
    EXTENSION,
    TRAINERS,
    Chunks,
    LosslessMode,
    Proof,
    write_audio,
)
from duplex_vocab.trainset.verdicts import REASONS, Row, TrainingFacts

# In seconds: what a cut takes beyond its fault, and the shortest part that is worth a file.
_CUT_MARGIN, _SHORTEST_PART = 0.3, 2.0
# Where less than this is sound, even that is not trusted.
_LEAST_SHARE_KEPT = 0.1
_NAMED = 10
_ADDED_TO_A_NAME = re.compile(r"(?i)-(?=swapped|part-\d|voice)")


class TrainingSettings(Settings):
    main_channel: PositiveInt | Literal["both"] = 1
    """The channel whose part Moshi learns, counted from 1; `both` uses each call twice."""
    one_speaker: bool = False
    """Take mono without turns to be Moshi's alone, beside a silent user."""
    within_limit: bool = False
    """Also leave out the words that are over their loss limit; `adapt` cuts their audio too."""
    loss_limit: float | None = None
    trainer: Literal["kyutai", "personaplex"] = "kyutai"
    """Write for kyutai-labs/moshi-finetune, or for emotion-machine-org/personaplex-finetune."""
    mode: LosslessMode = "fit"
    """So that no token is lost, words move as little as possible (`fit`), or wait for the word before."""
    chunk_seconds: float = CHUNK_SECONDS
    """The trainer's `duration_sec`. No word may cross a multiple of it."""

    @property
    def main_channels(self) -> list[int]:
        return [1, 2] if self.main_channel == "both" else [self.main_channel]


class Part(NamedTuple):
    """One training file's share of a recording."""

    name: str
    channel: int | None
    start_s: float
    end_s: float


@dataclass
class Side:
    """A recording with one of its channels as Moshi's."""

    name: str
    channel: CheckedChannel
    faults: list[Fault]
    parts: list[Part] = field(default_factory=list)

    def leave_out(self, part: Part, reason: str) -> None:
        self.parts.remove(part)
        self.faults.append(Fault(reason, part.start_s, part.end_s, False))


class Spot(NamedTuple):
    """A stretch that may be worth listening to. A sound one has no reason."""

    reason: str
    is_kept: bool
    channel: int | None
    start_s: float
    end_s: float


class TrainingFile(NamedTuple):
    part: Part
    # As the trainer reads it.
    seconds: float
    words: Path
    # None where the user's own file serves.
    audio: Path | None
    voice: Path | None = None


@dataclass(slots=True)
class Outcome:
    """What became of a recording. It is small, since the lists and the report need those of all."""

    row: Row
    # Seconds by reason, the most first. With both channels, the mean of the two.
    left_out: dict[str, float]
    repaired: dict[str, float]
    spots: list[Spot]
    counts: dict[str, float]
    files: list[TrainingFile] = field(default_factory=list)


# With the proof, and what was dropped and warned of.
_RECORD = TypeAdapter(tuple[Outcome, Proof, dict[str, int], list[str]])


def sides_of(member: Member, settings: TrainingSettings, stem: str = "") -> list[Side]:
    """`stem` begins the name of every file but the whole recording's."""
    channels = member.checked_channels()
    if member.reason:
        return [Side(member.name, CheckedChannel(None, []), [Fault(member.reason, 0, member.seconds, False)])]
    by_number = {channel.number: channel for channel in channels}
    sides = []
    for place, number in enumerate([None] if None in by_number else settings.main_channels):
        channel = by_number.get(number) or CheckedChannel(number, [])
        faults = list(channel.faults)
        for each in [channel] if settings.one_speaker else channels:
            faults += [Fault("dead_channel", start, end, False) for start, end in each.dead]
        if settings.within_limit:
            stretches = (piece_of(each) or extent(each) for each in _doubtful(channel, settings))
            faults += [Fault("over_loss_limit", *stretch, False) for stretch in stretches]
        own_stem = f"{stem}-swapped" if place else stem
        sides.append(Side(own_stem if place else member.name, channel, faults))
        cut(sides[-1], own_stem, member.seconds)
    return sides


def _doubtful(channel: CheckedChannel, settings: TrainingSettings) -> list[Stream]:
    return [each for each in channel.streams if is_over_loss_limit(each, settings.loss_limit, QuietTally())]


def cut(side: Side, stem: str, seconds: float) -> None:
    """What is still wrong goes on both channels, with any word of Moshi's that the cut would break."""
    words, number = words_of(side.channel.streams), side.channel.number
    spoken = [span for word in words for span in spans_of([word])]
    # A fault past the end shows that the audio is cut short, so it is put at the end.
    side.faults = [
        fault._replace(
            start_s=max(0, min(fault.start_s, seconds - _CUT_MARGIN)), end_s=min(fault.end_s, seconds)
        )
        for fault in side.faults
    ]
    cuts = widened((fault[1:3] for fault in side.faults if not fault.is_repaired), _CUT_MARGIN)
    while broken := [span for span in spoken if _has_an_edge_in(span, cuts)]:
        cuts = merged([*cuts, *broken])
    spans = [(round(start, 3), round(end, 3)) for start, end in without([(0, seconds)], cuts)]
    spans = [(start, end) for start, end in spans if any(start <= word[1] < end for word in words)]
    if not cuts and not spans:
        causes = [
            fault.reason for fault in side.faults if fault.reason in ("wrong_words", "words_without_speech")
        ]
        side.faults.append(Fault([*causes, "no_main_speaker"][0], 0, seconds, False))
    elif not cuts:
        side.parts = [Part(side.name, number, 0, seconds)]
    elif duration(spans := [span for span in spans if span[1] - span[0] >= _SHORTEST_PART]) >= (
        _LEAST_SHARE_KEPT * seconds
    ):
        side.parts = [
            Part(f"{stem}-part-{round(start * 1000)}ms", number, start, end) for start, end in spans
        ]


def _has_an_edge_in(span: Seconds, cuts: list[Seconds]) -> bool:
    return touches(cuts, *span) and any(span[0] < edge < span[1] for each in cuts for edge in each)


def outcome_of(member: Member, sides: list[Side], settings: TrainingSettings) -> Outcome:
    left_out, repaired, counts = (defaultdict[str, float](float) for _ in range(3))
    spots: list[Spot] = []
    for side in sides:
        kept = [part[2:] for part in side.parts]
        for reason, seconds in _seconds_left_out(side, member.seconds).items():
            left_out[reason] += seconds / len(sides)
        for reason in dict.fromkeys(fault.reason for fault in side.faults if fault.is_repaired):
            own = [fault[1:3] for fault in side.faults if fault.is_repaired and fault.reason == reason]
            if seconds := duration(shared(own, kept)):
                repaired[reason] += seconds / len(sides)
        written = [each for each in side.channel.streams if each.extra.get("transcribed")]
        for name, streams in (("transcribed", written), ("doubtful", _doubtful(side.channel, settings))):
            counts[f"{name}_words"] += sum(touches(kept, word[1], word[1]) for word in words_of(streams))
        if side.channel.number and any(fault.reason == "echo" for fault in side.faults):
            counts["silenced_seconds"] += duration(shared(side.channel.others, kept))
        spots += _spots(side)
    first = sides[0].channel
    spots = [spot for spot in spots if spot.is_kept or spot.reason in left_out]
    detail = member.detail or next(filter(None, (side.channel.other_language for side in sides)), "")
    reasons = list(dict.fromkeys([*_largest_first(left_out), *_largest_first(repaired)]))
    parts, cuts = (
        sum(len(side.parts) for side in sides),
        [each for each in sides[0].faults if not each.is_repaired],
    )
    if not parts and duration(each[1:3] for each in cuts) < member.seconds:
        reasons.append("too_little_left")
    phrases = [REASONS[key].phrase for key in reasons]
    row = Row(
        member.name,
        "trimmed" if left_out else "repaired" if repaired else "kept",
        "; ".join([f"{phrases[0]} ({detail})", *phrases[1:]] if detail else phrases),
        words_from=first.words_from,
        seconds=member.seconds,
        seconds_kept=max(0, member.seconds - sum(left_out.values())),
        parts=parts,
        speech_with_words=first.speech_with_words,
        overlap=first.overlap,
        mismatch=first.mismatch,
    )
    if not row.parts:
        row.verdict, row.seconds_kept = "left_out", 0
    return Outcome(row, _largest_first(left_out), dict(repaired), spots, dict(counts))


def _largest_first(seconds: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(seconds.items(), key=lambda each: -each[1]))


def _seconds_left_out(side: Side, seconds: float) -> dict[str, float]:
    """Each second counts once. Margins and scraps count for the reason that took the most."""
    gone, found = without([(0, seconds)], (part[2:] for part in side.parts)), defaultdict[str, float](float)
    for fault in sorted(side.faults, key=lambda fault: fault.start_s - fault.end_s):
        own = duration(shared([fault[1:3]], gone))
        if not fault.is_repaired and (own or not found):
            found[fault.reason] += own
            gone = without(gone, [fault[1:3]])
    for reason in list(_largest_first(found))[:1]:
        found[reason] += duration(gone)
    return found


def _spots(side: Side) -> Iterator[Spot]:
    """The two longest faults of each kind, and three turns' starts, drawn at random, that are near none."""
    onsets, seen = (
        [start for start, _ in merged(spans_of(words_of(side.channel.streams)), 1)],
        Counter[object](),
    )
    kept = [part[2:] for part in side.parts]
    for reason, start, end, is_repaired in sorted(side.faults, key=lambda fault: fault.start_s - fault.end_s):
        is_kept = duration(shared([(start, end)], kept)) > (end - start) / 2
        seen[reason, is_kept] += 1
        if seen[reason, is_kept] <= 2 and end > start and is_kept == is_repaired:
            yield Spot(reason, is_kept, side.channel.number, start, end)
    local = widened((fault[1:3] for fault in side.faults if fault.end_s - fault.start_s < duration(kept)), 2)
    sound = [
        onset for onset in onsets if touches(kept, onset, onset) and not touches(local, onset, onset + 4)
    ]
    for onset in sorted(sound, key=lambda onset: key_of(side.name, onset))[:3]:
        yield Spot("", True, side.channel.number, onset, onset + 4)


@dataclass(frozen=True)
class Fitting:
    """All that decides the frames of a file's tokens."""

    settings: TrainingSettings
    tokenizer: Path
    chunks: Chunks

    @cached_property
    def key(self) -> str:
        files = [self.tokenizer, self.tokenizer.with_name("tokenizer.model")]
        causes = [
            self.settings.model_dump(),
            self.chunks.prefix_frames,
            [file_sha256(path) for path in files if path.is_file()],
        ]
        return key_of(software(), causes)

    def writer(self, tally: Tally) -> AlignmentWriter:
        kept = current_worker().kept
        if self.key not in kept:
            kept[self.key] = trainer_encoder(self.tokenizer, QuietTally())
        trainer = TRAINERS[self.settings.trainer]
        return AlignmentWriter(tally, kept[self.key], self.settings.mode, self.chunks, trainer)


@dataclass
class TrainingSet:
    corpus: Corpus
    settings: TrainingSettings
    shards: Shards
    # Each recording's audio files, by its name.
    audio: dict[str, Stored] = field(default_factory=dict)

    @cached_property
    def stems(self) -> dict[str, str]:
        """A recording's own name, unless another's looks like that of one of its further files."""
        names = [member.name.casefold() for member in self.corpus.members]
        taken = {name[: found.start()] for name in names for found in _ADDED_TO_A_NAME.finditer(name)}
        return {
            each.name: f"{each.name}-{key_of(each.name)[:6]}" if each.name.casefold() in taken else each.name
            for each in self.corpus.members
        }

    def run(self, step: str, tasks: list[Task]) -> list[Stored]:
        return self.shards.run(step, tasks, self.corpus.runner(self.shards.store))

    def write_audio(self) -> None:
        """Cut and convert. A recording of which nothing is left gives the vocabulary no word."""
        chosen = self.settings.model_dump(
            include={"main_channel", "one_speaker", "within_limit", "loss_limit"}
        )
        tasks, members = [], self.corpus.kept()
        for member in members:
            assert member.checked
            stem = self.stems[member.name]
            key = key_of(software(), chosen, member.checked.key, member.loss_limit, stem)
            tasks.append(Task(key, partial(_write_audio, member, self.settings, stem), member.seconds))
        self.audio = dict(zip((member.name for member in members), self.run("parts", tasks), strict=True))
        if not self.with_audio():
            members, settings = self.corpus.members, self.settings
            _refuse_empty(outcome_of(each, sides_of(each, settings), settings) for each in members)

    def with_audio(self) -> list[Member]:
        return [member for member in self.corpus.kept() if self.audio[member.name].record()]

    def write_words(self, fitting: Fitting, personas: Mapping[str, str]) -> tuple[list[Outcome], Proof]:
        tasks = []
        for member in self.corpus.kept():
            audio, persona = self.audio[member.name], personas.get(member.name)
            run = partial(_write_words, member, fitting, self.stems[member.name], audio, persona)
            tasks.append(Task(key_of(fitting.key, audio.key, persona), run, member.seconds / 10))
        outcomes, proof = self._outcomes(tasks)
        if not proof.files:
            _refuse_empty(outcomes)
        return outcomes, proof

    def replay(
        self, fitting: Fitting, files: Mapping[str, tuple[Path, float]]
    ) -> tuple[list[Outcome], Proof]:
        """Of a set that someone else wrote. `files` has each recording's words, and its listed length."""
        tasks = []
        for member in self.corpus.kept():
            assert member.checked
            words, seconds = files[member.name]
            run = partial(_replay, member, fitting, words, seconds)
            tasks.append(
                Task(key_of(fitting.key, member.checked.key, str(words), seconds), run, seconds / 10)
            )
        return self._outcomes(tasks)

    def _outcomes(self, tasks: list[Task]) -> tuple[list[Outcome], Proof]:
        """`tasks` are those of the kept recordings, in order."""
        results, outcomes, account = iter(self.run("words", tasks)), [], QuietTally()
        proof = Proof(self.settings.mode, self.settings.chunk_seconds)
        for member in self.corpus.members:
            if member.reason:
                outcomes.append(outcome_of(member, sides_of(member, self.settings), self.settings))
                continue
            stored = next(results)
            outcome, own_proof, dropped, warnings = _RECORD.validate_python(stored.record())
            outcomes.append(outcome)
            outcome.files = [
                file._replace(
                    words=stored.folder / file.words,
                    audio=file.audio and self.audio[member.name].folder / file.audio,
                    voice=file.voice and stored.folder / file.voice,
                )
                for file in outcome.files
            ]
            proof.add(own_proof)
            account.include(dropped, warnings)
        self.corpus.tally.include(account.dropped, account.warnings)
        if warning := proof.moves[proof.mode].warning():
            self.corpus.tally.warn(warning)
        return outcomes, proof


def facts_of(outcomes: list[Outcome], proof: Proof, chunks: Chunks, tally: Tally) -> TrainingFacts:
    """The totals. Recordings that were left out for a fault are named in `tally`."""
    left_out, repaired, counts, recordings = (Counter[str]() for _ in range(4))
    facts = TrainingFacts(proof)
    for outcome in outcomes:
        left_out.update(outcome.left_out)
        repaired.update(outcome.repaired)
        counts.update(outcome.counts)
        recordings.update(outcome.left_out.keys() | outcome.repaired.keys())
    for split in ("train", "eval"):
        if own := [outcome for outcome in outcomes if outcome.row.split == split]:
            lengths = [file.seconds for outcome in own for file in outcome.files]
            facts.recordings[split], facts.seconds[split] = len(own), sum(lengths)
            facts.chunks[split] = sum(map(chunks.count, lengths))
    for reason, rows in _left_out_by_reason(outcomes).items():
        if reason != "asked":
            named = "; ".join(f"{row.recording}: {row.reason}" for row in rows[:_NAMED])
            more = " recordings.csv names all." if rows[_NAMED:] else ""
            tally.warn(
                f"Left out {len(rows):,} recording(s): {private(named)}.{more} {REASONS[reason].advice}"
            )
    return replace(
        facts,
        linked_files=sum(not file.audio for outcome in outcomes for file in outcome.files),
        transcribed_words=round(counts["transcribed_words"]),
        doubtful_words=round(counts["doubtful_words"]),
        silenced_seconds=counts["silenced_seconds"],
        dropped={reason: count for reason, count in sorted(tally.dropped.items()) if count},
        reads_as_padding=READ_AS_PADDING in tally.warnings,
        verdicts=dict(Counter(outcome.row.verdict for outcome in outcomes)),
        seconds_found=sum(outcome.row.seconds for outcome in outcomes),
        seconds_kept=sum(outcome.row.seconds_kept for outcome in outcomes),
        seconds_left_out=dict(left_out.most_common()),
        seconds_repaired=dict(repaired.most_common()),
        recordings_by_reason=dict(sorted(recordings.items())),
    )


def _left_out_by_reason(outcomes: Iterable[Outcome]) -> dict[str, list[Row]]:
    """The commonest first."""
    rows = defaultdict(list)
    for outcome in outcomes:
        if outcome.row.verdict == "left_out":
            rows[next(iter(outcome.left_out))].append(outcome.row)
    return dict(sorted(rows.items(), key=lambda each: -len(each[1])))


def _refuse_empty(outcomes: Iterable[Outcome]) -> None:
    rows = _left_out_by_reason(outcomes)
    named = "; ".join(f"{row.recording}: {row.reason}" for own in rows.values() for row in own[:_NAMED])
    raise InputError(
        f"No recording is left to train on. {named}", " ".join(REASONS[key].advice for key in rows)
    )


def _write_audio(member: Member, settings: TrainingSettings, stem: str, folder: Path) -> Result:
    """Gives each part's length, and whether the user's own file serves for it."""
    files, source = {}, cache(member.recording.load_audio)
    for side in sides_of(member, settings, stem):
        is_whole = [part.name for part in side.parts] == [side.name]
        if is_whole and side.channel.number == 1 and member.linkable_seconds and not side.channel.others:
            files[side.name] = member.linkable_seconds, True
        elif side.parts:
            spans = {
                folder / f"{part.name}{EXTENSION}": None if is_whole else part[2:] for part in side.parts
            }
            next(iter(spans)).parent.mkdir(parents=True, exist_ok=True)
            channel = None if side.channel.is_divided else side.channel.number
            lengths = write_audio(source, channel, side.channel.others, spans)
            files |= {part.name: (length, False) for part, length in zip(side.parts, lengths, strict=True)}
    return Result(files)


def speakers_in(part: Part, channels: list[CheckedChannel], tally: Tally) -> Speakers:
    """The words that begin in a part, by its own clock."""
    streams = []
    for stream in (stream for channel in channels for stream in channel.streams):
        inside = (word for word in stream.words if part.start_s <= word[1] < part.end_s)
        words = [
            (text, start - part.start_s, min(end, part.end_s) - part.start_s) for text, start, end in inside
        ]
        streams.append(replace(stream, words=words))
    return around_channel(streams, part.channel, tally)


def _write_words(
    member: Member, fitting: Fitting, stem: str, audio: Stored, persona: str | None, folder: Path
) -> Result:
    tally, channels, lengths, files = QuietTally(), member.checked_channels(), audio.record(), []
    writer, sides = fitting.writer(tally), sides_of(member, fitting.settings, stem)
    for place, side in enumerate(sides):
        speakers = {part: speakers_in(part, channels, tally) for part in side.parts}
        sounds = {
            part: None if lengths[part.name][1] else Path(f"{part.name}{EXTENSION}") for part in side.parts
        }
        voice = Path(f"{stem}-voice{place + 1}.wav")
        prompt = Prompt(persona, folder / voice) if persona else None
        paths = {
            part: audio.folder / own if own else member.recording.audio[0] for part, own in sounds.items()
        }
        heard = {
            part: [(start - part.start_s, end - part.start_s) for start, end in side.channel.others_speech]
            for part in side.parts
        }
        if prompt and not any(
            write_voice_prompt(paths[part], speakers[part], heard[part], prompt.voice) for part in paths
        ):
            for part in speakers:
                side.leave_out(part, "no_voice_prompt")
        for part in list(side.parts):
            name, seconds = Path(f"{part.name}.json"), lengths[part.name][0]
            try:
                writer.write(folder / name, part.name, speakers[part], seconds, is_exact=True, prompt=prompt)
                files.append(TrainingFile(part, seconds, name, sounds[part], voice if prompt else None))
            except TokensLost:
                (folder / name).unlink()
                side.leave_out(part, "too_many_tokens")
        if prompt and not side.parts:
            prompt.voice.unlink(missing_ok=True)
    return _proved(outcome_of(member, sides, fitting.settings), files, writer)


def _replay(member: Member, fitting: Fitting, words: Path, seconds: float, folder: Path) -> Result:
    writer, sides = fitting.writer(QuietTally()), sides_of(member, fitting.settings, member.name)
    writer.check(words, seconds)
    if seconds < member.seconds - 1:
        writer.tally.warn(
            f"{private(member.name)} is listed as {seconds:g} s long, but lasts {member.seconds:.1f} s. "
            "Correct its `duration` in the list."
        )
    file = TrainingFile(Part(member.name, sides[0].channel.number, 0, member.seconds), seconds, words, None)
    return _proved(outcome_of(member, sides, fitting.settings), [file], writer)


def _proved(outcome: Outcome, files: list[TrainingFile], writer: AlignmentWriter) -> Result:
    outcome.files, outcome.row.tokens, outcome.row.tokens_lost = (
        files,
        writer.proof.tokens,
        writer.proof.tokens_lost,
    )
    record = outcome, writer.proof, writer.tally.dropped, writer.tally.warnings
    return Result(_RECORD.dump_python(record, mode="json"))
