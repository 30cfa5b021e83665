"""The facts of an extension, gathered for the assembler."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from duplex_vocab.core import stored
from duplex_vocab.core.process import shipped_path
from duplex_vocab.core.store import file_sha256
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.read import read_text
from duplex_vocab.measure.encoders import Encoder, load_encoder
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Rule
from duplex_vocab.measure.table_file import read_table_file
from duplex_vocab.report.assemble import _grown as grown_tokens
from duplex_vocab.report.assemble import bare_terms as file_source
from duplex_vocab.report.language_run import LanguageRun, language_details, language_figures, tier_counts
from duplex_vocab.report.summary import (
    NOT_STATED,
    STAND_IN_WARNING,
    BaseFacts,
    LanguageDetails,
    LanguageFigures,
    PruningFacts,
    RunFacts,
    SourceTerms,
    Summary,
    VocabularyFacts,
)
from duplex_vocab.text.languages import Language, resolve_language
from duplex_vocab.text.scripts import letter_pattern
from duplex_vocab.vocab.extension import Extension
from duplex_vocab.vocab.method import GrowthSettings
from duplex_vocab.vocab.unigram import UnigramBase
from duplex_vocab.vocab.vocabulary import Token, Vocabulary

# How much text of other languages an extension tokenizes differently.


@cache
def _table_counts(path: Path) -> Counter[str]:
    return read_table_file(path, Rule(), Tally()).table.word_counts()


def other_words(language: Language, paths: Iterable[Path]) -> dict[str, Counter[str]]:
    """Word counts of the user's files, and of the shipped word tables in other languages."""
    counts: dict[str, Counter[str]] = {}
    for path in paths:
        own = counts.setdefault(path.name, Counter())
        for line in read_text([path]):
            for word in line.text.split():
                own[word] += line.count
    for path in sorted(shipped_path("data_manifests", "tables").glob("*.words.tsv.xz")):
        code = path.name.partition(".")[0]
        if code != language.code:
            counts.setdefault(code, Counter()).update(_table_counts(path))
    return {name: own for name, own in counts.items() if own}


def warn_if_script_is_unchecked(
    language: Language, checked: Iterable[str], base: list[Token], tally: Tally
) -> None:
    """Only text in the new language's script can change, so a check on other scripts shows nothing."""
    if any(resolve_language(code).unicode_scripts[0] in language.unicode_scripts for code in checked):
        return
    letter = letter_pattern(language.unicode_scripts)
    if any(len(token.piece) > 2 and letter.search(token.piece) for token in base):
        tally.warn(
            f"No text in the script of {language.name} was checked for changes. "
            "If the base serves another language in it, give that language's text as --check-text."
        )


def changed_words(counts: Mapping[str, Counter[str]], before: Encoder, after: Encoder) -> dict[str, Any]:
    changes = {}
    for name, own in counts.items():
        words = list(own)
        pairs = zip(words, before.ids(words), after.ids(words), strict=True)
        changed = sum(own[word] for word, old, new in pairs if old != new)
        changes[name] = {"words": own.total(), "changed": changed, "changed_share": changed / own.total()}
    return changes


_BUILD_ONLY = ("manifests", "base", "align", "prune")

_NOTABLE_CHANGE = 0.1


class Extended(NamedTuple):
    base: UnigramBase
    prepared: Prepared
    # The same words as the base spells them.
    normalized: Prepared
    extension: Extension
    vocabulary: Vocabulary
    # Where the new tokenizer was written.
    folder: Path


def extension_run(
    name: str, tokenizer: str, files: LanguageFiles, settings: dict[str, Any], warnings: list[str]
) -> RunFacts:
    codes = [files.language.code]
    return RunFacts(
        kind="extend",
        name=name,
        settings={key: value for key, value in settings.items() if key not in _BUILD_ONLY},
        sources=[
            file_source(Path(tokenizer).name if Path(tokenizer).exists() else tokenizer, "tokenizer", []),
            *(file_source(path.name, "timings", codes) for path in files.timings),
            *(file_source(path.name, "text", codes) for path in files.text),
        ],
        aligner=None,
        skipped_languages=[],
        warnings=warnings,
    )


