"""The added tokens that a person should read before training."""

from collections.abc import Iterator, Mapping

from duplex_vocab.report.document import Block, Column, Link, Section, Table, Text
from duplex_vocab.report.summary import LanguageDetails, Summary

_TITLE = "Tokens to review"
_KINDS = {
    "likely_names": "Likely names",
    "rare": "Rare in training",
    "near_duplicates": "Differ only in case or punctuation",
}
_REFUSE = "To refuse a token, give it to `--exclude`, or to `exclude` under `[tokens]` in the config."
_FIRST, _UNFOLDED_ROWS = 8, 9


def review_overview(summary: Summary, details: Mapping[str, LanguageDetails]) -> Iterator[Section]:
    reviews = {
        code: each.review for code, each in details.items() if each.review and code in summary.languages
    }
    rows = [
        [
            Link(summary.languages[code].name, code),
            _KINDS[kind],
            found.total,
            [piece for piece, _ in found.tokens[:_FIRST]],
        ]
        for code, review in reviews.items()
        for kind, found in review
        if found.total
    ]
    columns = [
        Column("name", "Language"),
        Column("kind", "Why"),
        Column("total", "Tokens", "count"),
        Column("first", "The first of them", "tokens"),
    ]
    if rows:
        caption = "The lists by language. Each language's page has more of them."
        table = Table("review", columns, rows, caption, "folded" if len(rows) > _UNFOLDED_ROWS else "plain")
        yield Section(
            "review",
            _TITLE,
            [Text(f"A trained model keeps its tokens, so read these first. {_REFUSE}"), table],
        )
    elif reviews:
        yield Section(
            "review", _TITLE, [Text("No added token looks like a name, is rare, or repeats another.")]
        )


def review_section(details: LanguageDetails) -> Iterator[Section]:
    columns = [Column("token", "Token", "tokens"), Column("count", "Uses", "count")]
    tables: list[Block] = [
        Table(kind, columns, [[[piece], uses] for piece, uses in found.tokens], caption, "cloud")
        for kind, found in details.review or ()
        if found.total
        for caption in [
            f"{_KINDS[kind]}: {len(found.tokens):,} of {found.total:,}, with their uses in training."
        ]
    ]
    if tables:
        yield Section("review", _TITLE, [Text(_REFUSE), *tables])
