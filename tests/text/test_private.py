"""The one test for text that must not be shared."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duplex_vocab.text.private import mask, mask_words


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("call 555-123-4567.", "call 000-000-0000."),
        ("+1 (415) 555.2671", "+0 (000) 000.0000"),
        ("06 12 34 56 78", "00 00 00 00 00"),
        ("555, 123, 4567", "000, 000, 0000"),
        ("010-1234-5678이에요", "000-0000-0000이에요"),
        ("０９０ー１２３４ー５６７８です", "０００ー００００ー００００です"),
        ("٠٥٠١٢٣٤٥٦٧", "٠٠٠٠٠٠٠٠٠٠"),
        ("९८७६५ ४३२१०", "००००० ०००००"),
        ("是幺三八一二三四五六七八吗", "是零零零零零零零零零零零吗"),
        ("공일공 일이삼사 오육칠팔", "공공공 공공공공 공공공공"),
        ("code 482913", "code 000000"),
        ("4111111111111111", "0000000000000000"),
        ("(jo.b+1@mail.example.is),", "(xx_x_x_xxxx_xxxxxxx_xx),"),
        ("иван@почта.рф", "xxxx_xxxxx_xx"),
        ("jo @ example.com now", "xx _ xxxxxxx_xxx now"),
        ("it's jo at example.com", "it's xx xx xxxxxxx_xxx"),
        ("is jo at example dot com ok", "is xx xx xxxxxxx xxx xxx ok"),
        ("see https://a.b/c?d=1.", "see xxxxx___x_x_x_x_x."),
        ("WWW.EXAMPLE.DE", "xxx_xxxxxxx_xx"),
        ("naver.com으로", "xxxxx_xxx으로"),
        ("t.me/ivan", "x_xx_xxxx"),
    ],
)
def test_private_text_is_masked(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    ["in 2019", "2,500,000", "100000", "3.14", "10:30", "12.5, 13.7", "e.g. o.fl. Ph.D U.S.A.", "Mr.Smith",
     "the dot com bubble", "이 사이 일이", "一九九八年", "well...so", "meet at noon"],
)  # fmt: skip
def test_ordinary_text_stays(text):
    assert mask(text, "en") == text


def test_a_number_is_found_over_several_words_and_in_a_languages_own_words():
    assert mask_words(["hringdu", "í", "555", "12", "34,", "takk"]) == [
        "hringdu",
        "í",
        "000",
        "00",
        "00,",
        "takk",
    ]
    assert (
        mask("c'est zéro six un deux trois quatre cinq", "fr") == "c'est xxxx xxx xx xxxx xxxxx xxxxxx xxxx"
    )
    assert mask("Five five five, oh one nine two", "en") == "xxxx xxxx xxxx, xx xxx xxxx xxx"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("a1٣三.@-/ wcom", min_size=1, max_size=12), max_size=8))
def test_masks_keep_every_words_length(words):
    assert list(map(len, mask_words(words, "en"))) == list(map(len, words))
