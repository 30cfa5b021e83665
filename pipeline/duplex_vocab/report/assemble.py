"""The one assembler of a Summary, for `build`, `extend` and `adapt`.

A summary is meant for sharing, so no name of a user's file or recording gets past this module.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from duplex_vocab.core import stored
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.files import find_files
from duplex_vocab.core.store import content_hash, file_sha256, read_json
from duplex_vocab.core.tally import Tally, private, shareable
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.measure.estimate import shipped_fit
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.table_file import is_table_file
from duplex_vocab.report.language_run import (
    BuildRecord,
    check_text_name,
    forget_stages,
    measure_language,
    tier_counts,
    without_places,
)
from duplex_vocab.report.pages import write_report
from duplex_vocab.report.summary import (
    IN_THE_CREDIT,
    NOT_STATED,
    STAND_IN_WARNING,
    AlignerUsed,
    LanguageDetails,
    LanguageFigures,
    SavedReport,
    SourceTerms,
    Summary,
)
from duplex_vocab.text.languages import letter_pattern, resolve_language
from duplex_vocab.trainset.verdicts import TrainingFacts
from duplex_vocab.vocab.vocabulary import load_tokens

_NONCOMMERCIAL = re.compile(r"\bNC\b|non.?commercial", re.IGNORECASE)
_NOTABLE_CHANGE, _NOTABLE_UNKNOWN = 0.1, 0.001


def summarize(record: BuildRecord, runner: Runner) -> Summary:
    return _summary(record, _measure(record, runner))


def report_folder(record: BuildRecord, runner: Runner) -> Path:
    """The whole report, in the store."""
    measured = _measure(record, runner)
    summary = _summary(record, measured)

    def write(folder: Path) -> None:
        details = {
            code: LanguageDetails(**read_json(each / "details.json")) for code, each in measured.items()
        }
        write_report(SavedReport(folder, summary, details))

    return Job("pages", [summary.as_json(), list(map(content_hash, measured.values()))], write).run(
        runner.store
    )


def with_training(
    summary: Summary, training: TrainingFacts, aligner: AlignerUsed | None, warnings: Iterable[str], name: str
) -> Summary:
    """An extension's summary as that of `adapt`. It may be `adapt`'s own, of an earlier run."""
    proof = replace(training.proof, moves=without_places(training.proof.moves))
    earlier = summary.warnings if summary.kind != "adapt" else []
    changes = {
        "kind": "adapt",
        "name": name,
        "training": replace(training, proof=proof),
        "aligner": aligner,
        "warnings": list(dict.fromkeys([*earlier, *shareable(warnings)])),
    }
    return summary.model_copy(update=changes)


def corpus_terms(sources: Iterable[Source]) -> list[SourceTerms]:
    """One entry for each corpus, role and licence, with the languages that it served."""
    keys = ("name", "role", "licence", "credit", "url", "noncommercial", "reference", "written")
    served: dict[tuple[Any, ...], set[str | None]] = {}
    for source in sources:
        terms = (*(getattr(source, key) for key in keys), source.origin.revision)
        served.setdefault(terms, set()).add(source.language)
    return [
        SourceTerms(
            **dict(zip((*keys, "revision"), terms, strict=True)), languages=sorted(filter(None, codes))
        )
        for terms, codes in served.items()
    ]


def file_terms(tokenizer: str, files: LanguageFiles) -> list[SourceTerms]:
    """Of an extension's inputs. Word tables bring their own."""
    sources = [
        bare_terms("the extended tokenizer" if Path(tokenizer).exists() else tokenizer, "tokenizer", [])
    ]
    for role, paths in (("timings", files.timings), ("text", files.text)):
        if not all(is_table_file(found.path) for found in find_files(paths)):
            sources.append(bare_terms(f"the {role} given", role, [files.language.code]))
    return sources


def bare_terms(
    name: str, role: str, languages: list[str], licence: str = "", credit: str = ""
) -> SourceTerms:
    """Of a source that no manifest describes."""
    return SourceTerms(
        name=name,
        role=role,
        licence=licence or (IN_THE_CREDIT if credit else NOT_STATED),
        credit=credit,
        url="",
        revision=None,
        noncommercial=bool(_NONCOMMERCIAL.search(licence or credit)),
        reference=False,
        written=False,
        languages=languages,
    )


def _table_terms(record: BuildRecord, languages: Mapping[str, LanguageFigures]) -> list[SourceTerms]:
    """What word tables say of themselves, where no manifest has said it."""
    sources = []
    for code, figures in languages.items():
        stated = {each.licence for each in record.sources if code in each.languages}
        for table in figures.tables:
            own = bare_terms(table.name, "word table", [code], table.licence, table.credit)
            if record.kind == "extend":
                is_new = True
            elif table.licence:
                is_new = table.licence not in stated
            else:
                is_new = bool(table.credit) and NOT_STATED in stated
            if is_new and own not in sources:
                sources.append(own)
    return sources


