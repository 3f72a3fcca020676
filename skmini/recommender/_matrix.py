"""Builds and edits CSR matrices in which a stored zero is an entry like any other."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from skmini._core.jit import inline, kernel, signed, unsigned

MAX_RATINGS = 2**31 - 1  # entries are numbered in int32


class Rows(NamedTuple):
    """A CSR matrix as kernels read it. Unsigned indices spare them the test for negative ones."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def rows_of(matrix: csr_array) -> Rows:
    """Return read-only views, so that a memory-mapped model needs no kernels of its own."""
    arrays = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32), matrix.data.view()
    for array in arrays:
        array.flags.writeable = False
    return Rows(*map(np.asarray, arrays))


@inline
def row_span(rows: Rows, row: int) -> tuple[int, int]:
    """Return where a row's entries start and stop."""
    return signed(rows.starts[row]), signed(rows.starts[row + 1])


@inline
def row_size(rows: Rows, row: int) -> int:
    """Return the number of a row's entries."""
    return signed(rows.starts[row + 1] - rows.starts[row])


def row_numbers(matrix: csr_array) -> np.ndarray:
    """Return the row of each entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """Return a matrix with the same entries and other values."""
    twin = copy(matrix)  # skips the checks of the constructor
    twin.data = values
    return twin


def keep_entries(matrix: csr_array, keep: np.ndarray) -> csr_array:
    """Return a matrix of the entries that a mask marks."""
    kept = np.flatnonzero(keep)
    starts = kept.searchsorted(matrix.indptr).astype(np.int32)
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


def transpose(matrix: csr_array) -> csr_array:
    """Return the transpose in CSR form."""
    return matrix.T.tocsr()


def build_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """Return a new matrix with sorted int32 indices. Values for the same cell are averaged."""
    check_size(len(values))
    # Two transposes are two counting sorts, several times faster than sorting each row.
    starts = np.arange(len(values) + 1, dtype=np.int32)
    one_per_row = values, columns.astype(np.int32, copy=False), starts
    by_column = csr_array(one_per_row, shape=(len(values), shape[1])).tocsc()
    owners = rows.astype(np.int32, copy=False)[by_column.indices]
    matrix = csc_array((by_column.data, owners, by_column.indptr), shape=shape).tocsr()
    return matrix if matrix.has_canonical_format else _average_repeats(matrix)


def renumber(
    matrix: csr_array, new_rows: np.ndarray, new_columns: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """Spread a matrix over a larger shape, given each row's and column's new, rising, number."""
    if shape == matrix.shape:
        return matrix
    starts = np.zeros(shape[0] + 1, np.int32)
    starts[new_rows + 1] = np.diff(matrix.indptr)
    columns = matrix.indices
    if new_columns[-1] != len(new_columns) - 1:
        columns = np.empty(matrix.nnz, np.int32)
        _look_up(new_columns.astype(np.int32), rows_of(matrix).columns, columns)
    return csr_array((matrix.data, columns, starts.cumsum(dtype=np.int32)), shape=shape)


def overwrite(matrix: csr_array, changes: csr_array) -> csr_array:
    """Return a copy of `matrix` in which the entries of `changes` are added or replace others."""
    check_size(matrix.nnz + changes.nnz)
    starts = np.zeros_like(matrix.indptr, subok=False)
    columns = np.empty(matrix.nnz + changes.nnz, np.int32)
    values = np.empty(len(columns), matrix.dtype)
    merged = Rows(starts.view(np.uint32), columns.view(np.uint32), values)
    _merge(rows_of(matrix), rows_of(changes), merged)
    return csr_array((values, columns, starts), shape=matrix.shape)


def starts_pair(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal (row, column) pairs."""
    return (np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=-1) != 0)


def check_size(n_ratings: int) -> None:
    """Refuse more ratings than can be numbered."""
    if n_ratings > MAX_RATINGS:
        raise ValueError(f"{n_ratings:,} ratings are past the limit of {MAX_RATINGS:,}.")


def _average_repeats(matrix: csr_array) -> csr_array:
    is_first = starts_pair(row_numbers(matrix), matrix.indices)
    cells = is_first.cumsum() - 1
    averaged = keep_entries(matrix, is_first)
    # Measured from each cell's first value, so that equal repeats average to exactly that value.
    averaged.data += np.bincount(cells, matrix.data - averaged.data[cells]) / np.bincount(cells)
    return averaged


@kernel
def _look_up(table: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Write `table[positions]`. NumPy would first widen the positions, which is slower."""
    for at in range(len(positions)):
        out[at] = table[positions[at]]


@kernel
def _merge(old: Rows, new: Rows, merged: Rows) -> None:
    """Merge two matrices row by row. Where both have an entry, `new` wins."""
    n_merged = 0
    for row in range(len(old.starts) - 1):
        at, stop = row_span(old, row)
        for change in range(new.starts[row], new.starts[row + 1]):
            column = new.columns[change]
            while at < stop and old.columns[at] <= column:
                merged.columns[n_merged], merged.values[n_merged] = old.columns[at], old.values[at]
                n_merged += int(old.columns[at] < column)
                at += 1
            merged.columns[n_merged], merged.values[n_merged] = column, new.values[change]
            n_merged += 1
        for step in range(stop - at):
            merged.columns[unsigned(n_merged + step)] = old.columns[unsigned(at + step)]
        for step in range(stop - at):
            merged.values[unsigned(n_merged + step)] = old.values[unsigned(at + step)]
        n_merged += stop - at
        merged.starts[row + 1] = n_merged
