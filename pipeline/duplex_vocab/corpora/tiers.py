"""Files of tiers (Praat's TextGrid, ELAN's .eaf): which tiers hold speech, and whose it is."""

from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize
from xml.etree import ElementTree

import regex

from duplex_vocab.core.tally import private
from duplex_vocab.corpora.inputs import InputFile, shown
from duplex_vocab.text.words import is_word, nfc, strip_punctuation


def _named(names: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?i)(?<!\p{{L}})(?:{names})(?!\p{{L}})")


# The likeliest first: tokens are words only in a file that has nothing better.
_WORD_TIERS = (
    _named("words?|wrd|wd|ort(?:-mau)?|mots?|wort|wörter|palabras?"),
    _named("tokensalign"),
    _named("tokens?"),
)
_OTHER_LEVEL = _named(
    "phones?|phonemes?|ph|syllables?|chars?|characters?|letters?|tokens?|subwords?|morphs?|morphemes?|pos|upos"
    "|tags?|gloss(?:es)?|lemmas?|ipa|translations?|segments?|utterances?|sentences?|phrases?|spacing"
)
_TURN_TIER = _named(
    r"tx|text|transcri\p{L}*|utt|utterances?|sentences?|phrases?|turns?|ortho\p{L}*|speech|ipus?"
)
_NOT_SPEECH = _named(
    r"phones?|phonemes?|ph|syll\p{L}*|morph\p{L}*|mb|pos|ps|gloss(?:es)?|gls?|ge|lemmas?|ipa|translat\p{L}*|ft|ref"
    r"|notes?|comments?|events?|noises?|sounds?|music|gestures?|gaze|topics?|tones?|tags?|laugh\p{L}*"
    r"|notas?|comm?ent(?:aires?|[aá]rios?|i)|kommentare?|tradu[cçz]\p{L}*|übersetzung"
)
PAUSE = "<pause>"
_SILENCE = frozenset(("sil", "sp", "spn", "SIL", "SP", "#", "_", "+", "*"))
# DoReCo's `<<fp>uh>` is the word "uh", labelled as a filled pause. CHAT's `&=laughs` is no word.
_LABELLED = regex.compile(r"<<[^<>]*>([^<>]+)>|&=\w+")
# praatio's parser drops a minus sign, knows no exponent or decimal comma, and reads what there is of a file
# that was cut short. These find the times that it needs respelled, and the sizes that the file states.
_ODD_TIME = regex.compile(r"(?m)(?<=^\s*x(?:min|max) ?= ?)(?:-[\d.,]+|[\d.]+[eE][-+]?\d\d?|\d+,\d+)(?=\s*$)")
_TIER_COUNT = regex.compile(r"<exists>\D*(\d+)")
_TIER_SIZE = regex.compile(r'"(?:Interval|Text)Tier"[^"]*"(?:[^"]|"")*+"\D+\S+\D+\S+\D+(\d+)')


class Tier(NamedTuple):
    name: str
    # Tiers may share a name.
    number: int = 0
    # In ELAN: whose it is, and whether it hangs from another tier.
    participant: str = ""
    is_child: bool = False


# Each tier's intervals: a label, with its start and end as the file spells them.
Tiers = dict[Tier, list[tuple[str, Any, Any]]]


def is_textgrid(file: InputFile) -> bool:
    return file.suffix == ".textgrid" or any("ooTextFile" in line for line in file.head[:2])