def extension_facts(
    base: UnigramBase,
    vocabulary: Vocabulary,
    added: int,
    characters: int,
    unknown_rate: float | None,
    **more: Any,
) -> VocabularyFacts:
    old, size = len(base.tokens), len(vocabulary.tokens)
    return VocabularyFacts(
        stand_in=vocabulary.stand_in,
        size=size,
        head_rows=vocabulary.head_rows,
        blocks=vocabulary.blocks,
        sizes={"base": old, "characters": old + characters, "export": size},
        spelling_characters=size - old - added,
        base=BaseFacts(model_tokens=old, sha256=file_sha256(base.path), unknown_rate=unknown_rate),
        token_penalty=None,
        **more,
    )


def summarize_extension(
    run: RunFacts, made: Extended, others: Mapping[str, Counter[str]], rule: Rule, settings: GrowthSettings
) -> tuple[Summary, dict[str, LanguageDetails]]:
    """`others` are the words of other languages, whose tokens should not have changed."""
    base, extension, vocabulary = made.base, made.extension, made.vocabulary
    before, after = load_encoder(base.path), load_encoder(made.folder)
    grown = grown_tokens(extension.added)
    characters = len(extension.added) - len(grown)
    language = LanguageRun(
        made.prepared,
        {"base": before, **extension.stages, "export": after},
        extension.growth,
        characters,
        grown,
        repair={"added": extension.repaired} if extension.repaired else {},
        normalized=made.normalized,
    )
    figures = language_figures(language, rule, settings)
    unknown = (figures.before and figures.before.unknown_rate) or 0
    if unknown > 0.001:
        Tally(warnings=run.warnings).warn(
            f"The base's cut rate reads too low, so “Before” understates the loss: {unknown:.1%} of the old "
            "tokenizer's tokens stand for characters that it cannot spell, and count as fitting."
        )
    code, own = (
        made.prepared.language.code,
        made.prepared.table.word_counts() + made.prepared.text.word_counts(),
    )
    changed = changed_words({code: own, **others}, before, after)
    for name, change in changed.items():
        if name != code and change["changed_share"] > _NOTABLE_CHANGE:
            Tally(warnings=run.warnings).warn(
                f"{change['changed_share']:.0%} of the words of other text ({name}) now take other tokens. "
                "If the model is to keep that language, train on some of it too."
            )
    facts = extension_facts(
        base,
        vocabulary,
        len(extension.added),
        characters,
        unknown,
        pruning=PruningFacts(removed=extension.removed, kept_unused={}),
        changed=changed,
        size_asked=settings.size,
        size_curve=extension.size_curve,
    )
    summary = assemble(run, facts, {code: figures}, characters, grown)
    return summary, {code: language_details(language, rule.encoding, settings.tokens.excludes)}


def _with_tables(sources: list[SourceTerms], languages: Mapping[str, LanguageFigures]) -> list[SourceTerms]:
    """Word tables bring their own terms, unless the manifests have stated them."""
    for code, figures in languages.items():
        stated = {each.licence for each in sources if code in each.languages}
        for table in figures.tables:
            if table.licence not in stated if table.licence else table.credit and NOT_STATED in stated:
                role = next((each.role for each in sources if each.name == table.name), "word table")
                sources = [each for each in sources if (each.name, each.languages) != (table.name, [code])]
                sources.append(file_source(table.name, role, [code], table.licence, table.credit))
    return sources


def assemble(
    run: RunFacts,
    vocabulary: VocabularyFacts,
    languages: dict[str, LanguageFigures],
    characters: int,
    grown: list[Token],
) -> Summary:
    """`characters` counts the standard characters that were added; `grown` are the words and subwords."""
    settings = run.settings.as_json()
    estimated = any(each.timing != "measured" for each in languages.values())
    derived = {
        **stored.SUMMARY.stamp,
        "versions": {name: version(name) for name in ("duplex-vocab", "tokenizers", "sentencepiece")},
        **{key: settings.get(key) for key in ("method", "objective", "encoding", "frame_ms", "budget")},
        "sources": _with_tables(run.sources, languages),
        "stand_in_warning": STAND_IN_WARNING if vocabulary.stand_in else None,
        "borrowed_from": shipped_fit().credit if estimated else None,
        **tier_counts(characters, grown, vocabulary.sizes),
        "languages": languages,
    }
    if vocabulary.size_curve and vocabulary.size < (vocabulary.size_asked or 0):
        # The rest of the curve counts on tokens that proved too rare to keep, so no size would give it.
        derived["size_curve"] = vocabulary.size_curve.up_to(vocabulary.size).as_json()
    return Summary.model_validate(run.as_json() | vocabulary.as_json() | derived)
