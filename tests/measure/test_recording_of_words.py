"""Which words only one of many recordings or documents holds."""

from dataclasses import replace

import pytest

from duplex_vocab.core.records import TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import Prepared, TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings
from duplex_vocab.text.languages import resolve_language
from support.toy import toy_lines, toy_streams

NAMES = [f"김{syllable}훈" for syllable in "갑을병정무기경신임계"]


def prepared(streams=(), lines=()):
    settings = Rule(), SplitSettings(), TimingSettings()
    return prepare(resolve_language("ko"), LanguageData(streams, lines), *settings, Tally())


def with_a_name_each(recordings):
    """Each recording has a name of its own, and all have 박철수."""
    return [
        replace(stream, words=[*stream.words, (name, 900, 900.5), ("박철수", 901, 901.5), (name, 902, 903)])
        for stream, name in zip(toy_streams("ko", recordings, 800), NAMES, strict=False)
    ]


def test_a_name_of_one_training_recording_has_a_sole_holder(tmp_path):
    result = prepared(with_a_name_each(10))
    trained = set(NAMES) & set(result.training_words().words)
    assert len({result.recording_of[name] for name in trained}) == 6
    assert not {"박철수", *set(NAMES) - trained} & set(result.recording_of)
    result.save(tmp_path)
    assert Prepared.load(tmp_path).recording_of == result.recording_of


def test_text_of_unknown_origin_is_another_holder():
    result = prepared(with_a_name_each(10), [TextLine(f"{name} 왔어") for name in NAMES])
    assert result.recording_of and not set(NAMES) & set(result.recording_of)


@pytest.mark.parametrize("recordings", [3, 6])
def test_a_few_recordings_are_not_many(recordings):
    assert not prepared(with_a_name_each(recordings)).recording_of


@pytest.mark.parametrize("timed", [False, True])
def test_documents_hold_words_as_recordings_do(timed):
    lines = [
        TextLine(f"{line} {NAMES[index % 10]} 박철수", document=f"d{index % 10}")
        for index, line in enumerate(toy_lines("ko", seed=3))
    ]
    holders = prepared(toy_streams("ko") if timed else (), lines).recording_of
    assert len(set(NAMES) & set(holders)) == (10 if timed else 6) and "박철수" not in holders
