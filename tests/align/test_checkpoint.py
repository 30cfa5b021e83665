"""Other people's models, made here from whisper-tiny as transformers would save them."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from duplex_vocab.align.checkpoint import locate_whisper
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora import model_files
from duplex_vocab.corpora.download import refusal
from duplex_vocab.corpora.model_files import locate_tokenizer
from support.speech import align_clips, aligner, hear, join, timit_sentences, words_of
from support.two_channels import sample_turns

TINY, EMBEDDING = "openai/whisper-tiny", "model.decoder.embed_tokens.weight"


class Model:
    def __init__(self, folder):
        self.folder, names = folder, ("config", "generation_config", "tokenizer")
        self.files = {
            name: json.loads(model_files.fetch_hub_file(TINY, f"{name}.json").read_bytes()) for name in names
        }
        self.weights = load_file(locate_whisper(TINY).weights[0])

    def add_tokens(self, *texts):
        rows = self.weights[EMBEDDING]
        self.weights[EMBEDDING] = torch.cat([rows, rows.mean(0).expand(len(texts), -1)])
        added = [{"id": len(rows) + number, "content": text} for number, text in enumerate(texts)]
        self.files["tokenizer"]["added_tokens"] += added
        self.files["config"]["vocab_size"] += len(texts)

    def save(self, *without):
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in self.files.keys() - without:
            (self.folder / f"{name}.json").write_text(json.dumps(self.files[name]))
        if "safetensors" in without:
            torch.save(self.weights, self.folder / "pytorch_model.bin")
        else:
            save_file(self.weights, self.folder / "model.safetensors")
        return self.folder


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path / "ours")


def text_of(folder):
    streams = hear(aligner(folder), sample_turns()[1].samples[None], [], transcribe=True)
    return " ".join(text for text, _, _ in words_of(streams))


def test_weights_in_a_folder_or_the_mirror_are_known_by_their_content(tmp_path, monkeypatch):
    hub = locate_whisper(TINY)
    folder = tmp_path / "huggingface/lab/ours"
    folder.mkdir(parents=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        (folder / name).symlink_to(hub.weights[0].with_name(name))
    monkeypatch.setenv("DUPLEX_VOCAB_MIRROR", str(tmp_path))
    for model in (str(folder), "lab/ours"):
        found = locate_whisper(model)
        assert (found.name, found.fingerprint) == (hub.name, hub.fingerprint)
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        locate_whisper(str(folder))
    (folder / "model.safetensors").write_bytes(b"other weights")
    assert locate_whisper(str(folder)).name.startswith("ours@")


@pytest.mark.parametrize("without", [(), ("tokenizer",), ("generation_config", "safetensors")])
def test_added_tokens_move_no_special_id(model, without):
    model.add_tokens("<|fur|>", "[laughs]", "ǃǃ")
    folder = model.save(*without)
    assert "originally from Chicago" in text_of(folder)
    if "tokenizer" not in without:
        tokenizer = aligner(folder).of("fur").tokenizer
        assert tokenizer.prompt == [50258, 51865, 50359, 50363] and tokenizer.encode("ǃǃ") == [51867]


def test_a_distilled_model_with_its_teachers_heads_finds_its_own(model, kit):
    model.files["generation_config"]["alignment_heads"] = [[7, 0], [10, 17]]
    model.weights[EMBEDDING][0, 0] += 1e-3
    clip, tally = join(timit_sentences(kit)[52:57]), Tally()
    words = words_of(align_clips(aligner(model.save()), [clip], tally)[0])
    assert np.abs([word[1] for word in words] - clip.times[:, 0]).mean() < 0.04
    assert "has not been measured" in tally.warnings[0]


def respell(model):
    vocabulary = model.files["tokenizer"]["model"]["vocab"]
    vocabulary["hello "] = vocabulary.pop("Ġhello")


@pytest.mark.parametrize(
    ("change", "without", "message"),
    [
        (respell, (), "vocabulary is not OpenAI's"),
        (lambda model: model.add_tokens("a1", "a2"), ("tokenizer", "generation_config"), "do not say which"),
        (lambda model: model.files["config"].update(max_source_positions=500), (), "max_source_positions"),
        (lambda model: model.files["config"].update(quantization_config={}), (), "quantization_config"),
        (lambda model: model.files["config"].update(decoder_layers=5), (), "not those that the config"),
        (lambda model: None, ("config",), "Merge a LoRA adapter"),
    ],
)
def test_a_model_that_would_be_used_wrongly_is_refused(model, change, without, message):
    change(model)
    with pytest.raises(InputError, match=message):
        aligner(model.save(*without)).of()


@pytest.mark.parametrize(
    ("status", "mend"), [(401, "log in"), (403, "Accept its terms"), (404, "It has none")]
)
def test_the_hubs_reason_for_withholding_a_tokenizer_is_passed_on(monkeypatch, status, mend):
    def refuse(repo, name):
        raise refusal(404 if name == "tokenizer.json" else status, name)

    monkeypatch.setattr(model_files, "fetch_hub_file", refuse)
    with pytest.raises(InputError, match=mend) as caught:
        locate_tokenizer("lab/gated")
    assert ("log in" in str(caught.value)) == (status == 401)