def _summary(record: BuildRecord, measured: Mapping[str, Path]) -> Summary:
    settings, tally = record.settings, Tally(warnings=list(record.warnings))
    languages = {code: LanguageFigures(**read_json(each / "figures.json")) for code, each in measured.items()}
    tokens, base, pruned = load_tokens(record.latest_tokens), record.facts("base"), record.facts("prune")
    layout = read_json(record.stages["export"] / "tokenizer_config.json") if "export" in record.stages else {}
    content: dict[str, Any] = {
        **stored.SUMMARY.stamp,
        "kind": record.kind,
        "name": record.name,
        "versions": {name: version(name) for name in ("duplex-vocab", "tokenizers", "sentencepiece")},
        "settings": settings,
        **{key: settings.get(key) for key in ("method", "objective", "encoding", "frame_ms", "budget")},
        "sources": record.sources + _table_terms(record, languages),
        "aligner": record.aligner,
        "borrowed_from": None,
        "stand_in": base["stand_in"],
        "stand_in_warning": STAND_IN_WARNING if base["stand_in"] else None,
        "size": len(tokens),
        "size_asked": record.growth.size,
        "size_curve": record.facts("grow").get("size_curve"),
        "head_rows": layout.get("head_rows"),
        "blocks": layout.get("blocks"),
        "sizes": {stage: record.facts(stage)["size"] for stage in record.stages if stage != "export"},
        "base": {key: value for key, value in base.items() if key not in ("stand_in", "size")},
        "spelling_characters": sum(token.origin == "character" and not token.languages for token in tokens),
        "token_penalty": record.facts("score").get("token_penalty"),
        "pruning": {key: pruned[key] for key in ("removed", "kept_unused")} if pruned else None,
        **tier_counts(record.facts("characters").get("standard", 0), tokens, record.stages),
        "skipped_languages": record.skipped,
        "languages": languages,
    }
    if layout:
        content["sizes"]["export"] = len(tokens)
    if any(each.timing != "measured" for each in languages.values()):
        content["borrowed_from"] = shipped_fit().credit
    if record.kind == "extend":
        content["base"]["unknown_rate"] = _unknown_rate(languages, tally)
        content["changed"] = {}
        for code, folder in measured.items():
            content["changed"] |= read_json(folder / "changed.json")
            _warn_of_changes(record, code, content["changed"], tally)
    summary = Summary.model_validate(content | {"warnings": shareable(tally.warnings)})
    if summary.size_curve and summary.size < (summary.size_asked or 0):
        # The rest of the curve counts on tokens that proved too rare to keep, so no size would give it.
        summary.size_curve = summary.size_curve.up_to(summary.size)
    return summary


def _measure(record: BuildRecord, runner: Runner) -> dict[str, Path]:
    """Each language's folder of figures."""
    shared = [
        {stage: content_hash(folder) for stage, folder in record.stages.items()},
        record.own_tokenizer and file_sha256(record.own_tokenizer),
        [file_sha256(found.path) for found in find_files(record.check_text)],
        [record.kind, record.rule.model_dump(), record.growth.model_dump(), shipped_fit().error_factors],
    ]
    jobs = []
    for code, prepared in record.prepared.items():
        references = {name: content_hash(each) for name, each in record.references.get(code, {}).items()}
        causes = [shared, content_hash(prepared), references]
        jobs.append(Job(f"measure-{code}", causes, partial(measure_language, record, code)))
    try:
        return dict(zip(record.prepared, runner.run("report", jobs), strict=True))
    finally:
        forget_stages()


def _warn_of_changes(record: BuildRecord, code: str, changed: Mapping[str, Any], tally: Tally) -> None:
    files = {check_text_name(number): path for number, path in enumerate(record.check_text, 1)}
    others = [name for name in changed if name != code]
    for name in others:
        if (share := changed[name]["changed_share"]) > _NOTABLE_CHANGE:
            which = f"{name}, {private(files[name].name)}" if name in files else name
            tally.warn(
                f"{share:.0%} of the words of other text ({which}) now take other tokens. "
                "If the model is to keep that language, train on some of it too."
            )
    # Only text in the new language's script can change, so a check on other scripts shows nothing.
    language = resolve_language(code)
    if files or any(resolve_language(each).unicode_scripts[0] in language.unicode_scripts for each in others):
        return
    letter = letter_pattern(language.unicode_scripts)
    if any(
        len(token.piece) > 2 and letter.search(token.piece) for token in load_tokens(record.stages["base"])
    ):
        tally.warn(
            f"No text in the script of {language.name} was checked for changes. "
            "If the base serves another language in it, give that language's text as --check-text."
        )


def _unknown_rate(languages: Mapping[str, LanguageFigures], tally: Tally) -> float | None:
    """Of the tokens of an extension's base, on its one language."""
    unknown = max((each.before.unknown_rate or 0 for each in languages.values() if each.before), default=None)
    if unknown and unknown > _NOTABLE_UNKNOWN:
        tally.warn(
            f"The base's cut rate reads too low, so “Before” understates the loss: {unknown:.1%} of the old "
            "tokenizer's tokens stand for characters that it cannot spell, and count as fitting."
        )
    return unknown
