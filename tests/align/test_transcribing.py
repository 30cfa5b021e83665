import difflib

import numpy as np
import pytest
import torch
import whisper

from duplex_vocab.align.chunks import Chunk
from duplex_vocab.align.settings import AlignSettings
from duplex_vocab.align.transcribing import Transcriber, Written, is_loop
from duplex_vocab.align.voices import Voices
from duplex_vocab.core.records import Recording
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.audio import decode_audio
from duplex_vocab.corpora.manifest import load_manifest
from duplex_vocab.text.words import strip_punctuation
from support.speech import RATE, aligner, hear, join, spoken_clips, timit_sentences, trimmed, tune, words_of
from support.stock_whisper import load_stock
from support.two_channels import make_call, sample_turns, words_on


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


def test_the_text_is_that_of_openai_whispers_own_model_however_rows_leave_the_batch():
    engine, sounds = aligner("tiny", "reference").of(), [clip.samples for clip in sample_turns()[:3]]
    encoded = engine.network.encode(sounds, 1500)
    ours = engine.transcriber.decode(encoded, engine.tokenizer.prompt, [200] * 3)
    options = whisper.DecodingOptions(language="en", without_timestamps=True, fp16=False)
    for one, stock in zip(ours, whisper.decode(load_stock("tiny"), encoded.mel, options), strict=True):
        assert one.text == stock.text and one.log_probability == pytest.approx(stock.avg_logprob, abs=0.01)


def test_a_loop_is_ended_early(monkeypatch):
    engine = aligner("tiny").of()
    loop, steps = engine.tokenizer.encode(" Thank you."), []

    def next_logits(encoded, tokens, past):
        steps.append(1)
        return 30.0 * (torch.arange(51865) == loop[len(steps) % len(loop)]).expand(len(tokens), -1)

    encoded = engine.transcriber.encode([Chunk(tune(1).samples, [(0, RATE)])])
    monkeypatch.setattr(engine.network, "next_logits", next_logits)
    [written] = engine.transcriber.decode(encoded, engine.tokenizer.prompt, [400])
    assert written.fault == "loops_of_repeated_text" and len(steps) <= 32


def test_a_loop_costs_only_the_seconds_around_it(monkeypatch):
    diane, sheila = sample_turns()[:2]
    call, write, tally = make_call([sheila, diane], overlap=-1), Transcriber.write, Tally()
    mark = (call.turns[1].end_s - 0.8) * RATE

    def stuck_at_the_mark(self, chunks, *rest):
        is_stuck = (any(start < mark < end for start, end in chunk.stretches) for chunk in chunks)
        pairs = zip(write(self, chunks, *rest), is_stuck, strict=True)
        return [
            Written("Thank you.", fault="loops_of_repeated_text") if stuck else own for own, stuck in pairs
        ]

    monkeypatch.setattr(Transcriber, "write", stuck_at_the_mark)
    [stream] = hear(aligner("tiny"), call.audio.sum(axis=0)[None], [], tally=tally, transcribe=True)
    words = plain(text for text, _, _ in stream.words)
    assert "chicago" in words and "thank" not in words and tally.dropped["loops_of_repeated_text"] == 1
    assert 800 < tally.dropped["milliseconds_of_speech_without_words"] < 4000


def test_a_sentence_alone_is_not_written_twice(kit):
    """whisper-tiny goes on after a short sentence when its encoder is cut."""
    clips = {
        clip.text: clip for clip in timit_sentences(kit) if clip.text.startswith(("Norw", "Alim", "Fum"))
    }
    for clip in clips.values():
        streams = hear(aligner("tiny"), clip.samples[None], [], transcribe=True)
        assert len(words_of(streams)) == pytest.approx(len(clip.text.split()), abs=2), clip.text
    assert len(clips) == 3


def test_a_stretch_that_whisper_skips_is_heard_again_alone(monkeypatch):
    diane, sheila = sample_turns()[:2]
    call, write = make_call([sheila, diane], overlap=-1), Transcriber.write

    def only_the_first_turn(self, chunks, encoded, is_retry):
        return write(self, chunks, encoded, True) if is_retry else [Written(sheila.text)]

    monkeypatch.setattr(Transcriber, "write", only_the_first_turn)
    [stream] = hear(aligner("tiny"), call.audio.sum(axis=0)[None], [], transcribe=True)
    onsets = [start for _, start, _ in stream.words]
    assert onsets == sorted(onsets) and sum(start > call.turns[1].start_s - 0.3 for start in onsets) > 5


def test_a_hum_between_turns_gets_a_filler(kit):
    samples = decode_audio(kit / "calls/audio/MUL1423.wav", RATE)[1:, 10 * RATE : 35 * RATE]
    words = words_of(hear(aligner("base"), samples, [], transcribe=True))
    assert plain(text for text, start, _ in words if 9.3 < start < 10.3) in (["mm-hmm"], ["uh-huh"])


def test_only_the_spans_asked_for_are_written():
    call = make_call(sample_turns()[:3], overlap=0)
    span = round(call.turns[2].start_s * RATE), call.audio.shape[1]
    streams = aligner("tiny").of().transcribe(Recording("a", "en", [], None), Voices(call.audio), {0: [span]})
    assert len(words_of(streams)) > 5 and min(start for _, start, _ in words_of(streams)) >= span[0] / RATE


def test_speech_in_another_language_is_named_and_gets_no_words():
    audio, tally = make_call(sample_turns(), overlap=0).audio[:1], Tally()
    assert hear(aligner("tiny"), audio, [], "es", tally, transcribe=True) == []
    assert "another language (en)" in tally.warnings[0]
    found = [aligner("tiny").of(code).other_language(Voices(audio), None) for code in ("es", "en")]
    assert found == ["en", None]
    assert aligner("tiny").of("fur", heard_as={"fur": "it"}).other_language(Voices(audio), None) is None


def test_a_language_that_whisper_hardly_knows_is_not_taken_for_another(kit):
    talk = join([trimmed(clip) for clip in spoken_clips(kit, "hi", 6)])
    assert aligner("tiny").of("hi").other_language(Voices(talk.samples[None]), None) is None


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
