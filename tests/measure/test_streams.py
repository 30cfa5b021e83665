import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from duplex_vocab.cli import main
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.records import Stream
from duplex_vocab.measure.encoders import HuggingFaceEncoder, load_encoder
from duplex_vocab.measure.placement import text_stream
from duplex_vocab.measure.rule import Rule
from duplex_vocab.vocab.tokenizer_files import tokenizer_json
from duplex_vocab.vocab.vocabulary import Token
from support.measuring import measure_streams


@pytest.fixture(scope="module")
def encoder(exported):
    return load_encoder(exported)


@pytest.fixture(scope="module")
def example():
    """Tokens 11, 12, 13 at 0.10 s, and token 21 at 0.25 s."""
    pieces = {11: "▁a", 12: "b", 13: "c", 21: "▁d"}
    tokens = [Token(pieces.get(id_, f"#{id_}"), -1.0) for id_ in range(22)]
    encoder = HuggingFaceEncoder("example", tokenizer_json(tokens))
    return Stream("a", "en", [("abc", 0.10, 0.25), ("d", 0.25, 0.30)]), encoder


def test_the_worked_example(example):
    overwritten, shifted = text_stream(*example), text_stream(*example, mode="shift")
    assert (overwritten.ids, overwritten.cut_words, overwritten.tokens_lost) == ([0, 11, 12, 21], [0], 1)
    assert (shifted.ids, shifted.delays, shifted.tokens_lost) == ([0, 11, 12, 13, 21], {1: 1}, 0)


def test_fit_moves_a_word_either_way(example):
    stream = Stream("a", "en", [("abc", 0.41, 0.5), ("d", 0.49, 0.6)])
    fitted = text_stream(stream, example[1], mode="fit", trim=True)
    assert (fitted.start_frame, fitted.ids, fitted.delays) == (3, [0, 11, 12, 13, 21], {0: -1, 1: 1})
    assert text_stream(stream, example[1], mode="fit", frames=7).ids == [3, 3, 0, 11, 12, 13, 21]


@pytest.mark.parametrize("stray", [("d", 0.4, 9e7), ("d", 9e7, 9e7)])
@pytest.mark.parametrize("command", ["show", "stream"])
def test_a_stray_time_is_pointed_out(exported, tmp_path, capsys, command, stray):
    (tmp_path / "a.jsonl").write_text(json.dumps({"recording": "r", "words": [("a", 0, 0.3), stray]}))
    assert main([command, str(tmp_path / "a.jsonl"), "--tokenizer", str(exported)]) == 1
    assert "'d' has the time 90,000,000.00 s" in capsys.readouterr().err


def test_the_length_and_the_frame_are_settings(example):
    assert text_stream(*example, frames=6).ids == [0, 11, 12, 21, 3, 3]
    assert text_stream(*example, frames=2).tokens_lost == 3
    assert text_stream(*example, frame_ms=40).ids == [3, 0, 11, 12, 13, 0, 21, 3]


@pytest.mark.parametrize("wrong", [{"mode": "queue"}, {"encoding": "word"}, {"frame_ms": 0}, {"frames": -1}])
def test_bad_settings_are_refused(example, wrong):
    with pytest.raises(InputError):
        text_stream(*example, **wrong)


def test_the_encodings_differ_without_spaces(encoder):
    stream = Stream("a", "ja", [("元気", 0.08, 0.3), ("ですか", 0.32, 0.4)])

    def pieces(encoding):
        return [encoder.piece(id_) for id_ in text_stream(stream, encoder, encoding=encoding).ids if id_ > 3]

    assert pieces("running") == ["▁", "元気", "ですか"]
    assert pieces("per_word") == ["▁", "元気", "▁", "ですか"]


WORDS = st.tuples(
    st.sampled_from(["Hello,", "네", "한국", "元気", "です", "か", "...", "a"]), st.integers(0, 2000)
)


@given(
    st.lists(WORDS, max_size=12),
    st.sampled_from(["ja", "ko"]),
    st.sampled_from(["running", "per_word"]),
    st.sampled_from([40, 80]),
)
def test_streams_cost_what_measure_reports(encoder, words, language, encoding, frame_ms):
    timed = [(text, 1 + ms / 1000, 1.1 + ms / 1000) for text, ms in [*words, ("a", 900), ("네", 1000)]]
    stream, options = Stream("a", language, timed), {"encoding": encoding, "frame_ms": frame_ms}
    figures = measure_streams([stream], encoder, Rule(**options))
    overwritten = text_stream(stream, encoder, **options)
    assert len(overwritten.cut_words) == figures["raw_cut"]
    assert overwritten.tokens_lost == figures["overwrite"]["tokens_lost"]
    shifted = text_stream(stream, encoder, mode="shift", trim=True, **options)
    assert len(shifted.delays) == figures["shift"]["late_words"] and not shifted.tokens_lost
    fitted = text_stream(stream, encoder, mode="fit", trim=True, **options)
    assert len(fitted.delays) == figures["fit"]["moved_words"] and not fitted.tokens_lost
    assert max(map(abs, [0, *fitted.delays.values()])) * frame_ms == figures["fit"]["max_move_ms"]
    assert [3] * shifted.start_frame + shifted.ids == text_stream(
        stream, encoder, mode="shift", **options
    ).ids


@pytest.fixture
def timings(tmp_path):
    streams = [
        {"recording": "a", "speaker": "A", "language": "ko", "words": [["네", 8.0, 8.2], ["…", 8.2, 9.0]]},
        {"recording": "b", "language": "ko", "clip": "b7", "words": [["네!", 0.0, 0.08], ["네", 0.08, 0.1]]},
    ]
    path = tmp_path / "timings.jsonl"
    path.write_text("".join(json.dumps(stream) + "\n" for stream in streams))
    return path


def test_the_command_writes_a_line_a_stream(timings, exported, spiece, tmp_path, capfd, caplog):
    command = ["stream", str(timings), "--tokenizer", str(exported)]
    assert main(command) == 0
    first, second = map(json.loads, capfd.readouterr().out.splitlines())
    word, mark = spiece.encode("네!")
    assert (first["speaker"], first["start_frame"], first["ids"]) == ("A", 99, [0, word, 3, 3])
    assert (second["clip"], second["tokens_lost"], second["ids"]) == ("b7", 1, [word, word])
    assert "1 cut" in caplog.text and "Dropped 1 entries without letter or digit" in caplog.text
    assert main([*command, "--mode", "shift", "--out", str(tmp_path / "out.jsonl")]) == 0
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])["ids"] == [word, mark, word]


def test_the_command_keeps_its_input_and_writes_nothing_empty(timings, exported, tmp_path):
    command, before = ["stream", str(timings), "--tokenizer", str(exported), "--out"], timings.read_bytes()
    assert main([*command, str(timings)]) == 1
    assert main([*command, str(tmp_path / "out.jsonl"), "--language", "is"]) == 1
    assert timings.read_bytes() == before and not (tmp_path / "out.jsonl").exists()


def test_text_that_encodes_to_epad_is_warned_of(timings, tmp_path, caplog):
    Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1.0)], 0)).save(str(tmp_path / "tokenizer.json"))
    assert main(["stream", str(timings), "--tokenizer", str(tmp_path / "tokenizer.json")]) == 0
    assert "reads as EPAD or PAD" in caplog.text
