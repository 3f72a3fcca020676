"""Builds and updates the users × items matrix of interactions, each with a value and maybe a time.

A stored zero is an entry like any other.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmini._core.csr import (
    CSR,
    check_nnz,
    counts_to_indptr,
    from_scipy,
    make_csr,
    ranges,
    row_span,
)
from skmini._core.jit import inline, kernel, signed, unsigned
from skmini._core.memory import as_readonly


class Events(NamedTuple):
    """Ratings or counts in any order, whose (row, column) pairs may repeat."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None

    def keep(self, mask: np.ndarray) -> "Events":
        """Return the events that a mask marks."""
        rows, columns, values, times = self
        return Events(rows[mask], columns[mask], values[mask], take(times, mask))


class Interactions(NamedTuple):
    """A rating or count for each (user, item) pair, and the time of its latest event."""

    matrix: CSR
    times: np.ndarray | None = None  # one for each entry

    def keep(self, mask: np.ndarray) -> "Interactions":
        """Return the entries that a mask marks."""
        return Interactions(self.matrix.keep(mask), take(self.times, mask))

    def events(self) -> Events:
        """Return an event for each entry."""
        matrix = self.matrix
        return Events(matrix.row_indices(), matrix.indices.view(np.int32), matrix.data, self.times)

    def take_rows(self, rows: np.ndarray) -> "Interactions":
        """Return the interactions of some users."""
        entries = ranges(self.matrix.indptr[rows], self.matrix.row_sizes()[rows])
        return Interactions(self.matrix.take(rows), take(self.times, entries))

    def compress(self, is_row: np.ndarray, is_column: np.ndarray) -> "Interactions":
        """Return these without the rows and columns that two masks leave out, which are empty."""
        matrix, numbers = self.matrix, is_column.cumsum(dtype=np.int32) - 1
        indptr = counts_to_indptr(matrix.row_sizes()[is_row])
        compressed = make_csr(indptr, numbers[matrix.indices], matrix.data, numbers[-1] + 1)
        return Interactions(compressed, self.times)

    def updated(self, changes: "Interactions", is_implicit: bool) -> "Interactions":
        """Return these with later `changes`: see `build_interactions`.

        Without times, a new rating replaces the old one.
        """
        patch = Patch(self.matrix, changes.matrix)
        known, old = patch.is_stored, patch.positions[patch.is_stored]
        values, times = changes.matrix.data.copy(), None
        if is_implicit:
            values[known] += self.matrix.data[old]
        if self.times is not None and changes.times is not None:
            times = changes.times.copy()
            times[known] = np.maximum(times[known], self.times[old])
            if not is_implicit:
                values[changes.times < times] = -np.inf
                rivals = np.where(self.times[old] < times[known], -np.inf, self.matrix.data[old])
                values[known] = np.maximum(values[known], rivals)
            times = patch.apply(self.times, times)
        return Interactions(patch.merged(values), times)


def take(values: np.ndarray | None, index: np.ndarray) -> np.ndarray | None:
    """Return a read-only `values[index]`, or None for None."""
    return None if values is None else as_readonly(values[index])


def sort_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> tuple[CSR, np.ndarray]:
    """Sort (row, column) pairs, repeats and all.

    Returns a matrix whose values are the pairs' positions, and a mask of its entries that do not
    repeat the one before.
    """
    check_nnz(n := len(rows))
    rows, columns = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    positions = np.arange(n + 1, dtype=np.int32)
    if (rows[1:] >= rows[:-1]).all():  # as in most files
        indptr = rows.searchsorted(np.arange(shape[0] + 1, dtype=np.int32))
        matrix = make_csr(indptr, columns.copy(), positions[:-1], shape[1])
        if not ((columns[1:] >= columns[:-1]) | (rows[1:] > rows[:-1])).all():
            matrix = matrix.transpose().transpose()
    else:  # a transpose is a counting sort, and two are faster than sorting each row
        by_column = sparse.csr_array((rows, columns, positions), shape=(n, shape[1])).tocsc()
        arrays = by_column.indices, by_column.data, by_column.indptr
        matrix = from_scipy(sparse.csr_array(arrays, shape=shape[::-1]).tocsc().T)
    is_first = np.ones(n + 1, bool)
    is_first[1:n] = matrix.indices[1:] != matrix.indices[:-1]
    is_first[matrix.indptr] = True
    return matrix, is_first[:n]