def textgrid_tiers(file: InputFile) -> Tiers:
    """The interval tiers of a long or short TextGrid, in seconds."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    mend = "Open the TextGrid in Praat and save it again as a text file."

    def respelled(time: regex.Match[str]) -> str:
        if (seconds := float(time[0].replace(",", "."))) < 0:
            raise file.fault(f"The time {shown(time[0])} is negative", "Count times from 0.")
        return f"{seconds:.9f}"

    text = file.text().lstrip()
    try:
        tiers = parseTextgridStr(_ODD_TIME.sub(respelled, text), includeEmptyIntervals=True)["tiers"]
        sizes = [str(len(tiers)), *(str(len(tier["entries"])) for tier in tiers)]
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise file.fault("The TextGrid is malformed or cut short", mend) from None
    if sizes != _TIER_COUNT.findall(text)[:1] + _TIER_SIZE.findall(text):
        raise file.fault("The TextGrid is cut short, or its sizes are wrong", mend)
    return {
        Tier(tier["name"], number): [(label, start, end) for start, end, label in tier["entries"]]
        for number, tier in enumerate(tiers)
        if tier["class"] == "IntervalTier"
    }


def is_elan(file: InputFile) -> bool:
    return file.suffix == ".eaf" or any("<ANNOTATION_DOCUMENT" in line[:1000] for line in file.head[:5])


def elan_tiers(file: InputFile) -> Tiers:
    """The tiers of an .eaf, in milliseconds."""
    try:
        document = ElementTree.fromstring(file.text().lstrip())
    except ElementTree.ParseError as error:
        mend = "Open the file in ELAN and save it again."
        raise file.fault(f"Not valid XML ({error})", mend, error.position[0]) from None
    # ELAN counts from a point in the media that the user chose, and we from the start of the audio.
    media = sorted(
        document.iter("MEDIA_DESCRIPTOR"), key=lambda each: "audio" not in each.get("MIME_TYPE", "")
    )
    origin = media[0].get("TIME_ORIGIN", "0") if media else "0"
    values = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    try:
        slots = {name: float(value) + float(origin) for name, value in values.items() if value}
    except ValueError:
        raise file.fault("A time is not a number", "Open the file in ELAN and save it again.") from None
    spans = {
        aligned.get("ANNOTATION_ID"): [slots.get(aligned.get(f"TIME_SLOT_REF{end}")) for end in "12"]
        for aligned in document.iter("ALIGNABLE_ANNOTATION")
    }
    tiers: Tiers = {}
    for number, element in enumerate(document.iter("TIER")):
        tier = Tier(
            element.get("TIER_ID", ""), number, element.get("PARTICIPANT", ""), "PARENT_REF" in element.attrib
        )
        intervals = tiers[tier] = []
        annotations = element.findall("ANNOTATION/*")
        children = Counter(annotation.get("ANNOTATION_REF") for annotation in annotations)
        for annotation in annotations:
            name, parent = annotation.get("ANNOTATION_ID"), annotation.get("ANNOTATION_REF")
            # An only child lasts as long as its parent. Several share its time in a way that is not stated.
            if parent in spans and children[parent] == 1:
                spans.setdefault(name, spans[parent])
            start, end = spans.get(name, (None, None))
            intervals.append(((annotation.findtext("ANNOTATION_VALUE") or "").strip(), start, end))
    return tiers


def spoken_part(label: str) -> str:
    """What was said in an interval. A pause comes back as a tag."""
    return PAUSE if label.strip() in _SILENCE else _LABELLED.sub(r"\1", label)


def tiers_of_column(column: str, file: InputFile) -> Callable[[str], Tier]:
    """The tier of each value of a table's column. One named "type" may also tell fillers from words."""
    as_named = bool(file.options.tiers) or "tier" in file.options.columns or "tier" in column.lower()

    @cache
    def tier_of(value: str) -> Tier:
        kind = strip_punctuation(normalize("NFKC", value).strip())
        return Tier(value.strip() if as_named else kind if _OTHER_LEVEL.fullmatch(kind) else "words")

    return tier_of


def possible_tiers(tiers: list[Tier], file: InputFile) -> list[Tier]:
    """The tiers that the user asked for, or else those whose names speak of words."""
    file.reading.used.add("tier")
    if wanted := file.options.tiers:
        matched = {tier for pattern in wanted for tier in _matching(pattern, tiers, file)}
        return [tier for tier in tiers if tier in matched]
    ranked = ([tier for tier in tiers if pattern.search(tier.name)] for pattern in _WORD_TIERS)
    named = next(filter(None, ranked), [])
    if not named and len({tier.name for tier in tiers}) != 1:
        raise _lacking("tier of words", tiers, file)
    return named or tiers


