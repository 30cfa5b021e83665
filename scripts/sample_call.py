"""Write a 30-second English call with one speaker on each channel, to try `adapt` on.

    python scripts/sample_call.py recordings

The conversation is the quickstart's sample. It was published in mono, so each turn is put on its
speaker's channel, and where the two overlap both channels have both voices.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from duplex_vocab.core.files import shipped_path
from duplex_vocab.corpora.fetch import fetch
from duplex_vocab.corpora.manifest import load_manifest

if __name__ == "__main__":
    [source] = load_manifest(shipped_path("data_manifests", "pyannote-sample.toml"))
    files = {file.path.suffix: file.path for file in fetch(source)}
    mono, rate = soundfile.read(files[".wav"])
    turns = [line.split() for line in files[".stm"].read_text("utf-8").splitlines() if line.strip()]
    speakers = sorted({turn[2] for turn in turns})
    call = np.zeros((len(mono), 2))
    for _, _, speaker, start, end, *_ in turns:
        span = slice(round(float(start) * rate), round(float(end) * rate))
        call[span, speakers.index(speaker)] = mono[span]
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "call.wav", call, rate)
    print(folder / "call.wav")
