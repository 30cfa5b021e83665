"""The trainers' text streams, a frame at a time: the plain version of `trainset.trainers.replay`."""

import json
import math
import wave

import numpy as np

EPAD, PAD = 0, 3


def text_chunks(alignments, seconds, chunk_seconds, encode, main_speaker="SPEAKER_MAIN"):
    """One list of ids for each chunk, as long as the chunk's audio."""
    chunks = []
    for origin in np.arange(0, seconds, chunk_seconds).astype(np.float32).tolist():
        words = [
            (start - origin, encode(text.strip()))
            for text, (start, end), speaker in alignments
            if speaker == main_speaker and origin <= start < origin + chunk_seconds and end > start
        ]
        ids, waiting = [], []
        for frame in range(math.ceil(round(min(chunk_seconds, seconds - origin) * 12.5, 6))):
            while words and words[0][0] * 12.5 < frame + 1:
                waiting = list(words.pop(0)[1])
            if waiting and ids[-1:] == [PAD]:
                ids[-1] = EPAD
            ids.append(waiting.pop(0) if waiting else PAD)
        chunks.append(ids)
    return chunks


def kept_tokens(alignments, seconds, chunk_seconds, encode):
    chunks = text_chunks(alignments, seconds, chunk_seconds, encode)
    return [id_ for chunk in chunks for id_ in chunk if id_ not in (PAD, EPAD)]


def personaplex_chunks(path, seconds, config, encode):
    """What that trainer makes of a file and its YAML: the prefix's text, and each chunk's, whole and cut."""
    content, prompt = json.loads(path.read_bytes()), config["system_prompt"]
    with wave.open(str(path.parent / content["voice_prompt"])) as voice:
        voice_frames = math.ceil(voice.getnframes() / 1920)
    gap = [PAD] * prompt["audio_silence_frames"]
    prefix = [PAD] * voice_frames + gap + encode(f"<system> {content['text_prompt']} <system>") + gap
    frames = math.ceil(config["duration_sec"] * 12.5)
    step = (frames - prompt["prompt_budget_frames"]) / 12.5
    whole = text_chunks(content["alignments"], seconds, step, encode, "SPEAKER_BROKER")
    return prefix, whole, [chunk[: frames - len(prefix)] for chunk in whole]


def alignments_of(path):
    return json.loads(path.read_bytes())["alignments"]


def main_words(path):
    return [text for text, _, speaker in alignments_of(path) if speaker == "SPEAKER_MAIN"]
