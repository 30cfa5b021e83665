import difflib
import json
import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
import whisper
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab.align.aligner import Aligner
from duplex_vocab.align.chunks import Piece, unsplice
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.stage import align_source, speech_sources
from duplex_vocab.align.transcribing import Transcriber, is_loop
from duplex_vocab.align.voices import gather_speech, without_words
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.manifest import ReadOptions, load_manifest
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import strip_punctuation
from support.speech import RATE, aligner, tune
from support.stock_whisper import load_stock
from support.two_channels import hear, make_call, sample_turns, words_on

SETTINGS = AlignSettings(model="openai/whisper-tiny", transcribe=True)


def plain(words):
    return [strip_punctuation(word).lower() for word in words]


def test_each_channel_is_written_down_and_timed_within_its_turns():
    call = make_call(sample_turns(), overlap=0.5)
    streams = hear(aligner("tiny", "precise"), call.audio, [], transcribe=True)
    assert all(stream.extra["transcribed"] for stream in streams)
    for channel in (0, 1):
        words, turns = words_on(streams, channel + 1), call.turns[channel::2]
        said = " ".join(turn.text for turn in turns).split()
        assert difflib.SequenceMatcher(None, plain(said), plain(text for text, _, _ in words)).ratio() > 0.6
        assert all(any(t.start_s - 0.25 < start < t.end_s for t in turns) for _, start, _ in words)


def test_silence_noise_and_music_give_no_word():
    noise = np.random.default_rng(0).normal(0, 0.05, 8 * RATE)
    for samples in (np.zeros(8 * RATE), np.zeros(100), noise, tune(8).samples):
        assert hear(aligner("tiny", "precise"), np.float32([samples, 0 * samples]), [], transcribe=True) == []


def test_the_text_is_that_of_openai_whispers_own_model():
    engine, clips = aligner("tiny", "reference"), sample_turns()[:2]
    transcriber = Transcriber(engine.checkpoint, engine.network, engine.batcher, resolve_language("en"))
    ours = transcriber.decode([Piece([], clip.samples) for clip in clips])
    mel = torch.stack([whisper.log_mel_spectrogram(whisper.pad_or_trim(clip.samples)) for clip in clips])
    for one, stock in zip(ours, whisper.decode(load_stock("tiny"), mel, transcriber.options), strict=True):
        assert one.tokens == stock.tokens and one.avg_logprob == pytest.approx(stock.avg_logprob, abs=1e-3)


def test_a_loop_is_ended_early_and_costs_only_its_stretch(monkeypatch):
    diane, sheila = sample_turns()[:2]
    call, decode, lengths = make_call([sheila, diane], overlap=-1), Transcriber.decode, []
    audio = call.audio.sum(axis=0)[None]
    mark = audio[0, round((call.turns[1].end_s - 0.8) * RATE)] = np.float32(0.012345)

    loop = whisper.tokenizer.get_tokenizer(True).encode(" Thank you.")

    def predict_a_loop(heard, tokens, past):
        past.positions += tokens.shape[1]
        return 30.0 * (torch.arange(51865) == loop[past.positions % len(loop)]).expand(*tokens.shape, -1)

    def stuck_at_the_mark(self, pieces):
        with monkeypatch.context() as patch:
            if mark in pieces[0].samples:
                patch.setattr(self.network, "predict", predict_a_loop)
            results = decode(self, pieces)
        lengths.append(len(results[0].tokens))
        return results

    monkeypatch.setattr(Transcriber, "decode", stuck_at_the_mark)
    tally, omitted = Tally(), []
    streams = hear(aligner("tiny", "precise"), audio, [], tally=tally, omit=omitted.append, transcribe=True)
    words = plain(text for text, _, _ in words_on(streams, None))
    assert "chicago" in words and "thank" not in words and max(lengths) < 64
    assert tally.dropped["loops_of_repeated_text"] == 1
    assert omitted[-1].start_s < call.turns[1].end_s - 0.8 < omitted[-1].end_s


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("So. " + "Thank you. " * 5, True),
        ("ん" * 60, True),
        ("और फिर वह घर गया और उसने खाना खाया। " * 3, True),
        ("Yeah, yeah, yeah, yeah, yeah, yeah. Bye bye, bye bye.", False),
        ("हाँ हाँ हाँ हाँ हाँ, ठीक है ठीक है ठीक है", False),
        ("zero zero zero zero zero one", False),
    ],
)
def test_people_may_repeat_themselves(text, loops):
    assert is_loop(text) == loops


# In steps of 100 ms, from pairs of a gap and a length.
spans = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 60)), max_size=12).map(
    lambda pairs: np.cumsum(pairs, dtype=int).reshape(-1, 2).tolist()
)


