"""Taking out of a transcript what nobody said."""

import html
from collections.abc import Collection, Iterable

import regex

from duplex_vocab.core import errors as size_limits
from duplex_vocab.core.records import Word
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.options import ReadOptions
from duplex_vocab.corpora.text_checks import ScriptCheck, TextCheck
from duplex_vocab.text.languages import find_language
from duplex_vocab.text.words import is_word, nfc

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
