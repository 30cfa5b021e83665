"""Whole builds and extensions: what they refuse to add, what they reserve, and both scripts of a language."""

import json
import random
from dataclasses import replace

import pytest
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer

from duplex_vocab import build_vocabulary, extend_vocabulary, measure_timings
from support.helium import write_helium
from support.toy import files_of, run, toy_lines, toy_streams, write_project, write_timings

MASKS = ("@이름1", "jan@post.example", "뷁_trunc_")
SURNAMES = [f"쿽{syllable}퓽" for syllable in "갑을병정무기경신임계"]


def korean(*extra):
    """Each recording often says the `extra` words and a surname of its own, in two frames or so."""
    streams = []
    for stream, surname in zip(toy_streams("ko"), SURNAMES, strict=True):
        time, words = stream.words[-1][2] + 1, list(stream.words)
        for word in [*extra, surname] * 15:
            words.append((word, round(time, 3), round(time + 0.031 * len(word), 3)))
            time += 0.031 * len(word) + 0.001
        streams.append(replace(stream, words=words))
    return streams


def added(folder):
    rows = [line.split("\t") for line in (folder / "tokenizer/vocab.tsv").read_text("utf-8").splitlines()]
    return {row[1] for row in rows if row[4] in ("word", "subword") and len(row[1].lstrip("▁")) > 1}


def holding(pieces, *parts):
    return {piece for piece in pieces for part in parts if part in piece}


@pytest.fixture
def helium(tmp_path):
    return write_helium(tmp_path / "base")


@pytest.mark.parametrize("screen", [True, False])
def test_a_build_adds_no_mask_or_private_word_unless_asked(tmp_path, screen):
    tables = f"[tokens]\nscreen = {json.dumps(screen)}"
    config = write_project(tmp_path, 'languages = ["ko"]\nbudget = 900', tables, korean(*MASKS, "휁철수"))
    figures = build_vocabulary(config, tmp_path / "out")["languages"]["ko"]
    assert figures["dropped"].get("training_words_kept_out_of_tokens", 0) == 6 * 15 * len(MASKS) * screen
    pieces = added(tmp_path / "out")
    assert "▁휁철수" in pieces
    for parts in (["이름"], ["뷁", "trunc"], ["퓽"]):
        assert bool(holding(pieces, *parts)) != screen


@pytest.mark.parametrize("method", ["search", "recipe"])
def test_excluded_words_give_no_token_and_are_not_published(helium, tmp_path, capsys, method):
    timings = write_timings(tmp_path / "ko.jsonl", korean("휁철수", "휁철수가", "뿕땡이", "쨟쨟이"))
    (tmp_path / "names.txt").write_text("휁철수\n", "utf-8")
    options = ["--exclude", tmp_path / "names.txt", "--exclude", "^뿕", "--method", method, "--budget", 900]
    command = ["extend", "--tokenizer", helium, "--language", "ko", "--timings", timings]
    assert run(capsys, *command, *options, "--out", tmp_path / "out")[0] == 0
    pieces = added(tmp_path / "out")
    assert "▁쨟쨟이" in pieces and not holding(pieces, "휁", "철수", "뿕", "땡")
    assert "휁철수" not in (tmp_path / "out/report/summary.json").read_text("utf-8")


def test_saved_settings_exclude_the_same_words_and_name_none(helium, tmp_path, capsys):
    timings = write_timings(tmp_path / "ko.jsonl", korean("휁철수", "뿕땡이"))
    command = ["extend", "--tokenizer", helium, "--language", "ko", "--timings", timings, "--budget", 900]
    first, saved = tmp_path / "first", tmp_path / "first/report/settings.toml"
    assert run(capsys, *command, "--exclude", "휁철수,쨟쨟", "--exclude", "^뿕", "--out", first)[0] == 0
    for name, content in files_of(first).items():
        assert ("휁철수".encode() in content or "^뿕".encode() in content) == (name == "exclusions.json")
    assert run(capsys, *command, "--config", saved, "--out", tmp_path / "second")[0] == 0
    assert files_of(tmp_path / "second/tokenizer") == files_of(first / "tokenizer")

    (first / "exclusions.json").unlink()
    assert "exclusions does not exist" in run(capsys, *command, "--config", saved, "--out", first)[2]
    for hidden in ("2 words, not shown", "a pattern, not shown"):
        saved.write_text(f'[tokens]\nexclude = ["{hidden}"]\n')
        status, _, error = run(capsys, *command, "--config", saved, "--out", first)
        assert (status, "settings.toml, line 2" in error, "what was excluded" in error) == (1, True, True)


