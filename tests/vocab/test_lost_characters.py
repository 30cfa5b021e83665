import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from duplex_vocab import extend_vocabulary
from duplex_vocab.core.tally import Tally
from duplex_vocab.vocab.unigram import warn_of_lost_characters
from support.misreads import CASES


def test_extend_tells_of_a_base_that_drops_the_non_joiner(tmp_path):
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0), ("▁", -2.0), ("a", -3.0), ("b", -3.0)], 0))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Nmt(), pre_tokenizers.Metaspace()
    tokenizer.save(str(base := tmp_path / "tokenizer.json"))
    summary = extend_vocabulary(base, "fa", tmp_path / "out", text=CASES / "languages/fa.txt", budget=60)
    assert any("U+200C zero width non-joiner" in warning for warning in summary["warnings"])


@pytest.mark.parametrize(
    ("word", "steps", "named"),
    [
        ("tiếng", [normalizers.NFD(), normalizers.StripAccents()], "U+0302"),
        ("ශ්\u200dරී", [normalizers.Nmt()], "U+200D"),
        ("Ｚｏｏｍ…", [normalizers.NFKC(), normalizers.Lowercase()], None),
        ("น้ำ", [normalizers.NFKC()], None),
    ],
)
def test_only_a_loss_is_told_of_and_not_another_form(word, steps, named):
    warn_of_lost_characters({word: 5, "so": 95}, normalizers.Sequence(steps).normalize_str, tally := Tally())
    assert [named in warning and "5.0%" in warning for warning in tally.warnings] == [True] * bool(named)
