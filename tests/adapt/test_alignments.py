import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import read_timings
from duplex_vocab.corpora.timings.native import write_jsonl
from duplex_vocab.trainset.speakers import by_speaker
from duplex_vocab.trainset.trainer_files import AlignmentWriter, export_timings, trainer_encoder
from duplex_vocab.trainset.trainers import Chunks, replay
from support.trainer import alignments_of, kept_tokens, main_words, text_chunks

TEXTS = st.sampled_from(["Hello,", "네", "한국", "a", "ótrúlega", "元気"])
# Onsets on a 20 ms grid, where many lie on a frame's edge, around the end of a chunk.
TIMED = st.lists(st.tuples(TEXTS, st.integers(400, 600), st.integers(0, 30)), min_size=1, max_size=12)
CHUNKS = st.sampled_from([100, 10, 5, 3.3])


def words_of(timed):
    return [
        (text, start / 50, (start + length) / 50) for text, start, length in sorted(timed, key=lambda w: w[1])
    ]


@pytest.fixture(scope="module")
def encoder(exported):
    return trainer_encoder(exported, Tally())


@pytest.fixture
def convert(tmp_path):
    def run(streams, *options, to="moshi"):
        write_jsonl(tmp_path / "in.jsonl", streams)
        return main(
            ["convert", str(tmp_path / "in.jsonl"), "--to", to, "--out", str(tmp_path), *map(str, options)]
        )

    return run


@given(TIMED, CHUNKS, st.lists(st.sampled_from(["SPEAKER_MAIN", "SPEAKER_MAIN", "other"]), min_size=12))
def test_the_replay_keeps_what_a_frame_by_frame_trainer_keeps(spiece, timed, chunk, speakers):
    entries = [[text, span, who] for (text, *span), who in zip(words_of(timed), speakers, strict=False)]
    kept = replay(entries, 11.5, Chunks(chunk), lambda text: len(spiece.encode(text)))
    survivors = [id_ for word in kept for id_ in spiece.encode(word.text)[: word.tokens]]
    assert survivors == kept_tokens(entries, 11.5, chunk, spiece.encode)


@given(TIMED, CHUNKS, st.sampled_from(["fit", "shift"]))
def test_the_trainer_keeps_every_token_in_order(tmp_path_factory, encoder, spiece, timed, chunk, mode):
    folder, words = tmp_path_factory.mktemp("out"), words_of(timed)
    writer = AlignmentWriter(Tally(), encoder, mode, Chunks(chunk))
    export_timings([Stream("a", "ko", words)], "moshi", folder, Tally(), writer=writer)
    wanted = [id_ for text, _, _ in words for id_ in spiece.encode(text)]
    seconds = max(max(start + 0.001, end) for _, start, end in words)
    assert kept_tokens(alignments_of(folder / "a.json"), seconds, chunk, spiece.encode) == wanted
    assert (writer.proof.words, writer.proof.tokens, writer.proof.tokens_lost) == (len(words), len(wanted), 0)


@pytest.mark.parametrize("chunk", [10, 100])
def test_without_a_tokenizer_an_onset_on_an_edge_lands_in_its_frame(convert, tmp_path, chunk):
    frames = range(0, 3000, 3)
    assert any(math.floor(round(frame * 0.08, 2) * 12.5) < frame for frame in frames)
    assert convert([Stream("a", "en", [("a", frame * 0.08, frame * 0.08 + 0.1) for frame in frames])]) == 0
    chunks = text_chunks(alignments_of(tmp_path / "a.json"), 240, chunk, lambda text: [9])
    ids = [id_ for each in chunks for id_ in each]
    assert [frame for frame, id_ in enumerate(ids) if id_ == 9] == list(frames)


def test_lone_punctuation_comes_after_its_word(convert, tmp_path, spiece, caplog):
    words = [
        ("«", 0.0, 0.1),
        ("vocabulaire", 0.1, 0.298),
        ("!", 0.298, 0.3),
        ("元気", 3, 3.2),
        ("。", 3.2, 3.2),
    ]
    assert convert([Stream("a", "fr", words)]) == 0
    assert main_words(tmp_path / "a.json") == ["vocabulaire !", "元気。"]
    kept = kept_tokens(alignments_of(tmp_path / "a.json"), 5, 100, spiece.encode)
    assert spiece.decode(kept) == "vocabulaire ! 元気。"
    assert "1 punctuation marks before the first word" in caplog.text