def test_one_string_is_one_entry(helium, tmp_path):
    timings = write_timings(tmp_path / "ko.jsonl", korean("가나다라마", "[laughter]"))
    for name, wrap in (("bare", str), ("listed", lambda entry: [entry])):
        keys = {"exclude": wrap("가나다라마"), "reserve": wrap("[laughter]")}
        extend_vocabulary(helium, "ko", tmp_path / name, timings=timings, budget=200, **keys)
    assert files_of(tmp_path / "bare/tokenizer") == files_of(tmp_path / "listed/tokenizer")
    assert holding(added(tmp_path / "bare"), "가나") and "▁가나다라마" not in added(tmp_path / "bare")


def test_a_spelling_that_looks_like_markup_draws_a_warning(helium, tmp_path):
    lines = [f"{line} ma55 ni33" for line in toy_lines("el")]
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    summary = extend_vocabulary(helium, "el", tmp_path / "out", text=tmp_path / "a.txt")
    assert any("20% of the training words" in each for each in summary["languages"]["el"]["warnings"])


def write_ctm(path, streams):
    rows = (
        f"{stream.recording} 1 {start:.3f} {end - start:.3f} {word}\n"
        for stream in streams
        for word, start, end in stream.words
    )
    path.write_text("".join(rows), "utf-8")
    return path


@pytest.mark.parametrize("command", ["build", "extend"])
def test_a_reserved_tag_is_one_token_and_is_read_measured_and_converted(helium, tmp_path, capsys, command):
    tag, out = "[laughter]", tmp_path / "out"
    timings = write_ctm(tmp_path / "ko.ctm", korean(tag, "[noise]"))
    if command == "extend":
        summary = extend_vocabulary(helium, "ko", out, timings=timings, reserve=[tag])
    else:
        config = write_project(tmp_path, 'languages = ["ko"]', f'[tokens]\nreserve = ["{tag}"]')
        manifest = tmp_path / "corpus.toml"
        manifest.write_text(manifest.read_text("utf-8").replace("ko.jsonl", "ko.ctm"), "utf-8")
        summary = build_vocabulary(config, out)
        later = config.read_text("utf-8").partition("[tokens]")[0] + f'earlier = "{out.as_posix()}"'
        config.write_text(later, "utf-8")
        assert build_vocabulary(config, tmp_path / "later")["languages"]["ko"]["dropped"]["tags"] == 150
    assert summary["languages"]["ko"]["dropped"]["tags"] == 150
    most_cut = json.loads((out / "report/details.json").read_bytes())["languages"]["ko"]["most_cut"]
    assert "laughter" not in [each["word"] for each in most_cut["after"]]
    text, pieces = f"{tag} 가{tag}.", [f"▁{tag}", "▁가", tag, "."]
    assert AutoTokenizer.from_pretrained(out / "tokenizer").tokenize(text) == pieces
    model = SentencePieceProcessor(str(out / "tokenizer/tokenizer.model"))
    assert model.id_to_piece(model.encode(text)) == pieces
    assert not holding(added(out), "laugh")

    # Three frames each, which the bare word's letters would overrun.
    rows = (f"a 1 {0.241 * index:.3f} 0.241 {tag}\n" for index in range(11))
    (tmp_path / "tags.ctm").write_text("".join(rows), "utf-8")
    figures = measure_timings(tmp_path / "tags.ctm", out / "tokenizer", language="ko")
    assert (figures["words"], figures["cut"], figures["raw_cut"]) == (10, 0, 0)
    options = ["--to", "moshi", "--tokenizer", out / "tokenizer", "--out", tmp_path / "moshi"]
    assert run(capsys, "convert", tmp_path / "tags.ctm", *options)[0] == 0
    alignments = json.loads((tmp_path / "moshi/a.json").read_bytes())["alignments"]
    assert [word for word, _, _ in alignments] == [tag] * 11


@pytest.mark.parametrize(
    ("language", "first", "second"), [("hi", "कमलनसरपतबग", "zqxvjkwy"), ("sr", "бгдђжзљњћџ", "čćžšđzvj")]
)
def test_an_extension_grows_tokens_in_both_scripts(helium, tmp_path, language, first, second):
    draw = random.Random(0)
    words = ["".join(draw.choices(letters, k=5)) for letters in (first, second) for _ in range(40)]
    lines = [" ".join([words[index % 40], *draw.choices(words, k=6)]) for index in range(800)]
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    summary = extend_vocabulary(helium, language, tmp_path / "out", text=tmp_path / "a.txt")
    pieces = added(tmp_path / "out")
    assert min(len(holding(pieces, *letters)) for letters in (first, second)) >= 20
    assert summary["languages"][language]["on_target"]
