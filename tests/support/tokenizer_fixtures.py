"""An exported tokenizer in each loader, and a small Moshi grafted for it."""

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from duplex_vocab.cli import main
from duplex_vocab.vocab.tokenizer_files import write_tokenizer
from support.moshi import write_moshi
from support.vocabularies import small_vocabulary


@pytest.fixture(scope="session")
def vocabulary():
    return small_vocabulary()


@pytest.fixture(scope="session")
def exported(vocabulary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    write_tokenizer(vocabulary, folder)
    return folder


@pytest.fixture(scope="session")
def bare(exported):
    return Tokenizer.from_file(str(exported / "tokenizer.json"))


@pytest.fixture(scope="session")
def spiece(exported):
    return SentencePieceProcessor(str(exported / "tokenizer.model"))


@pytest.fixture(scope="session")
def auto(exported):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(exported)


@pytest.fixture(scope="session")
def moshi(tmp_path_factory):
    return write_moshi(tmp_path_factory.mktemp("moshi"), bias_proj=True)


@pytest.fixture(scope="session")
def grafted(moshi, exported, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafted")
    assert main(["graft", str(moshi), "--tokenizer", str(exported), "--out", str(folder)]) == 0
    return folder
