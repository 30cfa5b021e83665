"""Adding one language to an existing tokenizer: a build on a frozen base."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from duplex_vocab.build import Build
from duplex_vocab.config import Config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Job, Runner
from duplex_vocab.core.files import Paths, as_paths, find_files
from duplex_vocab.core.store import Store, content_hash, file_sha256
from duplex_vocab.core.tally import QuietTally, drop_phrases
from duplex_vocab.corpora.model_files import reserved_by
from duplex_vocab.measure.cuts import Objective
from duplex_vocab.measure.language_data import LanguageFiles
from duplex_vocab.measure.prepared import Prepared
from duplex_vocab.measure.rule import Encoding
from duplex_vocab.measure.word_table import WordTable
from duplex_vocab.report.assemble import BuildRecord, file_terms
from duplex_vocab.report.summary import SourceTerms, Summary
from duplex_vocab.text.languages import Language
from duplex_vocab.text.words import is_word
from duplex_vocab.vocab.base import Base
from duplex_vocab.vocab.screening import with_word_files
from duplex_vocab.vocab.unigram import UnigramBase, load_unigram, warn_of_lost_characters
from duplex_vocab.vocab.vocabulary import load_facts, load_tokens

_BUILD_ONLY = ("manifests", "base", "align", "prune")


class Extension(Build):
    """Reads one language's files in place of manifests. Every later stage is the build's own."""

    def __init__(
        self,
        tokenizer: str,
        files: LanguageFiles,
        config: Config,
        name: str,
        runner: Runner,
        check_text: Iterable[str | Path] = (),
        allow_too_few: bool = False,
    ) -> None:
        """With `allow_too_few`, a language with too few words to split gets its standard characters."""
        self.tokenizer, self.frozen, self.code = tokenizer, load_unigram(tokenizer), files.language.code
        reserve = [*reserved_by(self.frozen.path), *config.tokens.reserve]
        config = config.changed(tokens={"reserve": reserve}, languages=[], base={"earlier": None})
        super().__init__(config, name, runner)
        self.files, self.allow_too_few = files.keeping(reserve), allow_too_few
        self.check_text = as_paths(check_text)
        self.normalized: dict[str, Path] = {}

    def fetch(self) -> None:
        find_files(self.check_text)  # a wrong path should fail before the work
        self.base = Base(frozen=self.frozen, block=self.code)

    def input_files(self) -> list[Path | None]:
        return [self.frozen.path, *self.files.timings, *self.files.text]

    def prepare(self) -> dict[str, Path]:
        self.languages = self.config.preparation.of_files(self.files, self.runner)
        if too_small := self.languages.too_small.get(self.code):
            self._accept_too_few(load_facts(too_small)["dropped"])
            return {}
        folder = self.languages.prepared[self.code]
        timing = load_facts(folder)["timing"]
        if self.files.timings and timing != "measured":
            least = self.config.timings.min_words
            self.tally.warn(f"Under {least:,} timed words pass the filters, so the timings are {timing}.")
        causes = [content_hash(folder), file_sha256(self.frozen.path)]
        job = Job("normalize", causes, partial(_normalize, folder, self.frozen))
        self.normalized = {self.code: job.run(self.runner.store)}
        self.tally.include({}, load_facts(self.normalized[self.code])["warnings"])
        return self.normalized

    def _accept_too_few(self, dropped: dict[str, int]) -> None:
        if not self.allow_too_few:
            raise InputError(
                f"Too few words in {self.code} to split into train, select and eval "
                f"(dropped: {', '.join(drop_phrases(dropped)) or 'none'})",
                "Check the language, or give more timings or text: at least a few dozen different lines.",
            )
        self.tally.warn(
            f"There is too little speech to grow on, so only the characters of {self.files.language.name} "
            "were added. Give more recordings, or spoken text with --text."
        )

    def terms(self) -> list[SourceTerms]:
        return file_terms(self.tokenizer, self.files)

    def record(self) -> BuildRecord:
        record = super().record()
        return replace(
            record,
            kind="extend",
            name=self.name,
            settings={key: value for key, value in record.settings.items() if key not in _BUILD_ONLY},
            normalized=self.normalized,
            check_text=self.check_text,
        )

    def finish(self) -> dict[str, Path | None]:
        """Run every stage, and give the outputs without publishing them."""
        for _ in self.stages():
            pass
        return self.outputs()


def _normalize(prepared_folder: Path, base: UnigramBase, folder: Path) -> None:
    """The words as the base's normalizer spells them, with a warning if it loses characters."""

    def respelled(table: WordTable) -> WordTable:
        spellings = zip(table.words, map(base.normalize, table.words), strict=True)
        return replace(table, words=[new if is_word(new) else old for old, new in spellings])

    prepared, tally = Prepared.load(prepared_folder), QuietTally()
    warn_of_lost_characters(prepared.table.word_counts() + prepared.text.word_counts(), base.normalize, tally)
    replace(
        prepared,
        table=respelled(prepared.table),
        text=respelled(prepared.text),
        sentences=respelled(prepared.sentences),
        recording_of={base.normalize(word): number for word, number in prepared.recording_of.items()},
        warnings=tally.warnings,
    ).save(folder)


def check_size(tokenizer: str, language: Language, config: Config) -> None:
    """Refuse a size that the base and the standard characters exceed, before any speech is read."""
    if config.size is not None:
        base, store = Base(frozen=load_unigram(tokenizer), block=language.code), Store()
        merged = base.merge(config.tokens).run(store)
        characters = base.add_characters(merged, [language.code], config.tokens.reserve).run(store)
        config.limit(len(base.required(load_tokens(characters), [language.code])))


def extend(
    tokenizer: str, files: LanguageFiles, config: Config, out: Path, check_text: Iterable[str | Path] = ()
) -> Summary:
    summary = Extension(tokenizer, files, config, out.resolve().name, Runner(Store()), check_text).run(out)
    assert summary is not None
    return summary


def _listed(strings: str | Path | Iterable[str | Path]) -> list[Any]:
    """One string is one entry, not a sequence of letters."""
    entries = [strings] if isinstance(strings, str | Path) else strings
    return [str(entry) if isinstance(entry, Path) else entry for entry in entries]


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
    exclude: str | Path | Sequence[str | Path] = (),
    reserve: str | Sequence[str] = (),
    objective: Objective | None = None,
    min_count: int | None = None,
    encoding: Encoding = "running",
    frame_ms: int = 80,
) -> dict[str, Any]:
    """Run `duplex-vocab extend`, and return its summary.json."""
    config = Config.of(
        method=method,
        budget=budget,
        size=size,
        tokens={"exclude": with_word_files(_listed(exclude), Path()), "reserve": _listed(reserve)},
        objective=objective,
        min_count=min_count,
        encoding=encoding,
        frame_ms=frame_ms,
    )
    return extend(str(tokenizer), LanguageFiles.of(language, timings, text), config, Path(out)).as_json()