def test_a_speaker_of_punctuation_alone_has_an_empty_text(convert, exported, tmp_path):
    assert convert([Stream("a", "en", [("...", 0.1, 0.2)])], "--tokenizer", exported) == 0
    assert alignments_of(tmp_path / "a.json") == []


def test_the_proof_is_printed(convert, exported, spiece, capsys):
    tokens = len(spiece.encode("네!")) + 1
    words = [("네!", 0.41, 0.5), ("네", 0.55, 1.0)]
    assert tokens == 3 and convert([Stream("a", "ko", words)], "--tokenizer", exported) == 0
    printed = capsys.readouterr().out
    assert "2 words of the main speaker, 3 tokens, 0 tokens lost" in printed
    assert "dropped 1 of them" in printed and "fit (written): 1 words moved" in printed


def test_the_proof_fails_when_the_placement_is_wrong(convert, exported, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Chunks, "onsets", lambda self, onsets, frames: frames * 80)
    words = [("네", 2.25, 2.3), ("네", 2.33, 3.0)]  # 2.32 s times 12.5 is just under 29
    assert convert([Stream("a", "ko", words)], "--tokenizer", exported) == 1
    assert "would lose 1 of the 2 tokens" in capsys.readouterr().err and not (tmp_path / "a.json").exists()


def test_what_cannot_fit_is_told(convert, exported, encoder, tmp_path, caplog, capsys):
    dense = [Stream("dense", "is", [("ótrúlega", n / 10, n / 10 + 0.1) for n in range(20)])]
    assert convert(dense, "--tokenizer", exported) == 0
    assert "‹dense› at 1.8 s" in caplog.text and "too small" in caplog.text and "outnumber" in caplog.text
    with pytest.raises(InputError, match="would lose"):
        AlignmentWriter(Tally(), encoder).write(tmp_path / "a", "a", {"": [("ótrúlega", 0, 90)]}, 0.1, True)
    assert (
        convert([Stream("a", "is", [("ó" * 40, 5, 6)])], "--tokenizer", exported, "--chunk-seconds", 2) == 1
    )
    assert "fit in one chunk" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        ["--mode", "fit"],
        ["--to", "ctm", "--chunk-seconds", "10"],
        ["--chunk-seconds", "0"],
        ["--chunk-seconds", "nan"],
        ["--main-channel", "0"],
    ],
)
def test_bad_options_are_refused(convert, options):
    assert convert([Stream("a", "en", [("a", 0.0, 1.0)])], *options) == 1


@pytest.mark.parametrize("stray", [("네", 9e7 + 2, 9e7 + 3), ("네", 1.0, 9e7), ("네", 86_400, 86_401)])
def test_a_stray_time_is_named(convert, exported, capsys, stray):
    assert convert([Stream("a", "ko", [("한국", 0.1, 0.5), stray])], "--tokenizer", exported) == 1
    assert (
        f"'네' has the time {max(stray[1:]) if stray[1] < 2 else stray[1]:,.2f} s" in capsys.readouterr().err
    )


def test_no_word_falls_off_an_edge_where_a_float32_is_coarse(encoder, tmp_path):
    edges = [chunk * 3300 + ms for chunk in range(20_000, 20_040) for ms in (0, 1599, 1600, 3299)]
    words = {"": [("네", ms, ms + 50) for ms in edges]}
    proof = AlignmentWriter(Tally(), encoder, "fit", Chunks(3.3)).write(tmp_path / "a", "a", words, 7e4, True)
    assert (proof.words, proof.tokens_lost, proof.moves["fit"].moved) == (160, 0, 0)


def test_someone_elses_file_is_replayed(encoder, spiece, tmp_path):
    entries = [["ótrúlega", [0.1, 0.2], "SPEAKER_MAIN"], ["네", [0.25, 0.4], "SPEAKER_MAIN"]]
    entries += [
        ["a", [0.3, 0.4], "user"],
        ["네", [0.5, 0.5], "SPEAKER_MAIN"],
        ["네", [9, 10], "SPEAKER_MAIN"],
    ]
    (tmp_path / "a.json").write_text(json.dumps({"alignments": entries}))
    writer, pieces = AlignmentWriter(Tally(), encoder), spiece.encode("ótrúlega", out_type=str)
    proof = writer.check(tmp_path / "a.json", 2)
    assert (proof.tokens, proof.tokens_lost) == (len(pieces) + 3, len(pieces))
    assert writer.frame_tokens(entries, 2, 0, 0.4) == ["", *pieces[:2], "▁네", ""]
    assert proof == writer.proof
    (tmp_path / "a.json").write_text('{"alignments": [["a", 1]]}')
    with pytest.raises(InputError, match="not a training file"):
        writer.check(tmp_path / "a.json", 2)


