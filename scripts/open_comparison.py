"""Our tokenizer and others, on real timings that our build neither trained nor selected on."""

import os
from pathlib import Path
from typing import Any

from open_baseline import plain_unigram

from duplex_vocab.build import Build
from duplex_vocab.config import load_config
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import log
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.word_table import Split
from duplex_vocab.report.comparison import Comparison, compare_tokenizers
from duplex_vocab.report.measured import measure_table

OURS = "Ours"
PUBLISHED = {
    "Qwen3": "Qwen/Qwen3-8B",
    "XLM-R": "FacebookAI/xlm-roberta-base",
    "mBERT": "google-bert/bert-base-multilingual-cased",
    "Whisper": "openai/whisper-base",
}
# Timings that no manifest lists, as most state no terms: each file's name, its source, and what it is.
OUTSIDE = {
    "de.engineeringkiosk": ("EngineeringKiosk/webpage", "a podcast, timed by AssemblyAI"),
    "en.3b1b": ("3b1b/captions", "lectures, timed by Whisper"),
    "hi.youtube": ("Satyarth-2003/Adda-Dashboard", "one live class, timed by YouTube's captions"),
    "ja.jsut_derived": ("sarulab-speech/jsut-label", "read sentences, with words joined from aligned phones"),
    "ko.youtube": ("Jaehoss/youtube-simple", "two talks, timed by YouTube's captions"),
    "zh.lpp": ("dgd45125/LPPxORCxEN-CN", "an audiobook, force-aligned"),
}
# For each language, each tokenizer's figures.
Results = dict[str, dict[str, dict[str, Any]]]


def prepared_languages(config: str) -> dict[str, Path]:
    """The build's own tables, from the store."""
    build = Build(load_config(config), config, Runner(Store()))
    for _ in build.stages():
        if build.report:
            return build.report.languages.prepared
    raise AssertionError("a build has its languages from the base stage on")


def load_tokenizers(folder: Path, prepared: dict[str, Path]) -> dict[str, Encoder]:
    ours = load_encoder(folder / "tokenizer")
    plain = plain_unigram(prepared, ours.size, Store())
    return {OURS: ours, plain.name: plain} | {name: load_encoder(hub) for name, hub in PUBLISHED.items()}


def on_eval(
    summary: dict[str, Any],
    config: str,
    prepared: dict[str, Path],
    tokenizers: dict[str, Encoder],
    measured: bool = True,
) -> Results:
    """The languages with real timings, or else those with estimated ones."""
    rule, results = load_config(config).rule, {}
    for code, saved in summary["languages"].items():
        if (saved["timing"] == "measured") != measured:
            continue
        table = Prepared.load(prepared[code]).table.part(Split.EVAL)
        results[code] = {name: measure_table(table, encoder, rule) for name, encoder in tokenizers.items()}
        # With other splits than the build's, the words would not be held out.
        if any(results[code][OURS][key] != saved[key] for key in ("words", "cut", "raw_words", "raw_cut")):
            raise SystemExit(f"The build was not made from today's {config}: {code} differs. Build it again.")
    return results


def on_outside_corpora(tokenizers: dict[str, Encoder]) -> Comparison | None:
    folder = Path(os.environ.get("DUPLEX_VOCAB_MIRROR", ".")).parent / "timings"
    paths = [folder / f"{name}.jsonl" for name in OUTSIDE]
    if not all(path.is_file() for path in paths):
        log.warning("The data kit's timings/ is not beside DUPLEX_VOCAB_MIRROR, so only eval is compared.")
        return None
    return compare_tokenizers(paths, tokenizers)
