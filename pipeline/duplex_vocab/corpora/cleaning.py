"""Taking out of a text what nobody said, and the signs that it is garbled or in another language."""

import html
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.inputs import InputFile, ReadOptions
from duplex_vocab.text.languages import (
    Language,
    alphabets,
    cldr_table,
    find_language,
    foreign_letter_pattern,
    letter_pattern,
    own_scripts,
)
from duplex_vocab.text.words import is_word, nfc, strip_punctuation

# Joiners (U+200C, U+200D) stay: they are part of Persian and Indic spelling.
_INVISIBLE = regex.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_BROKEN = regex.compile(r"(?V1)[[\p{Cc}\p{Co}\p{Cs}\ufffd]--\s]")
_ENTITY = regex.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,30});")
# Styling can stand inside a word; anything else in brackets stands between words.
_STYLING = regex.compile(
    r"(?i)</?(?:[ibusc]|em|strong|font|span|ruby)(?:[ .][^<>]{0,200})?>|\{\\[^{}]{0,200}\}|<[\d:.]+>"
)
_TAG = regex.compile(
    r"</?[^\s<>\d][^<>]{0,200}>|\[\[[^\[\]]{0,200}\]\]|\[[^\[\]]{0,200}\]|\{[^{}]{0,200}\}"
    r"|【[^【】]{0,200}】|［[^［］]{0,200}］|\(\([^ ()][^()]{0,200}\)\)"
)
# The pause (.) is left, as it shows a transcript's notation.
_ROUND = r"\((?!\.\))\(?[^()]{0,200}\)\)?|（[^（）]{0,200}）|(?<![\w*])\*\p{L}[^*]{0,60}(?<!\s)\*(?![\w*])"
_ASIDE, _ONLY_ASIDE = regex.compile(_ROUND), regex.compile(rf"\W{{0,5}}(?:{_ROUND})\W{{0,5}}")
_OPENS_A_TAG = regex.compile(r"(?m)^ ?[\[(*（【［][^\])*）】］\n]+$")
_WORDS_IN_A_TAG = 6
_CUE_MARK = regex.compile(r">>+|[♪♫♬♩▁]|^\s*[-–—](?!\d)")
_NEEDS_CLEANING = r"\p{C}\ufffd&<>\[{(【［（♪♫♬♩▁*"
_PLAIN_WORD = regex.compile(rf"[^{_NEEDS_CLEANING}]*")
_LONG_RUN = regex.compile(rf"(?<!\S)\S{{{size_limits.WORD_CHARACTERS + 1}}}")

# Switchboard's and Fisher's ways to write a word that is laughed, or broken off: [laughter-yes], th[ey]-.
_PARTLY_SAID = regex.compile(r"\[laughter-([^\[\]]{1,40})\]|(?<=\p{L})\[[\p{L}']{1,40}\](?=-(?!\S))")

# Speakers of any language slip into English. So many words of it may open a source, or follow its own.
_OPENING_WORDS, _SWITCHED_WORDS = 2, 50
# So many dropped lines in a row are a file in another language, however many sound ones stand around it.
_LONG_STRETCH = 20
_ENGLISH_LETTER = regex.compile(r"[a-zA-Zａ-ｚＡ-Ｚ]")
# One of these characters says about as much as three letters.
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
# Korean and Japanese may hold Chinese characters, but never those alone.
_NEVER_WITHOUT = {"Jpan": ("Hira", "Kana"), "Kore": ("Hang",)}
# The national character set of each Chinese script, and that of the other.
_CHINESE_SETS = {"Hans": ("gb2312", "cp950"), "Hant": ("big5hkscs", "gb2312")}

# A source is judged by its first words, so that a large one costs no more than a small one.
_SAMPLE_WORDS, _ENOUGH_LETTERS = 10_000, 150
_ENGLISH = frozenset(("the", "and", "that", "with", "this", "what", "you", "it", "they", "are"))
_KIN_OF_ENGLISH = ("en", "pcm", "sco", "jam", "kri", "tpi")
# Everyday letters that CLDR's main exemplars leave out.
_ALSO_USUAL = {"gn": "áéíóúý", "ml": "ൺൻർൽൾ", "rm": "âêîôöü", "sd": "ئؤ", "ur": "ںئآؤۓ", "yi": "װױײ"}
# UTF-8 that was once read in a Western or a Thai code page, and saved so.
_MOJIBAKE = regex.compile(r"[ÃÐÑ][\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ˜™š›œžŸ]|^เ[ธน]$|(?:เ[ธน].){2}")
_SCRIPT_SIGNS = {
    "script": "its letters are of another script",
    "two Chinese": "it mixes in the other Chinese script",
}


def _unescape(text: str) -> str:
    for _ in range(size_limits.NESTING):
        plain = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
        if plain == text:
            break
        text = plain
    return text


def remove_matches(
    pattern: regex.Pattern[str], text: str, gap: str, reserve: Collection[str]
) -> tuple[str, int]:
    """The text with a gap for each match that is not a reserved string, and the number of those."""
    if not reserve:
        return pattern.subn(gap, text)
    removed = sum(nfc(match[0]) not in reserve for match in pattern.finditer(text))
    return pattern.sub(lambda match: match[0] if nfc(match[0]) in reserve else gap, text), removed


