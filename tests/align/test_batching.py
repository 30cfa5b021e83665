"""The GPU's retry, on the processor: a batch over a set size raises what CUDA would."""

import numpy as np
import pytest
import torch
from duplex_vocab.align.forcing import Batcher, frames_that_fit
from duplex_vocab.align.reference import median_filter
from hypothesis import given
from hypothesis import strategies as st
from whisper import timing

from duplex_vocab.align.chunks import Piece
from duplex_vocab.align.heads import SHIPPED_PROFILES
from duplex_vocab.align.methods import PreciseMethod
from duplex_vocab.align.transcript import Entry, Speller
from duplex_vocab.core.errors import InputError
from duplex_vocab.text.languages import resolve_language
from support.speech import aligner, tune


def run_with_room_for(most):
    engine, sizes = aligner("tiny", "precise", precision="float32"), []
    speller = Speller(engine.checkpoint, resolve_language("en"))
    method = PreciseMethod(engine.network, speller, SHIPPED_PROFILES["openai/whisper-tiny"])
    pieces = [Piece([Entry("la", True)] * (1 + n), tune(2 if n == 3 else 1).samples) for n in range(8)]

    def align(batch):
        sizes.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return method.align(batch)

    return Batcher(engine.network, 8, 1).run(pieces, method.encoder_frames, align), sizes


def test_a_batch_that_does_not_fit_is_halved_and_stays_so():
    (whole, whole_sizes), (halved, sizes) = run_with_room_for(99), run_with_room_for(3)
    assert (whole_sizes, sizes) == ([1, 7], [1, 7, 3, 3, 1])
    assert [len(timed.times) for timed in halved] == list(range(1, 9))
    for one, other in zip(whole, halved, strict=True):
        assert np.allclose(one.times, other.times, atol=0.001) and one.loss == pytest.approx(
            other.loss, abs=0.001
        )


def test_no_room_for_one_piece_says_what_to_do():
    with pytest.raises(InputError, match="smaller model"):
        run_with_room_for(0)


def test_batches_grow_with_free_memory():
    network = aligner("tiny", "reference").network
    assert (
        1
        == frames_that_fit(network, 8, 0)
        < frames_that_fit(network, 8, 2**28)
        < frames_that_fit(network, 8, 2**30)
    )


@given(st.integers(0, 2**31), st.integers(1, 30))
def test_the_median_filter_that_stays_on_the_device_is_whispers(seed, length):
    rows = torch.randn(2, 3, length, generator=torch.Generator().manual_seed(seed)).round(decimals=1)
    assert torch.equal(median_filter(rows), timing.median_filter(rows, 7))
