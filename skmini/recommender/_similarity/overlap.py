"""Finds the rows of a matrix of preferences that overlap most with each query.

The rows are users for recommendations, and items for `similar_items`. The similarity is

    query · row / (size(query) ** (1 - SIZE_POWER) * (size(row) + shrinkage) ** SIZE_POWER)
"""

from typing import NamedTuple

import numpy as np

from skmini._core.csr import CSR, row_span
from skmini._core.jit import kernel, subroutine
from skmini.recommender._primitives.accumulator import Accumulator, take_best
from skmini.recommender._primitives.products import (
    FULL,
    Multiplier,
    Vectors,
    add_product,
    make_vectors,
)

SIZE_POWER = 0.7  # cosine has 0.5, and favours rows that hold nearly everything


class Neighborhoods(NamedTuple):
    """Each query's neighbours, in no set order, as a vector whose weights are yet to be set."""

    neighbors: Vectors
    closeness: np.ndarray  # the similarity, without the factor that depends on the query alone

    def similarities(self, query_sizes: np.ndarray) -> np.ndarray:
        """Return queries × neighbours of similarities, with 0 after each query's last."""
        is_filled = np.arange(self.closeness.shape[1]) < self.neighbors.sizes[:, None]
        norms = np.maximum(query_sizes, 1)[:, None] ** (1 - SIZE_POWER)
        return np.where(is_filled, self.closeness, 0) / norms


class OverlapSearch:
    """Finds neighbours among rows of the given sizes."""

    def __init__(self, sizes: np.ndarray, shrinkage: float, min_overlap: int) -> None:
        self.scales = (np.maximum(sizes, 1) + shrinkage) ** -SIZE_POWER
        self._min_overlap = min_overlap

    def find(
        self, queries: Vectors, own_rows: np.ndarray, k: int, by_column: Multiplier
    ) -> Neighborhoods:
        """Return up to `k` rows with a positive similarity, never a query's own (or -1)."""
        shape = len(own_rows), k
        found = Neighborhoods(make_vectors(*shape), np.empty(shape))
        products = by_column.multiply_in_batches(queries)
        least = self._min_overlap if self._min_overlap > 1 else None  # None is not compiled
        space = by_column.accumulator
        _find(by_column.matrix, self.scales, least, queries, own_rows, products, space, found)
        return found


@kernel
def _find(
    by_column: CSR,
    scales: np.ndarray,
    min_overlap: int | None,
    queries: Vectors,
    own_rows: np.ndarray,
    products: np.ndarray,
    space: Accumulator,
    found: Neighborhoods,
) -> None:
    for query in range(len(own_rows)):
        n_touched = add_product(by_column, queries, query, products, space)
        if own_rows[query] >= 0:
            space.sums[own_rows[query]] = 0
        if min_overlap is not None:
            columns = queries.indices[query, : queries.sizes[query]]
            _drop_small_overlaps(by_column, columns, min_overlap, space)
        size = take_best(space, n_touched, scales, scales, np.float64(0), found.closeness.shape[1])
        found.neighbors.sizes[query], unit = size, queries.units[query] / FULL
        for at in range(size):
            found.neighbors.indices[query, at] = space.best.ids[at]
            found.closeness[query, at] = space.best.scores[at] * unit


@subroutine
def _drop_small_overlaps(
    by_column: CSR, columns: np.ndarray, min_overlap: int, space: Accumulator
) -> None:
    """Zero the sums of the rows that have fewer than so many of these columns."""
    counts = space.amounts
    for step in range(3):  # clear the counts, count, and compare
        for column in columns:
            start, stop = row_span(by_column, column)
            for row in by_column.indices[start:stop]:
                if step < 2:
                    counts[row] = (counts[row] + 1) * step
                elif counts[row] < min_overlap:
                    space.sums[row] = 0
