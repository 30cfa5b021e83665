from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from duplex_vocab.align.loss_limits import find_limit
from duplex_vocab.align.stage import MISMATCHED
from duplex_vocab.core.records import Recording, Segment
from duplex_vocab.core.tally import Tally
from support.speech import (
    Clip,
    align_clips,
    aligner,
    join,
    onsets,
    spoken_clips,
    timit_sentences,
    trimmed,
    tune,
    wordless,
    words_of,
)
from support.stock_whisper import load_stock


@pytest.fixture(scope="module")
def sentences(kit):
    """Those of the speakers on whom nothing was fitted."""
    return timit_sentences(kit)[40:]


def hum(text, seconds, language="en"):
    samples = np.random.default_rng(0).normal(0, 0.05, int(seconds * 16_000)).astype(np.float32)
    return Clip("hum", language, samples, text, np.zeros((0, 2)))


def onset_errors(engine, clips):
    return np.abs(
        np.concatenate(onsets(engine, clips)) - np.concatenate([clip.times[:, 0] for clip in clips])
    )


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_onsets_are_within_a_third_of_a_frame(sentences, precision):
    errors = onset_errors(
        aligner("base", "precise", precision=precision), [join(sentences[2:7]), join(sentences[32:37])]
    )
    assert errors.mean() < 0.03 and (errors <= 0.08).mean() > 0.93


@pytest.mark.parametrize("pause", [wordless(np.zeros(49_600)), tune(3)], ids=["silence", "music"])
def test_a_pause_joins_neither_the_first_word_nor_the_next(sentences, pause):
    clip = join([pause, sentences[3], pause, sentences[4]])
    words = words_of(align_clips(aligner("base", "precise"), [clip])[0])
    second = len(sentences[3].times)
    assert [words[0][1], words[second][1]] == pytest.approx(clip.times[[0, second], 0], abs=0.1)
    assert words[second - 1][2] == pytest.approx(clip.times[second - 1, 1], abs=0.2)


def test_punctuation_defines_no_onset(sentences):
    clip = join(sentences[5:7], [1, 1.5])
    marked = replace(clip, text=f"— «{sentences[5].text}» ? ! ¿{sentences[6].text}")
    words = words_of(align_clips(aligner("base", "precise"), [marked])[0])
    assert [word[0] for word in words] == marked.text.split()
    assert np.abs([w[1] for w in words if w[0] not in "—?!"] - clip.times[:, 0]).max() < 0.15
    assert all(a[1] < a[2] <= b[1] for a, b in pairwise(words))


@pytest.mark.parametrize("language", ["ko", "hi", "ja", "th", "ta"])
def test_other_scripts_keep_their_words_and_find_them_after_silence(kit, language):
    clips = [trimmed(clip) for clip in spoken_clips(kit, language, 5)]
    clip = join(clips[:3], [1.2, 0.7, 1.0], 0.001)
    words = words_of(align_clips(aligner("tiny", "precise"), [clip])[0])
    assert "".join(word[0] for word in words) == "".join(clip.text.split())
    # Some clips begin with a click or a breath, so their first word is truly later than their sound.
    late = [word[1] for word in words] - clip.times[:, 0]
    assert abs(np.nanmin(late)) < 0.08


@pytest.mark.parametrize("method", ["precise", "reference"])
@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("da", "de ældre 😀 på ø\ufffd <|en|>", ["de", "ældre", "😀", "på", "ø\ufffd", "<|en|>"]),
        ("th", "น้ำดื่มเย็น", ["น้ำ", "ดื่ม", "เย็น"]),
        ("km", "សួស្តីអ្នកសុខសប្បាយទេ", ["សួស្តី", "អ្នកសុខ", "សប្បាយ", "ទេ"]),
    ],
)
def test_words_are_never_cut_where_whispers_tokens_are(method, language, text, expected):
    words = words_of(align_clips(aligner("tiny", method), [hum(text, 2, language)])[0])
    assert [word[0] for word in words] == expected


