"""Adding one language to an existing tokenizer."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from duplex_vocab.config import Config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.files import Paths, as_paths
from duplex_vocab.core.publish import check_outputs, publish
from duplex_vocab.core.tally import Tally, drop_phrases, log
from duplex_vocab.corpora.model_files import reserved_by
from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.prepared import Prepared, prepare
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.report.extension import (
    Extended,
    extension_run,
    other_words,
    summarize_extension,
    warn_if_script_is_unchecked,
)
from duplex_vocab.report.render import write_report
from duplex_vocab.report.summary import SavedReport, Summary
from duplex_vocab.text.words import is_word
from duplex_vocab.vocab.extension import Extender
from duplex_vocab.vocab.normalizer import warn_of_lost_characters
from duplex_vocab.vocab.sizing import warn_if_short
from duplex_vocab.vocab.token_settings import with_word_files
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram, write_extended


class TooFewWords(InputError):
    """There is not enough to hold any words out."""


def _prepare(files: LanguageFiles, config: Config) -> Prepared:
    tally = Tally()
    prepared = prepare(
        files.language, files.read(config.rule, tally), config.rule, config.splits, config.timings, tally
    )
    if not prepared.measurable:
        dropped = ", ".join(drop_phrases(prepared.dropped))
        raise TooFewWords(
            f"Too few words in {files.language.code} to split into train, select and eval "
            f"(dropped: {dropped or 'none'})",
            "Check the language, or give more timings or text: at least a few dozen different lines.",
        )
    if files.timings and prepared.timing != "measured":
        tally.warn(
            f"Under {config.timings.min_words:,} timed words pass the filters, "
            f"so the timings are {prepared.timing}."
        )
    return prepared


def _as_the_base_spells(prepared: Prepared, base: UnigramBase) -> Prepared:
    def respelled(table: WordTable) -> WordTable:
        spellings = zip(table.words, map(base.normalize, table.words), strict=True)
        return replace(table, words=[new if is_word(new) else old for old, new in spellings])

    holders = {base.normalize(word): holder for word, holder in prepared.sole_holders.items()}
    return replace(
        prepared, table=respelled(prepared.table), text=respelled(prepared.text), sole_holders=holders
    )


def extend(
    tokenizer: str, files: LanguageFiles, config: Config, out: Path, check_text: Iterable[str | Path] = ()
) -> Summary:
    base, code = load_unigram(tokenizer), files.language.code
    check_outputs([out / "tokenizer", out / "report"], [base.path, *files.timings, *files.text])
    config = config.changed(tokens={"reserve": [*reserved_by(base.path), *config.tokens.reserve]})
    files = files.keeping(config.tokens.reserve)
    others, prepared = other_words(files.language, as_paths(check_text)), _prepare(files, config)
    log.info(f"[grow] {files.language.name}, on {prepared.timing} timings")
    normalized, tally = _as_the_base_spells(prepared, base), Tally()
    warn_of_lost_characters(prepared.table.word_counts() + prepared.text.word_counts(), base.normalize, tally)
    if not check_text:
        warn_if_script_is_unchecked(files.language, others, base.tokens, tally)
    extension = Extender(
        base.tokens, base.can_be_token, normalized, config.growth, config.scores.iterations, base.uncovered()
    ).run()

    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("tokenizer", "report")}
        vocabulary = write_extended(base, extension.added, code, folders["tokenizer"], extension.uses)
        warn_if_short(config.size, len(vocabulary.tokens), tally)
        run = extension_run(out.resolve().name, tokenizer, files, config.shareable(), tally.warnings)
        made = Extended(base, prepared, normalized, extension, vocabulary, folders["tokenizer"])
        summary, details = summarize_extension(run, made, others, config.rule, config.growth)
        write_report(SavedReport(folders["report"], summary, details))
        publish(folders, out)
    return summary


def extend_vocabulary(
    tokenizer: str | Path,
    language: str,
    out: str | Path,
    *,
    timings: Paths = (),
    text: Paths = (),
    method: Literal["recipe", "search"] = "search",
    budget: int | None = None,
    size: int | None = None,
    exclude: Sequence[str] = (),
    reserve: Sequence[str] = (),
    objective: Objective = "cut",
    min_count: int | None = None,
    encoding: Encoding = "running",
    frame_ms: int = 80,
) -> dict[str, Any]:
    """Run `duplex-vocab extend`, and return its summary.json."""
    config = Config.of(
        method=method,
        budget=budget,
        size=size,
        tokens={"exclude": with_word_files(exclude, Path()), "reserve": list(reserve)},
        objective=objective,
        min_count=min_count,
        encoding=encoding,
        frame_ms=frame_ms,
    )
    return extend(str(tokenizer), LanguageFiles.of(language, timings, text), config, Path(out)).as_json()
