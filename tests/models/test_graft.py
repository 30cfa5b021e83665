import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceProcessor

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.placement import text_stream
from duplex_vocab.moshi.checkpoint import EMBEDDINGS, HEAD, MIMI_NAME, MOSHI_7B, TensorFile
from duplex_vocab.moshi.graft import graft, spelling_blends
from duplex_vocab.vocab.tokenizer_files import ModelProto, write_tokenizer
from duplex_vocab.vocab.unigram import load_unigram, write_extended
from duplex_vocab.vocab.vocabulary import Token
from support.helium import helium_bytes, write_helium
from support.moshi import checkpoint_info, loaders, write_moshi


def load(folder, dtype=torch.float32):
    return checkpoint_info(folder).get_moshi(dtype=dtype)


def codes_with(text):
    audio = torch.randint(2048, (1, 16, len(text)), generator=torch.Generator().manual_seed(0))
    return torch.cat([torch.tensor(text).view(1, 1, -1), audio], 1)


def assert_same_outputs(old, new, size):
    codes = codes_with([3, 0, 300, size - 1, 3, 3, 0, 500])
    with torch.no_grad():
        before, after = old(codes), new(codes)
    assert torch.equal(after.text_logits[..., :size], before.text_logits)
    assert torch.equal(after.logits[after.mask], before.logits[before.mask])


@pytest.fixture
def copy(moshi, tmp_path):
    return shutil.copytree(moshi, tmp_path / "copy")


@pytest.mark.parametrize(("dtype", "padding"), [("float32", True), ("bfloat16", True), ("bfloat16", False)])
def test_kyutais_loader_gives_the_same_logits_for_old_ids(vocabulary, exported, tmp_path, dtype, padding):
    old, out = write_moshi(tmp_path / "old", dtype=dtype), tmp_path / "out"
    graft(old, exported, out, padding=padding)
    model = load(out, getattr(torch, dtype))
    assert_same_outputs(load(old, getattr(torch, dtype)), model, 1000)
    size = len(vocabulary.tokens)
    assert model.text_linear.out_features == len(checkpoint_info(out).get_text_tokenizer()) == size
    assert model.text_initial_token_id == (vocabulary.head_rows if padding else size)
    assert ("text_card_out" in checkpoint_info(out).lm_config) == padding
    assert (out / "tokenizer.model").read_bytes() == (exported / "tokenizer.model").read_bytes()


def test_rows_are_kept_moved_or_the_mean_of_their_spelling(vocabulary, moshi, grafted):
    old, new = load_file(moshi / "model.safetensors"), load_file(grafted / "model.safetensors")
    ids = {token.piece: id_ for id_, token in enumerate(vocabulary.tokens)}
    spellings = {
        "▁네": [260, *(4 + byte for byte in "네".encode())],
        "ㅋ": [4 + byte for byte in "ㅋ".encode()],
        "=1+1": [ids[character] for character in "=1+1"],
    }
    assert old.keys() == new.keys() >= {*EMBEDDINGS, *HEAD}
    for name in old.keys() - {*EMBEDDINGS, *HEAD}:
        assert torch.equal(new[name], old[name])
    for name in (*EMBEDDINGS, *HEAD):
        assert torch.equal(new[name][:1000], old[name][:1000])
        for piece, spelling in spellings.items():
            torch.testing.assert_close(new[name][ids[piece]], old[name][spelling].mean(0))
    for name in EMBEDDINGS:
        assert torch.equal(new[name][vocabulary.head_rows], old[name][1000])


def test_it_generates_only_ids_that_have_a_token(grafted):
    from moshi.models import LMGen

    tokenizer = checkpoint_info(grafted).get_text_tokenizer()
    generator = LMGen(load(grafted), temp_text=50.0, top_k_text=0)
    torch.manual_seed(0)
    with torch.no_grad(), generator.streaming(32):
        steps = [generator.step(torch.randint(2048, (32, 8, 1))) for _ in range(12)]
    text = torch.cat([step[:, 0] for step in steps if step is not None]).flatten().tolist()
    assert 1000 <= max(text) < len(tokenizer)
    assert all(tokenizer.id_to_piece(text))


def test_it_takes_a_training_step_on_our_stream(grafted):
    stream = Stream("a", "ko", [("안녕하세요,", 0.2, 0.7), ("반갑습니다.", 0.8, 1.4)])
    ids = text_stream(stream, grafted / "tokenizer.model", frames=20).ids
    model, codes = load(grafted).train(), codes_with(ids)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, weight_decay=0)

    def loss():
        output = model(codes)
        text = torch.nn.functional.cross_entropy(output.text_logits[0, 0], codes[0, 0])
        return text + torch.nn.functional.cross_entropy(
            output.logits[output.mask], codes[:, 1:9][output.mask]
        )

    before = loss()
    before.backward()
    optimizer.step()
    assert loss() < before
    assert max(ids) >= 1000
    for table in (model.text_emb, model.depformer_text_emb, model.text_linear):
        assert table.weight.grad[max(ids)].any()


