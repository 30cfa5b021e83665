"""What a build would fetch and compute, found without downloading or computing."""

from collections import Counter
from collections.abc import Iterator

from duplex_vocab.build import Build
from duplex_vocab.core.executor import NotStored
from duplex_vocab.corpora.fetch import Planned, plan
from duplex_vocab.corpora.manifest import Source
from duplex_vocab.report.console import table_lines
from duplex_vocab.stages import STAGES
from duplex_vocab.stages.fetch import is_at_hand, tokenizer_source


def _size(files: list[Planned]) -> str:
    known = [file.size for file in files if file.size is not None]
    if not known:
        return "unknown" if files else "0 MB"
    return f"{'' if len(known) == len(files) else 'over '}{sum(known) / 1e6:,.1f} MB"


def plan_lines(build: Build, until: str) -> Iterator[str]:
    base = build.config.base
    model, *donors = map(tokenizer_source, [base.model, *base.donors])
    plans: dict[Source, list[Planned]] = {source: plan(source) for source in [model, *donors, *build.sources]}
    spoken = {
        source.language
        for source in build.sources
        if not (source.written or source.reference or source.optional)
    }
    if build.config.always_use_written:
        spoken.clear()
    donor = sorted(donors, key=lambda source: not is_at_hand(source))[:1]
    sources = [
        *([] if base.earlier else [model]),
        *donor,
        *(each for each in build.sources if not (each.written and each.language in spoken)),
    ]

    rows = [["source", "language", "role", "files", "size", "state"]]
    for source in sources:
        states = Counter(file.state for file in plans[source])
        state = ", ".join(name if len(states) == 1 else f"{count} {name}" for name, count in states.items())
        state += " (optional)" * source.optional + " (written text)" * source.written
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
    yield f"\nTo download: {len(downloads):,} files or patterns, {_size(downloads)}.\n"

    needed = [each for each in sources if not each.optional and not (each is model and base.allow_stand_in)]
    states_of_stages = _stage_states(build) if all(map(is_at_hand, needed)) else {}
    rows = [[stage, states_of_stages.get(stage, "to compute")] for stage in STAGES[: STAGES.index(until) + 1]]
    yield from table_lines([["stage", "state"], *rows])


def _stage_states(build: Build) -> dict[str, str]:
    states = {}
    try:
        for stage in build.stages():
            states[stage] = "cached"
    except NotStored as work:
        states[STAGES[len(states)]] = f"to compute ({work.missing} of {work.total} parts)"
    return states
