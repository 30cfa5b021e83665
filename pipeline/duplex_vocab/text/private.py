"""Text that must not be shared: phone numbers and other long numbers, and e-mail and web addresses.

A mask has the length of what it hides and about as many tokens: digits become zeros, and an address x and _.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache

import regex
from icu4py.messageformat import MessageFormat

# The shortest phone numbers have 7 digits. Written as one, 6 are a code or a date of birth.
_LEAST_DIGITS, _LEAST_UNBROKEN_DIGITS = 7, 6
# A number with no more than these before its closing zeros is an amount, such as 2,500,000.
_ROUND_DIGITS = 3
# Chinese, Japanese and Korean write a number digit by digit in one word. Each string begins with its zero.
_NUMERALS = ("零〇○一幺二三四五六七八九", "공영빵일이삼사오육륙칠팔구")
_BETWEEN_DIGITS = r"[\p{Zs}\p{Pd}\p{Cf}\t.,/()（）．，、・·،ー−の에]{0,4}"

_GENERIC_DOMAINS = "com|org|net|edu|gov|mil|int|info|biz|app|dev|xyz|online|site|shop|blog|рф"
_ADDRESS = regex.compile(
    rf"""(?xiV1)
    (?<![\w.+%-]) (?:
        (?: [a-z]++:// | www[.．] ) \S*\w
      | [\w.+%-]++ \ ?[@＠]\ ? \w[\w-]*+ (?: [.．][\w-]++ )*+
      | [\w.-]++ (?: \ dot\ [\w-]++ ){{0,3}} \ at\ [\w-]++ (?: \ dot\ [a-z]{{2,3}}\b )++  # as it is spoken
      | (?: [\w.+%-]++ \ (?: at | arroba | arobase )\ )? (?: [\w-]++ \. ){{1,6}}
        (?: (?: {_GENERIC_DOMAINS} | (?<=\w\w\.) (?-i:[a-z]{{2}}) ) (?![\p{{Latin}}\d]) | [a-z]++ (?=/\w) )
        (?: /\S*\w )?
    )"""
)
# Nearly all text has none of these, and is spared the search for addresses.
_SIGN_OF_ADDRESS = regex.compile(r"(?i)[@＠]|[.．]\w|://| dot ")
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{M}\p{N}]")


@cache
def _digit_names(language: str) -> list[str]:
    """The language's words for 0 to 9, where CLDR has them, and else the English ones."""
    spelling = MessageFormat("{digit, spellout}", language)
    return [spelling.format({"digit": digit}) for digit in range(10)] + ["oh"]


@cache
def _number_pattern(language: str | None) -> regex.Pattern[str]:
    digit = r"\d"
    if language:
        digit += rf"|\b(?:{'|'.join(map(regex.escape, _digit_names(language)))})\b"
    more = _LEAST_UNBROKEN_DIGITS - 1
    kinds = [f"(?P<digit>{kind})" for kind in (digit, f"[{''.join(_NUMERALS)}]")]
    return regex.compile("|".join(f"{kind}(?:{_BETWEEN_DIGITS}{kind}){{{more},}}" for kind in kinds), regex.I)


def _zero(digit: str) -> str:
    """The zero among the same numerals; for a digit's name, a mask."""
    if digit.isdecimal():
        return chr(ord(digit) - unicodedata.decimal(digit))
    return next((numerals[0] for numerals in _NUMERALS if digit in numerals), "x" * len(digit))


def _mask_number(number: regex.Match[str]) -> str:
    digits = number.captures("digit")
    least = _LEAST_UNBROKEN_DIGITS if number[0].isdecimal() else _LEAST_DIGITS
    if len(digits) < least or all(digit == _zero(digit) for digit in digits[_ROUND_DIGITS:]):
        return number[0]
    characters = list(number[0])
    for digit, start in zip(digits, number.starts("digit"), strict=True):
        characters[start - number.start() : start - number.start() + len(digit)] = _zero(digit)
    return "".join(characters)


def _mask_address(address: regex.Match[str]) -> str:
    return regex.sub(r"[^x ]", "_", _LETTER_OR_DIGIT.sub("x", address[0]))


def mask(text: str, language: str | None = None) -> str:
    """The text with its private parts masked. Given a language code, also numbers spelled as its words."""
    if _SIGN_OF_ADDRESS.search(text):
        text = _ADDRESS.sub(_mask_address, text)
    return _number_pattern(language).sub(_mask_number, text)


def mask_words(words: Sequence[str], language: str | None = None) -> list[str]:
    """Words in the order spoken, each masked where it is private or part of something that is."""
    text = " ".join(words)
    masked = mask(text, language)
    if masked == text:
        return list(words)
    result, start = [], 0
    for word in words:
        result.append(masked[start : start + len(word)])
        start += len(word) + 1
    return result
