"""Computes a query's similarity to the rows of a matrix, through the columns that they share."""

from typing import Any, NamedTuple

import numpy as np

from skmini._core.csr import CSR
from skmini._core.jit import inline, subroutine, unsigned
from skmini.recommender._data.interactions import row_size
from skmini.recommender._similarity.measures import Norms, Overlaps, add, finish


class SimilarityIndex(NamedTuple):
    """A matrix stored by column, and how to compare its rows."""

    by_column: CSR
    dense_slots: np.ndarray  # not negative for a column that `DenseSums` already include
    norms: Norms
    measure: Any  # one of SIMILARITIES
    shrinkage: float
    min_overlap: int


def row_norms(matrix: CSR) -> Norms:
    """Return the size and inverse norm of each row."""
    norms = np.sqrt(matrix.row_sums(matrix.data**2))
    return Norms(matrix.row_sizes().astype(float), 1 / np.where(norms > 0, norms, np.inf))


@subroutine
def add_query(
    index: SimilarityIndex, queries: CSR, start: int, stop: int, sums: Overlaps
) -> tuple[int, Norms]:
    """Add a query's sparse columns to `sums`; return the number of additions, and its norms."""
    by_column, n_added, squares = index.by_column, 0, 0.0
    origin = queries.data[start] if start < stop else 0.0
    for entry in range(unsigned(start), unsigned(stop)):
        column, x = queries.indices[entry], queries.data[entry]
        squares += x * x
        if index.dense_slots[column] < 0:
            n_added += row_size(by_column, column)
            for at in range(by_column.indptr[column], by_column.indptr[column + 1]):
                row, y = by_column.indices[at], by_column.data[at]
                sums.counts[row] += 1
                add(index.measure, sums, row, x, y, origin)
    return n_added, Norms(np.float64(stop - start), 1 / np.sqrt(squares) if squares > 0 else 0.0)


@subroutine
def clear_query(
    by_column: CSR, queries: CSR, start: int, stop: int, n_added: int, sums: Overlaps
) -> None:
    """Undo `add_query`, row by row if it made few additions."""
    if 6 * n_added > by_column.n_columns:
        for row in range(by_column.n_columns):
            _clear_row(sums, unsigned(row))
    else:
        for entry in range(start, stop):
            column = queries.indices[entry]
            for at in range(by_column.indptr[column], by_column.indptr[column + 1]):
                _clear_row(sums, unsigned(by_column.indices[at]))


@inline
def _clear_row(sums: Overlaps, row: int) -> None:
    sums.counts[row], sums.products[row] = 0, 0.0
    for moment in range(sums.moments.shape[1]):
        sums.moments[row, moment] = 0.0


@inline
def similarity(index: SimilarityIndex, sums: Overlaps, row: int, query: Norms) -> float:
    """Return one row's shrunk similarity, or 0 if that is not positive."""
    n = np.float64(sums.counts[row])
    plain = finish(index.measure, sums, row, query, index.norms) * (n >= index.min_overlap)
    shrunk = plain * n / (max(n, 1.0) + index.shrinkage)
    # Veltkamp's split rounds to 40 bits, so that ties fall to the id and not to rounding error.
    split = shrunk * 8193.0
    return split - (split - shrunk)


@subroutine
def all_similarities(index: SimilarityIndex, sums: Overlaps, query: Norms, out: np.ndarray) -> None:
    """Write the `similarity` of every row."""
    for row in range(len(out)):
        out[row] = similarity(index, sums, unsigned(row), query)
