"""Do tokenizer.model and AutoTokenizer give the same ids on every line of some text?

    python benchmarks/sentencepiece_parity.py build/quickstart/tokenizer "$DUPLEX_VOCAB_MIRROR/github"

Reads each line of the .txt, .tsv and .csv files under the paths, and each string of their .json files.
Exits with 1 if a line differs as NFC or as NFD.
"""

import argparse
import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from tqdm import tqdm
from transformers import AutoTokenizer

FORMS = ("NFC", "NFD", "as written")
BATCH = 20_000


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def distinct_lines(paths: list[Path]) -> list[str]:
    files = sorted(file for path in paths for file in ([path] if path.is_file() else path.rglob("*")))
    lines: dict[str, None] = {}
    for file in files:
        if file.suffix in (".txt", ".tsv", ".csv", ".json") and file.is_file():
            text = file.read_text("utf-8-sig", errors="replace")
            found = strings(json.loads(text)) if file.suffix == ".json" else text.split("\n")
            lines.update(dict.fromkeys(found))
    return list(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tokenizer", type=Path, help="an exported tokenizer folder")
    parser.add_argument("text", type=Path, nargs="+", help="files or folders")
    arguments = parser.parse_args()
    auto = AutoTokenizer.from_pretrained(arguments.tokenizer)
    spiece = SentencePieceProcessor(str(arguments.tokenizer / "tokenizer.model"))
    lines = distinct_lines(arguments.text)
    differing: Counter[str] = Counter()
    for first in tqdm(range(0, len(lines), BATCH), unit="batch", disable=None):
        batch = lines[first : first + BATCH]
        forms = {form: [unicodedata.normalize(form, line) for line in batch] for form in FORMS[:2]}
        forms[FORMS[2]] = batch
        texts = list({text for spelled in forms.values() for text in spelled})
        ids = auto(texts, add_special_tokens=False, return_attention_mask=False)["input_ids"]
        wrong = {text for text, a, b in zip(texts, ids, spiece.encode(texts), strict=True) if a != b}
        for form, spelled in forms.items():
            for text in filter(wrong.__contains__, spelled):
                differing[form] += 1
                if differing[form] <= 3:
                    print(f"differs {form}: {text[:200]!a}", file=sys.stderr)
    print(f"{len(auto):,} tokens, {len(lines):,} distinct lines")
    for form in FORMS:
        print(f"{form}: {differing[form]:,} differ")
    return int(differing["NFC"] + differing["NFD"] > 0)


if __name__ == "__main__":
    sys.exit(main())