def speakers_of_tiers(onsets: dict[Tier, set[float]], file: InputFile) -> dict[Tier, str]:
    """The tiers to read, each with its speaker. `onsets` are those of each tier's first entries."""

    def annotates(tier: Tier, words: Tier) -> bool:
        """Whether the tier, such as "word-POS", only says more about the entries of the other."""
        shared = len(onsets[tier] & onsets[words]) >= max(3, 0.9 * len(onsets[tier]))
        own, other = _speaker(tier), _speaker(words)
        return own != other and other in own and (shared or _OTHER_LEVEL.search(own) is not None)

    chosen = possible_tiers(list(onsets), file)
    if not file.options.tiers:
        chosen = [tier for tier in chosen if not any(annotates(tier, words) for words in chosen)]
        said = set().union(*(onsets[tier] for tier in chosen))
        # Phones and tags start where words do. Rows that never do are not the same speech again.
        for tier in (
            tier for tier, own in onsets.items() if own and own.isdisjoint(said) and tier not in chosen
        ):
            file.tally.warn(
                f"The entries of {private(tier.name)} were left out. If they are words, add them (--tier)."
            )
    return _numbered({tier: _speaker(tier) or tier.name for tier in chosen})


def speakers_of_turns(tiers: Tiers, file: InputFile) -> dict[Tier, str]:
    """The tiers that make a transcript, each with its speaker: those of turns, else those of words."""
    onsets = {
        tier: {start for text, start, _ in each if is_word(text)} - {None} for tier, each in tiers.items()
    }

    def repeats(tier: Tier, others: list[Tier]) -> bool:
        shared = (len(onsets[tier] & onsets[other]) for other in others if other != tier)
        return any(count > max(1, len(onsets[tier]) / 2) for count in shared)

    spoken = [tier for tier in tiers if onsets[tier] and not _NOT_SPEECH.search(tier.name)]
    words = [tier for tier in spoken if any(pattern.search(tier.name) for pattern in _WORD_TIERS)]
    chosen = [tier for tier in spoken if _TURN_TIER.search(tier.name) and tier not in words]
    if file.options.tiers or (words and not chosen):
        chosen = possible_tiers(list(tiers) if file.options.tiers else words, file)
    elif not words:
        # Any other tier is named after its speaker, unless it only says more about the chosen ones.
        chosen += [tier for tier in spoken if not (tier in chosen or tier.is_child or repeats(tier, chosen))]
    if not chosen or (not file.options.tiers and any(repeats(tier, chosen) for tier in chosen)):
        raise _lacking("clear set of tiers of speech", list(tiers), file)
    if len(chosen) > 2 and not file.options.tiers and not all(tier.participant for tier in chosen):
        listed = private(", ".join(tier.name for tier in chosen[:10]))
        file.tally.warn(
            f"The tiers {listed} were each read as a speaker. If one is not, choose them (--tier)."
        )
    names = {tier: _TURN_TIER.sub("", _speaker(tier)).strip(" -_@") or tier.name for tier in chosen}
    return _numbered({tier: tier.participant or names[tier] for tier in chosen})


def _numbered(speakers: dict[Tier, str]) -> dict[Tier, str]:
    """Tiers that share a name are still two speakers, and the only tier needs no name."""
    if len(speakers) == 1:
        return dict.fromkeys(speakers, "")
    uses = Counter(speakers.values())
    return {
        tier: f"{name} {number}" if uses[name] > 1 else name
        for number, (tier, name) in enumerate(speakers.items(), 1)
    }


def _speaker(tier: Tier) -> str:
    """The Montreal Forced Aligner writes "speaker - words", and DoReCo "wd@speaker"."""
    name = tier.name
    for pattern in _WORD_TIERS:
        name = pattern.sub("", name)
    return name.strip(" -_@")


def _matching(pattern: str, tiers: list[Tier], file: InputFile) -> list[Tier]:
    wanted, names = nfc(pattern).lower(), {tier: nfc(tier.name).strip().lower() for tier in tiers}
    found = [tier for tier in tiers if names[tier] == wanted]
    found = found or [tier for tier in tiers if fnmatchcase(names[tier], wanted)]
    if not found:
        raise _lacking(f"tier {pattern!r}", tiers, file)
    return found


def _lacking(what: str, tiers: list[Tier], file: InputFile) -> Exception:
    names = ", ".join(shown(tier.name) for tier in tiers[:30])
    mend = "Name the tiers that hold the words (--tier, once a speaker, or a pattern such as 'words*')."
    return file.fault(f"There is no {what} among {names or 'none'}", mend)
