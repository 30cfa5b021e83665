"""A small generated corpus, donor and config, for whole builds that take seconds."""

import json
import random
import subprocess
import sys
from functools import cache
from itertools import accumulate

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from duplex_vocab.cli import main
from duplex_vocab.core.records import Stream
from support.helium import generated_sentences, write_helium

SYLLABLES = {
    "ko": "가나다라마바사아자하는을요고서지니까데한국말",
    "el": ["κα", "λη", "με", "ρα", "το", "που", "σε", "νι", "θα", "δος", "για", "μου"],
    "ja": "あいうかきくさしすたちつなにぬ日本語人大学",
}
DONOR_EXTRAS = ["привет мир", "foo.getName() != x;", "😀😀 ok", "zyzzyva ————", "안녕 你好世界 １０"]


@cache
def lexicon(language, size=600):
    draw = random.Random(language)
    words = {"".join(draw.choices(SYLLABLES[language], k=draw.randint(1, 4))): None for _ in range(size)}
    return list(words)


def sentence(language, draw, length):
    words = lexicon(language)
    return draw.choices(
        words, cum_weights=list(accumulate(1 / rank for rank in range(2, len(words) + 2))), k=length
    )


def toy_streams(language, recordings=10, length=500, seed=0):
    draw = random.Random(seed)
    per_character = 0.06 if language == "el" else 0.11
    streams = []
    for index in range(recordings):
        time, words = 0.0, []
        for word in sentence(language, draw, length):
            lasts = max(0.085, per_character * len(word) * draw.lognormvariate(0, 0.3))
            words.append((word + "," * (draw.random() < 0.1), round(time, 3), round(time + lasts, 3)))
            time += lasts
        streams.append(Stream(f"{language}{index}", language, words))
    return streams


def toy_lines(language, count=600, seed=0):
    draw = random.Random(seed)
    return [("" if language == "ja" else " ").join(sentence(language, draw, 8)) for _ in range(count)]


def write_timings(path, streams):
    records = (
        {"recording": each.recording, "language": each.language, "words": each.words} for each in streams
    )
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


@cache
def donor_json():
    """A real byte-level BPE, as Qwen3's is."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False)
    text = generated_sentences(300, seed=5) + DONOR_EXTRAS * 200 + toy_lines("ja", 30, seed=9)
    tokenizer.train_from_iterator(text, trainer)
    return tokenizer.to_str()


def write_project(folder, keys="", tables="", streams=None):
    """Korean timings, Greek and Japanese text, a base, a donor and a config. Returns the config's path."""
    folder.mkdir(parents=True, exist_ok=True)
    write_helium(folder)
    (folder / "donor.json").write_text(donor_json(), "utf-8")
    write_timings(folder / "ko.jsonl", streams or toy_streams("ko"))
    manifest = 'format_version = 1\nname = "toy"\nlicence = "CC0-1.0"\n'
    manifest += '[[sources]]\nlanguage = "ko"\nrole = "timings"\nfiles = ["ko.jsonl"]\n'
    for language in ("el", "ja"):
        (folder / f"{language}.txt").write_text("\n".join(toy_lines(language)) + "\n", "utf-8")
        manifest += f'[[sources]]\nlanguage = "{language}"\nrole = "text"\nfiles = ["{language}.txt"]\n'
    (folder / "corpus.toml").write_text(manifest, "utf-8")
    manifests = "" if "manifests" in keys else 'manifests = ["corpus.toml"]\n'
    base = '[base]\nmodel = "tokenizer_spm_32k_3.model"\ndonors = ["donor.json"]\n'
    (folder / "toy.toml").write_text(f"{manifests}{keys}\n{base}{tables}\n", "utf-8")
    return folder / "toy.toml"


def run(capsys, *arguments):
    """The command's exit status, standard output and standard error, run in this process."""
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def command(*arguments, before=""):
    """The command line for a fresh process, which runs the code in `before` first."""
    code = f"import sys\n{before}\nfrom duplex_vocab.cli import main\nsys.exit(main())"
    return [sys.executable, "-c", code, *map(str, arguments)]


def run_apart(*arguments, before="", **options):
    return subprocess.run(command(*arguments, before=before), capture_output=True, text=True, **options)


def files_of(folder):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
