import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from duplex_vocab.align.layers import Int8Linear, attend, has_fast_int8
from duplex_vocab.core.errors import InputError
from support.speech import aligner

needs_int8 = pytest.mark.skipif(not has_fast_int8(), reason="needs an x86 processor with AVX2")


@needs_int8
@given(st.integers(0, 2**31), st.integers(1, 40), st.sampled_from([64, 384]), st.booleans(), st.booleans())
def test_int8_is_near_float32_at_every_position_however_loud(seed, positions, width, biased, gelu):
    random = torch.Generator().manual_seed(seed)
    weight = torch.randn(96, width, generator=random)
    bias = torch.randn(96, generator=random) if biased else None
    x = torch.randn(2, positions, width, generator=random) * torch.logspace(-2, 2, positions)[:, None]
    plain = functional.linear(x, weight, bias)
    error = Int8Linear(weight, bias)(x, gelu) - (functional.gelu(plain) if gelu else plain)
    assert (error.norm(dim=-1) < 0.03 * plain.norm(dim=-1)).all()


@needs_int8
def test_int8_holds_the_largest_products_and_silence():
    x = torch.tensor([1.0, -1.0, 0.0])[None, :, None].expand(1, 3, 64)
    assert Int8Linear(torch.ones(16, 64), None)(x)[0, :, 0].tolist() == pytest.approx([64, -64, 0], abs=0.01)


@given(st.integers(0, 2**31), st.sampled_from([1, 5]), st.booleans(), st.sampled_from([0.05, 1.0]))
def test_attention_in_bfloat16_is_near_torchs_in_float32(seed, length, is_own, sharpness):
    random, filled = torch.Generator().manual_seed(seed), (7 if length == 1 else length) if is_own else None
    query, keys, values = (torch.randn(2, 3, n, 64, generator=random).bfloat16() for n in (length, 40, 40))
    query *= sharpness
    plain = functional.scaled_dot_product_attention(
        query.float(),
        *(each[:, :, :filled].float() for each in (keys, values)),
        is_causal=is_own and length > 1,
        scale=1,
    )
    error = attend(query, keys, values, filled) - plain.transpose(1, 2).flatten(2)
    assert error.norm() < 0.03 * plain.norm()


def test_int8_is_refused_on_a_gpu():
    with pytest.raises(InputError, match="only on an x86 CPU"):
        aligner("tiny", "precise", precision="int8", device="cuda").of()
