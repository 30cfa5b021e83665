"""ELAN's `.eaf`: tiers of annotations between time slots, in milliseconds."""

from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from duplex_vocab.core.records import Stream
from duplex_vocab.corpora.inputs import InputFile
from duplex_vocab.corpora.timings.collector import Collector
from duplex_vocab.corpora.timings.tiers import Tier, possible_tiers


def recognises(file: InputFile) -> bool:
    return file.suffix == ".eaf" or any("<ANNOTATION_DOCUMENT" in line[:1000] for line in file.head[:5])


def read(file: InputFile) -> Iterator[Stream]:
    try:
        document = ElementTree.fromstring(file.text().lstrip())
    except ElementTree.ParseError as error:
        mend = "Open the file in ELAN and save it again."
        raise file.fault(f"Not valid XML ({error})", mend, error.position[0]) from None
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    spans = {
        aligned.get("ANNOTATION_ID"): [slots.get(aligned.get(f"TIME_SLOT_REF{end}")) for end in "12"]
        for aligned in document.iter("ALIGNABLE_ANNOTATION")
    }
    tiers = {Tier(each.get("TIER_ID", ""), at): each for at, each in enumerate(document.iter("TIER"))}
    words = Collector(file, "ms")
    words.tiers = possible_tiers(list(tiers), file)
    for tier, element in tiers.items():
        annotations = element.findall("ANNOTATION/*")
        children = Counter(annotation.get("ANNOTATION_REF") for annotation in annotations)
        for annotation in annotations:
            name, parent = annotation.get("ANNOTATION_ID"), annotation.get("ANNOTATION_REF")
            # An only child lasts as long as its parent. Several share its time in a way that is not stated.
            if parent in spans and children[parent] == 1:
                spans.setdefault(name, spans[parent])
            if tier in words.tiers:
                text = annotation.findtext("ANNOTATION_VALUE") or ""
                words.add(text.strip(), *spans.get(name, [None]), tier=tier)
    yield from words.streams()
