"""One language's page."""

from collections.abc import Iterator

from duplex_vocab.report import wording
from duplex_vocab.report.answers import one_verdict, split_sentence
from duplex_vocab.report.cautions import language_notices
from duplex_vocab.report.charts import curve_chart, histogram_chart
from duplex_vocab.report.document import (
    Block,
    Column,
    Figure,
    Items,
    Notice,
    Page,
    Section,
    Table,
    Text,
    Tiles,
    cell_text,
    counted,
    rate,
)
from duplex_vocab.report.examples import examples_figure
from duplex_vocab.report.loss import loss_of, rate_before, verdict
from duplex_vocab.report.placing import held_out_costs
from duplex_vocab.report.review import review_section
from duplex_vocab.report.summary import LanguageDetails, LanguageFigures, Summary, When
from duplex_vocab.report.wording import RATE_COLUMNS, spaced

_FEW_GROUPS = 5
_COUNT_COLUMNS = (
    Column("words", "Words", "count"),
    Column("cut", "Cut", "count"),
    Column("rate", "Rate", "rate"),
    Column("interval", "95% interval", "interval"),
    Column("floor", "Floor", "rate"),
)


def _lead(figures: LanguageFigures, summary: Summary) -> Iterator[Block]:
    raw, loss = summary.raw, loss_of([figures], summary.raw)
    tiles = [
        (rate(now), f"{name} rate, from {rate(rate_before(figures, name == 'raw'))} before")
        for name, now in (("cut", figures.cut_rate), ("raw", figures.raw_cut_rate))
    ]
    tiles.append((rate(figures.left_out_share), "of the words left out of the cut rate"))
    grown = figures.tiers.words + figures.tiers.subwords
    tiles.append((f"{grown:,}", f"words and subwords added, and {figures.tiers.characters:,} characters"))
    if loss and figures.timing == "measured":
        headline, facts = one_verdict(figures, raw)
        yield Notice(
            verdict(figures, raw).tone, f"Good enough? {headline}", f"{facts} {split_sentence(loss)}"
        )
    yield from language_notices(figures, summary)
    yield Tiles(tiles)
    yield Text(wording.before_meaning(summary))


def _result(figures: LanguageFigures) -> Iterator[Block]:
    keys = ("words", "cut", "cut_rate", "interval", "floor")
    rows = [
        [name, *(getattr(figures, prefix + key) for key in keys)]
        for name, prefix in (("cut", ""), ("raw", "raw_"))
    ]
    caption = f"On `eval`, by the exported tokenizer. The filters leave out {rate(figures.left_out_share)}."
    yield Table("counts", [Column("rule", "Rule"), *_COUNT_COLUMNS], rows, caption)
    lost = figures.overwrite
    facts = [
        f"A word takes {cell_text(figures.tokens_per_word, 'decimal')} tokens on average. A trainer that "
        f"overwrites loses {counted(lost.tokens_lost, 'token')} ({rate(lost.tokens_lost_rate)}).",
        f"{rate(figures.byte_fragment_rate)} of the tokens are byte fragments, and "
        f"{rate(figures.unknown_rate)} the unknown token.",
        f"{counted(figures.training_words, 'word')} of speech and text to train on. "
        f"Split {wording.SPLITS.get(figures.split_by, figures.split_by)}.",
    ]
    if figures.timing == "measured":
        few = ", which is few" * (figures.groups < _FEW_GROUPS)
        facts.append(
            f"{counted(figures.timed_words, 'timed word')} pass the filters, in all splits. "
            f"The interval rests on {counted(figures.groups, 'group')} of held-out words{few}."
        )
    elif figures.sampling_interval not in (None, figures.interval):
        facts.append(
            f"Sampling alone gives an interval of {cell_text(figures.sampling_interval, 'interval')}."
        )
    yield Items(facts)
    if encodings := figures.encodings:
        rows = [
            [name, each.cut_rate, each.raw_cut_rate, figures.left_out_share]
            for name, each in encodings.items()
        ]
        caption = "By how a trainer encodes text without spaces."
        yield Table("encodings", [Column("encoding", "Encoding"), *RATE_COLUMNS], rows, caption)
    if figures.references:
        columns = [*RATE_COLUMNS, _COUNT_COLUMNS[3], _COUNT_COLUMNS[4], _COUNT_COLUMNS[0]]
        rows = [[name, *(getattr(each, c.key) for c in columns)] for name, each in figures.references.items()]
        caption = "On corpora that were only measured, never grown on."
        yield Table("references", [Column("corpus", "Corpus"), *columns], rows, caption)


