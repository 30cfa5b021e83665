from dataclasses import replace

import numpy as np
import pytest

from duplex_vocab.align.locating import shifted
from duplex_vocab.align.trellis import CUE_MARGIN_SECONDS
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import Tally
from support.speech import RATE, aligner, hear, words_of
from support.two_channels import make_call, sample_turns, words_on

CHANNELS = {"Diane": 1, "Sheila": 2}


@pytest.fixture(scope="module")
def engine():
    return aligner("tiny", "precise")


@pytest.fixture(scope="module")
def call():
    return make_call(sample_turns(), overlap=1)


def alone(engine, call, speaker, timed):
    return words_of(hear(engine, call.audio[[CHANNELS[speaker] - 1]], call.transcript(speaker, timed)))


@pytest.mark.parametrize(("timed", "named"), [(False, True), (True, True), (True, False)])
def test_speakers_who_overlap_get_the_onsets_of_their_channels_alone(engine, call, timed, named):
    streams = hear(engine, call.audio, call.transcript(None, timed, named))
    for speaker, channel in CHANNELS.items():
        assert words_on(streams, channel) == alone(engine, call, speaker, timed)
    assert {stream.speaker for stream in streams} == (set(CHANNELS) if named else {"channel1", "channel2"})


def test_one_speakers_plain_transcript_goes_to_their_channel(engine, call):
    streams = hear(engine, call.audio, call.transcript("Sheila", named=False))
    assert words_of(streams) == words_on(streams, 2) == alone(engine, call, "Sheila", False)


def test_a_stray_cue_of_one_speakers_subtitles_stays_with_the_others(engine, call):
    start = call.turns[1].start_s
    cues = [*call.transcript("Diane", timed=True, named=False), Segment("And I'm Sheila", start, start + 1)]
    assert {stream.extra["channel"] for stream in hear(engine, call.audio, cues)} == {1}


def test_a_plain_transcript_of_both_without_labels_is_shared_out_with_a_warning(engine):
    call, tally = make_call(sample_turns(), overlap=0.2), Tally()
    streams = hear(engine, call.audio, call.transcript(named=False), tally=tally)
    for speaker, channel in CHANNELS.items():
        said = " ".join(turn.text for turn in call.transcript(speaker))
        assert " ".join(text for text, _, _ in words_on(streams, channel)) == said
    assert "without naming its speakers" in tally.warnings[0]


def test_one_channel_keeps_only_its_speaker_and_counts_the_rest(engine, call):
    tally = Tally()
    streams = hear(engine, call.audio, call.transcript(timed=True), tally=tally, channel=2)
    assert {(stream.speaker, stream.extra["channel"]) for stream in streams} == {("Sheila", 2)}
    assert hear(engine, call.audio, call.transcript("Diane"), tally=tally, channel=3) == []
    diane = sum(len(turn.text.split()) for turn in call.transcript("Diane"))
    assert tally.dropped == {"words_on_another_channel": diane, "words_on_a_missing_channel": diane}


def test_a_stated_channel_is_believed(engine, call):
    turns, tally = (
        [replace(call.turns[0], channel=1), replace(call.turns[1], text="no such", channel=2)],
        Tally(),
    )
    [stream] = hear(engine, call.audio, turns, tally=tally)
    assert (stream.speaker, stream.extra["channel"]) == ("Diane", 2)
    assert tally.dropped == {"words_on_a_missing_channel": 2}


def test_ordinary_stereo_is_mixed_and_a_call_only_when_asked(engine, call):
    mix, cue = call.audio.mean(axis=0), call.transcript(timed=True)[:1]
    mono = hear(engine, mix[None], cue)
    assert "channel" not in mono[0].extra
    assert hear(engine, np.array([mix, mix]), cue) == hear(engine, call.audio, cue, channel="mix") == mono
    assert not Voices(np.array([mix, 0.6 * np.roll(mix, 20)])).channels_differ()


