"""Each kind of fault, planted in calls made from the kit: what `adapt` catches, and what it loses.

    python -m benchmarks.faults [--model openai/whisper-base] [--languages en,ko] [--calls N] [--tuning]

Thresholds were chosen on the sentences of --tuning. The default scores the other half of each language's.
"""

import argparse
import contextlib
import io
import json
import logging
import os
import sys
import tempfile
from collections import defaultdict
from itertools import groupby
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from benchmarks.kit_speech import kit

from duplex_vocab.cli import main
from duplex_vocab.corpora.audio import decode_audio
from support.faults import KINDS, SPEAKERS, Call, Seconds, Turn, judged, planted, timed_turns
from support.helium import write_helium
from support.speech import RATE, aligner, spoken_clips, timit_sentences

SENTENCES = 36
# whisper-base cannot write Hindi, so it can repair nothing there. It is shown by itself.
UNWRITTEN = ("hi",)


def pool(language, tuning):
    """The clips are in order of their speakers, so the halves share at most one."""
    clips = timit_sentences(kit()) if language == "en" else spoken_clips(kit(), language, 100)
    half = clips[: len(clips) // 2] if tuning else clips[len(clips) // 2 :]
    different = list({clip.text: clip for clip in half if 2 < clip.seconds < 9}.values())
    return timed_turns(aligner("base"), different[:SENTENCES])


def adapt(folder, language, model):
    paths = [folder / "calls", "--out", folder / "out"]
    if (folder / "timings").exists():
        paths += ["--timings", folder / "timings"]
    options = ["--language", language, "--tokenizer", write_helium(folder / "base"), "--model", model]
    # With tokens for its words, `fit` leaves them at their times.
    options += ["--budget", 1000]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["adapt", *map(str, [*paths, *options]), "--workers", "1"]) == 0


def run(folder, language, turns, foreign, arguments):
    calls = {}
    for seed in range(arguments.calls):
        for number, (kind, call) in enumerate(planted(KINDS, turns, foreign, seed).items()):
            calls[f"call{seed}-{number:02}"] = kind.removesuffix(", again"), call
            call.write(folder, f"call{seed}-{number:02}", language)
    adapt(folder, language, arguments.model)
    return [(kind, judged(call, name, folder / "out")) for name, (kind, call) in calls.items()]


def real_calls(folder, arguments):
    """Telephone calls with rough timings. Nothing is planted, so whatever goes counts as lost."""
    paths, calls = sorted(kit().glob("calls/audio/*.wav"))[not arguments.tuning :: 2], {}
    for path in paths:
        audio, words = (
            decode_audio(path, RATE),
            json.loads((path.parents[1] / f"text/{path.stem}.json").read_bytes()),
        )
        turns = []
        for speaker, own in groupby(words, lambda word: word["speaker"]):
            timed = [(word["word"], word["start"], word["end"]) for word in own]
            channel = "AB".index(speaker)
            turns.append(
                Turn(None, " ".join(word[0] for word in timed), timed, 0, channel, SPEAKERS[channel])
            )
        calls[path.stem] = turns, audio
    for kind, given in (("subtitles", "cues"), ("timings", "timed"), ("no transcript", None)):
        own = {
            name: Call(turns, audio, **{given: turns} if given else {})
            for name, (turns, audio) in calls.items()
        }
        for name, call in own.items():
            call.write(folder / kind, name, "en")
        adapt(folder / kind, "en", arguments.model)
        yield kind, sum((judged(call, name, folder / kind / "out") for name, call in own.items()), Seconds())


def print_table(title, totals):
    print(f"\n| {title} | Faulty s | Repaired | Left out | Caught | Sound s | Left out | Rewritten |")
    print("|---|" + "--:|" * 7)
    for name, each in totals.items():
        caught = (each.repaired, each.left_out, each.repaired + each.left_out)
        cells = [
            f"{each.faulty:.0f}",
            *(f"{part / each.faulty:.1%}" if each.faulty else "" for part in caught),
        ]
        cells += [f"{each.sound:.0f}"]
        cells += [
            f"{abs(part) / each.sound:.1%}" if each.sound else "" for part in (each.lost, each.rewritten)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--languages", default="en,ko,ru,hi")
    parser.add_argument("--calls", type=int, default=1, help="of each kind, in each language")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    languages = arguments.languages.split(",")
    pools = {
        language: pool(language, arguments.tuning) for language in dict.fromkeys([*languages, "en", "ru"])
    }
    by_kind, by_language = defaultdict(Seconds), defaultdict(Seconds)
    for language in languages:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["DUPLEX_VOCAB_CACHE"] = f"{folder}/cache"
            foreign = pools["ru" if language == "en" else "en"]
            for kind, seconds in run(Path(folder), language, pools[language], foreign, arguments):
                by_kind[kind] += seconds if language not in UNWRITTEN else Seconds()
                by_language[language] += seconds
    print_table("Kind", by_kind | {"all": sum(by_kind.values(), Seconds())})
    print_table("Language", by_language)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DUPLEX_VOCAB_CACHE"] = f"{folder}/cache"
        print_table("Real calls", dict(real_calls(Path(folder), arguments)))
