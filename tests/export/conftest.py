import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from duplex_vocab.export.folder import write_tokenizer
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
