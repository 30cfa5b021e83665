"""Entries that are not words are joined where the file shows how, and told of where it does not."""

import pytest

from duplex_vocab.corpora.read import read_text
from support.corpus_samples import write
from support.misreads import CASES, WRITERS, as_objects, as_srt, read, read_content, talk, timed

every_format = pytest.mark.parametrize("name", WRITERS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fr.json", "J'ai rendez-vous aujourd'hui à l'hôpital, c'est loin ?"),
        ("ja.json", "明日 は Zoom で 会議 が あり ます"),
        ("news.en.vtt", "HEAVY RAIN TONIGHT NEAR THE COAST ROADS MAY FLOOD BEFORE DAWN"),
    ],
)
def test_what_tools_write(name, text):
    result = read(CASES / "pieces" / name)
    assert (result.text, result.told) == (text, "")


def test_broadcast_captions_as_text():
    lines = [line.text for line in read_text(CASES / "pieces/news.en.vtt")]
    assert lines == ["HEAVY RAIN TONIGHT", "NEAR THE COAST", "ROADS MAY FLOOD", "BEFORE DAWN"]


@pytest.mark.parametrize("name", [*WRITERS, "a.srt"])
@pytest.mark.parametrize(
    "entries",
    [
        [" 안", "녕", "하", "세요", " 여러", "분"],
        ["▁안", "녕", "하", "세요", "▁여러", "분"],
        ["안", "##녕", "##하", "##세요", "여러", "##분"],
        ["안@@", "녕@@", "하@@", "세요", "여러@@", "분"],
    ],
    ids=["space", "sentencepiece", "wordpiece", "bpe"],
)
def test_a_joined_word_spans_its_pieces(tmp_path, name, entries):
    pieces = timed(entries)
    result = read_content(tmp_path, name, WRITERS.get(name, as_srt)(pieces))
    assert result.words == [
        ("안녕하세요", pieces[0][1], pieces[3][2]),
        ("여러분", pieces[4][1], pieces[5][2]),
    ]


def test_a_tag_in_pieces_goes_whole(tmp_path):
    content = WRITERS["table.csv"](timed([" so", " [", "BL", "ANK", "]", " gut", " ja"]))
    result = read_content(tmp_path, "a.csv", content)
    assert (result.text, result.tally.dropped) == ("so gut ja", {"tags": 1})


@pytest.mark.parametrize(
    ("text", "entries", "words"),
    [
        ("dell'acqua fresca", ["dell", "acqua", "fresca"], "dell'acqua fresca"),
        ("오늘 날씨", list("오늘날씨"), "오늘 날씨"),
        ("我们用Google Meet开会", list("我们用GoogleMeet开会"), "我们 用 Google Meet 开会"),
        ("quite another text", ["dell", "acqua"], "dell acqua"),
    ],
)
def test_the_segments_text_shows_the_words(tmp_path, text, entries, words):
    content = {"segments": [{"text": text, "words": as_objects(timed(entries))}]}
    assert read_content(tmp_path, "a.json", content, language="zh" if "用" in text else None).text == words


def test_an_untimed_piece_stays_in_its_word(tmp_path):
    entries = as_objects(timed(["会", "議", "は", "明", "日"]))
    entries[1] = {"word": "議"}
    result = read_content(tmp_path, "a.json", {"segments": [{"words": entries}], "language": "ja"})
    assert result.text == "会議 は 明日" and not result.tally.dropped


@every_format
def test_characters_of_a_script_without_spaces_are_joined_unless_the_user_objects(tmp_path, name):
    content = WRITERS[name](timed("我们明天去北京"))
    assert read_content(tmp_path, name, content).text == "我们 明天 去 北京"
    assert len(read_content(tmp_path, name, content, as_written=True).words) == 7


def test_among_other_clips_one_of_short_words_stays(tmp_path):
    write(tmp_path, "a.csv", WRITERS["table.csv"](timed("他也很想去看书")))
    write(tmp_path, "b.csv", WRITERS["table.csv"](timed(["我们", "明天", "去", "北京"])))
    assert (len(read(tmp_path).words), read(tmp_path).told) == (11, "")


@every_format
def test_stray_spaces_join_nothing(tmp_path, name):
    words = talk()
    spaced = [(" " * (at % 7 == 0) + text, start, end) for at, (text, start, end) in enumerate(words)]
    result = read_content(tmp_path, name, WRITERS[name](spaced))
    assert [(text.strip(), *times) for text, *times in result.words] == words and not result.told


def test_a_space_after_each_comma_joins_nothing(tmp_path):
    content = 'start, end, word\n0.1, 0.3, so\n0.3, 0.5, "gut,"\n0.5, 0.8, ja\n0.8, 1.1, doch'
    assert read_content(tmp_path, "a.csv", content).text == "so gut, ja doch"


def test_phrases_without_spaces_are_told_of():
    assert "several words" in read(CASES / "pieces/ja.phrases.jsonl").told


@pytest.mark.parametrize("name", ["native.jsonl", "table.csv"])
@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (["วันนี้อากาศดีมาก", "เราไปทะเลกันเถอะ"] * 3, "several words"),
        (["мы вчера", "долго гуляли"] * 3, "several words"),
        (list("мывчерадолгогуляли"), "single character"),
        (list("오늘은날씨가정말좋네요그렇죠"), "single character"),
        (["क", "ल", "ह", "म", "बा", "ज़ा", "र"] * 2, "single character"),
    ],
)
def test_phrases_and_single_characters_are_told_of_in_any_script(tmp_path, name, entries, cause):
    assert cause in read_content(tmp_path, name, WRITERS[name](timed(entries))).told


def test_remove_works_on_our_own_format(tmp_path):
    content = WRITERS["native.jsonl"](timed(["so", "%äh", "gut%x", "[kept]"]))
    result = read_content(tmp_path, "a.jsonl", content, remove=r"%\w+")
    assert (result.text, result.tally.dropped) == ("so gut [kept]", {"tags": 1})
