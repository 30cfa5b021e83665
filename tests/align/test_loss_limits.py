from duplex_vocab.align.loss_limits import SHIPPED, LossLimit, find_limit, read_limits, save_limit
from duplex_vocab.align.methods import SHIPPED_PROFILES


def test_a_limit_calibrated_before_turbo_had_a_name_still_goes_first(tmp_path):
    turbo, path = "openai/whisper-large-v3-turbo", tmp_path / "limits.json"
    save_limit(path, LossLimit(model=f"{turbo}@261c6545", method="precise", language="en", loss_limit=7))
    save_limit(path, LossLimit(model=f"{turbo}@0123abcd", method="precise", language="ko", loss_limit=8))
    assert find_limit(turbo, "precise", "en", str(path)) == (7, [])
    assert find_limit(turbo, "precise", "ko", str(path))[0] != 8  # other weights


def test_limits_ship_for_exactly_the_models_whose_heads_do():
    assert {limit.model for limit in read_limits(SHIPPED) if limit.method == "precise"} == set(
        SHIPPED_PROFILES
    )
