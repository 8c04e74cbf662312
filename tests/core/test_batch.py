import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optk.batch import Example, Targets, micro_batches, pack
from samples import CPU

LENGTHS = st.lists(st.integers(1, 200), min_size=1, max_size=20)


def examples_of(lengths):
    runs = [np.arange(length) + 1000 * number for number, length in enumerate(lengths, 1)]
    return [Example(run, {"last": Targets(np.array([len(run) - 1]), run[-1:])}) for run in runs]


@pytest.mark.parametrize(("width", "filler"), [(768, 1 / 64), (128, 1 / 16)])
@given(lengths=LENGTHS)
def test_packing_loses_no_token_and_adds_little_filler(width, filler, lengths):
    batch, real = pack(examples_of(lengths), CPU, width), sum(lengths)
    assert batch.tokens[:real].equal(batch.positions[:real] + 1000 * (batch.sequences[:real] + 1))
    assert batch.tokens[batch.targets["last"].rows].equal(batch.targets["last"].labels)
    assert real <= len(batch.tokens) == batch.lengths.sum() <= real * (1 + filler)


@given(LENGTHS, st.integers(1, 600))
def test_micro_batches_keep_every_example_in_order_within_the_budget(lengths, budget):
    parts = [[len(e.tokens) for e in part] for part in micro_batches(examples_of(lengths), budget)]
    assert [length for part in parts for length in part] == lengths
    assert all(sum(part) <= budget or len(part) == 1 for part in parts)
