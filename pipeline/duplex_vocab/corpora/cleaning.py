"""Taking out of a transcript what nobody said."""

import html
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.options import ReadOptions
from duplex_vocab.text.languages import Language, alphabets, cldr_table, find_language, own_scripts
from duplex_vocab.text.scripts import foreign_letter_pattern, letter_pattern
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
    r"</?[^\s<>\d][^<>]{0,200}>|\[[^\[\]]{0,200}\]|\{[^{}]{0,200}\}|【[^【】]{0,200}】|［[^［］]{0,200}］"
)
_ROUND = r"\([^()]{0,200}\)|（[^（）]{0,200}）|(?<![\w*])\*\p{L}[^*]{0,60}(?<!\s)\*(?![\w*])"
_ASIDE, _ONLY_ASIDE = regex.compile(_ROUND), regex.compile(rf"\W{{0,5}}(?:{_ROUND})\W{{0,5}}")
_OPENS_A_TAG = regex.compile(r"(?m)^ ?[\[(*（【［][^\])*）】］\n]+$")
_WORDS_IN_A_TAG = 6
_CUE_MARK = regex.compile(r">>+|[♪♫♬♩▁]|^\s*[-–—](?!\d)")
_NEEDS_CLEANING = r"\p{C}\ufffd&<>\[{(【［（♪♫♬♩▁*"
_PLAIN_WORD = regex.compile(rf"[^{_NEEDS_CLEANING}]*")
_LONG_RUN = regex.compile(rf"(?<!\S)\S{{{size_limits.WORD_CHARACTERS + 1}}}")


def _unescape(text: str) -> str:
    for _ in range(size_limits.NESTING):
        plain = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
        if plain == text:
            break
        text = plain
    return text


def _without(pattern: regex.Pattern[str], text: str, gap: str, reserve: Collection[str]) -> tuple[str, int]:
    """The text with a gap for each match that is not a reserved string, and the number of those."""
    if not reserve:
        return pattern.subn(gap, text)
    removed = sum(nfc(match[0]) not in reserve for match in pattern.finditer(text))
    return pattern.sub(lambda match: match[0] if nfc(match[0]) in reserve else gap, text), removed


def without_markup(text: str, reserve: Collection[str] = ()) -> tuple[str, int]:
    """The text without entities, styling and bracketed tags, and the number of tags."""
    text, styles = _without(_STYLING, _INVISIBLE.sub("", _unescape(text)), "", reserve)
    text, tags = _without(_TAG, text, " ", reserve)
    return text, styles + tags


def without_asides(caption: str, tally: Tally, reserve: Collection[str] = ()) -> str:
    """Captions put sounds and speakers' names in round brackets too, or between stars."""
    caption, asides = _without(_ASIDE, caption, "", reserve)
    tally.drop("tags", asides)
    return caption


def clean_word(word: str, annotation: str | None = None, reserve: Collection[str] = ()) -> str:
    """A timed word without markup; empty if it is a tag such as [noise], <unk> or (laughs)."""
    word = _without(regex.compile(annotation), word, "", reserve)[0] if annotation else word
    if word.isalnum() or _PLAIN_WORD.fullmatch(word):
        return word.strip()
    word = without_markup(word, reserve)[0].replace(">>", "").strip()
    if _ONLY_ASIDE.fullmatch(word):
        word = _without(_ASIDE, word, "", reserve)[0]
    return word if is_word(word) else ""


def with_tags_joined(entries: list[Word]) -> list[Word]:
    """Recognisers time `[MUSIC` and `PLAYING]` apart. As one entry, they are known for a tag."""
    if not _OPENS_A_TAG.search("\n".join([text for text, _, _ in entries])):
        return entries
    joined, at = [], 0
    while at < len(entries):
        text, start, end = entries[at]
        for last in (
            range(at + 1, min(at + _WORDS_IN_A_TAG, len(entries))) if _OPENS_A_TAG.match(text) else ()
        ):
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


class Cleaner:
    """Cleans lines of one source, and counts what goes. `unit` names them in the tally."""

    def __init__(self, options: ReadOptions, tally: Tally, unit: str = "lines") -> None:
        self._tally, self._unit, self._reserve = tally, unit, options.reserve
        self._annotation = regex.compile(options.remove) if options.remove else None
        self._language = find_language(options.language) if options.language else None
        self._check, self._scripts = TextCheck(self._language), ScriptCheck(self._language)
        scripts = self._language.unicode_scripts if self._language else ()
        own = "".join(rf"\p{{sc={script}}}" for script in (*scripts, "Zyyy", "Zinh")) if scripts else r"\s\S"
        self._suspect = regex.compile(rf"(?V1)[{_NEEDS_CLEANING}[^{own}]]|^\s*[-–—]")
        tags = "|".join(regex.escape(string) for string in self._reserve if not string[:1].isalnum())
        # A reserved tag is a word of its own, which takes the punctuation after it.
        self._reserved_tag = regex.compile(rf"(?:{tags})[.,!?;:。、！？]*") if tags else None

    def __call__(self, text: str, count: int = 1) -> str | None:
        """The line as it was said, in NFC; None if it is dropped."""
        self._check.add(text, count)
        if self._annotation:
            text, found = _without(self._annotation, text, " ", self._reserve)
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
        if not self._scripts.keeps(said, all_own=not suspect):
            return self._drop("in_another_script")
        if len(text) > size_limits.WORD_CHARACTERS and self._has_overlong_word(text):
            return self._drop("with_an_overlong_word")
        return nfc(" ".join(text.split()))

    def warn(self, label: str) -> None:
        """Say so if the lines as a whole looked garbled or foreign."""
        if signs := [*self._check.signs(), *self._scripts.signs()]:
            what = f"garbled, or not like {self._language.name}" if self._language else "garbled"
            self._tally.warn(
                f"{label}: the text looks {what}: {'; '.join(signs)}. Check its encoding and language."
            )

    def _strip(self, text: str) -> str:
        text, tags = without_markup(text, self._reserve)
        self._tally.drop("tags", tags)
        if _ONLY_ASIDE.fullmatch(text):
            text = without_asides(text, self._tally, self._reserve)
        return _CUE_MARK.sub(" ", text)

    def _has_overlong_word(self, text: str) -> bool:
        return not (self._language and self._language.unspaced) and _LONG_RUN.search(text) is not None

    def _drop(self, reason: str) -> str | None:
        self._tally.drop(f"{self._unit}_{reason}")
        return None
