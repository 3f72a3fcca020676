"""Finds the k smallest of many numbers: by sorting, with a bounded heap, or as an upper bound."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel, masks, subroutine, unsigned
from skmini._core.jit import vector as lanes
from skmini._core.jit.vector import WIDTH
from skmini._core.memory import aligned

_SHORT = 3 * WIDTH  # a bit for each entry of a run this long fits one integer
_MOST_PENDING = 64
_SORTED_UP_TO = 384
_PRIME = 2**31 - 1  # steps of it visit every vector of buckets once, in no useful order


class Neighbors(NamedTuple):
    """Training rows for a batch of queries: query i has the entries `indptr[i]:indptr[i + 1]`."""

    indptr: np.ndarray
    distances: np.ndarray  # candidates may have reduced distances instead
    indices: np.ndarray  # int32


#: Positions in a batch of queries, each once, with their neighbours.
Found = Iterator[tuple[np.ndarray, Neighbors]]


class Cutoff(NamedTuple):
    """Which rows a search lists: those up to `(1 + rtol) * (the k-th smallest distance) + atol`.

    A radius search has k = 0, and its radius in `atol`.
    """

    k: int
    rtol: float = 0.0
    atol: float = 0.0

    def apply(self, candidates: Neighbors) -> Neighbors:
        """Return the candidates that are within this cutoff, which has no tolerance."""
        if self.k:
            return select(candidates, self.k)
        indptr, distances, indices = candidates
        distances, indices = distances[: indptr[-1]], indices[: indptr[-1]]
        return keep_entries(Neighbors(indptr, distances, indices), distances <= self.atol)


def keep_entries(neighbors: Neighbors, mask: np.ndarray) -> Neighbors:
    """Return the entries that a mask marks: in the same arrays if it marks them all."""
    (indptr, distances, indices), (dropped,) = neighbors, (~mask).nonzero()
    if not len(dropped):
        return neighbors
    return Neighbors(indptr - dropped.searchsorted(indptr), distances[mask], indices[mask])


def select(candidates: Neighbors, k: int) -> Neighbors:
    """Return each query's k nearest candidates and their ties, sorted, in the same arrays."""
    indptr, distances, indices = candidates
    scratch = np.empty(_MOST_PENDING, np.intp), np.empty(_SHORT), np.empty(_SHORT, np.int32)
    end = _select(indptr, distances, indices, k, *scratch)
    return Neighbors(indptr, distances[:end], indices[:end])


