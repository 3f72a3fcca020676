"""Picks each query's k nearest among its candidates, keeping every tie at the k-th distance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel, masks, subroutine, unsigned
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH

_SHORT = 3 * WIDTH  # a bit for each entry of a run this long fits one integer
_MOST_PENDING = 64


class Neighbors(NamedTuple):
    """Training rows for a batch of queries: query i has the entries offsets[i]:offsets[i + 1]."""

    offsets: np.ndarray
    distances: np.ndarray  # or, for candidates, the scores that stand for them
    rows: np.ndarray  # int32


#: Positions in a batch of queries, each once, with their rows.
Found = Iterator[tuple[np.ndarray, Neighbors]]


class Slack(NamedTuple):
    """A row is a candidate if its score is at most `factor * (the k-th score) + margin`."""

    factor: float = 1.0
    margin: float = 0.0


def select(candidates: Neighbors, k: int) -> Neighbors:
    """Keep each query's k nearest candidates and their ties, nearest first, in the same arrays."""
    offsets, distances, rows = candidates
    scratch = np.empty(_MOST_PENDING, np.intp), np.empty(_SHORT), np.empty(_SHORT, np.int32)
    end = _select(offsets, distances, rows, k, *scratch)
    return Neighbors(offsets, distances[:end], rows[:end])


@kernel
def _select(
    offsets: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    k: int,
    pending: np.ndarray,
    run_distances: np.ndarray,
    run_rows: np.ndarray,
) -> int:
    """Quicksort each query's entries as far as the k-th, close the gaps, and return the new end.

    Entries before `low` are sorted, and those up to `high` are less than all that follow, so no
    tie spans either. `pending` holds the earlier values of `high`; forgetting one only costs time.
    A short run is sorted by counting, for each entry, those that are less, which needs no branch.
    """
    start = end = 0
    for query in range(len(offsets) - 1):
        low, stop, depth = start, offsets[query + 1], 0
        high = stop
        while low < stop and low - start < k:
            size = high - low
            if size > _SHORT:
                # A median of three, from places that no order of the rows is likely to spoil.
                a = distances[low + size * 5 // 23]
                b, c = distances[low + size * 11 // 23], distances[low + size * 19 // 23]
                a, b = (a, b) if a < b else (b, a)
                pivot = a if c < a else b if c > b else c
                split = _partition(distances, rows, low, high, pivot)
                if split > low:
                    pending[depth], high = high, split
                    depth += depth < len(pending) - 1
                else:  # the pivot is the least, and may have countless ties
                    above = np.nextafter(pivot, np.inf)
                    low = _partition(distances, rows, low, high, above) if above > pivot else high
            else:
                for at in range(size):
                    run_distances[at], run_rows[at] = distances[low + at], rows[low + at]
                present, free = (1 << size) - 1, -1
                for at in range(size):
                    distance, less = run_distances[at], 0
                    for first in range(0, size, WIDTH):
                        less |= lanes.below(lanes.load(run_distances, first), distance) << first
                    place = masks.popcount(less & present)
                    place += masks.trailing_zeros(free >> place)  # after the equal ones so far
                    free ^= 1 << place
                    distances[unsigned(low + place)] = distance
                    rows[unsigned(low + place)] = run_rows[at]
                low = high
            if low == high and depth:
                depth -= 1
                high = pending[depth]

        while low - start > k and distances[low - 1] > distances[start + k - 1]:
            low -= 1
        for at in range(low - start if end < start else 0):
            to, source = unsigned(end + at), unsigned(start + at)
            distances[to], rows[to] = distances[source], rows[source]
        start, end = stop, end + low - start
        offsets[query + 1] = end
    return end


@subroutine
def _partition(distances: np.ndarray, rows: np.ndarray, low: int, high: int, pivot: float) -> int:
    """Move the entries below a pivot to the front of `low:high`, and return where they end."""
    for first in range(low, high, WIDTH):
        stop = first + WIDTH
        if stop <= high:  # masses of ties need no moving
            n_below = masks.popcount(lanes.below(lanes.load(distances, first), pivot))
            if n_below == 0 or (n_below == WIDTH and low == first):
                low += n_below
                continue
        for at in range(unsigned(first), unsigned(stop if stop < high else high)):
            distance, row, front = distances[at], rows[at], unsigned(low)
            distances[at], rows[at] = distances[front], rows[front]
            distances[front], rows[front] = distance, row
            low += distance < pivot
    return low