def test_a_grafted_checkpoint_can_be_grafted_again(vocabulary, exported, grafted, tmp_path):
    write_extended(load_unigram(exported), [Token("▁네네", -9.0)], "ko", tmp_path / "more", {})
    done = graft(grafted, tmp_path / "more", tmp_path / "out")
    assert (done.kept, done.from_pieces) == (len(vocabulary.tokens), 1)
    assert_same_outputs(load(grafted), load(tmp_path / "out"), done.kept)


def test_a_token_that_old_pieces_cannot_spell_starts_from_the_mean(copy, tmp_path):
    model = ModelProto.FromString(helium_bytes())
    model.trainer_spec.byte_fallback = False
    for piece in model.pieces[4:260]:
        piece.type = piece.CONTROL
    path = copy / "tokenizer_spm_32k_3.model"
    path.write_bytes(model.SerializeToString())
    assert spelling_blends(model, ["▁네"])[0].ids.tolist() == [260]
    write_extended(load_unigram(path), [Token("네", -9.0)], "ko", tmp_path / "more", {})
    assert graft(copy, tmp_path / "more", tmp_path / "out").from_mean == 1
    rows = load_file(tmp_path / "out/model.safetensors")["text_emb.weight"]
    torch.testing.assert_close(rows[1000], rows[:1000].mean(0))


def test_the_built_in_settings_are_kyutais():
    assert loaders()._lm_kwargs == MOSHI_7B


@pytest.mark.parametrize(
    ("config", "dep_q"), [(None, 8), ({"model_type": "personaplex", "version": "7b-v1"}, 16)]
)
def test_the_7b_checkpoints_get_the_config_that_they_lack(exported, tmp_path, monkeypatch, config, dep_q):
    monkeypatch.setitem(MOSHI_7B, "text_card", 1000)
    tensors = {"text_emb.weight": torch.ones(1001, 4096), "text_linear.weight": torch.ones(1000, 4096)}
    tensors |= {f"transformer.layers.{layer}.norm1.alpha": torch.ones(1) for layer in range(32)}
    tensors |= {f"linears.{codebook}.weight": torch.ones(1) for codebook in range(dep_q)}
    folder = write_helium(tmp_path / "old").parent
    save_file(tensors, folder / "model.safetensors")
    (folder / MIMI_NAME).write_bytes(b"codec")
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    graft(folder, exported, tmp_path / "out")
    info = checkpoint_info(tmp_path / "out")
    with torch.device("meta"):
        model = info.get_moshi("meta", load_weight=False)
    assert model.dep_q == dep_q and info.mimi_weights.read_bytes() == b"codec"
    for name, tensor in load_file(info.moshi_weights).items():
        assert name in model.state_dict()
        assert "text" not in name or tensor.shape == model.state_dict()[name].shape


