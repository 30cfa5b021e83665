"""A word has the tokens that it takes after a space, however the tokenizer begins a text."""

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from duplex_vocab.measure.encoders import load_encoder
from duplex_vocab.vocab.tokenizer_files import ModelProto
from support.helium import write_helium

WORDS = ["það", "the", "a", "(so)"]


def sentencepiece_model(folder, dummy_prefix):
    model = ModelProto.FromString(write_helium(folder).read_bytes())
    model.normalizer_spec.add_dummy_prefix = dummy_prefix
    model.normalizer_spec.remove_extra_whitespaces = True
    (path := folder / "changed.model").write_bytes(model.SerializeToString())
    return path


def tokenizer_json(folder, dummy_prefix):
    pieces = ["?", "▁", "▁the", *set("".join(WORDS))]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0))
    tokenizer.normalizer = normalizers.Strip()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always" if dummy_prefix else "never")
    tokenizer.save(str(path := folder / "tokenizer.json"))
    return path


@pytest.mark.parametrize("write", [sentencepiece_model, tokenizer_json])
def test_a_tokenizer_without_a_dummy_prefix_still_marks_each_word(tmp_path, write):
    with_prefix, without = (load_encoder(write(tmp_path, dummy_prefix)) for dummy_prefix in (True, False))
    assert without.ids(WORDS) == with_prefix.ids(WORDS)
    assert without.encode(WORDS) == with_prefix.encode(WORDS)
    assert all(without.piece(ids[0]).startswith("▁") for ids in without.ids(WORDS))
    assert not without.piece(without.encode(["the"], opening={0})[0].ids[0]).startswith("▁")
