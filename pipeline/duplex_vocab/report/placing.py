"""What each way of placing tokens costs, and the training set that was written."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import add

from duplex_vocab.measure.placement import Moves
from duplex_vocab.report.document import Column, Items, Section, Table, Text
from duplex_vocab.report.summary import LanguageFigures, Summary

_TITLE = "What it costs to lose no token"
_COLUMNS = (
    Column("mode", "Mode"),
    Column("tokens_lost", "Tokens lost", "count"),
    Column("tokens_lost_rate", "Share", "rate"),
    Column("moved_rate", "Words moved", "rate"),
    Column("over_a_frame_rate", "By over a frame", "rate"),
    Column("furthest_ms", "Furthest, ms", "count"),
)
_MODES = Text(
    "With `overwrite`, as in Kyutai's trainer, the next word replaces what does not fit. With `shift`, later "
    "words wait. With `fit`, words move earlier or later, as little as possible. No one has measured whether "
    "shifted or fitted text trains the better model."
)


def _table(
    name: str, tokens: int, lost: Mapping[str, int], moves: Mapping[str, Moves], caption: str
) -> Table:
    rows = []
    for mode in ("overwrite", "shift", "fit"):
        own, gone = moves.get(mode, Moves()), lost.get(mode, 0)
        shares = [count / max(own.words, 1) for count in (own.moved, own.over_a_frame)]
        rows.append([mode, gone, gone / max(tokens, 1), *shares, own.furthest_ms])
    return Table(name, _COLUMNS, rows, caption)


def held_out_costs(name: str, languages: list[LanguageFigures]) -> Iterator[Section]:
    """Word tables and estimates keep no order of words, so they have no such figures."""
    if known := [each for each in languages if each.moves]:
        moves = {mode: reduce(add, (each.moves[mode] for each in known)) for mode in ("shift", "fit")}
        lost = {"overwrite": sum(each.overwrite.tokens_lost for each in known)}
        which = known[0].name if len(known) == 1 else f"{len(known)} languages together"
        caption = f"With the new vocabulary, on every held-out word of {which}."
        table = _table(name, sum(each.tokens for each in known), lost, moves, caption)
        yield Section("placing", _TITLE, [table, _MODES])


def placing_sections(summary: Summary) -> Iterator[Section]:
    if not (training := summary.training):
        yield from held_out_costs("placing", list(summary.languages.values()))
        return
    proof = training.proof
    caption = (
        f"On the main speaker's {proof.words:,} words in {proof.files:,} files, in chunks of "
        f"{proof.chunk_seconds:g} s. The files were written with `{proof.mode}`, then read back and replayed."
    )
    lost = {"overwrite": proof.tokens_lost_unmoved, proof.mode: proof.tokens_lost}
    yield Section("training", "The training set", [Items(list(training.lines()))])
    yield Section("placing", _TITLE, [_table("placing", proof.tokens, lost, proof.moves, caption), _MODES])
