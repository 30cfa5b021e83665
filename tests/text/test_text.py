import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab.core.errors import InputError
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.text.words import split_runs, split_words, strip_punctuation


@pytest.mark.parametrize(
    ("given_code", "code"),
    [
        ("zh", "zh-Hans"),
        ("zh_TW", "zh-Hant"),
        ("iw", "he"),
        ("pt-BR", "pt"),
        ("sr-latn", "sr-Latn"),
        ("qaa-Latn", "qaa-Latn"),
    ],
)
def test_codes_are_reduced_to_language_and_script(given_code, code):
    assert resolve_language(given_code).code == code


def test_an_unknown_language_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean 'ko'"):
        resolve_language("korean")


@pytest.mark.parametrize(("word", "bare"), [("«don't»,", "don't"), ("$5%", "$5"), ("है।", "है"), ("…", "")])
def test_punctuation_goes_from_the_ends_only(word, bare):
    assert strip_punctuation(word) == bare


def test_scripts_without_spaces_break_on_words_and_keep_their_marks():
    assert split_words("น้ำดื่ม", resolve_language("th")) == ["น้ำ", "ดื่ม"]
    assert split_words("「猫」と𠮷、e-mail。", resolve_language("ja")) == ["「猫」", "と", "𠮷、", "e-mail。"]


@given(st.text("猫が「」、 ab-𠮷น้ำ😀"))
def test_a_runs_words_spell_it(text):
    assert ["".join(run) for run in split_runs(text, resolve_language("ja"))] == text.split()


def test_speakers_are_counted_by_script():
    millions = {code: resolve_language(code).speakers / 1e6 for code in ("is", "zh", "zh-TW", "qaa-Latn")}
    assert 0.3 < millions["is"] < 0.5 and millions["zh"] > 1000 and 20 < millions["zh-TW"] < 100
    assert millions["qaa-Latn"] == 0
