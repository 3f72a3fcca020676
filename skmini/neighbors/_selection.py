"""Picks each query's k nearest among its candidates, keeping every tie at the k-th distance."""

from typing import NamedTuple

import numpy as np

from skmini._core.jit import kernel
from skmini.neighbors import _lanes as lanes
from skmini.neighbors._arrays import frozen
from skmini.neighbors._lanes import WIDTH
from skmini.neighbors._smallest import new_smallest, offer, reset, sort


class Neighbors(NamedTuple):
    """Training rows for a batch of queries: query i has the entries offsets[i]:offsets[i + 1]."""

    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray


def select(candidates: Neighbors, k: int) -> Neighbors:
    """Keep each query's k nearest candidates and their ties, nearest first."""
    offsets, distances, rows = candidates
    offsets, chosen = _positions(offsets[:-1], offsets[1:], distances, k)
    return Neighbors(offsets, distances.take(chosen), rows.take(chosen))


def select_from_block(block: np.ndarray, rows: np.ndarray, k: int) -> Neighbors:
    """Like `select`, for a queries x `rows` matrix. Further columns are padding."""
    distances, width = np.ascontiguousarray(block, np.float64).ravel(), block.shape[1]
    starts = np.arange(0, len(distances), width)
    offsets, chosen = _positions(starts, starts + len(rows), distances, k)
    return Neighbors(offsets, distances.take(chosen), rows.take(chosen % width))


def _positions(
    starts: np.ndarray, stops: np.ndarray, distances: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    offsets, chosen = np.empty(len(starts) + 1, np.intp), np.empty(len(distances), np.intp)
    scratch = new_smallest(k), np.empty(k, np.intp), np.empty(k, np.intp)
    end = _select(starts, stops, frozen(distances), k, *scratch, offsets, chosen)
    return offsets, chosen[:end]


@kernel
def _select(
    starts: np.ndarray,
    stops: np.ndarray,
    distances: np.ndarray,
    k: int,
    smallest: np.ndarray,
    nearer: np.ndarray,
    n_equal: np.ndarray,
    offsets: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Write the positions of each run's k smallest distances and ties; return how many in all.

    The first pass finds those k values. The second looks each value up among them, which gives
    its place in `nearer`, farthest first, after the `n_equal` with the same value. Ties at the
    k-th, which may be countless, are only moved behind the rest.
    """
    end = offsets[0] = 0
    for query in range(len(starts)):
        reset(smallest, k)
        position, stop, logged = starts[query], stops[query], end
        while position < stop:
            hits = (1 << min(stop - position, WIDTH)) - 1
            if position + WIDTH <= stop:
                hits = lanes.at_most(lanes.load(distances, position), smallest[0, 0])
            while hits:
                chosen[logged] = position + lanes.first_lane(hits)
                hits &= hits - 1
                if distances[chosen[logged]] < smallest[0, 0]:
                    offer(smallest, 0, k, distances[chosen[logged]])
                logged += 1
            position += WIDTH
        sort(smallest, k)

        for at in range(k):
            n_equal[at] = 0
        n_nearer, n_tied = 0, 0
        for at in range(end, logged):
            distance = distances[chosen[at]]
            if distance < smallest[0, 0]:
                last_above, span = 0, k
                while span > 1:
                    half = span >> 1
                    last_above += half * (smallest[0, last_above + half] > distance)
                    span -= half
                n_equal[last_above] += 1
                nearer[last_above + n_equal[last_above]] = chosen[at]
                n_nearer += 1
            elif distance == smallest[0, 0]:
                chosen[end + n_tied] = chosen[at]
                n_tied += 1
        for at in range(min(n_nearer, n_tied)):
            chosen[end + max(n_nearer, n_tied) + at] = chosen[end + at]
        for at in range(n_nearer):
            chosen[end + at] = nearer[k - 1 - at]
        end += n_nearer + n_tied
        offsets[query + 1] = end
    return end
