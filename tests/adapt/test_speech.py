"""`adapt` on calls of real Korean speech, with Whisper."""

import json

import pytest
import soundfile

from duplex_vocab.cli import main
from duplex_vocab.text.words import nfc
from support.calls import outputs_of, take_a_training_step, write_call
from support.speech import spoken_clips
from support.trainer import alignments_of, main_words


@pytest.mark.slow
def test_from_recordings_to_a_training_step(kit, moshi, tmp_path):
    calls, out, clips = tmp_path / "calls", tmp_path / "out", spoken_clips(kit, "ko", 6)
    command = ["adapt", str(calls), "--language", "ko", "--checkpoint", str(moshi), "--out", str(out)]
    command += ["--model", "openai/whisper-tiny", "--workers", "1"]
    write_call(calls / "written.wav", clips[:4])
    assert main(command) == 0
    # The left speaker is the second by name.
    assert main_words(out / "data/written.json") == nfc(f"{clips[0].text} {clips[2].text}").split()
    first = (out / "timings.jsonl").read_bytes()

    write_call(calls / "heard.wav", clips[4:], subtitles=False)
    before = outputs_of(calls)
    assert main(command) == 0 and outputs_of(calls) == before
    assert (out / "timings.jsonl").read_bytes().endswith(first)
    words = [span for _, span, speaker in alignments_of(out / "data/heard.json") if speaker == "SPEAKER_MAIN"]
    assert words and max(start for start, _ in words) < clips[4].seconds + 1
    facts = json.loads((out / "report/summary.json").read_bytes())["training"]
    assert facts["transcribed_words"] == len(words) and facts["proof"]["tokens_lost"] == 0
    assert soundfile.info(out / "data/heard.wav").channels == 2 and take_a_training_step(out) > 5
