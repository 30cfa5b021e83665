"""faster-whisper as a command: MODEL FOLDER OUT. Batched, int8, greedy, with word times, on one core."""

import json
import sys
from pathlib import Path

# CTranslate2 imports these for its converters where they are installed. Its users need not pay for that.
sys.modules.update(torch=None, transformers=None)

import av  # noqa: E402
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio  # noqa: E402

model, folder, out = sys.argv[1:]
pipeline = BatchedInferencePipeline(WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=1))
with Path(out).open("w") as file:
    for path in sorted(Path(folder).glob("*.wav")):
        with av.open(path) as container:
            is_stereo = container.streams.audio[0].channels == 2
        audio = decode_audio(str(path), split_stereo=is_stereo)
        for channel, samples in enumerate(audio if is_stereo else [audio], 1):
            segments, _ = pipeline.transcribe(samples, "en", beam_size=1, word_timestamps=True)
            words = [(word.word.strip(), word.start, word.end) for each in segments for word in each.words]
            record = {"recording": path.stem, "language": "en", "channel": channel, "words": words}
            print(json.dumps(record), file=file)