def test_a_script_without_spaces_is_warned_of(convert, caplog):
    assert convert([Stream("a", "ko", [("한국", 0.0, 1.0)])]) == 0 and "spaces" not in caplog.text
    assert (
        convert([Stream("b", "ja", [("元気", 0.0, 1.0), ("です", 1.0, 2.0)])]) == 0
        and "spaces" in caplog.text
    )


def speech(speaker, channel=None):
    return Stream(
        "a", "en", [(speaker or "Hm.", 1.0, 2.0)], speaker, extra={"channel": channel} if channel else {}
    )


@pytest.mark.parametrize(
    ("streams", "options", "expected", "warning"),
    [
        ([speech("Al", 2), speech("Bo", 1)], [], ["Bo"], None),
        ([speech("Al", 2), speech("Bo", 1)], ["--main-channel", 2], ["Al"], "Swap"),
        ([speech("Al", 2), speech("Bo", 1)], ["--main-speaker", "Al"], ["Al"], "Swap"),
        ([speech(None), speech("S1"), speech("S0")], ["--main-speaker", "S0"], ["S0"], None),
        ([speech("SPEAKER_2"), speech("SPEAKER_MAIN")], [], ["SPEAKER_MAIN"], None),
        ([speech(None)], [], ["Hm."], None),
    ],
)
def test_the_main_speaker(convert, tmp_path, caplog, streams, options, expected, warning):
    assert convert(streams, *options) == 0 and main_words(tmp_path / "a.json") == expected
    assert warning in caplog.text if warning else not caplog.text


def test_the_other_channel_never_becomes_moshi(convert, caplog):
    assert convert([speech("Al", 2)]) == 1 and "1 words of recordings without the main speaker" in caplog.text


def test_j_moshi_needs_two_speakers(convert, tmp_path, caplog):
    assert convert([speech("S1"), speech(None), speech("S0")], "--main-speaker", "S0", to="j-moshi") == 0
    written = json.loads((tmp_path / "a.json").read_bytes())
    assert [(word["speaker"], word["word"]) for word in written] == [("A", "S0"), ("B", "S1")]
    assert "1 words without a speaker" in caplog.text and "both A and B" not in caplog.text
    assert convert([speech("left")], to="j-moshi") == 0 and "both A and B" in caplog.text


@pytest.mark.parametrize("chunk", [100, 10])
def test_real_conversation_loses_no_token(kit, qwen3, tmp_path, chunk):
    writer = AlignmentWriter(Tally(), trainer_encoder(qwen3, Tally()), "fit", Chunks(chunk))
    for number, stream in enumerate(read_timings([kit / "timings/fr.rhapsodie.jsonl"])):
        writer.write(tmp_path / "a.json", str(number), by_speaker([stream], Tally()), stream.words[-1][2])
    proof = writer.proof
    assert proof.tokens_lost == 0 and proof.tokens_lost_unmoved > proof.tokens / 20
    assert proof.moves["fit"].over_a_frame < proof.moves["shift"].over_a_frame / 2


def test_two_conversations_of_one_name_get_a_file_each(tmp_path):
    for day, word in (("day1", "já"), ("day2", "nei")):
        (tmp_path / "in" / day).mkdir(parents=True)
        (tmp_path / "in" / day / "t.csv").write_text(
            f"recording,word,start,end\n1,{word},0.53,0.74\n", "utf-8"
        )
    assert main(["convert", str(tmp_path / "in"), "--to", "moshi", "--out", str(tmp_path / "out")]) == 0
    assert sorted(map(main_words, tmp_path.glob("out/**/*.json"))) == [["já"], ["nei"]]


def test_a_second_conversion_leaves_no_file_of_the_first(tmp_path):
    def convert(*names):
        write_jsonl(tmp_path / "in.jsonl", [Stream(name, "en", [("Hi", 0.53, 0.74)]) for name in names])
        assert main(["convert", str(tmp_path / "in.jsonl"), "--to", "moshi", "--out", str(tmp_path)]) == 0
        return sorted(path.name for path in tmp_path.glob("*.json"))

    (tmp_path / "mine.json").write_text("{}")
    assert convert("a", "b") == ["a.json", "b.json", "mine.json"]
    assert convert("a") == ["a.json", "mine.json"]
