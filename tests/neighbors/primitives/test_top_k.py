"""Selecting and bounding the k least, against a full sort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skmini._core.csr import counts_to_indptr
from skmini._core.jit import kernel
from skmini.neighbors._primitives.rows import sample_of
from skmini.neighbors._primitives.top_k import (
    Neighbors,
    kth_bound,
    new_buckets,
    new_heaps,
    push,
    select,
)

ORDERS = {
    "random": lambda rng, size: rng.normal(size=size),
    "rising": lambda rng, size: np.arange(size, dtype=float),
    "falling": lambda rng, size: -np.arange(size, dtype=float),
    "ties": lambda rng, size: rng.integers(4, size=size).astype(float),
    "infinite": lambda rng, size: rng.choice([-np.inf, 0, 5e-324, np.inf], size),
    "equal": lambda rng, size: np.zeros(size),
}
SIZES = [0, 1, 15, 16, 17, 48, 49, 0, 700]


@kernel
def bound(values, k, buckets):
    return kth_bound(values, 0, len(values), k, buckets)


@kernel
def push_all(heaps, k, values):
    for value in values:
        push(heaps, 0, k, value)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("k", [1, 16, 49, 400, 999])
def test_select_keeps_the_k_least_and_their_ties(order, k):
    rng = np.random.default_rng(k)
    runs = [ORDERS[order](rng, size) for size in SIZES]
    values = np.concatenate(runs)
    indices = np.arange(len(values), dtype=np.int32)
    indptr, distances, rows = select(Neighbors(counts_to_indptr(SIZES), values.copy(), indices), k)
    expected = [run[run <= run[:k].max(initial=-np.inf)] for run in map(np.sort, runs)]
    assert_array_equal(np.diff(indptr), list(map(len, expected)))
    assert_array_equal(distances, np.concatenate(expected))
    assert_array_equal(distances, values[rows])
    assert len(set(rows)) == len(rows)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("k", [1, 5, 60, 401])
def test_bounds_on_the_kth_value(order, k):
    values = ORDERS[order](np.random.default_rng(k), 2003)
    ranked, heaps = np.sort(values), new_heaps(k)
    assert ranked[k - 1] <= bound(values, k, new_buckets(k)) <= ranked[2 * k + 8]
    push_all(heaps, k, values)
    assert heaps[0, 0] == ranked[k - 1]


@pytest.mark.parametrize("size", [1, 64, 999, 1000, 1001])
def test_a_sample_repeats_nothing(size):
    sample = sample_of(np.arange(1000), size)
    assert len(set(sample)) == len(sample) == min(size, 1000)
