"""The one loader of stored formats."""

import json
from dataclasses import fields
from pathlib import Path

import pytest

from duplex_vocab.core import stored
from duplex_vocab.core.errors import InputError
from duplex_vocab.report.summary import LanguageDetails, LanguageFigures, Summary
from duplex_vocab.trainset.trainers import Proof
from duplex_vocab.trainset.verdicts import TrainingFacts

CONFIG = 'format_version = 1\nname = "Ísland"\n'


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it_loads(tmp_path, charset):
    (tmp_path / "a.toml").write_text(CONFIG, charset, newline="\r\n")
    assert stored.CONFIG.load(tmp_path / "a.toml") == {"format_version": 1, "name": "Ísland"}


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        (stored.CONFIG, CONFIG.encode("cp1252"), "line 2: This is not UTF-8 text. Save it as UTF-8"),
        (stored.CONFIG, b"format_version = 2\nnew = 1", "newer format 2.*Upgrade"),
        (stored.MANIFEST, b"\nname = x", "line 2: Not valid TOML"),
        (stored.SUMMARY, b'{"format_version": "one"}', "not a version"),
        (stored.SUMMARY, b'{"rate": NaN}', "Not valid JSON"),
        (stored.SUMMARY, b"[" * 100_000, "Not valid JSON"),
        (stored.TOKENIZER_CONFIG, b'{"duplex_vocab_format": 7}', "newer format 7"),
        (stored.LOSS_LIMITS, b'{"limits": 3}', "not a file of loss limits.*calibrate"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_told_by_its_cause(tmp_path, kind, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=message):
        kind.load(tmp_path / "file")


def test_older_files_come_out_as_todays(tmp_path):
    path = tmp_path / "file"
    path.write_text(json.dumps({"format_version": 1, "limits": [{"model": "my/turbo@261c6545"}]}))
    assert stored.LOSS_LIMITS.load(path)["limits"] == [{"model": "openai/whisper-large-v3-turbo"}]
    path.write_text('["report/index.html"]')
    assert stored.WRITTEN_FILES.load(path) == {"report/index.html": None}


def test_the_manual_names_every_key_of_a_summary():
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    keys = [key for model in (Summary, LanguageFigures, LanguageDetails) for key in model.model_fields]
    keys += [field.name for record in (TrainingFacts, Proof) for field in fields(record)]
    assert [key for key in keys if f"`{key}`" not in manual] == []
