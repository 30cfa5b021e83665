import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.moshi.graft import write_head
from duplex_vocab.vocab.unigram import load_unigram, write_extended
from duplex_vocab.vocab.vocabulary import Token
from support.helium import write_helium


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_script_takes_its_tokens_from_every_extension(exported, tmp_path, is_ours):
    base = exported if is_ours else write_helium(tmp_path)
    for name, pieces in (("once", ["▁þetta", "▁καλά", "?!"]), ("twice", ["▁hérna"])):
        added = [Token(piece, -8.0, origin="word") for piece in pieces]
        vocabulary = write_extended(load_unigram(base), added, "is", base := tmp_path / name, {})

    def pieces_of(*blocks):
        return {vocabulary.tokens[id_].piece for id_ in write_head(base, blocks, tmp_path / "head").row_to_id}

    assert {"▁þetta", "þ", "▁hérna", "?!"} <= pieces_of("latin") and "▁καλά" not in pieces_of("latin")
    assert {"▁καλά", "?!"} <= pieces_of("greek") and "▁þetta" not in pieces_of("greek")
    assert {"▁þetta", "▁καλά", "▁hérna"} <= pieces_of("is")


def test_the_maps_invert_each_other(vocabulary, exported, spiece, tmp_path):
    head = write_head(exported, ["kana", "hangul", "kana"], tmp_path)
    assert head.blocks == ["base", "hangul", "kana"]
    assert head.row_to_id.tolist() == [id_ for name in head.blocks for id_ in range(*vocabulary.blocks[name])]
    assert np.array_equal(head.id_to_row[head.row_to_id], np.arange(len(head.row_to_id)))
    assert head.id_to_row[[0, 3]].tolist() == [0, 3]
    assert head.id_to_row[spiece.encode("안녕하세요, こんにちは")].min() >= 0
    assert head.id_to_row[spiece.piece_to_id("你好")] == -1


def test_the_command_cuts_the_checkpoints_rows(exported, grafted, tmp_path):
    command = [
        "head",
        "--tokenizer",
        exported,
        "--blocks",
        "han,kana",
        "--checkpoint",
        grafted,
        "--out",
        tmp_path,
    ]
    assert main(list(map(str, command))) == 0
    maps = json.loads((tmp_path / "head.json").read_bytes())
    head = write_head(exported, ["han", "kana"], tmp_path / "maps")
    assert (maps["row_to_id"], maps["id_to_row"]) == (head.row_to_id.tolist(), head.id_to_row.tolist())
    whole, cut = load_file(grafted / "model.safetensors"), load_file(tmp_path / "head.safetensors")
    assert cut.keys() == {"text_linear.weight", "text_linear.bias"}
    assert all(torch.equal(cut[name], whole[name][maps["row_to_id"]]) for name in cut)
    with pytest.raises(InputError, match="would not match"):
        write_head(exported, ["hangul"], tmp_path)


def test_an_unknown_block_and_an_ungrafted_checkpoint_are_refused(exported, moshi, tmp_path):
    with pytest.raises(InputError, match=r"'korean'.*hangul"):
        write_head(exported, ["korean"], tmp_path)
    with pytest.raises(InputError, match="graft"):
        write_head(exported, ["hangul"], tmp_path, moshi)
