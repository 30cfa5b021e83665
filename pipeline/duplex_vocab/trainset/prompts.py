"""PersonaPlex's prefix for a training file: a sample of the speaker's voice, and a persona."""

import math
import re
import wave
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duplex_vocab.align.stretches import Seconds
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import read_whole
from duplex_vocab.core.records import Recording
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import resample
from duplex_vocab.corpora.inputs import InputFile, Reading, ReadOptions
from duplex_vocab.corpora.recordings import name_finder
from duplex_vocab.corpora.sheets import TABLE_SUFFIXES, Names, Sheet, find_table
from duplex_vocab.measure.encoders import Encoder
from duplex_vocab.text.words import nfc
from duplex_vocab.trainset.speakers import Speakers
from duplex_vocab.trainset.trainers import FRAME_RATE, MIMI_RATE, Chunks

# What PersonaPlex's authors give for open conversation.
DEFAULT_PERSONA = "You enjoy having a good conversation."
# The prefix is the voice, a gap, the tagged persona and a gap.
GAP_FRAMES = 6
_TAG = "<system>"
_COLUMNS: Names = {
    "recording": ("recording", "recordingid", "file", "filename", "audio", "path", "call", "name", "id"),
    "text": ("persona", "textprompt", "prompt", "text"),
}
_NOT_TEXT = (*TABLE_SUFFIXES, ".json", ".jsonl", ".yaml", ".yml", ".xlsx")
# One ASCII word, or one of any script that has a file's ending.
_LIKE_A_PATH = re.compile(r"[!-~]+|\S+\.[A-Za-z]{2,4}")
_LUFS = -24.0
_SHORTEST_VOICE_MS, _LONGEST_VOICE_MS = 5_000, 10_000
# A longer word holds a silence or a wrong time.
_LONGEST_WORD_MS, _LONGEST_PAUSE_MS = 1_500, 500
# The sound that is taken on either side of a run of words, and the distance kept from the other speaker.
_MARGIN_MS, _CLEARANCE_MS = 60, 200
_FADE_SAMPLES = MIMI_RATE // 100


class Prompt(NamedTuple):
    persona: str
    # In the folder of the training file.
    voice: Path


def read_personas(
    given: str | None, recordings: list[Recording], charset: str | None = None, left_out: Container[str] = ()
) -> dict[str, str]:
    """Each recording's persona. `given` is a text, a file of one text, or a table by recording."""
    text = DEFAULT_PERSONA if given is None else given
    wanted = [each.name for each in recordings if each.name not in left_out]
    if path := _named_file(text):
        find = name_finder(recordings)
        file = InputFile(path, path.name, Reading(ReadOptions(charset=charset), Tally()))
        if sheet := find_table(file, _COLUMNS, ("recording", "text")):
            return _read_table(sheet, find, wanted)
        text = read_whole(path, charset)
        first_cells = re.findall(r'^"?([^\t,;|:"\n]+)"?[\t,;|:]', text, re.MULTILINE)
        if path.suffix.lower() in _NOT_TEXT or any(map(find, first_cells)):
            mend = "Save it as CSV or TSV, under a line that names the columns `recording` and `persona`."
            raise InputError("This is not a table of personas", mend, path)
    if not (persona := _plain(text)):
        raise InputError("The persona is empty", "Give --persona a text, or leave it out.", path)
    return dict.fromkeys(wanted, persona)


def _named_file(given: str) -> Path | None:
    """A mistyped file name must not become every call's persona."""
    path = Path(given)
    with suppress(OSError):  # too long for a file's name
        if path.is_file():
            return path
    if path.suffix.lower() in (*_NOT_TEXT, ".txt") or _LIKE_A_PATH.fullmatch(given):
        raise InputError("No such file", "Give --persona a sentence, or a file that exists.", path)
    return None


def _read_table(sheet: Sheet, find: Callable[[str], set[str]], wanted: list[str]) -> dict[str, str]:
    """Rows of other recordings are passed over."""
    personas: dict[str, str] = {}
    for line, cells in sheet.rows():
        name, text = (str(cells[sheet.columns[role][0]] or "") for role in ("recording", "text"))
        found, persona = find(name), _plain(text)
        if len(found) == 1 and persona and personas.setdefault(min(found), persona) != persona:
            raise sheet.file.fault(f"{name!r} has two personas", "Remove one of them.", line)
    if missing := [name for name in wanted if name not in personas]:
        problem = f"The table has no persona for {len(missing):,} recordings: {', '.join(missing[:5])}"
        raise sheet.file.fault(problem, "Give each one row, under its file's stem.")
    return {name: personas[name] for name in wanted}


def _plain(text: str) -> str:
    """The trainer adds the tags itself, and encodes a line break differently from PersonaPlex's server."""
    return " ".join(nfc(text).replace(_TAG, " ").split())


