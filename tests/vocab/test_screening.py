"""What may not become a token, what must, and what a person should look at."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duplex_vocab.core.errors import InputError
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.vocab.screening import (
    RecordingIndex,
    Screen,
    TokenSettings,
    tokens_to_review,
    with_word_files,
)
from duplex_vocab.vocab.vocabulary import Token

NOT_SPEECH = """@이름1 @상호명2에서 #장소# &name1& f*** ro_trunc_ %HESITATION (laughs).
    /RD-NAME-2/ XXX OO씨 ○○さん NAME1
    fscx100 blur0.7 chffffff frx0 0099fa aa6d3f
    jan@example.org https://a example.com WWW. <unk> [noise] {breath} &amp;"""
SPEECH = (
    "이름 e.g. 二〇〇八 Maxx oo TOO and/or AT&T l'eau (so what? U.S.A. 안녕~ e-mail ni3 mp3 facade 3d है| 3.5"
)


def table_of(words, **columns):
    return WordTable.of(list(words), ["text"], word=np.arange(len(words)), **columns)


def kept(words, by_default=True, **settings):
    return Screen(TokenSettings(**settings), by_default).words(table_of(words.split())).words


def test_masks_addresses_and_markup_are_no_source_of_tokens():
    assert kept(f"{NOT_SPEECH} {SPEECH}") == SPEECH.split()


def test_the_recipe_and_a_user_who_asks_keep_them():
    assert kept(NOT_SPEECH, by_default=False) == kept(NOT_SPEECH, screen=False) == NOT_SPEECH.split()


def test_exclusion_takes_patterns_and_words_with_their_inflections(tmp_path):
    (tmp_path / "names.txt").write_text("Jan Nowak\r\n\r\n김철수\r\n", "utf-16")
    exclude = with_word_files(["names.txt", "^um+$"], tmp_path)
    words = "jan, January Nowakowi 김철수가 김치 umm. drum"
    assert kept(words, by_default=False, exclude=exclude) == ["January", "김치", "drum"]
    settings = TokenSettings(exclude=[*exclude, "k"])
    assert [settings.excludes(piece) for piece in ("▁Nowak", "Jan", "▁No", "▁k")] == [
        True,
        True,
        False,
        False,
    ]
    assert "Nowak" not in str(settings.shareable())


def test_a_misspelt_file_is_not_taken_for_a_pattern(tmp_path):
    with pytest.raises(InputError, match=r"nmes\.txt.*does not exist"):
        with_word_files(["nmes.txt"], tmp_path)
    assert with_word_files(["~a|" + "b" * 300], tmp_path) == ["~a|" + "b" * 300]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"exclude": ["[a"]}, "not a regular expression"),
        ({"exclude": ["x*"]}, "empty word"),
        ({"reserve": ["[clears throat]"]}, "one word"),
        ({"reserve": ["..."]}, "letter or digit"),
        ({"reserve": ["[spk12]"]}, "several digits"),
        ({"reserve": ["<think>"]}, "control or special"),
    ],
)
def test_bad_settings_say_why(settings, said):
    with pytest.raises(InputError, match=said):
        TokenSettings.of(**settings)


@given(
    st.dictionaries(st.text("ab가", min_size=1, max_size=7), st.sampled_from([None, 0, 1]), min_size=1),
    st.text("ab가", min_size=2, max_size=5),
)
def test_the_index_agrees_with_reading_every_word(recordings, piece):
    words = list(recordings)
    sole = {word: recording for word, recording in recordings.items() if recording is not None}
    found = {recording for word, recording in recordings.items() if piece in word}
    index = RecordingIndex(words, np.arange(len(words)), table_of(words), sole)
    assert index.is_private(piece) == (len(found) == 1 and None not in found)


def test_the_list_to_review():
    # (word, recording, count)
    rows = [("Anna", 0, 9), ("Anna", 1, 9), ("Well", 2, 4), ("well,", 3, 4), ("민수", 4, 9), ("민수", 3, 1)]
    rows += [("sko", 2, 9), ("그래", 0, 5), ("그래", 1, 5)]
    words = list(dict.fromkeys(word for word, _, _ in rows))
    word, group, count = zip(*((words.index(word), *rest) for word, *rest in rows), strict=True)
    uses = {"▁Anna": 18, "▁Well": 9, "▁well,": 8, "▁민수": 10, "▁그래": 10, "▁sko": 9, "ell": 2}
    tokens = [Token(piece, origin="word", uses=count) for piece, count in uses.items()]
    table = WordTable.of(words, list("abcde"), word=word, group=group, count=count)
    review = tokens_to_review(tokens, table)
    assert review.likely_names.tokens == [("▁민수", 10), ("▁Anna", 18)]
    assert review.rare.tokens == [("ell", 2)]
    assert review.near_duplicates.tokens == [("▁Well", 9), ("▁well,", 8)]


@pytest.mark.parametrize("entry", ["Church", "faith,church", "Faith Church", "^CHUR"])
def test_an_exclusion_works_as_it_is_typed(tmp_path, entry):
    assert TokenSettings(exclude=with_word_files([entry], tmp_path)).excludes("▁church")


def test_a_missing_file_without_a_suffix_is_no_pattern(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        with_word_files(["lists/names"], tmp_path)


@pytest.mark.parametrize(
    ("entry", "word"),
    [
        ("ışıkdere", "Işıkdere"),
        ("IŞIKDERE", "Işıkdere'ye"),
        ("iğnesu", "İğnesu"),
        ("İĞNESU", "iğnesu"),
        ("İPEK", "İpek'in"),
        ("ΠΑΠΑΔΑΚΗΣ", "Παπαδάκης"),
        ("STRASSNER", "Straßner"),
    ],
)
def test_a_word_or_pattern_is_excluded_in_any_case(entry, word):
    for exclude in ([[entry]], [f"^{entry}"]):
        assert TokenSettings(exclude=exclude).excludes(f"▁{word}")
        assert not TokenSettings(exclude=exclude).excludes("▁ışık")
