"""The formats of recognisers and annotation tools, with their speakers and channels."""

import pytest

from duplex_vocab.core.errors import InputError
from support.corpus_samples import TIMINGS
from support.misreads import CASES, as_ctm, as_objects, read, read_content, timed

LEFT, RIGHT = timed(["so", "gut"]), timed(["ja", "klar"], seed=1)


def voices(result):
    return [
        (s.speaker, s.extra.get("channel"), " ".join(word[0] for word in s.words)) for s in result.streams
    ]


@pytest.mark.parametrize(
    "name", ["aws.json", "deepgram.json", "mfa.json", "whispercpp.json", "youtube.json3"]
)
def test_six_words_at_their_times(name):
    result, truth = read(CASES / "formats" / name), read(CASES / "repeats/highlighted.srt")
    assert [(text.rstrip("."), start) for text, start, _ in result.words] == [
        word[:2] for word in truth.words
    ]
    assert not result.told


def amazon_items(words):
    return [{"start_time": str(s), "end_time": str(e), "alternatives": [{"content": w}]} for w, s, e in words]


def google_result(words, tags=(), **more):
    listed = [{"word": w, "startOffset": f"{s}s", "endOffset": f"{e}s"} for w, s, e in words]
    for word, tag in zip(listed, tags, strict=False):
        word["speakerTag"] = tag
    return {"alternatives": [{"words": listed}], **more}


def supervision(words, channel):
    aligned = {"word": [[text, start, end - start] for text, start, end in words]}
    return {"recording_id": "r", "start": 0, "duration": 2, "channel": channel, "alignment": aligned}


BY_CHANNEL = {
    "deepgram": {
        "results": {"channels": [{"alternatives": [{"words": as_objects(w)}]} for w in (LEFT, RIGHT)]}
    },
    "amazon": {
        "results": {
            "items": amazon_items(LEFT + RIGHT),
            "channel_labels": {
                "channels": [
                    {"channel_label": f"ch_{at}", "items": amazon_items(w)}
                    for at, w in enumerate((LEFT, RIGHT))
                ]
            },
        }
    },
    "google": {"results": [google_result(LEFT, channelTag=1), google_result(RIGHT, channelTag=2)]},
    "assemblyai": {
        "audio_url": "",
        "language_code": "de",
        "words": as_objects(LEFT, channel="1") + as_objects(RIGHT, channel="2"),
    },
    "lhotse": [supervision(LEFT, 0), supervision(RIGHT, [1])],
    "ctm": as_ctm(LEFT) + as_ctm(RIGHT, channel="2"),
    "ctm from 0": as_ctm(LEFT, channel="0") + as_ctm(RIGHT, channel="1"),
}


@pytest.mark.parametrize("name", BY_CHANNEL)
def test_channels_count_from_one_and_are_speakers(tmp_path, name):
    first, second = voices(read_content(tmp_path, "a", BY_CHANNEL[name]))
    assert (first[1:], second[1:]) == ((1, "so gut"), (2, "ja klar")) and first[0] != second[0]


def test_speakers_of_a_mix_have_no_channel(tmp_path):
    words = as_objects(LEFT, speaker=0) + as_objects(RIGHT, speaker=1)
    result = read_content(
        tmp_path, "a.json", {"results": {"channels": [{"alternatives": [{"words": words}]}]}}
    )
    assert voices(result) == [("0", None, "so gut"), ("1", None, "ja klar")]


def test_amazons_list_of_speakers_and_its_punctuation(tmp_path):
    items = amazon_items(timed(["so", "gut", "ja"]))
    turns = [{"items": [item | {"speaker_label": f"spk_{at // 2}"}]} for at, item in enumerate(items)]
    items.insert(2, {"type": "punctuation", "alternatives": [{"content": "?"}]})
    result = read_content(
        tmp_path, "a.json", {"results": {"items": items, "speaker_labels": {"segments": turns}}}
    )
    assert voices(result) == [("spk_0", None, "so gut?"), ("spk_1", None, "ja")]


