"""The GPU's retry, on the processor: a batch over a set size raises what CUDA would."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from whisper import timing

from duplex_vocab.align.chunks import Chunk
from duplex_vocab.align.methods import median_filter
from duplex_vocab.align.network import Batcher, frames_that_fit
from duplex_vocab.align.transcript import Entry
from support.speech import aligner, tune


def run_with_room_for(most):
    method, sizes = aligner("tiny", precision="float32").of().precise, []
    sounds = [tune(2 if n == 3 else 1).samples for n in range(8)]
    chunks = [Chunk(each, [(0, len(each))], [Entry("la", True)] * (1 + n)) for n, each in enumerate(sounds)]

    def align(batch):
        sizes.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return method.align(batch)

    return Batcher(method.network, 8, 1).run(chunks, method.frames, align), sizes


def test_a_batch_that_does_not_fit_is_halved_and_stays_so():
    (whole, whole_sizes), (halved, sizes) = run_with_room_for(99), run_with_room_for(3)
    assert (whole_sizes, sizes) == ([1, 7], [1, 7, 3, 3, 1])
    assert [len(timed.times) for timed in halved] == list(range(1, 9))
    for one, other in zip(whole, halved, strict=True):
        assert np.allclose(one.times, other.times, atol=0.001) and one.loss == pytest.approx(
            other.loss, abs=0.001
        )


def test_no_room_for_one_chunk_ends_the_retries():
    with pytest.raises(torch.OutOfMemoryError):
        run_with_room_for(0)


def test_batches_grow_with_free_memory():
    network = aligner("tiny", "reference").of().network
    assert (
        1
        == frames_that_fit(network, 8, 0)
        < frames_that_fit(network, 8, 2**26)
        < frames_that_fit(network, 8, 2**30)
    )


@given(st.integers(0, 2**31), st.integers(1, 30))
def test_the_median_filter_that_stays_on_the_device_is_whispers(seed, length):
    rows = torch.randn(2, 3, length, generator=torch.Generator().manual_seed(seed)).round(decimals=1)
    assert torch.equal(median_filter(rows), timing.median_filter(rows, 7))
