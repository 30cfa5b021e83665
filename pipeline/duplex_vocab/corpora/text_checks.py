"""Signs that a text is garbled, or in another language than it is said to be."""

from collections import Counter
from collections.abc import Callable, Iterator

import regex

from duplex_vocab.text.languages import Language, alphabets, cldr_table, own_scripts
from duplex_vocab.text.scripts import foreign_letter_pattern, letter_pattern
from duplex_vocab.text.words import nfc, strip_punctuation

# Speakers of any language slip into English. So many words of it may open a source, or follow its own.
_OPENING_WORDS, _SWITCHED_WORDS = 2, 50
# So many dropped lines in a row are a file in another language, however many sound ones stand around it.
_LONG_STRETCH = 20
_ENGLISH_LETTER = regex.compile(r"[a-zA-Zａ-ｚＡ-Ｚ]")
# One of these characters says about as much as three letters.
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")

# A source is judged by its first words, so that a large one costs no more than a small one.
_SAMPLE_WORDS = 10_000
_ENOUGH_LETTERS = 150
_ENGLISH = frozenset(("the", "and", "that", "with", "this", "what", "you", "it", "they", "are"))
_KIN_OF_ENGLISH = ("en", "pcm", "sco", "jam", "kri", "tpi")
# Everyday letters that CLDR's main exemplars leave out.
_ALSO_USUAL = {"gn": "áéíóúý", "ml": "ൺൻർൽൾ", "rm": "âêîôöü", "sd": "ئؤ", "ur": "ںئآؤۓ", "yi": "װױײ"}
_NATIONAL_SETS = {"zh-Hans": "gb2312", "zh-Hant": "cp950"}
_COMPOSITE_NEEDS = {"Jpan": ("Hira", "Kana"), "Kore": ("Hang",)}


def _weight(letters: list[str]) -> int:
    return len(letters) + 2 * len(_DENSE.findall("".join(letters)))


class ScriptCheck:
    """Judges the lines of one source, in order."""

    def __init__(self, language: Language | None) -> None:
        self._scripts = own_scripts(language) if language else ()
        self._allowance = _OPENING_WORDS
        self._lines = self._foreign = self._dropped = self._stretch = self._longest_stretch = 0

    def keeps(self, line: str, all_own: bool) -> bool:
        """`all_own` says that the line is known to hold no letter of another script."""
        self._lines += 1
        if all_own or not self._scripts:
            self._allowance, self._stretch = _SWITCHED_WORDS, 0
            return True
        own = letter_pattern(self._scripts).findall(line)
        foreign = foreign_letter_pattern(self._scripts).findall(line)
        strange = _weight([letter for letter in foreign if not _ENGLISH_LETTER.match(letter)])
        if own and strange <= _weight(own):
            self._allowance, self._stretch = _SWITCHED_WORDS, 0
            return True
        if not foreign:
            return True
        self._foreign += 1
        self._allowance -= len(line.split())
        if self._allowance >= 0 and not strange:
            return True
        self._dropped += 1
        self._stretch += 1
        self._longest_stretch = max(self._longest_stretch, self._stretch)
        return False

    def signs(self) -> Iterator[str]:
        if self._foreign > self._lines / 4:
            share = self._foreign / self._lines
            yield f"{share:.0%} of its lines are in another script ({self._dropped:,} were dropped)"
        elif self._longest_stretch >= _LONG_STRETCH:
            yield f"{self._longest_stretch:,} lines in a row are in another script, and were dropped"


class TextCheck:
    def __init__(self, language: Language | None) -> None:
        self._language = language
        self._words: Counter[str] = Counter()
        self._room = _SAMPLE_WORDS

    def add(self, raw: str, count: int) -> None:
        if self._room > 0:
            words = raw.split()[: self._room]
            self._room -= len(words)
            for word in words:
                self._words[nfc(word[:100])] += count

    def _share(self, test: Callable[[str], object]) -> float:
        return sum(count for word, count in self._words.items() if test(word)) / max(1, self._words.total())

    def signs(self) -> Iterator[str]:
        language = self._language
        if (share := self._share(regex.compile(r"\p{M}").match)) > 0.03:
            yield f"{share:.0%} of its words begin with a combining mark, as in Zawgyi or in split words"
        if language is None or sum(map(len, self._words)) < _ENOUGH_LETTERS:
            return
        english = self._share(lambda word: strip_punctuation(word).lower() in _ENGLISH)
        if english > 0.08 and language.code not in _KIN_OF_ENGLISH:
            yield f"{english:.0%} of its words are English ones such as 'the' and 'you'"
        letters = {alphabet: self._letters(alphabet) for alphabet in alphabets(language)}
        total = sum(counts.total() for counts in letters.values())
        for alphabet, counts in letters.items():
            if counts:
                yield from _letter_signs(alphabet, counts, total)

    def _letters(self, language: Language) -> Counter[str]:
        letters: Counter[str] = Counter()
        for word, count in self._words.items():
            for letter in letter_pattern(language.unicode_scripts).findall(word.lower()):
                letters[letter] += count
        return letters


def _letter_signs(language: Language, letters: Counter[str], total: int) -> Iterator[str]:
    if needed := _COMPOSITE_NEEDS.get(language.script):
        own = sum(count for letter, count in letters.items() if letter_pattern(needed).match(letter))
        if own < 0.25 * total:
            yield f"{1 - own / total:.0%} of its letters are Chinese characters"
        return
    if charset := _NATIONAL_SETS.get(language.code):
        odd = Counter({letter: n for letter, n in letters.items() if not letter.encode(charset, "ignore")})
        limit = 0.1
    elif "Hani" not in language.unicode_scripts and (usual := cldr_table()["exemplars"].get(language.code)):
        usual += _ALSO_USUAL.get(language.code, "")
        odd = Counter({letter: n for letter, n in letters.items() if not _is_usual(letter, usual)})
        limit = 0.008
    else:
        return
    if odd.total() > limit * total:
        examples = " ".join(letter for letter, _ in odd.most_common(4))
        yield f"{odd.total() / total:.1%} of its letters are foreign to it ({examples})"


def _is_usual(letter: str, exemplars: str) -> bool:
    """Every Latin alphabet borrows from a to z, and optional marks are seldom listed."""
    return letter in exemplars or letter.isascii() or not letter.isalpha()
