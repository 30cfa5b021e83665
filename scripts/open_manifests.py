"""Write data_manifests/open/ from the data kit's lists of sources.

    python scripts/open_manifests.py KIT/mirror FOLDER_WITH_THE_SOURCES_LISTS

Only the corpora named here are written: those that state their terms, at their publishers' locations.
"""

import json
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from duplex_vocab.core.files import shipped_path
from duplex_vocab.core.store import file_sha256
from duplex_vocab.text.languages import resolve_language

MASS = {"es": "spanish", "fi": "finnish", "hu": "hungarian", "ro": "romanian", "ru": "russian"}
# Labels that the files' own script, or the other corpora's name for the language, overrule.
RELABEL = {"sr": "sr-Latn", "kmr": "ku", "rm-sursilv": "rm", "rm-vallader": "rm"}
# The first is half Simplified and half Traditional, and the second holds Big5 that was misread as GBK.
LEFT_OUT = ("data/tatoeba/v1/tatoeba.cmn-eng.cmn", "content/2018/zh_tw/zh_tw_50k.txt")


@dataclass
class Corpus:
    name: str
    repo: str
    format: str
    licence: str
    credit: str
    # For timings: each language's files in the repository. Text files come from the list.
    patterns: dict[str, str] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    origin: dict[str, str] = field(default_factory=dict)


