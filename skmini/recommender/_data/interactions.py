"""Sparse matrices as plain arrays, in which a stored zero is an entry like any other.

SciPy's own take longer to construct than a small model to fit, and cannot be interrupted while
they sort.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skmini._core.csr import ranges
from skmini._core.jit import inline, kernel, signed
from skmini._core.memory import as_readonly

MAX_RATINGS = 2**31 - 1  # entries are numbered in int32

_ENTRIES_PER_CHUNK = 1 << 21
_ENTRIES_PER_PAGE = 512


class Rows(NamedTuple):
    """A CSR matrix with sorted columns. Build it with `make_rows`."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.n_columns

    @property
    def n_entries(self) -> int:
        return len(self.values)

    def sizes(self) -> np.ndarray:
        """Return the number of each row's entries."""
        return (self.starts[1:] - self.starts[:-1]).view(np.int32)

    def owners(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.sizes())

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each entry, row by row."""
        sums, is_filled = np.zeros(self.n_rows), self.sizes() > 0
        sums[is_filled] = np.add.reduceat(values, self.starts[:-1][is_filled])
        return sums

    def with_values(self, values: np.ndarray) -> "Rows":
        """Return a matrix with the same entries and other values."""
        return Rows(self.starts, self.columns, as_readonly(values), self.n_columns)

    def keep(self, mask: np.ndarray) -> "Rows":
        """Return a matrix of the entries that a mask marks. It is quickest if most are."""
        n_dropped = np.flatnonzero(~mask).searchsorted(self.starts)
        starts = (self.starts - n_dropped).astype(np.int32)
        return make_rows(starts, self.columns[mask], self.values[mask], self.n_columns)

    def take(self, rows: np.ndarray) -> "Rows":
        """Return a matrix of some of the rows."""
        sizes = self.sizes()[rows]
        starts, entries = _starts_of(sizes), ranges(self.starts[rows], sizes)
        return make_rows(starts, self.columns[entries], self.values[entries], self.n_columns)

    def chunks(self) -> Iterator[tuple[int, int]]:
        """Yield ranges of rows that a kernel goes through in a few milliseconds."""
        step = 1 + self.n_rows // (1 + self.n_entries // _ENTRIES_PER_CHUNK)
        return ((at, min(at + step, self.n_rows)) for at in range(0, self.n_rows, step))


def make_rows(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, n_columns: int) -> Rows:
    """Wrap 32-bit indices and their values.

    Unsigned indices spare kernels the test for negative ones. The views are read-only, so that a
    memory-mapped model needs no kernels of its own.
    """
    return Rows(_as_indices(starts), _as_indices(columns), as_readonly(values), n_columns)


def to_scipy(matrix: Rows) -> csr_array:
    """Return a matrix that shares these arrays, which must not be memory maps, and may write."""
    arrays = matrix.values.view(), matrix.columns.view(np.int32), matrix.starts.view(np.int32)
    for array in arrays:
        array.setflags(write=True)
    return csr_array(arrays, shape=matrix.shape)


@inline
def row_span(matrix: Rows, row: int) -> tuple[int, int]:
    """Return where a row's entries start and stop. A negative row has none."""
    if row < 0:
        return 0, 0
    return signed(matrix.starts[row]), signed(matrix.starts[row + 1])


@inline
def row_size(matrix: Rows, row: int) -> int:
    """Return the number of a row's entries."""
    start, stop = row_span(matrix, row)
    return stop - start


def build_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> Rows:
    """Return a new matrix of some entries. Values for the same cell are averaged."""
    check_size(len(values))
    rows, columns = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    if _follows(rows, columns).all():  # as in most files
        starts = rows.searchsorted(np.arange(shape[0] + 1, dtype=np.int32)).astype(np.int32)
        return make_rows(starts, columns.copy(), values.copy(), shape[1])
    # Two counting sorts are several times faster than sorting each row.
    matrix = transpose(_sort_into_rows(columns, rows, values, shape[::-1]))
    is_first = starts_pair(matrix.owners(), matrix.columns)
    return matrix if is_first.all() else _average_repeats(matrix, is_first)


def transpose(matrix: Rows) -> Rows:
    """Return a new matrix whose rows are this one's columns."""
    return _sort_into_rows(matrix.columns, matrix.owners(), matrix.values, matrix.shape[::-1])


def starts_pair(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal pairs, in (row, column) pairs that are sorted."""
    return np.concatenate([[True], _follows(rows, columns)])


def check_size(n_ratings: int) -> None:
    """Refuse more ratings than can be numbered."""
    if n_ratings > MAX_RATINGS:
        raise ValueError(f"{n_ratings:,} ratings are past the limit of {MAX_RATINGS:,}.")


def _as_indices(array: np.ndarray) -> np.ndarray:
    return as_readonly(array).view(np.uint32)


def _starts_of(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.add.accumulate(sizes, out=starts[1:], dtype=np.int32)
    return starts


def _follows(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Tell of each (row, column) pair but the first whether it is above the one before."""
    return (rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))


def _average_repeats(matrix: Rows, is_first: np.ndarray) -> Rows:
    firsts, repeats = matrix.keep(is_first), np.flatnonzero(~is_first)
    cells, values = repeats - np.arange(1, len(repeats) + 1), firsts.values.copy()
    is_new = np.diff(cells, prepend=-1) > 0
    groups = is_new.cumsum() - 1
    # Measured from each cell's first value, so that equal repeats average to exactly that value.
    shifts = np.bincount(groups, matrix.values[repeats] - values[cells])
    values[cells[is_new]] += shifts / (np.bincount(groups) + 1)
    return firsts.with_values(values)


def _sort_into_rows(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> Rows:
    """Group entries by row. Those of one row keep their order."""
    rows, columns, values = _as_indices(rows), _as_indices(columns), as_readonly(values)
    n = len(values)
    chunks = [slice(at, at + _ENTRIES_PER_CHUNK) for at in range(0, n, _ENTRIES_PER_CHUNK)]
    sizes, out = np.zeros(shape[0], np.int32), (np.empty(n, np.uint32), np.empty(n, values.dtype))
    for chunk in chunks:
        _count(rows[chunk], sizes)
    for chunk in chunks[1:]:  # or placing the first chunk would wait for every page of memory
        out[0][chunk][::_ENTRIES_PER_PAGE] = out[1][chunk][::_ENTRIES_PER_PAGE] = 0
    starts = _starts_of(sizes)
    cursors = starts.astype(np.uint32)
    for chunk in chunks:
        _place(rows[chunk], columns[chunk], values[chunk], cursors, *out)
    return make_rows(starts, *out, shape[1])


@kernel
def _count(rows: np.ndarray, sizes: np.ndarray) -> None:
    for entry in range(len(rows)):
        sizes[rows[entry]] += 1


@kernel
def _place(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    cursors: np.ndarray,
    sorted_columns: np.ndarray,
    sorted_values: np.ndarray,
) -> None:
    """Write each entry where its row's cursor points, and move that on."""
    for entry in range(len(rows)):
        at = cursors[rows[entry]]
        cursors[rows[entry]] = at + 1
        sorted_columns[at], sorted_values[at] = columns[entry], values[entry]
