"""Puts each query's rows in an order that no search method or CPU can change."""

import numpy as np

from skmini._core.jit import kernel, masks, unsigned
from skmini.neighbors._primitives.neighborhoods import Neighborhoods
from skmini.neighbors._primitives.top_k import Neighbors, select


def ties_in_row_order(near: Neighborhoods) -> np.ndarray:
    """Return the row numbers of some neighbourhoods, sorted within each tie."""
    if np.count_nonzero(is_first := near.tie_starts()) == len(is_first):
        return near.values
    return np.sort(is_first.cumsum() << 32 | near.values) & 0xFFFFFFFF


def by_distance(near: Neighborhoods) -> Neighbors:
    """Return each query's rows nearest first, and then in row order. It reuses their arrays."""
    found = select(Neighbors(*near[:3]), 2**31 - 1)
    rows = ties_in_row_order(Neighborhoods(*found, near.weights))
    return found._replace(indices=rows.astype(np.intp, copy=False))


def by_row(near: Neighborhoods, n_rows: int, with_distances: bool) -> Neighbors:
    """Return each query's rows in row order, with their distances or an empty array."""
    size, n_words = len(near.values), n_rows // 64 + 1
    result = Neighbors(near.indptr, np.empty(size * with_distances), np.empty(size, np.intp))
    scratch = np.zeros(n_words, np.uint64), np.zeros(n_words // 64 + 1, np.uint64)
    _write_by_row(*near[:3], *scratch, np.empty(n_words, np.intp), *result[1:])
    return result


@kernel
def _write_by_row(
    indptr: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    used: np.ndarray,
    starts: np.ndarray,
    sorted_distances: np.ndarray,
    sorted_rows: np.ndarray,
) -> None:
    """Sort through a bitset of the rows: a row's place is the number of bits set before its own.

    `used` has a bit for each of the `words` that is not 0, and `starts` the place of its first row.
    """
    one = unsigned(1)
    for query in range(len(indptr) - 1):
        place = first = indptr[query]
        for row in rows[first : indptr[query + 1]]:
            words[unsigned(row >> 6)] |= one << unsigned(row & 63)
            used[unsigned(row >> 12)] |= one << unsigned(row >> 6 & 63)
        for block in range(len(used)):
            while used[block]:
                word = 64 * block + masks.trailing_zeros(used[block])
                used[block] &= used[block] - one
                starts[word] = place
                place += masks.popcount(words[word])
        for entry in range(unsigned(first), unsigned(place)):
            row = rows[entry]
            before = words[unsigned(row >> 6)] & ((one << unsigned(row & 63)) - one)
            at = unsigned(starts[unsigned(row >> 6)] + masks.popcount(before))
            sorted_rows[at] = row
            if len(sorted_distances):
                sorted_distances[at] = distances[entry]
        for row in rows[first:place]:
            words[unsigned(row >> 6)] = 0
