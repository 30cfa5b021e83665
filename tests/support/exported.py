"""What must hold for every tokenizer that a build exports, seen through stock libraries."""

import csv
import json
from itertools import pairwise

import regex
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.characters import standard_characters
from duplex_vocab.vocab.vocabulary import BLOCKS, block_of

CONTROLS = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]


def vocabulary_of(out):
    """Each id's piece and score."""
    return json.loads((out / "tokenizer/tokenizer.json").read_bytes())["model"]["vocab"]


def table_of(out):
    with (out / "tokenizer/vocab.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def check_export(out, base_size):
    summary = json.loads((out / "report/summary.json").read_bytes())
    tokenizer = AutoTokenizer.from_pretrained(out / "tokenizer")
    bare = Tokenizer.from_file(str(out / "tokenizer/tokenizer.json"))
    pieces, scores = zip(*vocabulary_of(out), strict=True)
    first_added = base_size + len(CONTROLS)
    assert (tokenizer.pad_token_id, tokenizer.unk_token_id, len(tokenizer)) == (3, 0, summary["size"])
    assert tokenizer.convert_tokens_to_ids(CONTROLS) == list(range(base_size, first_added))

    blocks = tokenizer.init_kwargs["blocks"]
    assert (blocks, tuple(blocks)) == (summary["blocks"], BLOCKS)
    assert [start for start, _ in blocks.values()] + [len(pieces)] == [0] + [
        end for _, end in blocks.values()
    ]
    for name, (start, end) in blocks.items():
        own = slice(max(start, first_added), end)
        assert {block_of(piece) for piece in pieces[own]} <= {name}
        assert all(higher >= lower for higher, lower in pairwise(scores[own]))

    assert set("".join(pieces)) <= set(pieces)
    assert not [piece for piece in pieces[first_added:] if regex.search(r"(?s).▁|\d.*\d", piece)]
    texts = [*CONTROLS, "<unk>", "<pad>", "<0x41>", "a<think>b </s>"]
    texts += [" ".join(standard_characters(resolve_language(code))) for code in summary["languages"]]
    for text in texts:
        ids = tokenizer.encode(text)
        assert not [token for token in ids if token < 260 or base_size <= token < first_added]
        assert (tokenizer.decode(ids), bare.encode(text).ids) == (text, ids)
    return tokenizer, summary
