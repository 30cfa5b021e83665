"""The stretches that the review page plays: the worst of each kind, and a random sample of sound ones."""

import math
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from duplex_vocab.core.store import read_json
from duplex_vocab.core.tally import QuietTally
from duplex_vocab.trainset.corpus import Member
from duplex_vocab.trainset.shards import Result, Task, key_of
from duplex_vocab.trainset.speakers import in_order
from duplex_vocab.trainset.trainers import FRAME_MS, write_audio
from duplex_vocab.trainset.training_set import (
    Fitting,
    Outcome,
    Part,
    Spot,
    TrainingFile,
    TrainingSet,
    speakers_in,
)
from duplex_vocab.trainset.verdicts import REASONS, Excerpt

_FAULTY, _OF_A_KIND, _SOUND = 40, 8, 20
_SECONDS, _CONTEXT_SECONDS = 12, 2
_CLIP = "clip.flac"


def cut_excerpts(training: TrainingSet, outcomes: list[Outcome], fitting: Fitting) -> list[Excerpt]:
    """The worst first."""
    tasks = []
    for index, spot in _chosen(outcomes):
        member, middle = training.corpus.members[index], (spot.start_s + spot.end_s) / 2
        own = [file for file in outcomes[index].files if file.part.channel == spot.channel]
        file = next((each for each in own if each.part.start_s <= middle <= each.part.end_s), None)
        if spot.is_kept and not file:
            file = max(own, key=lambda each: each.seconds)
        checked = member.checked and member.checked.key
        key = key_of(fitting.key, member.name, member.content, checked, spot, file and file.part)
        tasks.append(Task(key, partial(_cut, member, spot, file, fitting), member.seconds))
    results = dict.fromkeys(training.run("excerpts", tasks))  # two faults may give one spot
    return [Excerpt(**each.record() | {"audio": each.folder / _CLIP}) for each in results]


def _chosen(outcomes: list[Outcome]) -> list[tuple[int, Spot]]:
    """One more recording can only displace the others' spots, so it makes none of them be read."""
    kinds = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        seen = Counter[object]()
        for spot in (each for each in outcome.spots if each.reason not in ("copy", "asked")):
            seen[kind := (spot.is_kept, spot.reason)] += 1
            order = spot.start_s - spot.end_s if spot.reason else 0
            kinds[kind].append((seen[kind], order, key_of(outcome.row.recording), index, spot))
    for spots in kinds.values():
        spots.sort(key=lambda each: each[:3])
    sound = [each[3:] for each in kinds.pop((True, ""), [])[:_SOUND]]
    faulty = [
        (rank, kind, each[3:])
        for kind, spots in kinds.items()
        for rank, each in enumerate(spots[:_OF_A_KIND])
    ]
    return [each for _, _, each in sorted(faulty, key=lambda each: each[:2])[:_FAULTY]] + sound


def _cut(member: Member, spot: Spot, file: TrainingFile | None, fitting: Fitting, folder: Path) -> Result:
    """With a `file`, the words and frames are those that the trainer reads from it."""
    channels = member.checked_channels()
    own = next((each for each in channels if each.number == spot.channel), None)
    part = file.part if file else Part(member.name, spot.channel, 0, member.seconds)
    writer = fitting.writer(QuietTally())
    main = writer.trainer.main_speaker
    if file:
        entries = read_json(file.words)["alignments"]
    else:
        speakers = speakers_in(part, channels, writer.tally)
        labels = [main if label == "SPEAKER_MAIN" else label for label in speakers]
        entries = [
            (text, (start / 1000, end / 1000), who) for text, start, end, who in in_order(speakers, labels)
        ]
    # Times count from the part's start. A long fault is heard from Moshi's first word in it.
    first, last = spot.start_s - part.start_s, spot.end_s - part.start_s
    onsets = (start for _, (start, _), who in entries if who == main and first <= start < last)
    begins = next(onsets, first) if last - first > _SECONDS else first
    frame = math.floor(max(0, begins - _CONTEXT_SECONDS) * 1000 / FRAME_MS)
    start = fitting.chunks.start_ms(frame) / 1000
    end = min(start + _SECONDS, max(last, start + 4) + _CONTEXT_SECONDS, part.end_s - part.start_s)
    folder.mkdir()
    number = spot.channel if own and not own.is_divided else None
    number = number or (1 if not own and member.channels > 1 else None)
    clip = {folder / _CLIP: (part.start_s + start, part.start_s + end)}
    [seconds] = write_audio(member.recording.load_audio, number, own.others if own else [], clip)
    return Result(
        {
            "recording": member.name,
            "reason": REASONS[spot.reason].phrase if spot.reason else "",
            "is_kept": spot.is_kept,
            "start_s": part.start_s + start,
            "seconds": seconds,
            "words": [
                (text, a - start, b - start, who == main) for text, (a, b), who in entries if start <= a < end
            ],
            "frames": writer.frame_tokens(entries, file.seconds, start, end) if file else [],
            "stretch": (max(0, first - start), min(seconds, last - start)) if spot.reason else None,
        }
    )
