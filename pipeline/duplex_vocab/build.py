"""The stages of a build, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from duplex_vocab.config import Config, load_config
from duplex_vocab.core.errors import InputError
from duplex_vocab.core.executor import Runner
from duplex_vocab.core.publish import check_outputs, publish
from duplex_vocab.core.store import Store
from duplex_vocab.core.tally import Tally
from duplex_vocab.corpora.model_files import reserved_by
from duplex_vocab.report.summary import Summary, load_report
from duplex_vocab.stages import STAGES
from duplex_vocab.stages.align import align_corpora
from duplex_vocab.stages.base import add_characters, merge_base
from duplex_vocab.stages.export import export_tokenizer
from duplex_vocab.stages.fetch import chosen_sources, fetch_inputs
from duplex_vocab.stages.grow import grow_languages
from duplex_vocab.stages.prepare import prepare_languages
from duplex_vocab.stages.report import BuildSoFar
from duplex_vocab.stages.score import prune_vocabulary, score_vocabulary
from duplex_vocab.stages.sized import fill_vocabulary, select_tokens
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.sizing import warn_if_short
from duplex_vocab.vocab.vocabulary import load_facts


class Build:
    def __init__(self, config: Config, name: str, runner: Runner) -> None:
        if earlier := config.base.earlier:
            config = config.changed(tokens={"reserve": [*reserved_by(earlier), *config.tokens.reserve]})
        self.config, self.name, self.runner = config, name, runner
        self.sources = chosen_sources(config, name)
        # Each stage's folder, from `base` on.
        self.made: dict[str, Path] = {}
        self.report: BuildSoFar | None = None
        # The files that the build reads, from `fetch` on.
        self.read: list[Path] = []

    def stages(self) -> Iterator[str]:
        """Run the stages, yielding each one's name when it is done."""
        config, runner, made, tally = self.config, self.runner, self.made, Tally()
        inputs = fetch_inputs(config, self.sources, tally, offline=runner.dry)
        self.read = inputs.paths()
        yield "fetch"
        corpora = align_corpora(inputs.corpora, config, runner, tally)
        yield "align"
        languages = prepare_languages(corpora, config, runner, tally)
        yield "prepare"
        self.report = BuildSoFar(
            Path(self.name).stem, config, inputs, corpora, languages, made, tally.warnings
        )
        made["base"] = merge_base(inputs, config.tokens, runner)
        yield "base"
        prepared, codes = languages.prepared, [*languages.prepared, *languages.skipped]
        made["characters"] = add_characters(made["base"], codes, config.tokens.reserve, runner)
        yield "characters"
        if config.size is None:
            made["grow"] = grow_languages(prepared, made["base"], made["characters"], config, runner)
        else:
            made["grow"] = select_tokens(prepared, made["characters"], config, runner)
        yield "grow"
        made["score"] = score_vocabulary(prepared, made["base"], made["grow"], config, runner)
        yield "score"
        if config.size is None:
            made["prune"] = prune_vocabulary(prepared, made["grow"], made["score"], config, runner)
        else:
            made["prune"] = fill_vocabulary(made["characters"], made["grow"], made["score"], config, runner)
            warn_if_short(config.size, load_facts(made["prune"])["size"], tally)
        yield "prune"
        made["export"] = export_tokenizer(made["base"], made["prune"], runner)
        yield "export"
        self.pages = self.report.write(runner)
        yield "report"

    def run(self, out: Path, until: str = "report") -> Summary | None:
        """Build into `out`. Gives the summary so far, or None if `until` comes before any vocabulary."""
        if until not in STAGES:
            raise InputError(f"There is no stage {until!r}", f"Choose one of: {', '.join(STAGES)}.")
        outputs = [out / "tokenizer", out / "report"]
        check_outputs(outputs)  # a folder that cannot be written should fail before the work
        for stage in self.stages():
            if stage == "fetch":
                check_outputs(outputs, self.read)
            if stage == until:
                break
        if until == "report":
            publish({"tokenizer": self.made["export"], "report": self.pages}, out)
            return load_report(self.pages).summary
        if until == "export":
            publish({"tokenizer": self.made["export"]}, out)
        return self.report.summarize(self.report.measure(self.runner)) if self.report else None


def configure(config: str | Path, languages: Sequence[str] | None, method: str | None = None) -> Config:
    codes = [resolve_language(code).code for code in languages] if languages else None
    return load_config(config).changed(languages=codes, method=method)


def default_out(config: str | Path, method: str | None = None) -> Path:
    return Path("build") / (Path(config).stem + "-recipe" * (method == "recipe"))


def build_vocabulary(
    config: str | Path,
    out: str | Path | None = None,
    *,
    languages: Sequence[str] | None = None,
    workers: int = 1,
) -> dict[str, Any]:
    """Run `duplex-vocab build`, and return its summary.json."""
    build = Build(configure(config, languages), str(config), Runner(Store(), workers))
    summary = build.run(Path(out or default_out(config)))
    assert summary is not None
    return summary.as_json()