def test_a_stand_in_is_refused(vocabulary, moshi, tmp_path):
    write_tokenizer(dataclasses.replace(vocabulary, stand_in=True), tmp_path / "stand-in")
    for given_as in ("", "tokenizer.model"):
        with pytest.raises(InputError, match="stand-in"):
            graft(moshi, tmp_path / "stand-in" / given_as, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_first_ids_are_refused(vocabulary, moshi, grafted, tmp_path):
    tokens = list(vocabulary.tokens)
    tokens[998], tokens[999] = tokens[999], tokens[998]
    write_tokenizer(dataclasses.replace(vocabulary, tokens=tokens), tmp_path / "swapped")
    with pytest.raises(InputError, match="Id 998 is"):
        graft(moshi, tmp_path / "swapped", tmp_path / "out")
    with pytest.raises(InputError, match="fewer than the checkpoint's"):
        graft(grafted, moshi, tmp_path / "out")
    with pytest.raises(InputError, match="text head has 1,000 rows"):
        graft(moshi, grafted, tmp_path / "out", old_tokenizer=grafted / "tokenizer.model")


def test_no_input_or_foreign_weights_are_written_over(moshi, copy, exported, tmp_path):
    (tmp_path / "link").symlink_to(copy)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/model.safetensors").hardlink_to(copy / "model.safetensors")
    for out in (copy, tmp_path / "link", tmp_path / "linked", exported, moshi):
        with pytest.raises(InputError, match="Choose a new folder"):
            graft(copy, exported, out)
    assert (copy / "model.safetensors").read_bytes() == (moshi / "model.safetensors").read_bytes()


def test_a_rerun_replaces_its_own_output_with_the_same_bytes(moshi, exported, grafted, tmp_path):
    out = shutil.copytree(grafted, tmp_path / "out")
    graft(moshi / "model.safetensors", exported, out)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {
        path.name: path.read_bytes() for path in grafted.iterdir()
    }


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def change_weights(folder, change):
    path = folder / "model.safetensors"
    save_file(change({name: tensor.clone() for name, tensor in load_file(path).items()}), path)


def test_a_codec_file_never_takes_the_place_of_the_weights(copy, exported, grafted, tmp_path):
    (copy / "mimi").mkdir()
    (copy / "mimi/model.safetensors").write_bytes(b"codec")
    change_config(copy, mimi_name="mimi/model.safetensors")
    graft(copy, exported, tmp_path / "out")
    info = checkpoint_info(tmp_path / "out")
    assert info.mimi_weights.read_bytes() == b"codec"
    assert info.moshi_weights.read_bytes() == (grafted / "model.safetensors").read_bytes()


FAULTS = {
    "Not valid JSON": lambda folder: change_config(folder, context=float("nan")),
    "`text_card` cannot be '1000'": lambda folder: change_config(folder, text_card="1000"),
    "--config FILE": lambda folder: (folder / "config.json").unlink(),
    "--old-tokenizer FILE": lambda folder: (folder / "tokenizer_spm_32k_3.model").unlink(),
    "Could not find model.safetensors": lambda folder: (folder / "model.safetensors").unlink(),
    "No such file or folder": shutil.rmtree,
    "config.json, line 1": lambda folder: (folder / "config.json").write_text("{,"),
    "Not a safetensors file": lambda folder: (folder / "model.safetensors").write_text("version https:"),
    "bytes, not": lambda folder: (path := folder / "model.safetensors").write_bytes(path.read_bytes()[:-9]),
    "config implies 32,001": lambda folder: change_config(folder, text_card=32_000),
    "LoRA": lambda folder: change_config(folder, lora=True),
    "quantized": lambda folder: change_weights(folder, lambda all_: all_ | {HEAD[0]: all_[HEAD[0]].char()}),
    "layout of Kyutai's": lambda folder: change_weights(folder, lambda all_: {"lm_head": all_[HEAD[0]]}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_checkpoint_that_cannot_be_grafted_says_why(copy, exported, tmp_path, message):
    FAULTS[message](copy)
    with pytest.raises(InputError, match=message):
        graft(copy, exported, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_are_read_and_rounded_as_torch_does(tmp_path, dtype):
    stored = torch.randn(5, 3).to(dtype)
    save_file({"rows": stored}, tmp_path / "rows.safetensors")
    table = TensorFile(tmp_path / "rows.safetensors").table("rows")
    assert np.array_equal(table.floats([4, 0]), stored[[4, 0]].float())

    @given(st.lists(st.floats(-6e4, 6e4, width=32) | st.sampled_from([1 + 2**-8, 1 + 3 * 2**-8]), min_size=1))
    def check(values):
        wanted = torch.tensor(values).to(dtype).view(torch.int16).numpy().tobytes()
        assert table.encode(np.array(values, np.float32)) == wanted

    check()


def test_the_old_tokenizer_still_spells_a_run_of_spaces():
    model = ModelProto.FromString(helium_bytes())
    model.normalizer_spec.remove_extra_whitespaces = True
    (blend,) = spelling_blends(model, ["▁▁▁"])
    assert (
        "".join(SentencePieceProcessor(model_proto=helium_bytes()).id_to_piece(blend.ids.tolist())) == "▁▁▁"
    )


@pytest.mark.parametrize("stacked", [False, True])
def test_personaplex_without_its_user_stream_speaks_as_before(
    exported, tmp_path, caplog, monkeypatch, stacked
):
    old = write_moshi(tmp_path / "old", dep_q=16)
    if stacked:  # as in the released checkpoint
        tensors, prefix = load_file(old / "model.safetensors"), "depformer.layers.0.self_attn."
        for whole, part in (("in_proj_weight", "in_projs"), ("out_proj.weight", "out_projs")):
            tensors[prefix + whole] = torch.cat(
                [tensors.pop(f"{prefix}{part}.{n}.weight") for n in range(16)]
            )
        save_file(tensors, old / "model.safetensors")
    assert main(["graft", str(old), "--tokenizer", str(exported), "--out", str(tmp_path / "whole")]) == 0
    assert "--no-user-stream" in caplog.text and load(tmp_path / "whole").dep_q == 16
    monkeypatch.setattr(loaders(), "get_mimi", lambda *_, num_codebooks, device: num_codebooks)
    assert checkpoint_info(tmp_path / "whole").get_mimi() == 8
    graft(tmp_path / "whole", exported, tmp_path / "out", user_stream=False)
    assert checkpoint_info(tmp_path / "out").get_mimi() == 8
    codes = codes_with([3, 0, 300, 999, 3, 3, 0, 500])
    with torch.no_grad():
        before, after = load(old)(codes), load(tmp_path / "out")(codes)
    assert after.logits.shape[1] == 8
    assert torch.allclose(after.logits[after.mask], before.logits[:, :8][after.mask], atol=1e-5)