def without_markup(text: str, reserve: Collection[str] = ()) -> tuple[str, int]:
    """The text without entities, styling and bracketed tags, and the number of tags."""
    text, styles = remove_matches(_STYLING, _INVISIBLE.sub("", _unescape(text)), "", reserve)
    text, tags = remove_matches(_TAG, _PARTLY_SAID.sub(r"\1", text), " ", reserve)
    return text, styles + tags


def without_asides(caption: str, file: InputFile) -> str:
    """Captions put sounds and speakers' names in round brackets too, or between stars."""
    caption, asides = remove_matches(_ASIDE, caption, "", file.options.reserve)
    file.tally.drop("tags", asides)
    return caption


def clean_word(word: str, annotation: str | None = None, reserve: Collection[str] = ()) -> str:
    """A timed word without markup; empty if it is a tag such as [noise], <unk> or (laughs)."""
    word = remove_matches(regex.compile(annotation), word, "", reserve)[0] if annotation else word
    if word.isalnum() or _PLAIN_WORD.fullmatch(word):
        return word.strip()
    word = without_markup(word, reserve)[0].replace(">>", "").strip()
    if _ONLY_ASIDE.fullmatch(word):
        word = remove_matches(_ASIDE, word, "", reserve)[0]
    return word if is_word(word) else ""


def with_tags_joined(entries: list[Word]) -> list[Word]:
    """Recognisers time `[MUSIC` and `PLAYING]` apart. As one entry, they are known for a tag."""
    if not _OPENS_A_TAG.search("\n".join([text for text, _, _ in entries])):
        return entries
    joined, at = [], 0
    while at < len(entries):
        text, start, end = entries[at]
        reach = _WORDS_IN_A_TAG if _OPENS_A_TAG.match(text) else 0
        for last in range(at + 1, min(at + reach, len(entries))):
            whole = " ".join(entry[0].strip() for entry in entries[at : last + 1])
            if not clean_word(whole):
                text, end, at = whole, entries[last][2], last
                break
        joined.append((text, start, end))
        at += 1
    return joined


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """For speakers' names that differ only in letter case, one spelling: `Ann` before `ANN` and `ann`."""
    ranked = sorted(set(names), key=lambda name: (not name.isupper() and not name.islower(), name))
    best = {nfc(name).casefold(): nfc(name) for name in ranked}
    return {name: best[nfc(name).casefold()] for name in ranked}


def _letter_weights(text: str, scripts: tuple[str, ...]) -> tuple[int, int, int]:
    """How much of the text is in these scripts, in the letters a to z, and in any other script."""
    own = "".join(letter_pattern(scripts).findall(text))
    strange, english = _ENGLISH_LETTER.subn("", "".join(foreign_letter_pattern(scripts).findall(text)))
    return len(own) + 2 * len(_DENSE.findall(own)), english, len(strange) + 2 * len(_DENSE.findall(strange))


def script_signs(text: str, language: Language) -> Iterator[str]:
    """The check for a wrong script, on a sample of text or of timed words: "script" or "two Chinese"."""
    own, english, strange = _letter_weights(text, language.unicode_scripts)
    needed = _NEVER_WITHOUT.get(language.script)
    is_only_han = needed and own >= 150 and _letter_weights(text, needed)[0] < own / 3
    if is_only_han or (own + english + strange >= 10 and (strange > own / 2 or english > 9 * own)):
        yield "script"
    elif sets := _CHINESE_SETS.get(language.script):
        others = [
            char for char in text if char.encode(sets[1], "ignore") and not char.encode(sets[0], "ignore")
        ]
        if len(set(others)) >= 3 and len(others) > 0.03 * len(text):
            yield "two Chinese"


def _text_signs(words: Counter[str], language: Language | None) -> Iterator[str]:
    total = max(_SAMPLE_WORDS, words.total())

    def share(test: Callable[[str], object]) -> float:
        return sum(count for word, count in words.items() if test(word)) / max(1, words.total())

    if (misread := share(_MOJIBAKE.search)) > 0.01:
        yield f"{misread:.0%} of its words are UTF-8 that was read in another character set"
    if (marks := share(regex.compile(r"\p{M}").match)) > 0.03:
        yield f"{marks:.0%} of its words begin with a combining mark, as in Zawgyi or in split words"
    if language and "Hani" in language.unicode_scripts:
        # A list of counts may hold a billion uses.
        said = "".join(word * math.ceil(_SAMPLE_WORDS * count / total) for word, count in words.items())
        yield from map(_SCRIPT_SIGNS.__getitem__, script_signs(said, language))
    if language is None or sum(map(len, words)) < _ENOUGH_LETTERS:
        return
    english = share(lambda word: strip_punctuation(word).lower() in _ENGLISH)
    if english > 0.08 and language.code not in _KIN_OF_ENGLISH:
        yield f"{english:.0%} of its words are English ones such as 'the' and 'you'"
    letters, odd = 0, Counter[str]()
    for alphabet in alphabets(language) if "Hani" not in language.unicode_scripts else ():
        if usual := cldr_table()["exemplars"].get(alphabet.code):
            usual += _ALSO_USUAL.get(alphabet.code, "")
            for word, count in words.items():
                for letter in letter_pattern(alphabet.unicode_scripts).findall(word.lower()):
                    letters += count
                    # Every Latin alphabet borrows from a to z, and optional marks are seldom listed.
                    if letter not in usual and not letter.isascii() and letter.isalpha():
                        odd[letter] += count
    if odd.total() > 0.008 * letters:
        examples = " ".join(letter for letter, _ in odd.most_common(4))
        yield f"{odd.total() / letters:.1%} of its letters are foreign to it ({examples})"


