"""recordings.csv and recordings.html: every recording's verdict, and clips to listen to.

They hold the corpus's names, words and sound, so no other file of a report takes anything from them.
"""

import base64
import io
import math
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from duplex_vocab.report.formatting import Column, Table, csv_text
from duplex_vocab.report.pages import as_html, markdown, render, script, terminal_text, write_files
from duplex_vocab.trainset.trainers import FRAME_RATE
from duplex_vocab.trainset.verdicts import REASONS, Excerpt, Row, TrainingFacts

# These bound the page's sound to about 5 MB.
FAULTY_CLIPS, SOUND_CLIPS, CLIP_SECONDS = 40, 20, 15
# Each key is a field of `Row`.
COLUMNS = (
    Column("recording", "Recording", "word"),
    Column("verdict", "Verdict"),
    Column("reason", "Reason"),
    Column("seconds", "Length", "seconds"),
    Column("seconds_kept", "Kept", "seconds"),
    Column("speech_with_words", "Speech with words", "rate"),
    Column("overlap", "Overlap", "rate"),
    Column("mismatch", "Mismatch", "decimal"),
    Column("words_from", "Words"),
    Column("split", "Split"),
    Column("parts", "Parts", "count"),
    Column("tokens", "Tokens", "count"),
    Column("tokens_lost", "Tokens lost", "count"),
)


def _cell(row: Row, column: Column) -> Any:
    value = getattr(row, column.key)
    if value is None or not column.numeric:
        return value
    if column.kind == "count":
        return int(value)
    return round(float(value), 4) if math.isfinite(value) else None


def _clip(excerpt: Excerpt) -> dict[str, Any]:
    import soundfile

    with soundfile.SoundFile(excerpt.audio) as file:
        rate, samples = file.samplerate, file.read(CLIP_SECONDS * file.samplerate, "float32", always_2d=True)
    # Joint stereo would leak one speaker into the other's channel, which is what a listener is here to judge.
    channels = []
    for channel in samples.T[:2]:
        mp3 = io.BytesIO()
        soundfile.write(mp3, channel, rate, format="MP3", bitrate_mode="VARIABLE", compression_level=0.7)
        channels.append(base64.b64encode(mp3.getvalue()).decode())
    seconds = len(samples) / rate
    return {
        "recording": excerpt.recording,
        "reason": excerpt.reason,
        "kept": excerpt.is_kept,
        "start": excerpt.start_s,
        "seconds": seconds,
        "stretch": excerpt.stretch,
        "channels": channels,
        "words": [word for word in excerpt.words if word[1] < seconds and word[2] >= 0],
        "frames": excerpt.frames[: math.ceil(seconds * FRAME_RATE)],
    }


def write_recordings(
    folder: Path,
    rows: Iterable[Row],
    excerpts: Iterable[Excerpt],
    training: TrainingFacts,
    *,
    command: Literal["adapt", "check"] = "adapt",
    stand_in: bool = False,
) -> None:
    """Of the faulty excerpts and of the sound ones, the first are taken."""
    cells = [{column.key: _cell(row, column) for column in COLUMNS} for row in rows]
    table, excerpts = Table("recordings", COLUMNS, cells), list(excerpts)
    faulty = islice((each for each in excerpts if each.reason), FAULTY_CLIPS)
    sound = islice((each for each in excerpts if not each.reason), SOUND_CLIPS)
    content = {
        "columns": [column._asdict() for column in COLUMNS],
        "rows": [list(row.values()) for row in cells],
        "clips": [_clip(each) for each in (*faulty, *sound)],
        "reasons": {key: reason.phrase for key, reason in REASONS.items()},
    }
    values = {"training": training, "command": command, "stand_in": stand_in, "language": None}
    answer = as_html(render("verdict.md", style="style.html", page=None, **values))
    page = render("recordings.html", content=content, answer=answer, **values, **script("recordings.js"))
    write_files({"recordings.csv": csv_text(list(table.records())), "recordings.html": page}, folder)


def check_screen(training: TrainingFacts, folder: Path) -> str:
    """What `check` prints. `folder` is that of its report."""
    values = {"training": training, "command": "check", "stand_in": False}
    return terminal_text(markdown("verdict.md", page=folder / "recordings.html", **values))
