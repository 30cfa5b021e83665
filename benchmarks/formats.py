"""Do the raw files of each timing format give the cut rate of their converted copy?

    DUPLEX_VOCAB_MIRROR=KIT/mirror python benchmarks/formats.py

Formats are recognised, not named. Exits non-zero if a pair differs by over 0.1 points.
"""

import os
import sys
from pathlib import Path

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.measure.figures import measure_collected
from duplex_vocab.measure.language_data import LanguageData, collect
from duplex_vocab.measure.rule import Rule

TOLERANCE_POINTS = 0.1
MASS = {"es": "spanish", "fi": "finnish", "hu": "hungarian", "ro": "romanian", "ru": "russian"}
# Each converted file: its format, and its raw files in the mirror.
RAW = {
    "de.engineeringkiosk": ("assemblyai", "EngineeringKiosk/webpage/src/data/transcripts/*.zip"),
    "en.3b1b": ("json", "3b1b/captions/*/*/english/word_timings.json"),
    "en.coraal": ("rev", "revdotcom/speech-datasets/coraal-multi/rev_transcripts/original/*.json"),
    "en.earnings22": ("nlp", "revdotcom/speech-datasets/earnings22/transcripts/*/*.nlp"),
    "fr.rhapsodie": ("conllu", "UniversalDependencies/UD_French-Rhapsodie/*.conllu"),
    "hi.youtube": ("youtube", "Satyarth-2003/Adda-Dashboard/*.vtt"),
    "is.spjallromur": ("json", "tiro-is/spjallromur/full_conversations/*/*.json"),
    "ja.youtube": ("youtube", "ringa2206/ringaLP/*.vtt"),
    "ko.backcast": ("table", "etri/etri-miai/databases/BACKCast/*/*/word.tsv"),
    "ko.youtube": ("youtube", "Jaehoss/youtube-simple/transcripts/*/*.vtt"),
    "pcm.naija": ("conllu", "UniversalDependencies/UD_Naija-NSC/*.conllu"),
    "pl.poleval": ("poleval", "poleval/2022-punctuation-prediction/*/in.tsv"),
    "zh.lpp": ("table", "dgd45125/LPPxORCxEN-CN/prepare_regressors/cn/*.csv"),
    "zh.zerospeech": ("table", "bootphon/tdev2/tde/share/mandarin.wrd"),
} | {f"{code}.mass": ("textgrid", f"getalp/mass-dataset/dataset/{name}/*/*") for code, name in MASS.items()}


def main() -> int:
    if "DUPLEX_VOCAB_MIRROR" not in os.environ:
        sys.exit("Set DUPLEX_VOCAB_MIRROR to the data kit's mirror folder.")
    mirror = Path(os.environ["DUPLEX_VOCAB_MIRROR"])
    encoder = load_encoder(str(mirror / "huggingface/Qwen/Qwen3-8B/tokenizer.json"))
    print("| Corpus | Format | Words, raw | converted | Cut rate, raw | converted | Points apart |")
    print("|---|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    for name, (kind, pattern) in sorted(RAW.items()):
        options = ReadOptions(language=name.partition(".")[0])
        raw, converted = (
            measure_collected(collect(LanguageData(read_timings(paths, options)), Rule(), Tally()), encoder)
            for paths in (
                sorted((mirror / "github").glob(pattern)),
                [mirror.parent / f"timings/{name}.jsonl"],
            )
        )
        apart = 100 * abs(raw["cut_rate"] - converted["cut_rate"])
        worst = max(worst, apart)
        words = f"{raw['words']:,} | {converted['words']:,}"
        rates = f"{raw['cut_rate']:.2%} | {converted['cut_rate']:.2%}"
        print(f"| {name} | {kind} | {words} | {rates} | {apart:.2f} |")
    return int(worst > TOLERANCE_POINTS)


if __name__ == "__main__":
    sys.exit(main())