@kernel
def _select(
    indptr: np.ndarray,
    distances: np.ndarray,
    indices: np.ndarray,
    k: int,
    pending: np.ndarray,
    run_distances: np.ndarray,
    run_indices: np.ndarray,
) -> int:
    """Quicksort each query's entries as far as the k-th, close the gaps, and return the new end.

    Entries before `low` are sorted, and those up to `high` are less than all that follow, so no
    tie spans either. `pending` holds the earlier values of `high`; forgetting one only costs time.
    A short run is sorted by counting, for each entry, those that are less, which needs no branch.
    """
    start = end = 0
    for query in range(len(indptr) - 1):
        low, stop, depth = start, indptr[query + 1], 0
        high = stop
        while low < stop and low - start < k:
            size = high - low
            if size > _SHORT:
                # A median of three, from places that no order of the rows is likely to spoil.
                a = distances[low + size * 5 // 23]
                b, c = distances[low + size * 11 // 23], distances[low + size * 19 // 23]
                a, b = (a, b) if a < b else (b, a)
                pivot = a if c < a else b if c > b else c
                split = _partition(distances, indices, low, high, pivot)
                if split > low:
                    pending[depth], high = high, split
                    depth += depth < len(pending) - 1
                else:  # the pivot is the least, and may have countless ties
                    above = np.nextafter(pivot, np.inf)
                    split = _partition(distances, indices, low, high, above)
                    low = split if above > pivot else high
            else:
                for at in range(size):
                    run_distances[at], run_indices[at] = distances[low + at], indices[low + at]
                present, free = (1 << size) - 1, -1
                for at in range(size):
                    distance, less = run_distances[at], 0
                    for first in range(0, size, WIDTH):
                        less |= lanes.below(lanes.load(run_distances, first), distance) << first
                    place = masks.popcount(less & present)
                    place += masks.trailing_zeros(free >> place)  # after the equal ones so far
                    free ^= 1 << place
                    distances[unsigned(low + place)] = distance
                    indices[unsigned(low + place)] = run_indices[at]
                low = high
            if low == high and depth:
                depth -= 1
                high = pending[depth]

        while low - start > k and distances[low - 1] > distances[start + k - 1]:
            low -= 1
        for at in range(low - start if end < start else 0):
            to, source = unsigned(end + at), unsigned(start + at)
            distances[to], indices[to] = distances[source], indices[source]
        start, end = stop, end + low - start
        indptr[query + 1] = end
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


def new_heaps(k: int, count: int = 1) -> np.ndarray:
    """Return `count` rows, each of which keeps the k smallest numbers pushed, the largest first.

    Up to _SORTED_UP_TO numbers are kept in falling order, which vectors maintain with no branch
    to mispredict; more are a binary max-heap. Rows are padded with -inf to whole vectors.
    """
    heaps = aligned((count, (k + WIDTH - 1) // WIDTH * WIDTH + WIDTH))
    heaps[:] = -np.inf
    heaps[:, :k] = np.inf
    return heaps


@inline
def inserted(current: Any, following: Any, value: float) -> Any:
    """Return lanes of falling numbers after a value takes its place and the largest drops out."""
    return lanes.maximum(
        lanes.minimum(current, lanes.splat(value)), lanes.shift(current, following)
    )


@subroutine
def push(heaps: np.ndarray, row: int, k: int, value: float) -> None:
    """Replace the largest number in a row of `heaps` by a value, if that is smaller."""
    if k <= _SORTED_UP_TO:
        start = row * heaps.shape[1]
        current = lanes.load(heaps, start)
        for at in range(start, start + k, WIDTH):
            following = lanes.load(heaps, at + WIDTH)
            lanes.store(heaps, at, inserted(current, following, value))
            current = following
    elif value < heaps[row, 0]:
        at = 0
        while 2 * at + 1 < k:
            child = 2 * at + 1
            child += heaps[row, child + 1] > heaps[row, child]
            if heaps[row, child] <= value:
                break
            heaps[row, at] = heaps[row, child]
            at = child
        heaps[row, at] = value


def new_buckets(k: int) -> np.ndarray:
    """Return the scratch space for `kth_bound`."""
    return np.empty((-(-3 * k // WIDTH), WIDTH))


@subroutine
def kth_bound(values: np.ndarray, start: int, stop: int, k: int, buckets: np.ndarray) -> float:
    """Return a number that at least k of the values from `start` to `stop` do not exceed.

    It is the k-th smallest of the minima of about 3k strided buckets, which is seldom far above
    the k-th value. Each minimum between the best `low` and `high` so far is ranked by counting.
    """
    if k == 0:
        return 0.0
    for line in range(len(buckets)):
        least = lanes.splat(np.inf)
        for at in range(start + line * WIDTH, stop - WIDTH + 1, buckets.size):
            least = lanes.minimum(least, lanes.load(values, at))
        lanes.store(buckets, line * WIDTH, least)

    low, high = np.nan, np.inf  # not even -inf is at most NaN
    for turn in range(len(buckets)):
        line = turn * _PRIME % len(buckets) if turn else 0
        least = lanes.load(buckets, line * WIDTH)
        between = lanes.below(least, high) & ~lanes.at_most(least, low)
        while between:
            minimum, rank = buckets[line, masks.trailing_zeros(between)], 0
            between &= between - 1
            for at in range(0, buckets.size, WIDTH):
                rank += masks.popcount(lanes.at_most(lanes.load(buckets, at), minimum))
            high = minimum if (rank >= k) & (minimum < high) else high
            low = minimum if (rank < k) & (not minimum <= low) else low
    return high
