"""Has lhotse write the manifests in this folder. With lhotse installed, from tests/:

python corpora/cases/lhotse/write.py
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet
from lhotse.audio import AudioSource
from lhotse.supervision import AlignmentItem

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[2]))

from support.transcripts import MONO, STEREO, TURNS, write_all  # noqa: E402


def supervision(number, speaker, start, end, text):
    words = [AlignmentItem(word, round(start + at * 0.31, 2), 0.25) for at, word in enumerate(text.split())]
    return SupervisionSegment(
        f"call-{number}",
        "call",
        start,
        round(end - start, 2),
        number % 2,
        text,
        "English",
        speaker,
        alignment={"word": words},
    )


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    write_all(Path(), {"audio/call.wav": STEREO, "audio/left.wav": MONO, "audio/right.wav": MONO})
    recordings = RecordingSet([Recording.from_file("audio/call.wav")])
    supervisions = SupervisionSet.from_segments(supervision(at, *turn) for at, turn in enumerate(TURNS))
    cuts = CutSet.from_manifests(recordings, supervisions)
    files = [AudioSource("file", [at], f"audio/{side}.wav") for at, side in enumerate(["left", "right"])]
    left, right = cuts[0].to_mono()
    manifests = {
        "recordings": recordings,
        "supervisions": supervisions,
        "cuts": cuts,
        "windows": cuts.cut_into_windows(3.0),
        "trimmed": cuts.trim_to_supervisions(keep_overlapping=False),
        "padded": cuts.pad(12.0, direction="left", preserve_id=True),
        "faster": cuts.perturb_speed(1.1),
        "sides": CutSet.from_manifests(
            RecordingSet([Recording("call", files, 4000, 36_000, 9.0)]), supervisions
        ),
        "mixed": CutSet([left.mix(right, offset_other_by=1.5, preserve_id="left")]),
    }
    for name, manifest in manifests.items():
        manifest.to_file(HERE / f"{name}.jsonl")