def build_interactions(events: Events, shape: tuple[int, int], is_implicit: bool) -> Interactions:
    """Merge the events of each pair.

    Counts add up. Ratings are averaged or, with times, the latest wins, and of several at that
    time the highest. A count of 0 is no event, and gets the time -inf.
    """
    pairs, is_first = sort_pairs(events.rows, events.columns, shape)
    values = events.values[pairs.data]
    times = None if events.times is None else events.times[pairs.data]
    if times is not None and is_implicit:
        times[values == 0] = -np.inf
    if not is_first.all():
        firsts, groups = np.flatnonzero(is_first), is_first.cumsum(dtype=np.int32) - 1
        if times is not None:
            times, all_times = _maximum_by(groups, times), times
        if is_implicit:
            values = np.bincount(groups, values)
        elif times is not None:
            values = _maximum_by(groups, np.where(all_times == times[groups], values, -np.inf))
        else:  # measured from the first, so that equal repeats average to exactly that value
            shifts = np.bincount(groups, values - values[firsts][groups])
            values = values[firsts] + shifts / np.bincount(groups)
        pairs = pairs.keep(is_first)
    return Interactions(pairs.with_data(values), None if times is None else as_readonly(times))


def _maximum_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    maxima = np.full(groups[-1] + 1, -np.inf)
    np.maximum.at(maxima, groups, values)
    return maxima


@inline
def row_size(matrix: CSR, row: int) -> int:
    """Return the number of a row's entries. A negative row has none."""
    start, stop = row_span(matrix, row)
    return stop - start


def find_entries(
    matrix: CSR, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each (row, column) pair is or would be inserted, and whether it is there."""
    positions, is_stored = np.empty(len(rows), np.int64), np.empty(len(rows), bool)
    _bisect(
        matrix.indptr, matrix.indices, np.array([rows, columns], np.int64), positions, is_stored
    )
    return positions, is_stored


def renumber(
    matrix: CSR, new_rows: np.ndarray, new_columns: np.ndarray, shape: tuple[int, int]
) -> CSR:
    """Spread a matrix over a larger shape, given each row's and column's new, rising, number."""
    if shape == matrix.shape:
        return matrix
    sizes = np.zeros(shape[0], np.int32)
    sizes[new_rows] = matrix.row_sizes()
    indices = renumber_indices(matrix.indices, new_columns)
    return make_csr(counts_to_indptr(sizes), indices, matrix.data, shape[1])


def renumber_indices(indices: np.ndarray, new_numbers: np.ndarray) -> np.ndarray:
    """Return `new_numbers[indices]`, for new numbers that rise."""
    if new_numbers[-1] == len(new_numbers) - 1:
        return indices
    renumbered = np.empty(len(indices), np.uint32)
    _look_up(new_numbers.astype(np.int32), indices, renumbered)
    return as_readonly(renumbered)


class Patch:
    """Writes the entries of `changes` into copies of a matrix, or of arrays that go with it."""

    def __init__(self, matrix: CSR, changes: CSR) -> None:
        self._matrix, self._changes, rows = matrix, changes, changes.row_indices()
        self.positions, self.is_stored = find_entries(matrix, rows, changes.indices)
        added = np.bincount(rows[~self.is_stored], minlength=matrix.n_rows)
        self._indptr = matrix.indptr + counts_to_indptr(added)
        check_nnz(self._indptr[-1])

    def apply(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Merge a value for each entry of the matrix with one for each change, which wins."""
        merged = np.empty(self._indptr[-1], old.dtype)
        _splice(as_readonly(old), as_readonly(new), self.positions, self.is_stored, merged)
        return as_readonly(merged)

    def merged(self, values: np.ndarray) -> CSR:
        """Return the matrix with the changed entries, which get these values."""
        old, new = self._matrix, self._changes
        indices, data = self.apply(old.indices, new.indices), self.apply(old.data, values)
        return make_csr(self._indptr, indices, data, old.n_columns)


@kernel
def _bisect(
    indptr: np.ndarray,
    indices: np.ndarray,
    pairs: np.ndarray,
    positions: np.ndarray,
    is_stored: np.ndarray,
) -> None:
    for pair in range(len(positions)):
        row, column = pairs[0, pair], pairs[1, pair]
        low, stop = (signed(indptr[row]), signed(indptr[row + 1])) if row >= 0 else (0, 0)
        high = stop
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if indices[middle] < column else (low, middle)
        positions[pair], is_stored[pair] = low, low < stop and indices[low] == column


@kernel
def _look_up(table: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Write `table[positions]`. NumPy would first widen the positions, which is slower."""
    for at in range(len(positions)):
        out[at] = table[positions[at]]


@kernel
def _splice(
    old: np.ndarray, new: np.ndarray, positions: np.ndarray, replaces: np.ndarray, out: np.ndarray
) -> None:
    """Like `np.insert`, several times faster. A new value may replace the old one after it."""
    n_read = n_written = 0
    for change in range(len(new) + 1):
        n = (positions[change] if change < len(new) else len(old)) - n_read
        for at in range(n):
            out[unsigned(n_written + at)] = old[unsigned(n_read + at)]
        if change < len(new):
            out[n_written + n] = new[change]
            n_read, n_written = n_read + n + replaces[change], n_written + n + 1