def prefix_frames(personas: Iterable[str], encoder: Encoder, chunk_seconds: float) -> int:
    """The frames to set aside in each chunk, which the longest voice and persona do not exceed."""
    longest = round(_LONGEST_VOICE_MS / 1000 * FRAME_RATE) + _text_frames(list(set(personas)), encoder)
    frames = Chunks(chunk_seconds).frames
    if longest > frames / 2:
        raise InputError(
            f"The voice and the longest persona take {longest / FRAME_RATE:g} s, over half of each chunk",
            f"Shorten the persona, or give --chunk-seconds {math.ceil(2 * longest / FRAME_RATE)} or more.",
        )
    # A step of 25 frames is 2 s. With whole seconds, the trainer's floats put every chunk's start on a frame.
    return frames - (frames - longest) // 25 * 25


def prefix_length(prompt: Prompt, encoder: Encoder) -> int:
    """The frames of the prefix that the trainer builds from these."""
    with prompt.voice.open("rb") as file, wave.open(file) as voice:
        voice_frames = math.ceil(voice.getnframes() * FRAME_RATE / voice.getframerate())
    return voice_frames + _text_frames([prompt.persona], encoder)


def _text_frames(personas: list[str], encoder: Encoder) -> int:
    tagged = [f"{_TAG} {text} {_TAG}" for text in personas]
    return 2 * GAP_FRAMES + max(map(len, encoder.ids_alone(tagged)))


def write_voice_prompt(
    audio: Path, speakers: Speakers, others_speech: Iterable[Seconds], target: Path
) -> bool:
    """Write 5 to 10 s of the left channel in which the main speaker talks alone, if there is that much.

    `others_speech` is where the others are heard, since transcripts lack many a hum, laugh and short reply.
    """
    import pyloudnorm
    import soundfile

    clips = []
    with audio.open("rb") as file, soundfile.SoundFile(file) as sound:
        rate = sound.samplerate
        for start, end in _voice_stretches(_clean_runs(speakers, others_speech), sound.frames * 1000 // rate):
            sound.seek(start * rate // 1000)
            left = sound.read((end - start) * rate // 1000, always_2d=True)[:, 0]
            clip = resample(left, rate, MIMI_RATE)
            from_edge = np.minimum(np.arange(len(clip)), np.arange(len(clip))[::-1])
            clips.append(clip * np.minimum(from_edge / _FADE_SAMPLES, 1))
    if not clips:
        return False
    # The server sets a voice's loudness and the trainer does not, so the file has it already.
    samples = np.concatenate(clips)
    loudness = pyloudnorm.Meter(MIMI_RATE).integrated_loudness(samples)
    if not np.isfinite(loudness):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as out, wave.open(out, "wb") as voice:
        voice.setparams((1, 2, MIMI_RATE, len(samples), "NONE", ""))
        scaled = np.clip(samples * 10 ** ((_LUFS - loudness) / 20), -1, 1)
        voice.writeframes(np.round(scaled * 32767).astype("<i2").tobytes())
    return True


def _voice_stretches(clean: list[tuple[int, int]], length_ms: int) -> list[tuple[int, int]]:
    """The longest run of clean words or, where that is too short, the longest few."""
    chosen, total = [], 0
    runs = ((max(start - _MARGIN_MS, 0), min(end + _MARGIN_MS, length_ms)) for start, end in clean)
    for start, end in sorted(runs, key=lambda run: run[0] - run[1]):
        chosen.append((start, end))
        total += end - start
        if total > _SHORTEST_VOICE_MS:
            return sorted(chosen)
    return []


def _clean_runs(speakers: Speakers, others_speech: Iterable[Seconds]) -> list[tuple[int, int]]:
    """Runs of the main speaker's words, in ms, without a long pause and without another voice."""
    main, *others = speakers.values()
    heard = [(1000 * start, 1000 * end) for start, end in others_speech]
    busy = np.array([*heard, *((start, end) for words in others for _, start, end in words)]).reshape(-1, 2)

    def is_clean(start: int, end: int) -> bool:
        return not ((busy[:, 0] < end + _CLEARANCE_MS) & (busy[:, 1] > start - _CLEARANCE_MS)).any()

    runs: list[tuple[int, int]] = []
    for _, start, end in main:
        if end - start > _LONGEST_WORD_MS or not is_clean(start, end):
            continue
        first, last = runs[-1] if runs else (-_LONGEST_VOICE_MS, 0)
        has_room = end - first <= _LONGEST_VOICE_MS - 2 * _MARGIN_MS
        if has_room and start - last <= _LONGEST_PAUSE_MS and is_clean(first, end):
            runs[-1] = (first, max(last, end))
        else:
            runs.append((start, end))
    return runs