class Cleaner:
    """Cleans lines of one source, and counts what goes. `unit` names them in the tally."""

    def __init__(self, options: ReadOptions, tally: Tally, unit: str = "lines") -> None:
        self._tally, self._unit, self._reserve = tally, unit, options.reserve
        self._annotation = regex.compile(options.remove) if options.remove else None
        self._language = find_language(options.language) if options.language else None
        self._sample, self._room = Counter[str](), _SAMPLE_WORDS
        self._scripts = own_scripts(self._language) if self._language else ()
        self._allowance = _OPENING_WORDS
        self._lines = self._foreign = self._stretch = self._longest_stretch = 0
        scripts = self._language.unicode_scripts if self._language else ()
        own = "".join(rf"\p{{sc={script}}}" for script in (*scripts, "Zyyy", "Zinh")) if scripts else r"\s\S"
        self._suspect = regex.compile(rf"(?V1)[{_NEEDS_CLEANING}[^{own}]]|^\s*[-–—]")
        tags = "|".join(regex.escape(string) for string in self._reserve if not string[:1].isalnum())
        # A reserved tag is a word of its own, which takes the punctuation after it.
        self._reserved_tag = regex.compile(rf"(?:{tags})[.,!?;:。、！？]*") if tags else None

    def __call__(self, text: str, count: int = 1, is_word_count: bool = False) -> str | None:
        """The line as it was said, in NFC; None if it is dropped."""
        if is_word_count:
            self._stretch = 0  # in a sorted list, the words of another script stand together
        if self._room > 0:
            for word in text.split()[: self._room]:
                self._sample[nfc(word[:100])] += count
                self._room -= 1
        if self._annotation:
            text, found = remove_matches(self._annotation, text, " ", self._reserve)
            self._tally.drop("tags", found)
        if suspect := self._suspect.search(text):
            text = self._strip(text)
            if _BROKEN.search(text):
                return self._drop("with_broken_characters")
        said = text
        if self._reserved_tag:
            said, text = (self._reserved_tag.sub(spaced, nfc(text)) for spaced in (" ", r" \g<0> "))
        if not text[:1].isalnum() and not is_word(text):
            return self._drop("without_words")
        if not self._keeps_script(said if suspect else None):
            return self._drop("in_another_script")
        is_spaced = not (self._language and self._language.unspaced)
        if len(text) > size_limits.WORD_CHARACTERS and is_spaced and _LONG_RUN.search(text):
            return self._drop("with_an_overlong_word")
        return nfc(" ".join(text.split()))

    def warn(self, label: str) -> None:
        """Say so if the lines as a whole looked garbled or foreign."""
        signs = list(_text_signs(self._sample, self._language))
        if self._foreign > self._lines / 4:
            signs.append(f"{self._foreign / self._lines:.0%} of its lines are in another script")
        elif self._longest_stretch >= _LONG_STRETCH:
            signs.append(f"{self._longest_stretch:,} lines in a row are in another script, and were dropped")
        if signs:
            what = f"garbled, or not like {self._language.name}" if self._language else "garbled"
            self._tally.warn(
                f"{label}: the text looks {what}: {'; '.join(signs)}. Check its encoding and language."
            )

    def _strip(self, text: str) -> str:
        text, tags = without_markup(text, self._reserve)
        text, asides = (
            remove_matches(_ASIDE, text, "", self._reserve) if _ONLY_ASIDE.fullmatch(text) else (text, 0)
        )
        self._tally.drop("tags", tags + asides)
        return _CUE_MARK.sub(" ", text)

    def _keeps_script(self, line: str | None) -> bool:
        """None stands for a line that is known to hold no letter of another script."""
        self._lines += 1
        own, english, strange = _letter_weights(line, self._scripts) if line and self._scripts else (1, 0, 0)
        if own >= max(1, strange):
            self._allowance, self._stretch = _SWITCHED_WORDS, 0
        elif line and (english or strange):
            self._foreign += 1
            self._allowance -= len(line.split())
            if strange or self._allowance < 0:
                self._stretch += 1
                self._longest_stretch = max(self._longest_stretch, self._stretch)
                return False
        return True

    def _drop(self, reason: str) -> str | None:
        self._tally.drop(f"{self._unit}_{reason}")
        return None
