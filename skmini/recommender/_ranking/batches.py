"""Multiplies all users' preferences by the weights of BATCH queries at once, one in each SIMD lane.

A query alone reads only its neighbours' rows. But where neighbourhoods hold a good share of the
users, it is quicker for many queries to share one pass over everyone's. The sums are exact either
way, so the choice changes no result.
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import subroutine
from skmini._core.jit.dot import combine_rows
from skmini._core.memory import aligned_zeros
from skmini.recommender._primitives.queries import BATCH
from skmini.recommender._ranking.preferences import Preferences
from skmini.recommender._similarity.overlap import Neighborhoods


class Batch(NamedTuple):
    """Integer vectors, with a column for each of BATCH queries."""

    weights: np.ndarray  # by user; 0 for all but the query's neighbours
    sums: np.ndarray  # of weight × liking, by item


NO_BATCH = Batch(np.empty((0, BATCH), np.int32), np.empty((0, BATCH), np.int32))


def make_batch(preferences: Preferences, found: Neighborhoods) -> Batch:
    """Return room to take these queries in batches, or NO_BATCH if that would be slower."""
    if not _gains_from_batches(preferences, found):
        return NO_BATCH
    return Batch(*(aligned_zeros((size, BATCH), np.int32) for size in preferences.tail.shape))


def _gains_from_batches(preferences: Preferences, found: Neighborhoods) -> bool:
    """Compare the rough times of a pass over the preferences, in nanoseconds."""
    (n_users, n_items), n_slots = preferences.tail.shape, preferences.head.shape[1]
    per_neighbor = 2 + n_slots / 50 + 0.6 * preferences.tail.nnz / n_users
    per_batch = 1000 + preferences.by_item.nnz + 5 * n_users + 25 * n_items
    return -(-len(found.sizes) // BATCH) * per_batch < found.sizes.sum() * per_neighbor


@subroutine
def sum_batch(by_item: CSR, found: Neighborhoods, first: int, batch: Batch) -> None:
    """Fill `batch.sums` for the queries from `first` on."""
    clear_columns(batch.weights)
    for query in range(first, min(first + BATCH, len(found.sizes))):
        for at in range(found.sizes[query]):
            batch.weights[found.users[query, at], query - first] = found.weights[query, at]
    multiply(by_item, batch.weights, batch.sums)


@subroutine
def multiply(matrix: CSR, vectors: np.ndarray, products: np.ndarray) -> None:
    """Write the product of a sparse matrix and BATCH columns."""
    for row in range(len(products)):
        start, stop = row_span(matrix, row)
        columns, values = matrix.indices[start:stop], matrix.data[start:stop]
        combine_rows(vectors, 0, columns, values, stop - start, products[row], BATCH)


@subroutine
def clear_columns(vectors: np.ndarray) -> None:
    """Zero BATCH columns."""
    for row in range(len(vectors)):
        for lane in range(BATCH):
            vectors[row, lane] = 0