def _stages(figures: LanguageFigures, summary: Summary) -> Iterator[Block]:
    columns = [
        Column("stage", "Stage"),
        RATE_COLUMNS[0]._replace(bar=True),
        *RATE_COLUMNS[1:],
        Column("select_rate", f"{'Raw on' if summary.raw else 'On'} select", "rate"),
    ]
    others = (figures.raw_stages, figures.select.stages)
    rows = [
        [stage, value, others[0][stage], figures.left_out_share, others[1][stage]]
        for stage, value in figures.stages.items()
    ]
    first = "`base` has the donor's tokens too. From it" if summary.kind == "build" else "From `characters`"
    yield Table("stages", columns, rows, f"On `eval`. {first} to `grow`, a word takes its fewest tokens.")
    if figures.miss_reason and figures.timing == "measured":
        yield Text(
            f"On `select` it is over its target of {rate(figures.select.target)}. {figures.miss_reason}"
        )
    if repair := figures.repair:
        done = " and ".join(f"{count:,} {how}" for how, count in repair.items())
        yield Text(f"Tokens taken after scoring, to win back the target or to spend the budget: {done}.")


def _growth(figures: LanguageFigures, raw: bool) -> Iterator[Block]:
    attempts, select = figures.attempts, figures.select
    name = f"{'raw' if raw else 'cut'} rate on select"
    if not any(attempt.tokens and attempt.curve for attempt in attempts):
        why = wording.STOPS[attempts[0].stop] if attempts else "nothing was tried"
        yield Text(f"Growth ended with no token beyond those that it was given: {why}.")
        return
    columns = [
        Column("method", "Method"),
        Column("tokens", "Tokens", "count"),
        Column("rate", "Rate", "rate"),
    ]
    curves = {attempt.name: attempt.curve for attempt in attempts if attempt.curve}
    points = [[method, *point] for method, curve in curves.items() for point in curve]
    yield Figure(
        curve_chart(curves, select.target, select.floor, name),
        "Each word at its fewest tokens. Tokens of other languages can make its ends differ from the stages. "
        "Both axes are logarithmic away from zero.",
        Table("curves", columns, points, f"The {name}, at each size", "folded"),
    )
    rows = [
        [
            each.name,
            each.tokens,
            each.cut_rate,
            wording.STOPS[each.stop],
            "no" if index else "yes",
        ]
        for index, each in enumerate(attempts)
    ]
    yield Table("attempts", [*columns, Column("stop", "Stopped as"), Column("kept", "Kept")], rows)


def _frames(details: LanguageDetails) -> Iterator[Block]:
    counts = [details.frames_available, details.tokens_needed["before"], details.tokens_needed["after"]]
    last = len(counts[0]) - 1
    columns = [
        Column("number", "Number"),
        Column("words_with_frames", "Words with so many frames", "count"),
        Column("words_with_tokens_before", "With so many tokens before", "count"),
        Column("words_with_tokens_after", "After", "count"),
    ]
    rows = [
        [f"{number}{' or more' * (number == last)}", *row]
        for number, row in enumerate(zip(*counts, strict=True))
    ]
    yield Figure(
        histogram_chart(*counts),
        "Words of `eval` that pass the filters. The further the tokens lie to the left of the frames, the "
        "fewer words are cut. A word with no frame is cut by any vocabulary.",
        Table("frames", columns, rows, "Words of `eval` by their frames and their tokens", "folded"),
    )


