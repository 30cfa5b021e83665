"""No word of `select` or `eval` reaches training, and none of `train` counts twice. Through the commands."""

import json
import random
from functools import cache

import pytest

from duplex_vocab import extend_vocabulary
from duplex_vocab.cli import main
from duplex_vocab.core.records import Stream
from support.helium import write_helium
from support.toy import SYLLABLES, toy_streams, write_timings


@cache
def speech(language="el", seed=0):
    """Conversations in which, as in real ones, a tenth of the words are said only once."""
    draw, streams = random.Random(seed), toy_streams(language, seed=seed)
    for stream in streams:
        stream.words[:] = [
            (
                "".join(draw.choices(SYLLABLES[language], k=5)) if draw.random() < 0.1 else word,
                start,
                start + 0.5,
            )
            for word, start, _ in stream.words
        ]
    return streams


def transcript(streams, width, space=" "):
    words = [[word for word, _, _ in stream.words] for stream in streams]
    return [space.join(each[first : first + width]) for each in words for first in range(0, len(each), width)]


def shuffled(lines):
    return random.Random(0).sample(lines, len(lines))


def interleaved(streams):
    """Two speakers' words in order of time, wrapped without regard to who speaks."""
    pairs = zip(streams[::2], streams[1::2], strict=True)
    both = [Stream("", "el", sorted(a.words + b.words, key=lambda word: word[1])) for a, b in pairs]
    return transcript(both, 7)


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def make_table(out, *arguments):
    assert main(["table", "--out", *map(str, [out, *arguments])]) == 0


def table_rows(tmp_path, caplog, language, lines):
    timings, out = write_timings(tmp_path / "a.jsonl", speech(language)), tmp_path / "a.words.tsv"
    text = write_lines(tmp_path / "a.txt", lines)
    make_table(out, "--language", language, "--timings", timings, "--text", text)
    return [line.split("\t") for line in out.read_text("utf-8").splitlines()], caplog.text


def words_of_text(rows):
    return sum(int(row[3]) for row in rows if row[2:3] == ["untimed"])


OWN_TRANSCRIPTS = {
    "sentences": lambda: transcript(speech(), 20),
    "four words a line": lambda: transcript(speech(), 4),
    "a word a line": lambda: transcript(speech(), 1),
    "shuffled": lambda: shuffled(transcript(speech(), 2)),
    "interleaved": lambda: interleaved(speech()),
    "labelled capitals": lambda: [f"Agent: {line.upper()}." for line in transcript(speech(), 3)],
    "one recording": lambda: transcript(speech()[:1], 4),
}


@pytest.mark.parametrize("kind", OWN_TRANSCRIPTS)
def test_own_transcripts_add_no_word_to_a_table(tmp_path, caplog, kind):
    rows, errors = table_rows(tmp_path, caplog, "el", OWN_TRANSCRIPTS[kind]())
    assert (words_of_text(rows), "repeat the timed speech" in errors) == (0, True)


@pytest.mark.parametrize("width", [2, 20])
def test_own_transcripts_without_spaces_add_no_word(tmp_path, caplog, width):
    rows, _ = table_rows(tmp_path, caplog, "ja", transcript(speech("ja"), width, space=""))
    assert words_of_text(rows) == 0


@pytest.mark.parametrize("width", [1, 4, 20])
def test_other_text_is_kept_beside_own_transcripts(tmp_path, caplog, width):
    lines = transcript(speech(seed=1), width) + transcript(speech(), width)
    rows, errors = table_rows(tmp_path, caplog, "el", lines)
    assert 4950 <= words_of_text(rows) <= 5000
    assert "Held-out speech may be" not in errors


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    base = write_helium(folder)

    def extended(name, timings, text=()):
        out = folder / name
        return extend_vocabulary(base, "el", out, timings=timings, text=text, budget=200)["languages"][
            "el"
        ], out

    return extended


def test_own_transcripts_change_nothing_in_an_extension(tmp_path, extended):
    timings = write_timings(tmp_path / "a.jsonl", speech())
    alone, first = extended("alone", timings)
    beside, second = extended("beside", timings, write_lines(tmp_path / "a.txt", transcript(speech(), 4)))
    assert alone["training_words"] == beside["training_words"] == 3000
    assert (first / "tokenizer/tokenizer.json").read_bytes() == (
        second / "tokenizer/tokenizer.json"
    ).read_bytes()


@pytest.mark.parametrize(("seed", "warned"), [(0, True), (1, False)])
def test_the_report_warns_of_transcripts_beside_a_word_table(tmp_path, extended, seed, warned):
    timings, table = write_timings(tmp_path / "a.jsonl", speech()), tmp_path / "a.words.tsv"
    make_table(table, "--language", "el", "--timings", timings)
    text = write_lines(tmp_path / "a.txt", transcript(speech(seed=seed), 9))
    _, out = extended(f"table{seed}", table, text)
    assert ("Held-out speech may be in the text" in (out / "report/index.html").read_text("utf-8")) == warned


@pytest.mark.parametrize(("seed", "warned"), [(0, True), (1, False)])
def test_a_word_table_beside_its_own_timings_is_warned_of(tmp_path, caplog, seed, warned):
    table, timings = tmp_path / "a.words.tsv", write_timings(tmp_path / "b.jsonl", speech(seed=seed))
    make_table(table, "--language", "el", "--timings", write_timings(tmp_path / "a.jsonl", speech()))
    make_table(tmp_path / "both.words.tsv", "--language", "el", "--timings", table, timings)
    assert ("or given twice" in caplog.text) == warned


@pytest.mark.parametrize("warned", [True, False])
def test_a_long_word_list_may_know_most_of_a_word_table(tmp_path, caplog, warned):
    table = tmp_path / "a.words.tsv"
    make_table(table, "--language", "el", "--timings", write_timings(tmp_path / "a.jsonl", speech()))
    words = sorted(set(transcript(speech(), 1)))
    known = words if warned else [word for at, word in enumerate(words) if at % 4]
    counts = write_lines(tmp_path / "counts.txt", [f"{word} 5" for word in known])
    make_table(tmp_path / "both.words.tsv", "--language", "el", "--timings", table, "--text", counts)
    assert ("Held-out speech may be" in caplog.text) == warned


def test_counts_made_from_the_transcripts_are_warned_of(tmp_path, caplog):
    _, errors = table_rows(tmp_path, caplog, "el", [f"{word} 1" for word in transcript(speech(), 1)])
    assert "Held-out speech may be in the text" in errors


@pytest.mark.parametrize("named", [True, False])
def test_one_speakers_clips_split_like_any_other(tmp_path, extended, named):
    clips = [
        {"recording": "reader", "language": "el", "words": clip.words}
        | ({"clip": clip.recording} if named else {})
        for clip in toy_streams("el", 300, 12)
    ]
    figures, _ = extended(f"clips{named}", write_lines(tmp_path / "clips.jsonl", map(json.dumps, clips)))
    assert (figures["timing"], figures["training_words"]) == ("measured", pytest.approx(0.6 * 3600, rel=0.15))
