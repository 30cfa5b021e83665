from collections import Counter

import numpy as np
import pytest

from duplex_vocab.core.records import Stream, TextLine
from duplex_vocab.core.tally import Tally
from duplex_vocab.measure.cuts import interval
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.language_data import LanguageData
from duplex_vocab.measure.prepared import Prepared, TimingSettings, prepare
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.splits import SplitSettings, split_names
from duplex_vocab.measure.word_table import Split, Status
from duplex_vocab.text.languages import resolve_language
from support.toy import lexicon, toy_lines, toy_streams


def prepared(code, streams=(), lines=(), **timings):
    material = LanguageData(streams, lines)
    return prepare(
        resolve_language(code), material, Rule(), SplitSettings(), TimingSettings(**timings), Tally()
    )


def splits_of_groups(table):
    return Counter(group for group, _ in set(zip(table.group.tolist(), table.split.tolist(), strict=True)))


def test_a_recording_lies_in_one_split():
    result = prepared("ko", toy_streams("ko"))
    assert (result.timing, result.split_by) == ("measured", "recording")
    assert set(splits_of_groups(result.table).values()) == {1}
    assert [result.table.part(split).count.sum() for split in Split] == [3000, 1000, 1000]


def test_too_few_recordings_are_split_by_time():
    result = prepared("ko", toy_streams("ko", 1, 5000))
    assert (result.split_by, result.measurable) == ("stretch", True)


@pytest.mark.parametrize("count", [5, 10, 25, 300])
def test_five_folds_hold_each_recording_out_once(count):
    names = [f"r{index}" for index in range(count)]
    held_out = sum(split_names(names, SplitSettings(fold=fold)) == Split.EVAL for fold in range(5))
    assert held_out.tolist() == [1] * count


def test_more_recordings_move_none_of_the_old():
    names = [f"r{index}" for index in range(200)]
    assert (split_names(names, SplitSettings())[:100] == split_names(names[:100], SplitSettings())).all()


def test_a_word_list_withholds_no_frequent_word():
    entries = [TextLine(word, 200, is_word_count=True) for word in lexicon("el")]
    result = prepared("el", lines=entries)
    counts = [result.table.part(split).word_counts() for split in Split]
    assert all(set(each) == set(lexicon("el")) for each in counts)
    assert set(sum(counts, Counter()).values()) == {200}


def test_a_repeated_line_lies_in_one_split():
    lines = [TextLine(f"{word}ς") for word in lexicon("el") * 3]
    table = prepared("el", lines=lines).table
    assert {count for split in Split for count in table.part(split).word_counts().values()} == {3}


def test_a_large_text_is_sampled_and_every_word_accounted_for():
    entries = [TextLine(word, 10**6, is_word_count=True) for word in lexicon("el")]
    result = prepared("el", lines=entries, sample_words=5000)
    assert result.table.count.sum() == pytest.approx(15000, rel=0.05)
    beyond = result.dropped["held_out_words_beyond_the_sample"]
    assert result.table.count.sum() + result.text.count.sum() + beyond == 10**6 * len(entries)


def test_wrong_transcripts_and_held_out_subtitles_do_not_train():
    streams = toy_streams("ko")
    wrong = [
        Stream(each.recording, "ko", [("틀린", 0, 1), ("자막", 1, 2)], loss=5, loss_limit=1)
        for each in streams
    ]
    subtitles = [TextLine("몰래", document=each.recording) for each in streams] + [
        TextLine("대화", document="other")
    ]
    result = prepared("ko", streams + wrong, subtitles)
    words = result.training_words().word_counts()
    assert ("대화" in words, {"틀린", "자막", "몰래"} & set(words)) == (True, set())
    assert result.dropped["words_in_high_loss_streams"] == result.dropped["lines_of_timed_recordings"] == 10


@pytest.mark.parametrize("estimate", ["borrowed", "approximated"])
def test_thin_timings_are_estimated_and_labelled(estimate):
    assert prepared("ko", toy_streams("ko", 10, 150), estimate=estimate).timing == estimate


def test_scripts_without_spaces_keep_real_timings_unless_told():
    streams = toy_streams("ja")
    assert prepared("ja", streams).timing == "measured"
    assert prepared("ja", streams, estimate="approximated", estimate_unspaced=True).timing == "approximated"