@pytest.mark.parametrize("decibels", [-12, -25])
def test_a_voice_that_leaks_into_the_other_channel_is_not_speech_there(decibels):
    call = make_call(sample_turns(), overlap=0.3)
    voices = Voices(call.leaking(decibels).audio)
    assert voices.channels_differ()
    for channel in (0, 1):
        found = np.zeros(call.audio.shape[1], dtype=bool)
        for start, end in voices.speech(channel):
            found[start:end] = True
        for turn in call.turns:
            share = found[round((turn.start_s + 0.7) * RATE) : round((turn.end_s - 0.7) * RATE)].mean()
            assert share > 0.9 if turn.channel == channel else share == 0


def test_a_quiet_speaker_under_a_loud_one_is_not_taken_for_a_leak():
    audio = make_call(sample_turns()[:2], overlap=3.3).audio * np.float32([[1], [0.1]])
    assert Voices(audio).speech(1) == Voices(audio[1:]).speech(None) != []


@pytest.mark.parametrize("has_cue", [True, False])
def test_speech_without_words_does_not_draw_the_next_cues_words(engine, has_cue):
    call = make_call(sample_turns()[:3], overlap=0)
    first, middle, last = call.transcript(timed=True, named=False)
    dropped = [replace(middle, text="[inaudible]")] if has_cue else []
    # Where a cue says that something is there, the detector need not hear it.
    audio = call.audio[:1] if has_cue else call.audio.sum(axis=0)[None]
    recording = Recording("a", "en", [first, last], lambda rate: audio, dropped_cues=dropped)
    streams = list(engine.of().run([recording]))
    for stream, cue in zip(streams, (first, last), strict=True):
        assert cue.start_s <= stream.words[0][1] < stream.words[-1][2] <= cue.end_s + 0.001


def without_tags(streams):
    return [
        (stream.extra.get("channel"), stream.loss, [word for word in stream.words if word[0][0] != "["])
        for stream in streams
    ]


@pytest.mark.parametrize("is_mono", [True, False])
def test_a_cue_of_a_reserved_tag_keeps_its_time_and_moves_no_word(engine, is_mono):
    call = make_call(sample_turns(), overlap=0)
    cues, audio = call.transcript(timed=True, named=False), call.audio
    audio = audio.sum(axis=0)[None] if is_mono else audio
    cues[1] = tag = replace(cues[1], text="[inaudible]")
    plain = Recording("a", "en", [cues[0], *cues[2:]], lambda rate: audio, dropped_cues=[tag])
    expected = engine.of().run([plain])
    streams = hear(engine, audio, cues, reserve=["[inaudible]"])
    assert without_tags(streams) == without_tags(expected)
    times = pytest.approx(tag.start_s, abs=0.001), pytest.approx(tag.end_s, abs=0.001)
    assert ("[inaudible]", *times) in words_on(streams, None if is_mono else 2)


@pytest.mark.parametrize(("timed", "named"), [(False, True), (True, True), (False, False)])
def test_reserved_tags_among_words_take_the_gaps(engine, timed, named):
    call = make_call(sample_turns()[:2], overlap=-0.5)
    turns = call.transcript(None, timed, named)
    tagged = [replace(turn, text=f"[a] {turn.text.replace(' ', ' [b] ', 1)} [a] [b]") for turn in turns]
    streams = hear(engine, call.audio, tagged, reserve=["[a]", "[b]"])
    assert without_tags(streams) == without_tags(hear(engine, call.audio, turns))
    words = words_of(streams)
    assert [text for text, _, _ in words] == " ".join(turn.text for turn in tagged).split()
    assert words[2][1:] == (words[1][2], words[3][1])
    assert words[-3][2] == words[-2][1] <= words[-2][2] == words[-1][1]