def _most_cut(details: LanguageDetails) -> Iterator[Section]:
    columns = [
        Column("word", "Word", "word"),
        Column("count", "Count", "count"),
        Column("cut_before", "Cut before", "count"),
        Column("cut_after", "Cut after", "count"),
        Column("tokens_before", "Tokens before", "tokens"),
        Column("tokens_after", "Tokens after", "tokens"),
    ]
    titles: dict[When, str] = {"before": "Cut most often before", "after": "Still cut most often"}
    for when, title in titles.items():
        rows = [[getattr(entry, column.key) for column in columns] for entry in details.most_cut[when]]
        key = f"most_cut_{when}"
        yield Section(key, title, [Table(key, columns, rows) if rows else Text("No word.")], half=True)


def _examples(
    code: str, figures: LanguageFigures, details: LanguageDetails, frame_ms: int
) -> Iterator[Block]:
    if details.examples:
        yield Text(
            "The first stretches of `eval` with a cut before, mended or not, as a trainer places them."
        )
        yield examples_figure(details.examples, code, frame_ms)
    elif figures.timing == "measured":
        yield Text("None: no stretch that was saved has a cut, or the timings came as a table of words.")
    else:
        yield Text("None: estimated timings have no real speech to show.")


def _added(figures: LanguageFigures, details: LanguageDetails | None) -> Iterator[Block]:
    tiers, rare = figures.tiers, figures.rare_token_share
    yield Text(
        f"{counted(tiers.characters, 'standard character')}, {counted(tiers.words, 'whole word')} and "
        f"{counted(tiers.subwords, 'subword')}."
        + f" Training uses {rate(rare)} of the words and subwords under ten times." * (rare is not None)
        + " The tokenizer's `vocab.tsv` lists every token."
    )
    if details and details.added:
        columns = [
            Column("token", "Token", "tokens"),
            Column("count", "Uses", "count"),
            Column("origin", "Kind"),
        ]
        rows = [[[entry.token], entry.count, entry.origin] for entry in details.added]
        yield Table("added", columns, rows, "The commonest, with their uses in training.", "cloud")


def _dropped(figures: LanguageFigures, summary: Summary) -> Iterator[Block]:
    meanings = wording.drop_meanings(summary)
    columns = [Column("reason", "What"), Column("count", "Count", "count"), Column("meaning", "Why")]
    rows = [[spaced(reason), count, meanings.get(reason)] for reason, count in figures.dropped.items()]
    yield Table("dropped", columns, rows, "In all splits.") if rows else Text("Nothing was dropped.")


def _sources(code: str, summary: Summary) -> str:
    named = (
        f"{source.name} ({source.role}{', non-commercial' * source.noncommercial})"
        for source in summary.sources
        if code in source.languages
    )
    return ", ".join(dict.fromkeys(named))


def language_page(code: str, summary: Summary, details: LanguageDetails | None) -> Page:
    figures, raw = summary.languages[code], summary.raw
    about = f"Script {figures.script}, {figures.timing} timings. Sources: {_sources(code, summary)}."
    if figures.encoding != summary.encoding:
        about += " There is no running text, so its words are encoded one by one."
    sections = [
        Section("result", "Result", [*_result(figures)], half=True),
        Section("stages", "Cut rate by stage", [*_stages(figures, summary)], half=True),
        Section("growth", "Cut rate against tokens added", [*_growth(figures, raw)], half=True),
    ]
    if details:
        sections += [
            Section("frames", "Frames available against tokens needed", [*_frames(details)], half=True),
            Section("examples", "On the frame grid", [*_examples(code, figures, details, summary.frame_ms)]),
            *_most_cut(details),
            *review_section(details),
        ]
    sections += [
        *held_out_costs("language_placing", [figures]),
        Section("added", "Tokens added", [*_added(figures, details)]),
        Section("dropped", "What the filters dropped", [*_dropped(figures, summary)]),
    ]
    lead: list[Block] = [Text(about), *_lead(figures, summary)]
    labels = {"timing": figures.timing, "stand_in": summary.stand_in}
    return Page(f"{figures.name} ({code})", lead, sections, code, labels)