@given(spans)
def test_runs_hold_every_stretch_once_within_their_limits(steps):
    stretches = [(1600 * start, 1600 * end) for start, end in steps]
    runs = gather_speech(stretches, 10, 14)
    assert [stretch for run in runs for stretch in run] == stretches
    assert all(np.diff(run).sum() <= 10 * RATE and run[-1][1] - run[0][0] <= 14 * RATE for run in runs)


@given(spans.filter(len))
def test_spliced_times_go_back_to_their_own_samples(steps):
    kept = [step for start, end in steps for step in range(start, end)]
    spliced = np.array(list(pairwise(range(len(kept) + 1)))) / 10
    found = unsplice(spliced, [(1600 * start, 1600 * end) for start, end in steps])
    assert np.allclose(found, np.c_[kept, np.add(kept, 1)] / 10)


def test_a_word_across_a_splice_stays_on_the_side_of_its_middle():
    found = unsplice(
        np.array([[0.95, 1.4], [1.8, 2.3]]), [(0, RATE), (9 * RATE, 10 * RATE), (10 * RATE, 11 * RATE)]
    )
    assert np.allclose(found, [[9, 9.4], [9.8, 10.3]])


@given(spans, st.lists(st.tuples(st.integers(0, 400), st.integers(0, 40)), max_size=15))
def test_speech_without_words_is_what_a_plain_count_finds(speech, words):
    """In whole seconds, of which a word takes 0.3 more on either side."""
    words = [(start, start + length) for start, length in words]
    bare = {at for start, end in speech for at in range(start, end)} - {at for w in words for at in range(*w)}
    found = list(without_words(speech, words))
    assert {at for start, end in found for at in range(round(start), round(end))} == bare
    assert all(end <= first - 0.299 or start >= last + 0.299 for start, end in found for first, last in words)


def test_a_new_recording_costs_only_itself_and_changes_no_other(tmp_path, monkeypatch):
    folder, turns = tmp_path / "calls", sample_turns()
    make_call(turns[:2], overlap=0.5).write(folder / "b.wav")
    (folder / "b.txt").write_text(f"Agent: {turns[0].text}\n")

    def run(store):
        [source] = speech_sources(folder, ReadOptions(language="en"), folder / "out")
        return align_source(*source, SETTINGS, Store(tmp_path / store / "stages"), 1)

    before = list(run("cache").streams())
    assert [
        (s.speaker, s.extra["channel"], s.extra.get("transcribed"), s.extra["audio"]) for s in before
    ] == [
        ("Agent", 1, None, "b.wav"),
        ("channel2", 2, True, "b.wav"),
    ]
    turns[3].write(folder / "new")
    (folder / "new/sample.txt").unlink()
    align, calls = Aligner.align, []
    monkeypatch.setattr(Aligner, "align", lambda *arguments: calls.append(1) or align(*arguments))
    after = run("cache")
    assert len(calls) == 1 and list(after.streams())[:2] == before
    assert after.content_hash == run("fresh").content_hash

    script = "import sys; from duplex_vocab.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = ["align", folder, "--language", "en", "--model", SETTINGS.model, "--transcribe"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, "--out", tmp_path / "out.jsonl"],
        env=os.environ | {"DUPLEX_VOCAB_CACHE": str(tmp_path / "cache")},
        check=True,
        capture_output=True,
        text=True,
    )
    assert "b: Agent is on channel 1" in done.stderr and "Whisper transcribed" in done.stdout
    last = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[-1])
    assert (last["audio"], last["transcribed"], "channel" in last) == ("new/sample.wav", True, False)


def test_a_sources_options_go_before_the_configs_and_choose_its_model(tmp_path):
    sources = (
        'language="hi"\noptions={transcribe=true, channel=2}',
        'language="fur"',
        'language="fur"\noptions={heard_as="ro"}',
    )
    tables = "".join(f'[[sources]]\nfiles=["."]\n{source}\n' for source in sources)
    (tmp_path / "m.toml").write_text(f'format_version=1\nname="m"\nrole="speech"\n{tables}')
    sources = load_manifest(tmp_path / "m.toml")
    found = [AlignSettings(heard_as={"fur": "it"}).for_source(source) for source in sources]
    assert [(each.model, each.transcribe, each.channel, each.heard_as) for each in found] == [
        ("openai/whisper-large-v3-turbo", True, 2, {}),
        ("openai/whisper-small", False, "each", {"fur": "it"}),
        ("openai/whisper-small", False, "each", {"fur": "ro"}),
    ]
    assert AlignSettings(method="reference").for_source(sources[1]).model == "openai/whisper-large-v3"
