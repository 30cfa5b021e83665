"""Speech in two scripts is kept, a file in another language is not, and reserved tags survive cleaning."""

import pytest

from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.cleaning import clean_word
from duplex_vocab.corpora.inputs import ReadOptions
from duplex_vocab.corpora.read import read_text, read_timings
from duplex_vocab.text.languages import resolve_language, written_scripts
from duplex_vocab.text.words import split_words

HINDI = [
    "कल meeting cancel हो गई",
    "मुझे presentation download करना है",
    "ये project का deadline Friday है",
    "आज मौसम अच्छा है",
    "तुम office कब आओगे",
]
ENGLISH = "we could walk over the old bridge before dinner"
POLISH = "Wczoraj późnym wieczorem poszliśmy nad rzekę, żeby popatrzeć na łódki płynące w stronę miasta"


def read(folder, lines, **options):
    (folder / "a.txt").write_text("\n".join(lines), "utf-8")
    tally = Tally()
    return [line.text for line in read_text(folder / "a.txt", ReadOptions(**options), tally)], tally


@pytest.mark.parametrize(
    ("language", "lines"),
    [
        ("hi", HINDI),
        ("hi", ["hello", *HINDI, "okay see you on Monday", *HINDI]),
        ("ja", ["Microsoft Teamsで", "明日の会議です", "ＯＫ", "はい"]),
        ("sr", ["Sutra idemo na pijacu", "Данас је леп дан", "Hoćeš li čaj ili kafu"]),
        ("sr-Latn", ["Данас је леп дан", "Hoćeš li čaj ili kafu"]),
    ],
)
def test_lines_in_a_second_script_are_speech(tmp_path, language, lines):
    kept, tally = read(tmp_path, lines, language=language)
    assert kept == lines and not tally.warnings and not +tally.dropped


@pytest.mark.parametrize(
    ("language", "line"),
    [("hi", ENGLISH), ("ja", "오늘은 날씨가 좋네요"), ("zh-Hans", "これは私のペンですよ")],
)
def test_a_file_in_another_script_is_dropped_and_reported(tmp_path, language, line):
    kept, tally = read(tmp_path, [line] * 5, language=language)
    assert not kept and tally.dropped["lines_in_another_script"] == 5
    assert "100% of its lines are in another script" in tally.warnings[0]


def test_a_foreign_file_among_sound_ones_is_caught(tmp_path):
    kept, tally = read(tmp_path, HINDI * 400 + [ENGLISH] * 40 + HINDI, language="hi")
    assert kept.count(ENGLISH) == 5 and "35 lines in a row" in tally.warnings[0]


def test_another_language_in_the_second_alphabet_is_reported(tmp_path):
    lines = [POLISH, POLISH[::-1], POLISH.upper()]
    assert "foreign to it" in read(tmp_path, lines, language="sr")[1].warnings[0]


def test_a_second_script_counts_only_where_the_words_use_it():
    def scripts(code, counts):
        return written_scripts(resolve_language(code), counts)

    assert scripts("hi", {"कल": 90, "meeting": 10}) == ("Deva", "Latn")
    assert scripts("hi", {"कल": 990, "BBC": 10, "да": 100}) == ("Deva",)
    assert scripts("sr-Latn", {"dan": 70, "дан": 30}) == ("Latn", "Cyrl")
    assert scripts("pl", {"dzień": 70, "день": 30}) == ("Latn",)


def test_cleaning_keeps_reserved_tags_as_words(tmp_path):
    lines = ["네[laughter]맞아요 [noise]", "[laughter]", "(웃음)", "(박수)", "음 <breath>. 그래"]
    options = {"language": "ko", "reserve": ("[laughter]", "(웃음)", "<breath>"), "remove": r"<\w+>"}
    kept, tally = read(tmp_path, lines, **options)
    assert kept == ["네 [laughter] 맞아요", "[laughter]", "(웃음)", "음 <breath>. 그래"]
    assert +tally.dropped == {"tags": 2, "lines_without_words": 1} and not tally.warnings


def test_a_reserved_tag_is_one_word_of_a_script_without_spaces(tmp_path):
    (line,), _ = read(tmp_path, ["はい[大きな笑い声]そう"], language="ja", reserve=("[大きな笑い声]",))
    assert split_words(line, resolve_language("ja")) == ["はい", "[大きな笑い声]", "そう"]


@pytest.mark.parametrize("word", ["[laughter]", "[laughter],", "(laughs)", "<unk2>"])
def test_a_timed_tag_stays_only_if_reserved(word):
    assert clean_word(word) == ""
    assert clean_word(word, reserve=("[laughter]", "(laughs)", "<unk2>")) == word


def test_timings_keep_reserved_tags(tmp_path):
    (tmp_path / "a.ctm").write_text("a 1 0.0 0.3 so\na 1 0.3 0.3 [laughter]\na 1 0.6 0.3 [noise]\n")
    (stream,) = read_timings(tmp_path / "a.ctm", ReadOptions(language="en", reserve=("[laughter]",)))
    assert [word[0] for word in stream.words] == ["so", "[laughter]"]


def test_in_a_sorted_list_foreign_words_may_stand_together(tmp_path):
    lines = [f"word{n} 5" for n in range(90)] + [f"{word} 5" for word in HINDI[3].split() * 100]
    assert not read(tmp_path, lines, language="hi")[1].warnings
