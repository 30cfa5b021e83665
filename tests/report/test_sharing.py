"""What a report's files may hold, as all but recordings.csv and recordings.html are for sharing."""

import re
from dataclasses import replace

import pytest

from duplex_vocab import extend_vocabulary
from duplex_vocab.core.tally import private
from duplex_vocab.measure.placement import Moves
from duplex_vocab.report.assemble import with_training
from duplex_vocab.report.pages import write_report
from duplex_vocab.report.summary import SavedReport, load_report
from support.recordings import checked
from support.reports import hebrew_streams
from support.toy import files_of, write_timings

# Each is said often and fast, so that it would lead the words cut most.
SAID = ["052-7719438", "dana.levi@post.example", "www.levi-family.org/dana", "+972 5281 6473 9085"]
SECRETS = ["7719438", "levi", "5281", "6473", "9085", "mizrahi", "avraham", "clinic"]


def secrets_in(folder):
    """Within a rate's many digits, any few may stand by chance."""
    texts = {name: re.sub(r"\d\.\d+|\w{40,}", "", text.decode()) for name, text in files_of(folder).items()}
    return [(name, secret) for name, text in texts.items() for secret in SECRETS if secret in text.lower()]


@pytest.fixture(scope="module")
def extended(built, tmp_path_factory):
    folder, streams = tmp_path_factory.mktemp("sharing"), []
    for index, stream in enumerate(hebrew_streams()):
        texts = [text for text, _, _ in stream.words]
        for number, place in enumerate(range(0, 280, 14)):
            said = SAID[number % len(SAID)].split()
            texts[place : place + len(said)] = said
        words, time = [], 0
        for text in texts:
            words.append((text, time / 1000, (time + 50 * len(text)) / 1000))
            time += 50 * len(text)
        streams.append(replace(stream, recording=f"mizrahi-{index}", speaker="avraham", words=words))
    timings = [folder / "clinic-a.jsonl", folder / "clinic-b.jsonl"]
    write_timings(timings[0], streams)
    write_timings(timings[1], streams[:2])  # a repeat, so that a warning names the files
    extend_vocabulary(built.parent / "tokenizer_spm_32k_3.model", "he", folder / "out", timings=timings)
    return folder / "out"


def test_numbers_addresses_and_names_stay_out_of_an_extension(extended):
    saved = load_report(extended)
    assert saved.summary.languages["he"].warnings and saved.details["he"].most_cut["before"]
    assert secrets_in(extended / "report") == []
    assert not re.search("(?i)7719438|levi", (extended / "tokenizer/vocab.tsv").read_text("utf-8"))


def test_recordings_names_stay_out_of_the_report_of_adapt(extended, tmp_path):
    saved, facts = load_report(extended), checked()
    facts.proof.moves["fit"] = Moves(words=9, moved=1, over_limit=1, places=[(1200, "mizrahi-1", 3.0)])
    summary = with_training(saved.summary, facts, None, [f"{private('mizrahi-1.wav')} is short."], "out")
    write_report(SavedReport(tmp_path, summary, saved.details))
    assert "is short." in (tmp_path / "MODEL_CARD.md").read_text("utf-8")
    assert secrets_in(tmp_path) == []


def test_the_model_cards_example_runs(built, monkeypatch):
    pytest.importorskip("transformers", reason="needs the moshi extra")
    example = re.search("(?s)```python\n(.*?)```", (built / "report/MODEL_CARD.md").read_text("utf-8"))[1]
    monkeypatch.chdir(built)
    exec(example, names := {})
    assert names["blocks"] == load_report(built).summary.as_json()["blocks"]