@pytest.mark.parametrize("method", ["precise", "reference"])
def test_very_short_clips_align_or_are_counted(method):
    tally = Tally()
    clips = [replace(hum("a", s), name=str(s)) for s in (0.02, 0.1)] + [hum("far too many words", 0.05)]
    found = align_clips(aligner("tiny", method), clips, tally)
    assert [len(words_of(streams)) for streams in found] == [1, 1, 0]
    assert tally.dropped == {"words_with_too_little_audio": 4}


def test_words_without_length_are_flagged_and_precise_has_none():
    clip = hum(" ".join("a" * 30), 0.4)  # more words than frames
    [[crowded]], [[spread]] = (align_clips(aligner("tiny", m), [clip]) for m in ("reference", "precise"))
    assert crowded.extra["zero_length_words"] == sum(end == start for _, start, end in crowded.words) >= 10
    assert "zero_length_words" not in spread.extra and all(end > start for _, start, end in spread.words)


def test_each_speaker_of_a_chunk_gets_a_stream_timed_from_the_recordings_start(sentences):
    clip = join(sentences[2:5], [4, 0, 0])
    ends = 4 + np.cumsum([0] + [sentence.seconds for sentence in sentences[2:5]])
    segments = [Segment(sentences[2 + n].text, ends[n], ends[n + 1], "ABA"[n]) for n in range(3)]
    recording = Recording("clip7", "en", segments, lambda rate: clip.samples[None], group="talk")
    first, second = aligner("tiny").of().run([recording])
    assert (first.speaker, second.speaker, first.recording, first.extra["clip"]) == (
        "A",
        "B",
        "talk",
        "clip7",
    )
    assert [word[0] for word in second.words] == sentences[3].text.split()
    assert second.words[0][1] == pytest.approx(clip.times[len(sentences[2].times), 0], abs=0.1)


@pytest.mark.parametrize("language", ["ko", "hi"])
def test_the_shipped_limit_and_the_mismatch_tell_right_transcripts_from_wrong(kit, language):
    clips = spoken_clips(kit, language, 8)
    wrong = [replace(clip, text=other.text) for clip, other in zip(clips, clips[1:] + clips[:1], strict=True)]
    limit, warnings = find_limit("openai/whisper-base", "precise", language, None)
    right, wrong = ([streams[0] for streams in align_clips(aligner("base"), each)] for each in (clips, wrong))
    assert sum(each.loss > limit for each in right) <= 1 and not warnings
    assert all(each.loss > limit for each in wrong)
    assert [sum(s.extra["mismatch"] > MISMATCHED for s in each) for each in (right, wrong)] == [0, 8]


def test_capitals_do_not_raise_the_loss(sentences):
    clip = sentences[7]
    cased = [
        replace(clip, name=name, text=text)
        for name, text in (("a", clip.text.upper()), ("b", clip.text.lower()))
    ]
    [upper], [lower] = align_clips(aligner("tiny", "precise"), cased)
    assert upper.loss == pytest.approx(lower.loss, abs=0.3) and upper.words[0][0].isupper()


def test_attention_is_that_of_stock_whisper_without_fused_kernels():
    from whisper.model import disable_sdpa

    engine, stock, seen = aligner("tiny", "reference").of(), load_stock("tiny"), []
    stock.decoder.blocks[2].cross_attn.register_forward_hook(lambda _, __, out: seen.append(out[1]))
    with torch.inference_mode():
        encoded = engine.network.encode([tune(3).samples], 1500)
        with disable_sdpa():
            stock.decoder(
                torch.tensor([[*engine.tokenizer.prompt, 7, 99, engine.tokenizer.end]]), encoded.states
            )
        scores = engine.network.attention(encoded, engine.tokenizer, [7, 99], [(2, 1), (2, 4)])
    assert torch.allclose(scores, seen[0][0, [1, 4]], atol=1e-3)
    assert max(encoded.cache.layers) == 2  # no later layer ran
