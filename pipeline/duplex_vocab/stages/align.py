"""The align stage: word timings for every speech corpus."""

from dataclasses import replace

from duplex_vocab.align.running import finish
from duplex_vocab.align.sources import align_source, is_aligned, plan_parts
from duplex_vocab.config import Config
from duplex_vocab.core.executor import NotStored, Runner
from duplex_vocab.core.tally import Tally, log
from duplex_vocab.stages.fetch import Corpus


def align_corpora(corpora: list[Corpus], config: Config, runner: Runner, tally: Tally) -> list[Corpus]:
    speech = [corpus for corpus in corpora if corpus.source.role == "speech"]
    missing = sum(
        not is_aligned(corpus.source, corpus.files, config.align, runner.store) for corpus in speech
    )
    if missing and runner.dry:
        raise NotStored(missing, len(speech))
    if missing:
        log.info(f"[align] computing {missing} of {len(speech)}")
        sources = [
            plan_parts(corpus.source, corpus.files, config.align, runner.store, config.max_corrupt_share)
            for corpus in speech
        ]
        finish(sources, config.align, runner.store, runner.workers)

    def aligned(corpus: Corpus) -> Corpus:
        result = align_source(
            corpus.source,
            corpus.files,
            config.align,
            runner.store,
            runner.workers,
            config.max_corrupt_share,
            limit_is_set=config.filters.loss_limit is not None,
        )
        for warning in result.warnings:
            tally.warn(warning)
        return replace(corpus, timings=result.files, timings_hash=result.content_hash, dropped=result.dropped)

    return [aligned(corpus) if corpus.source.role == "speech" else corpus for corpus in corpora]
