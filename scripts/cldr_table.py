"""Regenerate text/cldr.json from Unicode's CLDR packages. Needs npm. Run by `make cldr`."""

import json
import re
import subprocess
import tarfile
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

VERSION = "48.2.0"
TABLE = Path(__file__).parent.parent / "pipeline/duplex_vocab/text/cldr.json"
# Without regions, but for one Arabic that writes no Latin digits.
LOCALES = r"[a-z]+(?:-[A-Z][a-z]{3})?|ar-EG"
IN_NATIONAL_SETS = re.compile("[\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]")
SET_ITEM = re.compile(r"\{[^}]*\}|\\u[0-9A-Fa-f]{4}|\\U[0-9A-Fa-f]{8}|\\x\{[0-9A-Fa-f]+\}|\\.|[^ ]")


def package_files(name: str, wanted: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "-s", f"{name}@{VERSION}"], cwd=folder, check=True)
        with tarfile.open(Path(folder) / f"{name}-{VERSION}.tgz") as archive:
            return {
                match[1]: json.load(file)
                for member in archive
                if (match := re.fullmatch(f"package/{wanted}", member.name))
                and (file := archive.extractfile(member))
            }


def items_of(unicode_set: str) -> list[str]:
    """The characters and sequences of a CLDR set, with ranges expanded."""
    found: list[str] = []
    in_range = False
    for item in SET_ITEM.findall(unicode_set[1:-1]):
        if item == "-":
            in_range = True
        elif item.startswith("{"):
            found.append("".join(items_of(item)))
        else:
            character = chr(int(item[2:].strip("{}"), 16)) if len(item) > 2 else item[-1]
            first = ord(found[-1]) if in_range else ord(character)
            found += map(chr, range(first, ord(character) + 1))
            in_range = False
    return found


def digits_of(numbers: dict[str, Any], systems: dict[str, Any]) -> str:
    """The digits of a locale's default and native numbering systems."""
    names = numbers["defaultNumberingSystem"], numbers["otherNumberingSystems"]["native"]
    return "".join(systems[name]["_digits"] for name in names)


def speakers_of(territories: dict[str, Any], likely: dict[str, str]) -> dict[str, int]:
    """Summed over territories, under our codes: with a script only where it is not the usual one."""
    speakers: Counter[str] = Counter()
    for territory in territories.values():
        for code, share in territory.get("languagePopulation", {}).items():
            base, _, script = code.partition("_")
            usual = likely.get(base, "-").split("-")[1]
            script = script or usual
            ours = base if script == usual and base != "zh" else f"{base}-{script}"
            speakers[ours] += round(int(territory["_population"]) * float(share["_populationPercent"]) / 100)
    return dict(sorted((+speakers).items()))


def main() -> None:
    core = package_files(
        "cldr-core", r"supplemental/(likelySubtags|aliases|territoryInfo|numberingSystems)\.json"
    )
    likely = core["likelySubtags"]["supplemental"]["likelySubtags"]
    aliases = core["aliases"]["supplemental"]["metadata"]["alias"]["languageAlias"]
    names = package_files("cldr-localenames-full", r"main/(en)/languages\.json")["en"]["main"]["en"]
    locales = package_files("cldr-misc-full", rf"main/({LOCALES})/characters\.json")
    numbers = package_files("cldr-numbers-full", rf"main/({LOCALES})/numbers\.json")
    systems = core["numberingSystems"]["supplemental"]["numberingSystems"]

    by_script, regional = defaultdict(list), {}
    for code, full in sorted(likely.items()):
        script = full.split("-")[1]
        if "-" not in code and code != "und":
            by_script[script].append(code)
        elif re.fullmatch(r"(?!und)[a-z]+-[A-Z]{2}", code):
            regional[code] = script
    exemplars, standard = {}, {}
    for locale, content in sorted(locales.items()):
        sets = content["main"][locale]["characters"]
        letters = items_of(sets["exemplarCharacters"])
        if locale != "ko":  # all 11,172 syllables
            exemplars[locale] = "".join(sorted(set("".join(letters))))
        digits = digits_of(numbers[locale]["main"][locale]["numbers"], systems)
        items = {*letters, *items_of(sets["punctuation"]), *digits}
        standard[locale] = " ".join(sorted(item for item in items if not IN_NATIONAL_SETS.match(item)))
    table = {
        "source": f"Unicode CLDR {VERSION}, under the Unicode License v3: see THIRD_PARTY_NOTICES.md",
        "languages_by_script": {script: " ".join(codes) for script, codes in sorted(by_script.items())},
        "regional_scripts": regional,
        "aliases": {code: alias["_replacement"] for code, alias in aliases.items() if "-" not in code},
        "names": {
            code: name for code, name in names["localeDisplayNames"]["languages"].items() if "alt" not in code
        },
        "exemplars": exemplars,
        "standard_characters": standard,
        "speakers": speakers_of(core["territoryInfo"]["supplemental"]["territoryInfo"], likely),
    }
    TABLE.write_text(json.dumps(table, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
