import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.moshi.script_head import script_head, write_head


def test_the_maps_invert_each_other(vocabulary, exported, spiece):
    head = script_head(exported, ["kana", "hangul", "kana"])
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
    maps, head = json.loads((tmp_path / "head.json").read_bytes()), script_head(exported, ["han", "kana"])
    assert (maps["row_to_id"], maps["id_to_row"]) == (head.row_to_id.tolist(), head.id_to_row.tolist())
    whole, cut = load_file(grafted / "model.safetensors"), load_file(tmp_path / "head.safetensors")
    assert cut.keys() == {"text_linear.weight", "text_linear.bias"}
    assert all(torch.equal(cut[name], whole[name][maps["row_to_id"]]) for name in cut)
    with pytest.raises(InputError, match="would not match"):
        write_head(exported, ["hangul"], tmp_path)


def test_an_unknown_block_and_an_ungrafted_checkpoint_are_refused(exported, moshi, tmp_path):
    with pytest.raises(InputError, match=r"'korean'.*hangul"):
        script_head(exported, ["korean"])
    with pytest.raises(InputError, match="graft"):
        write_head(exported, ["hangul"], tmp_path, moshi)
