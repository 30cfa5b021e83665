"""What goes into the vocabulary, what leaves it, and where each token lies."""

import base64
from collections import Counter

import pytest

from duplex_vocab.core.errors import InputError
from duplex_vocab.text.languages import resolve_language
from duplex_vocab.vocab.base import donor_strings, merge, read_base_model, read_donor, stand_in_model
from duplex_vocab.vocab.characters import character_tokens, rare_characters
from duplex_vocab.vocab.growth import Attempt, Growth, TargetSettings, spread_budget, with_characters
from duplex_vocab.vocab.scores import PruneSettings, pruning_rule
from duplex_vocab.vocab.vocabulary import CONTROL_TOKENS, Token, block_of
from support.helium import AWKWARD_PIECES, write_helium


def test_qwen3s_strings_and_tier_1_against_them(qwen3):
    left_out = Counter()
    pieces = donor_strings(read_donor(qwen3), left_out)
    assert left_out == {
        "broken_utf8": 1448,
        "same_after_nfc": 193,
        "inner_space": 316,
        "several_digits": 2,
        "reserved": 4,
    }
    counts = {
        code: len(character_tokens(resolve_language(code), set(pieces))) for code in ("ko", "en", "yue")
    }
    assert counts == {"ko": 2432, "en": 10, "yue": 6801 - 29}  # the notebook counts 29 that NFC merges
    stand_in = stand_in_model(pieces)
    assert (len(stand_in), stand_in[260].piece) == (32000, "▁")


def test_the_merge_keeps_every_id_and_shares_strings(tmp_path):
    model = read_base_model(write_helium(tmp_path))
    donor = [b" there", b" novel", "e\u0301x".encode(), "éx".encode(), b"\xed\x95", b"42", b"<s>", b"a b"]
    ranks = tmp_path / "donor.tiktoken"
    ranks.write_bytes(
        b"".join(b"%s %d\r\n" % (base64.b64encode(each), n) for n, each in enumerate([b" ", *donor]))
    )
    pieces = [token.piece for token in merge(model, donor_strings(read_donor(ranks), Counter()))]
    assert pieces[1000:] == [*CONTROL_TOKENS, "▁novel", "éx"]
    assert set(AWKWARD_PIECES) <= set(pieces[:1000])


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_a_wrong_base_model_is_refused(tmp_path, content):
    (tmp_path / "x.model").write_bytes(content)
    with pytest.raises(InputError, match="Helium"):
        read_base_model(tmp_path / "x.model")


def test_rare_characters_are_of_the_languages_scripts_and_seen_three_times():
    counts = {"똠똠": 1, "똠양": 1, "뷁": 2, "жжж": 9, "😀": 9}
    assert rare_characters(("Hang",), counts, {"양"}, 3) == ["똠"]


def test_a_tokens_unknown_characters_come_before_it():
    assert with_characters([("▁똠양", "word")], {"▁", "양"}) == [("똠", "character"), ("▁똠양", "word")]


@pytest.mark.parametrize(
    ("piece", "block"),
    [
        ("▁the", "latin"),
        ("▁7", "base"),
        ("ー", "base"),
        ("ा", "devanagari"),
        ("食べる", "kana"),
        ("日本", "han"),
        ("T恤", "mixed"),
        ("ሰ", "other"),
    ],
)
def test_blocks(piece, block):
    assert block_of(piece) == block


@pytest.mark.parametrize(
    ("piece", "origin", "expected"),
    [
        ("▁heretofore", "donor", "unused_donor_words"),
        ("▁heretofore", "base", None),
        ("▁heretofore", "word", None),
        ("▁привет", "donor", "scripts_without_text"),
        (".get", "donor", "code_pieces"),
        ("▁toString", "donor", "code_pieces"),
        ("▁!==", "donor", "code_pieces"),
        (");\n", "donor", "code_pieces"),
        ("========", "donor", "unused_symbol_runs"),
        ("——", "donor", "unused_symbol_runs"),
        ("❤️", "donor", "emoji"),
        ("▁é", "donor", "single_characters"),
        ("猫", "character", None),
        ("▁猫", "character", "unused_word_starts"),
        ("▁ね", "character", "scripts_without_text"),
    ],
)
def test_pruning_rules(piece, origin, expected):
    assert pruning_rule(Token(piece, origin=origin), ("Latn", "Hani"), PruneSettings()) == expected
    assert pruning_rule(Token(piece, origin=origin, uses=1), ("Latn", "Hani"), PruneSettings()) is None


@pytest.mark.parametrize(
    ("code", "floor", "target"), [("is", 0.001, 0.01), ("is", 0.02, 0.022), ("ko", 0.001, 0.003)]
)
def test_targets(code, floor, target):
    assert TargetSettings().for_floor(resolve_language(code), floor) == pytest.approx(target)


def straight(prefix, start, fall, size=10):
    attempt = Attempt(
        name="", tokens=size, cut_rate=0, stop="budget", curve=[(0, start), (size, start - size * fall)]
    )
    return Growth(additions=[(f"{prefix}{index}", "word") for index in range(size)], attempts=[attempt])


def test_a_budget_goes_where_it_prevents_most():
    growths = {
        "steep": straight("a", 0.2, 0.01),
        "high": straight("b", 0.5, 0.002),
        "stuck": straight("c", 0.9, 0),
    }
    assert spread_budget(growths, 12, "mean", {}) == {"steep": 10, "high": 2, "stuck": 0}
    assert spread_budget(growths, 12, "worst", {}) == {"steep": 2, "high": 10, "stuck": 0}
    assert spread_budget(growths, 12, "mean", {"high": 10}) == {"steep": 2, "high": 10, "stuck": 0}


def test_a_shared_token_is_paid_for_once():
    growths = {"first": straight("a", 0.2, 0.01, 3), "second": straight("a", 0.2, 0.005)}
    assert spread_budget(growths, 5, "mean", {}) == {"first": 3, "second": 5}
