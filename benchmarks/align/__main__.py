import argparse

from benchmarks.align import accuracy, channels, gpu, losses, scale, scripts, speed, transcribing

TABLES = {
    "onsets": accuracy.timit,
    "mandarin": scripts.mandarin,
    "espeak": scripts.espeak,
    "bare-text": accuracy.bare_text,
    "other-speech": accuracy.other_speech,
    "languages": accuracy.languages,
    "heads": accuracy.heads,
    "agreement": accuracy.agreement,
    "channels": channels.channels,
    "faster-whisper": transcribing.peer,
    "short-turns": transcribing.short_turns,
    "invented": transcribing.invented,
    "identification": transcribing.identification,
    "transcribing-models": transcribing.models,
    "speed": speed.contest,
    "gpu": gpu.gpu,
    "precision": losses.precision,
    "wrong-transcripts": losses.wrong_transcripts,
    "limits": losses.shipped,
    "long": scale.long_recording,
    "memory": scale.memory,
}


def listed(text):
    return text.split(",")


parser = argparse.ArgumentParser(prog="python -m benchmarks.align")
parser.add_argument("table", choices=TABLES)
parser.add_argument("--sizes", default="base", type=listed, help="such as tiny,base,small,large-v3-turbo")
parser.add_argument("--methods", default="reference,precise", type=listed)
parser.add_argument("--precision", default="auto", help="for the tables of onsets and `limits`")
parser.add_argument("--languages", type=listed, help="for `espeak` and `limits`; all by default")
parser.add_argument("--speakers", default="score,fit", type=listed, help="for `mandarin`")
parser.add_argument(
    "--most", type=int, help="speakers of each role for `mandarin`; calls for `faster-whisper`"
)
parser.add_argument("--runs", type=int, default=1, help="for `faster-whisper`")
arguments = parser.parse_args()
TABLES[arguments.table](arguments)