NONCOMMERCIAL = {"noncommercial": True}
SECOND_COLUMN = {"columns": {"text": 2}}
CORPORA = [
    Corpus("backcast", "etri/etri-miai", "table",
           "CC-BY-NC-SA-4.0 (the transcripts derive from AI Hub data, which has its own terms)",
           "BACKCast, by ETRI", {"ko": "databases/BACKCast/*/*/word.tsv"}, NONCOMMERCIAL,
           {"recording": "folder", "unit": "s"}),
    Corpus("coraal", "revdotcom/speech-datasets", "rev", "CC-BY-NC-SA-4.0",
           "Rev's transcripts of the Corpus of Regional African American Language",
           {"en": "coraal-multi/rev_transcripts/original/*.json"}, NONCOMMERCIAL),
    Corpus("earnings22", "revdotcom/speech-datasets", "nlp", "CC-BY-SA-4.0", "Earnings-22, by Rev",
           {"en": "earnings22/transcripts/force_aligned_nlp_references/*.nlp"}),
    Corpus("mass", "getalp/mass-dataset", "textgrid",
           "MIT (the Bible text and recordings belong to third parties)", "MaSS, by GETALP",
           {code: f"dataset/{name}/maus_textgrid/*.TextGrid" for code, name in MASS.items()}),
    Corpus("naija", "UniversalDependencies/UD_Naija-NSC", "conllu", "CC-BY-SA-4.0",
           "UD Naija-NSC, by the NaijaSynCor project", {"pcm": "*.conllu"}),
    Corpus("poleval", "poleval/2022-punctuation-prediction", "poleval",
           "CC-BY-SA-NC-ND (train) and CC-BY-NC (dev), as its README states",
           "PolEval 2022, punctuation prediction from conversational language", {"pl": "*/in.tsv"},
           NONCOMMERCIAL),
    Corpus("rhapsodie", "UniversalDependencies/UD_French-Rhapsodie", "conllu", "CC-BY-SA-4.0",
           "UD French-Rhapsodie, by the Rhapsodie project", {"fr": "*.conllu"}),
    Corpus("spjallromur", "tiro-is/spjallromur", "json", "CC-BY-4.0", "Spjallrómur, published by Tiro",
           {"is": "full_conversations/*/*.json"}, options={"recording": "folder", "unit": "s"}),
    Corpus("zerospeech", "bootphon/tdev2", "table", "GPL-3.0 (the repository)",
           "The ZeroSpeech challenge's Mandarin word alignment, by Bootphon",
           {"zh-Hans": "tde/share/mandarin.wrd"}, options={"unit": "s"}),
    Corpus("3i4k", "warnikchow/3i4k", "table", "CC-BY-SA-4.0", "3i4K, by Won Ik Cho and others",
           options=SECOND_COLUMN),
    Corpus("chatbot-data", "songys/Chatbot_data", "table", "MIT", "Chatbot data for Korean, by songys",
           options={"columns": {"text": ["Q", "A"]}}),
    # The kit has these files from a fork; the publisher's commit has the same data tree.
    Corpus("common-voice-sentences", "llipl/common-voice", "lines", "CC0-1.0",
           "The sentences of Common Voice, by Mozilla and its contributors",
           origin={"github": "common-voice/common-voice", "mirror": "github/llipl/common-voice",
                   "revision": "2fe8e4e4551119b20d1a7cface1b781277cb922d"}),
    Corpus("frequency-words", "hermitdave/FrequencyWords", "counts", "CC-BY-SA-4.0",
           "FrequencyWords, by Hermit Dave, from OpenSubtitles 2018"),
    Corpus("google-prompts", "google/language-resources", "table", "Apache-2.0; CC-BY-4.0 for bn, jv and si",
           "Speech synthesis prompts of Google's language resources",
           options=SECOND_COLUMN | {"remove": r"_[a-z]+\b|-en\b"}),
    Corpus("kdconv", "thu-coai/KdConv", "json", "Apache-2.0", "KdConv, by Tsinghua University's CoAI group",
           options={"columns": {"text": "messages.message"}}),
    Corpus("ntrex", "MicrosoftTranslator/NTREX", "lines", "CC-BY-SA-4.0", "NTREX-128, by Microsoft",
           keys={"written": True}),
    Corpus("real-persona-chat", "nu-dialogue/real-persona-chat", "json",
           "CC-BY-SA-4.0 (speakers must not be identified or impersonated)",
           "RealPersonaChat, by Nagoya University's dialogue group",
           options={"columns": {"text": "utterances.text"}}),
    Corpus("talpco", "matbahasa/TALPCo", "table", "CC-BY-4.0",
           "The TUFS Asian Language Parallel Corpus", options=SECOND_COLUMN),
    Corpus("tatoeba", "facebookresearch/LASER", "lines", "CC-BY-2.0-FR",
           "Sentences by Tatoeba's contributors, as LASER's test set"),
]  # fmt: skip


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def manifest(corpus: Corpus, listed: list[dict[str, Any]], repository: Path) -> str:
    paths = defaultdict(list)
    for language, pattern in corpus.patterns.items():
        paths[language] = [path.relative_to(repository).as_posix() for path in repository.glob(pattern)]
    for entry in listed:
        if entry.get("use") and entry["path"] not in LEFT_OUT:
            assert file_sha256(repository / entry["path"]) == entry["sha256"], entry["path"]
            label = RELABEL.get(entry["language"], entry["language"])
            paths[resolve_language(label).code].append(entry["path"])
    (commit,) = {entry["commit"] for entry in listed}
    origin = corpus.origin or {"github": corpus.repo, "revision": commit}
    keys = {
        "format_version": 1,
        "name": corpus.name,
        "role": "timings" if corpus.patterns else "text",
        "format": corpus.format,
        "licence": corpus.licence,
        "credit": corpus.credit,
        "url": f"https://github.com/{origin['github']}",
    }
    keys |= corpus.keys | ({"options": corpus.options} if corpus.options else {})
    lines = ["# Written by scripts/open_manifests.py."]
    lines += [f"{key} = {toml(value)}" for key, value in keys.items()]
    lines += ["", "[origin]", *(f"{key} = {toml(value)}" for key, value in origin.items())]
    for language in sorted(paths):
        lines += ["", "[[sources]]", f"language = {toml(language)}", "files = ["]
        for path in sorted(paths[language]):
            pin = {"size": (repository / path).stat().st_size, "sha256": file_sha256(repository / path)}
            lines.append(f"  {toml({'path': path} | pin)},")
        lines.append("]")
    return "\n".join(lines) + "\n"


def main(mirror: Path, lists: Path) -> None:
    entries = [
        json.loads(line)
        for kind in ("text", "timings")
        for line in (lists / f"{kind}.sources.jsonl").read_text("utf-8").splitlines()
    ]
    folder = shipped_path("data_manifests", "open")
    folder.mkdir(exist_ok=True)
    for corpus in CORPORA:
        listed = [entry for entry in entries if entry["repo"] == corpus.repo]
        text = manifest(corpus, listed, mirror / "github" / corpus.repo)
        (folder / f"{corpus.name}.toml").write_text(text, "utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
