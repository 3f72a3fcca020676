"""Compressed sparse rows as plain arrays: row i has the entries `indptr[i]:indptr[i + 1]`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.jit import inline, signed
from skmini._core.memory import as_readonly

MAX_ENTRIES = 2**31 - 1  # entries are numbered in 32 bits


class CSR(NamedTuple):
    """The sparse matrix that kernels take. A stored zero is an entry like any other.

    Build it with `make_csr` or `from_scipy`, so that every kernel sees the same array types.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.data)

    def row_sizes(self) -> np.ndarray:
        """Return the number of each row's entries."""
        return (self.indptr[1:] - self.indptr[:-1]).view(np.int32)

    def row_indices(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.row_sizes())

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Return each row's sum of `values`, which has one for each entry."""
        sums, is_filled = np.zeros(self.n_rows), self.row_sizes() > 0
        sums[is_filled] = np.add.reduceat(values, self.indptr[:-1][is_filled])
        return sums

    def with_data(self, data: np.ndarray) -> "CSR":
        """Return a matrix with the same entries and other values."""
        return CSR(self.indptr, self.indices, as_readonly(data), self.n_columns)

    def keep(self, mask: np.ndarray) -> "CSR":
        """Return a matrix of the entries that a mask marks. It is quickest if most are."""
        indptr = self.indptr - np.flatnonzero(~mask).searchsorted(self.indptr)
        return make_csr(indptr, self.indices[mask], self.data[mask], self.n_columns)

    def take(self, rows: np.ndarray) -> "CSR":
        """Return a matrix of some of the rows."""
        sizes = self.row_sizes()[rows]
        indptr, entries = counts_to_indptr(sizes), ranges(self.indptr[rows], sizes)
        return make_csr(indptr, self.indices[entries], self.data[entries], self.n_columns)

    def transpose(self) -> "CSR":
        """Return a new matrix whose rows are this one's columns, with sorted indices."""
        return from_scipy(self.to_scipy().tocsc().T)

    def to_scipy(self) -> sparse.csr_array:
        """Return a SciPy matrix that shares these read-only arrays."""
        arrays = self.data, self.indices.view(np.int32), self.indptr.view(np.int32)
        return sparse.csr_array(arrays, shape=self.shape)


def make_csr(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, n_columns: int) -> CSR:
    """Wrap valid arrays, copying only those of another type.

    Unsigned indices spare kernels the test for negative ones. The views are read-only, so that a
    memory-mapped model needs no kernels of its own.
    """
    check_nnz(len(data))
    return CSR(_as_unsigned(indptr), _as_unsigned(indices), as_readonly(data), int(n_columns))


def from_scipy(matrix: Any) -> CSR:
    """Wrap a SciPy CSR matrix whose format has been checked."""
    return make_csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])


def check_nnz(nnz: int) -> None:
    """Refuse more entries than can be numbered."""
    if nnz > MAX_ENTRIES:
        raise ValueError(f"{nnz:,} stored values are past the limit of {MAX_ENTRIES:,}.")


def _as_unsigned(array: np.ndarray) -> np.ndarray:
    return as_readonly(array, np.uint32 if array.dtype == np.uint32 else np.int32).view(np.uint32)


@inline
def row_span(matrix: CSR, row: int) -> tuple[int, int]:
    """Return where a row's entries start and stop. A negative row has none."""
    if row < 0:
        return 0, 0
    return signed(matrix.indptr[row]), signed(matrix.indptr[row + 1])


def counts_to_indptr(counts: np.ndarray) -> np.ndarray:
    """Return the `indptr` of rows with so many entries each."""
    indptr = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def row_indices(indptr: np.ndarray) -> np.ndarray:
    """Return the row that each entry belongs to."""
    return np.arange(len(indptr) - 1).repeat(indptr[1:] - indptr[:-1])


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + count)` for each start and count."""
    indptr = counts_to_indptr(counts)
    return np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(counts)


def interleave(indptrs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Join row i of each of several matrices.

    Returns the new `indptr`, and the order in which to take the matrices' concatenated entries.
    """
    counts = np.diff(indptrs)
    starts = counts_to_indptr(counts.ravel())[:-1].reshape(counts.shape)
    return counts_to_indptr(counts.sum(axis=0)), ranges(starts.T.ravel(), counts.T.ravel())
