import dataclasses
import io
import json
import shutil
import subprocess
import sys

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.vocab.tokenizer_files import ModelProto, write_tokenizer
from duplex_vocab.vocab.unigram import load_unigram, warn_of_differences, write_extended
from duplex_vocab.vocab.vocabulary import BYTE_TOKENS, CONTROL_TOKENS, SPECIAL_TOKENS, Token
from support.helium import generated_sentences, helium_bytes, write_helium

GREEK = [Token("▁καλημερα", -8.0, origin="word", languages=("el",)), Token("κοσμε", -9.0, origin="subword")]
THAI = [Token("▁สวัสดี", -8.0, origin="word")]


def extend(base, folder, added=GREEK, block="el", uses=None):
    return write_extended(load_unigram(base), added, block, folder, uses or {})


def encode_everywhere(folder, text):
    """The ids, which stock transformers, bare tokenizers and sentencepiece must agree on."""
    from transformers import AutoTokenizer

    ids = SentencePieceProcessor(str(folder / "tokenizer.model")).encode(text)
    assert (
        Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text, add_special_tokens=False).ids == ids
    )
    assert AutoTokenizer.from_pretrained(folder).encode(text, add_special_tokens=False) == ids
    return ids


def train(path, **settings):
    model = io.BytesIO()
    sentences = iter(generated_sentences(300))
    SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=model, vocab_size=200, minloglevel=2, **settings
    )
    path.write_bytes(model.getvalue())
    return path


def small_json(path, normalizer=None, pre_tokenizer=None):
    pieces = [("<unk>", 0.0), *((piece, -3.0) for piece in ["▁", "▁hello", *"abcdefghilorst',:!01245"])]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer or pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<sep>"])
    tokenizer.add_tokens(["[laugh]"])
    tokenizer.save(str(path))
    return path


def test_helium_keeps_every_id_score_and_its_normalizer(tmp_path):
    out = tmp_path / "out"
    written = extend(write_helium(tmp_path), out)
    old, new = (
        ModelProto.FromString(helium_bytes()),
        ModelProto.FromString((out / "tokenizer.model").read_bytes()),
    )
    assert list(new.pieces[:1000]) == list(old.pieces)
    assert new.normalizer_spec == old.normalizer_spec
    assert written.blocks == {"base": (0, 1000), "el": (1000, len(new.pieces))}
    assert encode_everywhere(out, "καλημερα κοσμε") == [1000, 260, 1001]
    english = "  ".join(generated_sentences(50)) + " cafe\u0301 1990 of the ☃\n"
    assert encode_everywhere(out, english) == SentencePieceProcessor(model_proto=helium_bytes()).encode(
        english
    )


def test_no_text_encodes_to_a_reserved_token_even_if_the_base_lacks_its_letters(tmp_path):
    model = ModelProto.FromString(helium_bytes())
    kept = [each for each in model.pieces if each.type != each.NORMAL or not set(each.piece) & set("<k")]
    path = tmp_path / "sparse.model"
    path.write_bytes(
        ModelProto(
            pieces=kept, trainer_spec=model.trainer_spec, normalizer_spec=model.normalizer_spec
        ).SerializeToString()
    )
    assert {"<", "k"} <= set(load_unigram(path).uncovered())
    written = extend(path, tmp_path / "out")
    ids = encode_everywhere(tmp_path / "out", " ".join([*SPECIAL_TOKENS, *BYTE_TOKENS]))
    assert {written.tokens[id_].kind for id_ in ids} == {"text"}


@pytest.mark.parametrize("entry", ["", "tokenizer.json", "tokenizer.model"])
def test_our_own_export_extends_twice(vocabulary, exported, tmp_path, entry):
    size = len(vocabulary.tokens)
    once = extend(exported / entry, tmp_path / "once", uses={"▁네": 5, "κοσμε": 3})
    twice = extend(tmp_path / "once" / entry, tmp_path / "twice", THAI)
    assert list(twice.blocks.items()) == [
        *vocabulary.blocks.items(),
        ("el", (size, len(once.tokens))),
        ("el-2", (len(once.tokens), len(twice.tokens))),
    ]
    assert twice.tokens[: len(once.tokens)] == once.tokens
    by_piece = {token.piece: token for token in twice.tokens}
    assert by_piece["▁네"] == Token("▁네", -9.5, "text", "word", 12, ("ko", "ja"))
    assert by_piece["κοσμε"].uses == 3 and by_piece["<think>"].kind == "control"
    ids = encode_everywhere(tmp_path / "twice", "καλημερα สวัสดี \u1102\u1166 " + "".join(CONTROL_TOKENS))
    assert [twice.tokens[id_].piece for id_ in ids[:3]] == ["▁καλημερα", "▁สวัสดี", "▁네"]
    assert {twice.tokens[id_].kind for id_ in ids} == {"text"}


def test_a_bare_tokenizer_json_of_ours_gives_the_same_model(exported, tmp_path):
    shutil.copy(exported / "tokenizer.json", tmp_path)
    extend(tmp_path / "tokenizer.json", tmp_path / "bare")
    extend(exported, tmp_path / "whole")
    assert (tmp_path / "bare/tokenizer.model").read_bytes() == (
        tmp_path / "whole/tokenizer.model"
    ).read_bytes()


