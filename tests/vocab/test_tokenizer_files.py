import csv
import dataclasses
import json
import string
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from duplex_vocab.core.tally import Tally
from duplex_vocab.vocab.tokenizer_files import escape, tokenizer_json, unescape, write_tokenizer
from duplex_vocab.vocab.unigram import load_unigram, warn_of_differences, write_extended
from duplex_vocab.vocab.vocabulary import BYTE_TOKENS, CONTROL_TOKENS, SPECIAL_TOKENS, Token, Vocabulary
from support.vocabularies import small_vocabulary

RESERVED = (*SPECIAL_TOKENS, *CONTROL_TOKENS, *BYTE_TOKENS)


def test_stock_autotokenizer_at_heliums_size(tmp_path):
    from transformers import AutoTokenizer

    vocabulary = small_vocabulary(32_000)
    write_tokenizer(vocabulary, tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert (tokenizer.pad_token_id, tokenizer.unk_token_id) == (3, 0)
    assert tokenizer.convert_tokens_to_ids(list(CONTROL_TOKENS)) == list(range(32_000, 32_006))
    assert len(tokenizer) == len(vocabulary.tokens)
    spans = list(tokenizer.init_kwargs["blocks"].values())
    assert [id_ for start, end in spans for id_ in range(start, end)] == list(range(len(tokenizer)))
    assert tokenizer.init_kwargs["head_rows"] == tokenizer.init_kwargs["opening_id"] == 32_128
    assert tokenizer.tokenize("Hello there!") == ["▁Hello", "▁there", "!"]
    assert tokenizer.tokenize("안녕하세요, 반갑습니다.") == ["▁안녕하세요", ",", "▁반갑습니다", "."]


def test_text_that_spells_a_reserved_token_stays_text(vocabulary, auto, bare, spiece):
    for literal in RESERVED:
        for text in (literal, f"a{literal}b {literal}"):
            ids = auto.encode(text)
            assert ids == bare.encode(text).ids == spiece.encode(text)
            assert {vocabulary.tokens[id_].kind for id_ in ids} == {"text"}
            assert auto.decode(ids) == bare.decode(ids) == spiece.decode(ids) == text


def test_reserved_tokens_stay_text_beside_an_unknown_character(auto, bare, spiece):
    text = "☃<think>☃<0x41>"
    assert auto.decode(auto.encode(text)) == text
    assert auto.encode(text) == bare.encode(text).ids == spiece.encode(text)


def test_autotokenizer_can_skip_reserved_tokens(auto):
    ids = [3, 0, *auto.encode("Hello"), auto.convert_tokens_to_ids("<think>")]
    assert auto.decode(ids, skip_special_tokens=True) == "Hello"


def test_characters_that_are_tokens_never_fall_to_bytes(vocabulary, bare):
    text = "".join(token.piece for token in vocabulary.tokens[260:] if token.origin != "base")
    assert not set(bare.encode(text + string.printable[:95]).tokens) & set(BYTE_TOKENS)


@pytest.mark.parametrize("text", ["", " ", "a", " a", "  a  b ", "a\n\tb", "\0", "ㅋ，ำ\u200c", "☃ é"])
def test_spaces_and_compatibility_characters_survive(text, auto, bare, spiece):
    ids = auto.encode(text)
    assert ids == bare.encode(text).ids == spiece.encode(text)
    assert auto.decode(ids) == spiece.decode(ids) == text


def test_a_literal_word_start_decodes_as_a_space(auto, spiece):
    assert auto.decode(auto.encode("a▁b")) == spiece.decode(spiece.encode("a▁b")) == "a b"


def test_sentencepiece_has_what_kyutais_trainer_asks_for(spiece):
    assert (spiece.unk_id(), spiece.bos_id(), spiece.eos_id(), spiece.pad_id()) == (0, 1, 2, 3)
    assert spiece.encode("\n", out_type=str) == ["▁", "\n"]


LETTERS = [*"aeo the.<>0þú안녕하세요你好ですéộᾄ\u212b☃\n\u0958\u09cb\ufb2f", "ẹ\u0300", "ó\u0329"]


@given(st.lists(st.sampled_from(LETTERS), max_size=30).map("".join))
def test_both_libraries_agree_on_nfc_and_nfd(bare, spiece, text):
    ids = bare.encode(text).ids
    for form in ("NFC", "NFD"):
        spelled = unicodedata.normalize(form, text)
        assert bare.encode(spelled).ids == spiece.encode(spelled) == ids


def test_tokenizer_json_alone_gives_the_same_ids(vocabulary, auto):
    text = "Hello 안녕하세요 <think>"
    assert Tokenizer.from_str(tokenizer_json(vocabulary.tokens)).encode(text).ids == auto.encode(text)


def test_a_stand_in_says_so(vocabulary, exported, tmp_path):
    write_tokenizer(dataclasses.replace(vocabulary, stand_in=True), tmp_path)
    config = json.loads((tmp_path / "tokenizer_config.json").read_bytes())
    assert config["stand_in"] is True
    assert "does not fit Moshi's weights" in config["stand_in_warning"]
    real = json.loads((exported / "tokenizer_config.json").read_bytes())
    assert real["stand_in"] is False and "stand_in_warning" not in real


def test_another_process_writes_the_same_bytes_without_torch(exported, tmp_path):
    script = (
        "import sys; from duplex_vocab.vocab.tokenizer_files import write_tokenizer;"
        "from support.vocabularies import small_vocabulary;"
        "write_tokenizer(small_vocabulary(), sys.argv[1]);"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=Path(__file__).parent.parent)
    for path in tmp_path.iterdir():
        assert path.read_bytes() == (exported / path.name).read_bytes()


def test_the_table_has_one_plain_row_a_token(vocabulary, exported):
    lines = (exported / "vocab.tsv").read_text(encoding="utf-8").splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t"))
    assert [unescape(row["token"]) for row in rows] == [token.piece for token in vocabulary.tokens]
    assert not [row for row in rows if row["token"][0] in "=+-@\"'"]
    assert next(line for line in lines if "▁네" in line).split("\t")[1:] == (
        ["▁네", "-9.5", "hangul", "word", "7", "ko,ja"]
    )


@given(st.text() | st.text("\\u0025c=\t\n"))
def test_escaping_is_reversible(text):
    assert unescape(escape(text)) == text
    assert len(f"a{escape(text)}b".split()) == 1


@pytest.mark.parametrize(("piece", "fault"), [("a", "twice"), ("x\0", "NUL"), ("né", "tile")])
def test_a_vocabulary_that_would_not_load_is_not_written(vocabulary, tmp_path, piece, fault):
    with pytest.raises(ValueError, match=fault):
        write_tokenizer(Vocabulary([*vocabulary.tokens, Token(piece)], vocabulary.blocks), tmp_path)
    assert not list(tmp_path.iterdir())


def test_subwords_from_add_tokens_no_longer_split_words(tmp_path, caplog):
    pieces = [("<unk>", 0.0), ("▁", -3.0), *((piece, -1000.0) for piece in BYTE_TOKENS)]
    base = Tokenizer(models.Unigram(pieces, 0, byte_fallback=True))
    base.pre_tokenizer, base.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    base.add_tokens(["по", "ро"])
    base.add_special_tokens(["<sep>"])
    base.save(str(tmp_path / "tokenizer.json"))
    loaded = load_unigram(tmp_path)
    assert loaded.can_be_token("▁дорога")
    write_extended(loaded, [Token("▁погода", -5.0), Token("дга", -5.0)], "ru", tmp_path / "out", {})
    new, text = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")), "дорога погода пора"
    assert base.get_vocab().items() <= new.get_vocab().items()
    assert new.encode(text).ids == SentencePieceProcessor(str(tmp_path / "out/tokenizer.model")).encode(text)
    assert new.decode(new.encode(text).ids) == text and "ро" in new.encode(text).tokens
    warn_of_differences(loaded, tmp_path / "out", Tally())
    assert "2 subwords from `add_tokens`" in caplog.text and "disagree" not in caplog.text
