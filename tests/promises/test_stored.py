"""What users stored with the release opens whole."""

import csv
import json
import tomllib

import pytest

from duplex_vocab import extend_vocabulary, load_encoder, measure_timings, read_report, read_timings
from duplex_vocab.align.loss_limits import read_limits
from duplex_vocab.config import load_config
from duplex_vocab.corpora.manifest import load_manifest
from support.surface import holds, printed

JOBS = ["build", "extend"]


def content(path):
    return json.loads(path.read_bytes())


@pytest.mark.parametrize("name", ["ko.jsonl", "ko.parquet"])
def test_timings(stored, name):
    records = list(map(json.loads, (stored / "ko.jsonl").read_bytes().splitlines()))
    for record, stream in zip(records, read_timings(stored / name), strict=True):
        assert holds(
            stream.extra | {key: getattr(stream, key) for key in record if hasattr(stream, key)}, record
        )


@pytest.mark.parametrize("name", ["ko.jsonl", "ko.words.tsv", "ko.words.tsv.xz"])
@pytest.mark.parametrize("job", JOBS)
def test_tokenizers_and_word_tables_give_the_released_figures(stored, name, job):
    figures = measure_timings(stored / name, stored / job / "tokenizer")
    expected = content(stored / "figures.json")[job]
    assert {key: figures[key] for key in expected} == expected


def test_a_word_table_keeps_its_splits(stored, tmp_path):
    summary = extend_vocabulary(
        stored / "base.model", "ko", tmp_path, timings=stored / "ko.words.tsv", budget=0
    )
    lines = [line for line in (stored / "ko.words.tsv").read_text("utf-8").splitlines() if line[0] != "#"]
    rows = [row for row in csv.DictReader(lines, delimiter="\t") if row["split"] == "eval"]
    assert summary["languages"]["ko"]["words"] == sum(
        int(row["count"]) for row in rows if row["status"] == "kept"
    )


def test_config(stored):
    written = tomllib.loads((stored / "config.toml").read_text("utf-8"))
    written["manifests"] = [str(stored / "manifest.toml")]
    written["base"] |= {"model": str(stored / "base.model"), "donors": [str(stored / "donor.json")]}
    written["align"]["limits"] = str(stored / "limits.json")
    assert holds(load_config(stored / "config.toml").model_dump(mode="json"), written)


def test_manifest(stored):
    timings, table, text = load_manifest(stored / "manifest.toml")
    assert (timings.name, timings.licence, timings.credit) == ("toy", "CC0-1.0", "Invented")
    assert (timings.url, timings.instructions) == ("https://example.org/toy", "None needed.")
    assert (timings.language, timings.role, timings.format) == ("ko", "timings", "native")
    assert (table.role, table.reference, table.files[0].path) == ("table", True, "ko.words.tsv.xz")
    assert (text.licence, text.optional, text.written, text.files[0].take) == ("CC-BY-4.0", True, True, 1)
    assert (text.options.charset, text.options.max_lines, text.options.remove) == ("utf-8", 300, "<.*?>")


def test_loss_limits(stored):
    limits = [limit.model_dump() for limit in read_limits(stored / "limits.json")]
    assert holds(limits, content(stored / "limits.json")["limits"])


@pytest.mark.parametrize("job", JOBS)
def test_tokenizer_folder(stored, job, tmp_path):
    folder = stored / job / "tokenizer"
    pieces = [piece for piece, _ in content(folder / "tokenizer.json")["model"]["vocab"]]
    assert list(read_report(stored / job).vocabulary()["token"]) == pieces
    assert load_encoder(folder / "tokenizer.model").size == load_encoder(folder).size == len(pieces)
    blocks = content(folder / "tokenizer_config.json")["blocks"]
    printed("head", "--tokenizer", folder, "--blocks", ",".join(blocks), "--out", tmp_path)
    assert content(tmp_path / "head.json")["row_to_id"] == list(range(len(pieces)))


@pytest.mark.parametrize("job", JOBS)
def test_summary_and_details(stored, job, tmp_path):
    report = stored / job / "report"
    assert holds(read_report(stored / job).summary, content(report / "summary.json"))
    printed("report", stored / job, "--out", tmp_path)
    page, details = (
        (tmp_path / "index.html").read_text("utf-8"),
        content(report / "details.json")["languages"],
    )
    assert f"{content(report / 'summary.json')['size']:,}" in page
    assert details["ko"]["added"][0]["token"].lstrip("▁") in page
    assert details["ko"]["most_cut"]["before"][0]["word"] in page
