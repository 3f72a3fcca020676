"""Picks each query's k nearest among its candidates, keeping every tie at the k-th distance."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import inline, kernel

_SHORT_HEAP = 12


class Neighbors(NamedTuple):
    """Training rows for a batch of queries: query i has the entries offsets[i]:offsets[i + 1]."""

    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray


def select(candidates: Neighbors, k: int) -> Neighbors:
    """Keep each query's k nearest candidates and their ties, nearest first."""
    offsets, chosen = select_positions(candidates.offsets, candidates.distances, k)
    return Neighbors(offsets, candidates.distances.take(chosen), candidates.rows.take(chosen))


def select_positions(
    offsets: np.ndarray, distances: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Like `select`, returning new offsets and positions in `distances`."""
    kept, chosen = np.empty_like(offsets), np.empty(len(distances), np.intp)
    _select(offsets, distances, np.empty(k), kept, chosen)
    return kept, chosen[: kept[-1]]


@inline
def replace_largest(heap: np.ndarray, start: int, k: int, value: float) -> None:
    """Put a smaller value in place of the largest in the max-heap `heap[start : start + k]`."""
    at = 0
    if k <= _SHORT_HEAP:
        # Falling order is a heap too, and this way of keeping it has no branch to mispredict.
        while at + 1 < k:
            below = heap[start + at + 1]
            heap[start + at] = below if below > value else value
            value = below if below < value else value
            at += 1
    else:
        while 2 * at + 1 < k:
            child = 2 * at + 1
            if child + 1 < k:
                child += heap[start + child + 1] > heap[start + child]
            if heap[start + child] <= value:
                break
            heap[start + at] = heap[start + child]
            at = child
    heap[start + at] = value


@kernel
def _select(
    offsets: np.ndarray,
    distances: np.ndarray,
    heap: np.ndarray,
    kept: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Write the positions of each run's `len(heap)` smallest distances and ties, in rising order.

    Run i's positions go to chosen[kept[i]:kept[i + 1]]. The ties at the end, which may be
    countless, are never sorted.
    """
    k = len(heap)
    end = kept[0] = 0
    for query in range(len(offsets) - 1):
        for at in range(k):
            heap[at] = np.inf
        start = logged = end
        for position in range(offsets[query], offsets[query + 1]):
            if distances[position] <= heap[0]:
                chosen[logged] = position
                logged += 1
                if distances[position] < heap[0]:
                    replace_largest(heap, 0, k, distances[position])

        n_nearer = 0
        for at in range(start, logged):
            position = chosen[at]
            if distances[position] <= heap[0]:
                chosen[end] = position
                if distances[position] < heap[0]:
                    chosen[end] = chosen[start + n_nearer]
                    chosen[start + n_nearer] = position
                    n_nearer += 1
                end += 1
        kept[query + 1] = end

        gap = n_nearer  # Shell sort
        while gap > 1:
            gap = gap // 3 | 1 if gap > 16 else 1
            for at in range(start + gap, start + n_nearer):
                position, hole = chosen[at], at
                while hole - gap >= start and distances[chosen[hole - gap]] > distances[position]:
                    chosen[hole] = chosen[hole - gap]
                    hole -= gap
                chosen[hole] = position
