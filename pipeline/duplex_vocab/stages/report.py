"""A build so far, as the assembler takes it."""

from dataclasses import dataclass
from pathlib import Path

from duplex_vocab.align.sources import whisper_for
from duplex_vocab.config import Config
from duplex_vocab.core.executor import Runner
from duplex_vocab.report.assemble import BuildRecord, bare_terms, corpus_terms, report_folder, summarize
from duplex_vocab.report.summary import AlignerUsed, Summary
from duplex_vocab.stages.fetch import Corpus, Inputs
from duplex_vocab.stages.prepare import Languages


@dataclass(frozen=True)
class BuildSoFar:
    name: str
    config: Config
    inputs: Inputs
    corpora: list[Corpus]
    languages: Languages
    stages: dict[str, Path]
    warnings: list[str]

    def record(self) -> BuildRecord:
        config, inputs = self.config, self.inputs
        settings = config.shareable()
        models = sorted(
            {whisper_for(each.source, config.align).name for each in self.corpora if each.timings}
        )
        aligner = AlignerUsed(
            model=settings["align"].get("model") or ", ".join(models), method=config.align.method
        )
        sources = corpus_terms(each.source for each in (inputs.model, inputs.donor, *self.corpora) if each)
        if inputs.earlier:
            sources.insert(
                0, bare_terms(f"an earlier build of {len(inputs.earlier.tokens):,} tokens", "tokenizer", [])
            )
        return BuildRecord(
            kind="build",
            name=self.name,
            settings=settings,
            rule=config.rule,
            growth=config.growth,
            sources=sources,
            warnings=self.warnings,
            prepared=self.languages.prepared,
            skipped=self.languages.skipped,
            stages=self.stages,
            own_tokenizer=inputs.model.files[0].path if inputs.model else None,
            aligner=aligner if models else None,
            references=self.languages.references,
        )

    def measure(self, runner: Runner) -> Runner:
        return runner

    def summarize(self, runner: Runner) -> Summary:
        return summarize(self.record(), runner)

    def write(self, runner: Runner) -> Path:
        return report_folder(self.record(), runner)