def test_the_approximation_gives_each_word_its_share():
    lines = [TextLine(f"{number:04} αα", seconds=0.96) for number in range(100)]
    table = prepared("el", lines=lines, estimate="approximated").table
    frames = {(len(table.words[word]), frames) for word, frames in zip(table.word, table.frames, strict=True)}
    assert frames == {(4, 8), (2, 4)}


def test_borrowed_durations_spread_around_the_languages_own_pace():
    def frames(seconds, estimate):
        lines = [TextLine(line, seconds=seconds * len(line.replace(" ", ""))) for line in toy_lines("el")]
        table = prepared("el", lines=lines, estimate=estimate).table
        return np.repeat(table.frames, table.count)

    assert np.median(frames(0.05, "borrowed")) < np.median(frames(0.1, "borrowed"))
    assert (frames(0.1, "borrowed") < 2).mean() > (frames(0.1, "approximated") < 2).mean() + 0.01


def test_the_shipped_fit_states_its_error():
    low, high = shipped_fit().error_factors
    assert 0 < low < 1 < high


def test_running_text_survives_the_store(tmp_path):
    result = prepared("ja", lines=map(TextLine, toy_lines("ja")))
    result.save(tmp_path)
    loaded = Prepared.load(tmp_path)
    assert loaded.table.has_runs
    assert (loaded.table.words, loaded.table.total(Status.KEPT)) == (
        result.table.words,
        result.table.total(Status.KEPT),
    )


@pytest.mark.parametrize("recordings", [4, 40])
def test_intervals_cover_the_true_rate_when_recordings_differ(recordings):
    random = np.random.default_rng(1)
    words = np.full(recordings, 2000)
    bounds = [interval(random.binomial(words, random.beta(6, 114, recordings)), words) for _ in range(200)]
    assert 0.9 <= np.mean([low <= 0.05 <= high for low, high in bounds]) <= 0.99


def test_no_cut_is_not_certainty():
    assert interval(np.zeros(5), np.full(5, 20)) == (0, pytest.approx(0.037, abs=0.001))


def test_a_filtered_recording_does_not_empty_a_split():
    for bad in range(6):
        streams = toy_streams("ko", 6, 600)
        streams[bad].loss, streams[bad].loss_limit = 9, 1
        assert prepared("ko", streams).measurable


def test_a_few_lines_do_not_upset_a_list_without_spaces():
    entries = [TextLine(word, 10**6, is_word_count=True) for word in lexicon("ja")]
    alone, mixed = prepared("ja", lines=entries), prepared("ja", lines=[*entries, TextLine("日本語あい")])
    assert (
        mixed.table.part(Split.EVAL).word_counts().keys() >= alone.table.part(Split.EVAL).word_counts().keys()
    )
    assert (mixed.encoding("running"), "per_word" in mixed.warnings[0]) == ("per_word", True)
    assert prepared("ja", lines=[*entries, *map(TextLine, toy_lines("ja"))]).encoding("running") == "running"


def test_each_use_of_a_counted_sentence_gets_its_own_frames():
    table = prepared("ja", lines=[TextLine(line, 30) for line in toy_lines("ja", 20)]).table
    assert (set(table.count), (~table.joined).sum()) == ({1}, 600)


def test_durations_in_the_wrong_unit_are_ignored():
    lines = toy_lines("el")
    wrong, none = (
        prepared("el", lines=[TextLine(line, seconds=each) for line in lines]) for each in (3000, None)
    )
    assert "in seconds" in wrong.warnings[0]
    means = [np.average(each.table.frames, weights=each.table.count) for each in (wrong, none)]
    assert means[0] == pytest.approx(means[1], rel=0.1)


def test_no_excerpt_holds_part_of_a_spoken_phone_number():
    said = (["well", "then"] * 20 + ["five", "eight", "one", "two", "three", "four", "six"]) * 12
    words = [(word, 0.4 * at, 0.4 * at + 0.3) for at, word in enumerate(said)]
    excerpts = prepared("en", [Stream(str(name), "en", words) for name in range(5)]).excerpts
    assert {word for excerpt in excerpts for word, _, _ in excerpt} == {"well", "then"}