def test_a_channel_with_only_a_tag_is_still_transcribed(engine):
    call = make_call(sample_turns()[:2], overlap=0)
    first, second = call.transcript(timed=True)
    cues = [first, replace(second, text="[a]")]
    streams = hear(engine, call.audio, cues, reserve=["[a]"], transcribe=True)
    assert [stream.extra.get("transcribed") for stream in streams] == [None, True]


def test_words_on_silent_audio_are_left_out_with_a_warning(engine):
    tally = Tally()
    assert hear(engine, np.zeros((2, 2 * RATE), np.float32), [Segment("not said")], tally=tally) == []
    assert tally.dropped == {"words_on_silent_audio": 2} and "‹call› is silent" in tally.warnings[0]


def test_cues_are_joined_across_a_silent_gap(engine, call):
    assert len(hear(engine, call.audio[:1], call.transcript("Diane", timed=True))) == 1


def test_reference_ends_a_chunk_at_a_gap_over_a_second_and_adds_a_margin(call):
    cues = [Segment("a", 1, 2), Segment("b", 2.9, 4), Segment("c", 5.1, 6)]
    streams = hear(aligner("tiny", "reference"), call.audio[:1], cues)
    assert [stream.extra["piece"] for stream in streams] == [[0.7, 4.3], [4.8, 6.3]]


@pytest.mark.parametrize("is_mono", [True, False])
def test_a_backchannel_keeps_to_its_cue_whatever_draws_it_away(engine, call, is_mono):
    """Nothing is said in these cues, and the first lies within another."""
    first, second, third = call.transcript(timed=True)[:3]
    places = [second.start_s + 1.5, first.end_s + 1]
    cues = [
        first,
        second,
        third,
        *(Segment(text, at, at + 0.3, "Diane") for text, at in zip(("Hm", "Ooh"), places, strict=True)),
    ]
    words = words_of(hear(engine, call.audio.sum(axis=0)[None] if is_mono else call.audio, cues))
    for text, at in zip(("Hm", "Ooh"), places, strict=True):
        [(start, end)] = [word[1:] for word in words if word[0] == text]
        assert at - CUE_MARGIN_SECONDS <= start < end <= at + 0.3 + CUE_MARGIN_SECONDS


@pytest.mark.parametrize(("late", "named"), [(2, True), (0.7, False), (-1.5, True)])
def test_cues_that_are_all_late_or_early_are_shifted_and_said_to_be(engine, late, named):
    call, tally = make_call(sample_turns(), overlap=-1), Tally()
    audio = np.pad(call.audio, ((0, 0), (2 * RATE, 3 * RATE)), "constant")
    right, wrong = ([shifted(cue, 2 + by) for cue in call.transcript(None, True, named)] for by in (0, late))
    expected, found = hear(engine, audio, right), hear(engine, audio, wrong, tally=tally)
    assert not any("shifted_s" in stream.extra for stream in expected)
    assert found[0].extra["shifted_s"] == pytest.approx(-late, abs=0.15)
    assert ("late" if late > 0 else "early") in tally.warnings[0]
    errors = np.abs([a[1] - b[1] for a, b in zip(words_of(expected), words_of(found), strict=True)])
    assert np.mean(errors < 0.08) > 0.9


def test_given_words_keep_their_times_and_show_their_drift(engine, call):
    recording, voices, made = (
        Recording("a", "en", call.transcript(timed=True), None),
        Voices(call.audio),
        engine.of(),
    )
    words = words_on(made.align(recording, voices), 1)
    for late in (0, 0.6):
        given = [(text, start + late, end + late) for text, start, end in words]
        [stream] = made.check(recording, voices, 0, given)
        assert stream.words == given and stream.extra["drift_s"] == pytest.approx(late, abs=0.05)


def test_a_cue_without_a_name_is_by_the_speaker_of_its_channel(engine, call):
    cues = call.transcript(timed=True)
    cues[2].speaker = None
    assert {stream.speaker for stream in hear(engine, call.audio, cues)} == {"Diane", "Sheila"}