def test_googles_last_result_repeats_the_words_with_their_speakers(tmp_path):
    words = timed(["so", "gut", "ja"])
    results = [google_result(words[:2]), google_result(words[2:]), google_result(words, [1, 1, 2])]
    result = read_content(tmp_path, "a.json", {"response": {"results": results}})
    assert voices(result) == [("1", None, "so gut"), ("2", None, "ja")]


def test_googles_omitted_zeros_and_readings(tmp_path):
    words = [
        {"word": "今日|キョー", "endTime": {"nanos": 50_000_000}},
        {"word": "は|ワ", "startTime": {"nanos": 50_000_000}, "endTime": {"seconds": "1"}},
    ]
    result = read_content(tmp_path, "a.json", {"results": [{"alternatives": [{"words": words}]}]})
    assert result.words == [("今日", 0, 0.05), ("は", 0.05, 1)]
    with pytest.raises(InputError, match="enableWordTimeOffsets"):
        read_content(tmp_path, "a.json", {"results": [{"alternatives": [{"transcript": "so"}]}]})


def test_whisper_cpps_tokens(tmp_path):
    texts = ["[_BEG_]", " Gr", "üß", " dich", "[_TT_50]"]
    tokens = [
        {"text": text, "offsets": {"from": 110 * at, "to": 110 * at + 110}} for at, text in enumerate(texts)
    ]
    result = read_content(tmp_path, "a.json", {"transcription": [{"text": " Grüß dich", "tokens": tokens}]})
    assert result.words == [("Grüß", 0.11, 0.33), ("dich", 0.33, 0.44)]


def test_json3_line_breaks_and_tags(tmp_path):
    events = [
        {"tStartMs": 100, "segs": [{"utf8": "so"}, {"utf8": " gut", "tOffsetMs": 250}]},
        {"tStartMs": 700, "aAppend": 1, "segs": [{"utf8": "\n"}]},
        {"tStartMs": 710, "segs": [{"utf8": "[Musik]"}]},
        {"tStartMs": 900, "segs": [{"utf8": ">> ja"}]},
    ]
    result = read_content(tmp_path, "a.json3", {"events": events})
    assert [word[:2] for word in result.words] == [("so", 0.1), ("gut", 0.35), ("ja", 0.9)]


def test_elan():
    assert read(CASES / "formats/elan.eaf").words == [("orð", 0, 0.3), ("orð", 0.3, 0.6), ("orð", 0.6, 0.9)]


def test_an_elan_annotation_has_its_parents_times_only_if_it_is_the_only_child(tmp_path):
    children = "".join(
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{text}" ANNOTATION_REF="{parent}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
        for text, parent in [("hallo", "a1"), ("läuft", "a4"), ("es", "a4")]
    )
    content = TIMINGS["elan.eaf"].replace("</TIER>", f'</TIER><TIER TIER_ID="norm">{children}</TIER>')
    result = read_content(tmp_path, "a.eaf", content, tier="norm")
    assert (result.words, result.tally.dropped) == ([("hallo", 0.5, 0.78)], {"words_without_times": 2})


def test_doreco_reads_the_same_from_elan_and_praat(kit):
    elan, praat = (
        read(next(kit.glob(f"mirror/github/vantral/**/*.{suffix}"))) for suffix in ("eaf", "TextGrid")
    )
    assert elan.streams == praat.streams and [stream.speaker for stream in elan.streams] == ["RL", "JS"]
    assert not elan.told and not set("<>") & set(elan.text)


@pytest.mark.parametrize("missing", ["NA", "#N/A", "NaN", "null"])
def test_a_missing_time_drops_its_word(tmp_path, missing):
    content = (CASES / "formats/na.csv").read_text("utf-8").replace("NA", missing)
    result = read_content(tmp_path, "a.csv", content)
    assert result.words == read(CASES / "clocks/one.ok.jsonl").words
    assert result.tally.dropped == {"words_without_times": 1}


def test_deep_nesting_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 1: .*nested over 100"):
        read(CASES / "formats/deep.jsonl")
    with pytest.raises(InputError, match="nested over 100"):
        read_content(tmp_path, "a.jsonl", '{"words": [["a", 0, 1]], "x": ' + '{"x":' * 300 + "1" + "}" * 301)
