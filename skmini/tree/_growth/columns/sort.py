"""Sorts inside kernels, where NumPy's sort cannot be called."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini.tree._model.tree import LOW_BITS

_FEW = 16  # a bucket of up to this many values is left to insertion


class Sorter(NamedTuple):
    """Scratch arrays for `sort_values`."""

    ordered: np.ndarray  # the values that were sorted last
    values_copy: np.ndarray  # of the range being distributed
    rows_copy: np.ndarray
    buckets: np.ndarray  # the bucket of each
    cursors: np.ndarray  # by bucket
    large: np.ndarray  # a stack of the starts and stops of buckets to distribute again


def make_sorter(n_values: int, scratch: np.ndarray | None = None) -> Sorter:
    """Allocate for up to `n_values` at a time, unless given the `scratch` of integers."""
    ordered, values_copy = np.empty((2, n_values))
    if scratch is None:
        scratch = np.empty((3, n_values + 1), np.int32)
    rows_copy, buckets, cursors = scratch
    large = np.empty((n_values // _FEW + 1, 2), np.int64)
    return Sorter(ordered, values_copy, rows_copy, buckets, cursors, large)


@subroutine
def sort_values(sorter: Sorter, values: np.ndarray, rows: np.ndarray, entries: np.ndarray) -> None:
    """Write the entries of some rows, ranked from 0 by their values. Infinity is missing.

    This is a bucket sort: the values go to as many buckets of equal width, and so again in each
    large bucket. That leaves each so near its place that insertion finishes the job.
    """
    ordered = sorter.ordered
    for at in range(len(values)):
        ordered[at], entries[at] = values[at], rows[at]
    sorter.large[0, 0], sorter.large[0, 1] = 0, len(values)
    n_large = signed(len(values) > _FEW)
    while n_large:
        n_large = _distribute(sorter, entries, n_large - 1)

    for last in range(1, len(values)):
        at, value, row = last, ordered[last], entries[last]
        while at and ordered[unsigned(at - 1)] > value:
            ordered[unsigned(at)] = ordered[unsigned(at - 1)]
            entries[unsigned(at)] = entries[unsigned(at - 1)]
            at -= 1
        ordered[unsigned(at)], entries[unsigned(at)] = value, row

    rank = 0
    for at in range(1, len(values)):
        rank += signed(ordered[at] != ordered[at - 1])
        entries[at] |= rank << LOW_BITS


@inline
def _distribute(sorter: Sorter, entries: np.ndarray, top: int) -> int:
    """Distribute the range on top of the stack, push its large buckets, and return the height."""
    _, values_copy, rows_copy, buckets, cursors, large = sorter
    start, stop = large[top, 0], large[top, 1]
    values, rows, n_values = sorter.ordered[start:stop], entries[start:stop], stop - start
    low, high, cursors[n_values] = np.inf, -np.inf, 0
    for at in range(n_values):
        values_copy[at], rows_copy[at], cursors[at] = values[at], rows[at], 0
        low = values[at] if values[at] < low else low
        high = values[at] if high < values[at] < np.inf else high
    shrink = 0.5 if high / 2 - low / 2 > 1 else 1.0  # so that no difference overflows
    width = high * shrink - low * shrink if high > low else 1.0
    for at in range(n_values):
        buckets[at] = n_values  # the missing have a bucket of their own
        if values_copy[at] < np.inf:
            buckets[at] = signed((values_copy[at] * shrink - low * shrink) / width * (n_values - 1))
        cursors[unsigned(buckets[at])] += 1

    place = 0
    for bucket in range(n_values + 1):
        size, cursors[bucket] = cursors[bucket], place
        if _FEW < size < n_values:  # values that all share a bucket are equal
            large[top, 0], large[top, 1] = start + place, start + place + size
            top += 1
        place += size
    for at in range(n_values):
        to = unsigned(cursors[unsigned(buckets[at])])
        values[to], rows[to] = values_copy[at], rows_copy[at]
        cursors[unsigned(buckets[at])] += 1
    return top
