"""sentencepiece's rule table against tokenizers' NFC, and the kinds of difference that remain."""

import unicodedata
from itertools import permutations

import pytest
import regex
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from duplex_vocab.vocab.tokenizer_files import ModelProto
from duplex_vocab.vocab.unigram import load_unigram, write_extended
from support.helium import helium_bytes


def differing(texts, bare, spiece):
    return [text for text in texts if spiece.normalize(text) != bare.normalizer.normalize_str(text)]


def test_every_character_agrees_in_each_form(bare, spiece):
    characters = [
        chr(code) for code in range(1, 0x30000) if unicodedata.category(chr(code)) not in ("Cs", "Cn")
    ]
    texts = {form for each in characters for form in (each, unicodedata.normalize("NFD", each))}
    assert not differing(texts, bare, spiece)


@pytest.mark.parametrize(
    "cluster",
    [
        "e\u0323\u0302",  # Vietnamese
        "o\u031b\u0341",  # with the old tone mark
        "a\u0340",
        "o\u0329\u0300",  # Yoruba
        "a\u0331\u0301",
        "α\u0314\u0301\u0345",  # polytonic Greek
        "ש\u05b8\u05bc\u05c1",
        "ا\u0654\u064e",
        "ب\u0651\u064e",
        "न\u093c\u094d",
        "ก\u0e38\u0e48",
        "င\u1037\u103a\u1039",
    ],
)
def test_a_letters_marks_agree_in_any_order(cluster, bare, spiece):
    assert not differing([cluster[0] + "".join(marks) for marks in permutations(cluster[1:])], bare, spiece)


def test_every_cluster_of_the_kits_timings_agrees(kit, bare, spiece):
    text = "".join(path.read_text("utf-8") for path in (kit / "timings").glob("*.jsonl"))
    clusters = set(regex.findall(r".\p{M}+", text))
    forms = [unicodedata.normalize(form, each) for each in clusters for form in ("NFC", "NFD")]
    assert len(clusters) > 100 and not differing([*clusters, *forms], bare, spiece)


@pytest.mark.parametrize(
    "text", ["e\u093c\u0301", "a\u0316\u0317\u0318\u0301"], ids=["foreign mark", "pile of marks"]
)
def test_what_still_differs_agrees_once_it_is_nfc(text, bare, spiece):
    assert spiece.encode(text) != bare.encode(text).ids
    assert spiece.encode(unicodedata.normalize("NFC", text)) == bare.encode(text).ids


def test_a_bases_own_scores_can_break_a_tie_either_way(tmp_path):
    (tmp_path / "helium.model").write_bytes(helium_bytes())
    write_extended(load_unigram(tmp_path / "helium.model"), [], "none", tmp_path / "out", {})
    assert ModelProto.FromString(helium_bytes()).pieces[260].score * 64 % 1
    spiece = SentencePieceProcessor(str(tmp_path / "out/tokenizer.model"))
    bare = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    # "00" is a piece, so "000" is 00+0 or 0+00 at the same score.
    pairs = [(spiece.encode(text), bare.encode(text).ids) for text in ("a " * n + "000" for n in range(200))]
    assert any(ours != theirs for ours, theirs in pairs)
    assert all(sorted(ours) == sorted(theirs) for ours, theirs in pairs)
