"""What a build would fetch and compute, found without downloading or computing."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from duplex_vocab.build import Build
from duplex_vocab.core.executor import NotStored
from duplex_vocab.corpora.fetch import Planned, plan
from duplex_vocab.corpora.gathering import is_at_hand, tokenizer_source
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.report.formatting import table_lines


def _size(files: list[Planned]) -> str:
    known = [file.size for file in files if file.size is not None]
    if not known:
        return "unknown" if files else "0 MB"
    size = f"{sum(known) / 1e9:,.1f} GB" if sum(known) >= 1e9 else f"{sum(known) / 1e6:,.1f} MB"
    return size if len(known) == len(files) else f"{size} and {len(files) - len(known):,} of unknown size"


def plan_lines(build: Build, stages: Sequence[str]) -> Iterator[str]:
    base, corpora = build.config.base, build.config.sources(build.name)
    model, *donors = map(tokenizer_source, [base.model, *base.donors])
    plans: dict[Source, list[Planned]] = {source: plan(source) for source in [model, *donors, *corpora]}
    spoken = {
        source.language for source in corpora if not (source.written or source.reference or source.optional)
    }
    if build.config.always_use_written:
        spoken.clear()
    donor = sorted(donors, key=lambda source: not is_at_hand(source))[:1]
    sources = [
        *([] if base.earlier else [model]),
        *donor,
        *(each for each in corpora if not (each.written and each.language in spoken)),
    ]

    rows = [["source", "language", "role", "files", "size", "state"]]
    for source in sources:
        states = Counter(file.state for file in plans[source])
        state = ", ".join(name if len(states) == 1 else f"{count} {name}" for name, count in states.items())
        if source.optional:
            state += " (optional)"
        if source.written:
            state += " (written text)"
        rows.append(
            [
                source.name,
                source.language or "",
                source.role,
                str(len(plans[source])),
                _size(plans[source]),
                state,
            ]
        )
    yield from table_lines(rows, right={3, 4})
    downloads = [file for source in sources for file in plans[source] if file.state == "download"]
    codes = sorted({str(source.language) for source in corpora if not source.reference})
    yield "\n" + textwrap.fill(f"{len(codes):,} languages: {' '.join(codes)}", break_on_hyphens=False)
    yield f"\nTo download: {len(downloads):,} files or patterns, {_size(downloads)}.\n"

    needed = [each for each in sources if not each.optional and not (each is model and base.allow_stand_in)]
    states_of_stages = dict.fromkeys(stages, "to compute")
    if all(map(is_at_hand, needed)):
        running = build.stages()
        try:
            for stage in stages:
                next(running)
                states_of_stages[stage] = "cached"
        except NotStored as work:
            states_of_stages[stage] = f"to compute ({work.missing} of {work.total} parts)"
    yield from table_lines([["stage", "state"], *map(list, states_of_stages.items())])