def test_a_stand_in_stays_one(vocabulary, tmp_path):
    write_tokenizer(dataclasses.replace(vocabulary, stand_in=True), tmp_path / "base")
    extend(tmp_path / "base", tmp_path / "out")
    assert load_unigram(tmp_path / "out").stand_in


def test_a_model_with_sentencepieces_defaults(tmp_path):
    base = load_unigram(train(tmp_path / "nfkc.model", user_defined_symbols=["[laugh]"]))
    assert not base.byte_fallback
    assert base.normalize("ﬁ，") == "fi,"
    assert base.can_be_token("▁fi") and base.can_be_token("▁")
    assert not any(map(base.can_be_token, ["▁ﬁ", "ㅋ", "a[laugh]", "<s>", "", "▁▁a"]))
    write_extended(base, GREEK, "el", tmp_path / "out", {})
    ids = encode_everywhere(tmp_path / "out", "  καλημερα\n\n ｔｈｅ  [laugh] ☃☃ <s> ")
    assert ids[0] == 200 and 3 in ids and 1 not in ids


def test_added_tokens_after_the_models_own_keep_their_ids(tmp_path):
    path = small_json(
        tmp_path / "tokenizer.json", normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    )
    old = Tokenizer.from_file(str(path)).get_vocab()
    extend(path, tmp_path / "out")
    new = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    assert {piece: new.token_to_id(piece) for piece in old} == old
    assert new.encode("<sep>[laugh]").ids == [old["<sep>"], old["[laugh]"]]
    assert encode_everywhere(tmp_path / "out", "ΚΑΛΗΜΕΡΑ Ｈello") == [len(old), old["▁hello"]]


def test_a_pre_tokenizer_limits_tokens_and_is_warned_of(tmp_path, caplog):
    steps = pre_tokenizers.Sequence([pre_tokenizers.Punctuation(), pre_tokenizers.Metaspace()])
    base = load_unigram(small_json(tmp_path / "tokenizer.json", pre_tokenizer=steps))
    assert base.can_be_token("▁dont") and not base.can_be_token("▁don't")
    write_extended(base, GREEK, "el", tmp_path / "out", {})
    warn_of_differences(base, tmp_path / "out", Tally())
    assert "tokenizer.model and tokenizer.json disagree" in caplog.text


@pytest.mark.parametrize(
    ("name", "last"), [("google-t5/t5-small", "<extra_id_0>"), ("FacebookAI/xlm-roberta-base", "<mask>")]
)
def test_models_from_the_hub(name, last, tmp_path, caplog):
    from transformers import AutoTokenizer

    try:
        base = load_unigram(name)
    except InputError as error:
        pytest.skip(f"needs the hub: {error}")
    old = Tokenizer.from_file(str(base.path))
    assert base.tokens[-1].piece == last
    write_extended(base, GREEK, "el", tmp_path, {})
    warn_of_differences(base, tmp_path, Tally())
    new, spiece = (
        AutoTokenizer.from_pretrained(tmp_path),
        SentencePieceProcessor(str(tmp_path / "tokenizer.model")),
    )
    text = "καλημερα,  ｗorld!"
    assert new.encode(text, add_special_tokens=False) == spiece.encode(text)
    assert spiece.encode(text)[0] == old.get_vocab_size()
    assert new.encode(f"Hello {last} there") == old.encode(f"Hello {last} there").ids
    assert new.pad_token_id == spiece.pad_id() == old.token_to_id("<pad>")
    assert "disagree" not in caplog.text


def test_other_kinds_of_model_are_sent_to_build(tmp_path):
    Tokenizer(models.BPE({"a": 0}, [])).save(str(tmp_path / "bpe.json"))
    Tokenizer(models.WordPiece({"[UNK]": 0})).save(str(tmp_path / "wordpiece.json"))
    small_json(tmp_path / "bytes.json", pre_tokenizer=pre_tokenizers.ByteLevel())
    train(tmp_path / "bpe.model", model_type="bpe")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="duplex-vocab build"):
            load_unigram(path)


@pytest.mark.parametrize(
    ("name", "content"), [("a.model", b""), ("a.model", b"junk"), ("a.json", b"{"), ("a.json", b"{}")]
)
def test_a_broken_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name}.*download it again"):
        load_unigram(tmp_path / name)


def test_a_newer_format_and_an_edited_table_are_refused(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "copy")
    table = folder / "vocab.tsv"
    table.write_bytes(table.read_bytes().replace(b"\t<s>\t", b"\t<b>\t"))
    with pytest.raises(InputError, match=r"vocab\.tsv, line 3"):
        load_unigram(folder)
    (folder / "tokenizer_config.json").write_text(json.dumps({"duplex_vocab_format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        load_unigram(folder)


def test_extending_needs_neither_torch_nor_transformers(tmp_path):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None);"
        "from duplex_vocab.vocab.unigram import *;"
        "write_extended(load_unigram(sys.argv[1]), [], 'el', sys.argv[2], {})"
    )
    subprocess.run([sys.executable, "-c", script, write_helium(tmp_path), tmp_path / "out"], check=True)
    assert len(load_unigram(tmp_path / "out").tokens) >= 1000
