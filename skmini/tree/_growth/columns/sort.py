"""Sorts inside kernels, where NumPy's sort cannot be called."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, signed, subroutine, unsigned
from skmini.tree._growth.records import RANK_SHIFT

_FEW = 16  # a bucket of up to this many values is left to insertion


class Sorter(NamedTuple):
    """Scratch arrays for `sort_values`."""

    ordered: np.ndarray  # the values that were sorted last
    hand: np.ndarray  # the values being dealt
    hand_rows: np.ndarray
    buckets: np.ndarray  # the bucket of each
    cursors: np.ndarray  # by bucket
    crowded: np.ndarray  # a stack of the starts and stops of buckets to deal again


def make_sorter(n_values: int) -> Sorter:
    """Allocate for up to `n_values` at a time."""
    ordered, hand = np.empty((2, n_values))
    hand_rows, buckets, cursors = np.empty((3, n_values + 1), np.int64)
    crowded = np.empty((n_values // _FEW + 1, 2), np.int64)
    return Sorter(ordered, hand, hand_rows, buckets, cursors, crowded)


@subroutine
def sort_values(sorter: Sorter, values: np.ndarray, rows: np.ndarray, entries: np.ndarray) -> None:
    """Write the entries of some rows, ranked from 0 by their values. Infinity is missing.

    The values are dealt into as many buckets of equal width, and those of a crowded bucket are
    dealt again. That leaves each so near its place that insertion finishes the job.
    """
    ordered = sorter.ordered
    for at in range(len(values)):
        ordered[at], entries[at] = values[at], rows[at]
    sorter.crowded[0, 0], sorter.crowded[0, 1] = 0, len(values)
    n_crowded = signed(len(values) > _FEW)
    while n_crowded:
        n_crowded = _deal(sorter, entries, n_crowded - 1)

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
        entries[at] |= rank << RANK_SHIFT


@inline
def _deal(sorter: Sorter, entries: np.ndarray, top: int) -> int:
    """Deal the range at the top of the stack, push its crowded buckets, and return the height."""
    _, hand, hand_rows, buckets, cursors, crowded = sorter
    start, stop = crowded[top, 0], crowded[top, 1]
    values, rows, n_values = sorter.ordered[start:stop], entries[start:stop], stop - start
    low, high, cursors[n_values] = np.inf, -np.inf, 0
    for at in range(n_values):
        hand[at], hand_rows[at], cursors[at] = values[at], rows[at], 0
        low = values[at] if values[at] < low else low
        high = values[at] if high < values[at] < np.inf else high
    shrink = 0.5 if high / 2 - low / 2 > 1 else 1.0  # so that no difference overflows
    width = high * shrink - low * shrink if high > low else 1.0
    for at in range(n_values):
        buckets[at] = n_values  # the missing have a bucket of their own
        if hand[at] < np.inf:
            buckets[at] = signed((hand[at] * shrink - low * shrink) / width * (n_values - 1))
        cursors[unsigned(buckets[at])] += 1

    place = 0
    for bucket in range(n_values + 1):
        size, cursors[bucket] = cursors[bucket], place
        if _FEW < size < n_values:  # values that all share a bucket are equal
            crowded[top, 0], crowded[top, 1] = start + place, start + place + size
            top += 1
        place += size
    for at in range(n_values):
        to = unsigned(cursors[unsigned(buckets[at])])
        values[to], rows[to] = hand[at], hand_rows[at]
        cursors[unsigned(buckets[at])] += 1
    return top
